from itertools import permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog
from scipy.spatial.distance import cdist

from farfield.video import distances
from farfield.video.distances import cross_distances, pairwise_distances
from farfield.video.pyramids import Pyramids, sift_pyramid, st_pyramid
from farfield.video.transport import lower_bound, optimal_flow
from tests.support import SEEDS
from tests.video.moved_actions import level_scores

WORDS, ORDERS = 12, np.array(list(permutations(range(8))))


def linear_program(cost):
    rows, columns = cost.shape
    sums = np.vstack(
        [np.kron(np.eye(rows), np.ones(columns)), np.kron(np.ones(rows), np.eye(columns))]
    )
    return linprog(cost.ravel(), A_eq=sums, b_eq=[1 / rows] * rows + [1 / columns] * columns).fun


@settings(max_examples=80)
@given(st.integers(1, 14), st.integers(1, 14), SEEDS, st.booleans())
def test_the_emd_equals_a_linear_programs(rows, columns, seed, tied):
    cost = np.random.default_rng(seed).random((rows, columns))
    cost = (3 * cost).round() if tied else cost
    flow, value = optimal_flow(cost)
    assert value == pytest.approx(linear_program(cost), abs=1e-9)
    assert flow.min() >= 0 and np.ptp(flow.sum(0)) == np.ptp(flow.sum(1)) == 0
    assert lower_bound(cost) <= value + 1e-12


def test_the_lower_bound_closes_most_of_the_gap_that_the_minima_leave():
    cost = np.random.default_rng(0).random((37, 25))
    minima = cost.min(1).mean() + (cost - cost.min(1, keepdims=True)).min(0).mean()
    exact = linear_program(cost)
    assert 0 <= exact - lower_bound(cost) < (exact - minima) / 3


def test_a_large_emd_with_coprime_sides_is_still_exact():
    ot = pytest.importorskip("ot")
    cost = np.random.default_rng(0).random((257, 199))
    assert optimal_flow(cost)[1] == pytest.approx(ot.emd2([], [], cost, numItermax=10**7), abs=1e-9)


def random_clip(seed, frames, count=40):
    """Frame numbers, places (y, x) and words. So few features leave some volumes empty."""
    rng = np.random.default_rng(seed)
    return (
        rng.integers(frames, size=count),
        rng.random((count, 2)),
        rng.integers(WORDS, size=count),
        frames,
    )


def pyramid(feature, clip):
    times, places, words, frames = clip
    if feature == "sift":
        return sift_pyramid(*clip)
    return st_pyramid(np.c_[(times + 0.5) / frames, places], words)


def plain_volumes(feature, clip):
    times, places, words, frames = clip
    spans = [range(frames)] + [range(frames // 2)] * 4 + [range(frames // 2, frames)] * 4
    quarter = 2 * (places[:, 0] >= 0.5) + (places[:, 1] >= 0.5)
    for number, span in enumerate(spans):
        inside = (quarter == (number - 1) % 4) | (number == 0)
        blocks = np.array(
            [np.bincount(words[inside & (times == t)], minlength=WORDS) for t in span]
        )
        if feature == "sift":
            yield blocks / np.linalg.norm(blocks, axis=1, keepdims=True).clip(1)
        else:
            yield blocks.sum(0) / max(1, blocks.sum())


def plain_distance(feature, u, v):
    if feature == "sift":
        return linear_program(cdist(u, v))
    return sum((a - b) ** 2 / (a + b) for a, b in zip(u, v, strict=True) if a + b) / 2


def measured(feature, first, second):
    return cross_distances(feature, *(Pyramids.of([pyramid(feature, c)]) for c in (first, second)))[
        :, 0, 0
    ]


@pytest.mark.parametrize("feature", ["sift", "st"])
@settings(max_examples=8)
@given(seed=SEEDS)
def test_all_levels_equal_brute_force(feature, seed):
    first, second = random_clip(seed, 6), random_clip(seed + 1, 4, count=15)
    (whole, *volumes), (other_whole, *others) = (plain_volumes(feature, c) for c in (first, second))
    between = np.array([[plain_distance(feature, u, v) for v in others] for u in volumes])
    expected = [
        plain_distance(feature, whole, other_whole),
        between[np.arange(8), ORDERS].mean(1).min(),
        between.diagonal().mean(),
    ]
    assert measured(feature, first, second) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("feature", ["sift", "st"])
@given(seed=SEEDS)
def test_alignment_never_hurts_and_ignores_a_swap_of_volumes(feature, seed):
    first, second = random_clip(seed, 6), random_clip(seed + 1, 8)
    swapped = (second[0] + 4) % 8, (second[1] + (0, 0.5)) % 1, *second[2:]
    _, aligned, unaligned = measured(feature, first, second)
    assert aligned <= unaligned + 1e-6
    assert measured(feature, first, swapped)[1] == pytest.approx(aligned, abs=1e-6)


def test_distances_go_on_from_the_finished_tiles(tmp_path, monkeypatch):
    clips = Pyramids.of([pyramid("sift", random_clip(seed, 4)) for seed in range(7)])
    whole = pairwise_distances("sift", clips, tmp_path, tile=3)
    assert np.allclose(whole, cross_distances("sift", clips, clips), atol=1e-3)
    next(tmp_path.iterdir()).unlink()
    calls, tile = [], distances._tile
    monkeypatch.setattr(distances, "_tile", lambda *given: calls.append(1) or tile(*given))
    assert (
        np.array_equal(pairwise_distances("sift", clips, tmp_path, tile=3), whole)
        and len(calls) == 1
    )


def test_alignment_wins_where_the_action_is_moved_in_space_and_time():
    scores = level_scores(moved=True, each=6)
    assert scores["aligned"] > 95 and scores["aligned"] > scores["unaligned"] + 15
