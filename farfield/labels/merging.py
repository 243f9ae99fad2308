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
from farfield.datasets.tags import join_tags
from farfield.labels.answers import as_asked, decisions, only_adds, tag_set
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
        matched = self.matcher.match(history.latest.values())
        self._samples = {row: entry.sample for row, entry in matched.items()}
        self._rows = {sample: row for row, sample in self._samples.items()}
        self._absent: dict[str, str] = {}  # the samples that have no row, by content and by path
        for entry in history.latest.values():
            if entry.sample not in self._rows:
                self._note_absent(entry)
        if self.task.overlaps:
            self._ask_for_earlier_classes()
        texts = (text for entry in history.latest.values() for text in (entry.name, entry.asked))
        self.vocabulary = Vocabulary([*labeling.classes, *self._names_in(texts)])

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
        in_use = set(self._names_in(entry.name for entry in self.history.latest.values()))
        entries = (each for each in self.history.records if isinstance(each, Entry))
        return [name for name in self._names_in(map(self.name_today, entries)) if name in in_use]

    @property
    def conflicts(self) -> list[Conflict]:
        found = [
            Conflict(
                self._rows[sample],
                self.history.latest[sample],
                name,
                entry.source,
                self._asked_today(entry),
            )
            for sample, entries in self.history.conflicts.items()
            for name, entry in {self.name_today(each): each for each in entries}.items()
            if sample in self._rows
        ]
        return [each for each in found if each.name != each.stored.name]

    def name_today(self, entry: Entry) -> str:
        """The entry's label, with the names that its classes have now."""
        return self._renamed(entry.name, self.history.revision_of(entry))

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
        declared = (self._name_today(change, None) for change in changes if change.is_new_class)
        self.vocabulary.declare(self._names_in(declared))
        based = self._with_bases(
            self._with_asked(changes, known) if self.task.overlaps else changes
        )
        for change in based:
            self._merge(change)
        return based

    def rename(self, old: str, new: str) -> None:
        """Rename a class in all labels, also in those whose files are absent."""
        new = self.vocabulary.known.find(new) or new
        self.vocabulary = Vocabulary([*(n for n in self.vocabulary.names if n != old), new])
        self.history.add(Rename(old, new))
        for entry in list(self.history.latest.values()):
            name, asked = self.name_today(entry), self._asked_today(entry)
            if old in self._names_in([entry.name, entry.asked]):
                self.history.add(entry.followed_by("update", name=name, asked=asked))

    def follow_files(self) -> None:
        """Record where each labeled file is now, and what it holds, if that has changed."""
        for row, entry in self.entries.items():
            place, sample = self._place(row), self.target.sample(row)
            has_moved = any(getattr(entry, key) != place[key] for key in ("sha256", "path", "row"))
            if sample.sha256 and (has_moved or (not entry.thumbnail and thumbnail_of(sample))):
                self.history.add(entry.followed_by("update", **place))

    def _ask_for_earlier_classes(self) -> None:
        """Labels from a round with one class a sample chose among that round's classes."""
        earlier = [each for each in self.history.latest.values() if each.name and not each.asked]
        if asked := as_asked(frozenset(self._names_in(each.name for each in earlier))):
            for entry in earlier:
                own_id = f"e{fingerprint(entry.id, asked)[:12]}"  # the same in each reading
                self.history.add(entry.followed_by("update", asked=asked, id=own_id))

    def _with_asked(self, changes: Sequence[Change], known: frozenset[str]) -> list[Change]:
        """Each change with today's names, and with the tags that it answers.

        A plain table does not list them. Its new labels answer all the tags that were `known`
        or that it names, except those that another of the changes answers for that sample.
        """
        spelled: dict[tuple[str, int, bool], str] = {}
        stated: dict[int | None, frozenset[str]] = {}
        today = []
        for change in changes:
            seen, asked = self.history.last_known(change.base or ()), ""
            if change.name and change.asked:
                key = change.asked, self._revision(change, seen), change.base is None
                if key not in spelled:
                    spelled[key] = self._spelled_list(replace(change, name=change.asked), seen)
                asked, row = spelled[key], self._locate(change, seen)[0]
                stated[row] = stated.get(row, frozenset()) | tag_set(asked)
            today.append((change, seen, asked))
        stated.pop(None, None)
        names = [self._spelled(change, seen) for change, seen, _ in today]
        plain = (name for name, (_, _, asked) in zip(names, today, strict=True) if not asked)
        known |= set(self._names_in(plain))
        pinned = []
        for name, (change, seen, asked) in zip(names, today, strict=True):
            if name and not asked:
                row, latest = self._locate(change, seen)
                tags = self._implied(name, change.source, latest, known)
                asked = as_asked(tag_set(name) | (tags - stated.get(row, frozenset()) or tags))
            revision = len(self.history.records)
            pinned.append(replace(change, name=name, asked=asked, revision=revision))
        return pinned

    def _implied(
        self, name: str, source: str, latest: Entry | None, known: frozenset[str]
    ) -> frozenset[str]:
        """The tags that a plain row answers. One that was given before knew no later tag."""
        if not latest or not latest.name:
            return known
        if name == latest.name:
            return tag_set(latest.asked)
        own = (e for e in self._counted(latest) if e.source == source and e.asked)
        if not (first := next(own, None)):
            return known
        decided = self._decisions(latest).items()
        return tag_set(self._asked_today(first)) | {
            tag for tag, answers in decided if answers[-1] == (True, source)
        }

    def _without_overruled(self, change: Change, latest: Entry) -> Change:
        """A table's row, less the answers that it gave before and that another source changed."""
        present = tag_set(change.name)
        overruled = {
            tag
            for tag, (*earlier, (is_present, source)) in self._decisions(latest).items()
            if source != change.source
            and is_present != (tag in present)
            and (tag in present, change.source) in earlier
        } & tag_set(change.asked)
        if not overruled:
            return change
        name = join_tags(present - overruled)
        return replace(change, name=name, asked=as_asked(tag_set(change.asked) - overruled))

    def _counted(self, latest: Entry) -> list[Entry]:
        return [each for each in self.history.entries[latest.sample] if each.kind != "conflict"]

    def _decisions(self, latest: Entry) -> dict[str, list[tuple[bool, str]]]:
        entries = self._counted(latest)
        return decisions((self.name_today(e), self._asked_today(e), e.source) for e in entries)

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
            row, latest = self._locate(change, None)
            shown = (change.path if row is None else self.target.names[row]) or f"row {row}"
            if latest and change.asked and latest.name not in ("", change.name):
                whole, change = change, self._without_overruled(change, latest)
                if change is not whole:
                    notes.setdefault(_OUTDATED, []).append(shown)
                if not change.asked:
                    continue
            said, note = self._spelled(change, None), ""
            name = self._label(change, said, latest).name
            if latest and name == latest.name:
                if self._label(change, name, latest) == latest.label:
                    continue
            elif not change.sha256 and (change.source, name, row) in former:
                note = _OTHER_PICTURE
            elif latest and only_adds(name, latest.name, latest.asked):
                pass
            elif latest and self._is_outdated(change, name, latest, sources):
                note = _OUTDATED
            elif latest and latest.name and is_answer and latest.source != change.source:
                based.append(change)
                continue
            elif latest and latest.name:
                note = _CHANGED
            if note:
                notes.setdefault(note, []).append(shown)
            if note in ("", _CHANGED):
                base, revision = (latest.id,) if latest else (), len(self.history.records)
                purpose = _table_purpose(change, latest)
                pinned = replace(change, name=said, purpose=purpose, is_new_class=True)
                based.append(replace(pinned, base=base, revision=revision))
        for note, paths in notes.items():
            log.warning(note, len(paths), some_of(paths, 3))
        return based

    def _if_edited(self, change: Change) -> Change:
        """A downloaded row that was taken in, and has been edited since, is a further change."""
        taken = self.history.last_known([change.id])
        if not taken or taken.kind != "label":
            return change
        if self.name_today(taken) == self._label(change, self._spelled(change, None), taken).name:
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
        return name in map(self.name_today, entries)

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
        change = replace(change, is_whole=False) if is_behind and change.is_whole else change
        if is_behind and name == (self.name_today(seen) if seen else ""):
            name = stands  # Its author left the class as they found it.
            change = replace(change, asked=change.asked or (latest.asked if latest else ""))
        label = self._label(change, name, latest)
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

    def _names_in(self, labels: Iterable[str]) -> list[str]:
        names = (name for label in dict.fromkeys(labels) for name in self.task.names_in(label))
        return list(dict.fromkeys(names))

    def _renamed(self, label: str, revision: int) -> str:
        if not any(place >= revision for place in self.history.renames):
            return label
        return self.task.renamed(label, lambda name: self.history.renamed(name, revision))

    def _asked_today(self, entry: Entry) -> str:
        return self._renamed(entry.asked, self.history.revision_of(entry))

    def _revision(self, change: Change, seen: Entry | None) -> int:
        return max(change.revision, self.history.revision_of(seen) if seen else 0)

    def _name_today(self, change: Change, seen: Entry | None) -> str:
        revision, known = self._revision(change, seen), self.vocabulary.known

        def today(name: str) -> str:
            is_meant = change.base is None and (change.is_new_class or known.find(name))
            return name if is_meant else self.history.renamed(name, revision)

        return self.task.renamed(change.name, today)

    def _spelled(self, change: Change, seen: Entry | None) -> str:
        if not (name := self._name_today(change, seen)):
            return ""
        self._declare(change, name)
        return self.task.read(name, self.vocabulary, change.origin)

    def _spelled_list(self, change: Change, seen: Entry | None) -> str:
        """As `_spelled`, where the change's `name` is a table's own list of tags."""
        self._declare(change, listed := self._name_today(change, seen))
        self.vocabulary.add_list(self.task.names_in(listed), change.origin)
        return self.task.read(listed, self.vocabulary, change.origin)

    def _declare(self, change: Change, label: str) -> None:
        """A name that its author vouches for, or that a renaming gave, is no slip."""
        typed = () if change.is_new_class else self.task.names_in(change.name)
        self.vocabulary.declare(name for name in self.task.names_in(label) if name not in typed)

    @staticmethod
    def _label(change: Change, name: str, latest: Entry | None) -> Label:
        """A random draw belongs to the sample, whatever happens to its label."""
        before = latest.label if latest else Label("")
        purpose = _table_purpose(change, latest) if change.base is None else change.purpose
        if not purpose or (purpose == TRAIN and not change.sets_purpose):
            purpose = before.purpose
        group = before.group if change.group is None else change.group
        return Label(name, purpose, group, change.asked).over(
            Label("") if change.is_whole else before
        )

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
