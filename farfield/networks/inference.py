"""A frozen backbone's features, by the fastest arithmetic that leaves them as they are."""

import threading
from contextlib import nullcontext
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
import torch.nn.functional as F
from torch.overrides import TorchFunctionMode

from farfield.networks import processors
from farfield.networks.devices import CPU, precision_of
from farfield.networks.embedding import run_network
from farfield.networks.encoders import Encoder
from farfield.networks.mobilenet import LeanMobileNet, is_mobilenet
from farfield.networks.vit import LeanVit, has_lean_form

LEAST_COSINE = 0.999  # of features in bfloat16 to those in float32
_Plan = tuple[LeanVit | None, torch.dtype]
_plans: WeakKeyDictionary[Encoder, _Plan] = WeakKeyDictionary()
_mobilenets: WeakKeyDictionary[Encoder, LeanMobileNet] = WeakKeyDictionary()
_planning = threading.Lock()


def frozen_features(encoder: Encoder, pixels: np.ndarray, device: torch.device) -> np.ndarray:
    """As `run_network`, for an encoder whose weights no longer change."""
    if device.type == "cpu" and is_mobilenet(encoder.architecture):
        with _planning:
            if encoder not in _mobilenets:
                _mobilenets[encoder] = LeanMobileNet(encoder.cpu())
        return run_network(_mobilenets[encoder], pixels)
    if device.type != "cpu" or not encoder.is_large:
        return run_network(encoder, pixels, None, device)
    return _run(encoder, _plan_of(encoder), pixels)


def lean_form(encoder: Encoder) -> LeanVit | None:
    """The quicker form that `frozen_features` runs on a CPU, if there is one."""
    return _plan_of(encoder)[0] if encoder.is_large else None


def _plan_of(encoder: Encoder) -> _Plan:
    with _planning:
        if encoder not in _plans:
            _plans[encoder] = _choose_plan(encoder.cpu())
        return _plans[encoder]


def fastest_precision(device: torch.device) -> torch.dtype:
    """What `frozen_features` tries first."""
    if device.type == "cpu" and processors.has_bfloat16():
        return torch.bfloat16
    return precision_of(device)


def _choose_plan(encoder: Encoder) -> _Plan:
    """bfloat16 if the processor has it and this backbone bears it, as a trial picture shows."""

    def plan(precision: torch.dtype) -> _Plan:
        return LeanVit(encoder, precision) if has_lean_form(encoder) else None, precision

    design = encoder.architecture
    of_format_1 = design.library == "transformers" and not design.pooling  # It keeps its scores.
    if fastest_precision(CPU) == torch.bfloat16 and not of_format_1:
        halved, picture = plan(torch.bfloat16), _trial_picture(design.input_shape)
        (rough,), (exact,) = _run(encoder, halved, picture), run_network(encoder, picture)
        if rough @ exact >= LEAST_COSINE * np.linalg.norm(rough) * np.linalg.norm(exact):
            return halved
    return plan(torch.float32)


def _trial_picture(shape: tuple[int, ...]) -> np.ndarray:
    """One uint8 input: coloured blobs with sharp edges and some grain."""
    generator, count = torch.Generator().manual_seed(0), int(np.prod(shape[:-3]))
    blobs = F.interpolate(
        torch.randn(count, 3, 6, 6, generator=generator), shape[-2:], mode="bicubic"
    )
    levels = 128 + 40 * blobs + 30 * blobs.sign() + 5 * torch.randn(shape, generator=generator)
    return levels.view(1, *shape).clamp(0, 255).movedim(-3, -1).byte().numpy()


def _run(encoder: Encoder, plan: _Plan, pixels: np.ndarray) -> np.ndarray:
    lean, precision = plan
    if lean:
        return run_network(lean, pixels)
    if precision == torch.bfloat16:
        return run_network(encoder, pixels, autocast=precision)
    with _OneDnnTokens() if processors.prefers_onednn() else nullcontext():
        return run_network(encoder, pixels)


class _OneDnnTokens(TorchFunctionMode):
    """Runs a transformer's linear layers on oneDNN."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is F.linear and args[0].ndim == 3 and not kwargs:
            return func(args[0].contiguous().to_mkldnn(), *args[1:]).to_dense()
        return func(*args, **kwargs or {})
