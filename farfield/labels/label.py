"""A sample's label, and a change that someone makes to it."""

import logging
from collections.abc import Collection
from dataclasses import dataclass, replace

from farfield.core.errors import check_choice, some_of
from farfield.datasets.inputs import Inputs
from farfield.datasets.manifest import NO_CLASS, name_key
from farfield.labels.answers import completed
from farfield.tasks.base import Task
from farfield.tasks.vocabulary import Vocabulary

log = logging.getLogger(__name__)

# A sample label is random like a check label, and also trains.
TRAIN, CHECK, SAMPLE = PURPOSES = "train", "check", "sample"


@dataclass(frozen=True)
class Label:
    """A label with no class and a random purpose marks a sample that was drawn but skipped."""

    name: str
    purpose: str = TRAIN
    group: str = ""  # such as the part that several photographs show
    asked: str = ""  # with tags: those that its author looked for; empty means all of them

    def over(self, earlier: "Label") -> "Label":
        """This label, with the earlier one's answers for the tags that it was not asked."""
        name, asked = completed(self.name, self.asked, earlier.name, earlier.asked)
        return replace(self, name=name, asked=asked)


Labels = dict[int, Label]  # by the target's row


@dataclass(frozen=True)
class Change:
    """What one person says of one sample. An empty `name` withdraws the label."""

    name: str
    purpose: str = ""  # empty keeps the stored one
    group: str | None = None  # None keeps the stored one

    # The sample. Its content counts if that is known, and otherwise the row that its path names.
    row: int | None = None
    path: str = ""
    sha256: str = ""
    thumbnail: str = ""

    # The ids of the entries that its author has seen for this sample, the latest last. It is
    # empty if the author saw no label, and None for a plain table, which does not say.
    base: tuple[str, ...] | None = None
    revision: int = 0  # how many records the history had then
    id: str = ""  # if it has one, it takes effect once, however often it is sent

    source: str = ""  # the table's file, or where else it was made
    origin: str = ""  # the file and line, for messages
    is_new_class: bool = False  # the author says that the name is no misspelling
    sets_purpose: bool = False  # even if that takes the sample out of the random draw

    asked: str = ""  # with tags: those that it answers. If empty, its table does not say.
    is_whole: bool = False  # whether the stored answers for other tags are withdrawn


def read_purpose(text: str, origin: str) -> str:
    check_choice(f"{origin}: purpose", purpose := text.strip().casefold() or TRAIN, PURPOSES)
    return purpose


def folders_are_classes(target: Inputs, known: Collection[str]) -> bool:
    """They are if one of them has a known class's name, or if too few classes are known."""
    folders, classes = (
        set(map(name_key, set(names) - {NO_CLASS})) for names in (target.classes, known)
    )
    if not target.classes_are_folders or not classes or folders & classes:
        return True
    return len(classes) < 2 <= len(folders)


def folder_labels(target: Inputs, count: bool, vocabulary: Vocabulary, task: Task) -> Labels:
    """The labels that the target's own folders or table give, if they `count`."""
    named = sorted(set(target.classes) - {NO_CLASS})
    if named and not count:
        log.warning(
            "the target's folders are not read as labels, since none is a known class: %s",
            some_of(named, 3),
        )
        return {}
    origin = "the target's folder" if target.classes_are_folders else "the target's table"
    spelled = {name: task.read(name, vocabulary, origin) for name in named}
    asked = target.asked or [""] * len(target)
    today = {text: task.renamed(text, lambda n: vocabulary.known.find(n) or n) for text in {*asked}}
    return {
        row: Label(spelled[name], asked=today[asked[row]])
        for row, name in enumerate(target.classes)
        if name
    }
