"""`farfield doctor`: what this machine computes with, and whether it computes rightly."""

import logging
import os
import platform
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import numpy as np
import torch

from farfield.clda.tasks import FewShot
from farfield.core.errors import FarfieldError
from farfield.core.linear import euclidean
from farfield.core.methods import find_method
from farfield.core.parallel import core_count
from farfield.core.seeding import random_stream
from farfield.core.settings import Extraction, Recipe
from farfield.datasets.roles import Labeled
from farfield.features import choosing
from farfield.kernels.adaptive_mkl import AdaptiveMKL
from farfield.networks import compiling
from farfield.networks.backbones import USUAL_SIZE, fetch_pretrained
from farfield.networks.devices import choose_device, precision_of, why_gpu_is_unusable
from farfield.networks.embedding import run_network
from farfield.networks.encoders import Architecture, Encoder, seeded
from farfield.networks.hub import is_downloaded
from farfield.networks.hugging_face import frames_of
from farfield.networks.inference import fastest_precision, frozen_features
from farfield.networks.training import Runtime, train
from farfield.udg.pretrain import Pretraining, Unlabeled
from farfield.video.interest_points import find_interest_points

log = logging.getLogger(__name__)
_PACKAGES = "farfield torch torchvision transformers huggingface_hub timm numpy av dvc"
_STEPS = {"steps": 4, "batch_size": 16, "learning_rate": 0.001}
_RECIPE = Recipe.model_validate({"pretrain": _STEPS | {"negatives": 32}, "adapt": _STEPS})
_COUNT, _TOLERANCE = 64, 0.1  # Half precision moves a few steps' losses by less.
# A default backbone that is not downloaded is tried as one block of its size, with random weights.
_ONE_BLOCK = {"num_hidden_layers": 1}
_STAND_INS: dict[str, dict[str, Any]] = {
    "first": {"model_type": "dinov2", "hidden_size": 384, "num_attention_heads": 6} | _ONE_BLOCK,
    "second": {"model_type": "siglip_vision_model"} | _ONE_BLOCK,
    "clips": {
        "model_type": "xclip",
        "vision_config": {"num_frames": 8} | _ONE_BLOCK,
        "text_config": {"num_hidden_layers": 0},
        "prompt_layers": 0,
    },
}
Check = Callable[[Runtime], tuple[np.ndarray, np.ndarray]]  # the device's values, and the CPU's


@dataclass
class Report:
    lines: list[str]
    faults: int = 0

    def add_fault(self, title: str, cause: object) -> None:
        self.lines.append(f"{title}: FAILED: {' '.join(str(cause).split())[:400]}")
        self.faults += 1

    @property
    def block(self) -> str:
        """Markdown that is safe to publish: a message may hold a path with the user's name."""
        text = "\n".join(["```text", *self.lines, "```"])
        home = Path.home()
        return text.replace(f"{home}{os.sep}", f"~{os.sep}") if home.name else text


def examine(device_name: str) -> Report:
    """Whatever goes wrong is a line of the report, so that there always is one."""
    versions = ", ".join(f"{package} {_version(package)}" for package in _PACKAGES.split())
    system = f"{platform.platform()}, {core_count()} cores, Python {platform.python_version()}"
    report = Report([system, versions])
    try:
        device = choose_device(device_name)
    except FarfieldError as error:
        report.add_fault("device", str(error).removeprefix("device: "))
        return report
    report.lines += _about(device)
    if device_name == "auto" and device.type == "cpu" and (cause := why_gpu_is_unusable()):
        report.add_fault("GPU", cause)

    runtime = Runtime(device, "fused" if device.type == "cuda" else "none")
    for title, check in _checks().items():
        log.info("Trying %s", title)
        try:
            found, expected = check(runtime)
        except Exception as error:
            report.add_fault(title, f"{type(error).__name__}: {error}")
            continue
        gap = float(np.linalg.norm(found - expected) / np.linalg.norm(expected))
        outcome = f"{gap:.1%} from {'a second run' if device.type == 'cpu' else 'the CPU'}"
        if gap <= _TOLERANCE:
            report.lines.append(f"{title}: ok, {outcome}")
        else:
            report.add_fault(title, outcome)
    if device.type == "cuda":
        report.lines.append(f"torch.compile: {(compiling.faults or ['works'])[0]}")
    return report


def _about(device: torch.device) -> list[str]:
    name = platform.machine()
    if device.type == "cuda":
        major, minor = torch.cuda.get_device_capability(device)
        name = f"{torch.cuda.get_device_name(device)}, compute capability {major}.{minor}"
    build = f"CUDA {torch.version.cuda}" if torch.version.cuda else "no CUDA"
    precisions = f"{precision_of(device)} in training, {fastest_precision(device)} in embedding"
    return [
        f"device: {device} ({name}); torch was built with {build}",
        f"precision: {precisions.replace('torch.', '')}",
    ]


def _checks() -> dict[str, Check]:
    runs: dict[str, Callable[[Runtime], np.ndarray]] = {
        "embedding": lambda runtime: run_network(_encoder(), _images(), None, runtime.device),
        **{f"udg {name}": partial(_pretraining, name) for name in ("darling", "farfield")},
        **{f"clda {name}": partial(_adaptation, name) for name in ("clda", "farfield")},
        "amkl (always on the CPU)": _kernels,
    }
    checks: dict[str, Check] = {title: partial(_on_both, run) for title, run in runs.items()}
    defaults = {
        "first": choosing.DEFAULT_BACKBONES["images"],
        "second": choosing.SECOND_BACKBONE,
        "clips": choosing.DEFAULT_BACKBONES["videos"],
    }
    for role, name in defaults.items():
        if is_downloaded(name):
            checks[name] = partial(_backbone, partial(fetch_pretrained, name, for_clips=True))
        else:
            title = f"{name} (not downloaded, so one block with random weights)"
            checks[title] = partial(_backbone, partial(_stand_in, _STAND_INS[role]))
    return checks


def _on_both(
    run: Callable[[Runtime], np.ndarray], runtime: Runtime
) -> tuple[np.ndarray, np.ndarray]:
    return run(runtime), run(Runtime())


def _backbone(load: Callable[[], Encoder], runtime: Runtime) -> tuple[np.ndarray, np.ndarray]:
    """A picture's features as `adapt` computes them, and in plain float32 on the CPU."""
    encoder = load()
    design = encoder.architecture
    places = np.arange(design.image_size) * _RECIPE.image_size // design.image_size
    frames = _images()[: design.frames or 1, places[:, None], places]
    picture = frames[None] if design.frames else frames
    return frozen_features(encoder, picture, runtime.device), run_network(encoder, picture)


def _stand_in(config: dict[str, Any]) -> Encoder:
    design = Architecture("transformers", config["model_type"], USUAL_SIZE, config=config)
    with seeded("doctor"):
        return Encoder(replace(design, pooling="own", frames=frames_of(config)))


def _version(package: str) -> str:
    try:
        return version(package)
    except PackageNotFoundError:
        return "is not installed"


def _images() -> np.ndarray:
    coarse = random_stream("doctor").integers(0, 256, (_COUNT, 6, 6, 3), np.uint8)
    return coarse.repeat(4, axis=1).repeat(4, axis=2)


def _encoder() -> Encoder:
    with seeded("doctor"):
        return Encoder(Architecture("farfield", "small_cnn", _RECIPE.image_size))


def _pretraining(method: str, runtime: Runtime) -> np.ndarray:
    data = Unlabeled(_images(), np.arange(_COUNT), np.arange(_COUNT) % 2)
    run = Pretraining(data, _RECIPE, 0.25, 0, runtime)
    _, history = find_method("udg", method).pretrain(_encoder(), run)
    return np.array([point["loss"] for point in history])


def _adaptation(method: str, runtime: Runtime) -> np.ndarray:
    source, shots, unlabeled = np.split(np.arange(_COUNT), [24, 32])
    data = FewShot(_images(), Labeled(source, source % 4), Labeled(shots, shots % 4), unlabeled, 4)
    task = find_method("clda", method).make_task(_encoder(), data, _RECIPE, 0, runtime)
    return np.array([point["supervised"] for point in train(task, _RECIPE.adapt, method)])


def _kernels(runtime: Runtime) -> np.ndarray:
    """A-MKL's decision values on the descriptors of a flickering clip."""
    clip = (_images()[:16, ..., 0] / np.float32(255)).repeat(3, axis=1).repeat(3, axis=2)
    points = find_interest_points(clip, Extraction())[1][:40]
    distances, places = euclidean(points, points)[None], np.arange(len(points))
    return AdaptiveMKL().fit(distances, places % 2, places % 4 > 1).decision_function(distances)
