"""Pretrain an encoder with one method on the unlabeled set of each UDG split."""

import logging
import math
from functools import partial
from pathlib import Path

import pandas as pd

from pipeline.core.files import atomic_folder
from pipeline.core.settings import PRETRAINING_METHODS, Recipe
from pipeline.core.tables import read_table, stack_tables, write_table
from pipeline.datasets.roles import Split
from pipeline.networks import ranks
from pipeline.networks.devices import choose_device
from pipeline.networks.encoders import save_encoder
from pipeline.networks.training import Runtime
from pipeline.stages.shared import paths
from pipeline.stages.shared.backbones import Backbone
from pipeline.stages.shared.params import Params
from pipeline.stages.shared.plans import Run, read_plan
from pipeline.stages.shared.runner import run_stage
from pipeline.stages.shared.training import (
    launch,
    load_pixels,
    needs_launch,
    resumable,
    run_on_cores,
)
from pipeline.udg.pretrain import Unlabeled, pretrain

log = logging.getLogger(__name__)


def recipe_for(recipe: Recipe, split: Split) -> Recipe:
    """A setting with a share of the images gets that share of the steps: equal epochs for all."""
    domains = read_table(paths.IMAGE_MANIFEST)["domain"]
    usable = (~domains.isin(split.part("test")["domain"])).sum() - len(split.part("validation"))
    steps = math.ceil(recipe.pretrain.steps * len(split.part("unlabeled")) / usable)
    return recipe.but(pretrain=recipe.pretrain.but(steps=steps))


def pretrain_run(
    params: Params, method: str, run: Run, runtime: Runtime, folder: Path | None
) -> pd.DataFrame:
    split, start = run.split(), Backbone.of("udg").encoder(run.seed)
    data = Unlabeled(load_pixels(), split.rows("unlabeled"), split.domain_numbers("unlabeled"))
    recipe, name = recipe_for(params.chosen_recipe, split), f"{method} {run.name}"
    encoder, history = pretrain(
        method, start, data, recipe, params.tau, params.udg, run.seed, runtime, name
    )
    if folder:
        save_encoder(folder / f"{run.name}.safetensors", encoder)
        log.info("%s: loss %.3f → %.3f", name, history[0]["loss"], history[-1]["loss"])
    return pd.DataFrame(history).assign(**run.keys, method=method)


def main(params: Params, method: str) -> None:
    runs = read_plan(paths.UDG_SPLITS).runs
    if method not in PRETRAINING_METHODS or params.chosen_recipe.frozen:
        log.info("%s: nothing to pretrain for a baseline or a frozen backbone", method)
        runs = []
    if runs and needs_launch(params.compute):
        launch(params.compute, "pipeline.stages.pretrain", method)
        return
    inputs = paths.UDG_SPLITS, Backbone.of("udg").folder
    with ranks.joined(choose_device(params.device)), resumable(params, method, *inputs) as runtime:
        if not ranks.writes():
            run_on_cores(
                [partial(pretrain_run, params, method, r, runtime, None) for r in runs], params
            )
            return
        with atomic_folder(paths.UDG_ENCODERS / method) as folder:
            jobs = [partial(pretrain_run, params, method, run, runtime, folder) for run in runs]
            write_table(folder / "losses.csv", stack_tables(run_on_cores(jobs, params)))


if __name__ == "__main__":
    run_stage(main)
