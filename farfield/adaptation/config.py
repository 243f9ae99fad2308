"""All that decides a round of adapting, for Python, the command line, `deploy` and the desk."""

import logging
import math
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from farfield.core.errors import FarfieldError, check_choice, some_of
from farfield.datasets.class_names import KnownClasses, cell_text
from farfield.trust.thresholds import Goals

log = logging.getLogger(__name__)

DEFAULT = "default"  # as a setting's value: do not take it from the earlier round
USUAL_FALSE_ALARMS = 0.05
_STARTS = "source", "normal", "classes", "teacher"
_PER_ROUND = "target", "new_classes", "device", "working_folder"
_KEPT_SILENTLY = "method_settings", "tags"
_MAY_BE_PATHS = "source", "backbone", "weights", "classes", "teacher"


@dataclass(frozen=True)
class AdaptConfig:
    """`farfield.adapt` describes the fields. None means that a setting was not given."""

    source: Any = None
    target: Any = None
    method: Any = None
    method_settings: dict[str, Any] | None = None  # as under `methods` in params.yaml
    backbone: Any = None
    weights: Any = None
    classes: Any = None
    new_classes: Any = None
    teacher: Any = None
    shares: Any = None
    recall: Any = None
    accuracy: Any = None
    normal: Any = None
    false_alarms: Any = None
    tags: bool | None = None  # False if labels or an earlier round have one class a sample
    seed: int | None = None
    skip_unreadable: bool | None = None
    device: str = "auto"
    working_folder: Path = Path()  # where relative paths start

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> "AdaptConfig":
        """The configuration among these values, such as a command's arguments."""
        return cls(**{each.name: values[each.name] for each in fields(cls) if each.name in values})

    def after(self, earlier: "AdaptConfig") -> "AdaptConfig":
        """This configuration, with the earlier round's settings where it gives none."""
        own = {name: value for name, value in vars(self).items() if name not in _PER_ROUND}
        given = {name for name, value in own.items() if value is not None}
        given |= {"method_settings"} if "method" in given else set()
        given |= {"weights"} if "backbone" in given else set()
        kept: dict[str, Any] = {
            name: earlier.located(value) if name in _MAY_BE_PATHS else value
            for name in own
            if name not in given and (value := getattr(earlier, name)) not in (None, 0, "auto")
        }
        if "source" in kept and not _are_paths(kept["source"]):
            log.warning("The earlier round's source is not at hand, so this one goes without it.")
            del kept["source"]
        if shown := [
            f"{name} {some_of(list(map(str, value))) if isinstance(value, list) else value}"
            for name, value in kept.items()
            if name not in _KEPT_SILENTLY
        ]:
            log.warning(
                "As in the earlier round: %s. To drop a setting, give it as `%s`.",
                *("; ".join(shown), DEFAULT),
            )
        dropped = [name for name, value in own.items() if _is_default(value)]
        declared = [self.new_classes] if isinstance(self.new_classes, str) else self.new_classes
        kept["new_classes"] = list(dict.fromkeys([*(earlier.new_classes or ()), *(declared or ())]))
        kept |= dict.fromkeys(dropped)
        return replace(self, **kept)

    def starts_otherwise_than(self, earlier: "AdaptConfig") -> bool:
        """Whether it names a source, good samples, classes or a teacher that the other did not."""
        return bool(self._starts().items() - earlier._starts().items())

    def _starts(self) -> dict[str, str]:
        """Each as one text, however its paths are written."""
        stored, found = self.stored()[0], {}
        for name in stored.keys() & _STARTS:
            if not _is_default(value := stored[name]):
                parts = value if isinstance(value, list) else [value]
                found[name] = str([os.path.abspath(self.working_folder / str(p)) for p in parts])
        return found

    @property
    def uses_auto(self) -> bool:
        return str(getattr(self.method, "name", self.method or "auto")).casefold() == "auto"

    @property
    def allowed_alarms(self) -> float:
        """The share of normal samples that may be given another class."""
        if self.false_alarms is None:
            return USUAL_FALSE_ALARMS
        return _goal(_number(self.false_alarms, "false_alarms"), "false_alarms", 0.05)

    def located(self, value: Any) -> Any:
        """The value, with each name of an existing file made good for any working folder."""
        if isinstance(value, list | tuple):
            return list(map(self.located, value))
        if isinstance(value, str | os.PathLike) and self.working_folder != Path():
            with suppress(OSError, ValueError):
                if (path := self.working_folder / Path(value).expanduser()).exists():
                    return str(path)
        return value

    def stored(self) -> tuple[dict[str, Any], bool]:
        """The settings that JSON can hold, and whether that is all of them."""
        given = {name: value for name, value in vars(self).items() if value is not None}
        del given["working_folder"]
        if not isinstance(method := given.get("method", ""), str):
            settings = method.settings.model_dump(exclude_defaults=True)
            given |= {"method": method.name, "method_settings": {type(method).name: settings}}
        stored = {}
        for name, value in given.items():
            with suppress(TypeError):
                stored[name] = _as_json(value)
        return stored, len(stored) == len(given)

    def class_shares(self, classes: Sequence[str], source: Sequence[str]) -> np.ndarray | None:
        """Each class's share of the target. Classes that are not named divide the rest."""
        if self.shares is None:
            return None
        if isinstance(self.shares, str) and "=" not in self.shares:
            check_choice("shares", word := self.shares.strip().casefold(), ("even", "source"))
            if word == "source" and not source:
                raise FarfieldError("shares: there is no source to take them from")
            counts = [source.count(name) if word == "source" else 1 for name in classes]
            return np.array(counts) / sum(counts)
        named = _spelled(_by_class(self.shares, "shares"), classes, "shares")
        if not sum(named.values()):
            raise FarfieldError("shares: at least one must be above 0")
        if len(named) < len(classes) and sum(named.values()) > 1.01:
            raise FarfieldError(
                "shares: they add up to more than 1. Write 0.6 or 60%, or name every class"
            )
        rest = max(0, 1 - sum(named.values())) / max(1, len(classes) - len(named))
        shares = np.array([named.get(name, rest) for name in classes])
        return shares / shares.sum()

    def goals(self, classes: Sequence[str]) -> Goals:
        """Each may be text, as on the command line: `sound=0.9,cracked=80%`."""
        asked = {} if self.recall is None else _by_class(self.recall, "recall")
        recall = {name: _goal(share, f"recall of {name}") for name, share in asked.items()}
        accuracy = self.accuracy
        if accuracy is not None:
            accuracy = _goal(_number(accuracy, "accuracy"), "accuracy")
        return Goals(_spelled(recall, classes, "recall"), accuracy)


def _is_default(value: Any) -> bool:
    """The command line gives its sources as a list."""
    alone = value[0] if isinstance(value, list) and len(value) == 1 else value
    return isinstance(alone, str) and alone == DEFAULT


def _are_paths(value: Any) -> bool:
    each = value if isinstance(value, list) else [value]
    return all(isinstance(name, str) and os.path.exists(os.path.expanduser(name)) for name in each)


def _as_json(value: Any) -> Any:
    """Paths, names and numbers in plain lists and mappings. Anything else is a TypeError."""
    if value is None or isinstance(value, str | bool | int | float):
        return value
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Mapping):
        return {str(key): _as_json(each) for key, each in value.items()}
    is_list = isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype.kind != "f"
    if is_list or isinstance(value, list | tuple | pd.Series):
        return list(map(_as_json, value))
    return os.fspath(value)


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


def _goal(share: float, what: str, usual: float = 0.9) -> float:
    if not 0 < share < 1:
        raise FarfieldError(
            f"{what}: got {share:g}; it must lie between 0 and 1, such as {usual} or {usual:.0%}"
        )
    return share


def _spelled(values: dict[str, float], classes: Sequence[str], key: str) -> dict[str, float]:
    known = KnownClasses(classes)
    spelled = {known.find(name) or name: value for name, value in values.items()}
    for name in spelled:
        check_choice(key, name, classes)
    return spelled
