"""Where a sitting's labels go: a result's store, or the table that `deploy.labels` names."""

import os
import shutil
from pathlib import Path

import pandas as pd
from filelock import FileLock

from farfield.adaptation.domains import Domains
from farfield.adaptation.finding import RowFinder
from farfield.adaptation.keeping import Round, match_entries
from farfield.adaptation.label_tables import GivenLabels, file_records, read_labels
from farfield.adaptation.labels import Labels
from farfield.adaptation.store import LabelStore
from farfield.core.files import atomic, make_folder, read_text, writing
from farfield.core.tables import to_csv


class StoreBook:
    def __init__(self, folder: Path, domains: Domains) -> None:
        self.store, self.target = LabelStore(folder), domains.target
        self.file = self.store.history

    def read(self) -> Labels:
        """The oldest first."""
        entries = self.store.current()
        rows = {entry.id: row for row, entry in match_entries(entries, self.target).items()}
        return {
            rows[entry.id]: entry.label(self.store.table) for entry in entries if entry.id in rows
        }

    def write(self, changes: Labels) -> None:
        with self.store.lock:
            Round(GivenLabels(changes), None, changes).record(
                self.store, self.target, changes, set(changes)
            )


class TableBook:
    """The user's own table. Its other rows and columns stay."""

    def __init__(self, file: Path, domains: Domains) -> None:
        self.file, self.domains = file, domains
        self.finder = RowFinder(domains.target, file.parent)

    def read(self) -> Labels:
        if not self.file.exists():
            return {}
        labels = read_labels(self.file, self.domains.target, self.domains.classes).labels
        return {row: label for row, label in labels.items() if label.name}

    def write(self, changes: Labels) -> None:
        make_folder(self.file.parent)
        with writing(self.file), FileLock(self.file.with_name(f".{self.file.name}.lock")):
            records = file_records(self.file, self.domains.classes) if self.file.exists() else []
            copy = self.file.with_name(f"{self.file.stem}.original{self.file.suffix}")
            if records and not copy.exists() and read_text(self.file) != self._text(records):
                shutil.copy2(self.file, copy)  # Its layout, or a title, would be lost.
            by_row = {}
            for record in (each for each in records if each.get("path") or each.get("row")):
                row = self.finder.find(
                    record.get("path", ""), record.get("row", ""), record["origin"]
                )
                by_row[record["origin"] if row is None else row] = record
            for row, label in changes.items():
                new = "" if label.name in ("", *self.domains.classes) else "yes"
                cells = {"class": label.name, "purpose": label.purpose, "new class": new}
                by_row[row] = by_row.pop(row, self._naming(row)) | cells
            with (
                atomic(self.file) as partial,
                partial.open("w", encoding="utf-8", newline="") as stream,
            ):
                stream.write(self._text(list(by_row.values())))
                stream.flush()
                os.fsync(stream.fileno())

    def _naming(self, row: int) -> dict[str, str]:
        """A path within the target stays right when the project moves."""
        target = self.domains.target
        if not isinstance(file := target.items[row], Path):
            return {"row": str(row)}
        return {"path": Path(os.path.relpath(file, target.root or self.file.parent)).as_posix()}

    @staticmethod
    def _text(records: list[dict[str, str]]) -> str:
        table = pd.DataFrame(records).drop(columns="origin", errors="ignore")
        return to_csv(table.rename(columns={"new class": "new_class"}))
