"""The figures of a causal fit."""

import math
from collections.abc import Callable
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from phylocause.causal.scatter import MOST_PANELS, VERDICT_COLOURS, draw_slopes
from phylocause.causal.sentences import likely_events
from phylocause.models.causal.results.events import event_probabilities
from phylocause.models.causal.results.record import CausalRecord
from phylocause.models.options import present_of
from phylocause.models.variables import Factor
from phylocause.models.verdicts import Verdict
from phylocause.plots.graph import Arrow, draw_graph, graph_size
from phylocause.plots.style import GREY, NewFigure, titled
from phylocause.plots.tree import (
    MOST_LABELS,
    draw_events,
    draw_trait,
    label_tips,
    tree_height,
)

_MOST_TRAITS = 8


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
    draw_slopes(record, figure, columns)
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
    draw_slopes(record, right, columns)
    return figure


def graph_figure(record: CausalRecord, new: NewFigure) -> Figure:
    spec, arrows = record.spec, {}
    sizes = pd.concat([record.estimates(True), *(own.effect_table(True) for own in record.dependences)])["standardized"]
    by_arrow = record.verdicts_by_arrow()
    for cause, outcome in spec.dag.edges:
        if not (judged := by_arrow.get((present_of(spec.study, cause), outcome))):  # Ctrl-C came first
            continue
        names, verdicts = list(judged), set(judged.values())
        best = min(verdicts, key=list(Verdict).index)
        label = f"{sizes[names[0]]:+z.2f}" if len(names) == 1 else f"{len(names)} effects"
        words = best if len(verdicts) == 1 else f"some {best}"
        arrows[cause, outcome] = Arrow(f"{label}\n{words}", VERDICT_COLOURS.get(best, GREY), best != Verdict.REPLICATED)
    figure = titled(new, record.problems, *graph_size(spec.dag))
    draw_graph(figure.subplots(), spec.dag, arrows)
    if arrows:
        figure.supxlabel("Effects are standardised.", fontsize=8, color=GREY)
    return figure


FIGURES: dict[str, Callable[[CausalRecord, NewFigure], Figure]] = {
    "overview": overview_figure,
    "tree": tree_figure,
    "scatter": scatter_figure,
    "graph": graph_figure,
}
