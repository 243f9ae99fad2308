"""What there is to learn from: the opened source and target, and what is known of the classes."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from farfield.adaptation.config import AdaptConfig
from farfield.adaptation.normal import with_normal
from farfield.adaptation.sources import open_sources
from farfield.adaptation.teachers import Teacher, open_teacher
from farfield.core.errors import FarfieldError
from farfield.datasets.class_names import KnownClasses, cell_text
from farfield.datasets.inputs import Inputs, join_inputs, open_inputs
from farfield.datasets.kinds import kind_of
from farfield.datasets.listings import read_rows
from farfield.datasets.manifest import sorted_names
from farfield.datasets.samples import Sample
from farfield.tasks.inspection import ANOMALOUS


@dataclass
class Domains:
    """Samples have one numbering: the target's rows, and after them the source's."""

    source: Inputs
    target: Inputs
    kind: str
    classes: list[str]  # those that are known before any label of the target
    descriptions: dict[str, str]
    arrivals: np.ndarray  # for each target sample: in which of the saved rounds it was new
    teacher: Teacher | None = None
    normal: str | None = None  # the class that has no defects, if the others are defects
    tags: bool = False  # whether a sample has any number of classes

    @classmethod
    def open(cls, config: AdaptConfig) -> "Domains":
        source, base = config.source, config.working_folder
        classes, teacher = config.located(config.classes), config.located(config.teacher)
        kind = kind_of(config.located(config.target if source is None else source))
        named = read_classes(classes)
        declared = [*named, *(config.new_classes or ())]
        opened = None if source is None else open_sources(source, kind, declared, base)
        opened, normal = with_normal(config, opened, kind, declared)
        known = KnownClasses([*(opened.classes if opened else ()), *[ANOMALOUS] * bool(normal)])
        described = {known.find(name) or name: text for name, text in named.items()}
        fixed = [normal, ANOMALOUS] if normal else []
        names = sorted_names([*(opened.classes if opened else ()), *described, *fixed])
        new = open_inputs(config.target, kind, names, base)
        new = new.with_columns(opened.columns if opened else None)
        if not len(new):
            raise FarfieldError("the target is empty")
        opened = opened or new.pick(np.zeros(0, int))
        first, second = (
            f"{each.items.shape[1]} features" if isinstance(each.items, np.ndarray) else "images"
            for each in (opened, new)
        )
        if first != second:
            raise FarfieldError(
                f"the source has {first}, but the target {second}: they must be alike"
            )
        if teacher is not None:
            in_order = list(dict.fromkeys([*described, *names]))
            teacher = open_teacher(teacher, new, in_order, config.device)
            names = sorted_names([*names, *teacher.classes])
        return cls(opened, new, kind, names, described, np.zeros(len(new), int), teacher, normal)

    @property
    def everything(self) -> Inputs:
        return join_inputs([self.target, self.source])

    def sample(self, number: int) -> Sample:
        count = len(self.target)
        return self.target.sample(number) if number < count else self.source.sample(number - count)


def read_classes(given: Any) -> dict[str, str]:
    """Each class's description, or "". `given` is names, a mapping, or a table of them."""
    if given is None:
        return {}
    if isinstance(given, str | os.PathLike):
        path = Path(given).expanduser()
        is_table = isinstance(given, os.PathLike) or path.suffix.lower() in (".csv", ".tsv", ".txt")
        given = _table_of_classes(path) if is_table else str(given).split(",")
    elif hasattr(given, "columns") and "class" in given:
        given = dict(zip(given["class"], given.get("description", [""] * len(given)), strict=True))
    if not isinstance(given, Iterable):
        raise FarfieldError("classes: give names, or a mapping from class to description")
    pairs = given.items() if isinstance(given, Mapping) else ((name, "") for name in given)
    found: dict[str, str] = {}
    for name, text in ((cell_text(name), cell_text(text)) for name, text in pairs):
        if name and KnownClasses(found).find(name):
            raise FarfieldError(f"classes: {name!r} is named twice")
        found |= {name: text} if name else {}
    return found


def _table_of_classes(path: Path) -> dict[str, str]:
    if not path.is_file():
        raise FarfieldError(f"classes: {path} does not exist")
    header, rows = read_rows(path, ["class"])
    records = [dict(zip(header, cells, strict=True)) for _, cells in rows]
    return {record["class"]: record.get("description", "") for record in records}
