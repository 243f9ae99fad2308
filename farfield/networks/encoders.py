"""An encoder: a backbone with its input normalisation, rebuilt from a plain description."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict, dataclass, field, replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from farfield.core.errors import FarfieldError, optional_library
from farfield.core.seeding import derive_seed
from farfield.core.storage import Arrays, load_arrays, save_arrays, under_prefix, with_prefix
from farfield.networks import hugging_face, last_blocks, processors
from farfield.networks.devices import memory_layout, mixed_precision
from farfield.networks.edges import colour_summary, edge_view
from farfield.networks.hog import Hog
from farfield.networks.last_blocks import are_tokens
from farfield.networks.layers import layer_summaries
from farfield.networks.regions import attention_pool

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
PROJECTED = 128
FEWEST_LARGE_WEIGHTS = 5_000_000  # a smaller backbone gains too little by bfloat16 on a CPU
_LARGEST_IMAGE = 2048


@dataclass(frozen=True)
class Architecture:
    """All that is needed to build an encoder without a download."""

    library: str  # farfield, torchvision, timm or transformers
    name: str
    image_size: int
    mean: tuple[float, ...] = IMAGENET_MEAN
    std: tuple[float, ...] = IMAGENET_STD
    config: dict[str, Any] = field(default_factory=dict)
    pretrained: bool = False
    standardised: bool = False  # by each image's own statistics, in place of `mean` and `std`
    edges: bool = False  # the backbone sees the edge view in place of colours
    colour: float = 0.0  # weight of the colour summary that joins the backbone's features
    projector: int = 0  # hidden width of a projection head whose outputs join them too
    pooling: str = ""  # how a Hugging Face model's outputs become one vector
    frames: int = 0  # a clip backbone takes this many frames at once
    bgr: bool = False  # the normalised channels reach the backbone in reverse order
    trained_blocks: int = 0  # only this many last blocks train, and may get kept tokens; 0 is all

    @property
    def input_shape(self) -> tuple[int, ...]:
        return (*([self.frames] if self.frames else []), 3, self.image_size, self.image_size)


class Encoder(nn.Module):
    """Images (n, 3, size, size) in [0, 1], or clips (n, frames, 3, size, size), to (n, width)."""

    mean: Tensor
    std: Tensor

    def __init__(self, architecture: Architecture, backbone: nn.Module | None = None) -> None:
        super().__init__()
        self.architecture = architecture
        self.backbone = _build_backbone(architecture) if backbone is None else backbone
        # A given backbone may be on a GPU already, and other encoders may be using it there.
        device = next(self.backbone.parameters(), torch.empty(0)).device
        for name in ("mean", "std"):
            values = torch.tensor(getattr(architecture, name), device=device).view(1, 3, 1, 1)
            self.register_buffer(name, values, persistent=False)
        with torch.no_grad():
            blank = torch.zeros(1, *architecture.input_shape, device=device)
            self.projector = None
            if architecture.projector:
                width = self.eval().backbone_features(blank).shape[1]
                self.projector = projection_head(width, architecture.projector).to(device)
            self.width: int = self.eval()(blank).shape[1]
        if architecture.trained_blocks:
            last_blocks.freeze_all_but(self.backbone, architecture.trained_blocks)
        self.train()

    def forward(self, images: Tensor) -> Tensor:
        features = self.backbone_features(images)
        extras = [F.normalize(self.projector(features).float())] if self.projector else []
        if self.architecture.colour:
            extras.append(self.architecture.colour * colour_summary(images))
        if not extras:
            return features
        length = features.detach().norm(dim=1, keepdim=True)
        return torch.cat([features, *(length * extra for extra in extras)], dim=1)

    @property
    def is_large(self) -> bool:
        return sum(weights.numel() for weights in self.parameters()) >= FEWEST_LARGE_WEIGHTS

    def precision(self, device: torch.device, training: bool) -> AbstractContextManager:
        if training and device.type == "cpu" and processors.has_bfloat16() and self.is_large:
            return torch.autocast("cpu", torch.bfloat16)
        return mixed_precision(device)

    def backbone_inputs(self, images: Tensor) -> Tensor:
        if self.architecture.edges:
            return edge_view(images)
        if self.architecture.standardised:
            return standardise(images)
        inputs = (images - self.mean) / self.std
        return inputs.flip(-3) if self.architecture.bgr else inputs

    def backbone_features(self, images: Tensor) -> Tensor:
        design = self.architecture
        inputs = images if are_tokens(images) else self.backbone_inputs(images)
        with self.precision(inputs.device, self.training):
            if are_tokens(inputs):
                return last_blocks.finish(
                    self.backbone, inputs, design.trained_blocks, design.image_size
                )
            if self.architecture.frames:
                return hugging_face.clip_output(self.backbone, inputs).float()
            if self.architecture.pooling == "layers":
                streams = last_blocks.all_streams(self.backbone, inputs)
                return layer_summaries(streams, self.backbone.get_submodule("layernorm")).float()
            output = self.backbone(inputs.contiguous(memory_format=memory_layout(inputs.device)))
        if design.pooling == "regions":
            head = getattr(self.backbone, "vision_model", self.backbone).head
            return attention_pool(head, output.last_hidden_state.float(), with_regions=True)
        if not isinstance(output, Tensor):
            output = hugging_face.pool(output, self.architecture.name, self.architecture.pooling)
        return output.flatten(1).float()


def projection_head(width: int, hidden: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, hidden), nn.ReLU(), nn.Linear(hidden, PROJECTED))


def standardise(images: Tensor) -> Tensor:
    """Even out each image's contrast, and damp its mean colour.

    Left as they are, these two are all that a small network needs to match an image's views.
    """
    mean = images.mean((2, 3), keepdim=True)
    centred = images - mean
    length = torch.linalg.vector_norm(centred, dim=(1, 2, 3), keepdim=True)
    spread = (length.square() / images.shape[1:].numel() + 1e-8).sqrt()
    return (centred / (spread + 0.1)).add_(0.25 * (mean - 0.5))


def hog_encoder(image_size: int) -> Encoder:
    """Gradient histograms, which need neither training nor a download."""
    return Encoder(Architecture("farfield", "hog", image_size, (0, 0, 0), (1, 1, 1)))


def on_edges(encoder: Encoder, colour: float = 0) -> Encoder:
    """The same backbone behind the edge view, unless its pretrained weights expect colours."""
    if encoder.architecture.pretrained or encoder.architecture.edges:
        return encoder
    return Encoder(replace(encoder.architecture, edges=True, colour=colour), encoder.backbone)


def small_cnn(image_size: int, channels: tuple[int, ...] = (16, 48, 96)) -> nn.Module:
    """Stride-2 convolutions whose last map is flattened, since pooling loses the layout."""
    layers: list[nn.Module] = []
    previous, side = 3, image_size
    widths = list(channels)
    while side > 4 * 2 ** len(widths):
        widths.append(channels[-1])
    for width in widths:
        convolution = nn.Conv2d(previous, width, 3, stride=2, padding=1, bias=False)
        layers += [convolution, nn.BatchNorm2d(width), nn.ReLU(inplace=True)]
        previous = width
    return nn.Sequential(*layers)


def without_classifier(model: nn.Module) -> nn.Module:
    """Drop a torchvision model's last linear layer."""
    linear = [name for name, module in model.named_modules() if isinstance(module, nn.Linear)]
    if linear:
        model.set_submodule(linear[-1], nn.Identity())
    return model


def _build_backbone(architecture: Architecture) -> nn.Module:
    name = architecture.name
    match architecture.library:
        case "farfield" if name == "hog":
            return Hog()
        case "farfield":
            return small_cnn(architecture.image_size)
        case "torchvision":
            return without_classifier(
                import_module("torchvision.models").get_model(name, **architecture.config)
            )
        case "timm":
            return optional_library("timm").create_model(name, num_classes=0, **architecture.config)
        case _:
            return hugging_face.build_model(architecture.config)


@contextmanager
def seeded(*purpose: object) -> Iterator[None]:
    """Fix the weights of the layers made inside, and leave the global random state alone."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(derive_seed(*purpose))
        yield


def weights_of(module: nn.Module) -> Arrays:
    return {name: value.cpu().numpy().copy() for name, value in module.state_dict().items()}


def load_weights(module: nn.Module, arrays: Mapping[str, np.ndarray]) -> None:
    shared = (
        torch.from_numpy(np.require(array, requirements=["C", "W"])) for array in arrays.values()
    )
    module.load_state_dict(dict(zip(arrays, shared, strict=True)))


def stored_weights(encoder: Encoder) -> Arrays:
    """The weights, under names that do not depend on a library's version."""
    arrays = weights_of(encoder)
    if encoder.architecture.library != "transformers":
        return arrays
    others = {name: array for name, array in arrays.items() if not name.startswith("backbone.")}
    return others | with_prefix("backbone", hugging_face.stored_weights(encoder.backbone))


def save_encoder(path: Path, encoder: Encoder) -> None:
    architecture = asdict(encoder.architecture)
    save_arrays(path, stored_weights(encoder), kind="encoder", architecture=architecture)


def restore_encoder(arrays: Arrays, architecture: Mapping[str, Any]) -> Encoder:
    described = Architecture(**architecture)
    hidden = len(arrays.get("projector.0.weight", ()))
    if not 0 < described.image_size <= _LARGEST_IMAGE or described.projector != hidden:
        raise FarfieldError("its sizes do not fit its weights")
    if described.library != "transformers":
        encoder = Encoder(described)
        load_weights(encoder, arrays)
        return encoder
    weights = under_prefix("backbone", arrays)
    encoder = Encoder(described, hugging_face.restore_model(described.config, weights))
    if encoder.projector:
        load_weights(encoder.projector, under_prefix("projector", arrays))
    return encoder


def load_encoder(path: Path) -> Encoder:
    arrays, description = load_arrays(path)
    return restore_encoder(arrays, description["architecture"])
