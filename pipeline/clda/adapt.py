"""Training a classifier for the target domain with one of the few-shot methods."""

import copy
from dataclasses import replace
from typing import Any

from torch import nn

from pipeline.clda.self_training import SelfTraining
from pipeline.clda.tasks import (
    ContrastiveAdaptation,
    EntropyMinimisation,
    FewShot,
    MinimaxEntropy,
    SourcePlusTarget,
)
from pipeline.core.settings import Clda, Recipe
from pipeline.networks.checkpoints import History
from pipeline.networks.classifiers import Classifier
from pipeline.networks.encoders import Encoder, seeded
from pipeline.networks.training import Runtime, train

# Each method's step, and the settings that its name fixes.
METHODS: dict[str, tuple[type[SourcePlusTarget], dict[str, Any]]] = {
    "s_plus_t": (SourcePlusTarget, {}),
    "ent": (EntropyMinimisation, {}),
    "mme": (MinimaxEntropy, {}),
    "clda": (ContrastiveAdaptation, {}),
    "clda_cosine": (ContrastiveAdaptation, {"similarity": "cosine"}),
    "clda_softmax": (ContrastiveAdaptation, {"similarity": "softmax"}),
    "clda_clusters": (ContrastiveAdaptation, {"beta": 0}),
    "clda_instances": (ContrastiveAdaptation, {"alpha": 0}),
    "farfield": (SelfTraining, {}),
}


def make_task(
    method: str,
    start: Encoder | None,
    data: FewShot,
    recipe: Recipe,
    settings: Clda,
    seed: int,
    runtime: Runtime,
) -> SourcePlusTarget:
    with seeded("head", seed):
        if start is None:
            # The unlabeled terms need something below the head to move; it starts as the identity.
            width = data.inputs.shape[1]
            neck = nn.Linear(width, width)
            nn.init.eye_(neck.weight)
            classifier = Classifier(neck, width, data.classes, cosine=True)
        else:
            encoder = copy.deepcopy(start)
            # Pretrained weights expect colours.
            if method == "farfield" and settings.farfield.edges and not start.architecture.pretrained:
                architecture = replace(start.architecture, edges=True, colour=settings.farfield.colour)
                encoder = Encoder(architecture, encoder.backbone)
            classifier = Classifier(encoder, encoder.width, data.classes, cosine=True)
    task, fixed = METHODS[method]
    return task(classifier, data, recipe, settings.but(**fixed), seed, runtime)


def adapt(
    method: str,
    start: Encoder | None,
    data: FewShot,
    recipe: Recipe,
    settings: Clda,
    seed: int,
    runtime: Runtime,
    name: str = "adapting",
) -> tuple[Classifier, History]:
    """The last step's classifier: none is picked. `start` is None if the inputs are features."""
    task = make_task(method, start, data, recipe, settings, seed, runtime)
    history = train(task, recipe.adapt, name)
    return task.classifier, history
