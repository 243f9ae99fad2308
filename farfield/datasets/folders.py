"""Reading a `<domain>/<class>/` folder."""

import logging
import os
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path, PurePath

from farfield.core.errors import FarfieldError, some_of
from farfield.core.portability import original_name
from farfield.datasets.layouts import read_domains
from farfield.datasets.manifest import SUFFIXES, Entry, check_depth, is_litter
from farfield.datasets.side_files import without_side_files

log = logging.getLogger(__name__)
_SIDECARS = {
    *("", ".txt", ".md", ".json", ".xml", ".xmp", ".yaml", ".yml", ".csv", ".tsv", ".db", ".ini"),
    *(".dvc", ".lock", ".aae", ".thm", ".srt", ".vtt", ".html", ".py", ".xlsx", ".log"),
    *(".jsonl", ".safetensors"),
}


def walk(root: Path) -> Iterator[str]:
    """The files below `root`, relative to it. Links are followed, but not in circles."""

    def refuse(error: OSError) -> None:
        raise FarfieldError(f"{error.filename}: {error.strerror}")

    trails = {str(root): {os.path.realpath(root)}}
    for here, folders, files in os.walk(root, onerror=refuse, followlinks=True):
        trail, kept = trails.pop(here), []
        for folder in folders:
            real = os.path.realpath(place := os.path.join(here, folder))
            circles = any(f"{seen}{os.sep}".startswith(f"{real}{os.sep}") for seen in trail)
            if not is_litter(folder) and not circles:
                kept.append(folder)
                trails[place] = trail | {real}
        folders[:], inside = kept, os.path.relpath(here, root)
        check_depth(root, PurePath(inside).parts)
        yield from (os.path.join(inside, file) for file in files if not is_litter(file))


def find_files(root: Path, kind: str, known: Collection[str] = ()) -> list[PurePath]:
    """The images or clips below `root`, relative to it. `known` are class names."""
    found, others = [], []
    for file in walk(root):
        if os.path.splitext(file)[1].lower() in SUFFIXES[kind]:
            found.append(PurePath(file))
        elif os.path.exists(root / file):
            others.append(os.path.basename(file))
        else:
            log.warning("left out, since it links to nothing: %s", printable(root / file))
    warn_of_other_types(others, kind)
    return without_side_files(root, sorted(found, key=lambda file: file.parts), known)


def warn_of_other_types(names: Iterable[str], kind: str) -> None:
    """Name the files that are left out for their type, apart from notes and metadata."""
    lost = [printable(name) for name in names if PurePath(name).suffix.lower() not in _SIDECARS]
    if lost:
        log.warning("left out, since their type is not read as %s: %s", kind, some_of(lost, 3))


def as_stored(root: Path, name: str) -> str:
    """A path with its accents in the form that the disk has. macOS writes them apart."""
    forms = name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)
    return next((form for form in forms if os.path.exists(root / form)), name)


def printable(path: object) -> str:
    """A path as text, with any bytes that are not UTF-8 shown as \\xNN."""
    return os.fsencode(str(path)).decode(errors="backslashreplace")


def list_folder(root: Path, files: list[PurePath]) -> list[Entry]:
    """A file directly in a domain's folder has no class. Folders below a class don't count."""
    if odd := [printable(file) for file in files if printable(file) != str(file)]:
        raise FarfieldError(f"{root} has file names that are not UTF-8: rename {some_of(odd, 3)}")
    places = read_domains(file.parts[:-1] for file in files)
    places = {key: (original_name(d), original_name(c)) for key, (d, c) in places.items()}
    entries = [(f.as_posix(), *places[f.parts[:-1]]) for f in files if f.parts[:-1] in places]
    if not entries:
        raise FarfieldError(f"{root} has no <domain>/<class>/ folders")
    if strays := [file.as_posix() for file in files if file.parts[:-1] not in places]:
        log.warning("left out, since they are in no domain's folder: %s", some_of(strays))
    return entries
