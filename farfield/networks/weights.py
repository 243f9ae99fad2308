"""A file of weights: read without running any code in it, and loaded only if it fits."""

import logging
import pickle
from collections import OrderedDict
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from farfield.core.errors import FarfieldError, some_of

log = logging.getLogger(__name__)


class _Inert:
    """Stands in for each class and function that a checkpoint's pickle names, such as settings."""

    def __new__(cls, *arguments: object) -> Any:
        return OrderedDict()


def read_weights(path: Path) -> dict[str, Tensor]:
    if not path.is_file():
        raise FarfieldError(f"weights: {path} does not exist")
    try:
        if path.suffix.lower() == ".safetensors":
            return load_file(path)
        foreign = []
        with suppress(ValueError, RuntimeError):  # An old file is no archive, and can't be listed.
            foreign = torch.serialization.get_unsafe_globals_in_checkpoint(path)
        with torch.serialization.safe_globals([(_Inert, name) for name in foreign]):
            stored = torch.load(path, map_location="cpu", weights_only=True)
    except (OSError, RuntimeError, EOFError, SafetensorError, pickle.UnpicklingError) as error:
        raise FarfieldError(f"{path} can't be read as safetensors or a state dict") from error
    return _flattened(stored)


def _flattened(stored: object, start: str = "") -> dict[str, Tensor]:
    """A checkpoint may hold its weights under `state_dict` or any other key."""
    if isinstance(stored, Tensor):
        return {start[:-1]: stored}
    parts = stored.items() if isinstance(stored, Mapping) else ()
    return {k: v for key, part in parts for k, v in _flattened(part, f"{start}{key}.").items()}


def fill(network: nn.Module, state: Mapping[str, Tensor]) -> str:
    """Load the network from `state`, under whatever prefix. If it does not fit, say why."""
    wanted = network.state_dict()
    last = next(name for name in wanted if wanted[name].ndim)
    prefixes = [key.removesuffix(last) for key in state if f".{key}".endswith(f".{last}")] or [""]
    parts = {
        p: {k.removeprefix(p): v for k, v in state.items() if k.startswith(p)} for p in prefixes
    }
    fitting = [prefix for prefix, part in parts.items() if not _misfit(network, part)]
    if not fitting:
        return _misfit(network, parts[prefixes[0]])
    if len(fitting) > 1:
        log.warning("the file holds this network under %s: the first is used", some_of(fitting))
    network.load_state_dict({name: parts[fitting[0]].get(name, wanted[name]) for name in wanted})
    return ""


def _misfit(network: nn.Module, state: Mapping[str, Tensor]) -> str:
    wanted = {k: v for k, v in network.state_dict().items() if "num_batches_tracked" not in k}
    if lacking := [k for k in wanted if k not in state or state[k].shape != wanted[k].shape]:
        return f"it lacks {some_of(lacking, 3)}"
    # The file may also hold a classifier, in a place that this network has emptied or lacks.
    parts = {name.partition(".")[0] for name in wanted}
    emptied = tuple(f"{n}." for n, each in network.named_modules() if isinstance(each, nn.Identity))
    known = {*network.state_dict(), *dict(network.named_buffers())}
    heads = tuple(name for name in emptied if name.count(".") <= 2)
    extra = [
        k
        for k in state
        if k not in known and k.partition(".")[0] in parts and not k.startswith(heads)
    ]
    return f"it has further weights, such as {some_of(extra, 3)}" if extra else ""
