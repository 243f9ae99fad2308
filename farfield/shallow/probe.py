"""A linear probe whose penalty is chosen on validation data."""

import numpy as np

from farfield.core.linear import LinearProbe, unit_length
from farfield.datasets.roles import Labeled
from farfield.shallow.regression import one_hot, regression_path

PENALTIES = (1.0, 0.1, 0.01, 0.001)  # for features whose total variance is 1


def fit_probe(features: np.ndarray, train: Labeled, validation: Labeled) -> LinearProbe:
    """Logistic regression, with the penalty that is most accurate on the validation rows."""
    inputs, held_out = unit_length(features[train.rows]), features[validation.rows]
    variance = float(inputs.var(0).sum()) or 1.0
    Cs = [
        1 / (penalty * variance) for penalty in (PENALTIES if len(validation) else PENALTIES[1:2])
    ]
    probes = regression_path(inputs, one_hot(train.labels, train.labels.max() + 1), Cs, 1e-4)
    return max(probes, key=lambda p: (p.logits(held_out).argmax(1) == validation.labels).sum())
