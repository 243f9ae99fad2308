"""A plan: the split tables that a line runs on, and why any others could not be made."""

import logging
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from pipeline.core.errors import UnfitDataError
from pipeline.core.files import atomic_folder, read_json, write_json
from pipeline.core.settings import Pairing
from pipeline.core.tables import read_table, write_table
from pipeline.datasets.roles import Split
from pipeline.datasets.shot_splits import choose_pairs

log = logging.getLogger(__name__)
Keys = dict[str, Any]
Splitter = Callable[[], pd.DataFrame]


@dataclass(frozen=True)
class Run:
    file: Path
    keys: Keys

    @property
    def name(self) -> str:
        return self.file.stem

    @property
    def seed(self) -> int:
        return self.keys["seed"]

    def split(self) -> Split:
        return Split(read_table(self.file))


@dataclass(frozen=True)
class Plan:
    runs: list[Run]
    skipped: dict[str, str]  # what could not run, and why

    @property
    def reason(self) -> str:
        return "; ".join(dict.fromkeys(self.skipped.values()))


def read_plan(folder: Path) -> Plan:
    stored = read_json(folder / "plan.json")
    runs = [Run(folder / file, keys) for file, keys in stored["runs"].items()]
    return Plan(runs, stored["skipped"])


def write_plan(folder: Path, wanted: Iterable[tuple[str, Keys, Splitter]]) -> None:
    """Each entry has a title for messages, keys for the result tables, and its split's maker."""
    runs: dict[str, Keys] = {}
    skipped: dict[str, str] = {}
    with atomic_folder(folder) as partial_folder:
        for title, keys, make in wanted:
            try:
                table = make()
            except UnfitDataError as error:
                skipped[title] = str(error)
                continue
            words = re.sub(r"[^\w-]+", "_", "-".join(map(str, keys.values())), flags=re.ASCII)
            file = f"{len(runs):02}-{words[:80]}.csv"
            write_table(partial_folder / file, table)
            runs[file] = keys
        write_json(partial_folder / "plan.json", {"runs": runs, "skipped": skipped})
    for title, reason in skipped.items():
        log.warning("%s is skipped: %s", title, reason)


def impossible(title: str, reason: str) -> tuple[str, Keys, Splitter]:
    def refuse() -> pd.DataFrame:
        raise UnfitDataError(reason)

    return title, {}, refuse


def pair_runs(
    manifest: pd.DataFrame,
    settings: Pairing,
    section: str,
    repeats: list[Keys],
    make: Callable[..., pd.DataFrame],
) -> list[tuple[str, Keys, Splitter]]:
    """Entries for `write_plan`: `make(pair, **repeat)` for each pair of domains and each repeat."""
    try:
        pairs = choose_pairs(manifest, settings, section)
    except UnfitDataError as error:
        return [impossible(section, str(error) if len(manifest) else "its data is `none`")]
    log.info("%s: %s", section, ", ".join(map(" → ".join, pairs)))
    return [
        (
            " → ".join(pair),
            {"source": pair[0], "target": pair[1]} | repeat,
            partial(make, pair, **repeat),
        )
        for pair in pairs
        for repeat in repeats
    ]
