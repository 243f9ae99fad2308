"""Reading `normal`: which class has no defects, and its samples."""

import os
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from farfield.adaptation.config import AdaptConfig
from farfield.core.errors import FarfieldError, some_of
from farfield.datasets.class_names import KnownClasses, cell_text
from farfield.datasets.inputs import Inputs, join_inputs, open_inputs
from farfield.datasets.manifest import NO_CLASS, sorted_names
from farfield.tasks.inspection import ANOMALOUS, NORMAL


def with_normal(
    config: AdaptConfig, source: Inputs | None, kind: str, declared: Collection[str]
) -> tuple[Inputs | None, str | None]:
    """The source with any normal samples added, and the normal class's name if there is one."""
    given, in_source = config.normal, sorted_names(source.classes if source else ())
    known = KnownClasses([*declared, *in_source])
    if given is None:
        is_alone = len(in_source) == 1 and config.teacher is None and config.uses_auto
        if not is_alone and config.false_alarms is not None:
            raise FarfieldError("false_alarms: say with --normal which class or images are good")
        return source, in_source[0] if is_alone else None
    if not config.uses_auto or config.teacher is not None or config.shares is not None:
        raise FarfieldError("normal: it has a method of its own, and takes no teacher or shares")
    if _is_name(given, known, config.working_folder):
        name = known.find(cell_text(given)) or cell_text(given)
    else:
        source, name = _with_samples(given, source, kind, known, config.working_folder)
    if (unnamed := KnownClasses([ANOMALOUS])).find(name):
        raise FarfieldError(f"normal: the good class can't be called {ANOMALOUS!r}")
    if source:
        source = replace(source, classes=[unnamed.find(each) or each for each in source.classes])
    return source, name


def _is_name(given: Any, known: KnownClasses, base: Path) -> bool:
    if isinstance(given, os.PathLike) or not np.isscalar(given):
        return False
    text = cell_text(given)
    is_path = os.path.exists(base / os.path.expanduser(text)) or bool({"/", "\\"} & set(text))
    return known.find(text) is not None or not is_path


def _with_samples(
    given: Any, source: Inputs | None, kind: str, known: KnownClasses, base: Path
) -> tuple[Inputs, str]:
    """A folder that has a class's name, such as labeled/good, adds to that class."""
    name = known.find(NORMAL) or NORMAL
    if isinstance(given, str | os.PathLike):
        if not (base / Path(given).expanduser()).exists():
            raise FarfieldError(f"normal: {given} does not exist")
        name = known.find(Path(given).name) or name
    good = open_inputs(given, kind, base=base)
    if not len(good):
        raise FarfieldError("normal: it holds no samples")
    if not good.classes_are_folders and len(set(good.classes) - {NO_CLASS}) > 1:
        raise FarfieldError("normal: this table has several classes: give it as the source")
    good = replace(good, classes=[name] * len(good))
    if source is None:
        return good, name
    if len({getattr(each.items, "shape", ())[1:] for each in (source, good)}) > 1:
        raise FarfieldError("normal: give images or equally wide features, as in the source")
    return join_inputs([good, _without(source, good, name)]), name


def _without(source: Inputs, good: Inputs, name: str) -> Inputs:
    """The source's samples that are not among the good ones. Those must not have another class."""
    is_twice = np.isin(source.keys, list(filter(None, good.keys)))
    if clashes := [row for row in np.flatnonzero(is_twice) if source.classes[row] != name]:
        shown = [f"{source.names[row] or row} ({source.classes[row]})" for row in clashes]
        raise FarfieldError(
            f"normal: the source has some of these samples in another class: {some_of(shown, 3)}. "
            "Keep each in one place, or give the good class's name as --normal"
        )
    return source.pick(np.flatnonzero(~is_twice))
