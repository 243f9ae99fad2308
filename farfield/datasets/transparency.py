"""Laying a transparent image on a background against which it shows."""

import numpy as np
from PIL import Image

_GREYS = 255, 0, 128, 192, 64  # in the order of preference
_LEAST_CONTRAST, _MOST_HIDDEN = 32, 0.1


def flattened(image: Image.Image, always_white: bool = False) -> Image.Image:
    """The image as RGB: on white, or on another grey if white would hide its outline."""
    if image.has_transparency_data:
        image = image.convert("RGBA")
        is_opaque = image.getchannel("A").getextrema()[0] == 255
        grey = 255 if always_white or is_opaque else _background(np.asarray(image))
        image = Image.alpha_composite(Image.new("RGBA", image.size, (grey,) * 3), image)
    return image if image.mode == "RGB" else image.convert("RGB")


def _background(pixels: np.ndarray) -> int:
    alpha = np.pad(pixels[..., 3], 1, "edge")
    around = np.minimum.reduce(
        [alpha[2:, 1:-1], alpha[:-2, 1:-1], alpha[1:-1, 2:], alpha[1:-1, :-2]]
    )
    outline = pixels[pixels[..., 3] > around].astype(int)
    colours, weights = outline[:, :3], outline[:, 3] / max(1, outline[:, 3].sum())
    hidden = [weights[np.abs(colours - grey).max(1) < _LEAST_CONTRAST].sum() for grey in _GREYS]
    return _GREYS[int(np.argmin(np.maximum(hidden, _MOST_HIDDEN)))]
