"""`farfield doctor`: what this machine computes with, and whether it computes rightly."""

import platform
from collections.abc import Callable, Iterator
from functools import partial
from importlib.metadata import PackageNotFoundError, version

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
from farfield.kernels.adaptive_mkl import AdaptiveMKL
from farfield.networks import compiling
from farfield.networks.devices import choose_device, precision_of
from farfield.networks.embedding import run_network
from farfield.networks.encoders import Architecture, Encoder, seeded
from farfield.networks.inference import fastest_precision
from farfield.networks.training import Runtime, train
from farfield.udg.pretrain import Pretraining, Unlabeled
from farfield.video.interest_points import find_interest_points

_PACKAGES = ("farfield", "torch", "torchvision", "transformers", "timm", "numpy", "av", "dvc")
_STEPS = {"steps": 4, "batch_size": 16, "learning_rate": 0.001}
_RECIPE = Recipe.model_validate({"pretrain": _STEPS | {"negatives": 32}, "adapt": _STEPS})
_COUNT, _TOLERANCE = 64, 0.1  # Half precision moves a few steps' losses by less.


def examine(device_name: str) -> Iterator[tuple[str, bool]]:
    """Yield the lines of the report, each with whether it is well."""
    device = choose_device(device_name)
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else platform.machine()
    versions = ", ".join(f"{package} {_version(package)}" for package in _PACKAGES)
    yield f"Python {platform.python_version()}, {versions}", True
    yield f"device: {device} ({name}), {core_count()} cores, CUDA {torch.version.cuda}", True
    precisions = f"{precision_of(device)} in training, {fastest_precision(device)} in embedding"
    yield f"precision: {precisions.replace('torch.', '')}", True

    runtime = Runtime(device, "fused" if device.type == "cuda" else "none")
    checks: dict[str, Callable[[Runtime], np.ndarray]] = {
        "embedding": lambda runtime: run_network(_encoder(), _images(), None, runtime.device),
        **{f"udg {name}": partial(_pretraining, name) for name in ("darling", "farfield")},
        **{f"clda {name}": partial(_adaptation, name) for name in ("clda", "farfield")},
        "amkl (always on the CPU)": _kernels,
    }
    other = "a second run" if device.type == "cpu" else "the CPU"
    for title, check in checks.items():
        try:
            found, expected = check(runtime), check(Runtime())
        except (FarfieldError, RuntimeError) as error:
            yield f"{title}: FAILED: {str(error).strip().splitlines()[0]}", False
            continue
        gap = float(np.linalg.norm(found - expected) / np.linalg.norm(expected))
        well = gap <= _TOLERANCE
        yield f"{title}: {'ok' if well else 'FAILED'}, {gap:.1%} from {other}", well
    if device.type == "cuda":
        yield f"torch.compile: {compiling.faults[0] if compiling.faults else 'works'}", True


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
