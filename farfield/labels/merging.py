"""The one place where changes meet the stored labels, as in version control.

Each change says which entry it was based on. If someone has decided otherwise since, the stored
label stands, and the change is kept beside it as a conflict.
"""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace

from farfield.core.files import fingerprint
from farfield.labels.answers import as_asked, only_adds
from farfield.labels.history import Entry, History, Kind, Record, Rename, changed, new_id
from farfield.labels.label import TRAIN, Change, Label, Labels
from farfield.labels.matching import Matcher
from farfield.labels.places import Places
from farfield.labels.plain_tables import PlainTables
from farfield.labels.spelling import Spelling
from farfield.labels.thumbnails import thumbnail_of
from farfield.tasks.base import Task
from farfield.tasks.vocabulary import Vocabulary


@dataclass(frozen=True)
class Conflict:
    row: int
    stored: Entry
    name: str  # the class that the other person gave
    source: str
    asked: str = ""


@dataclass(frozen=True)
class Labeling:
    """What labels are about: the target's samples, the task, and the classes known beforehand."""

    matcher: Matcher
    task: Task
    classes: list[str]


class LabelState:
    """A history, matched to today's target. Changing it writes nothing: a store does that."""

    def __init__(self, history: History, labeling: Labeling) -> None:
        self.history, self.labeling, self.matcher = history, labeling, labeling.matcher
        self.target, self.task = labeling.matcher.target, labeling.task
        self._stored = len(history.records)
        self._places, self.spelling = Places(history, self.matcher), Spelling(history, self.task)
        self._rows, self._samples = self._places.rows, self._places.samples
        if self.task.overlaps:
            self._ask_for_earlier_classes()
        texts = (text for entry in history.latest.values() for text in (entry.name, entry.asked))
        self.spelling.vocabulary = Vocabulary([*labeling.classes, *self.spelling.names_in(texts)])

    @property
    def vocabulary(self) -> Vocabulary:
        return self.spelling.vocabulary

    @property
    def entries(self) -> dict[int, Entry]:
        """Each row's latest entry, the oldest first."""
        latest = self.history.latest
        return {self._rows[sample]: latest[sample] for sample in latest if sample in self._rows}

    @property
    def labels(self) -> Labels:
        """The labels that stand, and the random samples that were skipped."""
        entries = self.entries.items()
        return {row: each.label for row, each in entries if each.name or each.purpose != TRAIN}

    @property
    def waiting(self) -> list[Entry]:
        """The labels of samples that the target does not have now."""
        return [e for e in self.history.latest.values() if e.name and e.sample not in self._rows]

    @property
    def added_classes(self) -> list[str]:
        """The classes that labels have added, in the order in which they first came."""
        in_use = set(self.spelling.names_in(entry.name for entry in self.history.latest.values()))
        entries = (each for each in self.history.records if isinstance(each, Entry))
        return [
            name
            for name in self.spelling.names_in(map(self.spelling.name_today, entries))
            if name in in_use
        ]

    @property
    def conflicts(self) -> list[Conflict]:
        found = [
            Conflict(
                self._rows[sample],
                self.history.latest[sample],
                name,
                entry.source,
                self.spelling.asked_today(entry),
            )
            for sample, entries in self.history.conflicts.items()
            for name, entry in {self.spelling.name_today(each): each for each in entries}.items()
            if sample in self._rows
        ]
        return [each for each in found if each.name != each.stored.name]

    def base_of(self, row: int) -> tuple[str, ...]:
        """The base of a change that is made in full knowledge of this state."""
        return (self.history.latest[self._samples[row]].id,) if row in self._samples else ()

    def unsaved(self, since: int = 0) -> list[Record]:
        """The records that this state has gained. Only now are their thumbnails made."""
        return [
            replace(each, thumbnail=thumbnail_of(self.target.sample(self._rows[each.sample])))
            if isinstance(each, Entry) and each.sample in self._rows and not each.thumbnail
            else each
            for each in self.history.records[max(since, self._stored) :]
        ]

    def merge(self, changes: Iterable[Change]) -> list[Change]:
        """Take the changes in. Returns them with their bases, to be merged into a later state."""
        changes, known = list(changes), frozenset(self.vocabulary.names)
        self.spelling.declare_new_classes(changes)
        tables = PlainTables(self._places, self.spelling)
        based = tables.with_bases(
            tables.with_asked(changes, known) if self.task.overlaps else changes
        )
        for change in based:
            self._merge(change)
        return based

    def rename(self, old: str, new: str) -> None:
        """Rename a class in all labels, also in those whose files are absent."""
        new = self.vocabulary.known.find(new) or new
        self.spelling.vocabulary = Vocabulary(
            [*(n for n in self.vocabulary.names if n != old), new]
        )
        self.history.add(Rename(old, new))
        for entry in list(self.history.latest.values()):
            name, asked = self.spelling.name_today(entry), self.spelling.asked_today(entry)
            if old in self.spelling.names_in([entry.name, entry.asked]):
                self.history.add(entry.followed_by("update", name=name, asked=asked))

    def follow_files(self) -> None:
        """Record where each labeled file is now, and what it holds, if that has changed."""
        for row, entry in self.entries.items():
            place, sample = self._places.of_row(row), self.target.sample(row)
            has_moved = any(getattr(entry, key) != place[key] for key in ("sha256", "path", "row"))
            if sample.sha256 and (has_moved or (not entry.thumbnail and thumbnail_of(sample))):
                self.history.add(entry.followed_by("update", **place))

    def _ask_for_earlier_classes(self) -> None:
        """Labels from a round with one class a sample chose among that round's classes."""
        earlier = [each for each in self.history.latest.values() if each.name and not each.asked]
        if asked := as_asked(frozenset(self.spelling.names_in(each.name for each in earlier))):
            for entry in earlier:
                own_id = f"e{fingerprint(entry.id, asked)[:12]}"  # the same in each reading
                self.history.add(entry.followed_by("update", asked=asked, id=own_id))

    def _merge(self, change: Change) -> None:
        seen = self.history.last_known(change.base or ())
        row, latest = self._places.locate(change, seen)
        if latest and change.id in self.history.ids:
            return
        stands, name = latest.name if latest else "", self.spelling.of_change(change, seen)
        is_behind = latest is not None and (
            not (seen.sample == latest.sample and self.history.is_current(seen))
            if seen
            else bool(stands)
        )
        change = replace(change, is_whole=False) if is_behind and change.is_whole else change
        if is_behind and name == (self.spelling.name_today(seen) if seen else ""):
            name = stands  # Its author left the class as they found it.
            change = replace(change, asked=change.asked or (latest.asked if latest else ""))
        label = changed(change, name, latest)
        name, is_clash = label.name, label.name != stands
        kind: Kind = "label"
        if latest and only_adds(name, stands, latest.asked):
            is_clash = False
        if is_behind and is_clash and (stands or (seen and seen.name)):
            kind = "conflict"
        elif (
            latest and name == stands and (is_behind or latest.sample not in self.history.conflicts)
        ):
            kind = "update"
        is_nothing = label == (latest.label if latest else Label(""))
        if is_nothing and not change.id and (kind == "update" or not latest):
            return
        entry = latest or Entry(
            change.sha256, change.path, None, "", TRAIN, thumbnail=change.thumbnail
        )
        entry = entry.followed_by(
            kind,
            **(
                self._places.of_row(row)
                if row is not None and (self.target.keys[row] or not latest)
                else {}
            ),
            **asdict(label),
            base=" ".join(change.base or ()),
            source=entry.source if kind == "update" else change.source,
            id=change.id if change.id and change.id not in self.history.ids else new_id(),
        )
        self.history.add(entry)
        self._places.add(entry, row)
