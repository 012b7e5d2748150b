"""What to adjust for, and whether anything at all identifies an effect."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import networkx as nx

from phylocause.graphs.causal.nodes import find_pair, hidden_nodes
from phylocause.graphs.causal.separators import BitGraph, at_most, by_size
from phylocause.graphs.dags import explicit_dag
from phylocause.graphs.errors import InputError

MOST_SETS = 5_000


def adjustment_sets(
    dag: str | nx.DiGraph, exposure: str, outcome: str, *, effect: str = "total", limit: int = MOST_SETS
) -> list[frozenset[str]]:
    """Every minimal set of measured traits to adjust for, smallest first, for the "total" or "direct" effect.

    `[frozenset()]` means that none is needed, and `[]` that none works. More than `limit` sets are refused.

    Example:
        >>> import phylocause as pc
        >>> pc.graphs.adjustment_sets("diet -> size -> range; diet -> range", "size", "range")
        [frozenset({'diet'})]
    """
    sets = find_effect(dag, exposure, outcome, effect).adjustment_sets()
    return by_size(at_most(limit, sets, "adjustment sets", "Ask for advice, which picks one"))


@dataclass(frozen=True, eq=False)
class Effect:
    graph: nx.DiGraph
    exposure: str
    outcome: str
    kind: str

    @cached_property
    def carriers(self) -> set[str]:
        """The nodes after the exposure on the paths that make up the effect."""
        if self.kind == "direct":
            return {self.outcome} & self.graph[self.exposure].keys()
        return nx.descendants(self.graph, self.exposure) & _with_ancestors(self.graph, {self.outcome})

    @cached_property
    def barred(self) -> set[str]:
        """Adjusting for one of these would block or distort the effect itself."""
        sources = self.carriers if self.kind == "total" else {self.outcome}
        return _with_ancestors(self.graph.reverse(copy=False), sources)

    @cached_property
    def without_effect(self) -> nx.DiGraph:
        """The graph less the effect's first arrows, so that any association left in it is bias."""
        graph = self.graph.copy()
        graph.remove_edges_from((self.exposure, node) for node in self.carriers)
        return graph

    @cached_property
    def candidates(self) -> set[str]:
        """All that a minimal set could hold, were it measured. Together they work, if any set does."""
        ends = {self.exposure, self.outcome}
        return _with_ancestors(self.without_effect, ends) - self.barred - ends

    def adjustment_sets(self) -> Iterator[frozenset[str]]:
        """Those nearest the outcome, which leave it the least residual variance, come first."""
        barred = self.barred | hidden_nodes(self.graph)
        return BitGraph(self.without_effect).separators(self.outcome, self.exposure, barred)

    def is_identified(self) -> bool:
        """By any formula in the measured traits, such as the front door's: Tian and Pearl's test, which is complete.

        A direct effect is that of setting the exposure while the outcome's other affected causes are held fixed.
        """
        if not self.carriers:
            return True
        graph, hidden, held = self.graph, hidden_nodes(self.graph), {self.exposure}
        measured = graph.nodes.keys() - hidden
        if self.kind == "direct":
            unseen = _with_ancestors(graph.subgraph(hidden | {self.outcome}), {self.outcome})
            causes = {cause for node in unseen for cause in self.without_effect.pred[node]} - hidden
            if self.exposure in causes:
                return False
            held |= causes & nx.descendants(graph, self.exposure)

        def causes_within(nodes: set[str], among: set[str]) -> set[str]:
            return _with_ancestors(graph.subgraph(among | hidden), nodes) - hidden

        for target in _districts(graph, causes_within({self.outcome}, measured - held), hidden):
            among = measured
            while among != target:
                [district] = [nodes for nodes in _districts(graph, among, hidden) if target <= nodes]
                if (smaller := causes_within(target, district)) == among:
                    return False
                among = smaller
        return True


def find_effect(dag: str | nx.DiGraph, exposure: str, outcome: str, kind: str) -> Effect:
    if kind not in ("total", "direct"):
        raise InputError(f"There is no effect '{kind}'. Choose 'total' or 'direct'.")
    graph = explicit_dag(dag)
    return Effect(graph, *find_pair(graph, (exposure, outcome), measured=True), kind)


def _with_ancestors(graph: nx.DiGraph, nodes: set[str]) -> set[str]:
    return {node for layer in nx.bfs_layers(graph.reverse(copy=False), list(nodes)) for node in layer}


def _districts(graph: nx.DiGraph, nodes: set[str], hidden: set[str]) -> list[set[str]]:
    """The nodes, grouped by chains of hidden common causes."""
    links = nx.DiGraph(list(graph.out_edges(hidden)))
    links.add_nodes_from(nodes)
    return [part - hidden for part in nx.weakly_connected_components(links.subgraph(_with_ancestors(links, nodes)))]
