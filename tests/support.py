"""Small made-up inputs that several test files use: images, features, backbones and a recipe."""

import hashlib
import json
import sys
from contextlib import contextmanager
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import strategies as st
from PIL import Image
from safetensors.torch import save_file

import farfield

ROOT = Path(__file__).parent.parent
needs_links = pytest.mark.skipif(sys.platform == "win32", reason="Links need a privilege there")
needs_torchrun = pytest.mark.skipif(sys.platform == "win32", reason="PyTorch lacks libuv there")
# A class, and so a folder, whose name a page must not take for HTML. Windows allows no `<` there.
BEE = "9&ee" if sys.platform == "win32" else "<b>ee"
SEEDS = st.integers(0, 2**31)
TINY = farfield.Recipe(
    image_size=16,
    pretrain={"steps": 6, "batch_size": 8, "negatives": 20, "projector_width": 16},
    supervised={"steps": 4, "batch_size": 8},
    adapt={"steps": 5, "batch_size": 4, "unlabeled_batch_size": 8},
)


def seed_of(text):
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8]) >> 1


@contextmanager
def seeded(name):
    """Fix the weights of the layers made inside, and leave the global random state alone."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed_of(str(name)))
        yield


def tiny_dinov2(folder, blocks=3):
    """A DINOv2 for 16 px, saved as the hub would."""
    import transformers

    sizes = {
        "hidden_size": 16,
        "num_hidden_layers": blocks,
        "num_attention_heads": 2,
        "mlp_ratio": 1,
    }
    config = transformers.Dinov2Config(**sizes, image_size=16, patch_size=4, initializer_range=0.2)
    with seeded("dinov2"):
        transformers.Dinov2Model(config).save_pretrained(folder)
    transformers.BitImageProcessor().save_pretrained(folder)
    return folder


def tiny_cnn(folder):
    """timm's smallest ResNet with random weights."""
    import timm

    with seeded("tiny cnn"):
        network = timm.create_model("test_resnet", num_classes=0, zero_init_last=False)
    return save_as_timm(network, folder, 32)


def save_as_timm(network, folder, size):
    """As the hub has it, for images of this size."""
    folder.mkdir(exist_ok=True)
    save_file(network.state_dict(), folder / "model.safetensors")
    card = network.pretrained_cfg | {"input_size": [3, size, size]}
    config = {"architecture": card["architecture"], "pretrained_cfg": card, "num_classes": 0}
    (folder / "config.json").write_text(json.dumps(config))
    return str(folder)


def noise_images(count, seed=0, size=16):
    return np.random.default_rng(seed).integers(0, 256, (count, size, size, 3), np.uint8)


def manifest_of(domains="abcd", classes="wxyz", each=10):
    rows = [(f"{d}/{c}/{n}.png", d, c) for d, c, n in product(domains, classes, range(each))]
    table = pd.DataFrame(rows, columns=["path", "domain", "class"])
    return table.assign(sha256=table["path"])


def stripes(kind, rng, size=16):
    """An image whose class is the direction of its stripes."""
    y, x = np.mgrid[:size, :size]
    wave = np.sin((x, y, x + y, x - y)[kind] * 1.2 + rng.uniform(0, 6))
    return (
        (128 + 70 * wave[..., None] + rng.normal(0, 15, (size, size, 3))).clip(0, 255).astype("u1")
    )


def write_images(
    root, domains=("day", "dusk", "night"), classes=("ant", "bee", "cat", "dog"), each=10
):
    rng = np.random.default_rng(0)
    for (dim, domain), (kind, name), n in product(
        enumerate(domains), enumerate(classes), range(each)
    ):
        (root / domain / name).mkdir(parents=True, exist_ok=True)
        Image.fromarray(stripes(kind, rng) // (1 + dim)).save(root / domain / name / f"{n}.png")
    return root


def shifted_clusters(seed=0, sizes=(60,) * 4, noise=0.2, shift=1.0):
    """(features, classes) of a source, and a target's, moved toward one class and off them all."""
    rng, names = np.random.default_rng(seed), np.array(list("abcd"))
    known, truth = np.repeat(np.arange(4), 40), np.repeat(np.arange(4), sizes)
    source, target = (
        np.eye(16)[labels] + rng.normal(0, noise, (len(labels), 16)) for labels in (known, truth)
    )
    return (
        (source, names[known]),
        target + shift * (0.8 * np.eye(16)[0] + 0.6 * np.eye(16)[9]),
        names[truth],
    )
