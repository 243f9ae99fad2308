"""`farfield adapt` with no source: from the class names alone, and from a teacher.

python -m benchmarks.starts DATA
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

import farfield
from benchmarks.embedded import SHIFTS, Embedded, balanced, labels_of, skewed_targets
from benchmarks.markdown import markdown
from benchmarks.shifts import by, names_alone
from farfield.core.linear import unit_length
from farfield.core.parallel import keep_freed_memory
from farfield.core.seeding import random_stream
from farfield.features.featurizer import MAIN
from farfield.methods.auto import ViewRegression

TEACHER, NOTHING = "timm/resnet50.a1_in1k", np.zeros(0, int)
Figures = Iterator[tuple[str, str, float]]


def targets(truth: np.ndarray, whole: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    yield "even", whole
    yield from (("skewed", whole[places]) for places in skewed_targets(truth[whole]))


def score(kind: str, said: np.ndarray, truth: np.ndarray) -> float:
    return balanced(said, truth) if kind == "even" else 100 * float((said == truth).mean())


def from_names(data: Embedded, method: ViewRegression) -> Figures:
    classes = np.unique(data.truth)
    for _, domain in data.table.groupby("domain"):
        for kind, target in targets(data.truth, domain.index.to_numpy()):
            learner, truth = (
                data.learner(NOTHING, target, opening={"classes": classes}),
                data.truth[target],
            )
            training = learner.training_set({})
            for row, scorer in (
                ("SigLIP's zero-shot answer", names_alone),
                ("`--classes`", by(method)),
            ):
                yield (
                    kind,
                    row,
                    score(kind, np.array(training.classes)[scorer(training).argmax(1)], truth),
                )
            given, rest = np.split(
                random_stream("labels", 0).permutation(len(target)), [3 * len(classes)]
            )
            said = np.array(training.classes)[
                by(method)(learner.training_set(labels_of(truth, given))).argmax(1)
            ]
            yield kind, "`--classes`, 3 labels a class", score(kind, said[rest], truth[rest])


def shot_clusters(features: np.ndarray, beliefs: np.ndarray) -> np.ndarray:
    """SHOT's pseudo-labels: the nearest class mean by cosine, of soft and then of hard members."""
    points = unit_length(features)
    for _ in range(2):
        beliefs = np.eye(beliefs.shape[1])[(points @ unit_length(beliefs.T @ points).T).argmax(1)]
    return beliefs.argmax(1)


def from_teacher(data: Embedded, method: ViewRegression) -> Figures:
    features = unit_length(farfield.embed(list(data.table["file"]), TEACHER))
    for source, whole in data.pairs():
        probe = LogisticRegression(C=30, max_iter=1000).fit(features[source], data.truth[source])
        for kind, target in targets(data.truth, whole):
            beliefs = softmax(probe.predict_log_proba(features[target]), axis=1)
            table = pd.DataFrame(beliefs, columns=probe.classes_)
            training = data.learner(NOTHING, target, opening={"teacher": table}).training_set({})
            answers = {
                "the teacher": beliefs.argmax(1),
                "SHOT's clustering, on its features": shot_clusters(features[target], beliefs),
                "SHOT's clustering, on DINOv2's": shot_clusters(data.views[MAIN][target], beliefs),
                "`--teacher`": by(method)(training).argmax(1),
            }
            for row, said in answers.items():
                yield kind, row, score(kind, probe.classes_[said], data.truth[target])


def summary(records: list[tuple], left_out: list[str]) -> pd.DataFrame:
    """The means over the sets that are not left out, and the two cases in which ours does worst."""
    table = pd.DataFrame(records, columns=["set", "target", "Method", "value"])
    means = table.pivot_table("value", ["target", "Method"], "set", sort=False)
    even, skewed = means.loc["even"], means.loc["skewed"]
    columns = {
        "Mean": even.drop(columns=left_out).mean(axis=1),
        "Mean, skewed": skewed.drop(columns=left_out).mean(axis=1),
        "steel": even["steel"],
        "leaves, skewed": skewed["leaves"],
    }
    return pd.DataFrame(columns)


def main(folder: str) -> None:
    starts = {from_names: ("leaves", "waste", "textures", "pacs", "steel"), from_teacher: SHIFTS}
    tables = []
    for start, names in starts.items():
        sets = {name: Embedded.of(Path(folder), name) for name in names}
        records = [(n, *figure) for n in names for figure in start(sets[n], ViewRegression())]
        # Steel's class names mean nothing to SigLIP.
        tables.append(summary(records, ["steel"] if start is from_names else []))
    print(markdown(pd.concat(tables)))


if __name__ == "__main__":
    keep_freed_memory()
    main(*sys.argv[1:])
