import struct

import cv2
import numpy as np
import pytest

from pipeline.core.errors import FarfieldError
from pipeline.core.files import file_digest
from pipeline.core.settings import Extraction
from pipeline.datasets.moving_digits import write_clip
from pipeline.video import decoding, features
from pipeline.video.codebooks import fit_codebook, nearest_words
from pipeline.video.decoding import check_clip, frame_rate, open_clip
from pipeline.video.distances import pairwise_distances
from pipeline.video.features import extract_features, extract_once
from pipeline.video.pyramids import Pyramids, build_pyramids
from tests.support import swinging

FRAMES = swinging((1, 0))


def clip_of(folder, frames, name="clip.avi", codec="MJPG"):
    write_clip(folder / name, frames, 10, codec)
    return folder / name


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("é a.avi", "MJPG"),
        ("a.mp4", "mp4v"),
        ("a.MOV", "mp4v"),
        ("a.mkv", "FFV1"),
        ("a.webm", "VP80"),
    ],
)
def test_each_container_is_read(tmp_path, name, codec):
    with open_clip(clip_of(tmp_path, FRAMES, name, codec), 144) as clip:
        assert clip.shape == (20, 64, 64) and clip.rate == pytest.approx(10)
        assert np.corrcoef(clip[:].ravel(), FRAMES[..., 0].ravel())[0, 1] > 0.97


def test_a_wrong_frame_count_in_the_header_is_ignored(tmp_path):
    path = clip_of(tmp_path, FRAMES)
    data = bytearray(path.read_bytes())
    struct.pack_into("<I", data, data.index(b"strh") + 40, 5_000_000)
    path.write_bytes(data)
    assert check_clip(path) is None
    with open_clip(path, 144) as clip:
        assert clip.shape[0] == 20


def test_a_wrong_or_negative_rate_is_replaced():
    assert frame_rate(31, 1.0, 1000) == 30
    assert frame_rate(31, 0.0, -1) == decoding.USUAL_RATE


def test_a_phones_rotation_is_applied(tmp_path):
    path = clip_of(tmp_path, np.rot90(FRAMES[:, :48], 1, (1, 2)), "a.mp4", "mp4v")
    data = bytearray(path.read_bytes())
    struct.pack_into(">9i", data, data.index(b"tkhd") + 44, 0, 65536, 0, -65536, 0, 0, 0, 0, 2**30)
    path.write_bytes(data)
    with open_clip(path, 144) as clip:
        assert np.corrcoef(clip[:].ravel(), FRAMES[:, :48, :, 0].ravel())[0, 1] > 0.97


def test_unreadable_and_overlong_clips_get_their_cause(tmp_path, monkeypatch):
    (tmp_path / "page.mp4").write_text("<html>")
    assert check_clip(tmp_path / "page.mp4") == "not a video in a known format"
    monkeypatch.setattr(decoding, "MAX_FRAMES", 10)
    assert check_clip(path := clip_of(tmp_path, FRAMES)) == "more than the limit of 10 frames"
    with pytest.raises(FarfieldError, match="limit of 10 frames"):
        extract_features(path, Extraction())


def test_odd_clips_all_get_finite_distances(tmp_path):
    clips = {
        "usual": FRAMES,
        "dark": FRAMES / 12,
        "short": FRAMES[:15],
        "large": np.stack([cv2.resize(frame, (320, 200)) for frame in FRAMES]),
        "blank": 0 * FRAMES,
        "one frame": FRAMES[:1],
    }
    found = [
        extract_features(clip_of(tmp_path, frames, f"{name}.avi"), Extraction())
        for name, frames in clips.items()
    ]
    assert all(len(clip.st) and len(clip.sift) for clip in found[:4])
    assert len(found[4].st) == len(found[4].sift) == 0
    codebooks = {name: fit_codebook(getattr(found[0], name), 2500, 0) for name in ("sift", "st")}
    for name in codebooks:
        pyramids = Pyramids.of([build_pyramids(clip, codebooks)[name] for clip in found])
        distances = pairwise_distances(name, pyramids, tmp_path / "tiles")
        assert np.isfinite(distances).all() and distances[0, 0, 4] > 0


def test_an_added_clip_costs_one_clip(tmp_path, monkeypatch):
    paths = [clip_of(tmp_path, swinging((1, 0), seed), f"{seed}.avi") for seed in range(3)]
    digests, opened = list(map(file_digest, paths)), []
    extract_once(paths[:2], digests[:2], Extraction(), tmp_path / "cache")
    monkeypatch.setattr(
        features, "open_clip", lambda *given: opened.append(given[0]) or open_clip(*given)
    )
    assert all(
        file.exists() for file in extract_once(paths, digests, Extraction(), tmp_path / "cache")
    )
    assert opened == paths[2:]


def test_a_word_is_the_nearest_centre():
    values = np.random.default_rng(0).integers(0, 256, (300, 128), np.uint8)
    codebook = fit_codebook(values, 20, 0)
    expected = np.linalg.norm(values[:, None] - codebook.astype(float), axis=2).argmin(1)
    assert len(codebook) == 20 and np.array_equal(nearest_words(values, codebook), expected)


def test_an_original_kth_clip(real_data):
    assert (
        len(extract_features(next((real_data / "kth_sample").glob("*.avi")), Extraction()).st) > 100
    )
