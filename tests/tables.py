"""Farfield's CSV files, as a user's program reads and fills them with pandas."""

import pandas as pd

NAMES = ["path", "domain", "class", "predicted", "tags", "asked", "sha256"]


def read_table(file):
    """Names such as `007` and `NA` stay text, and lose the apostrophe that guards a spreadsheet."""
    table = pd.read_csv(
        file, dtype=dict.fromkeys(NAMES, str), keep_default_na=False, na_values=[""]
    )
    for column in table.columns.intersection(NAMES):
        table[column] = table[column].fillna("").str.removeprefix("'")
    return table
