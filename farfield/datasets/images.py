"""Decoding image files into uint8 arrays."""

import struct
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pillow_heif
from PIL import (
    ExifTags,
    Image,
    JpegImagePlugin,
    PngImagePlugin,
    TiffImagePlugin,
    UnidentifiedImageError,
)

from farfield.core.errors import FarfieldError
from farfield.core.files import atomic
from farfield.core.parallel import spread
from farfield.datasets.bit_depths import read_deep_image, to_eight_bits

MAX_PIXELS = 150_000_000
MAX_JPEG_PIXELS = 300_000_000
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def read_image(path: Path, size: int, square: bool = True) -> np.ndarray:
    """The upright RGB picture, resized to (size, size, 3) without cropping.

    Unless `square`, it keeps its shape, and is only shrunk to fit.
    """
    _prepare_pillow()
    try:
        with _open(path) as stored:
            is_jpeg = stored.format in ("JPEG", "MPO")
            limit = MAX_JPEG_PIXELS if is_jpeg else MAX_PIXELS
            if stored.width * stored.height > limit:
                raise FarfieldError(f"more than the limit of {limit:,} pixels")
            stored.draft(None, (2 * size, 2 * size))
            return fit_image(_with_all_bits(path, stored), size, square)
    except MemoryError as error:
        raise FarfieldError("too large for the free memory: shrink it") from error
    except Image.DecompressionBombError as error:
        raise FarfieldError(f"more than the limit of {MAX_PIXELS:,} pixels") from error
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError) as error:
        cause = getattr(error, "strerror", None) or " ".join(str(error).split())
        if isinstance(error, UnidentifiedImageError):
            cause = "not an image in a known format"
        if path.suffix.lower() in (".heic", ".heif") and path.is_file():
            cause = f"a HEIC file that can't be decoded ({cause}): export it again, or as JPEG"
        raise FarfieldError(cause) from error


def fit_image(image: Image.Image, size: int, square: bool = True) -> np.ndarray:
    """An opened picture as `read_image` gives it."""
    image.load()
    shrink = min(1, size / max(image.size))
    width, height = (size if square else max(1, round(side * shrink)) for side in image.size)
    fitted = _to_rgb(image).resize((width, height), Image.Resampling.BICUBIC)
    turn = _UPRIGHT.get(_orientation(image))
    return np.asarray(fitted if turn is None else fitted.transpose(turn))


@cache
def _prepare_pillow() -> None:
    pillow_heif.register_heif_opener()
    # Pillow's own limit of 1 MB refuses colour profiles and notes that editors really write.
    PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, 2**25)


def _open(path: Path) -> Image.Image:
    try:
        return Image.open(path)
    except Image.DecompressionBombError:
        with suppress(SyntaxError):  # A JPEG is decoded at a fraction of its size.
            return JpegImagePlugin.JpegImageFile(path)
        raise
    except UnidentifiedImageError:
        if pixels := _tiff_pixels(path):
            if pixels > MAX_PIXELS:
                raise Image.DecompressionBombError from None
            return read_deep_image(path)
        raise


def _tiff_pixels(path: Path) -> int:
    """The size of a TIFF whose sample type Pillow lacks; 0 for any other file."""
    with path.open("rb") as stream, suppress(SyntaxError, KeyError, struct.error):
        tags = TiffImagePlugin.ImageFileDirectory_v2(stream.read(8))
        stream.seek(tags.next)
        tags.load(stream)
        return tags[TiffImagePlugin.IMAGEWIDTH] * tags[TiffImagePlugin.IMAGELENGTH]
    return 0


def _with_all_bits(path: Path, image: Image.Image) -> Image.Image:
    """Pillow keeps only the high byte of 16-bit colours, which leaves a 12-bit scan black."""
    layouts = [str(tile.args) for tile in getattr(image, "tile", [])]
    deep = image.format in ("PNG", "TIFF") and any(";16" in layout for layout in layouts)
    if not deep or image.mode not in ("RGB", "RGBA"):
        return image
    whole = read_deep_image(path)
    if image.format == "PNG":  # OpenCV turns a TIFF upright itself.
        whole.getexif()[ExifTags.Base.Orientation] = _orientation(image)
    return whole


def _orientation(image: Image.Image) -> int:
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # Broken EXIF fails in many ways, and none of them spoils the pixels.
        return 1


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        image = Image.fromarray(to_eight_bits(np.asarray(image)))
    if image.has_transparency_data:
        # Dark strokes on transparency would vanish on black.
        paper = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(paper, image.convert("RGBA"))
    return image.convert("RGB")


def read_picture(
    picture: Path | Image.Image | np.ndarray, size: int, square: bool = True
) -> np.ndarray:
    """As `read_image`, for a file or for an image in memory."""
    if isinstance(picture, Path):
        return read_image(picture, size, square)
    image = Image.fromarray(picture) if isinstance(picture, np.ndarray) else picture
    return fit_image(image, size, square)


def read_pictures(pictures: Sequence[Any], size: int) -> tuple[np.ndarray, dict[int, str]]:
    """The readable images, (n, size, size, 3), and the cause for each other one, by its place."""
    images, causes = [], {}
    for place, picture in enumerate(pictures):
        try:
            images.append(read_picture(picture, size))
        except FarfieldError as error:
            causes[place] = str(error)
    return np.array(images, np.uint8).reshape(-1, size, size, 3), causes


def read_images(paths: Sequence[Path], size: int) -> tuple[np.ndarray, dict[Path, str]]:
    """As `read_pictures`, with the causes by path."""
    images, causes = read_pictures(paths, size)
    return images, {paths[place]: cause for place, cause in causes.items()}


def decode_to_file(paths: Sequence[Path], size: int, destination: Path) -> dict[Path, str]:
    """Write the readable images as one .npy array, a chunk at a time; return the others' causes."""
    step = max(16, min(512, 2**24 // (3 * size * size)))
    chunks = [paths[start : start + step] for start in range(0, len(paths), step)]
    unreadable: dict[Path, str] = {}
    count = 0
    with atomic(destination) as partial_file, partial_file.open("wb") as stream:
        _write_header(stream, 0, size)
        for images, causes in spread(partial(read_images, size=size), chunks, "decoding"):
            stream.write(images.tobytes())
            unreadable |= causes
            count += len(images)
        # NumPy pads the header so that the first axis can grow in place.
        stream.seek(0)
        _write_header(stream, count, size)
    return unreadable


def _write_header(stream: BinaryIO, count: int, size: int) -> None:
    header = {"descr": "|u1", "fortran_order": False, "shape": (count, size, size, 3)}
    np.lib.format.write_array_header_1_0(stream, header)
