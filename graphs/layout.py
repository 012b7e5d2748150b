"""The form of a tree that likelihoods walk: two-way splits in flat arrays, in one canonical order.

One-child nodes are merged, polytomies become splits joined by zero-length branches, and children are sorted by
name. None of that changes a likelihood, and every way of writing the same tree gives the same arrays.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from phylocause.graphs.clade import Clade
from phylocause.graphs.errors import InputError
from phylocause.graphs.tree import Tree


class Branches(NamedTuple):
    """Nodes in depth-first order, each with the branch above it. Node v's first child is v + 1."""

    parent: np.ndarray
    sibling: np.ndarray
    second: np.ndarray  # the second child, or 0 at a tip
    tip: np.ndarray  # the number of the first tip at or below each node
    tip_nodes: np.ndarray
    splits: np.ndarray  # internal nodes, children before parents
    tour: np.ndarray  # 2v on entering node v and 2v + 1 on leaving it
    length: np.ndarray  # the tree has height 1; the root has a length only below a chain of one-child nodes
    depth: np.ndarray
    share: np.ndarray  # of the total length; zero at the root, where a change would reach all tips alike


@dataclass(frozen=True, eq=False)
class Layout:
    tree: Tree
    branches: Branches
    tips: tuple[str, ...]
    order: np.ndarray  # each tip's position in tree.tips
    size: np.ndarray  # tips at or below each node
    place: np.ndarray  # the node here for each node of the tree; -1 for a one-child node

    @property
    def n_nodes(self) -> int:
        return len(self.size)

    @property
    def height(self) -> float:
        return self.tree.height

    def clade(self, node: int) -> Clade:
        first = int(self.branches.tip[node])
        return Clade(self.tips, first, first + int(self.size[node]))

    def clades(self, nodes: np.ndarray) -> np.ndarray:
        """An array of objects, which pandas would otherwise unpack."""
        return np.fromiter(map(self.clade, nodes.tolist()), dtype=object, count=len(nodes))

    @cached_property
    def row(self) -> np.ndarray:
        """The branch under which each is reported. The two at the root are one, named for the smaller side."""
        row = np.arange(self.n_nodes)
        pair = [1, int(self.branches.second[0])]
        if not self.is_filler[pair].any():
            row[pair] = pair[int(np.argmin(self.size[pair]))]
        return row

    @cached_property
    def source(self) -> np.ndarray:
        """The tree's node for each node here (the oldest, of those that zero branches join), or -1 for a filler."""
        nodes, oldest = np.unique(self.place, return_index=True)
        source = np.full(self.n_nodes, -1)
        source[nodes[nodes >= 0]] = oldest[nodes >= 0]
        return source

    @cached_property
    def is_filler(self) -> np.ndarray:
        """Marks the splits that were added to resolve polytomies."""
        filler = (self.branches.second > 0) & (self.branches.length == 0)
        filler[0] = False
        return filler

    @cached_property
    def host(self) -> np.ndarray:
        """Each node, or for a filler the polytomy that it is part of."""
        return _follow(np.where(self.is_filler, self.branches.parent, np.arange(self.n_nodes)))

    def coincident_tips(self, among: np.ndarray) -> list[list[int]]:
        """Groups of the marked tips that are at distance zero from one another."""
        branches = self.branches
        tips = np.flatnonzero(among & (branches.length[branches.tip_nodes] == 0))
        groups: dict[int, list[int]] = {}
        for tip, host in zip(tips.tolist(), self.host[branches.parent[branches.tip_nodes[tips]]].tolist(), strict=True):
            groups.setdefault(host, []).append(tip)
        return [group for group in groups.values() if len(group) > 1]

    @cached_property
    def ancestors(self) -> tuple[list[str], np.ndarray, dict[str, np.ndarray]]:
        """The tree's own splits in its order: names from n1 (the root), nodes here, and columns that place them."""
        tree = self.tree
        (first, stop), tips = tree.tip_ranges, tuple(tree.tips)
        splits = np.flatnonzero((self.place >= 0) & (stop - first > 1))
        clades = (
            Clade(tips, start, end) for start, end in zip(first[splits].tolist(), stop[splits].tolist(), strict=True)
        )
        columns = {"age": tree.height - tree.depth[splits], "clade": np.fromiter(clades, object, len(splits))}
        return [f"n{number + 1}" for number in range(len(splits))], self.place[splits], columns


def lay_out(tree: Tree) -> Layout:
    tree.require_lengths()
    if tree.n_tips < 2 or tree.height <= 0:
        raise InputError("The tree needs at least two tips, and branches longer than zero.")
    tips = tree.tips
    n_children = np.bincount(tree.parent[1:], minlength=len(tree.parent))
    top, children, lengths, merged_into = _merge(tree, n_children)

    parent: list[int] = []
    second: list[int] = []
    source: list[int] = []
    pending = [([top], 0)]
    while pending:
        group, above = pending.pop()
        node = len(parent)
        parent.append(above)
        second.append(0)
        if node > above + 1:
            second[above] = node
        source.append(group[0] if len(group) == 1 else -1)
        below = children[group[0]] if len(group) == 1 else group
        if below:
            half = len(below) // 2
            pending += [(below[half:], node), (below[:half], node)]

    origin = np.array(source)
    place = np.full(len(tree.parent), -1)
    place[origin[origin >= 0]] = np.flatnonzero(origin >= 0)
    place = np.where(n_children == 1, -1, place[merged_into])
    length = np.where(origin >= 0, np.array(lengths)[origin], 0.0) / tree.height
    branches, size = _index(parent, np.array(second), length)
    order = np.searchsorted(tree.tip_nodes, origin[branches.tip_nodes])
    return Layout(tree, branches, tuple(tips[i] for i in order.tolist()), order, size, place)


def _merge(tree: Tree, n_children: np.ndarray) -> tuple[int, list[list[int]], list[float], np.ndarray]:
    """Remove one-child nodes and zero-length internal branches, and sort each node's children by first name."""
    parent, length, count = tree.parent.tolist(), tree.length.tolist(), n_children.tolist()
    merged_into = list(range(len(parent)))
    kept = []
    for node in range(len(parent)):
        above = parent[node]
        if above >= 0 and count[above] == 1:
            length[node] += length[above]
            above = parent[above]
        parent[node] = merged_into[above] if above >= 0 else -1
        if count[node] > 1 and length[node] == 0 and above >= 0:
            merged_into[node] = parent[node]
        elif count[node] != 1:
            kept.append(node)

    first_name = list(tree.labels)
    children: list[list[int]] = [[] for _ in parent]
    for node in reversed(kept):
        if children[node]:
            children[node].sort(key=first_name.__getitem__)
            first_name[node] = first_name[children[node][0]]
        if parent[node] >= 0:
            children[parent[node]].append(node)
    return kept[0], children, length, np.array(merged_into)


def _index(parent: list[int], second: np.ndarray, length: np.ndarray) -> tuple[Branches, np.ndarray]:
    n_nodes = len(parent)
    nodes = np.arange(n_nodes)
    is_tip = second == 0
    depth, level = length.tolist(), [0] * n_nodes
    for node in range(1, n_nodes):
        depth[node] += depth[parent[node]]
        level[node] = level[parent[node]] + 1
    span = _follow(np.where(is_tip, nodes, second)) - nodes + 1

    splits = nodes[~is_tip][::-1]
    sibling = np.zeros(n_nodes)
    sibling[splits + 1], sibling[second[splits]] = second[splits], splits + 1
    entered = 2 * nodes - np.array(level)
    tour = np.empty(2 * n_nodes)
    tour[entered], tour[entered + 2 * span - 1] = 2 * nodes, 2 * nodes + 1
    share = np.where(nodes > 0, length, 0.0)
    # Unsigned indices spare compiled loops the test for negative ones.
    indices = (parent, sibling, second, np.cumsum(is_tip) - is_tip, nodes[is_tip], splits, tour)
    arrays = [np.array(index, dtype=np.uint32) for index in indices]
    return Branches(*arrays, length, np.array(depth), share / (share.sum() or 1.0)), (span + 1) // 2  # type: ignore[call-arg]


def _follow(pointer: np.ndarray) -> np.ndarray:
    """Follow every chain of pointers to its end, by doubling."""
    while not np.array_equal(further := pointer[pointer], pointer):
        pointer = further
    return pointer
