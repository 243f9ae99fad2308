"""Our kernel method, also named `farfield`: kernel ridge regression with self-training.

It builds on feature replication (Daumé, ACL 2007), kernel-target alignment (Cristianini et al.,
NeurIPS 2001) and self-labeling by Sinkhorn's steps (Asano et al., ICLR 2020).
"""

import numpy as np
from scipy.linalg import lu_factor, lu_solve
from scipy.special import softmax

from farfield.core.settings import KernelIdeas
from farfield.kernels.base_kernels import PER_MATRIX, STANDARD_GAUSSIAN
from farfield.kernels.estimator import KernelClassifier
from farfield.kernels.expansion import Expansion
from farfield.kernels.problem import UNLABELED, Problem
from farfield.methods.bases.kernel import KernelMethod
from farfield.shallow.shares import share_factors

ACROSS_DOMAINS = 0.8  # the kernel's factor between the domains; feature replication's is 0.5
RIDGE = {"source": 0.5, "shots": 0.2, "unlabeled": 2.0}  # a smaller ridge is a greater weight
TEMPERATURE = 0.7  # of the soft labels, in standard deviations of the scores
MOST_UNLABELED = 4000  # the solve is cubic, so more are thinned evenly


class TransductiveRidge(KernelClassifier):
    """Least squares on one-hot labels, with one Gaussian kernel for each distance matrix.

    `weigh` favours the matrices that agree with the labels. In each of `rounds`, the unlabeled
    target samples get soft labels and join the regression. `balance`, from 0 to 1, is how hard
    those labels are pulled toward classes of equal size.
    """

    def __init__(self, weigh: bool = True, rounds: int = 3, balance: float = 0.8) -> None:
        self.weigh, self.rounds, self.balance = weigh, rounds, balance

    def _solve(self, problem: Problem) -> Expansion:
        unlabeled = np.flatnonzero((problem.labels == UNLABELED) & problem.is_target)
        unlabeled = unlabeled[:: len(unlabeled) // (MOST_UNLABELED + 1) + 1]
        members, known = np.r_[problem.labeled, unlabeled], len(problem.labeled)
        target, chance = problem.is_target[members], 1 / len(problem.classes)
        labels = (problem.signs.T > 0) - chance
        kernel, weights = self._combine(problem, members, labels)
        kernel *= np.where(target[:, None] == target, 1, ACROSS_DOMAINS)

        ridge = np.where(target, RIDGE["shots"], RIDGE["source"])
        ridge[known:] = RIDGE["unlabeled"]
        # LU and not Cholesky, since the kernel need not be positive semi-definite.
        system = kernel + np.diag(ridge)
        dual = np.zeros((len(members), labels.shape[1]))
        dual[:known] = np.linalg.solve(system[:known, :known], labels)
        if self.rounds and len(unlabeled):
            factors = lu_factor(system, overwrite_a=True)
            for _ in range(self.rounds):
                beliefs = balanced_beliefs(kernel[known:] @ dual, self.balance)
                dual = lu_solve(factors, np.r_[labels, beliefs - chance])

        dual *= np.where(target, 1, ACROSS_DOMAINS)[:, None]  # new samples are the target's
        coefficients = np.zeros((len(weights) * PER_MATRIX, *dual.shape))
        coefficients[STANDARD_GAUSSIAN::PER_MATRIX] = weights[:, None, None] * dual
        return Expansion(problem.gammas, members, coefficients, np.zeros(dual.shape[1]))

    def _combine(
        self, problem: Problem, members: np.ndarray, labels: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """A weighted sum of the Gaussians, of variance 1 within the domains, and the weights."""
        target, known = problem.is_target[members], slice(len(labels))
        total, weights, shares = np.zeros((len(members),) * 2), [], []
        for distances, gamma in zip(problem.distances, problem.gammas, strict=True):
            gaussian = np.exp(-gamma * np.square(distances[np.ix_(members, members)], dtype=float))
            centred = _centred(_centred(gaussian, target).T, target)
            # The fourth root: the source's labels say only roughly what serves the target.
            shares.append(_alignment(centred[known, known], labels) ** 0.25 if self.weigh else 1)
            weights.append(shares[-1] / max(centred.diagonal().mean(), 1e-6))
            total += weights[-1] * gaussian
        return total / sum(shares), np.array(weights) / sum(shares)


def _centred(values: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Each row less the mean of its domain's rows."""
    return values - np.stack([values[~target].mean(0), values[target].mean(0)])[1 * target]


def _alignment(kernel: np.ndarray, labels: np.ndarray) -> float:
    """Kernel-target alignment up to a factor, without the diagonal, which suits any labels."""
    agreement = labels @ labels.T
    np.fill_diagonal(agreement, 0)
    return max(float((kernel * agreement).sum() / (np.linalg.norm(kernel) + 1e-12)), 1e-9)


def balanced_beliefs(scores: np.ndarray, balance: float) -> np.ndarray:
    """Rows of class probabilities, after Sinkhorn's steps toward equal class totals.

    Below a `balance` of 1 the steps are damped, so that a class that really is small stays so.
    """
    plain, count = softmax(scores / (TEMPERATURE * scores.std() + 1e-12), axis=1), scores.shape[1]
    factors = share_factors(plain, np.full(count, 1 / count), 10, balance)
    return plain * factors / (plain @ factors)[:, None]


class TransductiveRidgeMethod(KernelMethod):
    """Ours: kernel ridge regression in which the unlabeled target samples get soft labels."""

    name = "transductive_ridge"
    Settings, settings_at = KernelIdeas, "amkl.farfield"
    preference = 2

    def estimator(self) -> KernelClassifier:
        return TransductiveRidge(**dict(self.settings))
