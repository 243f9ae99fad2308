"""Images and features that are in memory: NumPy's arrays, torch's tensors and DataFrames."""

import logging
from typing import Any

import numpy as np
import pandas as pd

from farfield.core.errors import FarfieldError, some_of

log = logging.getLogger(__name__)
_CHANNELS = 1, 3, 4


def is_tensor(value: object) -> bool:
    return hasattr(value, "detach")


def as_array(value: Any) -> np.ndarray:
    """A tensor may be on a GPU, carry a gradient, or have a type that NumPy lacks."""
    if is_tensor(value):
        value = value.detach().cpu()
        return (value.float() if value.is_floating_point() else value).numpy()
    return value.toarray() if hasattr(value, "toarray") else np.asarray(value)


def finite_features(values: Any) -> np.ndarray:
    if isinstance(values, pd.DataFrame):
        if words := list(map(str, values.select_dtypes(exclude=["number", "bool"]).columns)):
            raise FarfieldError(
                f"a DataFrame needs a `path` column, or numbers alone: drop {some_of(words)}"
            )
        values = values.to_numpy(np.float32, na_value=np.nan)
    try:
        values = np.asarray(values, np.float32)
    except (ValueError, TypeError) as error:
        raise FarfieldError("features must be numbers, and equally many in each row") from error
    if len(bad := np.flatnonzero(~np.isfinite(values).all(1))):
        raise FarfieldError(f"row {bad[0]} has a feature that is not a finite number")
    return values


def is_one_image(given: Any, array: np.ndarray) -> bool:
    """Whether an array is a single image, and not a stack of them."""
    if array.dtype != np.uint8 or array.ndim not in (2, 3):
        return False
    if array.ndim == 2 or array.shape[2] <= 4:
        return True
    if len(array) in _CHANNELS[1:] and not is_tensor(given):
        log.warning(
            "an array of shape %s is read as %d grey images. If it is one image, give it as "
            "(h, w, 3), with its channels last",
            *(array.shape, len(array)),
        )
    return len(array) in _CHANNELS and is_tensor(given)


def as_pixels(item: Any) -> np.ndarray:
    """One image as uint8 (h, w) or (h, w, channels). torchvision's have their channels first."""
    pixels = as_array(item)
    if pixels.ndim == 3 and len(pixels) in _CHANNELS and pixels.shape[2] not in _CHANNELS:
        pixels = np.ascontiguousarray(np.moveaxis(pixels, 0, 2))
    fits = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] in _CHANNELS)
    if pixels.dtype != np.uint8 or not pixels.size or not fits:
        raise FarfieldError(
            f"an image in memory must be uint8 (h, w, 3), not {pixels.dtype} {pixels.shape}"
        )
    return pixels[..., 0] if pixels.shape[2:] == (1,) else pixels
