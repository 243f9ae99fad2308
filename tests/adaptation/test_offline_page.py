"""What index.html holds, since it is made to leave the machine."""

import base64
import io
import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import farfield
from tests.adaptation.conftest import CLASSES
from tests.tables import read_table

pytestmark = pytest.mark.slow  # It fits many whole models of images.


def data_of(folder):
    page = (folder / "index.html").read_text("utf-8")
    return json.loads(re.search(r'<script id="data"[^>]*>(.*?)</script>', page)[1])


def items_of(data):
    return [
        *data["state"]["queue"],
        *(item for each in data["galleries"].values() for item in each),
    ]


def picture(url):
    return Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))


@pytest.mark.parametrize("form", ["folder", "list", "table"])
def test_it_tells_nothing_of_the_machine(form, folders, tiny_models, tmp_path):
    home = tmp_path / "users/alice"
    target = shutil.copytree(folders[1], home / "new")
    files = sorted(target.rglob("*.png"))
    pd.DataFrame({"path": files}).to_csv(listing := tmp_path / "users/list.csv", index=False)
    given = {"folder": target, "list": files, "table": listing}[form]
    backbone = str(shutil.copytree(tiny_models / "dino", home / "dino"))
    labels = {row: CLASSES[(row + (row == 0)) % 3] for row in range(12)}
    farfield.adapt(folders[0], given, labels, backbone=backbone).save(out := tmp_path / "result")
    used = read_table(out / "labels_used.csv")
    for name in CLASSES[1:]:  # Two people change one label, each from the same state.
        fingerprint = "s" + used["sha256"][3][:16]
        answer = used[3:4][["path", "entry"]].assign(fingerprint=fingerprint, **{"class": name})
        answer.to_csv(table := home / f"answer{CLASSES.index(name)}.csv", index=False)
        farfield.adapt(folders[0], given, table, earlier=out).save(out)

    data = data_of(out)
    images = data.pop("images")
    assert data["state"]["conflicts"] and "on dino." in data["state"]["details"]
    assert "alice" not in json.dumps(data) and tmp_path.name not in json.dumps(data)
    assert (
        data["state"]["labels"][0]["path"].replace("\\", "/")
        == "2026/" * (form == "folder") + "00.png"
    )
    nearest = [each for item in data["galleries"]["mistakes"] for each in item["nearest"]]
    assert nearest and not any(key.startswith("source") for key in images)
    assert all(np.mean(picture(url)) < 90 for url in images.values())  # The source is brighter.


def test_the_source_stays_out_even_where_it_is_nearest_to_a_mistake(folders, tmp_path):
    farfield.adapt(*folders, {0: CLASSES[1]}, backbone="hog").save(tmp_path)
    data = data_of(tmp_path)
    (mistake,) = data["galleries"]["mistakes"]
    assert len(mistake["nearest"]) == 3
    assert not {each["key"] for each in mistake["nearest"]} & data["images"].keys()


def test_files_of_one_name_keep_the_folders_that_tell_them_apart(folders, tmp_path):
    files = [tmp_path / "alice/monday/1.png", tmp_path / "bob/old/friday/1.png"]
    for file, original in zip(files, sorted(folders[1].rglob("*.png")), strict=False):
        file.parent.mkdir(parents=True)
        shutil.copy(original, file)
    farfield.adapt(folders[0], files, backbone="hog").save(tmp_path / "result")
    paths = {item["path"].replace("\\", "/") for item in items_of(data_of(tmp_path / "result"))}
    assert paths == {"monday/1.png", "friday/1.png"}


@pytest.mark.parametrize(
    ("working", "home", "start"),
    [
        ("project", "", "./../data/new/2026/"),
        ("", "project/data", ""),
        ("project/data", "", ""),
    ],
)
def test_a_link_names_only_folders_of_the_project(
    working, home, start, folders, tmp_path, monkeypatch
):
    target = shutil.copytree(folders[1], tmp_path / "project/data/new")
    monkeypatch.chdir(tmp_path / working)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / home))
    farfield.adapt(folders[0], target, backbone="hog").save(out := tmp_path / "project/result")
    assert {item["link"][:-6] for item in items_of(data_of(out))} == {start}


def test_each_picture_is_sharp_and_the_file_fits_a_mail(folders, tmp_path):
    (target := tmp_path / "new").mkdir()
    noise = np.random.default_rng(0).integers(0, 256, (1100, 1100, 3), np.uint8)
    for number in range(40):  # Noise is the worst case for JPEG.
        Image.fromarray(np.roll(noise, 9 * number, 0)).save(target / f"{number}.bmp")
    farfield.adapt(folders[0], target, backbone="hog").save(out := tmp_path / "result", 4, sample=4)
    data = data_of(out)
    items = items_of(data)
    assert 12e6 < (out / "index.html").stat().st_size <= 14e6
    assert len(data["state"]["queue"]) == 8 < len({item["key"] for item in items}) < 40
    assert {picture(data["images"][item["key"]]).size for item in items} == {(1024, 1024)}
