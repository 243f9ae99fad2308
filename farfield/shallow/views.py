"""Several views as one set of coordinates, and a linear classifier on the views themselves."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from farfield.core.linear import unit_length
from farfield.datasets.training_set import Representation, Views
from farfield.shallow.neighbours import at_most

# These two bound the time of a fit. What the axes leave out acts as a little more noise.
MOST_AXES, MOST_LANDMARKS = 1024, 2048
_BLOCK, _REGION_BLOCK = 4096, 256
REGIONS = "regions"  # a view with no weight: the regions' vectors, side by side


@dataclass(frozen=True)
class ViewProbe:
    """A linear classifier on views that it first scales to unit length."""

    weights: Views  # by view: (width, classes)
    bias: np.ndarray

    def scores(self, samples: Representation, rows: np.ndarray) -> np.ndarray:
        values, views = np.tile(self.bias.astype(float), (len(rows), 1)), samples.views
        for start in range(0, len(rows), _BLOCK):
            block = rows[start : start + _BLOCK]
            for name, weight in self.weights.items():
                # In float64, so that a sample's scores do not depend on its batch.
                part = views[name][block].astype(float)
                lengths = np.sqrt(np.einsum("ij,ij->i", part, part)).clip(1e-12)
                values[start : start + _BLOCK] += part @ weight / lengths[:, None]
        return values

    def scaled(self, factors: np.ndarray) -> Self:
        """The classifier whose score of each class is this one's times a factor."""
        weights = {name: weight * factors for name, weight in self.weights.items()}
        return replace(self, weights=weights, bias=self.bias * factors)

    def added_to(self, other: "ViewProbe") -> Self:
        total = other.plus(self, np.eye(len(self.bias)))
        return replace(self, weights=total.weights, bias=total.bias)

    def plus(self, other: "ViewProbe", mix: np.ndarray) -> "ViewProbe":
        """The classifier whose scores are its own, plus the other's times the matrix `mix`."""
        weights = dict(self.weights)
        for name, weight in other.weights.items():
            weights[name] = (weights.get(name, 0) + weight @ mix).astype(np.float32)
        return ViewProbe(weights, (self.bias + other.bias @ mix).astype(np.float32))


@dataclass(frozen=True)
class RegionProbe(ViewProbe):
    """Adds to each class's score its factor times the highest score of any region."""

    local: np.ndarray  # (width, classes), on regions of unit length
    factors: np.ndarray

    def scores(self, samples: Representation, rows: np.ndarray) -> np.ndarray:
        values = super().scores(samples, rows)
        for start in range(0, len(rows), _REGION_BLOCK):
            regions = samples.views[REGIONS][rows[start : start + _REGION_BLOCK]]
            values[start : start + _REGION_BLOCK] += self.factors * self._of(regions).max(1)
        return values

    def evidence(self, views: Views, number: int) -> np.ndarray:
        """What each region of one sample would add to a class's score, beyond a usual region."""
        own = self._of(views[REGIONS])[0, :, number]
        return self.factors[number] * (own - np.median(own)).clip(0)

    def scaled(self, factors: np.ndarray) -> "RegionProbe":
        return replace(super().scaled(factors), factors=self.factors * factors)

    def _of(self, regions: np.ndarray) -> np.ndarray:
        points = unit_length(regions.reshape(-1, len(self.local)))
        return (points @ self.local.astype(np.float32)).reshape(len(regions), -1, len(self.bias))


class ViewSpace:
    """Coordinates whose inner product is the weighted mean of the views' centred cosines.

    Each view is scaled to unit length, centred and given unit variance. Views that are too wide
    together are projected on their principal axes, as a sample of the rows shows them.
    """

    def __init__(
        self, views: Views, weights: Mapping[str, float], rows: np.ndarray, is_target: np.ndarray
    ) -> None:
        self.views = {name: views[name] for name in weights}
        self.means, self.scales = {}, {}
        for name, view in self.views.items():
            blocks = np.array_split(rows, len(rows) // _BLOCK + 1)
            units = (unit_length(view[block]) for block in blocks)
            sums = np.sum(
                [np.r_[u.sum(0, dtype=float), np.square(u).sum(dtype=float)] for u in units], 0
            )
            mean, share = sums[:-1] / len(rows), weights[name] / sum(weights.values())
            variance = sums[-1] / len(rows) - mean @ mean
            self.means[name] = mean.astype(np.float32)
            self.scales[name] = float(share / variance) ** 0.5 if variance > 1e-6 else 0.0
        self.axes: np.ndarray | None = None
        if sum(len(mean) for mean in self.means.values()) > min(MOST_AXES, len(rows)):
            domains = rows[is_target], rows[~is_target]
            most = max(MOST_LANDMARKS // 2, MOST_LANDMARKS - min(map(len, domains)))
            landmarks = np.concatenate([at_most(each, most, "landmarks") for each in domains])
            self.axes = _principal_axes(self._joined(landmarks))

    def coordinates(self, rows: np.ndarray) -> np.ndarray:
        blocks = map(self._joined, np.array_split(rows, len(rows) // _BLOCK + 1))
        return np.concatenate([b if self.axes is None else b @ self.axes for b in blocks])

    def probe(self, slopes: np.ndarray, bias: np.ndarray | float) -> ViewProbe:
        """The classifier on views that equals `coordinates @ slopes + bias`."""
        slopes = slopes if self.axes is None else self.axes @ slopes.astype(np.float32)
        ends = np.cumsum([len(mean) for mean in self.means.values()])[:-1]
        weights = {
            name: (self.scales[name] * part).astype(np.float32)
            for name, part in zip(self.means, np.split(slopes, ends), strict=True)
        }
        offset = sum(self.means[name] @ weight for name, weight in weights.items())
        return ViewProbe(weights, np.asarray(bias - offset, np.float32))

    def _joined(self, rows: np.ndarray) -> np.ndarray:
        parts = [
            (unit_length(view[rows]) - self.means[name]) * self.scales[name]
            for name, view in self.views.items()
        ]
        return np.hstack(parts, dtype=np.float32)


def _principal_axes(points: np.ndarray) -> np.ndarray:
    """(width, axes), orthonormal. They come from the Gram matrix, which is the smaller one."""
    variances, mixes = np.linalg.eigh((points @ points.T).astype(float))
    kept = np.flatnonzero(variances > 1e-5 * variances[-1])[-MOST_AXES:]
    return points.T @ (mixes[:, kept] / np.sqrt(variances[kept])).astype(np.float32)
