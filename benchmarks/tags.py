"""Tags with no source, and the time of a refit.

python -m benchmarks.tags DATA/ precision
python -m benchmarks.tags DATA/ refit
"""

import sys
import time
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, f1_score

from benchmarks.embedded import default_featurizer
from benchmarks.markdown import markdown
from farfield.adaptation.config import AdaptConfig
from farfield.adaptation.fitting import ON_FEATURES
from farfield.adaptation.learner import Described, Learner
from farfield.core.files import user_cache
from farfield.core.linear import unit_length
from farfield.core.seeding import random_stream
from farfield.datasets.tags import join_tags, split_tags, tag_matrix
from farfield.datasets.training_set import Views
from farfield.datasets.unpacked import unpacked
from farfield.features.featurizer import MAIN
from farfield.features.images import SECOND
from farfield.features.representations import Features
from farfield.labels.label import SAMPLE, Label
from farfield.networks.devices import CPU, choose_device
from farfield.networks.training import Runtime
from farfield.shallow.views import REGIONS

SETS, COUNTS, DRAWS = ("uc_merced", "safety_gear"), (0, 30, 100), 3


@dataclass
class Tagged:
    tags: list[str]
    truth: np.ndarray  # bool (images, tags)
    views: Views

    @classmethod
    def of(cls, data: Path, name: str, views: Views | None = None) -> "Tagged":
        root = next(unpacked(data / "tags.zip", "images", user_cache() / "archives").rglob(name))
        with zipfile.ZipFile(data / "tags.zip") as archive:
            table = pd.read_csv(archive.open(f"tags/{name}/images.csv"), keep_default_na=False)
        tags = split_tags(join_tags(table["tags"].str.split(";").explode()))
        featurizer, files = replace(default_featurizer(), regions=True), list(root / table["path"])
        views = views or featurizer.views(files, choose_device("auto"))[0]
        return cls(tags, tag_matrix(table["tags"], tags), views)

    def learner(self, regions: bool = True) -> Learner:
        """What `farfield adapt --tags --classes` makes of these images."""
        featurizer, main = replace(default_featurizer(), regions=regions), self.views[MAIN]
        learner = Learner(AdaptConfig(None, main, classes=self.tags, tags=True, device="cpu"))
        samples = Features(main, True, ON_FEATURES, Runtime(CPU), self.views, featurizer.weights)
        learner.described = Described(featurizer, samples, np.arange(len(main)))
        return learner

    def labels(self, rows: np.ndarray) -> dict[int, Label]:
        names = np.array(self.tags)
        return {int(row): Label(join_tags(names[self.truth[row]]), SAMPLE) for row in rows}


def _logistic(features: np.ndarray, truth: np.ndarray, rows: np.ndarray) -> np.ndarray:
    points = unit_length(features)
    return np.transpose([
        LogisticRegression(C=10).fit(points[rows], own).predict_proba(points)[:, 1]
        if own.any() and not own.all()
        else np.full(len(points), own.mean())
        for own in truth[rows].T
    ])  # fmt: skip


def _figures(data: Tagged) -> Iterator[tuple[str, int, float]]:
    learners = {"**`--tags`**": data.learner(), "without the regions": data.learner(False)}
    samples, everything = learners["**`--tags`**"].described.samples, np.arange(len(data.truth))
    by_name = default_featurizer().name_classifier(data.tags)
    assert by_name is not None
    for count, draw in [(0, 0), *((count, draw) for count in COUNTS[1:] for draw in range(DRAWS))]:
        rows, rest = np.split(random_stream("tags", draw).permutation(everything), [count])
        scores = {
            "chance": 0.0 * data.truth,
            "SigLIP 2's names": by_name.scores(samples, everything),
        }
        if count:
            scores["a logistic regression a tag"] = _logistic(data.views[MAIN], data.truth, rows)
        tables = {name: each.fit(data.labels(rows)).predictions for name, each in learners.items()}
        scores |= {
            n: t[[f"score_{tag}" for tag in data.tags]].to_numpy() for n, t in tables.items()
        }
        for name, values in scores.items():
            yield name, count, average_precision_score(data.truth[rest], values[rest])
        given = tag_matrix(tables["**`--tags`**"]["tags"], data.tags)[rest]
        yield "mean F1 of its answers", count, f1_score(data.truth[rest], given, average="macro")


def precision(sets: dict[str, Tagged]) -> pd.DataFrame:
    rows = [(name, *figure) for name, data in sets.items() for figure in _figures(data)]
    table = pd.DataFrame(rows, columns=["set", "Method", "labels", "value"])
    table = pd.concat([table, table.assign(set="Mean")])
    table["column"] = table["set"] + ", " + table["labels"].astype(str)
    wide = 100 * table.pivot_table("value", "Method", "column", sort=False)
    return wide


def refit(count: int = 10_000, classes: int = 100, labeled: int = 1000) -> pd.DataFrame:
    """Seconds of a second fit, on random views of the default sizes."""
    rng, featurizer = random_stream("refit"), replace(default_featurizer(), regions=True)
    widths = dict.fromkeys(featurizer.weights, 384) | {SECOND: 768, REGIONS: 16 * 768}
    kinds, names = rng.integers(classes, size=count), [f"thing {n}" for n in range(classes)]
    views = {
        view: rng.standard_normal((classes, width), "f4")[kinds]
        + 3 * rng.standard_normal((count, width), "f4")
        for view, width in widths.items()
    }
    truth = (kinds[:, None] == np.arange(classes)) | (rng.random((count, classes)) < 0.02)
    data, rows = Tagged(sorted(names), truth, views), np.arange(labeled)
    of_tags = data.learner()
    of_classes = Learner(AdaptConfig(None, views[MAIN], classes=names, device="cpu"))
    of_classes.described = of_tags.described
    cases = {
        "tags": (of_tags, data.labels(rows)),
        "classes": (of_classes, {int(row): Label(names[kinds[row]], SAMPLE) for row in rows}),
    }
    seconds = {}
    for name, (learner, labels) in cases.items():
        learner.fit(dict(list(labels.items())[1:]))
        start = time.process_time()
        assert learner.fit(labels).summary
        seconds[name] = time.process_time() - start
    return pd.DataFrame([seconds | {"ratio": seconds["tags"] / seconds["classes"]}])


if __name__ == "__main__":
    folder, experiment = Path(sys.argv[1]), sys.argv[2]
    if experiment == "refit":
        print(markdown(refit()))
    else:
        print(markdown(precision({name: Tagged.of(folder, name) for name in SETS})))
