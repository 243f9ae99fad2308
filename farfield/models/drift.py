"""`farfield.drift`."""

from typing import Any

import numpy as np

from farfield.core.errors import FarfieldError
from farfield.datasets.inputs import open_inputs
from farfield.models.base import Model, PathName, joined_table
from farfield.models.features import FeatureModel
from farfield.models.loading import load
from farfield.trust.drift import Drift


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

    Raises
    ------
    UnreadableFilesError
        If any file can't be read, as in `Model.predict`.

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
    batches = list(model.predictor(opened).batches(opened))
    answers = joined_table(opened, batches).assign(row=np.arange(len(opened)))
    views = {name: np.concatenate([b.views[name] for b in batches]) for name in batches[0].views}
    reference = model.for_inputs(opened).reference
    assert reference is not None
    now = model.task.counts(answers[model.task.column], model.classes) / max(1, len(answers))
    return reference.compare(views, answers[["row", "path", model.task.column]], now)
