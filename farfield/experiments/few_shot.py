"""The few-shot protocol: fit each method on what a split shows it, and score it on the rest."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from farfield.core.errors import FarfieldError
from farfield.core.metrics import class_precisions
from farfield.core.tables import stack_tables
from farfield.datasets.roles import Split
from farfield.datasets.training_set import Head, Representation, TrainingSet
from farfield.features.joined import JoinedHead, ViewedImages, join_views
from farfield.methods.bases.few_shot import FewShotMethod, fit_head, input_kind
from farfield.models.heads import standalone
from farfield.trust.calibration import held_out_logits


@dataclass
class Outcome:
    """One method on one split. `tables["scores"]` has one row."""

    head: Head
    values: np.ndarray  # (test samples, classes)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)


def fit_and_score(
    methods: Sequence[FewShotMethod],
    samples: Representation,
    split: Split,
    keys: dict[str, Any],
    name: str = "",
    kernel_source_shots: int | None = None,
) -> dict[str, Outcome]:
    """Run the methods on one split. Its `keys`, among them the `seed`, head each table's rows.

    Methods on distances get at most `kernel_source_shots` source samples a class. Of several views,
    a method that reads one vector gets their join.
    """
    seed = keys.get("seed", 0)
    as_given = whole = thinned = TrainingSet.of(samples, split, seed, name)
    join = None
    if isinstance(samples, ViewedImages) and not all(method.reads_views for method in methods):
        joined, join = join_views(samples, whole.rows, whole.is_target)
        whole = thinned = TrainingSet.of(joined, split, seed, name)
    if kernel_source_shots:
        thinned = TrainingSet.of(
            whole.samples, split.with_fewer("source", kernel_source_shots, seed), seed, name
        )
    outcomes = {}
    for method in methods:
        kind = input_kind(method, samples)
        data = thinned if kind == "distances" else as_given if method.reads_views else whole
        if method.needs_target_labels and split.part("labeled").empty:
            raise FarfieldError(f"{method.name} needs target labels, and `shots` is 0")
        data.tables = {}
        outcome = outcomes[method.name] = _score(
            method.name, fit_head(method, data), data.samples, split
        )
        if join and data is not as_given:
            outcome.head = JoinedHead(join, standalone(outcome.head, data.samples))
        outcome.tables["scores"].insert(0, "backbone", samples.label(kind))
        outcome.tables |= data.tables
        for table in outcome.tables.values():
            for key, value in reversed((keys | {"method": method.name}).items()):
                table.insert(0, key, value)
    return outcomes


def _score(name: str, head: Head, samples: Representation, split: Split) -> Outcome:
    test, validation = split.labeled("test"), split.labeled("validation")
    values = head.scores(samples, test.rows)
    if values.shape != (len(test), len(split.classes)) or not np.isfinite(values).all():
        raise FarfieldError(f"{name} does not give one finite score for each sample and class")
    right, precisions = values.argmax(1) == test.labels, class_precisions(test.labels, values)
    recalls = 100 * pd.Series(right).groupby(test.labels).mean().reindex(range(len(split.classes)))
    scores = {
        "accuracy": 100 * right.mean(),
        "balanced_accuracy": recalls.mean(),
        "map": np.nanmean(precisions),
        "largest_class": 100 * np.bincount(test.labels).max() / len(test),
        "shots": len(split.part("labeled")) / len(split.classes),
    }
    if len(validation):
        predicted = head.scores(samples, validation.rows).argmax(1)
        scores["validation_accuracy"] = 100 * (predicted == validation.labels).mean()
    events = pd.DataFrame({"event": split.classes, "ap": precisions, "recall": recalls.to_numpy()})
    return Outcome(head, values, {"scores": pd.DataFrame([scores]), "precisions": events})


def cross_validated_map(method: FewShotMethod, data: TrainingSet) -> float:
    """The MAP of the target's labeled samples, each scored by a model fitted without its label."""
    places, values = held_out_logits(method, data, data.rows)
    if not len(places):
        return np.nan
    return float(np.nanmean(class_precisions(data.labels[places], values)))


def gather_tables(parts: Iterable[dict[str, pd.DataFrame]]) -> dict[str, pd.DataFrame]:
    """Join the tables of the same name."""
    parts = list(parts)
    names = dict.fromkeys(name for part in parts for name in part)
    return {name: stack_tables(part[name] for part in parts if name in part) for name in names}
