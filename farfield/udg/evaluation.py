"""Scoring an encoder on the test domains, with a fraction of the labels."""

import copy
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import torch

from farfield.core.files import fingerprint
from farfield.core.linear import LinearProbe
from farfield.core.seeding import random_stream
from farfield.core.settings import Recipe, Udg
from farfield.datasets.roles import Labeled, Split
from farfield.datasets.udg_splits import draw_fraction
from farfield.networks.classifiers import Classifier, train_classifier
from farfield.networks.embedding import run_network
from farfield.networks.encoders import Encoder
from farfield.networks.knn import nearest_neighbours
from farfield.networks.training import Runtime
from farfield.shallow.neighbours import at_most_each
from farfield.shallow.probe import fit_probe

# learner(train, rows) fits on `train`, and returns the predicted class of each of `rows`.
Learner = Callable[[Labeled, np.ndarray], np.ndarray]
Rival = Callable[[Labeled], LinearProbe]  # another way to fit a probe on those labels


def label_draws(split: Split, settings: Udg, seed: int) -> Iterator[tuple[float, int, Labeled]]:
    """Yield each label fraction, draw number and drawn samples. All methods get the same ones."""
    labeled = split.labeled("labeled")
    for percent in sorted(settings.fractions):
        for draw in range(settings.draws if percent < 100 else 1):
            rng = random_stream("labels", seed, float(percent), draw)
            yield percent, draw, labeled.pick(draw_fraction(labeled.labels, percent, rng))


class Probing:
    """Learners on fixed features. `latest` is the probe that was fitted last."""

    latest: LinearProbe

    def __init__(
        self, features: np.ndarray, validation: Labeled, device: torch.device,
        rival: Rival | None = None,
    ) -> None:  # fmt: skip
        self.features, self.validation, self.device = features, validation, device
        self.rival = rival

    def linear(self, train: Labeled, rows: np.ndarray) -> np.ndarray:
        self.latest = fit_probe(self.features, train, self.validation)
        if self.rival:  # It is taken unless the validation images speak against it.
            self.latest = max(self.rival(train), self.latest, key=self._right_in_validation)
        return self.latest.logits(self.features[rows]).argmax(1)

    def _right_in_validation(self, probe: LinearProbe) -> int:
        said = probe.logits(self.features[self.validation.rows]).argmax(1)
        return int((said == self.validation.labels).sum())

    def knn(self, train: Labeled, rows: np.ndarray) -> np.ndarray:
        return nearest_neighbours(self.features, train, rows, self.device)


@dataclass
class FineTuning:
    """A learner that trains a copy of the whole encoder. `latest` is the one trained last."""

    encoder: Encoder
    images: np.ndarray
    recipe: Recipe
    seed: int
    runtime: Runtime
    name: str
    latest: Classifier = field(init=False)

    def __call__(self, train: Labeled, rows: np.ndarray) -> np.ndarray:
        run = f"{self.name} {len(train)} labels #{fingerprint(train.rows)[:6]}"
        self.latest = train_classifier(
            copy.deepcopy(self.encoder), self.images, train, self.recipe.augment,
            self.recipe.supervised, self.seed, self.runtime, run,
        )  # fmt: skip
        return run_network(self.latest, self.images, rows, self.runtime.device).argmax(1)


def score(
    learners: Mapping[str, Learner], split: Split, settings: Udg, seed: int, tuned_from: float = 0
) -> pd.DataFrame:
    """Count right answers and images by evaluation, fraction, draw, test domain and class.

    Fine-tuning is left out below `tuned_from` percent of the labels.
    """
    test = split.labeled("test")
    cells = split.part("test")[["domain", "class"]].rename(columns={"domain": "test_domain"})
    tables = []
    for percent, draw, train in label_draws(split, settings, seed):
        for evaluation, learner in learners.items():
            if evaluation == "finetune" and (
                draw >= settings.finetune_draws or percent < tuned_from
            ):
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


def domain_probe(features: np.ndarray, rows: np.ndarray, domains: np.ndarray, seed: int) -> float:
    """How well a linear probe reads the domain from these rows' features, in percent.

    It is fitted on up to 50 images of each domain, and scored on as many others.
    """
    each = min(50, np.bincount(domains).min() // 2)
    if not domains.any() or not each:
        return np.nan
    chosen = Labeled(rows, domains).pick(at_most_each(domains, 2 * each, "domain probe", seed))
    order = random_stream("domain probe", seed).permutation(len(chosen))
    order = order[np.argsort(chosen.labels[order], kind="stable")]
    train, test = chosen.pick(order[0::2]), chosen.pick(order[1::2])
    probe = fit_probe(features, train, train.pick(order[:0]))
    return 100 * float((probe.logits(features[test.rows]).argmax(1) == test.labels).mean())
