"""The main flows of the page, each in Chromium and in Firefox."""

import shutil

import numpy as np
import pytest
from PIL import Image

import farfield
from tests.adaptation.browsers import HEIGHT, WIDTH, ChromiumTab, chromium, firefox
from tests.adaptation.conftest import CLASSES
from tests.adaptation.desks import desk
from tests.tables import read_table

pytestmark = pytest.mark.xdist_group("browser")


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def tab(request, tmp_path_factory):
    downloads = tmp_path_factory.mktemp("downloads")
    if request.param == "firefox":
        with firefox(downloads) as tab:
            yield tab
    else:
        with chromium() as browser:
            page = browser.new_page(viewport={"width": WIDTH, "height": HEIGHT})
            yield ChromiumTab(page, downloads)


def answer(tab):
    tab.sees("#path", ".png")
    name = CLASSES[int(tab.of("#path", "innerText")[-6:-4]) % 3]
    tab.press(str(sorted(CLASSES).index(name) + 1))


def is_right(table):
    return all(CLASSES[int(path[-6:-4]) % 3] == name for path, name in table.to_numpy())


def test_live_labeling_shows_the_way_to_a_goal_and_what_was_skipped(tab, folders, tmp_path):
    farfield.adapt(*folders, backbone="hog", recall={"dög": 0.5}).save(tmp_path)
    with desk(tmp_path) as (server, address):
        tab.open(address)
        tab.sees("#goals", "dög: 0 of ")
        tab.sees("#about", "Drawn at random")
        skipped = tab.of("#path", "innerText")
        tab.press("ArrowRight")
        tab.sees("#skipped", "1 skipped random sample counts against the accuracy")
        for count in range(6, 60, 6):
            for _ in range(6):
                answer(tab)
            tab.sees("#progress", f"{count} labels")
            tab.until(lambda: tab.of("#progress", "innerText").endswith("all saved"))
            if "enough" in tab.of("#goals", "innerText"):
                break
        assert tab.of("#goals .reached", "innerText").startswith("dög")
        assert " of " in tab.of("#tables", "innerText") and tab.of("#findings", "innerText")
        tab.click("#skipped")
        tab.sees("#path", skipped)
        assert "guess" not in tab.of("#about", "innerText")
        answer(tab)
        tab.until(lambda: tab.of("#skipped", "hidden"))
        tab.click("#finish")
        assert server.wait() == 0
    table = read_table(tmp_path / "labels_used.csv").set_index("path", drop=False)
    assert len(table) == count + 1 and is_right(table[["path", "class"]])
    assert table.at[skipped, "purpose"] == "sample"


def test_a_mailed_page_takes_keys_after_any_control_and_its_download_arrives(
    tab, folders, tmp_path
):
    target = shutil.copytree(folders[1], tmp_path / "new")
    labels = {row: CLASSES[row % 3] for row in range(52)}
    farfield.adapt(folders[0], target, labels, backbone="hog").save(out := tmp_path / "result")
    tab.open((out / "index.html").as_uri())
    tab.until(lambda: not tab.of("#original", "hidden"))

    (mail := tmp_path / "far/away").mkdir(parents=True)
    tab.open(shutil.copyfile(out / "index.html", mail / "index.html").as_uri())
    tab.sees("#task", "to the person who sent you this page")
    tab.choose("#tabs select", "class dög")
    assert tab.evaluate("document.activeElement.tagName") == "SELECT"
    before = tab.of("#path", "innerText")
    tab.press("ArrowRight")
    assert tab.of("#path", "innerText") != before and tab.of("#tabs select", "value") == "class dög"
    answer(tab)
    tab.sees("#progress", "1 not saved")
    tab.click("#tabs [data-focus=labels]")
    tab.click("#page")
    tab.press("Enter")
    tab.press("ArrowRight")
    answer(tab)
    tab.sees("#progress", "2 not saved")
    tab.click("#tabs [data-focus=next]")
    tab.click("#zoom-in")
    answer(tab)
    tab.sees("#progress", "3 not saved")
    assert tab.of("#original", "hidden")

    sent = tab.download("#save")
    tab.sees("#notice", "Send that file")
    assert read_table(sent)["path"].str.fullmatch(r"2026.\d\d\.png").all()
    (target / "2026").rename(target / "sorted")
    farfield.adapt(folders[0], target, sent, earlier=out).save(out)
    table = read_table(out / "labels_used.csv")
    assert len(table) == 54 and is_right(table[["path", "class"]])


def test_the_picture_fills_the_window_and_zooms_to_its_own_pixels(tab, folders, tmp_path):
    (target := tmp_path / "new").mkdir()
    for number in range(3):
        pixels = np.random.default_rng(number).integers(0, 256, (12, 18, 3), np.uint8)
        Image.fromarray(pixels).resize((1800, 1200)).save(target / f"{number}.jpg")
    farfield.adapt(folders[0], target, backbone="hog").save(tmp_path / "result")
    with desk(tmp_path / "result") as (_, address):
        tab.open(address)
        tab.until(lambda: tab.box("#picture")["width"] > WIDTH / 2)
        whole = tab.box("#picture")
        assert whole["width"] / whole["height"] == pytest.approx(1.5, abs=0.01)
        assert tab.box("#moves")["bottom"] <= tab.evaluate("innerHeight")

        def under(x, y):
            box = tab.box("#picture")
            return (x - box["x"]) / box["width"], (y - box["y"]) / box["height"]

        tab.press("+")
        assert tab.box("#picture")["width"] == pytest.approx(1.5 * whole["width"], abs=1)
        tab.until(lambda: tab.of("#picture", "naturalWidth") == 1800)
        x, y = round(whole["x"] + 250), round(whole["y"] + 200)
        spot = under(x, y)
        tab.wheel(x, y, -120)
        tab.until(lambda: tab.box("#picture")["width"] > 1.6 * whole["width"])
        assert under(x, y) == pytest.approx(spot, abs=0.002)
        tab.drag(x, y, 40, 30)
        assert under(x + 40, y + 30) == pytest.approx(spot, abs=0.002)
        tab.press("Shift+ArrowRight")
        assert under(x - 40, y + 30) == pytest.approx(spot, abs=0.002)
        tab.press("Escape")
        assert tab.box("#picture") == pytest.approx(whole, abs=1)
        tab.press("+")
        tab.press("1")
        tab.until(lambda: abs(tab.box("#picture")["width"] - whole["width"]) < 1)
        tab.click("#widen")
        assert tab.box("#current")["width"] > 0.9 * WIDTH
