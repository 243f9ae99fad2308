"""What the report says about each line."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from farfield.core.figures import panel_urls
from farfield.core.tables import mean_and_spread
from farfield.report import image_figures, terms, video_figures
from farfield.report.class_tables import recall_table, scores_table
from farfield.report.exports import what_is_exported
from farfield.report.tables import Cell, Table, pivot
from farfield.report.verdicts import Lead, count_wins, who_leads
from farfield.udg.summary import headline

Tables = Mapping[str, pd.DataFrame]
Arrays = Mapping[str, np.ndarray]
EVALUATIONS = {
    "linear": "a linear probe",
    "knn": "the nearest neighbours (k-NN)",
    "finetune": "training the whole network (fine-tuning)",
}
_LABELS = ["method", "backbone"]


@dataclass(frozen=True)
class Verdict:
    data: str
    lead: Lead
    exported: str


@dataclass
class Section:
    title: str
    verdict: Verdict | None = None
    notes: list[str] = field(default_factory=list)
    figures: list[tuple[str, list[str]]] = field(default_factory=list)  # caption, panels' URLs
    tables: list[Table] = field(default_factory=list)
    details: list[Table] = field(default_factory=list)  # folded away
    glossary: Table | None = None
    terms: dict[str, str] = field(default_factory=dict)

    def explain(self, tables: Tables) -> None:
        """Say in a line what each method is, in the method's own words."""
        if "methods" in tables:
            rows = [
                [Cell(name), Cell(text)]
                for name, text in tables["methods"][["method", "summary"]].to_numpy()
            ]
            self.glossary = Table("methods", "The methods.", ["method", "what it is"], rows, 2)

    def judge(self, data: str, runs: pd.DataFrame, value: str, tables: Tables) -> None:
        """Say who leads among `runs`, and which method's model was saved."""
        exported = what_is_exported(tables["selection"]) if "selection" in tables else "–"
        lead = who_leads(runs, value, "% MAP" if value == "map" else "% accuracy")
        self.verdict, self.terms = Verdict(data, lead, exported), terms.COMMON | self.terms

    def draw(self, caption: str, figure: Figure) -> None:
        self.figures.append((caption, panel_urls(figure)))


def udg_section(
    data: str,
    tables: Tables,
    manifest: pd.DataFrame,
    splits: Tables,
    sampled: Mapping[str, Arrays],
    finetune_from: float | None = None,
) -> Section:
    section = Section("A domain never seen", terms=terms.UDG)
    section.explain(tables)
    summary, domains = (
        tables[name].assign(share=tables[name]["fraction"].map("{:g}%".format))
        for name in ("summary", "domains")
    )
    main, tested = headline(summary, finetune_from), ", ".join(domains["test_domain"].unique())
    setting = main["setting"].iloc[0]
    fraction = min(main["fraction"], key=lambda percent: abs(percent - 10))
    where = f"{data}; tested on {tested}; setting {setting}; {fraction:g}% of the labels"
    runs, classes = (
        headline(
            table[(table["setting"] == setting) & (table["fraction"] == fraction)], finetune_from
        )
        for table in (tables["draws"], tables["classes"])
    )
    if (count := main.groupby(["setting", "fraction"]).ngroups) > 1:
        section.notes.append(
            f"The methods are compared {count} times: in each setting, with each share of the "
            f"labels. The summary shows one of these comparisons. "
            + count_wins(main, ["setting", "fraction"], "accuracy")
        )
    which = f" (1 of {count} comparisons)" if count > 1 else ""
    section.judge(where + which, runs, "accuracy", tables)
    if finetune_from:
        section.notes.append(
            f"With {finetune_from:g}% of the labels or more, a network is judged by fine-tuning, "
            "and with fewer by a linear probe."
        )
    probed = summary["method"].isin(_probes(summary)["method"])
    if unprobed := ", ".join(summary["method"][~probed].unique()):
        section.notes.append(
            f"A method that trains its whole network on the labels ({unprobed}) has no linear "
            "probe. It competes for the lead, but its scores stand in tables of their own."
        )
    for name, own, kind in (
        ("udg", _probes(runs), "a linear probe"),
        ("udg_whole_network", runs[runs["evaluation"] != "linear"], "the whole network trained"),
    ):
        if len(own):
            section.tables.append(scores_table(name, f"{where}; {kind}", own, _LABELS))
    recalls = classes.rename(columns={"accuracy": "recall"})
    section.details += [recall_table("udg_recall", where, recalls), *_domain_tables(runs, tables)]
    section.draw(
        "The settings: which domains and classes each set takes, in the first run.",
        image_figures.split_grids(manifest, splits),
    )
    section.draw(
        "Accuracy on the test domains. Bars are standard deviations.",
        image_figures.accuracy_curves(main),
    )
    if sampled:
        section.draw(
            "Features of labeled and test images, by t-SNE. "
            "Good ones group by class and mix the domains.",
            image_figures.feature_maps(manifest, sampled),
        )
    for setting, rows in summary.groupby("setting", sort=False):
        chance = rows["chance"].mean()
        where = f"{setting} on {data}, tested on {tested}; guessing gets {chance:.1f}%."
        if finetune_from:
            caption = (
                f"Accuracy (%) of a linear probe below {finetune_from:g}% of the labels, and of "
                f"fine-tuning from there on: {where}"
            )
            judged, name = main[main["setting"] == setting], f"udg_{setting}_protocol"
            section.tables.append(pivot(name, caption, judged, _LABELS, "share", "accuracy"))
        for evaluation, title in EVALUATIONS.items():
            if len(own := rows[rows["evaluation"] == evaluation]):
                name = f"udg_{setting}" + f"_{evaluation}" * (evaluation != "linear")
                caption = f"Accuracy (%) of {title}, by share of the labels: {where}"
                place = (
                    section.details if finetune_from or evaluation != "linear" else section.tables
                )
                place.append(pivot(name, caption, own, _LABELS, "share", "accuracy"))
        each = _probes(domains[(domains["setting"] == setting) & (domains["fraction"] == fraction)])
        if each["test_domain"].nunique() > 1:
            name = f"udg_{setting}_domains"
            caption = (
                f"Accuracy (%) of a linear probe on each test domain, with {fraction:g}% of the "
                f"labels: {setting}."
            )
            section.details.append(pivot(name, caption, each, _LABELS, "test_domain", "accuracy"))
    return section


def _probes(table: pd.DataFrame) -> pd.DataFrame:
    return table[table["evaluation"] == "linear"]


def _domain_tables(runs: pd.DataFrame, tables: Tables) -> list[Table]:
    """How much of the domain is left in each method's features, if there are several domains."""
    if "domain_probe" not in runs or runs["domain_probe"].isna().all():
        return []
    caption = (
        "How often (%) a linear probe tells the pretraining domains apart from each method's "
        "features. Lower means that they hold less of the domain."
    )
    losses = tables.get("losses", pd.DataFrame())
    if "domain_classifier" in losses:
        right = losses["domain_classifier"][losses["setting"] == runs["setting"].iloc[0]].mean()
        caption += f" DARLING's domain classifier is right on {right:.1f}% of its images."
    means = runs.groupby("method", sort=False)["domain_probe"].mean().dropna()
    rows = [[Cell(str(method)), Cell(f"{value:.1f}")] for method, value in means.items()]
    return [Table("udg_domain_probe", caption, ["method", "domain probe (%)"], rows, 1)]


def _recalls(name: str, where: str, precisions: pd.DataFrame) -> Table:
    return recall_table(name, where, precisions.rename(columns={"event": "class"}))


def _pair_names(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(pair=table["source"] + " → " + table["target"])


def _which_pairs(pairs: pd.DataFrame) -> str:
    names = pairs["pair"].unique()
    return names[0] if len(names) == 1 else f"mean of {len(names)} pairs"


def clda_section(data: str, tables: Tables) -> Section:
    pairs = _pair_names(tables["pairs"])
    where = f"{data}; {_which_pairs(pairs)}"
    section = Section("A few labeled images")
    section.explain(tables)
    shots = tables["runs"]["shots"].mean()
    given = f"{shots:.3g} target labels a class" if shots else "no target labels"
    section.judge(f"{where}; {given}", tables["runs"], "accuracy", tables)
    section.tables.append(scores_table("clda", where, tables["runs"], _LABELS))
    section.details.append(_recalls("clda_recall", where, tables["precisions"]))
    if pairs["pair"].nunique() > 1:
        section.details.append(
            pivot("clda_pairs", "Accuracy (%) of each pair.", pairs, _LABELS, "pair", "accuracy")
        )
    if len(tables["curves"]):
        section.draw(
            "Training. Pseudo-labels that cover few classes mean a collapse.",
            image_figures.adaptation_curves(tables["curves"]),
        )
    return section


def amkl_section(data: str, tables: Tables, examples: Arrays, titles: Sequence[str]) -> Section:
    summary, pairs = tables["summary"], _pair_names(tables["pairs"])
    where, richest = f"{data}; {_which_pairs(pairs)}", summary["features"].iloc[-1]
    sets = {name: terms.FEATURE_SETS[name] for name in summary["features"].unique()}
    section = Section("Video events", terms=terms.CLIPS | sets)
    section.explain(tables)
    on_richest = f"{where}; features: {richest}"
    runs = tables["scores"][tables["scores"]["features"] == richest]
    section.judge(on_richest, runs, "map", tables)
    section.draw(
        "Space-time interest points on one frame. A circle's radius is twice the point's σ.",
        video_figures.interest_points(examples, titles),
    )
    aligned, unaligned = examples["distances"]
    section.draw(
        "The labeled pair of one event that gains most from alignment. Volumes with one number are "
        f"matched, which lowers the ST distance from {unaligned:.3f} to {aligned:.3f}.",
        video_figures.aligned_volumes(examples, titles),
    )
    precisions, weights = tables["precisions"], tables["weights"]
    section.draw(
        f"Average precision for each event (features: {richest}). Bars are standard deviations.",
        video_figures.event_precisions(precisions[precisions["features"] == richest]),
    )
    if len(weights):
        # The paper's method, and any listed after it.
        learners = weights["method"].unique().tolist()
        for method in learners[learners.index("amkl") if "amkl" in learners else -1 :]:
            own = weights[(weights["features"] == richest) & (weights["method"] == method)]
            section.draw(
                f"The kernel weights that {method} learned, summed over widths.",
                video_figures.kernel_weights(own),
            )
    section.tables.append(
        pivot("amkl", f"MAP (%) by features: {where}.", summary, ["method"], "features", "map")
    )
    section.tables.append(scores_table("amkl_scores", on_richest, runs, ["method"], "map"))
    recalls = precisions[precisions["features"] == richest]
    section.details.append(_recalls("amkl_recall", on_richest, recalls))
    alignment = mean_and_spread(tables["alignment"], ["features", "level", "kernel"], "map")
    caption = "MAP (%) of one SVM, at level 0 and at level 1 with and without alignment."
    section.details.append(
        pivot("alignment", caption, alignment, ["features", "level"], "kernel", "map")
    )
    return section


def features_section(data: str, tables: Tables) -> Section:
    summary, pairs = tables["summary"], _pair_names(tables["pairs"])
    section = Section("Precomputed features")
    section.explain(tables)
    where = f"{data}; {_which_pairs(pairs)}"
    section.judge(where, tables["scores"], "accuracy", tables)
    both = pd.concat([pairs, summary.assign(pair="mean")])
    table = pivot("features", f"Accuracy (%) on {data}.", both, ["method"], "pair", "accuracy")
    section.tables += [table, scores_table("features_scores", where, tables["scores"], ["method"])]
    section.details.append(_recalls("features_recall", where, tables["precisions"]))
    return section
