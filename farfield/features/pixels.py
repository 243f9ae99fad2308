"""Images as a representation: pixels for networks to train on, and a backbone's features."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from farfield.core.settings import Recipe
from farfield.datasets.training_set import Representation
from farfield.networks.embedding import run_network
from farfield.networks.encoders import Architecture, Encoder, hog_encoder, seeded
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
            return self.backbone()
        with seeded("encoder", seed):
            return Encoder(self.backbone)

    def feature_encoder(self) -> Encoder:
        return self.start(0) if self.pretrained else hog_encoder(self.pixels.shape[1])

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
        return f"{self.name} (pretrained, {'trained further' if kind == 'pixels' else 'frozen'})"
