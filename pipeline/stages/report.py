"""Write reports/index.html, and the result tables as Markdown and LaTeX."""

from pathlib import Path

import matplotlib as mpl
import numpy as np
import pandas as pd

from farfield.core.figures import STYLE
from farfield.core.files import atomic_folder, read_json, write_text
from farfield.core.storage import load_arrays
from farfield.core.tables import read_table
from farfield.experiments.exporting import by_preference
from farfield.experiments.plans import read_plan
from farfield.report import image_figures, sections
from farfield.report.class_tables import counts_table
from farfield.report.exports import models_table, selection_table
from farfield.report.page import describe_run, render_page
from farfield.report.sections import Section
from farfield.video.stills import middle_frame
from pipeline import paths
from pipeline.inputs import files_of
from pipeline.params import OFF, Params
from pipeline.runner import run_stage

SYNTHETIC = {"moving_digits": "moving_digits, synthetic"}


def title_of(data: str) -> str:
    return SYNTHETIC.get(data, Path(data).name)


def tables_of(line: str) -> dict[str, pd.DataFrame]:
    return {file.stem: read_table(file) for file in (paths.REPORTS / line).glob("*.csv")}


def exported(line: str) -> str:
    return read_json(paths.MODELS / line / "about.json").get("method", "")


def plan_notes(folder: Path) -> list[str]:
    plan = read_plan(folder)
    notes = [f"Skipped {title}: {reason}." for title, reason in plan.skipped.items()]
    if copies := {path for run in plan.runs for path in run.split().part("duplicate")["path"]}:
        notes.append(
            f"Test files that are copies of training files, and not scored: {len(copies)}."
        )
    return notes


def conditions_notes(tables: dict[str, pd.DataFrame], line: str, conditions: str) -> list[str]:
    summary = tables.get("summary", pd.DataFrame(columns=["method", "backbone"]))
    if not summary["backbone"][summary["method"] == "farfield"].str.contains("scratch").any():
        return []
    return [
        f"farfield differs from the published methods in its {conditions}. A method listed in "
        f"{line}.methods as NAME_matched gets the same, and is the fair rival."
    ]


def data_section(params: Params, manifest: pd.DataFrame) -> Section:
    section = Section("The data")
    for kind, listed, unreadable in (
        ("images", manifest, paths.UNREADABLE_IMAGES),
        ("videos", read_table(paths.CLIP_MANIFEST), paths.UNREADABLE_CLIPS),
    ):
        if len(listed):
            classless, lost = (listed["class"] == "").sum(), len(read_table(unreadable))
            section.notes.append(
                f"{title_of(getattr(params, kind))}: {len(listed):,} {kind} in "
                f"{listed['domain'].nunique()} domains"
                + (f", {classless:,} of them without a class" if classless else "")
                + (f". Left out: {lost:,} unreadable, listed in {unreadable}." if lost else ".")
            )
            title = title_of(getattr(params, kind))
            section.details.append(counts_table(f"counts_{kind}", title, listed))
    if len(manifest):
        pixels = np.load(paths.PIXELS, mmap_mode="r")
        section.draw(
            "Each domain's images, as training gets them.", image_figures.samples(manifest, pixels)
        )
    return section


def udg_section(params: Params, manifest: pd.DataFrame) -> Section:
    tables, section = tables_of("udg"), Section("A domain never seen")
    if "summary" in tables:
        splits: dict[str, pd.DataFrame] = {}
        for run in read_plan(paths.UDG_SPLITS).runs:
            if run.keys["setting"] not in splits:
                splits[run.keys["setting"]] = run.split().table
        # The exported method's features, beside those of the most preferred other one.
        ranked, sampled = dict.fromkeys([exported("udg"), *by_preference(tables["methods"])]), {}
        for method in reversed(list(ranked)[:2]):
            for folder in (paths.UDG_SCORES / method, paths.UDG_BASELINES):
                if (file := folder / method / "sample.safetensors").exists():
                    sampled[method] = load_arrays(file)[0]
        section = sections.udg_section(
            title_of(params.images),
            tables,
            manifest,
            splits,
            sampled,
            params.chosen_recipe.finetune_from,
        )
    section.notes += plan_notes(paths.UDG_SPLITS)
    section.notes += conditions_notes(tables, "udg", "input view, augmentation and probe features")
    if {"farfield", "darling_matched"} <= set(tables.get("methods", {}).get("method", ())):
        section.notes.append(
            "With the default settings, farfield and darling_matched are the same method."
        )
    if params.chosen_recipe.frozen:
        section.notes.append(
            "The backbone is frozen, so nothing pretrains it. The row frozen is a plain probe."
        )
    return section


def clda_section(params: Params) -> Section:
    tables = tables_of("clda")
    section = (
        sections.clda_section(title_of(params.images), tables)
        if tables
        else Section("A few labeled images")
    )
    section.notes += plan_notes(paths.CLDA_SPLITS)
    section.notes += conditions_notes(tables, "clda", "input view")
    return section


def amkl_section(params: Params) -> Section:
    tables, section = tables_of("amkl"), Section("Video events")
    if tables:
        examples, description = load_arrays(paths.CLIP_EXAMPLES)
        section = sections.amkl_section(
            title_of(params.videos), tables, examples, description["titles"]
        )
    if params.video.backbone:
        section.notes.append(
            f"The pretrained features come from {params.video.backbone}; the others from scratch."
        )
    section.notes += plan_notes(paths.CLIP_SPLITS)
    return section


def models_section(params: Params, manifest: pd.DataFrame) -> list[Section]:
    lines = [line for line in ("udg", "clda", "amkl") if exported(line)]
    if not lines:
        return []
    predictions = {
        f"models/{line} ({exported(line)})": read_table(paths.REPORTS / line / "predictions.csv")
        for line in lines
    }
    section = Section("The exported models", tables=[models_table(predictions)])
    section.tables += [
        selection_table(line, read_table(paths.REPORTS / line / "selection.csv")) for line in lines
    ]
    if "udg" in lines:
        section.notes.append(
            f"models/udg is fitted on {max(params.udg.fractions):g}% of the labels."
        )
    section.draw(
        "What each model takes its test samples for.", image_figures.confusions(predictions)
    )
    for title, table in predictions.items():
        wrong = table[table["class"] != table["predicted"]]
        if len(worst := wrong.nlargest(image_figures.MOST_MISTAKES, "margin")):
            if title.startswith("models/amkl"):
                pictures = list(map(middle_frame, files_of(params, "videos", worst)))
            else:
                rows = pd.Index(manifest["path"]).get_indexer(pd.Index(worst["path"]))
                pictures = list(np.load(paths.PIXELS, mmap_mode="r")[rows])
            section.draw(
                f"The worst of the {len(wrong):,} mistakes of {title}: those it was surest of.",
                image_figures.worst_mistakes(worst, pictures),
            )
    return [section]


@mpl.rc_context(STYLE)
def main(params: Params) -> None:
    manifest = read_table(paths.IMAGE_MANIFEST)
    parts = [data_section(params, manifest)]
    if params.images != OFF:
        parts += [udg_section(params, manifest), clda_section(params)]
    if params.videos != OFF:
        parts.append(amkl_section(params))
    if len((tables := tables_of("features"))["summary"]):
        parts.append(sections.features_section(title_of(params.features), tables))
    parts += models_section(params, manifest)
    with atomic_folder(paths.REPORTS / "tables") as folder:
        for table in (table for part in parts for table in part.tables + part.details):
            write_text(folder / f"{table.name}.md", table.markdown())
            write_text(folder / f"{table.name}.tex", table.latex())
    run = describe_run(params.recipe, params.chosen_recipe, params.tau, params.all_seeds)
    write_text(paths.REPORTS / "index.html", render_page(parts, run))


if __name__ == "__main__":
    run_stage(main)
