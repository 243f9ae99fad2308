"""The decoded images and a line's backbone, as `prepare_backbone` stored it."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from farfield.core.files import read_json
from farfield.core.settings import Recipe
from farfield.datasets.preprocessor import Preprocessor
from farfield.features.pixels import Images
from farfield.networks.encoders import Architecture, load_encoder
from farfield.networks.training import Runtime
from pipeline import paths


@dataclass(frozen=True)
class Backbone:
    folder: Path

    @classmethod
    def of(cls, line: str) -> "Backbone":
        return cls(paths.BACKBONES / line)

    @property
    def weights(self) -> Path:
        return self.folder / paths.BACKBONE_WEIGHTS

    @property
    def tokens(self) -> Path:
        return self.folder / "tokens.npy"

    @property
    def pretrained(self) -> bool:
        return self.weights.exists()

    def images(self, recipe: Recipe, runtime: Runtime) -> Images:
        about, pixels = read_json(self.folder / "backbone.json"), np.load(paths.PIXELS, "r")
        images = partial(Images, pixels, preprocessor=Preprocessor.restore(about["preprocessor"]))
        if not self.pretrained:
            return images(Architecture(**about["architecture"]), about["name"], recipe, runtime)
        load, features = (
            partial(load_encoder, self.weights),
            np.load(self.folder / "features.npy", "r"),
        )
        tokens = np.load(self.tokens, "r") if self.tokens.exists() else None
        return images(load, about["name"], recipe, runtime, features, tokens)
