"""Symmetric filters on float32 volumes, in place, with the border repeated.

Each works on a piece that stays in the cache. On frames as small as ours, that is about twice as
fast as OpenCV or BLAS.
"""

import numpy as np
from numba import njit

_PIECE = 512  # pixels that are filtered through time together


@njit(cache=True, nogil=True, fastmath=True)
def _correlate(padded: np.ndarray, step: int, kernel: np.ndarray, out: np.ndarray) -> None:
    """out[i] = Σ_k kernel[k] · padded[i + k · step]."""
    radius = len(kernel) // 2
    middle = padded[radius * step :]
    for i in range(len(out)):
        out[i] = kernel[radius] * middle[i]
    for tap in range(radius):
        left, right, weight = padded[tap * step :], padded[(2 * radius - tap) * step :], kernel[tap]
        for i in range(len(out)):
            out[i] += weight * (left[i] + right[i])


@njit(cache=True, nogil=True)
def filter_frames(volume: np.ndarray, kernel: np.ndarray) -> None:
    """Along both axes of each frame of (time, height, width)."""
    (count, height, width), radius = volume.shape, len(kernel) // 2
    line = np.empty(width + 2 * radius, np.float32)
    rows = np.empty((height + 2 * radius, width), np.float32)
    for time in range(count):
        for y in range(len(rows)):
            row, inside = volume[time, min(max(y - radius, 0), height - 1)], line[radius:]
            for x in range(radius):
                line[x], inside[width + x] = row[0], row[width - 1]
            for x in range(width):
                inside[x] = row[x]
            _correlate(line, 1, kernel, rows[y])
        for y in range(height):
            _correlate(rows.ravel()[y * width :], width, kernel, volume[time, y])


@njit(cache=True, nogil=True)
def filter_times(volumes: np.ndarray, kernel: np.ndarray) -> None:
    """Along the second axis of (volumes, time, pixels)."""
    (_, count, pixels), radius = volumes.shape, len(kernel) // 2
    step = _PIECE + 16  # Rows a power of two apart would evict each other from the cache.
    piece = np.empty((count + 2 * radius) * step, np.float32)
    for number in range(len(volumes)):
        for start in range(0, pixels, _PIECE):
            for time in range(count + 2 * radius):
                source = volumes[number, min(max(time - radius, 0), count - 1)][
                    start : start + _PIECE
                ]
                copy = piece[time * step :]
                for i in range(len(source)):
                    copy[i] = source[i]
            for time in range(count):
                out = volumes[number, time][start : start + _PIECE]
                _correlate(piece[time * step :], step, kernel, out)
