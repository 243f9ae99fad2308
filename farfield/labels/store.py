"""The label files of a result's folder: a history that only grows, and two tables made from it."""

import json
import logging
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from datetime import UTC, datetime
from functools import cache
from itertools import count
from pathlib import Path

import pandas as pd
from filelock import FileLock

from farfield.core.errors import FarfieldError, LaterVersionError
from farfield.core.files import fingerprint, writing
from farfield.core.tables import write_table
from farfield.datasets.class_names import KnownClasses, cell_text
from farfield.datasets.listings import column_names_in, read_rows
from farfield.datasets.tag_cells import split_cells
from farfield.datasets.tags import join_tags, split_tags
from farfield.labels.finding import RowFinder
from farfield.labels.history import Entry, History, Record, Rename
from farfield.labels.label import Change, Label, read_purpose
from farfield.labels.merging import Labeling, LabelState
from farfield.labels.thumbnails import fingerprint_of
from farfield.models.migrations import history_record

log = logging.getLogger(__name__)

HISTORY, TABLE, CONFLICTS = "label_history.jsonl", "labels_used.csv", "label_conflicts.csv"
_HISTORY_VERSION, _TABLE_VERSION = 3, 3  # Both gained `asked`, and the table may have `tags`.
_COLUMNS = ["row", "path", "class", "purpose", "sha256", "group", "entry", "version"]


class LabelStore:
    """The labels in one folder, as they apply to one target."""

    def __init__(self, folder: Path, labeling: Labeling) -> None:
        self.folder, self.history, self.table = folder, folder / HISTORY, folder / TABLE
        self.labeling, self.target = labeling, labeling.matcher.target
        self._lock = FileLock(folder / ".lock")
        self._warned: set[str] = set()
        self._table_is_damaged = False

    def read(self) -> LabelState:
        """The stored labels, with what the user has typed into the table. It writes nothing."""
        history = History(_read_history(self.history, self._warn))
        state = LabelState(history, self.labeling)
        state.merge(self._edits(history))
        return state

    @contextmanager
    def locked(self) -> Iterator[None]:
        if not self.folder.is_dir():  # The lock would make it again, and split the labels.
            raise FarfieldError(f"{self.folder} has been moved or deleted")
        with writing(self.history), self._lock:
            yield

    @contextmanager
    def editing(self) -> Iterator[LabelState]:
        """Yield the latest state. When the block has ended, its changes are on the disk."""
        with self.locked():
            yield (state := self.read())
            self._append(state.unsaved())
            if self._table_is_damaged:
                shutil.move(self.table, self._unused_name("labels_damaged"))

    def adopt(self, other: "LabelStore") -> None:
        """Take over another folder's history of the samples that have none here."""
        with self.locked():
            own, theirs = self.read(), other.read()
            taken = {entry.sample for row, entry in theirs.entries.items() if row in own.entries}
            taken |= own.history.entries.keys()
            records = theirs.history.records
            self._append([r for r in records if isinstance(r, Entry) and r.sample not in taken])

    def forget(self) -> Path | None:
        """Withdraw all labels, and return the table that keeps a copy of them."""
        if not self.history.exists() and not self.table.exists():
            return None
        copy = self._unused_name("labels_forgotten")
        try:
            with self.editing() as state:
                standing = list(state.history.latest.values())
                if has_labels := any(entry.name for entry in standing):
                    _write_labels(copy, state)
                for entry in standing:
                    state.history.add(entry.followed_by("forgotten", name=""))
        except _DamagedTableError:  # A table of version 1 is all that there is.
            return self.table.rename(copy)
        return copy if has_labels else None

    def write_tables(self, state: LabelState, folder: Path) -> None:
        """Write labels_used.csv and, if there are conflicts, label_conflicts.csv."""
        if state.history.records:
            _write_labels(folder / TABLE, state)
        column = state.task.column
        rows = [
            {
                "path": self.target.names[each.row],
                "row": each.row,
                column: each.name,
                f"stored_{column}": each.stored.name,
                "given_in": os.path.basename(each.source),
                "entry": each.stored.id,
                "fingerprint": fingerprint_of(each.stored.sha256, ""),
            }
            | ({"asked": each.asked} if each.asked else {})
            for each in state.conflicts
        ]
        if rows:
            write_table(folder / CONFLICTS, pd.DataFrame(rows))

    def _append(self, records: list[Record]) -> None:
        stamp = {"version": _HISTORY_VERSION, "time": f"{datetime.now(UTC):%FT%TZ}"}
        lines = "".join(json.dumps(asdict(record) | stamp) + "\n" for record in records).encode()
        if not lines:
            return
        with self.history.open("a+b", buffering=0) as stream:
            if size := stream.tell():  # A crash may have left the last line unfinished.
                stream.seek(-1, os.SEEK_END)
                lines = lines if stream.read(1) == b"\n" else b"\n" + lines
            try:
                while lines:
                    lines = lines[stream.write(lines) :]
                os.fsync(stream.fileno())
            except OSError:
                stream.truncate(size)
                raise

    def _edits(self, history: History) -> list[Change]:
        """What the table says and the history lacks. All of a table of version 1 is that."""
        self._table_is_damaged = False
        try:
            return list(self._read_table(history)) if self.table.exists() else []
        except LaterVersionError:
            raise
        except FarfieldError as error:
            message = f"{self.table} is damaged: {error}"
            if not history.records:
                raise _DamagedTableError(f"{message}. Mend it, or pass --forget-labels") from error
            self._warn(f"{message}. The labels come from {HISTORY}")
            self._table_is_damaged = True
            return []

    def _read_table(self, history: History) -> Iterator[Change]:
        column = "tags" if {"tags", "asked"} <= column_names_in(self.table) else "class"
        header, rows = read_rows(self.table, [column, "purpose", "sha256", "version"], True)
        finder = cache(lambda: RowFinder(self.target))
        for line, cells in rows:
            cell = dict.fromkeys(_COLUMNS, "") | dict(
                zip(header, map(cell_text, cells), strict=True)
            )
            version, row = (cell[key].removesuffix(".0") for key in ("version", "row"))
            if not version.isdecimal() or not re.fullmatch("([0-9a-f]{16}){,4}", cell["sha256"]):
                raise FarfieldError(f"line {line} has no valid sha256 and version")
            if int(version) > _TABLE_VERSION:
                raise LaterVersionError(self.table)
            name, purpose = cell["class"], read_purpose(cell["purpose"], f"line {line}")
            shown, asked = history.last_known([cell["entry"]]), ""
            if column == "tags":
                name, asked = self._typed_tags(cell["tags"], cell["asked"], shown, line)
            if shown:
                name = KnownClasses([shown.name]).find(name) or name
                if Label(name, purpose, cell["group"], asked) == shown.label:
                    continue
            # The same edit has the same id each time that it is read, so that it counts once.
            said = [cell[key] for key in _COLUMNS] + ([name, asked] if column == "tags" else [])
            own_id = cell["entry"] if cell["entry"] and not shown else f"e{fingerprint(said)[:12]}"
            if own_id in history.ids:
                continue
            place = int(row) if row.isdecimal() else None
            yield Change(
                name,
                purpose,
                cell["group"],
                finder().find(cell["path"], "", TABLE, deeper=False) if cell["path"] else place,
                cell["path"],
                cell["sha256"],
                base=(shown.id,) if shown else None,
                id=own_id,
                source=TABLE,
                origin=f"{self.table}, line {line}",
                is_new_class=not shown or name == shown.name,
                sets_purpose=True,
                asked=asked,
                is_whole=bool(asked),
            )

    def _typed_tags(self, tags: str, asked: str, shown: Entry | None, line: int) -> tuple[str, str]:
        """A row's two cells as texts of tags, however the user has typed them."""
        if shown and (tags, asked) == (shown.name, shown.asked):
            return tags, asked
        known = [*self.labeling.classes, *split_tags(shown.asked if shown else asked)]
        found = split_cells(f"line {line}", [tags, asked], known, one_each=True)
        present, looked_for = found[tags], found[asked]
        return "" if present is None else join_tags(present), join_tags(
            looked_for
        ) if looked_for else ""

    def _unused_name(self, stem: str) -> Path:
        names = (self.folder / f"{stem}_{number}.csv" for number in count(1))
        return next(name for name in names if not name.exists())

    def _warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            log.warning("%s", message)


class _DamagedTableError(FarfieldError):
    """labels_used.csv can't be read, and there is no history to make it from."""


def holds_tags(folder: Path) -> bool:
    """Whether the labels that a folder stores are sets of tags."""
    if (folder / HISTORY).exists():
        history = History(_read_history(folder / HISTORY, log.debug))
        return any(entry.asked for entry in history.latest.values())
    with suppress(FarfieldError, OSError):
        return {"tags", "asked"} <= column_names_in(folder / TABLE)
    return False


def _read_history(file: Path, warn: Callable[[str], object]) -> Iterator[Record]:
    lines = file.read_bytes().splitlines() if file.exists() else []
    for number, line in enumerate(lines, 1):
        try:
            stored = json.loads(line)
            if stored["version"] > _HISTORY_VERSION:
                raise LaterVersionError(file)
            fields = history_record(stored)
            read_purpose(fields.get("purpose", ""), "")
            yield Rename(**fields) if "old" in fields else Entry(**fields)
        except LaterVersionError:
            raise
        except (ValueError, KeyError, TypeError, AttributeError):
            warn(f"{file}, line {number}, is damaged and is passed over")


def _write_labels(path: Path, state: LabelState) -> None:
    rows = [
        (e.row, e.path, e.name, e.purpose, e.sha256, e.group, e.id, _TABLE_VERSION, e.asked)
        for e in state.history.latest.values()
        if e.name
    ]
    table = pd.DataFrame(rows, columns=[*_COLUMNS, "asked"]).astype({"row": "Int64"})
    # Tags that are being forgotten may belong to a round that had another task.
    if state.task.overlaps or table["asked"].any():
        table = table.rename(columns={"class": "tags"})
    else:
        table = table.drop(columns="asked")
    write_table(path, table.sort_values("row", kind="stable"))
