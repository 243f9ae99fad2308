"""Samples as features, or as the distances between them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from farfield.core.settings import Recipe
from farfield.datasets.training_set import Representation, Views

if TYPE_CHECKING:
    from farfield.networks.training import Runtime


@dataclass
class Features(Representation):
    """`values` is (samples, width). With `unit`, distances are between rows of unit length."""

    values: np.ndarray
    unit: bool = True
    recipe: Recipe = Recipe()
    runtime: "Runtime | None" = None
    all_views: Views | None = None
    weights: Mapping[str, float] | None = None

    @property
    def features(self) -> np.ndarray:
        return self.values

    @property
    def views(self) -> Views:
        return self.all_views or super().views

    @property
    def view_weights(self) -> Mapping[str, float]:
        return self.weights or super().view_weights


class Distances(Representation):
    """`matrices` is (matrices, samples, samples)."""

    offers = ("distances",)

    def __init__(self, matrices: np.ndarray) -> None:
        self.matrices = matrices
        self.matrix_names = [f"matrix {number}" for number in range(len(matrices))]

    def between(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        return self.matrices[:, rows[:, None], others]
