"""Clips as a representation: distances between their pyramids, and between backbone features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from farfield.core.errors import FarfieldError
from farfield.core.settings import Extraction
from farfield.core.storage import Arrays
from farfield.datasets.training_set import Head, Representation
from farfield.features.representations import Features
from farfield.kernels.expansion import Expansion
from farfield.models.clips import ClipModel, FrameSupport
from farfield.video.matching import LEVELS, LEVELS_USED
from farfield.video.pyramids import Pyramids

WORD_SETS = {"sift": ["sift"], "st": ["st"], "both": ["sift", "st"]}
PRETRAINED_SETS = {"pretrained": ["frames"], "both_and_pretrained": ["sift", "st", "frames"]}


@dataclass
class Clips(Representation):
    """Distances between clips: a matrix for each feature in `used` and each pyramid level."""

    word_distances: Mapping[str, np.ndarray]  # for sift and st: (levels, clips, clips)
    pyramids: Mapping[str, Pyramids]
    codebooks: Arrays
    extraction: Extraction
    frames: FrameSupport | None = None  # with the features of all the clips
    used: Sequence[str] = ("sift", "st")
    levels: int = LEVELS_USED
    offers = ("distances",)

    def __post_init__(self) -> None:
        self.matrix_names = [
            f"{feature} {level}"
            for feature in self.used
            for level in LEVELS[: 1 if feature == "frames" else self.levels]
        ]

    def feature_sets(self) -> dict[str, "Clips"]:
        """The sets that are compared. The last has all features, and is the one to export."""
        sets = WORD_SETS | (PRETRAINED_SETS if self.frames else {})
        return {name: replace(self, used=used) for name, used in sets.items()}

    def between(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        return np.concatenate([
            Features(self.frames.features, unit=False).between(rows, others)
            if self.frames and feature == "frames"
            else self.word_distances[feature][: self.levels, rows[:, None], others]
            for feature in self.used
        ])  # fmt: skip

    def model(self, head: Head, classes: list[str], about: dict[str, Any]) -> ClipModel:
        if not isinstance(head, Expansion):
            raise FarfieldError("a method on clips must return an Expansion to be exported")
        support = {name: found.pick(head.support) for name, found in self.pyramids.items()}
        frames = (
            replace(self.frames, features=self.frames.features[head.support])
            if self.frames
            else None
        )
        return ClipModel(self.extraction, self.codebooks, support, head, classes, about, frames)
