from farfield.kernels.estimator import KernelClassifier
from farfield.kernels.expansion import Expansion
from farfield.kernels.problem import Problem, mean_of
from farfield.methods.bases.kernel import KernelMethod


class TargetSVM(KernelClassifier):
    """`svm_t`: the labeled target samples alone."""

    def _solve(self, problem: Problem) -> Expansion:
        return problem.expansion(*mean_of(problem.base_svms(self.C, among=problem.in_target)))


class SvmT(KernelMethod):
    """SVMs on the target's few labels alone, averaged over the kernels."""

    name = "svm_t"

    def estimator(self) -> KernelClassifier:
        return TargetSVM(self.settings.C)
