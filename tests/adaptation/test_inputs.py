"""Class names, tables and arrays as users have them."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import farfield
from tests.adaptation.conftest import CLASSES
from tests.support import shifted_clusters, write_images

SOURCE, TARGET, TRUTH = shifted_clusters(shift=0, noise=0.05)


def learned(result):
    return result.model.classes, result.metrics()["train_labels"]


@pytest.mark.parametrize(
    ("classes", "cells"),
    [
        (["-1", "1"], ["-1", "1"]),
        (["-1", "1"], ["'-1", "1.0"]),
        (["1", "2", "none"], ["1", "2", "none"]),
        (["001", "002"], ["1", "2"]),
        (["0.0", "1.0"], ["0", "1.0"]),
        (["1.1", "1.10"], ["1.1", "1.10"]),
        (["good", "NULL"], ["good", "NULL"]),
        (["average", "good", "poor"], ["good", "poor", "average"]),
        (["cat", "dog"], ['"[""cat""]"', '"{""choices"": [""dog""]}"']),
    ],
)
def test_a_class_keeps_its_folders_spelling_through_two_rounds(tmp_path, classes, cells):
    source = write_images(tmp_path, ["source"], classes, 3) / "source"
    target = sorted((write_images(tmp_path, ["x", "new"], ["new"], 4) / "new").rglob("*.png"))
    rows = "".join(f"{row},{cell}\n" for row, cell in enumerate(cells))
    (tmp_path / "labels.csv").write_text(f"row,class\n{rows}")
    farfield.adapt(source, target, tmp_path / "labels.csv", backbone="hog").save(tmp_path / "out")
    again = farfield.adapt(source, target, backbone="hog", earlier=tmp_path / "out")
    assert learned(again) == (classes, len(cells))


def test_minus_one_and_one_are_two_classes():
    signs = np.where(SOURCE[1] == "a", -1, 1)
    assert learned(farfield.adapt((SOURCE[0], signs), TARGET, {0: -1})) == (["-1", "1"], 1)


@pytest.mark.parametrize("cell", ["a,b", "a; b", "a|b", "a b", "['a', 'b']"])
def test_several_tags_in_a_label_are_refused(cell):
    with pytest.raises(farfield.FarfieldError, match="several labels"):
        farfield.adapt(SOURCE, TARGET, {0: cell})


@pytest.mark.parametrize("rows", ['0.png,a\n1.png,b\n2.png,"a,b"', "0.png,a\n1.png,b\n0.png,b"])
def test_several_tags_in_a_source_table_are_refused(tmp_path, rows):
    (tmp_path / "source.csv").write_text(f"path,class\n{rows}")
    with pytest.raises(farfield.FarfieldError, match="several labels"):
        farfield.adapt(tmp_path / "source.csv", tmp_path)


def test_answers_beside_an_empty_class_column_are_named():
    table = pd.DataFrame({"row": [0, 1], "class": "", "choice": ["a", "b"]})
    with pytest.raises(farfield.FarfieldError, match="`choice` holds classes"):
        farfield.adapt(SOURCE, TARGET, table)


@pytest.mark.parametrize(
    "path",
    [
        "02",
        "2026/02",
        "/data/upload/3/5e0c91ab-02.png",
        "/data/local-files/?d=target/2026%2F02.png",
        "s3://bucket/target/2026/02.png?signature=1",
        "02_png.rf.4f1c.jpg",
    ],
)
def test_paths_as_labeling_programs_write_them(folders, path):
    expected = farfield.adapt(*folders, {2: "dög"}, backbone="hog").predictions
    assert farfield.adapt(*folders, {path: "dög"}, backbone="hog").predictions.equals(expected)


def test_a_series_of_labels_follows_the_targets_index():
    frame = pd.DataFrame(TARGET).sample(frac=1, random_state=0)
    labels = pd.Series(TRUTH)[frame.index[:9]]
    expected = farfield.adapt(SOURCE, frame.to_numpy(), dict(enumerate(labels))).predictions
    assert farfield.adapt(SOURCE, frame, labels).predictions.equals(expected)


def test_columns_are_matched_by_name_also_by_the_saved_model(tmp_path):
    source, target = (pd.DataFrame(each).add_prefix("f") for each in (SOURCE[0], TARGET))
    result = farfield.adapt((source, SOURCE[1]), target.iloc[:, ::-1])
    result.save(tmp_path)
    assert (result.predictions["class"] == TRUTH).all()
    assert (farfield.load(tmp_path).predict(target.iloc[:, ::-1])["class"] == TRUTH).all()
    with pytest.raises(farfield.FarfieldError, match="columns differ.*f0, other"):
        result.model.predict(target.rename(columns={"f0": "other"}))


def test_tensors_serve_as_features_classes_rows_and_images(folders):
    source = torch.tensor(SOURCE[0]).bfloat16(), torch.arange(160) // 40
    target = torch.tensor(TARGET, requires_grad=True)
    result = farfield.adapt(source, target, {torch.tensor(0): torch.tensor(0)})
    assert learned(result) == (list("0123"), 1)
    image = np.array(Image.open(folders[1] / "2026/00.png"))
    first = torch.from_numpy(image).permute(2, 0, 1)
    for form in (first, first[None], [first]):
        assert np.array_equal(farfield.embed(form, "hog"), farfield.embed(image, "hog"))


def test_copies_of_training_images_are_not_scored(folders, tmp_path):
    target = shutil.copytree(folders[1] / "2026", tmp_path / "new")
    shutil.copy(folders[0] / CLASSES[0] / "0.png", target / "00.png")
    shutil.copy(target / "04.png", target / "01.png")
    table = pd.DataFrame({"row": range(5), "class": [*CLASSES, *CLASSES[:2]], "purpose": "check"})
    table.loc[4, "purpose"] = "train"
    assert farfield.adapt(folders[0], target, table, backbone="hog").accuracy.count == 2


def test_a_class_that_is_a_digit_stands_apart_from_its_count():
    result = farfield.adapt((SOURCE[0], np.arange(160) // 40), TARGET[:70])
    assert "Its answers: 60 as '0', 10 as '1'." in result.summary
