"""Ridge regression from a source to a target, as the mean of a Gaussian process.

Its kernel is feature replication's (Daumé III, ACL 2007): x·y + 1 between the domains, and
(1 + OWN) x·y + 1 + OFFSET within one. Inputs end in a constant 1, which carries the offsets.
"""

from dataclasses import dataclass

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
    def of(cls, scatter: np.ndarray, moments: np.ndarray) -> "TargetPrior":
        """`scatter` is XᵀX and `moments` XᵀY, over the source."""
        shared = np.ones(len(scatter))
        whole = np.r_[np.full(len(scatter) - 1, 1 + OWN), 1 + OFFSET]
        inverse, carried = np.linalg.inv(scatter + np.diag(SOURCE_NOISE / whole)), shared / whole
        covariance = SOURCE_NOISE * carried[:, None] * inverse * carried
        root = np.linalg.cholesky(covariance + np.diag(whole - shared * carried))
        return cls((carried[:, None] * (inverse @ moments)).astype("f4"), root.astype("f4"))

    def given(self, inputs: np.ndarray, outputs: np.ndarray) -> tuple[np.ndarray, float]:
        """The target's weights after its labels, and how much of the source's mean they kept.

        That factor is learned as Adaptive MKL learns a prelearned classifier's. Its prior is 1 ± 1,
        and it turns negative if the labels contradict the source.
        """
        if not len(inputs):
            return self.mean, 1.0
        whitened, said = inputs @ self.root, inputs @ self.mean
        solved = ridge(whitened, np.c_[outputs, said], TARGET_NOISE)
        by_outputs, by_said = np.hsplit(solved, 2)
        unexplained = (said - whitened @ by_said) / TARGET_NOISE
        factor = float((1 + (unexplained * outputs).sum()) / (1 + (unexplained * said).sum()))
        return factor * self.mean + self.root @ (by_outputs - factor * by_said), factor
