"""Errors that the user can fix, shown as a message without a traceback."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from importlib import import_module
from importlib.util import find_spec
from typing import Any

NO_MAPS = "a map needs an image model and images, not clips or features"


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


class ClosedPipeError(FarfieldError):
    """The program that read standard output has stopped reading."""


class LaterVersionError(FarfieldError):
    def __init__(self, file: object) -> None:
        super().__init__(f"a later Farfield wrote {file}: upgrade Farfield")


class OutOfMemory(MemoryError):
    """The message names what did not fit, and the remedy."""


def is_out_of_memory(error: BaseException) -> bool:
    """torch has an exception for it only on CUDA. On MPS and the CPU it raises a RuntimeError."""
    words = "out ?of ?memory|invalid buffer size|alloc_failed|allocate memory|not enough memory"
    return isinstance(error, MemoryError) or (
        isinstance(error, RuntimeError) and bool(re.search(words, repr(error), re.IGNORECASE))
    )


@contextmanager
def needing_memory(what: object, remedy: str = "") -> Iterator[None]:
    """Say what did not fit, unless something within has said so more exactly."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, OutOfMemory) or not is_out_of_memory(error):
            raise
        remedies = ", or ".join(filter(None, [remedy, "close other programs"]))
        raise OutOfMemory(f"there is not enough memory for {what}: {remedies}") from error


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
