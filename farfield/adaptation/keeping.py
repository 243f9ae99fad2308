"""Between a store's entries and the rows of today's target, which may have moved or changed."""

import logging
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from farfield.adaptation.finding import RowFinder
from farfield.adaptation.label_tables import GivenLabels
from farfield.adaptation.labels import Label, Labels
from farfield.adaptation.store import Entry, Key, LabelStore
from farfield.core.errors import FarfieldError, some_of
from farfield.datasets.class_names import KnownClasses
from farfield.datasets.inputs import Inputs

log = logging.getLogger(__name__)


def entry_of(target: Inputs, row: int, label: Label) -> Entry:
    file = os.path.abspath(item) if isinstance(item := target.items[row], Path) else ""
    return Entry(
        target.keys[row], target.names[row], row, label.name, label.purpose, label.group, file
    )


def entry_key(target: Inputs, row: int) -> Key:
    return target.keys[row], target.names[row] or str(row)


def match_entries(entries: list[Entry], target: Inputs) -> dict[int, Entry]:
    """The entry of each row that has one. A sample is known by its content, or else by its path."""

    @cache
    def copies() -> dict[str, list[int]]:
        rows: dict[str, list[int]] = {}
        for row, key in enumerate(target.keys):
            rows.setdefault(key, []).append(row)
        return rows | {"": []}

    def in_place(entry: Entry) -> Iterator[int]:
        row = entry.row
        if row is not None and row < len(target) and entry_key(target, row) == entry.key:
            yield row

    def unchanged(entry: Entry) -> Iterator[int]:
        return (row for row in moved(entry) if entry_key(target, row) == entry.key)

    def moved(entry: Entry) -> Iterator[int]:
        return iter(copies().get(entry.sha256, []))

    def rewritten(entry: Entry) -> Iterator[int]:
        finder = find_rows()
        paths = entry.file, entry.path, os.path.abspath(entry.path)
        yield from (finder.exact[path] for path in paths if path in finder.exact)
        if not entry.sha256 and entry.path:  # Its path is as the user typed it.
            with suppress(FarfieldError):
                yield from {finder.find(entry.path, "", "")} - {None}  # type: ignore[misc]

    find_rows = cache(lambda: RowFinder(target))
    found: dict[int, Entry] = {}
    waiting = entries[::-1]  # Of two entries for one sample, the later counts.
    for candidates in (in_place, unchanged, moved, rewritten):
        left = []
        for entry in waiting:
            if (row := next((r for r in candidates(entry) if r not in found), -1)) < 0:
                left.append(entry)
            else:
                found[row] = entry
        waiting = left
    return found


def earlier_labels(store: LabelStore, target: Inputs) -> Labels:
    entries = store.current()
    found = match_entries(entries, target)
    if entries:
        log.info("%d of the %d labels in %s are used again", len(found), len(entries), store.table)
    if len(found) < len(entries):
        log.info("the others belong to files that are not in the target, and stay stored")
    changed = [e.path for row, e in sorted(found.items()) if e.sha256 not in ("", target.keys[row])]
    if changed:
        log.warning(
            "%d labeled files have changed, and keep their labels by their paths: %s. "
            "If they now show something else, label them again",
            *(len(changed), some_of(changed, 3)),
        )
    return {row: entry.label(store.table) for row, entry in found.items()}


@dataclass
class Round:
    """Where one round's labels came from, which decides what saving it adds to a store."""

    given: GivenLabels = field(default_factory=GivenLabels)
    earlier: LabelStore | None = None
    inherited: Labels = field(default_factory=dict)

    def labels(self, target: Inputs, last_table: str) -> Labels:
        """The given labels over the earlier ones. `last_table` is an earlier round's digest."""
        given, changed = self.given, []
        for row in sorted(given.labels.keys() & self.inherited.keys()):
            old, new = self.inherited[row], given.labels[row]
            kept = {key: getattr(old, key) for key in {"purpose", "group"} - given.columns}
            given.labels[row] = replace(new, **kept)
            if KnownClasses([old.name]).find(new.name) is None:
                changed.append(row)
        names = some_of([target.names[row] or f"row {row}" for row in changed], 3)
        if changed and last_table and given.digest == last_table:
            log.warning(
                "an earlier round took in this same table. The %d labels that you have corrected "
                "since then stay as they are: %s",
                *(len(changed), names),
            )
            given.labels |= {row: self.inherited[row] for row in changed}
        elif changed:
            log.warning("the given labels change %d stored ones: %s", len(changed), names)
        return self.inherited | given.labels

    def record(
        self, store: LabelStore, target: Inputs, spelled: Labels, readable: set[int]
    ) -> None:
        """Add the given labels to the store. What other runs have added meanwhile stays."""
        if self.earlier and self.earlier.folder.resolve() != store.folder.resolve():
            own = {entry.key for entry in store.current()}
            store.add(entry for entry in self.earlier.current() if entry.key not in own)
        held = match_entries(standing := store.current(), target)
        wanted = {row: entry.label("") for row, entry in held.items()}
        for row, label in self.given.labels.items():
            if label.name or row in self.inherited:
                wanted[row] = spelled[row] if label.name else label
        changes = []
        for row, label in wanted.items():
            old, new = held.get(row), entry_of(target, row, label)
            if old and row not in readable:  # Its content may yet come back as it was.
                new = old.but(name=label.name, purpose=label.purpose, group=label.group)
            if old and old.key != new.key:
                changes.append(old.but(name=""))
            changes += [new] if new != old else []
        for path, label in self.given.absent.items():
            same = [e for e in standing if e.path == path or e.file == os.path.abspath(path)]
            if not same:
                changes.append(Entry("", path, None, label.name, label.purpose, label.group))
            changes += [entry.but(name=label.name) for entry in same if entry.name != label.name]
        # Withdrawals come first, since two files may have swapped their names.
        store.add(sorted(changes, key=lambda entry: bool(entry.name)))
