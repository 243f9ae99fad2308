"""Features of unit length, distances between them, and a linear classifier on them."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np


class HasFeatures(Protocol):
    @property
    def features(self) -> np.ndarray: ...


def unit_length(features: np.ndarray) -> np.ndarray:
    """Scale each row to length 1. A row's length shows its domain's contrast, not its class."""
    return features / np.linalg.norm(features, axis=1, keepdims=True).clip(1e-12)


def euclidean(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The distances (m, n) between two sets of rows, in float32, computed in blocks."""
    first, second = first.astype(np.float64), second.astype(np.float64)
    norms, distances = np.square(second).sum(1), np.empty((len(first), len(second)), np.float32)
    for start in range(0, len(first), 2048):
        block = first[start : start + 2048]
        squared = np.square(block).sum(1)[:, None] + norms - 2 * (block @ second.T)
        distances[start : start + 2048] = np.sqrt(squared.clip(0), dtype=np.float32)
    return distances


@dataclass(frozen=True)
class LinearProbe:
    """A linear classifier on features that it first scales to unit length.

    Parameters
    ----------
    weight : array of shape (classes, width)
    bias : array of shape (classes,)

    Examples
    --------
    >>> import numpy as np, farfield
    >>> farfield.LinearProbe(np.eye(2), np.zeros(2)).logits(np.array([[3.0, 4.0]]))
    array([[0.6, 0.8]])
    """

    weight: np.ndarray
    bias: np.ndarray

    def logits(self, features: np.ndarray) -> np.ndarray:
        """The class scores (n, classes) of features (n, width)."""
        return unit_length(features) @ self.weight.T + self.bias

    def scores(self, samples: HasFeatures, rows: np.ndarray) -> np.ndarray:
        return self.logits(samples.features[rows])
