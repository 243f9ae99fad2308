"""A session at the desk: labels come in at any time, and a thread refits the model on them."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from farfield.adaptation.folder import PREDICTIONS, ResultFolder
from farfield.adaptation.galleries import Galleries, Json
from farfield.adaptation.reopening import openable_record, own_learner
from farfield.adaptation.round_record import Asking, RoundRecord
from farfield.adaptation.suggesting import suggest
from farfield.core.errors import FarfieldError
from farfield.labels.label import Change
from farfield.labels.merging import LabelState
from farfield.labels.project_table import follow_table, update_table
from farfield.labels.store import LabelStore
from farfield.labels.tables import ASKED, asked_in, read_changes

log = logging.getLogger(__name__)

_AHEAD = 12  # suggestions of each kind, which is more than anyone labels during one fit


class RefusedError(FarfieldError):
    """A change that can't take effect, however often it is sent."""


class Session:
    def __init__(self, folder: Path) -> None:
        self.folder = ResultFolder(folder.absolute())
        self.passed: set[int] = set()  # the suggested rows that the user has skipped
        self.added: list[str] = []  # They stay on offer, so that no number key changes its class.
        self.version, self.fitted_version, self.fault = 0, 0, ""
        self.summary: list[str] | None = None  # once the session has ended
        self._changed, self._fitting = threading.Condition(), threading.Lock()
        try:
            self._open()
            is_stale = self._is_stale()
            with self._editing():
                pass
            self._take_answers()
            self._fit()
        except FarfieldError as error:
            if " --" not in str(error):
                raise
            raise FarfieldError(
                f"{error}. That is an option of `farfield adapt`: run it into this folder first"
            ) from error
        if is_stale:
            log.info("Adding the labels of the last session to the result's files.")
            self._save()
        threading.Thread(target=self._keep_fitting, daemon=True).start()

    def state(self) -> Json:
        with self._changed:
            status = {"version": self.version, "fitting": self.fitted_version < self.version}
            shown = self.shown.state(self.labels, self.record, self.added)
            return shown | status | {"fault": self.fault}

    def change(self, changes: list[Change]) -> dict[str, str]:
        """Store the changes. Returns the cause for each one that was refused, by its id."""
        try:
            self._apply(lambda state: state.merge(map(self._allowed, changes)))
        except RefusedError as error:
            if len(changes) == 1:
                return {changes[0].id: str(error)}
            return {key: cause for each in changes for key, cause in self.change([each]).items()}
        return {}

    def rename(self, old: str, new: str) -> None:
        if old not in self.added or not new:
            raise RefusedError("only a class that you added can be renamed, and it needs a name")
        if self.labels.task.names_in(new) != [new]:
            raise RefusedError(f"a tag can't be called {new!r}")
        with self._changed:
            before = self.added
            self._apply(lambda state: state.rename(old, new))
            new = self.labels.vocabulary.known.find(new) or new
            names = dict.fromkeys(new if name == old else name for name in before)
            self.added = [name for name in names if name not in self.domains.classes]

    def skip(self, row: int) -> None:
        with self._changed:
            self.passed.add(row)
            self._wake()

    def finish(self) -> list[str]:
        """Bring the folder's files up to date, and return the summary."""
        if self.summary is None:  # The server asks again as it stops.
            with self._fitting, self._changed:
                self._check_folder()
                if RoundRecord.read(self.folder.path).settings != self.record.settings:
                    self._open()  # `adapt` has run meanwhile, and its settings are the later ones.
            self.summary = self._save()
        return self.summary

    def _open(self) -> None:
        self.record = _record_to_label(self.folder.path)
        self.learner = own_learner(self.record, self.folder.path)
        self.domains, file = self.learner.domains, self.record.labels_file
        self.table = self.learner.config.working_folder / file if file else None
        self.store = LabelStore(self.folder.path, self.learner.labeling)
        self.labels = self.folder.open_labels(self.learner.labeling, self.domains)

    def _check_folder(self) -> None:
        """DVC makes a stage's folder anew, but any other must still be the one that was opened."""
        now = RoundRecord.read(self.folder.path)
        if now.lineage != self.record.lineage and not (now.is_stage and self.record.is_stage):
            raise FarfieldError(
                f"the result is no longer in {self.folder.path}. Move it back, or stop this desk "
                "and start one on the result's new place"
            )

    @contextmanager
    def _editing(self) -> Iterator[LabelState]:
        with self._changed:
            self._check_folder()
            with self.store.editing() as state:
                if self.table:
                    follow_table(self.table, state)
                before = len(state.history.records)
                yield state
                if self.table and len(state.history.records) > before:
                    update_table(self.table, state, before)
            self.labels = state
            names = dict.fromkeys([*self.added, *state.added_classes])
            self.added = [name for name in names if name not in self.domains.classes]

    def _apply(self, edit: Callable[[LabelState], object]) -> None:
        with self._changed:
            if self.summary is not None:
                raise FarfieldError("this session has ended")
            with self._editing() as state:
                edit(state)
                try:  # Otherwise the desk could not start again.
                    self.learner.classes_of(self.learner.with_folder_labels(state.labels))
                except FarfieldError as error:
                    raise RefusedError(
                        f"the model needs the class that this would leave with no label ({error})"
                    ) from error
            self._wake()

    def _allowed(self, change: Change) -> Change:
        if not change.name and not change.base and change.row in self.result.assessment.in_folders:
            raise RefusedError("this label is the file's folder: move the file, or give a class")
        return change

    def _take_answers(self) -> None:
        """Answers that were typed into to_label.csv join the labels, since it will be replaced."""
        if any(each.name for each in asked_in(self.folder.path, self.labels).values()):
            with self._editing() as state:
                state.merge(read_changes(self.folder.path / ASKED, state))

    def _is_stale(self) -> bool:
        written, labels = self.folder.path / PREDICTIONS, self.table or self.store.history
        return not written.exists() or (
            labels.exists() and labels.stat().st_mtime > written.stat().st_mtime
        )

    def _wake(self) -> None:
        self.version += 1
        self._changed.notify_all()

    def _keep_fitting(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self.fitted_version < self.version)
                version = self.version
            try:
                self._fit()
            except Exception as error:  # The desk must go on taking labels.
                is_bug = not isinstance(error, FarfieldError)
                log.warning("the model could not be fitted: %s", error, exc_info=is_bug)
                with self._changed:
                    self.fault = (
                        f"Your labels are saved, but the model could not be fitted: {error}"
                    )
                    self._announce(version)

    def _fit(self) -> None:
        with self._fitting:
            with self._changed:
                version, labels, passed = self.version, self.labels, set(self.passed)
            result = self.learner.fit(labels.labels)
            found, asking = result.assessment, Asking(*self.record.asking)
            counts = (_AHEAD, 0) if asking.check and not asking.sample else (0, _AHEAD)
            asked = suggest(found, _AHEAD, *counts, passed)
            shown = Galleries(found, labels.matcher, result.summary, asked)
            shown.state(labels, self.record)  # Its figures are computed here, not in a request.
            with self._changed:
                self.result, self.shown, self.fault = result, shown, ""
                self.record = self.record.with_point(len(found.table), found.accuracy)
                self._keep_curve()
                self._announce(version)

    def _keep_curve(self) -> None:
        """A failure here is not reported, since the next label's write meets the same one."""
        with suppress(FarfieldError), self.store.locked():
            stored = RoundRecord.read(self.folder.path)
            if stored.lineage == self.record.lineage and stored.curve != self.record.curve:
                replace(stored, curve=self.record.curve).write(self.folder.path)

    def _announce(self, fitted: int) -> None:
        """Give the page a new version to fetch, which is itself no reason to fit again."""
        self.fitted_version = fitted + 1
        self.version += 1

    def _save(self) -> list[str]:
        with self._editing():  # Another run may have added labels.
            pass
        self._fit()
        with self._fitting:
            record = replace(self.record, places=self.result.record.places)
            return self.folder.save(replace(self.result, record=record), Asking(*record.asking))


def _record_to_label(folder: Path) -> RoundRecord:
    record = openable_record(folder, "label in its index.html")
    if record.is_stage and not record.labels_file:
        raise FarfieldError(
            f"DVC empties {folder}, so its labels need another place: set deploy.labels in "
            "params.yaml, to labels.csv for example, and run `dvc repro deploy`"
        )
    return record
