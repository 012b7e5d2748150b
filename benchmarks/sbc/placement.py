"""A taxon on a known tree, with binary characters that vary, under the default priors."""

import numpy as np
import pandas as pd
from scipy import stats

import phylocause as pc
from sbc.ranks import SHORT, ranks_among, ranks_of_choice
from sbc.trees import rows_of, uneven_tree

TAXA, CHARACTERS, MISSING = 20, 40, 0.2


def class_rates(shape):
    """The mean of each quarter of a gamma distribution of mean 1."""
    return stats.gamma(shape, scale=1 / shape).ppf((np.arange(4000) + 0.5) / 4000).reshape(4, -1).mean(axis=1)


def characters(tree, lengths, node, position, stalk, rates, rng):
    """[taxon, character], with the grafted taxon last."""

    def after(states, length):
        return states ^ (rng.random(len(rates)) < -np.expm1(-2 * rates * length) / 2)

    states = [rng.random(len(rates)) < 0.5]
    for own in range(1, tree.n_nodes):
        start = states[tree.parent[own]]
        if own == node:
            start = after(start, position * lengths[own])
            grafted = after(start, stalk)
        states.append(after(start, lengths[own] * (1 - position if own == node else 1)))
    return np.vstack([np.array(states)[tree.tip_nodes], grafted])


def placement(rng):
    tree = uneven_tree(rng, TAXA)
    changes, shape, stalk = rng.lognormal([np.log(TAXA) / 2, 0, 0], [1.5, 1, 1.5])
    lengths, at_root = changes * tree.length / tree.total_length, tree.parent[1:] == 0
    odds = np.where(at_root, lengths[1:] / lengths[1:][at_root].sum(), 1)  # the two at the root are one
    node, position, rates = 1 + rng.choice(len(odds), p=odds / odds.sum()), rng.random(), class_rates(shape)
    is_scored = rng.random((TAXA + 1, CHARACTERS)) > MISSING
    cells, is_left = np.zeros(is_scored.shape, int), np.ones(CHARACTERS, bool)
    while is_left.any():
        drawn = characters(
            tree, lengths, node, position, stalk * lengths[1:].mean(), rng.choice(rates, CHARACTERS), rng
        )
        cells[:, is_left] = drawn[:, is_left]
        is_left = ~((cells * is_scored).any(axis=0) & ((1 - cells) * is_scored).any(axis=0))
    matrix = pd.DataFrame(np.where(is_scored, cells.astype(str), "?"), [*tree.tips, "new"]).add_prefix("c")
    found = pc.place_taxon(matrix, "new", tree, seed=rng, **SHORT)
    branches = found.branches().sort_index()
    ranks = ranks_of_choice("branch", rows_of(branches, tree, [node]).argmax(), branches["probability"], rng)
    truth = {"changes": changes, "rate_shape": shape, "stalk": stalk, "position": position}
    return ranks | ranks_among(truth, found.idata.posterior, rng)
