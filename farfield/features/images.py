"""Images' views, from a backbone."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import torch

from farfield.core.files import user_cache
from farfield.core.storage import Arrays, under_prefix, with_prefix
from farfield.datasets.images import read_picture
from farfield.datasets.inputs import Picture, content_keys
from farfield.datasets.training_set import Views
from farfield.features.featurizer import MAIN, Causes, Featurizer
from farfield.networks.embedding import run_network
from farfield.networks.encoders import Encoder, restore_encoder, stored_weights
from farfield.networks.kept_features import kept_features, picture_reader


@dataclass
class ImageFeaturizer(Featurizer):
    encoder: Encoder
    exact: bool = False  # in float32 on any processor, as a model of format 1 was scored

    @property
    def width(self) -> int:
        return self.encoder.width

    def views(self, samples: list[Picture], device: torch.device) -> tuple[Views, Causes]:
        reader = picture_reader(self.encoder, device)
        reader = replace(reader, features=_in_float32) if self.exact else reader
        features, causes = kept_features(
            self.encoder, reader, samples, content_keys(samples), device, user_cache()
        )
        return {MAIN: features}, causes

    def preview(self, sample: Picture, size: int) -> np.ndarray:
        return read_picture(sample, size, square=False)

    def trainable(self) -> Encoder | None:
        return self.encoder if self.encoder.architecture.pretrained else None

    def pack(self) -> tuple[Arrays, dict[str, Any]]:
        arrays, description = pack_encoder(self.encoder)
        return arrays, description | {"exact": self.exact}


def _in_float32(encoder: Encoder, pixels: list[np.ndarray], device: torch.device) -> np.ndarray:
    return run_network(encoder, np.stack(pixels), None, device)


def pack_encoder(encoder: Encoder | None) -> tuple[Arrays, dict[str, Any]]:
    if encoder is None:
        return {}, {"architecture": None}
    architecture = asdict(encoder.architecture)
    return with_prefix("encoder", stored_weights(encoder)), {"architecture": architecture}


def unpack_encoder(arrays: Arrays, stored: dict[str, Any]) -> Encoder | None:
    if not stored["architecture"]:
        return None
    return restore_encoder(under_prefix("encoder", arrays), stored["architecture"])
