"""A grid of evidence as a map of its image: at full size, as a peak, and as a picture."""

import io

import numpy as np
from PIL import Image

# The overlay's red, green, blue and opacity, from the map's median to its peak.
_HEAT = np.array([[255, 0, 90, 0], [255, 0, 60, 70], [255, 110, 0, 140], [255, 240, 0, 170]])


def at_size(grid: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """The grid as a smooth float32 map of this height and width."""
    cells = Image.fromarray(grid.astype(np.float32))
    return np.array(cells.resize(size[::-1], Image.Resampling.BICUBIC))


def peak_of(full: np.ndarray) -> tuple[int, int]:
    """The highest pixel's x and y, counted from the top left."""
    y, x = np.unravel_index(full.argmax(), full.shape)
    return int(x), int(y)


def heat(grid: np.ndarray, size: tuple[int, int]) -> Image.Image:
    """An RGBA picture to lay over the image. It is clear where the evidence is ordinary."""
    values = at_size(grid, size)
    low = max(0.0, float(np.median(grid))) if grid.max() > 0 else float(np.median(grid))
    levels = ((values - low) / max(float(values.max()) - low, 1e-12)).clip(0, 1)
    stops, steps = np.linspace(0, 1, len(_HEAT)), np.linspace(0, 1, 256)
    colours = np.stack([np.interp(steps, stops, channel) for channel in _HEAT.T], 1)
    return Image.fromarray(colours.astype(np.uint8)[(255 * levels).astype(np.uint8)])


def overlay(pixels: np.ndarray, grid: np.ndarray) -> Image.Image:
    """An RGB image under its map."""
    layer = heat(grid, pixels.shape[:2])
    return Image.alpha_composite(Image.fromarray(pixels).convert("RGBA"), layer).convert("RGB")


def as_png(image: Image.Image) -> bytes:
    image.save(stream := io.BytesIO(), "PNG", compress_level=3)
    return stream.getvalue()
