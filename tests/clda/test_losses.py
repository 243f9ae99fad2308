import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from farfield.clda.centroids import RunningCentroids, class_means
from farfield.clda.losses import cluster_loss, entropy, instance_loss, reverse_gradient
from tests.support import SEEDS
from tests.training import unit

SIMILARITIES, TAUS = st.sampled_from(["cosine", "softmax"]), st.floats(0.1, 5)


def h(u, v, similarity, tau):
    value = u @ v / (u.norm() * v.norm()) if similarity == "cosine" else u.softmax(0) @ v.softmax(0)
    return math.exp(value / tau)


@given(SEEDS, st.lists(st.booleans(), min_size=5, max_size=5), SIMILARITIES, TAUS)
def test_the_cluster_loss_equals_a_plain_loop(seed, present, similarity, tau):
    mask = torch.tensor(present)
    target, source = (4 * unit(5, 5, seed=seed + n) * mask[:, None] for n in range(2))
    classes, terms = [k for k in range(5) if present[k]], []
    for i in classes:
        own = h(target[i], source[i], similarity, tau)
        others = sum(
            h(target[i], side[r], similarity, tau)
            for r in classes
            if r != i
            for side in (source, target)
        )
        terms.append(-math.log(own / (own + others)))
    loss = cluster_loss(target.requires_grad_(), source, mask, similarity, tau)
    loss.backward()
    assert loss.item() == pytest.approx(sum(terms) / max(1, len(terms)), abs=1e-5)
    assert target.grad.isfinite().all() and not target.grad[~mask].any()


@given(SEEDS, SIMILARITIES, TAUS)
def test_the_instance_loss_equals_a_plain_loop_and_spares_the_original(seed, similarity, tau):
    strong, original = (4 * unit(6, 4, seed=seed + n) for n in range(2))
    expected = 0
    for i in range(6):
        total = sum(h(strong[i], original[r], similarity, tau) for r in range(6))
        total += sum(h(strong[i], strong[r], similarity, tau) for r in range(6) if r != i)
        expected -= math.log(h(strong[i], original[i], similarity, tau) / total) / 6
    loss = instance_loss(strong.requires_grad_(), original.requires_grad_(), similarity, tau)
    loss.backward()
    assert loss.item() == pytest.approx(expected, abs=1e-5)
    assert original.grad is None and strong.grad.any()


def test_centroids_run_and_absent_classes_keep_theirs():
    logits, running = unit(4, 3, seed=0).float(), RunningCentroids(3, rho=0.1)
    assert class_means(logits, torch.tensor([0, 0, 1, 1]))[1].tolist() == [True, True, False]
    running(logits, torch.tensor([0, 0, 1, 1]))
    found = running(logits, torch.tensor([0, 2, 2, 2]))
    expected = [0.1 * logits[0] + 0.9 * logits[:2].mean(0), logits[2:].mean(0), logits[1:].mean(0)]
    assert torch.allclose(found, torch.stack(expected), atol=1e-6)


def test_entropy_and_its_reversed_gradient():
    logits = torch.tensor([[0.25, 0.75]]).log().requires_grad_()
    assert entropy(logits).item() == pytest.approx(-0.25 * math.log(0.25) - 0.75 * math.log(0.75))
    plain, reversed_ = (
        torch.autograd.grad(entropy(x), logits)[0] for x in (logits, reverse_gradient(logits))
    )
    assert torch.allclose(plain, -reversed_)
