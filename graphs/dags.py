"""Causal graphs as `networkx.DiGraph`s.

A node is a column, or a transform of one such as `log(mass)`. Its attribute `products` lists the interactions and
powers among its causes. The graph's attribute `covary` lists the pairs that a formula leaves free to covary.
"""

import copy
import itertools
from collections import Counter
from typing import Any

import networkx as nx

from phylocause.graphs.causal.nodes import add_hidden_cause, free_pairs
from phylocause.graphs.dag_text import Term, parse_graph
from phylocause.graphs.errors import InputError
from phylocause.graphs.regimes import RegimeMap
from phylocause.graphs.tree import Tree


def dag(text: str | nx.DiGraph) -> nx.DiGraph:
    """A causal graph from arrows (`"a -> b; a -> c"`), formulas (`"y ~ a * b"`), dagitty text or DOT.

    `a <-> b` adds a hidden common cause, and brackets hold attributes: `m [latent]`, `x -> y [timing=history]`.
    A `DiGraph` is checked and copied.

    Example:
        >>> import phylocause as pc
        >>> sorted(pc.dag("a -> b -> c; a -> c").edges)
        [('a', 'b'), ('a', 'c'), ('b', 'c')]
    """
    if isinstance(text, str):
        graph = parse_graph(text.replace("\r\n", "\n").replace("\r", "\n"))
    elif isinstance(text, nx.DiGraph) and not text.is_multigraph():
        graph = nx.relabel_nodes(copy.deepcopy(text), str)
    else:
        raise InputError(f"A causal graph is text such as 'x -> y' or a networkx.DiGraph, not {type(text).__name__}.")
    if not graph:
        raise InputError("The causal graph is empty. Name one trait, or write arrows such as 'x -> y'.")
    if not nx.is_directed_acyclic_graph(graph):
        cycle = [cause for cause, _ in nx.find_cycle(graph)]
        raise InputError(f"The graph has a cycle: {' -> '.join([*cycle, cycle[0]])}. Remove one of these arrows.")
    return graph


def explicit_dag(text: str | nx.DiGraph) -> nx.DiGraph:
    """The graph with a hidden common cause for each pair that a formula leaves free, so that arrows say everything."""
    graph = dag(text)
    for pair in free_pairs(graph):
        add_hidden_cause(graph, *pair)
    graph.graph.pop("covary", None)
    return graph


def causal_order(graph: nx.DiGraph) -> list[str]:
    """Causes before their effects, and otherwise by name, so that the order of writing changes nothing."""
    return list(nx.lexicographical_topological_sort(graph))


def terms_of(graph: nx.DiGraph, node: str) -> list[Term]:
    """A node's causes, then their products. A product brings all the lower terms that it contains."""
    terms: dict[Term, Term] = {(cause,): (cause,) for cause in graph.predecessors(node)}
    for product in graph.nodes[node].get("products", ()):
        if all(graph.has_edge(cause, node) for cause in product):
            for size in range(2, len(product) + 1):
                for term in itertools.combinations(product, size):
                    terms.setdefault(tuple(sorted(term)), term)
    return sorted(terms.values(), key=len)


def term_name(parts: list[str]) -> str:
    return ":".join(part if power == 1 else f"{part}^{power}" for part, power in Counter(parts).items())


def graph_to_dict(graph: nx.DiGraph) -> dict[str, Any]:
    saved = nx.node_link_data(graph, edges="edges")
    for node in saved["nodes"]:
        if isinstance(node.get("regimes"), RegimeMap):
            node["regimes"] = {"simmap": node["regimes"].to_simmap()}
    return saved


def graph_from_dict(saved: dict[str, Any]) -> nx.DiGraph:
    graph = nx.node_link_graph(saved, edges="edges")
    for attributes in graph.nodes.values():
        if isinstance(attributes.get("regimes"), dict):
            attributes["regimes"] = RegimeMap(Tree.from_newick(attributes["regimes"]["simmap"]))
    return graph
