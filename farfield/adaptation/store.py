"""The labels of a result's folder: a history that only gains entries, and a table of it."""

import json
import logging
import os
import re
import shutil
import uuid
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

import pandas as pd
from filelock import FileLock

from farfield.adaptation.labels import Label, read_purpose
from farfield.core.errors import FarfieldError
from farfield.core.files import make_folder, writing
from farfield.core.tables import write_table
from farfield.datasets.class_names import KnownClasses, cell_text
from farfield.datasets.listings import read_rows

log = logging.getLogger(__name__)
HISTORY, TABLE = "label_history.jsonl", "labels_used.csv"
_HISTORY_VERSION = 1
_TABLE_VERSION = 2  # 2 added `group`, `entry` and the purpose `sample`
_COLUMNS = ["row", "path", "class", "purpose", "sha256", "group", "entry", "version"]
Key = tuple[str, str]


def _new_id() -> str:
    return f"e{uuid.uuid4().hex[:12]}"  # The letter keeps a spreadsheet from reading a number.


@dataclass(frozen=True)
class Entry:
    """One sample's label at one time. An empty `name` withdraws it."""

    sha256: str  # of the sample's content; empty if it could not be read
    path: str  # as tables show it; empty for a sample in memory
    row: int | None
    name: str
    purpose: str
    group: str = ""
    file: str = field(default="", compare=False)  # the absolute path
    id: str = field(default_factory=_new_id, compare=False)

    @property
    def key(self) -> Key:
        return self.sha256, self.path or str(self.row)

    def label(self, origin: object) -> Label:
        return Label(self.name, self.purpose, True, str(origin), self.group)

    def but(self, **changes: object) -> "Entry":
        return replace(self, **changes, id=_new_id())  # type: ignore[arg-type]


class LaterVersionError(FarfieldError):
    def __init__(self, file: Path) -> None:
        super().__init__(f"a later Farfield wrote {file}: upgrade Farfield")


class LabelStore:
    """Reading changes nothing. A change that the user typed into the table counts as an entry."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.history, self.table = folder, folder / HISTORY, folder / TABLE
        self.lock = FileLock(folder / ".lock")
        self._warned: set[str] = set()

    def current(self) -> list[Entry]:
        """The labels that stand, the oldest first."""
        history = self._read_history()
        return [
            entry for entry in _latest([*history, *self._edits(history)]).values() if entry.name
        ]

    def add(self, entries: Iterable[Entry]) -> None:
        """When this returns, the entries are on the disk."""
        make_folder(self.folder)
        with writing(self.history), self.lock:
            stamp = {"version": _HISTORY_VERSION, "time": f"{datetime.now(UTC):%FT%TZ}"}
            added = [*self._edits(self._read_history(), keep_damaged=True), *entries]
            if not added:
                return
            lines = "".join(json.dumps(asdict(entry) | stamp) + "\n" for entry in added)
            with self.history.open("a+b") as stream:
                if stream.tell():  # A crash may have left the last line unfinished.
                    stream.seek(-1, os.SEEK_END)
                    lines = lines if stream.read(1) == b"\n" else f"\n{lines}"
                stream.write(lines.encode())
                stream.flush()
                os.fsync(stream.fileno())

    def forget(self) -> Path | None:
        """Withdraw all labels, and return the table that keeps a copy of them."""
        if not self.history.exists() and not self.table.exists():
            return None
        with self.lock:
            copy = self._unused_name("labels_forgotten")
            try:
                standing = self.current()
            except LaterVersionError:
                raise
            except FarfieldError:  # A damaged table of version 1 is all that there is.
                return self.table.rename(copy)
            if not standing:
                return None
            self.write_table(copy)
            self.add(entry.but(name="") for entry in standing)
            return copy

    def write_table(self, path: Path) -> None:
        rows = [
            (
                each.row,
                each.path,
                each.name,
                each.purpose,
                each.sha256,
                each.group,
                each.id,
                _TABLE_VERSION,
            )
            for each in self.current()
        ]
        table = pd.DataFrame(rows, columns=_COLUMNS).astype({"row": "Int64"})
        write_table(path, table.sort_values("row", kind="stable"))

    def _read_history(self) -> list[Entry]:
        lines = self.history.read_bytes().splitlines() if self.history.exists() else []
        entries = []
        for number, line in enumerate(lines, 1):
            try:
                record = json.loads(line)
                if record.pop("version") > _HISTORY_VERSION:
                    raise LaterVersionError(self.history)
                del record["time"]
                entries.append(entry := Entry(**record))
                read_purpose(entry.purpose, "")
            except LaterVersionError:
                raise
            except (ValueError, KeyError, TypeError, AttributeError):
                self._warn(f"{self.history}, line {number}, is damaged and is passed over")
        return entries

    def _edits(self, history: list[Entry], keep_damaged: bool = False) -> list[Entry]:
        """What the table says and the history lacks. All of a table of version 1 is that."""
        try:
            rows = self._read_table() if self.table.exists() else []
        except LaterVersionError:
            raise
        except FarfieldError as error:
            if not history:
                raise FarfieldError(
                    f"{self.table} is damaged: {error}. Mend it, or pass --forget-labels"
                ) from error
            self._warn(f"{self.table} is damaged: {error}. The labels come from {HISTORY}")
            if keep_damaged:
                shutil.move(self.table, self._unused_name("labels_damaged"))
            return []
        by_id, latest, edits = {entry.id: entry for entry in history}, _latest(history), []
        for row in rows:
            if (shown := by_id.get(row.id)) is None:
                edits += [row if row.id else row.but()] if row.id or row.key not in latest else []
            elif latest[shown.key] is shown:
                name = KnownClasses([shown.name]).find(row.name) or row.name
                if (name, row.purpose, row.group) != (shown.name, shown.purpose, shown.group):
                    edits.append(shown.but(name=name, purpose=row.purpose, group=row.group))
        return edits

    def _read_table(self) -> list[Entry]:
        header, rows = read_rows(self.table, ["class", "purpose", "sha256", "version"], True)
        entries = []
        for line, cells in rows:
            cell = dict(zip(header, map(cell_text, cells), strict=True))
            version, row = (cell.get(key, "").removesuffix(".0") for key in ("version", "row"))
            if not version.isdecimal() or not re.fullmatch("([0-9a-f]{32}){,2}", cell["sha256"]):
                raise FarfieldError(f"line {line} has no valid sha256 and version")
            if int(version) > _TABLE_VERSION:
                raise LaterVersionError(self.table)
            entries.append(
                Entry(
                    cell["sha256"],
                    cell.get("path", ""),
                    int(row) if row.isdecimal() else None,
                    cell["class"],
                    read_purpose(cell["purpose"], f"line {line}"),
                    cell.get("group", ""),
                    id=cell.get("entry", ""),
                )
            )
        return entries

    def _unused_name(self, stem: str) -> Path:
        names = (self.folder / f"{stem}_{number}.csv" for number in count(1))
        return next(name for name in names if not name.exists())

    def _warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            log.warning("%s", message)


def _latest(entries: list[Entry]) -> dict[Key, Entry]:
    latest: dict[Key, Entry] = {}
    for entry in entries:
        latest.pop(entry.key, None)  # so that the order is that of the last changes
        latest[entry.key] = entry
    return latest
