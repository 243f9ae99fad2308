"""Scoring an encoder on the test domains, with a fraction of the labels."""

import copy
from collections.abc import Callable, Iterator, Mapping

import numpy as np
import pandas as pd
import torch

from pipeline.core.files import fingerprint
from pipeline.core.seeding import random_stream
from pipeline.core.settings import Recipe, Udg
from pipeline.datasets.roles import Labeled, Split
from pipeline.datasets.udg_splits import draw_fraction
from pipeline.networks.classifiers import train_classifier
from pipeline.networks.embedding import embed
from pipeline.networks.encoders import Encoder
from pipeline.networks.probe import LinearProbe, fit_probe, nearest_neighbours
from pipeline.networks.training import Runtime

# From labeled rows, and the rows to be classified, to their classes. It never gets their labels.
Learner = Callable[[Labeled, np.ndarray], np.ndarray]


def label_draws(split: Split, settings: Udg, seed: int) -> Iterator[tuple[float, int, Labeled]]:
    """Percentage, draw and labeled rows. All methods get the same draws."""
    labeled = split.labeled("labeled")
    for percent in sorted(settings.fractions):
        for draw in range(settings.draws if percent < 100 else 1):
            rng = random_stream("labels", seed, float(percent), draw)
            yield percent, draw, labeled.pick(draw_fraction(labeled.labels, percent, rng))


class Probing:
    """Learners on fixed features. `latest` is the probe that was fitted last."""

    latest: LinearProbe

    def __init__(self, features: np.ndarray, validation: Labeled, device: torch.device) -> None:
        self.features, self.validation, self.device = features, validation, device

    def linear(self, train: Labeled, rows: np.ndarray) -> np.ndarray:
        self.latest = fit_probe(self.features, train, self.validation, self.device)
        return self.latest.logits(self.features[rows]).argmax(1)

    def knn(self, train: Labeled, rows: np.ndarray) -> np.ndarray:
        return nearest_neighbours(self.features, train, rows, self.device)


def fine_tuner(
    encoder: Encoder, images: np.ndarray, recipe: Recipe, seed: int, runtime: Runtime, name: str
) -> Learner:
    """Trains a copy of the whole encoder. On an untrained encoder this is `erm`."""

    def learn(train: Labeled, rows: np.ndarray) -> np.ndarray:
        run = f"{name} {len(train)} labels #{fingerprint(train.rows)[:6]}"
        classifier = train_classifier(
            copy.deepcopy(encoder),
            images,
            train,
            recipe.augment,
            recipe.supervised,
            seed,
            runtime,
            run,
        )
        return embed(classifier, images, rows, runtime.device).argmax(1)

    return learn


def score(learners: Mapping[str, Learner], split: Split, settings: Udg, seed: int) -> pd.DataFrame:
    """Right answers and images, for each evaluation, fraction, draw, test domain and class."""
    test = split.labeled("test")
    cells = split.part("test")[["domain", "class"]].rename(columns={"domain": "test_domain"})
    tables = []
    for percent, draw, train in label_draws(split, settings, seed):
        for evaluation, learner in learners.items():
            if evaluation == "finetune" and draw >= settings.finetune_draws:
                continue
            right = learner(train, test.rows) == test.labels
            counts = cells.assign(right=right, images=1).groupby(["test_domain", "class"]).sum()
            run = {
                "evaluation": evaluation,
                "fraction": percent,
                "draw": draw,
                "labels": len(train),
            }
            tables.append(counts.reset_index().assign(**run, chance=100 / len(split.classes)))
    return pd.concat(tables, ignore_index=True)
