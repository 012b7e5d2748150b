"""The conditional independencies that a graph implies among its measured traits."""

import itertools
from collections.abc import Iterator

import networkx as nx

from phylocause.graphs.causal.nodes import Names, find_nodes, find_pair, hidden_nodes, require_apart
from phylocause.graphs.causal.separators import BitGraph, at_most
from phylocause.graphs.dags import explicit_dag

type Independence = tuple[str, str, frozenset[str]]

MOST_INDEPENDENCIES = 20_000


def d_separated(dag: str | nx.DiGraph, x: Names, y: Names, given: Names = ()) -> bool:
    """Whether the graph makes x independent of y, once `given` is known. Each is a node or several."""
    graph = explicit_dag(dag)
    groups = [set(find_nodes(graph, names)) for names in (x, y, given)]
    require_apart(*groups)
    return nx.is_d_separator(graph, *groups)


def independencies(
    dag: str | nx.DiGraph, *, between: tuple[str, str] | None = None, limit: int = MOST_INDEPENDENCIES
) -> list[Independence]:
    """`(x, y, given)` for every minimal set of measured traits that separates two others, with x first by name.

    `between` asks about one pair. A graph with more than `limit` of them is refused.

    Example:
        >>> import phylocause as pc
        >>> pc.graphs.independencies("diet -> size -> range")
        [('diet', 'range', frozenset({'size'}))]
    """
    graph = explicit_dag(dag)
    bits, hidden = BitGraph(graph), hidden_nodes(graph)
    names = graph.nodes.keys() - hidden if between is None else find_pair(graph, between, measured=True)
    found = (
        (x, y, given) for x, y in itertools.combinations(sorted(names), 2) for given in bits.separators(x, y, hidden)
    )
    claims = at_most(limit, found, "independencies", "Ask for its basis set or about one pair")
    return sorted(claims, key=lambda claim: (*claim[:2], len(claim[2]), sorted(claim[2])))


def basis_set(dag: str | nx.DiGraph) -> list[Independence]:
    """Shipley's basis set: `(x, y, given)` for each pair with no arrow, given the causes of both. x never follows y.

    Where hidden causes keep those from separating the pair, a minimal set stands in, or else the pair has no claim.
    """
    return list(basis_claims(explicit_dag(dag)))


def basis_claims(graph: nx.DiGraph) -> Iterator[Independence]:
    bits, hidden = BitGraph(graph), hidden_nodes(graph)
    for x, y in itertools.combinations([node for node in bits.nodes if node not in hidden], 2):
        if graph.has_edge(x, y):
            continue
        causes = frozenset({*graph.pred[x], *graph.pred[y]} - hidden)
        if not hidden or bits.separates(x, y, causes):
            yield x, y, causes
        elif (given := next(bits.separators(y, x, hidden), None)) is not None:
            yield x, y, given
