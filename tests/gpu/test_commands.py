"""Making and serving a model on a GPU. The fixture `gpu` fails a test that mixes devices."""

import copy
import io

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import farfield
from farfield.cli import main
from tests.adaptation.conftest import CLASSES
from tests.adaptation.desks import tab_at_desk
from tests.adaptation.test_defects import GOOD, NEW, write
from tests.clips import write_clips
from tests.gpu.pretend import AMPERE, TURING
from tests.support import ROOT, noise_images, tiny_cnn

RELEASED = ROOT / "tests/released"
LABELS = pd.DataFrame({"row": range(12), "class": CLASSES * 4})
pytestmark = pytest.mark.usefixtures("gpu", "backbones")


@pytest.fixture
def command(capsys):
    """Runs `farfield` with these arguments, and returns what it printed."""

    def run(*arguments):
        capsys.readouterr()
        main(list(map(str, arguments)))
        return capsys.readouterr().out

    return run


def scores(table):
    return table.filter(like="score_").to_numpy()


def check_serving(model, files, folder):
    """The model, fresh from its fit, answers on the GPU as its file does on the CPU.

    An autocast of the calling program changes no answer.
    """
    model.save(folder / "served.safetensors")
    on_the_cpu = scores(farfield.load(folder / "served.safetensors").predict(files))
    for each in (model, farfield.load(folder / "served.safetensors", "cuda")):
        if each.kind == "images":
            assert np.isfinite(each.explain(files[:1])[0]).all()
        assert np.abs(scores(table := each.predict(files)) - on_the_cpu).mean() < 0.05
    with torch.autocast("cuda", torch.float16), torch.autocast("cpu", torch.bfloat16):
        pd.testing.assert_frame_equal(each.predict(files), table)


def some(folder, count=2):
    return sorted(file for file in folder.rglob("*") if file.is_file())[:count]


# `adapt`'s options for the fixture `folders`. A new way to adapt to images needs only a line here.
ROUNDS = {
    "no labels": {},
    "labels and goals": {"labels": LABELS, "recall": {"dög": 0.9}, "accuracy": 0.9},
    "the last blocks": {"labels": LABELS, "method": "finetune"},
    "a network on features": {"labels": LABELS, "method": "mean_teacher"},
    "kernels": {"labels": LABELS, "method": "svm_at", "backbone": "hog"},
    "tags": {"labels": LABELS, "tags": True, "accuracy": 0.9},
    "a normal class": {"labels": LABELS, "normal": "dög", "backbone": "hog"},
}


@pytest.mark.parametrize("name", ROUNDS)
def test_adapt(name, folders, tmp_path):
    check_serving(farfield.adapt(*folders, **ROUNDS[name]).model, some(folders[1]), tmp_path)


@pytest.mark.parametrize("gpu", [AMPERE, TURING], ids=["bfloat16", "float16"], indirect=True)
def test_a_whole_backbone_trains_in_half_precision(gpu, folders, tmp_path):
    result = farfield.adapt(
        *folders, LABELS, method="finetune", backbone=tiny_cnn(tmp_path / "cnn")
    )
    half = torch.bfloat16 if torch.cuda.get_device_capability() == AMPERE else torch.float16
    assert gpu.count("conv2d", half) and gpu.count("backward")
    check_serving(result.model, some(folders[1]), tmp_path)


def test_the_commands_for_images(command, folders, tmp_path):
    result, target, on_gpu = tmp_path / "result", folders[1], ("--device", "cuda")
    command("adapt", *folders, "--out", result)
    printed = command("predict", result, *some(target), "--maps", tmp_path / "maps", *on_gpu)
    assert len(pd.read_csv(io.StringIO(printed))) == len(list(tmp_path.glob("maps/*.png"))) == 2
    assert command("drift", result, target, *on_gpu)
    command("distill", result, tmp_path / "small", "--backbone", tiny_cnn(tmp_path / "cnn"))
    check_serving(farfield.load(tmp_path / "small", "cuda"), some(target), tmp_path)


def test_the_commands_for_defects(command, tmp_path):
    good, new = write(tmp_path / "good", GOOD[:8]), write(tmp_path / "new", NEW[38:46])
    command("adapt", new, "--normal", good, "--out", result := tmp_path / "result")
    command("distill", result, tmp_path / "small", "--backbone", tiny_cnn(tmp_path / "cnn"))
    for folder in (result, tmp_path / "small"):
        check_serving(farfield.load(folder, "cuda"), some(new), tmp_path)


def test_the_commands_for_clips(command, clip_backbone, tmp_path):
    clips, result = write_clips(tmp_path / "clips", each=2), tmp_path / "result"
    command("adapt", clips / "web", clips / "home", "--out", result)
    check_serving(farfield.load(result, "cuda"), files := some(clips / "home", 1), tmp_path)
    assert "start" in command("timeline", result, *files, "--device", "cuda")


def test_the_desk_fits_in_its_thread(command, folders, tmp_path):
    command("adapt", *folders, "--backbone", "hog", "--out", tmp_path / "result")
    with tab_at_desk(tmp_path / "result") as tab:
        tab.label({row: CLASSES[row % 3] for row in range(6)})
    assert len(pd.read_csv(tmp_path / "result/labels_used.csv")) == 6


def test_a_model_that_trained_on_the_gpu_is_exported_and_goes_on_serving(folders, tmp_path):
    import onnxruntime

    model, images = farfield.adapt(*folders, LABELS, method="finetune").model, noise_images(3)
    model.to_onnx(tmp_path / "model.onnx")
    (found,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"images": images})
    assert np.abs(found - scores(model.predict(images))).mean() < 0.05


def test_a_users_modules_may_lie_on_the_gpu_and_stay_there(folders):
    backbone = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU())
    teacher = nn.Sequential(copy.deepcopy(backbone), nn.Flatten(), nn.Linear(8 * 14 * 14, 3))
    backbone.image_size = teacher.image_size = 16
    result = farfield.adapt(*folders, backbone=backbone.cuda(), teacher=teacher.cuda())
    assert len(result.model.predict(torch.rand(2, 3, 16, 16, device="cuda"))) == 2
    assert backbone[0].weight.is_cuda and teacher[2].weight.is_cuda


def test_embedding(tmp_path, monkeypatch):
    images = noise_images(12)
    features = farfield.Embedder().fit_transform(images)
    with torch.autocast("cpu", torch.bfloat16):
        expected = farfield.embed(images, device="cpu")
    monkeypatch.setenv("FARFIELD_CACHE", str(tmp_path / "empty"))
    assert np.array_equal(farfield.embed(images, device="cpu"), expected)
    assert np.linalg.norm(features - expected) < 0.05 * np.linalg.norm(expected)


@pytest.mark.parametrize(
    ("model", "inputs"),
    [
        ("1f826b1/amkl_frames", "1f826b1/clips"),
        ("3f4919c/images_dinov2", "3f4919c/new"),
        ("8f0728e/images_default", "8f0728e/new"),
    ],
)
def test_released_models(model, inputs):
    file, files = RELEASED / f"{model}.safetensors", some(RELEASED / inputs, 2)
    found, expected = (scores(farfield.load(file, d).predict(files)) for d in ("cuda", "cpu"))
    assert np.abs(found - expected).mean() < 0.05


@pytest.mark.parametrize("device", ["cuda", "cpu"])
@pytest.mark.parametrize("name", ["clda", "dinov2_transformers5"])
def test_a_model_of_format_1_keeps_its_scores_under_any_autocast(name, device):
    file, images = RELEASED / f"1f826b1/{name}.safetensors", RELEASED / "1f826b1/images"
    expected = scores(farfield.load(file).predict(images))
    assert np.allclose(scores(farfield.load(file, "cuda").predict(images)), expected, atol=1e-5)
    model = farfield.load(file, device)
    with torch.autocast(device, torch.bfloat16):
        assert np.allclose(scores(model.predict(images)), expected, atol=1e-5)
