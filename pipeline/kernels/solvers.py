"""The quadratic programs behind the kernel methods. Labels are +1 and -1."""

from typing import NamedTuple

import numpy as np
from cvxopt import matrix, solvers, sparse, spdiag

# SVC's checks take longer than libsvm does on problems of this size, so we call what it calls.
from sklearn.svm import _libsvm as libsvm

from pipeline.core.errors import FarfieldError

libsvm.set_verbosity_wrap(0)


class Svm(NamedTuple):
    coefficients: np.ndarray  # α∘y
    bias: float


def solve_svm(kernel: np.ndarray, signs: np.ndarray, C: float, tolerance: float = 1e-3) -> Svm:
    """Maximise Σα - ½ (α∘y)ᵀ K (α∘y) over 0 ≤ α ≤ C with αᵀy = 0.

    If K is not positive semi-definite, libsvm ends at a stationary point.
    """
    support, _, _, dual, bias, *_ = libsvm.fit(
        np.ascontiguousarray(kernel, np.float64),
        (signs < 0).astype(np.float64),  # libsvm's decision value is positive for its class 0
        kernel="precomputed",
        C=C,
        tol=tolerance,
        shrinking=False,
    )
    coefficients = np.zeros(len(signs))
    coefficients[support] = dual[0]
    return Svm(coefficients, float(bias[0]))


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
