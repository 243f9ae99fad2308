"""A small model from a result: `farfield distill` and `Adaptation.distill`."""

import logging
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import farfield
from farfield.cli import main
from tests import seams
from tests.adaptation.test_defects import GOOD, IS_DEFECT, NEW
from tests.support import stripes, tiny_cnn

pytestmark = pytest.mark.slow  # It trains, exports or builds many networks.
NAMES = np.array(["across", "down", "slanted"])


def images(count, seed, light=1.0):
    rng, kinds = np.random.default_rng(seed), np.arange(count) % 3
    return [(stripes(kind, rng, 32) * light).astype("u1") for kind in kinds], NAMES[kinds]


SOURCE, (TARGET, TRUTH), (LATER, LATER_TRUTH) = (
    images(30, 0),
    images(150, 1, 0.7),
    images(90, 2, 0.7),
)


def labels(purposes, classes=TRUTH):
    count = len(purposes)
    return pd.DataFrame({"row": range(count), "class": classes[:count], "purpose": purposes})


def adapt(given=None, target=TARGET, **options):
    return farfield.adapt(SOURCE, target, given, backbone="hog", **options)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """The folder of a tiny timm CNN, and settings under which it trains in a second."""
    with pytest.MonkeyPatch.context() as patch:
        seams.shorten_distilling(patch, 12)
        yield tiny_cnn(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="module")
def small(tiny):
    return adapt(labels(["sample"] * 60 + ["check"] * 15), accuracy=0.8).distill(tiny)


@pytest.fixture(scope="module")
def saved(folders, tmp_path_factory):
    folder = tmp_path_factory.mktemp("distilled") / "result"
    farfield.adapt(*folders, backbone="hog").save(folder)
    return folder


def said(model):
    return "\n".join(model.about["comparison"])


def test_it_answers_new_images_and_opens_again(small, tmp_path):
    table = small.predict(LATER)
    assert (table["class"] == LATER_TRUTH).mean() > 0.9
    assert (table["unfamiliar"] > 0.5).mean() < 0.15 and table["review"].mean() < 0.3
    small.save(tmp_path / "small.safetensors")
    pd.testing.assert_frame_equal(
        farfield.load(tmp_path / "small.safetensors").predict(LATER), table
    )


def test_it_stands_beside_the_large_model_on_the_same_labels(small):
    text = said(small)
    assert re.search(r"size +[\d.]+ MB +[\d.]+ MB", text) and re.search(r"\d+ ms +\d+ ms", text)
    assert re.search(r"accuracy +\d+ of 45, between .* \d+ of 45, between", text)
    assert "They agree on" in text and "worse" not in text


def test_drift_and_maps_work(small):
    assert not farfield.drift(small, LATER).drifted
    assert farfield.drift(small, [255 - image for image in LATER]).drifted
    (evidence,) = small.explain(LATER[:1])
    assert evidence.shape == (32, 32) and evidence.std() > 0


def test_its_onnx_graph_gives_its_scores(small, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    small.to_onnx(tmp_path / "small.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "small.onnx")
    (scores,) = session.run(None, {"images": np.stack(LATER[:4])})
    assert np.allclose(scores, small.predict(LATER[:4]).filter(like="score_"), atol=0.01)


def test_copies_of_measuring_images_do_not_train(tiny, monkeypatch):
    trained = []
    seams.distill_by(monkeypatch, lambda _, pixels: trained.extend(pixels))
    adapt(labels(["check"] * 10), TARGET + [image + 1 for image in TARGET[:10]]).distill(tiny)
    gaps = np.abs(np.array(trained, int)[:, None] - np.array(TARGET[:10])).max((2, 3, 4))
    assert len(trained) > 100 and gaps.min() > 1


def test_a_clearly_worse_model_is_called_so(tiny, monkeypatch):
    def blinded(network, _):
        torch.nn.init.zeros_(next(network.parameters()))

    seams.distill_by(monkeypatch, blinded)
    model = adapt(labels(["sample"] * 60)).distill(tiny)
    assert "clearly worse" in said(model)
    assert model.predict(LATER)["score"].mean() < 0.5


def test_a_stopped_run_resumes_and_gives_the_same_model(tiny, monkeypatch, caplog):
    result = adapt()
    whole = result.distill(tiny)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        seams.interrupt_training(patch, after_step=4)
        result.distill(tiny)
    with caplog.at_level(logging.INFO, "farfield"):
        resumed = result.distill(tiny)
    assert "resuming after step 4 of 12" in caplog.text and "takes about 1 min" in caplog.text
    pd.testing.assert_frame_equal(resumed.predict(LATER), whole.predict(LATER))
    assert not any(Path(os.environ["FARFIELD_CACHE"], "checkpoints").iterdir())


@pytest.mark.parametrize("method", ["pooled", "fr"])
def test_under_another_method_only_check_labels_measure(tiny, method):
    model = adapt(labels(["sample"] * 12 + ["check"] * 9), method=method).distill(tiny)
    assert "the same 9 random labels" in said(model)
    assert (model.predict(LATER)["class"] == LATER_TRUTH).mean() > 0.9


def test_with_many_images_it_would_still_fit_in_25_megabytes(tiny, tmp_path):
    source, (target, _) = images(1200, 3), images(900, 4, 0.7)
    model = farfield.adapt(source, target, backbone="hog").distill(tiny)
    model.save(file := tmp_path / "small")
    network = sum(weights.nbytes for weights in model.encoder.state_dict().values())
    # All else grows with the features' width. MobileNetV3 has 17 MB, and a width of 1,280.
    rest = (file.stat().st_size - network) / model.encoder.width
    assert 17e6 + 1280 * rest < 25e6
    assert (model.predict(LATER)["unfamiliar"] > 0.5).mean() < 0.15


def test_it_needs_no_source(tiny):
    result = farfield.adapt(None, TARGET, labels(["train"] * 12), backbone="hog")
    assert (result.distill(tiny).predict(LATER)["class"] == LATER_TRUTH).mean() > 0.9


def test_good_images_alone_give_a_small_bank(tiny, tmp_path):
    farfield.adapt(None, NEW, normal=GOOD, backbone="hog").distill(tiny).save(tmp_path / "small")
    model = farfield.load(tmp_path / "small")
    flagged = (model.predict(NEW)["class"] == "anomalous").to_numpy()
    assert model.encoder.architecture.name == "test_resnet"
    assert flagged[IS_DEFECT].mean() > 0.6 and flagged[~IS_DEFECT].mean() < 0.2


def test_the_command_writes_a_model_and_leaves_the_result_alone(tiny, saved, folders, capsys):
    before, out = {f: f.read_bytes() for f in saved.iterdir()}, saved.parent / "small"
    for _ in range(2):
        main(["distill", str(saved), str(out), "--backbone", tiny])
    printed = capsys.readouterr().out
    assert (out / "comparison.txt").read_text("utf-8") in printed and "is not measured" in printed
    assert before == {f: f.read_bytes() for f in saved.iterdir()}
    stated = re.search(r"size +([\d.]+) MB +([\d.]+) MB", printed).groups()
    sizes = [(folder / "model.safetensors").stat().st_size / 1e6 for folder in (saved, out)]
    assert list(map(float, stated)) == pytest.approx(sizes, abs=0.07)
    large = farfield.load(saved).predict(folders[1])["class"]
    assert (farfield.load(out).predict(folders[1])["class"] == large).mean() > 0.8
    with pytest.raises(SystemExit, match="does not say what it was made from"):
        main(["distill", str(out), str(saved.parent / "smaller")])


@pytest.mark.parametrize("name", ["model.safetensors", "comparison.txt", None])
def test_it_replaces_nothing_of_others(saved, tmp_path, name):
    if name:
        (tmp_path / name).write_text("mine")
    else:
        shutil.copy(saved / "model.safetensors", tmp_path)
    with pytest.raises(SystemExit, match="that `distill` did not write"):
        main(["distill", str(saved), str(tmp_path)])


def test_what_cannot_be_distilled_is_refused(tmp_path):
    features = np.tile(np.eye(2), (10, 1)) + np.random.default_rng(0).normal(0, 0.1, (20, 2))
    with pytest.raises(farfield.FarfieldError, match="this is one of features"):
        farfield.adapt((features, ["a", "b"] * 10), features + 0.1).distill()
    bands = [np.dstack([image, image]) for image in TARGET[:20]]
    with pytest.raises(farfield.FarfieldError, match="6 bands"):
        farfield.adapt(None, bands, labels(["train"] * 6), backbone="hog").distill()
    with pytest.raises(SystemExit, match="result does not exist"):
        main(["distill", str(tmp_path / "result"), str(tmp_path / "small")])
    adapt().save(tmp_path / "result")
    with pytest.raises(SystemExit, match="data in memory"):
        main(["distill", str(tmp_path / "result"), str(tmp_path / "small")])
