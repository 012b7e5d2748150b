"""Keeping a character's messages current during a depth-first sweep that changes its events or its tips.

The gauges of the upward pass are held, and each message is scaled to sum to one, which changes no conditional.
"""

import numpy as np

from phylocause.graphs.layout import Branches
from phylocause.inference.jit import as_index, inline, routine
from phylocause.inference.markov.passes import Characters, arriving, carry, finish, lift, mean_of, overlap


@inline
def _rescale(table: np.ndarray, c: int, node: int, k: int) -> float:
    mean = mean_of(table, c, node, k)
    for state in range(k if mean > 0.0 else 0):
        table[c, node, state] /= mean
    return mean


@inline
def close_characters(branches: Branches, characters: Characters, node: int) -> float:
    """Bring a node's messages up to date, and return the factor that this takes out of the likelihood."""
    second, factor = branches.second[node], 1.0
    for c in range(len(characters.size)):
        k = characters.size[c]
        if second:
            for state in range(k):
                both = characters.top[c, node + 1, state] * characters.top[c, second, state]
                characters.inside[c, node, state] = characters.gauge[c, node, state] * both
            factor *= _rescale(characters.inside, c, node, k)
        finish(characters, c, k, node)
    return factor


@inline
def _arrive(branches: Branches, characters: Characters, c: int, node: int) -> None:
    k = characters.size[c]
    for state in range(k):
        weight = arriving(branches, characters, c, node, as_index(state)) if node else characters.root[c, state]
        characters.start[c, node, state] = weight
    _rescale(characters.start, c, node, k)


@inline
def descend_characters(branches: Branches, characters: Characters, node: int) -> None:
    """Store the weights at a node, given every tip that is not below it."""
    for c in range(len(characters.size)):
        _arrive(branches, characters, c, node)
        carry(characters, c, characters.size[c], node)


@inline
def event_factor(branches: Branches, characters: Characters, node: int) -> float:
    """How many times as likely the characters are with an event on a branch as without."""
    factor = 1.0
    for c in range(len(characters.size)):
        if characters.redraws[c]:
            k = characters.size[c]
            _arrive(branches, characters, c, node)
            lift(characters, c, k, node, characters.inside, characters.outside)
            redrawn = k * mean_of(characters.outside, c, node, k)
            factor *= redrawn / overlap(characters.start, characters.outside, c, node, k)
    return factor


@routine
def family_factor(branches: Branches, characters: Characters, node: int) -> float:
    """Refresh the messages of a node and its children, and return the part of the likelihood that they affect."""
    for c in range(len(characters.size)):
        finish(characters, c, characters.size[c], node + 1)
        finish(characters, c, characters.size[c], as_index(branches.second[node]))
    factor = close_characters(branches, characters, node)
    for c in range(len(characters.size)):
        _arrive(branches, characters, c, node)
        factor *= overlap(characters.start, characters.top, c, node, characters.size[c])
    return factor
