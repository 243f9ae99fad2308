"""Decoding many images into one uint8 array."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np

from farfield.core.errors import FarfieldError
from farfield.core.files import atomic
from farfield.core.parallel import spread
from farfield.datasets.decoding import Picture
from farfield.datasets.preprocessor import Preprocessor

_UNFITTED = Preprocessor(drops_bands=True)


def read_picture(picture: Picture, size: int, square: bool = True) -> np.ndarray:
    """One image by itself, as `Preprocessor.read` gives it or, unless `square`, `preview`."""
    return _UNFITTED.read(picture, size) if square else _UNFITTED.preview(picture, size)


def read_images(
    paths: Sequence[Path], size: int, preprocessor: Preprocessor = _UNFITTED
) -> tuple[np.ndarray, dict[Path, str]]:
    """The readable images, (n, size, size, 3), and the cause for each other one."""
    images, causes = [], {}
    for path in paths:
        try:
            images.append(preprocessor.read(path, size))
        except FarfieldError as error:
            causes[path] = str(error)
    return np.array(images, np.uint8).reshape(-1, size, size, 3), causes


def decode_to_file(
    paths: Sequence[Path], size: int, destination: Path, preprocessor: Preprocessor = _UNFITTED
) -> dict[Path, str]:
    """Write the readable images as one .npy array, a chunk at a time; return the others' causes."""
    step = max(16, min(512, 2**24 // (3 * size * size)))
    chunks = [paths[start : start + step] for start in range(0, len(paths), step)]
    unreadable: dict[Path, str] = {}
    read, count = partial(read_images, size=size, preprocessor=preprocessor), 0
    with atomic(destination) as partial_file, partial_file.open("wb") as stream:
        _write_header(stream, 0, size)
        for images, causes in spread(read, chunks, "decoding"):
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
