"""SigLIP's vector of a whole image, and of each region of it."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

REGIONS_A_SIDE = 4


def attention_pool(pool: Any, tokens: Tensor, with_regions: bool = False) -> Tensor:
    """SigLIP's head. With its one query, no token needs a key or a value of its own.

    `with_regions` appends, row by row, what the head gives if it attends to one region alone.
    Those vectors can be compared with a text's too, and a small thing counts for more in them.
    """
    heads = pool.attention.num_heads
    weights = pool.attention.in_proj_weight.unflatten(0, (3, heads, -1))
    biases = pool.attention.in_proj_bias.view(3, heads, -1)
    query = (weights[0] @ pool.probe.flatten() + biases[0]) * biases.shape[2] ** -0.5
    attention = (tokens @ torch.einsum("hd,hdw->wh", query, weights[1])).mT[:, None]
    if with_regions:
        attention = attention + tokens.new_tensor(_masks(tokens.shape[1]))[:, None]
    seen = attention.softmax(3).flatten(1, 2) @ tokens
    values = torch.einsum("nrhw,hdw->nrhd", seen.unflatten(1, (-1, heads)), weights[2]) + biases[2]
    pooled = pool.attention.out_proj(values.flatten(2))
    return (pooled + pool.mlp(pool.layernorm(pooled))).flatten(1)


def _masks(tokens: int) -> np.ndarray:
    """0 for the tokens that the whole image and each region overlap, and far below 0 for others."""
    edges = np.linspace(0, side := math.isqrt(tokens), REGIONS_A_SIDE + 1)
    inside = (np.arange(side) + 1 > edges[:-1, None]) & (np.arange(side) < edges[1:, None])
    return np.where(np.r_[np.ones((1, tokens)), np.kron(inside, inside)], 0, -1e4)
