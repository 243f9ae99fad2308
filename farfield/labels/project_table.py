"""The table that `deploy.labels` names. It holds the labels of a folder that DVC empties."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd

from farfield.core.errors import FarfieldError
from farfield.core.files import atomic, read_text
from farfield.core.tables import to_csv
from farfield.datasets.exports import is_export
from farfield.datasets.samples import content_id
from farfield.datasets.tag_tables import Record, united
from farfield.labels.finding import RowFinder
from farfield.labels.history import Entry, History, Rename
from farfield.labels.label import TRAIN, Change, Label
from farfield.labels.merging import LabelState
from farfield.labels.tables import file_records, read_changes, rows_of
from farfield.labels.thumbnails import fingerprint_of, read_fingerprint
from farfield.tasks.base import Task


def follow_table(file: Path, state: LabelState) -> None:
    """Make the state say what the table says. The user may have edited it, or git replaced it."""
    if is_export(file):
        raise FarfieldError(
            f"the desk can't add labels to {file}, which is another program's export: copy the "
            "result's labels_used.csv into the project, and name that copy in deploy.labels"
        )
    table = LabelState(History(), replace(state.labeling, classes=state.vocabulary.names))
    if file.exists():
        table.merge(read_changes(file, table))
    wanted, stored = table.labels, state.labels
    for row in wanted.keys() | stored.keys():
        if (label := wanted.get(row, Label(""))) != stored.get(row):
            change = Change(label.name, label.purpose, label.group, row, base=state.base_of(row))
            change = replace(change, asked=label.asked, is_whole=True)
            revision = len(state.history.records)
            state.merge([replace(change, revision=revision, is_new_class=True, sets_purpose=True)])


def update_table(file: Path, state: LabelState, since: int) -> None:
    """Write the state's records from number `since` on. The table's other rows and columns stay."""
    task = state.task
    records = file_records(file, state.vocabulary.names, task) if file.exists() else []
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
    known = set(state.labeling.classes)
    for new in state.unsaved(since):
        if isinstance(new, Rename):
            for line in lines.values():
                _rename(line, new, task)
        elif new.kind != "conflict" and (new.sample in rows or new.kind == "label"):
            key = rows.get(new.sample, content_id(new.sha256))
            lines[key] = (
                lines.pop(key, {"path": _path(new, state, file)})
                | {
                    task.column: new.name,
                    "purpose": new.purpose,
                    "new class": ""
                    if known.issuperset(task.names_in(new.asked or new.name))
                    else "yes",
                    "skipped": "" if new.name or new.purpose == TRAIN else "yes",
                    "fingerprint": fingerprint_of(new.sha256, new.thumbnail),
                }
                | ({} if new.path else {"row": str(new.row)})
                | ({"asked": new.asked} if task.overlaps else {})
            )
    if task.overlaps:  # A line that did not say would seem to answer tags that come later.
        earlier = (each for each in state.history.records[:since] if isinstance(each, Entry))
        so_far, labels = united(*{each.asked for each in earlier}), state.labels
        for place, line in lines.items():
            if line[task.column] and not line["asked"]:
                line["asked"] = labels[place].asked if place in labels else so_far
    with atomic(file) as partial, partial.open("w", encoding="utf-8", newline="") as stream:
        stream.write(_text(list(lines.values())))
        stream.flush()
        os.fsync(stream.fileno())


def _rename(line: Record, rename: Rename, task: Task) -> None:
    for column in (task.column, "asked") if task.overlaps else (task.column,):
        if rename.old in task.names_in(line.get(column, "")):
            text = task.renamed(
                line[column], lambda name: rename.new if name == rename.old else name
            )
            line |= {column: text, "new class": "yes"}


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
