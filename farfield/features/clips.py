"""One vector for each clip: its motion words, joined by a pretrained backbone's feature."""

import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

from farfield.core.digests import file_digests
from farfield.core.errors import FarfieldError
from farfield.core.feature_cache import trim_folder
from farfield.core.files import user_cache
from farfield.core.linear import unit_length
from farfield.core.parallel import cluster, on_cluster
from farfield.core.settings import Extraction, Words
from farfield.core.storage import Arrays
from farfield.datasets.inputs import Inputs, Picture
from farfield.datasets.training_set import Views
from farfield.features.featurizer import MAIN, Causes, Classify, Featurizer
from farfield.features.images import pack_encoder, unpack_encoder
from farfield.features.names import TextSide
from farfield.features.windows import WindowScorer
from farfield.networks.encoders import Encoder
from farfield.shallow.views import ViewProbe
from farfield.video.codebooks import fit_codebook, nearest_words, sample_descriptors
from farfield.video.decoding import clip_seconds, frames_at, open_clip, readable_clips
from farfield.video.features import ClipFeatures, extract_all, extract_once
from farfield.video.frames import backbone_features

log = logging.getLogger(__name__)
_WEIGHTS = np.array([1.2, 1.0])  # of the words and the backbone, once both vary alike
_SMALLEST_SHEET = 200  # px; a smaller preview shows one frame in place of nine


@dataclass
class ClipFeaturizer(Featurizer):
    """Until it is `fitted` it has no codebook, and gives the backbone's feature alone."""

    encoder: Encoder | None
    extraction: Extraction = Extraction()
    codebook: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.float32))
    scales: np.ndarray = field(default_factory=lambda: np.ones(2, np.float32))  # words, backbone
    seconds: float = 0  # the median length of the clips that it was fitted on
    text: TextSide | None = None  # that belongs to the backbone
    kind, noun = "videos", "clips"

    @property
    def width(self) -> int:
        return len(self.codebook) + (self.encoder.width if self.encoder else 0)

    def fitted(
        self, inputs: Inputs, is_target: np.ndarray, device: torch.device, seed: int
    ) -> "ClipFeaturizer":
        paths, causes = readable_clips(list(inputs.items))
        is_target, words = np.delete(is_target, list(causes)), Words()
        if not is_target.any():
            return self  # The caller names the unreadable files.
        files = _extracted(paths, self.extraction)
        descriptors = (ClipFeatures.load(file).st for file in files)
        sample = sample_descriptors(descriptors, math.ceil(words.samples / len(files)), seed)
        # A word needs several descriptors, or no two clips share one.
        codebook = fit_codebook(sample, min(words.st, max(2, len(sample) // 20)), seed)
        seconds = float(np.median([clip_seconds(path) for path in paths]))
        plain = replace(self, codebook=codebook, scales=np.ones(2, np.float32), seconds=seconds)
        vectors = plain._of_files(paths, device)
        for domain in (is_target == side for side in np.unique(is_target)):
            vectors[domain] -= vectors[domain].mean(0)
        parts = np.hsplit(vectors, [len(codebook)])
        spreads = [np.square(part).sum(1).mean() ** 0.5 for part in parts]
        return replace(plain, scales=(_WEIGHTS / np.clip(spreads, 0.05, None)).astype(np.float32))

    def views(self, samples: list[Picture], device: torch.device) -> tuple[Views, Causes]:
        paths, causes = readable_clips(samples)
        return {MAIN: self._of_files(paths, device)}, causes

    def _of_files(self, paths: Sequence[Path], device: torch.device) -> np.ndarray:
        seen = np.zeros((len(paths), 0), np.float32)
        if self.encoder:
            seen = backbone_features(paths, self.encoder, device, self.cache)
        if not len(self.codebook):
            return seen
        clips = self._local_features(paths)
        vectors = [self._of_clip(clip, feature) for clip, feature in zip(clips, seen, strict=True)]
        return np.array(vectors, np.float32).reshape(-1, self.width)

    def _local_features(self, paths: Sequence[Path]) -> Iterator[ClipFeatures]:
        if self.cache:
            yield from map(ClipFeatures.load, _extracted(paths, self.extraction))
            return
        with nullcontext() if on_cluster() else cluster():
            yield from extract_all(paths, self.extraction)

    def _of_clip(self, clip: ClipFeatures, seen: np.ndarray) -> np.ndarray:
        """`seen` is the backbone's feature, or empty. Roots of counts give Hellinger's distance."""
        counts = np.bincount(nearest_words(clip.st, self.codebook), minlength=len(self.codebook))
        words = unit_length(np.sqrt(counts)[None])[0]
        return np.r_[self.scales[0] * words, self.scales[1] * seen].astype(np.float32)

    def name_classifier(self, texts: Sequence[str]) -> ViewProbe | None:
        if self.text is None:
            return None
        try:
            vectors = self.text.vectors(texts).T
        except FarfieldError as error:
            log.warning("The class names are not used, since %s", error)
            return None
        of_words = np.zeros((len(self.codebook), len(texts)), np.float32)
        return ViewProbe({MAIN: np.r_[of_words, vectors]}, np.zeros(len(texts)))

    def window_scorer(self, classify: Classify, device: torch.device) -> WindowScorer:
        def score(clip: ClipFeatures, seen: np.ndarray) -> tuple[np.ndarray, float]:
            return classify({MAIN: self._of_clip(clip, seen)[None]})

        return WindowScorer(self.extraction, False, self.seconds, self.encoder, device, score)

    def preview(self, sample: Picture, size: int) -> np.ndarray:
        """Evenly spread frames in reading order, brightened as the features see them."""
        path, side = Path(str(sample)), 3 if size >= _SMALLEST_SHEET else 1
        with open_clip(path, 32) as clip:
            times = ((np.arange(side**2) + 0.5) * clip.shape[0] / side**2).astype(int)
        distinct, places = np.unique(times, return_inverse=True)
        scale = size / side / max(clip.shape[1:])
        shape = tuple(max(1, round(length * scale)) for length in clip.shape[:0:-1])
        frames = frames_at(path, distinct)
        tiles = np.stack([cv2.resize(f, shape, interpolation=cv2.INTER_AREA) for f in frames])
        sheet = np.vstack([np.hstack(list(row)) for row in np.split(tiles[places], side)])
        stretched = (sheet - float(clip.black)) * (255 / (clip.white - clip.black))
        return stretched.clip(0, 255).astype(np.uint8)

    def pack(self) -> tuple[Arrays, dict[str, Any]]:
        arrays, description = pack_encoder(self.encoder)
        own = {"extraction": self.extraction.model_dump(), "seconds": self.seconds}
        return arrays | {"codebook": self.codebook, "scales": self.scales}, description | own

    @classmethod
    def unpack(cls, arrays: Arrays, stored: dict[str, Any]) -> "ClipFeaturizer":
        encoder, extraction = unpack_encoder(arrays, stored), Extraction(**stored["extraction"])
        return cls(encoder, extraction, arrays["codebook"], arrays["scales"], stored["seconds"])


def _extracted(paths: Sequence[Path], extraction: Extraction) -> list[Path]:
    with nullcontext() if on_cluster() else cluster():
        digests = file_digests(Path(), list(map(str, paths)))
        files = extract_once(paths, digests, extraction, user_cache() / "clips")
    trim_folder(user_cache() / "clips", files)
    return files
