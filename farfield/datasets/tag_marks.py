"""Columns of marks, such as 1 and 0, that say whether a sample has a tag."""

import logging
import re
from collections.abc import Collection
from contextlib import suppress
from functools import lru_cache
from typing import Any

from farfield.core.errors import FarfieldError, some_of
from farfield.datasets.class_names import KnownClasses, cell_text
from farfield.datasets.columns import is_bookkeeping
from farfield.datasets.listings import Table
from farfield.datasets.manifest import name_key
from farfield.datasets.tag_cells import (
    MEANS_UNKNOWN,
    is_list,
    tag_speller,
)
from farfield.datasets.tags import NO_TAGS, join_asked, join_tags, split_tags

log = logging.getLogger(__name__)

YES = {"1", "true", "yes", "y", "x", "✓", "✔"}
NO = {"0", "false", "no", "n", "-"}
_MINUS_ONE = {"-1"}
_ANY_MARK = YES | NO | _MINUS_ONE | MEANS_UNKNOWN
_NO_TAG = re.compile(
    r"tags?|asked|purpose|group|skipped|new class|fingerprint|sha256|version|revision|entry|change"
    r"|unfamiliar|review|score( .+)?|width|height|batch|total|sum|count|annotator|lead time"
    r"|(is )?(checked|reviewed|verified|done|label+ed|annotated)|(created|updated) at"
)
_VERDICT = re.compile(r"(is )?present|presence|has tag|value|answer|confidence")
_SPLITS = {"train", "val", "valid", "validation", "test"}


def verdict_column(table: Table, listing: list[int]) -> int | None:
    """In a row for each file and tag, a column may say whether the file has that tag."""
    if len(listing) != 1 or name_key(table.spelled[listing[0]]) in ("tags", "labels"):
        return None
    for n, name in enumerate(table.header):
        marks = (
            set(map(as_mark, table.column(n))) - MEANS_UNKNOWN if _VERDICT.fullmatch(name) else ()
        )
        if marks and marks <= YES | NO and marks & NO:
            return n
    return None


def with_verdicts(table: Table, column: int, labels: list[str]) -> tuple[list[str], list[str]]:
    marks = map(as_mark, table.column(column))
    said = [
        ("", "")
        if not label or mark in MEANS_UNKNOWN
        else (NO_TAGS if mark in NO else label, label)
        for label, mark in zip(labels, marks, strict=True)
    ]
    return [label for label, _ in said], [join_asked(split_tags(asked)) for _, asked in said]


def added_columns(
    table: Table, listing: list[int], labels: list[str], known: Collection[str]
) -> dict[int, str]:
    """The tag of each column of 0 and 1 beside the lists. An unknown name may be a remark."""
    tags = KnownClasses([*(tag for label in set(labels) for tag in split_tags(label)), *known])
    # These may be Farfield's own columns, whatever the tags are called.
    own = {n for n, name in enumerate(table.header) if n in listing or _NO_TAG.fullmatch(name)}
    found = {n: tags.find(table.spelled[n]) for n in marked_columns(table, tags) if n not in own}
    if unknown := [table.spelled[n] for n, tag in found.items() if not tag]:
        _warn_of_columns(table, unknown)
    return {n: tag for n, tag in found.items() if tag}


def with_marks(
    table: Table, added: dict[int, str], labels: list[str], asked: list[str]
) -> tuple[list[str], list[str]]:
    """The labels and what they were asked, with the answers in the added columns."""
    for n in added:
        _refuse_stray_value(table, n)
    listed = {tag for label in set(labels) for tag in split_tags(label)} - set(added.values())
    has_zeros = any(as_mark(cell) in NO for n in added for cell in table.column(n))
    both = []
    for (line, cells), label, stated in zip(table.rows, labels, asked, strict=True):
        present = set(split_tags(label))
        answered = set(split_tags(stated) or (listed if label else ())) | present
        for n, tag in added.items():
            mark = as_mark(cells[n])
            if mark in NO and tag in present:
                raise FarfieldError(
                    f"{table.origin(line)}: the tags list {tag!r}, but its column says "
                    f"{cells[n]!r}. Correct one of them"
                )
            present |= {tag} if mark in YES else set()
            is_absent = mark in NO or (bool(label) and not mark and not has_zeros)
            answered |= {tag} if mark in YES or is_absent else set()
        both.append((join_tags(present) if answered else "", join_asked(answered)))
    return [label for label, _ in both], [text for _, text in both]


def _refuse_stray_value(table: Table, column: int) -> None:
    for line, cells in table.rows:
        if as_mark(cells[column]) not in _ANY_MARK:
            raise FarfieldError(
                f"{table.origin(line)}: the column {table.spelled[column]!r} holds "
                f"{cells[column]!r}. Write 1 if the sample has that tag, 0 if not, and nothing if "
                "nobody has looked"
            )


def _warn_of_columns(table: Table, names: list[str]) -> None:
    log.warning(
        "%s: these columns are not read as tags: %s. If they are, name them with --classes",
        *(table.where, some_of(names)),
    )


def marked_columns(table: Table, known: KnownClasses, strict: bool = False) -> list[int]:
    """The columns of 0 and 1. If `strict`, a stray value in one is refused."""
    found, left_out = [], []
    splits = _SPLITS.intersection(table.header)
    for n, key in enumerate(table.header):
        is_known = key not in ("path", "row", "class") and known.find(table.spelled[n]) is not None
        cells = [cell for cell in map(as_mark, table.column(n)) if cell not in MEANS_UNKNOWN]
        odd = [cell for cell in cells if cell not in YES | NO | _MINUS_ONE]
        is_own = key == "row" or _NO_TAG.fullmatch(key)
        if not is_known and (is_own or len(odd) == len(cells)):
            continue
        is_mixed, is_split = len(odd) > len(cells) / 4, key in splits and len(splits) > 1
        if not is_known and (is_bookkeeping(key) or is_split or is_mixed):
            is_plainly_none = not key or (is_bookkeeping(key) and odd)
            left_out += [] if is_plainly_none else [table.spelled[n]]
        elif odd and strict:
            _refuse_stray_value(table, n)
        else:
            found.append(n)
    if strict and found and left_out:
        _warn_of_columns(table, left_out)
    return found


@lru_cache(1024)
def as_mark(cell: str) -> str:
    """A cell in one spelling: 1.0, 1,00 and 1e+00 are all 1."""
    text = cell.casefold().removeprefix("'")
    with suppress(ValueError):
        return f"{float(text.replace(',', '.')):g}"
    return text


def read_marks(
    table: Table, columns: list[int], known: Collection[str]
) -> tuple[list[str], list[str]]:
    """Where no cell says 0, a blank beside a mark means that the tag is absent."""
    spell = tag_speller(table.where, known)
    names = [spell(cell_text(table.spelled[n])) for n in columns]
    if twice := [name for name in names if names.count(name) > 1]:
        raise FarfieldError(f"{table.where} has more than one column for the tag {twice[0]!r}")
    rows = [[as_mark(cells[n]) for n in columns] for _, cells in table.rows]
    values = {cell for cells in rows for cell in cells}
    if values & _MINUS_ONE and values & NO:
        raise FarfieldError(
            f"{table.where} has both -1 and 0, and either could mean that a tag is absent. Write "
            "0 for absent, and leave the cell empty where that is not known"
        )
    unknown = MEANS_UNKNOWN - (set() if values & (NO | _MINUS_ONE) else {""})
    every = join_tags(set(names) - {NO_TAGS})
    labels, asked = [], []
    for cells in rows:
        said = {name: cell for name, cell in zip(names, cells, strict=True) if cell not in unknown}
        is_labeled, is_none = any(said.values()), said.pop(NO_TAGS, "") in YES
        present = join_tags(name for name, cell in said.items() if cell in YES)
        labels.append(present if is_labeled and (said or is_none) else "")
        asked.append(every if is_none or len(said) in (0, len(names)) else join_tags(said))
    if "" not in unknown and (blank := labels.count("")):
        log.warning(
            "%s: %d rows have no mark, and count as not yet labeled. For a sample that has no "
            "tags, put a mark in a column `%s`",
            *(table.where, blank, NO_TAGS),
        )
    return labels, asked


def are_rows_of_marks(values: list[Any]) -> bool:
    """Tags may be called 0 and 1, but then no list has one of them twice."""
    rows = [[as_mark(cell_text(each)) for each in value] for value in values if is_list(value)]
    are_marks = all(cell in ("0", "1", "-1", "true", "false", "") for row in rows for cell in row)
    return are_marks and len(set(map(len, rows))) == 1 and any(len(set(r)) < len(r) for r in rows)
