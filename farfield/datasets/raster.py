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
    def of_array(cls, values: np.ndarray, has_alpha: bool | None = None) -> "Raster":
        """Three or four bands are colours. Unless `has_alpha` says, the fourth may be opacity."""
        values = np.atleast_3d(values.astype(np.uint8) * 255 if values.dtype == bool else values)
        check_size(*values.shape)
        bands, last = values.shape[2], values[..., -1]
        if has_alpha or (has_alpha is None and bands == 4 and is_alpha(last)):
            return cls(values[..., :-1], bands == 4, alpha=opacity(last))
        return cls(values, bands in (3, 4))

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


def is_alpha(band: np.ndarray) -> bool:
    """Many programs call any fourth band alpha. A deep one that is hardly ever opaque is data."""
    opaque = _opaque(band)
    is_often_opaque = 50 * np.count_nonzero(band == opaque) >= np.count_nonzero(band)
    return bool(band.dtype == np.uint8 or (band.max() == opaque and is_often_opaque))


def opacity(alpha: np.ndarray) -> np.ndarray:
    return (alpha * np.float32(255 / _opaque(alpha))).clip(0, 255).round().astype(np.uint8)


def _opaque(alpha: np.ndarray) -> int:
    return 1 if alpha.dtype.kind == "f" else np.iinfo(alpha.dtype).max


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
