"""A pretend CUDA GPU, so that a machine without one finds the code that would fail on one.

Every tensor really stays on the CPU and has real values. The memory of those that were sent to
`cuda` is marked, and each operation is checked against CUDA's rules before it runs. It can't show
speed, memory use, a missing kernel, or what `torch.compile` and NCCL do.
"""

import os
import sys
import threading
from collections import Counter
from contextlib import contextmanager, nullcontext

import pytest
import torch
from torch.overrides import TorchFunctionMode

from tests import seams

GPU, CPU = torch.device("cuda", 0), torch.device("cpu")
AMPERE, TURING = (8, 6), (7, 5)  # These compute in bfloat16, and in float16 with loss scaling.

_MOVES = {"to", "cpu", "cuda", "type_as"}
_CPU_ONLY = {"numpy", "__array__", "to_mkldnn", "pin_memory"}
# These run no kernel on their arguments together, so the arguments may lie anywhere.
_UNCHECKED = {"copy_", "__set__", "_parse_to", "_has_compatible_shallow_copy_type", "device"}
_SHAPED_LIKE = {"view_as", "reshape_as", "expand_as", "new_tensor"}
# Elsewhere, a CPU tensor with no dimensions counts as a number.
_TAKES_NO_NUMBERS = {"stack", "cat"}
# Other libraries are not told of the GPU, since they would try to start its driver.
_TOLD = "farfield", "pipeline", "tests", "torch.amp", "torch.cuda.amp"


def is_on_gpu(tensor):
    return _has_memory(tensor) and hasattr(tensor.untyped_storage(), "is_pretend_cuda")


def _has_memory(tensor):
    """The ONNX exporter's tensors and oneDNN's have no memory that can be marked."""
    return type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.layout == torch.strided


def _marked(result):
    for tensor in filter(_has_memory, _tensors_in(result)):
        tensor.untyped_storage().is_pretend_cuda = True
    return result


def _tensors_in(value):
    if isinstance(value, torch.Tensor):
        return [value]
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in _tensors_in(item)]
    return []


class PretendGpu(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.faults = []  # Each is raised too, but the code under test may catch it.
        self.calls = Counter()  # of the operations that ran on the GPU, by name and result's dtype
        self._process = os.getpid()

    def count(self, operation, dtype=None):
        return sum(
            n for (name, d), n in self.calls.items() if name == operation and dtype in (None, d)
        )

    def __torch_function__(self, function, types, arguments=(), options=None):
        name, options = getattr(function, "__name__", ""), dict(options or {})
        if name == "__get__":
            return self._attribute(function, arguments[0])
        if name in _UNCHECKED:
            return function(*arguments, **options)
        if name in _MOVES:
            return self._moved(name, arguments, options)
        if options.get("device") is not None:
            return self._created(function, arguments, options)
        tensors = _tensors_in(
            arguments[:1] if name in _SHAPED_LIKE else [*arguments, *options.values()]
        )
        if not any(map(is_on_gpu, tensors)):
            return arguments[0] if name == "pin_memory" else function(*arguments, **options)
        self._check(name, arguments, options, tensors)
        with _cuda_autocast_on_the_cpu() if torch._C._is_any_autocast_enabled() else nullcontext():
            result = function(*arguments, **options)
        self.calls[name, result.dtype if isinstance(result, torch.Tensor) else None] += 1
        return _marked(result)

    def _attribute(self, getter, tensor):
        if not is_on_gpu(tensor):
            return getter(tensor)
        placement = {"device": GPU, "is_cuda": True, "is_cpu": False}
        name = getattr(getter.__self__, "__name__", "")
        # Autograd makes gradients out of our sight, so they are marked when they are read.
        return placement[name] if name in placement else _marked(getter(tensor))

    def _moved(self, name, arguments, options):
        tensor, *rest = arguments
        here, copy = GPU if is_on_gpu(tensor) else CPU, options.pop("copy", False)
        if name in ("cpu", "cuda"):
            there, dtype, layout = torch.device(name), None, None
        elif rest and isinstance(rest[0], torch.Tensor):
            there, dtype, layout = (
                GPU if is_on_gpu(rest[0]) else rest[0].device,
                rest[0].dtype,
                None,
            )
        else:
            there, dtype, _, layout = torch._C._nn._parse_to(*rest, **options)
        to_gpu = (there or here).type == "cuda"
        if to_gpu:
            self._check_use(there or here)
        moved = tensor.to(
            device=None if to_gpu else there,
            dtype=dtype,
            copy=copy or to_gpu != (here == GPU),
            memory_format=layout or torch.preserve_format,
        )
        return _marked(moved) if to_gpu else moved

    def _created(self, function, arguments, options):
        if (device := torch.device(options["device"])).type != "cuda":
            made = function(*arguments, **options)
            return made.clone() if any(map(is_on_gpu, _tensors_in(made))) else made
        self._check_use(device, options)
        # It is copied, since `as_tensor` would share the memory of its CPU argument.
        made = function(*arguments, **options | {"device": CPU})
        return _marked(made.detach().clone().requires_grad_(made.requires_grad))

    def _check(self, name, arguments, options, tensors):
        self._check_use(GPU, options)
        if name in _CPU_ONLY:
            self._fail(f"{name} needs a CPU tensor, not one on {GPU}", TypeError)
        if name in ("__getitem__", "__setitem__"):
            target, index, *values = arguments
            if not (indices := _tensors_in(index)):
                return  # An assignment to a slice is a copy, which may cross devices.
            # A GPU tensor takes indices from the CPU, but not the other way round.
            tensors = [target, *_tensors_in(values), *([] if is_on_gpu(target) else indices)]
        written = tensors[0] if name.endswith("_") and not name.endswith("__") else None
        for tensor in tensors:
            is_number = not tensor.ndim and name not in _TAKES_NO_NUMBERS and tensor is not written
            if not is_on_gpu(tensor) and not is_number:
                self._fail(f"{name} got tensors on two devices, {GPU} and cpu")

    def _check_use(self, device, options=None):
        if device.index:
            self._fail(f"there is no {device}")
        if os.getpid() != self._process:
            self._fail("CUDA can't be used in a forked process")
        if (options or {}).get("generator") is not None:
            self._fail("a CPU's generator can't draw on the GPU")

    def _fail(self, message, kind=RuntimeError):
        self.faults.append(message)
        raise kind(message)


@contextmanager
def _cuda_autocast_on_the_cpu():
    """An operation on the pretend GPU follows CUDA's autocast, and ignores the CPU's."""
    before = torch.is_autocast_enabled("cpu"), torch.get_autocast_dtype("cpu")
    torch.set_autocast_enabled("cpu", torch.is_autocast_enabled("cuda"))
    torch.set_autocast_dtype("cpu", torch.get_autocast_dtype("cuda"))
    try:
        yield
    finally:
        torch.set_autocast_enabled("cpu", before[0])
        torch.set_autocast_dtype("cpu", before[1])


def _is_caller_told():
    return sys._getframe(2).f_globals["__name__"].startswith(_TOLD)


@contextmanager
def pretend_gpu(capability=AMPERE):
    """Inside, and in the threads that start there, this machine has one GPU."""
    gpu, start_thread = PretendGpu(), threading.Thread.start
    answers = {
        "is_available": lambda: _is_caller_told(),
        "is_initialized": lambda: _is_caller_told(),
        "device_count": lambda: int(_is_caller_told()),
        "set_device": lambda device: None,
        "get_device_name": lambda device=None: "Pretend GPU",
        "get_device_capability": lambda device=None: capability,
        "is_bf16_supported": lambda including_emulation=True: capability >= (8, 0),
        "mem_get_info": lambda device=None: (2**33, 2**33),
        "manual_seed_all": torch.default_generator.manual_seed,
    }

    def start_with_the_gpu(thread):
        run = thread.run

        def run_with_the_gpu():
            with gpu:
                run()

        thread.run = run_with_the_gpu
        start_thread(thread)

    with pytest.MonkeyPatch.context() as patch:
        for name, answer in answers.items():
            patch.setattr(torch.cuda, name, answer)
        patch.setattr(threading.Thread, "start", start_with_the_gpu)
        patch.setattr(torch, "compile", lambda function, **options: function)
        patch.setattr(torch.backends.cudnn, "benchmark", torch.backends.cudnn.benchmark)
        seams.choose_the_device_anew(patch)
        with gpu:
            yield gpu
