"""Images' patch tokens, one image at a time, with a cache of bounded size."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from farfield.core.errors import FarfieldError
from farfield.core.feature_cache import trim_folder
from farfield.core.files import fingerprint
from farfield.core.storage import load_kept, save_arrays
from farfield.datasets.inputs import Picture
from farfield.datasets.preprocessor import Preprocessor
from farfield.networks import patches
from farfield.networks.devices import CPU, outside_autocast
from farfield.networks.encoders import Encoder
from farfield.networks.kept_features import picture_reader
from farfield.networks.patches import PatchNetwork, patch_count, patch_grid, patch_side


@dataclass(frozen=True)
class Tokenizer:
    """Every image keeps its shape and gets about as many patches, whatever its resolution."""

    encoder: Encoder
    preprocessor: Preprocessor = Preprocessor()
    usual_size: tuple[int, int] = (224, 224)  # the height and width that set the number of patches
    overlap: int = 0  # of a CNN's patches, in cells of its finer map

    @classmethod
    def fit(
        cls, encoder: Encoder, preprocessor: Preprocessor, pictures: Sequence[Picture]
    ) -> "Tokenizer":
        sizes = []
        for picture in pictures:
            with suppress(FarfieldError):  # Reading it will name the cause.
                sizes.append(preprocessor.original_size(picture))
        sizes.sort(key=np.prod)
        return cls(encoder, preprocessor, sizes[len(sizes) // 2] if sizes else cls.usual_size)

    @property
    def side(self) -> int:
        return patch_side(self.encoder)

    def input_size(self, size: tuple[int, int]) -> tuple[int, int]:
        """The height and width at which the backbone gets an image of this size."""
        rows, columns = patch_grid(*size, patch_count(math.prod(self.usual_size), self.side))
        return rows * self.side, columns * self.side

    def pixels(self, picture: Picture) -> np.ndarray:
        """uint8 (height, width, bands)."""
        size = self.input_size(self.preprocessor.original_size(picture))
        pixels = np.empty((*size, self.preprocessor.bands), np.uint8)
        for group, bands in enumerate(self.preprocessor.groups):
            pixels[..., bands] = self.preprocessor.read(picture, size, group)
        return pixels

    def network(self, lean: bool = False) -> PatchNetwork:
        return PatchNetwork(self.encoder, self.preprocessor.groups, lean, self.overlap)

    def file_for(self, pixels: np.ndarray, device: torch.device, cache: Path) -> Path:
        return cache / "patches" / f"{fingerprint(self._key, device.type, pixels)}.safetensors"

    @torch.no_grad()
    @outside_autocast()
    def tokens(self, pixels: np.ndarray, device: torch.device, cache: Path | None) -> Tensor:
        """float16 (patches, depths, width), on the CPU."""
        file = self.file_for(pixels, device, cache) if cache and self.encoder.is_large else None
        if file and (kept := load_kept(file)):
            return torch.from_numpy(kept["tokens"])
        self.encoder.to(device).eval()
        network = self.network(lean=device.type == "cpu")
        tokens = network(torch.tensor(pixels[None], device=device))[0].half().cpu()
        if file:
            with suppress(FarfieldError):  # A cache that can't be written only costs time.
                save_arrays(file, {"tokens": tokens.numpy()}, kind="cache entry")
                trim_folder(file.parent, [file])
        return tokens

    @cached_property
    def _key(self) -> str:
        backbone = picture_reader(self.encoder, CPU).key(self.encoder, CPU)
        return fingerprint(backbone, Path(patches.__file__), self.overlap)
