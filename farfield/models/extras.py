"""What `predict` adds to a batch of answers on request: peaks, map pictures and sorted copies."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any

import pandas as pd

from farfield.core.errors import NO_MAPS, FarfieldError
from farfield.core.files import fingerprint
from farfield.core.parallel import progress
from farfield.datasets.folders import printable
from farfield.datasets.inputs import Inputs, Picture
from farfield.datasets.tags import NO_TAGS, SEPARATOR
from farfield.datasets.training_set import Views
from farfield.models.maps import as_png, at_size, overlay, peak_of
from farfield.models.output_folder import OutputFolder, distinct_names, portable
from farfield.models.predictor import Batch

if TYPE_CHECKING:
    from farfield.models.base import Model

REVIEW = "review"
_LONGEST_SIDE = 2048  # of a map's picture


def check_has_images(model: "Model", inputs: Inputs) -> None:
    if model.kind != "images" or inputs.are_features:
        raise FarfieldError(NO_MAPS)


class Extras:
    """It refuses what can't be done before any file is read."""

    def __init__(self, model: "Model", peaks: bool, maps: Path | None, sort: Path | None) -> None:
        self._model, self._peaks = model, peaks or maps is not None
        self._maps = OutputFolder(maps) if maps else None
        self._sorted = OutputFolder(sort) if sort else None
        self._folders = distinct_names(model.classes, reserved=[REVIEW])

    def _check(self, inputs: Inputs) -> None:
        if self._peaks:
            check_has_images(self._model, inputs)
        files = [item for item in inputs.items if isinstance(item, Path)]
        if self._sorted and len(files) < len(inputs):
            raise FarfieldError("only files can be sorted, and these samples are in memory")
        for folder in filter(None, (self._maps, self._sorted)):
            folder.check_apart_from(files)

    def added_to(self, inputs: Inputs, batches: Iterator[Batch]) -> Iterator[Batch]:
        self._check(inputs)
        names = ["peak_x", "peak_y"] if self._peaks else []
        names += ["map"] * bool(self._maps) + ["copy"] * bool(self._sorted)
        with progress(None, "maps", total=len(inputs), disable=not self._peaks) as bar:
            for batch in batches:
                columns, rows = dict(batch.table.items()), []
                to_review = columns.get("review", [False] * len(batch.table))
                said, named = columns[self._model.task.column], self._model.named_in(batch.table)
                answers = zip(batch.places, said, named, to_review, strict=True)
                for row, answer in enumerate(answers):
                    views = {name: view[[row]] for name, view in batch.views.items()}
                    rows.append(self._of_sample(inputs, *answer, views))
                    bar.update()
                added = {name: [row[name] for row in rows] for name in names}
                yield replace(batch, table=pd.DataFrame(columns | added))

    def _of_sample(
        self,
        inputs: Inputs,
        place: int,
        answer: str,
        named: list[str],
        to_review: bool,
        views: Views,
    ) -> dict[str, Any]:
        """A sample gets a map and a copy for each of its tags. The peak is its likeliest one's."""
        sample, model, found = inputs.items[place], self._model, dict[str, Any]()
        # A file's name says its class only where an answer may have several.
        own = {name: self._folders[name] if model.task.overlaps else "" for name in named}
        if self._peaks:
            mapped = named if self._maps else named[:1]
            grids = [model.evidence(sample, model.classes.index(name), views) for name in mapped]
            found["peak_x"], found["peak_y"] = peak_of(at_size(grids[0], model.image_size(sample)))
        if self._maps:
            stem, files = portable(sample.stem) if isinstance(sample, Path) else place, []
            preview = model.preview(sample, _LONGEST_SIDE)
            for tag, grid in zip(own.values(), grids, strict=True):
                name, key = PurePath(tag, f"{stem}.png"), _key(f"map{tag}", sample, place)
                files.append(self._maps.put(key, name, as_png(overlay(preview, grid))))
            found["map"] = SEPARATOR.join(map(printable, files))
        if self._sorted:
            assert isinstance(sample, Path)
            folders = {self._folders[name]: tag for name, tag in own.items()}
            if to_review or not answer:
                folders = {REVIEW if to_review else NO_TAGS: ""}
            files = [
                self._sorted.put(
                    _key(f"copy{tag}", sample, place),
                    PurePath(folder, _portable_file(sample)),
                    sample,
                )
                for folder, tag in folders.items()
            ]
            found["copy"] = SEPARATOR.join(map(printable, files))
        return found


def _portable_file(file: Path) -> str:
    return portable(file.stem) + ("." + portable(file.suffix[1:]) if file.suffix else "")


def _key(kind: str, sample: Picture, place: int) -> str:
    """A camera may write each day's picture to one path, so the content counts too."""
    if isinstance(sample, Path):
        return fingerprint(kind, os.path.realpath(sample), sample)
    return fingerprint(kind, place, sample.tobytes())
