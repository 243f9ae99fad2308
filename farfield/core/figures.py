"""The look of the figures, and their way into the page."""

import base64
import io
import warnings
from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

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
_COLOURS = (
    "#8d96a3",
    "#3f8f5b",
    "#e69f00",
    "#4fb0c6",
    "#00689d",
    "#d1495b",
    "#7a5195",
    "#4d5560",
    "#8c564b",
    "#bcbd22",
)
MOST_NAMES = 25  # on one axis or in one legend
PHONE_WIDTH = 3.4  # inches; a panel of this width is readable on a phone


def colours_of(methods: Iterable[str]) -> dict[str, str]:
    """A colour for each method, in the order of the table."""
    return dict(zip(dict.fromkeys(methods), cycle(_COLOURS)))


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
    legend_below(figure, entries)


def legend_below(figure: Figure, entries: Mapping[str, Any]) -> None:
    """In as many rows as the figure's width, and a phone's, call for."""
    width, height = figure.get_size_inches()
    gap, column = 0.25, 0.65 + 0.075 * max(map(len, entries), default=0)  # inches
    columns = max(1, min(len(entries), int((min(width, PHONE_WIDTH) + gap) / column)))
    figure.set_size_inches(max(width, column), height + 0.2 * ((len(entries) - 1) // columns))
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=columns)


def as_data_url(figure: Figure, part: Bbox | None = None) -> str:
    drawn = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # glyphs that only the browser has
        figure.savefig(
            drawn, format="svg", metadata={"Date": None, "Creator": None}, bbox_inches=part
        )
    return "data:image/svg+xml;base64," + base64.b64encode(drawn.getvalue()).decode()


def panel_urls(figure: Figure) -> list[str]:
    """Each panel and legend as a picture of its own, so that a page can wrap them."""
    parts = [axes for axes in figure.axes if axes.axison or axes.has_data()] + figure.legends
    with warnings.catch_warnings(action="ignore"):
        figure.draw_without_rendering()
        boxes = [part.get_tightbbox() for part in parts]
    figure.set_layout_engine("none")
    urls = []
    for shown, box in zip(parts, boxes, strict=True):
        for part in parts:
            part.set_visible(part is shown)
        assert box is not None
        # The margin allows for a browser's font being wider than the one measured here.
        inches = box.transformed(figure.dpi_scale_trans.inverted())
        urls.append(as_data_url(figure, inches.padded(0.06, 0.03)))
    return urls
