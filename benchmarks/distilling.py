"""The small model against the default, on a third of each target that neither has seen.

python -m benchmarks.distilling DATA
"""

import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import farfield
from benchmarks.embedded import SHIFTS, Embedded, balanced, labels_of
from benchmarks.markdown import markdown
from farfield.adaptation.distilling import SMALL_BACKBONE, distill
from farfield.adaptation.result import Adaptation
from farfield.core.parallel import keep_freed_memory
from farfield.core.seeding import random_stream
from farfield.datasets.preprocessor import Preprocessor
from farfield.labels.label import SAMPLE
from farfield.models.features import FeatureModel
from farfield.networks.backbones import fetch_pretrained
from farfield.networks.imitation import Imitation, Lessons, schedule_for
from farfield.networks.training import Runtime, train

LABELS = 10  # for each class, on average
SOURCES = {"leaves": "lab"}  # Otherwise the first pair of domains is taken.


def on_labels_alone(data: Embedded, source: np.ndarray, labeled: np.ndarray) -> FeatureModel:
    """The same network and loop, with no scores or features from a teacher."""
    rows = np.r_[source, labeled]
    classes, labels = np.unique(data.truth[rows], return_inverse=True)
    encoder = fetch_pretrained(SMALL_BACKBONE)
    size = encoder.architecture.image_size
    pixels = np.stack([Preprocessor().read(file, size) for file in data.table["file"][rows]])
    is_target = np.arange(len(rows)) >= len(source)
    lessons = Lessons(pixels, np.eye(len(classes))[labels], np.zeros((len(rows), 0)), is_target)
    schedule = schedule_for(lessons).but(feature_weight=0)
    train(task := Imitation(encoder, lessons, schedule, 0, Runtime()), schedule, "labels alone")
    return FeatureModel.of_network(task.network, classes.tolist(), {})


class Trial(NamedTuple):
    """One pair of domains, as rows of the data, and the default model's result on it."""

    source: np.ndarray
    target: np.ndarray
    labeled: np.ndarray
    test: np.ndarray
    result: Adaptation

    @classmethod
    def of(cls, data: Embedded, name: str) -> "Trial":
        domains = data.table["domain"]
        source, whole = next(
            pair for pair in data.pairs() if SOURCES.get(name) in (None, domains[pair[0][0]])
        )
        test, target = np.split(random_stream("third", name).permutation(whole), [len(whole) // 3])
        given = np.arange(LABELS * len(set(data.truth)))
        learner = data.learner(source, target, files=True)
        result = learner.fit(labels_of(data.truth[target], given, SAMPLE))
        return cls(source, target, target[given], test, result)


def measured(data: Embedded, name: str) -> tuple[dict[str, object], FeatureModel]:
    domains, (source, target, labeled, test, result) = data.table["domain"], Trial.of(data, name)
    start = time.process_time()
    small = distill(result.assessment, result.config).model
    seconds = time.process_time() - start

    files, truth = list(data.table["file"][test]), data.truth[test]
    large = result.assessment.fitted.model.answers(data.views, test)["class"].to_numpy()
    said = small.predict(files)
    alone = on_labels_alone(data, source, labeled).predict(files)["class"].to_numpy()
    return {
        "Set": f"{name}, {domains[source[0]]} → {domains[target[0]]}",
        "Images": len(source) + len(target),
        "Scored": len(test),
        "Default": balanced(large, truth),
        "Small": balanced(said["class"].to_numpy(), truth),
        "Labels alone": balanced(alone, truth),
        "Agreement": 100 * (said["class"] == large).mean(),
        "Mean score − accuracy": 100 * (said["score"].mean() - (said["class"] == truth).mean()),
        "Unfamiliar": 100 * (said["unfamiliar"] > 0.5).mean(),
        "Drift": "yes" if farfield.drift(small, files).drifted else "no",
        "CPU-seconds": round(seconds),
    }, small


def table(rows: list[dict[str, object]]) -> str:
    found = pd.DataFrame(rows).set_index("Set")
    means = found.select_dtypes(float).mean().rename("Mean").to_frame().T
    return markdown(pd.concat([found.astype(object), means]).rename_axis("Set"))


if __name__ == "__main__":
    keep_freed_memory()
    print(table([measured(Embedded.of(Path(sys.argv[1]), name), name)[0] for name in SHIFTS]))
