"""Reading the labels that a user gives: a table's file, a DataFrame, or a mapping."""

import logging
import os
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from farfield.core.errors import FarfieldError, some_of
from farfield.datasets.archives import is_archive
from farfield.datasets.class_names import (
    KnownClasses,
    cell_text,
    read_classes,
    several_tags,
    spell_classes,
)
from farfield.datasets.exports import export_inside, is_export, open_table, yolo_files
from farfield.datasets.inputs import Inputs
from farfield.datasets.listings import Table, column_names, column_names_in, read_rows
from farfield.datasets.manifest import name_key
from farfield.datasets.tag_tables import (
    Record,
    are_lists_of_tags,
    mapping_table,
    read_tags,
    table_of,
    united,
)
from farfield.datasets.tagged_inputs import implied_tags
from farfield.labels.finding import RowFinder
from farfield.labels.label import CHECK, SAMPLE, TRAIN, Change, read_purpose
from farfield.labels.merging import LabelState
from farfield.labels.thumbnails import read_fingerprint
from farfield.tasks.base import Task
from farfield.tasks.tags import Tags

log = logging.getLogger(__name__)

_MOST_ABSENT = 100_000  # rows beyond the target's samples
ASKED = "to_label.csv"
_OWN_COLUMNS = {
    "row",
    "path",
    "class",
    "purpose",
    "new class",
    "group",
    "version",
    "origin",
    "asked",
}


def has_tags(given: Any) -> bool:
    """Whether labels, in any form that `read_changes` takes, show that they are sets of tags."""
    if isinstance(given, list | tuple):
        return any(map(has_tags, filter(_is_table, given)))
    if isinstance(given, pd.DataFrame | pd.Series):  # Its index may name the samples.
        names = column_names(list(map(str, pd.DataFrame(given).columns)))
        if "tags" in names and "class" not in names:
            return True
    if isinstance(given, Mapping | pd.Series):
        return are_lists_of_tags(value for _, value in given.items())
    return implied_tags(given) is not None


def read_changes(given: Any, state: LabelState) -> list[Change]:
    """What the labels say, one change for each sample. `given` may be a list of several tables."""
    if isinstance(given, list | tuple) and all(map(_is_table, given)):
        return [change for each in given for change in read_changes(each, state)]
    classes, finder, source = state.vocabulary.names, RowFinder(state.target), "Python"
    task = state.task
    if isinstance(given, str | os.PathLike):
        most = len(state.target) + _MOST_ABSENT
        records = file_records(file := Path(given).expanduser(), classes, task, most)
        source, finder.base = os.path.abspath(file), file if file.is_dir() else file.parent
    elif task.overlaps:
        records = _tag_records(_table_in_memory(given, state.target), classes)
        source += ", tag by tag" if any(each["asked"] for each in records) else ""
    else:
        records = _records_in_memory(given, state.target, classes)
    _refuse_answers_elsewhere(records, state.vocabulary.known, task.column)
    records = [each for each in records if each.get("path") or each.get("row") or each[task.column]]
    changes = [
        _change(record, row, source, task)
        for record, row in zip(records, rows_of(records, finder), strict=True)
    ]
    rows = list(map(state.matcher.row_of, changes))
    _report_gaps(changes, rows, finder)
    # Empty cells beside unlabeled samples show a worksheet, where they only mean "not yet".
    labeled = {row: entry for row, entry in state.entries.items() if entry.name}
    is_worksheet = os.path.basename(source) == ASKED or any(
        not change.name and row not in labeled for change, row in zip(changes, rows, strict=True)
    )
    answered = [
        n for n, each in enumerate(changes) if each.name and each.purpose in (SAMPLE, CHECK)
    ]
    by_sample: dict[object, Change] = {}
    for place, (change, row) in enumerate(zip(changes, rows, strict=True)):
        # A random sample that was left empty while later ones were labeled has been skipped.
        is_passed = place < (answered[-1] if answered else 0) or _is_yes(records[place], "skipped")
        is_skipped = is_passed and change.purpose in (SAMPLE, CHECK) and row not in labeled
        is_withdrawn = not is_worksheet or (row in labeled and labeled[row].source == source)
        # A table with a column for each tag withdraws nothing: its blank row was not looked at.
        is_withdrawn = is_withdrawn and not change.asked
        if change.name or change.base or change.id or is_skipped or is_withdrawn:
            key = (change.sha256, change.path) if row is None else row
            by_sample[key] = _agreed(by_sample[key], change, task) if key in by_sample else change
    return list(by_sample.values())


def asked_in(folder: Path, state: LabelState) -> dict[int | None, Change]:
    """The lines of a result's to_label.csv, by their rows. None stands for any absent file."""
    file = folder / ASKED
    if not file.is_file() or not file.stat().st_size:
        return {}
    # The round that wrote it may have had another task.
    task = (
        Tags()
        if "class" not in (names := column_names_in(file)) and "tags" in names
        else state.task
    )
    records = file_records(file, state.vocabulary.names, task)
    rows = rows_of(records, RowFinder(state.target, folder)) if records else []
    changes = [
        _change(*pair, os.path.abspath(file), task) for pair in zip(records, rows, strict=True)
    ]
    return {
        state.matcher.row_of(each): each for each in sorted(changes, key=lambda c: bool(c.name))
    }


def _is_table(given: object) -> bool:
    return isinstance(given, str | os.PathLike | pd.DataFrame | pd.Series | Mapping)


def rows_of(records: list[Record], finder: RowFinder) -> list[int | None]:
    """The row that each line's path or row number names."""
    # With the content's hash at hand, a row number that is out of date does no harm.
    unnamed = [bool(_content(each)[0]) and not each.get("path") for each in records]
    lines = [(each.get("path", ""), each.get("row", ""), each["origin"]) for each in records]
    found = iter(finder.find_all([line for line, no in zip(lines, unnamed, strict=True) if not no]))
    numbers = [row.removesuffix(".0") for _, row, _ in lines]
    return [
        (int(row) if row.isdecimal() and int(row) < len(finder.target) else None)
        if no
        else next(found)
        for row, no in zip(numbers, unnamed, strict=True)
    ]


def _is_own(columns: Collection[str]) -> bool:
    """Whether a table is a label store's, whose classes are meant as they are written."""
    return "sha256" in columns and "version" in columns


def _is_yes(record: Record, column: str) -> bool:
    return record.get(column, "").casefold() in ("yes", "true", "1", "x")


def _content(record: Record) -> tuple[str, str]:
    """The hash and the thumbnail of a line's sample, if Farfield wrote the line."""
    return (
        (record["sha256"], "")
        if _is_own(record)
        else read_fingerprint(record.get("fingerprint", ""))
    )


def _change(record: Record, row: int | None, source: str, task: Task) -> Change:
    (sha256, thumbnail), origin, base = _content(record), record["origin"], None
    if sha256 and "entry" in record:
        base = tuple(record["entry"].split())
    elif sha256 and "skipped" not in record and not _is_own(record):
        base = ()  # to_label.csv asks only for samples that have no label.
    revision = record.get("revision", "").removesuffix(".0")
    return Change(
        record[task.column],
        read_purpose(record["purpose"], origin) if record.get("purpose") else "",
        record.get("group") or None,
        row,
        record.get("path", ""),
        sha256,
        thumbnail,
        base,
        int(revision) if sha256 and revision.isdecimal() else 0,
        record.get("change", "") if sha256 else "",
        source,
        origin,
        is_new_class=_is_own(record) or _is_yes(record, "new class"),
        asked=record["asked"] if task.overlaps else "",
        is_whole=bool(sha256 and record.get("change")),  # A page has shown the whole label.
    )


def _agreed(first: Change, second: Change, task: Task) -> Change:
    sample = f"{second.origin}: {second.path or f'row {second.row}'}"
    if first.name and second.name and task.overlaps:
        name, asked = united(first.name, second.name), united(first.asked, second.asked)
        second = replace(second, name=name, asked=asked)
    elif first.name and second.name and name_key(first.name) != name_key(second.name):
        raise several_tags(sample, [first.name, second.name])
    purposes = [each.purpose or TRAIN for each in (first, second)]
    if first.name and second.name and purposes[0] != purposes[1]:
        raise FarfieldError(f"{sample} has two labels: to {purposes[0]}, and to {purposes[1]}")
    return second if second.name else first


def _report_gaps(changes: list[Change], rows: list[int | None], finder: RowFinder) -> None:
    pairs = [(change, row) for change, row in zip(changes, rows, strict=True) if change.name]
    if absent := [change for change, row in pairs if row is None]:
        first = absent[0]
        cause = finder.explain_absence(first.path)
        if first.row is not None:
            shown = first.path or f"row {first.row}"
            cause = f"the label of {shown} was given to another picture, perhaps of another result"
        if len(absent) == len(pairs):  # Then it is likelier the wrong table, or the wrong target.
            raise FarfieldError(f"{first.origin}: {cause}")
        log.warning(
            "%s: %s. Labels of absent files are kept but not used: %d",
            *(first.origin, cause, len(absent)),
        )
    if changes and not pairs and not any(change.id for change in changes):
        log.warning("the labels hold no class: each of their class cells is empty")


def _refuse_answers_elsewhere(records: list[Record], known: KnownClasses, own: str) -> None:
    """A labeling program hands to_label.csv back with its answers in a column of its own."""
    if not records or any(record[own] for record in records):
        return
    for column in records[0].keys() - _OWN_COLUMNS:
        cells = {record[column] for record in records} - {""}
        if cells and all(not cell.isdecimal() for cell in cells) and any(map(known.find, cells)):
            raise FarfieldError(
                f"labels: the `{own}` column is empty, but `{column}` holds classes: "
                f"delete `{own}`, and rename `{column}` to `{own}`"
            )


def file_records(
    path: Path, classes: Collection[str], task: Task, most: int | None = None
) -> list[Record]:
    """Each record has its label under the task's column."""
    if path.is_dir() and not is_export(path):
        wanted = export_inside(path) or "a table, or a YOLO export with images/ and labels/"
        raise FarfieldError(f"labels: {path} is a folder: give {wanted}")
    if not path.exists():
        raise FarfieldError(f"labels: {path} does not exist")
    if is_archive(path):
        raise FarfieldError(f"labels: unpack {path} first")
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise FarfieldError(f"labels: save {path} as CSV UTF-8")
    if task.overlaps or is_export(path):
        table = open_table(path)
    else:
        header, rows = read_rows(path, ["class"], allow_empty=True, known=classes)
        table = Table(str(path), header, header, rows)
    header, rows = table.header, table.rows
    count = (
        len(set(table.column(header.index("path"))))
        if task.overlaps and "path" in header
        else len(rows)
    )
    if most is not None and count > most:
        raise FarfieldError(
            f"{path} has {len(rows):,} rows, past the limit of {_MOST_ABSENT:,} more than the "
            "target has samples: keep only the target's rows"
        )
    if yolo_files(path) and (bare := table.column(1).count("")):
        log.warning(
            "%s: %d images have no label file, and count as not yet labeled. For one that has no "
            "tags, add an empty file",
            *(path, bare),
        )
    if task.overlaps:
        return _tag_records(table, classes)
    if not {"path", "row"} & set(header):
        raise FarfieldError(f"{path} needs a `path` column; its columns are {some_of(header)}")
    if "class" not in header:
        raise FarfieldError(f"{path} holds tags: pass --tags")
    column = [cells[header.index("class")] for _, cells in rows]
    is_exact = _is_own(header) or "change" in header and "fingerprint" in header
    names = list(map(cell_text, column)) if is_exact else read_classes(path, column, classes)
    return [
        dict(zip(header, map(cell_text, cells), strict=True))
        | {"class": name, "origin": table.origin(line)}
        for (line, cells), name in zip(rows, names, strict=True)
    ]


def _tag_records(table: Table, classes: Collection[str]) -> list[Record]:
    found = read_tags(table, classes)
    if not found.has_column or not {"path", "row"} & set(table.header):
        raise FarfieldError(
            f"{table.where} needs the columns path and tags, or path and a column of 0 and 1 for "
            f"each tag; its columns are {some_of(table.spelled)}"
        )
    return found.records


def _table_in_memory(given: Any, target: Inputs) -> Table:
    if isinstance(given, pd.DataFrame):
        if {"path", "row"}.isdisjoint(column_names(list(map(str, given.columns)))):
            # The index names the samples, as that of a Series does.
            places = _by_place(pd.Series(range(len(given)), given.index), target).index
            given = given.assign(**{"row" if places.dtype.kind in "iu" else "path": places})
        return table_of("labels", given.items())
    if not isinstance(given, Mapping | pd.Series):
        raise FarfieldError("labels must be a table with path and tags, or a mapping to lists")
    return mapping_table(
        "labels", _by_place(given, target) if isinstance(given, pd.Series) else given
    )


def _records_in_memory(given: Any, target: Inputs, classes: Collection[str]) -> list[Record]:
    if isinstance(given, pd.DataFrame):
        table = given.set_axis([name_key(str(name)) for name in given.columns], axis=1)
        if "class" not in table or not {"path", "row"} & set(table):
            raise FarfieldError(
                f"labels needs the columns path and class, not {some_of(list(table))}"
            )
        raw = table.to_dict("records")
    elif isinstance(given, Mapping | pd.Series):
        pairs = (_by_place(given, target) if isinstance(given, pd.Series) else given).items()
        raw = [
            {"path" if isinstance(key, str | os.PathLike) else "row": key, "class": name}
            for key, name in pairs
        ]
    else:
        raise FarfieldError("labels must be a table with path and class, or a mapping to classes")
    records = [{key: cell_text(value) for key, value in record.items()} for record in raw]
    names = spell_classes("labels", [record["class"] for record in records], classes)
    return [record | {"class": names[record["class"]], "origin": "labels"} for record in records]


def _by_place(labels: pd.Series, target: Inputs) -> pd.Series:
    """A Series' index names rows as the target's own index does, if the target came with one."""
    if labels.index.name == "row":
        return labels
    if target.index is None:
        whole = len(labels) == len(target) and pd.api.types.is_integer_dtype(labels.index)
        is_in_order = labels.index.equals(pd.RangeIndex(len(labels)))
        if not target.root and not (is_in_order if whole else _is_plain(labels.index)):
            raise FarfieldError(
                "labels: the Series' index is not in order, and the target has no index to match "
                "it with. If the labels are in the target's order, pass "
                "labels.reset_index(drop=True). If it holds row numbers, pass labels.to_dict()"
            )
        return labels
    if labels.index.equals(target.index):
        return labels.reset_index(drop=True)
    if (
        not pd.api.types.is_integer_dtype(labels.index)
        and not labels.index.isin(target.index).all()
    ):
        return labels  # They are paths.
    if not (target.index.is_unique and labels.index.isin(target.index).all()):
        raise FarfieldError(
            "labels: the Series' index does not name one row each of the target's index: "
            "give a table with `path` or `row`, and `class`"
        )
    return labels.set_axis(target.index.get_indexer(labels.index))


def _is_plain(index: pd.Index) -> bool:
    """Whether an index holds paths, or row numbers that no shuffle has touched."""
    return not pd.api.types.is_integer_dtype(index) or index.is_monotonic_increasing
