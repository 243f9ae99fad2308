"""The one stored format: safetensors arrays with a versioned JSON description."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save

from farfield.core.errors import FarfieldError, needing_memory
from farfield.core.files import atomic

# 2 added the checksum and the hub's names for weights, 3 made all models one kind of file,
# 4 added the preprocessor, and 5 the overlap of a CNN's patches.
FORMAT_VERSION = 5
Arrays = dict[str, np.ndarray]


def _checksum(arrays: Mapping[str, np.ndarray], description: Mapping[str, Any]) -> str:
    digest = hashlib.sha256(json.dumps(description, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name}{array.dtype}{array.shape}".encode())
        digest.update(np.ravel(array).data)
    return digest.hexdigest()


def save_arrays(path: Path, arrays: Mapping[str, np.ndarray], **description: Any) -> None:
    packed = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    description = json.loads(json.dumps(description))  # as it will be read back
    seal = {"format_version": FORMAT_VERSION, "sha256": _checksum(packed, description)}
    header = json.dumps(seal | description, sort_keys=True)
    with needing_memory(f"writing {path}"), atomic(path) as partial:
        partial.write_bytes(save(packed, metadata={"farfield": header}))


def _read_header(path: Path) -> tuple[dict[str, Any], str | None, int]:
    """The description, the checksum, which files of format 1 lack, and the format's version."""
    try:
        with safe_open(path, framework="numpy") as stored:
            description = json.loads((stored.metadata() or {})["farfield"])
        version = int(description.pop("format_version"))
        checksum = description.pop("sha256", "" if version > 1 else None)
    except FileNotFoundError as error:
        raise FarfieldError(f"{path} does not exist") from error
    except (SafetensorError, OSError, KeyError, ValueError, TypeError, AttributeError) as error:
        raise FarfieldError(f"{path} is not a Farfield model file, or it is damaged") from error
    if version > FORMAT_VERSION:
        raise FarfieldError(
            f"{path} has format version {version}, and this Farfield reads up to "
            f"{FORMAT_VERSION}: upgrade Farfield"
        )
    return description, checksum, version


def read_description(path: Path) -> dict[str, Any]:
    return _read_header(path)[0]


def read_version(path: Path) -> int:
    return _read_header(path)[2]


def load_arrays(path: Path) -> tuple[Arrays, dict[str, Any]]:
    description, checksum, _ = _read_header(path)
    try:
        with needing_memory(path):
            arrays = load_file(path)
    except (SafetensorError, TypeError, KeyError, AttributeError) as error:
        raise FarfieldError(f"{path} is damaged: {error}") from error
    if checksum is not None and checksum != _checksum(arrays, description):
        raise FarfieldError(f"{path} is damaged: its checksum does not match its content")
    return arrays, description


def load_kept(path: Path) -> Arrays | None:
    """A cache entry's arrays, or None if it is missing or damaged and must be computed."""
    try:
        return load_arrays(path)[0] if path.exists() else None
    except FarfieldError:
        return None


def with_prefix(prefix: str, arrays: Mapping[str, np.ndarray]) -> Arrays:
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def under_prefix(prefix: str, arrays: Mapping[str, np.ndarray]) -> Arrays:
    start = f"{prefix}."
    return {name[len(start) :]: array for name, array in arrays.items() if name.startswith(start)}
