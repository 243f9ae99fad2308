"""The labeled source, in any of the forms that `adapt` takes."""

import logging
import os
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from farfield.core.errors import FarfieldError
from farfield.datasets.inputs import Inputs, join_inputs, open_inputs, with_classes
from farfield.datasets.manifest import one_spelling

log = logging.getLogger(__name__)


def open_sources(given: Any, kind: str = "images") -> Inputs:
    """All the sources' labeled samples as one set, with one spelling for each class."""
    several = isinstance(given, list | tuple) and not _is_pair(given)
    parts = [_open_one(source, kind) for source in (given if several else [given])]
    if (
        len({part.items.shape[1] if isinstance(part.items, np.ndarray) else 0 for part in parts})
        != 1
    ):
        raise FarfieldError(
            "source: give one or more, all of images or all of equally wide features"
        )
    joined = join_inputs(parts)
    return replace(joined, classes=one_spelling(pd.Series(joined.classes)).tolist())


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


def _open_one(given: Any, kind: str) -> Inputs:
    if isinstance(given, list | tuple) and _is_pair(given):
        source = with_classes(open_inputs(given[0], kind), given[1])
    elif isinstance(given, str | os.PathLike) and not os.path.exists(os.path.expanduser(given)):
        raise FarfieldError(f"source: {given} does not exist")
    else:
        source = open_inputs(given, kind)
    shown = given if isinstance(given, str | os.PathLike) else "one in memory"
    labeled = np.flatnonzero(np.array(source.classes) != "")
    if not len(labeled):
        raise FarfieldError(
            f"source: {shown} has no classes: give <class>/ folders, a table with path and class, "
            "or (inputs, classes)"
        )
    if lost := len(source) - len(labeled):
        log.warning("source: %d samples of %s have no class, and are left out", lost, shown)
    return source.pick(labeled) if lost else source
