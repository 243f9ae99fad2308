"""Folders that are made once and kept: unpacked archives, and generated or downloaded data."""

from collections.abc import Callable
from functools import partial
from pathlib import Path, PurePosixPath

from farfield.core.files import atomic_folder, file_digest, write_text
from farfield.datasets.archives import unpack
from farfield.datasets.folders import warn_of_other_types
from farfield.datasets.manifest import is_data, is_litter


def unpacked(archive: Path, kind: str, cache: Path) -> Path:
    """The folder in `cache` that holds the archive's images, videos or features."""
    return kept_folder(
        cache / f"{kind}-{file_digest(archive)[:32]}", partial(_unpack_data, archive, kind)
    )


def _unpack_data(archive: Path, kind: str, folder: Path) -> None:
    others = []

    def wanted(name: PurePosixPath) -> bool:
        if not is_data(name, kind) and not any(map(is_litter, name.parts)):
            others.append(name.name)
        return is_data(name, kind)

    unpack(archive, folder, wanted)
    warn_of_other_types(others, kind)


def kept_folder(folder: Path, fill: Callable[[Path], None]) -> Path:
    """Fill the folder once, and again if one of its files has been lost or changed."""
    seal = folder.with_name(f"{folder.name}.seal")
    if not folder.exists() or (seal.exists() and not _sealed(seal) <= _contents(folder)):
        with atomic_folder(folder) as partial_folder:
            fill(partial_folder)
        write_text(seal, "\n".join(sorted(_contents(folder))))
    return folder


def _sealed(seal: Path) -> set[str]:
    return set(seal.read_text("utf-8", "replace").splitlines())


def _contents(folder: Path) -> set[str]:
    states = ((file, file.stat()) for file in folder.rglob("*") if file.is_file())
    return {f"{file.name!a} {state.st_size} {state.st_mtime_ns}" for file, state in states}
