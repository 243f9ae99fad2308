"""Fit A-MKL and the other kernel methods on the clips' distances, score them and export one."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.core.parallel import core_count, run_jobs
from pipeline.core.storage import load_arrays
from pipeline.core.tables import mean_and_spread, stack_tables
from pipeline.kernels.comparison import Comparison, compare, compare_kernels, euclidean_among
from pipeline.models.clips import ClipModel, FrameSupport
from pipeline.stages.shared import paths
from pipeline.stages.shared.params import Params
from pipeline.stages.shared.plans import Run, read_plan
from pipeline.stages.shared.results import choose_export, exporting, write_plot, write_results
from pipeline.stages.shared.runner import run_stage
from pipeline.video.matching import LEVELS, LEVELS_USED
from pipeline.video.pyramids import Pyramids

FRAMES = paths.FRAME_FEATURES / "features.npy"
WORD_SETS = {"sift": ["sift"], "st": ["st"], "both": ["sift", "st"]}
PRETRAINED_SETS = {"pretrained": ["frames"], "both_and_pretrained": ["sift", "st", "frames"]}


def matrices(features: list[str], rows: np.ndarray, levels: int = LEVELS_USED) -> np.ndarray:
    return np.concatenate([
        euclidean_among(np.load(FRAMES), rows)
        if feature == "frames"
        else np.load(paths.DISTANCES / f"{feature}.npy", "r")[:levels, rows[:, None], rows]
        for feature in features
    ])  # fmt: skip


def fit_run(params: Params, run: Run, name: str, features: list[str]) -> Comparison:
    split, settings = run.split(), params.amkl
    names = [
        f"{f} {level}" for f in features for level in LEVELS[: 1 if f == "frames" else LEVELS_USED]
    ]
    found = compare(partial(matrices, features), split, settings.methods, settings, names)
    if features in (["sift"], ["st"]):
        every_level = partial(matrices, features, levels=len(LEVELS))
        found.tables["alignment"] = compare_kernels(every_level, split, LEVELS, settings.C)
    for table in found.tables.values():
        for key, value in reversed((run.keys | {"features": name}).items()):
            table.insert(0, key, value)
    return found


def export(params: Params, run: Run, method: str, found: Comparison, file: Path) -> None:
    expansion = found.expansions[method]
    support = {}
    for feature in WORD_SETS["both"]:
        arrays, _ = load_arrays(paths.DISTANCES / f"{feature}_pyramids.safetensors")
        support[feature] = Pyramids(**arrays).pick(expansion.support)
    frames = None
    if FRAMES.exists():
        weights, description = load_arrays(paths.FRAME_FEATURES / "encoder.safetensors")
        frames = FrameSupport(
            weights, description["architecture"], np.load(FRAMES)[expansion.support]
        )
    about = {"line": "amkl", "method": method, "backbone": params.video.backbone, **run.keys}
    codebooks, classes = load_arrays(paths.CODEBOOKS)[0], run.split().classes
    ClipModel(params.video.extract, codebooks, support, expansion, classes, about, frames).save(
        file
    )


def main(params: Params) -> None:
    plan, settings = read_plan(paths.CLIP_SPLITS), params.amkl
    sets = WORD_SETS | (PRETRAINED_SETS if FRAMES.exists() else {})
    chosen = choose_export(
        settings.export, settings.methods if plan.runs else [], ("farfield", "amkl")
    )
    with exporting("amkl") as file:
        if not chosen:
            write_plot("amkl_objective", pd.DataFrame(), "features", "method", "round", "objective")
            write_results("amkl", {"skipped": plan.reason or "no method is listed"}, {})
            return
        jobs = [partial(fit_run, params, run, *each) for run in plan.runs for each in sets.items()]
        results = run_jobs(jobs, core_count(params.compute.workers))
        richest = results[len(sets) - 1]
        export(params, plan.runs[0], chosen, richest, file)

    tables = {
        name: stack_tables(found.tables[name] for found in results if name in found.tables)
        for name in results[0].tables
    }
    tables["summary"] = mean_and_spread(tables["scores"], ["features", "method"], "map")
    tables["pairs"] = mean_and_spread(
        tables["scores"], ["source", "target", "features", "method"], "map"
    )
    tables["predictions"] = plan.runs[0].split().predictions(richest.decisions[chosen])
    metrics: dict[str, dict] = {name: {} for name in sets}
    for row in tables["summary"].fillna(0).round(2).to_dict("records"):
        metrics[row["features"]][row["method"]] = {"map": row["map"], "std": row["std"]}
    write_plot("amkl_objective", tables["objectives"], "features", "method", "round", "objective")
    write_results("amkl", metrics, tables)


if __name__ == "__main__":
    run_stage(main)
