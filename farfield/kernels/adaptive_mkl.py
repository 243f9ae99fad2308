"""Adaptive multiple kernel learning (Duan, Xu, Tsang and Luo, TPAMI 2012)."""

from typing import NamedTuple

import numpy as np

from farfield.core.simplex import solve_on_simplex
from farfield.kernels.base_kernels import PER_MATRIX
from farfield.kernels.estimator import KernelClassifier
from farfield.kernels.expansion import Expansion
from farfield.kernels.problem import Problem
from farfield.kernels.solvers import Svm, dual_objective, nearest_psd, solve_svm, weighted_rows

TOLERANCE = 1e-3  # the share of G by which it may exceed its minimum
STEPS = tuple(2.0**-halvings for halvings in range(12))
_SVM_TOLERANCE = 1e-4


class _Point(NamedTuple):
    weights: np.ndarray
    kernel: np.ndarray
    svm: Svm
    objective: float


class AdaptiveMKL(KernelClassifier):
    """Minimise G(d) = ½ (hᵀd)² + θ J(d) over kernel weights d on the simplex, for each class.

    h holds each base kernel's squared MMD between the domains. J is the SVM dual with the kernel
    Σ d_m K_m + F Fᵀ / λ, where F holds the prelearned classifiers' outputs and λ is
    `prelearned_penalty`. Without `prelearned` this is DTSVM; without `mmd` too, plain MKL.

    G is convex. Each round takes Newton's step within the simplex, with J's curvature as in
    Chapelle and Rakotomamonjy (2008), damped by at most `epsilon` at first. With g the gradient,
    gᵀd - min g bounds G's distance from its minimum, and ends the rounds.

    Parameters
    ----------
    C : float
        The SVMs' penalty on errors.
    theta, prelearned_penalty, epsilon : float
        θ, λ and the first damping, as above.
    max_rounds : int
    prelearned, mmd : bool
        Whether F and h take part.

    Attributes
    ----------
    weights_ : array of shape (classes, kernels)
    objectives_ : for each class, the list of G's values in each round

    Examples
    --------
    >>> import numpy as np, farfield
    >>> points = np.array([0.0, 0.1, 1.0, 1.1, 0.3, 1.3, 0.35, 1.25])
    >>> distances, labels = abs(points[:, None] - points), np.array([0, 0, 1, 1, 0, 1, -1, -1])
    >>> model = farfield.AdaptiveMKL().fit(distances, labels, is_target=np.arange(8) >= 4)
    >>> model.predict(distances[labels == -1])
    array([0, 1])
    """

    def __init__(
        self,
        C: float = 1.0,
        theta: float = 1e-5,
        prelearned_penalty: float = 20.0,
        epsilon: float = 1e-4,
        max_rounds: int = 15,
        prelearned: bool = True,
        mmd: bool = True,
    ) -> None:
        self.C, self.theta, self.prelearned_penalty = C, theta, prelearned_penalty
        self.epsilon, self.max_rounds = epsilon, max_rounds
        self.prelearned, self.mmd = prelearned, mmd

    def _solve(self, problem: Problem) -> Expansion:
        kernels = problem.kernels
        count, size, classes = len(kernels), len(problem.labeled), len(problem.classes)
        h = problem.mmd if self.mmd else np.zeros(count)
        uniform = kernels.mean(0).astype(float)
        base, base_bias = np.zeros((count, size, classes)), np.zeros((count, classes))
        outputs = np.zeros((len(problem.gammas), size, classes))
        if self.prelearned:
            base, base_bias = problem.pooled_svms(self.C)
            each = kernels @ base.astype(kernels.dtype) + base_bias[:, None]
            outputs = each.reshape(-1, PER_MATRIX, size, classes).mean(1)

        def learn(c: int) -> tuple[_Point, list[float]]:
            shared = outputs[:, :, c].T @ (outputs[:, :, c] / self.prelearned_penalty)
            return self._descend(kernels, uniform, shared, h, problem.signs[c])

        points, self.objectives_ = zip(*problem.map(learn, range(classes)), strict=True)
        self.weights_ = np.stack([point.weights for point in points])
        dual = np.stack([point.svm.coefficients for point in points], axis=1)
        self.beta_ = np.einsum("pic,ic->pc", outputs, dual) / self.prelearned_penalty
        # A prelearned classifier is a mean of base SVMs, so it folds into the same expansion.
        shares = np.repeat(self.beta_, PER_MATRIX, axis=0) / PER_MATRIX
        coefficients = self.weights_.T[:, None] * dual + shares[:, None] * base
        bias = np.array([point.svm.bias for point in points]) + (shares * base_bias).sum(0)
        return problem.expansion(coefficients, bias)

    def _descend(
        self, kernels: np.ndarray, uniform: np.ndarray, shared: np.ndarray, h: np.ndarray,
        signs: np.ndarray,
    ) -> tuple[_Point, list[float]]:  # fmt: skip
        def evaluate(weights: np.ndarray, kernel: np.ndarray, start: np.ndarray | None) -> _Point:
            svm = solve_svm(kernel, signs, self.C, _SVM_TOLERANCE, start)
            margin = dual_objective(kernel, svm.coefficients)
            return _Point(weights, kernel, svm, float((h @ weights) ** 2 / 2 + self.theta * margin))

        point = evaluate(np.full(len(h), 1 / len(h)), uniform + shared, None)
        objectives, damping = [point.objective], self.epsilon
        for _ in range(self.max_rounds):
            dual = point.svm.coefficients
            outputs = weighted_rows(kernels, dual)
            gradient = h * (h @ point.weights) - self.theta * (outputs @ dual) / 2
            if gradient @ point.weights - gradient.min() <= TOLERANCE * point.objective:
                break
            # More damping than G itself would only shorten the step.
            damping = float(np.clip(damping, 1e-5 * point.objective, 0.1 * point.objective))
            hessian = np.outer(h, h) + self.theta * self._curvature(point, outputs)
            hessian += (damping + 1e-12 * hessian.trace()) * np.eye(len(h))
            goal = solve_on_simplex(hessian, gradient - hessian @ point.weights)
            # K(d) is linear in d, so the line search needs only the two ends' kernels.
            change = weighted_rows(kernels.reshape(1, len(h), -1), goal).reshape(shared.shape)
            change += shared - point.kernel
            for step in STEPS:
                weights = point.weights + step * (goal - point.weights)
                trial = evaluate(weights, point.kernel + step * change, dual)
                if trial.objective < point.objective:
                    break
            else:
                break
            point, damping = trial, damping / (10 if step == 1 else step)
            objectives.append(point.objective)
        return point, objectives

    def _curvature(self, point: _Point, outputs: np.ndarray) -> np.ndarray:
        """J's Hessian in d, while the same α stay at their bounds. `outputs` holds K_m (α∘y)."""
        sizes = np.abs(point.svm.coefficients)
        free = np.flatnonzero((sizes > 0) & (sizes < self.C))
        if len(free) < 2:
            return np.zeros((len(outputs),) * 2)
        # The border keeps αᵀy = 0, and the ridge allows for duplicate samples.
        system = np.ones((len(free) + 1,) * 2)
        system[:-1, :-1] = point.kernel[np.ix_(free, free)] + 1e-6 * np.eye(len(free))
        system[-1, -1] = 0
        pulls = np.vstack([outputs[:, free].T, np.zeros(len(outputs))])
        return nearest_psd(pulls.T @ np.linalg.solve(system, pulls))
