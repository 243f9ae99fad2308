"""Whether two sets of samples come from one distribution: a kernel test by permutations."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from farfield.core.linear import unit_length
from farfield.core.seeding import random_stream

_PERMUTATIONS = 999


@dataclass(frozen=True)
class Difference:
    p_value: float
    size: float  # the largest squared MMD of a view, as a share of its kernel's variance
    witness: np.ndarray  # for each sample of both sets: how much more it resembles the second


def compare_samples(first: Sequence[np.ndarray], second: Sequence[np.ndarray]) -> Difference:
    """Test the maximum mean discrepancy (Gretton et al., JMLR 2012) in each of several views.

    The views' statistics are standardised, and their maximum is held against its own permutations.
    So a change that shows in one view alone is found, at no more false alarms.
    """
    counts, rng = np.array([len(first[0]), len(second[0])]), random_stream("permutations")
    sides = np.tile(np.repeat([0, 1], counts), (_PERMUTATIONS + 1, 1))
    sides[1:] = rng.permuted(sides[1:], axis=1)
    signs = np.where(sides, 1 / counts[1], -1 / counts[0]).astype(np.float32)
    statistics, sizes, witness = [], [], np.zeros(counts.sum())
    for pair in zip(first, second, strict=True):
        points = unit_length(np.concatenate(pair, dtype=np.float32))
        squares = (2 - 2 * points @ points.T).clip(0)
        kernel = np.exp(-squares / (squares.mean() + 1e-6))
        np.fill_diagonal(kernel, 0)
        np.fill_diagonal(kernel, kernel.sum(1) / (len(kernel) - 1))  # No sample matches itself.
        pulls = signs @ kernel
        discrepancies = (pulls * signs).sum(1)
        statistics.append((discrepancies - discrepancies.mean()) / (discrepancies.std() + 1e-9))
        sizes.append(discrepancies[0] / (1 - kernel.mean() + 1e-6))
        witness += pulls[0]
    largest = np.max(statistics, axis=0)
    return Difference(
        float((largest >= largest[0]).mean()), float(max(sizes)), witness / len(first)
    )
