"""The formulas behind tags, each against a plain computation."""

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from farfield.features.tag_names import read_negations
from farfield.networks.regions import attention_pool
from farfield.shallow.many_outputs import regression_with_experts
from farfield.trust.calibration import fit_tag_temperature
from farfield.trust.thresholds import best_f1_threshold
from tests.support import SEEDS


@given(SEEDS, st.integers(1, 20), st.sampled_from([0, 0.3, 1]))
def test_each_output_gets_its_own_ridge_solution(seed, count, unknown):
    rng, spreads = np.random.default_rng(seed), np.array([0.5, 2])
    inputs, experts = rng.normal(size=(count, 8)), rng.normal(size=(count, 4, 2))
    outputs = rng.normal(size=(count, 4))
    outputs[:, 2:][rng.random((count, 2)) < unknown] = np.nan
    weights, factors = regression_with_experts(inputs, outputs, experts, spreads, 0.3)
    for task, own in enumerate(outputs.T):
        known = ~np.isnan(own)
        design = np.c_[inputs, experts[:, task]][known]
        penalty = np.diag(np.r_[np.ones(8), spreads**-2])
        best = np.linalg.solve(design.T @ design / 0.3 + penalty, design.T @ own[known] / 0.3)
        np.testing.assert_allclose(np.r_[weights[:, task], factors[task]], best, atol=1e-6)


@given(SEEDS)
def test_no_threshold_promises_a_higher_f1(seed):
    chances = np.random.default_rng(seed).random(40)

    def f1(threshold):
        given = chances >= threshold
        return 2 * chances[given].sum() / (given.sum() + chances.sum())

    assert f1(best_f1_threshold(chances)) == pytest.approx(max(map(f1, chances)))


def test_the_temperature_is_found_from_the_known_tags():
    rng = np.random.default_rng(0)
    odds = rng.normal(0, 2, (4000, 3))
    tags = np.where(rng.random(odds.shape) < 0.3, np.nan, rng.random(odds.shape) < expit(odds))
    assert fit_tag_temperature(3 * odds, tags) == pytest.approx(3, rel=0.05)


@torch.no_grad()
def test_a_region_is_what_siglips_head_makes_of_its_tokens_alone():
    sizes = {"hidden_size": 8, "num_attention_heads": 2, "num_hidden_layers": 1}
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = transformers.SiglipVisionModel(transformers.SiglipVisionConfig(**sizes))
        head, tokens = getattr(model, "vision_model", model).head, torch.randn(2, 14, 14, 8)
    spans = [slice(0, 4), slice(3, 7), slice(7, 11), slice(10, 14)]
    parts = [tokens, *(tokens[:, rows, columns] for rows in spans for columns in spans)]
    expected = torch.cat([head(part.flatten(1, 2)) for part in parts], 1)
    torch.testing.assert_close(attention_pool(head, tokens.flatten(1, 2), True), expected)


def test_a_name_is_a_negation_only_if_it_plainly_is_one():
    found = read_negations(["Hard_hat", "no-hard-hat", "no entry", "without vest", "notebook"])
    assert found == [
        ("hard hat", 1),
        ("hard hat", -1),
        ("no entry", 1),
        ("vest", -1),
        ("notebook", 1),
    ]
