"""Outliers among the scores of good samples, and the threshold for false alarms."""

import math

import numpy as np

_PLAIN = 8  # deviations above the median
_FEWEST = 8  # Fewer scores show no usual spread.


def plain_outliers(scores: np.ndarray) -> np.ndarray:
    """Whether each distance lies far above the others, and is twice their median too."""
    if len(scores) < _FEWEST:
        return np.zeros(len(scores), bool)
    low, middle, high = np.quantile(scores, [0.2, 0.5, 0.8])
    deviation = max(high - middle, middle - low) / 0.84
    return scores > max(middle + _PLAIN * deviation, 2 * middle, 1e-4)


def likely_inliers(scores: np.ndarray) -> np.ndarray:
    """Whether each score belongs to the lowest group, if up to half of them lie above it."""
    kept = scores <= np.median(scores)
    while True:
        low, middle = np.quantile(scores[kept], [0.16, 0.5])
        wider = kept | (scores <= middle + 4 * (middle - low))
        if wider.sum() == kept.sum():
            return kept
        kept = wider


def good_samples_needed(share: float) -> int:
    """The fewest held-out scores with which this share of false alarms can be promised."""
    return math.ceil(1 / share - 1 - 1e-9)


def alarm_threshold(scores: np.ndarray, share: float) -> float:
    """The score that a new sample exceeds with a chance of at most `share`.

    It is as likely to take any rank among the held-out `scores`. With too few, it is their highest.
    """
    rank = max(1, math.floor(share * (len(scores) + 1) + 1e-9))
    return float(np.sort(scores)[-rank])
