"""A tree, drawn from left to right with its first tip at the top."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator

from phylocause.graphs.layout import Layout
from phylocause.models.variables import Factor, Variable
from phylocause.plots.style import GROUPS, INK, PALETTE, dots, plain, tidy

MOST_LABELS = 130
_POSSIBLE = 0.1


def tree_height(layout: Layout) -> float:
    """In inches."""
    n = len(layout.tips)
    return max(3.2, 0.125 * n + 1.2) if n <= MOST_LABELS else 9.0


def node_rows(layout: Layout) -> np.ndarray:
    """Each node sits midway between its children; the parts of a polytomy share its place."""
    branches = layout.branches
    rows, second = branches.tip.astype(float).tolist(), branches.second.tolist()
    for node in branches.splits.tolist():
        rows[node] = (rows[node + 1] + rows[second[node]]) / 2
    return np.array(rows)


def draw_tree(axes: Axes, layout: Layout, colours: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Draw each branch in its colour (RGBA, by node), and return the middle of each."""
    branches, n = layout.branches, len(layout.tips)
    x, y = (branches.depth - 1) * layout.height, node_rows(layout)
    start, start_row = x - branches.length * layout.height, y[branches.parent]
    corners = np.stack([np.column_stack(point) for point in ((start, start_row), (start, y), (x, y))], axis=1)
    width = 1.1 if n <= MOST_LABELS else 0.6 if n <= 1000 else 0.3
    for colour in np.unique(colours, axis=0):
        # One broken line for each colour draws far faster than a line for each branch.
        own = np.pad(corners[(colours == colour).all(axis=1)], ((0, 0), (0, 1), (0, 0)), constant_values=np.nan)
        pieces = [piece.reshape(-1, 2) for piece in np.array_split(own, len(own) // 2000 + 1)]
        axes.add_collection(LineCollection(pieces, colors=[colour], linewidths=width, rasterized=n > 1000))
    axes.set(xlim=(-1.03 * layout.height, 0.01 * layout.height), ylim=(n - 0.3 + n / 200, -0.7 - n / 200))
    axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.xaxis.set_major_formatter(lambda value, _: f"{abs(value):g}")
    axes.set_xlabel("Time before the youngest tip", fontsize=9)
    tidy(axes, left=False)
    return (start + x) / 2, y


def label_tips(axes: Axes, layout: Layout, colours: np.ndarray, at: float = 1.02) -> None:
    """Names, where there is room for them, from this share of the axes' width. At 0.5 they are centred."""
    if len(layout.tips) <= MOST_LABELS:
        place = axes.get_yaxis_transform()
        for row, (tip, colour) in enumerate(zip(layout.tips, colours, strict=True)):
            text = plain(tip.replace("_", " "), 32)
            align = "center" if at == 0.5 else "left"
            axes.text(at, row, text, transform=place, ha=align, va="center", fontsize=7, style="italic", color=colour)


def clade_groups(layout: Layout, likely: list[int]) -> np.ndarray:
    """By node: the number, from 1, of the nearest likely event above it, among those that get a colour."""
    groups = np.zeros(layout.n_nodes, int)
    for node, number in sorted(zip(likely, range(1, len(GROUPS) + 1), strict=False)):
        groups[node : node + 2 * layout.size[node] - 1] = number
    return groups


def draw_events(axes: Axes, layout: Layout, probability: np.ndarray, likely: list[int]) -> np.ndarray:
    """The tree, with likely events numbered and possible ones as open circles. Returns each node's colour."""
    colours, numbered = PALETTE[clade_groups(layout, likely)], likely[: len(GROUPS)]
    x, y = draw_tree(axes, layout, colours)
    others = np.setdiff1d(np.flatnonzero(probability >= _POSSIBLE), numbered)
    axes.scatter(x[others], y[others], s=130 * probability[others], facecolor="white", edgecolor=INK, zorder=4)
    for number, (node, colour) in enumerate(zip(numbered, GROUPS, strict=False), 1):
        box = {"boxstyle": "circle,pad=0.25", "facecolor": colour, "edgecolor": INK, "linewidth": 0.6}
        axes.text(
            x[node],
            y[node],
            str(number),
            ha="center",
            va="center",
            fontsize=7.5,
            weight="bold",
            color="white",
            bbox=box,
            zorder=5,
        )
    return colours


def mark_event(axes: Axes, layout: Layout, probability: np.ndarray) -> None:
    """A star on each branch that may have the one event."""
    nodes, branches = np.flatnonzero(probability >= _POSSIBLE), layout.branches
    x = (branches.depth - branches.length / 2 - 1)[nodes] * layout.height
    style: dict[str, Any] = {"marker": "*", "facecolor": "#ffd84d", "edgecolor": INK, "linewidths": 0.7, "zorder": 6}
    axes.scatter(x, node_rows(layout)[nodes], s=320 * probability[nodes], **style)


def draw_trait(axes: Axes, tree: Axes, variable: Variable, colours: np.ndarray) -> None:
    """A panel of each tip's value, level with the tree."""
    if isinstance(variable, Factor):
        tips, levels = np.nonzero(variable.allowed & variable.observed[:, None])
        axes.scatter(levels, tips, c=colours[tips], marker="s", **dots(len(colours)))
        axes.set_xticks(range(len(variable.levels)), [plain(level, 12) for level in variable.levels], rotation=60)
        axes.set_xlim(-0.6, len(variable.levels) - 0.4)
    else:
        axes.scatter(variable.in_units(variable.value), np.arange(len(colours)), c=colours, **dots(len(colours)))
        axes.xaxis.set_major_locator(MaxNLocator(3))
        axes.margins(x=0.1)
    axes.set(ylim=tree.get_ylim(), facecolor="#f6f7f9", yticks=[])
    axes.set_title(plain(variable.name, 20), fontsize=8.5)
    tidy(axes, left=False)
