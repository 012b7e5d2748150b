import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from phylocause.graphs.layout import lay_out
from phylocause.inference.parsimony import parsimony
from support import random_trees


@given(random_trees(most_tips=7), st.integers(0, 1000))
def test_parsimony_matches_brute_force(tree, seed):
    rng, layout = np.random.default_rng(seed), lay_out(tree)
    allowed = np.eye(3, dtype=bool)[rng.integers(3, size=tree.n_tips)] | (rng.random((tree.n_tips, 3)) < 0.15)
    inner = np.setdiff1d(np.arange(tree.n_nodes), tree.tip_nodes)[1:]
    best = np.inf
    for choice in itertools.product(range(3), repeat=len(inner) + 1):
        states = np.zeros(tree.n_nodes, int)
        states[[0, *inner]] = choice
        changed = states[inner] != states[tree.parent[inner]]
        if not changed[tree.length[inner] == 0].any():
            best = min(
                best, changed.sum() + (~allowed[np.arange(tree.n_tips), states[tree.parent[tree.tip_nodes]]]).sum()
            )

    count, history = parsimony(layout.branches, allowed[layout.order])
    assert count == best == (history != history[layout.branches.parent]).sum()
    assert allowed[layout.order, history[layout.branches.tip_nodes]].all()
