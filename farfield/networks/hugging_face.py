"""Hugging Face backbones: how each family sums up an image, and how its weights are stored.

transformers renames weights between its versions, but always reads the names of the hub's
checkpoints. So Farfield stores those.
"""

import json
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.numpy import load_file
from torch import Tensor, nn

from farfield.core.errors import FarfieldError, optional_library, some_of
from farfield.core.storage import Arrays
from farfield.networks import hub
from farfield.networks.preprocessing import output_side

# A family that is not listed must have a pooled output of its own. ViT's is left untrained.
POOLING = {
    **dict.fromkeys(("vit", "deit", "vit_msn", "vit_mae", "data2vec-vision", "pvt"), "class_token"),
    "ijepa": "mean_token",
    **dict.fromkeys(("segformer", "poolformer", "pvt_v2"), "mean_pixel"),
}
TextTower = Callable[[list[str]], np.ndarray]
_TOWER = "vision_model."  # a prefix that CLIP's and SigLIP's weights have in some versions
# On a GPU, transformers would download compiled kernels from the Hub: by default for activations,
# and for attention if a configuration names one.
TORCH_ONLY = {"use_kernels": False, "attn_implementation": None}

# From transformers 5's names to the hub's. A backbone's file of format 1 may hold the former.
_ATTENTION = [
    (r"attention\.q_proj", "attention.attention.query"),
    (r"attention\.k_proj", "attention.attention.key"),
    (r"attention\.v_proj", "attention.attention.value"),
    (r"attention\.o_proj", "attention.output.dense"),
]
_FEED_FORWARD = [(r"mlp\.fc1", "intermediate.dense"), (r"mlp\.fc2", "output.dense")]
_AS_SELF = (r"attention\.attention\.", "attention.self.")
_VIT = [(r"^layers\.", "encoder.layer."), *_ATTENTION, *_FEED_FORWARD]
_RENAMED = {
    **dict.fromkeys(("vit", "deit", "vit_msn", "vit_mae", "ijepa"), _VIT),
    **dict.fromkeys(
        ("dinov2", "dinov2_with_registers"), [*_ATTENTION, (r"mlp\.down_proj", "mlp.weights_out")]
    ),
    "beit": [
        *_VIT,
        (r"(\d)\.relative_position_bias\.", r"\1.attention.attention.relative_position_bias."),
        (r"^shared_position_bias", "encoder.relative_position_bias"),
    ],
    "dinov3_vit": [(r"^model\.layer", "layer")],
    "swin": [*_ATTENTION, *_FEED_FORWARD, _AS_SELF, (r"\.relative_position_bias\.", ".self.")],
    "segformer": [
        *_ATTENTION,
        _AS_SELF,
        (r"^stages\.(\d+)\.blocks", r"encoder.block.\1"),
        (r"^stages\.(\d+)\.(patch_embeddings|layer_norm)", r"encoder.\2.\1"),
        (r"sequence_reduction\.sequence_reduction", "self.sr"),
        (r"sequence_reduction\.layer_norm", "self.layer_norm"),
        ("layernorm_before", "layer_norm_1"),
        ("layernorm_after", "layer_norm_2"),
        (r"mlp\.fc", "mlp.dense"),
    ],
}


@contextmanager
def _quiet_transformers() -> Iterator[Any]:
    """Its reports on unused weights are noise here, since we check what is missing ourselves."""
    transformers = optional_library("transformers")
    logging = transformers.utils.logging
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield transformers
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def fetch_model(name: str, pretrained: bool) -> tuple[nn.Module, dict[str, Any], Any]:
    """The image model in a hub repository or a folder, its configuration, and its processor."""
    with _quiet_transformers() as transformers:
        processor = hub.load(transformers.AutoImageProcessor, name, hub.PROCESSOR)
        config = hub.load(transformers.AutoConfig, name, hub.CONFIG)
        if config.model_type == "xclip":
            # Only its video tower runs, so the text's is cut down to nothing.
            config.text_config.num_hidden_layers = config.prompt_layers = 0
        else:
            config = getattr(config, "vision_config", config)
        if config.model_type == "vit_mae":
            config.mask_ratio = 0.0
        if pretrained:
            model, report = load_model(transformers.AutoModel, name, config=config)
            _check_complete(model, report, name)
        else:
            model = _untrained(config)
        if config.model_type == "xclip":
            # Zeros, since random weights would give each run another key in the feature cache.
            blank = nn.Embedding.from_pretrained(torch.zeros(3, config.text_config.hidden_size))
            model.text_model.embeddings.token_embedding = blank
            model.config.text_config.update({"vocab_size": 3, "bos_token_id": 0, "eos_token_id": 2})
    described = json.loads(model.float().config.to_json_string(use_diff=False))
    for unused in ("_name_or_path", "id2label", "label2id", "transformers_version"):
        described.pop(unused, None)
    return model.float(), described, processor


def load_model(loader: Any, name: str, **options: Any) -> tuple[Any, dict[str, Any]]:
    """A model with its trained weights, and transformers' report of those that it lacked."""
    return hub.load(loader, name, hub.WEIGHTS, output_loading_info=True, **TORCH_ONLY, **options)


def _untrained(config: Any) -> Any:
    loader = optional_library("transformers").AutoModel
    return loader.from_config(config, attn_implementation=None, trust_remote_code=False)


def without_hub_kernels(module: nn.Module) -> nn.Module:
    """As `TORCH_ONLY`, for the transformers models in a module that the user has loaded."""
    part: Any
    for part in module.modules():
        if getattr(part, "use_kernels", False):
            part.use_kernels = False
    return module


def fetch_text_tower(name: str) -> TextTower:
    """The text side of a SigLIP model."""
    with _quiet_transformers() as transformers:
        try:
            tokenizer = hub.load(transformers.AutoTokenizer, name, hub.TOKENIZER)
            model = load_model(transformers.SiglipTextModel, name)[0].eval()
        except (OSError, ValueError, TypeError, ImportError) as error:
            cause = str(error).strip().partition("\n")[0]
            raise FarfieldError(f"the text side of {name} can't be loaded: {cause}") from error

    @torch.no_grad()
    def tower(texts: list[str]) -> np.ndarray:
        # It was trained on texts padded to its full length, and pools the last token.
        length = model.config.max_position_embeddings
        tokens = tokenizer(texts, padding="max_length", max_length=length, truncation=True)
        batches = torch.tensor(tokens["input_ids"]).split(32)
        return torch.cat([model(batch).pooler_output for batch in batches]).float().numpy()

    return tower


def image_size(name: str) -> tuple[str, int]:
    """A model's family, and the size that its configuration names, or else its processor."""
    with _quiet_transformers() as transformers:
        config = hub.load(transformers.AutoConfig, name, hub.CONFIG)
        size = getattr(getattr(config, "vision_config", config), "image_size", None)
        if not isinstance(size, int):
            size = output_side(hub.load(transformers.AutoImageProcessor, name, hub.PROCESSOR))
    return config.model_type, size


def _check_complete(model: Any, report: Mapping[str, Any], name: str) -> None:
    state, own_pooling = model.state_dict(), model.config.model_type in POOLING
    random = sorted(
        key
        for key in report["missing_keys"]
        if state[key].ndim > 1 and "mask_token" not in key and not (own_pooling and "pooler" in key)
    )
    if random:
        raise FarfieldError(f"{name} has no trained weights for {some_of(random, 3)}")


def build_model(config: Mapping[str, Any]) -> nn.Module:
    """The model that a configuration describes, with random weights."""
    with _quiet_transformers() as transformers:
        return _untrained(transformers.AutoConfig.for_model(**config)).float()


def stored_weights(model: Any) -> Arrays:
    with _quiet_transformers(), tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(folder)
        parts = [load_file(file) for file in Path(folder).glob("*.safetensors")]
    tower = "" if hasattr(model, "text_model") else _TOWER
    return {name.removeprefix(tower): array for part in parts for name, array in part.items()}


def restore_model(config: Mapping[str, Any], arrays: Arrays) -> nn.Module:
    """Rebuild a stored model. Its size is checked against the weights before it takes memory."""
    depths = [config.get("num_hidden_layers") or 0, *np.ravel(config.get("depths") or [])]
    if max(depths) > len(arrays):
        raise FarfieldError("its configuration has more layers than it has weights")
    with torch.device("meta"):
        outline: Any = build_model(config)
    if sum(p.numel() for p in outline.parameters()) > sum(a.size for a in arrays.values()):
        raise FarfieldError("its configuration is larger than its weights")
    prefix = _TOWER if next(iter(outline.state_dict())).startswith(_TOWER) else ""
    named = with_hub_names(config["model_type"], arrays)
    state = {prefix + name: torch.tensor(array) for name, array in named.items()}
    with _quiet_transformers():
        model, report = type(outline).from_pretrained(
            None, config=outline.config, state_dict=state, output_loading_info=True, **TORCH_ONLY
        )
    buffers = dict(outline.named_buffers())
    if lost := [k for k in report["missing_keys"] if k not in buffers or "index" not in k]:
        raise FarfieldError(f"it has no weights for {some_of(sorted(lost), 3)}")
    # Some versions store this table of offsets, and the others compute it.
    for name, fresh in build_model(config).named_buffers() if report["missing_keys"] else ():
        if name in report["missing_keys"]:
            model.get_buffer(name).copy_(fresh)
    return model.float()


def with_hub_names(family: str, arrays: Arrays) -> Arrays:
    renamed = {}
    for name, array in arrays.items():
        for pattern, replacement in _RENAMED.get(family, []):
            name = re.sub(pattern, replacement, name)
        renamed[name] = array
    for gate in [name for name in renamed if "gate_proj" in name and family.startswith("dinov2")]:
        halves = renamed.pop(gate), renamed.pop(gate.replace("gate_proj", "up_proj"))
        renamed[gate.replace("gate_proj", "weights_in")] = np.concatenate(halves)
    return renamed


def frames_of(config: Mapping[str, Any]) -> int:
    """How many frames a clip model sees at once; 0 for a model of images."""
    return config["vision_config"]["num_frames"] if config["model_type"] == "xclip" else 0


def clip_output(model: Any, clips: Tensor) -> Tensor:
    # The steps of X-CLIP's `get_video_features`, which fails under transformers 4.57.
    frames = model.visual_projection(model.vision_model(pixel_values=clips.flatten(0, 1))[1])
    return model.mit(frames.unflatten(0, clips.shape[:2]))[1]


def pool(output: Any, family: str, pooling: str) -> Tensor:
    """One feature vector for each image."""
    pooled = getattr(output, "pooler_output", None)
    if not pooling:  # A model of format 1, whose head was fitted to features pooled so.
        pooling = "class_token" if pooled is None or family in ("vit", "deit") else "own"
    match pooling:
        case "class_token":
            return output.last_hidden_state[:, 0]
        case "mean_token":
            return output.last_hidden_state.mean(1)
        case "mean_pixel":
            return output.last_hidden_state.mean((2, 3))
    if pooled is None:
        raise FarfieldError(
            f"Hugging Face's {family} models are not supported: they give no pooled output"
        )
    return pooled
