"""The one pass of all images through the blocks that stay frozen."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from farfield.core.errors import FarfieldError
from farfield.core.files import atomic, scratch_array
from farfield.core.parallel import progress
from farfield.core.seeding import random_stream
from farfield.core.settings import Augmentation
from farfield.networks import last_blocks
from farfield.networks.augment import DRAWS, contrastive_view, strong_view
from farfield.networks.devices import as_input, send
from farfield.networks.encoders import Encoder

View = Callable[[Tensor, Tensor, Augmentation], Tensor]
KEPT_VIEW: dict[str, View] = {"udg": contrastive_view, "clda": strong_view}  # by line


def has_last_blocks(encoder: Encoder) -> bool:
    design = encoder.architecture
    is_dinov2 = (design.library, design.name) == ("transformers", "dinov2")
    return is_dinov2 and design.pretrained and design.image_size >= 2 * design.config["patch_size"]


def with_trained_blocks(encoder: Encoder, count: int) -> Encoder:
    """A copy in which only the last `count` blocks train, or with 0 all of it."""
    if count == encoder.architecture.trained_blocks:
        return encoder
    if count and not has_last_blocks(encoder):
        raise FarfieldError("the recipe's trained_blocks needs a pretrained DINOv2 as its backbone")
    design = replace(encoder.architecture, trained_blocks=count)
    changed = Encoder(design, copy.deepcopy(encoder.backbone).requires_grad_(True))
    changed.projector = copy.deepcopy(encoder.projector)
    return changed


@torch.no_grad()
def keep_tokens(
    path: Path | None, encoder: Encoder, pixels: np.ndarray, view: View, settings: Augmentation,
    device: torch.device,
) -> np.ndarray:  # fmt: skip
    """Write the images' tokens as a .npy file, or a scratch file, and return it mapped.

    `view` augments pixels.
    """
    design, step = encoder.architecture, 8 if device.type == "cpu" else 128
    side = design.image_size // (patch := design.config["patch_size"])
    shape = len(pixels), last_blocks.token_count(side), design.config["hidden_size"]
    draws = random_stream("kept views").random((len(pixels), last_blocks.KEPT_VIEWS, DRAWS), "f4")
    encoder.to(device).eval()

    def tokens(images: Tensor) -> Tensor:
        inputs = encoder.backbone_inputs(images)
        with encoder.precision(device, training=True):
            return last_blocks.begin(encoder.backbone, inputs, design.trained_blocks)

    def chunks() -> Iterator[bytes]:
        for start in progress(range(0, len(pixels), step), "tokens"):
            batch, own = (send(np.array(a[start : start + step]), device) for a in (pixels, draws))
            small = F.interpolate(
                as_input(batch), side // 2 * patch, mode="bilinear", antialias=True
            )
            views = torch.cat([view(small, each, settings) for each in own.unbind(1)])
            kept = [tokens(as_input(batch)), *tokens(views).split(len(batch))]
            yield torch.cat(kept, dim=1).cpu().numpy().tobytes()
        encoder.cpu().train()

    if path is None:
        return scratch_array(chunks(), "<f2", shape)
    with atomic(path) as partial, partial.open("wb") as stream:
        header = {"descr": "<f2", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(stream, header)
        stream.writelines(chunks())
    return np.load(path, "r")
