"""The features of a video's windows, and how windows join into events."""

import numpy as np

from farfield.core.settings import Extraction
from farfield.timelines.events import join_windows
from farfield.video.features import extract_features
from farfield.video.streaming import read_frames
from farfield.video.windows import clip_features, describe
from tests.clips import swinging, write_clip


def test_streamed_features_are_those_of_the_whole_clip(tmp_path):
    write_clip(file := tmp_path / "a.avi", swinging((1, 1), 3, 300), 10)
    settings = Extraction(points_per_frame=500)  # so that none competes
    streamed = clip_features(list(describe(read_frames(file, 144, None), settings, True)))
    whole = extract_features(file, settings)
    first, second = (set(map(tuple, clip.st_points)) for clip in (streamed, whole))
    assert len(first & second) > 0.95 * len(first | second) and streamed.shape.tolist() == [
        300,
        64,
        64,
    ]


def test_windows_join_where_their_scores_cross():
    scores = np.eye(2)[[0, 0, 0, 1, 1, 1, 1, 1]]
    windows = [(n, n + 2.0, scores[n], float(n > 5)) for n in range(8)]
    assert np.allclose(
        [event[:3] for event in join_windows(windows, 0.5)], [(0, 3.5, 0), (3.5, 6.5, 1)]
    )
