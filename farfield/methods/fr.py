from farfield.kernels.estimator import KernelClassifier
from farfield.kernels.expansion import Expansion
from farfield.kernels.problem import Problem, mean_of
from farfield.methods.bases.kernel import KernelMethod


class FeatureReplication(KernelClassifier):
    """`fr`: the kernel is doubled within a domain (Daumé III, ACL 2007)."""

    def _solve(self, problem: Problem) -> Expansion:
        target = problem.in_target
        coefficients, bias = mean_of(
            problem.base_svms(self.C, factor=1 + (target[:, None] == target))
        )
        return problem.expansion(coefficients * (1 + target[:, None]), bias)


class Fr(KernelMethod):
    """Feature replication: pooled SVMs whose kernel is doubled within a domain."""

    name = "fr"

    def estimator(self) -> KernelClassifier:
        return FeatureReplication(self.settings.C)
