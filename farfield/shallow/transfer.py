"""Ridge regression from a source to a target, as the mean of a Gaussian process.

Its kernel is feature replication's (Daumé III, ACL 2007): x·y + 1 between the domains, and
(1 + OWN) x·y + 1 + OFFSET within one. A constant input of 1 carries the offsets.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import cho_factor, cho_solve

OWN = 0.5  # a domain's own part varies half as much as the shared one
OFFSET = 0.05  # the variance of a domain's own offset, where a class's score runs from 0 to 1
SOURCE_NOISE, TARGET_NOISE = 0.5, 0.1  # The source's labels say less about the target.


def ridge(inputs: np.ndarray, outputs: np.ndarray, noise: float) -> np.ndarray:
    """The W that minimises |inputs W - outputs|² + noise |W|², in the primal or the dual."""
    wide = len(inputs) < inputs.shape[1]
    gram = (inputs @ inputs.T if wide else inputs.T @ inputs).astype(float)
    gram[np.diag_indices_from(gram)] += noise
    if wide:
        return inputs.T @ cho_solve(cho_factor(gram), outputs).astype(np.float32)
    return cho_solve(cho_factor(gram), inputs.T @ outputs).astype(np.float32)


@dataclass(frozen=True)
class TargetPrior:
    """What the source says of the target's weights: their mean, and a root of their covariance."""

    mean: np.ndarray  # (width, classes)
    root: np.ndarray  # (width, width)

    @classmethod
    def of(cls, source: Iterable[tuple[np.ndarray, np.ndarray, float]]) -> "TargetPrior":
        """The source comes in blocks of points, their outputs, and a weight for the block."""
        scatter: Any = 0
        moments: Any = 0
        for points, outputs, weight in source:
            inputs = _with_ones(points)
            scatter = scatter + weight * (inputs.T @ inputs).astype(float)
            moments = moments + weight * (inputs.T @ outputs).astype(float)
        shared = np.ones(len(scatter))
        whole = np.r_[np.full(len(scatter) - 1, 1 + OWN), 1 + OFFSET]
        inverse, carried = np.linalg.inv(scatter + np.diag(SOURCE_NOISE / whole)), shared / whole
        covariance = SOURCE_NOISE * carried[:, None] * inverse * carried
        root = np.linalg.cholesky(covariance + np.diag(whole - shared * carried))
        return cls((carried[:, None] * (inverse @ moments)).astype("f4"), root.astype("f4"))

    def given(self, points: np.ndarray, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The target's slopes and bias after its labels.

        They also learn a factor on the source's mean, as Adaptive MKL learns a prelearned
        classifier's. Its prior is 1 ± 1, and it turns negative if the labels contradict the source.
        """
        weights, inputs = self.mean, _with_ones(points)
        if len(inputs):
            whitened, said = inputs @ self.root, inputs @ self.mean
            by_outputs, by_said = np.hsplit(ridge(whitened, np.c_[outputs, said], TARGET_NOISE), 2)
            unexplained = (said - whitened @ by_said) / TARGET_NOISE
            factor = float((1 + (unexplained * outputs).sum()) / (1 + (unexplained * said).sum()))
            weights = factor * self.mean + self.root @ (by_outputs - factor * by_said)
        return weights[:-1], weights[-1]


def _with_ones(points: np.ndarray) -> np.ndarray:
    return np.c_[points, np.ones(len(points), np.float32)]
