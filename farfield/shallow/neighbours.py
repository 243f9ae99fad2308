"""Nearest neighbours by cosine, in blocks, so that memory grows linearly."""

import numpy as np

from farfield.core.seeding import random_stream

_GROUP = 16


def nearest(
    queries: np.ndarray, references: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The cosines and places (queries, count) of the nearest references, the nearest first."""
    count, step = min(count, len(references)), max(1, 2**24 // len(references))
    cosines, places = (
        np.empty((len(queries), count), np.float32),
        np.empty((len(queries), count), int),
    )
    for start in range(0, len(queries), step):
        block = queries[start : start + step] @ references.T
        best = _largest(block, count)
        values = np.take_along_axis(block, best, 1)
        order = np.argsort(-values, axis=1, kind="stable")
        cosines[start : start + step] = np.take_along_axis(values, order, 1)
        places[start : start + step] = np.take_along_axis(best, order, 1)
    return cosines, places


def neighbour_graph(points: np.ndarray, count: int = 7) -> np.ndarray:
    """The places of each point's nearest others. A lone point is its own neighbour."""
    found = nearest(points, points, count + 1)[1]
    return found[:, 1:] if len(points) > 1 else found


def _largest(values: np.ndarray, count: int) -> np.ndarray:
    """The columns of each row's `count` largest values, in any order.

    They lie in the `count` groups of columns with the largest maxima, which are quick to find.
    """
    (rows, columns), groups = values.shape, values.shape[1] // _GROUP
    if groups < 4 * count:
        return np.argpartition(values, -count, axis=1)[:, -count:]
    maxima = values[:, : _GROUP * groups].reshape(rows, _GROUP, groups).max(1)
    leading = np.argpartition(maxima, -count, axis=1)[:, -count:]
    candidates = np.hstack([
        (leading[:, :, None] + groups * np.arange(_GROUP)).reshape(rows, -1),
        np.tile(np.arange(_GROUP * groups, columns), (rows, 1)),
    ])  # fmt: skip
    best = np.argpartition(np.take_along_axis(values, candidates, 1), -count, axis=1)[:, -count:]
    return np.take_along_axis(candidates, best, 1)


def at_most(rows: np.ndarray, most: int, *purpose: object) -> np.ndarray:
    """The rows themselves, or a sorted random sample of `most` of them."""
    if len(rows) <= most:
        return rows
    return np.sort(random_stream("at most", *purpose).choice(rows, most, replace=False))


def at_most_each(labels: np.ndarray, most: int, *purpose: object) -> np.ndarray:
    """The sorted places of up to `most` random samples of each label."""
    members = (np.flatnonzero(labels == label) for label in np.unique(labels))
    return np.sort(
        np.concatenate([at_most(rows, most, *purpose) for rows in members] or [labels[:0]])
    )
