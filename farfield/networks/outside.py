"""Networks that Farfield did not build: a user's own module, and a published classifier."""

import copy
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from farfield.core.errors import FarfieldError, optional_library
from farfield.core.files import fingerprint
from farfield.datasets.images import read_picture
from farfield.networks import hub
from farfield.networks.devices import as_input
from farfield.networks.encoders import (
    IMAGENET_MEAN,
    IMAGENET_STD,
    Architecture,
    Encoder,
    weights_of,
    without_classifier,
)
from farfield.networks.hugging_face import _quiet_transformers, load_model, without_hub_kernels
from farfield.networks.onnx import as_onnx

MODULE = "module"  # the library of an architecture that only its ONNX graph describes
Classify = Callable[[Any], Tensor]  # from a list of PIL images, or from features, to logits


def _inputs_of(module: nn.Module) -> tuple[int, tuple[float, ...], tuple[float, ...]]:
    """The image size, mean and deviation that a module names; by default ImageNet's."""
    card = getattr(module, "pretrained_cfg", None) or {}
    sizes = (
        getattr(each, "image_size", None) for each in (module, getattr(module, "config", None))
    )
    size = next(
        (each for each in sizes if isinstance(each, int)), card.get("input_size", [224])[-1]
    )
    return size, tuple(card.get("mean", IMAGENET_MEAN)), tuple(card.get("std", IMAGENET_STD))


def _own_copy(module: nn.Module) -> nn.Module:
    return without_hub_kernels(copy.deepcopy(module))


class _Pooled(nn.Module):
    """One vector for each image, whether a module gives vectors, maps, tokens or a list of them."""

    def __init__(self, module: Any) -> None:
        super().__init__()
        self.module = module

    def forward(self, images: Tensor) -> Tensor:
        module, images = self.module, images.contiguous()
        if hasattr(module, "forward_head"):  # timm's classifiers
            return module.forward_head(module.forward_features(images), pre_logits=True)
        output = module(images)
        if getattr(output, "pooler_output", None) is not None:
            output = output.pooler_output
        output = getattr(output, "last_hidden_state", output)
        output = list(output.values()) if isinstance(output, Mapping) else output
        output = output if isinstance(output, Tensor) else output[-1]
        return output.mean((2, 3) if output.ndim == 4 else 1) if output.ndim > 2 else output


def module_encoder(module: nn.Module) -> Encoder:
    """An encoder on a copy of the module, so that the user's own stays as it is."""
    (size, mean, std), own = _inputs_of(module), _own_copy(module).cpu().float().eval()
    if type(own).__module__.startswith("torchvision.models."):
        own = without_classifier(own)
    trial = torch.rand(2, 3, size, size, generator=torch.Generator().manual_seed(0))
    try:
        with torch.no_grad():
            outputs = _Pooled(own)(trial).numpy()
    except (RuntimeError, TypeError, AssertionError, ValueError) as error:
        raise FarfieldError(
            f"backbone: the module fails on a batch of shape (n, 3, {size}, {size}): "
            f"{str(error).strip().splitlines()[0]}. For another size, set its `image_size`"
        ) from error
    # Its outputs stand for its code, which the feature cache's key could not otherwise see.
    config = {"digest": fingerprint(outputs, *weights_of(own).values())}
    return Encoder(
        Architecture(MODULE, type(module).__name__, size, mean, std, config, True), _Pooled(own)
    )


class _Graph(nn.Module):
    """A stored module. Its code is not at hand, so ONNX Runtime runs it."""

    def __init__(self, graph: np.ndarray) -> None:
        super().__init__()
        self.graph = graph
        self.session = optional_library("onnxruntime").InferenceSession(graph.tobytes())

    def __reduce__(self) -> tuple[type, tuple[np.ndarray]]:
        return _Graph, (self.graph,)  # A session can't be pickled.

    def forward(self, images: Tensor) -> Tensor:
        (features,) = self.session.run(None, {"images": images.contiguous().cpu().numpy()})
        return torch.from_numpy(features).to(images.device)


def module_graph(encoder: Encoder) -> np.ndarray:
    """The bytes of the backbone's ONNX graph, which unlike a pickle can run no code."""
    if isinstance(encoder.backbone, _Graph):
        return encoder.backbone.graph
    example = torch.zeros(2, *encoder.architecture.input_shape)
    graph = as_onnx(encoder.backbone, example, "images", ["features"])
    return np.frombuffer(graph.SerializeToString(), np.uint8)


def restore_module(graph: np.ndarray, architecture: Mapping[str, Any]) -> Encoder:
    return Encoder(Architecture(**architecture), _Graph(graph))


def module_classifier(module: nn.Module, device: torch.device) -> Classify:
    size, *moments = _inputs_of(module)
    mean, std = (torch.tensor(each).view(3, 1, 1) for each in moments)

    def prepare(given: Any) -> Tensor:
        if isinstance(given, np.ndarray):
            return torch.tensor(given)
        pixels = torch.tensor(np.stack([read_picture(image, size) for image in given]))
        return ((as_input(pixels) - mean) / std).contiguous()

    return _classifier(_own_copy(module), prepare, device)


def fetch_classifier(name: str, device: torch.device) -> tuple[list[str], Classify]:
    """A Hugging Face or timm classifier's class names, and itself with its preprocessing."""
    config = Path(name, "config.json")
    try:
        if config.is_file() and "architecture" in json.loads(config.read_bytes()):
            return _from_timm(f"local-dir:{name}", device)
        if not Path(name).exists() and ("/" not in name or name.startswith("timm/")):
            return _from_timm(name.removeprefix("timm/"), device)
        with _quiet_transformers() as transformers:
            processor = hub.load(transformers.AutoImageProcessor, name, hub.PROCESSOR)
            model, report = load_model(transformers.AutoModelForImageClassification, name)
    except (OSError, RuntimeError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise FarfieldError(
            f"teacher: {name!r} is no table, and can't be loaded: {cause}"
        ) from error
    if any("classifier" in key for key in report["missing_keys"]):
        raise FarfieldError(f"teacher: {name} is a backbone with no trained classifier")
    names = [label for _, label in sorted(model.config.id2label.items())]
    return names, _classifier(
        model, lambda images: processor(images, return_tensors="pt").pixel_values, device
    )


def _from_timm(name: str, device: torch.device) -> tuple[list[str], Classify]:
    timm, model = optional_library("timm"), hub.timm_model(name, pretrained=True)
    if not model.num_classes:
        raise FarfieldError("it is a backbone with no trained classifier")
    view = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    names = model.pretrained_cfg.get("label_names") or []
    if not names and (subset := timm.data.infer_imagenet_subset(model)):
        names = list(
            map(timm.data.ImageNetInfo(subset).index_to_description, range(model.num_classes))
        )
    return names, _classifier(model, lambda images: torch.stack(list(map(view, images))), device)


def _classifier(
    model: nn.Module, prepare: Callable[[Any], Tensor], device: torch.device
) -> Classify:
    model = model.to(device).float().eval()

    @torch.no_grad()
    def classify(given: Any) -> Tensor:
        try:
            output = model(prepare(given).to(device))
        except (RuntimeError, TypeError, AssertionError) as error:
            raise FarfieldError(f"teacher: it fails on the target: {error}") from error
        return getattr(output, "logits", output)

    return classify
