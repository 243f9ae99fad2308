"""The one stored format: safetensors arrays with a versioned JSON description."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save

from pipeline.core.errors import FarfieldError
from pipeline.core.files import atomic

FORMAT_VERSION = 1
Arrays = dict[str, np.ndarray]


def save_arrays(path: Path, arrays: Mapping[str, np.ndarray], **description: Any) -> None:
    header = json.dumps({"format_version": FORMAT_VERSION, **description}, sort_keys=True)
    packed = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    with atomic(path) as partial:
        partial.write_bytes(save(packed, metadata={"farfield": header}))


def read_description(path: Path) -> dict[str, Any]:
    try:
        with safe_open(path, framework="numpy") as stored:
            description = json.loads((stored.metadata() or {})["farfield"])
    except FileNotFoundError as error:
        raise FarfieldError(f"{path} does not exist") from error
    except (SafetensorError, OSError, KeyError, ValueError) as error:
        raise FarfieldError(f"{path} is not a Farfield model file, or it is damaged") from error
    version = description.pop("format_version")
    if version > FORMAT_VERSION:
        raise FarfieldError(
            f"{path} has format version {version}, and this Farfield reads up to "
            f"{FORMAT_VERSION}: upgrade Farfield"
        )
    return description


def load_arrays(path: Path) -> tuple[Arrays, dict[str, Any]]:
    description = read_description(path)
    return load_file(path), description


def with_prefix(prefix: str, arrays: Mapping[str, np.ndarray]) -> Arrays:
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def under_prefix(prefix: str, arrays: Mapping[str, np.ndarray]) -> Arrays:
    start = f"{prefix}."
    return {name[len(start) :]: array for name, array in arrays.items() if name.startswith(start)}
