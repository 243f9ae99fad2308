"""From the cells of one column to the tags that each of them lists."""

import ast
import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from itertools import pairwise
from typing import Any

from farfield.core.errors import FarfieldError
from farfield.datasets.class_names import MAX_CLASSES, KnownClasses, cell_text, class_name
from farfield.datasets.manifest import name_key
from farfield.datasets.tags import NO_TAGS, SEPARATOR

MEANS_NO_TAGS = {NO_TAGS, "-", "–", "—", "nothing", "no tags", "no tag", "set()"}
MEANS_UNKNOWN = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "?"}
_COMMAS = ",，、"
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")


def is_list(value: object) -> bool:
    is_array = getattr(value, "ndim", 0) == 1
    return is_array or isinstance(value, list | tuple | set | frozenset)


def tags_text(value: Any) -> str:
    """A value from Python as a table's cell would hold it."""
    if not is_list(value):
        return cell_text(value)
    entries = [each if isinstance(each, dict) else cell_text(each) for each in value]
    return json.dumps(entries, ensure_ascii=False, default=str)


def tags_in(value: Any) -> list[str]:
    """The names in a list, or in Label Studio's choices and regions."""
    if isinstance(value, Mapping):
        named = [
            [path[-1:] for path in each] if key == "taxonomy" else each
            for key, each in value.items()
            if key in ("choices", "taxonomy") or str(key).endswith("labels")
        ]
        return tags_in(named)
    if is_list(value):
        return [tag for each in value for tag in tags_in(each)]
    return [cell_text(value)]


def listed_tags(cell: str) -> list[str] | None:
    """The entries of a list as Python, NumPy or JSON writes it; None for other text."""
    if cell[:1] + cell[-1:] not in ("[]", "{}", "()"):
        return None
    with suppress(ValueError, SyntaxError, TypeError, RecursionError):
        if re.search(r"""\{\s*['"][^'"]*['"]\s*:""", cell):
            value = json.loads(cell) if re.search(r'\{\s*"', cell) else ast.literal_eval(cell)
            return tags_in(value) or ([] if is_list(value) or "choices" in value else None)
        if cell.startswith('["'):
            with suppress(ValueError):
                return tags_in(json.loads(cell))
        # NumPy writes no commas, and Python would join its ['cat' 'dog'] into one word.
        if re.match(r"""\s*(np\.str_\()?['"]""", cell[1:]):
            return [ast.literal_eval(each).strip() for each in _QUOTED.findall(cell)]
    inner = cell[1:-1].strip()
    return _parts(inner, r"[,\s]" if re.fullmatch(r"[\d\s,.]*", inner) else "[,;]")


def split_cells(
    where: str, cells: Iterable[str], known: Collection[str], one_each: bool = False
) -> dict[str, list[str] | None]:
    """The tags of each distinct cell, in one spelling. None means that it is not labeled.

    The separator is decided for all the cells at once. `one_each` says that the table's layout
    suggests one tag a cell, so that a space is likely part of a name.
    """
    settled, distinct = KnownClasses(known), list(dict.fromkeys(cells))
    lists = {
        cell: found
        for cell in distinct
        if not settled.find(cell) and (found := listed_tags(cell)) is not None
    }
    texts = {
        cell: [cell] if name_key(cell) in MEANS_NO_TAGS else _parts(cell, SEPARATOR)
        for cell in distinct
        if cell not in lists and (settled.find(cell) or cell.casefold() not in MEANS_UNKNOWN)
    }
    sure = {name_key(tag) for tags in (known, *lists.values()) for tag in tags} | MEANS_NO_TAGS
    has_separator = any(SEPARATOR in cell for cell in texts)
    for separator in f"|；{_COMMAS} ":
        parts = {part for each in texts.values() for part in each}
        joined = {part for part in parts if separator in part and name_key(part) not in sure}
        alone = sure | set(map(name_key, parts - joined))
        split: Mapping[str, list[str]] = {}
        if separator == " ":
            if not has_separator:
                _refuse_other_separators(where, parts, sure)
                split = _split_at_spaces(where, joined, alone, one_each)
        else:
            split = {part: _parts(part, re.escape(separator)) for part in joined}
            # Beside another separator, a comma may be part of a name, as in `bolt, rusty`.
            if separator in _COMMAS and has_separator:
                split = {p: s for p, s in split.items() if alone.issuperset(map(name_key, s))}
        has_separator = has_separator or bool(split)
        texts = {c: [t for p in each for t in split.get(p, [p])] for c, each in texts.items()}
    spell = tag_speller(where, known)
    found_in = {cell: list(map(spell, tags)) for cell, tags in (texts | lists).items()}
    return dict.fromkeys(distinct) | {
        cell: [tag for tag in dict.fromkeys(tags) if tag not in ("", NO_TAGS)]
        for cell, tags in found_in.items()
        if any(tags) or (cell in lists and not tags)
    }


def tag_speller(where: str, known: Collection[str]) -> Callable[[str], str]:
    """A function that gives each tag its known spelling, or else the first one that it sees."""
    settled, seen, spelled = KnownClasses(known), dict[str, str](), dict[str, str]()

    def spell(tag: str) -> str:
        if tag not in spelled:
            if SEPARATOR in tag or len(seen) > MAX_CLASSES:
                raise FarfieldError(
                    f"{where}: a tag's name can't hold `{SEPARATOR}`, as {tag!r} does"
                    if SEPARATOR in tag
                    else f"{where} has more than the limit of {MAX_CLASSES:,} tags"
                )
            is_none = name_key(tag) in MEANS_NO_TAGS
            name = NO_TAGS if is_none else settled.find(tag) or class_name(tag)
            spelled[tag] = seen.setdefault(name_key(name), name)
        return spelled[tag]

    return spell


def _parts(text: str, separator: str) -> list[str]:
    return [part.strip() for part in re.split(separator, text) if part.strip()]


def _refuse_other_separators(where: str, cells: Collection[str], sure: set[str]) -> None:
    """`cat/dog` beside `cat` and `dog` may be both, one of them, or a third tag."""
    tags = sure | set(map(name_key, cells))
    for cell in sorted(cells):
        parts = set(map(name_key, _parts(cell, r"[/+&]| and ")))
        if len(parts) > 1 and parts <= tags and name_key(cell) not in sure:
            raise FarfieldError(
                f"{where}: {cell!r} could be one tag or several. Put `{SEPARATOR}` between tags, "
                "or name it with --new-class"
            )


def _split_at_spaces(
    where: str, cells: Collection[str], tags: set[str], one_each: bool
) -> dict[str, list[str]]:
    """`tags` are the keys of the names that are known, or that stand alone in a cell."""
    split = {cell: _words(cell, tags) for cell in sorted(cells)}
    keys = [list(map(name_key, words)) for words in split.values()]
    counts = Counter(word for words in keys for word in set(words))
    if tags.issuperset(counts):
        return split
    # Tags come in changing company, while the words of one name always stand together.
    pairs = Counter(pair for words in keys for pair in pairwise(words))
    bound = [
        f"{first} {second}"
        for (first, second), count in pairs.items()
        if counts[first] == counts[second] == count and not tags & {first, second}
    ]
    rare = [word for word, count in counts.items() if count == 1 and word not in tags]
    are_tags = not bound and len(rare) <= len(counts) / 4
    if are_tags != one_each:
        return split if are_tags else {}
    unclear = [*bound, *rare, *(counts.keys() - tags)][0]
    example = next(cell for cell in split if unclear in name_key(cell))
    raise FarfieldError(
        f"{where}: {example!r} could be one tag or several, since a space may be the separator or "
        f"part of a name. Put `{SEPARATOR}` between tags, or after a lone one, or name the tags "
        "with --classes"
    )


def _words(cell: str, tags: set[str]) -> list[str]:
    """The cell's words. Those that make up a known name stay together."""
    words, found = cell.split(), []
    while words:
        spans = range(min(len(words), 8), 1, -1)
        count = next((n for n in spans if name_key(" ".join(words[:n])) in tags), 1)
        found.append(" ".join(words[:count]))
        words = words[count:]
    return found
