"""A picture of which taxa cluster together across several partitions."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import networkx as nx
import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from phylocause.characters.figures import taxon_label
from phylocause.models.characters.agreement import cluster_network
from phylocause.plots.style import BLUE, INK, RED, NewFigure

_MOST_NAMES = 160


def plot_cluster_network(network: nx.Graph | Mapping[str, Any] | Iterable[Any]) -> Figure:
    """Draw the graph of `pc.cluster_network`, or that of the partitions which it takes."""
    from matplotlib import pyplot

    return network_figure(network if isinstance(network, nx.Graph) else cluster_network(network), pyplot.figure)


def network_figure(graph: nx.Graph, new: NewFigure) -> Figure:
    """Taxa stand on a circle, so that no names collide, with each connected group on an arc of its own."""
    slots: list[str | None] = []
    for group in sorted(nx.connected_components(graph), key=lambda group: (-len(group), min(group))):
        steady = nx.Graph((a, b) for a, b, weight in graph.subgraph(group).edges(data="weight") if weight == 1)
        steady.add_nodes_from(group)
        slots += [*(taxon for part in sorted(map(sorted, nx.connected_components(steady))) for taxon in part), None]
    angles = {taxon: 2 * math.pi * place / len(slots) for place, taxon in enumerate(slots) if taxon is not None}
    points = {taxon: np.array([math.cos(angle), math.sin(angle)]) for taxon, angle in angles.items()}
    side = float(np.clip(4.5 + len(slots) / 25, 6, 11))
    figure, along = new(figsize=(side, side)), np.linspace(0, 1, 16)[:, None]
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-1.9, 1.9), ylim=(-1.9, 1.9), aspect="equal")
    axes.axis("off")
    for is_steady, colour, label in ((True, BLUE, "together wherever both occur"), (False, RED, "together in some")):
        edges = [(a, b, own["together"]) for a, b, own in graph.edges(data=True) if (own["weight"] == 1) == is_steady]
        curves = [
            (1 - along) * points[a] * (1 - 0.4 * along) + along * points[b] * (0.6 + 0.4 * along) for a, b, _ in edges
        ]
        widths = [0.6 * min(together, 5) for *_, together in edges] or [0.6]
        axes.add_collection(
            LineCollection(
                curves, colors=colour, linewidths=widths, alpha=0.6, label=label, rasterized=len(edges) > 2000
            )
        )
    axes.scatter(np.cos(list(angles.values())), np.sin(list(angles.values())), s=12, color=INK, zorder=3)
    for taxon, (x, y) in points.items() if len(points) <= _MOST_NAMES else ():
        turn, align = math.degrees(angles[taxon]) + 180 * (x < 0), "right" if x < 0 else "left"
        style: dict[str, Any] = {"rotation_mode": "anchor", "va": "center", "fontsize": 7, "style": "italic"}
        axes.text(1.04 * x, 1.04 * y, taxon_label(taxon), rotation=turn, ha=align, **style)
    axes.legend(loc="lower left", frameon=False, fontsize=8)
    return figure
