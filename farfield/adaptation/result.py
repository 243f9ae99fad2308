"""What `adapt` returns."""

import logging
import os
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import entr

from farfield.adaptation.arrivals import record_arrivals
from farfield.adaptation.assessment import Assessment
from farfield.adaptation.domains import Domains
from farfield.adaptation.fitting import Fitted
from farfield.adaptation.folder import MODEL, PAGE, PREDICTIONS, check_answers, check_destination
from farfield.adaptation.keeping import Round, match_entries
from farfield.adaptation.label_tables import ASKED, GivenLabels
from farfield.adaptation.labels import CHECK, SAMPLE, TRAIN, Labels
from farfield.adaptation.memory import Memory
from farfield.adaptation.page import Showcase, offline_page
from farfield.adaptation.store import TABLE, LabelStore
from farfield.adaptation.suggesting import likely_members, most_instructive, random_sample
from farfield.adaptation.summary import sentences
from farfield.core.errors import FarfieldError
from farfield.core.files import make_folder, together, write_text
from farfield.core.tables import write_table
from farfield.models.base import Model, PathName

log = logging.getLogger(__name__)
USUAL_SAMPLE = 30


class Adaptation:
    """A model for the target, its predictions, and how far to trust them.

    Attributes
    ----------
    predictions : pandas.DataFrame
        A row for each target sample, in order: `row`, `path`, `class`, its `score`, `unfamiliar`
        and `score_<class>`. `unfamiliar` runs from 0 to 1, and above 0.5 the sample resembles no
        known class. If an accuracy was asked for, `review` marks what a person must see.
        These are the model's answers, also where a label was given.
    model : Model
    method, reason : str
        The method that ran, and why.
    calibrated : bool
        Whether the labels show that the mean `score` is the accuracy, within five points.
    accuracy : object with value, low, high and count, or None
        From 0 to 1, with its 95% interval. It comes from the check and sample labels.
    per_class, confusion : pandas.DataFrame
        From the same labels: each class's recall and precision with their intervals, and the
        counts of true classes (rows) by predicted ones (columns).
    mistakes : pandas.DataFrame
        The labels that a model without them gets wrong. `doubted` marks those that may be slips,
        and `nearest` numbers the nearest labeled samples: the target's rows, then the source's.
    class_shares : dict
        The estimated share of each class in the target.
    summary : list of str
        All of this in plain sentences.

    Examples
    --------
    >>> import numpy as np, farfield
    >>> source = np.tile(np.eye(2), (30, 1)) + np.random.default_rng(0).normal(0, 0.05, (60, 2))
    >>> classes = np.array(["cat", "dog"] * 30)
    >>> result = farfield.adapt((source, classes), source + 0.3)
    >>> asked = result.to_label(4, check=20)
    >>> asked["class"] = classes[asked["row"]]  # your labeling
    >>> checked = farfield.adapt((source, classes), source + 0.3, labels=asked).accuracy
    >>> checked.value, round(checked.low, 2)
    (1.0, 0.84)
    """

    def __init__(self, fitted: Fitted, domains: Domains, labels: Labels, stated: set[int]) -> None:
        self._fitted, self._domains, self._labels, data = fitted, domains, labels, fitted.data
        self._rows = rows = data.rows[data.is_target]
        self._round = Round(GivenLabels({row: labels[row] for row in stated}))
        self._working_folder = os.getcwd()
        self._memory = Memory()  # what this round adds to its folder's
        self.model: Model = fitted.model
        self.method = fitted.method.name
        self.reason = "it is the default" if fitted.method.reads_views else "it was asked for"
        self.predictions = fitted.model.answers(data.samples.views, rows)
        self.predictions.insert(0, "path", [domains.target.names[row] for row in rows])
        self.predictions.insert(0, "row", rows)
        shares = self.predictions["class"].value_counts(normalize=True)
        self.class_shares = {name: float(shares.get(name, 0)) for name in data.classes}
        self._found = Assessment(fitted, domains, labels, self.predictions)
        self.accuracy, self.calibrated = self._found.accuracy, self._found.calibrated

    @cached_property
    def summary(self) -> list[str]:
        return sentences(self._found)

    @property
    def per_class(self) -> pd.DataFrame:
        return self._found.per_class

    @property
    def confusion(self) -> pd.DataFrame:
        return self._found.confusion

    @property
    def mistakes(self) -> pd.DataFrame:
        return self._found.mistakes

    def __repr__(self) -> str:
        return "\n".join(self.summary)

    def to_label(self, count: int | None = None, check: int = 0, sample: int = 0) -> pd.DataFrame:
        """Suggest target samples that have no label yet.

        Parameters
        ----------
        count : int, optional
            How many to train on: those that teach most. The default is three for each class.
            If a recall can't be promised yet, likely samples of its class are among them.
        check : int
            How many more to draw at random, which only measure the accuracy.
        sample : int
            How many more to draw at random, which both train and measure.

        Returns
        -------
        pandas.DataFrame
            `row`, `path` and `purpose`. With a `class` column added, it serves as `labels`.
        """
        return self._suggest(count, check, sample)

    def _suggest(
        self, count: int | None, check: int, sample: int, skipped: Collection[int] = ()
    ) -> pd.DataFrame:
        data, table = self._fitted.data, self._found.table
        if min(count or 0, check, sample) < 0:
            raise FarfieldError("to_label: the counts must not be negative")
        labeled = np.searchsorted(self._rows, table.index)
        arrivals, measured = self._domains.arrivals[self._rows], labeled[table["counted"]]
        labeled = np.r_[labeled, np.flatnonzero(np.isin(self._rows, list(skipped)))]
        drawn = random_sample(arrivals, measured, labeled, check + sample, data.seed)
        picks = self._picks(np.setdiff1d(np.arange(len(self._rows)), np.r_[labeled, drawn]), count)
        purposes = [TRAIN] * len(picks) + ([CHECK] * check + [SAMPLE] * sample)[: len(drawn)]
        asked = self.predictions.loc[np.r_[picks, drawn].astype(int), ["row", "path"]]
        return asked.reset_index(drop=True).assign(purpose=purposes)

    def _picks(self, candidates: np.ndarray, count: int | None) -> np.ndarray:
        data, likely = self._fitted.data, np.zeros(0, int)
        for name, missing in self._fitted.promises.missing.items():
            if name:  # About half of them will turn out to be of another class.
                scores = self.predictions[f"score_{name}"].to_numpy()
                likely = np.r_[likely, likely_members(scores, candidates, 2 * missing, data.seed)]
                candidates = np.setdiff1d(candidates, likely)
        size = 3 * len(data.classes) if count is None else max(0, count - len(likely))
        scores = self.predictions[[f"score_{name}" for name in data.classes]].to_numpy()
        # A model is sure of some of its errors too, so no sample's doubt counts as nothing.
        doubts = entr(scores).sum(1)
        doubts += 0.25 * doubts.mean()
        picks = most_instructive(data, doubts, candidates, size)
        return np.r_[likely[:count], picks]

    def _showcase(self, asked: pd.DataFrame) -> Showcase:
        return Showcase(self._found, self.summary, asked)

    def _remember(self, folder: Path, asking: list[int | None]) -> Memory:
        own, labels = self._memory, self._labels.values()
        memory = own if own.places else Memory.read(folder)  # The desk has the folder's own.
        memory.call, memory.asking, here = own.call, asking, self._working_folder
        memory.labels_file, memory.is_stage = own.labels_file, own.is_stage
        memory.places = [here]
        with suppress(ValueError):  # On Windows, no relative path leads to another drive.
            memory.places.insert(0, os.path.relpath(here, folder))
        memory.last_table = self._round.given.digest or memory.last_table
        added = [label.name for label in labels if label.name not in self._domains.classes]
        memory.added = [name for name in memory.added if name in added]
        memory.note(added, len(labels), self.accuracy)
        return memory

    def save(
        self, folder: PathName, count: int | None = None, check: int | None = None,
        sample: int | None = None,
    ) -> None:  # fmt: skip
        """Write predictions.csv, to_label.csv, model.safetensors and index.html: all, or none.

        Parameters
        ----------
        folder : str or path
            Other files in it stay. The labels join those that it holds, in labels_used.csv.
        count, check, sample : int, optional
            As in `to_label`. With neither `check` nor `sample`, the sample is 30. At most a third
            of the unlabeled samples is drawn at random.
        """
        folder, target = Path(folder).expanduser(), self._domains.target
        check_destination(folder)
        make_folder(folder)
        asking = [count, check, sample]
        sample = (USUAL_SAMPLE if check is None else 0) if sample is None else sample
        most = (len(self._rows) - len(self._found.table)) // 3
        check = min(check or 0, most)
        asked, store = self.to_label(count, check, min(sample, most - check)), LabelStore(folder)
        with store.lock:
            self._round.record(store, target, self._labels, set(self._rows))
            held = match_entries(store.current(), target)
            if unused := held.keys() - self._labels.keys():
                log.warning(
                    "%s holds %d labels of this target that this model did not learn from. They "
                    "stay there for the next round; in Python, pass earlier=%r",
                    *(store.table, len(unused), str(folder)),
                )
            names = {row: each.name for row, each in (self._labels | held).items()}
            check_answers(folder, target, names, self._round.given.digest)
            record_arrivals(folder, target, self._domains.arrivals)
            with together(folder) as new:
                self.model.save(new / MODEL)
                write_table(new / PREDICTIONS, self.predictions)
                write_table(new / ASKED, asked.assign(**{"class": ""}))
                (memory := self._remember(folder, asking)).write(new)
                page = offline_page(self._showcase(asked), self._labels, memory, folder)
                write_text(new / PAGE, page)
                if store.history.exists():
                    store.write_table(new / TABLE)

    def metrics(self) -> dict[str, Any]:
        """The main figures, with shares in percent, as the stage `deploy` reports them."""
        found, purposes = self.accuracy, self._found.table["purpose"]
        figures = {
            "mean_score": self.predictions["score"].mean(),
            "unfamiliar": (self.predictions["unfamiliar"] > 0.5).mean(),
        }
        if found and (largest := self._found.largest_class):
            figures |= {"accuracy": found.value, "accuracy_low": found.low}
            figures |= {"accuracy_high": found.high, "largest_class": largest[1]}
            figures |= {"lowest_recall": self.per_class["recall"].min()}
        if "review" in self.predictions:
            figures["review"] = self.predictions["review"].mean()
        return {
            "method": self.method,
            "samples": len(self._rows),
            **{f"{each}_labels": int((purposes == each).sum()) for each in (TRAIN, CHECK, SAMPLE)},
            "calibrated": self.calibrated,
            "accuracy": None,
        } | {name: round(100 * float(value), 2) for name, value in figures.items()}
