"""Training only DINOv2's last blocks, on tokens that the blocks before them gave once.

An image's tokens are one float16 array: those of the plain image, and then those of a few
augmented views at half its side. A training view has as many tokens as one of those small views.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from farfield.core.settings import Augmentation

KEPT_VIEWS = 2


def are_tokens(inputs: Tensor | np.ndarray) -> bool:
    return inputs.ndim == 3


def token_count(side: int) -> int:
    """Of an image with this many patches a side. Each view has a class token of its own."""
    return 1 + side**2 + KEPT_VIEWS * (1 + (side // 2) ** 2)


def blocks_of(backbone: nn.Module) -> Any:
    return next(each for each in backbone.modules() if isinstance(each, nn.ModuleList))


def freeze_all_but(backbone: Any, count: int) -> None:
    backbone.requires_grad_(False)
    for part in (*blocks_of(backbone)[-count:], backbone.layernorm):
        part.requires_grad_(True)


def all_streams(backbone: Any, inputs: Tensor) -> list[Tensor]:
    """The tokens before the first block, and after each one.

    transformers' `output_hidden_states` would leave hooks on the blocks, which can't be pickled.
    """
    streams = [backbone.embeddings(inputs)]
    for block in blocks_of(backbone):
        streams.append(_first(block(streams[-1])))
    return streams


def begin(backbone: Any, inputs: Tensor, count: int) -> Tensor:
    """The tokens that normalised images have before the last `count` blocks."""
    tokens = backbone.embeddings(inputs)
    for block in blocks_of(backbone)[:-count]:
        tokens = _first(block(tokens))
    return tokens.half()


def finish(backbone: Any, tokens: Tensor, count: int, image_size: int) -> Tensor:
    """The features of a view's tokens, or of the plain image among all its kept tokens."""
    tokens = tokens[:, : 1 + (image_size // backbone.config.patch_size) ** 2].float()
    *blocks, last = blocks_of(backbone)[-count:]
    for block in blocks:
        tokens = _first(block(tokens))
    # Only the class token leaves the last block.
    summary = tokens[:, 0] + last.layer_scale1(_first(last.attention(last.norm1(tokens)))[:, 0])
    summary = summary + last.layer_scale2(last.mlp(last.norm2(summary)))
    return backbone.layernorm(summary).float()


def cropped_view(batch: Tensor, draws: Tensor, settings: Augmentation) -> Tensor:
    """The class token, and a grid of the plain image's patches within a random crop."""
    side = _patches_a_side(batch.shape[1])
    extent = (settings.crop + (1 - settings.crop) * draws[:, :1]).sqrt()
    grid = (torch.arange(side // 2, device=batch.device) + draws[:, 1:2]) / (side // 2)
    rows, columns = (
        (side * (draws[:, [n]] * (1 - extent) + grid * extent)).long().clamp(max=side - 1)
        for n in (2, 3)
    )
    patches = 1 + (rows[:, :, None] * side + columns[:, None]).flatten(1)
    return _take(batch, torch.cat([torch.zeros_like(patches[:, :1]), patches], dim=1))


def kept_view(batch: Tensor, draws: Tensor, settings: Augmentation) -> Tensor:
    """One of the augmented views."""
    side = _patches_a_side(batch.shape[1])
    length = 1 + (side // 2) ** 2
    first = 1 + side**2 + (draws[:, :1] * KEPT_VIEWS).long() * length
    return _take(batch, first + torch.arange(length, device=batch.device))


def any_view(batch: Tensor, draws: Tensor, settings: Augmentation) -> Tensor:
    """A crop or an augmented view, equally often."""
    views = cropped_view(batch, draws, settings), kept_view(batch, draws, settings)
    return torch.where(draws[:, 4, None, None] < 0.5, *views)


def _take(batch: Tensor, places: Tensor) -> Tensor:
    return batch[torch.arange(len(batch), device=batch.device)[:, None], places]


def _patches_a_side(count: int) -> int:
    return next(side for side in range(count) if token_count(side) == count)


def _first(output: Any) -> Tensor:
    """Some versions of transformers return the attention weights too."""
    return output[0] if isinstance(output, tuple) else output
