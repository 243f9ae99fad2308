"""Images as a representation: pixels for networks to train on, and a backbone's features."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from farfield.core.settings import Recipe
from farfield.datasets.preprocessor import Preprocessor
from farfield.datasets.training_set import Representation
from farfield.features.images import ImageFeaturizer
from farfield.networks.augment import strong_view
from farfield.networks.embedding import run_network
from farfield.networks.encoders import Architecture, Encoder, hog_encoder, seeded
from farfield.networks.kept_tokens import View, keep_tokens, with_trained_blocks
from farfield.networks.training import Runtime


@dataclass
class Images(Representation):
    """`pixels` is uint8 (samples, size, size, 3).

    Its features are those of a pretrained backbone, and otherwise gradient histograms.
    """

    pixels: np.ndarray
    backbone: Callable[[], Encoder] | Architecture  # loads a pretrained one, or describes a new one
    name: str
    recipe: Recipe = Recipe()
    runtime: Runtime = Runtime()
    known_features: np.ndarray | None = None
    known_tokens: np.ndarray | None = None
    kept_view: View = strong_view  # of which a few are kept as tokens, for `trained_blocks`
    preprocessor: Preprocessor = Preprocessor()  # that made the pixels

    def __post_init__(self) -> None:
        if not self.recipe.frozen:
            self.offers = (*self.offers, "pixels")
        if not isinstance(self.backbone, Architecture):
            self.backbone = cache(self.backbone)

    @property
    def pretrained(self) -> bool:
        return not isinstance(self.backbone, Architecture)

    def start(self, seed: int) -> Encoder:
        """The encoder that training starts from. Copy it before changing it."""
        if not isinstance(self.backbone, Architecture):
            return self._pretrained_start
        with seeded("encoder", seed):
            return with_trained_blocks(Encoder(self.backbone), self.recipe.trained_blocks)

    @cached_property
    def _pretrained_start(self) -> Encoder:
        return with_trained_blocks(self.feature_encoder(), self.recipe.trained_blocks)

    def feature_encoder(self) -> Encoder:
        if isinstance(self.backbone, Architecture):
            return hog_encoder(self.pixels.shape[1])
        return self.backbone()

    def featurizer(self) -> ImageFeaturizer:
        """What gives a new image the views that these have."""
        return ImageFeaturizer(self.feature_encoder(), preprocessor=self.preprocessor)

    def inputs_for(self, encoder: Encoder) -> np.ndarray:
        """The pixels, or their kept tokens if only this encoder's last blocks train."""
        if not encoder.architecture.trained_blocks:
            return self.pixels
        if self.known_tokens is None:
            self.known_tokens = keep_tokens(
                None, self.start(0), self.pixels, self.kept_view,
                self.recipe.augment, self.runtime.device,
            )  # fmt: skip
        return self.known_tokens

    @property
    def features(self) -> np.ndarray:
        if self.known_features is None:
            self.known_features = run_network(
                self.feature_encoder(), self.pixels, None, self.runtime.device
            )
        return self.known_features

    def label(self, kind: str) -> str:
        """Tables must tell a pretrained network from one trained from scratch."""
        if not self.pretrained:
            return f"{self.name} (from scratch)" if kind == "pixels" else "hog"
        blocks = self.recipe.trained_blocks
        trained = f"last blocks trained: {blocks}" if blocks else "trained further"
        return f"{self.name} (pretrained, {trained if kind == 'pixels' else 'frozen'})"
