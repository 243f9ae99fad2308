"""The base of the few-shot methods that learn from distances."""

from dataclasses import replace
from typing import ClassVar

from farfield.core.settings import Section, SvmSolver
from farfield.datasets.training_set import TrainingSet
from farfield.kernels.estimator import KernelClassifier
from farfield.kernels.expansion import Expansion
from farfield.kernels.problem import problem_of
from farfield.methods.bases.few_shot import FewShotMethod


class KernelMethod(FewShotMethod):
    """A subclass gives an estimator, whose base kernels and SVMs it shares with the others."""

    needs = ("distances",)
    Settings: ClassVar[type[Section]] = SvmSolver
    settings_at = "amkl"

    def estimator(self) -> KernelClassifier:
        raise NotImplementedError

    def fit(self, data: TrainingSet) -> Expansion:
        fitted = self.estimator().fit_problem(problem_of(data))
        self.record(fitted, data)
        return replace(fitted.expansion_, support=data.rows[fitted.expansion_.support])

    def record(self, fitted: KernelClassifier, data: TrainingSet) -> None:
        """Leave any detail in `data.tables`."""
