"""A model that is ready to answer."""

import threading
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from farfield.core.parallel import progress
from farfield.datasets.inputs import Inputs
from farfield.datasets.training_set import Views

if TYPE_CHECKING:
    from farfield.models.base import Model

_FEATURES_AT_ONCE = 8192
_FILES_AT_ONCE = {"images": 256, "videos": 32}
_FILES_PROMPTLY = 32
# Reading a clip limits the threads of the whole process for a while, so callers take turns.
_reading_clips = threading.Lock()


@dataclass(frozen=True)
class Batch:
    """The answers for some of the inputs."""

    table: pd.DataFrame  # `predict`'s rows for the readable samples
    views: Views  # of the same samples
    places: list[int]  # of the same samples, among the inputs
    causes: dict[int, str]  # why a sample has no row, by its place among the inputs


class Predictor:
    """Answers a batch at a time. It is built once, threads can share it, and it writes nothing."""

    def __init__(self, model: "Model") -> None:
        self._model, self._read = model, model.reader()

    def batches(self, inputs: Inputs, promptly: bool = False) -> Iterator[Batch]:
        """Yield each batch when it is answered. With no inputs there is one, which is empty.

        `promptly` begins with a single file, and keeps the batches small.
        """
        most = size = _FEATURES_AT_ONCE if inputs.are_features else _FILES_AT_ONCE[self._model.kind]
        if promptly and not inputs.are_features:
            size, most = 1, min(most, _FILES_PROMPTLY)
        if len(inputs) <= size:
            yield self._answer(inputs, np.arange(len(inputs)))
            return
        with progress(None, "predicting", total=len(inputs)) as bar:
            start = 0
            while start < len(inputs):
                places = np.arange(start, min(start + size, len(inputs)))
                yield self._answer(inputs.pick(places), places)
                bar.update(len(places))
                start, size = start + size, min(2 * size, most)

    def _answer(self, inputs: Inputs, places: np.ndarray) -> Batch:
        with _reading_clips if self._model.kind == "videos" else nullcontext():
            views, causes = self._read(inputs)
        paths = [name for n, name in enumerate(inputs.names) if n not in causes]
        # pandas changes the warning filters as it adds a column, which is unsafe in threads.
        table = pd.DataFrame({"path": paths, **self._model.columns(views)})
        read = [int(place) for n, place in enumerate(places) if n not in causes]
        return Batch(table, views, read, {int(places[n]): cause for n, cause in causes.items()})
