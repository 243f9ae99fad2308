"""The model that `farfield adapt` fits unless it is told otherwise.

The problem: given a labeled source, a target with few labels or none, and prelearned classifiers,
find one linear map of the views that classifies the target, whose class shares are unknown.

The kernel k is the weighted mean of the views' centred cosines, on at most 1,024 principal axes.
f holds the target's class scores, which are scaled to unit deviation after each part. The target
has n labels, n_c of them in class c of C. clip(x) limits x to [0, 1].

1. Regression. f is the posterior mean of a Gaussian process on one-hot labels, with feature
   replication's kernel: k + 1 between the domains, and 1.5 k + 1.05 within one. A teacher, or the
   class names if there is no source, gives the target soft labels that stand in for a source's.

2. Opinions. A prelearned classifier with scores g, such as that of the class names, counts as one
   label a class. Its trust t is its clipped correlation with the labels of both domains.

       f ← f + t · mean_c 1 / (1 + n_c) · g

3. Clusters. With z the centred coordinates, Σ their covariance at a trace of 1, and
   A = (Σ + 0.01 I)⁻¹, start from h = f and repeat twice:

       m_c = Σ_i softmax(3 h_i)_c² · z_i        h_ic ← ½ f_ic + ½ z_iᵀ A m_c / √(m_cᵀ A m_c)

   The second term is given f's means and spread. Clustering would split a dominant class, so the
   result is (1 - s) f + s h, where s says how plainly the target has several large classes:

       s = max(e, clip(2 - 4 · the largest class's share of the predictions))
       e = clip(((f's flatness - 0.4 |mean_i f_i|² / mean_i |f_i|²) / its standard error - 1) / 2)

4. Even shares. A second labeling runs part 3 while Sinkhorn's steps hold it at even shares. It gets
   the weight q. B ≤ 1 is the Bayes factor of even shares, given the labels' counts, and a
   labeling's cut is how often it separates a sample from its 7 nearest neighbours, against chance.

       q / (1 - q) = 15 · e · B · clip(1 - second cut) · (first cut / second cut)⁶

   Shares that the user gives are held outright, in place of parts 4 and 5.

5. The main view. The model departs from the plain classifiers on DINOv2's class token only as far
   as there is evidence for it. The doubt d is clip(1 - 2 · the highest trust), or 0 if there is a
   teacher or the source lacks a class.

       f ← (1 - a) f + a · source_only      a = d (1 - s) (1 - q) / (1 + n)²
       f ← f + b · self_training            b = d s clip(2 · their agreement - 1) / (1 + n / C)²

The first two are Adaptive MKL's form (Duan et al., CVPR 2010) with squared error, and the third is
after SHOT (Liang et al., ICML 2020).
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from farfield.core.settings import Natural, Positive, Section, Share, Weight
from farfield.datasets.training_set import UNLABELED, TrainingSet
from farfield.features.featurizer import MAIN
from farfield.methods.bases.few_shot import FewShotMethod
from farfield.methods.self_training import SelfTraining
from farfield.methods.source_only import SourceOnly
from farfield.shallow.clusters import Clusters
from farfield.shallow.neighbours import at_most, at_most_each
from farfield.shallow.regression import one_hot
from farfield.shallow.scorer import Scorer, correlation
from farfield.shallow.shares import evenness, impurity, looks_even, several_large, share_factors
from farfield.shallow.transfer import TargetPrior
from farfield.shallow.views import ViewProbe, ViewSpace

MOST_MEMBERS = 5000  # of the target that take part in the unlabeled steps; more change little
SHARPNESS = 3  # turns scores of unit deviation into beliefs: a typical winner gets about 0.95
_FEWEST_MEMBERS = 20  # Fewer show no clusters.
_MOST_OF_A_CLASS = 300  # of the source, for the main view's classifiers: this bounds the time
# What a teacher's label counts against the source's, for up to 100 a class. A loose imitation keeps
# what the teacher knows, and drops its slips.
_STAND_IN = 0.15
_EVEN_ODDS = 15  # in favour of even shares, if the scores are plainly flat and both cuts are small


class ViewRegression(FewShotMethod):
    """Ours: ridge regression over all views, refined by the target's own structure."""

    name = "auto"
    needs_target_labels = False
    preference = 3
    reads_views = True
    folds = 8

    class Settings(Section):
        prelearned: Weight = 1  # multiplies the trust that the labels put in the class names
        rounds: Natural = 2  # of moving toward the class means
        refinement: Share = 0.5  # the class means' part in the scores
        whitening: Positive = 0.01  # No direction counts for more of the target's variance.
        balance: bool = True  # whether to try even class shares, if the target looks even
        selectivity: Weight = 6  # how strongly the labeling that cuts fewer neighbours wins
        main_view: bool = True  # whether the main view's own classifiers take part

    def fit(self, data: TrainingSet) -> ViewProbe:
        work = data.once(_prepare, label_free=True)
        start, trust = self._with_opinions(_regression(data, work), data, work)
        if data.shares is not None:
            fitted = self._clustered(start, work, data.shares)
        else:
            several = several_large(start.scores)
            free = start.mixed(self._clustered(start, work), several)
            fitted, even = self._with_even_shares(free, start, data, work)
            # An opinion that correlates with the labels by a half vouches for the model fully.
            doubt = max(0, 1 - 2 * trust) if self.settings.main_view and work.source_suffices else 0
            fitted = _toward_source_only(fitted, data, doubt * (1 - several) * (1 - even))
            fitted = _with_self_training(fitted, data, doubt * several)
        return (fitted.standardised() * SHARPNESS).on_views(work.space)

    def _with_opinions(
        self, scorer: Scorer, data: TrainingSet, work: "_Prepared"
    ) -> tuple[Scorer, float]:
        """Each opinion counts as one label of each class. Also returns the highest trust."""
        fading = self.settings.prelearned * np.mean(1 / (1 + _label_counts(data)))
        trusts = [_trust(data, work, scores) for _, scores in work.opinions]
        for (opinion, _), trust in zip(work.opinions, trusts, strict=True):
            scorer += opinion * (fading * trust)
        return scorer.standardised(), max(trusts, default=0) * bool(fading)

    def _clustered(
        self, start: Scorer, work: "_Prepared", shares: np.ndarray | None = None
    ) -> Scorer:
        """Beliefs and class means in turn. Given `shares`, the beliefs are held at them."""
        if shares is not None:  # The shift between the domains then explains the mean score.
            start = start.shifted(-start.scores.mean(0)).standardised()
        current, mean = _held_at(shares, start), start.scores.mean(0)
        for _ in range(self.settings.rounds):
            beliefs = softmax(SHARPNESS * current.scores, 1)
            means = work.clusters.class_means(np.square(beliefs), self.settings.whitening)
            # Only the scores' variation is replaced: their mean says which classes are common.
            means = (means * (start.scores - mean).std()).shifted(mean)
            current = _held_at(shares, start.mixed(means, self.settings.refinement))
        return current

    def _with_even_shares(
        self, free: Scorer, start: Scorer, data: TrainingSet, work: "_Prepared"
    ) -> tuple[Scorer, float]:
        """Average `free` and a labeling of even shares by their odds. Also returns its weight."""
        odds = _EVEN_ODDS * looks_even(start.scores) * evenness(_label_counts(data))
        if not (odds and self.settings.balance):
            return free.standardised(), 0
        even = self._clustered(start, work, np.full(len(data.classes), 1 / len(data.classes)))
        cuts = [impurity(each.scores.argmax(1), work.clusters.neighbours) for each in (free, even)]
        odds *= max(0, 1 - cuts[1]) * (cuts[0] / cuts[1]) ** self.settings.selectivity
        return free.mixed(even, odds / (1 + odds)).standardised(), odds / (1 + odds)


@dataclass(frozen=True)
class _Prepared:
    """All that needs no target label."""

    space: ViewSpace
    prior: TargetPrior
    members: np.ndarray  # places in the training set: the target, or a sample of it
    points: np.ndarray  # the members' coordinates
    clusters: Clusters
    opinions: list[tuple[Scorer, np.ndarray]]  # prelearned classifiers, and all samples' scores
    stand_in: np.ndarray | None  # the members' soft labels
    source_suffices: bool  # whether the source has every class, and no teacher adds to it


def view_space(data: TrainingSet) -> ViewSpace:
    return ViewSpace(data.samples.views, data.samples.view_weights, data.rows, data.is_target)


def _prepare(data: TrainingSet) -> _Prepared:
    space, classes = data.once(view_space, label_free=True), len(data.classes)
    source = np.flatnonzero(~data.is_target)
    members = at_most(np.flatnonzero(data.is_target), MOST_MEMBERS, data.seed)
    points, stand_in = space.coordinates(data.rows[members]), _stand_in_labels(data, members)

    def examples() -> Iterator[tuple[np.ndarray, np.ndarray, float]]:
        for block in np.array_split(source, len(source) // 8192 + 1):
            yield space.coordinates(data.rows[block]), _coded(data.labels[block], classes), 1
        if stand_in is not None:
            yield points, stand_in, _STAND_IN * min(1, 100 * classes / len(members))

    opinions = []
    for probe in data.prelearned():
        if isinstance(probe, ViewProbe):
            scores = probe.scores(data.samples, data.rows)
            scores -= scores.mean(1, keepdims=True)
            opinions.append((Scorer.of(probe, scores[members]), scores))
    prior = TargetPrior.of(examples())
    suffices = stand_in is None and len(np.unique(data.labels[source])) == classes
    return _Prepared(space, prior, members, points, Clusters(points), opinions, stand_in, suffices)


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
        total = scores if total is None else total + correlation(total, scores) * scores
    if total is None:
        return None
    return total / (total.std() + 1e-9) * _coded(np.arange(total.shape[1]), total.shape[1]).std()


def _coded(labels: np.ndarray, classes: int) -> np.ndarray:
    return one_hot(labels, classes) - 1 / classes


def _label_counts(data: TrainingSet) -> np.ndarray:
    given = data.labels[data.is_target & (data.labels != UNLABELED)]
    return np.bincount(given, minlength=len(data.classes))


def _regression(data: TrainingSet, work: _Prepared) -> Scorer:
    shots = np.flatnonzero(data.is_target & (data.labels != UNLABELED))
    inside = np.isin(shots, work.members)  # Their coordinates are at hand.
    points = np.r_[
        work.points[np.searchsorted(work.members, shots[inside])],
        work.space.coordinates(data.rows[shots[~inside]]),
    ]
    labels = data.labels[np.r_[shots[inside], shots[~inside]]]
    slopes, bias = work.prior.given(points, _coded(labels, len(data.classes)))
    return Scorer(work.points @ slopes + bias, slopes, bias).standardised()


def _trust(data: TrainingSet, work: _Prepared, scores: np.ndarray) -> float:
    """An opinion's correlation with the labels. Stand-in labels count as one real label a class."""
    known, classes = data.labels != UNLABELED, len(data.classes)
    trust = 0.0 if work.stand_in is None else correlation(work.stand_in, scores[work.members])
    if known.any():
        borne_out = correlation(one_hot(data.labels[known], classes), scores[known])
        trust += (borne_out - trust) * known.sum() / (known.sum() + classes)
    return trust


def _held_at(shares: np.ndarray | None, scorer: Scorer) -> Scorer:
    if shares is None:
        return scorer
    factors = share_factors(softmax(SHARPNESS * scorer.scores, 1), shares.clip(1e-4), 15)
    return scorer.shifted(np.log(factors) / SHARPNESS)


def _toward_source_only(scorer: Scorer, data: TrainingSet, share: float) -> Scorer:
    """With no evidence for adapting, the answers stay the source's. Any label is such evidence."""
    share /= (1 + _label_counts(data).sum()) ** 2
    return scorer.mixed(data.once(_source_only, label_free=True), share) if share else scorer


def _with_self_training(scorer: Scorer, data: TrainingSet, weight: float) -> Scorer:
    if not weight or len(scorer.scores) < _FEWEST_MEMBERS:
        return scorer
    second = data.once(_self_trained, label_free=True)
    # If the two often differ, the target's clusters may be something else than its classes.
    agreement = (scorer.scores.argmax(1) == second.scores.argmax(1)).mean()
    weight *= max(0, 2 * agreement - 1) / (1 + _label_counts(data).mean()) ** 2
    return scorer + second * weight


def _source_only(data: TrainingSet) -> Scorer:
    return _on_main_view(SourceOnly(), data)


def _self_trained(data: TrainingSet) -> Scorer:
    return _on_main_view(SelfTraining(), data)


def _on_main_view(method: SourceOnly | SelfTraining, data: TrainingSet) -> Scorer:
    """What the method makes of the main view, without the target's labels."""
    members, source = data.once(_prepare, label_free=True).members, np.flatnonzero(~data.is_target)
    source = source[at_most_each(data.labels[source], _MOST_OF_A_CLASS, data.seed)]
    unlabeled = data.relabeled(np.where(data.is_target, UNLABELED, data.labels))
    fitted = method.fit(unlabeled.pick(np.r_[source, members]))
    probe = ViewProbe({MAIN: fitted.weight.T}, fitted.bias)
    return Scorer.of(probe, probe.scores(data.samples, data.rows[members]))
