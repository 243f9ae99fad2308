"""Features that the user already has: a .mat, .npz or CSV file for each domain."""

import logging
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.io import loadmat
from scipy.sparse import issparse

from farfield.core.errors import FarfieldError, check_choice, needing_memory, some_of
from farfield.core.files import fingerprint
from farfield.core.portability import original_name
from farfield.datasets.class_names import check_slips, class_name
from farfield.datasets.columns import feature_columns
from farfield.datasets.folders import printable
from farfield.datasets.listings import read_classes, read_rows
from farfield.datasets.manifest import MAX_DEPTH, is_data, is_litter, name_key, one_spelling
from farfield.datasets.udg_splits import split_table

log = logging.getLogger(__name__)
FEATURE_NAMES, LABEL_NAMES = (
    ("fts", "features", "feas", "fea", "x"),
    ("labels", "label", "gnd", "y"),
)


def feature_folders(folder: Path) -> tuple[Path, Path]:
    """The folder of the domains' files, inside any lone wrappers, and that of their splits."""
    for _ in range(MAX_DEPTH + 1):
        inside = [path for path in folder.glob("*") if not is_litter(path.name)]
        if len(inside) != 1 or not inside[0].is_dir():
            break
        folder = inside[0]
    return folder, folder / "splits"


def find_feature_files(folder: Path) -> list[Path]:
    inside = sorted(feature_folders(folder)[0].glob("*"))
    files = [file for file in inside if is_data(Path(file.name), "features")]
    if len(files) < 2:
        raise FarfieldError(f"features: {folder} needs a .mat, .npz or CSV file for each domain")
    domains: dict[str, Path] = {}
    for file in files:
        if printable(file.name) != file.name:
            raise FarfieldError(f"{printable(file)} has a name that is not UTF-8: rename it")
        if (twin := domains.setdefault(name_key(_domain_of(file)), file)) != file:
            raise FarfieldError(f"{twin} and {file.name} both hold one domain: keep one of them")
    return files


def _domain_of(file: Path) -> str:
    return original_name(file.stem).removesuffix("_SURF_L10")


def read_features(folder: Path) -> tuple[pd.DataFrame, np.ndarray]:
    """A manifest, and the features of its rows. A file's name gives its domain."""
    files, tables = find_feature_files(folder), []
    arrays: list[np.ndarray] = []
    columns: list[str] = []  # of the first table, by which the other tables are matched
    for file in files:
        with needing_memory(file, "store fewer samples in it"):
            if file.suffix.lower() in (".csv", ".tsv"):
                values, classes, columns = _read_table(file, columns)
            else:
                values, classes = _read_arrays(file)
        if len(bad := np.argwhere(~np.isfinite(values))):
            raise FarfieldError(
                f"{file}: sample {bad[0, 0] + 1} has a feature that is not a finite number"
            )
        if arrays and values.shape[1] != arrays[0].shape[1]:
            raise FarfieldError(
                f"{file} has {values.shape[1]} features, but {files[0]} has {arrays[0].shape[1]}"
            )
        arrays.append(values)
        tables.append(pd.DataFrame({
            "path": [f"{file.name}#{row + 1}" for row in range(len(values))],
            "domain": _domain_of(file),
            "class": classes,
            "sha256": [fingerprint(row) for row in values],
        }))  # fmt: skip
    manifest = pd.concat(tables, ignore_index=True)
    return manifest.assign(**{"class": one_spelling(manifest["class"])}), np.concatenate(arrays)


def _read_table(file: Path, expected: list[str]) -> tuple[np.ndarray, list[str], list[str]]:
    header, rows = read_rows(file, ["class"])
    columns = feature_columns(file, header)
    if columns[:1] == [0] and _counts_rows([cells[0] for _, cells in rows]):
        log.warning("%s: column %r numbers the rows, and is no feature", file, header[0])
        del columns[0]
    names = [header[column] for column in columns]
    if not names:
        raise FarfieldError(f"{file} has no column of features")
    if expected and names != expected:
        if sorted(names) != sorted(expected) or len(set(names)) < len(names):
            odd = sorted(set(names) ^ set(expected)) or names
            raise FarfieldError(f"{file} has other columns than the first table: {some_of(odd)}")
        columns = list(map(dict(zip(names, columns, strict=True)).__getitem__, expected))
    values = np.empty((len(rows), len(columns)))
    for out, (line, cells) in zip(values, rows, strict=True):
        for place, column in enumerate(columns):
            try:
                out[place] = float(cells[column])
            except ValueError:
                raise FarfieldError(
                    f"{file}, line {line}: {cells[column]!r} in column {header[column]!r} is not a "
                    "number such as 1234.5"
                ) from None
    classes = read_classes(file, [cells[header.index("class")] for _, cells in rows])
    check_slips(file, classes)
    return values, classes, expected or names


def _counts_rows(cells: list[str]) -> bool:
    if len(cells) < 4 or not cells[0].isdecimal():
        return False
    return cells == [str(int(cells[0]) + row) for row in range(len(cells))]


def _load(file: Path) -> Mapping[str, Any]:
    try:
        if file.suffix.lower() == ".mat":
            return loadmat(file, simplify_cells=True)
        with np.load(file, allow_pickle=False) as stored:
            return dict(stored)
    except NotImplementedError as error:
        raise FarfieldError(f"{file} is in MATLAB's format 7.3: save it with -v7") from error
    except Exception as error:  # The two readers fail in many ways on a damaged file.
        raise FarfieldError(f"{file} can't be read: {error}") from error


def _read_arrays(file: Path) -> tuple[np.ndarray, list[str]]:
    stored = {name.lower(): array for name, array in _load(file).items()}
    found = []
    for names in (FEATURE_NAMES, LABEL_NAMES):
        if not (present := [name for name in names if name in stored]):
            raise FarfieldError(f"{file} needs an array with one of the names {', '.join(names)}")
        if isinstance(stored[present[0]], dict):
            raise FarfieldError(f"{file}: `{present[0]}` is a struct, and must be a plain array")
        found.append(stored[present[0]])
    try:
        values = np.asarray(found[0].toarray() if issparse(found[0]) else found[0], float)
    except (TypeError, ValueError) as error:
        raise FarfieldError(f"{file}: the features must be one matrix of numbers") from error
    labels = np.ravel(found[1])
    if values.ndim != 2 or len(values) != len(labels):
        raise FarfieldError(
            f"{file}: {len(labels)} labels do not fit features of shape {values.shape}"
        )
    return values, [class_name(label) for label in labels]


def published_splits(
    folder: Path, manifest: pd.DataFrame, pair: tuple[str, str]
) -> list[pd.DataFrame]:
    """The draws in `splits/*<source>-<target>*.mat` (Hoffman et al., ICLR 2013), if it exists."""
    source, target = (re.escape(name_key(domain).removesuffix("10")) for domain in pair)
    pattern = rf"(^| ){source}(10)?-{target}(10)?( |$)"
    stored_splits = sorted(feature_folders(folder)[1].glob("*.mat"))
    files = [f for f in stored_splits if re.search(pattern, name_key(f.stem))]
    if not files:
        return []
    stored = _load(files[0])
    sources, targets = (manifest[manifest["domain"] == domain] for domain in pair)

    def rows(domain: pd.DataFrame, numbers: np.ndarray) -> pd.DataFrame:
        if np.min(numbers) < 1:
            raise IndexError("indices start at 1")
        return domain.iloc[np.sort(numbers).astype(int) - 1]

    try:
        train, test = stored["train"], stored["test"]
        draws = [
            {"source": rows(sources, a), "labeled": rows(targets, b), "test": rows(targets, c)}
            for a, b, c in zip(train["source"], train["target"], test["target"], strict=True)
        ]
    except (KeyError, IndexError, ValueError) as error:
        raise FarfieldError(f"{files[0]} does not fit these features: {error}") from error
    if any(len(draw["labeled"].index.intersection(draw["test"].index)) for draw in draws):
        raise FarfieldError(f"{files[0]} has a sample in both training and test")
    return [split_table(draw) for draw in draws]


def scale_features(values: np.ndarray, domains: np.ndarray, scaling: str) -> np.ndarray:
    """`standard`: z-scores in each domain, then unit length. `histogram`: roots of shares first."""
    check_choice("scaling", scaling, ("auto", "histogram", "standard", "none"))
    if scaling == "auto":
        scaling = "histogram" if values.min() >= 0 else "standard"
    if scaling == "none":
        return values
    if scaling == "histogram":
        if values.min() < 0:
            raise FarfieldError(
                "precomputed.scaling: `histogram` needs features that are not negative"
            )
        values = np.sqrt(values / values.sum(1, keepdims=True).clip(1e-12))
    scaled = np.empty_like(values)
    for domain in np.unique(domains):
        own = values[domains == domain]
        scaled[domains == domain] = (own - own.mean(0)) / own.std(0).clip(1e-12)
    return scaled / np.linalg.norm(scaled, axis=1, keepdims=True).clip(1e-12)
