"""The random draw: the samples whose labels measure the model."""

import numpy as np
import pandas as pd

from farfield.core.seeding import random_stream
from farfield.labels.label import CHECK, SAMPLE, TRAIN

_FEW_CHOSEN = 0.1  # of the target: so few move its accuracy by much less than an interval's width
_MOST_ANSWERED = (
    0.8  # of the draw: a user may skip some, but labels with more gaps are another draw
)


def _random_order(count: int, seed: int) -> np.ndarray:
    return random_stream("check", seed).permutation(count)


def random_labels(purposes: np.ndarray, seed: int) -> np.ndarray:
    """Which places' training labels are a random sample. `purposes` is "" where there is none.

    The draw passes over labeled samples, and those that were chosen are the hard ones. Once they
    are many, the ones that it passed over have to count, or only the easy rest would be measured.
    """
    found = purposes == SAMPLE
    if (purposes == TRAIN).mean() <= _FEW_CHOSEN:
        return found
    ordered = purposes[order := _random_order(len(purposes), seed)]
    answered = np.cumsum(np.isin(ordered, (SAMPLE, CHECK)))
    followed = answered >= _MOST_ANSWERED * np.cumsum(ordered != TRAIN)
    reach = np.flatnonzero(followed & (ordered == SAMPLE)).max(initial=0)
    found[order[:reach][ordered[:reach] == TRAIN]] = True
    return found


def random_sample(
    arrivals: np.ndarray, measured: np.ndarray, labeled: np.ndarray, size: int, seed: int
) -> np.ndarray:
    """Unlabeled places in a random order that no model has a say in.

    Samples that came in a later round go first, until they have as many random labels for their
    number as the others. `measured` are the places that have random labels.
    """
    order = _random_order(len(arrivals), seed)
    order, sizes = order[~np.isin(order, labeled)], np.bincount(arrivals)
    turns = pd.Series(arrivals[order]).groupby(arrivals[order]).cumcount().to_numpy()
    had = np.bincount(arrivals[measured], minlength=len(sizes))
    due = (had[arrivals[order]] + turns + 0.5) / sizes[arrivals[order]]
    return order[np.argsort(due, kind="stable")][:size]
