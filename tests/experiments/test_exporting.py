import numpy as np
import pandas as pd
import pytest

from farfield.core.methods import find_method
from farfield.core.metrics import class_precisions
from farfield.datasets.training_set import KnownScores, TrainingSet
from farfield.experiments.exporting import first_run_scores, select
from farfield.experiments.few_shot import cross_validated_map
from farfield.features.representations import Features


@pytest.mark.parametrize(
    ("wanted", "validation", "first", "rule"),
    [
        ("auto", {"a": 70, "b": 80, "c": 80}, "b", "target validation"),
        ("auto", {"a": np.nan, "c": 10}, "c", "target validation"),
        ("auto", {}, "a", "fixed preference"),
        ("c", {"a": 70, "b": 80, "c": 60}, "c", "name"),
    ],
)
def test_validation_decides_and_preference_settles_ties(wanted, validation, first, rule):
    selection = select("clda", wanted, list("abc"), validation)
    assert (selection["method"][0], selection["rule"][0]) == (first, rule)
    assert sorted(selection["method"]) == list("abc")


def test_only_the_exported_run_validates():
    columns = {"method": list("abab"), "seed": [0, 0, 1, 1], "validation_accuracy": [1, 2, 9, 0]}
    assert first_run_scores(pd.DataFrame(columns), {"seed": 0}) == {"a": 1, "b": 2}


def test_cross_validation_scores_each_label_by_a_model_that_never_saw_it():
    truth, is_target = np.arange(30) % 3, np.arange(30) >= 12
    labels = np.where(np.arange(30) < 21, truth, -1)
    data = TrainingSet(Features(np.eye(30)), list("abc"), np.arange(30), labels, is_target)
    guesses = np.random.default_rng(0).random((30, 3))
    method = find_method("amkl", "fr")
    method.fit = lambda seen: KnownScores(guesses + 9 * (seen.labels[:, None] == range(3)))
    expected = class_precisions(truth[12:21], guesses[12:21]).mean()
    assert cross_validated_map(method, data) == pytest.approx(expected) and expected < 90
