"""Which featurizer serves which inputs."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from farfield.core.errors import FarfieldError
from farfield.core.storage import Arrays
from farfield.datasets.inputs import Inputs, open_inputs
from farfield.datasets.kinds import kind_of
from farfield.features.featurizer import MAIN, Featurizer, GivenFeatures
from farfield.features.images import ImageFeaturizer, unpack_encoder
from farfield.features.names import TextSide
from farfield.networks.backbones import fetch_pretrained
from farfield.networks.devices import choose_device
from farfield.networks.encoders import Encoder
from farfield.networks.hugging_face import is_downloaded
from farfield.networks.vit import has_lean_form

log = logging.getLogger(__name__)
DEFAULT_BACKBONES = {"images": "facebook/dinov2-small", "videos": "microsoft/xclip-base-patch32"}
SECOND_BACKBONE = "google/siglip2-base-patch16-224"  # beside the default one for images
FAST = "fast"  # the default backbone, without the second one
_DOWNLOADS = {
    DEFAULT_BACKBONES["images"]: "DINOv2-small (88 MB), once.",
    DEFAULT_BACKBONES["videos"]: "X-CLIP (790 MB), once. --backbone none needs no download.",
    SECOND_BACKBONE: "SigLIP 2 (1.5 GB), once. --backbone fast does without it.",
}


def embed(inputs: Any, backbone: str | None = None, *, device: str = "auto") -> np.ndarray:
    """Compute a pretrained backbone's features of images or clips.

    Features are kept by each image's content, so an image that was seen before costs little.

    Parameters
    ----------
    inputs : a folder, archive or table, or a sequence of paths, PIL images or uint8 arrays
        A 2-D float array is taken for features, and returned as it is.
    backbone : str, optional
        A Hugging Face, timm or torchvision name, a saved model, or "hog", which needs no download.
        The default is "facebook/dinov2-small", and for clips "microsoft/xclip-base-patch32".
    device : str
        "auto", "cpu", "cuda", "cuda:N" or "mps".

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
    opened = open_inputs(inputs, kind := kind_of(inputs))
    featurizer = featurizer_for(opened, kind, backbone)
    views, causes = featurizer.read(opened, choose_device(device))
    if causes:
        raise FarfieldError(opened.name_unreadable(causes))
    return views[MAIN]


def featurizer_for(
    inputs: Inputs, kind: str, backbone: str | None, all_views: bool = False
) -> Featurizer:
    """Unless `all_views`, it computes the main view alone."""
    if isinstance(inputs.items, np.ndarray):
        return GivenFeatures(inputs.items.shape[1], inputs.columns)
    name = DEFAULT_BACKBONES[kind] if backbone in (None, "", FAST) else str(backbone)
    if kind == "videos":
        from farfield.features.clips import ClipFeaturizer  # Images need no video code.

        return ClipFeaturizer(None if name == "none" else _fetch(name, for_clips=True))
    encoder = _fetch(name)
    if not all_views:
        return ImageFeaturizer(encoder)
    second = None if backbone else _second_backbone()
    reads_text = encoder.architecture.name == "siglip_vision_model" and not Path(name).is_file()
    text = SECOND_BACKBONE if second else name if reads_text else None
    layers = has_lean_form(encoder) and encoder.architecture.name == "dinov2"
    return ImageFeaturizer(encoder, False, layers, second, TextSide(text) if text else None)


def _fetch(name: str, for_clips: bool = False) -> Encoder:
    if name in _DOWNLOADS and not is_downloaded(name):
        log.warning("Downloading %s", _DOWNLOADS[name])
    return fetch_pretrained(name, for_clips)


def _second_backbone() -> Encoder | None:
    try:
        return _fetch(SECOND_BACKBONE)
    except FarfieldError as error:
        log.warning("Going on without SigLIP 2 and the class names, since %s", error)
        return None


def unpack_featurizer(arrays: Arrays, stored: dict[str, Any], width: int) -> Featurizer:
    """The reverse of `Featurizer.pack`. `width` is that of the features that the head takes."""
    if "codebook" in arrays:
        from farfield.features.clips import ClipFeaturizer

        return ClipFeaturizer.unpack(arrays, stored)
    if encoder := unpack_encoder(arrays, stored):
        return ImageFeaturizer.unpack(encoder, arrays, stored)
    return GivenFeatures(width, stored.get("columns"))
