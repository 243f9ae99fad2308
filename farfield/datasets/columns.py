"""Telling a table's features and class scores from the columns that people keep beside them."""

import logging
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from farfield.core.errors import FarfieldError, some_of
from farfield.datasets.class_names import KnownClasses
from farfield.datasets.manifest import name_key

log = logging.getLogger(__name__)
_BOOKKEEPING = re.compile(
    r"|#|(.+ |sample|image|row)?(id|idx|index)|row|level 0|unnamed: \d+|\.\.\.\d+|path"
    r"|file ?(name|path)?|(.+ )?(split|k?fold)|is (train|val|valid|test)|time ?stamp|date|seed"
    r"|(true |pred |predicted )?(class|label|category|target|domain)s? ?(name|number|code|encoded)?"
    r"|(class|label|category|target|domain)(id|idx|index)|(note|remark|comment)s?|y (true|pred)"
)
# These describe a file or an answer. Among measurements with names of their own, they may be some.
_DETAILS = re.compile(
    r"(.+ )?(width|height|size|bytes|channels|time|ms|seconds|latency|duration|entropy|margin"
    r"|confidence|uncertainty|loss|epoch|frame|batch|group|year|rank)( .+)?|top ?\d.*|max|sum"
    r"|score|conf|prob|probability|pred|prediction|predicted|correct|unfamiliar|review|total|value"
)
_SCORE = "score|prob|proba|probability|logit|conf|confidence|pred"
_AFFIXED = re.compile(
    rf"(?i)\.?(?:{_SCORE}|p)(?:[_ .:]+| ?(?=\())\(?(?P<a>.+?)\)?"
    rf"|(?P<b>.+?)[_ .]\(?(?:{_SCORE}|%)\)?"
)


def is_bookkeeping(name: str) -> bool:
    return bool(_BOOKKEEPING.fullmatch(name_key(name)))


def feature_columns(where: object, names: Sequence[str]) -> list[int]:
    """The places of the features. Beside numbered features, `width` or `time` is none."""
    keys = {n: key for n, key in enumerate(map(name_key, names)) if not _BOOKKEEPING.fullmatch(key)}
    others = [place for place, key in keys.items() if not _DETAILS.fullmatch(key)]
    numbered = len(others) > 1 and all(keys[place][-1].isdigit() for place in others)
    kept = [place for place, key in keys.items() if key[-1].isdigit()] if numbered else list(keys)
    if left_out := sorted(set(names) - {"", "class", *(names[place] for place in kept)}):
        log.warning("%s: these columns are no features: %s", where, some_of(left_out))
    return kept


def score_columns(numbers: pd.DataFrame, known: KnownClasses) -> tuple[dict[str, str], float]:
    """The class of each column of scores, and 100 if they are percentages, else 1.

    They are the columns that bear known classes' names, that add up to 1 or 100, or that share a
    prefix such as `score_`. `numbers` has NaN for a cell that is no number.
    """
    families: dict[str, dict[str, str]] = {}
    for column in numbers:
        found = None if known.find(column) else _AFFIXED.fullmatch(column)
        name = (found["a"] or found["b"]) if found else column
        affix = "*".join(column.rsplit(name, 1)) if found else ""
        if known.find(name) or numbers[column].notna().any():
            families.setdefault(affix, {})[column] = name
    # Those with a prefix come first. A lone prefix may be part of a class's name.
    lone = [key for key, family in families.items() if key and len(family) < 2]
    plain = families.pop("", {}) | {c: c for key in lone for c in families.pop(key)}
    choices = [*families.values(), {column: plain[column] for column in numbers if column in plain}]
    shares = [_adding_up(numbers[list(family)]) for family in choices]
    for family, (_, total) in zip(choices, shares, strict=True):
        if len(named := {c: name for c, name in family.items() if known.find(name)}) > 1:
            return named, total
    for family, (columns, total) in zip(choices, shares, strict=True):
        if columns and (rival := _adding_up(numbers[list(family)].drop(columns=columns))[0]):
            raise _ambiguous(f"{some_of(columns)} add up to a whole, and so do {some_of(rival)}")
        if columns:
            return {column: family[column] for column in columns}, total
    rest = {c: name for c, name in choices[0].items() if not _is_extra(name)}
    if len(rest) < 2 or not (families or _are_alike(numbers[list(rest)])):
        raise _ambiguous(f"it is unclear which of {some_of(list(numbers), 20)} are class scores")
    if extras := [column for column in choices[0] if column not in rest and column]:
        log.warning("teacher: these columns are not read as classes: %s", some_of(extras))
    return rest, 1


def tag_score_columns(numbers: pd.DataFrame, known: KnownClasses) -> tuple[dict[str, str], float]:
    """As `score_columns`, for tags. One may be all there is, and a sum says nothing of them."""
    filled = [column for column in numbers if numbers[column].notna().any()]
    affixed = {c: m["a"] or m["b"] for c in filled if (m := _AFFIXED.fullmatch(c))}
    plain = {c: c for c in filled if known.find(c) or not _is_extra(c)}
    named = ({c: tag for c, tag in each.items() if known.find(tag)} for each in (affixed, plain))
    if not (found := next(filter(None, named), affixed or plain)):
        raise _ambiguous(f"none of {some_of(list(numbers), 20)} holds a tag's scores")
    values = numbers[list(found)]
    if wide := [column for column in found if values[column].abs().max() > 100]:
        raise _ambiguous(f"it is unclear whether {some_of(wide)} holds scores")
    low, high = values.min().min(), values.max().max()
    return found, 100 if low >= 0 and high > 1.001 else 1


def _ambiguous(cause: str) -> FarfieldError:
    return FarfieldError(
        f"teacher: {cause}. It needs a column for each class: name yours with --classes, or call "
        "them score_<class>"
    )


def _is_extra(name: str) -> bool:
    return any(words.fullmatch(name_key(name)) for words in (_BOOKKEEPING, _DETAILS))


def _adding_up(numbers: pd.DataFrame) -> tuple[list[str], float]:
    """The columns that add up to 1 or to 100 in every row, if there are any, and that total."""
    from scipy import optimize  # `farfield predict` starts sooner without SciPy.

    numbers = numbers.head(2000)
    numbers = numbers.loc[:, numbers.isna().sum() <= max(1, len(numbers) / 10)].dropna()
    for values, total in (numbers, 1), (numbers / 100, 100), (np.exp(numbers.clip(upper=1)), 1):
        # A constant, such as a fold's number, can make up any sum. A class may be all zeros.
        varied = values.nunique() > 1
        pool = [
            name
            for name in values.columns[(values.min() >= 0) & (values.max() <= 1.001)]
            if varied[name] or (values[name].max() < 1 and not _is_extra(name))
        ]
        if len(pool) < 2:
            continue
        table = values[pool].to_numpy(float)
        options = [np.array([not _is_extra(name) for name in pool]), np.ones(len(pool), bool)]
        if len(table) > len(pool):
            options.append(
                (optimize.nnls(table, np.ones(len(table)))[0] > 0.5) | (table.max(0) == 0)
            )
        errors = np.array([np.abs(table[:, option].sum(1) - 1).max() for option in options])
        best = np.argmax(errors <= 2 * errors.min() + 1e-5)  # A later one must fit far better.
        used = options[best]
        is_rounded = np.allclose(table[:, used], table[:, used].round(2), rtol=0, atol=1e-6)
        if used.sum() > 1 and errors[best] <= (0.015 * used.sum() ** 0.5 if is_rounded else 0.01):
            return [name for name, adds in zip(pool, used, strict=True) if adds], total
    return [], 1


def _are_alike(numbers: pd.DataFrame) -> bool:
    """Whether columns can be one classifier's outputs: of one kind, and in ranges that overlap."""
    low, high = numbers.min(), numbers.max()
    whole, bounded = (numbers.fillna(0) % 1 == 0).all(), (low >= 0) & (high <= 1)
    overlap = whole.nunique() == 1 and not bounded.any() and low.max() <= high.min()
    return bool(bounded.all() or overlap) or all(map(str.isdecimal, numbers))
