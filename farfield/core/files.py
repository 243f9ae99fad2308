"""Atomic writes and content hashes."""

import errno
import hashlib
import json
import os
import re
import shutil
import tempfile
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import platformdirs
import psutil

from farfield.core.errors import FarfieldError
from farfield.core.portability import on_windows

_NO_ROOM = "free some space, or choose a place on another disk"
_NOT_ALLOWED = "close it in any other program, or choose a place that you may write to"
# For the errors that only writing raises.
_REMEDIES: dict[int | None, str] = {
    errno.ENOSPC: _NO_ROOM,
    errno.EDQUOT: _NO_ROOM,
    errno.EFBIG: "choose a disk that allows larger files, or raise the limit on their size",
    errno.EROFS: "choose a place that you may write to",
}
_TOO_LONG = "Windows limits a path to 260 characters, so choose a shorter one, or enable long paths"
_LONGEST_ON_WINDOWS = 247  # for a folder, which must leave room for a short file name
_PAUSES = (0.01, 0.03, 0.1, 0.3, 1.0)  # seconds
_PARTIAL = re.compile(r"\.partial-[0-9a-f]{8}-[0-9a-f]{8}-")


class WriteError(FarfieldError, OSError):
    """A file could not be written. The message names it, and the remedy."""


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Name `path` and a remedy if writing there fails. A failure to read another file passes."""
    try:
        yield
    except WriteError:
        raise
    except OSError as error:
        failed = _final_name(Path(os.fsdecode(error.filename))) if error.filename else None
        path = _final_name(path)
        is_own = failed and (failed.is_relative_to(path) or path.is_relative_to(failed))
        if error.errno not in _REMEDIES and not is_own:
            raise
        raise WriteError(f"{path} can't be written ({error.strerror}): {_remedy(error)}") from error


def _remedy(error: OSError) -> str:
    if error.errno in _REMEDIES:
        return _REMEDIES[error.errno]
    if isinstance(error, PermissionError):
        return _NOT_ALLOWED
    is_too_long = on_windows() and len(os.path.abspath(error.filename)) > _LONGEST_ON_WINDOWS
    return _TOO_LONG if is_too_long else "choose another path"


def make_folder(folder: Path) -> None:
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)


def _final_name(path: Path) -> Path:
    """The path once its temporary names are replaced. The files of `together` move up."""
    parts = (part for part in path.parts if not re.fullmatch(f"{_PARTIAL.pattern}~.*", part))
    return Path(*(_PARTIAL.sub("", part) for part in parts))


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary name for a file or folder, which becomes `path` only on success.

    Close and unmap all that is in it before the block ends: Windows renames nothing that is in use.
    """
    partial, old = _partial_name(path), _partial_name(path)
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            if path.is_dir() and not partial.is_dir():
                raise FarfieldError(f"{path} is a folder: name a file")
            if path.is_dir():
                _move(path, old)  # Deleting it could fail half way, at a file that is in use.
            _move(partial, path)
        finally:
            if os.path.lexists(old) and not path.exists():
                _move(old, path)
            _discard(partial, old)


def _move(source: Path, destination: Path) -> None:
    """On Windows, a virus scanner or another reader may hold either of them for a moment."""
    for pause in _PAUSES if on_windows() else ():
        with suppress(PermissionError):
            return os.replace(source, destination)
        time.sleep(pause)
    os.replace(source, destination)


def _discard(*partials: Path) -> None:
    """A failure here must not hide how the write ended. `remove_partials` takes what stays."""
    for path in partials:
        with suppress(OSError):
            remove(path)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    with atomic(path) as partial:
        partial.mkdir()
        yield partial


@contextmanager
def together(folder: Path) -> Iterator[Path]:
    """Yield a folder to write files in. They then replace those in `folder`: all, or none."""
    remove_partials(folder)
    new, old = _partial_name(folder / "~new"), _partial_name(folder / "~old")
    moved: list[str] = []
    try:
        with writing(folder):
            new.mkdir(parents=True)
            old.mkdir()
            yield new
            # The largest goes last, and so needs no copy to go back to.
            names = [file.name for file in sorted(new.iterdir(), key=os.path.getsize)]
            for name in names[:-1]:
                if (folder / name).is_file():
                    shutil.copy2(folder / name, old / name)
        for name in names:
            try:
                _move(new / name, folder / name)
            except OSError as error:
                raise FarfieldError(
                    f"{folder / name} can't be replaced ({error.strerror or error}), so {folder} "
                    "is as it was. If the file is open in another program, close it and run again"
                ) from error
            moved.append(name)
    except BaseException:
        for name in moved:
            _move(old / name, folder / name) if (old / name).exists() else remove(folder / name)
        raise
    finally:
        _discard(new, old)


def _partial_name(path: Path) -> Path:
    return path.with_name(f".partial-{os.getpid():08x}-{uuid.uuid4().hex[:8]}-{path.name}")


def remove(path: Path) -> None:
    """Delete a file, a folder or a link, but never what a link points to."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def remove_partials(folder: Path) -> None:
    """Delete what killed processes left half written in this folder."""
    for path in folder.glob(".partial-*"):
        named = re.match(r"\.partial-([0-9a-f]{8})-", path.name)
        if named and int(named[1], 16) not in psutil.pids():
            _discard(path)


def keep_copy(folder: Path, key: str, kept: Path) -> None:
    """Put a copy of a folder of results in a cache, in place of any earlier one."""
    with atomic(kept) as partial:
        shutil.copytree(folder, partial / "files")
        (partial / "seal").write_text(fingerprint(key, folder), "utf-8")


def copy_kept(kept: Path, key: str, folder: Path) -> bool:
    """Copy back what `keep_copy` kept under this key. False if it is missing, other or damaged."""
    with suppress(OSError, ValueError):
        shutil.copytree(kept / "files", folder)
        if (kept / "seal").read_text("utf-8") == fingerprint(key, folder):
            return True
    remove(folder)
    return False


def user_cache() -> Path:
    """Where work is kept for all of a user's runs: $FARFIELD_CACHE, or the system's usual place."""
    return Path(
        os.environ.get("FARFIELD_CACHE") or platformdirs.user_cache_path("farfield") / "work"
    )


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise FarfieldError(f"{path} is not UTF-8 text: save it as UTF-8") from error


def write_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="")


def read_json(path: Path) -> Any:
    return json.loads(read_text(path))


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def write_array(path: Path, array: np.ndarray) -> None:
    with atomic(path) as partial, partial.open("wb") as stream:
        # Given a real file, NumPy would write by itself, and lose the cause of a failure.
        np.lib.format.write_array(SimpleNamespace(write=stream.write), array, allow_pickle=False)


def scratch_array(chunks: Iterable[bytes], dtype: str, shape: tuple[int, ...]) -> np.ndarray:
    """An array too large for memory, mapped from a file that the system deletes after its use."""
    with writing(Path(tempfile.gettempdir())), tempfile.TemporaryFile() as stream:
        stream.writelines(chunks)
        stream.flush()
        return np.memmap(stream, dtype, "r", shape=shape)


def file_digest(path: Path, algorithm: str = "sha256") -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, algorithm).hexdigest()


def fingerprint(*parts: object) -> str:
    """Hash arrays, files and folders by their content, and anything else by its repr."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(f"{part.dtype}{part.shape}".encode())
            digest.update(part.tobytes())
        elif isinstance(part, Path):
            files = part.rglob("*") if part.is_dir() else [part]
            for file in sorted(files, key=lambda file: file.parts):  # Windows would ignore case.
                if file.is_file() and "__pycache__" not in file.parts:
                    digest.update(file_digest(file).encode())
        else:
            digest.update(repr(part).encode())
        digest.update(b"\0")
    return digest.hexdigest()[:32]
