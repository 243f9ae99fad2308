"""Histograms of unsigned gradient directions, with nothing learned."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from farfield.networks.edges import colour_gradients

BINS, CELLS, LARGEST_SIDE = 9, 6, 48


def average_pool(maps: Tensor, side: int) -> Tensor:
    """`adaptive_avg_pool2d`, which on MPS needs sizes that divide (pytorch#96056)."""

    def means(length: int) -> Tensor:
        cells = torch.arange(side, device=maps.device)[:, None]
        places = torch.arange(length, device=maps.device)
        inside = ((places + 1) * side > cells * length) & (places * side < (cells + 1) * length)
        return (inside / inside.sum(1, keepdim=True)).to(maps.dtype)

    return means(maps.shape[-2]) @ (maps @ means(maps.shape[-1]).T)


def direction_votes(images: Tensor) -> Tensor:
    """(n, 9, height, width): each pixel's gradient, shared between the two nearest directions."""
    dx, dy = colour_gradients(images.mean(1, keepdim=True))
    direction = torch.atan2(dy, dx) * (BINS / math.pi)
    bins = torch.arange(BINS, device=images.device).view(1, -1, 1, 1)
    gap = ((direction - bins + BINS / 2) % BINS - BINS / 2).abs()
    return (1 - gap).clamp_min(0) * (dx * dx + dy * dy).sqrt()  # ONNX has no hypot.


class Hog(nn.Module):
    """6 x 6 cells of 9 directions, normalised in overlapping blocks of 2 x 2 cells."""

    def forward(self, images: Tensor) -> Tensor:
        if images.shape[-1] > LARGEST_SIDE:
            images = average_pool(images, LARGEST_SIDE)
        blocks = F.unfold(average_pool(direction_votes(images), CELLS), 2)
        clipped = F.normalize(blocks, dim=1, eps=1e-2).clamp(max=0.2)
        return F.normalize(clipped, dim=1, eps=1e-2).flatten(1)
