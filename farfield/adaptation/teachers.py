"""The user's own classifier, of which only its scores of the target are needed."""

import logging
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from scipy.special import log_softmax, logit
from torch import nn

from farfield.core.errors import FarfieldError, some_of
from farfield.core.parallel import progress
from farfield.datasets.arrays import as_array
from farfield.datasets.class_names import KnownClasses, cell_text
from farfield.datasets.columns import score_columns, tag_score_columns
from farfield.datasets.inputs import Inputs
from farfield.datasets.listings import read_any_rows
from farfield.datasets.manifest import name_key
from farfield.datasets.preprocessor import Preprocessor
from farfield.labels.finding import RowFinder
from farfield.networks.devices import choose_device
from farfield.networks.outside import fetch_classifier, module_classifier

log = logging.getLogger(__name__)
_BATCH, _LARGEST_SIDE = 16, 1024
_NAMES_A_SAMPLE = ("path", "", "index", "id", "row")
_LEAST_SCORE = 1e-6  # so that a rounded or a hard 0 has a logarithm


@dataclass(frozen=True)
class Teacher:
    classes: list[str]
    outputs: np.ndarray  # (target samples, classes), with NaN for an unreadable one
    are_logits: bool  # or else probabilities

    def of_classes(self, classes: Sequence[str], overlapping: bool = False) -> np.ndarray:
        """Log-probabilities. A class that it does not know gets each sample's lowest.

        For `overlapping` classes they are log-odds, and NaN for one that it does not know.
        """
        values = self.outputs.clip(-1e6 if self.are_logits else _LEAST_SCORE)
        if overlapping:
            values = values if self.are_logits else logit(values.clip(max=1 - _LEAST_SCORE))
            padded = np.c_[values, np.full(len(values), np.nan)]
        else:
            values = log_softmax(values if self.are_logits else np.log(values), axis=1)
            padded = np.c_[values, values.min(1)].clip(np.log(_LEAST_SCORE))
        return padded[:, pd.Index(self.classes).get_indexer(pd.Index(classes))]


def open_teacher(
    given: Any, target: Inputs, classes: Sequence[str], device: str, tags: bool = False
) -> Teacher:
    """`classes` are the known ones, in the user's order. They name or choose among its outputs."""
    names, values = _outputs(given, target, KnownClasses(classes), device, tags)
    fewest = 1 if tags else 2
    if values.ndim != 2 or len(values) != len(target) or values.shape[1] < fewest:
        raise FarfieldError(
            f"teacher: needs a score of two or more classes for each of the target's {len(target)} "
            f"samples, and gives {values.shape}"
        )
    if np.isposinf(values).any() or np.isnan(values).any(1).sum() != np.isnan(values).all(1).sum():
        raise FarfieldError("teacher: some of its scores are not finite numbers")
    if np.nanmin(values) >= 0 and np.allclose(np.nanmedian(values.sum(1)), 100, atol=1):
        values, are_logits = values / 100, False
    else:
        are_logits = not (np.nanmin(values) >= 0 and np.nanmax(values) <= 1 + 1e-3)
    in_order = list(classes) if len(classes) == values.shape[1] else []
    names = names or in_order or list(map(str, range(values.shape[1])))
    columns = _name_columns(names, classes, fewest)
    if lacking := [name for name in classes if name not in columns]:
        effect = "" if tags else ", and never answers so"
        log.warning("teacher: it has no scores of %s%s", some_of(lacking), effect)
    return Teacher(list(columns), values[:, list(columns.values())], are_logits)


def _name_columns(names: list[str], classes: Sequence[str], fewest: int) -> dict[str, int]:
    known = KnownClasses(classes)
    # ImageNet names a class by several words, such as "tabby, tabby cat".
    found = {
        spelled: column
        for column, name in reversed(list(enumerate(names)))
        for word in (name, *name.split(","))
        if (spelled := known.find(word.strip()))
    }
    if not classes:
        return {name: names.index(name) for name in names}
    if len(found) >= fewest:
        return found
    if len(names) == len(classes) and all(re.fullmatch(r"(LABEL_)?\d+", name) for name in names):
        return {name: column for column, name in enumerate(classes)}
    raise FarfieldError(
        f"teacher: its classes are {some_of(names)}, and yours are {some_of(classes)}"
    )


def _outputs(
    given: Any, target: Inputs, known: KnownClasses, device: str, tags: bool
) -> tuple[list[str], np.ndarray]:
    if isinstance(given, str | os.PathLike):
        path = Path(given).expanduser()
        if path.suffix.lower() in (".csv", ".tsv", ".txt"):
            if not path.is_file():
                raise FarfieldError(f"teacher: {path} does not exist")
            header, rows = read_any_rows(path)
            table = pd.DataFrame([cells for _, cells in rows], columns=header)
            return _from_table(table, target, known, path.parent, tags)
        names, classify = fetch_classifier(
            str(path if path.exists() else given), choose_device(device)
        )
        return names, _classified(classify, target)
    if isinstance(given, pd.DataFrame):
        names, values = _from_table(given, target, known, Path(), tags)
        return [] if isinstance(given.columns, pd.RangeIndex) else names, values
    if isinstance(given, nn.Module):
        return [], _classified(module_classifier(given, choose_device(device)), target)
    if hasattr(given, "predict_proba"):
        return list(map(cell_text, given.classes_)), _classified(given.predict_proba, target)
    return [], _classified(given, target) if callable(given) else _numbers(given)


def _numbers(scores: Any) -> np.ndarray:
    try:
        return as_array(scores).astype(float)
    except (ValueError, TypeError) as error:
        raise FarfieldError("teacher: it must give a number for each class, not names") from error


def _from_table(
    table: pd.DataFrame, target: Inputs, known: KnownClasses, base: Path, tags: bool
) -> tuple[list[str], np.ndarray]:
    table = table.rename(columns=lambda name: re.sub(r"^Unnamed: \d+$", "", cell_text(name)))
    if len(twice := table.columns[table.columns.duplicated()].difference([""])):
        raise FarfieldError(f"teacher: its table has more than one column {twice[0]!r}")
    table = table.loc[:, ~table.columns.duplicated()]
    choose = tag_score_columns if tags else score_columns
    columns, total = choose(table.head(2000).apply(_as_numbers), known)
    values = table[list(columns)].apply(_as_numbers).to_numpy(float) / total
    for row, column in np.argwhere(np.isnan(values))[:1]:
        name = list(columns)[column]
        raise FarfieldError(
            f"teacher: the column {name!r} must hold a class's scores, but its "
            f"row {row + 1} is {table[name].iloc[row]!r}"
        )
    return list(columns.values()), values[_places(table.drop(columns=list(columns)), target, base)]


def _as_numbers(cells: pd.Series) -> pd.Series:
    """A spreadsheet may write a percent sign, and in many languages a decimal comma."""
    if not pd.api.types.is_numeric_dtype(cells):
        cells = cells.astype(str).str.replace(",", ".").str.rstrip("% ")
    return pd.to_numeric(cells, errors="coerce").astype(float)


def _places(table: pd.DataFrame, target: Inputs, base: Path) -> list[int]:
    """The table's row for each target sample: by path, by row number, or else in order."""
    columns = {name_key(n): each.astype("string").fillna("").tolist() for n, each in table.items()}
    index, stems = list(map(str, table.index)), set(map(_stem, target.names))
    naming = [columns.get(name, []) for name in _NAMES_A_SAMPLE] + [index]
    texts = (c for c in naming if any(cell and not cell.isdecimal() for cell in c))
    # A column of any other name counts if it has all the files' names.
    others = (cells for name, cells in columns.items() if name not in ("", "index", "row"))
    paths: list[str] = next(chain(texts, (c for c in others if stems <= set(map(_stem, c)))), [])
    if any(columns.get("path", [])):
        paths = columns["path"]
    if paths and any(target.names):
        # Finding a path is slow, so the many rows of other files are passed over by their names.
        many = len(paths) > len(target) + 10_000
        cells = [("" if many and _stem(path) not in stems else path, "") for path in paths]
    elif "row" in columns:
        cells = [("", row) for row in columns["row"]]
    else:
        return list(range(len(table)))
    finder = RowFinder(target, base)
    places = {
        finder.find(cell_text(path), row.strip(), "teacher"): place
        for place, (path, row) in enumerate(cells)
        if path or row
    }
    if lacking := [n or f"row {row}" for row, n in enumerate(target.names) if row not in places]:
        raise FarfieldError(f"teacher: its table has no row for {some_of(lacking, 3)}")
    return [places[row] for row in range(len(target))]


def _stem(path: str) -> str:
    return path.replace("\\", "/").rpartition("/")[2].rsplit(".", 1)[0].casefold()


def _classified(classify: Callable[[Any], Any], target: Inputs) -> np.ndarray:
    """`classify` gets an array of features, or a list of PIL images."""
    if isinstance(target.items, np.ndarray):
        return _numbers(classify(target.items))
    preprocessor = Preprocessor.fit([target.items])
    scores: dict[int, np.ndarray] = {}
    for start in progress(range(0, len(target), _BATCH), "teacher"):
        images = {}
        for row in range(start, min(start + _BATCH, len(target))):
            try:
                images[row] = Image.fromarray(
                    preprocessor.preview(target.items[row], _LARGEST_SIDE)
                )
            except FarfieldError:
                continue  # The featurizer names the unreadable files.
        if images and len(said := _numbers(classify(list(images.values())))) != len(images):
            raise FarfieldError(f"teacher: it gave {len(said)} rows for {len(images)} images")
        scores |= dict(zip(images, said, strict=True)) if images else {}
    if not scores:
        raise FarfieldError("teacher: it takes images, and the target has none that can be read")
    return pd.DataFrame.from_dict(scores, "index").reindex(range(len(target))).to_numpy(float)
