"""`farfield adapt` and `farfield timeline` on real clips.

python -m benchmarks.clips adapt JHMDB_ARID [BACKBONE]      # <domain>/<class>/
python -m benchmarks.clips arid JHMDB_ARID [BACKBONE]
python -m benchmarks.clips weizmann WEIZMANN [BACKBONE]     # <class>/<person>_<action>.avi
python -m benchmarks.clips speed MODEL
"""

import sys
import tempfile
from collections.abc import Callable, Iterator
from itertools import permutations, product
from pathlib import Path

import av
import cv2
import numpy as np
import pandas as pd

import farfield
from benchmarks.interest_points import wandering_patches
from benchmarks.markdown import markdown
from benchmarks.measuring import timed
from farfield.adaptation.config import AdaptConfig
from farfield.adaptation.learner import Learner
from farfield.core.files import user_cache
from farfield.core.metrics import class_precisions
from farfield.core.parallel import keep_freed_memory
from farfield.core.seeding import random_stream
from farfield.datasets.inputs import open_inputs
from farfield.datasets.roles import Split
from farfield.datasets.shot_splits import make_shot_split
from farfield.datasets.sources import open_source
from farfield.labels.label import Label
from farfield.video.decoding import frames_at

RATE = 25
METHODS = "auto", "pooled", "transductive_ridge"


def clips_of(name: str) -> pd.DataFrame:
    data = open_source(name, "videos", Path(), user_cache() / "archives")
    manifest = data.manifest()
    return manifest.assign(file=[data.root / path for path in manifest["path"]])


def adapt(name: str, backbone: str | None = None) -> None:
    """MAP on the splits of the kernel methods' table."""
    clips, records = clips_of(name), []
    for pair, method in product(permutations(clips["domain"].unique(), 2), METHODS):
        source, target = (clips[clips["domain"] == domain] for domain in pair)
        learner = Learner(
            AdaptConfig(
                (source["file"], source["class"]), target["file"], method, backbone=backbone
            )
        )
        draws = [Split(make_shot_split(clips, pair, 3, (0, draw))) for draw in range(5)]
        for count, shots in [(0, []), *((3, split.rows("labeled")) for split in draws)]:
            rows = target.index.get_indexer(pd.Index(shots))
            if not count and learner.method.needs_target_labels:
                continue
            result = learner.fit({row: Label(target["class"].iloc[row]) for row in rows})
            rest, known = result.predictions.drop(rows), target["class"].drop(shots).to_numpy()
            numbers = pd.Index(result.model.classes).get_indexer(known)
            precision = class_precisions(numbers, rest.filter(like="score_").to_numpy()).mean()
            accuracy = 100 * (rest["class"] == known).mean()
            records += [
                (pair[1], count, score, f"`{method}`", value)
                for score, value in (("MAP", precision), ("accuracy", accuracy))
            ]
    keys = ["Target", "Labels", "Score"]
    table = pd.DataFrame(records, columns=[*keys, "method", "value"])
    print(markdown(table.pivot_table("value", keys, "method")))


def join(clips: pd.DataFrame, known: list[str], path: Path) -> pd.DataFrame:
    """Write the clips in a random order, two in three followed by a black or a still stretch.

    Returns the true events. Clips of other classes than the `known` are background.
    """
    rng, events, count = random_stream("joined", len(clips)), [], 0
    with av.open(str(path), "w") as file:
        stream = file.add_stream("libx264", RATE, options={"crf": "18", "preset": "veryfast"})
        for place, number in enumerate(rng.permutation(len(clips))):
            clip = clips.iloc[number]
            frames = list(frames_at(clip["file"], np.arange(10_000)))
            if not place:
                stream.height, stream.width = frames[0].shape[:2]
            if clip["class"] in known:
                events.append((count / RATE, (count + len(frames)) / RATE, clip["class"]))
            frames += [frames[-1] * (place % 3 == 1)] * (
                rng.integers(RATE // 2, 2 * RATE) if place % 3 else 0
            )
            for frame in frames:
                fitted = cv2.resize(frame, (stream.width, stream.height)).astype(np.uint8)
                file.mux(stream.encode(av.VideoFrame.from_ndarray(fitted, "rgb24")))
            count += len(frames)
        file.mux(stream.encode())
    truth = pd.DataFrame(events, columns=["start", "end", "class"])
    truth.attrs["frames"] = count
    return truth


def frame_classes(events: pd.DataFrame, count: int) -> np.ndarray:
    times, classes = (np.arange(count) + 0.5) / RATE, np.full(count, "", object)
    for start, end, name in events[["start", "end", "class"]].to_numpy():
        classes[(times >= start) & (times < end)] = name
    return classes


def event_precisions(truth: pd.DataFrame, found: pd.DataFrame) -> Iterator[float]:
    """Each class's AP. The surest event with an IoU of 0.5 to a true one is right."""
    for name, true in truth.groupby("class"):
        unmatched, hits = true[["start", "end"]].to_numpy().tolist(), []
        for start, end in (
            found[found["class"] == name]
            .sort_values("score", ascending=False)[["start", "end"]]
            .to_numpy()
        ):
            matches = [
                (a, b)
                for a, b in unmatched
                if min(b, end) - max(a, start) >= 0.5 * (max(b, end) - min(a, start))
            ]
            hits.append(bool(matches))
            unmatched = [span for span in unmatched if tuple(span) not in matches[:1]]
        yield float((np.cumsum(hits) / np.arange(1, len(hits) + 1) * hits).sum() / len(true))


def score_timeline(model: farfield.Model, clips: pd.DataFrame) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        truth = join(clips, model.classes, video := Path(folder, "joined.mp4"))
        found = farfield.timeline(model, video)
    true, said = (frame_classes(events, truth.attrs["frames"]) for events in (truth, found))
    return {
        "seconds": len(true) / RATE,
        "background": 100 * (true == "").mean(),
        "frames right": 100 * (true == said).mean(),
        "event mAP": 100 * float(np.mean(list(event_precisions(truth, found)))),
    }


def weizmann(name: str, backbone: str | None = None) -> None:
    """Three folds of three people. Six people train, without two of the actions."""
    inputs, rows = open_inputs(name, "videos"), []
    clips = pd.DataFrame({"file": list(inputs.items), "class": inputs.classes})
    group = (
        pd.factorize(clips["file"].map(lambda file: file.name.partition("_")[0]), sort=True)[0] % 3
    )
    actions = random_stream("withheld actions").permutation(sorted(set(inputs.classes)))
    for fold in range(3):
        known = ~clips["class"].isin(actions[2 * fold : 2 * fold + 2])
        source, target = (clips[known & (group == (fold + step) % 3)] for step in (1, 2))
        labels = dict(enumerate(target["class"]))
        result = farfield.adapt(
            (list(source["file"]), source["class"]), list(target["file"]), labels, backbone=backbone
        )
        rows.append(score_timeline(result.model, clips[group == fold]))
    table = pd.DataFrame(rows, pd.Index(["1", "2", "3"], name="fold"))
    table.loc["mean"] = table.mean()
    print(markdown(table))


def arid(name: str, backbone: str | None = None) -> None:
    """J-HMDB → ARID with 3 labels a class, without one action and the 40 clips that are joined."""
    clips = clips_of(name)
    shuffled = clips.iloc[random_stream("arid").permutation(len(clips))]
    joined = shuffled[shuffled["domain"] == "arid"].groupby("class").head(8)
    rest = shuffled.drop(joined.index)
    rest = rest[rest["class"] != max(clips["class"])]
    source, target = (rest[rest["domain"] == domain].reset_index() for domain in ("jhmdb", "arid"))
    labels = target.groupby("class").head(3)["class"].to_dict()
    result = farfield.adapt(
        (list(source["file"]), source["class"]), list(target["file"]), labels, backbone=backbone
    )
    print(
        markdown(
            pd.DataFrame([score_timeline(result.model, joined)], pd.Index(["ARID"], name="clips"))
        )
    )


def speed(model: str, seconds: str = "60") -> None:
    """On 720p in which something always moves, so that nothing is skipped."""
    with tempfile.TemporaryDirectory() as folder:
        video, opened = Path(folder, "long.mp4"), farfield.load(model)
        writer = cv2.VideoWriter(str(video), cv2.VideoWriter.fourcc(*"mp4v"), RATE, (1280, 720))
        for frame in wandering_patches(int(seconds) * RATE, 1280, 720):
            writer.write(frame)
        writer.release()
        print(
            f"{seconds} s of video take {timed(lambda: farfield.timeline(opened, video))[0]:.0f} s"
        )


if __name__ == "__main__":
    keep_freed_memory()
    commands: dict[str, Callable[..., None]] = {
        f.__name__: f for f in (adapt, arid, weizmann, speed)
    }
    commands[sys.argv[1]](*sys.argv[2:])
