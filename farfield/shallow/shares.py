"""A target's class shares: moving scores toward given ones, and what the target says of its own."""

import numpy as np
from scipy.special import gammaln

_FEW_CUTS = 0.05  # Even true labels cut about this share of the edges between neighbours.
# The usual flatness of one class in several styles. A higher bar would also stop even targets that
# a strong shift, or a bias of the class names, puts into one class.
_OF_ONE_CLASS = 0.4


def share_factors(
    beliefs: np.ndarray, shares: np.ndarray, steps: int, strength: float = 1
) -> np.ndarray:
    """A factor for each class, under which the beliefs' totals approach the shares (Sinkhorn).

    Below a `strength` of 1 the steps are damped, so that a class that really is small stays so.
    """
    factors = np.ones(len(shares))
    for _ in range(steps):
        totals = factors * (1 / (beliefs @ factors + 1e-300) @ beliefs) / len(beliefs)
        factors = (factors * shares / (totals + 1e-12)) ** strength
    return factors


def flatness(scores: np.ndarray) -> tuple[float, float]:
    """Whether the scores fall into groups of comparable size, and that figure's standard error.

    It is 1 for equal, tight groups, 0 for a normal distribution, and negative for one large group
    beside a few small ones. It rests on Mardia's kurtosis, which no shift of the scores changes.
    """
    centred = scores - scores.mean(0)
    squares, covariance = np.square(centred).sum(1), centred.T @ centred / len(scores)
    if squares.mean() < 1e-9:
        return -np.inf, 1.0
    rank = covariance.trace() ** 2 / np.square(covariance).sum()
    error = (2 * (rank + 2) / rank / len(scores)) ** 0.5
    return float(1 - squares.var() / squares.mean() ** 2 * rank / 2), float(error)


def looks_even(scores: np.ndarray) -> float:
    """From 0 to 1, as the scores' flatness goes from one standard error to three above a bar.

    The styles of a single class can be flat too. So the bar rises as far as all samples get the
    same scores, which a shift explains no better than one class does.
    """
    flat, error = flatness(scores)
    alike = np.square(scores.mean(0)).mean() / (np.square(scores).mean() + 1e-12)
    return float(np.clip(((flat - _OF_ONE_CLASS * alike) / error - 1) / 2, 0, 1))


def several_large(scores: np.ndarray) -> float:
    """From 0 to 1: how plainly no class dwarfs the others.

    There is none such if the scores are flat, or if no class comes near half of the predictions.
    """
    largest = np.bincount(scores.argmax(1)).max() / len(scores)
    return float(np.clip(max(looks_even(scores), 2 - 4 * largest), 0, 1))


def evenness(counts: np.ndarray) -> float:
    """The Bayes factor of even shares against any shares, given the labels' counts by class.

    It is at most 1, since a user may have labeled evenly on purpose.
    """
    size, total = len(counts), counts.sum()
    anyhow = gammaln(size) + gammaln(counts + 1).sum() - gammaln(size + total)
    return float(np.exp(min(0, -total * np.log(size) - anyhow)))


def impurity(labels: np.ndarray, neighbours: np.ndarray) -> float:
    """How often neighbours differ in their labels, against how often two random samples do."""
    shares, floor = np.bincount(labels) / len(labels), _FEW_CUTS
    return float(
        ((labels[neighbours] != labels[:, None]).mean() + floor) / (1 - shares @ shares + floor)
    )
