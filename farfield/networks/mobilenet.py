"""MobileNetV3 (Howard et al., ICCV 2019), computed from weights that have timm's names.

timm takes as long to import as torch does, so a stored model runs without it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from farfield.networks.encoders import Architecture, Encoder


class _Stage(NamedTuple):
    blocks: int
    stride: int  # of the first block
    activation: str


_STAGES = {
    "mobilenetv3_large_100": [
        _Stage(1, 1, "relu"),
        _Stage(2, 2, "relu"),
        _Stage(3, 2, "relu"),
        _Stage(4, 2, "hardswish"),
        _Stage(2, 1, "hardswish"),
        _Stage(3, 2, "hardswish"),
    ],
    "mobilenetv3_small_100": [
        _Stage(1, 2, "relu"),
        _Stage(2, 2, "relu"),
        _Stage(3, 2, "hardswish"),
        _Stage(2, 1, "hardswish"),
        _Stage(3, 2, "hardswish"),
    ],
}
_ACTIVATIONS: dict[str, Callable[..., Tensor]] = {
    "none": lambda maps, inplace=False: maps,
    "relu": F.relu,
    "hardswish": F.hardswish,
}
_NORM_PARTS = "running_mean", "running_var", "weight", "bias"
_EPSILON = 1e-5


def is_mobilenet(design: Architecture) -> bool:
    """Whether the encoder is such a backbone on normalised colours, with nothing beside it."""
    is_altered = design.edges or design.colour or design.projector or design.standardised
    return design.library == "timm" and design.name in _STAGES and not (design.config or is_altered)


class _Layers(nn.Module, ABC):
    """The order of the layers. A subclass holds the weights."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.stages = _STAGES[name]

    @abstractmethod
    def convolve(
        self, maps: Tensor, name: str, norm: str, activation: str, stride: int = 1
    ) -> Tensor:
        """A convolution, a batch norm and an activation."""

    @abstractmethod
    def dense(self, name: str) -> tuple[Tensor, Tensor] | None:
        """The weight and bias of a convolution on pooled maps, if the network has this one."""

    def forward(self, images: Tensor) -> Tensor:
        maps = self.convolve(images, "conv_stem", "bn1", "hardswish", 2)
        for number, stage in enumerate(self.stages):
            for block in range(stage.blocks):
                start, stride = f"blocks.{number}.{block}.", 1 if block else stage.stride
                maps = self._block(maps, start, stage.activation, stride, widens=number > 0)
        last = f"blocks.{len(self.stages)}.0."
        maps = self.convolve(maps, f"{last}conv", f"{last}bn1", "hardswish")
        head = self.dense("conv_head")
        assert head is not None
        return F.hardswish(F.linear(maps.mean((2, 3)), *head))

    def _block(
        self, maps: Tensor, start: str, activation: str, stride: int, widens: bool
    ) -> Tensor:
        inner, norms = maps, (f"{start}bn{number}" for number in (1, 2, 3))
        if widens:
            inner = self.convolve(inner, f"{start}conv_pw", next(norms), activation)
        inner = self.convolve(inner, f"{start}conv_dw", next(norms), activation, stride)
        squeeze, excite = (self.dense(f"{start}se.conv_{end}") for end in ("reduce", "expand"))
        if squeeze and excite:
            gates = F.linear(F.linear(inner.mean((2, 3)), *squeeze).relu(), *excite)
            inner = inner * F.hardsigmoid(gates)[..., None, None]
        narrowing = "conv_pwl" if widens else "conv_pw"
        inner = self.convolve(inner, start + narrowing, next(norms), "none")
        return inner + maps if stride == 1 and inner.shape[1] == maps.shape[1] else inner


class MobileNet(_Layers):
    """It has the same state dict and outputs as timm's network without a classifier."""

    def __init__(self, name: str, weights: Mapping[str, np.ndarray]) -> None:
        super().__init__(name)
        self.layers = dict[str, nn.Module]()
        for key, array in weights.items():
            path, _, part = key.rpartition(".")
            layer: nn.Module = self
            for step in path.split("."):
                if not hasattr(layer, step):
                    layer.add_module(step, nn.Module())
                layer = layer.get_submodule(step)
            if part in ("weight", "bias"):
                layer.register_parameter(part, nn.Parameter(torch.tensor(array)))
            else:
                layer.register_buffer(part, torch.tensor(array))
            self.layers[path] = layer

    def convolve(
        self, maps: Tensor, name: str, norm: str, activation: str, stride: int = 1
    ) -> Tensor:
        weight = self.layers[name].get_parameter("weight")
        maps = _convolved(maps, weight, None, stride)
        mean, variance, scale, shift = (getattr(self.layers[norm], part) for part in _NORM_PARTS)
        maps = F.batch_norm(maps, mean, variance, scale, shift, self.training, eps=_EPSILON)
        return _ACTIVATIONS[activation](maps)

    def dense(self, name: str) -> tuple[Tensor, Tensor] | None:
        if (layer := self.layers.get(name)) is None:
            return None
        return layer.get_parameter("weight").flatten(1), layer.get_parameter("bias")


class LeanMobileNet(_Layers):
    """Gives an encoder's features with each batch norm folded into its convolution."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__(encoder.architecture.name)
        self.mean, self.std = encoder.mean, encoder.std
        self.weights = dict(encoder.backbone.state_dict())
        self.folded = dict[str, tuple[Tensor, Tensor]]()
        self(torch.zeros(1, *encoder.architecture.input_shape))  # This pass folds the layers.

    @torch.inference_mode()
    def forward(self, images: Tensor) -> Tensor:
        inputs = (images - self.mean) / self.std
        return super().forward(inputs.contiguous(memory_format=torch.channels_last))

    def convolve(
        self, maps: Tensor, name: str, norm: str, activation: str, stride: int = 1
    ) -> Tensor:
        if name not in self.folded:
            mean, variance, scale, shift = (self.weights[f"{norm}.{part}"] for part in _NORM_PARTS)
            scale = scale * (variance + _EPSILON).rsqrt()
            weight = self.weights[f"{name}.weight"] * scale.view(-1, 1, 1, 1)
            weight = weight.contiguous(memory_format=torch.channels_last)
            self.folded[name] = weight, shift - mean * scale
        return _ACTIVATIONS[activation](_convolved(maps, *self.folded[name], stride), inplace=True)

    def dense(self, name: str) -> tuple[Tensor, Tensor] | None:
        if (weight := self.weights.get(f"{name}.weight")) is None:
            return None
        return weight.flatten(1), self.weights[f"{name}.bias"]


def _convolved(maps: Tensor, weight: Tensor, bias: Tensor | None, stride: int) -> Tensor:
    padding, groups = weight.shape[2] // 2, maps.shape[1] // weight.shape[1]
    return F.conv2d(maps, weight, bias, stride, padding, groups=groups)
