"""From two folders of clips to a timeline."""

import io
import tracemalloc
from fractions import Fraction

import av
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import farfield
from farfield.cli import main
from tests.clips import film, swinging, write_clip, write_clips
from tests.support import ROOT

ACROSS, UPRIGHT = swinging((1, 0), 70, 50), swinging((0, 1), 71, 50)


def write(path, frames, times):
    with av.open(str(path), "w") as file:
        stream = file.add_stream("ffv1", 10)
        stream.height, stream.width = frames[0].shape[:2]
        stream.codec_context.time_base = Fraction(1, 1000)
        for pixels, time in zip(frames, times, strict=True):
            frame = av.VideoFrame.from_ndarray(pixels.astype(np.uint8), "rgb24")
            frame.pts = round(1000 * time)
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """`across` from 2 to 7 s and `upright` from 13 to 18 s, with black and still frames around."""
    home = write_clips(tmp_path_factory.mktemp("clips"), each=5)
    (home / "home/across").rename(home / "home/unlabeled")
    main(
        [
            "adapt",
            str(home / "web"),
            str(home / "home"),
            "--backbone",
            "none",
            "--out",
            str(home / "result"),
        ]
    )
    frames = [*[0 * ACROSS[0]] * 20, *ACROSS, *[ACROSS[-1]] * 6, *UPRIGHT, *[0 * ACROSS[0]] * 10]
    # The still stretch has one frame a second, and the file does not start at 0.
    times = np.r_[np.arange(70) / 10, 7 + np.arange(6), 13 + np.arange(60) / 10] + 5
    write(home / "long.mkv", frames, times)
    return home


def test_adapt_labels_clips_and_its_model_does_the_same(home):
    expected = pd.read_csv(home / "result/predictions.csv").drop(columns="row")
    assert expected["class"].tolist() == ["across"] * 5 + ["upright"] * 5
    pd.testing.assert_frame_equal(
        farfield.load(home / "result").predict(home / "home"), expected, atol=1e-4
    )
    assert '"link": "./../home/' in (home / "result/index.html").read_text("utf-8")


@pytest.mark.parametrize("method", ["auto", "kernel_farfield"])
def test_a_model_from_labeled_clips_finds_the_events(home, method):
    labels = {0: "across", 1: "across", 5: "upright", 6: "upright"}
    target = sorted(home.glob("home/*/*")) + sorted(home.glob("web/*/*"))
    result = farfield.adapt(home / "web", target, labels, method, backbone="none")
    assert result.method == method
    assert farfield.timeline(result.model, home / "long.mkv")["class"].tolist() == [
        "across",
        "upright",
    ]


def test_the_command_finds_the_events_at_their_timestamps(home, tmp_path, capsys):
    outputs = ["--vtt", str(tmp_path / "a.vtt"), "--picture", str(tmp_path / "a.png")]
    main(["timeline", str(home / "result"), str(home / "long.mkv"), *outputs])
    events = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert list(events) == ["path", "start", "end", "class", "score"]
    assert events["class"].tolist() == ["across", "upright"]
    assert np.allclose(events[["start", "end"]], [[2, 7], [13, 18]], atol=0.25)
    assert (tmp_path / "a.vtt").read_text().startswith("WEBVTT\n\n00:00:02.000 --> 00:00:0")
    assert Image.open(tmp_path / "a.png").width > 1000


def spans(home, video, **options):
    events = farfield.timeline(home / "result", video, keep_unfamiliar=True, **options)
    return events[["start", "end"]].to_numpy()


def test_h264_in_avi_ends_when_the_video_does(home, tmp_path):
    video = film(tmp_path / "a.avi", swinging((1, 0), 5, 200))
    assert spans(home, video)[-1, 1] == pytest.approx(8, abs=0.1)


def test_a_gap_in_the_recording_is_no_event_and_loses_none(home, tmp_path):
    times = np.arange(100) / 25 + 8 * (np.arange(100) >= 50)
    video = film(tmp_path / "a.mp4", swinging((1, 0), 5, 100), times)
    assert np.allclose(spans(home, video), [[0, 2], [10, 12]], atol=0.1)


def test_a_flash_is_no_cut(home, tmp_path):
    frames = swinging((1, 0), 5, 100)
    frames[50:52] = np.maximum(frames[50:52], 170)
    assert np.allclose(spans(home, film(tmp_path / "a.mp4", frames)), [[0, 4]], atol=0.1)


def test_a_long_window_keeps_a_short_action_and_no_event_has_its_reason(home, tmp_path, caplog):
    video = film(tmp_path / "a.mp4", swinging((1, 0), 5, 97))
    assert np.allclose(spans(home, video, window=16), [[0, 3.88]], atol=0.1)
    assert not len(spans(home, film(tmp_path / "still.mp4", [ACROSS[0]] * 50), window=16))
    assert "still.mp4 has no event, since nothing in it moves for 1 s" in caplog.text


def test_the_picture_of_joined_recordings_shows_each_event(home, tmp_path):
    parts = [film(tmp_path / "a.ts", frames).read_bytes() for frames in (ACROSS, UPRIGHT)]
    (video := tmp_path / "joined.ts").write_bytes(b"".join(parts))
    picture = tmp_path / "a.svg"
    main(
        [
            "timeline",
            str(home / "result"),
            str(video),
            "--keep-unfamiliar",
            "--picture",
            str(picture),
        ]
    )
    assert picture.read_text().count("<image") == 2


def test_a_released_model_serves_and_a_background_class_is_left_out(home):
    model = ROOT / "tests/released/1f826b1/amkl_frames.safetensors"
    events = farfield.timeline(model, home / "long.mkv", background="Across", keep_unfamiliar=True)
    assert events["class"].tolist() == ["upright"] and events["start"].item() == pytest.approx(
        13, abs=0.25
    )


@pytest.mark.parametrize("released", [False, True])
def test_an_unfamiliar_action_is_left_out(home, tmp_path, released):
    model = ROOT / "tests/released/1f826b1/amkl.safetensors" if released else home / "result"
    flicker = (
        ACROSS[0] + 60 * (np.arange(30) % 2)[:, None, None, None] * (np.arange(64) < 9)[:, None]
    )
    video = write(tmp_path / "a.mkv", flicker.clip(0, 255), np.arange(30) / 10)
    assert (
        len(farfield.timeline(model, video, keep_unfamiliar=True))
        and farfield.timeline(model, video).empty
    )


def test_memory_does_not_grow_with_the_length(home, tmp_path):
    model, peaks = farfield.load(home / "result"), []
    for count in (300, 1200):
        write_clip(file := tmp_path / f"{count}.avi", swinging((1, 0), 3, count), 10)
        tracemalloc.start()
        assert farfield.timeline(model, file, window=4, stride=4)["end"].max() == pytest.approx(
            count / 10, abs=0.3
        )
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.1 * peaks[0]


def test_bad_input_names_the_cause(home):
    with pytest.raises(farfield.FarfieldError, match="a model of clips"):
        farfield.timeline(ROOT / "tests/released/1f826b1/clda.safetensors", home / "long.mkv")
    with pytest.raises(farfield.FarfieldError, match="stride"):
        farfield.timeline(home / "result", home / "long.mkv", window=1, stride=2)
    with pytest.raises(farfield.UnreadableFilesError, match="1 of 2 files") as caught:
        farfield.timeline(home / "result", [home / "long.mkv", home / "gone.mp4"])
    assert len(caught.value.predictions) == 2


def test_the_events_of_tags_overlap(home):
    """Each clip is `moving` too."""
    files = sorted((home / "web").glob("*/*.avi"))
    tags = [[file.parent.name, "moving"] for file in files]
    model = farfield.adapt((files, tags), home / "home", backbone="none").model
    events = farfield.timeline(model, home / "long.mkv", keep_unfamiliar=True)
    assert events["start"].is_monotonic_increasing
    for moment, expected in (
        (4.5, {"across", "moving"}),
        (10, set()),
        (15.5, {"upright", "moving"}),
    ):
        assert (
            set(events["class"][(events["start"] < moment) & (moment < events["end"])]) == expected
        )
