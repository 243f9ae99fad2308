"""From files to views, against transformers and ONNX Runtime; and fits, against skada."""

import os
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

import farfield
from benchmarks.embedded import default_featurizer
from benchmarks.measuring import Row, best_times
from farfield.adaptation.config import AdaptConfig
from farfield.adaptation.learner import Learner
from farfield.core.linear import unit_length
from farfield.core.parallel import core_count
from farfield.core.seeding import random_stream
from farfield.datasets.digits import load_photographs, photograph_patch
from farfield.features.choosing import DEFAULT_BACKBONES, SECOND_BACKBONE
from farfield.features.featurizer import MAIN
from farfield.features.images import SECOND
from farfield.labels.label import SAMPLE, Label
from farfield.networks.devices import CPU
from farfield.networks.inference import LEAST_COSINE, fastest_precision
from farfield.networks.onnx import as_onnx

IMAGES = int(os.environ.get("BENCHMARK_IMAGES", "120"))
Network = Callable[[torch.Tensor], np.ndarray]


class Pooled(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        return self.model(pixels).pooler_output


def peers(folder: Path) -> dict[str, list[tuple[Any, Network]]]:
    """For each peer, both models' processors and networks, in float32."""
    from onnxruntime import InferenceSession
    from transformers import AutoImageProcessor, AutoModel, SiglipVisionModel

    found: dict[str, list[tuple[Any, Network]]] = {"transformers": [], "ONNX Runtime": []}
    for name, kind in (
        (DEFAULT_BACKBONES["images"], AutoModel),
        (SECOND_BACKBONE, SiglipVisionModel),
    ):
        sizes: dict[str, Any] = {
            "size": {"height": 224, "width": 224},
            "do_center_crop": False,
            "resample": 3,
        }
        processor = AutoImageProcessor.from_pretrained(name, **sizes)
        model = Pooled(kind.from_pretrained(name)).eval()
        graph = as_onnx(model, torch.zeros(2, 3, 224, 224), "x", ["y"])
        (file := folder / "peer.onnx").write_bytes(graph.SerializeToString())
        found["transformers"].append((processor, partial(_by_torch, model)))
        found["ONNX Runtime"].append((processor, partial(_by_onnx, InferenceSession(file))))
    return found


def _by_torch(model: Pooled, pixels: torch.Tensor) -> np.ndarray:
    with torch.inference_mode():
        return model(pixels).numpy()


def _by_onnx(session: Any, pixels: torch.Tensor) -> np.ndarray:
    return session.run(None, {"x": pixels.contiguous().numpy()})[0]


def plain_features(models: list[tuple[Any, Network]], files: list[Path]) -> list[np.ndarray]:
    """With JPEGs decoded once at a reduced size, and batches that fit the CPU's cache."""
    outputs = []
    for start in range(0, len(files), 8):
        images = [Image.open(file) for file in files[start : start + 8]]
        for image in images:
            image.draft(None, (448, 448))
        outputs.append(
            [run(each(images, return_tensors="pt").pixel_values) for each, run in models]
        )
    return [np.concatenate(parts) for parts in zip(*outputs, strict=True)]


def our_features(files: list[Path]) -> list[np.ndarray]:
    with tempfile.TemporaryDirectory() as empty:
        os.environ["FARFIELD_CACHE"] = empty
        views = default_featurizer().views(list(files), CPU)[0]
    return [views[MAIN], views[SECOND]]


def embedding_rows() -> Iterator[Row]:
    """All sides have loaded their models, and run once, before the time starts."""
    rng, photos = random_stream("embedding"), load_photographs()
    torch.set_num_threads(core_count())
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{number}.jpg") for number in range(IMAGES)]
        for file in files:
            Image.fromarray(photograph_patch(photos, 400, rng)).resize((1024, 768)).save(file)
        sides = {
            name: partial(plain_features, models) for name, models in peers(Path(folder)).items()
        }
        expected = our_features(files[:8])
        for side in sides.values():
            for first, second in zip(side(files[:8]), expected, strict=True):
                assert (unit_length(first) * unit_length(second)).sum(1).mean() >= LEAST_COSINE
        works = [partial(our_features, files), *(partial(side, files) for side in sides.values())]
        ours, *theirs = best_times(*works, rounds=2)
    precision = str(fastest_precision(CPU)).removeprefix("torch.")
    for name, seconds in zip(sides, theirs, strict=True):
        aim = "≥ 2.5" if (name, precision) == ("transformers", "bfloat16") else ""
        work = f"The default's views in {precision}, against {name}"
        yield Row(work, "images/s", IMAGES / ours, IMAGES / seconds, aim)


def refit_rows() -> Iterator[Row]:
    """The peer of a refit is a whole `adapt` call on the same features."""
    rng, count = random_stream("refit"), 5000
    centres, classes = 0.3 * rng.normal(size=(11, 384)), np.arange(count) % 10
    source, target = (
        centres[classes] + s + rng.normal(size=(count, 384)) for s in (0, centres[10])
    )
    learner = Learner(AdaptConfig((source, classes), target))
    labels = {row: Label(str(classes[row]), SAMPLE) for row in range(100)}
    learner.fit({})
    whole = partial(farfield.adapt, (source, classes), target, dict(enumerate(classes[:100])))
    ours, peer = best_times(partial(learner.fit, labels), whole)
    work = "A refit with 100 labels at 5,000 × 5,000 × 384, against a whole `adapt`"
    yield Row(work, "fits/min", 60 / ours, 60 / peer, "≥ 60 fits/min")


def adaptation_rows() -> Iterator[Row]:
    from skada import CORAL
    from sklearn.linear_model import LogisticRegression

    rng, count = random_stream("adapting"), 10_000
    centres, classes = 0.3 * rng.normal(size=(32, 384)), np.arange(count) % 31
    source, target = (
        unit_length(centres[classes] + shift + rng.normal(size=(count, 384))).astype(np.float32)
        for shift in (0, centres[31])
    )

    def plain() -> None:
        fitted = CORAL(LogisticRegression(C=30, max_iter=200)).fit(
            np.r_[source, target],
            np.r_[classes, np.full(count, -1)],
            sample_domain=np.repeat([1, -1], count),
        )
        fitted.predict_proba(target)

    ours = [partial(farfield.adapt, (source, classes), target, method=m) for m in ("coral", "auto")]
    coral, auto, peer = best_times(*ours, plain, rounds=2)
    for method, seconds in (("coral", coral), ("auto", auto)):
        work = f"`adapt` with `{method}` on 10,000 × 10,000 features, against skada's CORAL"
        yield Row(work, "fits/min", 60 / seconds, 60 / peer, "")


def rows() -> Iterator[Row]:
    yield from embedding_rows()
    yield from refit_rows()
    yield from adaptation_rows()
