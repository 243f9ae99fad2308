"""The few things that the main flows need of a browser, for Chromium and for Firefox.

Playwright can't drive a stock Firefox, so Mozilla's Marionette does.
"""

import gc
import os
import shutil
import socket
import time
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

WIDTH, HEIGHT = 1200, 800


def program(*names):
    found = next(filter(None, map(shutil.which, names)), None)
    if not found and not os.environ.get("CI"):
        pytest.skip(f"needs {names[0]} on the PATH")
    assert found, f"CI needs {names[0]}"
    return found


@contextmanager
def chromium():
    path = program("chromium", "google-chrome")
    offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=[offline])


class Tab:
    def __init__(self, downloads):
        self.downloads = downloads

    def of(self, selector, expression):
        return self.evaluate(f"document.querySelector({selector!r}).{expression}")

    def box(self, selector):
        return self.of(selector, "getBoundingClientRect().toJSON()")

    def until(self, condition):
        deadline = time.monotonic() + 30
        while not (found := condition()):
            assert time.monotonic() < deadline, self.of("body", "innerText")
            time.sleep(0.1)
        return found

    def sees(self, selector, text):
        self.until(lambda: text in self.of(selector, "innerText"))


class ChromiumTab(Tab):
    def __init__(self, page, downloads):
        super().__init__(downloads)
        self.page, self.open, self.click = page, page.goto, page.click
        self.evaluate, self.press = page.evaluate, page.keyboard.press

    def choose(self, selector, value):
        self.page.focus(selector)
        self.page.select_option(selector, value)

    def wheel(self, x, y, turn):
        self.page.mouse.move(x, y)
        self.page.mouse.wheel(0, turn)

    def drag(self, x, y, right, down):
        self.page.mouse.move(x, y)
        self.page.mouse.down()
        self.page.mouse.move(x + right, y + down)
        self.page.mouse.up()

    def download(self, selector):
        with self.page.expect_download() as saved:
            self.click(selector)
        saved.value.save_as(file := self.downloads / saved.value.suggested_filename)
        return file


class FirefoxTab(Tab):
    KEYS = {
        "ArrowLeft": "\ue012",
        "ArrowRight": "\ue014",
        "Enter": "\ue007",
        "Escape": "\ue00c",
        "Shift": "\ue008",
    }

    def __init__(self, driver, downloads):
        super().__init__(downloads)
        self.driver, self.open = driver, driver.navigate

    def evaluate(self, expression):
        return self.driver.execute_script(f"return {expression}")

    def click(self, selector):
        self.driver.find_element("css selector", selector).click()

    def choose(self, selector, value):
        self.click(f"{selector} option[value={value!r}]")
        self.of(selector, "focus()")  # A user's click leaves it there, and Marionette's does not.

    def press(self, keys):
        held = [self.KEYS.get(key, key) for key in (keys.split("+") if keys[1:] else keys)]
        actions = self.driver.actions.sequence("key", "keyboard")
        for key in held:
            actions.key_down(key)
        for key in reversed(held):
            actions.key_up(key)
        actions.perform()

    def wheel(self, x, y, turn):
        self.driver.actions.sequence("wheel", "wheel").scroll(x, y, 0, turn).perform()

    def drag(self, x, y, right, down):
        mouse = self.driver.actions.sequence("pointer", "mouse", {"pointerType": "mouse"})
        mouse.pointer_move(x, y).pointer_down().pointer_move(x + right, y + down)
        mouse.pointer_up().perform()

    def download(self, selector):
        before = set(self.downloads.glob("*.csv"))
        self.click(selector)
        return self.until(
            lambda: [
                file for file in set(self.downloads.glob("*.csv")) - before if file.read_bytes()
            ]
        )[0]


@contextmanager
def firefox(folder):
    """Yields its one tab. Marionette's own profile turns updates and telemetry off."""
    path = program("firefox-esr", "firefox")
    from marionette_driver.marionette import Marionette

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    preferences = {
        "browser.download.dir": str(folder),
        "browser.download.folderList": 2,
        "browser.download.alwaysOpenPanel": False,
        "network.dns.disabled": True,
        "network.proxy.type": 0,
    }
    options = {"headless": True, "prefs": preferences, "gecko_log": str(folder / "firefox.log")}
    driver = Marionette(bin=path, port=port, **options)
    try:
        driver.start_session()
        driver.set_window_rect(width=WIDTH, height=HEIGHT + 90)
        yield FirefoxTab(driver, folder)
    finally:
        driver.cleanup()
        driver.instance = None
        gc.collect()  # Its profile deletes itself, which fails once Python is shutting down.
