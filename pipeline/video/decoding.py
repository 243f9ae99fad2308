"""Decoding a clip once, into small grey frames on disk that are read back a chunk at a time."""

import math
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import cv2
import numpy as np

from pipeline.core.errors import FarfieldError

MAX_FRAMES = 216_000  # two hours at 30 frames a second
MAX_FRAME_PIXELS = 8192 * 8192
USUAL_RATE = 25.0

# Our own message names a bad file, so the decoders' remarks are only noise.
os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)


@contextmanager
def _capture(path: Path) -> Iterator[cv2.VideoCapture]:
    if not path.is_file():
        raise FarfieldError("No such file")
    capture = cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG)
    try:
        if not capture.isOpened():
            raise FarfieldError("not a video in a known format")
        capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        pixels = capture.get(cv2.CAP_PROP_FRAME_WIDTH) * capture.get(cv2.CAP_PROP_FRAME_HEIGHT)
        if pixels > MAX_FRAME_PIXELS:
            raise FarfieldError(f"more than the limit of {MAX_FRAME_PIXELS:,} pixels a frame")
        yield capture
    finally:
        capture.release()


def _too_long() -> FarfieldError:
    return FarfieldError(f"more than the limit of {MAX_FRAMES:,} frames")


def check_clip(path: Path) -> str | None:
    """Why the clip can't be used, found without decoding it all; None if it can."""
    try:
        with _capture(path) as capture:
            if not capture.grab():
                raise FarfieldError("no frame can be decoded")
            # Headers may claim any count, so count the packets themselves, which is quick.
            if capture.get(cv2.CAP_PROP_FRAME_COUNT) > MAX_FRAMES:
                capture.set(cv2.CAP_PROP_FORMAT, -1)
                if all(capture.grab() for _ in range(MAX_FRAMES)):
                    raise _too_long()
    except FarfieldError as error:
        return str(error)
    return None


def frames_at(path: Path, times: np.ndarray) -> Iterator[np.ndarray]:
    """The upright RGB frames with these numbers, in order. Seeking is not exact in all formats."""
    wanted = set(times.tolist())
    with _capture(path) as capture:
        for time in range(max(wanted) + 1):
            if capture.grab() and time in wanted:
                yield cv2.cvtColor(capture.retrieve()[1], cv2.COLOR_BGR2RGB)


@dataclass(frozen=True)
class Clip:
    """Slices of it are float32 frames (time, height, width), with contrast stretched to [0, 1]."""

    spool: IO[bytes]
    shape: tuple[int, int, int]
    rate: float
    black: float
    white: float

    def __getitem__(self, times: slice) -> np.ndarray:
        start, stop, _ = times.indices(self.shape[0])
        area = self.shape[1] * self.shape[2]
        self.spool.seek(start * area)
        frames = np.frombuffer(self.spool.read((stop - start) * area), np.uint8)
        levels = ((np.arange(256) - self.black) / (self.white - self.black)).clip(0, 1)
        stretched = cv2.LUT(frames.reshape(-1, area), levels.astype(np.float32))
        return stretched.reshape(-1, *self.shape[1:])


@contextmanager
def open_clip(path: Path, short_side: int) -> Iterator[Clip]:
    """Frames are shrunk to `short_side` at most. The header's frame count is never trusted."""
    with tempfile.TemporaryFile() as spool:
        histogram, count, size, last_time = np.zeros(256), 0, (0, 0), 0.0
        with _capture(path) as capture:
            while (frame := capture.read()[1]) is not None:
                if count == MAX_FRAMES:
                    raise _too_long()
                if not count:
                    shrink = min(1, short_side / min(frame.shape[:2]))
                    size = round(frame.shape[1] * shrink), round(frame.shape[0] * shrink)
                grey = cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY)
                grey = cv2.resize(grey, size, interpolation=cv2.INTER_AREA)
                histogram += cv2.calcHist([grey], [0], None, [256], [0, 256]).ravel()
                spool.write(grey.tobytes())
                count, last_time = count + 1, capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            rate = frame_rate(count, last_time, capture.get(cv2.CAP_PROP_FPS))
        if not count:
            raise FarfieldError("no frame can be decoded")
        black, white = np.searchsorted(histogram.cumsum() / histogram.sum(), [0.005, 0.995])
        # A flat clip must stay flat, not become amplified rounding noise.
        yield Clip(spool, (count, size[1], size[0]), rate, black, max(white, black + 8))


def frame_rate(count: int, last_time: float, declared: float) -> float:
    """Timestamps first: WebM and phone files declare rates such as 1000, or none."""
    measured = (count - 1) / last_time if last_time > 0 else math.nan
    return next((round(r, 3) for r in (measured, declared) if 0.1 <= r <= 480), USUAL_RATE)


def sample_times(count: int, rate: float, per_second: float) -> np.ndarray:
    """Evenly spread frame numbers; at least two, so that each half of a short clip has one."""
    samples = min(count, max(2, round(count / rate * per_second)))
    return ((np.arange(samples) + 0.5) * count / samples).astype(int)
