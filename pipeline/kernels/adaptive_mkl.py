"""Adaptive multiple kernel learning (Duan, Xu, Tsang and Luo, TPAMI 2012)."""

from typing import NamedTuple

import numpy as np

from pipeline.kernels.base_kernels import PER_MATRIX
from pipeline.kernels.estimator import KernelClassifier
from pipeline.kernels.expansion import Expansion
from pipeline.kernels.problem import Problem
from pipeline.kernels.solvers import Svm, dual_objective, solve_svm

TOLERANCE = 1e-3
STEPS = (1, 1 / 2, 1 / 4, 1 / 8, 1 / 16)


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

    After `fit`: `weights_` (classes, kernels), and `objectives_`, G in each round for each class.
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
        def evaluate(weights: np.ndarray, kernel: np.ndarray) -> _Point:
            svm = solve_svm(kernel, signs, self.C)
            objective = (h @ weights) ** 2 / 2 + self.theta * dual_objective(
                kernel, svm.coefficients
            )
            return _Point(weights, kernel, svm, float(objective))

        point = evaluate(np.full(len(h), 1 / len(h)), uniform + shared)
        objectives = [point.objective]
        for _ in range(self.max_rounds):
            goal = self._second_order_point(kernels, h, point.svm.coefficients)
            if goal is None:
                break
            # K(d) is linear in d, so the line search needs only the two ends' kernels.
            flat = kernels.reshape(len(kernels), -1)
            change = shared + (goal.astype(flat.dtype) @ flat).reshape(shared.shape) - point.kernel
            for step in STEPS:
                weights = point.weights + step * (goal - point.weights)
                trial = evaluate(weights, point.kernel + step * change)
                if trial.objective < point.objective:
                    break
            else:
                break
            point = trial
            objectives.append(point.objective)
            if objectives[-2] - objectives[-1] < TOLERANCE * abs(objectives[-2]):
                break
        return point, objectives

    def _second_order_point(
        self, kernels: np.ndarray, h: np.ndarray, coefficients: np.ndarray
    ) -> np.ndarray | None:
        """θ (hhᵀ + εI)⁻¹ q, clipped at zero and scaled to sum 1. None if nothing is positive."""
        vector = coefficients.astype(kernels.dtype)
        q = (kernels.reshape(-1, len(vector)) @ vector).reshape(len(h), -1) @ coefficients / 2
        # Sherman and Morrison's formula; the factor θ / ε goes with the scaling.
        goal = (q - h * (h @ q) / (self.epsilon + h @ h)).clip(0)
        return goal / goal.sum() if goal.any() else None
