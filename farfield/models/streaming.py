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
        self._model, self._columns = model, list[str]()
        self._extras = Extras(model, False, maps, sort) if maps or sort else None

    def answer_files(self, names: Sequence[str]) -> None:
        """The unreadable files are named in an error at the end."""
        inputs = open_inputs(names, self._model.kind)
        if causes := {Path(str(inputs.items[n])): cause for n, cause in self._answer(inputs)}:
            raise UnreadableFilesError(causes, pd.DataFrame(), len(inputs))

    def answer_lines(self, lines: Iterable[str]) -> None:
        """Each path gets its row before the next line is read.

        An unreadable file's row has only the path, since the other program may wait for a line.
        """
        self.answer_files([])  # The header tells that program that the model is ready.
        failures = 0
        for name in filter(str.strip, (line.rstrip("\r\n") for line in lines)):
            for path, fault in self._faults(name):
                log.error("error: %s", fault)
                self._print(pd.DataFrame({"path": [path]}, columns=self._columns))
                failures += 1
        if failures:
            raise FarfieldError(f"{failures} of the files could not be read")

    def _faults(self, name: str) -> Iterator[tuple[str, str]]:
        """Answer one line, and yield the path and the message for each unreadable file."""
        try:
            inputs = open_inputs([name], self._model.kind)
        except (FarfieldError, OSError) as error:
            yield printable(Path(name)), str(error)
        else:
            for place, cause in self._answer(inputs):
                yield inputs.names[place], f"{inputs.names[place]}: {cause}"

    def _answer(self, inputs: Inputs) -> Iterator[tuple[int, str]]:
        """Print the rows, and yield each unreadable file's place with its cause."""
        batches: Iterator[Batch] = self._model.predictor(inputs).batches(inputs, promptly=True)
        for batch in self._extras.added_to(inputs, batches) if self._extras else batches:
            self._print(batch.table)
            yield from batch.causes.items()

    def _print(self, table: pd.DataFrame) -> None:
        with tqdm.external_write_mode():
            print_table(table, header=not self._columns)
        self._columns = list(table.columns)
