"""The base of the methods that map the source onto the target with one of skada's adapters."""

from typing import Any

import numpy as np

from farfield.core.errors import FarfieldError
from farfield.core.linear import LinearProbe
from farfield.datasets.training_set import TrainingSet
from farfield.methods.bases.few_shot import FewShotMethod
from farfield.shallow.regression import fit_regression, one_hot
from farfield.shallow.shift import TARGET_WEIGHT, C


class MappingMethod(FewShotMethod):
    """A subclass gives an adapter that maps the target linearly. Pooled regression follows."""

    needs_target_labels = False

    def adapter(self, data: TrainingSet) -> Any:
        raise NotImplementedError

    def fit(self, data: TrainingSet) -> LinearProbe:
        if min(data.is_target.sum(), (~data.is_target).sum()) < 3:
            raise FarfieldError(f"{self.name} needs 3 or more samples in each domain")
        adapter, known = self.adapter(data), data.labels >= 0
        domains = np.where(data.is_target, -1, 1)
        mapped = adapter.fit_transform(data.features.astype(float), sample_domain=domains)
        weights = np.where(data.is_target[known], TARGET_WEIGHT, 1)[:, None]
        fitted = fit_regression(
            mapped[known], weights * one_hot(data.labels[known], len(data.classes)), C
        )
        # The target's map is affine, so the images of 0 and of the axes fold it into the weights.
        corners = np.eye(data.features.shape[1] + 1, data.features.shape[1], -1)
        images = adapter.transform(corners, sample_domain=np.full(len(corners), -1))
        logits = images @ fitted.weight.T + fitted.bias
        return LinearProbe(
            (logits[1:] - logits[0]).T.astype(np.float32), logits[0].astype(np.float32)
        )
