"""The figures of a pooled result."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from phylocause.models.trees.rules import stacked
from phylocause.plots.style import BLUE, FAINT, GREY, INK, NewFigure, plain, tidy, titled
from phylocause.trees.sentences import estimates

_MOST_PANELS, _MOST_CLADES = 9, 10


def _panels(fit: Any) -> list[tuple[str, pd.DataFrame, pd.Series]]:
    """For each quantity: its name, its row on each tree, and its pooled row."""
    if fit._first.kind == "correlation":
        values, margins = np.array(fit._all("log_bf")), 1.96 * np.array(fit._all("log_bf_se"))
        each = pd.DataFrame({"mean": values, "low": values - margins, "high": values + margins})
        return [("Log Bayes factor for dependence", each, pd.Series({"mean": fit.log_bf}))]
    name, pooled = estimates(fit)
    tables = [(fit._effects()[0], fit._effect_table())]
    if name == "weights" or tables[0][1].empty:
        tables.append((stacked(fit._tables(name)), pooled))
    return [
        (f"Weight of {label}" if own is pooled and name == "weights" else str(label), each.xs(label, level=1), row)
        for each, own in tables
        for label, row in own.iterrows()
    ][:_MOST_PANELS]


def _grid(count: int) -> tuple[int, int]:
    columns = 2 if count == 4 else min(count, 3)
    return math.ceil(count / columns), columns


def _draw_estimates(panels: list[tuple[str, pd.DataFrame, pd.Series]], canvas: Any) -> None:
    grid = canvas.subplots(*_grid(len(panels)), squeeze=False).ravel()
    for axes, (name, each, pooled) in zip(grid, panels, strict=False):
        each, ranks = each.sort_values("mean"), np.arange(1, len(each) + 1)
        if "low" in pooled:
            axes.axhspan(pooled["low"], pooled["high"], color=BLUE, alpha=0.12, linewidth=0)
        axes.axhline(0, color=GREY, linewidth=0.7, linestyle=":")
        axes.axhline(pooled["mean"], color=BLUE, linewidth=1.6)
        axes.vlines(ranks, each["low"], each["high"], color=GREY, linewidth=0.7)
        axes.scatter(ranks, each["mean"], s=9, color=INK, zorder=3)
        verdict = pooled.get("verdict")
        axes.set_title(
            plain(name, 90).replace(" -> ", "\n-> " if len(name) > 40 else " -> ")
            + (f"\n{verdict}" if isinstance(verdict, str) else ""),
            fontsize=9.5,
        )
        axes.set_xlabel("Trees, from the lowest estimate (pooled in blue)", fontsize=8.5)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        tidy(axes)
    for axes in grid[len(panels) :]:
        axes.remove()


def _draw_events(fit: Any, canvas: Any) -> None:
    events, axes = fit._event_table.head(_MOST_CLADES), canvas.subplots()
    rows = np.arange(len(events))
    axes.barh(rows, events["support"], color=FAINT, height=0.75, label="Trees with the branch")
    axes.barh(rows, events["probability"], color=BLUE, height=0.45, label="Probability of an event on it")
    axes.set_yticks(rows, [plain(clade.name.removeprefix("the "), 64) for clade in events["clade"]])
    axes.set(xlim=(0, 1), ylim=(len(rows) - 0.4, -0.6))
    canvas.legend(loc="outside lower center", ncols=2, frameon=False, fontsize=8.5)
    tidy(axes)


def estimates_figure(fit: Any, new: NewFigure) -> Figure:
    panels = _panels(fit)
    rows, columns = _grid(len(panels))
    figure = titled(new, fit.problems, max(3.4 * columns, 6.0), 3.0 * rows)
    _draw_estimates(panels, figure)
    return figure


def events_figure(fit: Any, new: NewFigure) -> Figure:
    figure = titled(new, fit.problems, 7.5, 3.4)
    _draw_events(fit, figure)
    return figure


def overview_figure(fit: Any, new: NewFigure) -> Figure:
    if not fit._event_table["probability"].any():
        return estimates_figure(fit, new)
    panels = _panels(fit)
    rows, columns = _grid(len(panels))
    figure = titled(new, fit.problems, max(3.4 * columns, 7.5), 3.0 * rows + 3.4)
    upper, lower = figure.subfigures(2, 1, height_ratios=[3.0 * rows, 3.4])  # type: ignore[misc]
    _draw_estimates(panels, upper)
    _draw_events(fit, lower)
    return figure


FIGURES: dict[str, Callable[[Any, NewFigure], Figure]] = {
    "overview": overview_figure,
    "estimates": estimates_figure,
    "events": events_figure,
}
