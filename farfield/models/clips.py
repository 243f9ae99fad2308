"""An exported video classifier, with its codebooks and support clips."""

from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import expit

from farfield.core.errors import FarfieldError
from farfield.core.settings import Extraction
from farfield.core.storage import Arrays, save_arrays, under_prefix, with_prefix
from farfield.datasets.inputs import Inputs
from farfield.datasets.training_set import Views
from farfield.features.windows import WindowScorer
from farfield.kernels.base_kernels import PER_MATRIX
from farfield.kernels.expansion import Expansion
from farfield.models.base import Columns, Model, PathName, ReadViews
from farfield.video.decoding import check_clip
from farfield.video.distances import cross_distances
from farfield.video.features import ClipFeatures, extract_features
from farfield.video.matching import LEVELS_USED
from farfield.video.pyramids import Pyramids, build_pyramids

if TYPE_CHECKING:
    from farfield.networks.encoders import Encoder

FEATURES = ("sift", "st")  # in the order of the expansion's matrices


@dataclass
class FrameSupport:
    """A pretrained backbone, and its features of the support clips. Only this part needs torch."""

    weights: Arrays
    architecture: dict[str, Any]
    features: np.ndarray
    device: str = "cpu"

    @cached_property
    def encoder(self) -> "Encoder":
        from farfield.networks.encoders import restore_encoder

        return restore_encoder(self.weights, self.architecture).eval()

    def distances(self, clip: Path) -> np.ndarray:
        from farfield.networks.devices import choose_device
        from farfield.video.frames import frame_features

        own = frame_features(clip, self.encoder, choose_device(self.device))
        return np.linalg.norm(self.features - own, axis=1)[None, None]


@dataclass
class ClipModel(Model):
    """Its scores are one-against-all decision values: higher is likelier."""

    extraction: Extraction
    codebooks: Arrays
    support: dict[str, Pyramids]
    expansion: Expansion
    classes: list[str]
    about: dict[str, Any]
    frames: FrameSupport | None = None
    kind = "videos"

    def save(self, path: PathName) -> None:
        arrays = with_prefix("codebook", self.codebooks) | with_prefix(
            "expansion", asdict(self.expansion)
        )
        for feature, pyramids in self.support.items():
            arrays |= with_prefix(feature, pyramids._asdict())
        if self.frames:
            arrays |= with_prefix("encoder", self.frames.weights) | {"frames": self.frames.features}
        save_arrays(
            Path(path),
            arrays,
            kind="clip_model",
            classes=self.classes,
            about=self._stored_about(),
            extraction=self.extraction.model_dump(),
            architecture=self.frames.architecture if self.frames else None,
        )

    @classmethod
    def unpack(cls, arrays: Arrays, stored: dict[str, Any], device: str) -> "ClipModel":
        frames = None
        if stored["architecture"]:
            weights = under_prefix("encoder", arrays)
            frames = FrameSupport(weights, stored["architecture"], arrays["frames"], device)
        model = cls(
            Extraction(**stored["extraction"]),
            under_prefix("codebook", arrays),
            {feature: Pyramids(**under_prefix(feature, arrays)) for feature in FEATURES},
            Expansion(**under_prefix("expansion", arrays)),
            stored["classes"],
            stored["about"],
            frames,
        )
        model._check_shapes()
        return model

    def _check_shapes(self) -> None:
        count, matrices = (
            len(self.expansion.support),
            len(FEATURES) * LEVELS_USED + bool(self.frames),
        )
        expected = matrices * PER_MATRIX, count, len(self.classes)
        if self.expansion.coefficients.shape != expected or len(self.expansion.gammas) != matrices:
            raise FarfieldError("its coefficients do not fit its clips and classes")
        if self.frames and self.frames.features.shape != (count, self.frames.encoder.width):
            raise FarfieldError("its clips' features do not fit its backbone")
        for feature, pyramids in self.support.items():
            if pyramids.clips != count or not pyramids.is_sound(len(self.codebooks[feature])):
                raise FarfieldError(f"its clips' {feature} histograms are not sound")

    def reader(self) -> ReadViews:
        return self._read

    def columns(self, views: Views) -> Columns:
        scores = views["decision values"]
        answers = {"class": np.array(self.classes)[scores.argmax(1)], "score": scores.max(1)}
        return self._with_scores(scores, answers)

    def _read(self, inputs: Inputs) -> tuple[Views, dict[int, str]]:
        scores, causes = [np.empty((0, len(self.classes)))], {}
        for place, file in enumerate(inputs.items):
            if not isinstance(file, Path):
                raise FarfieldError("a model of clips takes their files")
            try:
                scores.append(self.expansion.decision_values(self._to_support(file)))
            except FarfieldError as error:
                causes[place] = str(error)
        return {"decision values": np.concatenate(scores)}, causes

    def _to_support(self, file: Path) -> np.ndarray:
        if cause := check_clip(file):
            raise FarfieldError(cause)
        matrices = self._word_distances(extract_features(file, self.extraction))
        return np.concatenate(matrices + ([self.frames.distances(file)] if self.frames else []))

    def _word_distances(self, clip: ClipFeatures) -> list[np.ndarray]:
        pyramids = build_pyramids(clip, self.codebooks)
        return [
            cross_distances(name, Pyramids.of([pyramids[name]]), self.support[name])[:LEVELS_USED]
            for name in FEATURES
        ]

    def window_scorer(self) -> WindowScorer:
        """A window is unfamiliar if no support clip moves as much like it as they usually do."""
        some = self.support["st"].pick(
            np.arange(0, count := self.support["st"].clips, count // 200 + 1)
        )
        among = np.sort(cross_distances("st", some, self.support["st"])[0], axis=1)
        nearest = among[:, min(1, count - 1)]
        limit = np.quantile(nearest, 0.95) + 0.5 * nearest.std() + 0.02

        def classify(clip: ClipFeatures, seen: np.ndarray) -> tuple[np.ndarray, float]:
            matrices = self._word_distances(clip)
            unfamiliar = expit((matrices[FEATURES.index("st")][0].min() - limit) / 0.02)
            if self.frames:
                matrices.append(np.linalg.norm(self.frames.features - seen, axis=1)[None, None])
            return self.expansion.decision_values(np.concatenate(matrices))[0], float(unfamiliar)

        # The number of frames that SIFT sampled is all that the model knows of its clips' lengths.
        seconds = float(np.median(self.support["sift"].volumes[:, 1])) / self.extraction.sift_rate
        encoder, device = (
            (self.frames.encoder, self.frames.device) if self.frames else (None, "cpu")
        )
        return WindowScorer(self.extraction, True, seconds, encoder, device, classify)
