"""A timeline as subtitles, and as a picture."""

import html
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from farfield.core.files import atomic, write_text
from farfield.video.containers import open_video
from farfield.video.decoding import MAX_FRAME_PIXELS

_IN_A_ROW, _MOST_FRAMES = 8, 96


def write_vtt(path: Path, events: pd.DataFrame) -> None:
    """A WebVTT cue for each event of one video."""

    def stamp(seconds: float) -> str:
        minutes, rest = divmod(round(seconds * 1000), 60_000)
        return f"{minutes // 60:02}:{minutes % 60:02}:{rest / 1000:06.3f}"

    cues = [
        f"\n{stamp(start)} --> {stamp(end)}\n{html.escape(' '.join(name.split()), quote=False)}\n"
        for start, end, name in events[["start", "end", "class"]].to_numpy()
    ]
    write_text(path, "WEBVTT\n" + "".join(cues))


def write_picture(path: Path, events: pd.DataFrame, video: Path) -> None:
    """A bar for each event of one video, and below them a frame of each, or of the surest ones."""
    import matplotlib as mpl
    from matplotlib.figure import Figure

    from farfield.core.figures import PALETTE, STYLE

    classes, shown = (
        sorted(set(events["class"])),
        events.nlargest(_MOST_FRAMES, "score").sort_index() if len(events) else events,
    )
    heights = [0.7 + 0.25 * len(classes), *[1.45] * -(-len(shown) // _IN_A_ROW)]
    with mpl.rc_context(STYLE):
        figure = Figure((12, sum(heights) + 0.3), layout="constrained")
        grid = figure.add_gridspec(len(heights), _IN_A_ROW, height_ratios=heights)
        bars = figure.add_subplot(grid[0, :], xlim=(0, _last_time(video)), xlabel="seconds")
        for row, name in enumerate(classes):
            own = events[events["class"] == name]
            bars.barh(row, own["end"] - own["start"], 0.7, own["start"], color=PALETTE[row % 10])
        bars.set_yticks(range(len(classes)), [name[:24] for name in classes])
        bars.invert_yaxis()
        frames = _frames_near(video, ((shown["start"] + shown["end"]) / 2).tolist())
        for place, (event, frame) in enumerate(zip(shown.to_dict("records"), frames, strict=False)):
            panel = figure.add_subplot(
                grid[1 + place // _IN_A_ROW, place % _IN_A_ROW],
                xticks=[],
                yticks=[],
                frame_on=False,
            )
            panel.imshow(frame)
            panel.set_title(
                f"{event['class'][:18]}, {event['start']:.1f} s",
                fontsize=8,
                color=PALETTE[classes.index(event["class"]) % 10],
            )
        with atomic(path) as partial:
            figure.savefig(partial, format=path.suffix[1:].lower() or "png", dpi=110)


def _last_time(path: Path) -> float:
    with open_video(path, MAX_FRAME_PIXELS) as video:
        return max(timed.end for timed in video.times())


def _frames_near(path: Path, times: list[float]) -> list[np.ndarray]:
    """Small RGB frames at these rising times, bright enough to look at."""
    frames: list[np.ndarray] = []
    with open_video(path, MAX_FRAME_PIXELS) as video:
        for _, end, frame in video.timed_frames():
            while len(frames) < len(times) and end > times[len(frames)]:
                shown = video.as_shown(frame)[..., ::-1]
                small = cv2.resize(
                    shown,
                    (round(120 * shown.shape[1] / shown.shape[0]), 120),
                    interpolation=cv2.INTER_AREA,
                )
                frames.append((small / max(np.percentile(small, 99.5), 8)).clip(0, 1))
            if len(frames) == len(times):
                break
    return frames
