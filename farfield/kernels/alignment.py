"""Whether aligning the volumes of two clips helps: one SVM on each distance by itself."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd

from farfield.core.metrics import class_precisions
from farfield.datasets.roles import Labeled
from farfield.datasets.training_set import TrainingSet
from farfield.kernels.base_kernels import EXPONENTS, KINDS, STANDARD_GAUSSIAN, base_kernels
from farfield.kernels.problem import problem_of
from farfield.kernels.solvers import solve_svm


def score_each_kernel(
    data: TrainingSet, test: Labeled, C: float, names: Sequence[str]
) -> pd.DataFrame:
    """The MAP of one SVM on both domains, for each matrix and each kind of kernel at j = 0."""
    problem, standard = problem_of(data), slice(STANDARD_GAUSSIAN, None, len(EXPONENTS))
    to_labeled = data.samples.between(test.rows, data.rows[problem.labeled])
    on_test = list(base_kernels(to_labeled, problem.gammas))[standard]
    records = []
    for (name, kind), kernel, rows in zip(
        product(names, KINDS), problem.kernels[standard], on_test, strict=True
    ):
        values = rows @ np.stack([solve_svm(kernel, s, C).coefficients for s in problem.signs], 1)
        precisions = class_precisions(test.labels, values)
        records.append({"level": name, "kernel": kind, "map": np.nanmean(precisions)})
    return pd.DataFrame(records)
