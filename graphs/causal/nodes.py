"""Hidden nodes, and the nodes that a question names."""

from collections.abc import Iterable

import networkx as nx

from phylocause.graphs.errors import InputError, listing, suggestion

type Names = str | Iterable[str]


def hidden_name(first: str, second: str) -> str:
    return "U({}, {})".format(*sorted((first, second)))


def add_hidden_cause(graph: nx.DiGraph, first: str, second: str) -> None:
    hidden = hidden_name(first, second)
    graph.add_node(hidden, latent=True)
    graph.add_edges_from([(hidden, first), (hidden, second)])


def hidden_nodes(graph: nx.DiGraph) -> set[str]:
    return {node for node, is_latent in graph.nodes(data="latent") if is_latent}


def free_pairs(graph: nx.DiGraph) -> list[tuple[str, str]]:
    """The predictors that a formula lets covary. As in a fitted model, those with causes of their own do not."""
    parentless = {node for node in graph if not graph.pred[node]}
    return sorted({(min(pair), max(pair)) for pair in graph.graph.get("covary", ()) if set(pair) <= parentless})


def find_nodes(graph: nx.DiGraph, names: Names) -> list[str]:
    found = list(map(str, names)) if isinstance(names, Iterable) and not isinstance(names, str) else [str(names)]
    for name in found:
        if name not in graph:
            raise InputError(f"The graph has no node '{name}'.{suggestion(name, graph)} It has {listing(graph, 12)}.")
    return found


def find_pair(graph: nx.DiGraph, names: Names, *, measured: bool = False) -> tuple[str, str]:
    pair = find_nodes(graph, names)
    if len(pair) != 2 or pair[0] == pair[1]:
        raise InputError(f"The question names {listing(pair) or 'nothing'}. Ask about two different nodes.")
    if measured and (hidden := hidden_nodes(graph).intersection(pair)):
        raise InputError(f"'{min(hidden)}' is latent, so there are no data on it. Ask about measured traits.")
    return pair[0], pair[1]


def require_apart(*groups: Iterable[str]) -> None:
    seen: set[str] = set()
    for group in map(set, groups):
        if both := seen & group:
            raise InputError(f"'{min(both)}' has two places in the question. Name it once, as an end or as given.")
        seen |= group
