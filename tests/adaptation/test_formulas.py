import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binom, binomtest
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestNeighbors

from farfield import TrainingSet
from farfield.core.linear import unit_length
from farfield.core.methods import find_method
from farfield.features.representations import Features
from farfield.shallow.design import most_informative
from farfield.shallow.neighbours import nearest
from farfield.shallow.regression import fit_regression, one_hot, softmax
from farfield.shallow.shift import class_mix, domain_offset
from farfield.shallow.structure import spread_labels
from farfield.trust.accuracy import Accuracy
from farfield.trust.calibration import fit_temperature
from tests.support import SEEDS, shifted_clusters


def training_set(**options):
    (source, classes), target, _ = shifted_clusters(**options)
    labels = np.r_[np.unique(classes, return_inverse=True)[1], np.full(len(target), -1)]
    return TrainingSet(
        Features(np.r_[source, target]), list("abcd"), np.arange(len(labels)), labels, labels < 0
    )


@given(SEEDS)
def test_the_regression_reaches_scikit_learns_optimum(seed):
    rng, labels = np.random.default_rng(seed), np.arange(40) % 3
    inputs, weights = (
        unit_length(rng.normal(size=(40, 5)) + np.eye(5)[labels]),
        rng.uniform(0.5, 9, 40),
    )
    peer = LogisticRegression(C=30, tol=1e-9, max_iter=2000).fit(inputs, labels, weights)
    found = fit_regression(inputs, weights[:, None] * one_hot(labels, 3), 30)
    assert np.allclose(softmax(found.logits(inputs)), peer.predict_proba(inputs), atol=0.01)


@given(SEEDS)
def test_neighbours_equal_scikit_learns(seed):
    points = unit_length(np.random.default_rng(seed).normal(size=(30, 4)))
    peer = NearestNeighbors(n_neighbors=4).fit(points[9:]).kneighbors(points[:9])[1]
    assert np.array_equal(nearest(points[:9], points[9:], 4)[1], peer)


@given(SEEDS)
def test_neighbours_among_many_equal_a_full_sort(seed):
    rng = np.random.default_rng(seed)
    queries, references = rng.normal(size=(9, 3)), rng.normal(size=(rng.integers(300, 400), 3))
    references[-2] = 100 * queries[0]  # mostly beyond the last whole group
    expected = np.argsort(-queries @ references.T)[:, :4]
    assert np.array_equal(nearest(queries, references, 4)[1], expected)


@given(SEEDS)
def test_spreading_solves_its_linear_system(seed):
    rng, given_ = np.random.default_rng(seed), np.arange(25) < 3
    points, start = unit_length(rng.normal(size=(25, 4))), rng.dirichlet([1] * 3, 25)
    neighbours, edges = nearest(points, points, 5)[1][:, 1:], np.zeros((25, 25))
    edges[np.arange(25)[:, None], neighbours] = 1
    edges, weights = edges + edges.T, np.diag(np.where(given_, 20, 1) * 2.0)
    expected = np.linalg.solve(np.diag(edges.sum(1)) - edges + weights, weights @ start)
    assert np.allclose(spread_labels(start, given_, neighbours), expected, atol=0.01)


def test_other_class_shares_are_no_shift():
    data = training_set(sizes=(700, 200, 100, 0), shift=0, noise=0.05)
    assert np.allclose(class_mix(data), [0.7, 0.2, 0.1, 0], atol=0.01)
    plain = data.features[data.is_target].mean(0) - data.features[~data.is_target].mean(0)
    assert np.allclose(domain_offset(data, 0), plain, atol=1e-5)
    assert np.linalg.norm(domain_offset(data, 1)) < 0.03 < 0.5 < np.linalg.norm(plain)


def test_coral_equals_skadas_own_pipeline():
    from skada import CORAL

    data = training_set()
    peer = CORAL(LogisticRegression(C=30, tol=1e-8, max_iter=2000))
    peer.fit(data.features, data.labels.copy(), sample_domain=np.where(data.is_target, -1, 1))
    found = softmax(find_method("clda", "coral").fit(data).logits(data.features[160:]))
    assert np.allclose(found, peer.predict_proba(data.features[160:]), atol=0.01)


def test_the_temperature_that_made_the_labels_is_found():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 5, (4000, 4))
    labels = (logits / 3 + rng.gumbel(size=logits.shape)).argmax(1)
    assert fit_temperature(logits, labels) == pytest.approx(3, rel=0.06)


@pytest.mark.parametrize("count", [30, 100])
def test_the_interval_is_wilsons_and_covers_95_in_100(count):
    found = [Accuracy.of(right, count) for right in range(count + 1)]
    assert (found[20].low, found[20].high) == pytest.approx(
        binomtest(20, count).proportion_ci(method="wilson")
    )
    covered = [
        sum(
            binom.pmf(right, count, true)
            for right, each in enumerate(found)
            if each.low <= true <= each.high
        )
        for true in np.linspace(0.3, 0.97, 40)
    ]
    assert np.mean(covered) == pytest.approx(0.95, abs=0.01) and min(covered) > 0.9


@settings(max_examples=20)
@given(SEEDS, st.integers(1, 12), st.integers(0, 4))
def test_each_pick_lowers_the_weighted_variance_most(seed, count, labeled):
    rng = np.random.default_rng(seed)
    points, weights = rng.normal(size=(count + labeled, 5)), rng.random(count)
    kernel, known = points @ points.T, list(range(count, count + labeled))

    def variance(rows):
        covariance = np.linalg.inv(np.eye(5) + points[rows].T @ points[rows] / 0.2)
        return weights @ np.diag(points[:count] @ covariance @ points[:count].T)

    for pick in most_informative(kernel, weights, 0.2, count):
        left = {each: variance([*known, each]) for each in range(count) if each not in known}
        assert left[pick] == pytest.approx(min(left.values()))
        known.append(pick)
