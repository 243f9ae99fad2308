"""The default model's formulas against plain computations, and its use of single views."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import farfield
from farfield import TrainingSet
from farfield.core.linear import unit_length
from farfield.features.representations import Features
from farfield.methods.auto import ViewRegression
from farfield.methods.source_only import SourceOnly
from farfield.shallow import transfer
from farfield.shallow.clusters import Clusters
from farfield.shallow.scorer import Scorer
from farfield.shallow.shares import flatness, impurity, share_factors
from farfield.shallow.views import ViewProbe, ViewSpace
from tests.support import SEEDS, shifted_clusters


@given(SEEDS, st.sampled_from([3, 40]))
def test_the_coordinates_give_the_mean_of_the_views_centred_cosines(seed, width):
    rng, rows, weights = np.random.default_rng(seed), np.arange(20), {"a": 1, "b": 3}
    views = {name: rng.normal(1, 1, (20, width)).astype("f4") for name in weights}
    expected = 0
    for name, view in views.items():
        centred = unit_length(view) - unit_length(view).mean(0)
        expected += weights[name] / 4 * centred @ centred.T / np.square(centred).sum(1).mean()
    space = ViewSpace(views, weights, rows, rows < 8)
    points = space.coordinates(rows)
    assert np.allclose(points @ points.T, expected, atol=1e-3)
    slopes, samples = rng.normal(size=(points.shape[1], 2)), Features(views["a"], all_views=views)
    found = space.probe(slopes, np.ones(2)).scores(samples, rows)
    assert np.allclose(found, points @ slopes + 1, atol=1e-3)


@given(SEEDS, st.sampled_from([2, 12]))
def test_the_regression_is_the_mean_of_its_gaussian_process(seed, shots):
    rng = np.random.default_rng(seed)
    points, outputs = rng.normal(size=(20 + shots + 5, 4)), rng.normal(size=(20 + shots, 3))
    in_target = np.arange(len(points)) >= 20
    same = in_target[:, None] == in_target
    kernel = points @ points.T * (1 + transfer.OWN * same) + 1 + transfer.OFFSET * same
    kernel += np.diag(np.where(in_target, transfer.TARGET_NOISE, transfer.SOURCE_NOISE))
    # The target given the source, and then a common factor of 1 ± 1 on that mean.
    carried = kernel[20:, :20] @ np.linalg.inv(kernel[:20, :20])
    mean, covariance = carried @ outputs[:20], kernel[20:, 20:] - carried @ kernel[:20, 20:]
    joint = np.kron(covariance, np.eye(3)) + np.outer(mean, mean)
    seen = 3 * shots
    residuals = (outputs[20:] - mean[:shots]).ravel()
    expected = mean[shots:].ravel() + joint[seen:, :seen] @ np.linalg.solve(
        joint[:seen, :seen], residuals
    )
    # The source comes in blocks, and one of them twice at half the weight.
    blocks = [(points[:8], outputs[:8], 1), *[(points[8:20], outputs[8:20], 0.5)] * 2]
    slopes, bias = transfer.TargetPrior.of(blocks).given(points[20:-5], outputs[20:])
    assert np.allclose((points[-5:] @ slopes + bias).ravel(), expected, atol=1e-3)


@given(SEEDS)
def test_a_sum_of_scorers_is_one_map_of_the_views_with_the_same_scores(seed):
    rng, rows = np.random.default_rng(seed), np.arange(30)
    views = {name: rng.normal(size=(30, 5)).astype("f4") for name in "ab"}
    samples, space = (
        Features(views["a"], all_views=views),
        ViewSpace(views, {"a": 1}, rows, rows < 9),
    )
    probe = ViewProbe({"b": rng.normal(size=(5, 3))}, rng.normal(size=3))
    opinion = Scorer.of(probe, probe.scores(samples, rows))
    means = Clusters(space.coordinates(rows)).class_means(rng.random((30, 3)), 0.01)
    total = (means + opinion * 2).shifted(rng.normal(size=3)).mixed(opinion, 0.3).standardised()
    assert total.scores.std() == pytest.approx(1)
    assert np.allclose(total.on_views(space).scores(samples, rows), total.scores, atol=1e-3)


@given(SEEDS)
def test_the_class_means_score_as_in_a_plain_whitened_projection(seed):
    rng = np.random.default_rng(seed)
    points, weights = rng.normal(1, [1, 2, 3, 4], (40, 4)), 0.5 + rng.random((40, 3))
    weights[:, 0] /= 20
    centred, sizes = points - points.mean(0), weights.sum(0)
    covariance, means = centred.T @ centred / np.square(centred).sum(), centred.T @ weights
    slopes = np.linalg.solve(covariance + 0.01 * np.eye(4), means)
    expected = centred @ slopes / np.sqrt(np.diag(means.T @ slopes))
    expected[:, 0] *= sizes[0] / (0.3 * sizes.mean())
    expected -= expected.mean(1, keepdims=True)
    found = Clusters(points).class_means(weights, 0.01).scores
    assert np.allclose(found, expected / expected.std(), atol=1e-3)


@given(SEEDS)
def test_the_share_factors_reach_the_shares(seed):
    rng = np.random.default_rng(seed)
    beliefs, shares = rng.dirichlet([1] * 4, 50), rng.dirichlet([3] * 4)
    moved = beliefs * share_factors(beliefs, shares, 100)
    assert np.allclose((moved / moved.sum(1, keepdims=True)).mean(0), shares, atol=1e-4)


def test_flatness_tells_even_groups_from_a_normal_spread_and_from_a_dominant_group():
    rng = np.random.default_rng(0)
    assert flatness(np.eye(3)[np.arange(300) % 3])[0] == pytest.approx(1)
    found, errors = np.array([flatness(rng.normal(size=(300, 2))) for _ in range(300)]).T
    assert abs(found.mean()) < 0.03 and found.std() == pytest.approx(errors.mean(), rel=0.2)
    assert flatness(np.eye(3)[[0] * 90 + [1, 2] * 5])[0] < -2


@pytest.mark.parametrize("styles", [0, 0.4])
def test_a_target_of_one_class_is_not_split_into_even_shares(styles):
    """By chance or by their styles, some of these targets' scores are flatter than normal ones."""
    for seed in range(10):
        source, target, _ = shifted_clusters(seed, sizes=(0, 0, 0, 120), noise=0.1, shift=0)
        style = np.random.default_rng(seed).uniform(0, styles, (120, 1))
        target += style * np.eye(16)[0] + (styles - style) * np.eye(16)[1]
        assert (farfield.adapt(source, target).predictions["class"] == "d").mean() > 0.95


def test_tight_even_classes_are_found_although_a_shift_gives_them_all_one_answer():
    source, target, truth = shifted_clusters(noise=0.05, shift=3)
    assert set(farfield.adapt(source, target, method="source_only").predictions["class"]) == {"a"}
    assert (farfield.adapt(source, target).predictions["class"] == truth).mean() > 0.95


def test_impurity_is_one_for_labels_that_ignore_the_neighbours():
    rng, ring = np.random.default_rng(0), (np.arange(3000)[:, None] + [1, 2]) % 3000
    assert impurity(rng.integers(0, 3, 3000), ring) == pytest.approx(1, abs=0.05)
    assert impurity(np.arange(3000) // 1000, ring) < 0.1


def test_a_view_that_misleads_does_no_harm_on_a_skewed_target_and_a_few_labels_take_over():
    rng, rows = np.random.default_rng(0), np.arange(220)
    truth, is_target = np.r_[np.arange(120) % 3, [0] * 90, [1, 2] * 5], rows >= 120
    # The second view is the clearer one, but in the target it shows another class.
    views = {
        "features": np.eye(8)[truth] + rng.normal(0, 0.25, (220, 8)),
        "layer": np.eye(8)[(truth + is_target) % 3] + rng.normal(0, 0.1, (220, 8)),
    }
    samples = Features(views["features"], all_views=views, weights=dict.fromkeys(views, 1))

    def right(method, given=()):
        labels = np.where(is_target & ~np.isin(rows, given), -1, truth)
        data = TrainingSet(samples, list("abc"), rows, labels, is_target)
        return (method.fit(data).scores(samples, rows).argmax(1) == truth)[is_target].mean()

    assert right(ViewRegression(main_view=False)) < 0.5
    assert right(ViewRegression()) >= right(SourceOnly()) > 0.9
    assert right(ViewRegression(), [120, 121, 210, 211]) > 0.9


def test_a_prelearned_classifier_counts_as_far_as_the_labels_bear_it_out():
    (source, classes), target, truth = shifted_clusters(noise=0.6, shift=0)
    numbers, rng = (
        np.unique(np.r_[classes, truth], return_inverse=True)[1],
        np.random.default_rng(0),
    )
    rows, main = np.arange(400), np.r_[source, target].astype("f4")

    def right(told):
        views = {"features": main, "told": told.astype("f4")}
        samples = Features(main, all_views=views, weights={"features": 1})
        probe, labels = (
            ViewProbe({"told": np.eye(4)}, np.zeros(4)),
            np.where(rows < 160, numbers, -1),
        )
        data = TrainingSet(
            samples, list("abcd"), rows, labels, rows >= 160, prelearned=lambda: [probe]
        )
        return (ViewRegression().fit(data).scores(samples, rows).argmax(1) == numbers)[160:].mean()

    plain = (farfield.adapt((source, classes), target).predictions["class"] == truth).mean()
    assert right(np.eye(4)[numbers] + rng.normal(0, 0.2, (400, 4))) > plain + 0.15
    assert right(rng.normal([3, 0, 0, 0], 1, (400, 4))) > plain - 0.02
    assert right(np.eye(4)[(numbers + 1) % 4]) > plain - 0.02
