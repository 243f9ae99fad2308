"""All that was ever said of a result's samples, in order."""

import uuid
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from farfield.labels.label import CHECK, SAMPLE, TRAIN, Change, Label

# label:     somebody's decision
# update:    the same decision, after its file moved, its class was renamed or someone agreed
# conflict:  a decision that was based on an older state, and does not count until it is resolved
# forgotten: ends the sample's history, as if it had never had a label
Kind = Literal["label", "update", "conflict", "forgotten"]


def new_id() -> str:
    return f"e{uuid.uuid4().hex[:12]}"  # The letter keeps a spreadsheet from reading a number.


@dataclass(frozen=True)
class Entry:
    """One sample's label at one time. An empty `name` withdraws it."""

    sha256: str  # of the sample's content; empty if its file has never been seen
    path: str  # as tables show it; empty for a sample in memory
    row: int | None
    name: str
    purpose: str
    group: str = ""
    file: str = ""  # the absolute path
    thumbnail: str = ""
    sample: str = field(default_factory=new_id)  # the same in all the entries of one sample
    kind: Kind = "label"
    base: str = ""  # the ids of the entries that it was based on
    source: str = ""
    id: str = field(default_factory=new_id)
    asked: str = ""  # with tags: all those that it answers

    @property
    def label(self) -> Label:
        return Label(self.name, self.purpose, self.group, self.asked)

    def followed_by(self, kind: Kind, **changes: Any) -> "Entry":
        return replace(replace(self, kind=kind, base=self.id, id=new_id()), **changes)


@dataclass(frozen=True)
class Rename:
    """A class got another name. Changes that were made before it are read with the new one."""

    old: str
    new: str


Record = Entry | Rename


class History:
    def __init__(self, records: Iterable[Record] = ()) -> None:
        self.records: list[Record] = []
        self.entries: dict[str, list[Entry]] = {}  # by sample: all of its entries
        self.latest: dict[str, Entry] = {}  # by sample: the one that counts, the oldest first
        self.conflicts: dict[str, list[Entry]] = {}  # by sample: those that are not resolved
        self.ids: set[str] = set()  # of all the changes that it has taken in or that are outdated
        self.renames: dict[int, Rename] = {}  # by their places among the records
        self._places: dict[str, int] = {}
        self._decided: dict[str, int] = {}
        for record in records:
            self.add(record)

    def add(self, record: Record) -> None:
        place = len(self.records)
        self.records.append(record)
        if isinstance(record, Rename):
            self.renames[place] = record
            return
        sample = record.sample
        self.ids.update([record.id, *record.base.split()])
        self.entries.setdefault(sample, []).append(record)
        self._places[record.id] = place
        if record.kind == "conflict":
            self.conflicts.setdefault(sample, []).append(record)
            return
        self.latest.pop(sample, None)
        if record.kind != "forgotten":
            self.latest[sample] = record
        if record.kind != "update":
            self._decided[sample] = place
            self.conflicts.pop(sample, None)

    def last_known(self, ids: Iterable[str]) -> Entry | None:
        """The latest of these entries that has counted at some time."""
        places = sorted((self._places[each] for each in ids if each in self._places), reverse=True)
        found = map(self.records.__getitem__, places)
        return next((e for e in found if isinstance(e, Entry) and e.kind != "conflict"), None)

    def is_current(self, entry: Entry) -> bool:
        """Whether no other decision about its sample has been made since this entry."""
        return self._places[entry.id] >= self._decided.get(entry.sample, 0)

    def revision_of(self, entry: Entry) -> int:
        return self._places[entry.id]

    def renamed(self, name: str, revision: int) -> str:
        """Today's name of a class that had this one when the history had so many records."""
        for place, rename in self.renames.items():
            if place >= revision and name == rename.old:
                name = rename.new
        return name


def changed(change: Change, name: str, latest: Entry | None) -> Label:
    """The label that a change leaves. A random draw stays with its sample, whatever the label."""
    before = latest.label if latest else Label("")
    purpose = table_purpose(change, latest) if change.base is None else change.purpose
    if not purpose or (purpose == TRAIN and not change.sets_purpose):
        purpose = before.purpose
    group = before.group if change.group is None else change.group
    return Label(name, purpose, group, change.asked).over(Label("") if change.is_whole else before)


def table_purpose(change: Change, latest: Entry | None) -> str:
    """A table may ask a check label to train. It was drawn at random, so it then does both."""
    was_check = latest is not None and latest.purpose == CHECK
    return SAMPLE if was_check and change.purpose == TRAIN else change.purpose
