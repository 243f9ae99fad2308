"""Scores that are probabilities, fitted on labels that the model has not seen."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from farfield.core.seeding import random_stream
from farfield.datasets.training_set import UNLABELED, TrainingSet
from farfield.methods.bases.few_shot import FewShotMethod, fit_head

FEWEST_TO_CALIBRATE = 8
_FOLDS = 4


def held_out_logits(method: FewShotMethod, data: TrainingSet) -> tuple[np.ndarray, np.ndarray]:
    """For the target's training labels: the logits of a model fitted without each, and the labels.

    A class's only label stays in every fit, and gets no logits.
    """
    known = np.flatnonzero(data.labels != UNLABELED)
    places = known[
        data.is_target[known] & (np.bincount(data.labels[known])[data.labels[known]] > 1)
    ]
    shuffled = random_stream("folds", data.seed).permutation(places)
    places = shuffled[np.argsort(data.labels[shuffled], kind="stable")]
    logits = np.zeros((len(places), len(data.classes)))
    for fold in range(_FOLDS if len(places) >= FEWEST_TO_CALIBRATE else 0):
        labels = data.labels.copy()
        labels[hidden := places[fold::_FOLDS]] = UNLABELED
        head = fit_head(method, data.relabeled(labels))
        logits[fold::_FOLDS] = head.scores(data.samples, data.rows[hidden])
    return logits, data.labels[places]


def fit_temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    """The divisor of the logits under which the labels are likeliest (Guo et al., ICML 2017).

    As in Platt's scaling the labels are softened a little, or a few right answers would mean
    certainty.
    """
    count, classes = logits.shape
    doubt = 1 / (count + 2)
    targets = np.full(logits.shape, doubt / (classes - 1))
    targets[np.arange(count), labels] = 1 - doubt

    def loss(log_temperature: float) -> float:
        return -(targets * log_softmax(logits / np.exp(log_temperature), axis=1)).sum()

    return float(np.exp(minimize_scalar(loss, bounds=(-5, 5), method="bounded").x))
