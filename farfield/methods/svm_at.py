from farfield.kernels.estimator import KernelClassifier
from farfield.kernels.expansion import Expansion
from farfield.kernels.problem import Problem, mean_of
from farfield.methods.bases.kernel import KernelMethod


class PooledSVM(KernelClassifier):
    """`svm_at`: the labeled samples of both domains, as if they were one."""

    def _solve(self, problem: Problem) -> Expansion:
        return problem.expansion(*mean_of(problem.pooled_svms(self.C)))


class SvmAt(KernelMethod):
    """SVMs on the labels of both domains, averaged over the kernels."""

    name = "svm_at"

    def estimator(self) -> KernelClassifier:
        return PooledSVM(self.settings.C)
