"""From the backbone that a recipe names to an encoder, downloading weights where asked."""

import json
import pickle
from collections.abc import Mapping
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from pipeline.core.errors import FarfieldError, some_of
from pipeline.core.storage import load_arrays, read_description, under_prefix
from pipeline.networks.encoders import (
    Architecture,
    Encoder,
    optional_library,
    restore_encoder,
    without_classifier,
)

_RESNETS = ("resnet18", "resnet34", "resnet50", "resnet101", "resnet152")


def fetch_encoder(backbone: str, weights: str, image_size: int) -> Encoder:
    """`weights` is `scratch`, `pretrained` (the named model's own) or the path of a file."""
    if Path(backbone).is_file():
        return _from_file(Path(backbone), image_size)
    pretrained = weights == "pretrained"
    try:
        encoder = _from_name(backbone, pretrained, image_size)
    except FarfieldError:
        raise
    except (OSError, RuntimeError, AssertionError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        message = f"backbone {backbone!r} can't be loaded for {image_size} px images: {cause}"
        if pretrained and isinstance(error, OSError):
            message += ". Without a network, give the recipe's weights as a file, or as `scratch`"
        raise FarfieldError(message) from error
    if weights not in ("scratch", "pretrained"):
        missing = _fill(encoder, _read_weights(Path(weights)))
        if missing:
            raise FarfieldError(
                f"{weights} does not fit {backbone}: it lacks {some_of(missing, 3)}"
            )
    encoder.architecture = replace(encoder.architecture, pretrained=weights != "scratch")
    return encoder


def _from_name(name: str, pretrained: bool, size: int) -> Encoder:
    if name == "small_cnn":
        if pretrained:
            raise FarfieldError("small_cnn has no pretrained weights: set `weights: scratch`")
        return Encoder(Architecture("farfield", name, size, standardised=True))
    if Path(name).is_dir():
        is_timm = "architecture" in json.loads((Path(name) / "config.json").read_text())
        if is_timm:
            return _from_timm(f"local-dir:{name}", pretrained, size)
        return _from_transformers(name, pretrained, size)
    if name.startswith("timm/"):
        return _from_timm(name.removeprefix("timm/"), pretrained, size)
    if "/" in name:
        return _from_transformers(name, pretrained, size)
    models = import_module("torchvision.models")
    if name not in models.list_models(module=models):
        return _from_timm(name, pretrained, size)
    published = models.get_model_weights(name).DEFAULT
    inputs = published.transforms()
    model = models.get_model(name, weights=published if pretrained else None)
    architecture = Architecture("torchvision", name, size, tuple(inputs.mean), tuple(inputs.std))
    return Encoder(architecture, without_classifier(model))


def _from_timm(name: str, pretrained: bool, size: int) -> Encoder:
    timm = optional_library("timm")
    model = timm.create_model(name, pretrained=pretrained, num_classes=0)
    card, config = model.pretrained_cfg, {}
    if card.get("fixed_input_size") and card["input_size"][-1] != size:
        config = {"img_size": size}
        model = timm.create_model(name, pretrained=pretrained, num_classes=0, **config)
    name = card["architecture"]
    return Encoder(Architecture("timm", name, size, card["mean"], card["std"], config), model)


def _from_transformers(name: str, pretrained: bool, size: int) -> Encoder:
    transformers = optional_library("transformers")
    inputs = transformers.AutoImageProcessor.from_pretrained(name)
    if pretrained:
        model = transformers.AutoModel.from_pretrained(name)
    else:
        model = transformers.AutoModel.from_config(transformers.AutoConfig.from_pretrained(name))
    model = getattr(model, "vision_model", model).float()
    config = json.loads(model.config.to_json_string(use_diff=False))
    for unused in ("_name_or_path", "id2label", "label2id"):
        config.pop(unused, None)
    mean, std = tuple(inputs.image_mean), tuple(inputs.image_std)
    return Encoder(
        Architecture("transformers", config["model_type"], size, mean, std, config), model
    )


def _from_file(path: Path, size: int) -> Encoder:
    """A Farfield model, or the weights of a torchvision ResNet, known by their shapes."""
    try:
        architecture = read_description(path)["architecture"]
    except (FarfieldError, KeyError):
        state = _read_weights(path)
        # Deepest first: a shallower ResNet finds all its layers in a deeper one's file.
        for name in reversed(_RESNETS):
            encoder = _from_name(name, False, size)
            if not _fill(encoder, state):
                encoder.architecture = replace(encoder.architecture, pretrained=True)
                return encoder
        raise FarfieldError(
            f"{path} is neither a Farfield model nor a torchvision ResNet: name its architecture "
            "as `backbone` and give the file as `weights`"
        ) from None
    if architecture["image_size"] != size:
        raise FarfieldError(f"{path} needs `image_size: {architecture['image_size']}`, not {size}")
    arrays, _ = load_arrays(path)
    arrays = under_prefix("encoder", arrays) or arrays
    return restore_encoder(arrays, architecture | {"pretrained": True})


def _read_weights(path: Path) -> Mapping[str, Tensor]:
    try:
        if path.suffix.lower() == ".safetensors":
            return load_file(path)
        stored: Any = torch.load(path, map_location="cpu", weights_only=True)
    except (OSError, RuntimeError, EOFError, SafetensorError, pickle.UnpicklingError) as error:
        raise FarfieldError(f"{path} can't be read as safetensors or a state dict") from error
    state = stored.get("state_dict", stored)
    return {name.removeprefix("module."): value for name, value in state.items()}


def _fill(encoder: Encoder, state: Mapping[str, Tensor]) -> list[str]:
    """Load the backbone from `state` if that holds all of it; return the names that it lacks."""
    wanted = encoder.backbone.state_dict()
    missing = [
        name
        for name, value in wanted.items()
        if not name.endswith("num_batches_tracked")
        and (name not in state or state[name].shape != value.shape)
    ]
    if not missing:
        encoder.backbone.load_state_dict({name: state.get(name, wanted[name]) for name in wanted})
    return missing
