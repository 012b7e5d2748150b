"""Minimal d-separating sets. A set of nodes is the bits of an integer, which is many times faster than networkx."""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator

import networkx as nx

from phylocause.graphs.dags import causal_order
from phylocause.graphs.errors import InputError


class TooManyAnswers(InputError):
    """A list would pass its limit."""


def at_most[T](limit: int, answers: Iterable[T], what: str, fix: str) -> list[T]:
    if not isinstance(limit, int) or limit < 1:
        raise InputError(f"`limit` cannot be {limit!r}. Give a whole number of at least 1.")
    found = list(itertools.islice(answers, limit + 1))
    if len(found) > limit:
        raise TooManyAnswers(f"The graph has more than {limit:,} {what}. {fix}, or raise the limit.")
    return found


def members(mask: int) -> Iterator[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


def union(masks: list[int], among: int) -> int:
    total = 0
    while among:  # `members`, unrolled, as most of the time is spent here
        lowest = among & -among
        total |= masks[lowest.bit_length() - 1]
        among ^= lowest
    return total


class BitGraph:
    """Nodes are numbered in causal order, and each counts among its own ancestors."""

    def __init__(self, graph: nx.DiGraph) -> None:
        self.nodes = causal_order(graph)
        self.number = {node: number for number, node in enumerate(self.nodes)}
        self.parents = [self.mask(graph.pred[node]) for node in self.nodes]
        self.children = [self.mask(graph.succ[node]) for node in self.nodes]
        self.ancestors: list[int] = []
        for number, parents in enumerate(self.parents):
            self.ancestors.append(1 << number | union(self.ancestors, parents))
        self._families = [1 << number | parents for number, parents in enumerate(self.parents)]

    def mask(self, nodes: Iterable[str]) -> int:
        return sum({1 << self.number[node] for node in nodes})

    def names(self, mask: int) -> frozenset[str]:
        return frozenset([self.nodes[number] for number in members(mask)])

    def separates(self, x: str, y: str, given: Iterable[str]) -> bool:
        ends, blocked = self.mask([x, y]), self.mask(given)
        inside = union(self.ancestors, ends | blocked)
        reached, _ = _component(self._moral(inside), self.number[x], inside & ~blocked)
        return reached & ends != ends

    def separators(self, x: str, y: str, barred: Iterable[str]) -> Iterator[frozenset[str]]:
        """Every minimal set without barred nodes that d-separates x from y, starting from the one nearest x.

        These are the minimal separators of the moral graph of the pair's ancestors. Each is the border of y's side,
        and gives further ones as each of its members joins x's side, so the delay between sets is polynomial.
        """
        start, end, ends = self.number[x], self.number[y], self.mask([x, y])
        inside = union(self.ancestors, ends)
        neighbours = self._moral(inside)
        # A node that cannot block a path is bypassed, by joining its neighbours.
        for node in members(self.mask(barred) & inside & ~ends):
            inside ^= 1 << node
            for other in members(neighbours[node] & inside):
                neighbours[other] = (neighbours[other] | neighbours[node]) & inside
        if neighbours[start] >> end & 1:
            return
        waiting = deque([_component(neighbours, end, inside & ~neighbours[start])])
        seen = {waiting[0][1]}
        while waiting:
            side, border = waiting.popleft()
            yield self.names(border)
            for node in members(border & ~neighbours[end]):
                smaller = _component(neighbours, end, side & ~neighbours[node])
                if smaller[1] not in seen:
                    seen.add(smaller[1])
                    waiting.append(smaller)

    def _moral(self, inside: int) -> list[int]:
        """Each node's neighbours, itself included, once all that share a child are joined."""
        neighbours = [0] * len(self.nodes)
        for node in members(inside):
            neighbours[node] = union(self._families, 1 << node | self.children[node] & inside)
        return neighbours


def _component(neighbours: list[int], start: int, allowed: int) -> tuple[int, int]:
    """The nodes that can be reached through those allowed, and their border."""
    reached, front, touched = 0, 1 << start, 0
    while front:
        reached |= front
        touched |= union(neighbours, front)
        front = touched & allowed & ~reached
    return reached, touched & ~reached


def by_size(sets: Iterable[frozenset[str]]) -> list[frozenset[str]]:
    return sorted(sets, key=lambda names: (len(names), sorted(names)))
