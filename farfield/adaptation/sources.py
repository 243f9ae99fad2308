"""The labeled source, in any of the forms that `adapt` takes."""

import logging
import os
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from farfield.core.errors import FarfieldError, some_of
from farfield.datasets.class_names import check_slips, folders_named
from farfield.datasets.columns import feature_columns
from farfield.datasets.inputs import Inputs, content_keys, join_inputs, open_inputs, with_classes
from farfield.datasets.layouts import check_class_level
from farfield.datasets.manifest import one_spelling

log = logging.getLogger(__name__)


def open_sources(
    given: Any, kind: str = "images", known: Collection[str] = (), base: Path = Path()
) -> Inputs:
    """All the sources' labeled samples as one set, with one spelling for each class.

    `known` are the classes that the user has named.
    """
    several = isinstance(given, list | tuple) and not _is_pair(given)
    parts = [_open_one(source, kind, known, base) for source in (given if several else [given])]
    if (
        len({part.items.shape[1] if isinstance(part.items, np.ndarray) else 0 for part in parts})
        != 1
    ):
        raise FarfieldError(
            "source: give one or more, all of images or all of equally wide features"
        )
    joined = join_inputs(parts)
    classes = one_spelling(pd.Series(joined.classes)).tolist()
    folders = {name for part in parts if part.classes_are_folders for name in part.classes}
    check_slips("source", classes, {*known, *folders, *folders_named(joined.names, classes)})
    return _without_contradictions(replace(joined, classes=classes))


def _without_contradictions(source: Inputs) -> Inputs:
    """Leave out the files that stand, byte for byte, in two classes."""
    files = {row: item for row, item in enumerate(source.items) if isinstance(item, Path)}
    table = pd.DataFrame({"class": source.classes, "name": source.names}).iloc[list(files)]
    # Only files of equal size need to be read.
    table["size"] = [os.path.getsize(f) if os.path.isfile(f) else 0 for f in files.values()]
    table = table[(table.groupby("size")["class"].transform("nunique") > 1) & (table["size"] > 0)]
    table = table.assign(key=content_keys([files[row] for row in table.index]))
    table = table[(table.groupby("key")["class"].transform("nunique") > 1) & (table["key"] != "")]
    if table.empty:
        return source
    copies = [" = ".join(names) for _, names in table.groupby("key", sort=False)["name"]]
    message = f"source: copies of one file stand in different classes: {some_of(copies, 5)}"
    rest = source.pick(np.setdiff1d(np.arange(len(source)), table.index))
    if set(rest.classes) != set(source.classes):
        raise FarfieldError(f"{message}. Keep each file in one class")
    log.warning("%s. All %d of them are left out", message, len(table))
    return rest


def _is_pair(given: list | tuple) -> bool:
    """Whether this is (inputs, classes), and not two sources."""
    if len(given) != 2 or isinstance(given[1], str | os.PathLike | pd.DataFrame):
        return False
    if hasattr(given[1], "ndim") and not isinstance(given[1], pd.Series):
        return given[1].ndim == 1 or given[1].shape[1:] == (1,)
    return np.iterable(given[1]) and all(map(_is_label, given[1]))


def _is_label(value: Any) -> bool:
    tags = isinstance(value, list) and all(isinstance(tag, str) for tag in value)
    return tags or value is None or np.isscalar(value) or getattr(value, "ndim", None) == 0


def _open_one(given: Any, kind: str, known: Collection[str], base: Path) -> Inputs:
    if isinstance(given, list | tuple) and _is_pair(given):
        source = with_classes(open_inputs(given[0], kind, base=base), given[1])
    elif isinstance(given, str | os.PathLike) and not (base / Path(given).expanduser()).exists():
        raise FarfieldError(f"source: {given} does not exist")
    else:
        source = open_inputs(given, kind, known, base)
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
    if not len(labeled):
        raise FarfieldError(
            f"source: {shown} has no classes: give <class>/ folders, a table with path and class, "
            "or (inputs, classes). If they are all good parts, give them as --normal"
        )
    if lost := len(source) - len(labeled):
        names = [path for path, name in zip(source.names, source.classes, strict=True) if not name]
        such = f", such as {some_of(names[:: lost // 3 + 1])}" if names[0] else ""
        log.warning("source: %d samples of %s have no class, and are left out%s", lost, shown, such)
    return source.pick(labeled) if lost else source
