"""Whether a user's inputs are images or clips."""

import os
import tarfile
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path, PurePath
from typing import Any

import pandas as pd

from farfield.core.errors import FarfieldError
from farfield.datasets.archives import is_archive
from farfield.datasets.exports import is_export, open_table
from farfield.datasets.folders import walk
from farfield.datasets.listings import first_cells
from farfield.datasets.manifest import is_data, is_litter, name_key
from farfield.datasets.side_files import SIDE_FOLDER


def kind_of(given: Any) -> str:
    """Clips win a tie among the first files, since each may have a poster beside it."""
    paths = list(map(PurePath, islice(_names(given), 2000)))
    samples = [
        path
        for path in paths
        if not any(is_litter(f) or SIDE_FOLDER.fullmatch(name_key(f)) for f in path.parts[:-1])
    ]
    images, videos = (
        sum(is_data(PurePath(path.name), kind) for path in samples or paths)
        for kind in ("images", "videos")
    )
    return "videos" if videos >= max(1, images) else "images"


def _names(given: Any) -> Iterator[str]:
    if isinstance(given, pd.DataFrame):
        yield from map(str, given.get("path", []))
    elif isinstance(given, list | tuple | pd.Series):
        for item in islice(given, 2000):
            yield from _names(item)
    elif isinstance(given, str | os.PathLike):
        # The reader names any fault, once the kind is settled.
        with suppress(
            FarfieldError, OSError, ValueError, EOFError, zipfile.BadZipFile, tarfile.TarError
        ):
            yield from _names_in(Path(given).expanduser())


def _names_in(path: Path) -> Iterator[str]:
    if path.is_dir():
        yield from walk(path)
    elif path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            yield from archive.namelist()
    elif is_archive(path):
        with tarfile.open(path, "r|*") as packed:
            yield from (member.name for member in packed)
    elif path.suffix.lower() in (".csv", ".tsv", ".txt"):
        yield from first_cells(path, "path")
    elif is_export(path):
        yield from open_table(path).column(0)
    else:
        yield path.name
