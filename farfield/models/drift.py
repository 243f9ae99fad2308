"""`farfield.drift`."""

import logging
from typing import Any

import numpy as np

from farfield.core.errors import FarfieldError
from farfield.datasets.inputs import open_inputs
from farfield.models.base import Model, PathName
from farfield.models.features import FeatureModel
from farfield.models.loading import load
from farfield.trust.drift import Drift

log = logging.getLogger(__name__)


def drift(model: Model | PathName, inputs: Any) -> Drift:
    """Check whether new files differ from the target that a model was made for. It needs no labels.

    Parameters
    ----------
    model : Model, or its path
        One that `adapt` made.
    inputs : a folder, archive or table, or a sequence of paths, images or features
        Some 60 files are enough to find a new camera, blur or darkness.

    Returns
    -------
    object with drifted, p_value, shares, files and summary
        `shares` has the predicted class shares before and now, and `files` the most changed first.

    Examples
    --------
    >>> import numpy as np, farfield
    >>> points = np.tile(np.eye(3), (60, 1)) + np.random.default_rng(0).normal(0, 0.1, (180, 3))
    >>> model = farfield.adapt((points[:60], list("abc") * 20), points[60:120]).model
    >>> farfield.drift(model, points[120:]).drifted, farfield.drift(model, points[120:] + 1).drifted
    (False, True)
    """
    model = model if isinstance(model, Model) else load(model)
    if not isinstance(model, FeatureModel) or model.reference is None:
        raise FarfieldError(
            "this model keeps no record of its target: make it with this version's `farfield adapt`"
        )
    opened = open_inputs(inputs, model.kind)
    model = model.for_inputs(opened)
    views, causes = model.featurizer.read(opened, model.device)
    if causes:
        log.warning("left out, since %s", opened.name_unreadable(causes))
    rows = np.delete(np.arange(len(opened)), list(causes))
    answers = model.answers(views).assign(row=rows, path=[opened.names[row] for row in rows])
    assert model.reference is not None
    return model.reference.compare(views, answers, model.classes)
