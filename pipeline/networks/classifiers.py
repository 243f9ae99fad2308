"""An encoder with a head, and plain supervised training for it."""

import math

import numpy as np
import torch.nn.functional as F
from torch import Tensor, nn

from pipeline.core.settings import Augmentation, Schedule
from pipeline.datasets.roles import Labeled
from pipeline.networks.augment import contrastive_view
from pipeline.networks.devices import Feed, mixed_precision, send
from pipeline.networks.encoders import Encoder, seeded
from pipeline.networks.training import Runtime, Task, Terms, train

COSINE_TEMPERATURE = 0.05


class Classifier(nn.Module):
    """Logits in float32. A cosine head sees unit-length features, and divides by a temperature."""

    def __init__(self, encoder: nn.Module, width: int, classes: int, cosine: bool = False) -> None:
        super().__init__()
        self.encoder, self.cosine = encoder, cosine
        self.head = nn.Linear(width, classes, bias=not cosine)

    def features(self, inputs: Tensor) -> Tensor:
        with mixed_precision(inputs.device):
            features = self.encoder(inputs).float()
        return F.normalize(features) / COSINE_TEMPERATURE if self.cosine else features

    def forward(self, inputs: Tensor) -> Tensor:
        return self.head(self.features(inputs))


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
        self.view = runtime.fused(contrastive_view)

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
