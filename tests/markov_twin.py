"""A slow, literal twin of the Markov core, on the tree as it was written."""

import numpy as np
import pandas as pd
from scipy.linalg import expm, null_space

import phylocause as pc


def generator(rates):
    rates = np.array(rates, float)
    np.fill_diagonal(rates, 0)
    return rates - np.diag(rates.sum(axis=1))


def root_vector(tree, allowed, rates, redrawn=(), clade=None, clade_rates=None, held=None):
    """`allowed` follows tree.tips. The nodes `redrawn` start uniformly, and from node `clade` on other rates hold."""
    below = np.ones((tree.n_nodes, allowed.shape[1]))
    below[tree.tip_nodes] = allowed
    if held:
        below[held[0]] *= np.eye(allowed.shape[1])[held[1]]
    inside = np.arange(tree.n_nodes) == clade
    for node in range(1, tree.n_nodes):
        inside[node] |= inside[tree.parent[node]]
    for node in range(tree.n_nodes - 1, 0, -1):
        top = expm(generator(clade_rates if inside[node] else rates) * tree.length[node]) @ below[node]
        below[tree.parent[node]] *= top.mean() if node in redrawn or node == clade else top
    return below[0]


def likelihood(tree, allowed, rates, root="equal", **options):
    vector = root_vector(tree, allowed, rates, **options)
    weights = {
        "equal": lambda: np.ones(len(vector)),
        "fitzjohn": lambda: vector,
        "stationary": lambda: np.abs(null_space(generator(rates).T)[:, 0]),
    }[root]()
    return weights @ vector / weights.sum()


def with_one_event(tree, allowed, rates, clade_rates):
    """By node: the prior times the likelihood of the event on its branch; at the root, of none."""
    terms = [
        tree.length[node]
        / tree.length[1:].sum()
        * likelihood(tree, allowed, rates, clade=node, clade_rates=clade_rates)
        for node in range(1, tree.n_nodes)
    ]
    return np.array([likelihood(tree, allowed, rates), *terms]) / 2


def study_of(tree, **columns):
    cells = {name: list(column) for name, column in columns.items()}
    return pc.Study(tree, pd.DataFrame({"species": tree.tips, **cells}), species="species")


def frame(rates, states="abcde"):
    return pd.DataFrame(rates, list(states[: len(rates)]), list(states[: len(rates)]))


def two_state_likelihoods(tree, allowed, gain, loss, redrawn=()):
    """In closed form, for arrays of rates; with `redrawn` as above."""
    below = np.ones((tree.n_nodes, 2, *np.shape(gain)))
    below[tree.tip_nodes] *= allowed.reshape(-1, 2, *[1] * np.ndim(gain))
    for node in range(tree.n_nodes - 1, 0, -1):
        mixed = (loss * below[node, 0] + gain * below[node, 1]) / (gain + loss)
        top = mixed + (below[node] - mixed) * np.exp(-(gain + loss) * tree.length[node])
        below[tree.parent[node]] *= top.mean(axis=0) if node in redrawn else top
    return below[0].mean(axis=0)


def rate_quadrature(tree, count=40):
    """Gain, loss and weight on a grid that integrates the default prior."""
    points, weights = np.polynomial.hermite_e.hermegauss(count)
    rates = np.sqrt(tree.n_tips) / tree.length[1:].sum() * np.exp(1.5 * points)
    return *np.meshgrid(rates, rates, indexing="ij"), np.outer(weights, weights) / weights.sum() ** 2
