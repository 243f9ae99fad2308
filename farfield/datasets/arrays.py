"""Images and features that are in memory: NumPy's arrays, torch's tensors and DataFrames."""

from typing import Any

import numpy as np
import pandas as pd

from farfield.core.errors import FarfieldError, some_of
from farfield.datasets.raster import MAX_BANDS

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
    if array.ndim != 3:
        return array.ndim == 2 and array.dtype == np.uint8
    first, middle, last = array.shape
    if last <= 4 or (last <= MAX_BANDS and 2 * last < min(first, middle)):
        return True
    if first in _CHANNELS[1:] and not is_tensor(given):
        raise FarfieldError(
            f"an array of shape {array.shape} may be one image with its channels first, or {first} "
            "grey images: give one image as (h, w, 3) or as [array], and several as list(array)"
        )
    return first in _CHANNELS and is_tensor(given)


def as_pixels(item: Any) -> np.ndarray:
    """One image as (h, w) or (h, w, bands). torchvision's and rasterio's have their bands first."""
    pixels = as_array(item)
    if pixels.ndim == 3:
        first, middle, last = pixels.shape
        if last not in _CHANNELS and (first in _CHANNELS or first < min(middle, last)):
            pixels = np.ascontiguousarray(np.moveaxis(pixels, 0, 2))
    bands = pixels.shape[2] if pixels.ndim == 3 else 1
    fits = bands <= 4 or (bands <= MAX_BANDS and bands < min(pixels.shape[:2]))
    if pixels.ndim not in (2, 3) or pixels.dtype.kind not in "buif" or not pixels.size or not fits:
        raise FarfieldError(
            f"an image in memory must be numbers of shape (h, w), (h, w, 3) or (h, w, bands), with "
            f"at most {MAX_BANDS} bands, not {pixels.dtype} {as_array(item).shape}"
        )
    return pixels[..., 0] if pixels.shape[2:] == (1,) else pixels


def from_bgr(pixels: np.ndarray) -> np.ndarray:
    """OpenCV's BGR or BGRA as RGB or RGBA. An image with other bands stays as it is."""
    if pixels.shape[2:] == (4,):
        return pixels[..., [2, 1, 0, 3]]
    return pixels[..., ::-1] if pixels.shape[2:] == (3,) else pixels
