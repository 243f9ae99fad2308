"""What there is to learn from: the opened source and target, and what is known of the classes."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from farfield.adaptation.config import AdaptConfig
from farfield.adaptation.normal import with_normal
from farfield.adaptation.sources import open_sources, sources_have_tags
from farfield.adaptation.teachers import Teacher, open_teacher
from farfield.core.errors import FarfieldError
from farfield.datasets.class_names import KnownClasses, cell_text, check_slips
from farfield.datasets.inputs import Inputs, join_inputs, open_inputs
from farfield.datasets.kinds import kind_of
from farfield.datasets.listings import read_rows
from farfield.datasets.manifest import sorted_names
from farfield.datasets.samples import Sample
from farfield.datasets.tagged_inputs import asked_for, implied_tags, open_tagged
from farfield.datasets.tags import split_tags
from farfield.tasks.inspection import ANOMALOUS
from farfield.tasks.vocabulary import Vocabulary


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
        tags = bool(config.tags) or (source is not None and sources_have_tags(source, base))
        opened = None if source is None else open_sources(source, kind, declared, base, tags)
        if not tags and _target_has_tags(config, [*declared, *(opened.classes if opened else ())]):
            return cls.open(replace(config, tags=True))
        if tags and (config.normal is not None or config.false_alarms is not None):
            raise FarfieldError(
                "normal: it can't be combined with tags. Give a good sample the label `none`"
            )
        opened, normal = (opened, None) if tags else with_normal(config, opened, kind, declared)
        in_source = [] if opened is None else opened.tags or () if tags else opened.classes
        known = KnownClasses([*in_source, *[ANOMALOUS] * bool(normal)])
        described = {known.find(name) or name: text for name, text in named.items()}
        fixed = [normal, ANOMALOUS] if normal else []
        names = sorted_names([*in_source, *described, *fixed])
        if tags:
            new, names = _tagged_target(config, kind, names)
        else:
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
            teacher = open_teacher(teacher, new, in_order, config.device, tags)
            names = sorted_names([*names, *teacher.classes])
        arrivals = np.zeros(len(new), int)
        return cls(opened, new, kind, names, described, arrivals, teacher, normal, tags)

    @property
    def everything(self) -> Inputs:
        return join_inputs([self.target, self.source])

    def sample(self, number: int) -> Sample:
        count = len(self.target)
        return self.target.sample(number) if number < count else self.source.sample(number - count)


def _target_has_tags(config: AdaptConfig, classes: list[str]) -> bool:
    """Columns of 0 and 1, or boxes, may be about something else than the known classes."""
    if config.normal is not None:
        return False
    listed = implied_tags(config.target, config.working_folder)
    if not listed:
        return listed is not None
    has_classes = classes or config.teacher is not None or config.tags is False
    return any(map(KnownClasses(set(classes)).find, listed)) or not has_classes


def _tagged_target(config: AdaptConfig, kind: str, names: list[str]) -> tuple[Inputs, list[str]]:
    """The target, and the known tags with those of its table. Its folders may be no tags."""
    vocabulary = Vocabulary([*names, *(config.new_classes or ())])
    target = open_tagged(config.target, kind, vocabulary.names, config.working_folder)
    if target.classes_are_folders:
        return target, names
    vocabulary.add_list(target.tags or (), "the target's table")
    if not target.lists_tags:
        present = [tag for label in target.classes for tag in split_tags(label)]
        check_slips("target", present, [*names, *(config.new_classes or ())])
    names = sorted_names([*names, *(target.tags or ())])
    return asked_for(target, names), names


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
