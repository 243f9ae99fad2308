"""Accuracy with its interval, from random labels of a target that may have grown since."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.stats import ks_2samp

from farfield.shallow.neighbours import at_most
from farfield.trust.two_samples import compare_samples

_Z = 1.959964  # 95% of a normal distribution lies within this many deviations
_MOST_COMPARED, _SURELY_UNLIKE = 400, 0.002
# Folds share their training labels, so their errors are not independent, and a plain interval is
# too narrow (Bates et al., JASA 2024). This much is added to its variance.
_FOLD_EXCESS = 1 / 3


@dataclass(frozen=True)
class Accuracy:
    """The share of right answers among `count` random labels, and its 95% interval, from 0 to 1."""

    value: float
    low: float
    high: float
    count: int

    @classmethod
    def of(cls, right: float, count: float) -> "Accuracy":
        """Wilson's score interval, which stays near 95% for few labels and high accuracies."""
        middle = (right + _Z**2 / 2) / (count + _Z**2)
        reach = _Z * (max(0, right * (count - right)) / count + _Z**2 / 4) ** 0.5 / (count + _Z**2)
        low, high = max(0.0, middle - reach), min(1.0, middle + reach)
        return cls(float(right / count), float(low), float(high), round(count))

    @classmethod
    def weighted(
        cls, right: np.ndarray, weights: np.ndarray, groups: np.ndarray, uncovered: float = 0,
        cross_validated: float = 0,
    ) -> "Accuracy":  # fmt: skip
        """The interval is that of Kish's effective count, in which a group's labels count as one.

        Nothing is known of the `uncovered` share of the target: it may be all right or all wrong.
        `cross_validated` is the share of the labels that also trained.
        """
        count = weights.sum() ** 2 / np.square(pd.Series(weights).groupby(groups).sum()).sum()
        count /= 1 + _FOLD_EXCESS * cross_validated
        value = float(weights[right].sum() / weights.sum())
        found, rest = cls.of(value * count, count), 1 - uncovered
        high = 1.0 if right.all() else found.high * rest + uncovered
        return cls(value, found.low * rest, high, len(right))


def arrival_weights(arrivals: np.ndarray, labeled: np.ndarray) -> tuple[np.ndarray, float]:
    """How many samples each random label stands for, and the share that none stands for.

    `arrivals` is the round in which each sample was first seen, and `labeled` are places in it.
    A round's samples count with those of the next round that has a label.
    """
    rounds = np.unique(arrivals[labeled])
    strata = np.searchsorted(rounds, arrivals)
    sizes = np.bincount(strata, minlength=len(rounds) + 1)
    weights = sizes[:-1] / np.bincount(strata[labeled])
    return weights[strata[labeled]], float(sizes[-1] / len(arrivals))


def unlike_share(features: np.ndarray, labeled: np.ndarray, others: np.ndarray) -> float:
    """Roughly the share of the other rows that the labeled ones do not represent.

    It is 0 unless the labeled rows are plainly no random draw from them all.
    """
    first, second = (at_most(rows, _MOST_COMPARED, "compared") for rows in (labeled, others))
    if min(len(first), len(second)) < 5:
        return 0
    found = compare_samples([features[first]], [features[second]])
    if found.p_value > _SURELY_UNLIKE:
        return 0
    return float(ks_2samp(*np.split(found.witness, [len(first)]), method="asymp").statistic)
