"""Scores that are probabilities, fitted on labels that the model has not seen."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from farfield.core.seeding import random_stream
from farfield.datasets.training_set import UNLABELED, TrainingSet
from farfield.methods.bases.few_shot import FewShotMethod, fit_head

_FEWEST_TO_CALIBRATE, _RANDOM_TO_CALIBRATE = 8, 20


@dataclass(frozen=True)
class HeldOut:
    """The target's training labels, each scored by a model that was fitted without it."""

    rows: np.ndarray
    labels: np.ndarray  # as `TrainingSet.truth`
    values: np.ndarray  # (labels, classes): logits or scores
    is_random: np.ndarray
    skipped: np.ndarray | None = None  # the scores of the random samples that got no label
    of_target: np.ndarray | None = None  # the scores of the target, or of a random part of it

    def pick(self, kept: np.ndarray) -> "HeldOut":
        return HeldOut(self.rows[kept], self.labels[kept], self.values[kept], self.is_random[kept])

    def enough(self, among: np.ndarray, needed: int) -> np.ndarray:
        """The random ones among these labels if they suffice, and else all of these."""
        return among & self.is_random if (among & self.is_random).sum() >= needed else among

    def to_calibrate(self) -> "HeldOut | None":
        """Suggested labels are harder than the rest, so random ones serve if there are enough."""
        used = self.enough(np.ones(len(self.rows), bool), _RANDOM_TO_CALIBRATE)
        return self.pick(used) if used.sum() >= _FEWEST_TO_CALIBRATE else None


def held_out_logits(
    method: FewShotMethod, data: TrainingSet, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The places of the target's labels, and the logits of a model that was fitted without each.

    `groups` names each sample's group, whose labels are held out together.
    """
    places = np.flatnonzero(data.is_target & (data.labels != UNLABELED))
    shuffled = random_stream("folds", data.seed).permutation(places)
    places = shuffled[np.argsort(data.labels[shuffled], kind="stable")]
    folds = pd.factorize(groups[places])[0] % method.folds
    logits = np.zeros((len(places), len(data.classes)))
    if method.needs_target_labels and not folds.any():
        return places[:0], logits[:0]
    for fold in np.unique(folds):
        labels = data.labels.copy()
        labels[hidden := places[folds == fold]] = UNLABELED
        # Most methods can't be fitted without a class, so such a fold gets no logits.
        if (
            len(np.unique(labels[labels >= 0])) < len(np.unique(data.labels[data.labels >= 0]))
            and not method.reads_views
        ):
            folds[folds == fold] = -1
            continue
        logits[folds == fold] = fit_head(method, data.relabeled(labels)).scores(
            data.samples, data.rows[hidden]
        )
    return places[folds >= 0], logits[folds >= 0]


def fit_temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    """The divisor of the logits under which the labels are likeliest (Guo et al., ICML 2017).

    As in Platt's scaling the labels are softened a little, or a few right answers would mean
    certainty. In place of labels it takes another model's scores.
    """
    from scipy import optimize, special  # `farfield predict` starts sooner without SciPy.

    count, classes = logits.shape
    doubt = 1 / (count + 2)
    shares = np.eye(classes)[labels] if labels.ndim == 1 else labels
    targets = (1 - doubt) * shares + doubt / (classes - 1) * (1 - shares)

    def loss(log_temperature: float) -> float:
        return -(targets * special.log_softmax(logits / np.exp(log_temperature), axis=1)).sum()

    return float(np.exp(optimize.minimize_scalar(loss, bounds=(-5, 5), method="bounded").x))


def fit_tag_temperature(logits: np.ndarray, tags: np.ndarray) -> float:
    """As `fit_temperature`, where each tag that is known is a choice between two classes."""
    known = ~np.isnan(tags)
    if not known.any():
        return 1.0
    odds, chances = logits[known], tags[known]
    return fit_temperature(np.c_[odds, np.zeros(len(odds))], np.c_[chances, 1 - chances])
