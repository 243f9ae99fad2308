import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from farfield.core.settings import Bank
from farfield.udg import losses
from farfield.udg.negatives import AdversarialBanks, KeyQueue
from tests.support import SEEDS
from tests.training import unit

TAUS = st.floats(0.02, 1)
DOMAINS = torch.tensor([0, 1, 2, 0, 0, 1])


def case(seed):
    return unit(6, 8, seed=seed), unit(6, 8, seed=seed + 1), unit(3, 5, 8, seed=seed + 2)


def p(query, key, negatives, tau):
    positive = (query @ key / tau).exp()
    return positive / (positive + sum((query @ negative / tau).exp() for negative in negatives))


def hard_loss(queries, keys, banks, tau):
    return -sum(p(queries[n], keys[n], banks[DOMAINS[n]], tau).log() for n in range(6)) / 6


@given(SEEDS, TAUS)
def test_info_nce_equals_a_plain_loop(seed, tau):
    queries, keys, banks = case(seed)
    expected = -sum(math.log(p(queries[n], keys[n], banks[0], tau)) for n in range(6)) / 6
    assert losses.info_nce(queries, keys, banks[0], tau) == pytest.approx(expected, abs=1e-5)


@given(SEEDS, TAUS)
def test_darling_equals_a_plain_loop(seed, tau):
    queries, keys, banks = case(seed)
    w = (3 * unit(6, 3, seed=seed + 3)).softmax(1)
    mixed = [
        sum(w[n, d] * p(queries[n], keys[n], banks[d], tau) for d in range(3)) for n in range(6)
    ]
    found = losses.darling_loss(queries, keys, banks, w.log(), tau)
    assert found == pytest.approx(-sum(map(math.log, mixed)) / 6, abs=1e-5)


@given(SEEDS, TAUS)
def test_the_banks_gradient_equals_autograd(seed, tau):
    queries, keys, banks = case(seed)
    (expected,) = torch.autograd.grad(hard_loss(queries, keys, banks.requires_grad_(), tau), banks)
    assert torch.allclose(
        losses.bank_gradient(queries, keys, banks, DOMAINS, tau), expected, atol=1e-5
    )


@given(SEEDS)
def test_banks_ascend_and_stay_on_the_sphere(seed):
    queries, keys, banks = case(seed)
    negatives = AdversarialBanks(
        banks, DOMAINS, torch.zeros(6, 3), Bank(temperature=0.2, learning_rate=0.01)
    )
    negatives.update(queries, keys, torch.arange(6))
    assert hard_loss(queries, keys, negatives.banks, 0.2) > hard_loss(queries, keys, banks, 0.2)
    assert (negatives.banks.norm(dim=2) - 1).abs().max() < 1e-9


@given(SEEDS, TAUS)
def test_the_same_domain_loss_equals_a_plain_loop(seed, tau):
    first, second, _ = case(seed)
    terms = [
        -math.log(
            p(a[n], b[n], [b[m] for m in range(6) if m != n and DOMAINS[m] == DOMAINS[n]], tau)
        )
        for a, b in ((first, second), (second, first))
        for n in range(6)
    ]
    assert losses.same_domain_loss(first, second, DOMAINS, tau) == pytest.approx(
        sum(terms) / 12, abs=1e-5
    )


@given(SEEDS)
def test_a_neighbour_is_the_nearest_of_another_domain(seed):
    outputs, memory, _ = case(seed)
    for n, found in enumerate(losses.foreign_neighbours(outputs, DOMAINS, memory, DOMAINS)):
        assert torch.equal(found, max(memory[DOMAINS[n] != DOMAINS], key=lambda m: m @ outputs[n]))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_and_a_cold_temperature_give_no_nan(dtype):
    queries, keys, banks = (part.to(dtype) for part in case(0))
    log_weights = torch.eye(3, dtype=dtype)[DOMAINS].log()
    losses.darling_loss(queries.requires_grad_(), keys, banks, log_weights, 0.005).backward()
    assert queries.grad.isfinite().all()
    assert losses.bank_gradient(queries, keys, banks, DOMAINS, 0.005).isfinite().all()


@given(st.integers(1, 11), st.integers(1, 15))
def test_a_queue_of_any_size_holds_the_latest_keys(size, batch):
    stream = torch.arange(size + 3.0 * batch)[:, None]
    queue = KeyQueue(stream[:size])
    for keys in stream[size:].split(batch):
        queue.update(keys, keys, keys)
    assert torch.equal(queue.keys, stream[-size:])
