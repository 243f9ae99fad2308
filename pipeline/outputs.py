"""Writing what a line hands to the user: metrics, detail tables, curves and a model."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from farfield.core.files import atomic_folder, write_json
from farfield.core.storage import read_description
from farfield.core.tables import write_table
from pipeline import paths

log = logging.getLogger(__name__)


def write_results(line: str, metrics: Mapping, tables: Mapping[str, pd.DataFrame]) -> None:
    with atomic_folder(paths.REPORTS / line) as folder:
        for name, table in tables.items():
            write_table(folder / f"{name}.csv", table)
    write_json(paths.REPORTS / f"{line}.json", metrics)


def write_plot(name: str, table: pd.DataFrame, panel: str, series: str, x: str, y: str) -> None:
    """Means of `y`, in the columns that the DVC plot template reads."""
    keys = [panel, series, x]
    means = table.groupby(keys, sort=False)[y].mean().reset_index() if len(table) else table
    plotted = means.reindex(columns=[*keys, y]).rename(columns={panel: "panel", series: "series"})
    write_table(paths.PLOTS / f"{name}.csv", plotted)


@contextmanager
def exporting(line: str, selection: pd.DataFrame | None = None) -> Iterator[Path]:
    """Yield the file to save the selected method's model in, then write about.json beside it."""
    with atomic_folder(paths.MODELS / line) as folder:
        model = folder / "model.safetensors"
        yield model
        about = {"model": f"none: see reports/{line}.json"}
        if model.exists():
            description = read_description(model)
            about = description["about"] | {"classes": description["classes"]}
            if selection is not None:
                about["chosen_by"] = selection["rule"][0]
                log.info("%s: exported %s, by %s", line, about["method"], about["chosen_by"])
        write_json(folder / "about.json", about)
