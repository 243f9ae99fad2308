"""How well `farfield adapt` does across real shifts.

python -m benchmarks.shifts DATA TABLE    # TABLE is shifts or photographs
"""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.embedded import SHIFTS, Embedded, balanced, labels_of, skewed_targets
from benchmarks.markdown import markdown
from farfield.adaptation.learner import Learner
from farfield.core.parallel import keep_freed_memory
from farfield.core.seeding import random_stream
from farfield.datasets.training_set import TrainingSet
from farfield.methods.auto import ViewRegression, view_space
from farfield.methods.bases.few_shot import FewShotMethod, fit_head
from farfield.methods.pooled import Pooled
from farfield.methods.self_training import SelfTraining
from farfield.methods.source_only import SourceOnly
from farfield.shallow.regression import fit_regression, one_hot
from farfield.shallow.shift import TARGET_WEIGHT, C

TOLD, BASELINE, OURS = "0, known shares", "logistic regression on all views", "**`auto`**"
ALONE = "one class"
COLUMNS, DRAWS = ["0", "3", "10", "skewed", "skewed, 3", ALONE, TOLD], 3
Scorer = Callable[[TrainingSet], np.ndarray]  # the target's scores


def by(method: FewShotMethod) -> Scorer:
    return lambda data: fit_head(method, data).scores(data.samples, data.rows[data.is_target])


def names_alone(data: TrainingSet) -> np.ndarray:
    return data.prelearned()[0].scores(data.samples, data.rows[data.is_target])


def _coordinates(data: TrainingSet) -> np.ndarray:
    return data.once(view_space, label_free=True).coordinates(data.rows)


def regression_on_views(data: TrainingSet) -> np.ndarray:
    points, known = data.once(_coordinates, label_free=True), data.labels >= 0
    weights = np.where(data.is_target[known], TARGET_WEIGHT, 1)[:, None]
    fitted = fit_regression(
        points[known], weights * one_hot(data.labels[known], len(data.classes)), C
    )
    return points[data.is_target] @ fitted.weight.T + fitted.bias


ROWS = {
    "`source_only`": by(SourceOnly()),
    "`pooled`": by(Pooled()),
    "`self_training`": by(SelfTraining()),
    "the names alone": names_alone,
    BASELINE: regression_on_views,
    OURS: by(ViewRegression()),
}
FAST = {"`auto`, `--backbone fast`": by(ViewRegression())}


def cells(
    data: Embedded, rows: dict[str, Scorer], fast: bool = False
) -> Iterator[tuple[str, str, float]]:
    """Row, column and score of each run. Skewed targets get plain accuracy, others balanced."""

    def scored(learner: Learner, truth: np.ndarray, column: str, given: Any) -> Iterator[tuple]:
        training, rest = (
            learner.training_set(labels_of(truth, given)),
            np.delete(np.arange(len(truth)), given),
        )
        if column == TOLD:
            training.shares = np.array([(truth == name).mean() for name in training.classes])
        for row, scorer in rows.items():
            said = np.array(training.classes)[scorer(training).argmax(1)][rest]
            plain = 100 * (said == truth[rest]).mean()
            yield row, column, plain if "skewed" in column else balanced(said, truth[rest])

    for source, whole in data.pairs():
        classes, skews = len(set(data.truth)), skewed_targets(data.truth[whole])
        for prefix, target in [("", whole), *(("skewed, ", whole[places]) for places in skews)]:
            run = partial(scored, data.learner(source, target, fast=fast), data.truth[target])
            yield from run(prefix.rstrip(", ") or "0", np.zeros(0, int))
            yield from () if prefix else run(TOLD, np.zeros(0, int))
            for each, draw in product((3, 10), range(1 if prefix else DRAWS)):
                order = random_stream("labels", draw).permutation(len(target))
                yield from run(f"{prefix}{each}", order[: min(each * classes, len(target) // 2)])
        for name in np.unique(data.truth[whole]):
            target = whole[data.truth[whole] == name]
            learner = data.learner(source, target, fast=fast)
            yield from scored(learner, data.truth[target], ALONE, np.zeros(0, int))


def _table(records: list[tuple]) -> pd.DataFrame:
    return pd.DataFrame(records, columns=["set", "row", "column", "value"])


def shifts(folder: Path) -> None:
    records = []
    for name in SHIFTS:
        data = Embedded.of(folder, name)
        runs = *cells(data, ROWS), *cells(data, FAST, fast=True)
        records += [(name, *run) for run in runs]
    means = _table(records).pivot_table("value", ["row", "set"], "column", sort=False)[COLUMNS]
    print(markdown(means.groupby("row", sort=False).mean().rename_axis("Mean of the five sets")))
    each = means[["0", "3"]].stack().unstack("set").swaplevel()[list(SHIFTS)]
    shown = list(product(("0", "3"), (BASELINE, OURS)))
    print(markdown(each.loc[shown].rename_axis(["Labels", "Method"])))


def photographs(folder: Path) -> None:
    """Plain accuracy, over all ordered pairs."""
    records, rows = [], ROWS | FAST
    for name in ("office31", "pacs"):
        data = Embedded.of(folder, name)
        for (source, target), fast in product(data.pairs(every=True), (False, True)):
            learner, truth = data.learner(source, target, fast=fast), data.truth[target]
            for each in (0, 3):
                order = random_stream("labels", 0).permutation(len(target))
                given, rest = np.split(order, [each * len(set(truth))])
                training = learner.training_set(labels_of(truth, given))
                for row in FAST if fast else ROWS:
                    said = np.array(training.classes)[rows[row](training).argmax(1)]
                    records.append(
                        (name, row, f"{name}, {each}", 100 * (said == truth)[rest].mean())
                    )
    print(
        markdown(
            _table(records).pivot_table("value", "row", "column", sort=False).rename_axis("Method")
        )
    )


if __name__ == "__main__":
    keep_freed_memory()
    {"shifts": shifts, "photographs": photographs}[sys.argv[2]](Path(sys.argv[1]))
