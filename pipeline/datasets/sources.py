"""From what `images`, `videos` or `features` names to files on disk and their manifest."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd

from pipeline.core.errors import FarfieldError
from pipeline.core.files import atomic_folder, file_digest, fingerprint
from pipeline.datasets.archives import is_archive, unpack
from pipeline.datasets.digits import render_digits
from pipeline.datasets.downloads import download_folder
from pipeline.datasets.folders import find_files, list_folder
from pipeline.datasets.listings import list_lists, list_table
from pipeline.datasets.manifest import SUFFIXES, Entry, is_data, make_manifest
from pipeline.datasets.moving_digits import render_moving_digits
from pipeline.datasets.public import PUBLIC

GENERATED: dict[str, dict[str, Callable[[Path], None]]] = {
    "images": {"digits": render_digits},
    "videos": {"moving_digits": render_moving_digits},
    "features": {},
}


@dataclass(frozen=True)
class Source:
    root: Path  # what the entries' paths are relative to
    entries: list[Entry]
    inputs: list[Path]  # the user's own files and folders, whose change must be noticed

    def manifest(self) -> pd.DataFrame:
        return make_manifest(self.root, self.entries)


def locate(name: str, kind: str, project: Path, cache: Path) -> tuple[Path, list[Path]]:
    """The folder or table that `name` stands for, unpacked if need be, and the user's inputs."""
    if name in GENERATED[kind]:
        code = fingerprint(Path(__file__).parent)
        return _kept(cache / f"{name}-{code}", GENERATED[kind][name]), []
    if name in PUBLIC[kind]:
        downloads = download_folder(name)
        return _kept(downloads / "files", partial(PUBLIC[kind][name], downloads)), []
    path = project / Path(name).expanduser()
    if not path.exists():
        known = ", ".join([*GENERATED[kind], *PUBLIC[kind], "none"])
        raise FarfieldError(f"{kind}: {name!r} is not a path that exists, nor one of {known}")
    if path.is_file() and is_archive(path):
        fill = partial(unpack, path, wanted=partial(is_data, kind=kind))
        return _kept(cache / f"{kind}-{file_digest(path)[:32]}", fill), [path]
    return path, [path]


def _kept(folder: Path, fill: Callable[[Path], None]) -> Path:
    if not folder.exists():
        with atomic_folder(folder) as partial_folder:
            fill(partial_folder)
    return folder


def open_source(name: str, kind: str, project: Path, cache: Path) -> Source:
    """List the images or videos that `name` stands for. The user's files are only read."""
    path, inputs = locate(name, kind, project, cache)
    if path.is_file():
        if path.suffix.lower() not in (".csv", ".tsv", ".txt"):
            raise FarfieldError(f"{kind}: {name} is not a folder, zip, tar, CSV, TSV or .txt list")
        return _listed(path.parent, [path], _read_listing(path))
    if files := find_files(path, kind):
        return Source(path, list_folder(Path(name), files), inputs)
    if lists := sorted(path.glob("*.txt")):
        return _listed(path, lists, list_lists(lists))
    raise FarfieldError(f"{kind}: {name} holds no {', '.join(sorted(SUFFIXES[kind]))} files")


def _read_listing(path: Path) -> list[Entry]:
    # Spreadsheets save tab-separated tables as .txt too; a list's first line has a path in it.
    with path.open("rb") as stream:
        is_list = (
            path.suffix.lower() == ".txt" and b"domain" not in stream.readline().lower().split()
        )
    entries = list_lists([path]) if is_list else list_table(path)
    if not entries:
        raise FarfieldError(f"{path} lists no files")
    return entries


def _listed(folder: Path, listings: list[Path], entries: list[Entry]) -> Source:
    """Paths start at the listing's folder or, as lists kept in a subfolder do, one above."""
    folder = folder.resolve()
    root = max(
        (folder, folder.parent),
        key=lambda base: sum((base / path).exists() for path, _, _ in entries[:100]),
    )
    return Source(root, entries, listings + [root / path for path, _, _ in sorted(set(entries))])
