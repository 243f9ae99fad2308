"""The CSV tables that Farfield writes, safe to open in a spreadsheet."""

import errno
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from farfield.core.errors import ClosedPipeError
from farfield.core.files import write_text, writing

TEXT_COLUMNS = (
    *("path", "domain", "class", "sha256", "cause", "role", "source", "target", "test_domain"),
    *("event", "predicted", "held_out", "tags", "asked"),
)


def _quote(cell: object) -> object:
    # A spreadsheet runs a cell that starts with one of these; an apostrophe keeps it text.
    risky = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r", "'"))
    return f"'{cell}" if risky else cell


def to_csv(table: pd.DataFrame, digits: int = 6, **options: Any) -> str:
    """Lines end in LF on every system, so that a table has the same hash on all of them."""
    safe = table.copy()
    for column in safe.select_dtypes(exclude="number"):
        safe[column] = safe[column].map(_quote)
    return safe.rename(columns=_quote).to_csv(
        index=False, float_format=f"%.{digits}g", lineterminator="\n", **options
    )


def print_table(table: pd.DataFrame, digits: int = 6, header: bool = True) -> None:
    text = to_csv(table, digits, header=header)
    with writing(Path("standard output")):
        try:
            print(text, end="", flush=True)
        except OSError as error:
            if error.errno in (errno.EPIPE, errno.EINVAL):  # Windows gives the second.
                raise ClosedPipeError("standard output was closed") from error
            raise


def write_table(path: Path, table: pd.DataFrame) -> None:
    write_text(path, to_csv(table))


def write_worksheet(path: Path, table: pd.DataFrame) -> None:
    """A table to fill in. Excel takes it for UTF-8 only if it starts with a byte order mark."""
    text = to_csv(table)
    write_text(path, text if text.isascii() else f"\ufeff{text}")


def read_table(path: Path) -> pd.DataFrame:
    """Read what `write_table` wrote. Names such as `007` or `NA` stay text."""
    try:
        numbers = pd.read_csv(path, nrows=0).columns.difference(TEXT_COLUMNS)
    except pd.errors.EmptyDataError:
        return pd.DataFrame()
    table = pd.read_csv(
        path,
        dtype=dict.fromkeys(TEXT_COLUMNS, str),
        keep_default_na=False,
        na_values={column: [""] for column in numbers},
    )
    for column in table.columns.intersection(TEXT_COLUMNS):
        table[column] = table[column].astype(str).str.removeprefix("'")
    return table


def stack_tables(tables: Iterable[pd.DataFrame]) -> pd.DataFrame:
    filled = [table for table in tables if len(table)]
    return pd.concat(filled, ignore_index=True) if filled else pd.DataFrame()


def repeat_column(table: pd.DataFrame) -> str:
    return "seed" if table["seed"].nunique() > 1 or "draw" not in table else "draw"


def mean_and_spread(table: pd.DataFrame, keys: list[str], value: str) -> pd.DataFrame:
    """The mean of `value`, and its standard deviation over the seeds, or else over the draws.

    Domains and pairs are averaged first: their differences are not noise.
    """
    repeat = repeat_column(table)
    repeats = table.groupby([*keys, repeat], sort=False)[value].mean().groupby(keys, sort=False)
    summary = repeats.agg(["mean", "std", "size"]).reset_index()
    return summary.rename(columns={"mean": value, "size": "repeats"}).assign(
        spread_over=f"{repeat}s"
    )
