"""Fitting one few-shot method on all that the user has, and making a model of it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch

from farfield.adaptation.config import AdaptConfig
from farfield.adaptation.domains import Domains
from farfield.adaptation.draw import Draw
from farfield.adaptation.tuning import MOST_FOR_TUNING, Tuning, runtime_of
from farfield.core.errors import FarfieldError
from farfield.core.methods import KERNEL, find_method, method_files
from farfield.core.settings import AdaptationSchedule, Recipe
from farfield.datasets.training_set import UNLABELED, Head, TrainingSet
from farfield.features.featurizer import Featurizer
from farfield.methods.auto import ViewRegression
from farfield.methods.bases.few_shot import FewShotMethod, fit_head, input_kind
from farfield.models.features import FeatureModel
from farfield.shallow.neighbours import at_most, at_most_each
from farfield.tasks.base import Task
from farfield.trust.accuracy import Accuracy
from farfield.trust.calibration import HeldOut, held_out_logits
from farfield.trust.drift import Reference
from farfield.trust.familiarity import Familiarity
from farfield.trust.thresholds import Goals, ThresholdFit

ON_FEATURES = Recipe(
    adapt=AdaptationSchedule(
        steps=400, batch_size=24, unlabeled_batch_size=96, learning_rate=0.001, weight_decay=0.01
    )
)
_MOST_FOR_KERNELS = 2000, 4000  # source and unlabeled target samples
_KERNEL_TEMPERATURE = 0.25  # until labels calibrate it: decision values span about -1 to 1


@dataclass
class Fitted:
    model: FeatureModel
    data: TrainingSet  # with the features that the model sees
    method: FewShotMethod
    held_out: HeldOut
    threshold_fit: ThresholdFit
    draw: Draw

    @cached_property
    def agreement(self) -> Accuracy | None:
        """How many of the target's labels the source alone would have got right."""
        data = self.data
        given = data.is_target & np.isin(data.labels, data.labels[~data.is_target])
        if not given.any() or not self.method.reads_views:
            return None
        said = data.once(_without_labels, label_free=True).scores(data.samples, data.rows[given])
        return Accuracy.of((said.argmax(1) == data.labels[given]).sum(), given.sum())


def _without_labels(data: TrainingSet) -> Head:
    unlabeled = data.relabeled(np.where(data.is_target, UNLABELED, data.labels))
    return ViewRegression().fit(unlabeled)


def chosen_method(config: AdaptConfig) -> FewShotMethod:
    method = config.method or "auto"
    if not isinstance(method, str):
        return method
    if config.method_settings:  # It may be a project's own.
        params, folder = {"methods": config.method_settings}, config.working_folder / "methods"
        return find_method("clda", method, params, folder)
    name = method.casefold().replace("-", "_")
    is_kernel = name != "farfield" and KERNEL + name in method_files("clda")
    return find_method("clda", KERNEL + name if is_kernel else name)


@dataclass(frozen=True)
class Fitter:
    """All that a fit needs, apart from the views and the labels."""

    method: FewShotMethod
    task: Task
    domains: Domains
    goals: Goals
    groups: np.ndarray  # for each sample; the labels of one group are held out together
    draw: Draw

    def fit(self, data: TrainingSet, featurizer: Featurizer) -> Fitted:
        """`data` is on the featurizer's views of the domains."""
        method, given = self.method, data.labels[data.is_target] != UNLABELED
        if method.needs_target_labels and (given.all() or not given.any()):
            raise FarfieldError(
                f"{method.name} needs some target samples with labels, and some without"
            )
        on_pixels = tuple(method.needs) == ("pixels",)
        on_distances = not on_pixels and input_kind(method, data.samples) == "distances"
        most = MOST_FOR_TUNING if on_pixels else _MOST_FOR_KERNELS if on_distances else None
        seen = _thinned(data, *most) if most else data
        groups = self.groups[seen.rows]
        if on_pixels:
            tuning = Tuning.of(method, seen, featurizer, self.domains.everything)
            places, logits = held_out_logits(method, tuning.data, groups)
            model, data = tuning.fit(data)
        else:
            head = fit_head(method, seen)
            model = FeatureModel.of(featurizer, head, data.samples, data.classes, {})
            places, logits = held_out_logits(method, seen, groups)

        rows = seen.rows[places]
        held = HeldOut(
            rows, seen.truth(places), logits, np.isin(rows, data.rows[data.random_labels])
        )
        # A model knows the copies of source samples, whether or not their labels are held out.
        is_new = ~np.isin(self.groups[rows], self.groups[len(self.domains.target) :])
        usual = _KERNEL_TEMPERATURE if on_distances else 1.0
        temperature = self.task.temperature(held.pick(is_new)) or usual
        model.task, model.temperature = self.task, temperature
        held = replace(held, values=self.task.scores(torch.tensor(logits / temperature)).numpy())
        target = data.rows[data.is_target]
        some = model.scores(data.samples.views, at_most(target, 2000, data.seed))
        skipped = self._skipped_scores(model, data)
        evidence = replace(held.pick(is_new), skipped=skipped, of_target=some)
        threshold_fit = self.task.thresholds(evidence, data.classes, self.goals)
        model.thresholds, model.familiarity = threshold_fit.thresholds, Familiarity.fit(data)
        model.device = runtime_of(data).device
        model.reference = Reference.of(data.samples.whole_views, target, model.shares(some))
        return Fitted(model, data, method, held, threshold_fit, self.draw)

    def _skipped_scores(self, model: FeatureModel, data: TrainingSet) -> np.ndarray | None:
        rows = data.rows[data.is_target][list(self.draw.skipped)]
        return model.scores(data.samples.views, rows) if len(rows) else None


def _thinned(data: TrainingSet, most_source: int, most_unlabeled: int) -> TrainingSet:
    source, unlabeled = np.flatnonzero(~data.is_target), np.flatnonzero(data.labels == UNLABELED)
    kept = np.r_[
        source[
            at_most_each(data.labels[source], max(5, most_source // len(data.classes)), data.seed)
        ],
        np.flatnonzero(data.is_target & (data.labels != UNLABELED)),
        at_most(unlabeled, most_unlabeled, data.seed),
    ]
    return data.pick(kept)
