"""Harris3D (Laptev, IJCV 2005) at one scale. Volumes are float32 (time, height, width)."""

import math

import cv2
import numpy as np
from numba import njit

from farfield.video.filters import filter_frames, filter_times

K = 0.0005
THRESHOLD = 1e-12  # on the response, for a clip whose contrast spans [0, 1]


def reach(variance: float) -> int:
    """How far a Gaussian of this variance is followed."""
    return math.ceil(3 * math.sqrt(variance))


def _gaussian(variance: float) -> np.ndarray:
    kernel = cv2.getGaussianKernel(2 * reach(variance) + 1, math.sqrt(variance), cv2.CV_32F)
    return kernel.ravel()


def smooth_space(volume: np.ndarray, variance: float) -> np.ndarray:
    smooth = np.array(volume, np.float32, order="C")
    filter_frames(smooth, _gaussian(variance))
    return smooth


def smooth_time(volumes: np.ndarray, variance: float) -> np.ndarray:
    """Smooth (..., time, height, width)."""
    smooth = np.array(volumes, np.float32, order="C")
    filter_times(_by_pixel(smooth), _gaussian(variance))
    return smooth


def _by_pixel(volumes: np.ndarray) -> np.ndarray:
    return volumes.reshape(-1, volumes.shape[-3], volumes.shape[-2] * volumes.shape[-1])


@njit(cache=True, nogil=True, fastmath=True)
def gradients(volume: np.ndarray) -> np.ndarray:
    """(3, time, height, width): central differences along x, y and t.

    The end frames repeat their neighbours' gradients. Padding the frames instead would bring each
    motion to a halt there, and that is a space-time corner.
    """
    count, height, width = volume.shape
    out = np.zeros((3, count, height, width), np.float32)
    for time in range(count):
        t = min(max(time, 1), count - 2)
        for y in range(1, height - 1):
            for x in range(1, width - 1):
                out[0, time, y, x] = (volume[t, y, x + 1] - volume[t, y, x - 1]) * np.float32(0.5)
                out[1, time, y, x] = (volume[t, y + 1, x] - volume[t, y - 1, x]) * np.float32(0.5)
                out[2, time, y, x] = (volume[t + 1, y, x] - volume[t - 1, y, x]) * np.float32(0.5)
    return out


def second_moments(gradient: np.ndarray, sigma2: float, tau2: float) -> np.ndarray:
    """(6, time, height, width): xx, xy, xt, yy, yt and tt, smoothed at twice the variances."""
    products = np.empty((6, *gradient.shape[1:]), np.float32)
    for out, first, second in zip(products, *np.triu_indices(3), strict=True):
        filter_frames(
            np.multiply(gradient[first], gradient[second], out=out), _gaussian(2 * sigma2)
        )
    filter_times(_by_pixel(products), _gaussian(2 * tau2))
    return products


@njit(cache=True, nogil=True, fastmath=True)
def response(moments: np.ndarray, sigma2: float, tau2: float) -> np.ndarray:
    """det - K trace³ of the scale-normalised second-moment matrix."""
    flat, scale = moments.reshape(6, -1), np.float32(sigma2 * sigma2 * tau2)
    xx, xy, xt, yy, yt, tt = flat[0], flat[1], flat[2], flat[3], flat[4], flat[5]
    out = np.empty(len(xx), np.float32)
    for i in range(len(out)):
        det = (
            xx[i] * (yy[i] * tt[i] - yt[i] * yt[i])
            - xy[i] * (xy[i] * tt[i] - yt[i] * xt[i])
            + xt[i] * (xy[i] * yt[i] - yy[i] * xt[i])
        )
        trace = np.float32(sigma2) * (xx[i] + yy[i]) + np.float32(tau2) * tt[i]
        out[i] = scale * det - np.float32(K) * trace * trace * trace
    return out.reshape(moments.shape[1:])


@njit(cache=True, nogil=True)
def _is_peak(strength: np.ndarray, t: int, y: int, x: int) -> bool:
    for u in range(t - 1, t + 2):
        for v in range(y - 1, y + 2):
            for w in range(x - 1, x + 2):
                if strength[u, v, w] > strength[t, y, x]:
                    return False
    return True


@njit(cache=True, nogil=True)
def local_maxima(strength: np.ndarray, margin: int) -> np.ndarray:
    """(n, 3) positions t, y, x of the peaks above the threshold, away from the frame's border."""
    count, height, width = strength.shape
    found, likely = [], np.zeros(width, np.bool_)
    for t in range(1, count - 1):
        for y in range(margin, height - margin):
            # A first test, with no branch, leaves few voxels for the full one.
            above, row, below = strength[t, y - 1], strength[t, y], strength[t, y + 1]
            for x in range(1, width - 1):
                around = max(max(row[x - 1], row[x + 1]), max(above[x], below[x]))
                likely[x] = (row[x] >= around) & (row[x] > THRESHOLD)
            for x in range(margin, width - margin):
                if likely[x] and _is_peak(strength, t, y, x):
                    found.append((t * height + y) * width + x)
    places = np.empty((len(found), 3), np.int64)
    for row, flat in enumerate(found):
        places[row, 0], places[row, 1] = flat // (height * width), flat // width % height
        places[row, 2] = flat % width
    return places
