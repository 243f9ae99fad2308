"""`adapt`'s views in a comparison, and their join for the methods that take one vector."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from farfield.datasets.training_set import Head, Representation, Views
from farfield.features.images import ImageFeaturizer, has_layer_views
from farfield.features.pixels import Images
from farfield.features.representations import Features
from farfield.networks.backbones import fetch_encoder
from farfield.networks.encoders import Encoder
from farfield.shallow.views import ViewProbe, ViewSpace


def views_featurizer(encoder: Encoder, second_backbone: str | None) -> ImageFeaturizer:
    """It takes no class names, since a comparison's other methods could not use them."""
    size = encoder.architecture.image_size
    second = fetch_encoder(second_backbone, "pretrained", size) if second_backbone else None
    return ImageFeaturizer(encoder, layers=has_layer_views(encoder), second=second)


@dataclass(kw_only=True)
class ViewedImages(Images):
    """Images of which a frozen featurizer has given all its views."""

    all_views: Views
    weights: Mapping[str, float]
    load_featurizer: Callable[[], ImageFeaturizer]

    @property
    def views(self) -> Views:
        return self.all_views

    @property
    def view_weights(self) -> Mapping[str, float]:
        return self.weights

    def featurizer(self) -> ImageFeaturizer:
        return self.load_featurizer()

    def label(self, kind: str) -> str:
        if kind == "pixels":
            return super().label(kind)
        second = self.recipe.second_backbone
        names = f"{self.name} with {Path(second).name}" if second else self.name
        return f"{names} (pretrained, frozen views)"


@dataclass(frozen=True)
class JoinedHead:
    """A head on one vector, beside the linear map that makes that vector of the views."""

    join: ViewProbe
    head: Head

    def scores(self, samples: Representation, rows: np.ndarray) -> np.ndarray:
        joined = Features(self.join.scores(samples, rows).astype(np.float32))
        return self.head.scores(joined, np.arange(len(rows)))


def join_views(
    images: ViewedImages, rows: np.ndarray, is_target: np.ndarray
) -> tuple[Features, ViewProbe]:
    """All images in the coordinates that `auto` works in, and the map from the views to those.

    Only the images of `rows` decide the map, and no label does.
    """
    space = ViewSpace(images.views, images.view_weights, rows, is_target)
    values = space.coordinates(np.arange(len(images.pixels)))
    join = space.probe(np.eye(values.shape[1], dtype=np.float32), 0)
    return Features(values, recipe=images.recipe, runtime=images.runtime), join
