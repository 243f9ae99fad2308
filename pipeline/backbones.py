"""The decoded images and a line's backbone, as `prepare_backbone` stored it."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from farfield.core.files import read_json
from farfield.core.settings import Recipe
from farfield.datasets.preprocessor import Preprocessor
from farfield.features.featurizer import MAIN
from farfield.features.images import ImageFeaturizer
from farfield.features.joined import ViewedImages, views_featurizer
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
    def second_weights(self) -> Path:
        return self.folder / "second_encoder.safetensors"

    def view(self, number: int) -> Path:
        return self.folder / f"view_{number:02}.npy"

    @property
    def pretrained(self) -> bool:
        return self.weights.exists()

    def images(self, recipe: Recipe, runtime: Runtime) -> Images:
        about, pixels = read_json(self.folder / "backbone.json"), np.load(paths.PIXELS, "r")
        name, preprocessor = about["name"], Preprocessor.restore(about["preprocessor"])
        images = partial(Images, pixels, preprocessor=preprocessor)
        if not self.pretrained:
            return images(Architecture(**about["architecture"]), name, recipe, runtime)
        load = partial(load_encoder, self.weights)
        if weights := dict(about.get("views", ())):
            views = {view: np.load(self.view(n), "r") for n, view in enumerate(weights)}
            return ViewedImages(
                pixels,
                load,
                name,
                recipe,
                runtime,
                views[MAIN],
                preprocessor=preprocessor,
                all_views=views,
                weights=weights,
                load_featurizer=partial(self._featurizer, preprocessor),
            )
        features = np.load(self.folder / "features.npy", "r")
        tokens = np.load(self.tokens, "r") if self.tokens.exists() else None
        return images(load, name, recipe, runtime, features, tokens)

    def _featurizer(self, preprocessor: Preprocessor) -> ImageFeaturizer:
        second = load_encoder(self.second_weights) if self.second_weights.exists() else None
        first = views_featurizer(load_encoder(self.weights), None)
        return replace(first, second=second, preprocessor=preprocessor)
