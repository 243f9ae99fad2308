"""Logistic regression with soft targets and weights."""

from collections.abc import Iterable, Iterator

import numpy as np

from farfield.core.linear import LinearProbe

_BIAS_PENALTY = 1e-3  # keeps the bias of a class with no sample finite


def softmax(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.max(1, keepdims=True))
    return odds / odds.sum(1, keepdims=True)


def one_hot(labels: np.ndarray, classes: int) -> np.ndarray:
    return (labels[:, None] == np.arange(classes)).astype(np.float32)


def fit_regression(inputs: np.ndarray, targets: np.ndarray, C: float) -> LinearProbe:
    """Minimise C · Σ_ic -targets_ic · log p_ic + ½ |W|², where p = softmax(W x + b).

    A row of `targets` is a sample's class probabilities, times its weight.
    """
    return next(regression_path(inputs, targets, [C]))


def regression_path(
    inputs: np.ndarray, targets: np.ndarray, Cs: Iterable[float], tolerance: float = 1e-6
) -> Iterator[LinearProbe]:
    """`fit_regression` for each C, of which each starts from the solution before it."""
    from scipy.optimize import minimize  # `farfield predict` starts sooner without SciPy.

    mean = inputs.mean(0, dtype=np.float64).astype(np.float32)
    inputs, targets = inputs.astype(np.float32) - mean, targets.astype(np.float32)
    weights = targets.sum(1, keepdims=True)
    variances, axes = _principal_axes(inputs * np.sqrt(weights))
    rotated, curvatures = inputs @ axes, np.r_[variances, weights.sum()] * 0.05 / targets.shape[1]
    solution = np.zeros((len(curvatures), targets.shape[1]))
    for C in Cs:
        # In coordinates that even out the curvature, L-BFGS needs a few times fewer steps.
        scales = 1 / np.sqrt(curvatures + 1 / C)[:, None]
        found = minimize(
            _objective, (solution / scales).ravel(), (rotated, targets, weights, scales, C),
            method="L-BFGS-B", jac=True, options={"maxiter": 200, "ftol": tolerance},
        )  # fmt: skip
        solution = found.x.reshape(solution.shape) * scales
        slopes, bias = (axes @ solution[:-1]).astype(np.float32), solution[-1].astype(np.float32)
        yield LinearProbe(np.ascontiguousarray(slopes.T), bias - mean @ slopes)


def _principal_axes(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sums of squares along orthonormal axes that span the points, and those axes."""
    if len(points) < points.shape[1]:
        _, lengths, axes = np.linalg.svd(points, full_matrices=False)
        return np.square(lengths), axes.T
    variances, axes = np.linalg.eigh((points.T @ points).astype(np.float64))
    return variances.clip(0), axes.astype(np.float32)


def _objective(
    flat: np.ndarray, inputs: np.ndarray, targets: np.ndarray, weights: np.ndarray,
    scales: np.ndarray, C: float,
) -> tuple[float, np.ndarray]:  # fmt: skip
    solution = (flat.reshape(len(scales), -1) * scales).astype(np.float32)
    slopes, bias = solution[:-1], solution[-1]
    logits = inputs @ slopes + bias
    logits -= logits.max(1, keepdims=True)
    odds = np.exp(logits)
    totals = odds.sum(1, keepdims=True)
    loss = (weights * np.log(totals)).sum(dtype=float) - (targets * logits).sum(dtype=float)
    loss += np.square(slopes).sum(dtype=float) / (2 * C) + _BIAS_PENALTY * (bias @ bias) / 2
    residuals = odds * (weights / totals) - targets
    by_slopes = (residuals.T @ inputs).T + slopes / C  # BLAS is faster this way round.
    by_bias = residuals.sum(0) + _BIAS_PENALTY * bias
    return loss, (np.vstack([by_slopes, by_bias]) * scales).ravel()
