"""The default backbones' path, with tiny networks in their place."""

import json
import re

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
import transformers
from PIL import Image
from safetensors import safe_open

import farfield
from farfield.cli import main
from farfield.datasets.inputs import open_inputs
from farfield.features import choosing
from farfield.features.names import in_words
from farfield.networks import inference, kept_features
from farfield.networks.devices import CPU
from farfield.networks.embedding import run_network
from tests.adaptation.conftest import CLASSES
from tests.support import ROOT, noise_images

pytestmark = pytest.mark.slow  # It fits many whole models of images.


def test_the_layers_views_are_the_statistics_of_transformers_tokens(backbones):
    featurizer = choosing.featurizer_for(open_inputs(noise_images(3)), "images", None, True)
    views, encoder = featurizer.views(list(images := noise_images(3)), CPU)[0], featurizer.encoder
    inputs = (torch.tensor(images).permute(0, 3, 1, 2) / 255 - encoder.mean) / encoder.std
    with torch.no_grad():
        streams = encoder.backbone.eval()(inputs, output_hidden_states=True).hidden_states
        patches = encoder.backbone.layernorm(streams[1])[:, 1:].numpy()
    assert len(views) == 17 and np.allclose(views["features"], farfield.embed(images), atol=1e-5)
    assert np.allclose(views["patch deviation at 25%"], patches.std(1), atol=1e-5)
    assert np.allclose(views["patch maximum at 25%"], patches.max(1), atol=1e-5)
    for network in (featurizer._first, featurizer.second):
        lean = inference.LeanVit(network.eval(), torch.float32)
        assert np.allclose(run_network(lean, images), run_network(network, images), atol=1e-4)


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
    monkeypatch.delattr(transformers.SiglipTextModel, "forward")
    assert farfield.adapt(None, folders[1], classes="a,b").predictions.equals(plain)
    assert in_words("OxideScale_2") == "oxide scale 2"


def test_without_siglip_it_stops_and_names_the_fast_backbone(backbones, folders, monkeypatch):
    with monkeypatch.context() as broken:
        broken.setattr("farfield.features.names.TextSide.vectors", no_text_side)
        with pytest.raises(farfield.FarfieldError, match="no text side.*--backbone fast"):
            farfield.adapt(*folders)
    monkeypatch.setattr(choosing, "SECOND_BACKBONE", str(folders[0] / "missing/model"))
    with pytest.raises(farfield.FarfieldError, match="SigLIP.*--backbone fast"):
        farfield.adapt(*folders)
    assert "class names" not in farfield.adapt(*folders, backbone="fast").summary[0]


def no_text_side(*_):
    raise farfield.FarfieldError("there is no text side")


def test_a_long_wait_is_announced_with_what_is_faster(backbones, monkeypatch, caplog):
    clock = iter(range(1, 10**6, 30))
    monkeypatch.setattr(
        kept_features, "time", type("Clock", (), {"monotonic": lambda: next(clock)})
    )
    monkeypatch.setattr(kept_features, "core_count", lambda: 1)
    reader = kept_features.picture_reader
    monkeypatch.setattr(
        "farfield.features.images.picture_reader",
        lambda *a: type(r := reader(*a))(r.load, r.code, 2),
    )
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
