"""Files as cameras and editors write them, against the times that a player shows."""

from fractions import Fraction

import av
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from farfield.video.clock import on_one_clock
from farfield.video.containers import open_video
from farfield.video.decoding import MAX_FRAME_PIXELS, clip_seconds, open_clip
from tests.clips import film, swinging
from tests.support import SEEDS

FRAMES = swinging((1, 0), frames=200)


def check(path, starts):
    """Each reader's times are these, at 25 frames a second."""
    expected = np.c_[starts, starts + 0.04]
    for read in ("timed_frames", "times"):
        with open_video(path, MAX_FRAME_PIXELS) as video:
            found = np.array([timed[:2] for timed in getattr(video, read)()])
        assert found.shape == expected.shape and np.allclose(found, expected, atol=0.002), read
    assert clip_seconds(path) == pytest.approx(len(starts) / 25, abs=0.002)
    with open_clip(path, 32) as clip:
        assert clip.rate == pytest.approx(25, abs=0.01)


@pytest.mark.parametrize("suffix", ["avi", "mp4", "mkv", "ts", "h264"])
@pytest.mark.parametrize("options", [{}, {"bf": "16", "b_strategy": "0"}], ids=["default", "16"])
def test_b_frames_keep_a_video_as_long_as_it_is(tmp_path, suffix, options):
    check(film(tmp_path / f"a.{suffix}", FRAMES, **options), np.arange(200) / 25)


def test_a_gap_belongs_to_no_frame(tmp_path):
    times = np.arange(100) / 25 + 8 * (np.arange(100) >= 50)
    check(film(tmp_path / "a.mp4", FRAMES[:100], times), times)


def test_joined_recordings_follow_each_other(tmp_path):
    parts = [film(tmp_path / f"{n}.ts", FRAMES[:75]).read_bytes() for n in range(3)]
    (tmp_path / "all.ts").write_bytes(b"".join(parts))
    check(tmp_path / "all.ts", np.arange(225) / 25)


def test_a_cut_by_stream_copy_has_only_what_its_edit_list_shows(tmp_path):
    whole = film(tmp_path / "whole.mp4", FRAMES, sc_threshold="0")
    with av.open(str(whole)) as source, av.open(str(tmp_path / "cut.mp4"), "w") as cut:
        stream = cut.add_stream_from_template(source.streams.video[0])
        for packet in filter(lambda packet: packet.size, source.demux(video=0)):
            shift = int(Fraction(6) / packet.time_base)
            packet.pts, packet.dts, packet.stream = packet.pts - shift, packet.dts - shift, stream
            cut.mux(packet)
    check(tmp_path / "cut.mp4", np.arange(50) / 25)


def test_the_clock_starts_with_the_sound(tmp_path):
    times = 3 + np.arange(50) / 25
    check(film(tmp_path / "a.mkv", FRAMES[:50], times, sound=5), times)


def test_a_slow_video_has_no_gaps_and_one_without_stamps_keeps_its_rate():
    for stamps, step in (([0, 2, 4, 6], 0.04), ([None] * 4, 2), ([0] * 4, 2)):
        timed = list(on_one_clock(zip(stamps, "abcd", strict=True), step))
        assert timed == [(0, 2, "a"), (2, 4, "b"), (4, 6, "c"), (6, 8, "d")]


@given(SEEDS, st.integers(1, 80))
@example(1, 19)
def test_time_never_runs_back_whatever_the_stamps(seed, count):
    stamps = np.random.default_rng(seed).choice([None, *range(-5, 40)], count)
    starts, ends, items = zip(
        *on_one_clock(zip(stamps, range(count), strict=True), 0.5), strict=True
    )
    assert items == tuple(range(count)) and starts[0] == 0
    assert (np.diff(np.c_[starts, ends].ravel()) >= -1e-9).all()
