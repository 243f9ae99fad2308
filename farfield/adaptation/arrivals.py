"""Which of a target's samples a result's earlier rounds had, since labels vouch only for those."""

from pathlib import Path

import numpy as np

from farfield.core.files import write_text
from farfield.datasets.inputs import Inputs

ARRIVALS, _HEADER = ".arrivals", "version 1"  # Each further line lists one round's new samples.
_DIGITS = 12


def _rounds(folder: Path) -> list[list[str]]:
    file = folder / ARRIVALS
    lines = file.read_text(errors="replace").splitlines() if file.exists() else []
    return [line.split() for line in lines[1:]] if lines[:1] == [_HEADER] else []


def read_arrivals(folder: Path, target: Inputs) -> np.ndarray:
    """For each sample, the number of the round in which it was new. The first is 0."""
    if not (rounds := _rounds(folder)):
        return np.zeros(len(target), int)
    first = {key: number for number, keys in enumerate(rounds) for key in keys}
    found = [first.get(key[:_DIGITS], len(rounds)) for key in target.keys]
    return np.unique(found, return_inverse=True)[1]


def record_arrivals(folder: Path, target: Inputs, arrivals: np.ndarray) -> None:
    rounds, keys = _rounds(folder), np.array([key[:_DIGITS] for key in target.keys])
    new = ~np.isin(keys, ["", *(key for each in rounds for key in each)])
    if new.any():
        rounds += [keys[new & (arrivals == n)].tolist() for n in np.unique(arrivals[new])]
        write_text(folder / ARRIVALS, "\n".join([_HEADER, *map(" ".join, rounds), ""]))
