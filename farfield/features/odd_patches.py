"""Views for finding defects: the few patches of an image that are least like good ones."""

from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from farfield.core.errors import FarfieldError
from farfield.core.storage import Arrays, under_prefix, with_prefix
from farfield.datasets.inputs import Inputs, Picture, content_keys
from farfield.datasets.preprocessor import CODE, Preprocessor
from farfield.datasets.training_set import Views
from farfield.features.featurizer import MAIN, Causes, ClassScore, Featurizer
from farfield.features.images import pack_encoder
from farfield.features.tokens import Tokenizer
from farfield.networks import patch_bank, patches
from farfield.networks.devices import outside_autocast
from farfield.networks.encoders import Encoder
from farfield.networks.kept_features import Reader, Wait, kept_features
from farfield.networks.patch_bank import PatchBank, PatchSpace

# The kept patches' points and distances, and the distance that is usual among all the image's.
POINTS, DISTANCES, USUAL = "odd patches", "patch distances", "usual distance"
KEPT_PATCHES = 48  # Every image has more.
_FILES_AT_ONCE = 2048  # whose points are held in float32


@dataclass
class OddPatches(Featurizer):
    """An image's tokens are large, so they are reduced to its views as soon as they are made.

    The main view is their mean. Only it has a weight, and so only it describes the whole image.
    """

    tokenizer: Tokenizer
    space: PatchSpace
    bank: PatchBank

    def __post_init__(self) -> None:
        self.encoder, self.preprocessor = self.tokenizer.encoder, self.tokenizer.preprocessor

    @property
    def width(self) -> int:
        return self.space.centre.size

    def of_tokens(self, tokens: Tensor, kept: int | None = KEPT_PATCHES) -> dict[str, Tensor]:
        """The views of (n, patches, depths, width). With `kept` None, all patches stay in place."""
        signatures, points = tokens.float().mean(1).flatten(1), self.space.points(tokens)
        distances = self.bank.distances(points, signatures)
        # ONNX has no median.
        usual = distances.topk((distances.shape[1] + 1) // 2, 1).values[:, -1]
        if kept:
            order = distances.sum(2).topk(kept).indices[:, :, None].expand(-1, -1, usual.shape[1])
            distances = distances.gather(1, order)
            points = points.gather(1, order[..., None].expand(-1, -1, -1, points.shape[3]))
        return {MAIN: signatures, POINTS: points.half(), DISTANCES: distances, USUAL: usual}

    def read(self, inputs: Inputs, device: torch.device) -> tuple[Views, Causes]:
        if inputs.are_features:
            raise FarfieldError(
                "this model looks at an image's patches, so it takes no features: give it the "
                "images, or one grey image in memory as [array]"
            )
        return super().read(inputs, device)

    def views(self, samples: list[Picture], device: torch.device) -> tuple[Views, Causes]:
        assert self.encoder is not None
        parts, causes, wait = [], Causes(), Wait([])
        for start in range(0, max(1, len(samples)), _FILES_AT_ONCE):
            some = samples[start : start + _FILES_AT_ONCE]
            contents = content_keys(some) if self.cache else []
            wait.passes, wait.scale = [self.encoder], (len(samples) - start) / max(1, len(some))
            rows, own = kept_features(
                self.encoder, self._reader(), some, contents, device, self.cache, wait
            )
            parts.append(self._unflattened(rows))
            causes |= {start + place: cause for place, cause in own.items()}
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}, causes

    def _reader(self) -> Reader:
        files = (Path(each) for each in (__file__, patch_bank.__file__, patches.__file__))
        arrays = [
            getattr(part, each.name) for part in (self.space, self.bank) for each in fields(part)
        ]
        code = [*CODE, *files, self.preprocessor, self.tokenizer.usual_size, *arrays]
        width = sum(int(np.prod(shape)) for shape in self._shapes.values())
        return Reader(self.tokenizer.pixels, code, 8, self._flat_views, width)

    @property
    def _shapes(self) -> dict[str, tuple[int, ...]]:
        depths, axes = self.bank.points.shape[1:]
        return {
            MAIN: (self.width,),
            POINTS: (KEPT_PATCHES, depths, axes),
            DISTANCES: (KEPT_PATCHES, depths),
            USUAL: (depths,),
        }

    @outside_autocast()
    def _flat_views(
        self, encoder: Encoder, images: list[np.ndarray], device: torch.device
    ) -> np.ndarray:
        """One row for each image, as the feature cache keeps it."""
        tokens = (self.tokenizer.tokens(pixels, device, self.cache) for pixels in images)
        views = (self.of_tokens(each[None]).values() for each in tokens)
        return torch.stack([torch.cat([v.float().flatten() for v in own]) for own in views]).numpy()

    def _unflattened(self, rows: np.ndarray) -> Views:
        ends = np.cumsum([np.prod(shape) for shape in self._shapes.values()])
        return {
            name: part.reshape(len(rows), *shape).astype("f2" if name == POINTS else "f4")
            for (name, shape), part in zip(
                self._shapes.items(), np.hsplit(rows, ends), strict=False
            )
        }

    def evidence(self, sample: Picture, score: ClassScore, device: torch.device) -> np.ndarray:
        pixels = self.tokenizer.pixels(sample)
        views = self.of_tokens(self.tokenizer.tokens(pixels, device, self.cache)[None], None)
        values = score.of_patches({name: view.numpy() for name, view in views.items()})
        return values.reshape(len(pixels) // self.tokenizer.side, -1)

    def image_size(self, sample: Picture) -> tuple[int, int]:
        return self.preprocessor.original_size(sample)

    def preview(self, sample: Picture, size: int) -> np.ndarray:
        return self.preprocessor.preview(sample, size)

    def network(self) -> tuple[nn.Module, Tensor]:
        size = self.tokenizer.input_size(self.tokenizer.usual_size)
        return _PatchViews(self), torch.zeros(2, *size, self.preprocessor.bands, dtype=torch.uint8)

    def pack(self) -> tuple[Arrays, dict[str, Any]]:
        arrays, description = pack_encoder(self.encoder)
        arrays |= with_prefix("space", asdict(self.space)) | with_prefix("bank", asdict(self.bank))
        own = {"preprocessor": asdict(self.preprocessor), "usual_size": self.tokenizer.usual_size}
        return arrays, description | own | {"overlap": self.tokenizer.overlap}

    @classmethod
    def unpack(cls, encoder: Encoder, arrays: Arrays, stored: dict[str, Any]) -> "OddPatches":
        preprocessor = Preprocessor.restore(stored["preprocessor"])
        return cls(
            Tokenizer(encoder, preprocessor, tuple(stored["usual_size"]), stored["overlap"]),
            PatchSpace(**under_prefix("space", arrays)),
            PatchBank(**under_prefix("bank", arrays)),
        )


class _PatchViews(nn.Module):
    def __init__(self, featurizer: OddPatches) -> None:
        super().__init__()
        self.featurizer, self.tokens = featurizer, featurizer.tokenizer.network()

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        return self.featurizer.of_tokens(self.tokens(images).half())
