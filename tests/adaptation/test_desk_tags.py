"""Tags in Chromium: at the live desk, and in the offline page."""

import json

import numpy as np
import pytest
import requests
from PIL import Image
from playwright.sync_api import expect

import farfield
from tests.adaptation.desks import desk
from tests.adaptation.test_desk import browser, download, open_file, page, says, shown  # noqa: F401
from tests.support import stripes
from tests.tables import read_table

# ruff: noqa: F811
pytestmark = pytest.mark.xdist_group("browser")
TAGS = ["=ant", "<b>ee", "dög, old"]
ORDER = sorted(TAGS)  # of the number keys
HAS = np.random.default_rng(0).random((48, 3)) < 0.45


def truth(row):
    return {tag for tag, has in zip(TAGS, HAS[row], strict=True) if has}


@pytest.fixture(scope="module")
def target(tmp_path_factory):
    """Each tag is a patch of stripes in a corner of its own."""
    home, rng = tmp_path_factory.mktemp("tagged"), np.random.default_rng(0)
    for row, own in enumerate(HAS):
        pixels = rng.normal(128, 3, (64, 64, 3)).astype("u1")
        for tag in np.flatnonzero(own):
            top, left = 32 * (tag // 2), 32 * (tag % 2)
            pixels[top : top + 32, left : left + 32] = stripes(tag, rng, 32)
        Image.fromarray(pixels).save(home / f"{row:02}.png")
    return home


@pytest.fixture
def out(target, tmp_path):
    labels = {row: truth(row) for row in range(12)}
    result = farfield.adapt(None, target, labels, backbone="hog", classes=TAGS)
    result.save(tmp_path / "result", 4, sample=4)
    return tmp_path / "result"


def ticked(page):
    return {text.removesuffix(" ×") for text in page.locator("#ticked button").all_inner_texts()}


def answer(page):
    for tag in ticked(page) ^ truth(row := shown(page)):
        page.keyboard.press(str(ORDER.index(tag) + 1))
    page.keyboard.press("Enter")
    return row


def add_tag(page, name):
    page.keyboard.type(f"{name}\n")
    page.click("#accept")
    expect(page.locator("#ticked")).to_contain_text(name)


def stored(out):
    """Each row's tags, and those that it was asked for."""
    latest = {}
    for entry in map(json.loads, (out / "label_history.jsonl").read_text().splitlines()):
        if entry.get("kind", "conflict") != "conflict":
            latest[entry["row"]] = [
                {*entry[key].split(";")} - {"none"} for key in ("name", "asked")
            ]
    return {row: tuple(sets) for row, sets in latest.items() if "" not in sets[0]}


def test_a_session_with_tags(page, out):
    with desk(out) as (server, address):
        page.goto(address)
        assert "guess is hidden" in page.inner_text("#about") and not ticked(page)
        random = answer(page)
        guess = page.evaluate("current.guess")
        assert ticked(page) == set(guess.split(";")) - {"none"}
        confirmed, guessed = shown(page), ticked(page)
        page.keyboard.press("Enter")
        passed = shown(page)
        page.keyboard.press("ArrowRight")
        empty = shown(page)
        page.click("#no-tags")
        says(page, "15 labels, all saved")
        labels = stored(out)
        assert [labels[row][0] for row in (random, confirmed, empty)] == [
            truth(random),
            guessed,
            set(),
        ]
        assert passed not in labels

        # A later tag is unknown for the earlier labels, until they have been offered again.
        rusty = shown(page)
        add_tag(page, "rust")
        page.keyboard.press("Enter")
        says(page, "16 labels, all saved")
        assert [row for row, (_, asked) in stored(out).items() if "rust" in asked] == [rusty]
        expect(page.locator("#incomplete")).to_contain_text("15 labels say nothing of rust")
        page.click("#incomplete")
        expect(page.locator("#choices .open")).to_have_text("4rust")
        first = shown(page)
        assert ticked(page) == labels[first][0]
        page.keyboard.type("4\n\n")
        expect(page.locator("#incomplete")).to_contain_text("13 labels")
        page.keyboard.press("Control+z")
        expect(page.locator("#incomplete")).to_contain_text("14 labels")
        page.click("[title='Rename rust']")
        page.keyboard.type("stain\n")
        expect(page.locator("#incomplete")).to_contain_text("14 labels say nothing of stain")
        says(page, "16 labels, all saved")
        assert stored(out)[first] == (labels[first][0] | {"stain"}, {*TAGS, "stain"})
        assert sum("stain" in asked for _, asked in stored(out).values()) == 2
        refused = requests.post(f"{address}rename", json={"from": "stain", "to": "a;b"})
        assert refused.status_code == 400

        expect(page.locator("#tables")).to_contain_text("Threshold")
        assert not page.locator(".confusion").count()
        page.click("#finish")
        assert server.wait() == 0
    assert "score_stain" in read_table(out / "predictions.csv")


def test_a_tags_gallery_answers_that_tag_alone_and_maps_it(page, out):
    with desk(out) as (_, address):
        page.goto(address)
        page.select_option("#tabs select", f"class {TAGS[2]}")
        expect(page.locator("#hint")).to_contain_text("score for this tag")
        items = page.evaluate("gallery.items")
        scores = read_table(out / "predictions.csv")[f"score_{TAGS[2]}"]
        assert np.allclose(
            [each["tagScore"] for each in items], scores[[e["row"] for e in items]], atol=1e-3
        )
        assert np.diff([each["tagScore"] for each in items]).max() <= 0
        hidden = {
            each["row"] for each in page.evaluate("keeper.state.queue") if "guess" not in each
        }
        assert hidden and not hidden & {each["row"] for each in items}
        new = [place for place, each in enumerate(items) if each["row"] >= 12]
        for place, button in ((new[0], "#have-tag"), (new[-1], "#lack-tag")):
            page.locator("#cards input").nth(place).click()
            page.keyboard.press("Enter")  # With nothing ticked, it gives a selection no label.
            page.click(button)
        says(page, "14 labels, all saved")
        found = [stored(out)[items[place]["row"]] for place in (new[0], new[-1])]
        assert found == [({TAGS[2]}, {TAGS[2]}), (set(), {TAGS[2]})]
        page.keyboard.press("?")
        expect(page.locator("#about")).to_contain_text(f"evidence for {TAGS[2]}")
        page.select_option("#map-tag", TAGS[0])
        expect(page.locator("#about")).to_contain_text(f"evidence for {TAGS[0]}")
        expect(page.locator("#map")).to_be_visible()


def test_the_offline_pages_download_holds_tags_and_what_was_asked(page, out, target, tmp_path):
    open_file(page, out)
    rows = [answer(page) for _ in range(3)]
    rusty, others = shown(page), ticked(page)
    add_tag(page, "rust")
    page.keyboard.press("Enter")
    page.reload()
    page.click("[title='Rename rust']")
    page.keyboard.type("red rust\n")
    expect(page.locator("#incomplete")).to_contain_text("15 labels say nothing of red rust")
    page.click("#incomplete")
    completed = answer(page)
    file = download(page, tmp_path)
    for _ in range(2):
        farfield.adapt(None, target, file, earlier=out).save(out)
        labels, every = stored(out), {*TAGS, "red rust"}
        assert [labels[row] for row in rows] == [(truth(row), set(TAGS)) for row in rows]
        assert labels[rusty] == (others | {"red rust"}, every)
        assert labels[completed] == (truth(completed), every)
    assert not (out / "label_conflicts.csv").exists()
    open_file(page, out)
    says(page, "16 labels, all saved")


def test_a_hundred_tags_leave_room_for_the_picture(page, target, tmp_path):
    tags = [
        f"{word} {letter}"
        for word in ("dent", "hole", "rust", "scar")
        for letter in "abcdefghijklmnopqrstuvwxy"
    ]
    labels = {row: tags[row::10] for row in range(10)}
    farfield.adapt(None, target, labels, backbone="hog", classes=tags).save(tmp_path, 4, sample=4)
    open_file(page, tmp_path)
    page.keyboard.type("scar y\n2")
    assert ticked(page) == {"scar y", "dent b"}
    assert page.locator("#current").bounding_box()["height"] > 250
    expect(page.locator("#accept-tags")).to_be_in_viewport()
    page.keyboard.press("Enter")
    assert read_table(download(page, tmp_path))["tags"].tolist() == ["dent b;scar y"]
