"""One image at a time on one core: `python -m benchmarks.serving SMALL DEFAULT IMAGES`.

All figures are processor time, and the two sides of a row take turns.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
import onnxruntime
import torch
from PIL import Image

import farfield
from benchmarks.measuring import HEADER, Row
from farfield.core.parallel import keep_freed_memory
from farfield.datasets.folders import find_files
from farfield.networks.devices import as_input
from farfield.networks.encoders import Encoder, load_weights, weights_of

Answer = Callable[[np.ndarray], object]
ROOT = Path(__file__).parents[1]


def milliseconds(frames: Sequence[np.ndarray], *answers: Answer) -> list[float]:
    """Each side's median time for a frame. It has just seen that frame once, as in a steady run."""

    def of(answer: Answer, frame: np.ndarray) -> float:
        answer(frame)
        start = time.process_time()
        answer(frame)
        return 1000 * (time.process_time() - start)

    return list(np.median([[of(answer, frame) for answer in answers] for frame in frames], 0))


def bare_network(model: Any) -> Answer:
    """The backbones as timm or transformers runs them, on a batch that is ready."""
    networks = []
    for own in model.featurizer.encoders:
        if own.architecture.library == "timm":
            load_weights(peer := Encoder(own.architecture), weights_of(own))
            own = peer
        size = own.architecture.image_size
        batch = as_input(torch.randint(256, (1, size, size, 3), dtype=torch.uint8))
        networks.append(partial(own.eval().backbone, batch))
    return torch.no_grad()(lambda frame: [network() for network in networks])


def through_onnx(model: farfield.Model) -> Answer:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    with tempfile.TemporaryDirectory() as folder:
        model.to_onnx(file := Path(folder, "model.onnx"))
        session = onnxruntime.InferenceSession(file, options)
    return lambda frame: session.run(None, {"images": frame[None]})


def command_seconds(checkout: Path, model: Path, image: Path) -> float:
    def used() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    command, start = [sys.executable, "-m", "farfield", "predict", str(model), str(image)], used()
    variables = os.environ | {"PYTHONPATH": str(checkout), "OMP_NUM_THREADS": "1"}
    subprocess.run(command, cwd=checkout, env=variables, check=True, capture_output=True)
    return used() - start


def rates(small_path: Path, default_path: Path, files: list[Path]) -> Iterator[Row]:
    frames = [np.asarray(Image.open(file).convert("RGB").resize((640, 480))) for file in files]
    small, default = farfield.load(small_path), farfield.load(default_path)
    sides = through_onnx(small), small.predict, bare_network(small)
    by_onnx, quick, bare, slow, slow_bare = milliseconds(
        frames, *sides, default.predict, bare_network(default)
    )
    work, rate = "The small model through {}, against the default", "images/s"
    yield Row(work.format("ONNX Runtime"), rate, 1000 / by_onnx, 1000 / slow, "≥ 30")
    yield Row(work.format("`predict`"), rate, 1000 / quick, 1000 / slow, "≥ 10")
    yield Row("`predict` with the small model, against its network", "ms", quick, bare, "≤ 1.15")
    side = cast(Any, small).encoder.architecture.image_size
    ready = [np.asarray(Image.fromarray(frame).resize((side, side))) for frame in frames]
    unresized, bare = milliseconds(ready, *sides[1:])
    yield Row("The same, on frames of the network's size", "ms", unresized, bare, "≤ 1.15")
    yield Row("`predict` with the default, against its networks", "ms", slow, slow_bare, "≤ 1.15")


def first_answer(small: Path, default: Path, image: Path, earlier: Path) -> Row:
    sides = (ROOT, small), (earlier, default)
    times = [[command_seconds(*side, image) for side in sides] for _ in range(2)]
    work = "The command on one file: the small model, against the default"
    ours, theirs = np.min(times, 0)
    return Row(work, "s", ours, theirs, "≤ 0.33")


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.serving")
    for name in ("small", "default", "images"):
        parser.add_argument(name, type=os.path.abspath)
    parser.add_argument("--frames", type=int, default=12)
    parser.add_argument(
        "--earlier", type=Path, default=ROOT, help="a checkout whose command runs the default model"
    )
    given = parser.parse_args()
    models, images = (Path(given.small), Path(given.default)), Path(given.images)
    files = [images / name for name in find_files(images, "images")[: given.frames]]
    keep_freed_memory()
    torch.set_num_threads(1)
    print(HEADER, *rates(*models, files), sep="\n", flush=True)
    print(first_answer(*models, files[0], given.earlier.absolute()))
