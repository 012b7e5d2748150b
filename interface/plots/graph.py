"""A causal graph, drawn from left to right with no system program."""

from collections.abc import Mapping
from dataclasses import dataclass

import networkx as nx
import numpy as np
from matplotlib.axes import Axes

from phylocause.plots.style import INK, plain


@dataclass(frozen=True)
class Arrow:
    label: str
    colour: str
    is_dashed: bool = False


def graph_size(graph: nx.DiGraph) -> tuple[float, float]:
    """In inches."""
    layers = list(nx.topological_generations(graph))
    return 3.0 * len(layers) + 0.4, 1.05 * max(map(len, layers)) + (0.9 if len(layers) > 2 else 0.1)


def draw_graph(axes: Axes, graph: nx.DiGraph, arrows: Mapping[tuple[str, str], Arrow]) -> None:
    place: dict[str, np.ndarray] = {}
    for column, layer in enumerate(nx.topological_generations(graph)):
        # Each node goes near its causes, which keeps arrows from crossing.
        layer.sort(key=lambda node: sum(place[cause][1] for cause in graph.pred[node]) / max(graph.in_degree(node), 1))
        place |= {node: np.array([3.0 * column, row - (len(layer) - 1) / 2]) for row, node in enumerate(layer)}
    box = {"boxstyle": "round,pad=0.45", "facecolor": "#f3f5f8", "edgecolor": INK, "linewidth": 0.8}
    texts = {
        node: axes.text(x, y, plain(node, 20), ha="center", va="center", fontsize=9, bbox=box)
        for node, (x, y) in place.items()
    }
    for (cause, outcome), arrow in arrows.items():
        start, end = place[cause], place[outcome]
        # An arrow that skips a layer bends around it.
        bend = 0.0 if end[0] - start[0] < 4 else (1.7 if start[1] + end[1] >= 0 else -1.7) / (end[0] - start[0])
        style = {
            "arrowstyle": "-|>",
            "color": arrow.colour,
            "linewidth": 1.6,
            "linestyle": "--" if arrow.is_dashed else "-",
            "connectionstyle": f"arc3,rad={bend}",
            "patchA": texts[cause].get_bbox_patch(),
            "patchB": texts[outcome].get_bbox_patch(),
        }
        axes.annotate("", tuple(end), tuple(start), arrowprops=style)
        t = 0.5 if start[1] == end[1] else 0.42
        middle = start + t * (end - start) + 2 * t * (1 - t) * bend * np.array([start[1] - end[1], end[0] - start[0]])
        blank = {"facecolor": "white", "edgecolor": "none", "pad": 1.5}
        axes.text(
            middle[0],
            middle[1],
            arrow.label,
            ha="center",
            va="center",
            fontsize=8,
            color=arrow.colour,
            bbox=blank,
            zorder=4,
        )
    width, height = graph_size(graph)
    axes.set(xlim=(-1.7, width - 1.7), ylim=(height / 2, -height / 2), aspect="equal")
    axes.set_axis_off()
