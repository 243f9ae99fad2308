"""What each part of the small model's training is worth, and what others would add.

python -m benchmarks.distilling_losses DATA SET...
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from torch import Tensor

from benchmarks.distilling import Trial
from benchmarks.embedded import Embedded
from benchmarks.markdown import markdown
from farfield.adaptation import distilling
from farfield.clda.centroids import RunningCentroids, class_means
from farfield.clda.losses import cluster_loss, instance_loss
from farfield.core.parallel import keep_freed_memory
from farfield.core.settings import CldaLoss
from farfield.models.features import FeatureModel
from farfield.networks.augment import strong_view
from farfield.networks.devices import send
from farfield.networks.imitation import CHANGES, SHARPNESS, Imitation
from farfield.networks.training import Terms


class ScoresAlone(Imitation):
    def losses(self, step: int, batch: np.ndarray, outputs: Tensor) -> Terms:
        return {"loss": super().losses(step, batch, outputs)["scores"]}


class StrongViews(Imitation):
    def view(self, step: int, batch: np.ndarray) -> Tensor:
        return strong_view(self.feed[batch], self.draws("view", step, len(batch)), CHANGES)


class WithClda(Imitation):
    """Adds CLDA's two contrasts, with their default settings."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.settings, self.classes = CldaLoss(), self.lessons.scores.shape[1]
        self.source_centroids = RunningCentroids(self.classes, self.settings.rho)

    def losses(self, step: int, batch: np.ndarray, outputs: Tensor) -> Terms:
        settings, is_target = self.settings, self.lessons.is_target[batch]
        own = batch[is_target]
        views = strong_view(self.feed[own], self.draws("strong", step, len(own)), CHANGES)
        logits, strong = (SHARPNESS * o[:, : self.classes] for o in (outputs, self.network(views)))
        labels = send(self.lessons.scores[batch[~is_target]].argmax(1), outputs.device)
        source, original = self.source_centroids(logits[~is_target], labels), logits[is_target]
        target, present = class_means(original, original.argmax(1))
        contrast = settings.similarity, settings.tau
        clusters = cluster_loss(target, source, present & self.source_centroids.seen, *contrast)
        added = settings.alpha * clusters + settings.beta * instance_loss(
            strong, original, *contrast
        )
        return {"loss": super().losses(step, batch, outputs)["loss"] + added}


VARIANTS: dict[str, dict[str, Any]] = {  # what each replaces in `distilling`
    "`farfield distill`": {"Imitation": Imitation},
    "The last layer alone": {"_train": lambda *arguments: None},
    "Without the teacher's features": {"Imitation": ScoresAlone},
    "With strong views": {"Imitation": StrongViews},
    "With CLDA's losses": {"Imitation": WithClda},
}


def distilled(trial: Trial, variant: str) -> FeatureModel:
    """It has a cache of its own, so that no variant resumes from another's checkpoint."""
    with (
        tempfile.TemporaryDirectory() as cache,
        patch.multiple(distilling, user_cache=lambda: Path(cache), **VARIANTS[variant]),
    ):
        return distilling.distill(trial.result.assessment, trial.result.config).model


def likeness(data: Embedded, trial: Trial, small: FeatureModel) -> dict[str, float]:
    """How like the default's its answers and its logits are on new images. No label is used."""
    large = trial.result.assessment.fitted.model.scores(data.views, trial.test)
    own = small.predict(list(data.table["file"][trial.test])).filter(like="score_").to_numpy()
    logits = [np.log(each) - np.log(each).mean(1, keepdims=True) for each in (large, own)]
    return {
        "agreement": 100 * (large.argmax(1) == own.argmax(1)).mean(),
        "correlation": 100 * np.corrcoef(logits[0].ravel(), logits[1].ravel())[0, 1],
    }


def records(data: Embedded, name: str) -> Iterator[tuple[str, str, float]]:
    trial = Trial.of(data, name)
    for variant in VARIANTS:
        for figure, value in likeness(data, trial, distilled(trial, variant)).items():
            yield variant, f"{name}: {figure}", value


def table(found: list[tuple[str, str, float]]) -> str:
    runs = pd.DataFrame(found, columns=["Training", "figure", "value"])
    return markdown(runs.pivot_table("value", "Training", "figure", sort=False))


if __name__ == "__main__":
    keep_freed_memory()
    folder, sets = Path(sys.argv[1]), sys.argv[2:]
    print(table([each for name in sets for each in records(Embedded.of(folder, name), name)]))
