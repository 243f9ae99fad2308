"""Making a small, fast model from a result, with figures of its own."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from farfield.adaptation.assessment import Assessment
from farfield.adaptation.config import AdaptConfig
from farfield.adaptation.fitting import Fitted
from farfield.adaptation.teaching import Reserve, taught_features, taught_scores
from farfield.core.errors import FarfieldError
from farfield.core.files import fingerprint, make_folder, remove, user_cache
from farfield.core.linear import LinearProbe
from farfield.core.parallel import progress
from farfield.datasets.training_set import UNLABELED, TrainingSet, Views
from farfield.features.featurizer import MAIN
from farfield.features.images import ImageFeaturizer
from farfield.features.odd_patches import OddPatches
from farfield.features.representations import Features
from farfield.models.features import FeatureModel
from farfield.networks.backbones import fetch_pretrained
from farfield.networks.devices import choose_device
from farfield.networks.encoders import Encoder, weights_of
from farfield.networks.imitation import Imitation, Lessons, ridge_head, schedule_for
from farfield.networks.patches import has_patches
from farfield.networks.training import Runtime, train
from farfield.shallow.neighbours import at_most, at_most_each
from farfield.trust.calibration import HeldOut
from farfield.trust.drift import FEWEST_FILES, Reference
from farfield.trust.familiarity import Familiarity

SMALL_BACKBONE = "mobilenetv3_large_100.ra_in1k"
LINE = "distill"  # in the small model's `about`
_MOST_SOURCE, _MOST_TARGET = 1000, 3000  # images that train
_FOLDS = 5
# Of `unfamiliar`. With MobileNetV3, each of these images adds 5 kB to the model's file.
_MOST_REFERENCES, _MOST_ANCHORS = 600, 400


@dataclass(frozen=True)
class Distilled:
    """Both models, as the same labels show them."""

    large: Assessment
    small: Assessment
    compared: np.ndarray  # the target's unlabeled rows that the small model has not learned from

    @property
    def model(self) -> FeatureModel:
        return self.small.fitted.model


def distill(
    large: Assessment, config: AdaptConfig, backbone: str | None = None, device: str | None = None
) -> Distilled:
    """`config` is that of the large model's round."""
    device = device or config.device
    featurizer, name = large.fitted.model.featurizer, str(backbone or SMALL_BACKBONE)
    if not isinstance(featurizer, ImageFeaturizer | OddPatches):
        raise FarfieldError(
            "only a model of images can be distilled, and this is one of "
            + ("clips" if large.domains.kind == "videos" else "features")
        )
    if large.domains.normal:
        found = _with_small_bank(large, replace(config, device=device), name)
    else:
        assert isinstance(featurizer, ImageFeaturizer)
        found = _imitated(large, featurizer, name, choose_device(device))
    found.model.about = large.fitted.model.about | {
        "line": LINE,
        "backbone": name,
        "calibrated": found.small.calibrated,
    }
    return found


def _with_small_bank(large: Assessment, config: AdaptConfig, backbone: str) -> Distilled:
    """The same round on the small network's patches. Nothing trains, so every label measures."""
    from farfield.adaptation.learner import Learner  # which imports this module

    if not has_patches(fetch_pretrained(backbone)):
        raise FarfieldError(f"{backbone} gives no patches: choose one of timm's CNNs")
    config = replace(config, backbone=backbone, weights=None, working_folder=Path())
    small = Learner(config, large.domains).fit(large.labels).assessment
    return Distilled(large, small, small.predictions.index.difference(small.table.index).to_numpy())


def _imitated(
    large: Assessment, teacher: ImageFeaturizer, backbone: str, device: torch.device
) -> Distilled:
    if (bands := teacher.preprocessor.bands) != 3:
        raise FarfieldError(
            f"a small network can't learn from images of {bands} bands. For a quicker model, run "
            "`farfield adapt` with --backbone fast"
        )
    reserve, data = Reserve.of(large), large.fitted.data
    places = _training_places(data, reserve.trains)
    featurizer = ImageFeaturizer(_small_encoder(backbone), preprocessor=teacher.preprocessor)
    _train(featurizer.encoder, _lessons(large, featurizer, reserve, places), data.seed, device)
    views = _views(large, featurizer, device)
    head, held = _last_layer(large, reserve, places, views[MAIN][data.rows])
    own = replace(data, samples=Features(views[MAIN]))
    model = FeatureModel.of(featurizer, head, own.samples, data.classes, {})
    model.device, model.task = device, large.task

    unseen = data.rows[reserve.unseen & data.is_target]
    compared = np.setdiff1d(unseen, large.table.index)
    fitted = _calibrated(large, model, own, held, compared)
    # Images that have trained lie closer together than new ones will, so the others set the norm.
    usual = compared[large.predictions.loc[compared, "unfamiliar"].to_numpy() <= 0.5]
    familiarity = Familiarity.fit(own, _MOST_REFERENCES, _MOST_ANCHORS)
    model.familiarity = familiarity.allowing(views[MAIN][usual])
    untrained = np.setdiff1d(data.rows[data.is_target], data.rows[places])
    model.reference = _reference(large, model, views, untrained)

    def assessed(each: Fitted) -> Assessment:
        return Assessment(each, large.domains, large.labels, large.in_folders, large.groups)

    alike = large.fitted.held_out.pick(np.isin(large.fitted.held_out.rows, held.rows))
    return Distilled(assessed(replace(large.fitted, held_out=alike)), assessed(fitted), compared)


def _small_encoder(backbone: str) -> Encoder:
    encoder = fetch_pretrained(backbone)
    if not list(encoder.parameters()):
        raise FarfieldError(f"backbone {backbone!r} has no weights to train")
    return encoder


def _training_places(data: TrainingSet, trains: np.ndarray) -> np.ndarray:
    source, target = (np.flatnonzero(trains & d) for d in (~data.is_target, data.is_target))
    if len(target) < 2:
        raise FarfieldError(
            "the target has no images left to learn from, once the check labels and their groups "
            "are kept out: add unlabeled images"
        )
    most = max(5, _MOST_SOURCE // len(data.classes))
    is_labeled = data.labels[target] != UNLABELED
    return np.r_[
        source[at_most_each(data.labels[source], most, data.seed)] if len(source) else source,
        at_most(target[is_labeled], _MOST_TARGET, data.seed),
        at_most(target[~is_labeled], _MOST_TARGET, data.seed),
    ]


def _lessons(
    large: Assessment, small: ImageFeaturizer, reserve: Reserve, places: np.ndarray
) -> Lessons:
    data, pictures = large.fitted.data, large.domains.everything.items
    rows, size = data.rows[places], small.encoder.architecture.image_size
    pixels = np.empty((len(rows), size, size, 3), np.uint8)
    for place, row in enumerate(progress(rows, "reading")):
        pixels[place] = small.preprocessor.read(pictures[row], size)
    scores = taught_scores(large, ~reserve.trains)[places]
    features = taught_features(data, rows)
    return Lessons(pixels, scores, features, data.is_target[places], large.task.overlaps)


def _train(encoder: Encoder, lessons: Lessons, seed: int, device: torch.device) -> None:
    """A run that was stopped goes on from its checkpoint in the user's cache."""
    schedule, runtime = schedule_for(lessons), Runtime(device)
    key = fingerprint(*vars(lessons).values(), *weights_of(encoder).values(), repr(schedule), seed)
    with suppress(FarfieldError):  # A cache that can't be written only prevents resuming.
        make_folder(folder := user_cache() / "checkpoints" / key)
        runtime = replace(runtime, checkpoints=folder)
    train(Imitation(encoder, lessons, schedule, seed, runtime), schedule, "distilling")
    encoder.requires_grad_().zero_grad()
    if runtime.checkpoints:
        remove(runtime.checkpoints)


def _views(large: Assessment, featurizer: ImageFeaturizer, device: torch.device) -> Views:
    """As `predict` computes them. A file that the large model could not read has zeros."""
    inputs, rows = large.domains.everything, large.fitted.data.rows
    views, causes = featurizer.for_serving(device).read(readable := inputs.pick(rows), device)
    if causes:
        raise FarfieldError(readable.name_unreadable(causes))
    features = np.zeros((len(inputs), featurizer.width), np.float32)
    features[rows] = views[MAIN]
    return {MAIN: features}


def _last_layer(
    large: Assessment, reserve: Reserve, places: np.ndarray, features: np.ndarray
) -> tuple[LinearProbe, HeldOut]:
    """The head that learns from all labels, and each held label's logits from one that did not.

    For each fold the large model is fitted again too, so that its scores can't pass a label on.
    """
    data = large.fitted.data
    groups = large.groups[data.rows]
    learned = np.r_[places, np.flatnonzero(reserve.held)]

    def without(hidden: np.ndarray) -> LinearProbe:
        kept, scores = learned[~hidden[learned]], taught_scores(large, hidden | reserve.unseen)
        return ridge_head(features[kept], scores[kept], data.is_target[kept])

    held = np.flatnonzero(reserve.held & data.is_target & (data.labels != UNLABELED))
    folds = pd.factorize(groups[held])[0] % _FOLDS
    logits = np.zeros((len(held), len(data.classes)))
    for fold in np.unique(folds):
        own = held[folds == fold]
        logits[folds == fold] = without(np.isin(groups, groups[own])).logits(features[own])
    is_random = np.isin(held, data.random_labels)
    return without(reserve.unseen), HeldOut(data.rows[held], data.truth(held), logits, is_random)


def _calibrated(
    large: Assessment, model: FeatureModel, data: TrainingSet, held: HeldOut, unlabeled: np.ndarray
) -> Fitted:
    """Give the model its own temperature and thresholds. Check labels set neither."""
    task, views, goals = model.task, data.samples.views, large.fitted.threshold_fit.goals
    is_new = ~np.isin(large.groups[held.rows], large.groups[len(large.domains.target) :])
    model.temperature = task.temperature(held.pick(is_new))
    if model.temperature is None:  # With so few labels, the large model's scores stand in.
        rows = unlabeled if len(unlabeled) else data.rows[data.is_target]
        scores = large.fitted.model.scores(large.fitted.data.samples.views, rows)
        model.temperature = task.fitted_temperature(model.head.scores(data.samples, rows), scores)
    held = replace(held, values=task.scores(torch.tensor(held.values / model.temperature)).numpy())
    skipped = model.scores(views, np.array(large.skipped)) if large.skipped else None
    some = model.scores(views, at_most(data.rows[data.is_target], _MOST_TARGET, data.seed))
    evidence = replace(held.pick(is_new), skipped=skipped, of_target=some)
    fit = task.thresholds(evidence, data.classes, goals)
    model.thresholds = fit.thresholds
    return replace(large.fitted, model=model, data=data, held_out=held, threshold_fit=fit)


def _reference(
    large: Assessment, model: FeatureModel, views: Views, untrained: np.ndarray
) -> Reference:
    """Chosen labels are no fair sample of the target, so they count only if too few others do."""
    chosen = large.table.index[~large.table["counted"]]
    fair = np.setdiff1d(untrained, chosen)
    shares = model.shares(model.scores(views, large.predictions.index.to_numpy()))
    return Reference.of(views, fair if len(fair) >= FEWEST_FILES else untrained, shares)
