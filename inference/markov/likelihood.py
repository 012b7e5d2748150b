"""One character's likelihood and its gradient, under any root, and summed over the places of one event.

At that event the state is redrawn uniformly, and its clade goes on under rates of its own. So the likelihood is a sum
over branches of (the tips outside the clade) times (the tips inside it), which one pass in each direction gives.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from phylocause.graphs.layout import Branches, lay_out
from phylocause.graphs.tree import Tree
from phylocause.inference.jit import Pinned, as_flag, as_index, call_shared, inline, kernel, pin, routine, shared, unpin
from phylocause.inference.markov.passes import (
    Characters,
    add_slopes,
    at_root,
    downward,
    lift,
    mean_of,
    new_characters,
    root_scale,
    seed_root,
    upward,
)
from phylocause.inference.markov.transitions import (
    Series,
    exit_rate,
    fastest_exit,
    fill_transitions,
    new_series,
    padded,
    rate_gradient,
)

# The root's weights are given, or are the chain's stationary ones, or follow the data (FitzJohn et al. 2009).
GIVEN, STATIONARY, FITZJOHN = range(3)
# The character under the tree's own rates, and under those of the event's clade.
TREE, CLADE = as_index(0), as_index(1)


# The jobs of `run`. Each gives the log likelihood at `pruning.rates`, and leaves:
(
    VALUE,  # with an event, each branch's posterior probability of it in `cuts`
    GRADIENT,  # that, and `gradient`
    CUTS,  # the first two rows of `cuts`, both at the tree's rates
    SMOOTH,  # both passes of each character, with any event where `characters.events` puts it
) = range(4)


class Pruning(NamedTuple):
    address: int  # of `_perform`, compiled
    branches: Branches
    characters: Characters
    series: tuple[Series, Series]
    root_rule: int
    event_chance: float  # the prior probability of the event, which needs given weights at the root
    rates: np.ndarray  # [(TREE, CLADE), from, to]
    gradient: np.ndarray  # the same
    cuts: np.ndarray  # [(outside, inside, posterior), node]: two log likelihoods; at the root, those of no event
    slopes: np.ndarray
    spare: np.ndarray
    work: np.ndarray


@register_jitable
def new_pruning(branches: Branches, k: int, root_rule: int, event_chance: float) -> Pruning:
    """With every tip missing. Its `characters.inside` takes the tips, and `characters.root` any given weights."""
    n_nodes, has_event = len(branches.parent), int(event_chance > 0)
    return Pruning(
        0,
        branches,
        new_characters(np.zeros(n_nodes, np.uint8), 1 + has_event, k),
        (new_series(n_nodes, k), new_series(n_nodes * has_event, k)),
        root_rule,
        event_chance,
        np.zeros((2, k, k)),
        np.zeros((2, k, k)),
        np.zeros((3, n_nodes)),
        np.empty((k * k, padded(n_nodes))),
        np.empty((3, 1, n_nodes * has_event, k)),
        np.empty((k, 2 * k)),
    )


@routine
def _stationary(rates: np.ndarray, weights: np.ndarray, work: np.ndarray) -> None:
    """The weights w with w Q = 0. A change dQ moves them by w dQ times the right half of `work`."""
    k, pace = len(rates), max(fastest_exit(rates, len(rates)), 1e-100)
    for i in range(k):
        for j in range(k):
            # The small term keeps the matrix regular where two sets of states can never be left.
            work[i, j] = pace / k + (exit_rate(rates, k, as_index(i)) + 1e-13 * pace if i == j else -rates[i, j])
            work[i, k + j] = 1.0 * (i == j)
    for column in range(k):  # Gauss-Jordan, since LAPACK would allocate
        pivot = column
        for i in range(column, k):
            pivot = i if abs(work[i, column]) > abs(work[pivot, column]) else pivot
        size = work[pivot, column]
        for j in range(2 * k):
            work[pivot, j], work[column, j] = work[column, j], work[pivot, j] / size
        for i in range(k):
            multiple = work[i, column] * (i != column)
            for j in range(2 * k):
                work[i, j] -= multiple * work[column, j]
    for j in range(k):
        weights[j] = 0.0
        for i in range(k):
            weights[j] += work[i, k + j] * pace / k
        weights[j] = max(weights[j], 0.0)


@inline
def _prune(pruning: Pruning, c: int) -> float:
    """Character c's log likelihood with no such event."""
    characters, k = pruning.characters, len(pruning.rates[c])
    fill_transitions(pruning.branches.length, pruning.rates[c], k, pruning.series[c], characters.chance[c])
    upward(pruning.branches, characters, c)
    if pruning.root_rule == STATIONARY:
        _stationary(pruning.rates[c], characters.root[c], pruning.work)
    elif pruning.root_rule == FITZJOHN:
        total = k * mean_of(characters.top, c, as_index(0), k)
        for state in range(k):
            characters.root[c, state] = characters.top[c, 0, state] / total if total else 0.0
    return at_root(characters, c)


@inline
def _clear(table: np.ndarray) -> None:
    for i in range(table.shape[0]):
        for j in range(table.shape[1]):
            table[i, j] = 0.0


@inline
def _seed_fitzjohn(characters: Characters, k: int) -> None:
    """Its weights depend on the rates too."""
    total = k * mean_of(characters.top, TREE, as_index(0), k)
    for state in range(k):
        characters.start[TREE, 0, state] = 2.0 * characters.start[TREE, 0, state] - 1.0 / total


@inline
def _add_stationary_gradient(characters: Characters, inverse: np.ndarray, gradient: np.ndarray) -> None:
    top, root = characters.top[TREE, 0], characters.root[TREE]
    scale = math.exp(characters.lost[TREE, 0, 0] - at_root(characters, TREE))
    for i in range(len(top)):
        for j in range(len(top)):
            for m in range(len(top)):
                gradient[i, j] += scale * root[i] * (inverse[j, m] - inverse[i, m]) * top[m]


@inline
def _fill_cuts(characters: Characters, c: int, value: float, cuts: np.ndarray) -> None:
    """The tips outside each branch follow TREE. Those below it follow character c, from a uniform state."""
    k, cuts[0, 0], cuts[1, 0] = characters.size[c], value, 0.0
    scale = root_scale(characters, TREE)
    for node in range(1, cuts.shape[1]):
        cuts[0, node] = scale - characters.lost[TREE, node, 0] + math.log(k * mean_of(characters.start, TREE, node, k))
        cuts[1, node] = characters.lost[c, node, 0] + math.log(mean_of(characters.top, c, node, k))


@inline
def _sum_over_places(cuts: np.ndarray, share: np.ndarray, chance: float) -> float:
    highest, total = -math.inf, 0.0
    for node in range(len(share)):
        if share[node] > 0.0 or not node:
            highest = max(highest, cuts[0, node] + cuts[1, node])
    for node in range(len(share)):
        prior = chance * share[node] if node else 1.0 - chance
        cuts[2, node] = prior * math.exp(cuts[0, node] + cuts[1, node] - highest) if prior else 0.0
        total += cuts[2, node]
    for node in range(len(share)):
        cuts[2, node] /= total
    return highest + math.log(total)


@inline
def _seed_sides(second: np.ndarray, characters: Characters, posterior: np.ndarray, spare: np.ndarray) -> None:
    """Seed both characters for their gradients.

    The weights outside each branch came from a downward pass, so their derivatives take an upward one first, which
    leaves `spare[0]` to be added to the slopes, and TREE's seeds in `spare[2]`.
    """
    k, at_end, at_start, seeds, top = characters.size[TREE], spare[0], spare[1], spare[2, 0], characters.top[TREE]
    for node in range(len(posterior) - 1, -1, -1):
        left, right = node + 1, as_index(second[node])
        for state in range(k):
            at_end[0, node, state] = 0.0
            if right:
                gauge = characters.gauge[TREE, node, state]
                from_left, from_right = gauge * at_start[0, left, state], gauge * at_start[0, right, state]
                at_end[0, node, state] = from_left * top[right, state] + from_right * top[left, state]
                seeds[left, state] = characters.outside[TREE, node, state] * from_right
                seeds[right, state] = characters.outside[TREE, node, state] * from_left
        lift(characters, TREE, k, node, at_end, at_start)
        weight = posterior[node] / k if node else 0.0
        outside = weight / mean_of(characters.start, TREE, node, k) if weight else 0.0
        inside = weight / mean_of(characters.top, CLADE, node, k) if weight else 0.0
        for state in range(k):
            at_start[0, node, state] += outside
            characters.start[CLADE, node, state] = inside


def _perform(pinned: Pinned, job: int) -> float:
    """Each costly step is called from one place, since every call of it adds seconds of compilation."""
    pruning = unpin(pinned)
    branches, characters, k, value = pruning.branches, pruning.characters, len(pruning.work), 0.0
    count, has_event = len(characters.size), pruning.event_chance > 0.0 and job != SMOOTH
    for c in range(count):
        own = _prune(pruning, as_index(c))
        value = own if c == TREE else value
        if job != VALUE or has_event:
            seed_root(characters, c, 1.0)
            if job == GRADIENT and pruning.root_rule == FITZJOHN:
                _seed_fitzjohn(characters, k)
            if c == TREE or job == SMOOTH:
                downward(branches, characters, as_index(c), as_flag(False))
    if has_event or job == CUTS:
        _fill_cuts(characters, as_index(count - 1), value, pruning.cuts)
    if has_event:
        value = _sum_over_places(pruning.cuts, branches.share, pruning.event_chance)
    if not value > -math.inf:
        return -math.inf
    if job != GRADIENT:
        return value
    for c in range(count):
        _clear(pruning.slopes)
        if has_event and c == TREE:
            _seed_sides(branches.second, characters, pruning.cuts[2], pruning.spare)
            add_slopes(characters.start[TREE], pruning.spare[0, 0], k, pruning.slopes)
            for node in range(1, len(branches.parent)):
                for state in range(k):
                    characters.start[TREE, node, state] = pruning.spare[2, 0, node, state]
            seed_root(characters, TREE, pruning.cuts[2, 0])
        if has_event:
            downward(branches, characters, as_index(c), as_flag(True))
        add_slopes(characters.start[c], characters.inside[c], k, pruning.slopes)
        rate_gradient(k, pruning.series[c], pruning.slopes, pruning.gradient[c])
    if pruning.root_rule == STATIONARY:
        _add_stationary_gradient(characters, pruning.work[:, k:], pruning.gradient[TREE])
    return value


@functools.cache
def perform_address() -> int:
    """Everything that `new_pruning` makes has one type, so one address serves all."""
    return shared(_perform, new_pruning(lay_out(Tree.from_newick("(a:1,b:1);")).branches, 2, GIVEN, 0.0))


def runnable(pruning: Pruning) -> Pruning:
    return pruning._replace(address=perform_address())


@kernel
def run(pruning: Pruning, job: int) -> float:
    return call_shared(pruning.address, pin(pruning), job)


@inline
def spread_rates(index: np.ndarray, values: np.ndarray, rates: np.ndarray) -> None:
    """`index[from, to]` is the number of a value, or negative for a change that cannot happen."""
    for i in range(len(index)):
        for j in range(len(index)):
            rates[i, j] = values[index[i, j]] if index[i, j] >= 0 else 0.0


@inline
def gather_gradient(index: np.ndarray, by_change: np.ndarray, stretch: np.ndarray, gradient: np.ndarray) -> None:
    """Add the derivatives in those values, each times its `stretch`."""
    for i in range(len(index)):
        for j in range(len(index)):
            if index[i, j] >= 0:
                gradient[index[i, j]] += stretch[index[i, j]] * by_change[i, j]
