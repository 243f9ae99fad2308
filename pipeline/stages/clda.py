"""Score the few-shot classifiers on the target's test images, and export one of them."""

from functools import partial

import pandas as pd

from pipeline.core.tables import mean_and_spread, read_table, stack_tables
from pipeline.models.images import ImageModel
from pipeline.networks.classifiers import Classifier, load_classifier
from pipeline.networks.devices import choose_device
from pipeline.networks.embedding import embed
from pipeline.stages.shared import paths
from pipeline.stages.shared.backbones import Backbone
from pipeline.stages.shared.params import Params
from pipeline.stages.shared.plans import Run, read_plan
from pipeline.stages.shared.results import choose_export, exporting, write_plot, write_results
from pipeline.stages.shared.runner import run_stage
from pipeline.stages.shared.training import load_pixels, run_on_cores

BACKBONE = Backbone.of("clda")


def stored(method: str, run: Run) -> Classifier:
    folder = paths.CLDA_ON_FEATURES if method == "probe" else paths.CLDA_CLASSIFIERS
    return load_classifier(folder / method / f"{run.name}.safetensors")


def score_run(params: Params, method: str, run: Run) -> tuple[dict, pd.DataFrame]:
    classifier, split = stored(method, run), run.split()
    frozen = classifier.encoder is None
    inputs = BACKBONE.features() if frozen else load_pixels()
    scores = run.keys | {"method": method, "backbone": BACKBONE.label(frozen)}
    for role, column in (("validation", "validation_accuracy"), ("test", "accuracy")):
        if len(part := split.labeled(role)):
            logits = embed(classifier, inputs, part.rows, choose_device(params.device))
            scores[column] = 100 * (logits.argmax(1) == part.labels).mean()
    return scores, split.predictions(logits)


def main(params: Params) -> None:
    plan = read_plan(paths.CLDA_SPLITS)
    methods: list[str] = [*params.clda.methods, *(["probe"] if BACKBONE.pretrained else [])]
    jobs = [partial(score_run, params, method, run) for run in plan.runs for method in methods]
    results = run_on_cores(jobs, params)
    curves = read_table(paths.CLDA_CLASSIFIERS / "curves.csv")
    write_plot("clda_terms", curves, "term", "method", "step", "value")
    chosen = choose_export(params.clda.export, methods if results else [], ("farfield", "clda"))
    with exporting("clda") as file:
        if not chosen:
            write_results("clda", {"skipped": plan.reason or "no method is listed"}, {})
            return
        run, (about, predictions) = plan.runs[0], results[methods.index(chosen)]
        classifier = stored(chosen, run)
        classifier.encoder = classifier.encoder or BACKBONE.encoder(run.seed)
        ImageModel(classifier, run.split().classes, {"line": "clda"} | about).save(file)

    on_features = read_table(paths.CLDA_ON_FEATURES / "scores.csv")
    runs = stack_tables([pd.DataFrame([scores for scores, _ in results]), on_features])
    summary = mean_and_spread(runs, ["method", "backbone"], "accuracy")
    tables = {
        "summary": summary,
        "pairs": mean_and_spread(runs, ["source", "target", "method", "backbone"], "accuracy"),
        "runs": runs,
        "curves": curves,
        "predictions": predictions,
    }
    write_results("clda", summary.set_index("method")["accuracy"].round(2).to_dict(), tables)


if __name__ == "__main__":
    run_stage(main)
