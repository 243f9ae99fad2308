"""ONNX files that do their own preprocessing, and their int8 form."""

import json
import logging
import re
import sys

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, checker, helper
from PIL import Image

import farfield
from farfield.cli import main
from farfield.datasets.preprocessor import Preprocessor, Scale
from farfield.networks import onnx_int8
from farfield.networks.onnx_pixels import add_preprocessing
from tests.commands import run
from tests.support import ROOT, noise_images

pytestmark = pytest.mark.slow  # It trains, exports or builds many networks.
MODEL = ROOT / "tests/released/1f826b1/clda.safetensors"
SHAPES = [(16, 16), (1, 1), (5, 9), (16, 40), (97, 16), (480, 640), (7, 300)]


def reading(preprocessor, size):
    """A session that gives the pixels that a backbone would get."""
    ends = (
        [helper.make_tensor_value_info(name, TensorProto.UINT8, ["n", *size, preprocessor.bands])]
        for name in ("images", "pixels")
    )
    graph = helper.make_graph([helper.make_node("Identity", ["images"], ["pixels"])], "g", *ends)
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 18)])
    add_preprocessing(model, preprocessor)
    checker.check_model(model, full_check=True)
    return onnxruntime.InferenceSession(model.SerializeToString())


@pytest.mark.parametrize("shape", SHAPES)
def test_the_graph_resizes_as_pillow_does(shape):
    images = np.random.default_rng(0).integers(0, 2, (2, *shape, 3), np.uint8) * np.uint8(255)
    (found,) = reading(Preprocessor(), (16, 24)).run(None, {"images": images})
    expected = [Image.fromarray(each).resize((24, 16), Image.Resampling.BICUBIC) for each in images]
    gaps = np.abs(found - np.array(expected, int))
    assert gaps.max() <= 1 and gaps.mean() < 0.01


def test_the_graph_scales_deep_images_as_the_preprocessor_does():
    scales = Scale(((100, 900), (0, 1000), (200, 700)), 1023), Scale(((2000, 9000),) * 3)
    values = np.random.default_rng(0).uniform(0, 1000, (30, 20, 3)).astype(np.float32)
    values[3, 3], values[9, 9] = np.nan, np.inf
    both, alone = Preprocessor(scales=scales), Preprocessor(3, scales[1:], takes_eight_bits=False)
    cases = [
        (both, values, {"scale": np.array(0)}),
        (both, values * 10, {"scale": np.array(1)}),
        (both, noise_images(1)[0], {"scale": np.array(-1)}),
        (alone, values * 10, {}),
    ]
    for preprocessor, image, more in cases:
        inputs = {"images": image[None].astype(np.float32)} | more
        (found,) = reading(preprocessor, (16, 16)).run(None, inputs)
        assert np.abs(found[0] - preprocessor.read(image, 16).astype(int)).max() <= 1


def test_the_manuals_recipe_needs_neither_torch_nor_farfield(tmp_path):
    main(["onnx", str(MODEL), str(tmp_path / "model.onnx"), "--all-outputs"])
    files = [tmp_path / f"{n}.{'jpg' if n % 2 else 'png'}" for n in range(len(SHAPES))]
    for number, (file, shape) in enumerate(zip(files, SHAPES, strict=True)):
        Image.fromarray(noise_images(1, number, 12)[0]).resize(shape).save(file)
    recipe = re.search(
        r"(?s)```python\n(import json.*?)```", (ROOT / "docs/models.md").read_text("utf-8")
    )
    program = "import sys\nsys.modules.update(torch=None, farfield=None, onnx=None)\n"
    program += f"{recipe[1]}\nprint(json.dumps([label(file) for file in sys.argv[1:]]))"
    found = json.loads(run(sys.executable, "-c", program, *files, cwd=tmp_path).stdout)
    expected = farfield.load(MODEL).predict(files)
    assert [each["class"] for each in found] == expected["class"].tolist()
    scores = [each["scores"] for each in found]
    assert np.allclose(scores, expected.filter(like="score_"), atol=2e-3)


def test_int8_is_written_if_it_costs_little(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(onnx_int8, "FEWEST_ROUNDED", 1000)
    caplog.set_level(logging.INFO)
    model, images = farfield.load(MODEL), noise_images(300)
    table = model.predict(images)
    clear = images[table["score"].nlargest(200).index]
    (folder := tmp_path / "images").mkdir()
    for number, image in enumerate(clear):
        Image.fromarray(image).save(folder / f"{number}.png")
    main(["onnx", str(MODEL), str(file := tmp_path / "m"), "--int8", str(folder), "--fixed-size"])
    assert "int8 changes 0 of 200 answers" in caplog.text
    assert file.stat().st_size < 0.4 * MODEL.stat().st_size
    session = onnxruntime.InferenceSession(file)
    assert session.get_inputs()[0].shape[1:] == [16, 16, 3]
    (scores,) = session.run(None, {"images": images})
    assert np.allclose(scores, table.filter(like="score_"), atol=0.02)


def test_int8_that_costs_too_much_or_cant_be_checked_leaves_no_file(tmp_path, monkeypatch):
    def spoiled(weights, rounded=onnx_int8.rounded):
        values, steps = rounded(weights)
        return -values, steps

    monkeypatch.setattr(onnx_int8, "FEWEST_ROUNDED", 1000)
    monkeypatch.setattr(onnx_int8, "rounded", spoiled)
    model, images = farfield.load(MODEL), noise_images(200)
    refusals = {
        r"changes \d+ of 200 answers, and costs up to .* no file was written": images,
        "give at least 200": images[:199],
        "checked on images": np.zeros((200, 8)),
    }
    for message, given in refusals.items():
        with pytest.raises(farfield.FarfieldError, match=message):
            model.to_onnx(tmp_path / "m", int8=given)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("axis", [0, 1])
def test_a_weak_channel_keeps_its_precision_in_int8(axis):
    sizes = np.expand_dims(np.logspace(-4, 0, 64), 1 - axis)
    weights = (np.random.default_rng(0).uniform(-1, 1, (64, 64)) * sizes).astype(np.float32)
    values, steps = onnx_int8.rounded(weights)
    assert values.dtype == np.int8 and (np.abs(values * steps - weights) <= sizes / 253).all()
