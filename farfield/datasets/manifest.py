"""The manifest: one row a file, with its path, domain, class and content hash."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePath

import pandas as pd

from farfield.core.digests import file_digests
from farfield.core.errors import FarfieldError, some_of

COLUMNS = ["path", "domain", "class", "sha256"]
NO_CLASS = ""
SUFFIXES = {
    "images": {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp"}
    | {".ppm", ".pgm", ".pbm", ".pnm", ".avif", ".heic", ".heif", ".jp2", ".tga"}
    | {".btf", ".tf8", ".dcm", ".dicom"},
    "videos": {".mp4", ".avi", ".mov", ".mkv", ".webm", ".m4v", ".mpg", ".mpeg", ".mts", ".m2ts"}
    | {".ts", ".3gp", ".3g2", ".wmv", ".asf", ".flv", ".ogv", ".mxf", ".vob", ".dv", ".mod"}
    | {".h264", ".h265", ".hevc", ".y4m", ".mjpeg"},
    "features": {".mat", ".npz", ".csv", ".tsv"},
}
Entry = tuple[str, str, str]  # path, domain, class
MAX_DEPTH = 100  # of folders within folders
# What systems, file servers and programs keep for themselves.
_LITTER = re.compile(
    r"(\.|~\$).*|[@#$~_]+(eadir|recycle|recently|snapshot|thumb|tmp|sharebin|transcode|vti_).*"
    r"|__macosx|__pycache__|node_modules|lost\+found|found\.\d+|recycler|dfsrprivate|captureone"
    r"|system volume information|network trash folder|temporary items|.*\.lrdata",
    re.IGNORECASE,
)


def is_litter(name: str) -> bool:
    return bool(_LITTER.fullmatch(name))


def check_depth(where: object, folders: Sequence[str]) -> None:
    if len(folders) > MAX_DEPTH:
        raise FarfieldError(
            f"{where}: {'/'.join(folders[:3])}/... is deeper than the limit of {MAX_DEPTH} folders"
        )


def is_data(path: PurePath, kind: str) -> bool:
    return path.suffix.lower() in SUFFIXES[kind] and not any(map(is_litter, path.parts))


def name_key(name: str) -> str:
    """What makes `Dog`, `dog ` and a macOS `café` the same as their twins."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().replace("_", " ").split())


def is_unlabeled(folder: str) -> bool:
    """Whether a folder's name says that its files have no class."""
    return name_key(folder) in ("unlabeled", "unlabelled")


def sorted_names(names: Iterable[str]) -> list[str]:
    return sorted(set(names) - {NO_CLASS}, key=name_key)


def find_name(wanted: str, names: Sequence[str], key: str) -> str:
    """The data's spelling of a name that the param `key` gives."""
    for name in names:
        if name_key(name) == name_key(wanted):
            return name
    raise FarfieldError(f"{key}: the data has no {wanted!r}; allowed: {some_of(names, 20)}")


def find_labeled_domain(wanted: str, manifest: pd.DataFrame, key: str) -> str:
    """As `find_name`, for a domain on which methods are to be trained or scored."""
    name = find_name(wanted, sorted_names(manifest["domain"]), key)
    if name not in set(labeled(manifest)["domain"]):
        raise FarfieldError(
            f"{key}: no file of {name!r} has a class, so no method can be scored with it. For a "
            "model of such a domain, use `farfield adapt` or the stage deploy"
        )
    return name


def one_spelling(names: pd.Series) -> pd.Series:
    chosen = {name_key(name): name for name in sorted(set(names))}
    return names.map({name: unicodedata.normalize("NFC", chosen[name_key(name)]).strip()
                      for name in set(names)})  # fmt: skip


def make_manifest(root: Path, entries: Iterable[Entry], memo: Path | None = None) -> pd.DataFrame:
    table = pd.DataFrame(sorted(entries), columns=COLUMNS[:3], dtype=str)
    for column in ("domain", "class"):
        table[column] = one_spelling(table[column])
    table.loc[table["class"].isin(set(filter(is_unlabeled, set(table["class"])))), "class"] = (
        NO_CLASS
    )
    table = table.drop_duplicates(ignore_index=True)
    clashes = table["path"][table["path"].duplicated()].tolist()
    if clashes:
        raise FarfieldError(f"listed with more than one domain or class: {some_of(clashes)}")
    table["sha256"] = file_digests(root, table["path"].tolist(), memo)
    return table


def labeled(manifest: pd.DataFrame) -> pd.DataFrame:
    return manifest[manifest["class"] != NO_CLASS]


def without_copies(test: pd.DataFrame, *training: pd.DataFrame) -> pd.DataFrame:
    """The test rows whose content is in no training set."""
    seen = set().union(*(part["sha256"] for part in training))
    return test[~test["sha256"].isin(seen)]


def set_aside(
    manifest: pd.DataFrame, causes: dict[str, str], skip: bool
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The readable rows and a table of the others. Unless `skip`, any such file is an error."""
    if causes and (not skip or len(causes) == len(manifest)):
        listing = "".join(f"\n  {path}: {cause}" for path, cause in causes.items())
        remedy = "" if skip else " Fix them, or set `skip_unreadable: true` to go on without them."
        raise FarfieldError(
            f"{len(causes)} of {len(manifest)} files can't be read.{remedy}{listing}"
        )
    readable = manifest[~manifest["path"].isin(causes)].reset_index(drop=True)
    return readable, pd.DataFrame(list(causes.items()), columns=["path", "cause"])
