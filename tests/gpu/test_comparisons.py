"""Every method and every stage on a GPU. The fixture `gpu` fails a test that mixes devices."""

import numpy as np
import pytest
import torch
import yaml

import farfield
from farfield.core.methods import method_files
from farfield.networks import training
from farfield.networks.encoders import save_encoder
from farfield.networks.training import Runtime
from farfield.udg.pretrain import Unlabeled
from tests import seams
from tests.clips import write_clips
from tests.experiments.test_every_method import CLASSES, DOMAINS, FEW_SHOT, IMAGES, UDG
from tests.gpu.pretend import AMPERE, GPU, TURING
from tests.support import ROOT, TINY, write_images
from tests.training import pretrained, tiny_encoder


def test_every_few_shot_method(gpu, tmp_path):
    save_encoder(tmp_path / "backbone", tiny_encoder())
    recipe = TINY.but(backbone=str(tmp_path / "backbone"))
    found = farfield.compare(
        IMAGES, CLASSES, DOMAINS, FEW_SHOT, source="a", target="b", recipe=recipe
    )
    assert found.scores["accuracy"].notna().sum() == len(FEW_SHOT)
    for name in FEW_SHOT:
        assert len(found.model(name).predict(IMAGES[:2])) == 2


def test_every_udg_method(gpu):
    names = [name for name in method_files("udg") if name != "frozen"]  # A stage runs that one.
    found = farfield.compare_unseen(IMAGES, CLASSES, DOMAINS, names, params=UDG, recipe=TINY)
    assert found.scores["accuracy"].notna().sum() >= len(names)
    for name in names:
        assert len(found.model(name).predict(IMAGES[:2])) == 2


@pytest.mark.parametrize(
    ("gpu", "optimizer"), [(AMPERE, "adamw"), (TURING, "sgd")], indirect=["gpu"]
)
def test_training_follows_the_cpu_and_resumes(gpu, optimizer, tmp_path, monkeypatch):
    data = Unlabeled(IMAGES, np.arange(30), np.arange(30) % 3)
    recipe = TINY.but(pretrain=TINY.pretrain.but(steps=3, optimizer=optimizer, learning_rate=1e-3))

    def losses(runtime):
        return [point["loss"] for point in pretrained("moco", data, recipe, runtime=runtime)[1]]

    unbroken, rate = losses(Runtime(GPU)), training.learning_rate
    assert np.allclose(unbroken, losses(Runtime()), rtol=0.1)
    resumable = Runtime(GPU, checkpoints=tmp_path, checkpoint_seconds=0)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(training, "learning_rate", lambda s, step: rate(s, step) / (step != 2))
        losses(resumable)
    assert losses(resumable) == unbroken


def run_stages(params):
    """All of dvc.yaml in this process. It lists each stage after those that it needs."""
    for name, stage in yaml.safe_load((ROOT / "dvc.yaml").read_text())["stages"].items():
        items = stage.get("foreach")
        items = params["udg"]["methods"] if items == "${udg.methods}" else items
        for arguments in [[item] for item in items] if items else [[]]:
            seams.run_stage(name, *arguments)


@pytest.mark.parametrize("recipe", ["quick", "views", "tuned"])
def test_every_stage(recipe, gpu, tiny_models, tiny_xclip, tmp_path, monkeypatch):
    images = write_images(tmp_path / "images", classes=("ant", "bee", "cat", "dog"), each=6)
    params = yaml.safe_load((ROOT / "params.yaml").read_text())
    params |= {"images": str(images), "videos": "none", "recipe": recipe}
    own = params["recipes"][recipe]
    own |= TINY.model_dump(include={"image_size", "pretrain", "supervised", "adapt"})
    params["udg"] |= {"methods": ["darling"], "settings": ["all_correlated"], "fractions": [100]}
    params["udg"] |= {"draws": 1, "finetune": True}
    params["clda"] |= {"methods": ["clda"], "validation_shots": 1}
    params["amkl"] |= {"methods": ["amkl"], "shots": 1, "draws": 1}
    params["deploy"] |= {"source": "none"}
    if recipe == "quick":
        params["videos"] = str(write_clips(tmp_path / "clips", each=2))
        params["video"] |= {"backbone": tiny_xclip, "backbone_size": 16}
        params["video"]["words"] |= {"st": 10, "sift": 10}
        params["deploy"] |= {"source": str(images / "day"), "target": str(images / "night")}
        params["deploy"] |= {"backbone": str(tiny_models / "dino")}
    else:
        params["compute"]["workers"] = 2  # A stage that forked now would lose the GPU.
        own["backbone"] = str(tiny_models / "dino")
    if recipe == "views":
        own["second_backbone"] = str(tiny_models / "siglip")
    (project := tmp_path / "project").mkdir()
    (project / "params.yaml").write_text(yaml.safe_dump(params))
    monkeypatch.chdir(project)
    threads = torch.get_num_threads()
    try:
        run_stages(params)
    finally:
        torch.set_num_threads(threads)
    assert (project / "reports/index.html").exists()
    assert farfield.load(project / "models/udg").predict(images / "day")["class"].notna().all()
