"""Opening an image file, or an image in memory, with the decoder that suits it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, JpegImagePlugin, PngImagePlugin, UnidentifiedImageError

from farfield.core.errors import FarfieldError
from farfield.datasets.dicom import read_dicom
from farfield.datasets.raster import MAX_JPEG_PIXELS, MAX_PIXELS, Raster, check_size, upright
from farfield.datasets.tiff import read_tiff

Picture = Path | Image.Image | np.ndarray
_TIFF_STARTS = b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"


@contextmanager
def opened(picture: Picture, first_page: bool = False) -> Iterator[Image.Image | Raster]:
    """A raster, or an 8-bit Pillow image of which only the header is read so far.

    A failure to decode it, also within the block, becomes a FarfieldError.
    """
    try:
        if isinstance(picture, np.ndarray):
            yield Raster.of_array(picture)
        elif isinstance(picture, Image.Image):
            yield _with_all_bits(picture)
        elif raster := _read_raster(picture, first_page):
            yield raster
        else:
            with _open_with_pillow(picture) as image:
                is_jpeg = image.format in ("JPEG", "MPO")
                check_size(*image.size, most=MAX_JPEG_PIXELS if is_jpeg else None)
                yield _with_all_bits(image, picture)
    except FarfieldError:
        raise
    except Exception as error:  # Decoders fail on damaged files with errors of every type.
        raise FarfieldError(_cause(error, picture)) from error


def orientation_of(image: Image.Image) -> int:
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # Broken EXIF fails in many ways, and none of them spoils the pixels.
        return 1


def _read_raster(path: Path, first_page: bool) -> Raster | None:
    with path.open("rb") as stream:
        start = stream.read(132)
    if start[128:] == b"DICM":
        return read_dicom(path)
    return read_tiff(path, first_page) if start.startswith(_TIFF_STARTS) else None


@cache
def _prepare_pillow() -> None:
    pillow_heif.register_heif_opener()
    # Pillow's own limit of 1 MB refuses colour profiles and notes that editors really write.
    PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, 2**25)


def _open_with_pillow(path: Path) -> Image.Image:
    _prepare_pillow()
    try:
        return Image.open(path)
    except Image.DecompressionBombError:
        with suppress(SyntaxError):  # A JPEG has a higher limit.
            return JpegImagePlugin.JpegImageFile(path)
        raise FarfieldError(f"more than the limit of {MAX_PIXELS:,} pixels") from None


def _with_all_bits(image: Image.Image, path: Path | None = None) -> Image.Image | Raster:
    if image.mode.startswith(("I", "F")):
        values = np.asarray(image)
    elif path and image.format == "PNG" and ";16" in str(getattr(image, "tile", "")):
        from imagecodecs import png_decode  # Pillow keeps only the high byte of 16-bit colours.

        values = png_decode(path.read_bytes())
    else:
        return image
    return Raster.of_array(upright(values, orientation_of(image)), values.shape[2:] in ((2,), (4,)))


def _cause(error: Exception, picture: Picture) -> str:
    if isinstance(error, MemoryError):
        return "too large for the free memory: shrink it"
    cause = getattr(error, "strerror", None) or " ".join(str(error).split())
    if isinstance(error, UnidentifiedImageError):
        cause = "not an image in a known format"
    elif not isinstance(error, OSError):
        cause = f"damaged, or of a kind that is not read ({cause})"
    if isinstance(picture, Path) and picture.suffix.lower() in (".heic", ".heif"):
        advice = f"a HEIC file that can't be decoded ({cause}): export it again, or as JPEG"
        return advice if picture.is_file() else cause
    return cause
