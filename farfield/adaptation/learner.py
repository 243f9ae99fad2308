"""A learner holds the slow part of adapting, so that each fit on new labels is quick."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from farfield.adaptation.domains import Domains
from farfield.adaptation.fitting import ON_FEATURES, Fitted, fit_model, named_method
from farfield.adaptation.labels import (
    CHECK,
    Label,
    Labels,
    folder_labels,
    in_known_spelling,
)
from farfield.adaptation.result import Adaptation
from farfield.adaptation.suggesting import random_labels
from farfield.adaptation.wishes import Wishes
from farfield.core.errors import FarfieldError
from farfield.core.lazy import Lazy
from farfield.datasets.manifest import sorted_names
from farfield.datasets.training_set import Head, KnownScores, TrainingSet
from farfield.features.choosing import Backbone, Weights, backbone_name, featurizer_for
from farfield.features.featurizer import MAIN, Featurizer, GivenFeatures
from farfield.features.representations import Features
from farfield.methods.bases.few_shot import FewShotMethod
from farfield.models.features import FeatureModel
from farfield.networks.devices import choose_device
from farfield.networks.training import Runtime

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Described:
    """The samples' views. An unreadable sample has zeros, so that all keep their numbers."""

    featurizer: Featurizer
    samples: Features
    rows: np.ndarray  # the readable samples' numbers: the source's, and then the target's


class Learner:
    """The domains' views are computed in the first `fit`, and then kept."""

    def __init__(
        self, domains: Domains, method: str | FewShotMethod = "auto", backbone: Backbone = None,
        seed: int = 0, wishes: Wishes | None = None, *, skip_unreadable: bool = False,
        device: str = "auto", weights: Weights = None,
    ) -> None:  # fmt: skip
        self.domains, self.method, self.wishes = domains, named_method(method), wishes or Wishes()
        self.backbone, self.seed, self.skip_unreadable = backbone, seed, skip_unreadable
        self.runtime, self.weights = Runtime(choose_device(device)), weights
        self.in_folders = folder_labels(domains.target, domains.classes)
        self._unlabeled: TrainingSet | None = None  # holds the work that needs no target label
        if not self.method.reads_views and not len(domains.source):
            raise FarfieldError(f"{self.method.name} needs a source: without one, use auto")
        if not self.method.reads_views and (self.wishes.shares or domains.teacher):
            log.warning(
                "%s uses neither class shares nor a teacher: only auto does", self.method.name
            )

    def fit(self, labels: Mapping[int, Label], new_classes: Iterable[str] = ()) -> Adaptation:
        """A model from these labels, and from the target's class folders where there is none."""
        named = {row: label for row, label in labels.items() if label.name}
        spelled = in_known_spelling(self.in_folders | named, self.domains.classes, new_classes)
        data, groups = self.training_set(spelled), self._groups(spelled)
        fit = partial(
            fit_model, self.method, domains=self.domains, wishes=self.wishes, groups=groups
        )
        fitted = fit(data, self.described.featurizer)
        if len(data.samples.views) > 1:
            fitted.model.plain = Lazy(partial(_on_main_view, fit, data))
        result = Adaptation(fitted, self.domains, spelled, set(named))
        fitted.model.about = {
            "line": "deploy",
            "method": self.method.name,
            "backbone": None
            if self.domains.target.are_features
            else backbone_name(self.domains.kind, self.backbone),
            "calibrated": result.calibrated,
            "seed": self.seed,
        }
        return result

    @cached_property
    def described(self) -> Described:
        domains, inputs, device = self.domains, self.domains.everything, self.runtime.device
        is_target = np.arange(len(inputs)) < len(domains.target)
        featurizer = featurizer_for(
            inputs, domains.kind, self.backbone, self.method.reads_views, self.weights
        )
        featurizer = featurizer.fitted(inputs, is_target, device, self.seed)
        views, causes = featurizer.read(inputs, device)
        readable = ~np.isin(np.arange(len(inputs)), list(causes))
        if causes:
            message = inputs.name_unreadable(causes)
            if set(is_target[readable]) != set(is_target):
                raise FarfieldError(message)
            if not self.skip_unreadable:
                raise FarfieldError(f"{message}. Mend them, or pass --skip-unreadable")
            log.warning("left out, since %s", message)
            views = {name: _spread_out(view, readable) for name, view in views.items()}
        samples = Features(views[MAIN], True, ON_FEATURES, self.runtime, views, featurizer.weights)
        rows = [np.flatnonzero(readable & domain) for domain in (~is_target, is_target)]
        return Described(featurizer, samples, np.concatenate(rows))

    def classes_of(self, labels: Labels) -> list[str]:
        """The classes of a model from these labels. Labels that can't give one are refused."""
        training = [label.name for label in labels.values() if label.purpose != CHECK]
        classes = sorted_names([*self.domains.classes, *training])
        if len(classes) < 2:
            only = (
                f"there is only {classes[0]!r}" if classes else "give a source, classes or labels"
            )
            raise FarfieldError(f"two or more classes are needed, and {only}")
        self.wishes.share_of_each(classes, self.domains.source.classes)
        self.wishes.recall_of(classes)
        return classes

    def training_set(self, labels: Labels) -> TrainingSet:
        # A mistyped wish is refused before the views are computed.
        domains, classes = self.domains, self.classes_of(labels)
        training = {row: label.name for row, label in labels.items() if label.purpose != CHECK}
        shares = self.wishes.share_of_each(classes, domains.source.classes)
        names = np.array([""] * len(domains.target) + domains.source.classes, object)
        names[list(training)] = list(training.values())
        rows, is_target = self.described.rows, self.described.rows < len(domains.target)
        if not self.method.reads_views:  # These methods know only the classes that have labels.
            classes, shares = sorted_names(names[rows]), None
        numbers = pd.Index(classes).get_indexer(pd.Index(names[rows]))  # -1 for no class
        if self._unlabeled is None or self._unlabeled.classes != classes:
            self._unlabeled = TrainingSet(
                self.described.samples, classes, rows, np.where(is_target, -1, numbers), is_target,
                seed=self.seed, shares=shares, prelearned=Lazy(partial(self._prelearned, classes)),
            )  # fmt: skip
        data = self._unlabeled.relabeled(numbers)
        purposes = np.array(
            [labels[row].purpose if row in labels else "" for row in rows[is_target]]
        )
        data.is_random = np.zeros(len(rows), bool)
        data.is_random[is_target] = random_labels(purposes, self.seed)
        return data

    def _prelearned(self, classes: list[str]) -> list[Head]:
        texts = [self.domains.descriptions.get(name) or name for name in classes]
        by_name = self.described.featurizer.name_classifier(texts)
        heads: list[Head] = [by_name] if by_name else []
        if teacher := self.domains.teacher:
            of_source = np.full((len(self.domains.source), len(classes)), np.nan)
            heads.insert(0, KnownScores(np.r_[teacher.of_classes(classes), of_source]))
        return heads

    def _groups(self, labels: Labels) -> dict[int, str]:
        """The labeled rows that must be held out together: a group's, or else copies."""
        return {row: label.group or self.domains.target.keys[row] for row, label in labels.items()}


def _on_main_view(fit: "partial[Fitted]", data: TrainingSet) -> FeatureModel:
    """The model for inputs that are `farfield.embed`'s features."""
    features = data.samples.features
    plain = replace(data, samples=Features(features))
    # The names' view is not at hand then. With no source, the model imitates their scores.
    plain.prelearned = lambda: [
        KnownScores(head.scores(data.samples, np.arange(len(features))))
        for head in data.prelearned()
        if isinstance(head, KnownScores) or data.is_target.all()
    ]
    return fit(plain, GivenFeatures(features.shape[1])).model


def _spread_out(view: np.ndarray, readable: np.ndarray) -> np.ndarray:
    whole = np.zeros((len(readable), view.shape[1]), view.dtype)
    whole[readable] = view
    return whole
