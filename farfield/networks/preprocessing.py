"""What a Hugging Face image processor does to colours, measured by giving it pictures.

Its settings don't tell: each family has steps of its own, such as a second division or BGR order.
"""

import logging
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

log = logging.getLogger(__name__)
_TRIAL_COLOURS = (200, 120, 40), (17, 60, 230)


class Normalisation(NamedTuple):
    """RGB in [0, 1] becomes (RGB - mean) / std, in reverse order if `bgr`."""

    mean: tuple[float, ...]
    std: tuple[float, ...]
    bgr: bool = False


def measure_normalisation(processor: Any, name: str) -> Normalisation:
    """If no normalisation gives the processor's values, warn and take the one that it declares."""
    try:
        black, white, *trials = (
            _middle(_processed(processor, colour))
            for colour in ((0,) * 3, (255,) * 3, *_TRIAL_COLOURS)
        )
    except (ValueError, TypeError, KeyError, IndexError):
        pass
    else:
        for bgr, order in ((False, slice(None)), (True, slice(None, None, -1))):
            slope, start = (white - black)[order], black[order]
            expected = start + slope * np.divide(_TRIAL_COLOURS, 255)
            if slope.all() and np.allclose(np.array(trials)[:, order], expected, atol=1e-3):
                return Normalisation(_rounded(-start / slope), _rounded(1 / slope), bgr)
    log.warning(
        "%s prepares images in a way that Farfield can't match, so its features may be poor. "
        "Only the mean and deviation of its %s are applied.",
        *(name, type(processor).__name__),
    )
    mean, std = (getattr(processor, key, None) for key in ("image_mean", "image_std"))
    if not (mean and std and getattr(processor, "do_normalize", True)):
        mean, std = 0, 1
    return Normalisation(_rounded(np.broadcast_to(mean, 3)), _rounded(np.broadcast_to(std, 3)))


def output_side(processor: Any) -> int:
    """The shorter side of what the processor makes of a square picture."""
    return min(_processed(processor, (0, 0, 0)).shape[-2:])


def _processed(processor: Any, colour: tuple[int, ...]) -> np.ndarray:
    picture = Image.new("RGB", (224, 224), colour)
    return np.asarray(processor([picture], return_tensors="pt")["pixel_values"], float)


def _middle(values: np.ndarray) -> np.ndarray:
    """The border may be padding."""
    return values[..., values.shape[-2] // 2, values.shape[-1] // 2].reshape(3)


def _rounded(values: np.ndarray) -> tuple[float, ...]:
    return tuple(float(f"{value:.6g}") + 0.0 for value in values)
