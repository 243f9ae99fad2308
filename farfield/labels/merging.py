"""The one place where changes meet the stored labels, as in version control.

Each change says which entry it was based on. If someone has decided otherwise since, the stored
label stands, and the change is kept beside it as a conflict.
"""

import logging
import os
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from farfield.core.errors import some_of
from farfield.core.files import fingerprint
from farfield.datasets.samples import content_id
from farfield.labels.history import Entry, History, Kind, Record, Rename, new_id
from farfield.labels.label import CHECK, SAMPLE, TRAIN, Change, Label, Labels
from farfield.labels.matching import Matcher
from farfield.labels.thumbnails import thumbnail_of
from farfield.tasks.base import Task
from farfield.tasks.vocabulary import Vocabulary

log = logging.getLogger(__name__)

# What can become of a plain table's row that differs from the stored label.
_CHANGED = "the given labels change %d stored ones: %s"
_OUTDATED = (
    "%d of the given labels have been corrected or replaced since, and the stored ones stay: %s. "
    "To change them, use the desk or edit labels_used.csv"
)
_OTHER_PICTURE = (
    "%d of the given labels were for another picture that had the same file name, and are not "
    "passed on: %s. Label the new pictures at the desk, or in a new table"
)


@dataclass(frozen=True)
class Conflict:
    row: int
    stored: Entry
    name: str  # the class that the other person gave
    source: str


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
        self.target = labeling.matcher.target
        self._stored = len(history.records)
        matched = self.matcher.match(history.latest.values())
        self._samples = {row: entry.sample for row, entry in matched.items()}
        self._rows = {sample: row for row, sample in self._samples.items()}
        self._absent: dict[str, str] = {}  # the samples that have no row, by content and by path
        for entry in history.latest.values():
            if entry.sample not in self._rows:
                self._note_absent(entry)
        names = (entry.name for entry in history.latest.values())
        self.vocabulary = Vocabulary([*labeling.classes, *names])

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
        in_use = {entry.name for entry in self.history.latest.values()}
        entries = (each for each in self.history.records if isinstance(each, Entry))
        names = dict.fromkeys(map(self.history.name_today, entries))
        return [name for name in names if name and name in in_use]

    @property
    def conflicts(self) -> list[Conflict]:
        found = [
            Conflict(self._rows[sample], self.history.latest[sample], name, entry.source)
            for sample, entries in self.history.conflicts.items()
            for name, entry in {self.history.name_today(each): each for each in entries}.items()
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
        changes = list(changes)
        self.vocabulary.declare(
            self._name_today(change, None) for change in changes if change.is_new_class
        )
        based = self._with_bases(changes)
        for change in based:
            self._merge(change)
        return based

    def rename(self, old: str, new: str) -> None:
        """Rename a class in all labels, also in those whose files are absent."""
        new = self.vocabulary.known.find(new) or new
        self.vocabulary = Vocabulary([*(n for n in self.vocabulary.names if n != old), new])
        self.history.add(Rename(old, new))
        for entry in [each for each in self.history.latest.values() if each.name == old]:
            self.history.add(entry.followed_by("update", name=new))

    def follow_files(self) -> None:
        """Record where each labeled file is now, and what it holds, if that has changed."""
        for row, entry in self.entries.items():
            place, sample = self._place(row), self.target.sample(row)
            has_moved = any(getattr(entry, key) != place[key] for key in ("sha256", "path", "row"))
            if sample.sha256 and (has_moved or (not entry.thumbnail and thumbnail_of(sample))):
                self.history.add(entry.followed_by("update", **place))

    def _with_bases(self, changes: Sequence[Change]) -> list[Change]:
        """A plain table does not say what its author saw, so the history has to tell."""
        entries = [each for sample in self.history.latest for each in self.history.entries[sample]]
        sources = {entry.source for entry in entries}
        # What each table once said of the pictures whose file names other pictures now have.
        former = {
            (entry.source, entry.name, row)
            for entry in entries
            if entry.sha256 and self._moved_away(entry)
            for row in self.matcher.at_path_of(entry)
        }
        based, notes = [], dict[str, list[str]]()
        for change in changes:
            change = self._if_edited(change)
            # A filled to_label.csv was based on no label, but its author may correct it later.
            is_answer = change.base == () and bool(change.sha256 and change.name) and not change.id
            is_based = change.base == () or (change.base is not None and bool(change.id))
            if (is_based and not is_answer) or self.history.last_known(change.base or ()):
                based.append(change)
                continue
            (row, latest), name = self._locate(change, None), self._spelled(change, None)
            note = ""
            if latest and name == latest.name:
                if self._label(change, name, latest) == latest.label:
                    continue
            elif not change.sha256 and (change.source, name, row) in former:
                note = _OTHER_PICTURE
            elif latest and self._is_outdated(change, name, latest, sources):
                note = _OUTDATED
            elif latest and latest.name and is_answer and latest.source != change.source:
                based.append(change)
                continue
            elif latest and latest.name:
                note = _CHANGED
            if note:
                shown = change.path if row is None else self.target.names[row]
                notes.setdefault(note, []).append(shown or f"row {row}")
            if note in ("", _CHANGED):
                base, revision = (latest.id,) if latest else (), len(self.history.records)
                purpose = _table_purpose(change, latest)
                pinned = replace(change, name=name, purpose=purpose, is_new_class=True)
                based.append(replace(pinned, base=base, revision=revision))
        for note, paths in notes.items():
            log.warning(note, len(paths), some_of(paths, 3))
        return based

    def _if_edited(self, change: Change) -> Change:
        """A downloaded row that was taken in, and has been edited since, is a further change."""
        taken = self.history.last_known([change.id])
        if not taken or taken.kind != "label":
            return change
        if self.history.name_today(taken) == self._spelled(change, None):
            return change
        return replace(change, base=(taken.id,), id=f"e{fingerprint(change.id, change.name)[:12]}")

    def _moved_away(self, entry: Entry) -> bool:
        row = self._rows.get(entry.sample)
        if row is None:
            return True
        return self.target.names[row] != entry.path and row not in self.matcher.at_path_of(entry)

    def _is_outdated(self, change: Change, name: str, latest: Entry, sources: set[str]) -> bool:
        """Whether a table's row only repeats what someone else has overruled."""
        entries = self.history.entries[latest.sample]
        if latest.source == change.source:
            return False
        if not name:  # The cell may have been empty all along.
            return change.source in sources
        return name in map(self.history.name_today, entries)

    def _merge(self, change: Change) -> None:
        seen = self.history.last_known(change.base or ())
        row, latest = self._locate(change, seen)
        if latest and change.id in self.history.ids:
            return
        stands, name = latest.name if latest else "", self._spelled(change, seen)
        is_behind = latest is not None and (
            not (seen.sample == latest.sample and self.history.is_current(seen))
            if seen
            else bool(stands)
        )
        if is_behind and name == (self.history.name_today(seen) if seen else ""):
            name = stands  # Its author left the class as they found it.
        kind: Kind = "label"
        if is_behind and name != stands and (stands or (seen and seen.name)):
            kind = "conflict"
        elif (
            latest and name == stands and (is_behind or latest.sample not in self.history.conflicts)
        ):
            kind = "update"
        label = self._label(change, name, latest)
        is_nothing = label == (latest.label if latest else Label(""))
        if is_nothing and not change.id and (kind == "update" or not latest):
            return
        entry = latest or Entry(
            change.sha256, change.path, None, "", TRAIN, thumbnail=change.thumbnail
        )
        entry = entry.followed_by(
            kind,
            **(
                self._place(row)
                if row is not None and (self.target.keys[row] or not latest)
                else {}
            ),
            **asdict(label),
            base=" ".join(change.base or ()),
            source=entry.source if kind == "update" else change.source,
            id=change.id if change.id and change.id not in self.history.ids else new_id(),
        )
        self.history.add(entry)
        if row is None:
            self._note_absent(entry)
        else:
            self._samples[row], self._rows[entry.sample] = entry.sample, row

    def _locate(self, change: Change, seen: Entry | None) -> tuple[int | None, Entry | None]:
        """The row of a change's sample if the target has it, and the sample's latest entry."""
        if seen and seen.sample in self.history.latest:
            return self._rows.get(seen.sample), self.history.latest[seen.sample]
        if (row := self.matcher.row_of(change)) is not None:
            return row, self.history.latest.get(self._samples.get(row, ""))
        names = [content_id(change.sha256)] if change.sha256 else _paths(change.path)
        sample = next((self._absent[name] for name in names if name in self._absent), "")
        return None, self.history.latest.get(sample)

    def _note_absent(self, entry: Entry) -> None:
        names = filter(None, [content_id(entry.sha256), entry.path, entry.file])
        self._absent |= dict.fromkeys(names, entry.sample)

    def _name_today(self, change: Change, seen: Entry | None) -> str:
        if change.base is None and (change.is_new_class or self.vocabulary.known.find(change.name)):
            return change.name
        revision = max(change.revision, self.history.revision_of(seen) if seen else 0)
        return self.history.renamed(change.name, revision)

    def _spelled(self, change: Change, seen: Entry | None) -> str:
        if not (name := self._name_today(change, seen)):
            return ""
        if change.is_new_class or name != change.name:
            self.vocabulary.declare([name])
        return self.labeling.task.read(name, self.vocabulary, change.origin)

    @staticmethod
    def _label(change: Change, name: str, latest: Entry | None) -> Label:
        """A random draw belongs to the sample, whatever happens to its label."""
        before = latest.label if latest else Label("")
        purpose = _table_purpose(change, latest) if change.base is None else change.purpose
        if not purpose or (purpose == TRAIN and not change.sets_purpose):
            purpose = before.purpose
        return Label(name, purpose, before.group if change.group is None else change.group)

    def _place(self, row: int) -> dict[str, Any]:
        sample = self.target.sample(row)
        file = os.path.abspath(sample.file) if sample.file else ""
        return {
            "sha256": sample.sha256,
            "path": sample.path,
            "row": row,
            "file": file,
            "thumbnail": "",
        }


def _paths(path: str) -> list[str]:
    return [path, os.path.abspath(path)] if path else []


def _table_purpose(change: Change, latest: Entry | None) -> str:
    """A table may ask a check label to train. It was drawn at random, so it then does both."""
    was_check = latest is not None and latest.purpose == CHECK
    return SAMPLE if was_check and change.purpose == TRAIN else change.purpose
