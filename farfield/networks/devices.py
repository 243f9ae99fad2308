"""Where tensors live, and how images get there."""

import logging
import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache

import numpy as np
import torch
from torch import Tensor

from farfield.core.errors import FarfieldError
from farfield.networks import ranks

log = logging.getLogger(__name__)
CPU = torch.device("cpu")
_REINSTALL = (
    "run `pip uninstall torch torchvision`, and install a build of torch for this GPU and its "
    "driver with the command from https://pytorch.org/get-started/locally"
)
_exact = ContextVar("exact", default=False)


def choose_device(name: str) -> torch.device:
    """`auto` is a CUDA GPU if the installed torch can compute on it, and otherwise the CPU."""
    if name == "auto":
        return _best_device()
    if not re.fullmatch(r"cpu|mps|cuda(:\d+)?", name):
        raise FarfieldError(f"device: got {name!r}; allowed: auto, cpu, cuda, cuda:N, mps")
    device = torch.device(name)
    if device.type == "cpu":
        return device
    found = torch.cuda.device_count() if device.type == "cuda" else torch.mps.device_count()
    if (device.index or 0) >= found:
        cause = why_gpu_is_unusable() if device.type == "cuda" and not found else ""
        raise FarfieldError(
            f"device: {cause or f'{name} was asked for, but torch sees {found} GPUs'}"
        )
    if fault := _fault_of(device):
        raise FarfieldError(f"device: {fault}, or use the device cpu")
    return device


@cache
def _best_device() -> torch.device:
    if cause := why_gpu_is_unusable():
        log.warning("%s. The CPU is used.", cause)
    return torch.device("cuda") if torch.cuda.is_available() and not cause else CPU


def why_gpu_is_unusable() -> str:
    """The cause and the remedy, if this machine has an NVIDIA GPU that torch can't use."""
    if torch.cuda.is_available():
        return _fault_of(torch.device("cuda"))
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if is_hidden or not (gpu := _nvidia_gpu()):
        return ""
    found = f"this machine has a GPU ({gpu}), but torch {torch.__version__}"
    if torch.version.cuda is None:
        return f"{found} was built without CUDA: {_REINSTALL}"
    return f"{found} can't start CUDA {torch.version.cuda}: update NVIDIA's driver, or {_REINSTALL}"


def _nvidia_gpu() -> str:
    """The first GPU's name, from the tool that comes with NVIDIA's driver."""
    if not (tool := shutil.which("nvidia-smi")):
        return ""
    command = [tool, "--query-gpu=name", "--format=csv,noheader"]
    try:
        done = subprocess.run(command, capture_output=True, timeout=10, check=True)
    except (OSError, subprocess.SubprocessError):
        return ""
    return done.stdout.decode(errors="replace").partition("\n")[0].strip()


def _fault_of(device: torch.device) -> str:
    """torch lists a GPU that it has no kernels for, so only a computation tells."""
    try:
        square = torch.ones(2, 2, device=ranks.my_device(device))
        (square @ square).sum().item()
    except RuntimeError as error:
        return (
            f"torch {torch.__version__} can't compute on {device} "
            f"({str(error).strip().splitlines()[0]}): {_REINSTALL}"
        )
    return ""


def prepare_device(device: torch.device, deterministic: bool) -> None:
    """Set a GPU up for this process: for the fastest kernels, or for those that repeat exactly."""
    if device.type != "cuda":
        return
    if deterministic:
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.cuda.set_device(device)
    torch.backends.cudnn.benchmark = not deterministic
    torch.use_deterministic_algorithms(deterministic, warn_only=True)


def memory_layout(device: torch.device) -> torch.memory_format:
    """channels_last is faster, but on MPS it spoils BatchNorm's gradients (pytorch#175189)."""
    return torch.contiguous_format if device.type == "mps" else torch.channels_last


def full_precision_only() -> bool:
    return _exact.get() or os.environ.get("FARFIELD_PRECISION", "").lower() == "float32"


@contextmanager
def full_precision() -> Iterator[None]:
    """Run backbones in float32 on any device, in this thread."""
    token = _exact.set(True)
    try:
        yield
    finally:
        _exact.reset(token)


def precision_of(device: torch.device) -> torch.dtype:
    """What backbones train in. GPUs before Volta have no fast float16."""
    if device.type != "cuda" or full_precision_only():
        return torch.float32
    if torch.cuda.is_bf16_supported(including_emulation=False):
        return torch.bfloat16
    return torch.float16 if torch.cuda.get_device_capability(device) >= (7, 0) else torch.float32


def mixed_precision(device: torch.device) -> AbstractContextManager:
    """For a backbone alone: heads, losses and similarities stay in float32."""
    precision = precision_of(device)
    return nullcontext() if precision == torch.float32 else torch.autocast(device.type, precision)


@contextmanager
def outside_autocast() -> Iterator[None]:
    """Suspend an autocast of the calling program, which would change scores and cached features."""
    with torch.amp.autocast("cpu", enabled=False), torch.amp.autocast("cuda", enabled=False):
        yield


def loss_scaler(device: torch.device) -> torch.amp.GradScaler:
    """float16 would round small gradients to zero. In other precisions the scaler does nothing."""
    return torch.amp.GradScaler(device.type, enabled=precision_of(device) == torch.float16)


def send(array: np.ndarray, device: torch.device) -> Tensor:
    """Copy through pinned memory, so that the host does not wait for the GPU."""
    tensor = torch.from_numpy(np.ascontiguousarray(array))
    if device.type != "cuda":
        return tensor.to(device)
    return tensor.pin_memory().to(device, non_blocking=True)


def as_input(batch: Tensor) -> Tensor:
    """uint8 (n, h, w, 3) to float (n, 3, h, w) in [0, 1]. Feature vectors pass unchanged."""
    return batch.movedim(-1, -3).float().div_(255) if batch.dtype == torch.uint8 else batch


class Feed:
    """Some rows of an array, served on a device: resident if they fit, streamed if not."""

    def __init__(
        self, data: np.ndarray, rows: np.ndarray, device: torch.device, resident: bool | None = None
    ) -> None:
        self.data, self.rows, self.device = data, np.asarray(rows), device
        if resident is None:
            needed = len(rows) * data[:1].nbytes
            resident = device.type == "cuda" and needed < torch.cuda.mem_get_info(device)[0] / 4
        self.resident = self._upload() if resident else None

    def _upload(self) -> Tensor:
        first = send(self.data[self.rows[:1]], self.device)
        held = first.new_empty((len(self), *first.shape[1:]))
        for start in range(0, len(self), 1024):
            part = slice(start, start + 1024)
            held[part] = send(self.data[self.rows[part]], self.device)
        return held

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, positions: np.ndarray) -> Tensor:
        if self.resident is not None:
            return self.resident[send(positions, self.device)]
        return send(self.data[self.rows[positions]], self.device)
