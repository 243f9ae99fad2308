"""Figures for the video line."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Rectangle

from farfield.core.figures import (
    MOST_NAMES,
    PALETTE,
    PHONE_WIDTH,
    colours_of,
    name_ticks,
    panels,
    shared_legend,
)

SIDES = ("source", "target")


def interest_points(examples: Mapping[str, np.ndarray], titles: Sequence[str]) -> Figure:
    figure, axes = panels(2, PHONE_WIDTH, 3.2)
    for panel, side, title in zip(axes, SIDES, titles, strict=True):
        panel.imshow(examples[f"{side}.frame"], interpolation="none")
        for y, x, variance in examples[f"{side}.points"]:
            panel.add_patch(Circle((x, y), 2 * variance**0.5, fill=False, color="#ffd400"))
        panel.set(title=title, xticks=[], yticks=[], frame_on=False)
    return figure


def aligned_volumes(examples: Mapping[str, np.ndarray], titles: Sequence[str]) -> Figure:
    """Matched volumes have the same number and colour."""
    figure, axes = panels(4, 1.7, 2.1)
    numbers = {"source": np.arange(8), "target": examples["matching"].argsort()}
    for place, panel in enumerate(axes):
        side, half = SIDES[place // 2], place % 2
        frame = examples[f"{side}.halves"][half]
        height, width = np.array(frame.shape[:2]) / 2
        panel.imshow(frame, interpolation="none")
        for quarter, number in enumerate(numbers[side][4 * half : 4 * half + 4]):
            x, y = quarter % 2 * width + 0.5, quarter // 2 * height + 0.5
            colour = PALETTE[number]
            panel.add_patch(
                Rectangle((x, y), width - 2, height - 2, fill=False, color=colour, lw=2.5)
            )
            label = {"facecolor": colour, "lw": 0, "pad": 2}
            panel.text(x + 2, y + 2, str(number + 1), color="white", va="top", bbox=label)
        title = f"{titles[place // 2]}\n{('first', 'second')[half]} half"
        panel.set(title=title, xticks=[], yticks=[], frame_on=False)
    return figure


def event_precisions(precisions: pd.DataFrame) -> Figure:
    """Of the first `MOST_NAMES` events, three in a panel."""
    events, methods = precisions["event"].unique()[:MOST_NAMES], precisions["method"].unique()
    groups = np.array_split(events, -(-len(events) // 3))
    figure, axes = panels(len(groups), PHONE_WIDTH, 3)
    width = 0.84 / len(methods)
    for panel, shown in zip(axes, groups, strict=True):
        for place, method in enumerate(methods):
            own = precisions[precisions["method"] == method].groupby("event")["ap"]
            panel.bar(
                np.arange(len(shown)) + (place + 0.5) * width - 0.42, own.mean()[shown], width,
                yerr=own.std()[shown].fillna(0), label=method, color=colours_of(methods)[method],
                error_kw={"lw": 0.6},
            )  # fmt: skip
        panel.set_xticks(range(len(shown)), [event[:13] for event in shown])
        panel.set(ylabel="average precision (%)", ylim=(0, 100))
    shared_legend(figure)
    return figure


def kernel_weights(weights: pd.DataFrame) -> Figure:
    """For each event, summed over the five widths of each kind of kernel."""
    means = weights.groupby(["event", "matrix", "kernel", "j"], sort=False)["weight"].mean()
    matrices, events = weights["matrix"].unique(), list(weights["event"].unique())
    sums = means.groupby(["matrix", "event", "kernel"], sort=False).sum()
    figure, axes = panels(len(matrices), 2.2, 2.8)
    for panel, matrix in zip(axes, matrices, strict=True):
        grid = sums[matrix].unstack().loc[events]
        drawn = panel.imshow(
            grid, cmap="Blues", vmin=0, vmax=sums.max(), aspect="auto", interpolation="none"
        )
        panel.set_title(matrix)
        name_ticks(panel, list(grid.columns), events)
    figure.colorbar(drawn, panel.inset_axes((1.06, 0, 0.08, 1)), label="weight")
    return figure
