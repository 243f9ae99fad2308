"""From what a table's cell or an array's entry says to the name of a class."""

import ast
import logging
import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import pandas as pd
from rapidfuzz import process
from rapidfuzz.distance import OSA

from farfield.core.errors import FarfieldError, some_of
from farfield.core.files import read_text
from farfield.datasets.manifest import NO_CLASS, is_unlabeled, name_key

log = logging.getLogger(__name__)
_NEVER_A_CLASS = {"nan", "NaN", "#N/A", "<NA>", "NULL", "\\N"}
_MAYBE_A_CLASS = {"na", "n/a", "none", "null", "?", "-"}
MAX_CLASSES = 100_000
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def cell_text(value: object) -> str:
    """A value as text, without the apostrophe that kept a spreadsheet from running it."""
    value = value.tolist() if hasattr(value, "tolist") else value  # NumPy's and torch's numbers
    if isinstance(value, list | tuple | set | dict):
        return str(list(value) if isinstance(value, set) else value)
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    return "" if pd.isna(value) else re.sub(r"^'(?=[=+\-@'])", "", str(value).strip())


def class_name(label: object) -> str:
    """1, 1.0 and 1.0e+00 are one class. A negative number or a missing value is none."""
    text = cell_text(label)
    if re.fullmatch(r"-\d+|-?\d+\.\d*([eE][-+]?\d+)?", text) and float(text).is_integer():
        return NO_CLASS if float(text) < 0 else str(int(float(text)))
    return NO_CLASS if text in _NEVER_A_CLASS or is_unlabeled(text) else text


class KnownClasses:
    """Classes whose spelling is settled, such as a source's folders. They win over any rule."""

    def __init__(self, names: Iterable[str]) -> None:
        self._by_key = {name_key(name): name for name in names if name}
        self._by_number: dict[float, list[str]] = {}
        for name in filter(_NUMBER.fullmatch, self._by_key.values()):
            self._by_number.setdefault(float(name), []).append(name)

    def find(self, text: str) -> str | None:
        """The class that `text` means. A spreadsheet turns 001 into 1, and 1 into 1.0."""
        if (key := name_key(text)) in self._by_key:
            return self._by_key[key]
        equal = self._by_number.get(float(text), []) if _NUMBER.fullmatch(text) else []
        if len(equal) > 1:
            raise FarfieldError(f"the class {text!r} could be any of {some_of(equal)}")
        return equal[0] if equal else None

    def name(self, label: object) -> str:
        """As `class_name`, but a known class keeps its spelling, and a list of one is its entry."""
        text = cell_text(label)
        if (found := self.find(text)) is not None:
            return found
        listed = _listed(text)
        if listed is not None and len(listed) < 2:
            return self.name(listed[0]) if listed else NO_CLASS
        return class_name(text)

    def several_in(self, text: str, separators: str = ",;|") -> list[str]:
        """The tags in a cell such as `cat;dog` or `["cat", "dog"]`; none if it holds one class."""
        tags = _listed(text)
        if tags is None:
            tags = [part.strip() for part in re.split(f"[{separators}]+", text) if part.strip()]
            tags = tags if all(name_key(tag) in self._by_key for tag in tags) else []
        return tags if len(set(tags)) > 1 else []


def nearest_slip(name: str, known: Iterable[str]) -> str | None:
    """The known name of which `name` looks like a mistyping, if there is one.

    A slip adds, drops, replaces or swaps one letter, or two in a long name. It changes no number:
    `type 7` is no slip of `type 1`.
    """
    typed, slips = name_key(name), []
    for other in known:
        keys = typed, name_key(other)
        if min(map(len, keys)) < 3 or re.findall(r"\d+", typed) != re.findall(r"\d+", keys[1]):
            continue
        first, second = (re.sub(r"\W", "", key) for key in keys)
        edits = OSA.distance(first, second)
        if typed != keys[1] and edits <= (1 if min(len(first), len(second)) < 7 else 2):
            slips.append((edits, other))
    return min(slips)[1] if slips else None


def check_slips(where: object, classes: Iterable[str], sure: Collection[str] = ()) -> None:
    """Refuse a class of one or two samples that looks like a slip of a common one.

    A warning names a larger one, and one that is `sure` because a folder or the user names it.
    """
    counts, settled = Counter(filter(None, classes)), KnownClasses(sure)
    keys = {name: name_key(name) for name in counts}
    common = {name: key for name, key in keys.items() if counts[name] > 1}
    for name, count in counts.items():
        near = process.extract(keys[name], common, scorer=OSA.distance, score_cutoff=4, limit=20)
        likelier = [o for _, _, o in near if counts[o] >= 2 * count or keys[name] == f"{keys[o]}s"]
        if meant := nearest_slip(name, likelier):
            text = f"{where}: the class {name!r} (samples: {count}) looks like a slip of {meant!r}"
            if count <= min(2, counts[meant] / 3) and not settled.find(name):
                raise FarfieldError(f"{text}. Correct it, or name it with --new-class")
            log.warning("%s, and is read as a class of its own", text)


def folders_named(paths: Iterable[str], cells: Iterable[str]) -> set[str]:
    """The files' folders that are also classes in the table, whose spelling then stands."""
    folders = {os.path.basename(os.path.dirname(path)) for path in paths} & set(cells)
    return {folder for folder in folders if folder and not is_unlabeled(folder)}


def several_tags(where: object, tags: Sequence[str]) -> FarfieldError:
    return FarfieldError(
        f"{where} has several labels ({some_of(tags)}). If samples may have several, pass --tags "
        "(in Python, tags=True). Otherwise keep one, or give the combination a name of its own, "
        f"such as {' and '.join(tags[:2])!r}"
    )


def _listed(text: str) -> list[str] | None:
    """The entries of a list as labeling programs and pandas write one; None for other text."""
    if text[:1] in ("[", "{", "("):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError):
            value = ast.literal_eval(text)
            value = next(iter(value.values())) if isinstance(value, dict) and value else value
            if isinstance(value, list | tuple | set):
                return list(map(str, value))
    return None


def spell_classes(
    where: object, cells: Sequence[str], known: Collection[str] = ()
) -> dict[str, str]:
    """The class of each distinct cell. A cell with several tags is refused."""
    settled, distinct = KnownClasses(known), dict.fromkeys(cells)
    if len(distinct) > MAX_CLASSES:
        raise FarfieldError(f"{where} has more than the limit of {MAX_CLASSES:,} classes")
    names = {cell: settled.name(cell) for cell in distinct}
    everyone = KnownClasses([*names.values(), *known])
    for cell, name in names.items():
        if settled.find(name) is not None:
            continue
        if tags := everyone.several_in(name):
            raise several_tags(f"{where}: the cell {cell!r}", tags)
        if everyone.several_in(name, " "):
            log.warning("%s: %r is read as one class, and not as several labels", where, name)
    return names


def read_classes(path: Path, cells: Sequence[str], known: Collection[str] = ()) -> list[str]:
    """A table's class cells as names. `known` are classes, or the listed files' folders."""
    text, counts, settled = read_text(path), Counter(cells), KnownClasses(known)
    names = spell_classes(path, cells, known)
    doubtful = {cell for cell in counts if cell.casefold() in _MAYBE_A_CLASS and names[cell]}
    others = {name for cell, name in names.items() if name and cell not in doubtful}
    # R quotes every name but not its NA, and among numbers a word is no class.
    marked = others and all(f'"{name}"' in text or name.isdecimal() for name in others)
    for cell in doubtful:
        if f'"{cell}"' in text or settled.find(cell):
            continue
        if marked:
            names[cell] = NO_CLASS
        else:
            log.warning(
                "%s: %r is read as a class, in %d rows. If it means no class, empty those cells",
                *(path, cell, counts[cell]),
            )
    return [names[cell] for cell in cells]
