"""Whether what `farfield adapt` says of its models is true, by simulation on real images.

python -m benchmarks.trust DATA TABLE    # TABLE is promises or drift
"""

import sys
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image, ImageEnhance, ImageFilter
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.embedded import SHIFTS, Embedded, default_featurizer, labels_of
from benchmarks.markdown import markdown
from farfield.core.parallel import keep_freed_memory
from farfield.core.seeding import random_stream
from farfield.datasets.training_set import Views
from farfield.features.featurizer import MAIN
from farfield.labels.label import SAMPLE, Label
from farfield.networks.devices import choose_device
from farfield.trust.drift import Reference
from farfield.trust.thresholds import Goals

DRAWS, SPLITS, LABELS, FILES, ALTERED = 100, 4, 80, 60, 80
Figures = Iterator[tuple[str, float]]
ALTERATIONS = {
    "blurred": lambda image: image.filter(ImageFilter.GaussianBlur(3)),
    "darkened": lambda image: ImageEnhance.Brightness(image).enhance(0.5),
}


def altered(data: Embedded, how: str) -> tuple[np.ndarray, Views]:
    """Some rows of the first pair's target, and the views of their altered images."""
    rows = random_stream("altered").permutation(next(data.pairs())[1])[:ALTERED]
    images = [
        ALTERATIONS[how](Image.open(file).convert("RGB")) for file in data.table["file"][rows]
    ]
    return rows, default_featurizer().views(list(map(np.asarray, images)), choose_device("auto"))[0]


def promised(data: Embedded) -> Figures:
    """A third of each target is kept from the model, as its fresh images."""
    pairs, truth = list(data.pairs()), data.truth
    for split in range(SPLITS):
        source, whole = pairs[split % len(pairs)]
        fresh, target = np.split(
            random_stream("fresh", split).permutation(whole), [len(whole) // 3]
        )
        learner = data.learner(source, np.sort(target))
        for draw in range(DRAWS // SPLITS):
            rows = random_stream("sample", split, draw).permutation(len(target))[:LABELS]
            result = learner.fit(labels_of(truth[np.sort(target)], rows, SAMPLE))
            model, held, classes = (
                result.assessment.fitted.model,
                result.assessment.fitted.held_out,
                result.model.classes,
            )
            unlabeled = np.r_[fresh, np.delete(np.sort(target), rows)]
            answers = model.answers(data.views, unlabeled)
            right, stated = answers["class"].to_numpy() == truth[unlabeled], result.accuracy
            assert stated is not None
            yield (
                "the interval holds the accuracy",
                100 * (stated.low <= right.mean() <= stated.high),
            )
            yield "its width", 100 * (stated.high - stated.low)
            answers, right = answers[: len(fresh)], right[: len(fresh)]
            yield (
                "mean score less accuracy",
                (gap := 100 * (answers["score"].mean() - right.mean())),
            )
            yield "the same, absolute", abs(gap)
            yield "known images flagged", 100 * (answers["unfamiliar"] > 0.5).mean()
            for name in (n for c, n in enumerate(classes) if (held.labels == c).sum() >= 9):
                model.thresholds = model.task.thresholds(
                    held, classes, Goals({name: 0.9})
                ).thresholds
                scores = answers[[f"score_{each}" for each in classes]].to_numpy()
                given = np.array(classes)[model.chosen(scores)] == name
                yield "recall, where 90 is asked", 100 * given[truth[fresh] == name].mean()
                yield "its false alarms", 100 * given[truth[fresh] != name].mean()
            model.thresholds = model.task.thresholds(held, classes, Goals({}, 0.95)).thresholds
            review = model.answers(data.views, fresh)["review"].to_numpy()
            yield "reviewed", 100 * review.mean()
            # If all is reviewed, no answer goes out wrong.
            rest = 100 * right[~review].mean() if not review.all() else np.nan
            yield "right among the rest, where 95 is asked", 100 if review.all() else rest
            yield "the same, in the draws that leave a rest", rest


def grown(data: Embedded) -> Figures:
    """After the random labels are drawn, the target gains blurred copies of other images."""
    (source, whole), (rows, views) = next(data.pairs()), altered(data, "blurred")
    count, old = len(data.table), np.setdiff1d(whole, rows)
    table = pd.concat([data.table, data.table.iloc[rows]], ignore_index=True)
    both = Embedded(table, {name: np.r_[data.views[name], views[name]] for name in views})
    target = np.r_[old, count + np.arange(len(rows))]
    learner, truth = both.learner(source, target), both.truth[target]
    learner.domains.arrivals = 1 * (target >= count)
    for draw in range(DRAWS):
        drawn = random_stream("sample", draw).permutation(len(old))[:LABELS]
        result = learner.fit(labels_of(truth, drawn, SAMPLE))
        stated, right = result.accuracy, (result.predictions["class"] == truth).drop(drawn).mean()
        assert stated is not None
        yield "it holds after the target grew", 100 * (stated.low <= right <= stated.high)


def rounds(data: Embedded) -> Figures:
    """Two default rounds, against logistic regression on as many random labels of the target."""
    for (source, target), seed in product(data.pairs(), range(3)):
        learner, truth, labels = (
            data.learner(source, target),
            data.truth[target],
            dict[int, Label](),
        )
        learner.seed = seed
        for _ in range(2):
            asked = learner.fit(labels).to_label(sample=30)
            labels |= {
                row: Label(truth[row], why) for row, why in asked[["row", "purpose"]].to_numpy()
            }
        right = learner.fit(labels).predictions["class"] == truth
        yield "accuracy after two rounds", 100 * right.drop(list(labels)).mean()
        given, rest = np.split(random_stream("peer", seed).permutation(target), [len(labels)])
        peer = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
        peer.fit(data.views[MAIN][given], data.truth[given])
        yield (
            "scikit-learn's, on as many labels",
            100 * peer.score(data.views[MAIN][rest], data.truth[rest]),
        )


def drifts(data: Embedded) -> Figures:
    source, target = next(data.pairs())
    changed = {how: altered(data, how) for how in ALTERATIONS}
    answers = pd.DataFrame({"row": range(FILES), "path": "", "class": "any"})

    def alarm(known: np.ndarray, views: Views, rows: np.ndarray) -> float:
        new = {name: view[rows] for name, view in views.items()}
        return (
            100 * Reference.of(data.views, known, np.ones(1)).compare(new, answers, ["any"]).drifted
        )

    for draw in range(DRAWS):
        rng = random_stream("drift", draw)
        fresh, known = np.split(rng.permutation(target), [FILES])
        yield "false alarms", alarm(known, data.views, fresh)
        yield "the other domain found", alarm(known, data.views, rng.permutation(source)[:FILES])
        for how, (rows, views) in changed.items():
            places = rng.permutation(ALTERED)[:FILES]
            yield f"{how} images found", alarm(np.setdiff1d(target, rows[places]), views, places)


def _show(records: list[tuple]) -> None:
    table = pd.DataFrame(records, columns=["set", "Figure", "value"])
    means = table.pivot_table("value", "Figure", "set", sort=False)
    print(markdown(means.assign(Mean=means.mean(axis=1))))


def main(folder: str, table: str) -> None:
    parts = {"promises": [promised, grown, rounds], "drift": [drifts]}[table]
    sets = ((name, Embedded.of(Path(folder), name)) for name in SHIFTS)
    _show([(name, *figure) for name, data in sets for part in parts for figure in part(data)])


if __name__ == "__main__":
    keep_freed_memory()
    torch.set_grad_enabled(False)
    main(*sys.argv[1:])
