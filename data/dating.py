"""Putting fossils on a timescale. Ages run backwards from the present, in the table's or the tree's own units."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from phylocause.data.study import Study
from phylocause.graphs.errors import InputError, listing
from phylocause.graphs.tree import Tree, plain_name

type Seed = int | np.random.Generator | None

_MOST_NODES = 20_000_000


def date_tree(
    topology: Tree | Study,
    ranges: pd.DataFrame | None = None,
    *,
    first: str = "first_ma",
    last: str = "last_ma",
    count: int = 100,
    min_branch: float = 1.0,
    node_minima: Mapping[tuple[str, ...], float] | None = None,
    seed: Seed = None,
) -> list[Tree]:
    """A sample of dated trees, by the minimum branch length method (Laurin 2004). Any lengths given are ignored.

    Each tip's age is uniform within its stratigraphic range. Each split is then as young as it can be.

    Args:
        topology: A rooted tree, or a study that holds both it and the ranges.
        ranges: A row for each tip. A living species has 0 in both columns.
        first: The column of oldest ages.
        last: The column of youngest ages.
        count: The number of trees.
        min_branch: No branch is shorter.
        node_minima: From tips that span a clade to the least age of their common ancestor. Without these, a split
            among living species alone is only as old as `min_branch` makes it.
    """
    study = topology if isinstance(topology, Study) else Study(topology, ranges)
    tree, oldest, youngest = study.tree, study.numbers(first), study.numbers(last)
    if not (min_branch > 0 and isinstance(count, int) and 0 < count * tree.n_nodes <= _MOST_NODES):
        raise InputError(f"`min_branch` must exceed zero, and `count` lie from 1 to {_MOST_NODES // tree.n_nodes:,}.")
    names = np.array(tree.tips, object)[study.row_species]
    for bad, problem in (
        (np.isnan(oldest + youngest), "is incomplete. Give both ages, with 0 for a living species"),
        ((youngest < 0) | (oldest < youngest), f"runs backwards. '{first}' is the older age, and neither is negative"),
    ):
        if bad.any():
            raise InputError(f"The range of {listing(names[bad])} {problem}.")
    starts = np.flatnonzero(np.diff(study.row_species, prepend=-1))
    oldest, youngest = np.maximum.reduceat(oldest, starts), np.minimum.reduceat(youngest, starts)

    ages = np.zeros((tree.n_nodes, count))
    ages[tree.tip_nodes] = np.random.default_rng(seed).uniform(youngest, oldest, (count, tree.n_tips)).T
    for tips, least in (node_minima or {}).items():
        node = tree.common_ancestor(tips)
        if node in tree.tip_nodes or not 0 <= least < np.inf:
            raise InputError(f"The minimum for {tips!r} needs two or more tips, and an age of at least zero.")
        ages[node] = np.maximum(ages[node], least)
    for node in range(tree.n_nodes - 1, 0, -1):
        ages[tree.parent[node]] = np.maximum(ages[tree.parent[node]], ages[node] + min_branch)
    lengths = ages[tree.parent] - ages
    lengths[0] = 0.0
    return [Tree(tree.parent, own, tree.labels, rooted=True) for own in lengths.T]


def graft(
    trees: Tree | Sequence[Tree],
    name: str,
    *,
    beside: str | Iterable[str],
    age: float | tuple[float, float],
    split_age: float | None = None,
    seed: Seed = None,
) -> Tree | list[Tree]:
    """Add a fossil to a dated tree, or to each of several. No other distance changes.

    Args:
        beside: Its sister: a tip, or tips that span a clade.
        age: Its age before the tree's youngest tip, or the two ends of its range.
        split_age: When it left its sister's stem. It is needed for a sister to the whole tree.
        seed: With one, an age or a split that is not fixed is uniform within its range. Without, it is the middle.
    """
    rng, sister = (
        None if seed is None else np.random.default_rng(seed),
        [beside] if isinstance(beside, str) else list(beside),
    )

    def within(low: float, high: float) -> float:
        return rng.uniform(low, high) if rng else (low + high) / 2

    def add(tree: Tree) -> Tree:
        tree.require_lengths()
        if plain_name(name) in map(plain_name, tree.tips):
            raise InputError(f"The tree already has '{name}'. Choose another name.")
        node, own_age = tree.common_ancestor(sister), within(np.min(age), np.max(age))
        below = tree.height - tree.depth[node]
        earliest, latest = below + tree.length[node] if node else np.inf, max(below, own_age)
        if not 0 <= np.min(age) <= np.max(age) <= earliest:
            raise InputError(
                f"'{name}' must be from 0 to {earliest:g} old to branch beside {listing(sister)}, whose stem starts "
                "then. Choose a wider clade, or date the whole topology with pc.date_tree."
            )
        split = split_age if split_age is not None or not node else within(latest, earliest)
        if split is None or not latest <= split <= earliest:
            raise InputError(f"'{name}' needs a `split_age` from {latest:g} to {earliest:g}.")
        parent, length = np.append(tree.parent, [tree.parent[node], tree.n_nodes]), np.append(tree.length, [0.0, 0.0])
        parent[node], length[node], length[-2:] = (
            tree.n_nodes,
            split - below,
            (earliest - split if node else 0, split - own_age),
        )
        return Tree(parent, length, [*tree.labels, "", name], rooted=tree.rooted)

    return add(trees) if isinstance(trees, Tree) else [add(tree) for tree in trees]
