"""A result's folder. Nothing else writes a result's files."""

import logging
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from farfield.adaptation.assessment import Assessment
from farfield.adaptation.config import AdaptConfig
from farfield.adaptation.domains import Domains
from farfield.adaptation.galleries import Galleries
from farfield.adaptation.offline_page import offline_page
from farfield.adaptation.round_record import (
    ARRIVALS,
    ROUND,
    Asking,
    RoundRecord,
    known_share,
    read_arrivals,
    record_arrivals,
)
from farfield.adaptation.suggesting import suggest
from farfield.adaptation.summary import conflict_sentences, sentences
from farfield.core.errors import FarfieldError, some_of
from farfield.core.files import make_folder, together, write_text
from farfield.core.storage import read_description
from farfield.core.tables import write_table, write_worksheet
from farfield.labels.label import Change, Label
from farfield.labels.merging import Labeling, LabelState
from farfield.labels.store import CONFLICTS, HISTORY, TABLE, LabelStore, holds_tags
from farfield.labels.tables import ASKED, asked_in
from farfield.labels.thumbnails import fingerprint_of, thumbnail_of

if TYPE_CHECKING:
    from farfield.adaptation.result import Adaptation

log = logging.getLogger(__name__)

MODEL, PREDICTIONS, PAGE = "model.safetensors", "predictions.csv", "index.html"
USUAL_SAMPLE = 30
# How each of a result's text files begins.
_SIGNS = {
    PREDICTIONS: rb"row,path,(class|tags),(score,)?unfamiliar,",
    TABLE: rb"row,path,(class|tags),purpose,sha256,",
    HISTORY: rb'\{"sha256": ',
    PAGE: b"<title>Farfield: the adapted model</title>",
}


@dataclass(frozen=True)
class ResultFolder:
    path: Path

    def check_writable(self) -> None:
        """Refuse to replace files that `adapt` did not write."""
        if self.path.exists() and not self.path.is_dir():
            raise FarfieldError(f"{self.path} is a file: name a folder for the result")
        taken = [name for name in (PREDICTIONS, ASKED, MODEL, PAGE) if (self.path / name).exists()]
        if taken and not self._is_result():
            raise FarfieldError(
                f"{self.path} holds a {taken[0]} that `adapt` did not write: name another folder"
            )

    def settings(self) -> AdaptConfig:
        """The last round's configuration."""
        configs = RoundRecord.read(self.path).configs(self.path)
        here = [each for each in configs if each.working_folder == Path().resolve()]
        last = replace(here[0], working_folder=Path()) if here else (configs or [AdaptConfig()])[-1]
        return replace(last, tags=True) if holds_tags(self.path) else last

    def is_continued_by(self, config: AdaptConfig) -> bool:
        """A round is other work if it starts from something else and all its samples are new."""
        if not (self.path / ARRIVALS).exists() or not config.starts_otherwise_than(self.settings()):
            return True
        try:
            domains = Domains.open(replace(config, teacher=None))
        except FarfieldError:  # It may need the earlier settings.
            return True
        if known_share(self.path, domains.target):
            return True
        if holds_tags(self.path) and not domains.tags:
            raise FarfieldError(f"{self.path} holds the tags of other images: name another folder")
        log.warning("%s was made for other images, so its settings are not kept.", self.path)
        return False

    def answer_column(self) -> str | None:
        """`class` or `tags`, as the last round answered. None if there was no round."""
        if not (file := self.path / PREDICTIONS).is_file():
            return None
        with file.open("rb") as stream:
            found = re.search(_SIGNS[PREDICTIONS], stream.readline())
        return found[1].decode() if found else None

    def open_labels(self, labeling: Labeling, domains: Domains) -> LabelState:
        """The stored labels. The domains learn in which round each of their samples came."""
        domains.arrivals = read_arrivals(self.path, domains.target)
        state = LabelStore(self.path, labeling).read()
        used, waiting = sum(bool(label.name) for label in state.labels.values()), state.waiting
        if used or waiting:
            log.info(
                "%d of the %d labels in %s are used again", used, used + len(waiting), self.path
            )
        if waiting:
            log.info("the others belong to files that are not in the target, and stay stored")
        if changed := [e.path for e in waiting if e.path and state.matcher.at_path_of(e)]:
            log.warning(
                "%d labeled files have changed, and may now hold another picture: %s. Their "
                "labels wait for the pictures that they were given to",
                *(len(changed), some_of(changed, 3)),
            )
        return state

    def forget(self, labeling: Labeling) -> Path | None:
        """Start afresh, and return the table that keeps a copy of the labels."""
        copy = LabelStore(self.path, labeling).forget()
        (self.path / ROUND).unlink(missing_ok=True)  # No browser's unsaved labels then come back.
        return copy

    def save(self, result: "Adaptation", asking: Asking) -> list[str]:
        """Store the result's labels, and replace all other files or none. Returns the summary."""
        self.check_writable()
        make_folder(self.path)
        found, store = result.assessment, LabelStore(self.path, result.labeling)
        asked = _asked(found, asking)
        if result.earlier and result.earlier.path.resolve() != self.path.resolve():
            store.adopt(LabelStore(result.earlier.path, result.labeling))
        with store.locked():
            with store.editing() as state:
                state.merge(result.changes)
                state.follow_files()
            state = store.read()
            self._warn_of_unlearned(state, found)
            self._check_answers(state, result.changes)
            record_arrivals(self.path, state.target, found.domains.arrivals)
            record = result.record.saved_in(self.path, asking)
            record = record.with_point(len(found.table), found.accuracy)
            said = sentences(found)
            samples = map(state.target.sample, asked["row"])
            cells = [fingerprint_of(each.sha256, thumbnail_of(each)) for each in samples]
            page = offline_page(
                Galleries(found, state.matcher, said, asked), state, record, self.path
            )
            with together(self.path) as new:
                result.model.save(new / MODEL)
                write_table(new / PREDICTIONS, found.predictions.reset_index())
                write_worksheet(
                    new / ASKED, asked.assign(**{state.task.column: "", "fingerprint": cells})
                )
                write_text(new / PAGE, page)
                record.write(new)
                store.write_tables(state, new)
            if not state.conflicts:
                (self.path / CONFLICTS).unlink(missing_ok=True)
        return [*said, *conflict_sentences(state.conflicts)]

    def _is_result(self) -> bool:
        with suppress(FarfieldError):
            return read_description(self.path / MODEL).get("about", {}).get("line") == "deploy"
        for name, sign in _SIGNS.items():  # The model has been moved, or is damaged.
            with suppress(OSError), (self.path / name).open("rb") as stream:
                if re.search(sign, stream.read(512)):
                    return True
        return False

    def _warn_of_unlearned(self, state: LabelState, found: Assessment) -> None:
        pairs = [(e, found.labels.get(row, Label(""))) for row, e in state.labels.items() if e.name]
        if count := sum(stored.over(learned).name != learned.name for stored, learned in pairs):
            log.warning(
                "%s holds %d labels that this model did not learn from. They stay there for the "
                "next round; in Python, pass earlier=%r",
                *(self.path / TABLE, count, str(self.path)),
            )

    def _check_answers(self, state: LabelState, given: Sequence[Change]) -> None:
        """Refuse to replace answers in to_label.csv that are not stored."""
        file, entries = self.path / ASKED, state.entries
        if any(change.source == os.path.abspath(file) for change in given):
            return
        for row, answer in asked_in(self.path, state).items():
            if not answer.name:
                continue
            name = state.task.renamed(answer.name, lambda n: state.vocabulary.known.find(n) or n)
            # A skipped or cleared sample has an entry too, but no label that stands for the answer.
            past = (
                state.history.entries[entries[row].sample]
                if row is not None and row in entries
                else []
            )
            was_stored = name in map(state.spelling.name_today, past)
            if row is None or not past or not (entries[row].name or was_stored):
                raise FarfieldError(
                    f"{file} holds labels that would be lost: pass it as --labels, or delete it"
                )
            if name != entries[row].name:
                log.warning(
                    "%s says %r, but the sample's label is %r, which stands",
                    *(answer.origin, answer.name, entries[row].name),
                )


def _asked(found: Assessment, asking: Asking) -> pd.DataFrame:
    """At most a third of the unlabeled samples is drawn at random."""
    count, check, sample = asking
    sample = (USUAL_SAMPLE if check is None else 0) if sample is None else sample
    most = (len(found.predictions) - len(found.table)) // 3
    check = min(check or 0, most)
    return suggest(found, count, check, min(sample, most - check))
