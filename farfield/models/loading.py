"""Opening an exported model of any kind."""

from pathlib import Path

from farfield.core.errors import FarfieldError
from farfield.core.storage import read_description
from farfield.models.base import Model, PathName


def load(path: PathName, device: str = "cpu") -> Model:
    """Open an exported model.

    Parameters
    ----------
    path : str or path
        A model's file, or a folder that holds it as model.safetensors.
    device : str
        "cpu", "auto", "cuda", "cuda:N" or "mps".

    Returns
    -------
    Model

    Examples
    --------
    >>> import numpy as np, farfield
    >>> features = np.tile(np.eye(2), (20, 1)) + np.random.default_rng(0).normal(0, 0.1, (40, 2))
    >>> found = farfield.compare(features, ["cat", "dog"] * 20, ["a"] * 20 + ["b"] * 20, "probe")
    >>> found.model("probe").save("model.safetensors")
    >>> farfield.load("model.safetensors").classes
    ['cat', 'dog']
    """
    file = Path(path) / "model.safetensors" if Path(path).is_dir() else Path(path)
    kind = read_description(file).get("kind")
    # Imported here, so that a clip model needs no torch and an image model no compiler.
    if kind in ("feature_model", "image_model", "clip_feature_model"):
        from farfield.models.features import FeatureModel

        return FeatureModel.load(file, device)
    if kind == "clip_model":
        from farfield.models.clips import ClipModel

        return ClipModel.load(file, device)
    raise FarfieldError(f"{file} is a Farfield {kind}, not an exported model: those are in models/")
