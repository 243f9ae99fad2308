"""The random draw: the samples whose labels measure the model.

A seed puts the target in one random order, and the draw takes its samples from the front. So the
labels show how far the draw has come, and which of its samples were left out.
"""

from collections import Counter
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd
from scipy.special import entr

from farfield.adaptation.domains import Domains
from farfield.core.seeding import derive_seed, random_stream
from farfield.labels.label import CHECK, SAMPLE, TRAIN, Label, Labels

_FEW_CHOSEN = 0.1  # of the target: so few move its accuracy by much less than an interval's width
_MOSTLY_ANSWERED = 0.8  # of a draw's samples
_NO_ACCIDENT = 8.0  # a log-likelihood ratio that a user's own random sample almost never reaches
_NO_LABEL = Label("", "")


@dataclass(frozen=True)
class Draw:
    """Its arrays and places refer to the target's readable samples."""

    order: np.ndarray
    arrivals: np.ndarray  # the round in which each sample was new
    trains_at_random: np.ndarray  # whether a sample's training label is part of the random sample
    skipped: dict[int, str]  # the purpose of each place that was drawn but has no label

    @classmethod
    def of(cls, domains: Domains, rows: np.ndarray, labels: Labels, seed: int) -> "Draw":
        """`rows` are those of the target's readable samples."""
        order = np.argsort(_turns(tuple(domains.target.keys), seed)[rows])
        given, arrivals = [labels.get(row, _NO_LABEL) for row in rows], domains.arrivals[rows]
        purposes = np.array([label.purpose for label in given])
        is_sample = np.array([bool(label.name) for label in given]) & (purposes == SAMPLE)
        is_random = is_sample.copy()
        skipped = {
            place: label.purpose
            for place, label in enumerate(given)
            if not label.name and label.purpose in (SAMPLE, CHECK)
        }
        # Results of earlier releases were drawn in an order of the row numbers.
        for whole in (order, random_stream("check", seed).permutation(len(rows))):
            for part in (whole[arrivals[whole] == each] for each in np.unique(arrivals)):
                skipped |= _left_out(part, purposes)
                if (purposes == TRAIN).mean() > _FEW_CHOSEN:
                    is_random[_passed_over(part, purposes, is_sample)] = True
        return cls(order, arrivals, is_random, skipped)

    def next_places(self, measured: np.ndarray, taken: np.ndarray, size: int) -> np.ndarray:
        """The next places that are not `taken`. No model has a say in them.

        Samples that came in a later round go first, until they have as many random labels for
        their number as the others. `measured` are the places that have random labels.
        """
        order = self.order[~np.isin(self.order, [*taken, *self.skipped])]
        sizes, rounds = np.bincount(self.arrivals), self.arrivals[order]
        turns = pd.Series(rounds).groupby(rounds).cumcount().to_numpy()
        had = np.bincount(self.arrivals[measured], minlength=len(sizes))
        due = (had[rounds] + turns + 0.5) / sizes[rounds]
        return order[np.argsort(due, kind="stable")][:size]


@lru_cache(maxsize=2)
def _turns(keys: tuple[str, ...], seed: int) -> np.ndarray:
    """A random number for each sample, which its name, its row and the other samples don't change.

    Identical files get different ones, or they would be drawn all at once.
    """
    copies, turns = Counter[str](), []
    for key in keys:
        turns.append(derive_seed("draw", seed, key, copies[key]))
        copies[key] += 1
    return np.array(turns)


def _left_out(order: np.ndarray, purposes: np.ndarray) -> dict[int, str]:
    """The places that the draw must have asked for, though no table mentions them."""
    pool = order[purposes[order] != TRAIN]
    asked = pool[: _front(purposes[pool] != "")]
    purpose = SAMPLE if (purposes[asked] == SAMPLE).any() else CHECK
    return dict.fromkeys(asked[purposes[asked] == ""].tolist(), purpose)


def _front(answered: np.ndarray) -> int:
    """The length of the start in which the answers crowd, or 0 if they lie anywhere.

    It is the likeliest point at which the share of answers drops.
    """
    ends, total = np.flatnonzero(answered) + 1, answered.sum()
    before, size = np.arange(1, total + 1), len(answered)

    def surprise(hits: np.ndarray, count: np.ndarray | int) -> np.ndarray:
        share = hits / np.maximum(count, 1)
        return count * (entr(share) + entr(1 - share))

    gain = surprise(total, size) - surprise(before, ends) - surprise(total - before, size - ends)
    gain[before * size <= total * ends] = 0
    return int(ends[gain.argmax()]) if gain.max(initial=0) > _NO_ACCIDENT else 0


def _passed_over(order: np.ndarray, purposes: np.ndarray, is_sample: np.ndarray) -> np.ndarray:
    """The places whose turn in the draw came after they had been chosen and labeled.

    Chosen samples are the hard ones. Once they are many, these have to count, or only the easy
    rest would be measured. The draw has come as far as its last sample label.
    """
    ordered = purposes[order]
    answered, pool = np.isin(ordered, (SAMPLE, CHECK)), np.cumsum(ordered != TRAIN)
    followed = np.cumsum(answered) >= _MOSTLY_ANSWERED * pool
    followed |= pool <= _front(answered[ordered != TRAIN])
    reach = np.flatnonzero(followed & is_sample[order]).max(initial=0)
    return order[:reach][ordered[:reach] == TRAIN]
