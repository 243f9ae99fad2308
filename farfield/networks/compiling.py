"""torch.compile for pure functions, which run eagerly where it can't work."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

import torch

from farfield.core.errors import is_out_of_memory

log = logging.getLogger(__name__)
Function = TypeVar("Function", bound=Callable[..., Any])
faults: list[str] = []  # why compiling failed in this process, if it did


def compiled(function: Function, as_graph: bool) -> Function:
    """Compiling needs a C compiler, Triton and a recent GPU, and fails only in the first call."""
    made: list[Callable[..., Any]] = []

    def call(*arguments: Any) -> Any:
        if faults:
            return function(*arguments)
        try:
            if not made:
                mode = "reduce-overhead" if as_graph else None
                made.append(torch.compile(function, dynamic=False, mode=mode))
            result = made[0](*arguments)
        except Exception as error:
            if is_out_of_memory(error):
                raise
            result = function(*arguments)  # A fault of the function's own shows here.
            faults.append(" ".join(str(error).split())[:160] or type(error).__name__)
            log.warning(
                "torch.compile failed (%s), so the augmentation runs eagerly. "
                "`compute.compile: none` spares the attempt.",
                faults[0],
            )
        return result.clone() if as_graph else result  # The next replay overwrites the output.

    return cast(Function, call)
