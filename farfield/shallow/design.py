"""Which points' labels would most reduce a Gaussian process's variance.

This is Cohn, Ghahramani and Jordan's criterion (JAIR 1996), with a weight for each point.
"""

import numpy as np
from scipy.linalg import solve_triangular


def most_informative(
    kernel: np.ndarray, weights: np.ndarray, noise: float, size: int
) -> np.ndarray:
    """`size` candidates, each of which most lowers the weighted sum of variances after the others.

    The first `len(weights)` rows of `kernel` are the candidates, and the rest have labels already.
    """
    count, weights = len(weights), weights.astype(kernel.dtype)
    covariance, labeled = kernel[:count, :count], kernel[count:, count:].astype(float)
    if len(labeled):
        root = np.linalg.cholesky(labeled + noise * np.eye(len(labeled))).astype(kernel.dtype)
        explained = solve_triangular(root, kernel[count:, :count], lower=True)
        covariance = covariance - explained.T @ explained
    variances = covariance.diagonal().astype(float)
    reach = (np.square(covariance) @ weights).astype(float)
    # A pick takes the outer product of one row of `steps` from the covariance. Keeping the rows
    # apart is much quicker than rewriting the matrix.
    steps, picks = np.zeros((size, count), kernel.dtype), np.zeros(size, int)
    for turn in range(size):
        gains, earlier = reach / (variances + noise), steps[:turn]
        gains[picks[:turn]] = -np.inf
        picks[turn] = pick = gains.argmax()
        steps[turn] = (covariance[pick] - earlier[:, pick] @ earlier) / np.sqrt(
            variances[pick] + noise
        )
        step, weighted = steps[turn], weights * steps[turn]
        overlap = covariance @ weighted - earlier @ weighted @ earlier
        reach += step * (step * (step @ weighted) - 2 * overlap)
        variances -= np.square(step)
    return picks
