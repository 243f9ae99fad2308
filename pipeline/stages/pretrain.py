"""Pretrain an encoder with one method on the unlabeled set of each UDG split."""

import logging
import shutil
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import pandas as pd

from farfield.core.files import (
    atomic_folder,
    fingerprint,
    read_text,
    write_text,
)
from farfield.core.tables import read_table, stack_tables, write_table
from farfield.experiments.plans import (
    Run,
    read_plan,
)
from farfield.experiments.unseen import pretrain_on
from farfield.networks import ranks
from farfield.networks.devices import choose_device
from farfield.networks.encoders import save_encoder
from farfield.networks.training import Runtime
from farfield.udg.pretrain import PretrainingMethod
from pipeline import chosen, paths
from pipeline.backbones import Backbone
from pipeline.compute import launch, needs_launch, resumable, run_on_cores
from pipeline.params import Params
from pipeline.runner import run_stage
from pipeline.stamps import stamp_of

log = logging.getLogger(__name__)
_KEY = "training.txt"


def pretrain_run(
    params: Params, method: str, run: Run, runtime: Runtime, folder: Path | None
) -> pd.DataFrame:
    images = Backbone.of("udg").images(params.chosen_recipe, runtime)
    domains = read_table(paths.IMAGE_MANIFEST)["domain"]
    encoder, losses = pretrain_on(
        chosen.method(params, "udg", method),
        images,
        domains,
        run.split(),
        params.tau,
        run.keys,
        run.name,
    )
    if folder:
        save_encoder(folder / f"{run.name}.safetensors", encoder)
        log.info("%s %s: loss %.3f → %.3f", method, run.name, *losses["loss"].iloc[[0, -1]])
    return losses


def training_key(params: Params, method: PretrainingMethod) -> str:
    """A hash of all that decides the encoders, which the method's name does not."""
    stamp = stamp_of(params, "pretrain", [method.equivalent()])
    stamp["methods"] = list(stamp["methods"].values())
    return fingerprint(stamp, paths.IMAGE_MANIFEST, paths.UDG_SPLITS, Backbone.of("udg").folder)


def copied_from_twin(method: str, key: str) -> bool:
    """Take the encoders of any other method that was trained in just the same way."""
    for file in paths.UDG_ENCODERS.glob(f"[!.]*/{_KEY}"):
        if file.parent.name != method and read_text(file) == key:
            with atomic_folder(paths.UDG_ENCODERS / method) as folder:
                shutil.copytree(
                    file.parent, folder, copy_function=shutil.copyfile, dirs_exist_ok=True
                )
                losses = read_table(folder / "losses.csv")
                write_table(folder / "losses.csv", losses.assign(method=method))
            log.info("%s trains just as %s does, and takes its encoders", method, file.parent.name)
            return True
    return False


def main(params: Params, method: str) -> None:
    runs, found = read_plan(paths.UDG_SPLITS).runs, chosen.method(params, "udg", method)
    if not found.pretrains or params.chosen_recipe.frozen:
        log.info("%s: nothing to pretrain for a baseline or a frozen backbone", method)
        runs = []
    key = training_key(params, found) if runs else ""
    # The nodes of a launch might not all find a twin.
    if runs and params.compute.nodes == 1 and copied_from_twin(method, key):
        return
    if runs and needs_launch(params.compute):
        launch(params.compute, "pipeline.stages.pretrain", method)
        return
    inputs = paths.UDG_SPLITS, Backbone.of("udg").folder
    with (
        ranks.joined(choose_device(params.device)),
        resumable(params, method, *inputs) as runtime,
        atomic_folder(paths.UDG_ENCODERS / method) if ranks.writes() else nullcontext() as folder,
    ):
        jobs = [partial(pretrain_run, params, method, run, runtime, folder) for run in runs]
        losses = stack_tables(run_on_cores(jobs, params))
        if folder:
            write_table(folder / "losses.csv", losses)
            write_text(folder / _KEY, key)


if __name__ == "__main__":
    run_stage(main)
