"""A third feature for clips: what a pretrained backbone sees in their frames."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch

from farfield.core.digests import file_digests
from farfield.core.errors import FarfieldError
from farfield.core.linear import unit_length
from farfield.networks.encoders import Architecture, Encoder
from farfield.networks.inference import frozen_features
from farfield.networks.kept_features import Reader, kept_features
from farfield.video.decoding import frames_at, open_clip

FRAMES = 4  # for a backbone of images; one of clips has its own number
_CODE = ("containers", "decoding", "frames")


def frame_numbers(count: int, design: Architecture) -> np.ndarray:
    """Which of a clip's `count` frames the backbone sees: evenly spread ones."""
    wanted = design.frames or FRAMES
    return ((np.arange(wanted) + 0.5) * count / wanted).astype(int)


def fit_frame(frame: np.ndarray, design: Architecture) -> np.ndarray:
    return cv2.resize(frame, (design.image_size,) * 2, interpolation=cv2.INTER_AREA)


def stretch(frames: Sequence[np.ndarray], black: float, white: float) -> np.ndarray:
    """The frames as one array, with these grey levels made 0 and 255."""
    levels = (255 * (np.arange(256) - black) / (white - black)).clip(0, 255).astype(np.uint8)
    return levels[np.stack(frames)]


def seen_frames(path: Path, design: Architecture) -> np.ndarray:
    """A clip as the backbone takes it: (frames, size, size, 3), with its contrast stretched."""
    with open_clip(path, 64) as clip:
        times = frame_numbers(clip.shape[0], design)
    distinct, places = np.unique(times, return_inverse=True)
    frames = [fit_frame(frame, design) for frame in frames_at(path, distinct)]
    # An image backbone counts a short clip's frames once each.
    frames = [frames[place] for place in places] if design.frames else frames
    return stretch(frames, clip.black, clip.white)


def embed_clips(encoder: Encoder, clips: list[np.ndarray], device: torch.device) -> np.ndarray:
    """Of unit length: a clip backbone's features, or the mean direction of an image backbone's."""
    if encoder.architecture.frames:
        return unit_length(frozen_features(encoder, np.stack(clips), device))
    each = (unit_length(frozen_features(encoder, frames, device)) for frames in clips)
    return unit_length(np.array([features.mean(0) for features in each]))


def clip_reader(encoder: Encoder, device: torch.device) -> Reader:
    code = [Path(__file__).with_name(f"{name}.py") for name in _CODE]
    load = partial(seen_frames, design=encoder.architecture)
    return Reader(load, code, 4 if device.type == "cpu" else 16, embed_clips)


def frame_features(path: Path, encoder: Encoder, device: torch.device) -> np.ndarray:
    return embed_clips(encoder, [seen_frames(path, encoder.architecture)], device)[0]


def backbone_features(
    paths: Sequence[Path], encoder: Encoder, device: torch.device, cache: Path | None
) -> np.ndarray:
    """Each clip's feature. A `cache` keeps it by the clip's content."""
    reader = clip_reader(encoder, device)
    contents = file_digests(Path(), list(map(str, paths))) if cache else []
    features, causes = kept_features(encoder, reader, paths, contents, device, cache)
    for place, cause in causes.items():
        raise FarfieldError(f"{paths[place]}: {cause}")
    return features
