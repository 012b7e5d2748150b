"""The paths that carry an association between two nodes."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import networkx as nx

from phylocause.graphs.causal.nodes import Names, find_nodes, find_pair, require_apart
from phylocause.graphs.causal.separators import BitGraph, at_most, members, union
from phylocause.graphs.dags import explicit_dag

MOST_PATHS = 1_000
_ROLES = {("<-", "->"): "confounder", ("->", "->"): "mediator", ("<-", "<-"): "mediator", ("->", "<-"): "collider"}


@dataclass(frozen=True, repr=False)
class OpenPath:
    """`arrows` has "->" or "<-" for each step between `nodes`."""

    nodes: tuple[str, ...]
    arrows: tuple[str, ...]

    @property
    def is_causal(self) -> bool:
        return "<-" not in self.arrows

    @property
    def roles(self) -> dict[str, str]:
        """What each inner node is on this path. It may be something else on another."""
        return {
            node: _ROLES[pair] for node, pair in zip(self.nodes[1:-1], itertools.pairwise(self.arrows), strict=True)
        }

    @property
    def text(self) -> str:
        return self.nodes[0] + "".join(map(" {} {}".format, self.arrows, self.nodes[1:]))

    def __repr__(self) -> str:
        roles = ", ".join(f"{node}: {role}" for node, role in self.roles.items())
        return f"{self.text} ({roles})" if roles else self.text


def open_paths(dag: str | nx.DiGraph, x: str, y: str, given: Names = (), *, limit: int = MOST_PATHS) -> list[OpenPath]:
    """Every path from x to y that is open once `given` is known: causal paths first, then by length.

    More than `limit` paths are refused.
    """
    graph = explicit_dag(dag)
    ends, known = find_pair(graph, (x, y)), find_nodes(graph, given)
    require_apart(ends, known)
    what = f"open paths between '{x}' and '{y}'"
    paths = at_most(limit, walk_open_paths(graph, *ends, known), what, "Take more nodes as given")
    return sorted(paths, key=lambda path: (not path.is_causal, len(path.nodes), path.nodes))


def walk_open_paths(graph: nx.DiGraph, x: str, y: str, given: Iterable[str]) -> Iterator[OpenPath]:
    """Depth first, by steps from which y can still be reached, so that the delay between paths is polynomial."""
    bits = BitGraph(graph)
    known = bits.mask(given)
    opened = union(bits.ancestors, known)
    stack = [([bits.number[x]], bits.mask([x]))]
    while stack:
        path, used = stack.pop()
        node = path[-1]
        if bits.nodes[node] == y:
            nodes = tuple(bits.nodes[number] for number in path)
            yield OpenPath(nodes, tuple("->" if graph.has_edge(*step) else "<-" for step in itertools.pairwise(nodes)))
            continue
        came_down = len(path) > 1 and bits.parents[node] >> path[-2] & 1
        going_down, going_up = _reaching(bits, bits.mask([y]), ~used, known, opened)
        steps = 0 if known >> node & 1 else bits.children[node] & going_down
        if (opened if came_down else ~known) >> node & 1:
            steps |= bits.parents[node] & going_up
        stack += [([*path, step], used | 1 << step) for step in members(steps)]


def _reaching(bits: BitGraph, end: int, free: int, known: int, opened: int) -> tuple[int, int]:
    """The free nodes with an open way on to the end: when entered from a cause, and when entered from an effect."""
    down = up = new_down = new_up = end
    while new_down or new_up:
        by_child, by_parent = union(bits.parents, new_down), union(bits.children, new_up)
        new_down = (by_child & ~known | by_parent & opened) & free & ~down
        new_up = (by_child | by_parent) & ~known & free & ~up
        down, up = down | new_down, up | new_up
    return down, up
