"""The model that `farfield adapt` fits unless it is told otherwise. docs/methods.md derives it.

It has Adaptive MKL's form: kernels over the views, with a part that the domains share and a part
of the target's own, plus prelearned classifiers. The unlabeled target then refines it.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import softmax

from farfield.core.linear import unit_length
from farfield.core.settings import Natural, Positive, Section, Share, Weight
from farfield.datasets.training_set import UNLABELED, TrainingSet
from farfield.methods.bases.few_shot import FewShotMethod
from farfield.methods.self_training import self_trained_probe
from farfield.shallow.neighbours import at_most, nearest
from farfield.shallow.regression import one_hot
from farfield.shallow.shares import evenness, flatness, impurity, share_factors
from farfield.shallow.transfer import TargetPrior
from farfield.shallow.views import ViewProbe, ViewSpace

MOST_MEMBERS = 5000  # of the target that refine the model; more change it little
SHARPNESS = 3  # turns scores of unit deviation into beliefs: a typical winner gets about 0.95
_NEIGHBOURS = 7
# What a teacher's label counts against the source's, for up to 100 a class. A loose imitation keeps
# what the teacher knows, and drops its slips.
_STAND_IN = 0.15
_EVEN_ODDS = 10  # in favour of even shares, if the scores are plainly flat and the cuts are equal
_FAINT = 0.3  # of the mean class size: a smaller class's mean counts for less
_SHARE_PRIOR = 5  # Even shares count as this many random labels a class.


@dataclass(frozen=True)
class _Prepared:
    """All that needs no target label. Inputs are the views' coordinates, and a 1."""

    space: ViewSpace
    prior: TargetPrior
    members: np.ndarray  # places in the training set
    inputs: np.ndarray  # the members'
    centre: np.ndarray  # their mean
    variances: np.ndarray  # of the members along their principal axes, which sum to 1
    axes: np.ndarray
    rotated: np.ndarray  # the members' centred coordinates along those axes
    neighbours: np.ndarray
    opinions: list[tuple[ViewProbe, np.ndarray]]  # prelearned classifiers, and all their scores
    stand_in: np.ndarray | None


def view_space(data: TrainingSet) -> ViewSpace:
    return ViewSpace(data.samples.views, data.samples.view_weights, data.rows, data.is_target)


def _prepare(data: TrainingSet) -> _Prepared:
    samples, source = data.samples, np.flatnonzero(~data.is_target)
    space = data.once(view_space, label_free=True)
    members = at_most(np.flatnonzero(data.is_target), MOST_MEMBERS, data.seed)
    inputs = _inputs(space, data.rows[members])
    scatter = np.zeros((inputs.shape[1],) * 2)
    moments = np.zeros((inputs.shape[1], len(data.classes)))
    for block in np.array_split(source, len(source) // 8192 + 1):
        points = _inputs(space, data.rows[block])
        scatter += points.T @ points
        moments += points.T @ _coded(data.labels[block], len(data.classes))
    if (stand_in := _stand_in_labels(data, members)) is not None:
        weight = _STAND_IN * min(1, 100 * len(data.classes) / len(members))
        scatter += weight * (inputs.T @ inputs)
        moments += weight * (inputs.T @ stand_in)
    centred = inputs - inputs.mean(0)
    scale = float(np.square(centred).sum(1).mean() + 1e-9) ** -0.5
    variances, axes = np.linalg.eigh((centred.T @ centred).astype(float) * scale**2 / len(centred))
    axes = (scale * axes).astype(np.float32)
    found = nearest(points := unit_length(centred), points, _NEIGHBOURS + 1)[1]
    neighbours = found[:, 1:] if len(members) > 1 else found
    probes = [each for each in data.prelearned() if isinstance(each, ViewProbe)]
    opinions = [(each, each.scores(samples, data.rows)) for each in probes]
    return _Prepared(
        space, TargetPrior.of(scatter, moments), members, inputs, inputs.mean(0),
        variances.clip(0), axes, centred @ axes, neighbours, opinions, stand_in,
    )  # fmt: skip


def _second_opinion(data: TrainingSet) -> tuple[ViewProbe, np.ndarray] | None:
    """A classifier that errs otherwise than the regression, and its scores of the members."""
    members = data.once(_prepare, label_free=True).members
    probe = self_trained_probe(data, members)
    return None if probe is None else (probe, probe.scores(data.samples, data.rows[members]))


def _stand_in_labels(data: TrainingSet, members: np.ndarray) -> np.ndarray | None:
    """The members' soft labels from a teacher or, if there is no source, from the class names.

    A second classifier counts as far as it agrees with the first.
    """
    heads = [h for h in data.prelearned() if data.is_target.all() or not isinstance(h, ViewProbe)]
    total = None
    for head in heads:
        scores = head.scores(data.samples, data.rows[members])
        scores = scores - scores.mean(1, keepdims=True)
        scores /= scores.std() + 1e-9
        total = scores if total is None else total + _correlation(total, scores) * scores
    if total is None:
        return None
    return total / (total.std() + 1e-9) * _coded(np.arange(total.shape[1]), total.shape[1]).std()


def _inputs(space: ViewSpace, rows: np.ndarray) -> np.ndarray:
    return np.c_[space.coordinates(rows), np.ones(len(rows), np.float32)]


def _coded(labels: np.ndarray, classes: int) -> np.ndarray:
    return one_hot(labels, classes) - 1 / classes


@dataclass(frozen=True)
class _Scorer:
    """Weights on the inputs, factors on the prelearned classifiers, and the members' scores."""

    weights: np.ndarray
    factors: np.ndarray
    scores: np.ndarray

    def __add__(self, other: "_Scorer") -> "_Scorer":
        return _Scorer(
            self.weights + other.weights, self.factors + other.factors, self.scores + other.scores
        )

    def __mul__(self, factor: float) -> "_Scorer":
        return _Scorer(factor * self.weights, factor * self.factors, factor * self.scores)

    def shifted(self, offsets: np.ndarray) -> "_Scorer":
        weights, offsets = self.weights.copy(), offsets - offsets.mean()
        weights[-1] += offsets
        return _Scorer(weights, self.factors, self.scores + offsets)

    def standardised(self) -> "_Scorer":
        spread = float(self.scores.std())
        return self * (1 / spread if spread > 1e-6 else 0)


class ViewRegression(FewShotMethod):
    """Ours: ridge regression over all views, refined by the target's own structure."""

    name = "auto"
    needs_target_labels = False
    preference = 3
    reads_views = True
    folds = 8

    class Settings(Section):
        prelearned: Weight = 1  # multiplies the trust that the labels put in the class names
        rounds: Natural = 2  # of self-training
        refinement: Share = 0.5  # self-training's part in the scores, before there are labels
        whitening: Positive = 0.01  # No direction counts for more of the target's variance.
        balance: bool = True  # whether to try even class shares, if the target looks even
        selectivity: Weight = 6  # how strongly the labeling that cuts fewer neighbours wins

    def fit(self, data: TrainingSet) -> ViewProbe:
        work = data.once(_prepare, label_free=True)
        start, notes = self._supervised(data, work)
        several = _several_large(start.scores)
        if data.shares is not None:
            fitted = self._refined(start, data, work, data.shares)
        else:
            fitted, notes["balanced"] = self._under_unknown_shares(start, data, work, several)
        data.tables["notes"] = pd.DataFrame([notes])
        fitted, classes = fitted.standardised(), len(data.classes)
        added = [(each, f) for (each, _), f in zip(work.opinions, fitted.factors, strict=True)]
        scores, alone = fitted.scores, not data.prelearned() and data.shares is None
        # Where neither names nor a teacher give a second opinion, self-training does.
        wanted = alone and several and self.settings.rounds
        if wanted and (second := data.once(_second_opinion, label_free=True)):
            shots = (data.labels[data.is_target] != UNLABELED).sum() / classes
            # If the two often differ, the target's clusters may be something else than its classes.
            agreement = (scores.argmax(1) == second[1].argmax(1)).mean()
            factor = (
                several * max(0, 2 * agreement - 1) / (1 + shots) ** 2 / (second[1].std() + 1e-9)
            )
            added, scores = [(second[0], factor)], scores + factor * second[1]
        scale = SHARPNESS / max(float(scores.std()), 1e-6)
        probe = work.space.probe(scale * fitted.weights[:-1], scale * fitted.weights[-1])
        for opinion, factor in added:
            probe = probe.plus(opinion, scale * factor * _coded(np.arange(classes), classes))
        return probe

    def _supervised(self, data: TrainingSet, work: _Prepared) -> tuple[_Scorer, dict[str, float]]:
        """The regression on both domains' labels, plus each prelearned classifier."""
        known, classes = data.labels != UNLABELED, len(data.classes)
        shots = np.flatnonzero(known & data.is_target)
        inside = np.isin(shots, work.members)
        shots = np.r_[shots[inside], shots[~inside]]
        inputs = np.r_[
            work.inputs[np.searchsorted(work.members, shots[: inside.sum()])],
            _inputs(work.space, data.rows[shots[inside.sum() :]]),
        ]
        weights, kept = work.prior.given(inputs, _coded(data.labels[shots], classes))
        # A prelearned classifier counts as one label of each class.
        fading = np.mean(1 / (1 + np.bincount(data.labels[shots], minlength=classes)))
        none = np.zeros(len(work.opinions))
        total, notes = (
            _Scorer(weights, none, work.inputs @ weights).standardised(),
            {"source_factor": kept},
        )
        for factors, (_, scores) in zip(np.eye(len(none)), work.opinions, strict=True):
            scores = scores - scores.mean(1, keepdims=True)
            opinion = _Scorer(0 * weights, factors, scores[work.members]).standardised()
            trust = 0.0 if work.stand_in is None else _correlation(work.stand_in, opinion.scores)
            # What the stand-in labels say of it counts as one real label a class.
            if known.any():
                borne_out = _correlation(one_hot(data.labels[known], classes), scores[known])
                trust += (borne_out - trust) * known.sum() / (known.sum() + classes)
            notes["prelearned"] = trust
            total += opinion * (self.settings.prelearned * trust * fading)
        return total.standardised(), notes

    def _under_unknown_shares(
        self, start: _Scorer, data: TrainingSet, work: _Prepared, several: float
    ) -> tuple[_Scorer, float]:
        """Weigh two labelings: one that leaves the shares free, and one that holds them fixed.

        They are held at what the random labels say, and without those at even shares. Returns the
        mixture, and the second labeling's weight in it.
        """
        even = _looks_even(start.scores)
        free = self._refined(start, data, work, None) * several + start * (1 - several)
        counts = np.bincount(data.labels[data.random_labels], minlength=len(data.classes))
        chosen = (
            np.bincount(data.labels[data.is_target] + 1, minlength=len(counts) + 1)[1:] - counts
        )
        even *= evenness(chosen)
        odds = max(even, counts.sum() / (counts.sum() + _SHARE_PRIOR * len(counts)))
        if not (odds and self.settings.balance):
            return free, 0
        shares = counts + 0.5 + even * _SHARE_PRIOR
        held = self._refined(start, data, work, shares / shares.sum())
        cuts = [impurity(each.scores.argmax(1), work.neighbours) for each in (free, held)]
        odds *= _EVEN_ODDS * (cuts[0] / cuts[1]) ** self.settings.selectivity
        weight = float(odds / (1 + odds))
        return free * (1 - weight) + held * weight, weight

    def _refined(
        self, start: _Scorer, data: TrainingSet, work: _Prepared, shares: np.ndarray | None
    ) -> _Scorer:
        """Self-training as in SHOT (Liang et al., ICML 2020): beliefs and class means in turn."""
        labels, classes = data.labels[work.members], len(data.classes)
        given, shots = labels != UNLABELED, (data.labels[data.is_target] != UNLABELED).sum()
        # With ten labels a class, the labels know about as much as the beliefs do.
        part = self.settings.refinement / (1 + shots / classes / 10)
        gains = (1 / (work.variances + self.settings.whitening)).astype(np.float32)[:, None]

        def held(scorer: _Scorer) -> _Scorer:
            if shares is None:
                return scorer
            factors = share_factors(softmax(SHARPNESS * scorer.scores, 1), shares.clip(1e-4), 15)
            return scorer.shifted(np.log(factors) / SHARPNESS)

        if shares is not None:  # The shift between the domains then explains the mean score.
            start = start.shifted(-start.scores.mean(0)).standardised()
        current, spread = held(start), (start.scores - start.scores.mean(0)).std()
        for _ in range(self.settings.rounds):
            beliefs = softmax(SHARPNESS * current.scores, 1).astype(np.float32)
            beliefs[given] = one_hot(labels[given], classes)
            means = work.rotated.T @ np.square(beliefs)
            directions = gains * means / np.sqrt((gains * means * means).sum(0) + 1e-12)
            # A class that the target all but lacks would take over a part of another.
            sizes = np.square(beliefs).sum(0)
            directions *= (sizes / (_FAINT * sizes.mean())).clip(max=1)
            directions -= directions.mean(1, keepdims=True)
            weights = work.axes @ directions
            weights[-1] -= work.centre @ weights
            cosines = _Scorer(weights, 0 * start.factors, work.rotated @ directions).standardised()
            # Only the scores' variation is replaced: their mean says which classes are common.
            clustered = (cosines * spread).shifted(start.scores.mean(0))
            current = held(clustered * part + start * (1 - part))
        return current


def _looks_even(scores: np.ndarray) -> float:
    flat, error = flatness(scores)
    return float(np.clip((flat / error - 1) / 2, 0, 1))  # from one standard error to three


def _several_large(scores: np.ndarray) -> float:
    """From 0 to 1: how plainly no class dwarfs the others. Self-training would split such a one.

    There is none such if the scores are flat, or if no class comes near half of the predictions.
    """
    largest = np.bincount(scores.argmax(1)).max() / len(scores)
    return float(np.clip(max(_looks_even(scores), 2 - 4 * largest), 0, 1))


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    """From 0 to 1: how well two sets of class scores agree, apart from each class's mean."""
    first, second = first - first.mean(0), second - second.mean(0)
    lengths = np.linalg.norm(first) * np.linalg.norm(second)
    return float(max(0, (first * second).sum() / (lengths + 1e-9)))
