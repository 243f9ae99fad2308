"""Reading what users write: tables with a header, and the field's `path label` lists."""

import csv
import io
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath

from pipeline.core.errors import FarfieldError
from pipeline.core.files import read_text
from pipeline.datasets.manifest import NO_CLASS, Entry, name_key

_SYNONYMS = {"label": "class", "labels": "class", "category": "class"} | dict.fromkeys(
    ("file", "filename", "file name", "filepath", "file path"), "path"
)
Row = tuple[int, list[str]]  # line number, cells


def read_rows(path: Path, required: Sequence[str]) -> tuple[list[str], list[Row]]:
    """The column names and the rows of a table, whatever its separator or title."""
    text = read_text(path)
    lines = text.split("\n")
    for start, line in enumerate(lines[:50]):
        for separator in ",;\t|":
            header = _column_names(_parse(path, line, separator)[0][1]) if line.strip() else []
            if len(header) > 1 and set(required) <= set(header):
                for name in required:
                    if header.count(name) > 1:
                        raise FarfieldError(f"{path} has more than one `{name}` column")
                rows = _parse(path, "\n".join(lines[start + 1 :]), separator, start + 1)
                return header, _fit_rows(path, header, rows)
    raise FarfieldError(f"{path} has no header row with the columns {', '.join(required)}")


def _parse(path: Path, text: str, separator: str, skipped: int = 0) -> list[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        return [(skipped + reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise FarfieldError(f"{path}, line {skipped + reader.line_num}: {error}") from error


def _column_names(cells: list[str]) -> list[str]:
    names = [name_key(cell) for cell in cells]
    return [name if _SYNONYMS.get(name) in names else _SYNONYMS.get(name, name) for name in names]


def _fit_rows(path: Path, header: list[str], rows: list[Row]) -> list[Row]:
    fitted = []
    for number, cells in rows:
        if not any(cells) or _column_names(cells) == header:
            continue
        if any(cells[len(header) :]):
            raise FarfieldError(f"{path}, line {number}: more cells than the header has columns")
        if any("\n" in cell for name, cell in zip(header, cells, strict=False) if name == "class"):
            raise FarfieldError(
                f"{path}, line {number}: a class spans lines; is a quote left open?"
            )
        fitted.append((number, (cells + [""] * len(header))[: len(header)]))
    if not fitted:
        raise FarfieldError(f"{path} has no rows below its header")
    return fitted


def _posix(path: str) -> str:
    return PurePosixPath(path.replace("\\", "/")).as_posix()


def list_table(path: Path) -> list[Entry]:
    header, rows = read_rows(path, ("path", "domain", "class"))
    entries = []
    for number, cells in rows:
        row = dict(zip(header, cells, strict=True))
        for column in ("path", "domain"):
            if not row[column]:
                raise FarfieldError(f"{path}, line {number}: the {column} is empty")
        entries.append((_posix(row["path"]), row["domain"], row["class"]))
    return entries


def read_list(path: Path) -> list[tuple[str, int | None]]:
    """Lines of `path label`. A missing or negative label means no class."""
    items: list[tuple[str, int | None]] = []
    for line in map(str.strip, read_text(path).splitlines()):
        if not line or line.startswith("#"):
            continue
        *name, last = line.rsplit(maxsplit=1)
        if name and last.removeprefix("-").isdecimal():
            items.append((_posix(name[0].strip('"')), int(last) if int(last) >= 0 else None))
        else:
            items.append((_posix(line), None))
    return items


def list_lists(paths: Sequence[Path]) -> list[Entry]:
    """The first folder of each path is its domain."""
    items = [item for path in paths for item in read_list(path)]
    for name, _ in items:
        if "/" not in name or name.startswith("/"):
            raise FarfieldError(f"{name!r} in a list file is not `<domain>/.../<file> <label>`")
    class_of = _class_namer(items)
    return [(name, name.split("/")[0], class_of(name, label)) for name, label in items]


def _class_namer(items: list[tuple[str, int | None]]) -> Callable[[str, int | None], str]:
    """Name classes by their folders where folders and labels agree, so 0 or 1 may come first."""

    def folder(name: str) -> str:
        return PurePosixPath(name).parent.name

    triples = {
        (name.split("/")[0], name_key(folder(name)), label)
        for name, label in items
        if label is not None
    }
    agree = len(triples) == len({t[:2] for t in triples}) == len({t[::2] for t in triples})
    agree = agree and all(name_key(domain) != parent for domain, parent, _ in triples)
    return lambda name, label: NO_CLASS if label is None else folder(name) if agree else str(label)
