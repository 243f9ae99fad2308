"""Adaptive MKL with its features and its θ chosen by cross-validation.

At the paper's θ the MMD term outweighs the margin, and gives all weight to the feature on which
the domains look most alike. That is often the feature that sees least.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from farfield.core.metrics import class_precisions
from farfield.datasets.training_set import TrainingSet
from farfield.kernels.adaptive_mkl import AdaptiveMKL
from farfield.kernels.base_kernels import PER_MATRIX
from farfield.kernels.estimator import KernelClassifier
from farfield.kernels.expansion import Expansion
from farfield.kernels.problem import UNLABELED, Problem
from farfield.methods.bases.mkl import MklMethod
from farfield.methods.svm_at import PooledSVM

FACTORS = (1e6, 1e3, 1)  # of θ; at the first the MMD term hardly counts, and it wins a tie
FOLDS = 3


class CrossValidatedMKL(AdaptiveMKL):
    """`AdaptiveMKL` on the useful matrices, at the multiple of `theta` with the best held-out MAP.

    A matrix is useful if its own SVMs are at least half as far above chance as the best one's,
    each in the domain where it does worse.
    """

    def _solve(self, problem: Problem) -> Expansion:
        count = len(problem.distances)
        self.useful_ = np.ones(count, bool)
        if count > 1:
            alone = (_of_matrices(problem, [matrix]) for matrix in range(count))
            maps = np.array([held_out_maps([PooledSVM(self.C)], each).min() for each in alone])
            gains = (maps - 100 / len(problem.classes)).clip(0)
            self.useful_ = gains >= gains.max() / 2
        chosen = _of_matrices(problem, np.flatnonzero(self.useful_).tolist())
        candidates = [
            AdaptiveMKL(**self.get_params() | {"theta": factor * self.theta}) for factor in FACTORS
        ]
        self.validation_ = held_out_maps(candidates, chosen).mean(1)
        best = candidates[int(self.validation_.argmax())].fit_problem(chosen)

        used, found = np.repeat(self.useful_, PER_MATRIX), best.expansion_
        self.theta_, self.objectives_ = best.theta, best.objectives_
        self.weights_ = np.zeros((len(problem.classes), len(used)))
        coefficients = np.zeros((len(used), *found.coefficients.shape[1:]))
        self.weights_[:, used], coefficients[used] = best.weights_, found.coefficients
        return Expansion(problem.gammas, found.support, coefficients, found.bias)


def _of_matrices(problem: Problem, matrices: list[int]) -> Problem:
    if len(matrices) == len(problem.distances):
        return problem
    return Problem(problem.distances[matrices], problem.labels, problem.is_target, problem.threads)


def held_out_maps(candidates: Sequence[KernelClassifier], problem: Problem) -> np.ndarray:
    """(candidates, domains): the MAP on labels that a fit has not seen; 0 if none can be held out.

    The source's labels count too, since the target's few are too noisy to choose by alone.
    """
    labels, target = problem.signs.argmax(0), problem.in_target
    folds = np.lexsort((labels, target)).argsort() % FOLDS
    values = np.full((len(candidates), *problem.signs.T.shape), np.nan)
    for fold in range(FOLDS):
        kept, hidden = folds != fold, problem.labeled[folds == fold]
        # A fit needs both domains, and a score needs every class.
        if len(set(labels[kept])) < len(problem.classes) or len(set(target[kept])) < 2:
            continue
        shown = problem.labels.copy()
        shown[hidden] = UNLABELED
        part = Problem(problem.distances, shown, problem.is_target, problem.threads)
        for own, candidate in zip(values, candidates, strict=True):
            own[~kept] = candidate.fit_problem(part).decision_function(problem.distances[:, hidden])
    scored = ~np.isnan(values[0, :, 0])
    maps = [
        [np.nanmean(class_precisions(labels[rows], own[rows])) for own in values]
        for rows in (scored & target, scored & ~target)
        if rows.any()
    ]
    return np.transpose(maps) if maps else np.zeros((len(candidates), 1))


class AmklCv(MklMethod):
    """Adaptive MKL whose features and MMD term are chosen by cross-validation on the labels."""

    name = "amkl_cv"
    preference = 1

    def estimator(self) -> CrossValidatedMKL:
        return CrossValidatedMKL(**dict(self.settings))

    def record(self, fitted: KernelClassifier, data: TrainingSet) -> None:
        assert isinstance(fitted, CrossValidatedMKL)
        super().record(fitted, data)
        thetas = fitted.theta * np.array(FACTORS)
        data.tables["thetas"] = pd.DataFrame(
            {
                "theta": thetas,
                "validation_map": fitted.validation_,
                "chosen": thetas == fitted.theta_,
            }
        )
