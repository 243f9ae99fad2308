"""The target's labels, and their classes in the source's spelling."""

import logging
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace

from farfield.core.errors import FarfieldError, check_choice, some_of
from farfield.datasets.class_names import KnownClasses, several_tags
from farfield.datasets.inputs import Inputs
from farfield.datasets.manifest import NO_CLASS, name_key

log = logging.getLogger(__name__)
# A sample label is random like a check label, and also trains.
TRAIN, CHECK, SAMPLE = PURPOSES = "train", "check", "sample"


@dataclass(frozen=True)
class Label:
    name: str  # of the class; empty withdraws an earlier label
    purpose: str = TRAIN
    new: bool = field(default=False, compare=False)  # the user says that it is no misspelling
    origin: str = field(default="", compare=False)  # where it was read, for messages
    group: str = ""  # such as the part that several photographs show


Labels = dict[int, Label]  # by the target's row


def read_purpose(text: str, origin: str) -> str:
    check_choice(f"{origin}: purpose", purpose := text.strip().casefold() or TRAIN, PURPOSES)
    return purpose


def folder_labels(target: Inputs, classes: Collection[str]) -> Labels:
    """Folders count as classes only if one of them has a known class's name, or none is known."""
    named, known = set(target.classes) - {NO_CLASS}, set(map(name_key, classes))
    if target.classes_are_folders and known and not set(map(name_key, named)) & known:
        if named:
            log.warning(
                "the target's folders are not read as labels, since none is a known class: %s",
                some_of(sorted(named), 3),
            )
        return {}
    origin = "the target's folder" if target.classes_are_folders else "the target's table"
    return {row: Label(name, origin=origin) for row, name in enumerate(target.classes) if name}


def in_known_spelling(
    labels: Mapping[int, Label], classes: Iterable[str], new_classes: Iterable[str] = ()
) -> Labels:
    """Each class as the source spells it. One that looks like a slip or like two is refused."""
    declared = [*new_classes, *(label.name for label in labels.values() if label.new)]
    names, spelled = list(classes), {}
    known = KnownClasses(names)
    known = KnownClasses(names := [*(n for n in declared if known.find(n) is None), *names])
    for row, label in sorted(labels.items()):
        if label.name and known.find(label.name) is None:
            _check_new_class(label, known, names)
            known = KnownClasses(names := [*names, label.name])
        if name := known.find(label.name):
            spelled[row] = replace(label, name=name)
    return spelled


def _check_new_class(label: Label, known: KnownClasses, names: list[str]) -> None:
    if tags := known.several_in(label.name) or known.several_in(label.name, " +/"):
        raise several_tags(f"{label.origin}: the sample", tags)
    if near := [name for name in names if _is_slip(name_key(label.name), name_key(name))]:
        raise FarfieldError(
            f"{label.origin}: there is no class {label.name!r}; the nearest is {near[0]!r}. "
            "If it is a class of its own, name it with --new-class"
        )
    log.warning("%r is a class that only the target has", label.name)


def _is_slip(typed: str, known: str) -> bool:
    """Whether one name is the other with a slip of the finger. `type 7` is no slip of `type 1`."""
    if re.findall(r"\d+", typed) != re.findall(r"\d+", known) or min(len(typed), len(known)) < 3:
        return False
    first, second = (re.sub(r"\W", "", name) for name in (typed, known))
    return _edits(first, second) <= (1 if min(len(first), len(second)) < 7 else 2)


def _edits(first: str, second: str) -> int:
    """The fewest letters to add, drop, replace or swap."""
    table = [[max(i, j) for j in range(len(second) + 1)] for i in range(len(first) + 1)]
    for i, a in enumerate(first, 1):
        for j, b in enumerate(second, 1):
            table[i][j] = min(
                table[i - 1][j] + 1, table[i][j - 1] + 1, table[i - 1][j - 1] + (a != b)
            )
            if i > 1 and j > 1 and first[i - 2 : i] == second[j - 2 : j][::-1]:
                table[i][j] = min(table[i][j], table[i - 2][j - 2] + 1)
    return table[-1][-1]
