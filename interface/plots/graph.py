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


def in_layers(graph: nx.DiGraph) -> dict[str, np.ndarray]:
    place: dict[str, np.ndarray] = {}
    for column, layer in enumerate(nx.topological_generations(graph)):
        # Each node goes near its causes, which keeps arrows from crossing.
        layer.sort(key=lambda node: sum(place[cause][1] for cause in graph.pred[node]) / max(graph.in_degree(node), 1))
        place |= {node: np.array([3.0 * column, row - (len(layer) - 1) / 2]) for row, node in enumerate(layer)}
    return place


def draw_graph(axes: Axes, graph: nx.DiGraph, arrows: Mapping[tuple[str, str], Arrow]) -> None:
    draw_placed(axes, graph, arrows, in_layers(graph))
    width, height = graph_size(graph)
    axes.set(xlim=(-1.7, width - 1.7), ylim=(height / 2, -height / 2))


def draw_placed(
    axes: Axes, graph: nx.DiGraph, arrows: Mapping[tuple[str, str], Arrow], place: Mapping[str, np.ndarray]
) -> None:
    measured = {"boxstyle": "round,pad=0.45", "facecolor": "#f3f5f8", "edgecolor": INK, "linewidth": 0.8}
    hidden = measured | {"facecolor": "white", "linestyle": "--"}
    texts = {}
    for node, (x, y) in place.items():
        box = hidden if graph.nodes[node].get("latent") else measured
        texts[node] = axes.text(x, y, plain(node, 20), ha="center", va="center", fontsize=9, bbox=box)
    for (cause, outcome), arrow in arrows.items():
        start, end = place[cause], place[outcome]
        bend = _bend(start, end, np.array([at for node, at in place.items() if node not in (cause, outcome)]))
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
        middle = _along(start, end, bend, 0.5 if start[1] == end[1] else 0.42)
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
    axes.set_aspect("equal")
    axes.set_axis_off()


def _along(start: np.ndarray, end: np.ndarray, bend: float, t: float | np.ndarray) -> np.ndarray:
    return start + t * (end - start) + 2 * t * (1 - t) * bend * np.array([start[1] - end[1], end[0] - start[0]])


def _bend(start: np.ndarray, end: np.ndarray, others: np.ndarray) -> float:
    """An arrow that skips a layer bends around it, by the first of a few curves that passes behind no node."""
    if end[0] - start[0] < 4 or not len(others):
        return 0.0

    def clearance(bend: float) -> float:
        curve = _along(start, end, bend, np.linspace(0, 1, 60)[:, None])
        return min(1.0, np.abs((curve[:, None] - others) / (0.9, 0.3)).max(axis=2).min())

    outwards = (1 if start[1] + end[1] >= 0 else -1) / (end[0] - start[0])
    return max((outwards * depth for depth in (1.7, 1.0, -1.0, -1.7, 0.0)), key=clearance)
