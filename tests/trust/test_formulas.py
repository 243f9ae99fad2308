"""The thresholds, weights and tests behind the stated figures, against plain computations."""

from dataclasses import astuple

import numpy as np
import pytest

from farfield.shallow.shares import evenness
from farfield.trust.accuracy import Accuracy, arrival_weights
from farfield.trust.thresholds import recall_threshold, review_threshold
from farfield.trust.two_samples import compare_samples


@pytest.mark.parametrize("count", [9, 25])
def test_the_recall_threshold_keeps_its_promise_on_average(count):
    draws = np.random.default_rng(0).random((4000, count))
    recalls = [1 - recall_threshold(scores, 0.9) for scores in draws]
    assert np.mean(recalls) == pytest.approx(1 - (count + 1) // 10 / (count + 1), abs=0.005)


def test_the_review_threshold_holds_for_all_unmarked_answers_together():
    rng, least = np.random.default_rng(0), []
    for _ in range(400):
        scores = rng.uniform(0.5, 1, 120)
        least.append(review_threshold(scores, rng.random(120) < scores, 0.9))
    starts = np.array([max(each, 0.5) for each in least if each <= 1])
    assert len(starts) > 100 and 0.9 <= np.average((1 + starts) / 2, weights=1 - starts) < 0.96


def test_each_round_weighs_as_its_share_of_the_target():
    arrivals = np.repeat([0, 1, 2, 3], [100, 10, 40, 50])
    weights, uncovered = arrival_weights(arrivals, np.array([0, 1, 120]))
    assert (weights.tolist(), uncovered) == ([50, 50, 50], 0.25)
    even = Accuracy.weighted(np.arange(30) < 20, np.ones(30), np.arange(30))
    assert astuple(even) == pytest.approx(astuple(Accuracy.of(20, 30)))


def test_the_two_sample_test_keeps_its_level_and_finds_a_change_in_one_view():
    rng = np.random.default_rng(0)

    def p_value(shift):
        first, second = (list(rng.normal(size=(3, count, 8))) for count in (60, 20))
        return compare_samples(first, [second[0] + shift, *second[1:]]).p_value

    assert np.mean([p_value(0) for _ in range(100)]) == pytest.approx(0.5, abs=0.1)
    assert max(p_value(0.7) for _ in range(10)) < 0.01


@pytest.mark.parametrize("counts", [(0, 0), (5, 5), (9, 1), (40, 10)])
def test_evenness_is_a_ratio_of_two_likelihoods(counts):
    shares = (np.arange(100_000) + 0.5) / 100_000
    anyhow = (shares ** counts[0] * (1 - shares) ** counts[1]).mean()
    assert evenness(np.array(counts)) == pytest.approx(min(1, 0.5 ** sum(counts) / anyhow))
