"""Decoding a clip once, into small grey frames on disk that are read back a chunk at a time."""

import math
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO

import cv2
import numpy as np

from farfield.core.errors import FarfieldError
from farfield.core.files import writing
from farfield.video.containers import USUAL_RATE, is_plausible, open_video

_IN_MEMORY = 2**25  # bytes of shrunk frames; a longer clip's go to a temporary file
MAX_FRAMES = 216_000  # two hours at 30 frames a second
MAX_FRAME_PIXELS = 8192 * 8192


def _too_long() -> FarfieldError:
    return FarfieldError(f"more than the limit of {MAX_FRAMES:,} frames")


def check_clip(path: Path) -> str | None:
    """Why the clip can't be used, found without decoding it all; None if it can."""
    try:
        with open_video(path, MAX_FRAME_PIXELS) as video:
            if next(video.frames(), None) is None:
                raise FarfieldError("no frame can be decoded")
            # Headers may claim any count, so count the packets themselves, which is quick.
            if video.claimed_frames > MAX_FRAMES and any(islice(video.packets(), MAX_FRAMES, None)):
                raise _too_long()
    except FarfieldError as error:
        return str(error)
    return None


def readable_clips(files: Sequence[object]) -> tuple[list[Path], dict[int, str]]:
    """The files that `check_clip` passes, and the cause for each other one, by its place."""
    found = [check_clip(file) if isinstance(file, Path) else "not a file" for file in files]
    causes = {place: cause for place, cause in enumerate(found) if cause}
    return [Path(str(file)) for place, file in enumerate(files) if place not in causes], causes


def clip_seconds(path: Path) -> float:
    """How long its frames last, without any gaps in the recording."""
    with open_video(path, MAX_FRAME_PIXELS) as video:
        return math.fsum(end - start for start, end, _ in video.times())


def frames_at(path: Path, times: np.ndarray) -> Iterator[np.ndarray]:
    """The upright RGB frames with these numbers, in order. Seeking is not exact in all formats."""
    wanted = set(times.tolist())
    with open_video(path, MAX_FRAME_PIXELS) as video:
        for time, frame in enumerate(islice(video.frames(), max(wanted) + 1)):
            if time in wanted:
                yield cv2.cvtColor(video.as_shown(frame), cv2.COLOR_BGR2RGB)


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
    with writing(Path(tempfile.gettempdir())), tempfile.SpooledTemporaryFile(_IN_MEMORY) as spool:
        histogram, count, size, seconds = np.zeros(256), 0, (0, 0), 0.0
        with open_video(path, MAX_FRAME_PIXELS) as video:
            for start, end, frame in video.timed_frames():
                if count == MAX_FRAMES:
                    raise _too_long()
                grey = cv2.cvtColor(video.as_shown(frame), cv2.COLOR_BGR2GRAY)
                size = size if count else shrunk_size(grey, short_side)
                grey = cv2.resize(grey, size, interpolation=cv2.INTER_AREA)
                histogram += cv2.calcHist([grey], [0], None, [256], [0, 256]).ravel()
                spool.write(grey.tobytes())
                count, last_time, seconds = count + 1, seconds, seconds + end - start
            if not count:
                raise FarfieldError("no frame can be decoded")
            video.warn_of_damage(count)
            rate = frame_rate(count, last_time, video.claimed_rate)
        yield Clip(spool, (count, size[1], size[0]), rate, *contrast_range(histogram))


def shrunk_size(pixels: np.ndarray, short_side: int) -> tuple[int, int]:
    """The width and height at which a frame is processed."""
    shrink = min(1, short_side / min(pixels.shape[:2]))
    return round(pixels.shape[1] * shrink), round(pixels.shape[0] * shrink)


def contrast_range(histogram: np.ndarray) -> tuple[int, int]:
    """The grey levels that become black and white."""
    black, white = np.searchsorted(histogram.cumsum() / histogram.sum(), [0.005, 0.995])
    # A flat clip must stay flat, not become amplified rounding noise.
    return black, max(white, black + 8)


def frame_rate(count: int, last_time: float, declared: float) -> float:
    """The rate that the clock measures, or else the one that the file declares."""
    measured = (count - 1) / last_time if last_time > 0 else math.nan
    return next((round(r, 3) for r in (measured, declared) if is_plausible(r)), USUAL_RATE)


def sample_times(count: int, rate: float, per_second: float) -> np.ndarray:
    """Evenly spread frame numbers; at least two, so that each half of a short clip has one."""
    samples = min(count, max(2, round(count / rate * per_second)))
    return ((np.arange(samples) + 0.5) * count / samples).astype(int)
