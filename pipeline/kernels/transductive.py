"""`farfield`, our kernel method: domain-aware kernel ridge regression with self-training."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.linalg import lu_factor, lu_solve
from scipy.sparse import csr_array
from scipy.special import softmax

from pipeline.kernels.base_kernels import PER_MATRIX, STANDARD_GAUSSIAN
from pipeline.kernels.estimator import KernelClassifier
from pipeline.kernels.expansion import Expansion
from pipeline.kernels.problem import UNLABELED, Problem

ACROSS_DOMAINS = 0.5  # the kernel's factor between the domains, as in feature replication
RIDGE = {"source": 1.0, "shots": 0.3, "unlabeled": 2.0}
TEMPERATURE = 0.5
MOST_UNLABELED = 4000  # the solve is cubic, so more are thinned evenly


class TransductiveRidge(KernelClassifier):
    """Least squares on one-hot labels, with one Gaussian kernel for each distance matrix.

    `centre` moves each domain's mean to the origin of the kernel's feature space, which makes
    their MMD zero. In each of `rounds`, the unlabeled target samples get soft labels, evened out
    over the classes and smoothed among their `neighbours`, and join the regression.
    """

    def __init__(self, centre: bool = True, rounds: int = 3, neighbours: int = 10) -> None:
        self.centre, self.rounds, self.neighbours = centre, rounds, neighbours

    def _solve(self, problem: Problem) -> Expansion:
        unlabeled = np.flatnonzero((problem.labels == UNLABELED) & problem.is_target)
        unlabeled = unlabeled[:: len(unlabeled) // (MOST_UNLABELED + 1) + 1]
        members, known = np.r_[problem.labeled, unlabeled], len(problem.labeled)
        target = problem.is_target[members]
        plain, weights = self._kernel(problem, members, target)
        kernel = self._centred(self._centred(plain, target).T, target)
        kernel = kernel * np.where(target[:, None] == target, 1, ACROSS_DOMAINS)

        ridge = np.where(target, RIDGE["shots"], RIDGE["source"])
        ridge[known:] = RIDGE["unlabeled"]
        labels = (problem.signs.T > 0) - 1 / len(problem.classes)
        dual = np.zeros((len(members), labels.shape[1]))
        dual[:known] = _ridge_solver(kernel[:known, :known], ridge[:known])(labels)
        if self.rounds and len(unlabeled):
            solve = _ridge_solver(kernel, ridge)
            graph = _neighbour_graph(kernel[known:, known:], self.neighbours)
            for _ in range(self.rounds):
                beliefs = _soft_labels(kernel[known:] @ dual, graph)
                dual = solve(np.r_[labels, beliefs - 1 / labels.shape[1]])

        # Centring is linear, so the result is again an expansion in the plain kernels.
        dual = self._centred(dual * np.where(target, 1, ACROSS_DOMAINS)[:, None], target)
        bias = -plain[target].mean(0) @ dual * self.centre
        coefficients = np.zeros((len(weights) * PER_MATRIX, *dual.shape))
        coefficients[STANDARD_GAUSSIAN::PER_MATRIX] = weights[:, None, None] * dual
        return Expansion(problem.gammas, members, coefficients, bias)

    def _centred(self, values: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Each row less the mean of its domain's rows."""
        if not self.centre:
            return values
        return values - np.stack([values[~target].mean(0), values[target].mean(0)])[1 * target]

    def _kernel(
        self, problem: Problem, members: np.ndarray, target: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The weighted sum of the Gaussians, each scaled to the same variance, and the weights."""
        total, weights = np.zeros((len(members),) * 2), []
        for distances, gamma in zip(problem.distances, problem.gammas, strict=True):
            gaussian = np.exp(-gamma * np.square(distances[np.ix_(members, members)], dtype=float))
            variance = self._centred(gaussian, target).diagonal().mean()
            weights.append(1 / (max(variance, 1e-6) * len(problem.gammas)))
            total += weights[-1] * gaussian
        return total, np.array(weights)


def _ridge_solver(kernel: np.ndarray, ridge: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """LU and not Cholesky, since the kernel need not be positive semi-definite."""
    return partial(lu_solve, lu_factor(kernel + np.diag(ridge), overwrite_a=True))


def _neighbour_graph(kernel: np.ndarray, neighbours: int) -> csr_array:
    """Rows that average over each sample's nearest others, and over those it is near to."""
    count = len(kernel)
    neighbours = min(neighbours, count - 1)
    if not neighbours:
        return csr_array(np.eye(count))
    distances = kernel.diagonal() - 2 * kernel
    np.fill_diagonal(distances, np.inf)
    links = np.zeros((count, count), bool)
    np.put_along_axis(links, distances.argpartition(neighbours - 1)[:, :neighbours], True, axis=1)
    links |= links.T
    return csr_array(links / links.sum(1, keepdims=True))


def _soft_labels(scores: np.ndarray, graph: csr_array) -> np.ndarray:
    smooth = scores
    for _ in range(5):
        smooth = (scores + graph @ smooth) / 2
    beliefs = softmax(smooth / (TEMPERATURE * smooth.std() + 1e-12), axis=1)
    # A few of Sinkhorn's steps lean toward equal classes without forcing them.
    for _ in range(3):
        beliefs = beliefs / (beliefs.sum(0) + 1e-12)
        beliefs /= beliefs.sum(1, keepdims=True)
    return beliefs
