"""Which sample of the target a path in a table of labels means."""

import filecmp
import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from rapidfuzz import fuzz, process

from farfield.core.errors import FarfieldError, some_of
from farfield.datasets.exports import path_spellings
from farfield.datasets.inputs import Inputs
from farfield.datasets.manifest import name_key


def _key(path: object) -> str:
    return name_key(PurePosixPath(str(path).replace("\\", "/")).as_posix().replace("_", "\0"))


class RowFinder:
    """A path may be the one shown, any path to the file, or an ending that only one file has."""

    def __init__(self, target: Inputs, base: Path = Path()) -> None:
        """`base` is the folder of the table that the paths come from."""
        self.target, self.base = target, base
        self.root = os.path.abspath(target.root) if target.root else ""
        self.exact: dict[str, int] = {}
        # By a file's name, with and without its extension: its row, and its whole path likewise.
        self.by_name: dict[str, list[tuple[int, str]]] = {}
        self.by_stem: dict[str, list[tuple[int, str]]] = {}
        for row, item in enumerate([] if target.are_features else target.items):
            if isinstance(item, Path):
                self.exact.setdefault(target.names[row].replace(os.sep, "/"), row)
                self.exact.setdefault(file := os.path.abspath(item), row)
                self.by_name.setdefault(_key(item.name), []).append((row, file))
                stem = os.path.splitext(file)[0]
                self.by_stem.setdefault(_key(item.stem), []).append((row, stem))

    def find(self, path: str, row: str, origin: str, deeper: bool = True) -> int | None:
        """The row that a line of the table names; None if the target has no such file.

        Unless `deeper`, a path is not looked for in the target's subfolders.
        """
        if path:
            spellings = path_spellings(path.replace("\\", "/"))
            found = (
                self._by_path(each, origin, deeper or n > 0) for n, each in enumerate(spellings)
            )
            return next((each for each in found if each is not None), None)
        if not re.fullmatch(r"\d+(\.0)?", row) or int(float(row)) >= len(self.target):
            raise FarfieldError(
                f"{origin}: needs a path, or a row from 0 to {len(self.target) - 1}, not {row!r}"
            )
        return int(float(row))

    def find_all(self, lines: Sequence[tuple[str, str, str]]) -> list[int | None]:
        """As `find`, for each path, row and origin of one table.

        If most paths of a folder are right as they are written, the others are of absent files,
        and a file of the same name in a subfolder is another sample.
        """
        exact = [self.find(*line, deeper=False) for line in lines]
        folders = [_key(path).rpartition("/")[0] for path, _, _ in lines]
        lead: Counter[str] = Counter()
        for folder, row in zip(folders, exact, strict=True):
            lead[folder] += -1 if row is None else 1
        return [
            self.find(*line) if row is None and lead[folder] < 0 else row
            for line, row, folder in zip(lines, exact, folders, strict=True)
        ]

    def _inside(self, path: str) -> str:
        """A table may have been written elsewhere: what follows the target folder's name counts."""
        if not self.root:
            return path
        return f"/{path}".rpartition(f"/{os.path.basename(self.root)}/")[2].lstrip("/")

    def _by_path(self, path: str, origin: str, deeper: bool) -> int | None:
        whole = [os.path.abspath(os.path.join(base, path)) for base in (self.root, self.base, "")]
        for spelling in (path, *whole):
            if spelling in self.exact:
                return self.exact[spelling]
        row, others = self._by_ending(path, origin, deeper), list(filter(os.path.isfile, whole))
        if not others or (row is not None and not os.path.isfile(str(self.target.items[row]))):
            return row
        # The path is that of a file outside the target, which counts only if it is a copy.
        twins = self.by_name.get(_key(path).rpartition("/")[2], []) if deeper else []
        for each in [twin for twin, _ in twins] if row is None else [row]:
            own = str(self.target.items[each])
            if os.path.isfile(own) and any(filecmp.cmp(o, own, shallow=False) for o in others):
                return each
        return None

    def _by_ending(self, path: str, origin: str, deeper: bool) -> int | None:
        inside = self._inside(path)
        if (rooted := os.path.join(self.root, inside)) in self.exact:
            return self.exact[rooted]
        # A path that names the target's folder says exactly where its file lies.
        is_whole = self.root and (not deeper or inside != path.lstrip("/"))
        ending = _key(rooted) if is_whole else "/" + _key(inside)
        for files in (self.by_name, self.by_stem):
            twins = files.get(ending.rpartition("/")[2], [])
            rows = [row for row, file in twins if _key(file).endswith(ending)]
            if len(rows) > 1:
                names = some_of([self.target.names[row] for row in rows], 3)
                raise FarfieldError(f"{origin}: {path!r} could be {names}")
            if rows:
                return rows[0]
        return None

    def explain_absence(self, path: str) -> str:
        inside = self._inside(path.replace("\\", "/"))
        twins = [row for row, _ in self.by_name.get(_key(inside).rpartition("/")[2], [])]
        shown = map(self.target.names.__getitem__, twins or range(len(self.target)))
        names = {name[-len(inside) - 4 :]: name for name in shown}
        found = process.extract(inside, list(names), scorer=fuzz.ratio, limit=1, score_cutoff=30)
        near = [names[name] for name, _, _ in found]
        return f"the target has no {path!r}" + "".join(f"; the nearest is {n!r}" for n in near)
