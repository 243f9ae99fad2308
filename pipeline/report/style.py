"""The look of the figures, and their way into the page."""

import base64
import io
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "text.parse_math": False,  # a `$` in a class name is no formula
    "svg.fonttype": "none",  # the browser has fonts for any script
    "svg.hashsalt": "farfield",
}
PALETTE = mpl.colormaps["tab10"](np.arange(10))
_COLOURS = {
    "farfield": "#d1495b", "darling": "#00689d", "clda": "#00689d", "amkl": "#00689d",
    "moco": "#4fb0c6", "adco": "#7a5195", "hog": "#e69f00", "erm": "#3f8f5b", "random": "#8d96a3",
    "frozen": "#7a5195", "s_plus_t": "#8d96a3", "ent": "#e69f00", "mme": "#3f8f5b",
    "svm_t": "#8d96a3", "svm_at": "#4d5560", "fr": "#e69f00", "asvm": "#3f8f5b", "mkl": "#7a5195",
    "dtsvm": "#4fb0c6", "clda_cosine": "#4fb0c6", "clda_clusters": "#7a5195",
}  # fmt: skip
MOST_NAMES = 25  # on one axis or in one legend


def colour_of(method: str) -> str:
    return _COLOURS.get(method, "#8c564b")


def panels(
    count: int, width: float, height: float, rows: int = 1, **shared: bool
) -> tuple[Figure, list[Axes]]:
    figure = Figure((width * count, height * rows), layout="constrained")
    return figure, list(figure.subplots(rows, count, squeeze=False, **shared).ravel())  # type: ignore[call-overload]


def name_ticks(axes: Axes, columns: Sequence[str], rows: Sequence[str]) -> None:
    columns, rows = (names if len(names) <= MOST_NAMES else [] for names in (columns, rows))
    slanted: dict[str, Any] = (
        {"rotation": 45, "ha": "right"} if max(map(len, columns), default=0) > 2 else {}
    )
    axes.set_xticks(range(len(columns)), [name[:24] for name in columns], **slanted)
    axes.set_yticks(range(len(rows)), [name[:24] for name in rows])


def shared_legend(figure: Figure) -> None:
    entries = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=min(9, len(entries)))


def as_data_url(figure: Figure) -> str:
    drawn = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # glyphs that only the browser has
        figure.savefig(drawn, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(drawn.getvalue()).decode()
