"""A long video as a stream of frames, in stretches in which something moves."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby, islice
from pathlib import Path

import cv2
import numpy as np

from farfield.core.errors import FarfieldError
from farfield.core.parallel import progress
from farfield.video.clock import LONGEST_PAUSE
from farfield.video.containers import open_video
from farfield.video.decoding import MAX_FRAME_PIXELS, contrast_range, shrunk_size

_LONGEST_FLASH = 3  # frames
_MOTION = 0.06  # the change of some patch, as a share of the contrast, that counts as motion
_LEAST_CHANGE = 1.5  # grey levels; compression moves a still picture by less
_CUT = 0.12  # the change of half of all patches that marks a cut


@dataclass
class Frame:
    start: float  # seconds
    end: float
    grey: np.ndarray
    colour: np.ndarray | None  # as the backbone takes it
    histogram: np.ndarray
    patches: np.ndarray  # a tiny copy, in which noise has averaged out


def read_frames(
    path: Path, short_side: int, fit: Callable[[np.ndarray], np.ndarray] | None
) -> Iterator[Frame]:
    """`fit` makes a frame's `colour` from its pixels."""
    with open_video(path, MAX_FRAME_PIXELS) as video:
        total, count, size = video.claimed_frames or None, 0, (0, 0)
        for start, end, stored in progress(
            video.timed_frames(), path.name, total=total, unit=" frames"
        ):
            shown = video.as_shown(stored, 2 * short_side)
            size, count = size if count else shrunk_size(shown, short_side), count + 1
            grey = cv2.resize(
                cv2.cvtColor(shown, cv2.COLOR_BGR2GRAY), size, interpolation=cv2.INTER_AREA
            )
            patches = cv2.resize(grey.astype(np.float32), (32, 24), interpolation=cv2.INTER_AREA)
            colour = cv2.cvtColor(fit(shown), cv2.COLOR_BGR2RGB) if fit else None
            histogram = cv2.calcHist([grey], [0], None, [256], [0, 256]).ravel()
            yield Frame(start, end, grey, colour, histogram, patches)
        if not count:
            raise FarfieldError("no frame can be decoded")
        video.warn_of_damage(count)


def stretches(frames: Iterator[Frame]) -> Iterator[Iterator[Frame]]:
    """The runs of frames between cuts, gaps and still pauses. Use each up before the next."""
    for _, numbered in groupby(_number_stretches(_without_flashes(frames)), lambda pair: pair[0]):
        yield (frame for _, frame in numbered)


def _jumps(frame: Frame, previous: Frame) -> bool:
    black, white = contrast_range(frame.histogram)
    change = np.median(np.abs(frame.patches - previous.patches))
    return bool(change > max(_CUT * (white - black), 2 * _LEAST_CHANGE))


def _without_flashes(frames: Iterator[Frame]) -> Iterator[Frame]:
    """A jump from which the picture returns at once is no cut. The frame before it stands in."""
    coming = deque(islice(frames, _LONGEST_FLASH + 1))
    previous = None
    while coming:
        frame = coming.popleft()
        if previous and _jumps(frame, previous) and not all(_jumps(f, previous) for f in coming):
            frame = replace(previous, start=frame.start, end=frame.end)
        yield (previous := frame)
        coming.extend(islice(frames, 1))


def _number_stretches(frames: Iterator[Frame]) -> Iterator[tuple[int, Frame]]:
    number, moved, previous = 0, None, None
    waiting: list[Frame] = []  # the frames of a pause that may yet prove short
    for frame in frames:
        moved, previous = moved or frame, previous or frame
        black, white = contrast_range(frame.histogram)
        interrupted = frame.start > previous.end + 1e-6 or _jumps(frame, previous)
        # Against the last frame that moved, so that slow motion adds up.
        change, previous = np.abs(frame.patches - moved.patches).max(), frame
        if interrupted:
            number, moved, waiting = number + 1, frame, [frame]
        elif change > max(_MOTION * (white - black), _LEAST_CHANGE):
            yield from ((number, each) for each in (*waiting, frame))
            moved, waiting = frame, []
        elif frame.end - moved.end > LONGEST_PAUSE:
            number, waiting = number + 1, []
        else:
            waiting.append(frame)
