"""Opening a video file with PyAV: every frame that survives, as a player would show it."""

import logging
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import av
import cv2
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter
from av.video.stream import VideoStream

from farfield.core.errors import FarfieldError
from farfield.video.clock import Item, Timed, on_one_clock

log = logging.getLogger(__name__)
USUAL_RATE = 25.0


def is_plausible(rate: float) -> bool:
    """WebM and phone files declare rates such as 1000, or none."""
    return 0.1 <= rate <= 480


class Video:
    """The main video stream of an open file."""

    def __init__(self, path: Path, container: InputContainer, stream: VideoStream) -> None:
        self.path, self.container, self.stream = path, container, stream
        self.claimed_rate = float(stream.average_rate or stream.guessed_rate or 0)
        seconds = (container.duration or 0) / av.time_base
        self.claimed_frames = stream.frames or round(seconds * self.claimed_rate)
        self.faults = self.packets_read = 0
        self._matrix: np.ndarray | None = None
        # PyAV's shared converter keeps threads, for which a forked process would wait forever.
        self._converter = VideoReformatter()

    def packets(self) -> Iterator[av.Packet]:
        try:
            for packet in self.container.demux(self.stream):
                if packet.size:
                    self.packets_read += 1
                    yield packet
        except (av.FFmpegError, IndexError):  # IndexError: damage that looks like a new stream
            self.faults += 1

    def frames(self) -> Iterator[av.VideoFrame]:
        """Decoding goes on after a damaged packet."""
        for packet in self.packets():
            yield from self._decode(packet)
        yield from self._decode(None)

    def timed_frames(self) -> Iterator[Timed[av.VideoFrame]]:
        return self._on_clock((frame.pts, frame) for frame in self.frames())

    def times(self) -> Iterator[Timed[None]]:
        """Those of `timed_frames`, with no decoding. An edit list marks packets to discard."""
        kept = (packet for packet in self.packets() if not packet.is_discard)
        return self._on_clock((packet.pts, None) for packet in kept)

    def _on_clock(self, stamped: Iterable[tuple[int | None, Item]]) -> Iterator[Timed[Item]]:
        unit, start = float(self.stream.time_base or 0), self.container.start_time
        seconds = ((None if pts is None else pts * unit, item) for pts, item in stamped)
        rate = self.claimed_rate if is_plausible(self.claimed_rate) else USUAL_RATE
        # A player starts with the first stream, which may be the sound.
        origin = math.inf if start is None else max(0, start) / av.time_base
        return on_one_clock(seconds, 1 / rate, origin)

    def _decode(self, packet: av.Packet | None) -> list[av.VideoFrame]:
        try:
            return self.stream.codec_context.decode(packet)
        except av.FFmpegError:
            self.faults += 1
            return []

    def as_shown(self, frame: av.VideoFrame, enough: int | None = None) -> np.ndarray:
        """BGR pixels that are square, turned and mirrored as the file asks.

        If a short side of `enough` pixels will do, a frame is shrunk before it is converted.
        """
        shrink = min(1, (enough or math.inf) / min(frame.width, frame.height))
        width, height = round(frame.width * shrink), round(frame.height * shrink)
        method = "BICUBIC" if shrink == 1 else "AREA"
        bgr = self._converter.reformat(
            frame, width, height, "bgr24", interpolation=method, threads=1
        )
        pixels: np.ndarray = bgr.to_ndarray()
        aspect = float(self.stream.sample_aspect_ratio or 1)
        if abs(aspect - 1) > 0.01 and 1 / 8 <= aspect <= 8:
            pixels = cv2.resize(pixels, (round(width * aspect), height))
        if self._matrix is None:
            stored = frame.side_data.get("DISPLAYMATRIX")
            self._matrix = np.frombuffer(bytes(stored), np.int32) if stored else np.eye(3).ravel()
        # A stored pixel (x, y) is shown at (a x + c y, b x + d y).
        a, b, _, c, d = self._matrix[:5].tolist()
        across, down = a, d
        if abs(b) > abs(a):
            pixels, across, down = pixels.swapaxes(0, 1), c, b
        return np.ascontiguousarray(pixels[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1])

    def warn_of_damage(self, decoded: int) -> None:
        """Call after the last frame."""
        truncated = self.packets_read < 0.9 * self.stream.frames
        if self.faults or truncated:
            log.warning(
                "%s is damaged or truncated: %d frames can be decoded, and it claims %d",
                *(self.path, decoded, self.claimed_frames),
            )


@contextmanager
def open_video(path: Path, most_pixels: int) -> Iterator[Video]:
    if not path.is_file():
        raise FarfieldError("No such file")
    try:
        # A playlist that is named like a clip must not lead to the network.
        options = {"protocol_whitelist": "file"}
        container = av.open(str(path.absolute()), options=options, metadata_errors="ignore")
    except (av.FFmpegError, ValueError) as error:
        raise FarfieldError("not a video in a known format") from error
    with container:
        cover = av.stream.Disposition.attached_pic
        streams = [s for s in container.streams.video if not s.disposition & cover]
        if not streams or streams[0].codec_context is None:
            raise FarfieldError("holds no video that can be decoded")
        if streams[0].width * streams[0].height > most_pixels:
            raise FarfieldError(f"more than the limit of {most_pixels:,} pixels a frame")
        yield Video(path, container, streams[0])
