"""Synthetic clips whose action is moved in space and time."""

from itertools import product

import numpy as np
import pandas as pd

from farfield.core.seeding import random_stream
from farfield.core.settings import Extraction
from farfield.datasets.roles import Labeled
from farfield.datasets.training_set import UNLABELED, TrainingSet
from farfield.features.representations import Distances
from farfield.kernels.alignment import score_each_kernel
from farfield.video.codebooks import fit_codebook, nearest_words
from farfield.video.distances import cross_distances
from farfield.video.interest_points import find_interest_points
from farfield.video.matching import LEVELS
from farfield.video.pyramids import Pyramids, st_pyramid

HALF = 16, 48, 48  # a volume's frames, height and width
DIRECTIONS = (1, 0), (0, 1), (1, 1)  # one for each event
SETTINGS = Extraction(spatial_scales=[2, 4], temporal_scales=[2])


def clip_of(event: int, volume: int, rng: np.random.Generator) -> np.ndarray:
    """A square swings in the event's direction, within one of the clip's eight volumes."""
    t, y, x = np.ogrid[: 2 * HALF[0], : 2 * HALF[1], : 2 * HALF[2]]
    middle = (np.array(np.unravel_index(volume, (2, 2, 2))) + 0.5) * HALF + rng.uniform(-2, 2, 3)
    swing = 6 * np.sin(rng.uniform(0.7, 1) * t + rng.uniform(0, 6)) * (abs(t - middle[0]) < 5)
    across, down = (
        abs(axis - at - step * swing)
        for axis, at, step in zip((x, y), middle[:0:-1], DIRECTIONS[event], strict=True)
    )
    return (7 - np.maximum(across, down)).clip(0, 1).astype(np.float32)


def level_scores(moved: bool, each: int = 12, seed: int = 0) -> pd.Series:
    """One SVM's MAP at each level, as the mean over the kernels, with one target label an event.

    The source's action is always in the first volume, and the target's anywhere if `moved`.
    """
    rng = random_stream("alignment", seed)
    is_target, _, events = np.array(list(product((0, 1), range(each), range(len(DIRECTIONS))))).T
    volumes = rng.integers(8, size=len(events)) * is_target * moved
    found = [
        find_interest_points(clip_of(event, volume, rng), SETTINGS)
        for event, volume in zip(events, volumes, strict=True)
    ]
    codebook = fit_codebook(np.concatenate([descriptors for _, descriptors in found]), 40, seed)
    pyramids = Pyramids.of([
        st_pyramid(points[:, :3] / HALF / 2, nearest_words(descriptors, codebook))
        for points, descriptors in found
    ])  # fmt: skip
    rows, known = np.arange(len(events)), len(events) // 2 + len(DIRECTIONS)
    data = TrainingSet(
        Distances(cross_distances("st", pyramids, pyramids)), list("abc"), rows,
        np.where(rows < known, events, UNLABELED), is_target > 0,
    )  # fmt: skip
    scores = score_each_kernel(data, Labeled(rows[known:], events[known:]), 1, LEVELS)
    return scores.groupby("level", sort=False)["map"].mean()
