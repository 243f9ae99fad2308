"""Any clip that Farfield reads, in a format that every browser plays."""

from itertools import islice
from pathlib import Path

import av
import cv2

from farfield.core.files import atomic
from farfield.video.containers import open_video
from farfield.video.decoding import MAX_FRAME_PIXELS, clip_seconds

_LONGEST_SIDE, _MOST_FRAMES = 640, 1800  # A longer clip's start is enough to label it by.


def write_webm(clip: Path, path: Path) -> None:
    seconds = clip_seconds(clip)
    with open_video(clip, MAX_FRAME_PIXELS) as video:
        rate = min(120, max(1, round(sum(1 for _ in video.times()) / seconds)))
    with (
        open_video(clip, MAX_FRAME_PIXELS) as video,
        atomic(path) as partial,
        av.open(str(partial), "w", "webm") as file,
    ):
        stream = file.add_stream(
            "libvpx", rate, {"deadline": "realtime", "cpu-used": "8", "b": "2M"}
        )
        for number, frame in enumerate(islice(video.frames(), _MOST_FRAMES)):
            pixels = video.as_shown(frame)
            if not number:
                shrink = min(1, _LONGEST_SIDE / max(pixels.shape))
                stream.height, stream.width = (
                    max(2, round(side * shrink)) for side in pixels.shape[:2]
                )
            fitted = cv2.resize(pixels, (stream.width, stream.height), interpolation=cv2.INTER_AREA)
            file.mux(stream.encode(av.VideoFrame.from_ndarray(fitted.astype("u1"), "bgr24")))
        file.mux(stream.encode())
