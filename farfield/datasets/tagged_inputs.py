"""Opening a source or a target whose samples have tags."""

import os
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from yaml import YAMLError

from farfield.core.errors import FarfieldError
from farfield.datasets.arrays import as_array
from farfield.datasets.exports import is_export, open_table, yolo_names
from farfield.datasets.inputs import Inputs, exported_inputs, listed_inputs, open_inputs
from farfield.datasets.listings import column_names_in
from farfield.datasets.manifest import sorted_names
from farfield.datasets.tag_cells import is_list, tag_speller
from farfield.datasets.tag_tables import Tagged, frame_has_tags, read_tags, table_of, tags_implied
from farfield.datasets.tags import NO_TAGS, join_asked


def implied_tags(given: Any, base: Path = Path()) -> list[str] | None:
    """None unless this is a table or an export of tags. Then: those that it declares."""
    if isinstance(given, pd.DataFrame):
        return frame_has_tags(given)
    if path := _table_path(given, base):
        names: set[str] = set()
        with suppress(ValueError, OSError, YAMLError):  # The reader names any fault.
            if path.is_dir() and (declared := yolo_names(path)):
                return list(declared.values())
            names = set() if is_export(path) else column_names_in(path)
            if "class" not in names or "annotation id" in names:
                return tags_implied(open_table(path))
        if "tags" in names and "class" not in names:
            return []
    return None


def open_tagged(given: Any, kind: str, known: Collection[str], base: Path) -> Inputs:
    """As `open_inputs`, but `classes` are labels of tags. A class folder counts as one tag.

    `asked` is empty for a sample if a table does not say which tags were looked for.
    """
    if isinstance(given, pd.DataFrame) and "path" in given:
        found = read_tags(table_of("the table", given.items()), known)
        inputs = open_inputs([each["path"] for each in found.records], kind)
        index = given.index if len(given) == len(inputs) else None
        return _with_records(replace(inputs, index=index), found)
    if not (path := _table_path(given, base)):
        return _one_tag_each(open_inputs(given, kind, known, base), known)
    table = open_table(path)
    if "path" not in table.header or not table.rows:
        raise FarfieldError(f"{path} lists no files: it needs a `path` column, and rows below it")
    found = read_tags(table, known)
    for record in (each for each in found.records if not each["path"]):
        raise FarfieldError(f"{record['origin']}: the path is empty")
    names = [record["path"].replace("\\", "/") for record in found.records]
    is_exported = is_export(path) or "annotation id" in table.header
    inputs = exported_inputs(path, names) if is_exported else listed_inputs(path, names, base)
    return _with_records(inputs, found)


def is_matrix(labels: Any, fewest: int = 2) -> bool:
    """Whether labels are 0 and 1 with a column for each tag, as scikit-learn takes them."""
    with suppress(ValueError, TypeError):
        if np.ndim(labels) == 2 and np.shape(labels)[1] >= fewest:
            values = as_array(labels.astype(float) if hasattr(labels, "columns") else labels)
            is_numeric = values.dtype.kind in "fiub"
            return is_numeric and bool((np.isin(values, (-1, 0, 1)) | np.isnan(values)).all())
    return False


def with_tags(inputs: Inputs, labels: Any, known: Sequence[str]) -> Inputs:
    """`labels` has each sample's tags, or is a matrix. `known` may name its columns, in order."""
    if is_matrix(labels, 1 if hasattr(labels, "shape") else 2):
        frame = _named_columns(labels, known).astype(float)
        if (frame == 0).any(axis=None):  # As in scikit-learn, -1 then means unknown.
            frame = frame.mask(frame == -1)
        columns, known = list(frame.items()), [*map(str, frame.columns), *known]
    else:
        columns = [("tag", labels if is_list(labels) else list(labels))]
    found = read_tags(table_of("tags", columns), known)
    if len(found.records) != len(inputs):
        raise FarfieldError(
            f"{len(inputs)} samples need as many lists of tags, not {len(found.records)}"
        )
    return _with_records(replace(inputs, classes_are_folders=False), found)


def _named_columns(matrix: Any, known: Sequence[str]) -> pd.DataFrame:
    if isinstance(matrix, pd.DataFrame):
        return matrix
    frame = pd.DataFrame(as_array(matrix))
    if len(known) == frame.shape[1]:
        return frame.set_axis(list(known), axis=1)
    if known and not set(map(str, frame.columns)) & set(known):
        raise FarfieldError(
            f"the source's tags have {frame.shape[1]} columns, but {len(known)} classes are named: "
            "name each column in order, or give a DataFrame"
        )
    return frame


def asked_for(inputs: Inputs, tags: Collection[str]) -> Inputs:
    """Labels that do not say which tags were looked for are then about all of these."""
    every = join_asked(tags)
    return replace(inputs, asked=[text or every for text in inputs.asked or ()])


def _table_path(given: Any, base: Path) -> Path | None:
    if not isinstance(given, str | os.PathLike):
        return None
    path = base / Path(given).expanduser()
    is_table = path.suffix.lower() in (".csv", ".tsv", ".txt") and path.is_file()
    return path if is_table or (path.exists() and is_export(path)) else None


def _with_records(inputs: Inputs, found: Tagged) -> Inputs:
    if len(inputs) != len(found.records):
        raise FarfieldError("each `path` of a table must name one file")
    labels, asked, groups = (
        [record.get(column, "") for record in found.records]
        for column in ("tags", "asked", "group")
    )
    own = groups if any(groups) else inputs.groups
    return replace(
        inputs, classes=labels, asked=asked, tags=found.tags, lists_tags=any(asked), groups=own
    )


def _one_tag_each(inputs: Inputs, known: Collection[str]) -> Inputs:
    if inputs.asked is not None:
        return inputs
    classes = list(map(tag_speller(str(inputs.root or "classes"), known), inputs.classes))
    tags = sorted_names(set(classes) - {NO_TAGS})
    return asked_for(replace(inputs, classes=classes, asked=[""] * len(inputs), tags=tags), tags)
