"""Near copies: resized or re-saved images, and the frames of one burst.

A sample's copies are nearer to it than anything else, by a gap that chance does not explain. Among
distinct samples that lie in m dimensions, the ratio of the distances to the k-th and the next
neighbour is below r with the chance r^(mk), however tight their class is (Levina and Bickel, 2004).
"""

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from farfield.datasets.training_set import Views
from farfield.features.featurizer import MAIN
from farfield.shallow.neighbours import at_most, nearest

LARGEST_BURST = 40
_CHANCE = 1e-4  # of a gap among distinct samples
# Real classes are lumpy, so the ratio must also be below this: in one view, or in several at once.
_RATIO, _RATIO_OF_SEVERAL = 0.65, 0.75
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
    distances, neighbours = _nearest_others(views, rows, asked)
    ratio = _RATIO if len(views) == 1 else _RATIO_OF_SEVERAL
    gaps = _gaps(distances, views, ratio)
    radii, probed = distances[:, :-1], np.isin(asked, probes)

    def groups_within(radius: float | np.ndarray) -> np.ndarray:
        """Join each sample to its neighbours before the last gap within this radius."""
        behind = np.cumsum((gaps & (radii <= radius))[:, ::-1], axis=1)[:, ::-1]
        own, rank = np.nonzero((behind > 0) | (radii == 0))
        links = coo_array((np.ones(len(own)), (asked[own], neighbours[own, rank])), [len(rows)] * 2)
        return connected_components(links, directed=False)[1]

    # A small, tight class has a gap around it too. While there are hardly more groups than the two
    # domains have classes, the widest groups are taken for classes, and are dissolved.
    fewest = 2 * classes + 1.5
    for radius in radii[gaps].max(initial=0) / 2.0 ** np.arange(20):
        groups = groups_within(radius)
        shares = 1 / np.bincount(groups)[groups[probes]]
        if len(rows) * shares.mean() > fewest:
            break
        fewest = 4 * classes + 0.5  # Some classes may only have fallen into pieces.
    # The usual distance from one distinct sample to the next, where a burst counts once.
    outside = groups[neighbours[probed]] != groups[probes, None]
    beyond = np.where(outside, distances[probed], distances[probed, -1:]).min(1)
    spacing = np.quantile(beyond, 0.5, weights=shares, method="inverted_cdf")
    # A large group that lies far from everything may be a rare class, unless it is much tighter.
    is_large = np.arange(radii.shape[1]) + 2 > max(3, len(rows) / (8 * classes))
    may_be_class = is_large & (distances[:, 1:] > 2 * spacing)
    return groups_within(spacing * np.where(may_be_class, _TIGHT, ratio))


def joined_groups(rows: np.ndarray, copies: np.ndarray, names: np.ndarray) -> np.ndarray:
    """Samples are of one group if they are copies, or if the user gave them one group's name."""
    named, count = np.flatnonzero(names != ""), len(names)
    hubs = count + np.r_[copies, count + pd.factorize(names[named])[0]]
    links = coo_array((np.ones(len(hubs)), (np.r_[rows, named], hubs)), (3 * count,) * 2)
    return connected_components(links, directed=False)[1][:count]


def _nearest_others(
    views: Views, rows: np.ndarray, asked: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The distances and places of the asked rows' neighbours, the nearest first.

    The main view finds them. All the views measure them, each in units of its own spread.
    """
    points = views[MAIN][rows].astype(np.float32)
    points -= points.mean(0)
    # With one more coordinate, the largest inner product belongs to the smallest distance.
    references = np.c_[points, -0.5 * np.einsum("ij,ij->i", points, points)]
    queries = np.c_[points[asked], np.ones(len(asked), np.float32)]
    places = nearest(queries, references, LARGEST_BURST + 1)[1]
    squares = np.zeros(places.shape)
    for view in views.values():
        spread = max(view[at_most(rows, _MOST_PROBES, "copies")].var(0).sum(), 1e-20)
        for block in np.array_split(np.arange(len(asked)), len(asked) // 16 + 1):
            apart = view[rows[places[block]]]
            apart -= view[rows[asked[block]], None]
            squares[block] += np.einsum("ijk,ijk->ij", apart, apart) / spread
    distances = np.sqrt(squares)
    order = np.argsort(distances, axis=1)[:, 1:]
    return np.take_along_axis(distances, order, 1), np.take_along_axis(places, order, 1)


def _gaps(distances: np.ndarray, views: Views, ratio: float) -> np.ndarray:
    """Whether there is a gap behind each neighbour but the last."""
    steps = np.diff(np.log(distances.clip(1e-12)), axis=1)
    scaled = steps * np.arange(1, distances.shape[1])  # exponential, with the mean 1 / m
    # Views are partly independent witnesses, which acts like more dimensions.
    dimensions = len(views) ** 0.5 * np.log(2) / max(np.median(scaled), 1e-9)
    dimensions = min(dimensions, sum(view.shape[1] for view in views.values()))
    return (dimensions * scaled > -np.log(_CHANCE)) & (steps > -np.log(ratio))
