"""A learner holds the slow part of adapting, so that each fit on new labels is quick."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from farfield.adaptation.fitting import ON_FEATURES, fit_model, named_method
from farfield.adaptation.labels import TRAIN, Label, Labels, folder_labels, in_known_spelling
from farfield.adaptation.result import Adaptation
from farfield.adaptation.sources import open_sources
from farfield.core.errors import FarfieldError
from farfield.datasets.inputs import Inputs, join_inputs, open_inputs
from farfield.datasets.kinds import kind_of
from farfield.datasets.manifest import sorted_names
from farfield.datasets.training_set import TrainingSet
from farfield.features.choosing import DEFAULT_BACKBONES, featurizer_for
from farfield.features.featurizer import MAIN, Featurizer
from farfield.features.representations import Features
from farfield.methods.bases.few_shot import FewShotMethod
from farfield.networks.devices import choose_device
from farfield.networks.training import Runtime

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Described:
    """The samples' views. An unreadable sample has zeros, so that all keep their numbers."""

    featurizer: Featurizer
    samples: Features
    target_rows: np.ndarray  # the readable samples' numbers
    source_rows: np.ndarray


class Learner:
    """An opened source and target. Their views are computed in the first `fit`, and then kept.

    Samples have one numbering: the target's rows, and after them the source's.
    """

    def __init__(
        self, source: Any, target: Any, method: str | FewShotMethod = "auto",
        backbone: str | None = None, seed: int = 0, *, skip_unreadable: bool = False,
        device: str = "auto",
    ) -> None:  # fmt: skip
        self.method, self.runtime = named_method(method), Runtime(choose_device(device))
        self.backbone, self.seed, self.skip_unreadable = backbone, seed, skip_unreadable
        self.kind = kind_of(source)
        self.source = open_sources(source, self.kind)
        self.classes = sorted_names(self.source.classes)
        self.target = open_inputs(target, self.kind, self.classes).with_columns(self.source.columns)
        _check_alike(self.source, self.target)
        self.in_folders = folder_labels(self.target, self.classes)
        self._latest: TrainingSet | None = None

    def fit(self, labels: Mapping[int, Label], new_classes: Iterable[str] = ()) -> Adaptation:
        """A model from these labels, and from the target's class folders where there is none."""
        named = {row: label for row, label in labels.items() if label.name}
        spelled = in_known_spelling(self.in_folders | named, self.classes, new_classes)
        data = self._training_set(spelled)
        fitted = fit_model(self.method, data, self.described.featurizer, self.everything)
        name = None if self.source.are_features else self.backbone or DEFAULT_BACKBONES[self.kind]
        fitted.model.about = {
            "line": "deploy",
            "method": fitted.method,
            "backbone": name and str(name),
            "calibrated": fitted.calibrated,
            "seed": self.seed,
        }
        return Adaptation(fitted, self.source, self.target, spelled, set(named))

    @property
    def everything(self) -> Inputs:
        return join_inputs([self.target, self.source])

    @cached_property
    def described(self) -> Described:
        inputs, device = self.everything, self.runtime.device
        is_target = np.arange(len(inputs)) < len(self.target)
        featurizer = featurizer_for(self.source, self.kind, self.backbone)
        featurizer = featurizer.fitted(inputs, is_target, device, self.seed)
        views, causes = featurizer.read(inputs, device)
        readable = ~np.isin(np.arange(len(inputs)), list(causes))
        if causes:
            message = inputs.name_unreadable(causes)
            if not (readable[is_target].any() and readable[~is_target].any()):
                raise FarfieldError(message)
            if not self.skip_unreadable:
                raise FarfieldError(f"{message}. Mend them, or pass --skip-unreadable")
            log.warning("left out, since %s", message)
            views = {name: _spread_out(view, readable) for name, view in views.items()}
        samples = Features(views[MAIN], recipe=ON_FEATURES, runtime=self.runtime, all_views=views)
        samples.has_motion_words = featurizer.kind == "videos"
        rows = (np.flatnonzero(readable & domain) for domain in (is_target, ~is_target))
        return Described(featurizer, samples, *rows)

    def _training_set(self, labels: Labels) -> TrainingSet:
        described = self.described
        rows = np.r_[described.source_rows, described.target_rows]
        names = np.array([""] * len(self.target) + self.source.classes, object)
        for row, label in labels.items():
            names[row] = label.name if label.purpose == TRAIN else ""
        if len(classes := sorted_names(names[rows])) < 2:
            raise FarfieldError(f"two or more classes are needed, and there is only {classes[0]!r}")
        numbers = pd.Index(classes).get_indexer(pd.Index(names[rows]))  # -1 for no class
        if self._latest is None or self._latest.classes != classes:
            is_target = rows < len(self.target)
            self._latest = TrainingSet(
                described.samples, classes, rows, numbers, is_target, seed=self.seed
            )
        return self._latest.relabeled(numbers)


def _spread_out(view: np.ndarray, readable: np.ndarray) -> np.ndarray:
    whole = np.zeros((len(readable), view.shape[1]), view.dtype)
    whole[readable] = view
    return whole


def _check_alike(source: Inputs, target: Inputs) -> None:
    if not len(target):
        raise FarfieldError("the target is empty")
    first, second = (
        f"{each.items.shape[1]} features" if isinstance(each.items, np.ndarray) else "images"
        for each in (source, target)
    )
    if first != second:
        raise FarfieldError(f"the source has {first}, but the target {second}: they must be alike")
