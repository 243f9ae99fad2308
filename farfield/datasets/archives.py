"""Unpacking zip and tar archives, within limits and never outside their folder."""

import lzma
import re
import shutil
import tarfile
import unicodedata
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import IO

from farfield.core import portability
from farfield.core.errors import FarfieldError
from farfield.core.files import writing
from farfield.core.parallel import progress
from farfield.datasets.manifest import check_depth

MAX_UNPACKED_BYTES = 200 * 2**30
MAX_FILES = 5_000_000
Wanted = Callable[[PurePosixPath], bool]


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith((".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz"))


def unpack(archive: Path, folder: Path, wanted: Wanted) -> None:
    """Write the wanted regular files. Links and devices are never created."""
    unpack_format = _unpack_zip if archive.suffix.lower() == ".zip" else _unpack_tar
    try:
        unpack_format(archive, _Destination(folder), wanted)
    except (
        zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, RuntimeError,
        OSError, UnicodeDecodeError,
    ) as error:  # fmt: skip
        raise FarfieldError(f"{archive} can't be unpacked: {error}") from error


class _Destination:
    """Gives each of an archive's names a file of its own, whatever names the system allows."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._spellings: dict[str, list[str]] = {}

    def place_of(self, name: PurePosixPath) -> Path:
        *folders, file = map(portability.disk_name, name.parts)
        return self._folder.joinpath(*folders, portability.FILLER * self._twins(str(name)) + file)

    def _twins(self, name: str) -> int:
        """Count the earlier names that are this one to Windows or macOS, as `A.png` is `a.png`."""
        if portability.SYSTEM == "linux":
            return 0
        spellings = self._spellings.setdefault(unicodedata.normalize("NFC", name).casefold(), [])
        if name not in spellings:
            spellings.append(name)
        return spellings.index(name)


def _open_zip(archive: Path) -> zipfile.ZipFile:
    """macOS writes UTF-8 names without saying so. Windows writes the standard's cp437."""
    try:
        return zipfile.ZipFile(archive, metadata_encoding="utf-8")
    except UnicodeDecodeError:
        return zipfile.ZipFile(archive)


def _unpack_zip(archive: Path, folder: _Destination, wanted: Wanted) -> None:
    with _open_zip(archive) as opened:
        members = [member for member in opened.infolist() if not member.is_dir()]
        _check_limits(archive, sum(member.file_size for member in members), len(members))
        names = [_inside(archive, member.filename) for member in members]
        for member, name in progress(list(zip(members, names, strict=True)), "unpacking"):
            if wanted(name):
                _copy(opened.open(member), folder.place_of(name))


def _unpack_tar(archive: Path, folder: _Destination, wanted: Wanted) -> None:
    size = 0
    with tarfile.open(archive, "r|*") as opened:
        for count, member in enumerate(progress(opened, "unpacking"), 1):
            size += member.size
            _check_limits(archive, size, count)
            name = _inside(archive, member.name)
            if member.isfile() and wanted(name) and (stream := opened.extractfile(member)):
                _copy(stream, folder.place_of(name))


def _check_limits(archive: Path, size: int, count: int) -> None:
    if size > MAX_UNPACKED_BYTES or count > MAX_FILES:
        raise FarfieldError(
            f"{archive} unpacks to more than the limit of {MAX_UNPACKED_BYTES // 2**30} GiB "
            f"or {MAX_FILES:,} files"
        )


def _inside(archive: Path, name: str) -> PurePosixPath:
    path = PurePosixPath(name.replace("\\", "/"))
    if path.is_absolute() or re.match(r"[A-Za-z]:(/|$)", str(path)) or ".." in path.parts:
        raise FarfieldError(f"{archive} holds {name!r}, which would land outside its folder")
    check_depth(archive, path.parts[:-1])
    return path


def _copy(stream: IO[bytes], destination: Path) -> None:
    with stream, writing(destination):
        destination.parent.mkdir(parents=True, exist_ok=True)
        with destination.open("wb") as output:
            shutil.copyfileobj(stream, output)
