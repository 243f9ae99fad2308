"""What every exported model offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from farfield.core.errors import FarfieldError, needing_memory
from farfield.core.storage import Arrays, load_arrays
from farfield.datasets.folders import printable
from farfield.datasets.inputs import Inputs, open_inputs
from farfield.features.windows import WindowScorer

PathName = str | PathLike[str]


class UnreadableFilesError(FarfieldError):
    """Some of the files given to `Model.predict` could not be read.

    Attributes
    ----------
    causes : dict
        The reason for each unreadable file, by its path.
    predictions : pandas.DataFrame
        The rows of all the other files.

    Examples
    --------
    >>> import numpy as np, farfield
    >>> images = np.random.default_rng(0).integers(0, 255, (40, 16, 16, 3), np.uint8)
    >>> found = farfield.compare(images, ["cat", "dog"] * 20, ["a"] * 20 + ["b"] * 20, "probe")
    >>> try:
    ...     found.model("probe").predict("gone.jpg")
    ... except farfield.UnreadableFilesError as error:
    ...     print(list(error.causes.values()), len(error.predictions))
    ['No such file or directory'] 0
    """

    def __init__(
        self, causes: dict[Path, str], predictions: pd.DataFrame, files: int | None = None
    ) -> None:
        listing = "".join(f"\n  {printable(path)}: {cause}" for path, cause in causes.items())
        files = files or len(causes) + len(predictions)
        super().__init__(f"{len(causes)} of {files} files can't be read:{listing}")
        self.causes, self.predictions = causes, predictions


@contextmanager
def stored_model(path: Path) -> Iterator[tuple[Arrays, dict[str, Any]]]:
    """A model file's arrays and description. A failure to build from them names the file.

    Format 1 has no checksum, so damage shows only in values, shapes and names.
    """
    arrays, description = load_arrays(path)
    try:
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise FarfieldError("some of its numbers are not finite")
        with needing_memory(path):
            yield arrays, description
    except Exception as error:
        if isinstance(error, MemoryError) or isinstance(error.__cause__, ImportError):
            raise
        cause = str(error).strip().partition("\n")[0]
        raise FarfieldError(f"{path} is damaged: {cause}") from error


class Model(ABC):
    """A classifier that labels new files by itself. `farfield.load` opens one.

    Attributes
    ----------
    kind : str
        What it labels: "images" or "videos".
    classes : list of str
    about : dict
        The method, backbone and split that made it.

    Examples
    --------
    >>> import numpy as np, farfield
    >>> images = np.random.default_rng(0).integers(0, 255, (40, 16, 16, 3), np.uint8)
    >>> found = farfield.compare(images, ["cat", "dog"] * 20, ["a"] * 20 + ["b"] * 20, "probe")
    >>> from PIL import Image
    >>> Image.fromarray(images[0]).save("new.png")
    >>> list(found.model("probe").predict("new.png").columns)
    ['path', 'class', 'score', 'score_cat', 'score_dog']
    """

    kind: str
    classes: list[str]
    about: dict[str, Any]

    @abstractmethod
    def _predict(self, inputs: Inputs) -> tuple[pd.DataFrame, dict[int, str]]:
        """The readable samples' rows, as from `_table`, and the cause for each other place."""

    def save(self, path: PathName) -> None:
        """Write the one file that `farfield.load` opens."""
        raise NotImplementedError

    def to_onnx(self, path: PathName, all_outputs: bool = False) -> None:
        """Write an image model as ONNX, with its class names in the metadata.

        Its output is `scores`. `all_outputs` adds `class` and, if `predict` gives them,
        `unfamiliar` and `review`.
        """
        raise FarfieldError("only image models can be written as ONNX")

    def window_scorer(self) -> WindowScorer:
        """What `farfield.timeline` scores a video's windows with."""
        raise FarfieldError("a timeline needs a model of clips, and this is one of images")

    def predict(self, files: Any) -> pd.DataFrame:
        """Label images or clips.

        Parameters
        ----------
        files : a folder, archive or table, or a sequence of paths
            An image model also takes PIL images and uint8 arrays. One from `adapt` also takes a 2-D
            array of its features.

        Returns
        -------
        pandas.DataFrame
            A row for each file: `path`, `class`, its `score`, and `score_<class>` for each class.
            A model from `adapt` adds `unfamiliar` and, if it was asked for an accuracy, `review`.
        """
        inputs = open_inputs(files, self.kind)
        table, causes = self._predict(inputs)
        table.insert(0, "path", [name for n, name in enumerate(inputs.names) if n not in causes])
        if causes:
            raise UnreadableFilesError(
                {Path(str(inputs.items[n])): c for n, c in causes.items()}, table
            )
        return table

    def _table(
        self, scores: np.ndarray, chosen: np.ndarray | None = None, **more: np.ndarray
    ) -> pd.DataFrame:
        if not np.isfinite(scores).all():
            raise FarfieldError("the model is damaged: its scores are not finite")
        chosen = scores.argmax(1) if chosen is None else chosen
        return pd.DataFrame({
            "class": np.array(self.classes)[chosen],
            "score": scores[np.arange(len(scores)), chosen],
            **more,
            **{f"score_{name}": scores[:, c] for c, name in enumerate(self.classes)},
        })  # fmt: skip
