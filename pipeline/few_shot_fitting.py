"""What `adapt` and `fit_on_features` both do: run few-shot methods on the images' splits."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path

import pandas as pd

from farfield.core.tables import write_table
from farfield.experiments.few_shot import fit_and_score, gather_tables
from farfield.experiments.plans import Run, read_plan
from farfield.models.heads import is_storable, save_head
from farfield.networks.training import Runtime
from pipeline import paths
from pipeline.backbones import Backbone
from pipeline.params import Params

log = logging.getLogger(__name__)
Tables = dict[str, pd.DataFrame]


def fit_run(
    params: Params, choose: Callable[[Params], list], names: Sequence[str], run: Run,
    runtime: Runtime, folder: Path,
) -> dict[str, Tables]:  # fmt: skip
    """Fit these of the chosen methods, and return their tables.

    The heads are stored for the first run alone, whose model is exported.
    """
    methods = [method for method in choose(params) if method.name in names]
    images, split = Backbone.of("clda").images(params.chosen_recipe, runtime), run.split()
    outcomes = fit_and_score(
        methods, images, split, run.keys, run.name, params.clda.kernel_source_shots
    )
    is_first = run == read_plan(paths.CLDA_SPLITS).runs[0]
    for name, outcome in outcomes.items():
        if is_first and is_storable(outcome.head):
            save_head(folder / name / f"{run.name}.safetensors", outcome.head)
        write_table(folder / name / f"{run.name}.predictions", split.judged(outcome.values))
        log.info("%s %s: fitted", name, run.name)
    return {name: outcome.tables for name, outcome in outcomes.items()}


def write_tables(folder: Path, results: Sequence[dict[str, Tables]]) -> None:
    """Write each method's scores and curves of all runs into its folder."""
    for name in {name for result in results for name in result}:
        tables = gather_tables(result[name] for result in results if name in result)
        for table in ("scores", "precisions", "curves"):
            write_table(folder / name / f"{table}.csv", tables.get(table, pd.DataFrame()))
