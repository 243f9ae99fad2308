"""`farfield predict`: each row is printed when it is made, and none is kept."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import pandas as pd
from tqdm import tqdm

from farfield.core.errors import FarfieldError
from farfield.core.tables import print_table
from farfield.datasets.folders import printable
from farfield.datasets.inputs import Inputs, open_inputs
from farfield.models.base import Model, UnreadableFilesError
from farfield.models.extras import Extras
from farfield.models.predictor import Batch

log = logging.getLogger(__name__)


class RowPrinter:
    """Prints one table, whose rows come from any number of inputs."""

    def __init__(self, model: Model, maps: Path | None, sort: Path | None) -> None:
        self._model, self._has_header = model, False
        self._extras = Extras(model, False, maps, sort) if maps or sort else None

    def answer_files(self, names: Sequence[str]) -> None:
        """The unreadable files are named in an error at the end."""
        inputs = open_inputs(names, self._model.kind)
        if causes := dict(self._answer(inputs)):
            raise UnreadableFilesError(causes, pd.DataFrame(), len(inputs))

    def answer_lines(self, lines: Iterable[str]) -> None:
        """Each path is answered, or named as unreadable, before the next line is read."""
        self.answer_files([])  # The header tells the other program that the model is ready.
        failures = 0
        for name in filter(str.strip, (line.rstrip("\r\n") for line in lines)):
            for fault in self._faults(name):
                log.error("error: %s", fault)
                failures += 1
        if failures:
            raise FarfieldError(f"{failures} of the files could not be read")

    def _faults(self, name: str) -> Iterator[str]:
        try:
            inputs = open_inputs([name], self._model.kind)
        except (FarfieldError, OSError) as error:
            yield str(error)
        else:
            yield from (f"{printable(path)}: {cause}" for path, cause in self._answer(inputs))

    def _answer(self, inputs: Inputs) -> Iterator[tuple[Path, str]]:
        """Print the rows, and yield each unreadable file with its cause."""
        batches: Iterator[Batch] = self._model.predictor(inputs).batches(inputs, promptly=True)
        for batch in self._extras.added_to(inputs, batches) if self._extras else batches:
            with tqdm.external_write_mode():
                print_table(batch.table, header=not self._has_header)
            self._has_header = True
            yield from ((Path(str(inputs.items[n])), cause) for n, cause in batch.causes.items())
