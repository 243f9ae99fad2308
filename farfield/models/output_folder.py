"""A folder that `predict` adds files to, without harm to any file that a user put there."""

import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path, PurePath

from farfield.core.errors import FarfieldError, LaterVersionError
from farfield.core.files import atomic, file_digest, make_folder, writing
from farfield.core.portability import DEVICE_NAME
from farfield.datasets.manifest import is_litter, name_key
from farfield.datasets.side_files import OUTPUT_MARK

RECORD, _VERSION = ".farfield-files.jsonl", 1
_FORBIDDEN = re.compile(r'[<>:"/\\|?*\x00-\x1f\ud800-\udfff]|^[. ]|[. ]$')
_LONGEST_NAME = 150  # bytes, which leaves room for a number, a suffix and a temporary prefix


def portable(name: str) -> str:
    """A name that Windows, macOS and Linux all take for one plain file or folder."""
    short = name.encode(errors="replace")[:_LONGEST_NAME].decode(errors="ignore")
    safe = _FORBIDDEN.sub("_", short)
    return f"_{safe}" if DEVICE_NAME.match(safe) or not safe else safe


def distinct_names(names: Iterable[str], reserved: Iterable[str] = ()) -> dict[str, str]:
    """A portable name for each, which differ by more than their case."""
    taken, found = set(map(name_key, reserved)), {}
    for name in sorted(names, key=lambda name: portable(name) != name):
        choices = (portable(name) + (f" ({n})" if n > 1 else "") for n in count(1))
        found[name] = next(each for each in choices if name_key(each) not in taken)
        taken.add(name_key(found[name]))
    return found


class OutputFolder:
    """It records each file that it writes, so that a second run replaces those and no others."""

    def __init__(self, path: Path) -> None:
        if path.exists() and not path.is_dir():
            raise FarfieldError(f"{path} is a file: name a folder")
        self.path, self._written = path, dict(_read_record(path / RECORD))
        self._names: dict[Path, set[str]] = {}  # in each folder, by their keys

    def check_apart_from(self, inputs: Iterable[Path]) -> None:
        for folder in {file.parent for file in inputs}:
            if folder.resolve().is_relative_to(self.path.resolve()):
                raise FarfieldError(f"{self.path} holds some of the inputs: name another folder")

    def put(self, key: str, place: PurePath, content: Path | bytes) -> Path:
        """Write a copy or some bytes at `place` or, if that is taken, under a name like it.

        `key` stands for the sample. What an earlier run wrote for it goes, unless it was edited.
        """
        self._begin()
        wanted, earlier = self.path / place, self._unchanged(key)
        if earlier and earlier.parent == wanted.parent:
            if isinstance(content, Path) or earlier.read_bytes() == content:
                return earlier
            file = earlier
        else:
            file = self._free(wanted, key)
        with atomic(file) as partial:
            if isinstance(content, Path):
                # Never a link: an edit of the sorted file would then change the original.
                shutil.copyfile(content, partial)
                os.utime(partial, ns=(content.stat().st_atime_ns, content.stat().st_mtime_ns))
            else:
                partial.write_bytes(content)
        self._record(key, file)
        if earlier and earlier != file:
            earlier.unlink()
        return file

    def _begin(self) -> None:
        """A folder that holds nothing else is marked, so that it is never read as new inputs."""
        if not self._written:
            make_folder(self.path)
            if all(is_litter(each.name) for each in self.path.iterdir()):
                with writing(self.path):
                    (self.path / OUTPUT_MARK).touch()

    def _unchanged(self, key: str) -> Path | None:
        name, digest = self._written.get(key, ("", ""))
        file = self.path / name
        return file if file.is_file() and file_digest(file) == digest else None

    def _free(self, wanted: Path, key: str) -> Path:
        if (folder := wanted.parent) not in self._names:
            make_folder(folder)
            self._names[folder] = {name_key(each.name) for each in folder.iterdir()}
        for number in count():
            mark = "" if not number else f"-{key[:8]}" + (f"-{number}" if number > 1 else "")
            file = wanted.with_stem(wanted.stem + mark)
            if name_key(file.name) not in self._names[folder] and not os.path.lexists(file):
                break
        self._names[folder].add(name_key(file.name))
        return file

    def _record(self, key: str, file: Path) -> None:
        name, digest = self._written[key] = (
            file.relative_to(self.path).as_posix(),
            file_digest(file),
        )
        entry = {"version": _VERSION, "key": key, "file": name, "sha256": digest}
        with writing(self.path / RECORD), open(self.path / RECORD, "a", encoding="utf-8") as stream:
            print(json.dumps(entry), file=stream)


def _read_record(file: Path) -> Iterator[tuple[str, tuple[str, str]]]:
    for line in file.read_bytes().splitlines() if file.is_file() else ():
        entry = {}
        with suppress(ValueError):  # A killed run may leave half a line.
            entry = json.loads(line)
        if entry.get("version", _VERSION) > _VERSION:
            raise LaterVersionError(file)
        if entry:
            yield entry["key"], (entry["file"], entry["sha256"])
