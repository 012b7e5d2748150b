"""The upward pass (the likelihood) and the downward pass (gradients, ancestors, each tip given the rest, draws)."""

import math
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from phylocause.graphs.layout import Branches
from phylocause.inference.gaussian.messages import (
    Belief,
    Message,
    Shift,
    accumulate,
    advance,
    advance_shift,
    along_jump,
    condition,
    lift,
    lift_shift,
    merge,
)
from phylocause.inference.jit import as_flag, inline, kernel, routine


class Traits(NamedTuple):
    """Zero-mean traits that share a tree and its events; the first axis is the trait.

    The root is a branch from a state of zero. It always jumps, with variance `root`, and keeps nothing of x.
    """

    paired: np.ndarray
    variance: np.ndarray  # by node
    keep: np.ndarray  # by node; read only where paired
    jump: np.ndarray  # variance at an event
    root: np.ndarray
    value: np.ndarray  # by tip; any finite number where missing
    noise: np.ndarray  # by tip; infinite where missing
    events: np.ndarray  # by node, for all traits
    shifts: np.ndarray  # by node, the first three parts of a `Shift`, whose variance is `jump`; empty where events jump
    lasting: np.ndarray  # by node; where paired, the variance of a further jump that the branch always has
    drift: np.ndarray  # by node; where paired, a known change in x at the end of the branch
    heat: np.ndarray  # the power to which sweeps raise each trait's likelihood, and last that of the characters
    inside: np.ndarray  # the message at each node
    top: np.ndarray  # the same, at the start of its branch
    outside: np.ndarray  # the belief at each node, given the tips that are not below it


@register_jitable
def new_traits(branches: Branches, count: int = 1) -> Traits:
    n_nodes, n_tips = len(branches.parent), len(branches.tip_nodes)
    return Traits(
        np.zeros(count, np.bool_),
        np.zeros((count, n_nodes)),
        np.zeros((count, n_nodes)),
        np.zeros(count),
        np.zeros(count),
        np.zeros((count, n_tips)),
        np.zeros((count, n_tips)),
        np.zeros(n_nodes, np.uint8),
        np.zeros((0, 3)),
        np.zeros((count, n_nodes)),
        np.zeros((count, n_nodes)),
        np.ones(count + 1),
        np.empty((count, n_nodes, 5)),
        np.empty((count, n_nodes, 5)),
        np.empty((count, n_nodes, 5)),
    )


@inline
def read(table: np.ndarray, k: int, node: int, paired: bool) -> Message:
    if paired:
        return table[k, node, 0], table[k, node, 1], table[k, node, 2], table[k, node, 3], table[k, node, 4]
    return table[k, node, 0], table[k, node, 1], 0.0, 0.0, 0.0


@inline
def write(table: np.ndarray, k: int, node: int, entry: Message, paired: bool) -> None:
    table[k, node, 0], table[k, node, 1] = entry[0], entry[1]
    if paired:
        table[k, node, 2], table[k, node, 3], table[k, node, 4] = entry[2], entry[3], entry[4]


@inline
def jump_on(traits: Traits, k: int, node: int, paired: bool) -> float:
    jump = traits.jump[k] * traits.events[node] if node else traits.root[k]
    return jump + traits.lasting[k, node] if paired else jump


@inline
def shift_on(traits: Traits, k: int, node: int) -> Shift:
    return traits.shifts[node, 0], traits.shifts[node, 1], traits.shifts[node, 2], traits.jump[k]


@inline
def carry(traits: Traits, k: int, node: int, start: Belief, paired: bool) -> Belief:
    """Carry a belief along a node's branch."""
    if paired and len(traits.shifts) and traits.events[node]:
        end = advance_shift(start, traits.variance[k, node], shift_on(traits, k, node))
    else:
        end = advance(start, traits.variance[k, node], traits.keep[k, node], jump_on(traits, k, node, paired), paired)
    return (end[0] + traits.drift[k, node], end[1], end[2], end[3], end[4]) if paired else end


@inline
def finish(traits: Traits, k: int, node: int, message: Message, paired: bool) -> tuple[float, float, float]:
    """Store a node's message, at both ends of its branch."""
    write(traits.inside, k, node, message, paired)
    if paired:
        message = (message[0] - message[2] * traits.drift[k, node], message[1], message[2], message[3], message[4])
    if paired and len(traits.shifts) and traits.events[node]:
        top, factor = lift_shift(message, traits.variance[k, node], shift_on(traits, k, node))
    else:
        top, factor = lift(
            message, traits.variance[k, node], traits.keep[k, node], jump_on(traits, k, node, paired), paired
        )
    write(traits.top, k, node, top, paired)
    return factor


@inline
def gather(
    branches: Branches, traits: Traits, k: int, node: int, paired: bool
) -> tuple[Message, tuple[float, float, float]]:
    """A node's message, from its datum or from its children's stored messages."""
    second = branches.second[node]
    if second:
        return merge(read(traits.top, k, node + 1, paired), read(traits.top, k, second, paired), paired)
    tip = branches.tip[node]
    return (traits.value[k, tip], traits.noise[k, tip], 1.0, 0.0, 0.0), (0.0, 0.0, 1.0)


@inline
def close(branches: Branches, traits: Traits, k: int, node: int, paired: bool) -> tuple[float, float]:
    """Bring a node's messages up to date. Returns the sum of squares and the norm that this takes out."""
    message, split = gather(branches, traits, k, node, paired)
    step = finish(traits, k, node, message, paired)
    if not paired:
        return split[1] * split[0] ** 2, split[2]
    return split[1] * split[0] ** 2 + step[1] * step[0] ** 2, split[2] * step[2]


@inline
def arriving(branches: Branches, traits: Traits, k: int, node: int, paired: bool) -> Belief:
    """The belief at the start of a branch, given every tip that is not below it."""
    if not node:
        return 0.0, 0.0, 0.0, 0.0, 0.0
    above = read(traits.outside, k, branches.parent[node], paired)
    return condition(above, read(traits.top, k, branches.sibling[node], paired), paired)[0]


@inline
def descend(branches: Branches, traits: Traits, k: int, node: int, paired: bool) -> Belief:
    """Store and return the belief at a node, given every tip that is not below it."""
    belief = carry(traits, k, node, arriving(branches, traits, k, node, paired), paired)
    write(traits.outside, k, node, belief, paired)
    return belief


@inline
def _upward(branches: Branches, traits: Traits, k: int, paired: bool) -> float:
    squares, log_norm, product = 0.0, 0.0, 1.0
    for tip in range(len(branches.tip_nodes)):
        datum = (traits.value[k, tip], traits.noise[k, tip], 1.0, 0.0, 0.0)
        norm = finish(traits, k, branches.tip_nodes[tip], datum, paired)[2]
        if paired:
            log_norm, product = accumulate(log_norm, product, norm)
    for index in range(len(branches.splits)):
        square, norm = close(branches, traits, k, branches.splits[index], paired)
        squares += square
        log_norm, product = accumulate(log_norm, product, norm)
    at_root = condition((0.0, 0.0, 0.0, 0.0, 0.0), read(traits.top, k, 0, paired), paired)[2]
    return at_root - 0.5 * (squares + log_norm + math.log(product))


@routine
def upward(branches: Branches, traits: Traits, k: int) -> float:
    """Fill in trait k's messages, and return its log likelihood."""
    if traits.paired[k]:
        return _upward(branches, traits, k, as_flag(True))
    return _upward(branches, traits, k, as_flag(False))


# Rows of the table that `smooth` returns. The last four hold for jumps, not for shifts.
(
    OTHERS_MEAN,  # x given the tips that are not below the node
    OTHERS_VARIANCE,
    MEAN,  # x given all tips
    VARIANCE,
    D_STATE,  # derivatives of the log likelihood: in a shift of x at the node,
    D_SHIFT,  # in a jump's size (times the jump's variance, this is the expected jump),
    D_VARIANCE,  # and in each of the branch's three inputs
    D_KEEP,
    D_JUMP,
) = range(9)


@kernel
def smooth(branches: Branches, traits: Traits, k: int) -> tuple[float, np.ndarray]:
    """Trait k's log likelihood, and a table of what the tips say about each node."""
    log_likelihood = upward(branches, traits, k)
    table = np.empty((9, len(branches.parent)))
    _downward(branches, traits, k, table)
    return log_likelihood, table


@routine
def _downward(branches: Branches, traits: Traits, k: int, table: np.ndarray) -> None:
    paired = traits.paired[k]
    for node in range(len(branches.parent)):
        keep = traits.keep[k, node]
        belief = descend(branches, traits, k, node, paired)
        known, score, _ = condition(belief, read(traits.inside, k, node, paired), paired)
        slope, information = along_jump(score, keep, paired)
        table[OTHERS_MEAN, node], table[OTHERS_VARIANCE, node] = belief[0], belief[1]
        table[MEAN, node], table[VARIANCE, node] = known[0], known[1]
        table[D_STATE, node], table[D_SHIFT, node] = score[0], slope
        table[D_VARIANCE, node] = 0.5 * (score[0] ** 2 - score[2])
        table[D_JUMP, node] = 0.5 * (slope**2 - information)
        table[D_KEEP, node] = 0.0
        if paired:
            x, xx, optimum, xo, oo = arriving(branches, traits, k, node, paired)
            lag_with_x, lag_with_o = xx - xo, xo - oo - jump_on(traits, k, node, paired)
            table[D_KEEP, node] = (
                score[0] * (x - optimum)
                + (score[0] ** 2 - score[2]) * (keep * lag_with_x + (1.0 - keep) * lag_with_o)
                + (score[0] * score[1] - score[3]) * lag_with_o
            )


@kernel
def draw_states(branches: Branches, traits: Traits, k: int, normals: np.ndarray) -> np.ndarray:
    """One joint draw of x and its optimum at every node, given the tips, from standard normals of the same shape.

    With all tips missing, this simulates the process.
    """
    upward(branches, traits, k)
    states = normals.copy()
    draw_down(branches, traits, k, states)
    return states


@routine
def draw_down(branches: Branches, traits: Traits, k: int, states: np.ndarray) -> None:
    paired = traits.paired[k]
    for node in range(len(branches.parent)):
        above = branches.parent[node]
        start = (states[0, above], 0.0, states[1, above], 0.0, 0.0) if node else (0.0, 0.0, 0.0, 0.0, 0.0)
        belief = carry(traits, k, node, start, paired)
        if belief[1] > 0.0:
            belief = condition(belief, read(traits.inside, k, node, paired), paired)[0]
        x, xx, optimum, xo, oo = belief
        if oo > 0.0:
            change = math.sqrt(oo) * states[1, node]
            optimum, x, xx = optimum + change, x + xo / oo * change, max(xx - xo * xo / oo, 0.0)
        states[0, node], states[1, node] = x + math.sqrt(xx) * states[0, node], optimum
