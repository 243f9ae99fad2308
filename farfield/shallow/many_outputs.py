"""Ridge regression of many outputs on the same inputs, where some outputs are unknown."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve


def regression_with_experts(
    inputs: np.ndarray,
    outputs: np.ndarray,
    experts: np.ndarray,
    spreads: np.ndarray,
    noise: float,
) -> tuple[np.ndarray, np.ndarray]:
    """For each output t, the weights w and the factors b that minimise, over its known rows,

        |inputs w + experts[:, t] b - outputs[:, t]|² / noise + |w|² + |b / spreads|²

    `outputs` is (n, T), with NaN for unknown, and `experts` (n, T, E). The results are (width, T)
    and (T, E). All outputs that are known for the same rows share one factorisation.
    """
    (count, width), tasks = inputs.shape, outputs.shape[1]
    weights, factors = np.zeros((width, tasks)), np.zeros((tasks, len(spreads)))
    wide, sides = count < width, np.concatenate([outputs[..., None], experts * spreads], 2)
    gram = (inputs @ inputs.T if wide else inputs.T @ inputs).astype(float)
    patterns: dict[bytes, list[int]] = {}
    for task, unknown in enumerate(np.isnan(outputs).T):
        patterns.setdefault(unknown.tobytes(), []).append(task)
    for own in patterns.values():
        known = ~np.isnan(outputs[:, own[0]])
        if not known.any():
            continue
        rows, wanted = inputs[known], sides[known][:, own].astype(inputs.dtype)
        flat = wanted.reshape(len(rows), -1)
        if wide:
            duals = _solve(gram[np.ix_(known, known)], flat, noise)
            ridged, left = rows.T @ duals, duals
        else:
            ridged = _solve(gram - inputs[~known].T @ inputs[~known], rows.T @ flat, noise)
            left = (flat - rows @ ridged) / noise
        # What the inputs leave unexplained of the outputs and of the experts sets the factors.
        products = wanted.transpose(1, 2, 0) @ left.reshape(wanted.shape).transpose(1, 0, 2)
        found = np.linalg.solve(products[:, 1:, 1:] + np.eye(len(spreads)), products[:, 1:, :1])
        ridged = ridged.reshape(width, len(own), -1)
        weights[:, own] = ridged[..., 0] - (ridged[..., 1:] * found[..., 0]).sum(2)
        factors[own] = found[..., 0] * spreads
    return weights, factors


def _solve(gram: np.ndarray, sides: np.ndarray, noise: float) -> np.ndarray:
    return cho_solve(cho_factor(gram + noise * np.eye(len(gram))), sides).astype(sides.dtype)
