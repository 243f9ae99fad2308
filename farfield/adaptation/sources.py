"""The labeled source, in any of the forms that `adapt` takes."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from farfield.core.errors import FarfieldError, some_of
from farfield.datasets.class_names import check_slips, folders_named
from farfield.datasets.columns import feature_columns
from farfield.datasets.exports import export_inside, refuse_packed_export
from farfield.datasets.inputs import Inputs, content_keys, join_inputs, open_inputs, with_classes
from farfield.datasets.layouts import check_class_level
from farfield.datasets.manifest import one_spelling
from farfield.datasets.tag_cells import is_list
from farfield.datasets.tag_tables import are_lists_of_tags, united
from farfield.datasets.tagged_inputs import (
    asked_for,
    implied_tags,
    is_matrix,
    open_tagged,
    with_tags,
)
from farfield.datasets.tags import split_tags

log = logging.getLogger(__name__)

_HOW_TO_SAY_NONE = (
    ". For a sample that has no tags, write `none`; in Python [], and for YOLO an empty label file"
)


def open_sources(
    given: Any,
    kind: str = "images",
    known: Sequence[str] = (),
    base: Path = Path(),
    tags: bool = False,
) -> Inputs:
    """All the sources' labeled samples as one set, with one spelling for each class.

    `known` are the classes that the user has named.
    """
    parts: list[Inputs] = []
    for source in _each_source(given):
        earlier = [tag for part in parts for tag in part.tags or ()]
        parts.append(_open_one(source, kind, list(dict.fromkeys([*known, *earlier])), base, tags))
    if (
        len({part.items.shape[1] if isinstance(part.items, np.ndarray) else 0 for part in parts})
        != 1
    ):
        raise FarfieldError(
            "source: give one or more, all of images or all of equally wide features"
        )
    joined = join_inputs(parts)
    folders = {name for part in parts if part.classes_are_folders for name in part.classes}
    if tags:
        # A tag that has a column or a category of its own is meant as it is written.
        listed = {tag for part in parts if part.lists_tags for tag in part.tags or ()}
        present = [tag for label in joined.classes for tag in split_tags(label)]
        check_slips("source", present, {*known, *folders, *listed})
        return _with_copies_joined(joined)
    classes = one_spelling(pd.Series(joined.classes)).tolist()
    check_slips("source", classes, {*known, *folders, *folders_named(joined.names, classes)})
    return _without_contradictions(replace(joined, classes=classes))


def sources_have_tags(given: Any, base: Path) -> bool:
    """Whether a source shows by its form that its samples have tags."""
    return any(
        is_matrix(each[1]) or are_lists_of_tags(each[1])
        if _is_pair(each)
        else implied_tags(each, base) is not None
        for each in _each_source(given)
    )


def _each_source(given: Any) -> Sequence[Any]:
    return given if isinstance(given, list | tuple) and not _is_pair(given) else [given]


def _unlike_copies(source: Inputs) -> pd.DataFrame:
    """The files that stand, byte for byte, under two labels: their rows, `name` and `key`."""
    files = {row: item for row, item in enumerate(source.items) if isinstance(item, Path)}
    table = pd.DataFrame({"class": source.classes, "name": source.names}).iloc[list(files)]
    # Only files of equal size need to be read.
    table["size"] = [os.path.getsize(f) if os.path.isfile(f) else 0 for f in files.values()]
    table = table[(table.groupby("size")["class"].transform("nunique") > 1) & (table["size"] > 0)]
    table = table.assign(key=content_keys([files[row] for row in table.index]))
    return table[(table.groupby("key")["class"].transform("nunique") > 1) & (table["key"] != "")]


def _with_copies_joined(source: Inputs) -> Inputs:
    """A file that lies in two class folders has both tags."""
    labels, asked, spare = list(source.classes), list(source.asked or ()), []
    for _, copies in _unlike_copies(source).groupby("key"):
        rows = list(copies.index)
        for texts in labels, asked:
            texts[rows[0]] = united(*(texts[row] for row in rows))
        spare += rows[1:]
    joined = replace(source, classes=labels, asked=asked)
    return joined.pick(np.setdiff1d(np.arange(len(source)), spare)) if spare else joined


def _without_contradictions(source: Inputs) -> Inputs:
    """Leave out the files that stand in two classes."""
    if (table := _unlike_copies(source)).empty:
        return source
    copies = [" = ".join(names) for _, names in table.groupby("key", sort=False)["name"]]
    message = f"source: copies of one file stand in different classes: {some_of(copies, 5)}"
    rest = source.pick(np.setdiff1d(np.arange(len(source)), table.index))
    if set(rest.classes) != set(source.classes):
        raise FarfieldError(f"{message}. Keep each file in one class")
    log.warning("%s. All %d of them are left out", message, len(table))
    return rest


def _is_pair(given: Any) -> bool:
    """Whether this is (inputs, classes), and not two sources."""
    if not isinstance(given, list | tuple) or len(given) != 2:
        return False
    if isinstance(labels := given[1], str | os.PathLike):
        return False
    if isinstance(labels, tuple) and _is_pair(labels) and not np.isscalar(labels[0]):
        return False
    if is_matrix(labels, fewest=1):
        return True
    if hasattr(labels, "ndim") and not isinstance(labels, pd.Series):
        return not isinstance(labels, pd.DataFrame) and (
            labels.ndim == 1 or labels.shape[1:] == (1,)
        )
    return np.iterable(labels) and all(map(_is_label, labels))


def _is_label(value: Any) -> bool:
    if is_list(value):
        return all(isinstance(tag, str | int | np.integer) for tag in value)
    return (
        value is None or value is pd.NA or np.isscalar(value) or getattr(value, "ndim", None) == 0
    )


def _open_one(given: Any, kind: str, known: Sequence[str], base: Path, tags: bool) -> Inputs:
    if _is_pair(given):
        inputs = open_inputs(given[0], kind, base=base)
        source = with_tags(inputs, given[1], known) if tags else with_classes(inputs, given[1])
    elif isinstance(given, str | os.PathLike) and not (base / Path(given).expanduser()).exists():
        raise FarfieldError(f"source: {given} does not exist")
    else:
        refuse_packed_export(given, base)
        source = (open_tagged if tags else open_inputs)(given, kind, known, base)
    source = asked_for(source, source.tags or ()) if tags else source
    shown = given if isinstance(given, str | os.PathLike) else "one in memory"
    if source.classes_are_folders and source.root:
        folders = {os.path.dirname(str(file)) for file in source.items}
        inside = (Path(folder).relative_to(source.root).parts for folder in folders)
        check_class_level(f"source: {shown}", inside, known)
    if source.columns:
        kept = feature_columns("source", source.columns) or list(range(len(source.columns)))
        features, names = np.asarray(source.items)[:, kept], [source.columns[n] for n in kept]
        source = replace(source, items=features, columns=names)
    labeled = np.flatnonzero(np.array(source.classes) != "")
    if not len(labeled) and source.root and (export := export_inside(source.root)):
        raise FarfieldError(f"source: {shown} has no class folders. For its tags, give {export}")
    if not len(labeled) and tags:
        raise FarfieldError(
            f"source: {shown} has no tags: give a table with path and tags, <class>/ folders, or "
            "(inputs, lists of tags)"
        )
    if not len(labeled):
        raise FarfieldError(
            f"source: {shown} has no classes: give <class>/ folders, a table with path and class, "
            "or (inputs, classes). If they are all good parts, give them as --normal"
        )
    if lost := len(source) - len(labeled):
        names = [path for path, name in zip(source.names, source.classes, strict=True) if not name]
        such = f", such as {some_of(names[:: lost // 3 + 1])}" if names[0] else ""
        such += _HOW_TO_SAY_NONE if tags else ""
        log.warning("source: %d samples of %s have no class, and are left out%s", lost, shown, such)
    return source.pick(labeled) if lost else source
