"""The few kinds of figure that the audit's checks share."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import stats

from phylocause.classify.figures import class_colours
from phylocause.models.checks.classifying.distributions import ASSUMED
from phylocause.models.checks.classifying.separation import Trials
from phylocause.plots.style import BLUE, FAINT, GROUPS, INK, RED, NewFigure, plain, tidy, titled

_MOST_ROWS, _MOST_PANELS = 24, 6


def _finish(axes: Axes, x: str, y: str = "", title: str = "") -> None:
    axes.set_xlabel(x, fontsize=9)
    axes.set_ylabel(y, fontsize=9)
    axes.set_title(plain(title), fontsize=9)
    tidy(axes)


def dot_rows(
    table: pd.DataFrame,
    value: str,
    title: str,
    new: NewFigure,
    *,
    ends: Sequence[str] = (),
    lines: Sequence[float] = (),
    log: bool = False,
) -> Figure:
    """A dot for each row, red if it is flagged, with a line to each of its `ends`."""
    shown = table if len(table) <= _MOST_ROWS else table.sort_values("flagged", ascending=False, kind="stable")
    shown = shown.head(_MOST_ROWS)
    figure = titled(new, [], 7.6, 0.24 * len(shown) + 1.0)
    axes, rows, colours = figure.subplots(), np.arange(len(shown)), np.where(shown["flagged"], RED, BLUE)
    values = shown[value].clip(lower=1e-12) if log else shown[value]
    for end in ends:
        axes.hlines(rows, shown[end], values, colors=list(colours), lw=1.5)
    axes.scatter(values, rows, c=colours, s=24, zorder=3)
    for line in lines:
        axes.axvline(line, color=INK, lw=0.8, ls="--")
    names = [key if isinstance(key, tuple) else (key,) for key in shown.index]
    axes.set_yticks(rows, [", ".join(plain(part, 26) for part in key) for key in names])
    axes.set(ylim=(len(shown) - 0.4, -0.6), xscale="log" if log else "linear")
    _finish(axes, title)
    return figure


def _panels(new: NewFigure, names: Sequence[Any]) -> tuple[Figure, list[tuple[Axes, Any]]]:
    names = list(names)[:_MOST_PANELS]
    columns = min(len(names), 3)
    rows = -(-len(names) // columns)
    figure = titled(new, [], max(3.3 * columns, 5), 2.8 * rows)
    return figure, [(figure.add_subplot(rows, columns, place), name) for place, name in enumerate(names, 1)]


def histograms(draws: Mapping[str, np.ndarray], table: pd.DataFrame, new: NewFigure) -> Figure:
    figure, panels = _panels(new, list(draws))
    for axes, name in panels:
        axes.hist(draws[name], min(len(np.unique(draws[name].round(9))), 30) or 1, color=FAINT)
        for column, style in (("estimate", "-"), ("low", "--"), ("high", "--")):
            axes.axvline(table.loc[name, column], color=INK, lw=0.9, ls=style)
        _finish(axes, name.replace("_", " "), "Fits")
    return figure


def sample_size(table: pd.DataFrame, now: Trials, half_distance: float, target: float, new: NewFigure) -> Figure:
    figure = titled(new, [], 7.8, 3.5)
    left, right = figure.subplots(1, 2)
    normal, heights = np.pad(now.normal[:150], ((0, 0), (0, 1))), np.array([-3.0, 3.0])
    left.plot(
        ((now.offset[:150, None] - normal[:, 1:2] * heights) / normal[:, :1]).T,
        heights,
        color=RED,
        lw=0.4,
        alpha=0.3,
    )
    left.plot([-half_distance, half_distance], [0, 0], "+", color=INK, ms=12)
    left.set(xlim=(-half_distance - 2, half_distance + 2), ylim=(-3, 3))
    _finish(left, "Along the line between class means (SD)", "Across it (SD)", "Boundaries at this sample size")
    right.fill_between(table.index, table["training_low"], table["training_high"], color=FAINT, label="training, 95%")
    right.plot(table.index, table["true_low"], color=BLUE, label="new species, lower bound")
    right.axhline(target, color=INK, lw=0.8, ls="--", label="target")
    right.set_xscale("log")
    right.legend(fontsize=8, frameon=False)
    _finish(right, "Species in each class", "Accuracy")
    return figure


def trade_offs(table: pd.DataFrame, new: NewFigure) -> Figure:
    figure, panels = _panels(new, table.index.unique("class"))
    for axes, name in panels:
        for column, colour in (("sensitivity", BLUE), ("false_positive_rate", RED), ("precision", INK)):
            axes.plot(table.loc[name, column], color=colour, label=column.replace("_", " "))
        axes.set(xlim=(0, 1), ylim=(0, 1.02))
        _finish(axes, "Threshold", title=name)
    figure.legend(
        *panels[0][0].get_legend_handles_labels(), loc="outside lower center", ncols=3, fontsize=8, frameon=False
    )
    return figure


def span(values: np.ndarray) -> np.ndarray:
    return np.linspace(values.min() - values.std(), values.max() + values.std(), 300)


def fitted_curves(
    by_class: Mapping[str, np.ndarray], curves: Mapping[str, Mapping[str, np.ndarray]], new: NewFigure
) -> Figure:
    """`curves` has log densities along each class's `span`."""
    figure, panels = _panels(new, list(by_class))
    for axes, name in panels:
        x, best = span(by_class[name]), [own for own in curves[name] if own != ASSUMED][:3]
        axes.hist(by_class[name], "auto", density=True, color=FAINT)
        for own, colour in zip([ASSUMED, *best], (INK, *GROUPS), strict=False):
            axes.plot(x, np.exp(curves[name][own]), "--" if own == ASSUMED else "-", color=colour, lw=1.1, label=own)
        axes.margins(y=0.45)
        axes.legend(fontsize=7, frameon=False, ncols=2, loc="upper center", columnspacing=0.8)
        _finish(axes, "Discriminant", "Density", name)
    return figure


def densities(
    by_class: Mapping[str, np.ndarray], table: pd.DataFrame, classes: Sequence[str], new: NewFigure
) -> Figure:
    figure = titled(new, [], 6.6, 3.3)
    axes, x = figure.subplots(), span(np.concatenate(list(by_class.values())))
    for name, values in by_class.items():
        colour = class_colours(len(classes))[classes.index(name)]
        axes.fill_between(x, stats.gaussian_kde(values)(x), color=colour, alpha=0.3, lw=0, label=f" {plain(name)}")
        axes.plot(x, stats.norm.pdf(x, values.mean(), table.loc[name, "assumed_sd"]), "--", color=colour)
    axes.legend(fontsize=8, frameon=False, ncols=len(by_class) // 8 + 1)
    _finish(axes, "Discriminant", "Density")
    return figure


def normal_quantiles(by_class: Mapping[str, np.ndarray], new: NewFigure) -> Figure:
    figure, panels = _panels(new, list(by_class))
    for axes, name in panels:
        (expected, seen), (slope, intercept, _) = stats.probplot(by_class[name])
        axes.plot(expected, intercept + slope * expected, color=FAINT)
        axes.scatter(expected, seen, s=10, color=BLUE, zorder=3)
        _finish(axes, "Normal quantile", "Discriminant", name)
    return figure
