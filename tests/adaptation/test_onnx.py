"""ONNX files that do their own preprocessing, and their int8 form."""

import json
import logging
import re
import sys

import numpy as np
import onnxruntime
import pytest
from PIL import Image

import farfield
from farfield.cli import main
from tests import seams
from tests.commands import run
from tests.support import ROOT, noise_images

pytestmark = pytest.mark.slow  # It trains, exports or builds many networks.
MODEL = ROOT / "tests/released/1f826b1/clda.safetensors"
SHAPES = [(16, 16), (1, 1), (5, 9), (16, 40), (97, 16), (480, 640), (7, 300)]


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
    seams.round_small_layers_to_int8(monkeypatch)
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
    seams.round_small_layers_to_int8(monkeypatch)
    seams.spoil_int8(monkeypatch)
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
