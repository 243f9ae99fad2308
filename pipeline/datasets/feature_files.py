"""Features that the user already has: a .mat, .npz or CSV file for each domain."""

import re
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.io import loadmat
from scipy.io.matlab import MatReadError
from scipy.sparse import issparse

from pipeline.core.errors import FarfieldError
from pipeline.core.files import fingerprint
from pipeline.datasets.listings import read_rows
from pipeline.datasets.manifest import NO_CLASS, is_data, name_key, one_spelling
from pipeline.datasets.udg_splits import split_table

FEATURE_NAMES, LABEL_NAMES = (
    ("fts", "features", "feas", "fea", "x"),
    ("labels", "label", "gnd", "y"),
)
_NOT_FEATURES = ("class", "", "id", "index", "path", "domain")


def read_features(folder: Path) -> tuple[pd.DataFrame, np.ndarray]:
    """A manifest, and the features of its rows. A file's name gives its domain."""
    files = sorted(file for file in folder.glob("*") if is_data(Path(file.name), "features"))
    if len(files) < 2:
        raise FarfieldError(f"features: {folder} needs a .mat, .npz or CSV file for each domain")
    tables = []
    arrays: list[np.ndarray] = []
    for file in files:
        is_table = file.suffix.lower() in (".csv", ".tsv")
        values, classes = _read_table(file) if is_table else _read_arrays(file)
        if not np.isfinite(values).all():
            raise FarfieldError(f"{file} has a feature that is not a finite number")
        if arrays and values.shape[1] != arrays[0].shape[1]:
            raise FarfieldError(
                f"{file} has {values.shape[1]} features, but {files[0]} has {arrays[0].shape[1]}"
            )
        arrays.append(values)
        tables.append(pd.DataFrame({
            "path": [f"{file.name}#{row + 1}" for row in range(len(values))],
            "domain": file.stem.removesuffix("_SURF_L10"),
            "class": classes,
            "sha256": [fingerprint(row) for row in values],
        }))  # fmt: skip
    manifest = pd.concat(tables, ignore_index=True)
    return manifest.assign(**{"class": one_spelling(manifest["class"])}), np.concatenate(arrays)


def _class_name(label: object) -> str:
    """1, 1.0 and "1" are one class. A negative number or an empty cell is none."""
    text = str(label).strip()
    if re.fullmatch(r"-\d+(\.0*)?|nan", text):
        return NO_CLASS
    return re.sub(r"^(\d+)\.0*$", r"\1", text)


def _read_table(file: Path) -> tuple[np.ndarray, list[str]]:
    header, rows = read_rows(file, ["class"])
    columns = [place for place, name in enumerate(header) if name not in _NOT_FEATURES]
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
    return values, [_class_name(cells[header.index("class")]) for _, cells in rows]


def _load(file: Path) -> Mapping[str, Any]:
    try:
        if file.suffix.lower() == ".mat":
            return loadmat(file, simplify_cells=True)
        with np.load(file, allow_pickle=False) as stored:
            return dict(stored)
    except (
        ValueError,
        OSError,
        EOFError,
        NotImplementedError,
        MatReadError,
        zipfile.BadZipFile,
    ) as error:
        raise FarfieldError(f"{file} can't be read: {error}") from error


def _read_arrays(file: Path) -> tuple[np.ndarray, list[str]]:
    stored = {name.lower(): array for name, array in _load(file).items()}
    found = []
    for names in (FEATURE_NAMES, LABEL_NAMES):
        if not (present := [name for name in names if name in stored]):
            raise FarfieldError(f"{file} needs an array with one of the names {', '.join(names)}")
        found.append(stored[present[0]])
    values = np.asarray(found[0].toarray() if issparse(found[0]) else found[0], float)
    labels = np.ravel(found[1])
    if values.ndim != 2 or len(values) != len(labels):
        raise FarfieldError(
            f"{file}: {len(labels)} labels do not fit features of shape {values.shape}"
        )
    return values, [_class_name(label) for label in labels]


def published_splits(
    folder: Path, manifest: pd.DataFrame, pair: tuple[str, str]
) -> list[pd.DataFrame]:
    """The draws in `splits/*<source>-<target>*.mat` (Hoffman et al., ICLR 2013), if it exists."""
    source, target = (re.escape(name_key(domain).removesuffix("10")) for domain in pair)
    pattern = rf"(^| ){source}(10)?-{target}(10)?( |$)"
    files = [f for f in sorted(folder.glob("splits/*.mat")) if re.search(pattern, name_key(f.stem))]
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
