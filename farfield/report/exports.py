"""What the report says about the exported models."""

from collections.abc import Mapping

import pandas as pd

from farfield.experiments.exporting import BY_NAME, BY_PREFERENCE, RULES
from farfield.report.tables import Cell, Table

_MEASURES = {
    "udg": "accuracy on a held-out tenth of the labeled training domains",
    "clda": "accuracy on the target's validation images, which no method trains on",
    "amkl": "MAP of the labeled target clips, each scored by a model fitted without its label",
}


def what_is_exported(selection: pd.DataFrame) -> str:
    return f"{selection['method'][0]}, by {selection['rule'][0]}"


def selection_table(line: str, selection: pd.DataFrame) -> Table:
    """Each method's validation score, and how the exported one was chosen."""
    reasons = {
        BY_NAME: f"{line}.export names the exported method.",
        BY_PREFERENCE: "There is no validation data, so a fixed order of preference decided.",
        RULES[line]: f"The rule, {RULES[line]}, exports the highest. A fixed order settles ties.",
    }
    caption = f"The choice of models/{line}: the first run's {_MEASURES[line]}."
    rows = [
        [Cell(method), Cell("–" if pd.isna(score) else f"{score:.1f}", best=not place)]
        for place, (method, score) in enumerate(selection[["method", "validation"]].to_numpy())
    ]
    caption = f"{caption} {reasons[selection['rule'][0]]}"
    return Table(f"{line}_selection", caption, ["method", "validation (%)"], rows, 1)


def models_table(predictions: Mapping[str, pd.DataFrame]) -> Table:
    """How each model did on its own test samples."""
    rows = []
    for title, table in predictions.items():
        right = table["class"] == table["predicted"]
        largest = table["class"].value_counts(normalize=True).max()
        shares = right.mean(), right.groupby(table["class"]).mean().mean(), largest
        rows.append([Cell(title), Cell(f"{len(right):,}"), *(Cell(f"{s:.1%}") for s in shares)])
    caption = (
        "Each model is one run's, so its score differs from the means above. The last column is "
        "the accuracy of always naming the largest class."
    )
    header = ["model", "test samples", "accuracy", "balanced accuracy", "largest class"]
    return Table("exported", caption, header, rows, 1)
