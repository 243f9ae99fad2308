"""Training a small network to give a large model's scores and features (Hinton et al., 2015)."""

import logging
import time
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.linear_model import Ridge
from torch import Tensor, nn

from farfield.core.linear import LinearProbe, unit_length
from farfield.core.settings import Augmentation, Schedule
from farfield.networks.augment import contrastive_view
from farfield.networks.classifiers import probe_classifier
from farfield.networks.devices import Feed, send
from farfield.networks.embedding import run_network
from farfield.networks.encoders import Encoder
from farfield.networks.training import Runtime, Task, Terms

log = logging.getLogger(__name__)

SOURCE_SHARE = 0.25  # of each batch, and of the head's evidence
SHARPNESS = 8.0  # turns a ridge regression's outputs, which span 0 to 1, into logits
_PENALTY = 0.3
_FEWEST_STEPS, _MOST_STEPS = 60, 1000
_SMALL_TARGET = 250  # images
_TIMED_STEPS = 5
CHANGES = Augmentation(crop=0.5, rotation=0, flip=True, jitter=0.2, hue=0.02, grey=0)


class ImitationSchedule(Schedule):
    frozen: float = 0.5  # the share of the backbone's layers, from the first, that stay as they are
    feature_weight: float = 4


@dataclass(frozen=True)
class Lessons:
    """What the network should give for each of some images."""

    pixels: np.ndarray  # uint8 (images, size, size, 3)
    scores: np.ndarray  # (images, classes); a label is a score of 1
    features: np.ndarray  # of unit length
    is_target: np.ndarray
    are_tags: bool = False  # `scores` then holds each tag's log-odds, divided by SHARPNESS


def schedule_for(lessons: Lessons) -> ImitationSchedule:
    """Twelve passes over a small target. Four times the images of a large one double the steps."""
    count = int(lessons.is_target.sum())
    steps = round(np.clip(min(count, (_SMALL_TARGET * count) ** 0.5), _FEWEST_STEPS, _MOST_STEPS))
    return ImitationSchedule(steps=steps, batch_size=16, learning_rate=3e-4, weight_decay=0.01)


def ridge_head(features: np.ndarray, wanted: np.ndarray, is_target: np.ndarray) -> LinearProbe:
    """The least-squares map from features of unit length. The source has at most its share."""
    source, target = (~is_target).sum(), is_target.sum()
    weight = min(1, SOURCE_SHARE / (1 - SOURCE_SHARE) * target / max(1, source))
    weights = np.where(is_target, 1, weight)
    fitted = Ridge(_PENALTY).fit(unit_length(features).astype(float), wanted, weights)
    return LinearProbe(fitted.coef_.astype("f4"), fitted.intercept_.astype("f4"))


def _tag_loss(logits: Tensor, wanted: Tensor) -> Tensor:
    chances = (SHARPNESS * wanted).sigmoid()
    return F.binary_cross_entropy_with_logits(logits, chances, reduction="sum") / len(logits)


class Imitation(Task):
    """Cross-entropy to the scores, plus the cosine distance to the features.

    Both outputs start from a ridge regression, so that no random layer disturbs the backbone.
    """

    def __init__(
        self,
        encoder: Encoder,
        lessons: Lessons,
        schedule: ImitationSchedule,
        seed: int,
        runtime: Runtime,
    ) -> None:
        super().__init__(seed, runtime)
        self.lessons, self.schedule, rows = lessons, schedule, np.arange(len(lessons.pixels))
        self.feed = Feed(lessons.pixels, rows, runtime.device)
        is_target = lessons.is_target
        self.source, self.target = np.flatnonzero(~is_target), np.flatnonzero(is_target)
        self.wanted = np.hstack([lessons.scores, lessons.features]).astype(np.float32)
        start = run_network(encoder, lessons.pixels, rows, runtime.device)
        self.network = probe_classifier(encoder, ridge_head(start, self.wanted, is_target))
        weights = list(encoder.parameters())
        for each in weights[: int(schedule.frozen * len(weights))]:
            each.requires_grad_(False)
        self._starts: list[float] = []  # of this run's first steps

    def _state_time(self, step: int) -> None:
        """The first step is not timed, since it sets the network up."""
        if len(self._starts) <= _TIMED_STEPS:
            self._starts.append(time.monotonic())
            if len(self._starts) > _TIMED_STEPS:
                seconds = np.diff(self._starts[1:]).mean() * (self.schedule.steps - step)
                log.info("Training takes about %d min.", max(1, round(seconds / 60)))

    def train(self, mode: bool = True) -> Self:
        """Batches are small, so BatchNorm keeps its statistics."""
        super().train(mode)
        for module in self.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.eval()
        return self

    def batch(self, step: int) -> np.ndarray:
        size = self.schedule.batch_size
        of_source = round(SOURCE_SHARE * size) if len(self.source) else 0
        parts = ("source", self.source, of_source), ("target", self.target, size - of_source)
        return np.concatenate(
            [own[self.positions(name, step, len(own), n)] for name, own, n in parts if n]
        )

    def view(self, step: int, batch: np.ndarray) -> Tensor:
        return contrastive_view(self.feed[batch], self.draws("view", step, len(batch)), CHANGES)

    def losses(self, step: int, batch: np.ndarray, outputs: Tensor) -> Terms:
        classes, wanted = self.lessons.scores.shape[1], send(self.wanted[batch], outputs.device)
        loss_of = _tag_loss if self.lessons.are_tags else F.cross_entropy
        scores = loss_of(SHARPNESS * outputs[:, :classes], wanted[:, :classes])
        features = 1 - torch.cosine_similarity(outputs[:, classes:], wanted[:, classes:]).mean()
        loss = scores + self.schedule.feature_weight * features
        return {"loss": loss, "scores": scores, "features": features}

    def forward(self, step: int) -> Terms:
        self._state_time(step)
        batch = self.batch(step)
        return self.losses(step, batch, self.network(self.view(step, batch)))
