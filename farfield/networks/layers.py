"""What a vision transformer's tokens say at several depths: the views of one pass."""

from collections.abc import Sequence

import torch
from torch import Tensor

DEPTHS = 4


def tapped_blocks(count: int) -> list[int]:
    """The block that ends each quarter of the network, counted from 1, the last one first."""
    return [-(-count * quarter // DEPTHS) for quarter in range(DEPTHS, 0, -1)]


def token_summary(tokens: Tensor) -> Tensor:
    """The class token and the patches' mean, deviation and maximum, from a block's tokens."""
    patches = tokens[:, 1:]
    mean = patches.mean(1)
    deviation = (patches - mean[:, None]).square().mean(1).sqrt()
    return torch.cat([tokens[:, 0], mean, deviation, patches.amax(1)], dim=1)


def layer_summaries(streams: Sequence[Tensor], norm: torch.nn.Module) -> Tensor:
    """`streams` are the tokens before the first block, and after each one."""
    tapped = (streams[block] for block in tapped_blocks(len(streams) - 1))
    return torch.cat([token_summary(norm(tokens.float())) for tokens in tapped], dim=1)
