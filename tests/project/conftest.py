"""One real project, made by `farfield init` and run by DVC on a user's own small files."""

import shutil
import sys

import numpy as np
import pytest
import yaml
from PIL import Image

from tests.clips import swinging, write_clip, write_clips
from tests.commands import run
from tests.support import BEE, TINY, noise_images, write_images


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    images = write_images(home / "my photos", classes=("=änt", BEE, "007", "NA"))
    (images / "day/007/broken.jpg").write_text("not an image")
    shutil.copy(images / "day/007/0.png", images / "night/007/copy.png")
    for name in ("day/loose.png", "night/loose.png", "night/unlabeled/1.png"):
        (images / name).parent.mkdir(exist_ok=True)
        Image.fromarray(noise_images(1, len(name))[0]).save(images / name)
    write_clips(home / "clips")
    for domain in ("home", "web"):
        write_clip(home / "clips" / domain / "loose.avi", swinging((1, 1)), 10)
    (home / "features").mkdir()
    for seed, domain in enumerate("ab"):
        labels = np.arange(30) % 3
        values = np.random.default_rng(seed).normal(0, 0.3, (30, 3)) + np.eye(3)[labels]
        np.savez(home / f"features/{domain}.npz", features=values, labels=labels)

    folder = home / "study"
    run(sys.executable, "-m", "farfield", "init", folder)
    params = yaml.safe_load((folder / "params.yaml").read_text())
    params |= {"images": "../my photos", "videos": str(home / "clips"), "features": "../features"}
    params |= {"skip_unreadable": True, "device": "cpu"}
    params["recipes"]["quick"] = TINY.model_dump()
    params["udg"] |= {"methods": ["darling", "farfield"], "fractions": [10, 100], "draws": 2}
    params["amkl"] |= {"shots": 2, "draws": 2}
    params["deploy"] |= {"source": "none"}
    params["precomputed"] |= {"draws": 2}
    params["video"]["words"] |= {"st": 20, "sift": 20}
    (folder / "params.yaml").write_text(yaml.safe_dump(params))
    run("dvc", "repro", cwd=folder)
    run("git", "add", "--all", cwd=folder)
    run("git", "commit", "--message", "First run", cwd=folder)
    return folder


@pytest.fixture
def copy(project, tmp_path):
    """The project beside copies of its data, for a test that changes either."""
    shutil.copytree(project.parent, tmp_path / "home", symlinks=True)
    return tmp_path / "home" / project.name
