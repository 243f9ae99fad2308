"""Where the samples of a history of labels are in today's target."""

import os
from typing import Any

from farfield.datasets.samples import content_id
from farfield.labels.history import Entry, History
from farfield.labels.label import Change
from farfield.labels.matching import Matcher


class Places:
    def __init__(self, history: History, matcher: Matcher) -> None:
        self.history, self.matcher = history, matcher
        matched = matcher.match(history.latest.values())
        self.samples = {row: entry.sample for row, entry in matched.items()}
        self.rows = {sample: row for row, sample in self.samples.items()}
        self._absent: dict[str, str] = {}  # the samples that have no row, by content and by path
        for entry in history.latest.values():
            if entry.sample not in self.rows:
                self.add(entry, None)

    def add(self, entry: Entry, row: int | None) -> None:
        if row is None:
            names = filter(None, [content_id(entry.sha256), entry.path, entry.file])
            self._absent |= dict.fromkeys(names, entry.sample)
        else:
            self.samples[row], self.rows[entry.sample] = entry.sample, row

    def locate(self, change: Change, seen: Entry | None) -> tuple[int | None, Entry | None]:
        """The row of a change's sample if the target has it, and the sample's latest entry."""
        if seen and seen.sample in self.history.latest:
            return self.rows.get(seen.sample), self.history.latest[seen.sample]
        if (row := self.matcher.row_of(change)) is not None:
            return row, self.history.latest.get(self.samples.get(row, ""))
        names = [content_id(change.sha256)] if change.sha256 else _paths(change.path)
        sample = next((self._absent[name] for name in names if name in self._absent), "")
        return None, self.history.latest.get(sample)

    def of_row(self, row: int) -> dict[str, Any]:
        """The fields of an entry that say where its sample is now."""
        sample = self.matcher.target.sample(row)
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
