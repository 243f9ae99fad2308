"""round.json: what a result's folder remembers from one round to the next, besides its labels."""

import os
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from farfield.adaptation.store import LaterVersionError
from farfield.core.errors import FarfieldError
from farfield.core.files import read_json, write_json
from farfield.trust.accuracy import Accuracy

MEMORY, _VERSION = "round.json", 1


@dataclass
class Memory:
    # Tells this folder's unsaved labels from another's, in a browser that has seen both.
    lineage: str = field(default_factory=lambda: uuid.uuid4().hex)
    added: list[str] = field(default_factory=list)  # the target's own classes, the oldest first
    curve: list[dict[str, float]] = field(default_factory=list)  # accuracy by number of labels
    call: dict[str, Any] | None = None  # `adapt`'s arguments, unless some were in memory
    places: list[str] = field(default_factory=list)  # the working folder: relative, and absolute
    asking: list[int | None] = field(default_factory=list)  # `save`'s count, check and sample
    last_table: str = ""  # the digest of the last table of labels that was given
    labels_file: str | None = None  # if the labels live in a table outside the folder
    is_stage: bool = False  # whether DVC empties the folder

    @classmethod
    def read(cls, folder: Path) -> "Memory":
        """A new one, if the folder has none or a damaged one."""
        try:
            stored = read_json(folder / MEMORY)
            if stored.pop("version") <= _VERSION:
                return cls(**stored)
        except (OSError, ValueError, TypeError, KeyError, AttributeError):
            return cls()
        raise LaterVersionError(folder / MEMORY)

    def write(self, folder: Path) -> None:
        write_json(folder / MEMORY, {"version": _VERSION} | asdict(self))

    def note(self, added: Iterable[str], labels: int, accuracy: Accuracy | None) -> None:
        """Take in a fit's own classes, and its point of the curve."""
        self.added = list(dict.fromkeys([*self.added, *added]))
        self.curve = [point for point in self.curve if point["labels"] < labels]
        if accuracy:
            figures = {key: round(getattr(accuracy, key), 4) for key in ("value", "low", "high")}
            self.curve.append({"labels": labels} | figures)


def as_json(value: Any) -> Any:
    """Paths, names and numbers in plain lists and mappings. Anything else is refused."""
    if value is None or isinstance(value, str | bool | int | float):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Mapping):
        return {str(key): as_json(each) for key, each in value.items()}
    if isinstance(value, list | tuple | pd.Series) or (
        isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype.kind != "f"
    ):
        return list(map(as_json, value))
    raise FarfieldError(f"a {type(value).__name__} is in memory only")
