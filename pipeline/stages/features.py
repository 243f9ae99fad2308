"""Run the kernel methods on features that the user already has."""

import logging
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from farfield.core.parallel import core_count, run_jobs
from farfield.core.tables import mean_and_spread
from farfield.datasets.feature_files import published_splits, read_features, scale_features
from farfield.datasets.roles import Split
from farfield.datasets.shot_splits import choose_pairs
from farfield.datasets.sources import locate
from farfield.experiments.exporting import describe_methods
from farfield.experiments.few_shot import fit_and_score, gather_tables
from farfield.experiments.plans import (
    few_shot_runs,
)
from farfield.features.representations import Features
from pipeline import chosen, paths
from pipeline.outputs import write_results
from pipeline.params import OFF, Params
from pipeline.runner import run_stage

log = logging.getLogger(__name__)


def fit_pair(
    params: Params, folder: Path, manifest: pd.DataFrame, values: np.ndarray, pair: tuple[str, str]
) -> dict[str, pd.DataFrame]:
    settings = params.precomputed.but(source=pair[0], target=pair[1])
    published = published_splits(folder, manifest, pair)[: settings.draws]
    log.info("%s → %s: %s splits", *pair, "published" if published else "random")
    keys = {"source": pair[0], "target": pair[1], "seed": params.seed}
    runs = [("", keys | {"draw": draw}, table.copy) for draw, table in enumerate(published)]
    runs = runs or few_shot_runs(
        manifest,
        settings,
        "precomputed",
        params.all_seeds,
        settings.draws,
        source_shots=settings.source_shots,
    )
    methods, features = chosen.kernels(params), Features(values, unit=False)
    return gather_tables(
        {
            "scores": outcome.tables["scores"].assign(published=bool(published)),
            "precisions": outcome.tables["precisions"],
        }
        for _, keys, make in runs
        for outcome in fit_and_score(methods, features, Split(make()), keys).values()
    )


def main(params: Params) -> None:
    if params.features == OFF or not params.amkl.methods:
        write_results("features", {}, {"summary": pd.DataFrame()})
        return
    folder, _ = locate(params.features, "features", paths.project(), paths.cache("sources"))
    manifest, values = read_features(folder)
    values = scale_features(values, manifest["domain"].to_numpy(), params.precomputed.scaling)
    pairs = choose_pairs(manifest, params.precomputed, "precomputed")
    jobs = [partial(fit_pair, params, folder, manifest, values, pair) for pair in pairs]
    # Two large pairs at once would need twice the memory.
    workers = 1 if len(manifest) > 8000 else core_count(params.compute.workers)
    tables = gather_tables(run_jobs(jobs, workers))
    scores = tables["scores"]
    tables |= {
        "summary": mean_and_spread(scores, ["method"], "accuracy"),
        "pairs": mean_and_spread(scores, ["source", "target", "method"], "accuracy"),
        "methods": describe_methods(chosen.kernels(params)),
    }
    metrics = tables["summary"].set_index("method")[["accuracy", "std"]].fillna(0).round(2)
    write_results("features", metrics.to_dict("index"), tables)


if __name__ == "__main__":
    run_stage(main)
