"""TIFF files, with all their bands and pages."""

import logging
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from farfield.core.errors import FarfieldError
from farfield.datasets.raster import MAX_BANDS, Raster, check_size, is_alpha, opacity, upright

log = logging.getLogger(__name__)
_GREY = PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE
_ALPHA = EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA


def read_tiff(path: Path, first_page: bool = False) -> Raster | None:
    """None for a colour space such as CMYK or Lab, which Pillow converts."""
    with tifffile.TiffFile(path) as file:
        stacks = [file.pages.first] if first_page else _full_size_stacks(file)
        page = stacks[0].keyframe
        is_colour = page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.PALETTE) or (
            page.photometric == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.JPEG
        )
        height, width = page.imagelength, page.imagewidth
        check_size(height, width, sum(stack.size for stack in stacks) // (height * width))
        if not is_colour and page.photometric not in _GREY:
            return None
        if page.dtype is None or page.dtype.kind not in "buif":
            raise FarfieldError(f"a TIFF of the sample type {page.dtype}, which is not read")
        orientation = page.tags.valueof("Orientation", 1)
        pages = [
            _bands_and_alpha(upright(values, orientation), stack.keyframe)
            for stack in stacks
            for values in _pages(stack)
        ]
        declared = page.tags.valueof("GDAL_NODATA")
    values = np.concatenate([bands for bands, _ in pages], axis=2)
    no_data = float(declared.replace(",", ".")) if declared else None
    white = {"u": 2 ** max(8, page.bitspersample) - 1, "i": -1, "f": 1}[values.dtype.kind]
    inverted_from = white if page.photometric == PHOTOMETRIC.MINISWHITE else None
    return Raster(values, is_colour, len(pages), pages[0][1], no_data, inverted_from)


def _full_size_stacks(file: tifffile.TiffFile) -> list[Any]:
    """The series of pages that hold data: no thumbnails, masks or levels of a pyramid."""

    def size(stack: Any) -> tuple[int, int]:
        return stack.keyframe.imagelength, stack.keyframe.imagewidth

    # Finding the series reads every page's header. Each band may have a pyramid of its own.
    if next(islice(file.pages, 8 * MAX_BANDS, None), None) is not None:
        check_size(1, 1, 8 * MAX_BANDS)
    stacks = [stack for stack in file.series if not stack.keyframe.is_mask]
    if not stacks:
        raise FarfieldError("a damaged TIFF, with no page")
    longest = max(max(size(stack)) for stack in stacks)
    large = [stack for stack in stacks if 2 * max(size(stack)) > longest]
    if any(size(stack) != size(large[0]) and not stack.keyframe.is_reduced for stack in large):
        log.warning("%s: pages of another size than the first are left out", file.filename)
    return [stack for stack in large if size(stack) == size(large[0])]


def _pages(stack: Any) -> np.ndarray:
    """(pages, height, width, samples), whatever the order of the stored axes."""
    values, axes = stack.asarray(maxworkers=1), stack.axes
    if "Y" not in axes or "X" not in axes:
        return values.reshape(-1, *stack.keyframe.shaped[2:])
    last = [axes.index(axis) for axis in "YXS" if axis in axes]
    values = np.moveaxis(values, last, range(-len(last), 0))
    values = values if "S" in axes else values[..., None]
    return values.reshape(-1, *values.shape[-3:])


def _bands_and_alpha(values: np.ndarray, page: Any) -> tuple[np.ndarray, np.ndarray | None]:
    extras = tuple(page.extrasamples)
    if page.photometric == PHOTOMETRIC.PALETTE:
        colours = page.colormap.T >> (8 if page.colormap.max() > 255 else 0)
        values = np.dstack([colours.astype(np.uint8)[values[..., 0].astype(int)], values[..., 1:]])
    elif page.bitspersample < 8:
        values = values.astype(np.uint8) * (255 // (2**page.bitspersample - 1))
    if not extras and page.photometric == PHOTOMETRIC.RGB and values.shape[2] == 4:
        extras = (EXTRASAMPLE.UNASSALPHA,)  # OpenCV does not declare its alpha.
    place = next((n - len(extras) for n, extra in enumerate(extras) if extra in _ALPHA), None)
    if place is None or not is_alpha(values[..., place]):
        return values, None
    values, alpha = np.delete(values, place, axis=2), opacity(values[..., place])
    if extras[place] == EXTRASAMPLE.ASSOCALPHA:  # The colours were multiplied by the opacity.
        whole = values * (255 / alpha.clip(1))[..., None]
        most = np.inf if values.dtype.kind == "f" else np.iinfo(values.dtype).max
        values = whole.clip(max=most).astype(values.dtype)
    return values, alpha
