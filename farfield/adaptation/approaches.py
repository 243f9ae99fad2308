"""What a round's task decides: its method, and how its featurizer is fitted."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from farfield.adaptation.banking import Banking
from farfield.adaptation.config import AdaptConfig
from farfield.adaptation.domains import Domains
from farfield.adaptation.fitting import chosen_method
from farfield.core.errors import FarfieldError
from farfield.datasets.training_set import UNLABELED, Head, KnownScores, TrainingSet
from farfield.features.choosing import featurizer_for
from farfield.features.featurizer import Featurizer
from farfield.features.images import ImageFeaturizer
from farfield.features.tag_names import tag_classifier
from farfield.methods.bases.few_shot import FewShotMethod
from farfield.methods.inspection.nearest_patch import NearestPatch
from farfield.methods.tagging.regression import TagRegression
from farfield.networks.patches import has_patches
from farfield.shallow.views import ViewProbe
from farfield.tasks.base import Task
from farfield.tasks.inspection import Inspection
from farfield.tasks.single_label import SingleLabel
from farfield.tasks.tags import Tags

log = logging.getLogger(__name__)


def approach_for(config: AdaptConfig, domains: Domains) -> "Approach":
    kind = Tagging if domains.tags else Inspecting if domains.normal else Approach
    return kind(config, domains)


class Approach:
    """Sorting into classes. `names` are each sample's class to train on, or ""."""

    def __init__(self, config: AdaptConfig, domains: Domains) -> None:
        self.config, self.domains, self.seed = config, domains, config.seed or 0
        self.task: Task = SingleLabel()
        self.method: FewShotMethod = chosen_method(config)

    def featurizer(self, names: np.ndarray, device: torch.device) -> Featurizer:
        unfitted = self._unfitted(all_views=self.method.reads_views)
        return unfitted.fitted(self.domains.everything, self._is_target, device, self.seed)

    def is_outdated(self, names: np.ndarray) -> bool:
        """Whether the featurizer has to be fitted again."""
        return False

    def name_classifier(self, featurizer: Featurizer, texts: list[str]) -> ViewProbe | None:
        return featurizer.name_classifier(texts)

    def without_other_views(self, data: TrainingSet) -> list[Head]:
        """The prelearned classifiers of a model that has the main view alone.

        The names' view is not at hand then. With no source, the model imitates their scores.
        """
        rows = np.arange(len(data.samples.features))
        return [
            KnownScores(head.scores(data.samples, rows))
            for head in data.prelearned()
            if isinstance(head, KnownScores) or data.is_target.all()
        ]

    @property
    def _is_target(self) -> np.ndarray:
        count = len(self.domains.target)
        return np.arange(count + len(self.domains.source)) < count

    def _unfitted(self, all_views: bool) -> Featurizer:
        backbone, weights = map(self.config.located, (self.config.backbone, self.config.weights))
        inputs, kind = self.domains.everything, self.domains.kind
        return featurizer_for(inputs, kind, backbone, all_views, weights)


class Tagging(Approach):
    """Giving each sample any number of tags."""

    def __init__(self, config: AdaptConfig, domains: Domains) -> None:
        super().__init__(config, domains)
        if not config.uses_auto or domains.normal or config.shares is not None:
            raise FarfieldError("tags have a method of their own, and take no --method or --shares")
        self.task, self.method = Tags(), TagRegression()

    def featurizer(self, names: np.ndarray, device: torch.device) -> Featurizer:
        fitted = super().featurizer(names, device)
        if isinstance(fitted, ImageFeaturizer) and fitted.second:
            return replace(fitted, regions=True)
        return fitted

    def name_classifier(self, featurizer: Featurizer, texts: list[str]) -> ViewProbe | None:
        return tag_classifier(featurizer, texts)

    def without_other_views(self, data: TrainingSet) -> list[Head]:
        """It imitates the model of all views, as that is before any target label."""
        if not data.prelearned():
            return []
        head = self.method.fit(data.relabeled(np.where(data.is_target, UNLABELED, data.labels)))
        assert isinstance(head, ViewProbe)
        return [KnownScores(head.scores(data.samples, np.arange(len(data.samples.features))))]


class Inspecting(Approach):
    """Telling defects from a normal class."""

    def __init__(self, config: AdaptConfig, domains: Domains) -> None:
        super().__init__(config, domains)
        assert domains.normal is not None
        folder = Path(config.normal).name if isinstance(config.normal, str | Path) else ""
        self.task = Inspection(domains.normal, domains.normal in domains.source.classes, folder)
        self.method = NearestPatch(false_alarms=config.allowed_alarms)
        self._banking: Banking | None = None

    def featurizer(self, names: np.ndarray, device: torch.device) -> Featurizer:
        whole, inputs = self._unfitted(all_views=False), self.domains.everything
        if whole.kind != "images" or not whole.encoder or not has_patches(whole.encoder):
            if whole.encoder:
                log.warning(
                    "The %s are compared whole, so small defects are missed. Only images are "
                    "compared patch by patch, with DINOv2, a timm CNN or hog as the backbone.",
                    whole.noun,
                )
            return whole.fitted(inputs, self._is_target, device, self.seed)
        self._banking = Banking(whole.encoder, inputs, self._is_target, device, self.seed)
        featurizer = self._banking.featurizer(*self._good_and_defect(names))
        share = self.config.allowed_alarms
        self.method = NearestPatch(false_alarms=share, foreign=self._banking.is_foreign)
        return featurizer

    def is_outdated(self, names: np.ndarray) -> bool:
        return bool(self._banking and self._banking.is_outdated(*self._good_and_defect(names)))

    def _good_and_defect(self, names: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        is_good = names == self.domains.normal
        return is_good, ~is_good & (names != "")
