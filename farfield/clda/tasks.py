"""The training step on the labels alone, to which each few-shot network adds its own terms."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from farfield.clda.centroids import memberships
from farfield.core.settings import Recipe
from farfield.datasets.roles import Labeled, Split
from farfield.networks.augment import drop_features, strong_view, weak_view
from farfield.networks.classifiers import Classifier
from farfield.networks.devices import Feed, send
from farfield.networks.last_blocks import are_tokens, cropped_view, kept_view
from farfield.networks.training import Runtime, Task, Terms

DROPPED_FEATURES = {"weak": 0.1, "strong": 0.5}


@dataclass(frozen=True)
class FewShot:
    """A network's training data, as rows of `inputs`: images, kept tokens or features."""

    inputs: np.ndarray
    source: Labeled
    shots: Labeled
    unlabeled: np.ndarray
    classes: int

    @classmethod
    def of(cls, inputs: np.ndarray, split: Split) -> "FewShot":
        unlabeled = split.rows("test", "unlabeled")
        known = split.labeled("source"), split.labeled("labeled")
        return cls(inputs, *known, unlabeled, len(split.classes))


class SourcePlusTarget(Task):
    """`s_plus_t`: cross-entropy on equal numbers of source and labeled target images."""

    def __init__(
        self,
        classifier: Classifier,
        data: FewShot,
        recipe: Recipe,
        settings: Any,
        seed: int,
        runtime: Runtime,
    ) -> None:
        super().__init__(seed, runtime)
        self.classifier, self.data, self.recipe, self.settings = classifier, data, recipe, settings
        self.known = data.source.join(data.shots)
        self.feed = Feed(data.inputs, np.r_[self.known.rows, data.unlabeled], runtime.device)
        self.views = {"weak": runtime.fused(weak_view), "strong": runtime.fused(strong_view)}
        if are_tokens(data.inputs):
            self.views = {"weak": cropped_view, "strong": kept_view}
        self.prepare()

    def prepare(self) -> None:
        """Make the state that a method carries from step to step."""

    def view(self, kind: str, name: str, step: int, positions: np.ndarray) -> Tensor:
        batch, name = self.feed[positions], f"{kind} {name}"
        if batch.ndim == 2:
            return drop_features(
                batch, self.draws(name, step, *batch.shape), DROPPED_FEATURES[kind]
            )
        return self.views[kind](batch, self.draws(name, step, len(batch)), self.recipe.augment)

    def labeled_batch(self, step: int) -> tuple[Tensor, Tensor]:
        """Views and labels: the source's first, then as many of the target's."""
        size, sources = self.recipe.adapt.batch_size, len(self.data.source)
        batch = np.r_[
            self.positions("source", step, sources, size),
            self.positions("shots", step, len(self.data.shots), size) + sources,
        ]
        labels = send(self.known.labels[batch], self.runtime.device)
        return self.view("weak", "labeled", step, batch), labels

    def unlabeled_view(self, kind: str, step: int) -> Tensor:
        count = len(self.data.unlabeled)
        size = min(self.recipe.adapt.unlabeled_batch_size, count)
        batch = self.positions("unlabeled", step, count, size) + len(self.known)
        return self.view(kind, "unlabeled", step, batch)

    def covered(self, logits: Tensor) -> Tensor:
        """How many classes the pseudo-labels cover. A collapse shows here first."""
        return memberships(logits.argmax(1), self.data.classes).amax(0).sum()

    def forward(self, step: int) -> Terms:
        views, labels = self.labeled_batch(step)
        return {"loss": F.cross_entropy(self.classifier(views), labels)}
