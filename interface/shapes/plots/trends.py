"""Shape against its causes."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from phylocause.models.verdicts import LIKELY
from phylocause.plots.style import BLUE, FAINT, GREY, RED, NewFigure, dots, plain, tidy, titled
from phylocause.shapes.plots.spaces import add_legend, colour_of, draw_groups

_MOST_ROWS = 30


def _draw_curve(axes: Axes, x: np.ndarray, y: np.ndarray, degree: int, **style: Any) -> None:
    if len(np.unique(x)) > degree:
        axes.plot(*np.polynomial.Polynomial.fit(x, y, degree).linspace(40), linewidth=1.2, **style)


def scores_figure(record: Any, new: NewFigure) -> Figure:
    points, figure = record.points, titled(new, getattr(record, "problems", []), 6, 4.4)
    axes, first, y = figure.subplots(), points.iloc[:, 0], points.iloc[:, -1].to_numpy()
    factors = [cells for _, cells in points.items() if cells.dtype.kind not in "fi"]
    groups = pd.Categorical(factors[0] if factors else [None] * len(y))
    if first.dtype.kind in "fi":
        x = first.to_numpy()
        # On a tree, a line through the species would not be the one that was fitted.
        for code in np.unique(groups.codes).tolist() if getattr(record, "shapes", True) else ():
            _draw_curve(axes, x[groups.codes == code], y[groups.codes == code], 1, color=colour_of(code))
        add_legend(figure, groups.categories)
    else:
        x = groups.codes + 0.3 * (np.arange(len(y)) * 0.618 % 1 - 0.5)
        axes.set_xticks(range(len(groups.categories)), [plain(level, 20) for level in groups.categories], rotation=30)
    draw_groups(axes, np.column_stack([x, y]), groups, hulls=False)
    axes.set(xlabel=plain(first.name), ylabel="Regression score")
    return figure


def linearity_figure(record: Any, new: NewFigure) -> Figure:
    points, figure = record.points, titled(new, [], 9.5, 5.6)
    x, warp = points.columns[:2]
    pairs = [(x, warp, 0), (x, "distance", 1), ("U1", "U2", 3), (x, "PC1", 2), (x, "PC2", 2), ("PC1", "PC2", 2)]
    if "PC3" in points:
        pairs[-1] = (x, "PC3", 2)
    for place, (across, up, check) in enumerate(pair for pair in pairs if pair[1] in points):
        axes, (a, b) = figure.add_subplot(2, 3, place + 1), points[[across, up]].to_numpy().T
        axes.scatter(a, b, color=GREY, **dots(len(a)))
        _draw_curve(axes, a, b, 1, color=BLUE)
        _draw_curve(axes, a, b, 2, color=RED, linestyle="--")
        axes.set(xlabel=plain(across), ylabel=plain(up))
        axes.set_title(f"{record.table.index[check].capitalize()}:\n{record.table['verdict'].iloc[check]}", fontsize=8)
        tidy(axes)
    return figure


def signal_figure(record: Any, new: NewFigure) -> Figure:
    figure = titled(new, [], 5, 3)
    axes = figure.subplots()
    axes.hist(record.null, 30, color=FAINT)
    axes.axvline(record.K, color=RED)
    axes.set(xlabel="Kmult", ylabel="Shuffles")
    tidy(axes)
    return figure


def allometry_figure(record: Any, new: NewFigure) -> Figure:
    table = (record.angles if len(record.angles) else record.slope_lengths)[:_MOST_ROWS]
    figure = titled(new, record.problems, 9, max(2.4, 0.25 * len(table) + 1))
    weights, spans = figure.subplots(1, 2, width_ratios=(2, 3))
    weights.barh(record.models.index, record.models["weight"], color=BLUE, height=0.6)
    weights.set(xlim=(0, 1), xlabel="Weight")
    rows = np.arange(len(table))
    spans.hlines(rows, table["low"], table["high"], color=BLUE)
    spans.scatter(table["mean"], rows, color=BLUE, s=20)
    spans.set_yticks(rows, [" / ".join(plain(name, 24) for name in np.atleast_1d(label)) for label in table.index])
    spans.set(xlabel="Angle (degrees)" if len(record.angles) else "Slope's length", ylim=(len(rows) - 0.5, -0.5))
    spans.set_xlim(left=0)
    for axes in (weights, spans):
        tidy(axes)
    return figure


def tree_figure(record: Any, new: NewFigure) -> Figure:
    from phylocause.plots.tree import draw_events, draw_trait, label_tips, tree_height

    spec, probability = record.spec, record.outcome.probability
    layout, node = spec.layout, next(node for node in spec.nodes if node.means)
    causes = list({variable.name: variable for p in node.predictors for variable, _ in p.parts}.values())[:3]
    figure = titled(new, record.problems, 9.5, tree_height(layout))
    tree, *panels, last = figure.subplots(1, len(causes) + 2, width_ratios=[4, *[1] * (len(causes) + 1)])
    likely = [row for row in np.argsort(-probability).tolist() if probability[row] > LIKELY]
    colours = draw_events(tree, layout, probability, likely)[layout.branches.tip_nodes]
    for axes, cause in zip(panels, causes, strict=False):
        draw_trait(axes, tree, cause, colours)
    own = [record.outcome.ordinary.vectors[name].ravel() for name, arrow in spec.arrows.items() if arrow[0] is node]
    direction = own[0] / np.linalg.norm(own[0]) if own else node.response.axes[0]
    centred = node.means.flat - node.means.flat.mean(axis=0)
    last.scatter(centred @ direction, np.arange(len(colours)), c=colours, **dots(len(colours)))
    last.set(ylim=tree.get_ylim(), facecolor="#f6f7f9", yticks=[])
    last.set_title(f"{plain(node.name, 14)} {'score' if own else 'PC1'}", fontsize=8.5)
    tidy(last, left=False)
    label_tips(last, layout, colours)
    return figure
