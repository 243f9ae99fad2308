"""Decoding image files into uint8 arrays."""

import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from pipeline.core.errors import FarfieldError
from pipeline.core.files import atomic
from pipeline.core.parallel import spread

MAX_PIXELS = 150_000_000
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def read_image(path: Path, size: int) -> np.ndarray:
    """The upright RGB picture, resized to (size, size, 3) without cropping."""
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as stored:
            if stored.width * stored.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            stored.draft(None, (2 * size, 2 * size))
            stored.load()
            image = _to_rgb(stored).resize((size, size), Image.Resampling.BICUBIC)
            turn = _UPRIGHT.get(_orientation(stored))
    except Image.DecompressionBombError as error:
        raise FarfieldError(f"more than the limit of {MAX_PIXELS:,} pixels") from error
    except UnidentifiedImageError as error:
        raise FarfieldError("not an image in a known format") from error
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        raise FarfieldError(getattr(error, "strerror", None) or str(error)) from error
    return np.asarray(image if turn is None else image.transpose(turn))


def _orientation(image: Image.Image) -> int:
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # Broken EXIF fails in many ways, and none of them spoils the pixels.
        return 1


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        # Pillow would clip these to 255. Floats run to 1 and integers to 65535.
        values = np.asarray(image, dtype=np.float32)
        white = max(1.0 if image.mode == "F" else 65535.0, float(values.max()))
        image = Image.fromarray((values.clip(0) * (255 / white)).round().astype(np.uint8))
    if image.has_transparency_data:
        # Dark strokes on transparency would vanish on black.
        paper = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(paper, image.convert("RGBA"))
    return image.convert("RGB")


def read_images(paths: Sequence[Path], size: int) -> tuple[np.ndarray, dict[Path, str]]:
    """The readable images, (n, size, size, 3), and the cause for each of the others."""
    images, causes = [], {}
    for path in paths:
        try:
            images.append(read_image(path, size))
        except FarfieldError as error:
            causes[path] = str(error)
    return np.array(images, np.uint8).reshape(-1, size, size, 3), causes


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
