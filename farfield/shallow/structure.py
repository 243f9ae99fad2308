"""Beliefs about the target's classes, sharpened by the clusters and neighbours that it has."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from farfield.core.linear import unit_length
from farfield.datasets.training_set import TrainingSet
from farfield.shallow.neighbours import at_most, neighbour_graph
from farfield.shallow.regression import one_hot, softmax
from farfield.shallow.shift import domain_offset, pooled_regression, source_means

MOST_MEMBERS = 15_000  # a larger target is sampled, since the graph's cost is quadratic
_ROUNDS, _SHARPNESS = 4, 30
_SOURCE_PULL = 0.04  # the weight of a class's source mean, as a share of an average class
_ANCHOR_WEIGHT = 20  # of a label in spreading, against a belief


@dataclass(frozen=True)
class Beliefs:
    members: np.ndarray  # places in the training set: the target's samples that took part
    probabilities: np.ndarray  # (members, classes)
    offset: np.ndarray  # of the target from the source


def target_beliefs(data: TrainingSet) -> Beliefs:
    """Start from a regression, move to the target's class means, and spread over its neighbours."""
    # In a target that is too large for the graph, the labeled samples must be among its members.
    members, neighbours = data.once(_graph, label_free=data.is_target.sum() <= MOST_MEMBERS)
    features, labels = data.features[members], data.labels[members]
    classes, given = len(data.classes), labels >= 0
    offset = domain_offset(data, own_shares=0.75)
    regression = pooled_regression(data, data.features[~data.is_target] + offset, balanced=True)
    first = softmax(regression.logits(features))
    first[given] = one_hot(labels[given], classes)

    means, counts = source_means(data)
    centre = means[counts > 0].mean(0)
    homes = unit_length(means - centre) * (counts > 0)[:, None]
    clustered = _cluster(unit_length(features - offset - centre), first, given, neighbours, homes)
    # Labels show the regression where classes meet, which class means can't see.
    trust = min(0.8, given.sum() / (3 * classes))
    start = trust * first + (1 - trust) * clustered
    return Beliefs(members, spread_labels(start, given, neighbours), offset)


def class_shares(data: TrainingSet) -> np.ndarray:
    """An estimate of each class's share in the target. None is zero."""
    beliefs = target_beliefs(data).probabilities
    counts = np.bincount(beliefs.argmax(1), minlength=beliefs.shape[1]) + 1
    return counts / counts.sum()


def _graph(data: TrainingSet) -> tuple[np.ndarray, np.ndarray]:
    target = np.flatnonzero(data.is_target)
    members = np.union1d(at_most(target, MOST_MEMBERS, data.seed), target[data.labels[target] >= 0])
    points = unit_length(data.features[members] - data.features[members].mean(0))
    return members, neighbour_graph(points)


def _cluster(
    points: np.ndarray,
    first: np.ndarray,
    given: np.ndarray,
    neighbours: np.ndarray,
    homes: np.ndarray,
) -> np.ndarray:
    """Alternate between class means and beliefs, as SHOT does (Liang et al., ICML 2020)."""
    beliefs, pull = first, _SOURCE_PULL * len(points) / len(homes)
    for _ in range(_ROUNDS):
        beliefs = beliefs + beliefs[neighbours[:, :5]].sum(1)
        beliefs /= beliefs.sum(1, keepdims=True)
        beliefs[given] = first[given]
        weights = np.square(beliefs)
        # A class that the target lacks would take over a part of another, so skip a class unless
        # the regression also assigns its members to it.
        votes = weights.T @ first
        real = votes.diagonal() >= 0.4 * votes.max(1)
        means = unit_length(real[:, None] * (weights.T @ points) + pull * homes)
        shares = np.log(beliefs.mean(0) + 1e-9)
        beliefs = softmax(_SHARPNESS * points @ means.T + np.log(first + 1e-9) + shares / 2)
        beliefs[given] = first[given]
    return beliefs


def spread_labels(start: np.ndarray, given: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """Minimise Σ_edges |f_i - f_j|² + Σ_i w_i |f_i - start_i|² (Zhou et al., NeurIPS 2003)."""
    count, each = neighbours.shape
    edges = csr_array(
        (np.ones(neighbours.size), neighbours.ravel(), np.arange(count + 1) * each), (count, count)
    )
    edges = edges + edges.T
    weights = np.where(given, _ANCHOR_WEIGHT, 1)[:, None] * each / 2
    beliefs, totals = start, edges.sum(1)[:, None] + weights
    for _ in range(20):
        beliefs = (edges @ beliefs + weights * start) / totals
    return beliefs
