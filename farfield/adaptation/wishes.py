"""What the user knows of the target, and what they ask of the model."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from farfield.core.errors import FarfieldError, check_choice
from farfield.datasets.class_names import KnownClasses, cell_text


@dataclass(frozen=True)
class Wishes:
    shares: str | dict[str, float] | None = None  # "even", "source", or a share for each class
    recall: dict[str, float] | None = None
    accuracy: float | None = None

    @classmethod
    def read(cls, shares: Any = None, recall: Any = None, accuracy: Any = None) -> "Wishes":
        """Each may be text, as on the command line: `sound=0.9,cracked=10%`."""
        if isinstance(shares, str) and "=" not in shares:
            check_choice("shares", shares := shares.strip().casefold(), ("even", "source"))
        elif shares is not None:
            shares = _by_class(shares, "shares")
            if not sum(shares.values()):
                raise FarfieldError("shares: at least one must be above 0")
        if recall is not None:
            recall = {
                n: _promise(v, f"recall of {n}") for n, v in _by_class(recall, "recall").items()
            }
        accuracy = None if accuracy is None else _promise(_number(accuracy, "accuracy"), "accuracy")
        return cls(shares, recall, accuracy)

    def share_of_each(self, classes: Sequence[str], source: Sequence[str]) -> np.ndarray | None:
        """Classes that are not named divide what is left to 1 among them."""
        if not isinstance(self.shares, dict):
            if self.shares == "source" and not source:
                raise FarfieldError("shares: there is no source to take them from")
            counts = [source.count(name) if self.shares == "source" else 1 for name in classes]
            return None if self.shares is None else np.array(counts) / sum(counts)
        named = _spelled(self.shares, classes, "shares")
        if len(named) < len(classes) and sum(named.values()) > 1.01:
            raise FarfieldError(
                "shares: they add up to more than 1. Write 0.6 or 60%, or name every class"
            )
        rest = max(0, 1 - sum(named.values())) / max(1, len(classes) - len(named))
        shares = np.array([named.get(name, rest) for name in classes])
        return shares / shares.sum()

    def recall_of(self, classes: Sequence[str]) -> dict[str, float]:
        return _spelled(self.recall or {}, classes, "recall")


def _by_class(given: Any, key: str) -> dict[str, float]:
    if isinstance(given, str):
        pairs = [pair.rpartition("=") for pair in given.split(",") if pair.strip()]
        if not pairs or not all(name.strip() for name, _, _ in pairs):
            raise FarfieldError(f"{key}: got {given!r}; write it as CLASS=0.9, with commas between")
        given = {name: value for name, _, value in pairs}
    if not isinstance(given, Mapping) and not hasattr(given, "items"):
        raise FarfieldError(
            f"{key}: give a mapping from class to share, such as {{'cracked': 0.9}}"
        )
    return {cell_text(name): _number(value, f"{key} of {name}") for name, value in given.items()}


def _number(value: Any, what: str) -> float:
    text = str(value).strip()
    try:
        number = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        number = math.nan
    if not 0 <= number < math.inf:
        raise FarfieldError(f"{what}: got {value!r}; give a share such as 0.9 or 90%")
    return number


def _promise(share: float, what: str) -> float:
    if not 0 < share < 1:
        raise FarfieldError(
            f"{what}: got {share:g}; it must lie between 0 and 1, such as 0.9 or 90%"
        )
    return share


def _spelled(values: dict[str, float], classes: Sequence[str], key: str) -> dict[str, float]:
    known = KnownClasses(classes)
    spelled = {known.find(name) or name: value for name, value in values.items()}
    for name in spelled:
        check_choice(key, name, classes)
    return spelled
