import shutil

import numpy as np
import pytest
from PIL import Image

from tests import seams
from tests.adaptation.conftest import CLASSES, backbones, tiny_models  # noqa: F401
from tests.gpu.pretend import AMPERE, pretend_gpu
from tests.support import seeded, stripes, write_images


@pytest.fixture
def gpu(request, tmp_path, monkeypatch):
    """The test runs with a pretend GPU, which `auto` takes. It must use it, and break no rule.

    The feature cache starts empty, as on a first run. Tiny backbones take the path of large ones,
    and all training stops after a few steps.
    """
    seams.shorten_all_training(monkeypatch, steps=3)
    seams.run_backbones_as_large_ones(monkeypatch)
    seams.map_by_gradients(monkeypatch)
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # Starting workers would take most of the time.
    monkeypatch.setenv("FARFIELD_CACHE", str(tmp_path / "cache"))
    with pretend_gpu(getattr(request, "param", AMPERE)) as pretended:
        yield pretended
    assert not pretended.faults
    assert pretended.calls.total() > 20, "the GPU was tried at most, and not used"


@pytest.fixture(scope="session")
def folders(tmp_path_factory):
    """A source in class folders, and a target of 24 loose files. File n has the class n % 3."""
    home = write_images(tmp_path_factory.mktemp("gpu"), ("source",), CLASSES, 4)
    (home / "target").mkdir()
    rng = np.random.default_rng(1)
    for number in range(24):
        Image.fromarray(stripes(number % 3, rng) // 2).save(home / f"target/{number:02}.png")
    return home / "source", home / "target"


@pytest.fixture(scope="session")
def tiny_xclip(tiny_models, tmp_path_factory):  # noqa: F811
    import transformers

    folder = shutil.copytree(tiny_models / "siglip", tmp_path_factory.mktemp("clips") / "xclip")
    tower = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    tower |= {"num_hidden_layers": 1}
    vision = tower | {f"mit_{key}": size for key, size in tower.items()}
    config = transformers.XCLIPConfig(
        vision_config=vision | {"image_size": 16, "patch_size": 8},
        text_config=tower | {"vocab_size": 257},
        projection_dim=16,
        prompt_layers=1,
    )
    with seeded("tiny X-CLIP"):
        transformers.XCLIPModel(config).save_pretrained(folder)
    return str(folder)


@pytest.fixture
def clip_backbone(tiny_xclip, monkeypatch):
    seams.use_default_backbones(monkeypatch, videos=tiny_xclip)
