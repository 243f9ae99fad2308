"""Which featurizer serves which inputs."""

import logging
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from farfield.core.errors import FarfieldError
from farfield.core.storage import Arrays
from farfield.datasets.inputs import Inputs, open_inputs
from farfield.datasets.kinds import kind_of
from farfield.datasets.preprocessor import Preprocessor
from farfield.features.featurizer import MAIN, Featurizer, GivenFeatures
from farfield.features.images import (
    ImageFeaturizer,
    has_layer_views,
    unpack_encoder,
    without_siglip,
)
from farfield.features.names import ClipTextSide, TextSide
from farfield.features.odd_patches import OddPatches
from farfield.networks.backbones import fetch_pretrained
from farfield.networks.devices import choose_device
from farfield.networks.encoders import Encoder
from farfield.networks.hub import is_downloaded
from farfield.networks.outside import module_encoder

log = logging.getLogger(__name__)
DEFAULT_BACKBONES = {"images": "facebook/dinov2-small", "videos": "microsoft/xclip-base-patch32"}
SECOND_BACKBONE = "google/siglip2-base-patch16-224"  # beside the default one for images
FAST = "fast"  # the default backbone, without the second one
Backbone = str | os.PathLike | nn.Module | None
Weights = str | os.PathLike | None
_DOWNLOADS = {
    DEFAULT_BACKBONES["images"]: "DINOv2-small (88 MB), once.",
    DEFAULT_BACKBONES["videos"]: "X-CLIP (790 MB), once. --backbone none needs no download.",
    SECOND_BACKBONE: "SigLIP 2 (1.5 GB), once. --backbone fast does without it.",
}


def embed(
    inputs: Any, backbone: Backbone = None, *, device: str = "auto", weights: Weights = None
) -> np.ndarray:
    """Compute a pretrained backbone's features of images or clips.

    Features are cached by each image's content, so an image that was seen before costs little.
    An image with more than 8 bits is scaled by its own values, and only three bands are read.
    Use `Embedder` to scale all images alike and to read every band.

    Parameters
    ----------
    inputs : a folder, archive or table, or a sequence of paths, PIL images or arrays
        A 2-D float array is taken for features, and returned as it is.
    backbone : str or torch.nn.Module, optional
        A Hugging Face, timm or torchvision name, a saved model, or "hog", which needs no download.
        The default is "facebook/dinov2-small", and for clips "microsoft/xclip-base-patch32".
    device : str
        "auto", "cpu", "cuda", "cuda:N" or "mps".
    weights : path, optional
        A file of weights for the architecture that `backbone` names.

    Returns
    -------
    float32 array of shape (n, width)
        In the order of the inputs. A folder's files are sorted by path.

    Examples
    --------
    >>> import numpy as np, farfield
    >>> farfield.embed(np.zeros((3, 40, 60, 3), np.uint8), backbone="hog").shape
    (3, 900)
    """
    return embed_through(None, inputs, backbone, device, weights)


def embed_through(
    preprocessor: Preprocessor | None,
    inputs: Any,
    backbone: Backbone,
    device: str,
    weights: Weights,
) -> np.ndarray:
    """As `embed`, with a fitted preprocessor if there is one."""
    opened = open_inputs(inputs, kind := kind_of(inputs))
    featurizer = featurizer_for(opened, kind, backbone, weights=weights)
    if isinstance(featurizer, ImageFeaturizer):
        preprocessor = preprocessor or Preprocessor.for_bands([list(opened.items)], all_bands=False)
        featurizer = replace(featurizer, preprocessor=preprocessor)
    views, causes = featurizer.read(opened, choose_device(device))
    if causes:
        raise FarfieldError(opened.name_unreadable(causes))
    return views[MAIN]


def featurizer_for(
    inputs: Inputs, kind: str, backbone: Backbone, all_views: bool = False, weights: Weights = None
) -> Featurizer:
    """Unless `all_views`, it computes the main view alone."""
    if isinstance(inputs.items, np.ndarray):
        return GivenFeatures(inputs.items.shape[1], inputs.columns)
    if weights and (backbone is None or isinstance(backbone, nn.Module)):
        raise FarfieldError("weights: name their architecture as the backbone, such as resnet18")
    name = backbone_name(kind, backbone)
    if isinstance(backbone, nn.Module):
        encoder: Encoder | None = module_encoder(backbone)
    else:
        encoder = (
            None if (kind, name) == ("videos", "none") else _fetch(name, kind == "videos", weights)
        )
    if kind == "videos":
        from farfield.features.clips import ClipFeaturizer  # Images need no video code.

        is_xclip = encoder is not None and encoder.architecture.name == "xclip"
        has_text = is_xclip and not weights and not Path(name).is_file()
        return ClipFeaturizer(encoder, text=ClipTextSide(name) if has_text else None)
    assert encoder is not None
    if not all_views:
        return ImageFeaturizer(encoder)
    second = _second_backbone() if backbone is None else None
    is_siglip = encoder.architecture.name == "siglip_vision_model"
    own_text = is_siglip and not weights and not Path(name).is_file()
    text = SECOND_BACKBONE if second else name if own_text else None
    layers = has_layer_views(encoder)
    return ImageFeaturizer(encoder, False, layers, second, TextSide(text) if text else None)


def backbone_name(kind: str, backbone: Backbone) -> str:
    if isinstance(backbone, nn.Module):
        return type(backbone).__name__
    if not isinstance(backbone, str | os.PathLike | None):
        raise FarfieldError(
            f"backbone: give a name, a path or a torch.nn.Module, not a {type(backbone).__name__}"
        )
    return DEFAULT_BACKBONES[kind] if backbone in (None, "", FAST) else str(backbone)


def _fetch(name: str, for_clips: bool = False, weights: Weights = None) -> Encoder:
    if name in _DOWNLOADS and not weights and not is_downloaded(name):
        log.warning("Downloading %s", _DOWNLOADS[name])
    return fetch_pretrained(name, for_clips, str(weights or "pretrained"))


def _second_backbone() -> Encoder:
    try:
        return _fetch(SECOND_BACKBONE)
    except FarfieldError as error:
        raise without_siglip(error) from error


def unpack_featurizer(arrays: Arrays, stored: dict[str, Any], width: int) -> Featurizer:
    """The reverse of `Featurizer.pack`. `width` is that of the features that the head takes."""
    if "codebook" in arrays:
        from farfield.features.clips import ClipFeaturizer

        return ClipFeaturizer.unpack(arrays, stored)
    kind = OddPatches if "bank.points" in arrays else ImageFeaturizer
    if encoder := unpack_encoder(arrays, stored, with_maps=kind is OddPatches):
        return kind.unpack(encoder, arrays, stored)
    return GivenFeatures(width, stored.get("columns"))
