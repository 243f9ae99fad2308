"""From the backbone that a recipe names to an encoder, downloading weights where asked."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from importlib import import_module
from pathlib import Path
from typing import Any

import torch

from farfield.core.errors import FarfieldError, optional_library
from farfield.core.files import read_json
from farfield.core.storage import Arrays, load_arrays, read_description, under_prefix
from farfield.networks import hub, hugging_face
from farfield.networks.encoders import (
    Architecture,
    Encoder,
    hog_encoder,
    restore_encoder,
    stored_weights,
    without_classifier,
)
from farfield.networks.outside import MODULE, restore_module
from farfield.networks.preprocessing import measure_normalisation
from farfield.networks.vit import has_lean_form
from farfield.networks.weights import fill, read_weights

USUAL_SIZE = 224
_RESNETS = ("resnet18", "resnet34", "resnet50", "resnet101", "resnet152")


def fetch_encoder(backbone: str, weights: str, image_size: int, for_clips: bool = False) -> Encoder:
    """`weights` is `scratch`, `pretrained` (the named model's own) or the path of a file."""
    if Path(backbone).is_file():
        return _from_file(Path(backbone), image_size)
    pretrained = weights == "pretrained"
    try:
        encoder = _from_name(backbone, pretrained, image_size, weights != "scratch")
    except FarfieldError:
        raise
    except (OSError, RuntimeError, AssertionError, ValueError, TypeError) as error:
        cause = str(error).strip().partition("\n")[0]
        message = f"backbone {backbone!r} can't be loaded for {image_size} px images: {cause}"
        if pretrained and isinstance(error, OSError):
            message += ". Without a network, give the recipe's weights as a file, or as `scratch`"
        raise FarfieldError(message) from error
    if encoder.architecture.frames and not for_clips:
        raise FarfieldError(f"backbone {backbone!r} takes clips, not images")
    from_file = weights not in ("scratch", "pretrained")
    if from_file and (cause := fill(encoder.backbone, read_weights(Path(weights).expanduser()))):
        raise FarfieldError(f"{weights} does not fit {backbone}: {cause}")
    encoder.architecture = replace(encoder.architecture, pretrained=weights != "scratch")
    # The check takes seconds, and the families with a lean form are known to pass it.
    if encoder.architecture.library != "farfield" and not has_lean_form(encoder):
        _check_rebuilds(encoder, backbone)
    return encoder


def fetch_pretrained(
    backbone: str, for_clips: bool = False, weights: str = "pretrained"
) -> Encoder:
    """A pretrained backbone, for images of the size that it was made for."""
    if backbone == "hog" and weights == "pretrained":
        return hog_encoder(32)
    path = Path(backbone).expanduser()
    path = (
        path / "model.safetensors"
        if path.is_dir() and not (path / "config.json").exists()
        else path
    )
    name, size = str(path) if path.exists() else backbone, USUAL_SIZE
    # If the size can't be read, loading the model names the cause.
    with suppress(FarfieldError, OSError, KeyError, TypeError, ValueError, RuntimeError):
        size = _own_size(name)
    return fetch_encoder(name, weights, size, for_clips)


def _own_size(name: str) -> int:
    if Path(name).is_file():
        return read_description(Path(name))["architecture"]["image_size"]
    match _library_of(name):
        case "transformers", _:
            family, size = hugging_face.image_size(name)
        case "timm", own:
            with torch.device("meta"):
                card = optional_library("timm").create_model(own).pretrained_cfg
            family, size = card["architecture"], card["input_size"][-1]
        case _:
            published = import_module("torchvision.models").get_model_weights(name).DEFAULT
            family, size = name, published.transforms().crop_size[0]
    # DINOv2 takes any size, and its own 518 px is slow.
    return min(size, USUAL_SIZE) if "dinov" in family else size


def _library_of(name: str) -> tuple[str, str]:
    """The library that has this model, and what it calls the model."""
    if Path(name).is_dir():
        is_timm = "architecture" in read_json(Path(name) / "config.json")
        return ("timm", f"local-dir:{name}") if is_timm else ("transformers", name)
    if name.startswith("timm/"):
        return "timm", name.removeprefix("timm/")
    if "/" in name:
        return "transformers", name
    models = import_module("torchvision.models")
    return "torchvision" if name in models.list_models(module=models) else "timm", name


@torch.no_grad()
def _check_rebuilds(encoder: Encoder, name: str) -> None:
    """An exported model holds only a description and weights, which must give the same features."""
    refusal = f"backbone {name!r} is not supported"
    images = torch.rand(
        1, *encoder.architecture.input_shape, generator=torch.Generator().manual_seed(0)
    )
    try:
        twin = restore_encoder(stored_weights(encoder), asdict(encoder.architecture)).eval()
    except (RuntimeError, ValueError, TypeError) as error:
        raise FarfieldError(f"{refusal}: it can't be rebuilt from its description") from error
    expected = encoder.eval()(images)
    encoder.train()
    if not (twin(images) - expected).norm() <= 1e-3 * expected.norm():
        raise FarfieldError(f"{refusal}: once stored and rebuilt, it gives other features")


def _from_name(name: str, pretrained: bool, size: int, trained: bool = True) -> Encoder:
    if name == "small_cnn":
        if pretrained:
            raise FarfieldError("small_cnn has no pretrained weights: set `weights: scratch`")
        return Encoder(Architecture("farfield", name, size, standardised=True))
    library, name = _library_of(name)
    if library != "torchvision":
        return (_from_timm if library == "timm" else _from_transformers)(name, pretrained, size)
    models = import_module("torchvision.models")
    published = models.get_model_weights(name).DEFAULT
    inputs = published.transforms()
    config: dict[str, Any] = {"image_size": size} if name.startswith("vit_") else {}
    if name in ("inception_v3", "googlenet"):
        # Their published weights expect rescaled inputs, and come with side heads for training.
        config = {"transform_input": trained, "aux_logits": False, "init_weights": not trained}
    model = models.get_model(name, **config)
    if pretrained:
        state = models.get_model(name, weights=published).state_dict()
        model.load_state_dict({key: state[key] for key in model.state_dict()})
    mean, std = tuple(inputs.mean), tuple(inputs.std)
    return Encoder(
        Architecture("torchvision", name, size, mean, std, config), without_classifier(model)
    )


def _from_timm(name: str, pretrained: bool, size: int) -> Encoder:
    config = {}
    if name.startswith("local-dir:"):
        config = read_json(Path(name.removeprefix("local-dir:"), "config.json")).get(
            "model_args", {}
        )
    config.pop("num_classes", None)
    model = hub.timm_model(name, pretrained, num_classes=0)
    card = model.pretrained_cfg
    if card.get("fixed_input_size") and card["input_size"][-1] != size:
        config["img_size"] = size
        model = hub.timm_model(name, pretrained, num_classes=0, **config)
    name = card["architecture"]
    return Encoder(Architecture("timm", name, size, card["mean"], card["std"], config), model)


def _from_transformers(name: str, pretrained: bool, size: int) -> Encoder:
    model, config, inputs = hugging_face.fetch_model(name, pretrained)
    mean, std, bgr = measure_normalisation(inputs, name)
    family = config["model_type"]
    pooling = hugging_face.POOLING.get(family, "own")
    return Encoder(
        Architecture(
            "transformers",
            family,
            size,
            mean,
            std,
            config,
            pooling=pooling,
            frames=hugging_face.frames_of(config),
            bgr=bgr,
        ),
        model,
    )


def _from_file(path: Path, size: int) -> Encoder:
    """A Farfield model, or the weights of a torchvision ResNet, known by their shapes."""
    try:
        architecture = read_description(path)["architecture"]
    except (FarfieldError, KeyError):
        state = read_weights(path)
        for name in _RESNETS:
            encoder = _from_name(name, False, size)
            if not fill(encoder.backbone, state):
                encoder.architecture = replace(encoder.architecture, pretrained=True)
                return encoder
        raise FarfieldError(
            f"{path} is neither a Farfield model nor a torchvision ResNet: name its architecture "
            "as `backbone` and give the file as `weights`"
        ) from None
    if not architecture:
        raise FarfieldError(f"{path} was fitted on features, and holds no backbone")
    if architecture["image_size"] != size:
        raise FarfieldError(f"{path} needs `image_size: {architecture['image_size']}`, not {size}")
    arrays, _ = load_arrays(path)
    arrays = under_prefix("encoder", arrays) or arrays
    return restore_backbone(arrays, architecture | {"pretrained": True})


def restore_backbone(arrays: Arrays, architecture: Mapping[str, Any]) -> Encoder:
    if architecture["library"] == MODULE:
        return restore_module(arrays["graph"], architecture)
    return restore_encoder(arrays, architecture)
