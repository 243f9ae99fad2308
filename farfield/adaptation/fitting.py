"""Fitting one few-shot method on all that the user has, and making a model of it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import softmax

from farfield.adaptation.domains import Domains
from farfield.adaptation.promises import HeldOut, Promises
from farfield.adaptation.tuning import MOST_FOR_TUNING, Tuning, runtime_of
from farfield.adaptation.wishes import Wishes
from farfield.core.errors import FarfieldError
from farfield.core.methods import KERNEL, find_method, method_files
from farfield.core.settings import AdaptationSchedule, Recipe
from farfield.datasets.training_set import UNLABELED, Head, TrainingSet
from farfield.features.featurizer import Featurizer
from farfield.methods.auto import ViewRegression
from farfield.methods.bases.few_shot import FewShotMethod, fit_head, input_kind
from farfield.models.features import FeatureModel
from farfield.shallow.neighbours import at_most, at_most_each
from farfield.trust.accuracy import Accuracy
from farfield.trust.calibration import FEWEST_TO_CALIBRATE, fit_temperature, held_out_logits
from farfield.trust.drift import Reference
from farfield.trust.familiarity import Familiarity

ON_FEATURES = Recipe(
    adapt=AdaptationSchedule(
        steps=400, batch_size=24, unlabeled_batch_size=96, learning_rate=0.001, weight_decay=0.01
    )
)
_MOST_FOR_KERNELS = 2000, 4000  # source and unlabeled target samples
_RANDOM_TO_CALIBRATE = 20
_KERNEL_TEMPERATURE = 0.25  # until labels calibrate it: decision values span about -1 to 1


@dataclass
class Fitted:
    model: FeatureModel
    data: TrainingSet  # with the features that the model sees
    method: FewShotMethod
    held_out: HeldOut
    promises: Promises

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


def named_method(method: str | FewShotMethod) -> FewShotMethod:
    if not isinstance(method, str):
        return method
    name = method.casefold().replace("-", "_")
    is_kernel = name != "farfield" and KERNEL + name in method_files("clda")
    return find_method("clda", KERNEL + name if is_kernel else name)


def fit_model(
    method: FewShotMethod, data: TrainingSet, featurizer: Featurizer, domains: Domains,
    wishes: Wishes, groups: Mapping[int, str],
) -> Fitted:  # fmt: skip
    """`data` is on the featurizer's views of the domains. `groups` are the labeled rows'."""
    given = data.labels[data.is_target] != UNLABELED
    if method.needs_target_labels and (given.all() or not given.any()):
        raise FarfieldError(
            f"{method.name} needs some target samples with labels, and some without"
        )
    on_pixels = tuple(method.needs) == ("pixels",)
    on_distances = not on_pixels and input_kind(method, data.samples) == "distances"
    most = MOST_FOR_TUNING if on_pixels else _MOST_FOR_KERNELS if on_distances else None
    seen = _thinned(data, *most) if most else data
    names = pd.Series(groups, dtype=object).reindex(seen.rows).to_numpy()
    if on_pixels:
        with Tuning.of(method, seen, featurizer, domains.everything) as tuning:
            places, logits = held_out_logits(method, tuning.data, names)
            model, data = tuning.fit(data)
    else:
        model = FeatureModel.of(featurizer, fit_head(method, seen), data.samples, data.classes, {})
        places, logits = held_out_logits(method, seen, names)
    temperature = _KERNEL_TEMPERATURE if on_distances else 1.0
    rows = seen.rows[places]
    held = HeldOut(rows, seen.labels[places], logits, np.isin(rows, data.rows[data.random_labels]))
    # Suggested labels are harder than the rest, so random ones calibrate if there are enough.
    if (
        used := held.enough(np.ones(len(rows), bool), _RANDOM_TO_CALIBRATE)
    ).sum() >= FEWEST_TO_CALIBRATE:
        temperature = fit_temperature(logits[used], held.labels[used])
    held = replace(held, scores=softmax(logits / temperature, axis=1))
    promises = Promises.keep(held, data.classes, wishes.recall_of(data.classes), wishes.accuracy)
    model.temperature, model.familiarity = temperature, Familiarity.fit(data)
    model.thresholds, model.device = promises.thresholds, runtime_of(data).device
    target = data.rows[data.is_target]
    some = model.chosen(model.scores(data.samples.views, at_most(target, 2000, data.seed)))
    shares = np.bincount(some, minlength=len(data.classes)) / len(some)
    model.reference = Reference.of(data.samples.views, target, shares)
    return Fitted(model, data, method, held, promises)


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
