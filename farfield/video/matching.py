"""Aligned space-time pyramid matching (Duan et al., TPAMI 2012) between two sets of clips."""

import numpy as np
from numba import njit

from farfield.video.pyramids import VOLUMES, Pyramids
from farfield.video.transport import lower_bound, optimal_flow

LEVELS = ("level_0", "aligned", "unaligned")
LEVELS_USED = 2  # by the classifiers; the unaligned distance is there for comparison


@njit(cache=True, nogil=True)
def _masses(clips: Pyramids, clip: int, chi2: bool) -> np.ndarray:
    masses = np.zeros(clips.volumes[clip, VOLUMES])
    for entry in range(clips.starts[clip], clips.starts[clip + 1]):
        value = np.float64(clips.values[entry])
        masses[clips.rows[entry]] += value if chi2 else value * value
    return masses


@njit(cache=True, nogil=True)
def _ground(first: Pyramids, a: int, second: Pyramids, b: int, chi2: bool) -> np.ndarray:
    """Between all histograms of two clips: χ² = ½ Σ (u - v)² / (u + v), or the squared distance.

    Either is a sum over each histogram alone, less a sum over the few words that both have.
    """
    left, right = _masses(first, a, chi2), _masses(second, b, chi2)
    ground = np.empty((len(left), len(right)))
    for i in range(len(left)):
        for j in range(len(right)):
            ground[i, j] = (left[i] + right[j]) * (0.5 if chi2 else 1.0)
    run, end = second.starts[b], second.starts[b + 1]
    for entry in range(first.starts[a], first.starts[a + 1]):
        word, row, u = first.words[entry], first.rows[entry], np.float64(first.values[entry])
        while run < end and second.words[run] < word:
            run += 1
        other = run
        while other < end and second.words[other] == word:
            v = second.values[other]
            ground[row, second.rows[other]] -= 2 * u * v / (u + v) if chi2 else 2 * u * v
            other += 1
    return ground


@njit(cache=True, nogil=True, fastmath=True)
def _costs(
    ground: np.ndarray, rows: np.ndarray, r: int, columns: np.ndarray, c: int, chi2: bool
) -> np.ndarray:
    costs = np.empty((rows[r + 1] - rows[r], columns[c + 1] - columns[c]))
    for i in range(costs.shape[0]):
        line = ground[rows[r] + i, columns[c] : columns[c + 1]]
        for j in range(len(line)):
            costs[i, j] = max(line[j], 0.0) if chi2 else np.sqrt(max(line[j], 0.0))
    return costs


@njit(cache=True, nogil=True)
def match(
    first: Pyramids, a: int, second: Pyramids, b: int, chi2: bool
) -> tuple[float, float, float, np.ndarray]:
    """The distances in `LEVELS`, and the 8 x 8 permutation matrix that matches the volumes.

    A pair of volumes starts with a lower bound, and gets its exact EMD only once the best matching
    uses it. A best matching that uses exact values alone is the true optimum.
    """
    ground = _ground(first, a, second, b, chi2)
    rows, columns = first.volumes[a], second.volumes[b]
    level_0 = optimal_flow(_costs(ground, rows, 0, columns, 0, chi2))[1]
    blocks = [_costs(ground, rows, 1 + k // 8, columns, 1 + k % 8, chi2) for k in range(64)]
    distances, exact = np.empty((8, 8)), np.zeros((8, 8), np.bool_)
    unaligned = 0.0
    for r in range(8):
        for c in range(8):
            costs = blocks[8 * r + c]
            distances[r, c], exact[r, c] = lower_bound(costs), min(costs.shape) == 1
        if not exact[r, r]:
            distances[r, r], exact[r, r] = optimal_flow(blocks[9 * r])[1], True
        unaligned += distances[r, r] / 8
    while True:
        matching, aligned = optimal_flow(distances)
        settled = True
        for r in range(8):
            for c in range(8):
                if matching[r, c] and not exact[r, c]:
                    distances[r, c], exact[r, c] = optimal_flow(blocks[8 * r + c])[1], True
                    settled = False
        if settled:
            return level_0, aligned, unaligned, matching


@njit(cache=True, nogil=True)
def match_all(first: Pyramids, second: Pyramids, chi2: bool, upper_only: bool) -> np.ndarray:
    """(3, clips, clips). With `upper_only`, all but the upper triangle is left at zero."""
    out = np.zeros((3, len(first.volumes), len(second.volumes)))
    for a in range(out.shape[1]):
        for b in range(a + 1 if upper_only else 0, out.shape[2]):
            # The distances are symmetric, and the solver is faster with the longer clip as rows.
            if first.volumes[a, 1] >= second.volumes[b, 1]:
                found = match(first, a, second, b, chi2)
            else:
                found = match(second, b, first, a, chi2)
            out[0, a, b], out[1, a, b], out[2, a, b], _ = found
    return out
