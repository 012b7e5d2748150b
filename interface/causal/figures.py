"""The figures of a causal fit."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from phylocause.causal.sentences import likely_events
from phylocause.models.causal.nodes import Node
from phylocause.models.causal.results.events import event_probabilities
from phylocause.models.causal.results.record import CausalRecord
from phylocause.models.causal.world import Values
from phylocause.models.options import present_of
from phylocause.models.variables import Factor
from phylocause.models.verdicts import Verdict
from phylocause.plots.graph import Arrow, draw_graph, graph_size
from phylocause.plots.style import BLUE, GREY, INK, PALETTE, RED, NewFigure, dots, plain, tidy, titled
from phylocause.plots.tree import (
    MOST_LABELS,
    clade_groups,
    draw_events,
    draw_trait,
    label_tips,
    tree_height,
)

MOST_PANELS = 12
_MOST_TRAITS, _STATES = 8, 200
_VERDICT_COLOURS = {Verdict.REPLICATED: BLUE, Verdict.SINGULAR: RED}


def _tree_width(record: CausalRecord) -> float:
    labels = 1.5 if len(record.spec.layout.tips) <= MOST_LABELS else 0
    return 4.0 + labels + 1.3 * min(len(record.spec.measured), _MOST_TRAITS)


def _draw_tree(record: CausalRecord, canvas: Any) -> None:
    spec, layout = record.spec, record.spec.layout
    variables = sorted(spec.measured, key=lambda variable: not isinstance(variable, Factor))[-_MOST_TRAITS:]
    tree, *panels = canvas.subplots(1, len(variables) + 1, width_ratios=[4.0] + [1.3] * len(variables))
    colours = draw_events(tree, layout, event_probabilities(record.main.draws), list(likely_events(record)))

    colours = colours[layout.branches.tip_nodes]
    for axes, variable in zip(panels, variables, strict=True):
        draw_trait(axes, tree, variable, colours)
    label_tips(panels[-1], layout, colours)


def _draw_slopes(record: CausalRecord, canvas: Any, columns: int) -> None:
    arrows = record.spec.arrows[:MOST_PANELS]
    grid = canvas.subplots(math.ceil(len(arrows) / columns), columns, squeeze=False).ravel()
    groups = clade_groups(record.spec.layout, list(likely_events(record)))[record.spec.layout.branches.tip_nodes]
    values = _shown_values(record)
    for axes, (node, _, slope) in zip(grid, arrows, strict=False):
        _draw_slope(axes, record, node, node.slopes.index(slope), groups, values)
    for axes in grid[len(arrows) :]:
        axes.remove()
    handles = [Line2D([], [], color=INK, linestyle="--", label="Ordinary analysis")]
    if record.spec.has_events:
        handles.insert(0, Line2D([], [], color=BLUE, linewidth=2, label="Events allowed"))
    canvas.legend(handles=handles, loc="outside lower center", ncols=2, frameon=False, fontsize=8.5)


def _shown_values(record: CausalRecord) -> dict[str, np.ndarray]:
    """Each variable as measured, or at its posterior mean if it never was."""
    values = {variable.name: variable.value for variable in record.spec.measured}
    hidden = [variable.name for variable in record.spec.variables if variable.name not in values]
    states = list(record.main.draws.states(_STATES)) if hidden else []
    return values | {name: np.mean([state.values[name] for state in states], axis=0) for name in hidden}


def _draw_slope(axes: Axes, record: CausalRecord, node: Node, index: int, groups: np.ndarray, values: Values) -> None:
    """The outcome, less its other causes' effects, against one cause. Each slope passes through its points' mean."""
    predictor, slope = node.predictors[index], node.slopes[index]
    columns = [other.column(values) for other in node.predictors]
    effects = [record.main.draws.values[other.key].mean() for other in node.slopes]
    adjusted = values[node.trait.name] - sum(
        b * column for j, (b, column) in enumerate(zip(effects, columns, strict=True)) if j != index
    )
    x, y = predictor.centre + predictor.scale * columns[index], node.trait.in_units(adjusted)
    shown, jitter = ~np.isnan(x + y), np.zeros(len(x))
    axes.set_xlabel(plain(predictor.name), fontsize=9)
    if len(predictor.parts) == 1 and predictor.indicators:
        [(factor, level)] = predictor.indicators
        shown &= np.isin(factor.value, (0, level))
        jitter = np.random.default_rng(0).uniform(-0.12, 0.12, len(x)) * (not predictor.via)
        axes.set_xticks([0, 1], [plain(factor.levels[0], 20), plain(factor.levels[level], 20)])
        axes.set_xlabel(plain(factor.name), fontsize=9)
    x, y, jitter, groups = x[shown], y[shown], jitter[shown], groups[shown]
    axes.scatter(x + jitter, y, c=PALETTE[groups], **dots(len(x)))

    def line(draws: np.ndarray, among: np.ndarray, **style: Any) -> None:
        if among.sum() > 2:
            ends = np.array([x[among].min(), x[among].max()])
            axes.plot(ends, y[among].mean() + draws.mean() * (ends - x[among].mean()), **style)

    line(record.ordinary.draws.in_units[slope.key], groups >= 0, color=INK, linestyle="--", linewidth=1.2, zorder=4)
    for group in np.unique(groups) if record.spec.has_events else ():
        line(record.main.draws.in_units[slope.key], groups == group, color=BLUE, linewidth=2)
    verdict = record.judgements[str(slope.element)].verdict
    axes.set_title(verdict.capitalize(), fontsize=10, weight="bold", color=_VERDICT_COLOURS.get(verdict, GREY))
    axes.set_ylabel(plain(node.trait.name, 28) + (", adjusted" if len(columns) > 1 else ""), fontsize=9)
    tidy(axes)


def tree_figure(record: CausalRecord, new: NewFigure) -> Figure:
    figure = titled(new, record.problems, _tree_width(record), tree_height(record.spec.layout))
    _draw_tree(record, figure)
    return figure


def _panel_grid(record: CausalRecord, most_columns: int) -> tuple[int, int]:
    count = min(len(record.arrows), MOST_PANELS)
    columns = min(2 if count == 4 else count, most_columns)
    return math.ceil(count / columns), columns


def scatter_figure(record: CausalRecord, new: NewFigure) -> Figure:
    rows, columns = _panel_grid(record, 3)
    figure = titled(
        new, record.problems, 2.0 + 3.2 * columns if columns < 3 else 9.6, 4.0 if columns == 1 else 3.1 * rows + 0.4
    )
    _draw_slopes(record, figure, columns)
    return figure


def overview_figure(record: CausalRecord, new: NewFigure) -> Figure:
    if not record.arrows:
        return tree_figure(record, new)
    rows, columns = _panel_grid(record, 1 if len(record.arrows) <= 3 else 2)
    widths, height = (_tree_width(record), 4.2 * columns), max(tree_height(record.spec.layout), 2.8 * rows)
    figure = titled(new, record.problems, sum(widths), height)
    left, right = figure.subfigures(1, 2, width_ratios=widths)  # type: ignore[misc]
    _draw_tree(record, left)
    if (spare := height - 4.4 * rows) > 1:
        right = right.subfigures(3, 1, height_ratios=[spare / 2, 4.4 * rows, spare / 2])[1]
    _draw_slopes(record, right, columns)
    return figure


def graph_figure(record: CausalRecord, new: NewFigure) -> Figure:
    spec, arrows = record.spec, {}
    sizes = pd.concat([record.estimates(True), *(own.effect_table(True) for own in record.dependences)])["standardized"]
    by_arrow = record.verdicts_by_arrow()
    for cause, outcome in spec.dag.edges:
        judged = by_arrow[present_of(spec.study, cause), outcome]
        names, verdicts = list(judged), set(judged.values())
        best = min(verdicts, key=list(Verdict).index)
        label = f"{sizes[names[0]]:+z.2f}" if len(names) == 1 else f"{len(names)} effects"
        words = best if len(verdicts) == 1 else f"some {best}"
        arrows[cause, outcome] = Arrow(
            f"{label}\n{words}", _VERDICT_COLOURS.get(best, GREY), best != Verdict.REPLICATED
        )
    figure = titled(new, record.problems, *graph_size(spec.dag))
    draw_graph(figure.subplots(), spec.dag, arrows)
    return figure


FIGURES: dict[str, Callable[[CausalRecord, NewFigure], Figure]] = {
    "overview": overview_figure,
    "tree": tree_figure,
    "scatter": scatter_figure,
    "graph": graph_figure,
}
