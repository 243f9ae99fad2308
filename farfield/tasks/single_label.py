"""The usual task: each sample has one class."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from farfield.core.errors import FarfieldError
from farfield.datasets.class_names import several_tags
from farfield.datasets.manifest import sorted_names
from farfield.tasks.base import Task
from farfield.tasks.vocabulary import Vocabulary
from farfield.trust.calibration import HeldOut, fit_temperature
from farfield.trust.thresholds import (
    NEVER,
    Goals,
    ThresholdFit,
    Thresholds,
    recall_threshold,
    review_threshold,
)


class SingleLabel(Task):
    name = "single_label"

    def read(self, text: str, vocabulary: Vocabulary, origin: str) -> str:
        known = vocabulary.known
        is_new = known.find(text) is None
        if is_new and (tags := known.several_in(text) or known.several_in(text, " +/")):
            raise several_tags(f"{origin}: the sample", tags)
        return vocabulary.spell(text, origin)

    def classes(self, known: Sequence[str], labels: Sequence[str]) -> list[str]:
        classes = sorted_names([*known, *labels])
        if len(classes) < 2:
            only = (
                f"there is only {classes[0]!r}" if classes else "give a source, classes or labels"
            )
            raise FarfieldError(f"two or more classes are needed, and {only}")
        return classes

    def encode(
        self, labels: np.ndarray, asked: np.ndarray, classes: Sequence[str]
    ) -> tuple[np.ndarray, None]:
        return pd.Index(classes).get_indexer(pd.Index(labels)), None

    def scores(self, logits: Tensor) -> Tensor:
        return logits.softmax(1)

    def decide(self, scores: Tensor, thresholds: Thresholds | None) -> Tensor:
        return thresholds.choose(scores) if thresholds else scores.argmax(1)

    def confidence(self, scores: Tensor, answers: Tensor) -> Tensor:
        return scores.gather(1, answers[:, None])[:, 0]

    def texts(self, classes: Sequence[str], answers: np.ndarray) -> np.ndarray:
        return np.array(classes)[answers]

    def label_scores(
        self, scores: np.ndarray, labels: np.ndarray, asked: np.ndarray, classes: Sequence[str]
    ) -> np.ndarray:
        own = self.encode(labels, asked, classes)[0]
        return np.where(own >= 0, scores[np.arange(len(own)), own], 0)

    def confusion(
        self, counted: pd.DataFrame, names: list[str], classes: list[str]
    ) -> pd.DataFrame:
        counts = pd.crosstab(counted["class"], counted["predicted"])
        return counts.reindex(index=pd.Index(names, name="class"), columns=classes, fill_value=0)

    def temperature(self, logits: HeldOut) -> float | None:
        used = logits.to_calibrate()
        return None if used is None else self.fitted_temperature(used.values, used.labels)

    def fitted_temperature(self, logits: np.ndarray, wanted: np.ndarray) -> float:
        return fit_temperature(logits, wanted)

    def thresholds(self, scores: HeldOut, classes: list[str], goals: Goals) -> ThresholdFit:
        fit, names = ThresholdFit(goals), np.array(classes)
        if not goals.recall and goals.accuracy is None:
            return fit

        fit.thresholds = self._without_goals(len(classes))
        for name, share in goals.recall.items():
            members = self.members(names[scores.labels], name)
            own = scores.values[fit.evidence(scores, name, members, share)]
            fit.thresholds = self._for_recall(fit.thresholds, own, classes.index(name), share)
        if len(goals.recall) > 1:
            fit.thresholds = replace(fit.thresholds, review=0.0, reviews_contested=True)
        if goals.accuracy is not None:
            used = fit.evidence(scores, "", np.ones(len(scores.rows), bool), goals.accuracy)
            answers = self._answers(scores, used, fit.thresholds, names)
            least = review_threshold(*answers, goals.accuracy)
            fit.thresholds = replace(fit.thresholds, review=NEVER if "" in fit.missing else least)
        return fit

    def _without_goals(self, classes: int) -> Thresholds:
        return Thresholds([NEVER] * classes)

    def _for_recall(
        self, thresholds: Thresholds, scores: np.ndarray, number: int, share: float
    ) -> Thresholds:
        """`scores` are those of the class's held-out members."""
        claims = list(thresholds.claims)
        claims[number] = recall_threshold(scores[:, number], share)
        return replace(thresholds, claims=claims)

    def _answers(
        self, held: HeldOut, used: np.ndarray, thresholds: Thresholds, names: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The score of each answer that may go unmarked, and whether it is right.

        A skipped sample's answer counts as wrong.
        """
        values, labels = held.values[used], names[held.labels[used]]
        if held.skipped is not None:
            values, labels = np.r_[values, held.skipped], np.r_[labels, [""] * len(held.skipped)]
        chosen = thresholds.choose(torch.tensor(values)).numpy()
        kept = ~thresholds.contested(torch.tensor(values)).numpy()
        right = self.is_right(names[chosen], labels)
        return values[np.arange(len(chosen)), chosen][kept], right[kept]
