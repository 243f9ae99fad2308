"""Reading a table of tags: a column that lists them, or a column of 0 and 1 for each tag."""

import os
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from farfield.core.errors import FarfieldError
from farfield.datasets.class_names import KnownClasses, cell_text
from farfield.datasets.listings import Row, Table, column_names
from farfield.datasets.manifest import name_key, sorted_names
from farfield.datasets.tag_cells import (
    is_list,
    listed_tags,
    split_cells,
    tag_speller,
    tags_in,
    tags_text,
)
from farfield.datasets.tag_marks import (
    NO,
    YES,
    added_columns,
    are_rows_of_marks,
    as_mark,
    marked_columns,
    read_marks,
    verdict_column,
    with_marks,
    with_verdicts,
)
from farfield.datasets.tags import NO_TAGS, join_tags, split_tags

Record = dict[str, str]  # a line's cells by their columns, and its `origin`
_LISTING = re.compile(r"tags|(tag|label) ?\d*|labels")
# Lines are of one sample only if they agree in these columns.
_IDENTITY = "path", "sha256", "fingerprint", "change", "purpose"


@dataclass(frozen=True)
class Tagged:
    """A table's samples. Each record's `tags` is a label's text.

    Its `asked` is empty unless the table says which tags were looked for.
    """

    records: list[Record]
    tags: list[str]  # all that the table names, also those that no sample has
    has_column: bool  # False if the table only lists samples


def table_of(where: str, columns: Iterable[tuple[Any, Iterable[Any]]]) -> Table:
    """A table from the names and values of columns in memory."""
    named = [(str(name), list(map(tags_text, values))) for name, values in columns]
    spelled = [name for name, _ in named]
    rows = [(0, list(cells)) for cells in zip(*(values for _, values in named), strict=True)]
    return Table(where, column_names(spelled), spelled, rows)


def are_lists_of_tags(values: Iterable[Any]) -> bool:
    """Lists that all have one entry are classes, as a labeling program gives them."""
    return any(is_list(value) and len(value) != 1 for value in values)


def tags_implied(table: Table) -> list[str] | None:
    """None unless the table holds tags by its own look. Then: those that its header names."""
    if table.tags is not None:
        return list(table.tags)
    if any('labels"' in cell for n in _answer_columns(table) for cell in table.column(n)):
        return []  # Label Studio's boxes
    if "class" in table.header:
        return None
    if any(re.fullmatch(r"tags|tag ?\d*", name) for name in table.header):
        return []
    if _is_label_studio(table):
        lists = (listed_tags(cell) for n in _answer_columns(table) for cell in table.column(n))
        return [] if any(len(each or ()) > 1 for each in lists) else None
    return [table.spelled[n] for n in marked_columns(table, KnownClasses(()))] or None


def read_tags(table: Table, known: Collection[str] = ()) -> Tagged:
    """One record for each sample, however many lines the table has for it."""
    table = _one_annotation_each(table) if _is_label_studio(table) else table
    listing, settled = _listing_columns(table), KnownClasses(known)
    named = list(table.tags or ())
    if not any(cell for n in listing for cell in table.column(n)) and (
        marked := marked_columns(table, settled, strict=True)
    ):
        used, (labels, asked) = [*listing, *marked], read_marks(table, marked, known)
        named = [table.spelled[n] for n in marked]
    else:
        if "unfamiliar" in table.header:  # predictions.csv has a score for each tag.
            named = [name[6:] for name in table.spelled if name.startswith("score_")]
        used, (labels, asked) = listing, _read_lists(table, listing, named, known)
        if (verdicts := verdict_column(table, listing)) is not None:
            used, (labels, asked) = [*used, verdicts], with_verdicts(table, verdicts, labels)
        elif (
            listing
            and not _is_label_studio(table)
            and (added := added_columns(table, listing, labels, known))
        ):
            used, (labels, asked) = [*used, *added], with_marks(table, added, labels, asked)
    kept = [n for n in range(len(table.header)) if n not in used]
    samples: dict[object, Record] = {}
    for place, (line, cells) in enumerate(table.rows):
        record = {table.header[n]: cell_text(cells[n]) for n in kept}
        record |= {"tags": labels[place], "asked": asked[place], "origin": table.origin(line)}
        name = record.get("path") or record.get("row")
        key = (name, *map(record.get, _IDENTITY)) if name else place
        if (first := samples.setdefault(key, record)) is not record:
            first |= {column: united(first[column], record[column]) for column in ("tags", "asked")}
    texts = {*labels, *asked}
    spell = tag_speller(table.where, [*(tag for text in texts for tag in split_tags(text)), *known])
    tags = {*map(spell, named), *(tag for text in texts for tag in split_tags(text))}
    return Tagged(list(samples.values()), sorted_names(tags - {NO_TAGS}), bool(used))


def united(*texts: str) -> str:
    """The tags of all these labels. It is empty if they all are."""
    return join_tags(tag for text in texts for tag in split_tags(text)) if any(texts) else ""


def _is_label_studio(table: Table) -> bool:
    return {"annotation id", "annotator"} <= set(table.header)


def _one_annotation_each(table: Table) -> Table:
    """Label Studio writes a row for each annotation. As in its JSON, the latest one counts."""
    header, latest = table.header, dict[object, Row]()
    answers = _answer_columns(table)
    chosen = [n for n in answers if any('{"choices"' in c for c in table.column(n))]

    def cell(row: Row, name: str) -> str:
        return row[1][header.index(name)] if name in header else ""

    def is_skipped(row: Row) -> bool:
        return as_mark(cell(row, "was cancelled")) in YES

    for row in sorted(table.rows, key=lambda row: (not is_skipped(row), cell(row, "updated at"))):
        cells = list(row[1])
        for n in chosen:  # A lone choice is plain text, and a comma in it is part of its name.
            if cells[n] and listed_tags(cells[n]) is None:
                cells[n] = tags_text([cells[n]])
        for n in [*answers, header.index("annotation id")] if is_skipped(row) else ():
            cells[n] = ""
        latest[cell(row, "path") or id(row)] = row[0], cells
    return replace(table, rows=sorted(latest.values(), key=lambda row: row[0]))


def _answer_columns(table: Table) -> list[int]:
    """Label Studio names a column after the control that the project's author has named."""
    if not _is_label_studio(table):
        return []
    return [
        n
        for n, name in enumerate(table.header)
        if re.fullmatch(r"class|choices?", name)
        or _LISTING.fullmatch(name)
        or any(re.search(r'"(choices|taxonomy|\w*labels)": ?\[', cell) for cell in table.column(n))
    ]


def _listing_columns(table: Table) -> list[int]:
    """The columns whose cells name tags: `tags`, or `tag1`, `tag2` and so on, or else `class`."""
    header = table.header
    choices = [
        _answer_columns(table),
        [n for n, name in enumerate(header) if name == "tags"],
        [
            n
            for n, name in enumerate(header)
            if _LISTING.fullmatch(name)
            and not (name[-1].isdigit() and {"", *YES, *NO}.issuperset(table.column(n)))
        ],
        [n for n, name in enumerate(header) if name == "class"],
    ]
    filled = (each for each in choices if any(any(table.column(n)) for n in each))
    return next(filled, next(filter(None, choices), []))


def _read_lists(
    table: Table, columns: list[int], named: list[str], known: Collection[str]
) -> tuple[list[str], list[str]]:
    header, count = table.header, len(table.rows)
    for n in columns:
        if header[n + 1 : n + 2] == [""] and (spilled := [r for r in table.rows if r[1][n + 1]]):
            raise FarfieldError(
                f"{table.origin(spilled[0][0])}: the tags run on into a column that has no name. "
                "Keep them in one cell, joined by `|`"
            )
    answers = [list(map(cell_text, table.column(n))) for n in columns]
    stated = table.column(header.index("asked")) if "asked" in header else [""] * count
    stated = list(map(cell_text, stated))
    cells = [cell for each in (*answers, stated) for cell in each]
    files = (
        [cell for cell in table.column(header.index("path")) if cell] if "path" in header else []
    )
    is_plural = len(columns) == 1 and name_key(table.spelled[columns[0]]) in ("tags", "labels")
    for column in {"entry", "fingerprint"}.intersection(header):
        # Farfield wrote these names, so a comma or a space in one is part of it.
        signed = zip(stated, table.column(header.index(column)), strict=True)
        written = {cell for cell, sign in signed if sign}
        named = [*named, *(tag for cell in written for tag in split_tags(cell))]
    one_each = not is_plural or len(set(files)) < len(files)
    tags = split_cells(table.where, cells, [*named, *known], one_each)
    texts = {cell: "" if each is None else join_tags(each) for cell, each in tags.items()}
    labels = [united(*(texts[each[row]] for each in answers)) for row in range(count)]
    # In these tables an empty cell is an answer too.
    for column in {"annotation id", "unfamiliar"}.intersection(header):
        done = table.column(header.index(column))
        labels = [
            text or (NO_TAGS if cell else "") for text, cell in zip(labels, done, strict=True)
        ]
    all_named = ""
    if table.tags:
        spell = tag_speller(table.where, [*table.tags, *known])
        all_named = join_tags(set(map(spell, table.tags)) - {NO_TAGS})
    return labels, [texts[cell] if tags[cell] else all_named for cell in stated]


def frame_has_tags(frame: pd.DataFrame) -> list[str] | None:
    """As `tags_implied`. A DataFrame with neither `path` nor `row` holds features."""
    names = column_names(list(map(str, frame.columns)))
    if "class" in names or not {"path", "row"} & set(names):
        return None
    return tags_implied(table_of("", frame.items()))


def mapping_table(where: str, labels: Mapping[Any, Any] | pd.Series) -> Table:
    """The table of a mapping from a path or a row to tags."""
    pairs = list(labels.items())
    paths = [key if isinstance(key, str | os.PathLike) else "" for key, _ in pairs]
    rows = ["" if isinstance(key, str | os.PathLike) else key for key, _ in pairs]
    values, samples = [tags for _, tags in pairs], [("path", paths), ("row", rows)]
    if values and all(isinstance(each, Mapping) and not tags_in(each) for each in values):
        return table_of(where, [*samples, *pd.DataFrame(values).items()])
    if are_rows_of_marks(values):
        raise FarfieldError(
            f"{where}: the lists hold a 1 or a 0 for each tag. List the tags' names, or give a "
            "DataFrame with a column for each tag"
        )
    return table_of(where, [*samples, ("tag", values)])
