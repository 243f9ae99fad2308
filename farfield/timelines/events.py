"""From a clip model and a long video to its events."""

import logging
import os
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from farfield.core.errors import FarfieldError
from farfield.core.parallel import ahead
from farfield.datasets.inputs import open_inputs
from farfield.datasets.manifest import find_name, name_key
from farfield.features.windows import WindowScorer
from farfield.models.base import Model, UnreadableFilesError
from farfield.models.loading import load
from farfield.video.containers import USUAL_RATE
from farfield.video.decoding import contrast_range
from farfield.video.interest_points import CHUNK
from farfield.video.streaming import read_frames, stretches
from farfield.video.windows import Described, clip_features, describe, slide

log = logging.getLogger(__name__)
COLUMNS = ["path", "start", "end", "class", "score"]
LONGEST_WINDOW = 120  # seconds; a window's frames are held in memory
_SHORTEST_EVENT = 0.25  # as a share of the window
_ALWAYS_SCORED = 1.0  # seconds of motion, however long the window is
_CHUNK_SECONDS = CHUNK / USUAL_RATE
Scored = tuple[float, float, np.ndarray, float]  # start, end, class scores, unfamiliar


def timeline(
    model: Model | str | os.PathLike,
    videos: Any,
    *,
    window: float | None = None,
    stride: float | None = None,
    background: str | None = None,
    keep_unfamiliar: bool = False,
) -> pd.DataFrame:
    """Find the events in long videos, with a model of clips.

    Still and black stretches, unfamiliar actions and the background class are left out. With a
    model of tags, each tag has events of its own, which may overlap.

    Parameters
    ----------
    model : Model, or its path
    videos : a file, folder, archive or table, or a sequence of paths
    window, stride : float, optional
        In seconds. The defaults are the training clips' median length, and half of the window.
    background : str, optional
        A class of the model that is no event. The default is "background", if the model has it.
    keep_unfamiliar : bool
        Give each moving stretch a class, even if it resembles none.

    Returns
    -------
    pandas.DataFrame
        A row for each event: `path`, `start` and `end` in seconds, `class`, and its mean `score`.

    Examples
    --------
    >>> import farfield
    >>> result = farfield.adapt("clips/web", "clips/home", backbone="none")
    >>> events = farfield.timeline(result.model, "clips/home/across/0.avi")
    >>> events[["start", "end", "class"]].round(1)
       start  end   class
    0    0.0  2.0  across
    """
    model = model if isinstance(model, Model) else load(model)
    scorer = model.window_scorer()
    window = min(scorer.seconds, LONGEST_WINDOW) if window is None else window
    stride = window / 2 if stride is None else stride
    if not 0 < stride <= window <= LONGEST_WINDOW:
        raise FarfieldError(
            f"the stride must be above 0 and within the window, and that within {LONGEST_WINDOW} s"
        )
    background = find_name(background, model.classes, "background") if background else "background"
    events, causes, inputs = [], {}, open_inputs(videos, "videos")
    for name, path in zip(inputs.names, inputs.items, strict=True):
        try:
            scored = _scored_stretches(Path(str(path)), scorer, window, stride)
            events += [
                (name, start, end, model.classes[c], score)
                for start, end, c, score in _events(
                    name, scored, scorer.thresholds, window, keep_unfamiliar
                )
            ]
        except FarfieldError as error:
            causes[Path(str(path))] = str(error)
    events = [event for event in events if name_key(event[3]) != name_key(background)]
    table = pd.DataFrame(events, columns=COLUMNS).round({"start": 3, "end": 3})
    if causes:
        raise UnreadableFilesError(causes, table, len(inputs))
    return table


def _shortest_stretch(window: float) -> float:
    return min(_SHORTEST_EVENT * window, _ALWAYS_SCORED)


def _events(
    name: str,
    scored: Iterator[list[Scored]],
    thresholds: Sequence[float],
    window: float,
    keep_unfamiliar: bool,
) -> list[tuple[float, float, int, float]]:
    """One video's events. If it has none, a message says why."""
    events, moves, shortest = [], False, _SHORTEST_EVENT * window
    for windows in scored:
        if thresholds:
            events += _overlapping(windows, thresholds, shortest, keep_unfamiliar)
        else:
            events += join_windows(windows, shortest, keep_unfamiliar)
        moves = moves or bool(windows)
    if not events:
        still = f"nothing in it moves for {_shortest_stretch(window):.2g} s or longer"
        strange = "all that moves in it is unfamiliar. --keep-unfamiliar gives that a class too"
        strange = "no tag reaches its threshold where it is familiar" if thresholds else strange
        log.warning("%s has no event, since %s.", name, strange if moves else still)
    return events


def _overlapping(
    windows: Sequence[Scored], thresholds: Sequence[float], shortest: float, keep_unfamiliar: bool
) -> list[tuple[float, float, int, float]]:
    """Each tag's own events, in the order of their starts. A tag competes with its threshold."""
    events = []
    for tag, least in enumerate(thresholds):
        own = [(*each[:2], np.array([each[2][tag], least]), each[3]) for each in windows]
        joined = join_windows(own, shortest, keep_unfamiliar)
        events += [(start, end, tag, score) for start, end, winner, score in joined if not winner]
    return sorted(events)


def _scored_stretches(
    path: Path, scorer: WindowScorer, window: float, stride: float
) -> Iterator[list[Scored]]:
    frames = read_frames(
        path, scorer.extraction.short_side, scorer.fit_frame if scorer.encoder else None
    )
    windows = (
        (number, each)
        for number, stretch in enumerate(stretches(frames))
        for each in slide(describe(stretch, scorer.extraction, scorer.uses_sift), window, stride)
        if each[-1].frame.end - each[0].frame.start >= _shortest_stretch(window)
    )

    def score(numbered: tuple[int, list[Described]]) -> tuple[int, Scored]:
        return numbered[0], _score(numbered[1], scorer)

    # Other threads score a chunk's windows while this one describes the next chunk.
    with scorer.side_by_side() as threads:
        scored = ahead(score, windows, threads, int(_CHUNK_SECONDS / stride))
        for _, stretch in groupby(scored, lambda numbered: numbered[0]):
            yield [each for _, each in stretch]


def _score(window: list[Described], scorer: WindowScorer) -> Scored:
    frames = [each.frame for each in window]
    contrast = contrast_range(np.sum([frame.histogram for frame in frames], axis=0))
    scores, unfamiliar = scorer.score(
        clip_features(window), [frame.colour for frame in frames], contrast
    )
    return frames[0].start, frames[-1].end, scores, unfamiliar


def join_windows(
    windows: Sequence[Scored], shortest: float, keep_unfamiliar: bool = False
) -> list[tuple[float, float, int, float]]:
    """Events as start, end, class and score. Each moment takes the mean of the windows over it.

    A window counts most at its middle. A piece under `shortest` seconds joins the one before it.
    """
    if not windows:
        return []
    starts, ends, scores, unfamiliar = (np.array(column) for column in zip(*windows, strict=True))
    edges = np.unique(
        np.r_[starts, ends, (starts + ends) / 2, np.arange(starts[0], ends[-1], shortest / 2)]
    )
    middles, totals = (edges[1:] + edges[:-1]) / 2, np.zeros((len(edges) - 1, scores.shape[1] + 2))
    for start, end, values in zip(
        starts, ends, np.c_[scores, unfamiliar, np.ones(len(starts))], strict=True
    ):
        inside = slice(*np.searchsorted(middles, [start, end]))
        totals[inside] += (
            np.minimum(middles[inside] - start, end - middles[inside])[:, None] * values
        )
    means = totals[:, :-1] / totals[:, -1:].clip(1e-12)
    classes = np.where((means[:, -1] > 0.5) & (not keep_unfamiliar), -1, means[:, :-1].argmax(1))
    bounds = np.r_[0, np.flatnonzero(np.diff(classes)) + 1, len(classes)]
    pieces: list[list[int]] = []
    for first, stop in pairwise(bounds):
        if pieces and (pieces[-1][2] == classes[first] or edges[stop] - edges[first] < shortest):
            pieces[-1][1] = stop
        elif pieces and edges[pieces[-1][1]] - edges[pieces[-1][0]] < shortest:
            pieces[-1][1:] = stop, classes[first]
        else:
            pieces.append([first, stop, classes[first]])
    return [
        (
            edges[first],
            edges[stop],
            c,
            np.average(means[first:stop, c], weights=np.diff(edges)[first:stop]),
        )
        for first, stop, c in pieces
        if c >= 0
    ]
