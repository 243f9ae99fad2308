"""Reading the labels that a user gives: a table's file, a DataFrame, or a mapping."""

import logging
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from farfield.adaptation.finding import RowFinder
from farfield.adaptation.labels import Label, Labels, read_purpose
from farfield.core.errors import FarfieldError, some_of
from farfield.core.files import file_digest
from farfield.datasets.class_names import (
    KnownClasses,
    cell_text,
    read_classes,
    several_tags,
    spell_classes,
)
from farfield.datasets.inputs import Inputs
from farfield.datasets.listings import read_rows
from farfield.datasets.manifest import name_key

log = logging.getLogger(__name__)
ASKED = "to_label.csv"
_OWN_COLUMNS = {"row", "path", "class", "purpose", "new class", "group", "version", "origin"}
Record = dict[str, str]  # a line's cells by their columns, and its `origin`


@dataclass
class GivenLabels:
    labels: Labels = field(default_factory=dict)
    absent: dict[str, Label] = field(default_factory=dict)  # by paths that the target lacks
    digest: str = ""  # of the file that they came from
    columns: set[str] = field(default_factory=set)


def read_labels(given: Any, target: Inputs, classes: Collection[str]) -> GivenLabels:
    """`classes` are the known ones, whose spelling stands whatever they look like."""
    found, finder = GivenLabels(), RowFinder(target)
    if isinstance(given, str | os.PathLike):
        records = file_records(file := Path(given).expanduser(), classes)
        found.digest, finder.base = file_digest(file), file.parent
    else:
        records = _records_in_memory(given, target, classes)
    _refuse_answers_elsewhere(records, KnownClasses(classes))
    found.columns = set(records[0]) if records else set()
    by_content = {key: row for row, key in enumerate(target.keys)} if _is_own(found.columns) else {}
    for record in records:
        path, row, origin = record.get("path", ""), record.get("row", ""), record["origin"]
        if not (path or row or record["class"]):
            continue
        new = record.get("new class", "").casefold() in ("yes", "true", "1", "x")
        purpose = read_purpose(record.get("purpose", ""), origin)
        label = Label(record["class"], purpose, new, origin, record.get("group", ""))
        if by_content:
            label, number = replace(label, new=True), _by_content(record, by_content, finder)
        else:
            number = finder.find(path, row, origin)
        if number is not None:
            sample = f"{origin}: {target.names[number] or f'row {number}'}"
            found.labels[number] = _agreed(found.labels.get(number, label), label, sample)
        elif label.name:
            found.absent[path] = label
    _report_gaps(found, finder)
    found.absent.pop("", None)  # A sample in memory can't be found again by a path.
    if found.digest and file.name == ASKED:  # There an empty class is only an open question.
        found.labels = {row: label for row, label in found.labels.items() if label.name}
    return found


def _is_own(columns: Collection[str]) -> bool:
    """Whether a table is a label store's, whose classes are meant as they are written."""
    return "sha256" in columns and "version" in columns


def _by_content(record: Record, rows: dict[str, int], finder: RowFinder) -> int | None:
    path, row, key, keys = (
        record.get("path"),
        record.get("row", ""),
        record["sha256"],
        finder.target.keys,
    )
    stated = int(row) if row.isdecimal() and int(row) < len(keys) else None
    stated = finder.find(path, "", record["origin"]) if path else stated
    if stated is not None and key in ("", keys[stated]):
        return stated
    return rows[key] if key and key in rows else stated if path else None


def _agreed(first: Label, second: Label, sample: str) -> Label:
    if first.name and second.name and name_key(first.name) != name_key(second.name):
        raise several_tags(sample, [first.name, second.name])
    if first.name and second.name and first.purpose != second.purpose:
        raise FarfieldError(f"{sample} has two labels: to {first.purpose}, and to {second.purpose}")
    return second if second.name else first


def _report_gaps(found: GivenLabels, finder: RowFinder) -> None:
    named = any(label.name for label in found.labels.values())
    for path, label in list(found.absent.items())[:1]:
        message = f"{label.origin}: {finder.explain_absence(path)}"
        if not named:  # Then it is likelier the wrong table, or the wrong target.
            raise FarfieldError(message)
        log.warning(
            "%s. Labels of absent files are kept but not used: %d", message, len(found.absent)
        )
    if found.labels and not named:
        log.warning("the labels hold no class: each of their class cells is empty")


def _refuse_answers_elsewhere(records: list[Record], known: KnownClasses) -> None:
    """A labeling program hands to_label.csv back with its answers in a column of its own."""
    if not records or any(record["class"] for record in records):
        return
    for column in records[0].keys() - _OWN_COLUMNS:
        cells = {record[column] for record in records} - {""}
        if cells and all(not cell.isdecimal() for cell in cells) and any(map(known.find, cells)):
            raise FarfieldError(
                f"labels: the `class` column is empty, but `{column}` holds classes: "
                f"delete `class`, and rename `{column}` to `class`"
            )


def file_records(path: Path, classes: Collection[str]) -> list[Record]:
    if not path.is_file():
        raise FarfieldError(f"labels: {path} does not exist")
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise FarfieldError(f"labels: save {path} as CSV UTF-8")
    header, rows = read_rows(path, ["class"], allow_empty=True, known=classes)
    if not {"path", "row"} & set(header):
        raise FarfieldError(f"{path} needs a `path` column; its columns are {some_of(header)}")
    column = [cells[header.index("class")] for _, cells in rows]
    names = list(map(cell_text, column)) if _is_own(header) else read_classes(path, column, classes)
    return [
        dict(zip(header, map(cell_text, cells), strict=True))
        | {"class": name, "origin": f"{path}, line {line}"}
        for (line, cells), name in zip(rows, names, strict=True)
    ]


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
        if whole and not labels.index.is_monotonic_increasing:
            log.warning(
                "labels: the Series' index is read as the target's row numbers. If the labels are "
                "in the target's order, pass labels.reset_index(drop=True)"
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
