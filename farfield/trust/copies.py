"""Near copies: resized or re-saved images, and the frames of one burst.

A sample's copies are nearer to it than anything else, by a gap that chance does not explain. Among
distinct samples that lie in m dimensions, the ratio of the distances to the k-th and the next
neighbour is below r with the chance r^(mk), however tight their class is (Levina and Bickel, 2004).
"""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from farfield.datasets.training_set import Views
from farfield.features.featurizer import MAIN
from farfield.shallow.neighbours import at_most, nearest

LARGEST_BURST = 40
_CHANCE = 1e-4  # of a gap among distinct samples
_RATIO = 0.6  # Real classes are lumpy, so a gap must also be wide.
_TIGHT = 0.4  # of the usual distance between distinct samples
_MOST_PROBES = 1000  # samples that show the usual distance between distinct ones


def copy_groups(
    views: Views, rows: np.ndarray, wanted: np.ndarray | None = None, classes: int = 4
) -> np.ndarray:
    """A group number for each of `rows`, which near copies share.

    `wanted` are those of `rows` whose copies are needed, by default all. The time grows with their
    number times that of `rows`. `classes` is how many classes the samples have.
    """
    if len(rows) < 3:
        return np.arange(len(rows))
    places = np.arange(len(rows))
    probes = at_most(places, _MOST_PROBES, "copies")
    asked = places if wanted is None else np.union1d(probes, places[np.isin(rows, wanted)])
    distances, neighbours = _nearest_others(views[MAIN][rows], asked)
    gaps = _gaps(distances, views[MAIN].shape[1])
    radii, probed = distances[:, :-1], np.isin(asked, probes)

    def groups_within(radius: float | np.ndarray) -> np.ndarray:
        """Join each sample to its neighbours before the last gap within this radius."""
        behind = np.cumsum((gaps & (radii <= radius))[:, ::-1], axis=1)[:, ::-1]
        own, rank = np.nonzero((behind > 0) | (radii == 0))
        links = coo_array((np.ones(len(own)), (asked[own], neighbours[own, rank])), [len(rows)] * 2)
        return connected_components(links, directed=False)[1]

    # A small, tight class has a gap around it too. While there are hardly more groups than the two
    # domains have classes, the widest groups are taken for classes, and are dissolved.
    for radius in radii[gaps].max(initial=0) / 2.0 ** np.arange(20):
        groups = groups_within(radius)
        shares = 1 / np.bincount(groups)[groups[probes]]
        if len(rows) * shares.mean() > 2 * classes + 1.5:
            break
    # The usual distance from one distinct sample to the next, where a burst counts once.
    outside = groups[neighbours[probed]] != groups[probes, None]
    beyond = np.where(outside, distances[probed], distances[probed, -1:]).min(1)
    spacing = np.quantile(beyond, 0.5, weights=shares, method="inverted_cdf")
    may_be_class = np.arange(radii.shape[1]) + 2 > max(3, len(rows) / (8 * classes))
    return groups_within(spacing * np.where(may_be_class, _TIGHT, _RATIO))


def _nearest_others(points: np.ndarray, asked: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distances and places of the asked points' neighbours, the nearest first."""
    points = (points - points.mean(0)).astype(np.float32)
    # With one more coordinate, the largest inner product belongs to the smallest distance.
    references = np.c_[points, -0.5 * np.einsum("ij,ij->i", points, points)]
    queries = np.c_[points[asked], np.ones(len(asked), np.float32)]
    places = nearest(queries, references, LARGEST_BURST + 1)[1]
    # Inner products round small distances away, so those are measured again.
    distances = np.array(
        [
            np.linalg.norm(points[others] - points[own], axis=1)
            for own, others in zip(asked, places, strict=True)
        ]
    )
    order = np.argsort(distances, axis=1)[:, 1:]
    return np.take_along_axis(distances, order, 1), np.take_along_axis(places, order, 1)


def _gaps(distances: np.ndarray, width: int) -> np.ndarray:
    """Whether there is a gap behind each neighbour but the last."""
    steps = np.diff(np.log(distances.clip(1e-12)), axis=1)
    scaled = steps * np.arange(1, distances.shape[1])  # exponential, with the mean 1 / m
    dimensions = np.log(2) / max(np.median(scaled), np.log(2) / width)
    return (dimensions * scaled > -np.log(_CHANCE)) & (steps > -np.log(_RATIO))
