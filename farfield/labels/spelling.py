"""The names in labels as they are spelled today, after renamings and slips of typing."""

from collections.abc import Iterable

from farfield.labels.history import Entry, History
from farfield.labels.label import Change
from farfield.tasks.base import Task
from farfield.tasks.vocabulary import Vocabulary


class Spelling:
    """`seen` is always the latest entry that a change's author knew of."""

    def __init__(self, history: History, task: Task) -> None:
        self.history, self.task, self.vocabulary = history, task, Vocabulary([])

    def names_in(self, labels: Iterable[str]) -> list[str]:
        names = (name for label in dict.fromkeys(labels) for name in self.task.names_in(label))
        return list(dict.fromkeys(names))

    def name_today(self, entry: Entry) -> str:
        """The entry's label, with the names that its classes have now."""
        return self._renamed(entry.name, self.history.revision_of(entry))

    def asked_today(self, entry: Entry) -> str:
        return self._renamed(entry.asked, self.history.revision_of(entry))

    def revision(self, change: Change, seen: Entry | None) -> int:
        return max(change.revision, self.history.revision_of(seen) if seen else 0)

    def declare_new_classes(self, changes: Iterable[Change]) -> None:
        declared = (self._of_author(change, None) for change in changes if change.is_new_class)
        self.vocabulary.declare(self.names_in(declared))

    def of_change(self, change: Change, seen: Entry | None) -> str:
        if not (name := self._of_author(change, seen)):
            return ""
        self._declare(change, name)
        return self.task.read(name, self.vocabulary, change.origin)

    def of_list(self, change: Change, seen: Entry | None) -> str:
        """As `of_change`, where the change's `name` is a table's own list of tags."""
        self._declare(change, listed := self._of_author(change, seen))
        self.vocabulary.add_list(self.task.names_in(listed), change.origin)
        return self.task.read(listed, self.vocabulary, change.origin)

    def _renamed(self, label: str, revision: int) -> str:
        if not any(place >= revision for place in self.history.renames):
            return label
        return self.task.renamed(label, lambda name: self.history.renamed(name, revision))

    def _of_author(self, change: Change, seen: Entry | None) -> str:
        """The change's label, after the renamings that its author had not seen."""
        revision, known = self.revision(change, seen), self.vocabulary.known

        def today(name: str) -> str:
            is_meant = change.base is None and (change.is_new_class or known.find(name))
            return name if is_meant else self.history.renamed(name, revision)

        return self.task.renamed(change.name, today)

    def _declare(self, change: Change, label: str) -> None:
        """A name that its author vouches for, or that a renaming gave, is no slip."""
        typed = () if change.is_new_class else self.task.names_in(change.name)
        self.vocabulary.declare(name for name in self.task.names_in(label) if name not in typed)
