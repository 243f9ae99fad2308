"""The training steps of CLDA and of the methods that it is compared with."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pipeline.clda.centroids import RunningCentroids, class_means, memberships
from pipeline.clda.losses import cluster_loss, entropy, instance_loss, reverse_gradient
from pipeline.core.settings import Clda, Recipe
from pipeline.datasets.roles import Labeled, Split
from pipeline.networks.augment import drop_features, strong_view, weak_view
from pipeline.networks.classifiers import Classifier
from pipeline.networks.devices import Feed, send
from pipeline.networks.training import Runtime, Task, Terms

DROPPED_FEATURES = {"weak": 0.1, "strong": 0.5}


@dataclass(frozen=True)
class FewShot:
    """All that training may see. `inputs` are images, or a frozen backbone's features."""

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
        settings: Clda,
        seed: int,
        runtime: Runtime,
    ) -> None:
        super().__init__(seed, runtime)
        self.classifier, self.data, self.recipe, self.settings = classifier, data, recipe, settings
        self.known = data.source.join(data.shots)
        self.feed = Feed(data.inputs, np.r_[self.known.rows, data.unlabeled], runtime.device)
        self.views = {"weak": runtime.fused(weak_view), "strong": runtime.fused(strong_view)}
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


class EntropyMinimisation(SourcePlusTarget):
    """`ent` (Grandvalet and Bengio, NeurIPS 2004)."""

    def unlabeled_term(self, features: Tensor) -> tuple[Tensor, Tensor]:
        logits = self.classifier.head(features)
        return entropy(logits), logits

    def forward(self, step: int) -> Terms:
        views, labels = self.labeled_batch(step)
        features = self.classifier.features(torch.cat([views, self.unlabeled_view("weak", step)]))
        supervised = F.cross_entropy(self.classifier.head(features[: len(labels)]), labels)
        term, logits = self.unlabeled_term(features[len(labels) :])
        loss = supervised + self.settings.entropy_weight * term
        return {"loss": loss, "supervised": supervised, "classes_covered": self.covered(logits)}


class MinimaxEntropy(EntropyMinimisation):
    """`mme`: the head raises the entropy and the encoder lowers it (Saito et al., ICCV 2019)."""

    def unlabeled_term(self, features: Tensor) -> tuple[Tensor, Tensor]:
        logits = self.classifier.head(reverse_gradient(features))
        return -entropy(logits), logits


class ContrastiveAdaptation(SourcePlusTarget):
    """`clda`: L_sup + α L_clu + β L_ins."""

    def prepare(self) -> None:
        self.source_centroids = RunningCentroids(self.data.classes, self.settings.rho)

    def forward(self, step: int) -> Terms:
        settings = self.settings
        views, labels = self.labeled_batch(step)
        batch = [views, self.unlabeled_view("weak", step), self.unlabeled_view("strong", step)]
        known, original, strong = self.classifier(torch.cat(batch)).split([len(b) for b in batch])
        source = slice(self.recipe.adapt.batch_size)
        source_centroids = self.source_centroids(known[source], labels[source])
        target_centroids, present = class_means(original, original.argmax(1))
        taking_part = present & self.source_centroids.seen

        supervised = F.cross_entropy(known, labels)
        clusters = cluster_loss(
            target_centroids, source_centroids, taking_part, settings.similarity, settings.tau
        )
        instances = instance_loss(strong, original, settings.similarity, settings.tau)
        return {
            "loss": supervised + settings.alpha * clusters + settings.beta * instances,
            "supervised": supervised,
            "clusters": clusters,
            "instances": instances,
            "classes_covered": present.sum(),
        }
