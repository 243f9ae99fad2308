"""Which row of today's target a stored label belongs to, after files have moved or changed."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property

from farfield.core.errors import FarfieldError
from farfield.datasets.inputs import Inputs
from farfield.datasets.samples import content_id
from farfield.labels.finding import RowFinder
from farfield.labels.history import Entry
from farfield.labels.label import Change
from farfield.labels.thumbnails import still_shows


class Matcher:
    """A sample is known by its content. A path only tells byte-identical copies apart."""

    def __init__(self, target: Inputs) -> None:
        self.target = target

    def match(self, entries: Iterable[Entry]) -> dict[int, Entry]:
        """The entry of each row that has one. Of two entries for one sample, the later counts."""
        found: dict[int, Entry] = {}
        waiting = list(entries)[::-1]
        for candidates in (self._unchanged, self._moved, self._saved_again):
            left = []
            for entry in waiting:
                if (row := next((r for r in candidates(entry) if r not in found), None)) is None:
                    left.append(entry)
                else:
                    found[row] = entry
            waiting = left
        return found

    def row_of(self, change: Change) -> int | None:
        if not change.sha256:
            return change.row
        copies = self._copies.get(content_id(change.sha256), [])
        if copies:
            return change.row if change.row in copies else copies[0]
        if change.row is not None and still_shows(self.target, change.row, change.thumbnail):
            return change.row
        return None

    def key(self, row: int) -> str:
        """What names a row's sample in a browser: its content, and which copy of that it is."""
        content = content_id(self.target.keys[row])
        copies = self._copies[content]
        return f"{content} {copies.index(row) if copies else row}"

    def row_of_key(self, key: str) -> int | None:
        content, _, copy = key.partition(" ")
        copies = self._copies.get(content, [])
        return copies[min(int(copy), len(copies) - 1)] if copies else None

    def at_path_of(self, entry: Entry) -> list[int]:
        """The rows that have the entry's path, or that path with another extension."""
        paths = entry.file, entry.path, os.path.abspath(entry.path)
        rows = [self._finder.exact[path] for path in paths if path in self._finder.exact]
        if not rows and entry.path:
            with suppress(FarfieldError):
                for path in (entry.path, os.path.splitext(entry.path)[0]):
                    if (row := self._finder.find(path, "", "", deeper=False)) is not None:
                        return [row]
        return rows

    def _unchanged(self, entry: Entry) -> Iterator[int]:
        for row in self._moved(entry):
            if self.target.names[row] == entry.path if entry.path else row == entry.row:
                yield row

    def _moved(self, entry: Entry) -> Iterator[int]:
        return iter(self._copies.get(content_id(entry.sha256), []))

    def _saved_again(self, entry: Entry) -> Iterator[int]:
        for row in self.at_path_of(entry):
            # A label of a file that was never seen has nothing to go by but its path.
            if not entry.sha256 or still_shows(self.target, row, entry.thumbnail):
                yield row

    @cached_property
    def _copies(self) -> dict[str, list[int]]:
        rows: dict[str, list[int]] = {}
        for row, key in enumerate(self.target.keys):
            rows.setdefault(content_id(key), []).append(row)
        return rows | {"": []}

    @cached_property
    def _finder(self) -> RowFinder:
        return RowFinder(self.target)
