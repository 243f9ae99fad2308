"""Errors that the user can fix, shown as a message without a traceback."""

from collections.abc import Collection, Sequence
from difflib import get_close_matches
from importlib import import_module
from importlib.util import find_spec
from typing import Any


class FarfieldError(ValueError):
    """Bad input. The message names the cause and, where there is one, the remedy.

    Examples
    --------
    >>> import farfield
    >>> farfield.load("nowhere")
    Traceback (most recent call last):
    farfield.core.errors.FarfieldError: nowhere does not exist
    """


class UnfitDataError(FarfieldError):
    """The data is sound but can't serve this experiment. Others may still run."""


def check_choice(what: str, name: str, allowed: Collection[str]) -> None:
    """Refuse a name that is not allowed, and suggest the nearest one."""
    if name not in allowed:
        hint = "".join(f" (did you mean {near!r}?)" for near in get_close_matches(name, allowed, 1))
        raise FarfieldError(f"{what}: got {name!r}{hint}; allowed: {some_of(list(allowed), 30)}")


def some_of(names: Sequence[str], most: int = 8) -> str:
    """Join names for a one-line message."""
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def optional_library(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        message = f"this backbone needs {name}: install it"
        raise FarfieldError(message) from error


def check_onnx() -> None:
    if not find_spec("onnxscript"):
        raise FarfieldError(
            "writing ONNX, or a backbone that is your own module, needs the `onnx` extra"
        )
