"""Collect the few-shot methods' scores, and export one of their models."""

from farfield.core.errors import FarfieldError
from farfield.core.settings import Recipe
from farfield.core.tables import mean_and_spread, read_table, stack_tables
from farfield.experiments.exporting import by_preference, first_run_scores, select
from farfield.experiments.models import model_of
from farfield.experiments.plans import read_plan
from farfield.models.heads import load_head
from farfield.networks.training import Runtime
from pipeline import paths
from pipeline.backbones import Backbone
from pipeline.outputs import exporting, write_plot, write_results
from pipeline.params import Params
from pipeline.runner import run_stage


def main(params: Params) -> None:
    plan = read_plan(paths.CLDA_SPLITS)
    described = {
        f: read_table(f / "methods.csv") for f in (paths.CLDA_CLASSIFIERS, paths.CLDA_ON_FEATURES)
    }
    folders = {name: f / name for f, table in described.items() for name in table["method"]}
    runs, precisions, curves = (
        stack_tables(read_table(folder / f"{table}.csv") for folder in folders.values())
        for table in ("scores", "precisions", "curves")
    )
    write_plot("clda_terms", curves, "term", "method", "step", "value")
    listed, added = described.values()
    ranked = [*by_preference(listed), *added["method"]]
    saved = [name for name in ranked if any(folders[name].glob("*.safetensors"))]
    candidates = saved if saved and params.clda.export == "auto" else ranked
    validation = first_run_scores(runs, plan.runs[0].keys) if ranked else {}
    selection = select("clda", params.clda.export, candidates, validation)
    with exporting("clda", selection) as file:
        if selection.empty:
            write_results("clda", {"skipped": plan.reason or "no method is listed"}, {})
            return
        name = selection["method"][0]
        run, images = plan.runs[0], Backbone.of("clda").images(Recipe(), Runtime())
        about = runs[runs["method"] == name][:1].dropna(axis=1).to_dict("records")[0]
        if name in saved:
            head = load_head(folders[name] / f"{run.name}.safetensors")
            model_of(images, head, run.split().classes, {"line": "clda"} | about).save(file)
        elif params.clda.export != "auto":
            raise FarfieldError(f"clda.export: {name} returns an estimator, which can't be saved")

    summary = mean_and_spread(runs, ["method", "backbone"], "accuracy")
    tables = {
        "summary": summary,
        "pairs": mean_and_spread(runs, ["source", "target", "method", "backbone"], "accuracy"),
        "runs": runs,
        "precisions": precisions,
        "curves": curves,
        "methods": stack_tables(described.values()),
        "selection": selection,
        "predictions": read_table(folders[name] / f"{run.name}.predictions"),
    }
    write_results("clda", summary.set_index("method")["accuracy"].round(2).to_dict(), tables)


if __name__ == "__main__":
    run_stage(main)
