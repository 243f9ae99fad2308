"""An encoder with a head, and plain supervised training for it."""

import copy
import math
from dataclasses import asdict
from typing import Any

import numpy as np
import torch.nn.functional as F
from torch import Tensor, nn

from farfield.core.errors import FarfieldError
from farfield.core.linear import LinearProbe
from farfield.core.settings import Augmentation, Schedule
from farfield.core.storage import Arrays, under_prefix, with_prefix
from farfield.datasets.roles import Labeled
from farfield.networks.augment import contrastive_view
from farfield.networks.devices import Feed, send
from farfield.networks.embedding import run_network
from farfield.networks.encoders import (
    Encoder,
    load_weights,
    restore_encoder,
    seeded,
    stored_weights,
    weights_of,
)
from farfield.networks.last_blocks import any_view, are_tokens
from farfield.networks.training import Runtime, Task, Terms, train

COSINE_TEMPERATURE = 0.05


class Classifier(nn.Module):
    """Logits in float32. Without an encoder its inputs are a frozen backbone's features.

    A cosine head sees features of unit length, divided by a temperature.
    """

    def __init__(
        self, encoder: Encoder | None, width: int, classes: int, cosine: bool = False,
        bias: bool = True, neck: bool = False,
    ) -> None:  # fmt: skip
        super().__init__()
        self.encoder, self.cosine = encoder, cosine
        self.neck = nn.Linear(width, width) if neck else None
        self.head = nn.Linear(width, classes, bias)
        if self.neck:
            nn.init.eye_(self.neck.weight)

    def features(self, inputs: Tensor) -> Tensor:
        features = self.encoder(inputs) if self.encoder else inputs.float()
        features = self.neck(features) if self.neck else features
        return F.normalize(features) / COSINE_TEMPERATURE if self.cosine else features

    def with_encoder(self, encoder: Encoder | None) -> "Classifier":
        """The same head, with shared weights, on another encoder or on none."""
        twin = copy.copy(self)
        twin._modules = dict(self._modules)
        twin.encoder = encoder
        return twin

    def forward(self, inputs: Tensor) -> Tensor:
        return self.head(self.features(inputs))

    def scores(self, samples: Any, rows: np.ndarray) -> np.ndarray:
        """The logits of these rows of a representation."""
        inputs = samples.inputs_for(self.encoder) if self.encoder else samples.features
        return run_network(self, inputs, rows, (samples.runtime or Runtime()).device)


def probe_classifier(encoder: Encoder | None, probe: LinearProbe) -> Classifier:
    classes, width = probe.weight.shape
    classifier = Classifier(encoder, width, classes, cosine=True)
    load_weights(classifier.head, {"weight": probe.weight * COSINE_TEMPERATURE, "bias": probe.bias})
    return classifier


def pack_classifier(classifier: Classifier) -> tuple[Arrays, dict[str, Any]]:
    """The arrays and the description from which `restore_classifier` rebuilds it."""
    arrays = {k: v for k, v in weights_of(classifier).items() if not k.startswith("encoder.")}
    if classifier.encoder:
        arrays |= with_prefix("encoder", stored_weights(classifier.encoder))
    architecture = asdict(classifier.encoder.architecture) if classifier.encoder else None
    return arrays, {"architecture": architecture, "cosine": classifier.cosine}


def restore_classifier(arrays: Arrays, description: dict[str, Any]) -> Classifier:
    architecture, (classes, width) = description["architecture"], arrays["head.weight"].shape
    parts = "head.bias" in arrays, "neck.weight" in arrays
    classifier = Classifier(None, width, classes, description["cosine"], *parts)
    load_weights(classifier, {k: v for k, v in arrays.items() if not k.startswith("encoder.")})
    if architecture:
        classifier.encoder = restore_encoder(under_prefix("encoder", arrays), architecture)
        if classifier.encoder.width != width:
            raise FarfieldError("its head does not fit its backbone")
    return classifier


class Supervised(Task):
    def __init__(
        self,
        classifier: Classifier,
        images: np.ndarray,
        labeled: Labeled,
        augmentation: Augmentation,
        batch_size: int,
        seed: int,
        runtime: Runtime,
    ) -> None:
        super().__init__(seed, runtime)
        self.classifier, self.labels = classifier, labeled.labels
        self.feed = Feed(images, labeled.rows, runtime.device)
        self.augmentation, self.batch_size = augmentation, batch_size
        self.view = any_view if are_tokens(images) else runtime.fused(contrastive_view)

    def forward(self, step: int) -> Terms:
        batch = self.positions("labeled", step, len(self.feed), self.batch_size)
        views = self.view(self.feed[batch], self.draws("view", step, len(batch)), self.augmentation)
        labels = send(self.labels[batch], self.runtime.device)
        return {"loss": F.cross_entropy(self.classifier(views), labels)}


def train_classifier(
    encoder: Encoder,
    images: np.ndarray,
    labeled: Labeled,
    augmentation: Augmentation,
    schedule: Schedule,
    seed: int,
    runtime: Runtime,
    name: str,
) -> Classifier:
    """Train the encoder in place under a new linear head. Few labels get fewer steps."""
    with seeded("head", seed):
        classifier = Classifier(encoder, encoder.width, int(labeled.labels.max()) + 1)
    hundred_epochs = math.ceil(100 * len(labeled) / schedule.batch_size)
    schedule = schedule.but(steps=min(schedule.steps, hundred_epochs))
    task = Supervised(classifier, images, labeled, augmentation, schedule.batch_size, seed, runtime)
    train(task, schedule, name)
    return classifier
