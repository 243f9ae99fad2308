"""Opening an exported model of any kind."""

from pathlib import Path

from pipeline.core.errors import FarfieldError
from pipeline.core.storage import read_description
from pipeline.models.base import Model, PathName


def load_model(path: PathName, device: str = "cpu") -> Model:
    """Open `models/<line>`, or the model.safetensors in it."""
    file = Path(path) / "model.safetensors" if Path(path).is_dir() else Path(path)
    kind = read_description(file).get("kind")
    # Imported here, so that a clip model needs no torch and an image model no compiler.
    if kind == "image_model":
        from pipeline.models.images import ImageModel

        return ImageModel.load(file, device)
    if kind == "clip_model":
        from pipeline.models.clips import ClipModel

        return ClipModel.load(file, device)
    raise FarfieldError(f"{file} is a Farfield {kind}, not an exported model: those are in models/")
