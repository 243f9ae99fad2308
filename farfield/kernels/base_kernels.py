"""The 20 base kernels of a distance matrix, and each one's mismatch between the domains."""

from collections.abc import Iterator

import numpy as np

KINDS = ("gaussian", "laplacian", "inverse_square", "inverse")
EXPONENTS = (-3, -2, -1, 0, 1)
PER_MATRIX = len(KINDS) * len(EXPONENTS)
STANDARD_GAUSSIAN = EXPONENTS.index(0)
_STRIP = 64  # rows whose kernels stay in the cache


def base_gammas(distances: np.ndarray) -> np.ndarray:
    """1 / mean D² over the distinct pairs of each matrix in (matrices, n, n)."""
    count = distances.shape[1]
    means = np.square(distances).sum((1, 2), dtype=np.float64) / (count * (count - 1))
    return 1 / np.where(means > 0, means, 1)


def base_kernels(distances: np.ndarray, gammas: np.ndarray) -> Iterator[np.ndarray]:
    """Kernels by matrix, then kind, then exponent j, with γ = 2^j · `gammas[matrix]`."""
    for matrix, gamma in zip(distances, gammas, strict=True):
        squared = np.square(matrix)
        scales = [float(gamma) * 2.0**exponent for exponent in EXPONENTS]
        yield from (np.exp(-scale * squared) for scale in scales)
        yield from (np.exp(-(scale**0.5) * matrix) for scale in scales)
        yield from (1 / (scale * squared + 1) for scale in scales)
        yield from (1 / (scale**0.5 * matrix + 1) for scale in scales)


def kernel_stack(distances: np.ndarray, gammas: np.ndarray) -> np.ndarray:
    stack = np.empty((len(distances) * PER_MATRIX, *distances.shape[1:]), distances.dtype)
    for start in range(0, distances.shape[1], _STRIP):
        strip = slice(start, start + _STRIP)
        for out, kernel in zip(stack, base_kernels(distances[:, strip], gammas), strict=True):
            out[strip] = kernel
    return stack


def squared_mmd(distances: np.ndarray, gammas: np.ndarray, is_target: np.ndarray) -> np.ndarray:
    """h_m = sᵀ K_m s, with s = 1 / n_source on the source and -1 / n_target on the target."""
    s = np.where(is_target, -1 / is_target.sum(), 1 / (~is_target).sum())
    h = np.zeros(len(distances) * PER_MATRIX)
    # By symmetry, the strips of the upper triangle count twice off the diagonal.
    for start in range(0, len(s), _STRIP):
        strip = slice(start, start + _STRIP)
        weights = np.r_[s[strip], 2 * s[start + _STRIP :]].astype(distances.dtype)
        kernels = base_kernels(distances[:, strip, start:], gammas)
        h += [s[strip] @ (kernel @ weights) for kernel in kernels]
    return h
