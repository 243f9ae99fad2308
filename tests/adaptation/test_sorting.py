"""`predict --sort`: copies in a folder for each answer."""

import io
import os
import re
import shutil
from copy import deepcopy
from pathlib import Path, PureWindowsPath

import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import farfield
from farfield.cli import main
from tests import seams
from tests.support import BEE, ROOT, noise_images


@pytest.fixture(scope="module")
def model(folders):
    return farfield.adapt(*folders, backbone="hog").model


@pytest.fixture
def new(folders, tmp_path):
    """Two folders with the same three file names, and the same classes in other pictures."""
    for number in range(6):
        (folder := tmp_path / "new" / "ab"[number // 3]).mkdir(parents=True, exist_ok=True)
        shutil.copy(folders[1] / f"2026/{number:02}.png", folder / f"{number % 3}.png")
    return tmp_path / "new"


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*.png")}


def test_each_file_is_copied_to_its_answer_once(model, new, tmp_path, capsys, monkeypatch):
    seams.answer_images_in_batches(monkeypatch, 4)
    model.save(tmp_path / "model")
    before, out = contents(new), new / "sorted"
    for _ in range(2):
        main(["predict", str(tmp_path / "model"), str(new), "--sort", str(out)])
        table = pd.read_csv(io.StringIO(capsys.readouterr().out))
        assert len(table) == 6
        assert contents(out) == {Path(r.copy): before[Path(r.path)] for r in table.itertuples()}
    folders = [Path(copy).parent.name for copy in table["copy"]]
    assert folders == ["=ant", re.sub("[<>]", "_", BEE), "dög"] * 2 and len(contents(out)) == 6
    for file in contents(out):
        file.write_bytes(b"edited")
    assert {file: file.read_bytes() for file in before} == before
    assert len(model.predict(new)) == 6


def test_a_new_answer_replaces_our_copy_but_no_edited_one(model, folders, new, tmp_path):
    first = model.predict(new, sort=(out := tmp_path / "sorted"))
    (edited := Path(first["copy"][0])).write_bytes(b"edited")
    doubting = farfield.adapt(*folders, backbone="hog", accuracy=0.9).model  # It has no labels.
    second = doubting.predict(new, sort=out)
    assert set(contents(out)) == {edited, *map(Path, second["copy"])}
    assert len(contents(out / "review")) == 6 and edited.read_bytes() == b"edited"


def test_a_users_files_and_yesterdays_picture_stay(model, new, tmp_path):
    (mine := tmp_path / "sorted/=ant/0.PNG").parent.mkdir(parents=True)
    mine.write_text("mine")
    pictures = [(new / name).read_bytes() for name in ("a/0.png", "b/0.png")]
    for picture in pictures:
        (new / "a/0.png").write_bytes(picture)
        (copy,) = model.predict(new / "a/0.png", sort=tmp_path / "sorted")["copy"]
        assert Path(copy).name.lower() != "0.png"
    assert sorted({*contents(tmp_path / "sorted").values()} - {b"mine"}) == sorted(pictures)
    assert mine.read_text() == "mine"
    assert not (tmp_path / "sorted/.farfield-output").exists()  # It stays a folder of the user.


NAMES = st.text("aA. /\\:\0é", min_size=1) | st.sampled_from(["nul.x", "COM1", "é" * 300])


@given(names=st.lists(NAMES, min_size=3, max_size=3, unique=True))
@example(names=["..", "a/b", "CON"])
@example(names=["Review", "a:b", "a?b"])
@example(names=["a", "A", "a."])
def test_any_class_gets_its_own_folder_inside_which_suits_windows(
    model, folders, tmp_path_factory, names
):
    renamed, out = deepcopy(model), tmp_path_factory.mktemp("sorted").resolve()
    renamed.classes = names
    table = renamed.predict(sorted(folders[1].rglob("*.png"))[:3], sort=out)
    places = [Path(file).resolve().parent for file in table["copy"]]
    assert {place.parent for place in places} == {out}
    assert len({place.name.casefold() for place in places} - {"review"}) == 3
    for name in (place.name for place in places):
        assert PureWindowsPath(name).parts == (name,) and name[-1] not in ". "
        assert name.partition(".")[0].lower() not in ("con", "nul", "com1")
        assert len(os.fsencode(name)) < 200


def test_what_cannot_be_sorted_is_refused_before_anything_is_written(model, new, tmp_path):
    before = set(tmp_path.rglob("*"))
    for inputs, out, message in (
        (new, new, "holds some of the inputs"),
        (new, new / "a/0.png", "is a file"),
        (noise_images(2), tmp_path / "sorted", "in memory"),
    ):
        with pytest.raises(farfield.FarfieldError, match=message):
            model.predict(inputs, sort=out)
    assert set(tmp_path.rglob("*")) == before


def test_clips_are_sorted_too(tmp_path):
    model = farfield.load(ROOT / "tests/released/3f4919c/clips_adapted.safetensors")
    clip = ROOT / "tests/released/1f826b1/clips/across.avi"
    (answer,) = model.predict(clip, sort=tmp_path)["class"]
    assert (tmp_path / answer / clip.name).read_bytes() == clip.read_bytes()
