"""One adaptation problem, with the work that several methods share done once."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import TypeVar

import numpy as np

from farfield.core.errors import FarfieldError
from farfield.datasets.training_set import UNLABELED, TrainingSet
from farfield.kernels.base_kernels import base_gammas, kernel_stack, squared_mmd
from farfield.kernels.expansion import Expansion
from farfield.kernels.solvers import solve_svm

MOST_LABELED, MOST_SAMPLES = 6_000, 25_000
Result = TypeVar("Result")
Terms = tuple[np.ndarray, np.ndarray]  # coefficients (kernels, labeled, classes), biases


class Problem:
    """Distances (matrices, n, n), labels with `UNLABELED` where none may be seen, and domains."""

    def __init__(
        self, distances: np.ndarray, labels: np.ndarray, is_target: np.ndarray, threads: int = 1
    ) -> None:
        self.distances = as_matrices(distances)
        self.labels, self.is_target = np.asarray(labels), np.asarray(is_target, bool)
        if (
            not self.distances.shape[1:]
            == (len(self.labels), len(self.is_target))
            == (len(labels),) * 2
        ):
            raise FarfieldError("distances must be (matrices, n, n), for n labels and n domains")
        self.labeled = np.flatnonzero(self.labels != UNLABELED)
        self.classes = np.unique(self.labels[self.labeled])
        self.in_target = self.is_target[self.labeled]
        if len(self.classes) < 2 or self.in_target.all() or not self.in_target.any():
            raise FarfieldError("labels are needed in both domains, and of at least two classes")
        self.signs = np.where(self.labels[self.labeled] == self.classes[:, None], 1.0, -1.0)
        self.threads = threads
        self._among_labeled = self.distances[:, self.labeled[:, None], self.labeled]
        self.gammas = base_gammas(self._among_labeled)
        self._pooled: dict[float, Terms] = {}

    @cached_property
    def kernels(self) -> np.ndarray:
        """(kernels, labeled, labeled)."""
        return kernel_stack(self._among_labeled, self.gammas)

    @cached_property
    def mmd(self) -> np.ndarray:
        return squared_mmd(self.distances, self.gammas, self.is_target)

    def map(self, work: Callable[[int], Result], items: Iterable[int]) -> list[Result]:
        """The SVM solver and BLAS release the GIL, so threads can share the kernels."""
        if self.threads == 1:
            return list(map(work, items))
        with ThreadPoolExecutor(self.threads) as pool:
            return list(pool.map(work, items))

    def base_svms(
        self, C: float, among: np.ndarray | None = None, factor: np.ndarray | None = None
    ) -> Terms:
        """An SVM for each base kernel (times `factor`) and class; biases are (kernels, classes)."""
        members = np.arange(len(self.labeled)) if among is None else np.flatnonzero(among)
        kernels = self.kernels
        coefficients = np.zeros((*kernels.shape[:2], len(self.classes)))
        biases = np.zeros((len(kernels), len(self.classes)))

        def solve(m: int) -> None:
            kernel = kernels[m] if factor is None else kernels[m] * factor
            kernel = (kernel if among is None else kernel[np.ix_(members, members)]).astype(float)
            for c, signs in enumerate(self.signs[:, members]):
                if signs.min() == signs.max():  # This domain lacks the class, or has no other.
                    biases[m, c] = signs[0]
                else:
                    coefficients[m, members, c], biases[m, c] = solve_svm(kernel, signs, C)

        self.map(solve, range(len(kernels)))
        return coefficients, biases

    def pooled_svms(self, C: float) -> Terms:
        """`base_svms` on both domains: `svm_at`, and A-MKL's prelearned classifiers."""
        if C not in self._pooled:
            self._pooled[C] = self.base_svms(C)
        return self._pooled[C]

    def expansion(self, coefficients: np.ndarray, bias: np.ndarray) -> Expansion:
        used = coefficients.any((0, 2))
        return Expansion(self.gammas, self.labeled[used], coefficients[:, used], bias)


def mean_of(svms: Terms) -> Terms:
    """The terms of the classifier that averages one SVM for each kernel."""
    coefficients, biases = svms
    return coefficients / len(coefficients), biases.mean(0)


def as_matrices(distances: np.ndarray) -> np.ndarray:
    distances = np.asarray(distances)
    distances = distances.astype(np.result_type(distances, np.float32), copy=False)
    if distances.ndim not in (2, 3) or not np.isfinite(distances).all() or (distances < 0).any():
        raise FarfieldError(
            "distances must be one or more matrices of finite values, none negative"
        )
    return distances[None] if distances.ndim == 2 else distances


def problem_of(data: TrainingSet) -> Problem:
    """The one problem that all kernel methods on `data` share."""
    return data.once(_pose)


def _pose(data: TrainingSet) -> Problem:
    """Matrices that would fill the memory are refused before any is computed."""
    known, count = (data.labels != UNLABELED).sum(), len(data.labels)
    if known > MOST_LABELED or count > MOST_SAMPLES:
        raise FarfieldError(
            f"the kernel methods' limit is {MOST_LABELED:,} labeled samples and {MOST_SAMPLES:,} "
            f"in all, and these two domains have {known:,} and {count:,}: take fewer, as "
            "precomputed.source_shots and clda.kernel_source_shots do for the source"
        )
    return Problem(data.distances, data.labels, data.is_target)
