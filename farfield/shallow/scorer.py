"""Classifiers that can be scaled and added, so that a model is a weighted sum of opinions."""

from dataclasses import dataclass, replace

import numpy as np

from farfield.shallow.views import ViewProbe, ViewSpace


@dataclass(frozen=True)
class Scorer:
    """A linear classifier, beside its scores of the target's samples.

    It is `coordinates @ slopes + bias`, plus each of `probes` times its factor.
    """

    scores: np.ndarray  # (samples, classes), and each row sums to 0
    slopes: np.ndarray | float = 0.0
    bias: np.ndarray | float = 0.0
    probes: tuple[tuple[ViewProbe, float], ...] = ()

    @classmethod
    def of(cls, probe: ViewProbe, scores: np.ndarray) -> "Scorer":
        return cls(scores - scores.mean(1, keepdims=True), probes=((probe, 1.0),)).standardised()

    def __add__(self, other: "Scorer") -> "Scorer":
        slopes, bias = self.slopes + other.slopes, self.bias + other.bias
        return Scorer(self.scores + other.scores, slopes, bias, self.probes + other.probes)

    def __mul__(self, factor: float) -> "Scorer":
        probes = tuple((probe, factor * own) for probe, own in self.probes)
        return Scorer(factor * self.scores, factor * self.slopes, factor * self.bias, probes)

    def mixed(self, other: "Scorer", share: float) -> "Scorer":
        return self * (1 - share) + other * share

    def shifted(self, offsets: np.ndarray) -> "Scorer":
        offsets = offsets - offsets.mean()
        return replace(self, scores=self.scores + offsets, bias=self.bias + offsets)

    def standardised(self) -> "Scorer":
        spread = float(self.scores.std())
        return self * (1 / spread if spread > 1e-6 else 0)

    def on_views(self, space: ViewSpace) -> ViewProbe:
        """The same classifier, as one linear map of the views."""
        total, classes = space.probe(np.asarray(self.slopes), self.bias), self.scores.shape[1]
        for probe, factor in self.probes:
            total = total.plus(probe, factor * (np.eye(classes) - 1 / classes))
        return total


def correlation(first: np.ndarray, second: np.ndarray) -> float:
    """From 0 to 1: how well two sets of class scores agree, apart from each class's mean."""
    first, second = first - first.mean(0), second - second.mean(0)
    lengths = np.linalg.norm(first) * np.linalg.norm(second)
    return float(max(0, (first * second).sum() / (lengths + 1e-9)))
