"""Figures for the two image lines."""

import textwrap
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from farfield.core.figures import (
    MOST_NAMES,
    PALETTE,
    colours_of,
    legend_below,
    name_ticks,
    panels,
    shared_legend,
)
from farfield.datasets.manifest import sorted_names

MOST_MISTAKES = 8
ROLES = {
    "unused": "#eceff3",
    "unlabeled": "#9ecae1",
    "labeled": "#e69f00",
    "unlabeled and labeled": "#3f8f5b",
    "test": "#d1495b",
}


def samples(manifest: pd.DataFrame, pixels: np.ndarray, count: int = 6) -> Figure:
    domains = sorted_names(manifest["domain"])[:12]
    figure, axes = panels(1, 3.2, 0.9, rows=len(domains))
    for row, domain in zip(axes, domains, strict=True):
        members = manifest.index[manifest["domain"] == domain]
        chosen = members[np.linspace(0, len(members) - 1, min(count, len(members))).astype(int)]
        step = max(1, pixels.shape[1] // 96)
        tiles = np.pad(
            pixels[chosen, ::step, ::step], ((0, 0), (0, 0), (1, 1), (0, 0)), constant_values=255
        )
        row.imshow(np.hstack(list(tiles)), interpolation="none")
        row.set(xticks=[], yticks=[], frame_on=False)
        row.set_title(f"{domain[:24]}: {len(members):,} images", loc="left")
    return figure


def split_grids(manifest: pd.DataFrame, splits: Mapping[str, pd.DataFrame]) -> Figure:
    domains, classes = sorted_names(manifest["domain"]), sorted_names(manifest["class"])
    cells = np.stack([
        pd.Index(domains).get_indexer(pd.Index(manifest["domain"])),
        pd.Index(classes).get_indexer(pd.Index(manifest["class"])),
    ])  # fmt: skip
    figure, axes = panels(len(splits), 2.5, 2.3)
    for panel, (setting, table) in zip(axes, splits.items(), strict=True):
        grid = np.zeros((len(domains), len(classes)), int)
        for role, bit in (("unlabeled", 1), ("labeled", 2), ("test", 4)):
            used = cells[:, table["row"][table["role"] == role]]
            grid[tuple(used[:, used[1] >= 0])] |= bit
        edges = np.arange(len(classes) + 1) - 0.5, np.arange(len(domains) + 1) - 0.5
        colours = ListedColormap(list(ROLES.values()))
        panel.pcolormesh(*edges, grid, cmap=colours, vmin=0, vmax=4, edgecolors="white", lw=0.5)
        panel.set(title=setting, frame_on=False, ylim=(len(domains) - 0.5, -0.5))
        name_ticks(panel, classes, domains)
    legend_below(figure, {role: Patch(color=colour) for role, colour in ROLES.items()})
    return figure


def accuracy_curves(summary: pd.DataFrame) -> Figure:
    figure, axes = panels(summary["setting"].nunique(), 2.5, 3.2)
    colours = colours_of(summary["method"])
    for panel, (setting, table) in zip(axes, summary.groupby("setting", sort=False), strict=True):
        for method, rows in table.groupby("method", sort=False):
            panel.errorbar(
                rows["fraction"], rows["accuracy"], rows["std"].fillna(0), label=method,
                color=colours[str(method)], marker="o", markersize=3, capsize=2,
            )  # fmt: skip
        panel.axhline(table["chance"].mean(), color="black", lw=0.8, ls=":", label="chance")
        fractions = table["fraction"].unique()
        panel.set(title=setting, xscale="log", xlabel="share of the labels (%)")
        panel.set(ylabel="test accuracy (%)", ylim=(0, 102))
        panel.set_xticks(fractions, [f"{fraction:g}" for fraction in fractions])
        panel.minorticks_off()
    shared_legend(figure)
    return figure


def feature_maps(manifest: pd.DataFrame, sampled: Mapping[str, Mapping[str, np.ndarray]]) -> Figure:
    """t-SNE of each method's `features`, which belong to the manifest's `rows`."""
    from sklearn.manifold import TSNE

    figure, axes = panels(2 * len(sampled), 2.5, 3.3)
    for number, (method, sample) in enumerate(sampled.items()):
        features, shown = sample["features"], manifest.loc[sample["rows"]]
        perplexity = min(20, (len(features) - 1) / 3)
        tsne = TSNE(
            perplexity=perplexity, metric="cosine", init="random", max_iter=400, random_state=0
        )
        points = tsne.fit_transform(features)
        for panel, column in zip(axes[2 * number :], ("class", "domain"), strict=False):
            names = sorted_names(shown[column])
            dots = [
                panel.plot(
                    *points[shown[column] == name].T, ".", ms=3.5, color=PALETTE[place % 10]
                )[0]
                for place, name in enumerate(names)
            ]
            panel.set(title=f"{method[:20]}, by {column}", xticks=[], yticks=[], frame_on=False)
            if len(names) <= min(10, MOST_NAMES):
                panel.legend(
                    dots, [name[:14] for name in names], loc="upper center",
                    bbox_to_anchor=(0.5, 0),
                    ncols=5 if max(map(len, names)) < 3 else 2, fontsize=8, markerscale=2,
                    handletextpad=0, columnspacing=0.4,
                )  # fmt: skip
    return figure


def confusions(predictions: Mapping[str, pd.DataFrame]) -> Figure:
    figure, axes = panels(len(predictions), 3.2, 3.4)
    for panel, (title, table) in zip(axes, predictions.items(), strict=True):
        classes = sorted_names([*table["class"], *table["predicted"]])
        shares = pd.crosstab(table["class"], table["predicted"], normalize="index")
        grid = 100 * shares.reindex(index=classes, columns=classes, fill_value=0)
        drawn = panel.imshow(grid, cmap="Blues", vmin=0, vmax=100, interpolation="none")
        panel.set(title=textwrap.fill(title, 22), xlabel="predicted", ylabel="true")
        name_ticks(panel, classes, classes)
        figure.colorbar(drawn, panel.inset_axes((1.04, 0, 0.04, 1)), label="% of the true class")
    return figure


def worst_mistakes(mistakes: pd.DataFrame, pictures: Sequence[np.ndarray]) -> Figure:
    figure, axes = panels(MOST_MISTAKES, 1.1, 1.6)
    for panel in axes:
        panel.set_axis_off()
    pairs = mistakes[["class", "predicted"]].to_numpy()
    for panel, picture, (true, said) in zip(axes, pictures, pairs, strict=False):
        panel.imshow(
            picture[:: (step := max(1, len(picture) // 112)), ::step], interpolation="none"
        )
        panel.set_title(f"{true[:18]}\ntaken for {said[:12]}", fontsize=8)
    return figure


def adaptation_curves(curves: pd.DataFrame) -> Figure:
    titles = {
        "supervised": "cross-entropy on the labels",
        "clusters": "CLDA's cluster term",
        "instances": "CLDA's instance term",
        "classes_covered": "classes among the pseudo-labels",
    }
    terms = [term for term in titles if term in set(curves["term"])] or ["loss"]
    figure, axes = panels(len(terms), 2.5, 2.7)
    for panel, term in zip(axes, terms, strict=True):
        for method, rows in curves[curves["term"] == term].groupby("method", sort=False):
            means = rows.groupby("step")["value"].mean()
            panel.plot(
                means.index, means, label=method, color=colours_of(curves["method"])[str(method)]
            )
        panel.set(title=titles.get(term, term), xlabel="step")
        if term == "classes_covered":
            panel.set_ylim(bottom=0)
    shared_legend(figure)
    return figure
