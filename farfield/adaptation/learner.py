"""A learner holds the slow part of adapting, so that each fit on new labels is quick."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain

import numpy as np

from farfield.adaptation.approaches import Approach, approach_for
from farfield.adaptation.assessment import Assessment
from farfield.adaptation.config import AdaptConfig
from farfield.adaptation.domains import Domains
from farfield.adaptation.draw import Draw
from farfield.adaptation.fitting import ON_FEATURES, Fitter
from farfield.adaptation.result import Adaptation
from farfield.adaptation.round_record import RoundRecord
from farfield.core.errors import FarfieldError
from farfield.core.lazy import Lazy
from farfield.datasets.manifest import sorted_names
from farfield.datasets.training_set import Head, KnownScores, TrainingSet
from farfield.features.choosing import backbone_name
from farfield.features.featurizer import MAIN, Featurizer, GivenFeatures
from farfield.features.representations import Features
from farfield.labels.label import CHECK, Labels, folder_labels, folders_are_classes
from farfield.labels.matching import Matcher
from farfield.labels.merging import Labeling
from farfield.methods.bases.few_shot import FewShotMethod
from farfield.models.features import FeatureModel
from farfield.networks.devices import choose_device
from farfield.networks.training import Runtime
from farfield.tasks.vocabulary import Vocabulary
from farfield.trust.copies import copy_groups, joined_groups

log = logging.getLogger(__name__)

_MOST_COMPARED_AT_ONCE = 5000  # Among more samples, only the labeled ones' copies are looked for.


@dataclass(frozen=True)
class Described:
    """The samples' views. An unreadable sample has zeros, so that all keep their numbers."""

    featurizer: Featurizer
    samples: Features
    rows: np.ndarray  # the readable samples' numbers: the source's, and then the target's


class Learner:
    """The domains' views are computed in the first `fit`, and then kept."""

    def __init__(self, config: AdaptConfig, domains: Domains | None = None) -> None:
        self.config, self.seed = config, config.seed or 0
        self.runtime = Runtime(choose_device(config.device))
        self.domains = domains = domains or Domains.open(config)
        self.approach = approach_for(config, domains)
        self.task = self.approach.task
        self._names = np.array([""] * len(domains.target) + domains.source.classes, object)
        known = [*domains.classes, *(config.new_classes or ())]
        self.labeling = Labeling(Matcher(domains.target), self.task, known)
        self._copies: np.ndarray | None = None
        self._in_folders: dict[bool, Labels] = {}
        self._unlabeled: TrainingSet | None = None  # holds the work that needs no target label
        if not self.method.reads_views and not len(domains.source):
            raise FarfieldError(f"{self.method.name} needs a source: without one, use auto")
        if not self.method.reads_views and (config.shares is not None or domains.teacher):
            log.warning(
                "%s uses neither class shares nor a teacher: only auto does", self.method.name
            )

    @property
    def method(self) -> FewShotMethod:
        return self.approach.method

    def fit(self, given: Labels) -> Adaptation:
        """A model from these labels, and from the target's class folders where there is none."""
        labels = self.with_folder_labels(given)
        data = self.training_set(labels)
        groups = data.groups = self._groups(labels, len(data.classes))
        goals = self.config.goals(self.classes_of(labels))
        fitter = Fitter(self.method, self.task, self.domains, goals, groups, self._draw(labels))
        fitted = fitter.fit(data, self.described.featurizer)
        if len(data.samples.view_weights) > 1:
            fitted.model.plain = Lazy(partial(_on_main_view, self.approach, fitter, data))
        assessment = Assessment(fitted, self.domains, labels, self._folder_labels(given), groups)
        backbone = backbone_name(self.domains.kind, self.config.backbone)
        fitted.model.about = {
            "line": "deploy",
            "method": self.method.name,
            "backbone": None if self.domains.target.are_features else backbone,
            "calibrated": assessment.calibrated,
            "seed": self.seed,
        }
        in_folders = (self.task.names_in(each.name) for each in assessment.in_folders.values())
        own = [*(self.config.new_classes or ()), *chain.from_iterable(in_folders)]
        record = RoundRecord.of(replace(self.config, new_classes=list(dict.fromkeys(own))))
        return Adaptation(assessment, self.labeling, record, self.config)

    def with_folder_labels(self, labels: Labels) -> Labels:
        in_folders = self._folder_labels(labels)
        both = {r: labels[r].over(e) for r, e in in_folders.items() if r in labels}
        return in_folders | labels | {r: e if e.name else in_folders[r] for r, e in both.items()}

    def _folder_labels(self, labels: Labels) -> Labels:
        target = self.domains.target
        names = [name for each in labels.values() for name in self.task.names_in(each.name)]
        known = [*(self.domains.classes or self.labeling.classes), *names]
        # Folders that have counted as classes go on doing so, whichever classes are added later.
        counted = bool(self._in_folders.get(True)) or folders_are_classes(target, known)
        if counted not in self._in_folders:
            vocabulary = Vocabulary([*self.labeling.classes, *names])
            self._in_folders[counted] = folder_labels(target, counted, vocabulary, self.task)
        return self._in_folders[counted]

    @cached_property
    def described(self) -> Described:
        domains, inputs, device = self.domains, self.domains.everything, self.runtime.device
        is_target = np.arange(len(inputs)) < len(domains.target)
        featurizer = self.approach.featurizer(self._names, device)
        views, causes = featurizer.read(inputs, device)
        readable = ~np.isin(np.arange(len(inputs)), list(causes))
        if causes:
            message = inputs.name_unreadable(causes)
            if set(is_target[readable]) != set(is_target):
                raise FarfieldError(message)
            if not self.config.skip_unreadable:
                raise FarfieldError(f"{message}. Fix them, or pass --skip-unreadable")
            log.warning("left out, since %s", message)
            views = {name: _spread_out(view, readable) for name, view in views.items()}
        samples = Features(views[MAIN], True, ON_FEATURES, self.runtime, views, featurizer.weights)
        rows = [np.flatnonzero(readable & domain) for domain in (~is_target, is_target)]
        return Described(featurizer, samples, np.concatenate(rows))

    def classes_of(self, labels: Labels) -> list[str]:
        """The classes of a model from these labels. Labels that can't give one are refused."""
        training = [label for label in labels.values() if label.purpose != CHECK]
        texts = [text for label in training for text in (label.name, label.asked)]
        classes = self.task.classes(self.domains.classes, texts)
        # A mistyped setting is refused before the views are computed.
        self.config.class_shares(classes, self.domains.source.classes)
        self.config.goals(classes)
        return classes

    def training_set(self, labels: Labels) -> TrainingSet:
        domains, classes = self.domains, self.classes_of(labels)
        training = {r: each.name for r, each in labels.items() if each.purpose != CHECK}
        shares = self.config.class_shares(classes, domains.source.classes)
        self._names = names = np.array([""] * len(domains.target) + domains.source.classes, object)
        names[list(training)] = list(training.values())
        if self.approach.is_outdated(names):
            vars(self).pop("described", None)
            self._unlabeled = None
        rows, is_target = self.described.rows, self.described.rows < len(domains.target)
        if not self.method.reads_views:  # These methods know only the classes that have labels.
            classes, shares = sorted_names(names[rows]), None
        numbers, tags = self.task.encode(names[rows], self._asked(labels)[rows], classes)
        if self._unlabeled is None or self._unlabeled.classes != classes:
            self._unlabeled = TrainingSet(
                self.described.samples, classes, rows, np.where(is_target, -1, numbers), is_target,
                seed=self.seed, shares=shares, tags=tags,
                prelearned=Lazy(partial(self._prelearned, classes)),
            )  # fmt: skip
        data = self._unlabeled.relabeled(numbers)
        data.tags, data.is_random = tags, np.zeros(len(rows), bool)
        data.is_random[is_target] = self._draw(labels).trains_at_random
        return data

    def _asked(self, labels: Labels) -> np.ndarray:
        target, source = self.domains.target, self.domains.source
        asked = np.array([""] * len(target) + (source.asked or [""] * len(source)), object)
        asked[list(labels)] = [label.asked for label in labels.values()]
        return asked

    def _draw(self, labels: Labels) -> Draw:
        rows = self.described.rows
        return Draw.of(self.domains, rows[rows < len(self.domains.target)], labels, self.seed)

    def _prelearned(self, classes: list[str]) -> list[Head]:
        texts = [self.domains.descriptions.get(name) or name for name in classes]
        by_name = self.approach.name_classifier(self.described.featurizer, texts)
        heads: list[Head] = [by_name] if by_name else []
        if teacher := self.domains.teacher:
            of_source = np.full((len(self.domains.source), len(classes)), np.nan)
            of_target = teacher.of_classes(classes, self.task.overlaps)
            heads.insert(0, KnownScores(np.r_[of_target, of_source]))
        return heads

    def _groups(self, labels: Labels, classes: int) -> np.ndarray:
        """A number for each sample of both domains, which its copies and its group share."""
        rows, views = self.described.rows, self.described.samples.whole_views
        count = len(self.described.samples.features)
        if not labels and not self.method.needs_groups:
            return np.arange(count)
        copies: np.ndarray | None
        if len(rows) > _MOST_COMPARED_AT_ONCE:
            copies = copy_groups(views, rows, np.array(list(labels), int), classes)
        elif (copies := self._copies) is None:
            copies = self._copies = copy_groups(views, rows, None, classes)
        given = [
            name
            for part in (self.domains.target, self.domains.source)
            for name in part.groups or [""] * len(part)
        ]
        for row, label in labels.items():
            given[row] = label.group or given[row]
        return joined_groups(rows, copies, np.array(given))


def _on_main_view(approach: Approach, fitter: Fitter, data: TrainingSet) -> FeatureModel:
    """The model for inputs that are `farfield.embed`'s features."""
    features = data.samples.features
    plain = replace(data, samples=Features(features))
    plain.prelearned = Lazy(partial(approach.without_other_views, data))
    return fitter.fit(plain, GivenFeatures(features.shape[1])).model


def _spread_out(view: np.ndarray, readable: np.ndarray) -> np.ndarray:
    whole = np.zeros((len(readable), *view.shape[1:]), view.dtype)
    whole[readable] = view
    return whole
