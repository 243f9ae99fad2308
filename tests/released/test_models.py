"""Models and params that the releases wrote. Never regenerate them: users hold such files."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import farfield
from pipeline.params import load_params

RELEASE = Path(__file__).with_name("1f826b1")
SECOND = Path(__file__).with_name("3f4919c")
INPUTS = {"images": SECOND / "new", "features": SECOND / "features.npy", "clips": RELEASE / "clips"}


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


@pytest.mark.parametrize("name", sorted(file.stem for file in SECOND.glob("*.safetensors")))
def test_a_model_of_format_2_gives_its_released_table_also_when_saved_again(name, tmp_path):
    expected, inputs = pd.read_csv(SECOND / f"{name}.csv"), INPUTS[name.partition("_")[0]]
    model = farfield.load(SECOND / f"{name}.safetensors")
    model.save(tmp_path / "again")
    for each in (model, farfield.load(tmp_path / "again")):
        found = each.predict(inputs).drop(columns="path")
        assert list(found) == list(expected)
        tolerance = 0.05 if each.kind == "videos" else 1e-4
        assert np.allclose(found.iloc[:, 1:], expected.iloc[:, 1:], atol=tolerance)


def test_a_released_result_gives_its_predictions():
    found = farfield.load(SECOND / "result").predict(SECOND / "new")
    expected = pd.read_csv(SECOND / "result/predictions.csv")
    assert np.allclose(found.iloc[:, 2:], expected.iloc[:, 3:], atol=1e-4)


@pytest.mark.parametrize("release", [RELEASE, SECOND])
def test_the_released_params_open(release):
    params = load_params(release / "params.yaml")
    assert (params.tau, params.amkl.max_rounds, params.udg.bank.temperature) == (0.25, 15, 0.02)
    assert list(params.recipes) == ["quick", "paper", "pretrained"]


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
