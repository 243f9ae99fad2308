"""Whether a file whose bytes have changed still shows the picture that was labeled.

Each label keeps a tiny thumbnail. Saving a picture again changes that far less than another
picture would.
"""

import base64
import re
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image

from farfield.core.errors import FarfieldError
from farfield.datasets.images import read_picture
from farfield.datasets.inputs import Inputs
from farfield.datasets.manifest import SUFFIXES
from farfield.datasets.samples import Sample, content_id
from farfield.shallow.neighbours import at_most

_GREY_SIDE, _COLOUR_SIDE, _DECODED_SIDE = 12, 2, 96
_LENGTH = (_GREY_SIDE**2 + 3 * _COLOUR_SIDE**2) * 4 // 3  # in base 64
_MOST_LEVELS = 12  # of 255, by which strong compression moves one pixel of a thumbnail
_MOST_RIVALS = 100
_FINGERPRINT = re.compile(rf"s([0-9a-f]{{16}})(?::([\w-]{{{_LENGTH}}}))?", re.ASCII)


def thumbnail_of(sample: Sample) -> str:
    """As text. It is empty for a sample in memory, and for a file that can't be read."""
    return _of_file(sample.file, sample.sha256) if sample.file and sample.sha256 else ""


@lru_cache(2**14)
def _of_file(file: Path, sha256: str) -> str:
    try:
        if file.suffix.lower() in SUFFIXES["videos"]:
            from farfield.video.decoding import frames_at  # Images need no video code.

            pixels = np.hstack(list(frames_at(file, np.arange(0, 30, 10))))
        else:
            pixels = read_picture(file, _DECODED_SIDE)
    except (FarfieldError, ValueError):
        return ""
    image = Image.fromarray(pixels)
    grey = image.convert("L").resize((_GREY_SIDE,) * 2, Image.Resampling.BOX)
    colour = image.resize((_COLOUR_SIDE,) * 2, Image.Resampling.BOX)
    return base64.urlsafe_b64encode(grey.tobytes() + colour.tobytes()).decode()


def _distance(first: str, second: str) -> float:
    if not len(first) == len(second) == _LENGTH:
        return np.inf
    a, b = (np.frombuffer(base64.urlsafe_b64decode(each), np.uint8) for each in (first, second))
    return float(np.abs(a.astype(int) - b).max())


def still_shows(target: Inputs, row: int, thumbnail: str) -> bool:
    """Whether this row's file shows the picture that had this thumbnail.

    A fixed camera's pictures are all alike. So, as in Lowe's ratio test, the file must also be
    twice as near to the thumbnail as the target's other files are.
    """
    distance = _distance(thumbnail, thumbnail_of(target.sample(row)))
    if distance == 0 or distance > _MOST_LEVELS:
        return distance == 0
    rivals = map(target.sample, at_most(np.arange(len(target)), _MOST_RIVALS))
    return all(
        _distance(thumbnail, thumbnail_of(rival)) > 2 * distance
        for rival in rivals
        if rival.sha256 != target.keys[row]
    )


def fingerprint_of(sha256: str, thumbnail: str) -> str:
    """The cell by which a table's row finds its sample. The letter keeps it from being a number."""
    return f"s{content_id(sha256)}:{thumbnail}".rstrip(":") if sha256 else ""


def read_fingerprint(cell: str) -> tuple[str, str]:
    """The start of the hash, and the thumbnail. Both are empty if the cell holds other text."""
    found = _FINGERPRINT.fullmatch(cell)
    return (found[1], found[2] or "") if found else ("", "")
