"""Opening an exported model of any kind."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from farfield.core.errors import FarfieldError, needing_memory
from farfield.core.storage import Arrays, load_arrays, read_description, read_version
from farfield.models.base import Model, PathName
from farfield.models.migrations import MODEL_KINDS, migrate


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
    if (kind := read_description(file).get("kind")) not in MODEL_KINDS:
        raise FarfieldError(
            f"{file} is a Farfield {kind}, not an exported model: those are in models/"
        )
    arrays, stored = load_arrays(file)
    # Imported here, so that a clip model needs no torch and an image model no compiler.
    if kind == "clip_model":
        from farfield.models.clips import ClipModel

        with _naming_damage(file, arrays):
            return ClipModel.unpack(*migrate(arrays, stored, read_version(file)), device)
    from farfield.models.features import FeatureModel
    from farfield.networks.devices import choose_device

    with _naming_damage(file, arrays):
        model = FeatureModel.unpack(*migrate(arrays, stored, read_version(file)))
    model.device = choose_device(device)
    return model


@contextmanager
def _naming_damage(file: Path, arrays: Arrays) -> Iterator[None]:
    """In a file with no checksum, damage shows only in the values, shapes and names."""
    try:
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise FarfieldError("some of its numbers are not finite")
        with needing_memory(file):
            yield
    except Exception as error:
        if isinstance(error, MemoryError) or isinstance(error.__cause__, ImportError):
            raise
        cause = str(error).strip().partition("\n")[0]
        raise FarfieldError(f"{file} is damaged: {cause}") from error
