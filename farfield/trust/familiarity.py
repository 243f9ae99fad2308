"""How unlike every known class a sample is."""

from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from farfield.core.linear import unit_length
from farfield.datasets.training_set import UNLABELED, TrainingSet
from farfield.shallow.neighbours import at_most, at_most_each
from farfield.shallow.regression import one_hot
from farfield.shallow.shift import is_narrow

_MOST_REFERENCES, _MOST_ANCHORS = 3000, 1500
_NEAREST_REFERENCES, _NEAREST_ANCHORS = 5, 10
_LIMITS = 0.36, 0.48  # as shares of what is usual in the target
_FEWEST_ANCHORS = 50  # below this, a sample's neighbours in the target are of other classes
_FLAGGED = 0.04  # the most of the known samples that may be flagged
_FEWEST_KNOWN = 24  # target labels, so that the most unusual of them marks that share
_FAR = 3.5  # times the distance from the tenth percentile to the median: 4.5 deviations
_SELF = 1 - 1e-5  # a cosine that only a sample's own copy reaches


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
    def fit(
        cls,
        data: TrainingSet,
        most_references: int = _MOST_REFERENCES,
        most_anchors: int = _MOST_ANCHORS,
    ) -> "Familiarity":
        known, target = data.labels != UNLABELED, data.features[data.is_target]
        in_source, large = not data.is_target.all(), len(target) >= _FEWEST_ANCHORS
        # Short of the whole mean, so that a source of one class keeps a direction.
        home = centre = 0.99 * (data.features[~data.is_target] if in_source else target).mean(0)
        if in_source and large and not is_narrow(data):
            centre = target.mean(0)
        # With no source, few labels can't say what is known, and the target itself stands for it.
        # So it does with tags, of which a sample may have none.
        known |= data.tags is not None or (not in_source and known.sum() < _FEWEST_KNOWN)
        labels, in_target = data.labels[known], data.is_target[known]
        points = unit_length(data.features[known] - np.where(in_target[:, None], centre, home))
        most = max(5, most_references // len(data.classes))
        chosen = at_most_each(labels, most, data.seed)
        sums = one_hot(labels, max(len(data.classes), labels.max() + 1)).T @ points
        nothing = np.zeros(0, np.float32)
        fitted = cls(centre, points[chosen], unit_length(sums), points[:0], nothing, nothing)

        def left_out(places: np.ndarray) -> tuple[Tensor, Tensor]:
            """These samples as points, and their resemblance as if each had no label."""
            own = torch.tensor(unit_length(data.features[places] - centre))
            by_means = own @ torch.tensor(fitted.means).T
            for place in np.flatnonzero((classes := data.labels[places]) != UNLABELED):
                rest = unit_length(sums[classes[place]][None] - own[place].numpy())[0]
                by_means[place, classes[place]] = float(own[place].numpy() @ rest)
            return own, fitted._resemblance(own, by_means)

        members = at_most(np.flatnonzero(data.is_target), most_anchors, data.seed)
        anchors, values = left_out(members)
        if large:
            fitted = replace(fitted, anchors=anchors.numpy(), anchor_values=values.numpy())
        # The upper quartile stays among the known classes even if half the target is unknown.
        usual = float(values.quantile(0.75))
        fitted = replace(fitted, limits=(usual * np.array(_LIMITS)).astype(np.float32))
        labeled = at_most(np.flatnonzero(data.is_target & (data.labels >= 0)), 1000, data.seed)
        if len(labeled) >= _FEWEST_KNOWN:
            excess = _conformal(fitted._shortfall(*left_out(labeled)).numpy())
        else:
            excess = _excess_of_the_usual(fitted._shortfall(anchors, values).numpy())
        return replace(fitted, limits=fitted.limits - np.float32(max(0, excess)))

    def allowing(self, features: np.ndarray) -> "Familiarity":
        """With limits so low that few samples like these, of known classes, are flagged."""
        if not len(features):
            return self
        points = F.normalize(F.normalize(_tensor(features)) - _tensor(self.centre))
        excess = _conformal(self._shortfall(points, self._resemblance(points)).numpy())
        return replace(self, limits=self.limits - np.float32(max(0, excess)))

    def unfamiliar(self, features: Tensor) -> Tensor:
        """From 0 to 1 for each sample. Above 0.5 it resembles no known class."""
        points = F.normalize(F.normalize(features) - _tensor(self.centre))
        return torch.sigmoid(self._shortfall(points, self._resemblance(points)) / 0.08)

    def _shortfall(self, points: Tensor, own: Tensor) -> Tensor:
        averaged = own
        if len(self.anchors):
            nearest = (points @ _tensor(self.anchors).T).topk(_NEAREST_ANCHORS).indices
            averaged = (own + 3 * _tensor(self.anchor_values)[nearest].mean(1)) / 4
        return torch.maximum(float(self.limits[0]) - own, float(self.limits[1]) - averaged)

    def _resemblance(self, points: Tensor, by_means: Tensor | None = None) -> Tensor:
        """If the cosines to the class means are given, a sample does not match itself either."""
        cosines, count = points @ _tensor(self.references).T, len(self.references)
        if by_means is None:
            by_means = points @ _tensor(self.means).T
        else:
            cosines, count = cosines.masked_fill(cosines > _SELF, 0), max(1, count - 1)
        nearest = cosines.topk(min(_NEAREST_REFERENCES, count)).values
        return (nearest.mean(1) + 2 * by_means.amax(1)) / 3


def _tensor(array: np.ndarray) -> Tensor:
    return torch.from_numpy(np.require(array, np.float32, "W"))  # Copying is slower than using it.


def _conformal(shortfalls: np.ndarray) -> float:
    """The shortfall that a further sample exceeds with a chance of at most `_FLAGGED`."""
    rank = max(1, int(_FLAGGED * (len(shortfalls) + 1)))
    return float(np.sort(shortfalls)[-rank]) + 1e-4


def _excess_of_the_usual(shortfalls: np.ndarray) -> float:
    """As `_conformal`, for a target that may hold unknown classes.

    Samples that lie far beyond the spread of its more familiar half are taken for those.
    """
    if len(shortfalls) < _FEWEST_ANCHORS:
        return _conformal(shortfalls)
    lower, middle = np.quantile(shortfalls, [0.1, 0.5])
    return min(_conformal(shortfalls), float(middle + _FAR * (middle - lower)))
