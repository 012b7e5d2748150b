"""A causal graph as dagitty text or DOT, from which `pc.dag` reads the same graph back."""

from collections.abc import Mapping
from typing import Any

import networkx as nx

from phylocause.graphs.causal.attributes import OF_ARROWS, OF_NODES, quote, write_value
from phylocause.graphs.causal.nodes import free_pairs, hidden_name
from phylocause.graphs.dags import dag as read_dag


def to_dagitty(dag: str | nx.DiGraph) -> str:
    """Text for dagitty's R package and web page."""
    return _write(read_dag(dag), is_dot=False)


def to_dot(dag: str | nx.DiGraph) -> str:
    """Text for Graphviz, in which whatever is hidden is dashed."""
    return _write(read_dag(dag), is_dot=True)


def _write(graph: nx.DiGraph, *, is_dot: bool) -> str:
    covary = graph.graph.get("covary", [])
    plain = {node: tuple(graph[node]) for node in graph if _is_plain_hidden_cause(graph, node)}
    lines = [f"covary={write_value(covary, 'covary', 'the graph')}"] if covary else []
    for node, own in graph.nodes.items():
        if node not in plain:
            lines.append(quote(node) + _brackets(own, OF_NODES, node, is_dot))
    for cause, outcome, own in graph.in_edges(data=True):
        if cause not in plain:
            lines.append(f"{quote(cause)} -> {quote(outcome)}{_brackets(own, OF_ARROWS, outcome, is_dot)}")
    # Other programs know nothing of `covary`, and would take its pairs to be independent.
    both_ways = "{} -> {} [dir=both, style=dashed]" if is_dot else "{} <-> {}"
    lines += [both_ways.format(*map(quote, pair)) for pair in [*plain.values(), *free_pairs(graph)]]
    return "\n".join(["digraph {" if is_dot else "dag {", *(f"  {line}" for line in lines), "}\n"])


def _is_plain_hidden_cause(graph: nx.DiGraph, node: str) -> bool:
    """Whether `a <-> b` says all that there is to say of this node."""
    effects = graph[node]
    if len(effects) != 2 or graph.pred[node] or any(effects.values()) or graph.nodes[node] != {"latent": True}:
        return False
    return node == hidden_name(*effects) and set(effects) not in map(set, graph.graph.get("covary", ()))


def _brackets(own: Mapping[str, Any], known: tuple[str, ...], owner: str, is_dot: bool) -> str:
    parts = [
        key if own[key] is True and key != "reference" and not is_dot else f"{key}={write_value(own[key], key, owner)}"
        for key in known
        if own.get(key) is not None
    ]
    if is_dot:
        parts += ["style=dashed"] * bool(own.get("latent")) + ["label=history"] * (own.get("timing") == "history")
    return f" [{', '.join(parts)}]" if parts else ""
