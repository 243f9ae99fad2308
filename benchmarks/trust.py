"""Whether what `farfield adapt` says of its models is true, by simulation on real images.

python -m benchmarks.trust DATA TABLE    # TABLE is stated_figures or drift
"""

import sys
from collections.abc import Iterator
from dataclasses import replace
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
from farfield.adaptation.draw import Draw
from farfield.adaptation.learner import Learner
from farfield.adaptation.result import Adaptation
from farfield.core.parallel import keep_freed_memory
from farfield.core.seeding import random_stream
from farfield.datasets.training_set import Views
from farfield.features.featurizer import MAIN
from farfield.labels.label import SAMPLE, Label
from farfield.models.features import FeatureModel
from farfield.networks.devices import choose_device
from farfield.trust.drift import Reference
from farfield.trust.thresholds import Goals, labels_needed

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


def drawn(learner: Learner, seed: int) -> np.ndarray:
    """The target's rows in the order in which the learner draws them with this seed."""
    learner.seed = seed
    return Draw.of(learner.domains, np.arange(len(learner.domains.target)), {}, seed).order


def holds(result: Adaptation, right: np.ndarray) -> float:
    assert result.accuracy is not None
    return 100 * (result.accuracy.low <= right.mean() <= result.accuracy.high)


def with_goals(result: Adaptation, goals: Goals) -> FeatureModel:
    """The model that these goals would have given, without another fit."""
    model, held = result.assessment.fitted.model, result.assessment.fitted.held_out
    return replace(model, thresholds=model.task.thresholds(held, model.classes, goals).thresholds)


def stated(data: Embedded) -> Figures:
    """A third of each target is kept from the model, as its fresh images."""
    pairs, unmarked = list(data.pairs()), []
    for split in range(SPLITS):
        source, whole = pairs[split % len(pairs)]
        shuffled = random_stream("fresh", split).permutation(whole)
        fresh, target = map(np.sort, np.split(shuffled, [len(whole) // 3]))
        learner, truth = data.learner(source, target), data.truth[target]
        for draw in range(DRAWS // SPLITS):
            rows = drawn(learner, draw)[:LABELS]
            result = learner.fit(labels_of(truth, rows, SAMPLE))
            unlabeled = np.r_[fresh, np.delete(target, rows)]
            yield from measured(data, result, unlabeled, len(fresh))
            yield from recalls(data, result, fresh)
            answers = with_goals(result, Goals({}, 0.95)).answers(data.views, fresh)
            unmarked.append((answers["class"] == data.truth[fresh])[~answers["review"]])
            yield "95% accuracy asked: marked for review", 100 * answers["review"].mean()
            if draw % 2 == 0:  # This user deletes the rows that the model gets wrong.
                kept = np.setdiff1d(rows, result.mistakes["row"])
                result = learner.fit(labels_of(truth, kept, SAMPLE))
                said = result.assessment.fitted.model.answers(data.views, unlabeled)[
                    "class"
                ].to_numpy()
                yield (
                    "it holds if hard images are skipped",
                    holds(result, said == data.truth[unlabeled]),
                )
    yield "95% accuracy asked: right among the unmarked", 100 * pd.concat(unmarked).mean()


def measured(data: Embedded, result: Adaptation, unlabeled: np.ndarray, fresh: int) -> Figures:
    """The first `fresh` of the `unlabeled` rows are those that the model has not seen."""
    answers, found = result.assessment.fitted.model.answers(data.views, unlabeled), result.accuracy
    assert found is not None
    said, truth = answers["class"].to_numpy(), data.truth[unlabeled]
    yield "the 95% interval holds the accuracy", holds(result, said == truth)
    yield "its width", 100 * (found.high - found.low)
    for name in result.model.classes:
        for share, hits in (
            (result.assessment.missed(name), truth[said != name] == name),
            (result.assessment.false_alarms(name), said[truth != name] == name),
        ):
            if share and len(hits):
                inside = share.low - 1e-9 <= hits.mean() <= share.high
                yield "the intervals of misses and false alarms hold", 100 * inside
    gap = 100 * (answers["score"][:fresh].mean() - (said == truth)[:fresh].mean())
    yield "mean score minus accuracy", gap
    yield "known images flagged as unfamiliar", 100 * (answers["unfamiliar"][:fresh] > 0.5).mean()


def recalls(data: Embedded, result: Adaptation, fresh: np.ndarray) -> Figures:
    """Each class that has enough labels."""
    counts, truth = result.assessment.counted["class"].value_counts(), data.truth[fresh]
    names = sorted(counts.index[counts >= labels_needed(0.9)])
    table = result.assessment.fitted.model.answers(data.views, fresh)
    scores = table[[f"score_{name}" for name in result.model.classes]].to_numpy()
    for name in names:
        chosen = with_goals(result, Goals({name: 0.9})).chosen(scores)
        given = chosen == result.model.classes.index(name)
        yield "90% recall asked: found", 100 * given[truth == name].mean()
        yield "90% recall asked: false alarms", 100 * given[truth != name].mean()


def grown(data: Embedded) -> Figures:
    """The fifth of the target that the model is least sure of comes after the random labels."""
    source, target = next(data.pairs())
    learner, truth = data.learner(source, target), data.truth[target]
    scores = learner.fit({}).predictions["score"]
    learner.domains.arrivals = arrivals = 1 * (scores.rank(pct=True) <= 0.2).to_numpy()
    for draw in range(DRAWS // 4):
        order = drawn(learner, draw)
        rows = order[arrivals[order] == 0][:LABELS]
        result = learner.fit(labels_of(truth, rows, SAMPLE))
        right = (result.predictions["class"] == truth).drop(rows).to_numpy()
        yield "it holds after the target grew", holds(result, right)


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
            "logistic regression on as many labels",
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


def main(folder: str, table: str) -> None:
    parts = {"stated_figures": [stated, grown, rounds], "drift": [drifts]}[table]
    sets = ((name, Embedded.of(Path(folder), name)) for name in SHIFTS)
    records = [(name, *figure) for name, data in sets for part in parts for figure in part(data)]
    found = pd.DataFrame(records, columns=["set", "Figure", "value"])
    means = found.pivot_table("value", "Figure", "set", sort=False)
    means["Mean"] = means.mean(axis=1)
    print(markdown(means[["Mean"]] if table == "drift" else means))


if __name__ == "__main__":
    keep_freed_memory()
    torch.set_grad_enabled(False)
    main(*sys.argv[1:])
