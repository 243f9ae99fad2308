"""The score that a map explains: a class's log-odds, as a function of the views."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from farfield.datasets.training_set import Head, Views
from farfield.features.featurizer import MAIN
from farfield.features.joined import JoinedHead
from farfield.features.representations import Features
from farfield.methods.inspection.detector import Detector
from farfield.models.heads import HeadNetwork, innermost
from farfield.networks.classifiers import Classifier
from farfield.shallow.views import RegionProbe, ViewProbe
from farfield.tasks.base import Task

_LARGEST_LOGIT = 15  # Beyond it a score is too near 0 or 1 for float64 to give its odds.


@dataclass(frozen=True)
class HeadScore:
    """Unlike the score itself, its log-odds still change where the model is sure."""

    head: Head
    task: Task
    number: int
    temperature: float
    known: Views

    def values(self, views: Views) -> np.ndarray:
        logits = self.head.scores(
            Features(views[MAIN], all_views=views), np.arange(len(views[MAIN]))
        )
        return self._log_odds(torch.tensor(logits)).numpy()

    def slopes(self, views: Views) -> Views | None:
        if not isinstance(innermost(self.head), Classifier | ViewProbe):
            if isinstance(self.head, JoinedHead):
                return None  # A step in each feature of every view would take too long.
            unused = {name: np.zeros_like(view) for name, view in views.items()}
            found = self._differences(views[MAIN])
            return unused | {MAIN: found} if found.any() else None
        inputs = {name: torch.tensor(view, requires_grad=True) for name, view in views.items()}
        odds = self._log_odds(HeadNetwork(self.head)(inputs))
        slopes = torch.autograd.grad(odds, list(inputs.values()), materialize_grads=True)
        return {name: slope.numpy() for name, slope in zip(inputs, slopes, strict=True)}

    def of_patches(self, views: Views) -> np.ndarray:
        assert isinstance(self.head, Detector | RegionProbe)
        scale = self.temperature if isinstance(self.head, RegionProbe) else 1
        return self.head.evidence(views, self.number) / scale

    def _differences(self, features: np.ndarray) -> np.ndarray:
        """The gradient of a head that torch can't follow, from a step each way in each feature."""
        step = max(1e-6, 0.02 * float(np.linalg.norm(features)))
        steps = step * np.eye(features.shape[1], dtype=np.float32)
        up, down = (self.values({MAIN: features + each}) for each in (steps, -steps))
        return ((up - down) / (2 * step))[None].astype(np.float32)

    def _log_odds(self, logits: Tensor) -> Tensor:
        logits = logits.double() / self.temperature
        # Large logits are scaled down and their odds up again, which keeps the largest gaps.
        scale = (logits.detach().abs().amax(1, keepdim=True) / _LARGEST_LOGIT).clamp(min=1)
        return self.task.scores(logits / scale)[:, self.number].logit() * scale[:, 0]
