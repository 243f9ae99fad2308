"""Where in an image a network finds its evidence: from gradients, or by hiding each place.

Both estimate how far a score falls if a place is replaced by what is usual in the image.
"""

import math
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

from farfield.networks.encoders import Encoder

MOST_CHEAP_WORK = 2e10  # weights times pixels; DINOv2-small has 55 times as much
_SMOOTHING = 0.6  # in cells
_STEPS, _WINDOW = 12, 3  # Occlusion cuts each side in 12 steps, and hides 3 x 3 of them at once.
_HIDDEN_AT_ONCE = 20
_REORDER_THEIR_TOKENS = "vit_mae", "hiera"


def is_cheap(encoder: Encoder) -> bool:
    """Whether the many passes of occlusion take no longer than one of a pretrained backbone."""
    weights = sum(each.numel() for each in encoder.parameters())
    return weights * encoder.architecture.image_size**2 <= MOST_CHEAP_WORK


def can_be_traced(encoder: Encoder) -> bool:
    design = encoder.architecture
    return not (
        any(family in design.name for family in _REORDER_THEIR_TOKENS)
        or any(each.is_inference() for each in chain(encoder.parameters(), encoder.buffers()))
    )


class Trace(TorchFunctionMode):
    """One image's pass through an encoder, with the grids of features that it made on the way.

    These are the outputs of convolutions, and the tokens that enter a LayerNorm. Unlike hooks, a
    function mode belongs to one thread, so others can use the encoder meanwhile.
    """

    def __init__(self, encoder: Encoder, image: Tensor) -> None:
        super().__init__()
        self._seen: dict[int, tuple[Tensor, Callable[[Tensor], Tensor]]] = {}
        with self:
            self.features = encoder(image.detach().requires_grad_())

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is F.layer_norm and len(args[1]) == 1:
            self._note(args[0], _of_tokens)
            return _steady_layer_norm(*args, **kwargs or {})
        output = func(*args, **kwargs or {})
        if func is F.conv2d:
            self._note(output, _of_maps)
        return output

    def _note(self, tensor: Tensor, as_grid: Callable[[Tensor], Tensor]) -> None:
        is_one_image = tensor.requires_grad and tensor.ndim in (3, 4) and len(tensor) == 1
        if is_one_image and min(as_grid(tensor).shape[:2]) > 1:
            self._seen.setdefault(id(tensor), (tensor, as_grid))

    @property
    def has_grids(self) -> bool:
        """A stored module has none, since ONNX Runtime runs it."""
        return bool(self._seen) and self.features.requires_grad

    def evidence(self, slopes: Tensor) -> Tensor:
        """(rows, columns) for a score whose gradient in the features is `slopes`.

        A place's gradient times its features' difference from their mean over the image, averaged
        over the deeper half of the grids. The shallower ones are mostly noise.
        """
        seen = list(self._seen.values())[len(self._seen) // 2 :]
        gradients = torch.autograd.grad(
            self.features, [tensor for tensor, _ in seen], slopes, materialize_grads=True
        )
        layers = []
        for (tensor, as_grid), gradient in zip(seen, gradients, strict=True):
            values = as_grid(tensor.detach().float())
            layers.append((as_grid(gradient) * (values - values.mean((0, 1)))).sum(2))
        return _on_finest_grid(layers).mean(0)


def summed(grids: Sequence[Tensor]) -> np.ndarray:
    """Several passes' evidence as one grid. It is smoothed, since neighbours share features."""
    from scipy import ndimage  # `farfield predict` starts sooner without SciPy.

    return ndimage.gaussian_filter(
        _on_finest_grid(grids).sum(0).cpu().numpy(), _SMOOTHING, mode="constant"
    )


def _steady_layer_norm(
    tokens: Tensor,
    shape: Any,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """LayerNorm, with no gradient through its divisor (Ali et al., ICML 2022).

    It ignores a token's length, so the true gradient would give a token's own content no credit.
    """
    centred = tokens.float() - tokens.float().mean(-1, keepdim=True)
    normal = centred * (centred.detach().square().mean(-1, keepdim=True) + eps).rsqrt()
    scaled = normal if weight is None else normal * weight
    return scaled if bias is None else scaled + bias


def _of_maps(maps: Tensor) -> Tensor:
    return maps[0].permute(1, 2, 0)


def _of_tokens(tokens: Tensor) -> Tensor:
    """(rows, columns, width). The class token and its like come before the patches."""
    if tokens.ndim == 4:
        return tokens[0]
    side = math.isqrt(tokens.shape[1])
    return tokens[0, -side * side :].unflatten(0, (side, side))


def _on_finest_grid(grids: Sequence[Tensor]) -> Tensor:
    """The grids at one size, stacked. Each keeps its sum."""
    size = max((grid.shape for grid in grids), key=math.prod)
    return torch.stack([
        F.interpolate(grid[None, None], size, mode="bilinear")[0, 0] * grid.numel() / size.numel()
        for grid in grids
    ])  # fmt: skip


def occlusion(pixels: np.ndarray, score: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """The score's fall when a window around each cell of a grid takes the image's mean colour.

    `pixels` is uint8 (size, size, bands), and `score` takes a batch of such (Zeiler and Fergus,
    ECCV 2014).
    """
    steps = min(_STEPS, len(pixels))
    edges, reach = np.linspace(0, len(pixels), steps + 1).round().astype(int), _WINDOW // 2
    spans = [
        slice(edges[max(0, n - reach)], edges[min(steps, n + reach + 1)]) for n in range(steps)
    ]
    windows, usual = [(a, b) for a in spans for b in spans], pixels.mean((0, 1)).round()
    scores = []
    for start in range(0, len(windows), _HIDDEN_AT_ONCE):
        batch = np.repeat(pixels[None], len(chosen := windows[start:][:_HIDDEN_AT_ONCE]), axis=0)
        for copy, window in zip(batch, chosen, strict=True):
            copy[window] = usual
        scores.append(score(batch))
    return (score(pixels[None]) - np.concatenate(scores)).reshape(steps, steps)
