"""What a round takes over from the earlier one in its folder."""

import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest

import farfield
from farfield.cli import main
from tests.support import write_images


def adapt(*words):
    main(["adapt", *map(str, words)])
    return pd.read_csv("result/predictions.csv")


@pytest.fixture(autouse=True)
def domains(tmp_path, monkeypatch):
    monkeypatch.chdir(write_images(tmp_path, each=6))
    for domain in ("dusk", "night"):
        (tmp_path / f"loose_{domain}").mkdir()
        for file in (tmp_path / domain).rglob("*.png"):
            shutil.copy(file, f"loose_{domain}/{file.parent.name}_{file.name}")


def test_the_source_stays_until_it_is_dropped_or_gone(caplog):
    Path("labels.csv").write_text("path,class\nant_0.png,ant\nbee_0.png,bee\n")
    first = adapt("day", "loose_dusk", "--backbone", "hog", "--labels", "labels.csv")
    pd.testing.assert_frame_equal(adapt("loose_dusk"), first)
    assert "As in the earlier round: source day; backbone hog." in caplog.text
    assert set(adapt("default", "loose_dusk")["class"]) == {"ant", "bee"}

    assert adapt("day", "loose_dusk")["class"].nunique() == 4
    shutil.rmtree("day")
    assert set(adapt("loose_dusk")["class"]) == {"ant", "bee"}
    assert "source is not at hand" in caplog.text


def test_new_images_keep_the_settings_unless_they_come_with_another_start(caplog):
    adapt("loose_dusk", "--normal", "day/ant", "--backbone", "hog", "--seed", "3")
    assert "anomalous" in set(adapt("loose_night", "--normal", "./day/ant/")["class"])
    assert farfield.load("result").about["seed"] == 3
    other = write_images(Path("other"), ("far", "away", "off", "gone"), each=3)
    table = adapt(other / "off", other / "gone", "--backbone", "hog")
    assert set(table["class"]) == {"ant", "bee", "cat", "dog"}
    assert "made for other images" in caplog.text and farfield.load("result").about["seed"] == 0


def test_another_source_for_the_same_images_keeps_the_settings():
    adapt("day", "loose_dusk", "--backbone", "hog", "--accuracy", "0.9")
    assert "review" in adapt("night", "loose_dusk")


def test_stored_tags_are_not_mixed_with_other_work():
    farfield.adapt(None, "loose_dusk", {0: ["a"], 1: ["a", "b"]}, backbone="hog").save("result")
    with pytest.raises(SystemExit, match="holds the tags of other images"):
        adapt("day", "loose_night")


def test_the_page_counts_defects_as_the_summary_does():
    truth = {f"{kind}_{n}.png": kind for kind in ("ant", "bee") for n in range(6)}
    labels = pd.DataFrame({"path": list(truth), "class": truth.values(), "purpose": "check"})
    result = farfield.adapt(None, "loose_dusk", labels, normal="day/ant", backbone="hog")
    result.save("result")
    page = Path("result/index.html").read_text("utf-8")
    row = re.search(r'"class": ?"anomalous", ?"figures": ?\[(\[.*?\])', page)
    recall = result.per_class.set_index("class").loc["anomalous", "recall"]
    assert json.loads(row[1])[0] == f"{6 * recall:.0f} of 6" and recall > 0
