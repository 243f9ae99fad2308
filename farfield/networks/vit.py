"""DINOv2 and SigLIP for inference alone, with less work than transformers does for them."""

from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from farfield.networks import hugging_face, processors
from farfield.networks.encoders import Encoder, weights_of
from farfield.networks.layers import tapped_blocks, token_summary
from farfield.networks.regions import attention_pool

_USUAL_TOKENS = 1536  # in a batch; any other number works too


@dataclass(frozen=True)
class _Family:
    """Where a family's checkpoints keep a block's weights."""

    block: str
    norms: tuple[str, str]
    qkv: tuple[str, str, str]
    out: str
    last_norm: str
    activation: str


_FAMILIES = {
    "dinov2": _Family(
        "encoder.layer.{}.",
        ("norm1", "norm2"),
        ("attention.attention.query", "attention.attention.key", "attention.attention.value"),
        "attention.output.dense",
        "layernorm",
        "gelu",
    ),
    "siglip_vision_model": _Family(
        "encoder.layers.{}.",
        ("layer_norm1", "layer_norm2"),
        ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
        "self_attn.out_proj",
        "post_layernorm",
        "gelu_pytorch_tanh",
    ),
}


def has_lean_form(encoder: Encoder) -> bool:
    design = encoder.architecture
    return (
        design.library == "transformers"
        and design.name in _FAMILIES
        and design.pooling in ("own", "layers", "regions")
        and not (design.edges or design.colour or design.projector or design.bgr)
        and not design.config.get("use_swiglu_ffn")
        and design.config.get("hidden_act") == _FAMILIES[design.name].activation
        and design.config.get("qkv_bias", True)
    )


class LeanVit(nn.Module):
    """Gives an encoder's features, with its matrix products in `dtype`.

    Constant scales are folded into the weights. If the class token is the only output, the last
    block works on it alone. The residual stream stays in float32, where rounding would add up.
    """

    def __init__(self, encoder: Encoder, dtype: torch.dtype) -> None:
        super().__init__()
        design, family = encoder.architecture, _FAMILIES[encoder.architecture.name]
        tower: Any = getattr(encoder.backbone, "vision_model", encoder.backbone)
        stored = hugging_face.with_hub_names(design.name, weights_of(tower))
        weights = {name: torch.from_numpy(array) for name, array in stored.items()}
        self.heads, count = design.config["num_attention_heads"], design.config["num_hidden_layers"]
        self.dtype, self.mean, self.std = dtype, encoder.mean.cpu(), encoder.std.cpu()
        self.tokens, self.last_norm = tower.embeddings, getattr(tower, family.last_norm)
        self.pool = getattr(
            tower, "head", None
        )  # SigLIP has no class token, and pools by attention.
        self.taps = tapped_blocks(count) if design.pooling == "layers" else []
        self.with_regions = design.pooling == "regions"
        self.approximation = "tanh" if family.activation.endswith("tanh") else "none"
        self.on_onednn = dtype == torch.bfloat16 or processors.prefers_onednn()
        fused_is_slow = dtype == torch.bfloat16 and processors.prefers_onednn()
        self.attend = _stepwise_attention if fused_is_slow else _fused_attention
        folded = (_fold(weights, family, number, self.heads) for number in range(count))
        self.blocks = [{name: self._packed(*block[name]) for name in block} for block in folded]

    def forward(self, images: Tensor) -> Tensor:
        stream, summaries = self.tokens((images - self.mean) / self.std).contiguous(), {}
        for number, block in enumerate(self.blocks, 1):
            is_last = number == len(self.blocks)
            stream = self._block(stream, block, number, is_last and not (self.taps or self.pool))
            if number in self.taps:
                summaries[number] = token_summary(self.last_norm(stream))
        if self.taps:
            return torch.cat([summaries[number] for number in self.taps], dim=1)
        if not self.pool:
            return self.last_norm(stream[:, 0])
        return attention_pool(self.pool, self.last_norm(stream), self.with_regions)

    def streams(self, images: Tensor) -> list[Tensor]:
        """The tokens before the first block, and after each one."""
        streams = [self.tokens((images - self.mean) / self.std).contiguous()]
        for number, block in enumerate(self.blocks, 1):
            streams.append(self._block(streams[-1].clone(), block, number))
        return streams

    def _block(
        self, stream: Tensor, block: dict[str, list[Tensor]], number: int, class_only: bool = False
    ) -> Tensor:
        mixed = self._linear(self._normalised(stream), block["qkv"])
        query, key, value = mixed.unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        if class_only:
            stream, query = stream[:, :1], query[:, :, :1]
        # The first block's scores are the largest, and would lose most by rounding.
        attend = _fused_attention if number == 1 else self.attend
        seen = attend(query, key, value).transpose(1, 2).flatten(2)
        stream = stream.add_(self._linear(seen, block["out"]))
        hidden = self._linear(self._normalised(stream), block["up"], activation="gelu")
        return stream.add_(self._linear(hidden, block["down"]))

    def _packed(self, weight: Tensor, bias: Tensor) -> list[Tensor]:
        weight, bias = weight.to(self.dtype), bias.to(self.dtype)
        if self.on_onednn:  # It would otherwise rearrange the weights for each batch.
            weight = torch.ops.mkldnn._reorder_linear_weight(weight, _USUAL_TOKENS)
        return [weight, bias]

    def _normalised(self, stream: Tensor) -> Tensor:
        return F.layer_norm(stream, stream.shape[2:], eps=self.last_norm.eps).to(self.dtype)

    def _linear(self, inputs: Tensor, layer: list[Tensor], activation: str = "none") -> Tensor:
        if self.on_onednn:
            # oneDNN's kernel, as torch.compile calls it: the activation costs no pass of its own.
            return torch.ops.mkldnn._linear_pointwise(
                inputs, *layer, activation, [], self.approximation
            )
        outputs = F.linear(inputs, *layer)
        return F.gelu(outputs, approximate=self.approximation) if activation == "gelu" else outputs


def _fused_attention(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    return F.scaled_dot_product_attention(query, key, value, scale=1.0)


def _stepwise_attention(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """Twice as fast in bfloat16 on AMD's processors, but it rounds the scores.

    Taking the mean key away changes no softmax, and keeps the scores small enough for that.
    """
    centred = (key - key.mean(2, keepdim=True)).contiguous()
    return (query @ centred.mT).softmax(-1) @ value


def _fold(
    stored: dict[str, Tensor], family: _Family, number: int, heads: int
) -> dict[str, list[Tensor]]:
    """One block's four linear layers, with its norms' and scales' constants inside them."""
    start = family.block.format(number)

    def layer(*names: str) -> list[Tensor]:
        return [
            torch.cat([stored[f"{start}{name}.{part}"] for name in names])
            for part in ("weight", "bias")
        ]

    def after_norm(norm: str, *names: str) -> list[Tensor]:
        (scale, shift), (weight, bias) = layer(norm), layer(*names)
        return [weight * scale, bias + weight @ shift]

    def before_scale(name: str, place: int) -> list[Tensor]:
        weight, bias = layer(name)
        scale = stored.get(f"{start}layer_scale{place}.lambda1", torch.ones(1))
        return [weight * scale[:, None], bias * scale]

    qkv = after_norm(family.norms[0], *family.qkv)
    for part in qkv:
        queries = part[: len(part) // 3]
        queries *= (len(queries) / heads) ** -0.5
    return {
        "qkv": qkv,
        "out": before_scale(family.out, 1),
        "up": after_norm(family.norms[1], "mlp.fc1"),
        "down": before_scale("mlp.fc2", 2),
    }
