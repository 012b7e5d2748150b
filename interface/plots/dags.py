"""A drawing of a graph that has no fit, whether plain or unrolled over a tree."""

import networkx as nx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from phylocause.graphs.causal.nodes import hidden_nodes
from phylocause.graphs.dags import explicit_dag
from phylocause.graphs.errors import InputError
from phylocause.plots.graph import Arrow, draw_graph, draw_placed, graph_size
from phylocause.plots.style import BLUE, FAINT, INK, RED, NewFigure

MOST_DRAWN = 150


def plot_dag(dag: str | nx.DiGraph, *, ax: Axes | None = None) -> Figure:
    """Draw a graph, or the result of `pc.graphs.unroll`, with latent nodes dashed, on any given `ax`."""
    from matplotlib import pyplot

    return dag_figure(dag, pyplot.figure, ax)


def dag_figure(dag: str | nx.DiGraph, new: NewFigure, axes: Axes | None = None) -> Figure:
    graph = explicit_dag(dag)
    if len(graph) > MOST_DRAWN:
        raise InputError(f"A drawing holds {MOST_DRAWN} nodes, and the graph has {len(graph):,}. Write it as DOT.")
    if {"tree", "traits"} <= graph.graph.keys():
        place = _along_tree(graph)
        points, margin = np.array(list(place.values())), np.array([0.8, 0.3])
        low, high = points.min(axis=0) - margin, points.max(axis=0) + margin
        axes = axes or new(figsize=tuple(0.8 * (high - low)), layout="constrained").subplots()
        draw_placed(axes, graph, {edge: Arrow("", _colour(graph, *edge)) for edge in graph.edges}, place)
        axes.set(xlim=(low[0], high[0]), ylim=(high[1], low[1]))
    else:
        hidden, axes = hidden_nodes(graph), axes or new(figsize=graph_size(graph), layout="constrained").subplots()
        arrows = {
            (cause, outcome): Arrow("history", BLUE) if timing == "history" else Arrow("", INK, cause in hidden)
            for cause, outcome, timing in graph.edges(data="timing")
        }
        draw_graph(axes, graph, arrows)
    return axes.get_figure(root=True)  # type: ignore[return-value]


def _colour(unrolled: nx.DiGraph, cause: str, outcome: str) -> str:
    """Descent is faint, so that effects and events stand out."""
    trait = unrolled.nodes[cause].get("trait")
    return RED if trait is None else FAINT if trait == unrolled.nodes[outcome]["trait"] else BLUE


def _along_tree(unrolled: nx.DiGraph) -> dict[str, np.ndarray]:
    """The root is on the left, and each node of the tree is a stack of its traits, below any event."""
    tree, traits = unrolled.graph["tree"], unrolled.graph["traits"]
    level = np.zeros(tree.n_nodes)
    for node in range(1, tree.n_nodes):
        level[node] = level[tree.parent[node]] + 1
    corner = np.column_stack([2.7 * level, 0.8 * len(traits) * np.mean(tree.tip_ranges, axis=0)])
    # The stack bulges, so that an arrow which skips a trait does not pass behind it.
    bulge = 1.1 * np.sin(np.linspace(0, np.pi, len(traits)))
    offset = {trait: (bulge[row], 0.8 * row) for row, trait in enumerate(traits)}
    return {
        name: corner[own["tree_node"]] + offset.get(own.get("trait"), (-1.4, -0.7))
        for name, own in unrolled.nodes.items()
    }
