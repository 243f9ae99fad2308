"""HOG and HOF around space-time interest points: 72 + 90 values."""

import math

import numpy as np
from numba import njit

HOG_SIZE, HOF_SIZE = 72, 90
RIGHT, DOWN, LEFT, UP, STILL = range(5)
STILL_SPEED = 0.2  # pixels of the full frame, in one frame's time
HEAVIEST_FLOW = 10  # a vote grows with its speed up to this many times a still voxel's


@njit(cache=True, inline="always")
def _direction(x: float, y: float) -> int:
    across, upright = RIGHT if x > 0 else LEFT, DOWN if y > 0 else UP
    return across if abs(x) >= abs(y) else upright


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def votes(gradient: np.ndarray, moments: np.ndarray, step: int) -> tuple[np.ndarray, ...]:
    """For each voxel: its HOG bin and weight, and its HOF bin and weight.

    The flow is Lucas and Kanade's, from the second moments that the detector has already smoothed.
    HOG bins are unsigned directions, 45° apart. `step` is this volume's pixel in full-frame pixels.
    """
    slopes, flat = gradient.reshape(3, -1), moments.reshape(6, -1)
    dx, dy = slopes[0], slopes[1]
    xx, xy, xt, yy, yt = flat[0], flat[1], flat[2], flat[3], flat[4]
    edge, flow = np.empty(len(dx), np.uint8), np.empty(len(dx), np.uint8)
    weight, speed = np.empty(len(dx), np.float32), np.empty(len(dx), np.float32)
    # Two simple loops in float32 compile to vector code.
    for i in range(len(dx)):
        x, y = dx[i], dy[i]
        edge[i], weight[i] = _direction(x * x - y * y, (x + x) * y), math.sqrt(x * x + y * y)
    for i in range(len(dx)):
        # The ridge keeps flat areas and straight edges solvable.
        ridge = np.float32(0.01) * (xx[i] + yy[i]) + np.float32(1e-5)
        a, c = xx[i] + ridge, yy[i] + ridge
        least = (a * c - xy[i] * xy[i]) * np.float32(STILL_SPEED / step)
        u, v = (xy[i] * yt[i] - c * xt[i]) / least, (xy[i] * xt[i] - a * yt[i]) / least
        ratio, moving = math.sqrt(u * u + v * v), _direction(u, v)
        flow[i] = STILL if ratio < 1 else moving
        speed[i] = np.minimum(np.maximum(ratio, np.float32(1)), np.float32(HEAVIEST_FLOW))
    shape = gradient.shape[1:]
    return edge.reshape(shape), weight.reshape(shape), flow.reshape(shape), speed.reshape(shape)


@njit(cache=True, nogil=True, fastmath=True)
def _count(
    voted: tuple[np.ndarray, ...], places: np.ndarray, side: int, span: int
) -> tuple[np.ndarray, np.ndarray]:
    edge, weight, flow, speed = voted
    count, height, width = edge.shape
    hog = np.zeros((len(places), 2, 3, 3, 4), np.float32)
    hof = np.zeros((len(places), 2, 3, 3, 5), np.float32)
    for point in range(len(places)):
        start = places[point, 0] - span
        top, left = places[point, 1] - 3 * side // 2, places[point, 2] - 3 * side // 2
        for t in range(max(start, 0), min(start + 2 * span, count)):
            half = (t - start) // span
            for y in range(max(top, 0), min(top + 3 * side, height)):
                row = (y - top) // side
                for column in range(3):
                    first = left + column * side
                    for x in range(max(first, 0), min(first + side, width)):
                        hog[point, half, row, column, edge[t, y, x]] += weight[t, y, x]
                        hof[point, half, row, column, flow[t, y, x]] += speed[t, y, x]
    return hog, hof


def cell_span(tau2: float) -> int:
    return math.ceil(4 * math.sqrt(tau2))


def describe(
    voted: tuple[np.ndarray, ...], places: np.ndarray, sigma2: float, tau2: float
) -> np.ndarray:
    """(n, 162) from cuboids of 18σ x 18σ x 8τ in 3 x 3 x 2 cells. HOG and HOF have unit length.

    They are roots of shares, so that k-means compares them by the Hellinger distance.
    """
    hog, hof = _count(voted, places, round(6 * math.sqrt(sigma2)), cell_span(tau2))
    parts = hog.reshape(-1, HOG_SIZE), hof.reshape(-1, HOF_SIZE)
    return np.hstack([np.sqrt(part / (part.sum(1, keepdims=True) + 1e-9)) for part in parts])
