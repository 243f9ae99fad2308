"""Accuracy with its interval."""

from dataclasses import dataclass

_Z = 1.959964  # 95% of a normal distribution lies within this many deviations


@dataclass(frozen=True)
class Accuracy:
    """The share of right answers among `count` check labels, and its 95% interval, from 0 to 1."""

    value: float
    low: float
    high: float
    count: int

    @classmethod
    def of(cls, right: int, count: int) -> "Accuracy":
        """Wilson's score interval, which stays near 95% for few labels and high accuracies."""
        middle = (right + _Z**2 / 2) / (count + _Z**2)
        reach = _Z * (right * (count - right) / count + _Z**2 / 4) ** 0.5 / (count + _Z**2)
        return cls(right / count, max(0.0, middle - reach), min(1.0, middle + reach), count)
