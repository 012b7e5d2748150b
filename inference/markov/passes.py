"""The upward pass (the likelihood) and the downward pass (gradients, ancestors, each tip given the rest).

Messages are multiplied by a `gauge` that keeps them in range. It is one number for a node, except within a polytomy:
there nothing mixes the states, so they may drift any distance apart, and each has its own.
"""

import math
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from phylocause.graphs.layout import Branches
from phylocause.inference.jit import as_index, inline, routine
from phylocause.inference.markov.transitions import padded

_SMALL = 1e-40
_MOST_LOG_GAUGE = 300.0


class Characters(NamedTuple):
    """Discrete traits that share a tree and its events; the first axis is the character, and the last the state."""

    size: np.ndarray  # the number of states
    redraws: np.ndarray  # whether an event, at the start of its branch, redraws the state uniformly
    events: np.ndarray  # by node, for all characters
    root: np.ndarray  # the weight of each state
    chance: np.ndarray  # [character, from * size + to, node]
    inside: np.ndarray  # the likelihood of the tips below each node; at a tip, 1 for each allowed state
    top: np.ndarray  # the same, at the start of its branch
    gauge: np.ndarray
    lost: np.ndarray  # the log of what the gauges at and below a node took out; in the first state unless a filler
    start: np.ndarray  # the weight of each state at the start of a branch, given the tips that are not below it
    outside: np.ndarray  # the same, at its end


@register_jitable
def new_characters(events: np.ndarray, count: int, k: int) -> Characters:
    """With equal weights at the root, and every tip missing."""
    shape = (count, len(events), k)
    return Characters(
        np.full(count, k),
        np.zeros(count, np.bool_),
        events,
        np.full((count, k), 1.0 / k),
        np.empty((count, k * k, padded(len(events)))),
        np.ones(shape),
        np.empty(shape),
        np.ones(shape),
        np.zeros(shape),
        np.zeros(shape),
        np.empty(shape),
    )


@inline
def is_filler(branches: Branches, node: int) -> bool:
    return branches.length[node] == 0.0 and branches.second[node] > 0 and node > 0


@inline
def is_redrawn(characters: Characters, c: int, node: int) -> bool:
    return characters.redraws[c] and characters.events[node] > 0


@inline
def mean_of(table: np.ndarray, c: int, node: int, k: int) -> float:
    total = 0.0
    for state in range(k):
        total += table[c, node, state]
    return total / k


@inline
def overlap(a: np.ndarray, b: np.ndarray, c: int, node: int, k: int) -> float:
    total = 0.0
    for state in range(k):
        total += a[c, node, state] * b[c, node, state]
    return total


@inline
def lift(characters: Characters, c: int, k: int, node: int, source: np.ndarray, target: np.ndarray) -> None:
    """Carry a message from the end of a branch to its start, after any event."""
    for i in range(k):
        total = 0.0
        for j in range(k):
            total += characters.chance[c, i * k + j, node] * source[c, node, j]
        target[c, node, i] = total


@inline
def finish(characters: Characters, c: int, k: int, node: int) -> None:
    lift(characters, c, k, node, characters.inside, characters.top)
    if is_redrawn(characters, c, node):
        mean = mean_of(characters.top, c, node, k)
        for state in range(k):
            characters.top[c, node, state] = mean


@inline
def _join(characters: Characters, c: int, k: int, node: int, second: int) -> None:
    inside, top, total = characters.inside, characters.top, 0.0
    for state in range(k):
        inside[c, node, state] = top[c, node + 1, state] * top[c, second, state]
        total += inside[c, node, state]
    gauge, lost = 1.0, characters.lost[c, node + 1, 0] + characters.lost[c, second, 0]
    if not total:  # an event below may yet explain these tips, so the weights that pass down must stay in range
        total = mean_of(top, c, node + 1, k) + mean_of(top, c, second, k)
        if total > 1e-300:
            gauge, lost = 1.0 / total, lost + math.log(total)
    elif total < _SMALL:
        gauge, lost = 1.0 / total, lost + math.log(total)
        for state in range(k):
            inside[c, node, state] *= gauge
    characters.lost[c, node, 0] = lost
    for state in range(k):
        characters.gauge[c, node, state] = gauge


@routine
def _join_in_polytomy(branches: Branches, characters: Characters, c: int, node: int) -> None:
    """A filler's gauge makes every possible state 1. The polytomy's own node puts back what its fillers took out."""
    k, second, inside, lost = characters.size[c], as_index(branches.second[node]), characters.inside, characters.lost
    highest = -math.inf
    for state in range(k):
        inside[c, node, state] = characters.top[c, node + 1, state] * characters.top[c, second, state]
        lost[c, node, state] = lost[c, node + 1, state * is_filler(branches, node + 1)]
        lost[c, node, state] += lost[c, second, state * is_filler(branches, second)]
        highest = max(highest, lost[c, node, state] + math.log(inside[c, node, state]))
    for state in range(k if highest == -math.inf else 0):  # no state is possible, short of an event below
        highest = max(highest, lost[c, node, state])
    for state in range(k):
        if not is_filler(branches, node):
            gauge = math.exp(min(lost[c, node, state] - highest, _MOST_LOG_GAUGE))
            lost[c, node, state] = highest
        else:
            gauge = 1.0 / inside[c, node, state] if inside[c, node, state] > 1e-300 else 1.0
            lost[c, node, state] -= math.log(gauge)
        characters.gauge[c, node, state] = gauge
        inside[c, node, state] *= gauge


@inline
def _upward(branches: Branches, characters: Characters, c: int, k: int) -> float:
    for tip in range(len(branches.tip_nodes)):
        finish(characters, c, k, as_index(branches.tip_nodes[tip]))
    for index in range(len(branches.splits)):
        node = as_index(branches.splits[index])
        second = as_index(branches.second[node])
        if is_filler(branches, node) or is_filler(branches, node + 1) or is_filler(branches, second):
            _join_in_polytomy(branches, characters, c, node)
        else:
            _join(characters, c, k, node, second)
        finish(characters, c, k, node)
    return at_root(characters, c)


@inline
def at_root(characters: Characters, c: int) -> float:
    total = 0.0
    for state in range(characters.size[c]):
        total += characters.root[c, state] * characters.top[c, 0, state]
    return math.log(total) + characters.lost[c, 0, 0]


@routine
def upward(branches: Branches, characters: Characters, c: int) -> float:
    """Fill in character c's messages, and return its log likelihood."""
    k = characters.size[c]
    if k == 2:
        return _upward(branches, characters, c, as_index(2))
    if k == 4:
        return _upward(branches, characters, c, as_index(4))
    return _upward(branches, characters, c, k)


@inline
def arriving(branches: Branches, characters: Characters, c: int, node: int, state: int) -> float:
    """A state's weight at the start of a branch other than the root's, before any event."""
    above = branches.parent[node]
    weight = characters.outside[c, above, state] * characters.gauge[c, above, state]
    return weight * characters.top[c, branches.sibling[node], state]


@inline
def carry(characters: Characters, c: int, k: int, node: int) -> None:
    """Take the weights at the start of a branch through any event, and on to its end."""
    start = characters.start
    if is_redrawn(characters, c, node):
        mean = mean_of(start, c, node, k)
        for state in range(k):
            start[c, node, state] = mean
    for j in range(k):
        total = 0.0
        for i in range(k):
            total += start[c, node, i] * characters.chance[c, i * k + j, node]
        characters.outside[c, node, j] = total


@inline
def _downward(branches: Branches, characters: Characters, c: int, k: int, is_seeded: bool) -> None:
    carry(characters, c, k, as_index(0))
    for node in range(1, len(branches.parent)):
        for state in range(k):
            seed = characters.start[c, node, state] if is_seeded else 0.0
            characters.start[c, node, state] = seed + arriving(branches, characters, c, node, as_index(state))
        carry(characters, c, k, node)


@routine
def downward(branches: Branches, characters: Characters, c: int, is_seeded: bool) -> None:
    """Spread the root's `start` over the tree, or with `is_seeded` add it to what each branch's already holds.

    This is the upward pass in reverse: from derivatives in some messages `top`, it gives those in all of them.
    """
    k = characters.size[c]
    if k == 2:
        _downward(branches, characters, c, as_index(2), is_seeded)
    elif k == 4:
        _downward(branches, characters, c, as_index(4), is_seeded)
    else:
        _downward(branches, characters, c, k, is_seeded)


@inline
def root_scale(characters: Characters, c: int) -> float:
    """The log likelihood, by which a downward pass is divided; where the tips are impossible, only the gauges' part."""
    value = at_root(characters, c)
    return value if value > -math.inf else characters.lost[c, 0, 0]


@inline
def seed_root(characters: Characters, c: int, weight: float) -> None:
    """Start a downward pass so that `outside * inside` is `weight` times each node's posterior."""
    scale = weight / math.exp(root_scale(characters, c) - characters.lost[c, 0, 0])
    for state in range(characters.size[c]):
        characters.start[c, 0, state] = scale * characters.root[c, state]


@routine
def add_slopes(start: np.ndarray, inside: np.ndarray, k: int, slopes: np.ndarray) -> None:
    """Add the derivatives in each branch's transition matrix, from one character's tables."""
    for i in range(k):
        for j in range(k):
            row = slopes[i * k + j]
            for node in range(len(start)):
                row[node] += start[node, i] * inside[node, j]
