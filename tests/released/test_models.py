"""Models that the releases wrote. Never regenerate them: users hold such files."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import farfield

RELEASE = Path(__file__).with_name("1f826b1")
SECOND = Path(__file__).with_name("3f4919c")
THIRD = Path(__file__).with_name("8f0728e")
INPUTS = {"images": "new", "deep": "deep", "features": "features.npy", "clips": RELEASE / "clips"}
LATER_MODELS = sorted([*SECOND.glob("*.safetensors"), *THIRD.glob("*.safetensors")])


@pytest.mark.parametrize("name", sorted(file.stem for file in RELEASE.glob("*.safetensors")))
def test_a_released_model_gives_its_released_scores(name):
    model, expected = (
        farfield.load(RELEASE / f"{name}.safetensors"),
        pd.read_csv(RELEASE / f"{name}.csv"),
    )
    found = model.predict(RELEASE / ("clips" if model.kind == "videos" else "images"))
    assert found["class"].tolist() == expected["class"].tolist()
    # Interest points at the threshold come and go with a processor's rounding.
    tolerance = 0.02 if model.kind == "videos" else 1e-4
    assert np.allclose(found.filter(like="score"), expected.filter(like="score"), atol=tolerance)


@pytest.mark.parametrize("file", LATER_MODELS, ids=lambda file: f"{file.parent.name}-{file.stem}")
def test_a_model_of_format_2_or_3_gives_its_released_table_also_when_saved_again(file, tmp_path):
    expected = pd.read_csv(file.with_suffix(".csv"))
    model, inputs = farfield.load(file), file.parent / INPUTS[file.stem.partition("_")[0]]
    model.save(tmp_path / "again")
    for each in (model, farfield.load(tmp_path / "again")):
        found = each.predict(inputs).drop(columns="path")
        assert list(found) == list(expected)
        tolerance = 0.05 if each.kind == "videos" else 1e-4
        numbers = (table.iloc[:, 1:].astype(float) for table in (found, expected))
        assert np.allclose(*numbers, atol=tolerance)
        if file.parent == THIRD:
            assert found["class"].tolist() == expected["class"].tolist()


@pytest.mark.parametrize(
    ("release", "images"), [(SECOND, SECOND), (THIRD, THIRD), (THIRD.with_name("1abcf20"), THIRD)]
)
def test_a_released_result_gives_its_predictions(release, images):
    found = farfield.load(release / "result").predict(images / "new")
    expected = pd.read_csv(release / "result/predictions.csv")
    assert np.allclose(found.iloc[:, 2:], expected.iloc[:, 3:], atol=1e-4)


@pytest.mark.parametrize(
    ("name", "array", "value"),
    [("clda", "head.weight", np.nan), ("amkl", "st.rows", 2**30), ("amkl", "sift.volumes", 2**30)],
)
def test_damaged_numbers_are_found_without_a_checksum(tmp_path, name, array, value):
    with safe_open(RELEASE / f"{name}.safetensors", "numpy") as stored:
        arrays, metadata = load_file(RELEASE / f"{name}.safetensors"), stored.metadata()
    arrays[array].flat[-1] = value
    save_file(arrays, tmp_path / "m", metadata)
    with pytest.raises(farfield.FarfieldError, match="m is damaged"):
        farfield.load(tmp_path / "m")


@pytest.mark.parametrize("key", ["image_size", "hidden_size", "num_hidden_layers"])
def test_damaged_sizes_are_found_before_anything_is_built(tmp_path, key):
    with safe_open(file := RELEASE / "dinov2_transformers5.safetensors", "numpy") as stored:
        header = re.sub(rf'"{key}": \d+', f'"{key}": 800000', stored.metadata()["farfield"])
    save_file(load_file(file), tmp_path / "m", {"farfield": header})
    with pytest.raises(farfield.FarfieldError, match="m is damaged"):
        farfield.load(tmp_path / "m")


def test_a_bank_of_format_4_keeps_its_overlapping_patches_also_when_saved_again(tmp_path):
    """Release 1abcf20 distilled it, with a tiny ResNet, from 8f0728e's `labeled/ok`."""
    file = Path(__file__).with_name("1abcf20") / "images_small_bank.safetensors"
    farfield.load(file).save(tmp_path / "again")
    for each in (file, tmp_path / "again"):
        found = farfield.load(each).predict(THIRD / "new")["score_normal"]
        assert np.allclose(found, pd.read_csv(file.with_suffix(".csv"))["score_normal"], atol=0.02)
