"""Use a model that the pipeline exported.

model = farfield.load("models/clda")
table = model.predict(["a.jpg", "more/"])
"""

from pipeline.core.errors import FarfieldError
from pipeline.models.base import Model, UnreadableFilesError
from pipeline.models.loading import load_model as load

__all__ = ["FarfieldError", "Model", "UnreadableFilesError", "load"]
