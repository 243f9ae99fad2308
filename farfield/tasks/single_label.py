"""The usual task: each sample has one class."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from farfield.core.errors import FarfieldError
from farfield.datasets.class_names import several_tags
from farfield.datasets.manifest import sorted_names
from farfield.tasks.base import Task
from farfield.tasks.vocabulary import Vocabulary
from farfield.trust.calibration import FEWEST_TO_CALIBRATE, HeldOut, fit_temperature
from farfield.trust.thresholds import (
    NEVER,
    Goals,
    ThresholdFit,
    Thresholds,
    labels_needed,
    recall_threshold,
    review_threshold,
)

_RANDOM_TO_CALIBRATE = 20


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

    def scores(self, logits: Tensor) -> Tensor:
        return logits.softmax(1)

    def decide(self, scores: Tensor, thresholds: Thresholds | None) -> Tensor:
        return thresholds.choose(scores) if thresholds else scores.argmax(1)

    def columns(
        self, classes: Sequence[str], scores: np.ndarray, answers: np.ndarray
    ) -> dict[str, np.ndarray]:
        return {
            "class": np.array(classes)[answers],
            "score": scores[np.arange(len(scores)), answers],
        }

    def temperature(self, logits: HeldOut) -> float | None:
        # Suggested labels are harder than the rest, so random ones calibrate if there are enough.
        used = logits.enough(np.ones(len(logits.rows), bool), _RANDOM_TO_CALIBRATE)
        if used.sum() < FEWEST_TO_CALIBRATE:
            return None
        return fit_temperature(logits.values[used], logits.labels[used])

    def thresholds(self, scores: HeldOut, classes: list[str], goals: Goals) -> ThresholdFit:
        fit, names = ThresholdFit(goals), np.array(classes)
        if not goals.recall and goals.accuracy is None:
            return fit

        def evidence(name: str, among: np.ndarray, share: float) -> np.ndarray:
            used = scores.enough(among, needed := labels_needed(share))
            fit.random[name] = int((among & scores.is_random).sum())
            if used.sum() < needed:
                fit.missing[name] = needed - int(used.sum())
            elif not scores.is_random[used].all():
                fit.not_random.add(name)
            return used

        fit.thresholds = self._without_goals(len(classes))
        for name, share in goals.recall.items():
            own = scores.values[evidence(name, self.members(names[scores.labels], name), share)]
            fit.thresholds = self._for_recall(fit.thresholds, own, classes.index(name), share)
        if len(goals.recall) > 1:
            fit.thresholds = replace(fit.thresholds, review=0.0, reviews_contested=True)
        if goals.accuracy is not None:
            used = evidence("", np.ones(len(scores.rows), bool), goals.accuracy)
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
