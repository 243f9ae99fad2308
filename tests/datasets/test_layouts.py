"""Folders and files that are no classes, as `adapt` reads them."""

import shutil
import tarfile
import zipfile

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import farfield
from farfield import FarfieldError
from tests import seams
from tests.datasets.seeing import labeled_files, listing_of
from tests.support import stripes

MASK = "(a mask)"
PETS = {"cat/1.png": "cat", "cat/2.png": "cat", "dog/1.png": "dog", "dog/2.png": "dog"}


def write(root, files):
    rng = np.random.default_rng(0)
    for name, what in files.items():
        pixels = stripes(what == "dog", rng, 32)
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels[..., 0] > 150 if what == MASK else pixels).save(root / name)
    return root


def classes_in(root, **options):
    return dict(labeled_files(root, **options))


@pytest.mark.parametrize(
    "more",
    [
        {"batch2/cat/1.png": "cat", "batch2/dog/1.png": "dog"},
        {"from Anna/Cat/1.png": "cat", "from Anna/elk/1.png": "elk", "from Anna/1.png": None},
        {"later/monday/cat/1.png": "cat", "later/tuesday/dog/1.png": "dog"},
        {"2026-03-01/elk/1.png": "elk", "batch_3/1.png": None, "unsorted/1.png": None},
        {"cat - Copy/1.png": "cat", "dog (1)/1.png": "dog", "New folder/1.png": None},
        {"@Recycle/1.png": None, "#snapshot/day/cat/1.png": None, "cat/@__thumb/1.png": None},
        {"$Recycle.Bin/1.png": None, "~snapshot/cat/1.png": None, "FOUND.000/1.png": None},
        {"Thumbnails/1.png": None, "cat/thumbs/1.png": None, "runs/predict/cat/1.png": None},
        {"masks/1.png": MASK, "cat_gt/1.png": MASK, "dog/labels/1.png": MASK},
        {"masks/cat/1.png": None, "Annotations/1.png": None},
        {"cat/1_mask.png": MASK, "cat/thumb_2.png": None, "dog/3_GT.png": MASK},
        {"cat/3.jpg": "cat", "cat/3.png": MASK},
        {"mask/1.png": "mask", "no_mask/1.png": "no_mask", "labels/1.png": "labels"},
        {"trash/1.png": "trash", "round/1.png": "round", "#1/1.png": "#1", "$5/1.png": "$5"},
        {"bird/owl/1.png": "bird", "bird/tit/1.png": "bird", "cat/cat/1.png": "cat"},
    ],
    ids=lambda more: next(iter(more)),
)
def test_what_lies_beside_the_class_folders(tmp_path, tmp_path_factory, more):
    root = write(tmp_path / "set", PETS | more)
    expected = {path: name for path, name in (PETS | more).items() if name not in (None, MASK)}
    assert classes_in(root) == expected
    write(tmp_path / "other", PETS)
    table = listing_of(tmp_path, tmp_path_factory.mktemp("project"))
    assert set(table["class"]) - {""} == set(expected.values())


@pytest.mark.parametrize(
    "pattern",
    [
        "batch{n}/{c}/1.png",
        "{c}/day{n}/1.png",
        "{c}/images/{n}.png",
        "2026-01-0{n}/{c}/1.png",
        "train/{c}/{n}.png",
    ],
)
def test_the_classes_may_be_at_either_level(tmp_path, pattern):
    files = {pattern.format(n=n, c=c): c for n in (1, 2) for c in ("cat", "dog")}
    assert classes_in(write(tmp_path, files)) == files


def test_two_levels_that_could_be_the_classes_are_named(tmp_path):
    files = {f"{site}/{c}/1.png": c for site in ("north", "south") for c in ("cat", "dog")}
    with pytest.raises(FarfieldError, match=r"could be north, south, or .* cat, dog"):
        classes_in(write(root := tmp_path / "sites", files))
    assert classes_in(root, classes=["cat", "dog"]) == files
    assert set(classes_in(root, classes=["north", "south"]).values()) == {"north", "south"}
    source = write(tmp_path / "pets", PETS)
    assert classes_in(root, source=source, target=root) == files


def test_adapt_leaves_out_masks_and_its_own_result_and_says_so(tmp_path, caplog):
    parts = {f"{place}/{n}.png": "" for place in ("train/good", "test/crack") for n in range(3)}
    source = write(tmp_path / "parts", parts | {"ground_truth/crack/0_mask.png": MASK})
    target = write(tmp_path / "new", {f"{n}.png": "" for n in range(8)})
    farfield.adapt(source, target, backbone="hog").save(target / "first")
    write(target / "first", {"good/0.png": ""})
    result = farfield.adapt(source, target, backbone="hog")
    assert result.model.classes == ["crack", "good"] and len(result.predictions) == 8
    assert "6 source" in result.summary[0]
    assert "ground_truth/" in caplog.text and "first/" in caplog.text


def test_thumbnails_do_not_make_a_folder_of_clips_one_of_images(tmp_path):
    write(tmp_path, {f"{place}/{n}.png": "" for place in ("@eaDir", "thumbs") for n in range(2)})
    (tmp_path / "a.mp4").touch()
    with pytest.raises(FarfieldError, match=r"(?s)1 of 1 files.*a\.mp4"):
        farfield.embed(tmp_path, "hog")


def test_a_file_in_two_classes_is_named_and_teaches_neither(tmp_path, caplog):
    write(tmp_path, PETS)
    shutil.copy(tmp_path / "cat/1.png", tmp_path / "dog/x.png")
    shutil.copy(tmp_path / "dog/2.png", tmp_path / "dog/y.png")
    found = [name for name, _ in labeled_files(tmp_path)]
    assert found == ["cat/2.png", "dog/1.png", "dog/2.png", "dog/2.png"]  # The last is y.png.
    assert "cat/1.png = " in caplog.text and "dog/x.png" in caplog.text
    shutil.copy(tmp_path / "cat/2.png", tmp_path / "dog/z.png")
    with pytest.raises(FarfieldError, match="Keep each file in one class"):
        classes_in(tmp_path)


def test_a_slip_among_a_sources_classes_is_refused_or_named(caplog):
    def classes(**counts):
        names = np.repeat(list(counts), list(counts.values()))
        features = np.random.default_rng(0).normal(size=(len(names), 4))
        return farfield.adapt((features, names), features + 0.1).model.classes

    assert classes(horse=6, house=5) == ["horse", "house"] and "slip" not in caplog.text
    with pytest.raises(FarfieldError, match=r"'scrach' .* slip of 'scratch'"):
        classes(good=6, scratch=5, scrach=1)
    assert len(classes(good=6, dent=6, dents=6)) == 3 and "slip of 'dent'" in caplog.text


@pytest.fixture
def deep(tmp_path):
    """shutil and pathlib recurse, so the folders are made and removed one by one."""
    folders = [tmp_path.joinpath(*"d" * depth) for depth in range(1, 1200)]
    try:
        for folder in folders:
            folder.mkdir()
    except OSError:
        pytest.skip("the system has no paths of this length")
    yield folders[0]
    for folder in reversed(folders):
        folder.rmdir()


def test_folders_past_the_limit_of_depth_are_refused(tmp_path, deep):
    name = "d/" * 1200 + "1.png"
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr(name, "x")
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        archive.addfile(tarfile.TarInfo(name))
    (tmp_path / "a.txt").write_text(f"{name} 0\n")
    for given in (deep, tmp_path / "a.zip", tmp_path / "a.tar"):
        with pytest.raises(FarfieldError, match="limit of 100 folders"):
            farfield.adapt(given, given, backbone="hog")
    for given in (deep, tmp_path / "a.txt"):
        with pytest.raises(FarfieldError, match="limit of 100 folders"):
            listing_of(given, tmp_path)


def test_a_long_table_is_refused_for_its_length_or_its_absent_files(tmp_path, monkeypatch):
    table = pd.DataFrame({"path": [f"gone/{n}.png" for n in range(1100)], "class": "cat"})
    table.to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(FarfieldError, match=r"files do not exist, such as .*0\.png"):
        farfield.embed(tmp_path / "t.csv", "hog")
    seams.lower_limit(monkeypatch, "classes", 1000)
    table.assign(**{"class": table["path"]}).to_csv(tmp_path / "ids.csv")
    with pytest.raises(FarfieldError, match="limit of 1,000 classes"):
        farfield.embed(tmp_path / "ids.csv", "hog")
    seams.lower_limit(monkeypatch, "rows", 1000)
    with pytest.raises(FarfieldError, match="limit of 1,000 rows"):
        farfield.embed(tmp_path / "t.csv", "hog")


def test_a_table_from_macos_finds_files_with_accents(tmp_path):
    write(tmp_path, {"caf\u00e9.png": ""})
    (tmp_path / "t.csv").write_text("path\ncafe\u0301.png\n", "utf-8")
    assert np.array_equal(
        farfield.embed(tmp_path / "t.csv", "hog"), farfield.embed(tmp_path, "hog")
    )
