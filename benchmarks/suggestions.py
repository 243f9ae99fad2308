"""Suggested labels against as many random ones, scored on the same held-out images.

python -m benchmarks.suggestions DATA
"""

import sys
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.embedded import SHIFTS, Embedded, labels_of
from benchmarks.markdown import markdown
from farfield.adaptation.learner import Learner
from farfield.core.parallel import keep_freed_memory
from farfield.core.seeding import random_stream
from farfield.features.featurizer import MAIN
from farfield.features.representations import Features
from farfield.methods.bases.few_shot import fit_head

SPLITS, RANDOM_DRAWS, THINNING = 12, 4, 8
ROUNDS = 3, 6, 10  # labels a class after each round
FIELDS = ["set", "target", "labels", "random", "suggested"]


def with_rare_classes(rows: np.ndarray, truth: np.ndarray, turn: int) -> np.ndarray:
    """Half of the classes, which take turns, keep an eighth of their rows and at least three."""
    classes = np.unique(truth)
    for name in np.roll(classes, turn)[: len(classes) // 2]:
        own = rows[truth[rows] == name]
        rows = rows[~np.isin(rows, own[max(3, len(own) // THINNING) :])]
    return rows


def suggested_rows(learner: Learner, truth: np.ndarray) -> dict[str, np.ndarray]:
    first, asked = learner.fit({}), [np.zeros(0, int)]
    classes = len(first.model.classes)
    for each in ROUNDS:
        result = learner.fit(labels_of(truth, asked[-1])) if len(asked[-1]) else first
        asked.append(np.r_[asked[-1], result.to_label(each * classes - len(asked[-1]))["row"]])
    return {"3": asked[1], "10": asked[-1]}


def compared(
    data: Embedded, source: np.ndarray, target: np.ndarray, held_out: np.ndarray, seed: int
) -> Iterator[tuple[str, float, float]]:
    """The number of labels, and the balanced accuracy with random and with suggested labels."""
    learner, truth = data.learner(source, target), data.truth[target]
    everything, answers = Features(data.views[MAIN], all_views=data.views), data.truth[held_out]

    def scored(rows: np.ndarray) -> float:
        training = learner.training_set(labels_of(truth, rows))
        said = fit_head(learner.method, training).scores(everything, held_out).argmax(1)
        recalls = (
            100 * pd.Series(np.array(training.classes)[said] == answers).groupby(answers).mean()
        )
        return recalls.mean()

    orders = [random_stream("labels", seed, n).permutation(len(truth)) for n in range(RANDOM_DRAWS)]
    asked = suggested_rows(learner, truth)
    random = {
        size: np.mean([scored(order[:size]) for order in orders])
        for size in set(map(len, asked.values()))
    }
    for labels, rows in asked.items():
        yield labels, float(random[len(rows)]), scored(rows)


def runs(name: str, data: Embedded) -> Iterator[tuple]:
    for (pair, (source, whole)), split in product(enumerate(data.pairs()), range(SPLITS)):
        order = random_stream("held out", name, pair, split).permutation(whole)
        held_out, rest = np.split(order, [len(whole) // 3])
        targets = {"whole": rest, "rare": with_rare_classes(rest, data.truth, split)}
        for kind, target in targets.items():
            for run in compared(data, source, np.sort(target), held_out, pair * SPLITS + split):
                yield name, kind, *run


def table(records: list[tuple]) -> pd.DataFrame:
    """Each set counts the same. The standard error is that of the paired differences."""
    found = pd.DataFrame(records, columns=FIELDS).eval("gain = suggested - random")
    found["column"] = found["target"] + ", " + found["labels"]

    def by_set(value: str, how: str = "mean") -> pd.DataFrame:
        return found.pivot_table(value, "set", "column", aggfunc=how, sort=False)

    errors = by_set("gain", "sem")
    rows = {
        "random labels": by_set("random").mean(),
        "suggested labels": by_set("suggested").mean(),
        "**gain**": by_set("gain").mean(),
        "its standard error": errors.pow(2).sum() ** 0.5 / len(errors),
        "gain on elpv": by_set("gain").loc["elpv"],  # the set on which suggestions do worst
    }
    return pd.DataFrame(rows).T.rename_axis("Balanced accuracy")


if __name__ == "__main__":
    keep_freed_memory()
    sets = ((name, Embedded.of(Path(sys.argv[1]), name)) for name in SHIFTS)
    print(markdown(table([run for name, data in sets for run in runs(name, data)])))
