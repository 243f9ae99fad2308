"""Thresholds on scores that meet a goal on average, by conformal prediction."""

import math
from dataclasses import dataclass, field

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from farfield.trust.calibration import HeldOut

NEVER = 2.0  # a threshold that no score reaches
# How likely the unmarked answers must be to reach their goal. With an even chance, the lucky draws
# would leave the most answers unmarked, and all such answers together would fall short of it.
_ASSURANCE = 0.85
# The curves by which the chance of a right answer may rise with its score's rank: the log-odds at
# the middle rank, their slope, and the share of errors that no score reveals, such as wrong labels.
_CURVES = np.linspace(-2, 8, 31), np.linspace(0, 3, 10), [0, 0.005, 0.01, 0.02, 0.04, 0.08, 0.16]
_LOWEST_USUAL = 0.25
_MOST_RANKS = 200  # More labels share ranks, so that the time stays short.


def labels_needed(share: float) -> int:
    """The fewest held-out labels with which a goal of this share can be met."""
    return math.ceil(share / (1 - share) - 1e-9)


def recall_threshold(own_scores: np.ndarray, recall: float) -> float:
    """The score that a new sample of a class reaches with a chance of at least `recall`.

    `own_scores` are that class's scores of its held-out labels. A new sample is as likely to take
    any rank among them (Sadinle et al., JASA 2019). With too few, it is the lowest of them.
    """
    if not len(own_scores):
        return NEVER
    rank = max(1, math.floor((1 - recall) * (len(own_scores) + 1) + 1e-9))
    return float(np.sort(own_scores)[rank - 1])


def best_f1_threshold(chances: np.ndarray) -> float:
    """The threshold with the highest expected F1, if each score is a sample's chance.

    It is half of that F1 (Lipton et al., ECML 2014). Where the scores promise little, that rule
    would give a rare tag to nearly every sample, so the threshold does not fall below a quarter.
    """
    found = np.cumsum(np.sort(chances)[::-1])
    best = (2 * found / (found[-1] + np.arange(1, len(found) + 1))).max()
    return float(max(_LOWEST_USUAL, best / 2))


def review_threshold(scores: np.ndarray, right: np.ndarray, accuracy: float) -> float:
    """The lowest score from which answers are right with a chance of at least `accuracy`.

    It meets two conditions. As in conformal selection (Jin and Candès, JMLR 2023), the labels
    above some score no higher reach the goal even if the next answer is wrong. That alone holds
    only if batches with no unmarked answer count as perfect, so the goal must also be likely.
    """
    if not len(scores):
        return NEVER
    order = np.argsort(-scores, kind="stable")
    ranked, wrong = scores[order], np.cumsum(~right[order])
    is_last = np.r_[ranked[:-1] > ranked[1:], True]  # Equal scores pass or fail together.
    conformal = is_last & ((wrong + 1) / (np.arange(len(order)) + 2) <= 1 - accuracy + 1e-9)
    safe = is_last & (np.cumsum(conformal[::-1])[::-1] > 0)
    safe &= _chance_of_reaching(ranked, right[order], accuracy) >= _ASSURANCE
    if not safe.any():
        return NEVER
    return 0.0 if safe[-1] else float(ranked[np.flatnonzero(safe)[-1]])


def _chance_of_reaching(ranked: np.ndarray, right: np.ndarray, accuracy: float) -> np.ndarray:
    """For each of the falling scores, the chance that the answers down to it are this accurate.

    It is the posterior probability of the curves that say so. A curve draws on all the labels,
    whereas a run of right answers at the top may be luck.
    """
    from scipy import special, stats  # `farfield predict` starts sooner without SciPy.

    shares = stats.rankdata(-ranked) / (len(ranked) + 1)
    steps = np.unique((shares * _MOST_RANKS).astype(int), return_inverse=True)[1]
    counts, hits = np.bincount(steps), np.bincount(steps, right)
    middle, slope, hidden = (each.reshape(-1, 1) for each in np.meshgrid(*_CURVES))
    places = special.ndtri(np.bincount(steps, shares) / counts)
    chances = (1 - hidden) * special.expit(middle - slope * places)
    posterior = special.softmax(np.log(chances) @ hits + np.log1p(-chances) @ (counts - hits))
    return (posterior @ (np.cumsum(chances * counts, 1) >= accuracy * np.cumsum(counts)))[steps]


@dataclass(frozen=True)
class Thresholds:
    claims: list[float]  # for each class, the score from which it is given; NEVER for most
    review: float | None = None  # an answer with a lower score is marked for review
    reviews_contested: bool = False  # so is a sample that reaches several classes' thresholds
    passes: float = 0  # the first class is given only from this score, or from its own threshold

    def choose(self, scores: Tensor) -> Tensor:
        """Each sample's class: the highest that reaches its threshold, or else the highest."""
        barred = F.pad((scores[:, :1] < self.passes).to(scores.dtype), (0, scores.shape[1] - 1))
        return (scores + self._reached(scores) - barred).argmax(1)

    def contested(self, scores: Tensor) -> Tensor:
        """Whether several classes claim a sample, though only one can get it."""
        return self._reached(scores).sum(1) > 1

    def to_review(self, scores: Tensor, confidence: Tensor, unfamiliar: Tensor) -> Tensor:
        marked = (confidence < (self.review or 0)) | (unfamiliar > 0.5)
        return marked | self.contested(scores) if self.reviews_contested else marked

    def _reached(self, scores: Tensor) -> Tensor:
        return (scores >= torch.tensor(self.claims, dtype=scores.dtype)).to(scores.dtype)


@dataclass(frozen=True)
class Goals:
    """What the user asks of the model."""

    recall: dict[str, float] = field(default_factory=dict)  # by class
    accuracy: float | None = None  # of the answers that are not marked for review


@dataclass
class ThresholdFit:
    """The thresholds for some goals. A recall's key is its class, and the accuracy's is ""."""

    goals: Goals
    thresholds: Thresholds | None = None
    missing: dict[str, int] = field(default_factory=dict)  # how many more labels each goal needs
    random: dict[str, int] = field(default_factory=dict)  # how many random labels each one has
    not_random: set[str] = field(default_factory=set)  # the goals that rest on chosen labels

    def evidence(self, held: HeldOut, name: str, among: np.ndarray, share: float) -> np.ndarray:
        """Which of these labels set a goal's threshold. It notes what they lack."""
        used = held.enough(among, needed := labels_needed(share))
        self.random[name] = int((among & held.is_random).sum())
        if used.sum() < needed:
            self.missing[name] = needed - int(used.sum())
        elif not held.is_random[used].all():
            self.not_random.add(name)
        return used
