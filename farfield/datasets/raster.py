"""An image's values as its file holds them, and the limits on their number."""

from dataclasses import dataclass

import numpy as np

from farfield.core.errors import FarfieldError

MAX_PIXELS = 150_000_000
MAX_JPEG_PIXELS = 300_000_000  # A JPEG is decoded at a fraction of its size.
MAX_BANDS = 64  # The bands of all pages count.
_USUAL_NO_DATA = (-9999, -32768)  # Maps and scanners often write these without declaring them.


@dataclass(frozen=True)
class Raster:
    """An upright image that is more than 8-bit grey or colour, or may be."""

    values: np.ndarray  # (height, width, bands), with the bands of one page after another
    is_colour: bool = False  # whether the first three bands are red, green and blue
    pages: int = 1
    alpha: np.ndarray | None = None  # uint8 (height, width)
    no_data: float | None = None
    inverted_from: float | None = None  # If low values are white, the picture is this minus them.

    @classmethod
    def of_array(cls, values: np.ndarray, may_have_alpha: bool = True) -> "Raster":
        """Three or four bands are taken for colours, and the last of two or four may be alpha."""
        values = np.atleast_3d(values.astype(np.uint8) * 255 if values.dtype == bool else values)
        check_size(*values.shape)
        bands = values.shape[2]
        alpha = as_alpha(values[..., -1]) if may_have_alpha and bands in (2, 4) else None
        return cls(values if alpha is None else values[..., :-1], bands in (3, 4), alpha=alpha)

    @property
    def bands(self) -> int:
        return self.values.shape[2]

    def band(self, number: int) -> np.ndarray:
        """One band as floats in which higher is brighter, with NaN where nothing was measured."""
        stored = self.values[..., number]
        values = stored.astype(np.result_type(stored.dtype, np.float32))
        missing = ~(np.abs(values) < 1e38)
        if self.no_data is not None:
            missing |= values == self.no_data
        marked = np.isin(values, _USUAL_NO_DATA)
        if marked.any() and not (values[~missing & ~marked] <= -5000).any():
            missing |= marked
        values[missing] = np.nan
        return values if self.inverted_from is None else self.inverted_from - values


def as_alpha(band: np.ndarray) -> np.ndarray | None:
    """The band as uint8 opacity, or None if it is data.

    Many programs call any fourth band alpha. A deep one that is nowhere opaque is not.
    """
    if band.dtype == np.uint8:
        return band
    opaque = 1 if band.dtype.kind == "f" else np.iinfo(band.dtype).max
    return (band / opaque * 255).clip(0).round().astype(np.uint8) if band.max() == opaque else None


def check_size(height: int, width: int, bands: int = 1, most: int | None = None) -> None:
    """Refuse an image past the limits. Decoders call it with the header's numbers."""
    if bands > MAX_BANDS:
        raise FarfieldError(f"more than the limit of {MAX_BANDS} bands or pages")
    most = (most or MAX_PIXELS) * 4 // max(4, bands)
    if height * width > most:
        raise FarfieldError(f"more than the limit of {most:,} pixels")


def upright(values: np.ndarray, orientation: int) -> np.ndarray:
    """Undo an EXIF or TIFF orientation, which is a number from 1 to 8."""
    values = values.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else values
    values = values[:, ::-1] if orientation in (2, 3, 6, 7) else values
    return values[::-1] if orientation in (3, 4, 7, 8) else values
