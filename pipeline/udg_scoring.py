"""What `evaluate` and `evaluate_baselines` both do: score encoders on each of the UDG splits."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from farfield.core.files import atomic_folder
from farfield.core.seeding import random_stream
from farfield.core.storage import save_arrays
from farfield.core.tables import stack_tables, write_table
from farfield.datasets.roles import Split
from farfield.experiments.exporting import describe_methods
from farfield.experiments.plans import Run, read_plan
from farfield.experiments.unseen import score_encoder
from farfield.networks.encoders import load_encoder
from farfield.networks.training import Runtime
from pipeline import chosen, paths
from pipeline.backbones import Backbone
from pipeline.compute import resumable, run_on_cores
from pipeline.params import Params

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
        described = describe_methods(
            [chosen.method(params, "udg", name) for name in methods if runs]
        )
        write_table(partial_folder / "methods.csv", described)


def _score_run(
    params: Params, name: str, run: Run, runtime: Runtime, folder: Path, first: bool
) -> pd.DataFrame:
    method, split = chosen.method(params, "udg", name), run.split()
    images, stored = (
        Backbone.of("udg").images(params.chosen_recipe, runtime),
        paths.UDG_ENCODERS / name,
    )
    pretrained = method.pretrains and not images.recipe.frozen
    trained = load_encoder(stored / f"{run.name}.safetensors") if pretrained else None
    scored = score_encoder(method, trained, images, split, params.udg, run.keys, run.name)
    if first:
        scored.model().save(folder / name / "model.safetensors")
        write_table(folder / name / "predictions.csv", split.judged(scored.logits))
        if scored.features is not None:
            _save_sample(folder / name / "sample.safetensors", scored.features, split)
    return scored.table


def _save_sample(path: Path, features: np.ndarray, split: Split) -> None:
    rows = np.sort(random_stream("map").permutation(split.rows("labeled", "test"))[:MAPPED_IMAGES])
    save_arrays(path, {"rows": rows, "features": features[rows]}, kind="feature_sample")
