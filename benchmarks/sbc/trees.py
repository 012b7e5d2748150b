"""Trees, and what happens on their branches."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import phylocause as pc
from sbc.ranks import ranks_of_choice

sys.path.append(str(Path(__file__).parents[2] / "tests"))
import causal_twin as twin  # noqa: F401

TIPS, HEIGHT = 25, 4.0


def uneven_tree(rng, tips=TIPS):
    """Its tips are of different ages, and its height is not 1, so that a slip in either shows."""
    tree = pc.simulate.yule(tips, seed=rng)
    tree = pc.Tree(tree.parent, tree.length * rng.lognormal(0, 0.3, tree.n_nodes), tree.labels)
    return pc.Tree(tree.parent, tree.length * HEIGHT / tree.height, tree.labels)


def study_of(tree, **columns):
    return pc.Study(tree, pd.DataFrame(columns, tree.tips))


def events_on(branches, rng):
    """Under the default priors: their rate, which branches have one, and the jump ratio."""
    waits, rate = rng.exponential(size=len(branches.length)), rng.exponential()
    return rate, waits < rate * branches.length / branches.length.sum(), np.exp(rng.normal(2, 2))


def default_rates(tree, size, rng):
    return rng.lognormal(np.log(tree.n_tips) / 2, 1.5, size) / tree.total_length


def branch_by_length(tree, rng, size=None):
    return 1 + rng.choice(tree.n_nodes - 1, size, p=tree.length[1:] / tree.length[1:].sum())


def rows_of(table, tree, nodes):
    """Marks the rows of a table of branches that hold those nodes. Where it has one for both at the root, that one."""
    clades = [set(clade) for clade in table["clade"]]
    sides = [set(tree.tips_below(node)) for node in nodes]
    sides = [side if side in clades else set(tree.tips) - side for side in sides]
    return np.isin(np.arange(len(clades)), [clades.index(side) for side in sides])


def ranks_of_likeliest(table, tree, nodes, rng):
    """Whether the most probable branch has an event."""
    best, chance = table["probability"].argmax(), table["probability"].max()
    return ranks_of_choice("likeliest branch", int(rows_of(table, tree, nodes)[best]), [1 - chance, chance], rng)
