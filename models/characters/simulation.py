"""Character matrices whose true history is known."""

from collections.abc import Iterable

import numpy as np

from phylocause.data.characters.matrix import MISSING, MOST_STATES, Cell, CharacterMatrix, assemble, numbered
from phylocause.graphs.errors import InputError, check_count
from phylocause.graphs.layout import Layout, lay_out
from phylocause.graphs.tree import Tree
from phylocause.models.random_trees import Seed, as_tree

_MOST_ROUNDS = 1000


def characters(
    tree: Tree | int,
    count: int = 200,
    *,
    states: int = 2,
    changes: float = 3.0,
    rate_shape: float | None = 1.0,
    missing: float = 0.0,
    unrelated: Iterable[Iterable[str]] = (),
    seed: Seed = None,
) -> CharacterMatrix:
    """Evolve characters under the Mk model, and keep the first `count` that vary.

    Args:
        tree: A tree, or the number of tips of a new Yule tree.
        changes: The mean number of a character's changes over the whole tree, before constant ones are dropped.
        rate_shape: The shape of the gamma distribution of rates among characters. With None they share one rate.
        missing: The chance that a cell is hidden.
        unrelated: Clades, each given by tips that span it, that inherit nothing: their ancestors' states are redrawn.
    """
    check_count("count", count, 1)
    check_count("states", states, 2, MOST_STATES)
    if not (changes > 0 and (rate_shape is None or rate_shape > 0) and 0 <= missing < 1):
        raise InputError("`changes` and `rate_shape` must be above zero, and `missing` a share below 1.")
    rng = np.random.default_rng(seed)
    tree = as_tree(tree, rng)
    layout = lay_out(tree)
    lengths = layout.branches.share * changes * states / (states - 1)
    lengths[[0, *(layout.place[tree.common_ancestor(clade)] for clade in unrelated)]] = np.inf
    kept: list[np.ndarray] = []
    for _ in range(_MOST_ROUNDS):
        rates = np.ones(count) if rate_shape is None else rng.gamma(rate_shape, 1 / rate_shape, count) + 1e-300
        drawn = _evolve(layout, lengths, rates, states, rng)
        kept.append(drawn[:, np.ptp(drawn, axis=0) > 0])
        if sum(own.shape[1] for own in kept) >= count:
            codes = np.hstack(kept)[np.argsort(layout.order), :count]
            codes[rng.random(codes.shape) < missing] = states
            meanings = [*(Cell(frozenset([str(state)])) for state in range(states)), MISSING]
            return assemble(tree.tips, numbered(count), codes, meanings, "a simulation")
    raise InputError("So few changes leave nearly every character constant. Ask for more.")


def _evolve(layout: Layout, lengths: np.ndarray, rates: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    states = rng.integers(k, size=(layout.n_nodes, len(rates)), dtype=np.uint8)
    for node in range(1, layout.n_nodes):
        stays = rng.exponential(size=len(rates)) > lengths[node] * rates
        states[node, stays] = states[layout.branches.parent[node], stays]
    return states[layout.branches.tip_nodes]
