"""Timing, and the row that a benchmark reports."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

Result = TypeVar("Result")


@dataclass(frozen=True)
class Row:
    work: str
    unit: str
    ours: float
    peer: float
    target: str

    def __str__(self) -> str:
        figures = f"{self.ours:,.1f} | {self.peer:,.1f} | {self.ours / self.peer:.2f}"
        return f"| {self.work} | {self.unit} | {figures} | {self.target} |"


HEADER = "| Work | Unit | Farfield | Peer | Ratio | Target |\n|---|---|---|---|---|---|"


def timed(work: Callable[[], Result]) -> tuple[float, Result]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def best_times(*works: Callable[[], object], rounds: int = 3) -> list[float]:
    """Each work's shortest time. They take turns, so that a busy machine slows all alike."""
    times = [[timed(work)[0] for work in works] for _ in range(rounds)]
    return [min(column) for column in zip(*times, strict=True)]
