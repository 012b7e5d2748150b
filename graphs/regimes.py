"""A tree whose branches are painted with regimes, which may change part-way along a branch."""

import itertools
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Self

import numpy as np

from phylocause.graphs.errors import InputError, listing, suggestion
from phylocause.graphs.layout import Layout
from phylocause.graphs.newick import Painting
from phylocause.graphs.tree import Tree

type Tips = str | Iterable[str]


class RegimeMap:
    """An immutable painting of a tree, for a hypothesis or for shifts that were found.

    Args:
        tree: A tree with SIMMAP segments on every branch.
        root_regime: Needed only if the branches at the root start in different regimes.
    """

    def __init__(self, tree: Tree, root_regime: str | None = None) -> None:
        bare = [node for node in range(1, tree.n_nodes) if not (tree.segments and tree.segments[node])]
        if bare:
            raise InputError(
                f"The branch to {listing(tree.tips_below(bare[0]))} has no regime. Use a SIMMAP tree with every branch "
                "painted, or paint one with pc.paint_clades or pc.paint_column."
            )
        self.tree, self.segments = tree, tuple(tree.segments or ())
        if any(length < 0 for painting in self.segments for _, length in painting):
            raise InputError("A painted segment has a negative length. Correct the SIMMAP tree.")
        first = sorted({self.segments[node][0][0] for node in np.flatnonzero(tree.parent == 0)})
        if root_regime is None and len(first) > 1:
            raise InputError(
                f"The branches at the root start in different regimes, {listing(first)}, so the root's own is unknown. "
                "Give it as `root_regime` (--root-regime)."
            )
        self.root_regime = first[0] if root_regime is None else str(root_regime)
        self.find(self.root_regime)

    @classmethod
    def from_changes(cls, tree: Tree, root_regime: str, changes: Mapping[int, Sequence[tuple[float, str]]]) -> Self:
        """From each node whose branch has changes, to the share of that branch before each and its new regime."""
        tree.require_lengths()
        regimes = [root_regime]
        segments: list[Painting] = [()]
        for node, (parent, length) in enumerate(
            zip(tree.parent[1:].tolist(), tree.length[1:].tolist(), strict=True), 1
        ):
            regime, done, painting = regimes[parent], 0.0, []
            for share, new in changes.get(node, ()):
                # An empty first segment keeps the root's regime in a SIMMAP file.
                if new != regime and (share > 0 or parent == 0):
                    painting.append((regime, share * length - done))
                    done = share * length
                regime = new
            regimes.append(regime)
            segments.append((*painting, (regime, length - done)))
        return cls(Tree(tree.parent, tree.length, tree.labels, rooted=True, segments=segments), root_regime)

    @cached_property
    def time_in_regime(self) -> dict[str, float]:
        """The branch length that each regime covers, with the root's regime first and the rest sorted."""
        times: Counter[str] = Counter()
        for painting in self.segments[1:]:
            for regime, length in painting:
                times[regime] += length  # type: ignore[assignment]
        return {regime: float(times[regime]) for regime in sorted(times, key=lambda r: (r != self.root_regime, r))}

    @property
    def regimes(self) -> list[str]:
        return list(self.time_in_regime)

    @property
    def tip_regimes(self) -> dict[str, str]:
        return {self.tree.labels[node]: self.segments[node][-1][0] for node in self.tree.tip_nodes}

    @cached_property
    def origins(self) -> dict[str, int]:
        """How many times each regime arose. The root counts as one origin of its own."""
        counts = Counter([self.root_regime])
        for parent, painting in zip(self.tree.parent[1:].tolist(), self.segments[1:], strict=True):
            history = [
                self.segments[parent][-1][0] if parent else self.root_regime,
                *(regime for regime, _ in painting),
            ]
            counts.update(new for old, new in itertools.pairwise(history) if new != old)
        return {regime: counts[regime] for regime in self.regimes}

    def find(self, regime: object) -> int:
        regime = str(regime)
        if regime not in self.time_in_regime:
            raise InputError(
                f"No tip or branch has the regime '{regime}'.{suggestion(regime, self.regimes)} "
                f"The map has {listing(self.regimes, 12)}."
            )
        return self.regimes.index(regime)

    def prune(self, keep: Iterable[str]) -> "RegimeMap":
        """The map on those tips alone. The root moves to their common ancestor."""
        tips = list(keep)
        ancestor, pruned = self.tree.common_ancestor(tips), self.tree.prune(tips)
        root_regime = self.segments[ancestor][-1][0] if ancestor else self.root_regime
        return RegimeMap(_opening_with(pruned, root_regime), root_regime)

    def to_simmap(self) -> str:
        return _opening_with(self.tree, self.root_regime).to_newick()

    def write(self, path: str | os.PathLike[str]) -> None:
        _opening_with(self.tree, self.root_regime).write(path)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RegimeMap) and self.to_simmap() == other.to_simmap()

    def __hash__(self) -> int:
        return hash(self.to_simmap())

    def __repr__(self) -> str:
        parts = (f"{regime} ({count} origin{'s' * (count != 1)})" for regime, count in self.origins.items())
        return f"Regimes on {self.tree.n_tips:,} tips: {', '.join(parts)}; the root is in {self.root_regime}"


def paint_layout(layout: Layout, root_regime: str, changes: Iterable[tuple[int, float, str]]) -> RegimeMap:
    """From rows of (a node of the layout, the share of its branch before a change, the new regime), in order."""
    tree, by_node = layout.tree, dict[int, list[tuple[float, str]]]()
    for node, share, regime in changes:
        # The tree may write one branch as several, joined by one-child nodes.
        own, after = int(layout.source[node]), (1 - share) * layout.branches.length[node] * layout.height
        while after > tree.length[own] and tree.parent[own] > 0 and layout.place[tree.parent[own]] < 0:
            own, after = int(tree.parent[own]), after - tree.length[own]
        by_node.setdefault(own, []).append((float(max(1 - after / (tree.length[own] or 1.0), 0.0)), regime))
    return RegimeMap.from_changes(tree, root_regime, by_node)


def _opening_with(tree: Tree, root_regime: str) -> Tree:
    """Start each branch at the root in the root's regime, with an empty segment if need be."""
    segments = [
        ((root_regime, 0.0), *painting) if parent == 0 and painting[0][0] != root_regime else painting
        for parent, painting in zip(tree.parent.tolist(), tree.segments or (), strict=True)
    ]
    return Tree(tree.parent, tree.length, tree.labels, rooted=True, segments=segments)


def paint_clades(
    tree: Tree, clades: Mapping[str, Tips | Sequence[Tips]], *, background: str = "background", position: float = 0.0
) -> RegimeMap:
    """Paint clades, each from its stem, over a background. A clade inside another keeps its own regime.

    Args:
        clades: From each regime to tips that span its clade, or a node's label, or a list of such lists for a regime
            that arose several times.
        position: The share of each stem that lies before the change.
    """
    if not isinstance(tree, Tree) or not isinstance(clades, Mapping):
        raise InputError("Give a tree and a mapping, as in paint_clades(study.tree, {'regime': ['tip', 'other tip']}).")
    if not 0 <= position <= 1:
        raise InputError(f"`position` is a share of a branch, so it cannot be {position}. Give a number from 0 to 1.")
    changes: dict[int, list[tuple[float, str]]] = {}
    for regime, given in clades.items():
        entries = [given] if isinstance(given, str) else list(given)
        for tips in [entries] if all(isinstance(entry, str) for entry in entries) else entries:
            names = [tips] if isinstance(tips, str) else list(tips)
            if not names:
                raise InputError(f"No tip or branch has the regime '{regime}'. Name its tips, or remove it.")
            is_label = len(names) == 1 and tree.labels.count(names[0]) == 1
            node = tree.labels.index(names[0]) if is_label else tree.common_ancestor(names)  # type: ignore[arg-type]
            if not node or node in changes:
                problem = f"the same clade as '{changes[node][0][1]}'" if node else "the whole tree"
                raise InputError(f"The tips of '{regime}' span {problem}. List separate clades as separate lists.")
            changes[node] = [(position, str(regime))]
    return RegimeMap.from_changes(tree, str(background), changes)
