"""A figure for each check."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullFormatter

from phylocause.models.checks import adequacy, implications, power_scaling
from phylocause.plots.style import BLUE, GREY, INK, RED, NewFigure, dots, plain, tidy, titled

_MOST_TRAITS, _MOST_BARS, _MOST_PANELS = 6, 15, 9


def adequacy_figure(values: Mapping[str, np.ndarray], table: pd.DataFrame, new: NewFigure) -> Figure:
    traits = sorted(values, key=lambda trait: not table.loc[trait, "flagged"].any())[:_MOST_TRAITS]
    figure = titled(new, [], 11.5, 1.9 * len(traits) + 0.5)
    for trait, panels in zip(traits, figure.subplots(len(traits), 6, squeeze=False), strict=True):
        for axes, name, observed, expected in zip(panels, adequacy.STATISTICS, *values[trait], strict=True):
            row = table.loc[trait, name]
            if np.isnan(row["p_value"]):
                axes.set_axis_off()
                continue
            colour = RED if row["flagged"] else BLUE
            axes.scatter(observed, expected, color=colour, s=4, linewidths=0, alpha=0.5, rasterized=True)
            ends = np.quantile([observed, expected], [0.002, 0.998])
            axes.plot(ends, ends, color=INK, linewidth=0.8)
            axes.set_title(f"{name}, p = {row['p_value']:.3f}", fontsize=9, color=RED if row["flagged"] else INK)
            axes.set(xlim=ends, ylim=ends)
            axes.xaxis.set_major_locator(MaxNLocator(3))
            axes.yaxis.set_major_locator(MaxNLocator(3))
            tidy(axes)
        panels[0].set_ylabel(f"{plain(trait, 24)}\nsimulated", fontsize=9)
    figure.supxlabel("Observed", fontsize=9)
    return figure


def _bars(labels: Sequence[str], sizes: pd.Series, limit: float, title: str, new: NewFigure) -> Figure:
    figure = titled(new, [], 8.5, 0.27 * len(labels) + 1.2)
    axes, rows = figure.subplots(), np.arange(len(labels))
    axes.barh(rows, sizes, color=[RED if size >= limit else BLUE for size in sizes], height=0.6)
    axes.axvline(limit, color=INK, linewidth=0.8, linestyle="--")
    axes.set_yticks(rows, [plain(label, 80) for label in labels])
    axes.set(ylim=(len(labels) - 0.4, -0.6), xlim=(0, 1.1 * max(sizes.max(), limit)))
    axes.set_xlabel(title, fontsize=9)
    tidy(axes)
    return figure


def implications_figure(table: pd.DataFrame, new: NewFigure) -> Figure:
    shown = table.dropna(subset="p_value").sort_values("p_value").head(_MOST_BARS)
    labels = [f"{row.x} and {row.y}{f', given {row.given}' * bool(row.given)}" for row in shown.itertuples()]
    sizes = -np.log10(shown["p_adjusted"].clip(lower=1e-300))
    return _bars(labels, sizes, -math.log10(implications.LEVEL), "Evidence against independence (-log10 p)", new)


def sensitivity_figure(table: pd.DataFrame, new: NewFigure) -> Figure:
    shown = table.head(_MOST_BARS)
    names = {power_scaling.ALL: "all priors"}
    labels = [
        f"{edge}: {'its own prior' if prior == f'effect[{edge}]' else names.get(prior, prior)}"
        for edge, prior in shown.index
    ]
    return _bars(labels, shown["sensitivity"], power_scaling.SENSITIVE, "Sensitivity", new)


def influence_figure(table: pd.DataFrame, new: NewFigure) -> Figure:
    groups = list(table.groupby("edge", sort=False))[:_MOST_PANELS]
    columns = 2 if len(groups) == 4 else min(len(groups), 3)
    rows = math.ceil(len(groups) / columns)
    figure = titled(new, [], max(3.8 * columns, 6.0), 3.2 * rows)
    grid = figure.subplots(rows, columns, squeeze=False).ravel()
    for axes, (edge, own) in zip(grid, groups, strict=False):
        axes.axhline(0, color=GREY, linewidth=0.7)
        axes.scatter(own["n_species"], own["shift"], c=np.where(own["flagged"], RED, BLUE).tolist(), **dots(len(own)))
        largest, reach = own.iloc[0], max(1.3 * own["shift"].abs().max(), 1.0)
        axes.annotate(
            plain(largest["clade"].name.removeprefix("the "), 56),
            (largest["n_species"], largest["shift"]),
            (0.5, 0.97 if largest["shift"] > 0 else 0.03),
            textcoords="axes fraction",
            ha="center",
            va="center",
            fontsize=7,
            arrowprops={"arrowstyle": "-", "color": GREY, "linewidth": 0.5},
        )
        axes.set(xscale="log", ylim=(-reach, reach))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.set_title(plain(edge, 44), fontsize=9.5)
        axes.set_xlabel("Species left out", fontsize=9)
        axes.set_ylabel("Shift, in SDs of the effect", fontsize=9)
        tidy(axes)
    for axes in grid[len(groups) :]:
        axes.remove()
    return figure
