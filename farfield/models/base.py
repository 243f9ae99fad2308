"""What every exported model offers."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from farfield.core.errors import NO_MAPS, FarfieldError
from farfield.core.parallel import progress
from farfield.datasets.folders import printable
from farfield.datasets.inputs import Inputs, Picture, open_inputs
from farfield.datasets.manifest import find_name
from farfield.datasets.training_set import Views
from farfield.features.windows import WindowScorer
from farfield.models.extras import Extras, check_has_images
from farfield.models.maps import at_size
from farfield.models.predictor import Batch, Predictor
from farfield.tasks.base import Task
from farfield.tasks.single_label import SingleLabel

PathName = str | PathLike[str]
Columns = dict[str, np.ndarray]
# From samples to the readable ones' views, and the cause for each other one by its place.
ReadViews = Callable[[Inputs], tuple[Views, dict[int, str]]]
_building = threading.Lock()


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


def joined_table(inputs: Inputs, batches: Iterable[Batch]) -> pd.DataFrame:
    """The batches' rows as one table. If a file was unreadable, the error carries the table."""
    tables, causes = [], dict[Path, str]()
    for batch in batches:
        tables.append(batch.table)
        causes |= {Path(str(inputs.items[n])): cause for n, cause in batch.causes.items()}
    tables = [each for each in tables if len(each)] or tables[:1]
    table = pd.concat(tables, ignore_index=True) if len(tables) > 1 else tables[0]
    if causes:
        raise UnreadableFilesError(causes, table)
    return table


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
    task: Task = SingleLabel()
    _predictor: Predictor | None = None

    @abstractmethod
    def reader(self) -> ReadViews:
        """Make the networks ready. The function that it returns is safe in threads."""

    @abstractmethod
    def columns(self, views: Views) -> Columns:
        """`predict`'s columns, without the paths."""

    def evidence(
        self, sample: Picture, class_number: int, views: Views | None = None
    ) -> np.ndarray:
        """A float grid (rows, columns) over the whole upright image. Higher is more evidence.

        The sample's `views`, if they are at hand, may save a pass.
        """
        raise FarfieldError(NO_MAPS)

    def image_size(self, sample: Picture) -> tuple[int, int]:
        """The upright image's height and width."""
        raise FarfieldError(NO_MAPS)

    def preview(self, sample: Picture, longest: int) -> np.ndarray:
        """The upright image in RGB, shrunk to at most this many pixels a side."""
        raise FarfieldError(NO_MAPS)

    def for_inputs(self, inputs: Inputs) -> Self:
        """The model that answers for these inputs."""
        return self

    def predictor(self, inputs: Inputs) -> Predictor:
        """The predictor for this kind of inputs. The first call builds it."""
        with _building:
            model = self.for_inputs(inputs)
            model._predictor = model._predictor or Predictor(model)
            return model._predictor

    def __getstate__(self) -> dict[str, Any]:
        """A copy builds a predictor of its own."""
        return vars(self) | {"_predictor": None}

    def _stored_about(self) -> dict[str, Any]:
        """A backbone that was given by an absolute path is stored under its name alone."""
        backbone = Path(self.about.get("backbone") or "")
        return self.about | ({"backbone": backbone.name} if backbone.is_absolute() else {})

    def save(self, path: PathName) -> None:
        """Write the one file that `farfield.load` opens."""
        raise NotImplementedError

    def to_onnx(
        self,
        path: PathName,
        all_outputs: bool = False,
        *,
        fixed_size: bool = False,
        int8: Any = None,
    ) -> None:
        """Write an image model as ONNX. The graph takes images of any size, and gives `scores`.

        Parameters
        ----------
        all_outputs : bool
            Add `class` and, if `predict` gives them, `unfamiliar` and `review`.
        fixed_size : bool
            Leave the preprocessing out: the graph takes 8-bit images of the backbone's size.
        int8 : images, in any form that `predict` takes, optional
            Store the weights in 8 bits, if that costs under half a point of accuracy on these 200
            or more images. Otherwise it raises FarfieldError, and writes nothing.
        """
        raise FarfieldError("only image models can be written as ONNX")

    def window_scorer(self) -> WindowScorer:
        """What `farfield.timeline` scores a video's windows with."""
        raise FarfieldError("a timeline needs a model of clips, and this is one of images")

    def predict(
        self,
        files: Any,
        *,
        channel_order: str = "rgb",
        peaks: bool = False,
        maps: PathName | None = None,
        sort: PathName | None = None,
    ) -> pd.DataFrame:
        """Label images or clips.

        Parameters
        ----------
        files : a folder, archive or table, or a sequence of paths
            An image model also takes PIL images and arrays. One from `adapt` also takes a 2-D
            array of its features.
        channel_order : "rgb" or "bgr"
            The order of the colours in arrays. OpenCV's frames are "bgr". Files and PIL images
            know their own order.
        peaks : bool
            Add `peak_x` and `peak_y`: the pixel where `explain`'s map of the answer is highest.
        maps : path, optional
            A folder for a picture of each image under its map. It adds the peaks, and `map`.
        sort : path, optional
            A folder for a copy of each file, in a folder for its class or in `review`. It adds
            `copy`. No file of yours is moved or replaced.

        Returns
        -------
        pandas.DataFrame
            A row for each file: `path`, `class`, its `score`, and `score_<class>` for each class.
            A model from `adapt` adds `unfamiliar`, and `review` for an accuracy or several recalls.
            A model of tags has `tags`, joined by `;`, in place of `class`.
        """
        inputs = open_inputs(files, self.kind).in_rgb(channel_order)
        batches = self.predictor(inputs).batches(inputs)
        if peaks or maps or sort:
            folders = (Path(each).expanduser() if each else None for each in (maps, sort))
            batches = Extras(self, peaks, *folders).added_to(inputs, batches)
        return joined_table(inputs, batches)

    def explain(
        self, inputs: Any, name: str | None = None, *, channel_order: str = "rgb"
    ) -> list[np.ndarray]:
        """Map where in each image the model finds its evidence.

        Parameters
        ----------
        inputs : images, in any form that `predict` takes
        name : str, optional
            The class whose evidence is shown. By default it is each image's answer, or its
            likeliest tag.
        channel_order : "rgb" or "bgr"
            As in `predict`.

        Returns
        -------
        list of float32 arrays
            Each has its upright image's height and width. Higher is more evidence.
        """
        check_has_images(self, opened := open_inputs(inputs, self.kind).in_rgb(channel_order))
        name = None if name is None else find_name(str(name), self.classes, "name")
        named = self.named_in(self.predict(opened))
        numbers = [self.classes.index(name or own[0]) for own in named]
        return [
            at_size(self.evidence(sample, number), self.image_size(sample))
            for sample, number in zip(progress(opened.items, "maps"), numbers, strict=True)
        ]

    def named_in(self, table: pd.DataFrame) -> list[list[str]]:
        """The classes of each row's answer, the likeliest first. With no tag, the likeliest one."""
        columns = dict(table.items())
        scores = np.transpose([columns[f"score_{name}"] for name in self.classes])
        named = []
        for answer, own in zip(columns[self.task.column], scores, strict=True):
            ranked = [self.classes[number] for number in np.argsort(-own, kind="stable")]
            given = self.task.names_in(answer)
            named.append([name for name in ranked if name in given] or ranked[:1])
        return named

    def _with_scores(self, scores: np.ndarray, answers: Columns) -> Columns:
        if not np.isfinite(scores).all():
            raise FarfieldError("the model is damaged: its scores are not finite")
        by_class = {f"score_{name}": scores[:, c] for c, name in enumerate(self.classes)}
        return answers | by_class
