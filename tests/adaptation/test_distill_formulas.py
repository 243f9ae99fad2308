"""Distilling's held-out logits, and the length of its training."""

import numpy as np
import pytest
import torch

from farfield.adaptation import distilling
from farfield.networks import imitation
from tests.adaptation.test_distill import TRUTH, adapt, labels, tiny  # noqa: F401

pytestmark = pytest.mark.slow  # It trains networks.


def test_no_label_reaches_the_answer_that_it_measures(tiny):  # noqa: F811
    """Changing a measuring label changes neither the network nor the logits for that image."""

    def distilled(classes):
        result = adapt(labels(["sample"] * 20 + ["check"] * 6, classes))
        return distilling.distill(result.assessment, result.config, tiny).small.fitted

    first = distilled(TRUTH)
    row, changed = first.held_out.rows[0], TRUTH.copy()
    changed[[row, *range(20, 26)]] = TRUTH[[row + 1, *range(21, 27)]]
    second = distilled(changed)
    assert np.array_equal(first.data.samples.features, second.data.samples.features)

    def margins(fitted):
        scores = np.log(fitted.held_out.values[fitted.held_out.rows == row])
        return (scores - scores.mean()) * fitted.model.temperature

    assert np.allclose(margins(first), margins(second), atol=1e-4)
    # The label is not wasted: the last layer learns from it.
    assert not torch.equal(first.model.head.head.weight, second.model.head.head.weight)


def test_the_steps_grow_ever_more_slowly_with_the_target(monkeypatch):
    monkeypatch.setattr(imitation, "_FEWEST_STEPS", 60)
    monkeypatch.setattr(imitation, "_MOST_STEPS", 1000)

    def steps(count):
        lessons = imitation.Lessons(None, None, None, np.arange(count + 100) < count)
        return imitation.schedule_for(lessons).steps

    assert list(map(steps, (10, 200, 1000, 6000))) == [60, 200, 500, 1000]
