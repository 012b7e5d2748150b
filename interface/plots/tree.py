"""A tree, drawn from left to right with its first tip at the top."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator

from phylocause.graphs.layout import Layout
from phylocause.plots.style import INK, plain, tidy

MOST_LABELS = 130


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


def label_tips(axes: Axes, layout: Layout, colours: np.ndarray) -> None:
    """Names to the right of the axes, where there is room for them."""
    if len(layout.tips) <= MOST_LABELS:
        place = axes.get_yaxis_transform()
        for row, (tip, colour) in enumerate(zip(layout.tips, colours, strict=True)):
            text = plain(tip.replace("_", " "), 32)
            axes.text(1.02, row, text, transform=place, va="center", fontsize=7, style="italic", color=colour)


def mark_branch(axes: Axes, x: float, y: float, label: str, colour: str) -> None:
    box = {"boxstyle": "circle,pad=0.25", "facecolor": colour, "edgecolor": INK, "linewidth": 0.6}
    axes.text(x, y, label, ha="center", va="center", fontsize=7.5, weight="bold", color="white", bbox=box, zorder=5)
