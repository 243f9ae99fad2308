"""Small data and settings that several test files use."""

import atexit
import json
import os
import re
import subprocess
import sys
import tempfile
from functools import cache
from itertools import product
from pathlib import Path

import av
import cv2
import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
import yaml
from hypothesis import strategies as st
from PIL import Image

from farfield.core.methods import OURS, find_method, method_files
from farfield.core.settings import AdaptationSchedule, Contrast, Recipe, Schedule
from farfield.datasets.moving_digits import write_clip
from farfield.methods.bases.kernel import KernelMethod
from farfield.methods.bases.network import NetworkMethod
from farfield.networks.backbones import fetch_encoder
from farfield.networks.encoders import seeded, weights_of
from farfield.networks.training import Runtime
from farfield.udg.pretrain import Pretraining, PretrainingMethod
from tests import warm

ROOT = Path(__file__).parent.parent
needs_links = pytest.mark.skipif(sys.platform == "win32", reason="Links need a privilege there")
needs_torchrun = pytest.mark.skipif(sys.platform == "win32", reason="PyTorch lacks libuv there")
# A class, and so a folder, whose name a page must not take for HTML. Windows allows no `<` there.
BEE = "9&ee" if sys.platform == "win32" else "<b>ee"
SEEDS = st.integers(0, 2**31)
TINY = Recipe(
    image_size=16,
    pretrain=Contrast(steps=6, batch_size=8, negatives=20, projector_width=16),
    supervised=Schedule(steps=4, batch_size=8),
    adapt=AdaptationSchedule(steps=5, batch_size=4, unlabeled_batch_size=8),
)


def unit(*shape, seed):
    generator = torch.Generator().manual_seed(seed)
    return F.normalize(torch.randn(*shape, generator=generator, dtype=torch.float64), dim=-1)


def tiny_encoder(seed=0):
    with seeded(seed):
        return fetch_encoder("small_cnn", "scratch", 16)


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
    """timm's smallest ResNet with random weights, saved as the hub would."""
    import timm
    from safetensors.torch import save_file

    with seeded("tiny cnn"):
        network = timm.create_model("test_resnet", num_classes=0, zero_init_last=False)
    folder.mkdir(exist_ok=True)
    save_file(network.state_dict(), folder / "model.safetensors")
    card = {
        "architecture": "test_resnet",
        "pretrained_cfg": network.pretrained_cfg | {"input_size": [3, 32, 32]},
    }
    (folder / "config.json").write_text(json.dumps(card | {"num_classes": 0}))
    return str(folder)


def noise_images(count, seed=0, size=16):
    return np.random.default_rng(seed).integers(0, 256, (count, size, size, 3), np.uint8)


def same_weights(first, second):
    first, second = weights_of(first), weights_of(second)
    return first.keys() == second.keys() and all(np.array_equal(first[k], second[k]) for k in first)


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


def moving_square(places, side=64, size=18):
    """Frames in [0, 1] of a bright square with its corner at each (x, y)."""
    square = np.zeros((side, side), np.float32)
    square[:size, :size] = 1
    square = np.roll(square, (1, 1), (0, 1))
    shifts = [np.array([[1, 0, x], [0, 1, y]], float) for x, y in places]
    return np.stack([cv2.warpAffine(square, shift, (side, side)) for shift in shifts])


def swinging(direction, seed=0, frames=20):
    """RGB frames of a square that swings to and fro over a texture."""
    rng = np.random.default_rng(seed)
    swing = 7 * np.sin(np.arange(frames) * rng.uniform(0.5, 0.7) + rng.uniform(0, 6))
    square = moving_square(rng.uniform(18, 26, 2) + np.outer(swing, direction))
    texture = cv2.resize(rng.random((12, 12)), (64, 64), interpolation=cv2.INTER_CUBIC).clip(0, 1)
    return np.repeat((90 * texture + 160 * square)[..., None], 3, axis=3)


def film(path, frames, times=None, sound=0, **options):
    """H.264 at 25 frames a second, at these `times`, beside `sound` seconds of silence."""
    with av.open(str(path), "w") as file:
        stream = file.add_stream("libx264", 25, options={"crf": "12"} | options)
        stream.height, stream.width = frames[0].shape[:2]
        if sound:
            track = file.add_stream("pcm_s16le", 8000, layout="mono")
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * sound), "i2"), "s16", "mono")
            silence.sample_rate, silence.pts = 8000, 0
            file.mux(track.encode(silence))
        for number, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(pixels.astype(np.uint8), "rgb24")
            frame.pts = number if times is None else round(25 * times[number])
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


def write_clips(root, each=4):
    events = {"across": (1, 0), "upright": (0, 1)}
    for seed, (domain, event, n) in enumerate(product(("home", "web"), events, range(each))):
        (root / domain / event).mkdir(parents=True, exist_ok=True)
        frames = swinging(events[event], seed) * (0.4 if domain == "home" else 1)
        write_clip(root / domain / event / f"{n}.avi", frames, 10)
    return root


def environment():
    """As a user has it after activating the virtual environment."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    identity = {
        f"GIT_{role}_{key}": value
        for role in ("AUTHOR", "COMMITTER")
        for key, value in (("NAME", "Test"), ("EMAIL", "test@localhost"))
    }
    return os.environ | identity | {"PATH": path, "PYTHONPATH": str(ROOT)}


@cache
def warm_folder():
    folder = tempfile.TemporaryDirectory()
    server = warm.start(Path(folder.name))
    atexit.register(lambda: (server.communicate(), folder.cleanup()))
    return folder.name


def run(*command, cwd=ROOT, succeeds=True):
    """On Linux, `dvc`, its stages and `python -m` start from tests/warm.py."""
    command, variables = list(map(str, command)), environment()
    if sys.platform == "linux" and (command[0] == "dvc" or command[:2] == [sys.executable, "-m"]):
        variables["PATH"] = f"{warm_folder()}{os.pathsep}{variables['PATH']}"
        command = (
            ["python", "-P", "-m", *command] if command[0] == "dvc" else ["python", *command[1:]]
        )
    done = subprocess.run(
        command, cwd=cwd, env=variables, capture_output=True, encoding="utf-8", errors="replace"
    )
    assert (done.returncode == 0) == succeeds, done.stdout + done.stderr
    return done


def change(project, **changes):
    """A double underscore in a key stands for a dot."""
    params = yaml.safe_load((project / "params.yaml").read_text())
    for key, value in changes.items():
        *sections, last = key.split("__")
        section = params
        for name in sections:
            section = section[name]
        section[last] = value
    (project / "params.yaml").write_text(yaml.safe_dump(params))


def names_of(line, kind):
    """The line's methods of one kind, once each. Ours stands as `farfield`."""
    names = [name for name in method_files(line) if name != OURS[line]]
    return [name for name in names if isinstance(find_method(line, name), kind)]


def pretraining_task(method, data, recipe=TINY):
    run = Pretraining(data, recipe, 0.2, 0, Runtime())
    return find_method("udg", method).make_task(tiny_encoder(), run)


def pretrained(method, data, recipe=TINY, seed=0, runtime=None):
    run = Pretraining(data, recipe, 0.2, seed, runtime or Runtime())
    return find_method("udg", method).pretrain(tiny_encoder(), run)


PRETRAINING_METHODS = names_of("udg", PretrainingMethod)
NETWORK_METHODS = names_of("clda", NetworkMethod)
KERNEL_METHODS = names_of("amkl", KernelMethod)


def stages_run(done):
    return set(re.findall(r"Running stage '([^'@]+)", done.stdout)) - {"check_params"}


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
