"""Images' views: a backbone's features, DINOv2's layers, and a second backbone beside it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from farfield.core.errors import FarfieldError
from farfield.core.storage import Arrays, under_prefix, with_prefix
from farfield.datasets.inputs import Inputs, Picture, content_keys
from farfield.datasets.preprocessor import Preprocessor
from farfield.datasets.training_set import Views
from farfield.features.featurizer import MAIN, Causes, ClassScore, Featurizer
from farfield.features.names import TextSide
from farfield.networks.attribution import Trace, can_be_traced, is_cheap, occlusion, summed
from farfield.networks.backbones import restore_backbone
from farfield.networks.devices import as_input, full_precision
from farfield.networks.embedding import run_network
from farfield.networks.encoders import Architecture, Encoder, stored_weights
from farfield.networks.inference import frozen_features
from farfield.networks.kept_features import Wait, kept_features, picture_reader
from farfield.networks.mobilenet import MobileNet, is_mobilenet
from farfield.networks.outside import MODULE, module_graph
from farfield.networks.regions import REGIONS_A_SIDE
from farfield.networks.vit import has_lean_form
from farfield.shallow.views import REGIONS, ViewProbe

SECOND = "second backbone"
# In the order of `layer_summaries`. Early layers see most of what differs between domains, such as
# lighting and sharpness, so a quarter of the depth counts an eighth as much as the last block.
_LAYER_WEIGHTS = {
    MAIN if (depth, part) == (100, "class token") else f"{part} at {depth}%": weight
    for depth, weight in ((100, 1), (75, 1 / 8), (50, 1 / 8), (25, 1 / 8))
    for part in ("class token", "patch mean", "patch deviation", "patch maximum")
}
_FASTER = "With --backbone fast, the whole run takes about a third as long."


@dataclass
class ImageFeaturizer(Featurizer):
    """With more than three bands, each view holds the features of each three, side by side."""

    encoder: Encoder
    exact: bool = False  # in float32 on any device, as a model of format 1 was scored
    layers: bool = False  # whether the encoder gives the views of its layers too
    second: Encoder | None = None
    text: TextSide | None = None  # that belongs to the second backbone, or else to the first
    preprocessor: Preprocessor = Preprocessor()
    regions: bool = False  # of the second backbone

    @property
    def width(self) -> int:
        return self.encoder.width * len(self.preprocessor.groups)

    @property
    def weights(self) -> dict[str, float]:
        own = _LAYER_WEIGHTS if self.layers else {MAIN: 1.0}
        # One view against the first backbone's sixteen: a third of the whole.
        return own | ({SECOND: sum(own.values()) / 2} if self.second else {})

    @cached_property
    @torch.inference_mode(False)  # Its tensors must allow gradients, wherever it is first used.
    def _first(self) -> Encoder:
        if not self.layers:
            return self.encoder
        return Encoder(replace(self.encoder.architecture, pooling="layers"), self.encoder.backbone)

    @cached_property
    @torch.inference_mode(False)
    def _second(self) -> Encoder | None:
        if not (self.second and self.regions):
            return self.second
        return Encoder(replace(self.second.architecture, pooling="regions"), self.second.backbone)

    @property
    def encoders(self) -> list[Encoder]:
        return [self._first, *([self._second] if self._second else [])]

    def fitted(
        self, inputs: Inputs, is_target: np.ndarray, device: torch.device, seed: int
    ) -> "ImageFeaturizer":
        domains = [
            [inputs.items[row] for row in np.flatnonzero(d)] for d in (is_target, ~is_target)
        ]
        return replace(self, preprocessor=Preprocessor.fit(domains, seed))

    def views(self, samples: list[Picture], device: torch.device) -> tuple[Views, Causes]:
        contents = content_keys(samples) if self.cache else []
        passes = [self._first] * len(self.preprocessor.groups) + self.encoders[1:]
        wait = Wait(passes, _FASTER if self.second else "")

        def features(encoder: Encoder, group: int) -> tuple[np.ndarray, Causes]:
            reader = picture_reader(encoder, device, self.preprocessor, group)
            reader = replace(reader, features=_in_float32) if self.exact else reader
            return kept_features(encoder, reader, samples, contents, device, self.cache, wait)

        # The slower one goes first, so that the wait is known early.
        parts = [features(self._second, 0)] if self._second else []
        parts += [features(self._first, group) for group in range(len(self.preprocessor.groups))]
        causes = dict(sorted(item for _, own in parts for item in own.items()))
        found = [
            values[[place not in causes for place in range(len(samples)) if place not in own]]
            if len(own) < len(causes)
            else values
            for values, own in parts
        ]
        second = _of_second(found.pop(0), self.regions) if self.second else {}
        names = [name for name in self.weights if name != SECOND]
        by_view = zip(*(np.hsplit(values, len(names)) for values in found), strict=True)
        joined = [np.hstack(each) if len(each) > 1 else each[0] for each in by_view]
        return dict(zip(names, joined, strict=True)) | second, causes

    def network(self) -> tuple[nn.Module, Tensor]:
        size, groups = self.encoder.architecture.image_size, self.preprocessor.groups
        names = [name for name in self.weights if name != SECOND]
        example = torch.zeros(2, size, size, self.preprocessor.bands, dtype=torch.uint8)
        return _ImageViews(self._first, names, self._second, groups), example

    def name_classifier(self, texts: Sequence[str]) -> ViewProbe | None:
        if self.text is None:
            return None
        try:
            vectors = self.text.vectors(texts).T
        except FarfieldError as error:
            raise without_siglip(error) from error
        if not self.second:  # The names describe the first three bands.
            vectors = np.pad(vectors, [(0, self.width - len(vectors)), (0, 0)])
        return ViewProbe({SECOND if self.second else MAIN: vectors}, np.zeros(len(texts)))

    def preview(self, sample: Picture, size: int) -> np.ndarray:
        return self.preprocessor.preview(sample, size)

    def image_size(self, sample: Picture) -> tuple[int, int]:
        return self.preprocessor.original_size(sample)

    def evidence(self, sample: Picture, score: ClassScore, device: torch.device) -> np.ndarray:
        network, example = self.network()
        pixels = np.empty(example.shape[1:], np.uint8)
        for group, bands in enumerate(self.preprocessor.groups):
            pixels[..., bands] = self.preprocessor.read(sample, len(pixels), group)
        if can_be_traced(self._first) and not all(map(is_cheap, self.encoders)):
            grid = self._by_gradients(pixels, score, device)
            if grid is not None:
                return grid

        @torch.no_grad()
        def of_batch(batch: np.ndarray) -> np.ndarray:
            return score.values(_as_arrays(network(torch.tensor(batch, device=device))))

        return occlusion(pixels, of_batch)

    @torch.inference_mode(False)
    @torch.enable_grad()
    def _by_gradients(
        self, pixels: np.ndarray, score: ClassScore, device: torch.device
    ) -> np.ndarray | None:
        """The first backbone's evidence. None if there is no gradient, as for a decision tree.

        SigLIP's view is held as it is: tracing it takes three times as long, for worse maps.
        Its regions need no tracing, and add their own scores.
        """
        pictures = [pixels[None][..., list(bands)] for bands in self.preprocessor.groups]
        traces = [Trace(self._first, as_input(torch.tensor(p, device=device))) for p in pictures]
        if not all(trace.has_grids for trace in traces):
            return None
        names = [name for name in self.weights if name != SECOND]
        views = _as_arrays(_by_name([trace.features for trace in traces], names))
        if SECOND in score.known:
            views = score.known | views
        elif self._second:
            views |= _of_second(frozen_features(self._second, pictures[0], device), self.regions)
        if (slopes := score.slopes(views)) is None:
            return None
        # Each view holds the passes side by side, and each pass the views.
        by_pass = zip(*(np.hsplit(slopes[name], len(traces)) for name in names), strict=True)
        grids = [
            trace.evidence(trace.features.new_tensor(np.hstack(own)))
            for trace, own in zip(traces, by_pass, strict=True)
        ]
        if self.regions:
            grids.append(grids[0].new_tensor(score.of_patches(views)).view(REGIONS_A_SIDE, -1))
        return summed(grids)

    def trainable(self) -> Encoder | None:
        """The backbone, if training it on the samples' pixels is possible."""
        if (bands := self.preprocessor.bands) != 3:
            raise FarfieldError(f"a backbone can't be trained on images of {bands} bands: use auto")
        return self.encoder if self.encoder.architecture.pretrained else None

    def pack(self) -> tuple[Arrays, dict[str, Any]]:
        (arrays, description), (more, second) = map(pack_encoder, (self.encoder, self.second))
        own = {"exact": self.exact, "layers": self.layers, "second": second}
        own |= {"preprocessor": asdict(self.preprocessor), "regions": self.regions}
        return arrays | with_prefix("second", more), description | own

    @classmethod
    def unpack(cls, encoder: Encoder, arrays: Arrays, stored: dict[str, Any]) -> "ImageFeaturizer":
        described = stored.get("second", {"architecture": None})
        second = unpack_encoder(under_prefix("second", arrays), described)
        exact, layers = stored.get("exact", False), stored.get("layers", False)
        preprocessor = Preprocessor.restore(stored["preprocessor"])
        return cls(encoder, exact, layers, second, None, preprocessor, stored.get("regions", False))


class _ImageViews(nn.Module):
    def __init__(
        self,
        first: Encoder,
        names: list[str],
        second: Encoder | None,
        groups: list[tuple[int, ...]],
    ) -> None:
        super().__init__()
        self.first, self.names, self.second, self.groups = first, names, second, groups

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        inputs = [as_input(images[..., list(bands)]) for bands in self.groups]
        views = _by_name(list(map(self.first, inputs)), self.names)
        if self.second is None:
            return views
        regions = self.second.architecture.pooling == "regions"
        return views | _of_second(self.second(inputs[0]), regions)


def _of_second(outputs: Any, regions: bool) -> dict[str, Any]:
    """The views in the second backbone's outputs, which are an array or a tensor."""
    if not regions:
        return {SECOND: outputs}
    width = outputs.shape[1] // (1 + REGIONS_A_SIDE**2)
    return {SECOND: outputs[:, :width], REGIONS: outputs[:, width:]}


def _by_name(outputs: list[Tensor], names: list[str]) -> dict[str, Tensor]:
    """The views in the first backbone's outputs, of which there is one for each three bands."""
    parts = zip(*(each.chunk(len(names), 1) for each in outputs), strict=True)
    return {name: torch.cat(part, 1) for name, part in zip(names, parts, strict=True)}


def _as_arrays(views: dict[str, Tensor]) -> Views:
    return {name: view.detach().cpu().numpy() for name, view in views.items()}


def without_siglip(cause: FarfieldError) -> FarfieldError:
    return FarfieldError(
        f"SigLIP can't be loaded, since {str(cause).rstrip('.')}. To go on without it and the "
        "class names, pass --backbone fast"
    )


def has_layer_views(encoder: Encoder) -> bool:
    return has_lean_form(encoder) and encoder.architecture.name == "dinov2"


def _in_float32(encoder: Encoder, pixels: list[np.ndarray], device: torch.device) -> np.ndarray:
    with full_precision():
        return run_network(encoder, np.stack(pixels), None, device)


def pack_encoder(encoder: Encoder | None) -> tuple[Arrays, dict[str, Any]]:
    if encoder is None:
        return {}, {"architecture": None}
    architecture = asdict(encoder.architecture)
    is_module = encoder.architecture.library == MODULE
    arrays = {"graph": module_graph(encoder)} if is_module else stored_weights(encoder)
    return with_prefix("encoder", arrays), {"architecture": architecture}


def unpack_encoder(
    arrays: Arrays, stored: dict[str, Any], with_maps: bool = False
) -> Encoder | None:
    """`with_maps` asks for timm's own network, which gives its inner maps too."""
    if not stored["architecture"]:
        return None
    weights = under_prefix("encoder", arrays)
    if is_mobilenet(design := Architecture(**stored["architecture"])) and not with_maps:
        return Encoder(design, MobileNet(design.name, under_prefix("backbone", weights)))
    return restore_backbone(weights, stored["architecture"])
