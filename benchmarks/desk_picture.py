"""Label the tutorial's washers at the desk in Chromium, and save docs/desk.png.

python -m benchmarks.desk_picture
"""

import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir
from itertools import count
from pathlib import Path

import pandas as pd
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import farfield
from farfield.datasets.washers import write_example

OFFLINE = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
SAVED = re.compile("all saved$")


def main() -> None:
    picture = Path("docs/desk.png").absolute()
    with tempfile.TemporaryDirectory() as home, chdir(home), sync_playwright() as playwright:
        write_example(Path())
        truth = pd.read_csv("answers.csv", index_col="path")["class"].replace("good", "normal")
        farfield.adapt(None, "new", normal="good", backbone="hog").save("result")
        command = [sys.executable, "-m", "farfield", "label", "result", "--no-browser"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            assert server.stdout is not None
            browser = playwright.chromium.launch(
                executable_path=shutil.which("chromium"), args=[OFFLINE]
            )
            page = browser.new_page(viewport={"width": 1280, "height": 860})
            page.goto(server.stdout.readline())
            for labeled in count():
                name = truth[page.inner_text("#path")]
                if labeled >= 20 and name != "normal":  # The picture is to show a defect.
                    break
                page.keyboard.type(f"{name}\n")
                if page.is_visible("#question"):
                    page.get_by_role("button", name="Add the class", exact=True).click()
                expect(page.locator("#progress")).to_have_text(SAVED, timeout=60_000)
            page.wait_for_timeout(1000)
            page.screenshot(path=picture)
            server.terminate()
            server.communicate()
    Image.open(picture).quantize(256, Image.Quantize.MAXCOVERAGE).save(picture, optimize=True)


if __name__ == "__main__":
    main()
