"""One sitting at the desk: labels come in at any time, and a thread refits the model on them."""

import logging
import os
import threading
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from farfield.adaptation.adapting import learner_for
from farfield.adaptation.arrivals import read_arrivals
from farfield.adaptation.folder import PREDICTIONS
from farfield.adaptation.keeping import Round
from farfield.adaptation.label_tables import ASKED, GivenLabels, file_records, read_labels
from farfield.adaptation.labels import Label, Labels, in_known_spelling
from farfield.adaptation.memory import Memory
from farfield.adaptation.page import Json, Showcase
from farfield.adaptation.result import Adaptation
from farfield.core.errors import FarfieldError
from farfield.desk.books import StoreBook, TableBook

log = logging.getLogger(__name__)
_AHEAD = 12  # suggestions of each kind, which is more than anyone labels during one fit


class Sitting:
    def __init__(self, folder: Path) -> None:
        """This changes the working folder to the round's own, where its paths start."""
        self.folder = folder.absolute()
        self.skipped: set[int] = set()
        self.version, self.fitted_version, self.fault, self.closed = 0, 0, "", False
        self._changed, self._fitting = threading.Condition(), threading.Lock()
        try:
            self._open()
            self._take_answers()
            self.labels = self._read()
            self._fit()
        except FarfieldError as error:
            if " --" not in str(error):
                raise
            raise FarfieldError(
                f"{error}. That is an option of `farfield adapt`: run it into this folder first"
            ) from error
        if self._is_stale():
            log.info("The last sitting was cut short. Its labels now reach the result's files.")
            self.save()
        threading.Thread(target=self._keep_fitting, daemon=True).start()

    def _open(self) -> None:
        self.memory = _remembered(self.folder)
        assert self.memory.call is not None
        self.learner = learner_for(**self.memory.call)
        self.domains = domains = self.learner.domains
        domains.arrivals = read_arrivals(self.folder, domains.target)
        file = self.memory.labels_file
        self.book = TableBook(Path(file), domains) if file else StoreBook(self.folder, domains)

    def _take_answers(self) -> None:
        """Answers that were typed into to_label.csv join the labels, since it will be replaced."""
        file, classes = self.folder / ASKED, self.domains.classes
        if file.exists() and any(record["class"] for record in file_records(file, classes)):
            answers = read_labels(file, self.domains.target, classes).labels
            self.book.write(in_known_spelling(answers, classes, self.memory.added))

    def _read(self) -> Labels:
        labels = self.book.read()
        spelled = in_known_spelling(labels, self.domains.classes, self.memory.added)
        return {row: replace(spelled[row], new=True) for row in labels if row in spelled}

    def _is_stale(self) -> bool:
        written = self.folder / PREDICTIONS
        return not written.exists() or (
            self.book.file.exists() and self.book.file.stat().st_mtime > written.stat().st_mtime
        )

    def state(self) -> Json:
        with self._changed:
            status = {"version": self.version, "fitting": self.fitted_version < self.version}
            labels = self.learner.in_folders | self.labels
            return self.shown.state(labels, self.memory) | status | {"fault": self.fault}

    def change(self, changes: Labels) -> None:
        """When this returns, the labels are on the disk. An empty class withdraws one."""
        with self._changed:
            if self.closed:
                raise RuntimeError("the sitting has ended")
            known = [*self.domains.classes, *self.memory.added]
            spelled = in_known_spelling(changes, known)
            self._check(changes, spelled)
            groups = {row: self.labels[row].group for row in changes if row in self.labels}
            self.book.write(
                {
                    row: replace(spelled.get(row, label), group=groups.get(row, ""))
                    for row, label in changes.items()
                }
            )
            self.memory.added += dict.fromkeys(
                each.name for each in spelled.values() if each.name not in known
            )
            self.labels = self._read()
            self._wake()

    def _check(self, changes: Labels, spelled: Labels) -> None:
        """Refuse a change that can't take effect, or after which the desk could not start."""
        kept = {row: label for row, label in self.labels.items() if row not in changes}
        if (changes.keys() - spelled.keys() - self.labels.keys()) & self.learner.in_folders.keys():
            raise FarfieldError("this label is the file's folder: move the file, or give a class")
        try:
            self.learner.classes_of(self.learner.in_folders | kept | spelled)
        except FarfieldError as error:
            raise FarfieldError(
                f"the model needs the class that this would leave with no label ({error})"
            ) from error

    def rename(self, old: str, new: str) -> None:
        with self._changed:
            if old in self.domains.classes or not new.strip():
                raise FarfieldError(
                    "only a class that you added can be renamed, and it needs a name"
                )
            changes = {
                r: replace(each, name=new) for r, each in self.labels.items() if each.name == old
            }
            self._check(changes, changes)
            renamed = (new if name == old else name for name in self.memory.added)
            self.memory.added = [n for n in dict.fromkeys(renamed) if n not in self.domains.classes]
            self.change(changes)

    def skip(self, row: int) -> None:
        with self._changed:
            self.skipped.add(row)
            self._wake()

    def _wake(self) -> None:
        self.version += 1
        self._changed.notify_all()

    def _keep_fitting(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self.fitted_version < self.version)
            self._fit_or_report()

    def _fit_or_report(self) -> None:
        version = self.version
        try:
            self._fit()
        except Exception as error:  # The desk must go on taking labels.
            log.warning(
                "the model could not be fitted: %s",
                error,
                exc_info=not isinstance(error, FarfieldError),
            )
            with self._changed:
                self.fault = f"Your labels are saved, but the model could not be fitted: {error}"
                self._announce(version)

    def _fit(self) -> None:
        with self._fitting:
            with self._changed:
                version, labels, skipped = self.version, self.labels, set(self.skipped)
            result = self.learner.fit(labels)
            _, check, sample = self.memory.asking
            only_checks = bool(check and not sample)
            counts = (_AHEAD, 0) if only_checks else (0, _AHEAD)
            shown = result._showcase(result._suggest(_AHEAD, *counts, skipped))
            shown.state({}, self.memory)  # Its figures are computed here, and not in a request.
            with self._changed:
                self.result: Adaptation = result
                self.shown: Showcase = shown
                self.fault = ""
                self.memory.note([], len(labels), result.accuracy)
                self._announce(version)

    def _announce(self, fitted: int) -> None:
        """Give the page a new version to fetch, which is itself no reason to fit again."""
        self.fitted_version = fitted + 1
        self.version += 1

    def save(self) -> list[str]:
        """Bring the folder's files up to date, and return the summary."""
        with self._changed:
            self.labels = self._read()  # Another run may have added some.
        self._fit()
        with self._fitting:
            result, given = self.result, GivenLabels()
            if self.memory.labels_file:  # The folder's own store only mirrors that table.
                mirrored = StoreBook(self.folder, self.domains).read()
                given.labels = dict.fromkeys(mirrored, Label("")) | self.labels
            result._round = Round(given, None, given.labels)
            result._memory = self.memory
            result.save(self.folder, *self.memory.asking)
        return result.summary

    def finish(self) -> list[str]:
        if self.closed:  # The page's Finish has saved already, and the server asks as it stops.
            return self.result.summary
        with self._fitting, self._changed:
            if Memory.read(self.folder).call not in (None, self.memory.call):
                self._open()  # `adapt` has run meanwhile, and its settings are the later ones.
                self.labels = self._read()
        summary = self.save()
        self.closed = True
        return summary


def _remembered(folder: Path) -> Memory:
    memory = Memory.read(folder)
    if not memory.places:
        raise FarfieldError(
            f"{folder} does not say what it was made from: run `farfield adapt` into it"
        )
    if memory.call is None:
        raise FarfieldError(
            f"{folder} was made from data in memory, which the desk can't open again: give `adapt` "
            "files or folders, or label in its index.html"
        )
    if memory.is_stage and not memory.labels_file:
        raise FarfieldError(
            f"DVC empties {folder}, so its labels need another place: set deploy.labels in "
            "params.yaml, to labels.csv for example, and run `dvc repro deploy`"
        )
    target = memory.call["target"]
    first = target[0] if isinstance(target, list) else target
    for place in (folder / each for each in memory.places):
        with suppress(OSError, TypeError):
            if (place / Path(first).expanduser()).exists():
                os.chdir(place)
                break
    return memory
