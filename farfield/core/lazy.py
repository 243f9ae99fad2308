"""A value that is computed when it is first needed."""

from collections.abc import Callable
from typing import Generic, TypeVar

Value = TypeVar("Value")


class Lazy(Generic[Value]):
    """Call it for the value. Unlike functools.cache, it can be pickled, as its value alone."""

    def __init__(self, compute: Callable[[], Value]) -> None:
        self._compute, self._values = compute, list[Value]()

    def __call__(self) -> Value:
        if not self._values:
            self._values.append(self._compute())
        return self._values[0]

    def __getstate__(self) -> dict[str, list[Value]]:
        return {"_values": [self()]}
