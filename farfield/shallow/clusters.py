"""What the unlabeled target shows of its classes: their means, and who is whose neighbour."""

import numpy as np

from farfield.core.linear import unit_length
from farfield.shallow.neighbours import neighbour_graph
from farfield.shallow.scorer import Scorer

_FAINT = 0.3  # of the mean class size: a smaller class's mean counts for less


class Clusters:
    def __init__(self, points: np.ndarray) -> None:
        self.centre = points.mean(0)
        centred = points - self.centre
        variances, self.axes = np.linalg.eigh((centred.T @ centred).astype(float))
        self.axes = self.axes.astype(np.float32)
        self.variances = (variances.clip(0) / (variances.sum() + 1e-9)).astype(np.float32)
        self.rotated = centred @ self.axes
        self.neighbours = neighbour_graph(unit_length(centred))

    def class_means(self, weights: np.ndarray, whitening: float) -> Scorer:
        """Scores by the projection on each class's weighted mean, in whitened coordinates."""
        gains, sizes = 1 / (self.variances[:, None] + whitening), weights.sum(0)
        means = self.rotated.T @ weights.astype(np.float32)
        slopes = gains * means / np.sqrt((gains * means * means).sum(0) + 1e-12)
        # A class that the target all but lacks would take over a part of another.
        slopes *= (sizes / (_FAINT * sizes.mean())).clip(max=1)
        slopes -= slopes.mean(1, keepdims=True)
        scores, slopes = self.rotated @ slopes, self.axes @ slopes
        return Scorer(scores, slopes, -self.centre @ slopes).standardised()
