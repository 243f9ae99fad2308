"""Whole sessions in Chromium: at the live desk, and in the offline page."""

import io
import json
import re
import shutil
import sys
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
import requests
from PIL import Image
from playwright.sync_api import expect

import farfield
from farfield.cli import main
from tests.adaptation.browsers import chromium
from tests.adaptation.conftest import CLASSES
from tests.adaptation.desks import desk
from tests.clips import write_clips
from tests.commands import change, run
from tests.support import write_images
from tests.tables import read_table

pytestmark = pytest.mark.xdist_group("browser")
expect.set_options(timeout=20_000)
ORDER = sorted(CLASSES)  # of the number keys


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 1200, "height": 800}) as context:
        faults = []
        context.on("weberror", lambda error: faults.append(error.error))
        elsewhere = re.compile(r"https?://(?!127\.0\.0\.1)")
        context.on("request", lambda asked: elsewhere.match(asked.url) and faults.append(asked.url))
        yield context.new_page()
        assert not faults


@pytest.fixture
def out(folders, tmp_path):
    farfield.adapt(*folders, backbone="hog").save(tmp_path / "result", 6, sample=6)
    return tmp_path / "result"


def open_file(page, out):
    page.goto((out / "index.html").as_uri())


def shown(page):
    return int(page.inner_text("#path")[-6:-4])


def answer(page, count=1):
    for _ in range(count):
        expect(page.locator("#path")).to_contain_text(".png")
        page.keyboard.press(str(ORDER.index(CLASSES[shown(page) % 3]) + 1))


def says(page, text):
    expect(page.locator("#progress")).to_contain_text(text)


def download(page, folder):
    with page.expect_download() as saved:
        page.click("#save")
    saved.value.save_as(file := folder / saved.value.suggested_filename)
    assert file.name in page.inner_text("#notice")
    return file


def stored(out):
    """The labels in the history, read as its documented format says."""
    file, latest = out / "label_history.jsonl", {}
    for entry in map(json.loads, file.read_text().splitlines() if file.exists() else []):
        if entry.get("kind", "conflict") != "conflict":
            latest[entry["sample"]] = entry
    return {entry["row"]: entry["name"] for entry in latest.values() if entry["name"]}


def test_a_session_with_two_tabs_a_reload_a_killed_server_and_a_finish(page, out):
    with desk(out) as (server, address):
        page.goto(address)
        expect(page.locator("#headline")).to_contain_text("not measured")
        assert "guess is hidden" in page.inner_text("#about")
        answer(page, 6)
        says(page, "6 labels, all saved")
        assert len(stored(out)) == 6
        expect(page.locator("#headline")).to_contain_text("Accuracy: ")
        (other := page.context.new_page()).goto(address)
        answer(other, 4)
        says(page, "10 labels, all saved")
        expect(page.locator("#curve svg")).to_be_visible()
        other.close()
        page.reload()
        server.kill()
        answer(page, 2)
        says(page, "12 labels, 2 not saved")
        expect(page.locator("#notice")).to_contain_text("does not answer")
    assert not (out / "labels_used.csv").exists()
    with desk(out, urlsplit(address).port) as (server, address):
        assert len(read_table(out / "labels_used.csv")) == 10
        page.goto(address)
        says(page, "12 labels, all saved")
        page.click("#finish")
        expect(page.locator("h1")).to_have_text("Finished")
        assert server.wait() == 0 and server.prints("12 target labels")
    assert len(read_table(out / "labels_used.csv")) == 12
    assert all(name == CLASSES[row % 3] for row, name in stored(out).items())


def test_galleries_many_at_once_new_classes_and_the_servers_guards(page, out, folders):
    with desk(out) as (server, address):
        page.goto(address)
        random = {
            row["row"]
            for row in requests.get(f"{address}state").json()["queue"]
            if "guess" not in row
        }
        page.select_option("#tabs select", "class dög")
        expect(page.locator("#tabs [aria-pressed=true]")).to_have_count(0)  # The gallery has come.
        page.click("#select-all")
        page.click("#confirm")
        says(page, "all saved")
        confirmed = stored(out)
        assert set(confirmed) == set(range(2, 90, 3)) - random and set(confirmed.values()) == {
            "dög"
        }
        page.click("#select-all")
        expect(page.locator("#confirm")).to_be_hidden()  # No guess replaces a label.
        page.click("#undo")
        says(page, "0 labels, all saved")

        page.click("text=Least sure")
        expect(page.locator("#pages")).to_have_text("of 2")
        page.click("#next")
        expect(page.locator("#page")).to_have_value("2")
        page.locator("#cards figure > button").nth(3).click()
        row = shown(page)
        original = requests.get(address + page.get_attribute("#original", "href"))
        assert original.content == (folders[1] / f"2026/{row:02}.png").read_bytes()
        page.keyboard.type('<i>moth, "big"')
        page.keyboard.press("Enter")
        page.click("#accept")
        says(page, "1 label, all saved")
        page.click("#choices .small")
        page.fill("#name", "=moth")
        page.click("#accept")
        expect(page.locator("#choices")).to_contain_text("4=moth")
        says(page, "all saved")
        assert stored(out) == {row: "=moth"} and not page.locator("i, b").count()

        root = address.rsplit("/", 2)[0]
        refused = [
            requests.get(f"{root}/"), requests.get(f"{root}/wrong/state"),
            requests.get(address, headers={"Host": "example.org"}),
            requests.post(f"{address}finish", json={}, headers={"Origin": "http://example.org"}),
            requests.get(f"{address}original/126"),
            requests.get(f"{address}original/..%2Findex.html"),
            requests.post(f"{address}rename", json={"from": "dög", "to": "cat"}),
            requests.post(f"{address}labels", data="["),
        ]  # fmt: skip
        assert [each.status_code for each in refused] == [404, 403, 403, 403, 404, 404, 400, 400]
        if sys.platform == "win32":  # There, `terminate` gives a process no chance to finish.
            requests.post(f"{address}finish", json={})
        else:
            server.terminate()
        assert server.wait() == 0
    assert "=moth" in farfield.load(out).classes


def test_a_clip_in_any_format_plays_and_keeps_the_arrow_keys(page, tmp_path):
    clips = write_clips(tmp_path / "clips", 2)
    target = sorted((clips / "home").rglob("*.avi"))
    farfield.adapt(clips / "web", target, backbone="none").save(tmp_path / "result")
    with desk(tmp_path / "result") as (_, address):
        page.goto(address)
        expect(page.locator("#player")).to_be_visible()
        assert page.evaluate("player.duration") == pytest.approx(2, abs=0.2)
        before = page.inner_text("#path")
        page.focus("#player")
        page.keyboard.press("ArrowRight")
        assert page.inner_text("#path") == before
        page.keyboard.press("1")
        says(page, "1 label,")


def test_offline_labels_survive_tabs_and_rounds_but_stay_with_their_result(
    page, out, folders, tmp_path
):
    page.context.set_offline(True)
    open_file(page, out)
    answer(page, 2)
    open_file(other := page.context.new_page(), out)
    says(other, "2 labels")  # A browser takes a moment to share its storage with a new tab.
    other.reload()
    answer(other, 2)
    says(page, "4 labels, 4 not saved")
    first = download(page, tmp_path)
    says(other, "4 labels, all saved")
    answer(other)
    assert len(read_table(first)) == 4

    command = ["adapt", *map(str, folders), "--out", str(out), "--backbone", "hog"]
    main([*command, "--labels", str(first)])
    page.reload()
    says(page, "5 labels, 1 not saved")
    page.click("text=My labels")
    page.locator("#cards figure > button").last.click()
    page.keyboard.press("Backspace")
    main([*command, "--labels", str(second := download(page, tmp_path))])
    assert second != first and len(stored(out)) == 4

    farfield.adapt(*folders, backbone="hog").save(tmp_path / "fresh")
    open_file(other, tmp_path / "fresh")
    says(other, "0 labels")
    page.reload()
    answer(page)
    main([*command, "--forget-labels"])
    page.reload()
    says(page, "0 labels")


def test_no_key_or_click_labels_what_was_not_seen(page, out):
    open_file(page, out)
    page.locator("#choices button").first.dblclick()
    says(page, "1 label,")
    for _ in range(4):
        page.keyboard.down("2")
    page.keyboard.up("2")
    says(page, "2 labels")
    page.keyboard.press("Control+z")
    says(page, "1 label,")
    page.click("text=Least sure")
    (tile := page.locator("#cards figure").nth(7)).click()
    page.keyboard.press("3")
    assert tile.inner_text() == f"✓ {ORDER[2]}"

    page.set_viewport_size({"width": 360, "height": 640})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.locator("#details").scroll_into_view_if_needed()
    page.keyboard.press("1")
    says(page, "2 labels")
    expect(page.locator("#picture")).to_be_in_viewport()


def test_typing_finds_classes_and_never_adds_one_unasked(page, tmp_path):
    names = ["3d printer", "headphones", "keyboard", "</script><i>"]
    home = write_images(tmp_path, ("source",), [*names[:3], "x"], 3) / "source"
    files = sorted(home.rglob("*.png"))
    Image.new("RGB", (60, 20)).save(wide := tmp_path / "wide.png")
    classes = np.repeat(names, 3)
    farfield.adapt((files, classes), [wide, *files], backbone="hog").save(tmp_path / "out", 13, 0)
    open_file(page, tmp_path / "out")
    assert 3 in page.locator("#cards img").evaluate_all(
        "all => all.map(i => i.naturalWidth / i.naturalHeight)"
    )
    page.keyboard.type("3d printer")
    page.keyboard.press("Enter")
    says(page, "1 label,")
    for typed, meant in (("keybord", "keyboard"), ("phone", "headphones")):
        page.keyboard.type(typed)
        page.keyboard.press("Enter")
        assert meant in page.inner_text("#similar")
        page.keyboard.press("Enter")
        expect(page.locator("#search")).to_be_focused()
        page.dispatch_event("#search", "keydown", {"key": "Enter", "isComposing": True})
        expect(page.locator("#question")).to_be_hidden()
        page.keyboard.press("Escape")
    says(page, "1 label,")
    page.keyboard.type("e")
    for key in ("Tab", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    assert list(read_table(download(page, tmp_path))["class"].sort_values()) == names[:3:2]
    assert not page.locator("i").count()


def test_a_class_of_check_labels_alone_is_named(folders):
    labels = (
        farfield.adapt(*folders, backbone="hog").to_label(0, check=1).assign(**{"class": "moth"})
    )
    assert "Only check labels have these classes" in repr(
        farfield.adapt(*folders, labels, backbone="hog")
    )


def test_a_result_of_data_in_memory_is_refused_with_the_remedy(tmp_path):
    points = np.eye(2).repeat(5, 0)
    farfield.adapt((points, list("aaaaabbbbb")), points).save(tmp_path)
    with pytest.raises(SystemExit, match="in memory.*index.html"):
        main(["label", str(tmp_path), "--no-browser", "--port", "0"])


def test_the_stages_labels_go_where_dvc_does_not_empty(page, folders, tmp_path):
    main(["init", str(study := tmp_path / "study"), "--images", "none"])
    change(
        study,
        deploy__source=str(folders[0]),
        deploy__target=str(folders[1]),
        deploy__backbone="hog",
    )
    change(study, deploy__labels="labels.csv", deploy__shares="even", deploy__recall={"dög": 0.5})
    (study / "labels.csv").write_text("Mine;;\nFile;Label;Note\n00.png;=ant;first\n", "utf-8")
    run("dvc", "repro", "deploy", cwd=study)
    with desk(study / "models/deploy") as (_, address):
        page.goto(address)
        answer(page, 3)
        says(page, "4 labels, all saved")
    assert (
        "first" in (study / "labels.csv").read_text("utf-8")
        and (study / "labels.original.csv").exists()
    )
    run("dvc", "repro", "deploy", cwd=study)
    metrics = json.loads((study / "reports/deploy.json").read_text())
    assert metrics["train_labels"] + metrics["sample_labels"] == 4 and metrics["accuracy"] == 100


def test_a_session_refuses_what_would_lock_it_and_ends_with_the_later_settings(
    page, folders, tmp_path
):
    labels, target = {0: "cat", 3: "cat", 1: "owl"}, folders[1] / "2026"
    farfield.adapt(None, target, labels, backbone="hog").save(tmp_path)
    with desk(tmp_path) as (server, address):
        page.goto(address)
        pick(page, 1)
        page.keyboard.press("Backspace")
        expect(page.locator("#notice")).to_contain_text("needs the class")
        says(page, "3 labels, all saved")
        farfield.adapt(None, target, earlier=tmp_path, accuracy=0.9).save(tmp_path)
        page.click("#finish")
        assert server.wait() == 0
    assert "review" in (tmp_path / "predictions.csv").read_text("utf-8")


def pick(page, row):
    """Put a labeled image on the desk."""
    # Opening a gallery takes a request, whose answer would put its first image on the desk.
    if "My labels" not in page.locator("#tabs [aria-pressed=true]").inner_text():
        page.click("text=My labels")
        expect(page.locator("#tabs [aria-pressed=true]")).to_contain_text("My labels")
    page.click(f"#cards figure[title$='{row:02}.png'] > button")


def press(page, name):
    page.keyboard.press(str(ORDER.index(name) + 1))


@pytest.fixture
def labeled(folders, tmp_path):
    labels = {row: CLASSES[row % 3] for row in range(6)}
    farfield.adapt(*folders, labels, backbone="hog").save(tmp_path / "result", 6, sample=6)
    return tmp_path / "result"


def test_a_mailed_page_brings_only_what_the_colleague_did(page, labeled, folders, tmp_path, capsys):
    (mail := tmp_path / "mail").mkdir()
    shutil.copy(labeled / "index.html", mail)
    with desk(labeled) as (_, address):
        page.goto(address)
        for row in (0, 1):
            pick(page, row)
            press(page, CLASSES[2])
        says(page, "6 labels, all saved")
        open_file(colleague := page.context.new_page(), mail)
        answer(colleague, 2)
        pick(colleague, 1)
        press(colleague, CLASSES[0])
        table = download(colleague, tmp_path)
        for _ in range(2):
            main(["adapt", *map(str, folders), "--out", str(labeled), "--labels", str(table)])
            assert f"01.png stays {CLASSES[2]}, and does not become" in capsys.readouterr().out
            assert len(found := stored(labeled)) == 8 and found[0] == found[1] == CLASSES[2]
        page.click("text=Label next")
        answer(page)
        page.click("text=Conflicts (1)")
        expect(page.locator("#about")).to_contain_text(f"also labeled {CLASSES[0]}")
        press(page, CLASSES[2])
        expect(page.locator("#tabs")).to_contain_text("Conflicts (0)")


def test_labels_wait_while_the_result_is_moved_or_cannot_be_written(page, out):
    with desk(out) as (_, address):
        page.goto(address)
        moved = out.rename(out.with_name("moved"))
        answer(page, 2)
        expect(page.locator("#notice")).to_contain_text("no longer in")
        assert not out.exists()
        (moved / "label_history.jsonl").mkdir()  # No file of this name can be written now.
        moved.rename(out)
        expect(page.locator("#notice")).to_contain_text("label_history.jsonl")
        says(page, "2 labels, 2 not saved")
        (out / "label_history.jsonl").rmdir()
        says(page, "2 labels, all saved")
        assert len(stored(out)) == 2


def test_an_unsent_label_does_not_overwrite_a_later_one(page, labeled):
    with desk(labeled) as (server, first):
        page.goto(first)
        pick(page, 0)
        server.kill()
        press(page, CLASSES[1])
        says(page, "1 not saved")
    with desk(labeled) as (_, second):
        (other := page.context.new_page()).goto(second)
        pick(other, 0)
        press(other, CLASSES[2])
        other.click("text=Label next")
        answer(other, 4)
        says(other, "10 labels, all saved")
        expect(other.locator("#progress")).not_to_contain_text("learning")
    assert json.loads((labeled / "round.json").read_text())["curve"][-1]["labels"] == 10
    with desk(labeled, urlsplit(first).port) as (_, third):
        expect(page.locator("#notice")).to_contain_text("Open the new address")
        page.goto(third)
        expect(page.locator("#tabs")).to_contain_text("Conflicts (1)")
        assert stored(labeled)[0] == CLASSES[2]


def test_an_older_page_and_another_tabs_undo_erase_nothing(page, labeled, folders, tmp_path):
    (old := tmp_path / "old").mkdir()
    shutil.copy(labeled / "index.html", old)
    farfield.adapt(*folders, {0: CLASSES[1]}, earlier=labeled).save(labeled)
    open_file(page, labeled)
    pick(page, 0)
    press(page, CLASSES[0])  # The older page has this class too.
    open_file(other := page.context.new_page(), old)
    says(other, "1 not saved")
    pick(other, 0)
    press(other, CLASSES[2])
    expect(page.locator("#cards figure[title$='00.png']")).to_contain_text(CLASSES[2])
    page.keyboard.press("Control+z")
    expect(page.locator("#notice")).to_contain_text("changed elsewhere")
    farfield.adapt(*folders, download(page, tmp_path), earlier=labeled).save(labeled)
    assert stored(labeled)[0] == CLASSES[2]


def test_a_renamed_class_does_not_come_back(page, folders, tmp_path):
    target = shutil.copytree(folders[1], tmp_path / "new")
    labels = dict.fromkeys([*(f"2026/{row:02}.png" for row in range(0, 30, 3)), "late.png"], "moth")
    farfield.adapt(folders[0], target, labels, backbone="hog").save(out := tmp_path / "result")
    with desk(out) as (_, address):
        page.goto(address)
        page.select_option("#tabs select", "class moth")
        expect(page.locator("#tabs [aria-pressed=true]")).to_have_count(0)
        page.click("#choices .small")
        page.fill("#name", "owl")
        page.click("#accept")
        expect(page.locator("#choices")).not_to_contain_text("moth")
        expect(page.locator("#tabs select")).to_have_value("class owl")
        page.click("#select-all")
        page.click("#confirm")
        says(page, "all saved")
    assert set((found := stored(out)).values()) == {"owl"} and None in found and len(found) > 11


def test_the_desk_opens_its_own_images_wherever_it_is_started(folders, tmp_path, monkeypatch):
    for name, numbers in (("mine", range(9)), ("other", range(30, 39))):
        shutil.copytree(folders[0], tmp_path / name / "labeled")
        (tmp_path / name / "new").mkdir()
        for place, number in enumerate(numbers):
            shutil.copy(folders[1] / f"2026/{number:02}.png", tmp_path / name / f"new/{place}.png")
    monkeypatch.chdir(tmp_path / "mine")
    farfield.adapt("labeled", "new", {0: CLASSES[0]}, backbone="hog").save("result")
    out = shutil.move("result", tmp_path / "other/result")
    with desk("result", cwd=tmp_path / "other") as (server, address):
        assert requests.get(f"{address}original/0").content == Path("new/0.png").read_bytes()
        requests.post(f"{address}finish", json={})
        assert server.wait() == 0
    assert read_table(out / "labels_used.csv")["path"].tolist() == [str(Path("new/0.png"))]
    shutil.rmtree("new")
    with pytest.raises(SystemExit, match="can't be opened"):
        main(["label", str(out), "--no-browser", "--port", "0"])


def test_a_phone_a_dark_screen_and_paper_get_the_whole_page(page, folders, tmp_path):
    labels = farfield.adapt(*folders, backbone="hog").to_label(0, sample=12)
    labels["class"] = [CLASSES[row % 3] for row in labels["row"]]
    farfield.adapt(*folders, labels, backbone="hog").save(tmp_path)
    page.set_viewport_size({"width": 320, "height": 640})
    open_file(page, tmp_path)
    count = labels["class"].value_counts()[ORDER[0]]
    expect(page.locator("#tables td").first).to_contain_text(f"{count} of {count}")
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    assert page.locator("#tables").evaluate("tables => tables.scrollWidth <= tables.clientWidth")

    def brightness():
        return np.asarray(Image.open(io.BytesIO(page.screenshot())).convert("L")).mean()

    page.emulate_media(color_scheme="dark")
    assert brightness() < 100
    page.emulate_media(media="print")
    assert brightness() > 200
    expect(page.locator("#desk")).to_be_hidden()
    expect(page.locator("#terms")).to_be_visible()


def test_a_mailed_page_counts_on_toward_a_goal(page, folders, tmp_path):
    farfield.adapt(*folders, backbone="hog", recall={"dög": 0.9}).save(tmp_path, 0, sample=15)
    open_file(page, tmp_path)
    answer(page, 15)
    found = (read_table(download(page, tmp_path))["class"] == "dög").sum()
    expect(page.locator("#goals")).to_contain_text("dög: 0 of 9 random labels")
    expect(page.locator("#goals")).to_contain_text(f"just labeled: {found} more of dög")


def test_two_fingers_zoom(page, out):
    open_file(page, out)
    expect(page.locator("#picture")).to_be_visible()
    box, touch = page.locator("#picture").bounding_box(), page.context.new_cdp_session(page)
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    for kind, reach in (("touchStart", 40), ("touchMove", 80), ("touchMove", 120)):
        points = [{"x": x - reach, "y": y}, {"x": x + reach, "y": y}]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    expect(page.locator("#layer")).to_have_attribute("style", re.compile(r"scale\(3\)"))


def test_the_desk_lays_maps_over_guessed_pictures_and_never_over_random_ones(page, out):
    with desk(out) as (_, address):
        page.goto(address)
        asked = []
        page.on("request", lambda request: "/map/" in request.url and asked.append(request.url))
        assert "guess is hidden" in page.inner_text("#about")
        random = shown(page)
        answer(page)
        expect(page.locator("#about")).to_contain_text("The model's guess")
        assert not asked
        page.keyboard.press("?")
        expect(page.locator("#map")).to_be_visible()
        assert page.locator("#map").bounding_box() == page.locator("#picture").bounding_box()
        expect(page.locator("figure .map").nth(1)).to_be_visible()
        answer(page)
        expect(page.locator("#about")).to_contain_text("guess is hidden")
        expect(page.locator("#map")).to_be_hidden()
        expect(page.locator("figure", has_text="random").locator(".map")).to_have_count(0)
        for row, status in ((shown(page), 404), (90, 404), (random, 200)):
            says(page, "2 labels, all saved")
            expect(page.locator("#progress")).not_to_contain_text("learning")
            found = requests.get(f"{address}map/{row}", {"class": CLASSES[0]}, timeout=20)
            assert found.status_code == status
        page.click("#maps")
        expect(page.locator("figure .map")).to_have_count(0)


def test_the_mailed_page_holds_maps_of_its_galleries_first_tiles(page, out):
    open_file(page, out)
    page.click("#maps")
    expect(page.locator("#map")).to_be_hidden()  # The first picture is a random one.
    page.click("text=Least sure")
    expect(page.locator("#map")).to_be_visible()
    assert page.evaluate("document.querySelector('#map').naturalWidth") > 0
    assert page.locator("figure .map").count() >= 1
    page.locator("figure > button").last.click()
    expect(page.locator("#about")).to_contain_text("only the first few")
