"""From counts of right answers to the tables of UDG accuracy."""

import math

import pandas as pd

from farfield.core.tables import mean_and_spread

CELL = ["setting", "method", "backbone", "evaluation", "fraction"]


def summarise(scores: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Accuracy for each class, for each test domain and draw, and as the mean over domains."""
    draw = [*CELL, "held_out", "test_domain", "seed", "draw"]
    totals = {"right": "sum", "images": "sum", "labels": "first", "chance": "first"}
    scores = scores.assign(recall=100 * scores["right"] / scores["images"])
    grouped = scores.groupby(draw, sort=False)
    draws = grouped.agg(totals | ({"domain_probe": "first"} if "domain_probe" in scores else {}))
    draws["balanced_accuracy"] = grouped["recall"].mean()
    draws["largest_class"] = 100 * grouped["images"].max() / draws["images"]
    draws = draws.reset_index()
    classes = scores.groupby([*CELL, "test_domain", "class"], sort=False)[["right", "images"]].sum()
    for counts in (draws, classes):
        counts["accuracy"] = 100 * counts["right"] / counts["images"]
    summary = mean_and_spread(draws, CELL, "accuracy")
    summary["chance"] = draws.groupby(CELL, sort=False)["chance"].mean().to_numpy()
    return {
        "summary": summary,
        "domains": mean_and_spread(draws, [*CELL, "test_domain"], "accuracy"),
        "draws": draws,
        "classes": classes.reset_index(),
    }


def headline(table: pd.DataFrame, finetune_from: float | None = None) -> pd.DataFrame:
    """The rows by which the methods are judged.

    These are the linear probe's, and fine-tuning's from `finetune_from` percent of the labels on.
    A method that has only one of the two stands with that one.
    """
    is_linear, is_tuned = table["evaluation"] == "linear", table["evaluation"] == "finetune"
    probed, tunable = (table["method"].isin(table["method"][own]) for own in (is_linear, is_tuned))
    by_tuning = ~probed | (tunable & (table["fraction"] >= (finetune_from or math.inf)))
    return table[is_tuned.where(by_tuning, is_linear)]


def metrics_of(summary: pd.DataFrame, finetune_from: float | None) -> dict[str, dict]:
    metrics: dict[str, dict] = {}
    for row in headline(summary, finetune_from).to_dict("records"):
        method = metrics.setdefault(row["setting"], {}).setdefault(row["method"], {})
        method[f"{row['fraction']:g}%"] = round(row["accuracy"], 2)
    return metrics
