"""The samples of one domain, in any of the forms that `adapt`, `embed` and `predict` take."""

import os
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from farfield.core.digests import file_digests
from farfield.core.errors import FarfieldError, some_of
from farfield.core.files import fingerprint, user_cache
from farfield.core.portability import original_name
from farfield.datasets.archives import is_archive
from farfield.datasets.arrays import as_array, as_pixels, finite_features, from_bgr, is_one_image
from farfield.datasets.class_names import (
    cell_text,
    folders_named,
    read_classes,
    several_tags,
    spell_classes,
)
from farfield.datasets.columns import feature_columns
from farfield.datasets.decoding import Picture
from farfield.datasets.exports import exported_files, is_export, open_table
from farfield.datasets.folders import as_stored, find_files, printable
from farfield.datasets.layouts import read_class_folders
from farfield.datasets.listings import read_rows
from farfield.datasets.manifest import NO_CLASS, is_unlabeled, name_key
from farfield.datasets.samples import Sample
from farfield.datasets.unpacked import unpacked


@dataclass(frozen=True)
class Inputs:
    items: list[Picture] | np.ndarray  # pictures, or features (n, width)
    names: list[str]  # what tables show as the path; empty for samples in memory
    classes: list[str]  # from class folders or a table's column
    root: Path | None = None  # the folder that the files lie in
    classes_are_folders: bool = False
    columns: list[str] | None = None  # the features' names, if they came in a DataFrame
    index: pd.Index | None = None  # of the Series or DataFrame that the samples came in
    groups: list[str] | None = None  # from a table's column
    # If `classes` are sets of tags: for each sample, the tags that it was checked for.
    asked: list[str] | None = None
    tags: list[str] | None = None  # all that its table names, also those that no sample has
    lists_tags: bool = False  # whether it names them in a header or a list of categories

    def __len__(self) -> int:
        return len(self.items)

    @property
    def are_features(self) -> bool:
        return isinstance(self.items, np.ndarray)

    @cached_property
    def keys(self) -> list[str]:
        return content_keys(self.items)

    def sample(self, row: int) -> Sample:
        group = self.groups[row] if self.groups else ""
        return Sample(self.keys[row], self.items[row], self.names[row], group)

    def pick(self, rows: np.ndarray) -> "Inputs":
        items = (
            self.items[rows]
            if isinstance(self.items, np.ndarray)
            else [self.items[r] for r in rows]
        )
        names, classes = ([values[row] for row in rows] for values in (self.names, self.classes))
        groups, asked = (each and [each[row] for row in rows] for each in (self.groups, self.asked))
        return replace(
            self, items=items, names=names, classes=classes, index=None, groups=groups, asked=asked
        )

    def in_rgb(self, channel_order: str) -> "Inputs":
        """The same samples, given that their arrays have their colours in this order."""
        if (order := str(channel_order).lower()) not in ("rgb", "bgr"):
            raise FarfieldError(f"channel_order: got {channel_order!r}; allowed: rgb, bgr")
        if order == "rgb" or self.are_features:
            return self
        items = [from_bgr(item) if isinstance(item, np.ndarray) else item for item in self.items]
        return replace(self, items=items)

    def with_columns(self, columns: list[str] | None) -> "Inputs":
        """Named features in this order. Names that have nothing in common go by their places."""
        if not columns or not self.columns or self.columns == columns:
            return self
        if not set(columns) & set(self.columns):
            return self
        unused = set(self.columns) - set(columns)
        if unused:  # They may be ids or sizes, which are no features.
            unused -= {self.columns[n] for n in feature_columns("features", self.columns)}
        own = [name for name in self.columns if name not in unused]
        if sorted(columns) != sorted(own) or len(set(columns)) < len(columns):
            odd = sorted(set(columns) ^ set(own)) or ["a name stands twice"]
            raise FarfieldError(f"the features' columns differ between the tables: {some_of(odd)}")
        order = pd.Index(self.columns).get_indexer(pd.Index(columns))
        return replace(self, items=np.asarray(self.items)[:, order], columns=columns)

    def name_unreadable(self, causes: dict[int, str]) -> str:
        named = [f"{self.names[place] or place} ({cause})" for place, cause in causes.items()]
        return f"{len(causes)} of {len(self)} files can't be read: {some_of(named, 20)}"


def join_inputs(parts: Sequence[Inputs]) -> Inputs:
    """The samples of all the parts, which must be all features or all pictures."""
    columns = parts[0].columns
    items: list[Picture] | np.ndarray = (
        np.concatenate([part.with_columns(columns).items for part in parts])
        if parts[0].are_features
        else [item for part in parts for item in part.items]
    )
    names = [name for part in parts for name in part.names]
    classes = [name for part in parts for name in part.classes]
    groups = [name for part in parts for name in part.groups or [""] * len(part)]
    joined = Inputs(items, names, classes, columns=columns, groups=groups)
    if all(part.asked is None for part in parts):
        return joined
    asked = [text for part in parts for text in part.asked or [""] * len(part)]
    tags = list(dict.fromkeys(tag for part in parts for tag in part.tags or ()))
    return replace(joined, asked=asked, tags=tags)


def open_inputs(
    given: Any, kind: str = "images", known: Collection[str] = (), base: Path = Path()
) -> Inputs:
    """`known` are class names, which tell class folders from other folders.

    Relative paths start at `base`, and are shown as they were given.
    """
    if isinstance(given, Inputs):
        return given
    if isinstance(given, str | os.PathLike):
        return _open_path(Path(given).expanduser(), kind, known, base)
    if isinstance(given, pd.DataFrame):
        return replace(_open_frame(given, kind, known), index=given.index)
    if isinstance(given, pd.Series):
        return replace(_open_items(list(given), kind), index=given.index)
    if isinstance(given, Image.Image):
        return _open_items([given], kind)
    if hasattr(given, "ndim") and not isinstance(given, pd.Index):
        array = as_array(given)
        if array.ndim == 2 and array.dtype.kind in "fiub" and array.dtype != np.uint8:
            return _features(array)
        given = [array] if is_one_image(given, array) else array
    if not isinstance(given, Iterable):
        raise FarfieldError(f"expected a folder, a table, images or features, not {given!r}")
    return _open_items(list(given), kind, base)


def _open_frame(frame: pd.DataFrame, kind: str, known: Collection[str]) -> Inputs:
    if "path" not in frame:
        return replace(_features(frame), columns=list(map(str, frame.columns)))
    classes = frame["class"] if "class" in frame else [None] * len(frame)
    groups = list(map(cell_text, frame["group"])) if "group" in frame else None
    inputs = replace(_open_items(list(frame["path"]), kind), groups=groups)
    return with_classes(inputs, classes, known)


def _open_items(given: list, kind: str, base: Path = Path()) -> Inputs:
    is_array = given and not isinstance(given[0], str | os.PathLike | Image.Image)
    if is_array and as_array(given[0]).ndim == 1:
        return _features(list(map(as_array, given)))
    parts = [_open_item(item, kind, base) for item in given]
    if len(parts) == 1 and parts[0].are_features:
        return parts[0]
    items = [picture for part in parts for picture in part.items]
    return Inputs(items, [name for part in parts for name in part.names], [NO_CLASS] * len(items))


def with_classes(inputs: Inputs, classes: Any, known: Collection[str] = ()) -> Inputs:
    if hasattr(classes, "ndim") and not isinstance(classes, pd.Series):
        classes = as_array(classes).ravel()
    cells = list(map(cell_text, classes))
    if len(cells) != len(inputs):
        raise FarfieldError(f"{len(inputs)} samples need as many classes, not {len(cells)}")
    names = spell_classes("classes", cells, [*folders_named(inputs.names, cells), *known])
    if not known and set(cells) in ({"-1", "1"}, {"-1.0", "1.0"}):  # two classes, as for an SVM
        names = {cell: cell.removesuffix(".0") for cell in names}
    return _one_class_each(replace(inputs, classes=[names[cell] for cell in cells]), "classes")


def _one_class_each(inputs: Inputs, where: object) -> Inputs:
    first: dict[str, str] = {}
    for path, name in zip(inputs.names, inputs.classes, strict=True):
        other = first.setdefault(path, name) if path and name else name
        if other != name and name_key(other) != name_key(name):
            raise several_tags(f"{where}: {path}", [other, name])
    return inputs


def content_keys(items: Sequence[Picture] | np.ndarray) -> list[str]:
    """A hash of each sample's content, or "" for a file that can't be read."""
    digests = iter(file_digests(Path(), [str(item) for item in items if isinstance(item, Path)]))

    def key(item: Any) -> str:
        if isinstance(item, Image.Image):
            return fingerprint(np.asarray(item), item.getpalette(), item.mode, item.info)
        return next(digests) if isinstance(item, Path) else fingerprint(item)

    return [key(item) for item in items]


def _features(values: Any) -> Inputs:
    values = finite_features(values)
    return Inputs(values, [""] * len(values), [NO_CLASS] * len(values))


def _open_item(item: Any, kind: str, base: Path) -> Inputs:
    if isinstance(item, str | os.PathLike):
        return _open_path(Path(item), kind, (), base)
    return Inputs([item if isinstance(item, Image.Image) else as_pixels(item)], [""], [NO_CLASS])


def _is_listing(path: Path) -> bool:
    return is_archive(path) or path.suffix.lower() in (".csv", ".tsv", ".txt")


def _open_path(shown: Path, kind: str, known: Collection[str], base: Path) -> Inputs:
    if (path := base / shown).is_dir():
        return _open_folder(path, shown, kind, known)
    if path.suffix.lower() == ".npy" and path.is_file():
        try:
            return open_inputs(np.load(path, allow_pickle=False))
        except (OSError, ValueError, EOFError) as error:
            raise FarfieldError(f"{path} can't be read: {error}") from error
    if not _is_listing(path) and not is_export(path):
        return Inputs([path], [printable(shown)], [NO_CLASS], path.parent)
    if not path.exists():
        raise FarfieldError(f"{path} does not exist")
    if is_archive(path):
        return _open_folder(unpacked(path, kind, user_cache() / "archives"), path, kind, known)
    return _open_export(path, known) if is_export(path) else _open_table(path, known, base)


def _open_export(path: Path, known: Collection[str]) -> Inputs:
    table = open_table(path)
    inputs = exported_inputs(path, table.column(0))
    return with_classes(inputs, table.column(1), known) if "class" in table.header else inputs


def exported_inputs(export: Path, names: list[str]) -> Inputs:
    """The files that a labeling program's export names."""
    files = exported_files(export, [name.replace("\\", "/") for name in names])
    root = export if export.is_dir() else export.parent
    return Inputs([*files], list(map(printable, files)), [NO_CLASS] * len(files), root)


def _open_folder(folder: Path, shown: Path, kind: str, known: Collection[str]) -> Inputs:
    files = find_files(folder, kind, known)
    if not files:
        raise FarfieldError(f"{shown} holds no {kind}")
    found = read_class_folders((file.parts[:-1] for file in files), known)
    named = {
        folders: NO_CLASS if is_unlabeled(name) else original_name(printable(name))
        for folders, name in found.items()
    }
    if is_archive(shown) and shown.name != folder.name:
        names = [original_name(printable(file)) for file in files]
    else:
        names = [printable(shown / file) for file in files]
    classes = [named[file.parts[:-1]] for file in files]
    return Inputs([folder / file for file in files], names, classes, folder, True)


def _open_table(path: Path, known: Collection[str], base: Path) -> Inputs:
    header, rows = read_rows(path, ["path"])
    names = [cells[header.index("path")].replace("\\", "/") for _, cells in rows]
    if empty := [str(line) for (line, _), name in zip(rows, names, strict=True) if not name]:
        raise FarfieldError(f"{path}: the path is empty in line {some_of(empty)}")
    classes = [NO_CLASS] * len(names)
    if "class" in header:
        cells = [cells[header.index("class")] for _, cells in rows]
        classes = read_classes(path, cells, [*folders_named(names, cells), *known])
    groups = [cells[header.index("group")] for _, cells in rows] if "group" in header else None
    listed = replace(listed_inputs(path, names, base), classes=classes, groups=groups)
    return _one_class_each(listed, path)


def listed_inputs(path: Path, names: list[str], base: Path) -> Inputs:
    """The files that the table at `path` names."""
    # Paths start at the table's folder, at the one above it, or where the command runs.
    bases = path.parent, path.absolute().parent.parent, base
    sample = names[:: len(names) // 100 + 1]
    found = {start: sum(os.path.exists(start / name) for name in sample) for start in bases}
    root = max(found, key=found.__getitem__)
    if len(names) > 1000 and not found[root]:
        raise FarfieldError(f"{path}: its files do not exist, such as {root / names[0]}")
    names = [name if name.isascii() else as_stored(root, name) for name in names]
    return Inputs([root / name for name in names], names, [NO_CLASS] * len(names), root)
