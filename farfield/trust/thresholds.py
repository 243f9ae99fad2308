"""Thresholds on scores that meet a goal on average, by conformal prediction."""

import math
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

NEVER = 2.0  # a threshold that no score reaches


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


def review_threshold(scores: np.ndarray, right: np.ndarray, accuracy: float) -> float:
    """The lowest score from which answers are right with a chance of at least `accuracy`.

    As in conformal selection (Jin and Candès, JMLR 2023), the next answer counts as wrong.
    """
    order = np.argsort(-scores, kind="stable")
    ranked, wrong = scores[order], np.cumsum(~right[order])
    safe = (wrong + 1) / (np.arange(len(order)) + 2) <= 1 - accuracy + 1e-9
    safe[:-1] &= ranked[:-1] > ranked[1:]  # Equal scores pass or fail together.
    if not safe.any():
        return NEVER
    return 0.0 if safe[-1] else float(ranked[np.flatnonzero(safe)[-1]])


@dataclass(frozen=True)
class Thresholds:
    claims: list[float]  # for each class, the score from which it is given; NEVER for most
    review: float | None = None  # an answer with a lower score is marked for review

    def choose(self, scores: Tensor) -> Tensor:
        """Each sample's class: the highest that reaches its threshold, or else the highest."""
        reached = scores >= torch.tensor(self.claims, dtype=scores.dtype)
        return (scores + reached.to(scores.dtype)).argmax(1)

    def to_review(self, scores: Tensor, chosen: Tensor, unfamiliar: Tensor) -> Tensor:
        return (scores.gather(1, chosen[:, None])[:, 0] < (self.review or 0)) | (unfamiliar > 0.5)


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
    not_random: set[str] = field(default_factory=set)  # the goals that rest on chosen labels
