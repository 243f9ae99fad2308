"""A clip's ST and SIFT features, each clip kept by its content."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path

import av
import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from farfield.core.errors import FarfieldError
from farfield.core.files import fingerprint
from farfield.core.parallel import spread
from farfield.core.settings import Extraction
from farfield.core.storage import load_arrays, load_kept, save_arrays
from farfield.video.decoding import Clip, open_clip, sample_times
from farfield.video.interest_points import find_interest_points

_CODE = (
    "clock",
    "containers",
    "decoding",
    "filters",
    "harris",
    "descriptors",
    "interest_points",
    "features",
)


@dataclass(frozen=True)
class ClipFeatures:
    shape: np.ndarray  # frames, height and width, as processed
    st_points: np.ndarray  # (n, 5): t, y, x, σ², τ²
    st: np.ndarray  # (n, 162) uint8
    sift_times: np.ndarray  # the sampled frames' numbers
    sift_points: np.ndarray  # (m, 3): place in `sift_times`, y, x
    sift: np.ndarray  # (m, 128) uint8

    def save(self, path: Path) -> None:
        arrays = {field.name: getattr(self, field.name) for field in fields(self)}
        save_arrays(path, arrays, kind="clip_features")

    @classmethod
    def load(cls, path: Path) -> "ClipFeatures":
        return cls(**load_arrays(path)[0])


def find_sift(
    clip: Clip | np.ndarray, times: np.ndarray, most: int
) -> tuple[np.ndarray, np.ndarray]:
    detector = cv2.SIFT.create(most, contrastThreshold=0.02)
    points: list[tuple[float, float, float]] = []
    descriptors = [np.empty((0, 128), np.uint8)]
    for place, time in enumerate(times):
        frame = (clip[time : time + 1][0] * 255).round().astype(np.uint8)
        keypoints, values = detector.detectAndCompute(frame, None)
        if keypoints:
            points += [(place, keypoint.pt[1], keypoint.pt[0]) for keypoint in keypoints]
            descriptors.append(values.astype(np.uint8))
    return np.array(points, np.float32).reshape(-1, 3), np.concatenate(descriptors)


def extract_features(path: Path, settings: Extraction) -> ClipFeatures:
    # Clips are the unit of parallel work, and one thread gives the same sums on any machine.
    cv2.setNumThreads(1)
    with threadpool_limits(1), open_clip(path, settings.short_side) as clip:
        times = sample_times(clip.shape[0], clip.rate, settings.sift_rate)
        st = find_interest_points(clip, settings)
        sift = find_sift(clip, times, settings.sift_per_frame)
        return ClipFeatures(np.array(clip.shape), *st, times, *sift)


def _extract_or_name(path: Path, settings: Extraction) -> ClipFeatures:
    try:
        return extract_features(path, settings)
    except FarfieldError as error:
        raise FarfieldError(f"{path}: {error}") from error


def extract_all(paths: Sequence[Path], settings: Extraction) -> Iterator[ClipFeatures]:
    work = partial(_extract_or_name, settings=settings)
    return spread(work, [path.absolute() for path in paths], "clips")


def extract_once(
    paths: Sequence[Path], digests: Sequence[str], settings: Extraction, cache: Path
) -> list[Path]:
    """Each clip's feature file in `cache`. Only clips with new content are opened."""
    code = (Path(__file__).with_name(f"{name}.py") for name in _CODE)
    recipe = fingerprint(settings.model_dump(), cv2.__version__, av.__version__, *code)
    files = [cache / f"{fingerprint(recipe, digest)}.safetensors" for digest in digests]
    missing = {file: path for file, path in zip(files, paths, strict=True) if not load_kept(file)}
    for file, features in zip(missing, extract_all(list(missing.values()), settings), strict=True):
        features.save(file)
    return files
