"""A plain table does not say what its author saw, nor which tags they looked for.

The history has to tell, so that an old table can be given again without undoing later work.
"""

import logging
from collections.abc import Sequence
from dataclasses import replace

from farfield.core.errors import some_of
from farfield.core.files import fingerprint
from farfield.datasets.tags import join_tags
from farfield.labels.answers import as_asked, decisions, only_adds, tag_set
from farfield.labels.history import Entry, changed, table_purpose
from farfield.labels.label import Change
from farfield.labels.places import Places
from farfield.labels.spelling import Spelling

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


class PlainTables:
    def __init__(self, places: Places, spelling: Spelling) -> None:
        self.places, self.spelling = places, spelling
        self.history, self.matcher, self.target = (
            places.history,
            places.matcher,
            places.matcher.target,
        )

    def with_asked(self, changes: Sequence[Change], known: frozenset[str]) -> list[Change]:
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
                key = change.asked, self.spelling.revision(change, seen), change.base is None
                if key not in spelled:
                    spelled[key] = self.spelling.of_list(replace(change, name=change.asked), seen)
                asked, row = spelled[key], self.places.locate(change, seen)[0]
                stated[row] = stated.get(row, frozenset()) | tag_set(asked)
            today.append((change, seen, asked))
        stated.pop(None, None)
        names = [self.spelling.of_change(change, seen) for change, seen, _ in today]
        plain = (name for name, (_, _, asked) in zip(names, today, strict=True) if not asked)
        known |= set(self.spelling.names_in(plain))
        pinned = []
        for name, (change, seen, asked) in zip(names, today, strict=True):
            if name and not asked:
                row, latest = self.places.locate(change, seen)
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
        return tag_set(self.spelling.asked_today(first)) | {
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
        return decisions(
            (self.spelling.name_today(e), self.spelling.asked_today(e), e.source) for e in entries
        )

    def with_bases(self, changes: Sequence[Change]) -> list[Change]:
        """The changes that still count, each with the entry that it is based on."""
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
            row, latest = self.places.locate(change, None)
            shown = (change.path if row is None else self.target.names[row]) or f"row {row}"
            if latest and change.asked and latest.name not in ("", change.name):
                whole, change = change, self._without_overruled(change, latest)
                if change is not whole:
                    notes.setdefault(_OUTDATED, []).append(shown)
                if not change.asked:
                    continue
            said, note = self.spelling.of_change(change, None), ""
            name = changed(change, said, latest).name
            if latest and name == latest.name:
                if changed(change, name, latest) == latest.label:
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
                purpose = table_purpose(change, latest)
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
        if (
            self.spelling.name_today(taken)
            == changed(change, self.spelling.of_change(change, None), taken).name
        ):
            return change
        return replace(change, base=(taken.id,), id=f"e{fingerprint(change.id, change.name)[:12]}")

    def _moved_away(self, entry: Entry) -> bool:
        row = self.places.rows.get(entry.sample)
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
        return name in map(self.spelling.name_today, entries)
