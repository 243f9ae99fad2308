import struct
import subprocess
import sys
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from farfield import FarfieldError
from farfield.core.files import file_digest
from farfield.core.settings import Extraction
from farfield.datasets.folders import find_files
from farfield.video import decoding, features
from farfield.video.codebooks import fit_codebook, nearest_words
from farfield.video.decoding import check_clip, frame_rate, open_clip
from farfield.video.distances import pairwise_distances
from farfield.video.features import extract_features, extract_once
from farfield.video.pyramids import Pyramids, build_pyramids
from tests.clips import swinging, write_clip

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


FORKING = """
import os, pathlib, signal, sys, numpy
from farfield.video.decoding import frames_at

def decode():
    assert len(list(frames_at(pathlib.Path(sys.argv[1]), numpy.arange(20)))) == 20

decode()
if os.fork():
    sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
signal.alarm(20)
decode()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Farfield forks on Linux alone")
def test_a_forked_process_decodes_after_its_parent_did(tmp_path):
    subprocess.run([sys.executable, "-c", FORKING, clip_of(tmp_path, FRAMES)], check=True)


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


@pytest.mark.parametrize(
    ("matrix", "stored"),
    [
        ((0, 1, -1, 0), lambda f: np.rot90(f, 1, (1, 2))),
        ((0, -1, 1, 0), lambda f: np.rot90(f, -1, (1, 2))),
        ((-1, 0, 0, -1), lambda f: f[:, ::-1, ::-1]),
        ((-1, 0, 0, 1), lambda f: f[:, :, ::-1]),
        ((0, 1, 1, 0), lambda f: f.swapaxes(1, 2)),
    ],
    ids=["right", "left", "upside down", "mirrored", "turned and mirrored"],
)
def test_a_phones_rotation_and_mirroring_are_applied(tmp_path, matrix, stored):
    path = clip_of(tmp_path, stored(FRAMES[:, :48]), "a.mp4", "mp4v")
    data, (a, b, c, d) = bytearray(path.read_bytes()), 65536 * np.array(matrix)
    struct.pack_into(">9i", data, data.index(b"tkhd") + 44, a, b, 0, c, d, 0, 0, 0, 2**30)
    path.write_bytes(data)
    with open_clip(path, 144) as clip:
        assert np.corrcoef(clip[:].ravel(), FRAMES[:, :48, :, 0].ravel())[0, 1] > 0.97


def encode(path, codec, frames=FRAMES, aspect=1, **options):
    layout = {"movflags": "+faststart"} if path.suffix == ".mp4" else {}
    with av.open(str(path), "w", options=layout) as file:
        stream = file.add_stream(codec, 25, options=options)
        stream.height, stream.width = frames.shape[1:3]
        stream.codec_context.sample_aspect_ratio = Fraction(aspect)
        for frame in frames.astype(np.uint8):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        file.mux(stream.encode())
    return path


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("interlaced.MTS", "libx264", {"flags": "+ildct+ilme"}),
        ("av1.mkv", "libsvtav1", {}),
        ("a.wmv", "wmv2", {}),
        ("a.3gp", "mpeg4", {}),
    ],
)
def test_camcorder_and_web_codecs_are_listed_and_read(tmp_path, name, codec, options):
    encode(tmp_path / name, codec, **options)
    with open_clip(tmp_path / find_files(tmp_path, "videos")[0], 144) as clip:
        assert clip.rate == pytest.approx(25)
        assert np.corrcoef(clip[:].ravel(), FRAMES[..., 0].ravel())[0, 1] > 0.97


def test_wide_pixels_are_made_square(tmp_path):
    with open_clip(encode(tmp_path / "a.mp4", "libx264", FRAMES[:, :, ::2], 2), 144) as clip:
        assert clip.shape == (20, 64, 64)


@pytest.mark.parametrize("truncated", [False, True])
def test_a_damaged_clip_keeps_its_other_frames_and_is_named(tmp_path, caplog, truncated):
    path = encode(tmp_path / "a.mp4", "libx264", swinging((1, 1), frames=100), g="10")
    data = bytearray(path.read_bytes())
    data[len(data) // 3 : len(data) // 3 + 1500] = bytes(1500)
    path.write_bytes(data[: len(data) * 2 // 3] if truncated else data)
    with open_clip(path, 144) as clip:
        assert clip.shape[0] > (35 if truncated else 80) and "a.mp4 is damaged" in caplog.text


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
    kept = extract_once(paths, digests, Extraction(), tmp_path / "cache")[0]
    kept.write_bytes(kept.read_bytes()[:-1] + b"?")
    extract_once(paths, digests, Extraction(), tmp_path / "cache")
    assert opened == [paths[2], paths[0]]


def test_a_word_is_the_nearest_centre():
    values = np.random.default_rng(0).integers(0, 256, (300, 128), np.uint8)
    codebook = fit_codebook(values, 20, 0)
    expected = np.linalg.norm(values[:, None] - codebook.astype(float), axis=2).argmin(1)
    assert len(codebook) == 20 and np.array_equal(nearest_words(values, codebook), expected)


def test_an_original_kth_clip(real_data):
    assert (
        len(extract_features(next((real_data / "kth_sample").glob("*.avi")), Extraction()).st) > 100
    )
