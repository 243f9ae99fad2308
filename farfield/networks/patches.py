"""An image as a grid of patches, each described at several depths."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from farfield.networks.devices import as_input
from farfield.networks.encoders import Encoder
from farfield.networks.hog import direction_votes
from farfield.networks.inference import lean_form
from farfield.networks.last_blocks import all_streams
from farfield.networks.layers import tapped_blocks
from farfield.networks.vit import has_lean_form

_FEWEST_PATCHES, _USUAL_PATCHES, _MOST_PATCHES = 64, 600, 2400
_USUAL_PIXELS = 500_000
_LONGEST_TILE = 37  # patches, as DINOv2 was trained. Attention over more would be slow too.
_HOG_SIDE, _CNN_SIDE = 14, 16


def has_patches(encoder: Encoder) -> bool:
    name = encoder.architecture.name
    return name == "hog" or _is_cnn(encoder) or (name == "dinov2" and has_lean_form(encoder))


def _is_cnn(encoder: Encoder) -> bool:
    """Whether it is a timm network that takes any size, and gives maps at the usual strides."""
    backbone = encoder.backbone
    is_fixed = getattr(backbone, "pretrained_cfg", {}).get("fixed_input_size")
    return hasattr(backbone, "forward_intermediates") and not is_fixed and bool(_stages(encoder))


def _stages(encoder: Encoder) -> list[int]:
    """The places of its last maps at half a patch's side and at a whole one, if it has both."""
    maps = getattr(encoder.backbone, "feature_info", ())
    places = {each["reduction"]: place for place, each in enumerate(maps)}
    strides = _CNN_SIDE // 2, _CNN_SIDE
    return [places[stride] for stride in strides] if set(strides) <= set(places) else []


def patch_side(encoder: Encoder) -> int:
    if _is_cnn(encoder):
        return _CNN_SIDE
    return int(encoder.architecture.config.get("patch_size", _HOG_SIDE))


def patch_count(pixels: float, side: int) -> int:
    """Beyond half a megapixel, an image of four times the area gets twice the patches.

    A small image gets fewer, so that its sides are enlarged at most twice.
    """
    by_area = _USUAL_PATCHES * max(1, pixels / _USUAL_PIXELS) ** 0.5
    return round(np.clip(min(by_area, 4 * pixels / side**2), _FEWEST_PATCHES, _MOST_PATCHES))


def patch_grid(height: int, width: int, count: int) -> tuple[int, int]:
    """Rows and columns of about `count` patches in the image's shape, which fill equal tiles."""

    def along(ratio: float) -> int:
        length = min(count, max(1, round((count * ratio) ** 0.5)))
        across = max(1, round((count / ratio) ** 0.5))
        length = max(length, math.ceil(0.8 * count / across))  # if a thin strip was rounded down
        return math.ceil(length / _tiles(length)) * _tiles(length)

    return along(height / width), along(width / height)


def _tiles(length: int) -> int:
    return math.ceil(length / _LONGEST_TILE)


class PatchNetwork(nn.Module):
    """From uint8 (n, height, width, bands) to (n, patches, depths, width), row by row.

    Each group of three bands adds its own depths.
    """

    def __init__(
        self, encoder: Encoder, groups: list[tuple[int, ...]], lean: bool, overlap: int = 0
    ) -> None:
        """The `lean` form is quicker on a CPU, but can't be exported."""
        super().__init__()
        self.overlap = overlap
        self.encoder, self.groups, self.side = encoder, groups, patch_side(encoder)
        self.lean = lean_form(encoder) if lean and encoder.architecture.name == "dinov2" else None

    def forward(self, images: Tensor) -> Tensor:
        return torch.cat([self._of_rgb(as_input(images[..., list(g)])) for g in self.groups], 2)

    def _of_rgb(self, images: Tensor) -> Tensor:
        if self.encoder.architecture.name == "hog":
            return _histograms(images)
        if _is_cnn(self.encoder):
            return _pooled_maps(self.encoder, images, self.overlap)
        height, width = (length // _tiles(length // self.side) for length in images.shape[2:])
        rows = [
            torch.cat([self._tokens(tile) for tile in strip.split(width, 3)], 2)
            for strip in images.split(height, 2)
        ]
        return torch.cat(rows, 1).flatten(1, 2)

    def _tokens(self, tile: Tensor) -> Tensor:
        """(n, rows, columns, depths, width), each token of unit length."""
        backbone = self.encoder.backbone
        streams = (
            self.lean.streams(tile)
            if self.lean
            else all_streams(backbone, self.encoder.backbone_inputs(tile))
        )
        # The first quarter of the network sees little but grain.
        tapped = [streams[block][:, 1:] for block in tapped_blocks(len(streams) - 1)[:-1]]
        tokens = F.normalize(backbone.get_submodule("layernorm")(torch.stack(tapped, 2)), dim=3)
        return tokens.unflatten(1, (tile.shape[2] // self.side, -1))


def _pooled_maps(encoder: Encoder, images: Tensor, overlap: int) -> Tensor:
    """Two of a CNN's maps, at unit length.

    The coarse one is averaged around each patch, as in PatchCore. The fine one is averaged over
    the patch and `overlap` cells around it, each of which dilutes a small defect.
    """
    maps = encoder.backbone.forward_intermediates(  # type: ignore[operator]
        encoder.backbone_inputs(images), _stages(encoder), stop_early=True, intermediates_only=True
    )
    fine = F.avg_pool2d(maps[0], 2 + 2 * overlap, 2, overlap, count_include_pad=False)
    coarse = F.avg_pool2d(maps[1], 3, 1, 1, count_include_pad=False)
    fine = F.pad(fine, (0, 0, 0, 0, 0, coarse.shape[1] - fine.shape[1]))
    return F.normalize(torch.stack([fine, coarse], 1), dim=2).flatten(3).movedim(3, 1)


def _histograms(images: Tensor) -> Tensor:
    """Gradient directions and extreme colours, in windows of two sizes around each patch."""
    votes, depths = direction_votes(images), []
    soft = F.avg_pool2d(images, 3, 1, 1, count_include_pad=False)
    for margin in (2, _HOG_SIDE // 2):
        window = _HOG_SIDE + 2 * margin, _HOG_SIDE, margin
        edges = F.avg_pool2d(votes, *window, count_include_pad=False)
        light, dark = F.max_pool2d(soft, *window), -F.max_pool2d(-soft, *window)
        depths.append(torch.cat([(edges + 1e-4).sqrt(), 0.1 * light, 0.1 * dark], 1))
    return torch.stack(depths, 1).flatten(3).movedim(3, 1)
