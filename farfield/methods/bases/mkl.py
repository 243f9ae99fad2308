"""The base of the kernel methods that learn their kernels' weights."""

from itertools import product

import pandas as pd

from farfield.core.settings import MklSolver
from farfield.datasets.training_set import TrainingSet
from farfield.kernels.adaptive_mkl import AdaptiveMKL
from farfield.kernels.base_kernels import EXPONENTS, KINDS
from farfield.kernels.estimator import KernelClassifier
from farfield.methods.bases.kernel import KernelMethod


class MklMethod(KernelMethod):
    """A method that learns kernel weights. It records them, and G in each round."""

    Settings = MklSolver

    def record(self, fitted: KernelClassifier, data: TrainingSet) -> None:
        assert isinstance(fitted, AdaptiveMKL)
        events = [data.classes[label] for label in fitted.classes_]
        kernels = product(events, data.samples.matrix_names, KINDS, EXPONENTS)
        weights = pd.DataFrame(kernels, columns=["event", "matrix", "kernel", "j"])
        data.tables["weights"] = weights.assign(weight=fitted.weights_.ravel())
        rounds = zip(events, fitted.objectives_, strict=True)
        data.tables["objectives"] = pd.DataFrame(
            [(event, *point) for event, values in rounds for point in enumerate(values)],
            columns=["event", "round", "objective"],
        )
