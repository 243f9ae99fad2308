"""Which values of images with more than 8 bits become black, and which white."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

Range = tuple[float, float]
_SENSOR_WHITES = (1, *(2**bits - 1 for bits in (8, 10, 12, 14, 16)))
_REACH = 3  # Small bright or dark spots widen a range by at most this many times its bulk.
_FEWEST_LEVELS = 16


def levels_of(band: np.ndarray) -> np.ndarray:
    """A band's darkest spot, the two ends of its bulk, and its brightest spot. NaN if it is empty.

    A spot has at least 2 × 2 pixels, so hot or dead pixels and lines don't count. Nor does 65535,
    which stands for a saturated or missing value.
    """
    band = np.where(band == 65535, np.nan, band)
    step = 1 + int(band.size**0.5) // 512
    if not (known := (some := band[::step, ::step])[~np.isnan(some)]).size:
        return np.full(4, np.nan)
    corners = band[1:, 1:], band[1:, :-1], band[:-1, 1:], band[:-1, :-1]
    middle = np.median(known)
    darkest = np.fmin.reduce(reduce(np.maximum, corners), None, initial=middle)
    brightest = np.fmax.reduce(reduce(np.minimum, corners), None, initial=middle)
    low, high = np.quantile(known, [0.005, 0.995], method="nearest")
    if darkest == brightest:  # Thin lines on a flat ground are all that it shows.
        darkest, brightest = low, high
    return np.array([darkest, max(low, darkest), min(high, brightest), brightest], float)


def extent(levels: np.ndarray) -> Range:
    """The range that holds these bands of these images. `levels` is (images, bands, 4)."""
    levels = levels[~np.isnan(levels).all((1, 2))]
    if not len(levels):
        return 0, 0
    low = np.quantile(np.nanmin(levels[..., 1], 1), 0.05, method="nearest")
    high = np.quantile(np.nanmax(levels[..., 2], 1), 0.95, method="nearest")
    reach = _REACH * (high - low) or np.inf
    darkest, brightest = np.nanmin(levels), np.nanmax(levels)
    return float(max(darkest, low - reach)), float(min(brightest, high + reach))


def sensor_white(value: float) -> float:
    """The white of the smallest usual sensor that holds a value. That of fractions is 1."""
    return next((white for white in _SENSOR_WHITES if value <= white), value)


def is_whole_sensor(ranges: Sequence[Range]) -> bool:
    return all(black == 0 and white in _SENSOR_WHITES for black, white in ranges)


def shared_range(low: float, high: float) -> Range:
    """A sensor's whole range if the values fill half of it, and else theirs, with room to spare.

    The room keeps a later, brighter defect apart from its background. The ends are round numbers,
    so that a few more images seldom change them, and cached features stay valid.
    """
    white = sensor_white(high)
    if low >= 0 and white in _SENSOR_WHITES and (high - low >= white / 2 or low == high):
        return 0, white
    step = 2.0 ** np.ceil(np.log2((high - low or 1) / 8))
    black, white = step * (np.floor(low / step) - 1), step * (np.ceil(high / step) + 1)
    return float(max(black, 0) if low >= 0 else black), float(white)


def own_range(low: float, high: float, is_float: bool, legacy: bool = False) -> Range:
    """The range of an image that is scaled by itself, from 0 to its sensor's white.

    One that is negative, or nearly flat within that range, is stretched over its own values.
    """
    white = sensor_white(high if is_float else max(high, 255))
    if is_float and high > 1 and (legacy or high < white / 2):
        white = high
    squeezed = (high - low) / white * 255 < _FEWEST_LEVELS and white != 255
    return (low, high) if low < high and (low < 0 or squeezed) else (0, white)


def to_eight_bits(band: np.ndarray, black: float, white: float) -> np.ndarray:
    """Missing values become black."""
    scaled = (band.astype(float) - black) * (255 / (white - black))
    return np.nan_to_num(scaled, copy=False).clip(0, 255).round().astype(np.uint8)
