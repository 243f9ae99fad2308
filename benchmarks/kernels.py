"""A-MKL at the paper's size, against a plain loop over scikit-learn's SVC."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.svm import SVC

from benchmarks.measuring import Row, timed
from farfield.core.parallel import core_count, run_jobs
from farfield.core.seeding import random_stream
from farfield.core.simplex import solve_on_simplex
from farfield.kernels.adaptive_mkl import AdaptiveMKL
from farfield.kernels.problem import UNLABELED

SOURCE, TARGET, EVENTS, SHOTS = 906, 195, 6, 3
THETA, PENALTY = 1e-5, 20


def make_distances() -> np.ndarray:
    """Four noisy views of clips whose events overlap, with the target shifted."""
    rng, count = random_stream("kernels"), SOURCE + TARGET
    matrices = []
    for _ in range(4):
        points = 0.3 * rng.normal(size=(EVENTS, 40))[np.arange(count) % EVENTS]
        points += rng.normal(size=(count, 40))
        points[SOURCE:] += 0.3 * rng.normal(size=40)
        matrices.append(cdist(points, points))
    return np.array(matrices, np.float32)


def plain_kernels(distances: np.ndarray, known: int) -> list[np.ndarray]:
    kernels = []
    for matrix in distances.astype(float):
        mean = np.square(matrix[:known, :known]).sum() / (known * (known - 1))
        scaled = [matrix * np.sqrt(2.0**j / mean) for j in range(-3, 2)]
        kernels += [np.exp(-(d**2)) for d in scaled] + [np.exp(-d) for d in scaled]
        kernels += [1 / (d**2 + 1) for d in scaled] + [1 / (d + 1) for d in scaled]
    return kernels


def plain_event(columns: np.ndarray, h: np.ndarray, positive: np.ndarray) -> np.ndarray:
    """One event's decision values. `columns` is (kernels, all clips, labeled clips)."""
    known = len(positive)
    outputs = [
        SVC(kernel="precomputed").fit(k[:known], positive).decision_function(k) for k in columns
    ]
    prelearned = np.reshape(outputs, (4, 20, -1)).mean(1).T
    shared = prelearned @ prelearned[:known].T / PENALTY

    def solve(d: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        kernel = np.tensordot(d, columns, 1) + shared
        svm, dual = SVC(kernel="precomputed").fit(kernel[:known], positive), np.zeros(known)
        dual[svm.support_] = svm.dual_coef_[0]
        margin = np.abs(dual).sum() - dual @ kernel[:known] @ dual / 2
        return (h @ d) ** 2 / 2 + THETA * margin, dual, svm.decision_function(kernel)

    d = np.full(len(h), 1 / len(h))
    objective, dual, values = solve(d)
    for _ in range(15):
        gradient = h * (h @ d) - THETA * np.array([dual @ k[:known] @ dual / 2 for k in columns])
        if gradient @ d - gradient.min() < 1e-3 * objective:
            break
        hessian = np.outer(h, h) + 0.01 * objective * np.eye(len(h))
        goal = solve_on_simplex(hessian, gradient - hessian @ d)
        for step in 0.5 ** np.arange(8):
            if (trial := solve(d + step * (goal - d)))[0] < objective:
                break
        else:
            break
        d, (objective, dual, values) = d + step * (goal - d), trial
    return values


def plain_amkl(distances: np.ndarray, labels: np.ndarray) -> np.ndarray:
    kernels = plain_kernels(distances, len(labels))
    s = np.r_[np.full(SOURCE, 1 / SOURCE), np.full(TARGET, -1 / TARGET)]
    h = np.array([s @ kernel @ s for kernel in kernels])
    columns = np.array([kernel[:, : len(labels)] for kernel in kernels])
    values = [plain_event(columns, h, labels == event) for event in range(EVENTS)]
    return np.transpose(values)[len(labels) :]


def our_amkl(distances: np.ndarray, labels: np.ndarray) -> np.ndarray:
    everyone = np.r_[labels, np.full(SOURCE + TARGET - len(labels), UNLABELED)]
    fitted = AdaptiveMKL().fit(distances, everyone, np.arange(SOURCE + TARGET) >= SOURCE)
    return fitted.decision_function(distances[:, len(labels) :])


def rows() -> Iterator[Row]:
    distances, clips, known = make_distances(), np.arange(SOURCE + TARGET), SOURCE + EVENTS * SHOTS
    labels = np.where(clips < known, clips % EVENTS, UNLABELED)

    def a_fit_a_core(fit: Callable[..., np.ndarray]) -> np.ndarray:
        """As the pipeline spreads its draws: in processes of one thread each."""
        return run_jobs([partial(fit, distances, labels[:known])] * cores, cores)[0]

    cores = core_count()
    AdaptiveMKL().fit(
        distances[:1, -200:, -200:], labels[-200:], clips[-200:] >= SOURCE
    )  # compiles
    peer, expected = timed(lambda: a_fit_a_core(plain_amkl))
    fast, values = timed(lambda: a_fit_a_core(our_amkl))
    np.testing.assert_allclose(values, expected, atol=0.05)  # both stop at a tolerance
    rates = 60 * cores / fast, 60 * cores / peer
    yield Row("A-MKL: 1,101 clips, 80 kernels, 6 events", "fits/min", *rates, "≥ 5")
