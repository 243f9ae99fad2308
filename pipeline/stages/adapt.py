"""Train each few-shot method on each pair of domains."""

import logging
from functools import partial
from pathlib import Path

import pandas as pd

from pipeline.clda.adapt import adapt
from pipeline.clda.tasks import FewShot
from pipeline.core.files import atomic_folder
from pipeline.core.tables import stack_tables, write_table
from pipeline.networks.classifiers import save_classifier
from pipeline.networks.training import Runtime
from pipeline.stages.shared import paths
from pipeline.stages.shared.backbones import Backbone
from pipeline.stages.shared.params import Params
from pipeline.stages.shared.plans import Run, read_plan
from pipeline.stages.shared.runner import run_stage
from pipeline.stages.shared.training import load_pixels, resumable, run_on_cores

log = logging.getLogger(__name__)


def adapt_run(
    params: Params, method: str, run: Run, runtime: Runtime, folder: Path
) -> pd.DataFrame:
    recipe, backbone, name = params.chosen_recipe, Backbone.of("clda"), f"{method} {run.name}"
    data = FewShot.of(backbone.features() if recipe.frozen else load_pixels(), run.split())
    start = None if recipe.frozen else backbone.encoder(run.seed)
    classifier, history = adapt(method, start, data, recipe, params.clda, run.seed, runtime, name)
    save_classifier(folder / method / f"{run.name}.safetensors", classifier)
    log.info("%s: loss %.3f → %.3f", name, history[0]["loss"], history[-1]["loss"])
    return pd.DataFrame(history).melt("step", var_name="term").assign(**run.keys, method=method)


def main(params: Params) -> None:
    runs = read_plan(paths.CLDA_SPLITS).runs
    with (
        resumable(params, "adapt", paths.CLDA_SPLITS, Backbone.of("clda").folder) as runtime,
        atomic_folder(paths.CLDA_CLASSIFIERS) as folder,
    ):
        # The slowest methods are listed last, and should start first.
        jobs = [
            partial(adapt_run, params, method, run, runtime, folder)
            for method in reversed(params.clda.methods)
            for run in runs
        ]
        write_table(folder / "curves.csv", stack_tables(reversed(run_on_cores(jobs, params))))


if __name__ == "__main__":
    run_stage(main)
