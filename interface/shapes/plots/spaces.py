"""Specimens among one another: hulls, dendrograms and confusion matrices."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from phylocause.data.shapes.alignment import Shapes
from phylocause.data.shapes.ordination import Ordination
from phylocause.models.shapes.classifying.hulls import outline
from phylocause.plots.confusion import draw_confusion
from phylocause.plots.style import GREY, GROUPS, NewFigure, dots, plain, tidy, titled

_MARKERS = "os^Dv"
_MOST_IN_LEGEND = 24


def colour_of(code: int) -> str:
    return GREY if code < 0 else GROUPS[code % len(GROUPS)]


def _marker_of(code: int) -> str:
    return "o" if code < 0 else _MARKERS[code // len(GROUPS) % len(_MARKERS)]


def groups_of(shapes: Shapes, group: str | None) -> pd.Categorical:
    return shapes.groups(group) if group else pd.Categorical([None] * len(shapes))


def draw_groups(axes: Axes, points: np.ndarray, groups: pd.Categorical, *, hulls: bool = True) -> None:
    for code in np.unique(groups.codes).tolist():
        own = points[groups.codes == code]
        axes.scatter(*own.T, color=colour_of(code), marker=_marker_of(code), zorder=3, **dots(len(points)))
        if hulls and code >= 0:
            axes.fill(*outline(own).T, facecolor=colour_of(code) + "22", edgecolor=colour_of(code), linewidth=0.8)
    tidy(axes)


def add_legend(figure: Figure, levels: Sequence[str] | pd.Index) -> None:
    if 0 < len(levels) <= _MOST_IN_LEGEND:
        marks = [
            Line2D([], [], color=colour_of(code), marker=_marker_of(code), linestyle="") for code in range(len(levels))
        ]
        names = [plain(level.replace("_", " "), 30) for level in levels]
        figure.legend(marks, names, loc="outside lower center", ncols=min(len(levels), 3), frameon=False, fontsize=8)


def draw_pair(axes: Axes, ordination: Ordination, pair: Sequence[int], groups: pd.Categorical) -> None:
    draw_groups(axes, ordination.scores.to_numpy()[:, list(pair)], groups)
    for axis, place in zip((axes.xaxis, axes.yaxis), pair, strict=True):
        axis.set_label_text(f"PC{place + 1} ({ordination.proportions[place]:.0%})", fontsize=8.5)
    axes.locator_params(nbins=5)
    axes.set_aspect("equal", "datalim")


def hull_figure(
    new: NewFigure, ordination: Ordination, groups: pd.Categorical, pairs: Sequence[Sequence[int]]
) -> Figure:
    figure = titled(new, [], max(3.2 * len(pairs), 5), 3.6 if len(pairs) > 1 else 4.4)
    for axes, pair in zip(figure.subplots(1, len(pairs), squeeze=False)[0], pairs, strict=True):
        draw_pair(axes, ordination, pair, groups)
    add_legend(figure, groups.categories)
    return figure


def components_figure(record: Any, new: NewFigure) -> Figure:
    pairs = [(0, 1), (0, 2), (1, 2)][: 3 if len(record.pca.variances) > 2 else 1]
    return hull_figure(new, record.pca, groups_of(record.shapes, record.group), pairs)


def dendrogram_figure(record: Any, new: NewFigure) -> Figure:
    from matplotlib.collections import LineCollection
    from scipy.cluster.hierarchy import leaves_list, linkage

    shapes, groups = record.shapes, groups_of(record.shapes, record.group)
    n, merges = len(shapes), linkage(shapes.coordinates[shapes.order].reshape(len(shapes), -1), "average")
    leaves = leaves_list(merges)
    # SciPy's own drawing recurses, which a long chain of merges overflows.
    x, height, lines = np.argsort(leaves).astype(float).tolist(), [0.0] * n, []
    for a, b, level in zip(*merges[:, :2].astype(int).T, merges[:, 2], strict=True):
        lines.append([(x[a], height[a]), (x[a], level), (x[b], level), (x[b], height[b])])
        x.append((x[a] + x[b]) / 2)
        height.append(level)
    figure, rows = titled(new, [], 9.5, 3.8), shapes.order[leaves]
    axes = figure.subplots()
    axes.add_collection(LineCollection(lines, colors=GREY, linewidths=0.7))
    draw_groups(axes, np.column_stack([np.arange(n), np.zeros(n)]), groups[rows], hulls=False)
    names = [plain(name, 18) for name in shapes.table.index[rows]] if n <= 80 else []
    axes.set_xticks(range(len(names)), names, rotation=90, fontsize=6.5)
    axes.set_ylabel("Procrustes distance", fontsize=9)
    add_legend(figure, groups.categories)
    return figure


def variates_figure(record: Any, new: NewFigure) -> Figure:
    figure, groups, scores = titled(new, [], 5.6, 4.6), record.shapes.groups(record.group), record.scores.to_numpy()
    axes = figure.subplots()
    if scores.shape[1] > 1:
        draw_groups(axes, scores[:, :2], groups)
        axes.set_aspect("equal", "datalim")
    else:
        bins = np.histogram_bin_edges(scores, 24).tolist()
        for code in range(len(groups.categories)):
            axes.hist(scores[groups.codes == code, 0], bins, color=colour_of(code), alpha=0.6)
        tidy(axes)
    axes.set(xlabel="CV1", ylabel="CV2" if scores.shape[1] > 1 else "Specimens")
    add_legend(figure, groups.categories)
    return figure


def variates_confusion(record: Any, new: NewFigure) -> Figure:
    side = float(np.clip(2.8 + 0.3 * len(record.confusion), 3.5, 9.5))
    figure = titled(new, [], side, side)
    draw_confusion(figure.subplots(), record.confusion_leave_one_out)
    return figure
