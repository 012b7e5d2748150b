"""A phylogeny as flat arrays in depth-first preorder."""

from __future__ import annotations

import gzip
import os
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from phylocause.graphs import newick, nexus, tree_edits
from phylocause.graphs.errors import InputError, listing, suggestion
from phylocause.graphs.files import replacing
from phylocause.graphs.newick import Nodes, Painting

if TYPE_CHECKING:
    import networkx as nx
    import pandas as pd

MAX_COVARIANCE_TIPS = 10_000
# Tip depths within this share of the height count as equal: files round lengths to as few as four digits.
ULTRAMETRIC_TOLERANCE = 1e-3
# A negative length within this share of the longest branch is a zero that arithmetic disturbed.
_ROUNDOFF = 1e-9
_SMALL_BLOCK = 50


def plain_name(name: str) -> str:
    """The form in which names are compared: underscores are spaces, and padding does not count."""
    if not name.isascii():
        name = unicodedata.normalize("NFKC", name).replace("\u200b", "").replace("\ufeff", "").replace("\u2019", "'")
    return " ".join(name.replace("_", " ").split())


class Tree:
    """An immutable phylogeny. Node 0 is the root, and each node is followed by all its descendants.

    Attributes:
        parent: Each node's parent; -1 at the root.
        length: The branch above each node; 0 at the root and NaN where none was given.
        labels: Each node's label as written, or "".
        tip_nodes: The nodes that are tips.
        root_edge: A length written on the root. It is part of no depth, total or covariance.
        segments: For a SIMMAP tree, each branch's (state, length) pieces from its root end; otherwise None.
        flag: "R" or "U" where the tree was declared rooted or unrooted; otherwise "".

    Example:
        >>> import phylocause as pc
        >>> tree = pc.Tree.from_newick("((ape:1,monkey:1):2,lemur:3);")
        >>> tree.tips, tree.height, tree.total_length
        (['ape', 'monkey', 'lemur'], 3.0, 7.0)
        >>> tree.prune(["ape", "lemur"]).to_newick()
        '(ape:3.0,lemur:3.0);'
    """

    parent: np.ndarray
    length: np.ndarray
    labels: tuple[str, ...]
    tip_nodes: np.ndarray
    root_edge: float
    segments: tuple[Painting, ...] | None
    flag: str

    def __init__(
        self,
        parent: ArrayLike,
        length: ArrayLike,
        labels: Iterable[str],
        *,
        rooted: bool | None = None,
        segments: Sequence[Painting] | None = None,
    ) -> None:
        """Nodes in another order are sorted into preorder. The root's length becomes `root_edge`."""
        nodes = Nodes(np.array(parent, np.int64), np.array(length, np.float64), list(map(str, labels)), segments)
        n = len(nodes.labels)
        if n < 2 or not nodes.parent.shape == nodes.length.shape == (n,) or (segments and len(segments) != n):
            raise InputError("A tree needs at least two nodes, with one parent, one length and one label for each.")
        if (
            not -1 <= nodes.parent.min() <= nodes.parent.max() < n
            or len((nodes := tree_edits.in_preorder(nodes))[0]) < n
        ):
            raise InputError("The parents do not form a tree: one node must have parent -1, and all descend from it.")
        self._fill(nodes, rooted)

    @classmethod
    def _from_nodes(cls, nodes: Nodes, rooted: bool | None = None) -> Tree:
        tree = cls.__new__(cls)
        tree._fill(nodes, rooted)
        return tree

    def _fill(self, nodes: Nodes, rooted: bool | None) -> None:
        length = nodes.length.copy()
        root_edge, length[0] = float(np.nan_to_num(length[0])), 0.0
        is_tip = np.append(nodes.parent[1:] != np.arange(len(length) - 1), True)
        self.__dict__.update(
            parent=_frozen(nodes.parent),
            length=length,
            labels=tuple(nodes.labels),
            tip_nodes=_frozen(np.flatnonzero(is_tip)),
            root_edge=root_edge,
            segments=None if nodes.segments is None else tuple(nodes.segments),
            flag=nodes.flag,
        )
        if rooted is not None:
            self.__dict__["rooted"] = rooted
        self._check_tips()
        self._check_lengths()
        _frozen(length)

    def _check_tips(self) -> None:
        distinct = set(self._tips)
        if "" in distinct:
            place = self._tips.index("")
            where = f", the first of them after '{self._tips[place - 1]}'" if place else ""
            raise InputError(f"The tree has tips with no name{where}. Name every tip, and look for a stray comma.")
        if len(distinct) < self.n_tips:
            repeated = [tip for tip, count in Counter(self._tips).items() if count > 1]
            raise InputError(f"More than one tip is named {listing(repeated)}. Give each tip a name of its own.")

    def _check_lengths(self) -> None:
        if np.isinf(self.length).any():
            node = int(np.argmax(np.isinf(self.length)))
            raise InputError(f"The branch leading to {listing(self.tips_below(node))} is infinite. Correct its length.")
        if (self.length < 0).any():
            node = int(np.nanargmin(self.length))
            if self.length[node] < -_ROUNDOFF * np.nanmax(self.length):
                raise InputError(
                    f"The branch leading to {listing(self.tips_below(node))} has a negative length, "
                    f"{self.length[node]:g}. Correct it, or summarise the trees again with common-ancestor heights."
                )
            self.length[self.length < 0] = 0.0

    @classmethod
    def all_from_text(cls, text: str) -> list[Tree]:
        """Every tree in Newick, NEXUS or SIMMAP text."""
        trees: list[Tree] = []
        try:
            for nodes in nexus.parse_all(text):
                trees.append(cls._from_nodes(nodes))
        except InputError as error:
            raise InputError(f"In tree {len(trees) + 1}: {error}" if trees else str(error)) from None
        if not trees:
            raise InputError(
                "It holds no tree. A Newick tree looks like ((A:1,B:1):1,C:2); and NEXUS has a TREES block."
            )
        return trees

    @classmethod
    def from_newick(cls, text: str) -> Tree:
        """The one tree in `text`."""
        try:
            trees = cls.all_from_text(text)
        except InputError as error:
            raise InputError(f"Cannot read the Newick text. {error}") from None
        if len(trees) > 1:
            raise InputError(f"The text holds {len(trees)} trees. Use read_trees for a file of several, or pass one.")
        return trees[0]

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("A Tree cannot be changed; its methods return new trees.")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tree) and self.to_dict() == other.to_dict()

    def __hash__(self) -> int:
        return hash(self.labels)

    def __repr__(self) -> str:
        extent = f"height {self.height:.6g}" if self.has_lengths else "branch lengths missing"
        return f"<Tree: {self.n_tips:,} tips, {extent}, {'rooted' if self.rooted else 'unrooted'}>"

    @cached_property
    def _tips(self) -> list[str]:
        labels = self.labels
        return [labels[node] for node in self.tip_nodes.tolist()]

    @property
    def tips(self) -> list[str]:
        """The tips' labels as written, in preorder. Each call makes a new list."""
        return list(self._tips)

    @property
    def n_tips(self) -> int:
        return len(self.tip_nodes)

    @property
    def n_nodes(self) -> int:
        return len(self.parent)

    @property
    def has_lengths(self) -> bool:
        return not np.isnan(self.length).any()

    @cached_property
    def depth(self) -> np.ndarray:
        """Each node's distance from the root."""
        depth = self.length.tolist()
        for node, parent in enumerate(self.parent.tolist()[1:], 1):
            depth[node] += depth[parent]
        return _frozen(np.array(depth))

    @cached_property
    def height(self) -> float:
        return float(self.depth.max())

    @property
    def total_length(self) -> float:
        return float(self.length.sum())

    @property
    def is_ultrametric(self) -> bool:
        """Whether all tips are equally far from the root, to within a thousandth of the height."""
        return bool(np.ptp(self.depth[self.tip_nodes]) <= ULTRAMETRIC_TOLERANCE * self.height)

    @cached_property
    def tip_ranges(self) -> tuple[np.ndarray, np.ndarray]:
        """By node, where the tips below it start and stop among `tips`."""
        last = list(range(self.n_nodes))
        for node, parent in zip(range(self.n_nodes - 1, 0, -1), self.parent[:0:-1].tolist(), strict=True):
            if last[parent] == parent:
                last[parent] = last[node]
        start = np.searchsorted(self.tip_nodes, np.arange(self.n_nodes))
        return _frozen(start), _frozen(start[last] + 1)

    def tips_below(self, node: int) -> list[str]:
        start, stop = self.tip_ranges
        return self._tips[start[node] : stop[node]]

    @cached_property
    def _first_split(self) -> int:
        """The root, or the end of a chain of one-child nodes that starts there."""
        return int(np.argmax(np.bincount(self.parent[1:], minlength=self.n_nodes) != 1))

    @property
    def root_degree(self) -> int:
        """How many lineages part at the first split."""
        return int((self.parent == self._first_split).sum())

    @cached_property
    def rooted(self) -> bool:
        """Whether the root means anything.

        Programs save an unrooted tree with the flag [&U], or with three uneven lineages at its base. Some also put
        [&U] on any tree, so it is overruled where a two-way root is equally far from all tips: that is no accident.
        """
        if self.flag == "U":
            return self.root_degree == 2 and self.is_ultrametric
        return self.flag == "R" or self.root_degree != 3 or self.is_ultrametric

    def tip_positions(self, names: str | Iterable[str]) -> np.ndarray:
        """Where the names are in `tips`. Spaces and underscores count as the same."""
        wanted = [names] if isinstance(names, str) else list(map(str, names))
        position = {tip: k for k, tip in enumerate(self._tips)}
        if inexact := [name for name in wanted if name not in position]:
            plain = {plain_name(tip): k for tip, k in position.items()}
            if unknown := [name for name in inexact if plain_name(name) not in plain]:
                raise InputError(f"The tree has no tip named {listing(unknown)}.{suggestion(unknown[0], self._tips)}")
            position.update({name: plain[plain_name(name)] for name in inexact})
        if not wanted:
            raise InputError("No tips were named. Name at least one.")
        return np.array([position[name] for name in wanted], np.int64)

    def common_ancestor(self, tips: str | Iterable[str]) -> int:
        """The most recent node from which all these tips descend."""
        return self._ancestor_of(self.tip_positions(tips))

    def _ancestor_of(self, positions: np.ndarray) -> int:
        start, stop = self.tip_ranges
        return int(np.flatnonzero((start <= positions.min()) & (stop > positions.max()))[-1])

    def _count_below(self, positions: np.ndarray) -> np.ndarray:
        start, stop = self.tip_ranges
        positions = np.unique(positions)
        return np.searchsorted(positions, stop) - np.searchsorted(positions, start)

    def prune(self, keep: Iterable[str]) -> Tree:
        """The tree of these tips alone. The root moves to their common ancestor, and one-child nodes go."""
        positions = self.tip_positions(keep)
        count = self._count_below(positions)
        if count[0] == self.n_tips:
            return self
        root = self._ancestor_of(positions) if count[0] > 1 else 0
        return Tree._from_nodes(tree_edits.pruned(self._nodes(), count > 0, root), self.rooted)

    def clade(self, which: str | Iterable[str]) -> Tree:
        """All that descends from the node with this label, or from the common ancestor of these tips."""
        if not isinstance(which, str):
            return self.prune(self.tips_below(self.common_ancestor(which)))
        wanted = plain_name(which)
        found = [node for node, label in enumerate(self.labels) if label and plain_name(label) == wanted]
        if len(found) != 1:
            raise InputError(
                f"The tree has {len(found) or 'no'} nodes labelled '{which}'."
                f"{'' if found else suggestion(which, filter(None, self.labels))} "
                "A clade can also be given as a list of two or more tips that span it."
            )
        return self.prune(self.tips_below(found[0]))

    def rename(self, mapping: Mapping[str, str]) -> Tree:
        """The same tree with some tips renamed, from old name to new."""
        labels = list(self.labels)
        if mapping:
            for node, name in zip(self.tip_nodes[self.tip_positions(mapping)], mapping.values(), strict=True):
                labels[node] = str(name)
        return Tree._from_nodes(self._nodes()._replace(labels=labels), self.rooted)

    def accept_root(self) -> Tree:
        """The same tree, declared rooted where it is written."""
        return Tree._from_nodes(self._nodes(), rooted=True)

    def root_on(self, outgroup: str | Iterable[str]) -> Tree:
        """The tree rooted halfway along the branch that parts the outgroup from the other tips."""
        positions = self.tip_positions(outgroup)
        start, stop = self.tip_ranges
        inside, size = self._count_below(positions), stop - start
        if inside[0] == self.n_tips:
            raise InputError("The outgroup holds every tip. Name only those outside the group under study.")
        # As written, the outgroup is either all that is below a branch, or all that is not.
        parting = ((inside == inside[0]) & (size == inside[0])) | ((inside == 0) & (size == self.n_tips - inside[0]))
        if not parting.any():
            names = listing(self._tips[position] for position in positions)
            raise InputError(f"No branch parts {names} from the other tips. Name a whole clade, or a single tip.")
        node = int(np.argmax(parting))
        if self.parent[node] == self._first_split and self.root_degree == 2:
            return self.accept_root()
        return self._rerooted(node, self.length[node] / 2)

    def root_at_midpoint(self) -> Tree:
        """The tree rooted halfway between its two most distant tips."""
        if not self.has_lengths:
            raise InputError("Midpoint rooting needs every branch length. Use a tree that has them all.")
        # The deepest tip is one end of a longest path, and the midpoint lies between it and the root.
        start, stop = self.tip_ranges
        tip_depth = self.depth[self.tip_nodes]
        deepest = np.argmax(tip_depth)
        on_path = (start <= deepest) & (stop > deepest)
        shared = np.where(on_path, self.depth, 0.0).tolist()
        for node, parent in enumerate(self.parent.tolist()[1:], 1):
            shared[node] = max(shared[node], shared[parent])
        farthest = (tip_depth - 2 * np.array(shared)[self.tip_nodes]).max() + self.height
        middle = self.height - farthest / 2
        if self.n_tips < 2 or middle - self.depth[self._first_split] <= _ROUNDOFF * self.height:
            return self.accept_root()
        node = int(np.argmax(on_path & (self.depth >= middle)))
        return self._rerooted(node, min(self.depth[node] - middle, self.length[node]))

    def _rerooted(self, below: int, distance: float) -> Tree:
        if self.segments:
            raise InputError("A painted tree cannot be rerooted, as its history starts at the root. Keep its root.")
        # One-child nodes above the first split would be left dangling as tips.
        top = self._first_split
        nodes = Nodes(np.append(-1, self.parent[top + 1 :] - top), self.length[top:], self.labels[top:])
        return Tree._from_nodes(tree_edits.rerooted(nodes, below - top, distance), rooted=True)

    def covariance(self) -> pd.DataFrame:
        """The path length that each pair of tips shares, from the root to their common ancestor."""
        import pandas as pd

        if self.n_tips > MAX_COVARIANCE_TIPS:
            raise InputError(
                f"A covariance matrix is built for at most {MAX_COVARIANCE_TIPS:,} tips, and this tree has "
                f"{self.n_tips:,}. Prune it first; fitting a model needs no such matrix."
            )
        self.require_lengths()
        # Two tips part at the oldest of the splits between the neighbours from one to the other.
        splits = self.depth[self.parent[self.tip_nodes[:-1] + 1]]
        shared, names = np.empty((self.n_tips, self.n_tips)), pd.Index(self._tips)
        _fill_least(shared, splits)
        np.fill_diagonal(shared, self.depth[self.tip_nodes])
        return pd.DataFrame(shared, index=names, columns=names.copy(), copy=False)

    def require_lengths(self) -> None:
        """Refuse a tree in which any branch has no length."""
        missing = np.flatnonzero(np.isnan(self.length))
        if len(missing) == self.n_nodes - 1:
            raise InputError("The tree has no branch lengths. Use a dated tree, or one with estimated branch lengths.")
        if len(missing):
            others = f", and on {len(missing) - 1} other branches" if len(missing) > 1 else ""
            raise InputError(
                f"The branch length is missing on the branch leading to {listing(self.tips_below(missing[0]))}"
                f"{others}. Give every branch a length; none is filled in."
            )

    def to_networkx(self) -> nx.DiGraph:
        """Arrows from parent to child, each with a `length`. Tips are their labels, and other nodes their numbers."""
        import networkx as nx

        keys: list[int | str] = list(range(self.n_nodes))
        for node in self.tip_nodes:
            keys[node] = self.labels[node]
        graph = nx.DiGraph()
        graph.add_nodes_from((key, {"label": label}) for key, label in zip(keys, self.labels, strict=True))
        branches = zip(self.parent[1:].tolist(), keys[1:], self.length[1:].tolist(), strict=True)
        graph.add_edges_from((parent, key, {"length": length}) for parent, key, length in branches)
        return graph

    def _nodes(self) -> Nodes:
        return Nodes(self.parent, np.append(self.root_edge or np.nan, self.length[1:]), self.labels, self.segments)

    def to_newick(self) -> str:
        """Newick text with exact lengths. It has a rooting flag only where the shape alone would mislead."""
        looks_rooted = self.root_degree != 3 or self.is_ultrametric
        flag = "" if looks_rooted == self.rooted else "R" if self.rooted else "U"
        return newick.write(self._nodes()._replace(flag=flag))

    def write(self, path: str | os.PathLike[str]) -> None:
        """Save the tree as Newick, gzipped if the name ends in .gz."""
        content = (self.to_newick() + "\n").encode()
        with replacing(path) as scratch:
            scratch.write_bytes(gzip.compress(content) if Path(path).suffix == ".gz" else content)

    def to_dict(self) -> dict[str, Any]:
        """The whole tree as values that JSON can hold."""
        nodes = self._nodes()
        return {
            "parent": nodes.parent.tolist(),
            "length": np.where(np.isnan(nodes.length), np.array(None), nodes.length).tolist(),
            "labels": list(nodes.labels),
            "segments": nodes.segments,
            "rooted": self.rooted,
        }

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Tree:
        """The inverse of `to_dict`."""
        segments = saved["segments"] and [tuple(map(tuple, painting)) for painting in saved["segments"]]
        return cls(saved["parent"], saved["length"], saved["labels"], rooted=saved["rooted"], segments=segments)


def _fill_least(matrix: np.ndarray, steps: np.ndarray) -> None:
    """Set each entry off the diagonal to the least of the steps between its row and its column, by halves."""
    half = len(matrix) // 2
    if len(matrix) <= _SMALL_BLOCK:
        above = np.minimum.accumulate(np.where(np.tri(len(matrix), dtype=bool), np.inf, np.append(0.0, steps)), axis=1)
        np.minimum(above, above.T, out=matrix)
        return
    before, after = np.minimum.accumulate(steps[half - 1 :: -1])[::-1], np.minimum.accumulate(steps[half - 1 :])
    np.minimum.outer(before, after, out=matrix[:half, half:])
    np.minimum.outer(after, before, out=matrix[half:, :half])
    _fill_least(matrix[:half, :half], steps[: half - 1])
    _fill_least(matrix[half:, half:], steps[half:])


def _frozen(array: np.ndarray) -> np.ndarray:
    array.flags.writeable = False
    return array
