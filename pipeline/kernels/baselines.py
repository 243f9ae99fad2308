"""The baselines that average one SVM for each base kernel."""

import numpy as np

from pipeline.kernels.base_kernels import PER_MATRIX, STANDARD_GAUSSIAN
from pipeline.kernels.estimator import KernelClassifier
from pipeline.kernels.expansion import Expansion
from pipeline.kernels.problem import Problem, Terms
from pipeline.kernels.solvers import nearest_psd, solve_perturbation


def _mean(svms: Terms) -> Terms:
    coefficients, biases = svms
    return coefficients / len(coefficients), biases.mean(0)


class TargetSVM(KernelClassifier):
    """`svm_t`: the labeled target samples alone."""

    def _solve(self, problem: Problem) -> Expansion:
        return problem.expansion(*_mean(problem.base_svms(self.C, among=problem.in_target)))


class PooledSVM(KernelClassifier):
    """`svm_at`: the labeled samples of both domains, as if they were one."""

    def _solve(self, problem: Problem) -> Expansion:
        return problem.expansion(*_mean(problem.pooled_svms(self.C)))


class FeatureReplication(KernelClassifier):
    """`fr`: the kernel is doubled within a domain (Daumé III, ACL 2007)."""

    def _solve(self, problem: Problem) -> Expansion:
        target = problem.in_target
        coefficients, bias = _mean(
            problem.base_svms(self.C, factor=1 + (target[:, None] == target))
        )
        return problem.expansion(coefficients * (1 + target[:, None]), bias)


class AdaptiveSVM(KernelClassifier):
    """`asvm`: the source's mean classifier, plus a perturbation fitted on the labeled target.

    The perturbation's kernel is the Gaussian with j = 0, averaged over the distance matrices.
    """

    def _solve(self, problem: Problem) -> Expansion:
        target = np.flatnonzero(problem.in_target)
        coefficients, bias = _mean(problem.base_svms(self.C, among=~problem.in_target))
        priors = (problem.kernels[:, target] @ coefficients).sum(0) + bias
        gaussians = slice(STANDARD_GAUSSIAN, None, PER_MATRIX)
        kernel = nearest_psd(problem.kernels[gaussians, target[:, None], target].mean(0))
        for c, signs in enumerate(problem.signs[:, target]):
            perturbation = solve_perturbation(kernel, signs, priors[:, c], self.C)
            coefficients[gaussians, target, c] = perturbation / len(problem.gammas)
        return problem.expansion(coefficients, bias)
