"""A small quadratic program over weights that sum to 1."""

import numpy as np


def solve_on_simplex(hessian: np.ndarray, linear: np.ndarray) -> np.ndarray:
    """Minimise ½ xᵀHx + linearᵀx over x ≥ 0 with Σx = 1. H must be positive definite.

    On the simplex the objective is |Ax|² plus a constant. Non-negative least squares for Au = 0 and
    Σu = 1 finds a multiple of its minimiser.
    """
    from scipy.optimize import nnls  # `farfield predict` starts sooner without SciPy.

    root = np.linalg.cholesky(hessian)
    points = root.T + np.linalg.solve(root, linear - linear.min())[:, None]
    points /= np.linalg.norm(points, axis=0).max() or 1
    system = np.vstack([points, np.ones(len(linear))])
    found, _ = nnls(system, np.eye(len(system))[-1], maxiter=50 * len(linear))
    return found / found.sum()
