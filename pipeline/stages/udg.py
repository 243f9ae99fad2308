"""Collect the UDG results, and export one of its models."""

import shutil

from pipeline.core.tables import read_table, stack_tables
from pipeline.stages.shared import paths
from pipeline.stages.shared.params import Params
from pipeline.stages.shared.plans import read_plan
from pipeline.stages.shared.results import choose_export, exporting, write_plot, write_results
from pipeline.stages.shared.runner import run_stage
from pipeline.udg.summary import headline, metrics_of, summarise


def main(params: Params) -> None:
    plan, methods = read_plan(paths.UDG_SPLITS), list(dict.fromkeys(params.udg.methods))
    folders = [paths.UDG_BASELINES, *(paths.UDG_SCORES / method for method in methods)]
    scores = stack_tables(read_table(folder / "scores.csv") for folder in folders)
    losses = stack_tables(read_table(paths.UDG_ENCODERS / name / "losses.csv") for name in methods)
    tables = summarise(scores) if len(scores) else {}
    measured = metrics_of(tables["summary"]) if tables else {}
    metrics = {}
    for setting in params.udg.settings:
        reasons = (reason for title, reason in plan.skipped.items() if title.startswith(setting))
        metrics[setting] = measured.get(setting) or {
            "skipped": next(reasons, "no method is listed")
        }

    models = {
        m.parent.name: m for folder in folders for m in sorted(folder.glob("*/model.safetensors"))
    }
    chosen = choose_export(params.udg.export, list(models), ("farfield", "darling", "adco", "moco"))
    with exporting("udg") as model:
        if chosen:
            shutil.copyfile(models[chosen], model)
            tables["predictions"] = read_table(models[chosen].with_name("predictions.csv"))
    write_plot("udg_loss", losses, "setting", "method", "step", "loss")
    curves = headline(tables["summary"]) if tables else scores
    write_plot("udg_accuracy", curves, "setting", "method", "fraction", "accuracy")
    write_results("udg", metrics, tables | {"losses": losses})


if __name__ == "__main__":
    run_stage(main)
