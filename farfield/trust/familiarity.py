"""How unlike every known class a sample is."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from farfield.core.linear import unit_length
from farfield.datasets.training_set import TrainingSet
from farfield.shallow.neighbours import at_most, at_most_each, nearest
from farfield.shallow.regression import one_hot
from farfield.shallow.shift import is_narrow

_MOST_REFERENCES, _MOST_ANCHORS = 6000, 3000
_NEAREST_REFERENCES, _NEAREST_ANCHORS = 5, 10
_LIMITS = 0.36, 0.48  # as shares of what is usual in the target
_FEWEST_ANCHORS = 50  # below this, the target can't say what is usual in it


@dataclass(frozen=True)
class Familiarity:
    """A sample's resemblance is its cosine to the nearest labeled samples and class mean.

    It is averaged with that of its neighbours in the target, since an unknown class forms a group
    there. A new domain lowers all resemblances, so the target's usual value sets the limits.
    """

    centre: np.ndarray
    references: np.ndarray  # labeled samples, centred and of unit length
    means: np.ndarray
    anchors: np.ndarray  # target samples, likewise
    anchor_values: np.ndarray
    limits: np.ndarray  # for a sample's own resemblance, and for the averaged one

    @classmethod
    def fit(cls, data: TrainingSet) -> "Familiarity":
        known, target = data.labels >= 0, data.features[data.is_target]
        labels, classes = data.labels[known], len(data.classes)
        # Short of the whole mean, so that a source of one class keeps a direction.
        home = centre = 0.99 * data.features[~data.is_target].mean(0)
        large = len(target) >= _FEWEST_ANCHORS
        if large and not is_narrow(data):
            centre = target.mean(0)
        points = unit_length(
            data.features[known] - np.where(data.is_target[known, None], centre, home)
        )
        chosen = at_most_each(labels, max(5, _MOST_REFERENCES // classes), data.seed)
        means, nothing = unit_length(one_hot(labels, classes).T @ points), np.zeros(0, np.float32)
        fitted = cls(centre, points[chosen], means, points[:0], nothing, nothing)
        if not large:
            usual = np.median(fitted._resemblance(points[at_most(chosen, 2000, data.seed)]))
            return replace(fitted, limits=np.full(2, 0.3 * usual, np.float32))
        anchors = unit_length(
            target[at_most(np.arange(len(target)), _MOST_ANCHORS, data.seed)] - centre
        )
        values = fitted._resemblance(anchors)
        # The upper quartile stays among the known classes even if half the target is unknown.
        limits = (np.quantile(values, 0.75) * np.array(_LIMITS)).astype(np.float32)
        return replace(fitted, anchors=anchors, anchor_values=values, limits=limits)

    def unfamiliar(self, features: np.ndarray) -> np.ndarray:
        """From 0 to 1 for each sample. Above 0.5 it resembles no known class."""
        points = unit_length(unit_length(features) - self.centre)
        own = averaged = self._resemblance(points)
        if len(self.anchors):
            neighbours = self.anchor_values[nearest(points, self.anchors, _NEAREST_ANCHORS)[1]]
            averaged = (own + 3 * neighbours.mean(1)) / 4
        shortfall = np.maximum(self.limits[0] - own, self.limits[1] - averaged)
        return expit(shortfall.astype(float) / 0.08)

    def _resemblance(self, points: np.ndarray) -> np.ndarray:
        cosines = nearest(points, self.references, _NEAREST_REFERENCES)[0]
        return (cosines.mean(1) + 2 * (points @ self.means.T).max(1)) / 3
