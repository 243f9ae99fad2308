"""The model of tags: one Gaussian process regression for all of them.

For each tag, f estimates the mark y, which is 1 if a sample has the tag and 0 if not. The kernel k
is `auto`'s. Each part adds to f the posterior mean of a regression on y - f, over the samples for
which the tag is known. Beside k, it learns an offset and a factor on each earlier estimate.

1. Names. z is the name's standardised cosine with the whole image plus that with the best region,
   half of it smoothed by k. If z is the mark plus normal noise, with a correlation of ρ, its
   skewness gives the tag's share π, and f starts as π + ρ √(π (1 - π)) z:

       skewness = ρ³ (1 - 2 π) / √(π (1 - π))

2. The source's marks and a teacher's probabilities. A change of f's mean between the domains may
   be one of shares or of looks, so half of it is undone.

3. The target's labels.

4. Scores. With π the mean of f over the target, the log-odds are 3 f / √(π (1 - π)), plus the
   offset under which the target's mean score is π.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit

from farfield.datasets.training_set import UNLABELED, KnownScores, TrainingSet
from farfield.methods.auto import MOST_MEMBERS, view_space
from farfield.methods.bases.few_shot import FewShotMethod
from farfield.shallow.many_outputs import regression_with_experts
from farfield.shallow.neighbours import at_most, at_most_each
from farfield.shallow.transfer import ridge
from farfield.shallow.views import RegionProbe, ViewProbe, ViewSpace

_MOST_SOURCE = 20_000
_SOURCE_NOISE, _TARGET_NOISE, _NAME_NOISE = 0.5, 0.3, 1.0
_NAME_CORRELATION = 0.7
_USUAL_SHARE = 0.2  # of a tag of which nothing is known
# The prior deviations of the offset, of the factor on z, and of that on the estimate so far.
_SPREADS = np.array([0.5, 0.1, 0.4])
_RAREST, _SHARPNESS = 0.03, 3.0
_MOST_FOR_OFFSETS, _HALVINGS = 1000, 14


@dataclass(frozen=True)
class _Estimate:
    """`coordinates @ slopes + names * factors + bias`, where `names` are the names' own scores."""

    slopes: np.ndarray
    factors: np.ndarray
    bias: np.ndarray

    def at(self, samples: "_Samples") -> np.ndarray:
        return samples.points @ self.slopes.astype("f4") + samples.names * self.factors + self.bias

    def __add__(self, other: "_Estimate") -> "_Estimate":
        return _Estimate(*(vars(self)[part] + value for part, value in vars(other).items()))

    def scaled(self, factors: np.ndarray | float, offsets: np.ndarray | float = 0) -> "_Estimate":
        return _Estimate(
            self.slopes * factors, self.factors * factors, self.bias * factors + offsets
        )


@dataclass(frozen=True)
class _Samples:
    points: np.ndarray
    names: np.ndarray


@dataclass(frozen=True)
class _Prepared:
    """All that needs no target label."""

    space: ViewSpace
    by_name: ViewProbe | None
    members: _Samples  # the target, or a sample of it
    z: _Estimate
    start: _Estimate


class TagRegression(FewShotMethod):
    """Ours: ridge regression over all views from the tags' names, with one solve for all tags."""

    name = "auto"
    needs_target_labels = False
    reads_views = True
    folds = 8

    def fit(self, data: TrainingSet) -> ViewProbe:
        work = data.once(_prepare, label_free=True)
        places = np.flatnonzero(data.is_target & (data.labels != UNLABELED))
        labeled = _samples(data, work.space, work.by_name, places)
        estimate = _updated(work, labeled, data.truth(places), _TARGET_NOISE)
        odds = _log_odds(estimate, work.members)
        probe = work.space.probe(odds.slopes, odds.bias)
        return work.by_name.scaled(odds.factors).added_to(probe) if work.by_name else probe


def _samples(
    data: TrainingSet, space: ViewSpace, by_name: ViewProbe | None, places: np.ndarray
) -> _Samples:
    rows, shape = data.rows[places], (len(places), len(data.classes))
    names = by_name.scores(data.samples, rows) if by_name else np.zeros(shape)
    return _Samples(space.coordinates(rows), names)


def _prepare(data: TrainingSet) -> _Prepared:
    space = data.once(view_space, label_free=True)
    places = at_most(np.flatnonzero(data.is_target), MOST_MEMBERS, data.seed)
    by_name = next((head for head in data.prelearned() if isinstance(head, ViewProbe)), None)
    if isinstance(by_name, RegionProbe):
        by_name = _evenly_weighted(by_name, data, data.rows[places])
    members = _samples(data, space, by_name, places)
    z = _smoothed_names(members)
    shares = _shares_by_skewness(z.at(members)) if by_name else np.full_like(z.bias, _USUAL_SHARE)
    start = z.scaled(_NAME_CORRELATION * np.sqrt(shares * (1 - shares)), shares)
    work = _Prepared(space, by_name, members, z, start)
    if len(source := np.flatnonzero(~data.is_target)):
        work = replace(work, start=_after_source(work, data, source))
    for teacher in (head for head in data.prelearned() if isinstance(head, KnownScores)):
        marks = expit(teacher.scores(data.samples, data.rows[places]))
        work = replace(work, start=_updated(work, members, marks, _NAME_NOISE))
    return work


def _evenly_weighted(probe: RegionProbe, data: TrainingSet, rows: np.ndarray) -> RegionProbe:
    """The whole image and its best region then count alike."""
    whole = ViewProbe(probe.weights, probe.bias).scores(data.samples, rows)
    local = probe.scores(data.samples, rows) - whole
    return replace(probe, factors=probe.factors * whole.std(0) * _inverse(local.std(0)))


def _smoothed_names(members: _Samples) -> _Estimate:
    """Samples that look alike share their tags, which a name's own slips do not."""
    zeros = np.zeros(members.names.shape[1])
    own = _Estimate(np.zeros((members.points.shape[1], len(zeros))), zeros + 1, zeros)
    own = _standardised(own, members)
    centred = members.points - members.points.mean(0)
    smooth = _Estimate(ridge(centred, own.at(members).astype("f4"), _NAME_NOISE), zeros, zeros)
    return _standardised(own + _standardised(smooth, members), members)


def _standardised(estimate: _Estimate, members: _Samples) -> _Estimate:
    values = estimate.at(members)
    return estimate.scaled(scales := _inverse(values.std(0)), -values.mean(0) * scales)


def _inverse(spreads: np.ndarray) -> np.ndarray:
    return np.where(spreads > 1e-6, 1 / spreads.clip(1e-6), 0)


def _shares_by_skewness(z: np.ndarray) -> np.ndarray:
    skewness = (z**3).mean(0) / _NAME_CORRELATION**3
    return (1 - skewness / np.sqrt(skewness**2 + 4)) / 2


def _after_source(work: _Prepared, data: TrainingSet, places: np.ndarray) -> _Estimate:
    if len(places) > _MOST_SOURCE:
        most = max(100, _MOST_SOURCE // len(data.classes))
        places = places[at_most_each(data.labels[places], most, data.seed)]
    source, marks = _samples(data, work.space, work.by_name, places), data.truth(places)
    estimate = _updated(work, source, marks, _SOURCE_NOISE)
    change = estimate.at(work.members).mean(0) - estimate.at(source).mean(0)
    return estimate.scaled(1, np.where(np.isnan(marks).all(0), 0, -change / 2))


def _updated(work: _Prepared, samples: _Samples, marks: np.ndarray, noise: float) -> _Estimate:
    """The estimate after these marks, which are NaN where they are unknown."""
    before, mean = work.start.at(samples), work.start.at(work.members).mean(0)
    experts = np.stack([np.ones_like(before), work.z.at(samples), before - mean], 2)
    slopes, found = regression_with_experts(
        samples.points, marks - before, experts, _SPREADS, noise
    )
    offsets, of_names, of_start = found.T
    added = _Estimate(slopes, 0 * offsets, offsets - of_start * mean)
    return work.start.scaled(1 + of_start) + work.z.scaled(of_names) + added


def _log_odds(estimate: _Estimate, members: _Samples) -> _Estimate:
    values = estimate.at(members)
    shares = values.mean(0).clip(_RAREST, 1 - _RAREST)
    slopes = _SHARPNESS / np.sqrt(shares * (1 - shares))
    odds = (slopes * values[:: len(values) // _MOST_FOR_OFFSETS + 1]).astype("f4")
    low, high = logit(shares) - odds.max(0), logit(shares) - odds.min(0)
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        is_low = expit(odds + middle.astype("f4")).mean(0) < shares
        low, high = np.where(is_low, middle, low), np.where(is_low, high, middle)
    return estimate.scaled(slopes, (low + high) / 2)
