"""Which featurizer serves which inputs."""

from typing import Any

import numpy as np

from farfield.core.errors import FarfieldError
from farfield.core.storage import Arrays
from farfield.datasets.inputs import Inputs, open_inputs
from farfield.datasets.kinds import kind_of
from farfield.features.featurizer import MAIN, Featurizer, GivenFeatures
from farfield.features.images import ImageFeaturizer, unpack_encoder
from farfield.networks.backbones import fetch_pretrained
from farfield.networks.devices import choose_device

DEFAULT_BACKBONES = {"images": "facebook/dinov2-small", "videos": "microsoft/xclip-base-patch32"}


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
    featurizer = featurizer_for(opened, kind, backbone, to_store=False)
    views, causes = featurizer.read(opened, choose_device(device))
    if causes:
        raise FarfieldError(opened.name_unreadable(causes))
    return views[MAIN]


def featurizer_for(
    inputs: Inputs, kind: str, backbone: str | None, to_store: bool = True
) -> Featurizer:
    if isinstance(inputs.items, np.ndarray):
        return GivenFeatures(inputs.items.shape[1], inputs.columns)
    name = str(backbone or DEFAULT_BACKBONES[kind])
    if kind == "images":
        return ImageFeaturizer(fetch_pretrained(name, False, to_store))
    from farfield.features.clips import ClipFeaturizer  # Images need not wait for the video code.

    return ClipFeaturizer(None if name == "none" else fetch_pretrained(name, True, to_store))


def unpack_featurizer(arrays: Arrays, stored: dict[str, Any], width: int) -> Featurizer:
    """The reverse of `Featurizer.pack`. `width` is that of the features that the head takes."""
    if "codebook" in arrays:
        from farfield.features.clips import ClipFeaturizer

        return ClipFeaturizer.unpack(arrays, stored)
    if encoder := unpack_encoder(arrays, stored):
        return ImageFeaturizer(encoder, stored.get("exact", False))
    return GivenFeatures(width, stored.get("columns"))
