"""`farfield.adapt` on features."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

import farfield
from tests.support import SEEDS, shifted_clusters

SOURCE, TARGET, TRUTH = shifted_clusters()


def accuracy(result, truth=TRUTH):
    return (result.predictions["class"] == truth).mean()


def test_the_predictions_have_the_promised_columns_and_say_what_is_unknown():
    result = farfield.adapt(SOURCE, TARGET)
    table = result.predictions
    assert list(table) == [
        "row",
        "path",
        "class",
        "score",
        "unfamiliar",
        *(f"score_{c}" for c in "abcd"),
    ]
    assert table["row"].tolist() == list(range(len(TARGET)))
    assert np.allclose(table.filter(like="score_").sum(axis=1), 1)
    assert result.accuracy is None and not result.calibrated
    assert "Accuracy is unknown" in repr(result) and "not calibrated" in repr(result)


@pytest.mark.parametrize("method", ["auto", "self_training", "centring", "coral", "linear_ot"])
def test_adaptation_beats_the_source_alone(method):
    plain = accuracy(farfield.adapt(SOURCE, TARGET, method="source_only"))
    assert accuracy(farfield.adapt(SOURCE, TARGET, method=method)) > plain + 0.05


def test_a_long_tail_is_estimated_and_not_evened_out():
    source, target, truth = shifted_clusters(sizes=(200, 60, 20, 10), shift=0.5)
    result = farfield.adapt(source, target)
    assert np.allclose(
        list(result.class_shares.values()), np.array([200, 60, 20, 10]) / 290, atol=0.04
    )
    # No target may lose more than three points against not adapting.
    plain = farfield.adapt(source, target, method="source_only")
    assert accuracy(result, truth) >= accuracy(plain, truth) - 0.03


@settings(max_examples=10)
@given(SEEDS, st.lists(st.integers(0, 30), min_size=4, max_size=4).filter(any), st.integers(0, 40))
def test_any_target_and_any_labels_give_a_model(seed, sizes, count):
    source, target, truth = shifted_clusters(seed, sizes)
    labels = {
        row: truth[row] for row in np.random.default_rng(seed).permutation(len(truth))[:count]
    }
    result = farfield.adapt(source, target, labels)
    assert np.isfinite(result.predictions.iloc[:, 3:]).all(axis=None)
    asked = result.to_label(10, check=5)
    assert asked["row"].is_unique and not set(asked["row"]) & set(labels)
    assert len(asked) == min(15, len(truth) - len(labels))


def test_every_training_label_moves_the_model_and_no_check_label_does():
    table = pd.DataFrame({"row": range(0, 240, 20), "class": TRUTH[::20], "purpose": "train"})
    scores = farfield.adapt(SOURCE, TARGET, table).predictions
    for row in table.index:
        assert not farfield.adapt(SOURCE, TARGET, table.drop(row)).predictions.equals(scores)
    checks = pd.DataFrame({"row": range(1, 240, 20), "class": "zebra", "purpose": "Check"})
    result = farfield.adapt(SOURCE, TARGET, pd.concat([table, checks]))
    assert result.predictions.equals(scores) and (result.accuracy.value, result.accuracy.count) == (
        0,
        12,
    )


def test_a_class_of_the_target_alone_is_unfamiliar_until_it_is_labeled():
    features, classes = SOURCE
    sources = [(features[classes == name], classes[classes == name]) for name in "abc"]
    unfamiliar = farfield.adapt(sources, TARGET).predictions["unfamiliar"]
    assert roc_auc_score(TRUTH == "d", unfamiliar) > 0.95
    assert (
        (unfamiliar[TRUTH == "d"] > 0.5).mean() > 0.5 > 5 * (unfamiliar[TRUTH != "d"] > 0.5).mean()
    )
    result = farfield.adapt(sources, TARGET, dict.fromkeys(np.flatnonzero(TRUTH == "d")[:3], "d"))
    assert accuracy(result) > 0.85 and "Only the target has these classes: d" in repr(result)


def test_labels_bring_the_mean_score_to_the_accuracy():
    gaps = []
    for seed in range(4):
        source, target, truth = shifted_clusters(seed, noise=0.45, sizes=(150,) * 4)
        labels = pd.DataFrame({"row": range(0, 600, 6), "class": truth[::6], "purpose": "sample"})
        result = farfield.adapt(source, target, labels)
        assert result.calibrated and result.model.temperature > 1.2
        gaps.append(result.predictions["score"].mean() - accuracy(result, truth))
    assert np.abs(gaps).mean() < 0.1


def test_the_check_sample_does_not_depend_on_the_model():
    first, second = (
        farfield.adapt(SOURCE, TARGET, method=m).to_label(8, check=30) for m in ("auto", "coral")
    )
    assert first[8:].equals(second[8:]) and set(first["purpose"][8:]) == {"check"}


def test_suggested_labels_teach_more_than_random_ones():
    gains = []
    for seed in range(4):
        source, target, truth = shifted_clusters(seed, (200, 20, 20, 20), shift=2)
        picked = farfield.adapt(source, target, method="source_only").to_label(6)["row"]
        drawn = np.random.default_rng(seed).permutation(len(truth))[:6]
        first, second = (
            accuracy(
                farfield.adapt(source, target, {row: truth[row] for row in rows}, "pooled"), truth
            )
            for rows in (picked, drawn)
        )
        gains.append(first - second)
    assert np.mean(gains) > 0.02


@pytest.mark.parametrize("method", ["auto", "subspace", "farfield", "amkl"])
def test_the_saved_model_labels_as_the_result_did(tmp_path, method):
    result = farfield.adapt(SOURCE, TARGET, {row: TRUTH[row] for row in range(0, 240, 40)}, method)
    result.save(tmp_path)
    pd.testing.assert_frame_equal(
        farfield.load(tmp_path).predict(TARGET), result.predictions.drop(columns="row")
    )


def test_a_comparison_without_labels_scores_the_code_that_users_get():
    features, classes = np.r_[SOURCE[0], TARGET], np.r_[SOURCE[1], TRUTH]
    domains = ["s"] * len(SOURCE[1]) + ["t"] * len(TRUTH)
    found = farfield.compare(features.astype("f4"), classes, domains, ["auto"], source="s", shots=0)
    assert found.scores["accuracy"].item() == pytest.approx(
        100 * accuracy(farfield.adapt(SOURCE, TARGET))
    )


def test_the_few_shot_farfield_follows_the_estimated_shares():
    source, target, truth = shifted_clusters(sizes=(300, 40, 15, 15), noise=0.3, shift=0.5)
    features, classes = np.r_[source[0], target], np.r_[source[1], truth]
    domains = ["s"] * len(source[1]) + ["t"] * len(truth)
    estimated, equal = (
        farfield.compare(
            features,
            classes,
            domains,
            ["farfield"],
            source="s",
            params={"clda": {"farfield": {"shares": shares}}},
        )
        .scores["accuracy"]
        .item()
        for shares in ("estimated", "equal")
    )
    assert estimated > equal + 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((SOURCE, TARGET[:, :3]), "16 features, but the target 3"),
        ((SOURCE, TARGET * np.nan), "row 0 has a feature that is not"),
        ((SOURCE[0], TARGET), "has no classes"),
        (((SOURCE[0], ["a"] * 3), TARGET), "need as many classes"),
        ((SOURCE, TARGET, {999: "a"}), "a row from 0 to 239"),
        ((SOURCE, TARGET, None, "corral"), "did you mean 'coral'"),
        ((SOURCE, TARGET, None, "clda"), "needs some target samples with labels"),
        ((SOURCE, TARGET, {0: "a"}, "finetune"), "needs images"),
    ],
)
def test_bad_input_names_the_cause(arguments, message):
    with pytest.raises(farfield.FarfieldError, match=message):
        farfield.adapt(*arguments)
