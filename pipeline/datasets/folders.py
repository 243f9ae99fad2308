"""Reading a `<domain>/<class>/` folder."""

import logging
import os
from collections import Counter
from pathlib import Path, PurePath

from pipeline.core.errors import FarfieldError, some_of
from pipeline.datasets.manifest import NO_CLASS, Entry, is_data, is_litter

log = logging.getLogger(__name__)


def find_files(root: Path, kind: str) -> list[PurePath]:
    """Data files below `root`, relative to it. Links are followed, but not in circles."""

    def refuse(error: OSError) -> None:
        raise FarfieldError(f"{error.filename}: {error.strerror}")

    found: list[PurePath] = []
    for name, folders, files in os.walk(root, onerror=refuse, followlinks=True):
        here = Path(name)
        real = here.resolve()
        folders[:] = [
            folder
            for folder in folders
            if not is_litter(folder) and not real.is_relative_to((here / folder).resolve())
        ]
        inside = here.relative_to(root)
        found += [inside / file for file in files if is_data(PurePath(file), kind)]
    return sorted(found)


def _wrapper_depth(files: list[PurePath]) -> int:
    """How many lone folders stand above the domains."""
    depth = 0
    while True:
        below = [file.parts[depth:-1] for file in files if len(file.parts) > depth + 1]
        levels = Counter(map(len, below))
        if len({parts[0] for parts in below}) != 1 or max(levels) < 3:
            return depth
        depth += 1


def list_folder(root: Path, files: list[PurePath]) -> list[Entry]:
    """A file directly in a domain's folder has no class. Folders below a class don't count."""
    depth = _wrapper_depth(files)
    entries, strays = [], []
    for file in files:
        folders = list(file.parts[depth:-1])
        if not folders:
            strays.append(file.as_posix())
            continue
        if len(folders) > 2 and folders[1].casefold() == "images":  # Office-31's extra level
            del folders[1]
        entries.append((file.as_posix(), folders[0], folders[1] if folders[1:] else NO_CLASS))
    if not entries:
        raise FarfieldError(f"{root} has no <domain>/<class>/ folders")
    if strays:
        log.warning("left out, since they are in no domain's folder: %s", some_of(strays))
    return entries
