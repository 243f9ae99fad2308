"""What `evaluate` and `evaluate_baselines` both do: score encoders on each of the UDG splits."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from torch import nn

from pipeline.core.files import atomic_folder
from pipeline.core.seeding import random_stream
from pipeline.core.storage import save_arrays
from pipeline.core.tables import stack_tables, write_table
from pipeline.datasets.roles import Split
from pipeline.models.images import ImageModel
from pipeline.networks.classifiers import probe_classifier
from pipeline.networks.embedding import embed
from pipeline.networks.encoders import Encoder, load_encoder
from pipeline.networks.training import Runtime
from pipeline.stages.shared import paths
from pipeline.stages.shared.backbones import Backbone
from pipeline.stages.shared.params import Params
from pipeline.stages.shared.plans import Run, read_plan
from pipeline.stages.shared.training import load_pixels, resumable, run_on_cores
from pipeline.udg.evaluation import Learner, Probing, fine_tuner, score
from pipeline.udg.hog import Hog

MAPPED_IMAGES = 400


def score_methods(params: Params, methods: Sequence[str], folder: Path, *inputs: Path) -> None:
    """Write scores.csv, and the first run's models, predictions and sample of features."""
    runs, backbone = read_plan(paths.UDG_SPLITS).runs, Backbone.of("udg")
    with (
        resumable(params, folder.name, paths.UDG_SPLITS, backbone.folder, *inputs) as runtime,
        atomic_folder(folder) as partial_folder,
    ):
        jobs = [
            partial(_score_run, params, method, run, runtime, partial_folder, run is runs[0])
            for method in methods
            for run in runs
        ]
        write_table(partial_folder / "scores.csv", stack_tables(run_on_cores(jobs, params)))


def _network(method: str, run: Run, backbone: Backbone) -> nn.Module:
    if method == "hog":
        return Hog()
    if method in ("random", "frozen", "erm"):
        return backbone.encoder(run.seed)
    return load_encoder(paths.UDG_ENCODERS / method / f"{run.name}.safetensors")


def _score_run(
    params: Params, method: str, run: Run, runtime: Runtime, folder: Path, first: bool
) -> pd.DataFrame:
    split, backbone, images = run.split(), Backbone.of("udg"), load_pixels()
    network, recipe = _network(method, run, backbone), params.chosen_recipe
    learners: dict[str, Learner] = {}
    if method != "erm":
        features = (
            backbone.features()
            if method == "frozen"
            else embed(network, images, None, runtime.device)
        )
        probing = Probing(features, split.labeled("validation"), runtime.device)
        learners = {"linear": probing.linear, "knn": probing.knn}
    if isinstance(network, Encoder) and (method == "erm" or params.udg.finetune):
        name = f"{method} {run.name}"
        learners["finetune"] = fine_tuner(network, images, recipe, run.seed, runtime, name)
    table = score(learners, split, params.udg, run.seed)
    label = "none" if method == "hog" else backbone.label(frozen=method == "frozen")
    if first and method != "erm" and isinstance(network, Encoder):
        about = {"line": "udg", "method": method, "backbone": label, **run.keys}
        model = ImageModel(probe_classifier(network, probing.latest), split.classes, about)
        model.save(folder / method / "model.safetensors")
        logits = probing.latest.logits(features[split.labeled("test").rows])
        write_table(folder / method / "predictions.csv", split.predictions(logits))
        _save_sample(folder / method / "sample.safetensors", features, split)
    return table.assign(**run.keys, method=method, backbone=label)


def _save_sample(path: Path, features: np.ndarray, split: Split) -> None:
    rows = np.sort(random_stream("map").permutation(split.rows("labeled", "test"))[:MAPPED_IMAGES])
    save_arrays(path, {"rows": rows, "features": features[rows]}, kind="feature_sample")
