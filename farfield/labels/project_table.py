"""The table that `deploy.labels` names. It holds the labels of a folder that DVC empties."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd

from farfield.core.files import atomic, read_text
from farfield.core.tables import to_csv
from farfield.datasets.samples import content_id
from farfield.labels.finding import RowFinder
from farfield.labels.history import Entry, History, Rename
from farfield.labels.label import TRAIN, Change, Label
from farfield.labels.merging import LabelState
from farfield.labels.tables import Record, file_records, read_changes, rows_of
from farfield.labels.thumbnails import fingerprint_of, read_fingerprint


def follow_table(file: Path, state: LabelState) -> None:
    """Make the state say what the table says. The user may have edited it, or git replaced it."""
    table = LabelState(History(), replace(state.labeling, classes=state.vocabulary.names))
    if file.exists():
        table.merge(read_changes(file, table))
    wanted, stored = table.labels, state.labels
    for row in wanted.keys() | stored.keys():
        if (label := wanted.get(row, Label(""))) != stored.get(row):
            change = Change(label.name, label.purpose, label.group, row, base=state.base_of(row))
            revision = len(state.history.records)
            state.merge([replace(change, revision=revision, is_new_class=True, sets_purpose=True)])


def update_table(file: Path, state: LabelState, since: int) -> None:
    """Write the state's records from number `since` on. The table's other rows and columns stay."""
    records = file_records(file, state.vocabulary.names) if file.exists() else []
    copy = file.with_name(f"{file.stem}.original{file.suffix}")
    if records and not copy.exists() and read_text(file) != _text(records):
        shutil.copy2(file, copy)  # Its layout, or a title, would be lost.
    records = [each for each in records if each.get("path") or each.get("row")]
    lines: dict[object, Record] = {}
    for record, row in zip(
        records, rows_of(records, RowFinder(state.target, file.parent)), strict=True
    ):
        sha256, thumbnail = read_fingerprint(record.get("fingerprint", ""))
        row = state.matcher.row_of(Change("", row=row, sha256=sha256, thumbnail=thumbnail))
        lines[(sha256 or record["origin"]) if row is None else row] = record
    rows = {entry.sample: row for row, entry in state.entries.items()}
    for new in state.unsaved(since):
        if isinstance(new, Rename):
            for line in lines.values():
                if line["class"] == new.old:
                    line |= {"class": new.new, "new class": "yes"}
        elif new.kind != "conflict" and (new.sample in rows or new.kind == "label"):
            key = rows.get(new.sample, content_id(new.sha256))
            lines[key] = (
                lines.pop(key, {"path": _path(new, state, file)})
                | {
                    "class": new.name,
                    "purpose": new.purpose,
                    "new class": "" if new.name in ("", *state.labeling.classes) else "yes",
                    "skipped": "" if new.name or new.purpose == TRAIN else "yes",
                    "fingerprint": fingerprint_of(new.sha256, new.thumbnail),
                }
                | ({} if new.path else {"row": str(new.row)})
            )
    with atomic(file) as partial, partial.open("w", encoding="utf-8", newline="") as stream:
        stream.write(_text(list(lines.values())))
        stream.flush()
        os.fsync(stream.fileno())


def _path(entry: Entry, state: LabelState, table: Path) -> str:
    """A path within the target stays right when the project moves."""
    if not entry.file:
        return entry.path
    try:
        return Path(os.path.relpath(entry.file, state.target.root or table.parent)).as_posix()
    except ValueError:  # On Windows, no relative path leads to another drive.
        return Path(entry.file).as_posix()


def _text(records: list[Record]) -> str:
    table = pd.DataFrame(records).drop(columns="origin", errors="ignore")
    return to_csv(table.rename(columns={"new class": "new_class"}))
