"""Markov equivalence: graphs that imply the same independencies, so that no test of those can choose among them."""

import functools
import itertools
import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

import networkx as nx

from phylocause.graphs.causal.independence import basis_claims
from phylocause.graphs.causal.nodes import hidden_nodes
from phylocause.graphs.causal.separators import BitGraph, at_most
from phylocause.graphs.dags import causal_order, explicit_dag

type Edge = tuple[str, str]

MOST_GRAPHS = 1_000


def are_equivalent(first: str | nx.DiGraph, second: str | nx.DiGraph) -> bool:
    """Whether two graphs have the same measured traits, and imply the same independencies among them."""
    one, other = explicit_dag(first), explicit_dag(second)
    if one.nodes.keys() - hidden_nodes(one) != other.nodes.keys() - hidden_nodes(other):
        return False
    # One separating set for each pair fixes the adjacencies and every collider that matters, even with hidden causes.
    return all(
        all(itertools.starmap(BitGraph(judge).separates, basis_claims(claimant)))
        for claimant, judge in ((one, other), (other, one))
    )


@dataclass(frozen=True)
class EquivalenceClass:
    """The graphs that differ from one only in the direction of arrows, and imply what it does.

    Attributes:
        fixed: The arrows that all of them share.
        reversible: The others, as this graph directs them.
    """

    fixed: tuple[Edge, ...]
    reversible: tuple[Edge, ...]
    dag: nx.DiGraph = field(repr=False, compare=False)

    @functools.cached_property
    def size(self) -> int:
        """How many there are, this one included."""
        return _count(nx.Graph(self.reversible))

    def graphs(self, *, limit: int = MOST_GRAPHS) -> list[nx.DiGraph]:
        """Each member, starting with the graph itself. More than `limit` are refused."""
        members = []
        for turned in at_most(limit, self._reversals(), "equivalent graphs", "Read `fixed` and `reversible` instead"):
            members.append(member := self.dag.copy())
            member.remove_edges_from(turned)
            member.add_edges_from((outcome, cause) for cause, outcome in sorted(turned))
        return members

    def _reversals(self) -> Iterator[frozenset[Edge]]:
        """Turning an arrow whose ends have the same other causes stays in the class, and reaches all of it."""
        waiting: deque[frozenset[Edge]] = deque([frozenset()])
        seen = set(waiting)
        while waiting:
            yield (turned := waiting.popleft())
            families = {node: {node} for edge in self.reversible for node in edge}
            for edge in self.reversible:
                cause, outcome = edge[::-1] if edge in turned else edge
                families[outcome].add(cause)
            for edge in self.reversible:
                if len(families[edge[0]] ^ families[edge[1]]) == 1 and (further := turned ^ {edge}) not in seen:
                    seen.add(further)
                    waiting.append(further)


def equivalence_class(dag: str | nx.DiGraph) -> EquivalenceClass:
    """The graph's Markov equivalence class, with latent nodes treated as any other."""
    graph = explicit_dag(dag)
    fixed = _fixed_arrows(graph)
    reversible = sorted(graph.edges - fixed)
    return EquivalenceClass(tuple(sorted(fixed)), tuple(reversible), graph)


def _fixed_arrows(graph: nx.DiGraph) -> set[Edge]:
    """Chickering's labelling, in which a node's latest cause settles all the arrows into it."""
    rank = {node: number for number, node in enumerate(causal_order(graph))}
    fixed: dict[str, set[str]] = {node: set() for node in rank}
    for node in rank:
        if causes := set(graph.pred[node]):
            latest = max(causes, key=rank.__getitem__)
            is_shielded = fixed[latest] <= causes <= {latest, *graph.pred[latest]}
            fixed[node] = fixed[latest] if is_shielded else causes
    return {(cause, node) for node, causes in fixed.items() for cause in causes}


def _count(chordal: nx.Graph) -> int:
    """The orientations with no cycle or new collider, by Wienöbst, Bannach and Liśkiewicz's clique picking."""

    def count(nodes: set[str]) -> int:
        if len(nodes) < 2:
            return 1
        return math.prod(count_connected(frozenset(part)) for part in nx.connected_components(chordal.subgraph(nodes)))

    @functools.cache
    def count_connected(nodes: frozenset[str]) -> int:
        cliques = [frozenset(clique) for clique in nx.find_cliques(nx.Graph(chordal.subgraph(nodes)))]
        overlaps = nx.Graph((a, b, {"weight": len(a & b)}) for a, b in itertools.combinations(cliques, 2) if a & b)
        overlaps.add_nodes_from(cliques)
        total = 0
        for clique, route in nx.shortest_path(nx.maximum_spanning_tree(overlaps), cliques[0]).items():
            # An order that starts with one of these is counted at a clique nearer the root.
            starts = sorted({len(a & b) for a, b in itertools.pairwise(route) if a & b <= clique})
            total += _orders(len(clique), starts) * math.prod(map(count, _left_undirected(chordal, nodes, clique)))
        return total

    return count(set(chordal))


def _orders(size: int, starts: list[int]) -> int:
    """The orders of so many nodes that start with none of some nested sets, of the sizes given."""
    counts: dict[int, int] = {}
    for length in [*starts, size]:
        counts[length] = math.factorial(length) - sum(math.factorial(length - k) * n for k, n in counts.items())
    return counts[size]


def _left_undirected(chordal: nx.Graph, nodes: frozenset[str], clique: frozenset[str]) -> Iterator[set[str]]:
    """The groups within which no direction is forced when the clique comes first: a lexicographic search's ties."""
    groups, settled = [set(clique), set(nodes - clique)], set(clique)
    while groups := [group for group in groups if group]:
        if not groups[0] <= settled:
            settled |= groups[0]
            yield set(groups[0])
        neighbours = set(chordal[groups[0].pop()])
        groups = [part for group in groups for part in (group & neighbours, group - neighbours)]
