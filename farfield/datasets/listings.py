"""Reading what users write: tables with a header, and the field's `path label` lists."""

import csv
import logging
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from farfield.core.errors import FarfieldError, some_of
from farfield.core.files import read_text
from farfield.datasets.class_names import check_slips, folders_named, read_classes
from farfield.datasets.layouts import read_domains
from farfield.datasets.manifest import NO_CLASS, Entry, name_key

log = logging.getLogger(__name__)
_SYNONYMS = dict.fromkeys(("label", "labels", "category", "class name"), "class") | {
    f"{thing}{ending}": "path"
    for thing in ("file", "image", "img", "video", "clip")
    for ending in ("", "path", " path", "name", " name", " file")
}
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|mean|average|count)( ?[:(].*| \d+)?", re.IGNORECASE)
_SAME_SEPARATOR = (
    ". If {!r} separates both the columns and the tags, put each cell of tags in double quotes, "
    "or join the tags with another sign, such as `|`"
)
_HEAD = 50  # lines, among which the header must be
MAX_ROWS = 5_000_000
Row = tuple[int, list[str]]  # line number, cells
Header = tuple[int, str, list[str]]  # its line from 0, the separator, the names


@dataclass(frozen=True)
class Table:
    """A table of samples as text, from a file or from memory."""

    where: str  # for messages
    header: list[str]  # as `column_names` gives it
    spelled: list[str]  # the header as it was written
    rows: list[Row]  # A line number of 0 means that there is none.
    tags: list[str] | None = None  # if it was made from an export of tags: those that it declares

    def column(self, place: int) -> list[str]:
        return [cells[place] for _, cells in self.rows]

    def origin(self, line: int) -> str:
        return f"{self.where}, line {line}" if line else self.where


def read_samples_table(path: Path) -> Table:
    """As `read_rows`, for a table whose samples are named by `path` or by `row`."""
    lines = _lines(path)
    names = {name for _, _, header in _possible_headers(path, lines) for name in header}
    key = "row" if "row" in names and "path" not in names else "path"
    start, separator, header = _find_header(path, lines, [key])
    rows = _without_totals(header, _rows(path, lines, start, separator, header), set())
    return Table(str(path), header, _cells(path, lines[start], separator), rows)


def column_names_in(path: Path) -> set[str]:
    """The names that a table's header may have, without the cost of parsing its rows."""
    headers = (header for _, _, header in _possible_headers(path, _lines(path)))
    return set(next((each for each in headers if {"path", "row"} & set(each)), ()))


def read_rows(
    path: Path, required: Sequence[str], allow_empty: bool = False, known: Collection[str] = ()
) -> tuple[list[str], list[Row]]:
    """The column names and the rows of a table, whatever its separator, title or total row.

    `known` are class names, which are never taken for the word that marks a total.
    """
    lines = _lines(path)
    start, separator, header = _find_header(path, lines, required)
    if not (rows := _rows(path, lines, start, separator, header)) and not allow_empty:
        raise FarfieldError(f"{path} has no rows below its header")
    return header, _without_totals(header, rows, set(map(name_key, known)))


def first_cells(path: Path, column: str) -> list[str]:
    """A column's first cells, without the cost of parsing the whole table."""
    lines = _lines(path)[:2000]
    start, separator, header = _find_header(path, lines, [column])
    return [row[header.index(column)] for _, row in _rows(path, lines, start, separator, header)]


def read_any_rows(path: Path) -> tuple[list[str], list[Row]]:
    """As `read_rows`, where the header's names are the user's own, and keep their spelling."""
    lines = _lines(path)
    found = _possible_headers(path, lines)
    if not found:
        raise FarfieldError(f"{path} has no header row with two or more columns")
    # A title has fewer cells than the header, and a decimal comma splits only the rows below it.
    separators = [
        *(separator for _, separator, header in found if header.count("path") == 1),
        *(each for each in ";\t|," if sum(s == each for _, s, _ in found) >= 2),
        found[0][1],
    ]
    fitting = [each for each in found if each[1] == separators[0]]
    widths = [sum(map(bool, header)) for _, _, header in fitting]
    start, separator, keys = next(
        each
        for each, n in zip(fitting, widths, strict=True)
        if n >= max(2, max(widths) - 1) or n == max(widths)
    )
    spelled = _cells(path, lines[start], separator)
    header = [key if key == "path" else name for key, name in zip(keys, spelled, strict=True)]
    return header, _without_totals(keys, _rows(path, lines, start, separator, keys), set())


def is_table(path: Path) -> bool:
    """Whether a .txt file is a table, as spreadsheets save them, and not a list."""
    headers = _possible_headers(path, _lines(path))
    return any({"path", "domain", "class"} & set(header) for _, _, header in headers)


def _lines(path: Path) -> list[str]:
    if (text := read_text(path)).count("\n") > MAX_ROWS + _HEAD:
        raise FarfieldError(f"{path} has more than the limit of {MAX_ROWS:,} rows")
    return text.split("\n")


def _find_header(path: Path, lines: list[str], required: Sequence[str]) -> Header:
    """The first line, and its separator, that gives the required columns."""
    candidates = _possible_headers(path, lines)
    if len(required) == 1:  # A table may have just this column.
        alone = (column_names([line.strip('" \r')]) for line in lines[:_HEAD])
        candidates += [(start, "\t", header) for start, header in enumerate(alone) if header[0]]
    for start, separator, header in candidates:
        if set(required) <= set(header):
            for name in (name for name in required if header.count(name) > 1):
                raise FarfieldError(f"{path} has more than one `{name}` column")
            return start, separator, header
    headers = [header for _, _, header in candidates]
    nearest = max(headers, key=lambda names: len(set(names) & set(required)), default=[])
    found = f"; its columns seem to be {some_of(nearest)}" if nearest else ""
    raise FarfieldError(f"{path} has no header row with the columns {', '.join(required)}{found}")


def _possible_headers(path: Path, lines: list[str]) -> list[Header]:
    return [
        (start, separator, header)
        for start, line in enumerate(lines[:_HEAD])
        for separator in ",;\t|"
        if separator in line and len(header := column_names(_cells(path, line, separator))) > 1
    ]


def _cells(path: Path, header: str, separator: str) -> list[str]:
    # NumPy's savetxt starts its header with "# ".
    return next(_parse(path, [header.removeprefix("# ")], separator))[1]


def _parse(path: Path, lines: Iterable[str], separator: str, skipped: int = 0) -> Iterator[Row]:
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=separator, skipinitialspace=True)
    try:
        yield from ((skipped + reader.line_num, list(map(str.strip, row))) for row in reader)
    except csv.Error as error:
        raise FarfieldError(f"{path}, line {skipped + reader.line_num}: {error}") from error


def column_names(cells: list[str]) -> list[str]:
    names = [name_key(cell) for cell in cells]
    return [name if _SYNONYMS.get(name) in names else _SYNONYMS.get(name, name) for name in names]


def _without_totals(header: list[str], rows: list[Row], known: set[str]) -> list[Row]:
    """Drop closing rows such as `Total`. A word that other rows have too is a name."""
    kept = len(rows)
    while kept > 1:
        cells = rows[kept - 1][1]
        words = [
            (column, cell)
            for column, cell in enumerate(cells)
            if _TOTAL.fullmatch(cell)
            and not (header[column] == "class" and name_key(cell) in known)
        ]
        file = cells[header.index("path")] if "path" in header else ""
        names_a_file = re.search(r"[^\W\d]", file) and not _TOTAL.fullmatch(file)
        if names_a_file or not any(sum(r[c] == word for _, r in rows) == 1 for c, word in words):
            break
        kept -= 1
        log.warning("line %d is a total, and is left out", rows[kept][0])
    return rows[:kept]


def _rows(path: Path, lines: list[str], start: int, separator: str, header: list[str]) -> list[Row]:
    """The rows below the header, as wide as it is. Joined tables repeat their header."""
    rows, width = [], len(header)
    named = max(range(width), key=lambda column: header[column] in ("path", "class"))
    spellings = {header[named], *_SYNONYMS}
    class_column = next((header.index(name) for name in ("class", "tags") if name in header), None)
    for number, cells in _parse(path, lines[start + 1 :], separator, start + 1):
        if len(cells) != width:
            if any(cells[width:]):
                raise FarfieldError(
                    f"{path}, line {number}: more cells than the header's columns"
                    + (_SAME_SEPARATOR.format(separator) if "tags" in header else "")
                )
            cells = (cells + [""] * width)[:width]
        # A list may span lines, as NumPy prints a long one.
        if class_column is not None and re.match(r"(?!\[).*\n", cells[class_column]):
            raise FarfieldError(f"{path}, line {number}: a class spans lines; is a quote open?")
        may_be_header = cells[named].casefold().replace("_", " ") in spellings
        if any(cells) and not (may_be_header and column_names(cells) == header):
            rows.append((number, cells))
    return rows


def _posix(path: str) -> str:
    path = path.replace("\\", "/")
    return PurePosixPath(path).as_posix() if re.search(r"//|\./|/\.?$", path) else path


def list_table(path: Path) -> list[Entry]:
    header, rows = read_rows(path, ("path", "domain", "class"))
    for number, cells in rows:
        for column in ("path", "domain"):
            if not cells[header.index(column)]:
                raise FarfieldError(f"{path}, line {number}: the {column} is empty")
    files, domains, classes = (
        [cells[header.index(column)] for _, cells in rows] for column in ("path", "domain", "class")
    )
    files = list(map(_posix, files))
    folders = folders_named(files, classes)
    check_slips(path, classes := read_classes(path, classes, folders), folders)
    return list(zip(files, domains, classes, strict=True))


def read_list(path: Path) -> list[tuple[str, int | None]]:
    """Lines of `path label`. A missing or negative label means no class."""
    items: list[tuple[str, int | None]] = []
    for line in map(str.strip, _lines(path)):
        if not line or line.startswith("#"):
            continue
        *name, last = line.rsplit(maxsplit=1)
        if name and re.fullmatch(r"-?\d+(\.0*)?", last):
            label = int(float(last))
            items.append((_posix(name[0].strip('"')), label if label >= 0 else None))
        else:
            items.append((_posix(line), None))
    return items


def list_lists(paths: Sequence[Path]) -> list[Entry]:
    """Each path's folders give its domain, as they would on disk."""
    items = [item for path in paths for item in read_list(path)]
    places = read_domains(tuple(name.split("/")[:-1]) for name, _ in items)
    placed = []
    for name, label in items:
        domain, folder = places.get(tuple(name.split("/")[:-1]), ("", ""))
        if not domain:
            raise FarfieldError(f"{name!r} in a list file is not `<domain>/.../<file> <label>`")
        placed.append((name, domain, folder, label))
    class_of = _class_namer({item[1:] for item in placed})
    return [(name, domain, class_of(folder, label)) for name, domain, folder, label in placed]


def _class_namer(seen: set[tuple[str, str, int | None]]) -> Callable[[str, int | None], str]:
    """Use the folders as class names if they match the labels one to one, and else the numbers."""
    triples = {(domain, name_key(folder), n) for domain, folder, n in seen if n is not None}
    agree = len(triples) == len({t[:2] for t in triples}) == len({t[::2] for t in triples})
    agree = agree and all(folder for _, folder, _ in triples)
    return lambda folder, label: NO_CLASS if label is None else folder if agree else str(label)
