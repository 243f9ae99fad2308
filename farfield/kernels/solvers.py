"""The quadratic programs behind the kernel methods. Labels are +1 and -1."""

from typing import NamedTuple

import numpy as np
from cvxopt import matrix, solvers, sparse, spdiag
from numba import njit

from farfield.core.errors import FarfieldError

_MOST = 2**63 - 1


class Svm(NamedTuple):
    coefficients: np.ndarray  # α∘y
    bias: float


def solve_svm(
    kernel: np.ndarray,
    signs: np.ndarray,
    C: float,
    tolerance: float = 1e-3,
    start: np.ndarray | None = None,
) -> Svm:
    """Maximise Σα - ½ (α∘y)ᵀ K (α∘y) over 0 ≤ α ≤ C with αᵀy = 0.

    This is sequential minimal optimisation, with pairs chosen as in Fan, Chen and Lin, JMLR 2005.
    Unlike scikit-learn's SVC it can `start` from the α∘y of a nearby problem. If K is not positive
    semi-definite, it ends at a stationary point.
    """
    kernel, signs = np.ascontiguousarray(kernel, np.float64), np.asarray(signs, np.float64)
    coefficients = np.zeros(len(signs)) if start is None else start.copy()
    residuals = signs.copy() if start is None else signs - kernel @ start
    low, high = np.minimum(signs * C, 0), np.maximum(signs * C, 0)
    _optimise_pairs(kernel, coefficients, residuals, low, high, tolerance)
    rising, falling = residuals[coefficients < high], residuals[coefficients > low]
    free = residuals[(coefficients < high) & (coefficients > low)]
    bias = free.mean() if len(free) else (rising.max() + falling.min()) / 2
    return Svm(coefficients, float(bias))


@njit(cache=True, inline="always")
def _rank(value: float) -> int:
    """An integer that orders as the number does. A search for the largest then needs no branch."""
    bits = int(np.float64(value).view(np.int64))
    return bits ^ ((bits >> 63) & _MOST)


@njit(cache=True, nogil=True, error_model="numpy")
def _optimise_pairs(
    kernel: np.ndarray, values: np.ndarray, residuals: np.ndarray, low: np.ndarray,
    high: np.ndarray, tolerance: float,
) -> None:  # fmt: skip
    """Move weight from one coefficient to another until no pair's residuals differ by much."""
    count, diagonal = len(values), np.diag(kernel).copy()
    place = (2 << int(np.log2(count))) - 1  # A rank's lowest bits carry its sample's number.
    for _ in range(max(1_000_000, 100 * count)):
        best = -_MOST
        for i in range(count):
            rank = _rank(residuals[i]) & ~place | i
            best = max(best, rank if values[i] < high[i] else -_MOST)
        if best == -_MOST:
            return
        up = best & place
        row, highest, own, best, widest = kernel[up], residuals[up], diagonal[up], 0, 0
        for j in range(count):
            gap = highest - residuals[j]
            gap = gap if (gap > 0) & (values[j] > low[j]) else 0.0
            gain = gap * gap / max(own + diagonal[j] - 2 * row[j], 1e-12)
            best, widest = max(best, _rank(gain) & ~place | j), max(widest, _rank(gap))
        if widest < _rank(tolerance):
            return
        down = best & place
        step = (highest - residuals[down]) / max(own + diagonal[down] - 2 * row[down], 1e-12)
        room_up, room_down = high[up] - values[up], values[down] - low[down]
        step = min(step, room_up, room_down)
        values[up] = high[up] if step == room_up else values[up] + step
        values[down] = low[down] if step == room_down else values[down] - step
        other = kernel[down]
        for i in range(count):
            residuals[i] -= step * (row[i] - other[i])


@njit(cache=True, nogil=True, fastmath=True)
def weighted_rows(matrices: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`weights @ matrices` in float64, without reading the rows whose weight is zero."""
    out = np.zeros((len(matrices), matrices.shape[2]))
    for m in range(len(matrices)):
        total = out[m]
        for i in np.flatnonzero(weights):
            row, weight = matrices[m, i], weights[i]
            for j in range(len(total)):
                total[j] += weight * row[j]
    return out


def dual_objective(kernel: np.ndarray, coefficients: np.ndarray) -> float:
    return float(np.abs(coefficients).sum() - coefficients @ kernel @ coefficients / 2)


def nearest_psd(kernel: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(kernel.astype(np.float64))
    return (vectors * values.clip(0)) @ vectors.T


def solve_perturbation(
    kernel: np.ndarray, signs: np.ndarray, prior: np.ndarray, C: float
) -> np.ndarray:
    """Maximise Σ α_i (1 - y_i prior_i) - ½ (α∘y)ᵀ K (α∘y) over 0 ≤ α ≤ C; return α∘y.

    This is the adaptive SVM (Yang et al., ACM Multimedia 2007). K must be positive semi-definite.
    """
    count = len(signs)
    identity = spdiag([1.0] * count)
    solution = solvers.qp(
        matrix(kernel * np.outer(signs, signs)),
        matrix(signs * prior - 1.0),
        sparse([-identity, identity]),
        matrix(np.r_[np.zeros(count), np.full(count, float(C))]),
        options={"show_progress": False},
    )
    if solution["status"] != "optimal":
        raise FarfieldError("asvm: the quadratic program did not converge")
    return np.ravel(solution["x"]).clip(0, C) * signs
