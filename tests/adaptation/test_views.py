"""The default backbones' path, with tiny networks in their place."""

import json
import re
import shutil

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import transformers
from PIL import Image
from safetensors import safe_open

import farfield
from farfield.cli import main
from tests import seams
from tests.adaptation.conftest import CLASSES
from tests.support import ROOT, noise_images

pytestmark = pytest.mark.slow  # It fits many whole models of images.


def test_the_default_model_is_saved_without_text_and_answers_files_features_and_onnx(
    backbones, folders, tmp_path
):
    labels = pd.DataFrame({"row": range(45), "class": CLASSES * 15, "purpose": "sample"})
    result = farfield.adapt(*folders, labels, recall={"dög": 0.9}, accuracy=0.9)
    result.save(tmp_path)
    assert "the class names" in result.summary[0]
    with safe_open(tmp_path / "model.safetensors", "numpy") as stored:
        names = " ".join(stored.keys())
    assert "second.encoder" in names and "token_embedding" not in names
    model = farfield.load(tmp_path)
    pd.testing.assert_frame_equal(
        model.predict(folders[1]), result.predictions.drop(columns="row"), atol=1e-5
    )
    features = [farfield.embed(folder) for folder in folders]
    alone = farfield.adapt((features[0], np.repeat(sorted(CLASSES), 12)), features[1], labels)
    assert (model.predict(features[1])["class"] == alone.predictions["class"]).mean() > 0.8

    main(["onnx", str(tmp_path), str(tmp_path / "model.onnx"), "--all-outputs"])
    images = np.r_[[Image.open(path) for path in result.predictions["path"]], noise_images(5)]
    session, table = onnxruntime.InferenceSession(tmp_path / "model.onnx"), model.predict(images)
    names = [output.name for output in session.get_outputs()]
    found = dict(zip(names, session.run(None, {"images": images}), strict=True))
    classes = np.array(json.loads(session.get_modelmeta().custom_metadata_map["classes"]))
    assert np.allclose(found["scores"], table.filter(like="score_"), atol=1e-3)
    assert np.allclose(found["unfamiliar"], table["unfamiliar"], atol=1e-3)
    assert (classes[found["class"]] == table["class"]).all()
    assert (found["review"] == table["review"]).mean() > 0.97 and 0 < found["review"].mean() < 1

    example = re.search(
        r"```python\n(import json.*?)```", (ROOT / "docs/models.md").read_text("utf-8"), re.DOTALL
    )
    exec(example[1].replace('"model.onnx"', repr(str(tmp_path / "model.onnx"))), service := {})
    assert service["label"](result.predictions["path"][0])["class"] == table["class"][0]


def test_descriptions_stand_in_for_names_and_each_text_is_read_once(
    backbones, folders, monkeypatch
):
    plain = farfield.adapt(None, folders[1], classes=["a", "b"]).predictions
    described = farfield.adapt(None, folders[1], classes={"a": "b", "b": "a"}).predictions
    assert np.allclose(plain["score_a"], described["score_b"], atol=1e-3)
    assert not np.allclose(plain["score_a"], described["score_a"], atol=0.1)
    named, in_words = (
        farfield.adapt(None, folders[1], classes={"OxideScale_2": text, "b": ""}).predictions
        for text in ("", "oxide scale 2")
    )
    assert named.equals(in_words)
    monkeypatch.delattr(transformers.SiglipTextModel, "forward")
    assert farfield.adapt(None, folders[1], classes="a,b").predictions.equals(plain)


def test_without_siglip_it_stops_and_names_the_fast_backbone(
    backbones, tiny_models, folders, tmp_path, monkeypatch
):
    broken = shutil.copytree(tiny_models / "siglip", tmp_path / "broken")
    (broken / "tokenizer.json").write_text("{")
    for second in (broken, tmp_path / "missing/model"):
        seams.use_default_backbones(monkeypatch, second=second)
        with pytest.raises(farfield.FarfieldError, match=f"SigLIP.*{second.name}.*--backbone fast"):
            farfield.adapt(*folders)
    assert "class names" not in farfield.adapt(*folders, backbone="fast").summary[0]


def test_a_long_wait_is_announced_with_what_is_faster(backbones, monkeypatch, caplog):
    seams.slow_down_embedding(monkeypatch, 30)
    seams.embed_images_in_chunks(monkeypatch, 2)
    farfield.adapt((noise_images(10, 5), ["a", "b"] * 5), noise_images(10, 6))
    # Each pass has 10 chunks of half a minute, and the two tiny backbones are about as large.
    (minutes,) = re.findall(r"about ([\d.]+) min for 20 new files.*--backbone fast", caplog.text)
    assert 8 < float(minutes) < 25


def test_a_model_on_gradient_histograms_gives_the_same_scores_in_onnx(folders, tmp_path):
    (model := farfield.adapt(*folders, backbone="hog").model).to_onnx(tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    side, files = 40, sorted(folders[1].rglob("*.png"))[:9]
    images = np.stack([Image.open(file).resize((side, side)) for file in files])
    images[0] = 0  # Where nothing changes, a gradient has no direction.
    scores = session.run(None, {"images": images})[0]
    assert np.allclose(scores, model.predict(images).filter(like="score_"), atol=1e-3)
