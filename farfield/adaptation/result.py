"""What `adapt` returns."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import entr

from farfield.adaptation.fitting import Fitted
from farfield.adaptation.folder import MODEL, PAGE, PREDICTIONS, check_answers, check_destination
from farfield.adaptation.keeping import Round, match_entries
from farfield.adaptation.label_tables import ASKED, GivenLabels
from farfield.adaptation.labels import CHECK, TRAIN, Labels
from farfield.adaptation.page import render_page
from farfield.adaptation.store import TABLE, LabelStore
from farfield.adaptation.suggesting import check_sample, most_instructive
from farfield.core.errors import FarfieldError
from farfield.core.files import together, write_text
from farfield.core.tables import write_table
from farfield.datasets.inputs import Inputs
from farfield.methods.auto import LEAST_CLUSTERING, class_clustering
from farfield.methods.source_only import SourceOnly
from farfield.models.base import Model, PathName
from farfield.shallow.regression import softmax
from farfield.trust.accuracy import Accuracy
from farfield.trust.calibration import FEWEST_TO_CALIBRATE

USUAL_CHECKS = 30


class Adaptation:
    """A model for the target, its predictions, and how far to trust them.

    Attributes
    ----------
    predictions : pandas.DataFrame
        A row for each target sample, in order: `row`, `path`, `class`, its `score`, `unfamiliar`
        and `score_<class>`. `unfamiliar` runs from 0 to 1, and above 0.5 the sample resembles no
        known class. These are the model's answers, also where a label was given.
    model : Model
    method, reason : str
        The method that ran, and why.
    calibrated : bool
        Whether there were enough labels to make `score` a probability of being right.
    accuracy : object with value, low, high and count, or None
        From 0 to 1, with its 95% interval. It comes from the check labels, and is None without.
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

    def __init__(
        self, fitted: Fitted, source: Inputs, target: Inputs, labels: Labels, stated: set[int]
    ) -> None:
        self._data, self._source, self._target, self._given = fitted.data, source, target, labels
        self._rows = rows = self._data.rows[self._data.is_target]
        self._round = Round(GivenLabels({row: labels[row] for row in stated}))
        records = [(row, label.name, label.purpose, row in stated) for row, label in labels.items()]
        table = pd.DataFrame(records, columns=["row", "class", "purpose", "stated"])
        table = table[table["row"].isin(rows)].astype({"row": int, "stated": bool})
        self._labels = table.assign(place=np.searchsorted(rows, table["row"]))
        self._featurizer = fitted.model.featurizer
        self.model: Model = fitted.model
        self.method, self.reason, self.calibrated = fitted.method, fitted.reason, fitted.calibrated
        views = {name: view[rows] for name, view in self._data.samples.views.items()}
        self.predictions = fitted.model.answers(views)
        self.predictions.insert(0, "path", [target.names[row] for row in rows])
        self.predictions.insert(0, "row", rows)
        shares = self.predictions["class"].value_counts(normalize=True)
        self.class_shares = {name: float(shares.get(name, 0)) for name in self.model.classes}
        checks = self._labels[self._labels["purpose"] == CHECK]
        if len(checks):
            trained = [target.keys[row] for row in self._labels["row"].drop(checks.index)]
            seen = {*source.keys, *trained}
            checks = checks[[target.keys[row] not in seen for row in checks["row"]]]
        right = self.predictions["class"].to_numpy()[checks["place"]] == checks["class"].to_numpy()
        self.accuracy = Accuracy.of(int(right.sum()), len(right)) if len(right) else None
        self.summary = self._sentences()

    def __repr__(self) -> str:
        return "\n".join(self.summary)

    def to_label(self, count: int | None = None, check: int = 0) -> pd.DataFrame:
        """Suggest target samples that have no label yet.

        Parameters
        ----------
        count : int, optional
            How many to train on: those that teach most. The default is three for each class.
        check : int
            How many more to check with. They are random, so that the accuracy on them is fair.

        Returns
        -------
        pandas.DataFrame
            `row`, `path` and `purpose`. With a `class` column added, it serves as `labels`.
        """
        data, labeled = self._data, self._labels["place"].to_numpy()
        count = 3 * len(data.classes) if count is None else count
        if min(count, check) < 0:
            raise FarfieldError("to_label: the counts must not be negative")
        checks = check_sample(len(self._rows), labeled, check, data.seed)
        candidates = np.setdiff1d(np.arange(len(self._rows)), np.r_[labeled, checks])
        picks = most_instructive(
            data.features[data.is_target], self._doubts(), candidates, count, data.seed
        )
        places = np.r_[picks, checks].astype(int)
        asked = self.predictions.loc[places, ["row", "path"]].reset_index(drop=True)
        return asked.assign(purpose=[TRAIN] * len(picks) + [CHECK] * len(checks))

    def _doubts(self) -> np.ndarray:
        data = self._data
        if class_clustering(data) < LEAST_CLUSTERING:
            # Where classes overlap, doubt is everywhere, and typical samples teach more.
            return np.ones(len(self._rows))
        # Self-training is sure of its errors too, so the source's own opinion joins.
        second = softmax(SourceOnly().fit(data).logits(data.features[data.is_target]))
        own = self.predictions[[f"score_{name}" for name in data.classes]].to_numpy()
        return np.square(entr((own + second) / 2).sum(1))

    def save(self, folder: PathName, count: int | None = None, check: int = USUAL_CHECKS) -> None:
        """Write predictions.csv, to_label.csv, model.safetensors and index.html.

        Parameters
        ----------
        folder : str or path
            Other files in it stay. Given labels are kept there too, in labels_used.csv.
        count, check : int
            As in `to_label`. At most a third of the unlabeled samples is asked for as a check.
        """
        folder, store = Path(folder).expanduser(), LabelStore(Path(folder).expanduser())
        check_destination(folder)
        folder.mkdir(parents=True, exist_ok=True)
        asked = self.to_label(count, min(check, (len(self._rows) - len(self._labels)) // 3))
        stated = self._labels[self._labels["stated"]]
        stated = stated.assign(path=[self._target.names[row] for row in stated["row"]])
        page = render_page(
            self.summary, self.predictions, asked, stated, self._source, self._target,
            self._featurizer, self.model.classes,
        )  # fmt: skip
        with store.lock:
            self._round.record(store, self._target, self._given, set(self._rows))
            labeled = {*self._given, *match_entries(store.current(), self._target)}
            check_answers(folder, self._target, labeled, self._round.given.digest)
            with together(folder) as new:
                self.model.save(new / MODEL)
                write_table(new / PREDICTIONS, self.predictions)
                write_table(new / ASKED, asked.assign(**{"class": ""}))
                write_text(new / PAGE, page)
                if store.history.exists():
                    store.write_table(new / TABLE)

    def metrics(self) -> dict[str, Any]:
        """The main figures, with shares in percent, as the stage `deploy` reports them."""
        found, purposes = self.accuracy, self._labels["purpose"]
        figures = (
            {"accuracy": found.value, "accuracy_low": found.low, "accuracy_high": found.high}
            if found
            else {}
        )
        figures |= {
            "mean_score": self.predictions["score"].mean(),
            "unfamiliar": (self.predictions["unfamiliar"] > 0.5).mean(),
        }
        return {
            "method": self.method,
            "samples": len(self._rows),
            "train_labels": int((purposes == TRAIN).sum()),
            "check_labels": int((purposes == CHECK).sum()),
            "calibrated": self.calibrated,
            "accuracy": None,
        } | {name: round(100 * float(value), 2) for name, value in figures.items()}

    def _sentences(self) -> list[str]:
        facts, classes = self.metrics(), self.model.classes
        things = self._featurizer.noun
        given = f"{facts['train_labels'] or 'no'} target label{'s' * (facts['train_labels'] != 1)}"
        said = [
            f"The model sorts the target's {things} ({facts['samples']:,}) into {len(classes)} "
            f"classes. It learned from {len(self._source):,} source {things} and {given}.",
            f"The method is {self.method}, because {self.reason}.",
        ]
        if found := self.accuracy:
            said.append(
                f"Accuracy is {found.value:.0%} on {found.count} check labels. If those were drawn "
                f"at random, it lies between {found.low:.0%} and {found.high:.0%} (95% interval)."
            )
        else:
            said.append("Accuracy is unknown: label the random check sample to measure it.")
        said.append(
            "Scores are calibrated: each is roughly the chance of being right."
            if self.calibrated
            else "Scores are not calibrated and likely too high, so use them only to rank. "
            f"Calibration takes {FEWEST_TO_CALIBRATE} training labels and no fine-tuning."
        )
        if strange := int((self.predictions["unfamiliar"] > 0.5).sum()):
            share = f"{facts['unfamiliar']:.0f}%"
            said.append(f"Flagged as unfamiliar, like no known class: {strange:,} ({share}).")
        if added := sorted(set(classes) - set(self._source.classes)):
            said.append(f"Only the target has these classes: {', '.join(added)}.")
        return said
