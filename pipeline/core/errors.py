"""Errors that the user can fix, shown as a message without a traceback."""

from collections.abc import Sequence


class FarfieldError(ValueError):
    """Bad input. The message names the cause and, where there is one, the remedy."""


class UnfitDataError(FarfieldError):
    """The data is sound but can't serve this experiment. Others may still run."""


def some_of(names: Sequence[str], most: int = 8) -> str:
    """Join names for a one-line message."""
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
