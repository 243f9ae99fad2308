"""The tables that show what uneven classes hide in an accuracy."""

import pandas as pd

from farfield.core.tables import mean_and_spread
from farfield.datasets.manifest import NO_CLASS, sorted_names
from farfield.report.tables import Cell, Table, pivot

_TITLES = {"map": "MAP", "accuracy": "accuracy", "balanced_accuracy": "balanced accuracy"}


def counts_table(name: str, data: str, manifest: pd.DataFrame) -> Table:
    domains, counts = (
        sorted_names(manifest["domain"]),
        pd.crosstab(manifest["class"], manifest["domain"]),
    )
    classes = sorted_names(counts.index) + [NO_CLASS] * (NO_CLASS in counts.index)
    rows = [
        [Cell(each or "(no class)"), *(Cell(f"{n:,}") for n in counts.loc[each][domains])]
        for each in classes
    ]
    return Table(name, f"Files of each class and domain in {data}.", ["class", *domains], rows, 1)


def scores_table(name: str, where: str, runs: pd.DataFrame, labels: list[str], *more: str) -> Table:
    """Accuracy and balanced accuracy, with the floor that needs no model."""
    summary = pd.concat(
        mean_and_spread(runs.assign(value=runs[score]), labels, "value").assign(kind=_TITLES[score])
        for score in (*more, "accuracy", "balanced_accuracy")
    )
    largest = runs["largest_class"].mean()
    caption = (
        f"Scores (%) on the test samples: {where}. Balanced accuracy is the mean of the classes' "
        f"recalls. Always naming the largest class is right for {largest:.1f}%."
    )
    return pivot(name, caption, summary, labels, "kind", "value")


def recall_table(name: str, where: str, recalls: pd.DataFrame) -> Table:
    """`recalls` has the columns class, method and recall."""
    means = recalls.groupby(["class", "method"], sort=False)["recall"].mean().dropna().reset_index()
    methods, rows = list(means["method"].unique()), []
    for each, own in means.groupby("class", sort=False):
        cells = {m: Cell(f"{value:.1f}") for m, value in own[["method", "recall"]].to_numpy()}
        rows.append([Cell(str(each)), *(cells.get(method, Cell("–")) for method in methods)])
    return Table(name, f"Recall (%) of each class: {where}.", ["class", *methods], rows, 1)
