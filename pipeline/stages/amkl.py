"""Fit A-MKL and the other kernel methods on the clips' distances, score them and export one."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from farfield.core.parallel import core_count, run_jobs
from farfield.core.storage import load_arrays, read_description
from farfield.core.tables import mean_and_spread, stack_tables
from farfield.datasets.training_set import TrainingSet
from farfield.experiments.clips import Clips
from farfield.experiments.exporting import by_preference, describe_methods, select
from farfield.experiments.few_shot import Outcome, cross_validated_map, fit_and_score, gather_tables
from farfield.experiments.plans import Run, read_plan
from farfield.kernels.alignment import score_each_kernel
from farfield.models.clips import FrameSupport
from farfield.video.matching import LEVELS
from farfield.video.pyramids import Pyramids
from pipeline import chosen, paths
from pipeline.outputs import exporting, write_plot, write_results
from pipeline.params import Params
from pipeline.runner import run_stage

FRAMES = paths.FRAME_FEATURES / "features.npy"


def stored_clips(params: Params, to_export: bool = False) -> Clips:
    """Pyramids and a backbone's weights are large, and only a model needs them."""
    codebooks, frames = load_arrays(paths.CODEBOOKS)[0], None
    distances = {name: np.load(paths.DISTANCES / f"{name}.npy", "r") for name in codebooks}
    pyramids = {
        name: Pyramids(**load_arrays(paths.DISTANCES / f"{name}_pyramids.safetensors")[0])
        for name in (codebooks if to_export else ())
    }
    if FRAMES.exists():
        encoder = paths.FRAME_FEATURES / "encoder.safetensors"
        weights = load_arrays(encoder)[0] if to_export else {}
        frames = FrameSupport(weights, read_description(encoder)["architecture"], np.load(FRAMES))
    return Clips(distances, pyramids, codebooks, params.video.extract, frames)


def fit_set(params: Params, run: Run, name: str) -> tuple[dict[str, Outcome], pd.DataFrame]:
    """The methods' outcomes on one set of features and, for a lone feature, each level's MAP."""
    clips, split = stored_clips(params).feature_sets()[name], run.split()
    keys, levels = run.keys | {"features": name}, pd.DataFrame()
    if name in clips.word_distances:
        every_level = TrainingSet.of(replace(clips, levels=len(LEVELS)), split)
        levels = score_each_kernel(
            every_level, split.labeled("test"), params.amkl.C, LEVELS
        ).assign(**keys)
    return fit_and_score(chosen.kernels(params), clips, split, keys), levels


def validate(params: Params, run: Run, features: str, name: str) -> float:
    data = TrainingSet.of(stored_clips(params).feature_sets()[features], run.split(), run.seed)
    return cross_validated_map(chosen.method(params, "amkl", name), data)


def main(params: Params) -> None:
    plan, cores = read_plan(paths.CLIP_SPLITS), core_count(params.compute.workers)
    methods = describe_methods(chosen.kernels(params) if plan.runs else [])
    if methods.empty:
        with exporting("amkl"):
            write_plot("amkl_objective", pd.DataFrame(), "features", "method", "round", "objective")
            write_results("amkl", {"skipped": plan.reason or "no method is listed"}, {})
        return
    sets, first = list(stored_clips(params).feature_sets()), plan.runs[0]
    names = by_preference(methods)
    trials = [partial(validate, params, first, sets[-1], name) for name in names]
    fits = [partial(fit_set, params, run, each) for run in plan.runs for each in sets]
    results: list = run_jobs([*trials, *fits], cores)
    outcomes, levels = zip(*results[len(names) :], strict=True)
    selection = select("amkl", params.amkl.export, names, dict(zip(names, results, strict=False)))
    with exporting("amkl", selection) as file:
        exported = outcomes[len(sets) - 1][name := selection["method"][0]]
        about = {"line": "amkl", "method": name, "backbone": params.video.backbone, **first.keys}
        stored_clips(params, to_export=True).model(
            exported.head, first.split().classes, about
        ).save(file)

    tables = {"weights": pd.DataFrame(), "objectives": pd.DataFrame()}
    tables |= {"methods": methods, "selection": selection}
    tables |= gather_tables(outcome.tables for each in outcomes for outcome in each.values())
    tables |= {
        "alignment": stack_tables(levels),
        "summary": mean_and_spread(tables["scores"], ["features", "method"], "map"),
        "pairs": mean_and_spread(
            tables["scores"], ["source", "target", "features", "method"], "map"
        ),
        "predictions": first.split().judged(exported.values),
    }
    metrics: dict[str, dict] = {each: {} for each in sets}
    for row in tables["summary"].fillna(0).round(2).to_dict("records"):
        metrics[row["features"]][row["method"]] = {"map": row["map"], "std": row["std"]}
    write_plot("amkl_objective", tables["objectives"], "features", "method", "round", "objective")
    write_results("amkl", metrics, tables)


if __name__ == "__main__":
    run_stage(main)
