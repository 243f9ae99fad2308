"""The protocol for a domain never seen: pretrain without classes, then probe with a few."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from farfield.core.settings import Recipe, Udg
from farfield.datasets.roles import Split
from farfield.experiments.models import model_of
from farfield.features.joined import JoinedHead, ViewedImages, join_views
from farfield.features.pixels import Images
from farfield.models.features import FeatureModel
from farfield.networks.classifiers import probe_classifier
from farfield.networks.embedding import run_network
from farfield.networks.encoders import Encoder
from farfield.udg.evaluation import FineTuning, Learner, Probing, domain_probe, score
from farfield.udg.pretrain import Pretraining, PretrainingMethod, UdgMethod, Unlabeled


@dataclass
class Scored:
    table: pd.DataFrame  # right answers and images, for each evaluation, fraction, domain and class
    model: Callable[[], FeatureModel]  # builds the one fitted at the largest fraction of the labels
    logits: np.ndarray  # the model's, for the test images
    features: np.ndarray | None  # of all images, if the method is probed


def equal_epochs(recipe: Recipe, split: Split, domains: Sequence[str]) -> Recipe:
    """Scale the pretraining steps, so that every setting trains for as many epochs."""
    usable = (~pd.Index(domains).isin(split.part("test")["domain"])).sum() - len(
        split.part("validation")
    )
    steps = math.ceil(recipe.pretrain.steps * len(split.part("unlabeled")) / usable)
    return recipe.but(pretrain=recipe.pretrain.but(steps=steps))


def pretrain_on(
    method: PretrainingMethod, images: Images, domains: Sequence[str], split: Split, tau: float,
    keys: dict[str, Any], name: str,
) -> tuple[Encoder, pd.DataFrame]:  # fmt: skip
    """The trained encoder and its losses. The method sees images and domains, never a class."""
    recipe, seed = equal_epochs(images.recipe, split, domains), keys["seed"]
    start = images.start(seed)
    tokens = images.inputs_for(start) if recipe.trained_blocks else None
    data = Unlabeled(
        images.pixels, split.rows("unlabeled"), split.domain_numbers("unlabeled"), tokens
    )
    run = Pretraining(data, recipe, tau, seed, images.runtime, f"{method.name} {name}")
    encoder, history = method.pretrain(start, run)
    return encoder, pd.DataFrame(history).assign(**keys, method=method.name)


def score_encoder(
    method: UdgMethod, trained: Encoder | None, images: Images, split: Split, settings: Udg,
    keys: dict[str, Any], name: str,
) -> Scored:  # fmt: skip
    """Score the method on the test domains. `trained` is what it pretrained, if anything."""
    seed, device, recipe = keys["seed"], images.runtime.device, images.recipe
    encoder = method.encoder(trained or images.start(seed))
    untouched = images.pretrained and encoder is images.start(seed)
    learnable = any(True for _ in encoder.parameters())
    learners: dict[str, Learner] = {}
    features = join = None
    if method.probed:
        if not untouched:
            features = run_network(encoder, images.inputs_for(encoder), None, device)
        elif isinstance(images, ViewedImages):
            training = np.unique(split.rows("unlabeled", "labeled"))
            joined, join = join_views(images, training, np.zeros(len(training), bool))
            features = joined.features
        else:
            features = images.features
        unlabeled = Unlabeled(features, split.rows("unlabeled"), split.domain_numbers("unlabeled"))
        rival = method.frozen_probe(unlabeled, seed) if recipe.frozen else None
        probing = Probing(features, split.labeled("validation"), device, rival)
        learners = {"linear": probing.linear, "knn": probing.knn}
    # From this share of the labels on, the method is judged by training its whole network.
    judged_from = (recipe.finetune_from or math.inf) if method.probed else 0
    tuned_from = 0 if settings.finetune else judged_from
    if learnable and tuned_from <= max(settings.fractions):
        inputs, run = images.inputs_for(encoder), f"{method.name} {name}"
        tuning = FineTuning(encoder, inputs, recipe, seed, images.runtime, run)
        learners["finetune"] = tuning
    table = score(learners, split, settings, seed, tuned_from)
    ends_tuned = learnable and judged_from <= max(settings.fractions)
    kind = "features" if untouched and method.probed else "pixels"
    label = images.label(kind) if learnable else "none"
    about = {"line": "udg", "method": method.name, "backbone": label, **keys}
    validation = split.labeled("validation")
    rows = np.r_[validation.rows, split.labeled("test").rows]
    of_network = partial(FeatureModel.of_network, preprocessor=images.preprocessor)
    if ends_tuned or features is None:
        logits, about["backbone"] = tuning.latest.scores(images, rows), images.label("pixels")
        model = partial(of_network, tuning.latest, split.classes, about)
    else:
        logits = probing.latest.logits(features[rows])
        if join:
            head = JoinedHead(join, probe_classifier(None, probing.latest))
            model = partial(model_of, images, head, split.classes, about)
        else:
            network = probe_classifier(encoder, probing.latest)
            model = partial(of_network, network, split.classes, about)
    if features is not None:
        table["domain_probe"] = domain_probe(features, unlabeled.rows, unlabeled.domains, seed)
    validated, logits = np.split(logits, [len(validation)])
    if len(validation):
        table["validation_accuracy"] = 100 * (validated.argmax(1) == validation.labels).mean()
    return Scored(table.assign(**keys, method=method.name, backbone=label), model, logits, features)
