"""Collect the UDG results, and export one of its models."""

import shutil

from farfield.core.tables import read_table, stack_tables
from farfield.experiments.exporting import by_preference, first_run_scores, select
from farfield.experiments.plans import read_plan
from farfield.udg.summary import headline, metrics_of, summarise
from pipeline import paths
from pipeline.outputs import exporting, write_plot, write_results
from pipeline.params import Params
from pipeline.runner import run_stage


def main(params: Params) -> None:
    plan, methods = read_plan(paths.UDG_SPLITS), list(dict.fromkeys(params.udg.methods))
    folders = [paths.UDG_BASELINES, *(paths.UDG_SCORES / method for method in methods)]
    scores = stack_tables(read_table(folder / "scores.csv") for folder in folders)
    losses = stack_tables(read_table(paths.UDG_ENCODERS / name / "losses.csv") for name in methods)
    tables = summarise(scores) if len(scores) else {}
    finetune_from = params.chosen_recipe.finetune_from
    measured = metrics_of(tables["summary"], finetune_from) if tables else {}
    metrics = {}
    for setting in params.udg.settings:
        reasons = (reason for title, reason in plan.skipped.items() if title.startswith(setting))
        metrics[setting] = measured.get(setting) or {
            "skipped": next(reasons, "no method is listed")
        }

    described = stack_tables(read_table(folder / "methods.csv") for folder in folders)
    validation = first_run_scores(scores, plan.runs[0].keys) if tables else {}
    selection = select("udg", params.udg.export, by_preference(described), validation)
    with exporting("udg", selection) as model:
        if len(selection):
            name = selection["method"][0]
            kept = next(folder / name for folder in folders if (folder / name).is_dir())
            shutil.copyfile(kept / "model.safetensors", model)
            tables["predictions"] = read_table(kept / "predictions.csv")
            tables |= {"methods": described, "selection": selection}
    write_plot("udg_loss", losses, "setting", "method", "step", "loss")
    curves = headline(tables["summary"], finetune_from) if tables else scores
    write_plot("udg_accuracy", curves, "setting", "method", "fraction", "accuracy")
    write_results("udg", metrics, tables | {"losses": losses})


if __name__ == "__main__":
    run_stage(main)
