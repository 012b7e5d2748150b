"""Each arrow's outcome against its cause."""

import dataclasses
import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from phylocause.causal.sentences import likely_events
from phylocause.models.causal.nodes import Node
from phylocause.models.causal.results.record import CausalRecord
from phylocause.models.causal.world import Values, new_world
from phylocause.models.design import Predictor
from phylocause.models.families import BINOMIAL
from phylocause.models.verdicts import Verdict
from phylocause.plots.style import BLUE, GREY, INK, PALETTE, RED, dots, plain, tidy
from phylocause.plots.tree import (
    clade_groups,
)

MOST_PANELS, _STATES = 12, 100
VERDICT_COLOURS = {Verdict.REPLICATED: BLUE, Verdict.SINGULAR: RED}


def draw_slopes(record: CausalRecord, canvas: Any, columns: int) -> None:
    arrows = record.spec.arrows[:MOST_PANELS]
    grid = canvas.subplots(math.ceil(len(arrows) / columns), columns, squeeze=False).ravel()
    groups = clade_groups(record.spec.layout, list(likely_events(record)))[record.spec.layout.branches.tip_nodes]
    values = _shown_values(record)
    for axes, (node, _, slope) in zip(grid, arrows, strict=False):
        (_draw_curve if node.outcome else _draw_slope)(axes, record, node, node.slopes.index(slope), groups, values)
        verdict = record.judgements[str(slope.element)].verdict
        axes.set_title(verdict.capitalize(), fontsize=10, weight="bold", color=VERDICT_COLOURS.get(verdict, GREY))
        tidy(axes)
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
    y = node.trait.in_units(adjusted)
    x, shown = _draw_points(axes, predictor, columns[index], y, groups)
    x, y, groups = x[shown], y[shown], groups[shown]

    def line(draws: np.ndarray, among: np.ndarray, **style: Any) -> None:
        if among.sum() > 2:
            ends = np.array([x[among].min(), x[among].max()])
            axes.plot(ends, y[among].mean() + draws.mean() * (ends - x[among].mean()), **style)

    line(record.ordinary.draws.in_units[slope.key], groups >= 0, color=INK, linestyle="--", linewidth=1.2, zorder=4)
    for group in np.unique(groups) if record.spec.has_events else ():
        line(record.main.draws.in_units[slope.key], groups == group, color=BLUE, linewidth=2)
    axes.set_ylabel(plain(node.name, 28) + (", adjusted" if len(columns) > 1 else ""), fontsize=9)


def _draw_points(
    axes: Axes, predictor: Predictor, column: np.ndarray, y: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Gives the cause in its own units, and which species were shown."""
    x = predictor.centre + predictor.scale * column
    shown, jitter = ~np.isnan(x + y), np.zeros(len(x))
    axes.set_xlabel(plain(predictor.name), fontsize=9)
    if len(predictor.parts) == 1 and predictor.indicators:
        [(factor, level)] = predictor.indicators
        shown &= np.isin(factor.value, (0, level))
        jitter = np.random.default_rng(0).uniform(-0.12, 0.12, len(x)) * (not predictor.via)
        axes.set_xticks([0, 1], [plain(factor.levels[0], 20), plain(factor.levels[level], 20)])
        axes.set_xlabel(plain(factor.name), fontsize=9)
    axes.scatter((x + jitter)[shown], y[shown], c=PALETTE[groups[shown]], **dots(shown.sum()))
    return x, shown


def _draw_curve(axes: Axes, record: CausalRecord, node: Node, index: int, groups: np.ndarray, values: Values) -> None:
    """A discrete or counted outcome as measured, and its mean over species were one cause set to each value."""
    assert node.outcome
    outcome, predictor, rng = node.outcome, node.predictors[index], np.random.default_rng(1)
    scores, y = np.arange(len(outcome.levels)) if outcome.levels else np.ones(1), outcome.count / outcome.size
    names = list(outcome.levels)
    if len(outcome.liabilities) > 1:
        level = 1 + outcome.liabilities.index(node.name)
        scores, y, names = 1.0 * (scores == level), np.where(np.isnan(y), y, y == level), ["other", names[level]]
    if names:
        y = y + rng.uniform(-0.04, 0.04, len(y))
        axes.set_yticks(range(len(names)), [plain(name, 12) for name in names])
    column = predictor.column(values)
    shown = _draw_points(axes, predictor, column, y, groups)[1]
    grid = np.linspace(column[shown].min(), column[shown].max(), 2 if predictor.indicators else 25)
    styles: dict[bool, Any] = {False: {"color": INK, "linestyle": "--"}, True: {"color": BLUE, "linewidth": 2}}
    for events in {False, record.spec.has_events}:
        draws, curves = record.analysis(events).draws, []
        for state in draws.states(_STATES):
            world = new_world(state, draws.spec.layout.branches.tip_nodes[shown][:: 1 + shown.sum() // 500], rng)
            shifts = state.parameters[node.slopes[index].key] * (grid[:, None] - predictor.column(world.values))
            moved = ({**world.residuals, node.name: world.residuals[node.name] + shift} for shift in shifts)
            sizes = {node.subject: np.ones(shifts.shape[1])}
            worlds = (dataclasses.replace(world, residuals=own, sizes=sizes) for own in moved)
            curves.append([scores @ own.expected(outcome, own.values).mean(axis=1) for own in worlds])
        axes.plot(predictor.centre + predictor.scale * grid, np.mean(curves, axis=0), **styles[events])
    per = "" if (outcome.size == 1).all() else ", per trial" if outcome.family == BINOMIAL else ", per exposure"
    axes.set_ylabel(plain(node.subject, 28) + per, fontsize=9)
