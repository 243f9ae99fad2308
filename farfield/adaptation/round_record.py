"""What a result's folder keeps from one round to the next, besides its labels."""

import os
import uuid
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from farfield.adaptation.config import AdaptConfig
from farfield.core.errors import LaterVersionError
from farfield.core.files import read_json, write_json, write_text
from farfield.datasets.inputs import Inputs
from farfield.models.migrations import round_record
from farfield.trust.accuracy import Accuracy

ROUND, _VERSION = "round.json", 2
ARRIVALS, _HEADER = ".arrivals", "version 1"  # Each further line lists one round's new samples.
_DIGITS = 12


class Asking(NamedTuple):
    """How many samples to_label.csv asks for. None is the default."""

    chosen: int | None = None
    check: int | None = None
    sample: int | None = None


@dataclass(frozen=True)
class RoundRecord:
    """The content of round.json."""

    settings: dict[str, Any] = field(default_factory=dict)  # the fields of an `AdaptConfig`
    can_reopen: bool = False  # False if some of them were in memory only
    places: list[str] = field(default_factory=list)  # the working folder: relative, and absolute
    asking: list[int | None] = field(default_factory=list)
    curve: list[dict[str, float]] = field(default_factory=list)  # accuracy by number of labels
    labels_file: str | None = None  # if the labels live in a table outside the folder
    is_stage: bool = False  # whether DVC empties the folder
    # Tells this folder's unsaved labels from another's, in a browser that has seen both.
    lineage: str = field(default_factory=lambda: uuid.uuid4().hex)

    @classmethod
    def of(cls, config: AdaptConfig) -> "RoundRecord":
        return cls(*config.stored(), [os.path.abspath(config.working_folder)])

    @classmethod
    def read(cls, folder: Path) -> "RoundRecord":
        """A new one, if the folder has none or a damaged one."""
        try:
            stored = read_json(folder / ROUND)
            if stored["version"] <= _VERSION:
                return cls(**round_record(stored))
        except (OSError, ValueError, TypeError, KeyError, AttributeError):
            return cls()
        raise LaterVersionError(folder / ROUND)

    def write(self, folder: Path) -> None:
        write_json(folder / ROUND, {"version": _VERSION} | asdict(self))

    def configs(self, folder: Path) -> list[AdaptConfig]:
        """The round's configuration if its files moved with the result, and if they stayed."""
        places = dict.fromkeys((folder / place).resolve() for place in self.places)
        return [AdaptConfig.of(self.settings | {"working_folder": place}) for place in places]

    def saved_in(self, folder: Path, asking: Asking) -> "RoundRecord":
        """This round as the next one of the folder."""
        before, places = RoundRecord.read(folder), self.places[-1:]
        with suppress(ValueError):  # On Windows, no relative path leads to another drive.
            relative = os.path.relpath(os.path.realpath(places[0]), folder.resolve())
            places.insert(0, Path(relative).as_posix())
        return replace(
            self, places=places, asking=list(asking), curve=before.curve, lineage=before.lineage
        )

    def with_point(self, labels: int, accuracy: Accuracy | None) -> "RoundRecord":
        """The curve then ends at this number of labels."""
        curve = [point for point in self.curve if point["labels"] < labels]
        if accuracy:
            figures = {key: round(getattr(accuracy, key), 4) for key in ("value", "low", "high")}
            curve.append({"labels": labels} | figures)
        return replace(self, curve=curve)


def _rounds(folder: Path) -> list[list[str]]:
    file = folder / ARRIVALS
    lines = file.read_text("utf-8", "replace").splitlines() if file.exists() else []
    return [line.split() for line in lines[1:]] if lines[:1] == [_HEADER] else []


def known_share(folder: Path, target: Inputs) -> float:
    """The share of the target's samples that some round in this folder had."""
    known = {key for keys in _rounds(folder) for key in keys}
    return float(np.mean([key[:_DIGITS] in known for key in target.keys])) if known else 1.0


def read_arrivals(folder: Path, target: Inputs) -> np.ndarray:
    """For each sample, the number of the round in which it was new. The first is 0."""
    if not (rounds := _rounds(folder)):
        return np.zeros(len(target), int)
    first = {key: number for number, keys in enumerate(rounds) for key in keys}
    found = [first.get(key[:_DIGITS], len(rounds)) for key in target.keys]
    return np.unique(found, return_inverse=True)[1]


def record_arrivals(folder: Path, target: Inputs, arrivals: np.ndarray) -> None:
    """Random labels vouch only for the samples that they were drawn from."""
    rounds, keys = _rounds(folder), np.array([key[:_DIGITS] for key in target.keys])
    new = ~np.isin(keys, ["", *(key for each in rounds for key in each)])
    if new.any():
        rounds += [keys[new & (arrivals == n)].tolist() for n in np.unique(arrivals[new])]
        write_text(folder / ARRIVALS, "\n".join([_HEADER, *map(" ".join, rounds), ""]))
