import numpy as np

from farfield.kernels.base_kernels import PER_MATRIX, STANDARD_GAUSSIAN
from farfield.kernels.estimator import KernelClassifier
from farfield.kernels.expansion import Expansion
from farfield.kernels.problem import Problem, mean_of
from farfield.kernels.solvers import nearest_psd, solve_perturbation
from farfield.methods.bases.kernel import KernelMethod


class AdaptiveSVM(KernelClassifier):
    """`asvm`: the source's mean classifier, plus a perturbation fitted on the labeled target.

    The perturbation's kernel is the Gaussian with j = 0, averaged over the distance matrices.
    """

    def _solve(self, problem: Problem) -> Expansion:
        target = np.flatnonzero(problem.in_target)
        coefficients, bias = mean_of(problem.base_svms(self.C, among=~problem.in_target))
        priors = (problem.kernels[:, target] @ coefficients).sum(0) + bias
        gaussians = slice(STANDARD_GAUSSIAN, None, PER_MATRIX)
        kernel = nearest_psd(problem.kernels[gaussians, target[:, None], target].mean(0))
        for c, signs in enumerate(problem.signs[:, target]):
            perturbation = solve_perturbation(kernel, signs, priors[:, c], self.C)
            coefficients[gaussians, target, c] = perturbation / len(problem.gammas)
        return problem.expansion(coefficients, bias)


class Asvm(KernelMethod):
    """Adaptive SVM: the source's classifier, corrected on the target's labels."""

    name = "asvm"

    def estimator(self) -> KernelClassifier:
        return AdaptiveSVM(self.settings.C)
