"""What `adapt` returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from farfield.adaptation.assessment import Assessment
from farfield.adaptation.config import AdaptConfig
from farfield.adaptation.distilling import distill
from farfield.adaptation.folder import ResultFolder
from farfield.adaptation.round_record import Asking, RoundRecord
from farfield.adaptation.small_folder import SideBySide
from farfield.adaptation.suggesting import suggest
from farfield.adaptation.summary import conflict_sentences, sentences
from farfield.labels.label import CHECK, SAMPLE, TRAIN, Change
from farfield.labels.merging import Conflict, Labeling
from farfield.models.base import Model, PathName
from farfield.trust.accuracy import Accuracy


@dataclass(frozen=True, eq=False, repr=False)
class Adaptation:
    """A model for the target, its predictions, and how far to trust them.

    Attributes
    ----------
    predictions : pandas.DataFrame
        A row for each target sample, in order: `row`, `path`, `class`, its `score`, `unfamiliar`
        and `score_<class>`. `unfamiliar` runs from 0 to 1, and above 0.5 the sample resembles no
        known class. With an accuracy or several recalls, `review` marks what a person must see.
        These are the model's answers, also where a label was given. With tags, `tags` stands in
        place of `class`, and `score` is the chance that all of them are right.
    model : Model
    method, reason : str
        The method that ran, and why.
    calibrated : bool
        Whether the labels show that the mean `score` is the accuracy, within five points.
    accuracy : object with value, low, high and count, or None
        From 0 to 1, with its 95% interval. It comes from the check and sample labels.
        The interval allows for any answer to the random samples that were skipped.
    per_class, confusion : pandas.DataFrame
        From the same labels: each class's recall and precision with their intervals, and the
        counts of true classes (rows) by predicted ones (columns). With tags, `per_class` adds each
        one's `threshold`, and `confusion` counts `found`, `missed` and `false_alarms`.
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

    # These fields are private: they are what a `ResultFolder` needs to save the result.
    assessment: Assessment
    labeling: Labeling
    record: RoundRecord
    config: AdaptConfig
    changes: Sequence[Change] = ()  # the given labels, which are not yet stored
    earlier: ResultFolder | None = None
    conflicts: Sequence[Conflict] = ()

    @cached_property
    def predictions(self) -> pd.DataFrame:
        return self.assessment.predictions.reset_index()

    @property
    def model(self) -> Model:
        return self.assessment.fitted.model

    @property
    def method(self) -> str:
        return self.assessment.fitted.method.name

    @property
    def reason(self) -> str:
        return "it is the default" if self.method == "auto" else "it was asked for"

    @property
    def calibrated(self) -> bool:
        return self.assessment.calibrated

    @property
    def accuracy(self) -> Accuracy | None:
        return self.assessment.accuracy

    @property
    def per_class(self) -> pd.DataFrame:
        return self.assessment.per_class

    @property
    def confusion(self) -> pd.DataFrame:
        return self.assessment.confusion

    @property
    def mistakes(self) -> pd.DataFrame:
        return self.assessment.mistakes.rename(columns={"class": self.model.task.column})

    @property
    def class_shares(self) -> dict[str, float]:
        counts = self.assessment.counts.items()
        return {str(name): count / len(self.predictions) for name, count in counts}

    @cached_property
    def summary(self) -> list[str]:
        return [*sentences(self.assessment), *conflict_sentences(self.conflicts)]

    def __repr__(self) -> str:
        return "\n".join(self.summary)

    def to_label(self, count: int | None = None, check: int = 0, sample: int = 0) -> pd.DataFrame:
        """Suggest target samples that have no label yet.

        Random samples that were skipped are listed again, before the new random ones.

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
        return suggest(self.assessment, count, check, sample)

    def save(
        self,
        folder: PathName,
        count: int | None = None,
        check: int | None = None,
        sample: int | None = None,
    ) -> None:
        """Write predictions.csv, to_label.csv, model.safetensors and index.html: all, or none.

        Parameters
        ----------
        folder : str or path
            Other files in it stay. The labels join those that it holds, in labels_used.csv.
        count, check, sample : int, optional
            As in `to_label`. With neither `check` nor `sample`, the sample is 30. At most a third
            of the unlabeled samples is drawn at random.
        """
        ResultFolder(Path(folder).expanduser()).save(self, Asking(count, check, sample))

    def distill(self, backbone: str | None = None, device: str | None = None) -> Model:
        """Train a small, fast network to give this model's answers. It takes a few minutes.

        Parameters
        ----------
        backbone : str, optional
            A pretrained network's name or folder. The default is timm's MobileNetV3-large.
        device : str, optional
            As in `adapt`. The default is that of this result.

        Returns
        -------
        Model
            It has its own calibration and thresholds. Its `about["comparison"]` holds the lines
            that set it beside the large model: accuracy, agreement, size and time.
        """
        found = SideBySide(distill(self.assessment, self.config, backbone, device))
        found.distilled.model.about["comparison"] = found.lines
        return found.distilled.model

    def metrics(self) -> dict[str, Any]:
        """The main figures, with shares in percent, as the stage `deploy` reports them."""
        found, purposes = self.accuracy, self.assessment.table["purpose"]
        figures = {
            "mean_score": self.predictions["score"].mean(),
            "unfamiliar": (self.predictions["unfamiliar"] > 0.5).mean(),
        }
        if found and (largest := self.assessment.largest_class):
            figures |= {"accuracy": found.value, "accuracy_low": found.low}
            figures |= {"accuracy_high": found.high, "largest_class": largest[1]}
            figures |= {"lowest_recall": self.per_class["recall"].min()}
        if "review" in self.predictions:
            figures["review"] = self.predictions["review"].mean()
        return {
            "method": self.method,
            "samples": len(self.predictions),
            **{f"{each}_labels": int((purposes == each).sum()) for each in (TRAIN, CHECK, SAMPLE)},
            "calibrated": self.calibrated,
            "accuracy": None,
        } | {name: round(100 * float(value), 2) for name, value in figures.items()}
