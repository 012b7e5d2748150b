"""Sampling the histories of the discrete columns that set the optimum.

A history enters the trait only through how far each branch pulls it. So a new history is proposed from the column's own
Markov model, the change in that pull goes into the Gaussian core as a drift, and the trait accepts or refuses it.
"""

import math
from typing import NamedTuple

import numpy as np

from phylocause.graphs.layout import Branches
from phylocause.inference.densities import Priors, log_prior
from phylocause.inference.gaussian.events import family
from phylocause.inference.gaussian.passes import Traits, close, descend, upward
from phylocause.inference.jit import Pinned, as_flag, as_index, call_shared, inline, kernel, pin, routine, unpin
from phylocause.inference.markov.histories import Steps, choose, draw_path, fill_steps
from phylocause.inference.samplers import slice_sampler
from phylocause.models.markov.sampler.discrete import Discrete
from phylocause.models.regimes.painting import Segments


class Histories(NamedTuple):
    """Each character paints one hypothesis. Its rates are a run of the chain's scalars."""

    discrete: Discrete
    places: np.ndarray  # [character, (its painting, its first scalar, its last and one more)]
    highest: np.ndarray  # by character: the highest rate that `steps` has room for
    longest: float  # of the branches
    steps: Steps
    proposal: Segments
    path: np.ndarray
    counts: np.ndarray  # [(changes, time), rate]
    ends: np.ndarray  # by node: the proposed state at the end of its branch
    drift: np.ndarray  # by node: its drift before the proposal
    hubs: np.ndarray  # the splits whose whole clades are redrawn, repeated by how often


class Mover(NamedTuple):
    """One character, and what its history does to the trait."""

    branches: Branches
    traits: Traits
    segments: Segments
    histories: Histories
    c: int
    levels: np.ndarray  # by regime: its optimum
    weight: float
    alpha: float
    heat: float


@inline
def _state_at(segments: Segments, which: int, node: int) -> int:
    return segments.regime[segments.stop[which, node] - 1] - segments.first_regime[which]


@inline
def _pull(mover: Mover, segments: Segments, which: int, node: int) -> float:
    first = segments.first[which, node]
    pull = 0.0 if node else mover.levels[segments.regime[first]]
    for index in range(first, segments.stop[which, node]):
        level = mover.levels[segments.regime[index]]
        pull = level + (pull - level) * math.exp(-mover.alpha * segments.length[index])
    return mover.weight * pull


@routine
def _propose_branch(pinned: Pinned, node: int, start: int, end: int, rng: np.random.Generator) -> bool:
    """Draw a path, and put its change of pull into the core. Says whether there was room for it."""
    mover = unpin(pinned)
    own, which, new, old = mover.histories, mover.histories.places[mover.c, 0], mover.histories.proposal, mover.segments
    k, time, first = own.discrete.characters.size[mover.c], own.discrete.branches.length[node], old.first[which, node]
    chance, done = own.discrete.characters.chance[mover.c, start * k + end, node], 0.0
    count = draw_path(own.steps, k, (start, end), time, chance, own.path, rng)
    own.ends[node], own.drift[node] = end, mover.traits.drift[0, node]
    if first + count >= old.first[which, node + 1]:
        return False
    new.stop[which, node], new.regime[first] = first + count + 1, old.first_regime[which] + start
    for change in range(count):
        new.length[first + change], done = (own.path[change, 0] - done) * time, own.path[change, 0]
        new.regime[first + change + 1] = old.first_regime[which] + int(own.path[change, 1])
    new.length[first + count] = (1.0 - done) * time
    if count or old.stop[which, node] > first + 1 or old.regime[first] != new.regime[first]:
        mover.traits.drift[0, node] += _pull(mover, new, which, node) - _pull(mover, old, which, node)
    return True


@routine
def _settle(pinned: Pinned, node: int, is_taken: bool) -> None:
    mover = unpin(pinned)
    which, new, old = mover.histories.places[mover.c, 0], mover.histories.proposal, mover.segments
    if not is_taken:
        mover.traits.drift[0, node] = mover.histories.drift[node]
        return
    old.stop[which, node] = new.stop[which, node]
    for index in range(old.first[which, node], old.stop[which, node]):
        old.regime[index], old.length[index] = new.regime[index], new.length[index]
    old.root[which] = old.regime[old.first[which, 0]]


@routine
def _draw_ends(pinned: Pinned, node: int, start: int, below: np.ndarray, rng: np.random.Generator) -> tuple[int, int]:
    """A branch's first and last state, given how likely each last state makes the rest. The root's first is free."""
    mover = unpin(pinned)
    characters, weights = mover.histories.discrete.characters, mover.histories.steps.weights
    k, chance = characters.size[mover.c], characters.chance[mover.c]
    if not node:
        for i in range(k):
            weights[i] = 0.0
            for j in range(k):
                weights[i] += characters.root[mover.c, i] * chance[i * k + j, 0] * below[j]
        start = choose(weights, k, rng.random())
    for j in range(k):
        weights[j] = chance[start * k + j, node] * below[j]
    return start, choose(weights, k, rng.random())


@routine
def _move_family(pinned: Pinned, node: int, rng: np.random.Generator) -> bool:
    """Redraw a split's state and its three branches. Says whether the core's messages were touched."""
    mover = unpin(pinned)
    branches, own, c, which = mover.branches, mover.histories, mover.c, mover.histories.places[mover.c, 0]
    characters, members = own.discrete.characters, (node, node + 1, as_index(branches.second[node]))
    k, below = characters.size[c], characters.outside[c, node]
    for state in range(k):
        below[state] = 1.0
        for child in members[1:]:
            held = characters.chance[c, state * k + _state_at(mover.segments, which, child), child]
            below[state] *= held if branches.second[child] else characters.top[c, child, state]
    start, end = _draw_ends(pinned, node, _state_at(mover.segments, which, as_index(branches.parent[node])), below, rng)
    has_room = _propose_branch(pinned, node, start, end, rng)
    for child in members[1:]:
        last = _state_at(mover.segments, which, child)
        if not branches.second[child]:
            last = _draw_ends(pinned, child, end, characters.inside[c, child], rng)[1]
        has_room &= _propose_branch(pinned, child, end, last, rng)
    drift, is_moved = mover.traits.drift[0], False
    for member in members:
        is_moved |= drift[member] != own.drift[member]
    gain = 0.0
    for sign in range(2 * (is_moved and has_room)):  # with the new drifts, and then with the old
        gain += (1 - 2 * sign) * family(branches, mover.traits, node)
        for member in members:
            drift[member], own.drift[member] = own.drift[member], drift[member]
    is_taken = has_room and (not is_moved or mover.heat * gain > -rng.standard_exponential())
    for member in members:
        _settle(pinned, member, is_taken)
    if is_moved and is_taken:
        family(branches, mover.traits, node)
    return is_moved and is_taken


@routine
def _move_clade(pinned: Pinned, top: int, rng: np.random.Generator) -> None:
    """Redraw a whole clade. Only this can change a polytomy, or cross between far-apart accounts of the root."""
    mover = unpin(pinned)
    branches, own, k, has_room, last = mover.branches, mover.histories, as_index(0), True, top
    while branches.second[last]:
        last = as_index(branches.second[last])
    before, inherited = upward(branches, mover.traits, k), as_index(branches.parent[top])
    own.ends[inherited] = _state_at(mover.segments, own.places[mover.c, 0], inherited)
    for node in range(top, last + 1):
        start = end = own.ends[branches.parent[node]]
        if own.discrete.branches.length[node] > 0.0 or not node:
            start, end = _draw_ends(pinned, node, start, own.discrete.characters.inside[mover.c, node], rng)
        has_room &= _propose_branch(pinned, node, start, end, rng)
    is_taken = has_room and mover.heat * (upward(branches, mover.traits, k) - before) > -rng.standard_exponential()
    for node in range(top, last + 1):
        _settle(pinned, node, is_taken)


@routine
def move_history(pinned: Pinned, rng: np.random.Generator) -> None:
    """The core must hold the trait's residuals, and the character its rates."""
    mover = unpin(pinned)
    branches, traits, own, k, paired = mover.branches, mover.traits, mover.histories, as_index(0), as_flag(True)
    call_shared(own.discrete.address, pin(own.discrete), mover.c)
    fill_steps(own.discrete.rates[mover.c], own.discrete.characters.size[mover.c], own.longest, own.steps)
    _move_clade(pinned, own.hubs[int(rng.random() * len(own.hubs))], rng)
    upward(branches, traits, k)
    stale_up_to = -1
    for index in range(len(branches.tour)):
        node = as_index(branches.tour[index] >> 1)
        if branches.tour[index] & 1:
            if node <= stale_up_to:
                close(branches, traits, k, node, paired)
        elif branches.second[node]:
            stale_up_to = node if _move_family(pinned, node, rng) else stale_up_to
            descend(branches, traits, k, node, paired)


@routine
def count_changes(segments: Segments, histories: Histories, c: int) -> None:
    """For each of a character's rates, its number of changes and the time in which they could have happened."""
    (which, first, stop), index, counts = histories.places[c], histories.discrete.rate_of[c], histories.counts
    for rate in range(stop - first):
        counts[0, rate], counts[1, rate] = 0.0, 0.0
    for node in range(segments.stop.shape[1]):
        for segment in range(segments.first[which, node], segments.stop[which, node]):
            state = segments.regime[segment] - segments.first_regime[which]
            for other in range(histories.discrete.characters.size[c]):
                if index[state, other] >= 0:
                    counts[1, index[state, other]] += segments.length[segment]
            if segment + 1 < segments.stop[which, node]:
                counts[0, index[state, segments.regime[segment + 1] - segments.first_regime[which]]] += 1.0


@inline
def path_density(histories: Histories, c: int, rate: int, u: float) -> float:
    """The part of a history's log density that one log rate enters."""
    value = math.exp(u)
    return (
        histories.counts[0, rate] * u - histories.counts[1, rate] * value
        if value <= histories.highest[c]
        else -math.inf
    )


@inline
def _rate_density(context: tuple[Priors, Histories, int, int], u: float) -> float:
    priors, histories, c, rate = context
    return log_prior(priors, histories.places[c, 1] + rate, u) + path_density(histories, c, rate, u)


_slice_rate = slice_sampler(_rate_density)


@routine
def move_rates(priors: Priors, histories: Histories, c: int, u: np.ndarray, rng: np.random.Generator) -> None:
    """After `count_changes`. Given its history, a character's rates are independent."""
    first = histories.places[c, 1]
    for rate in range(histories.places[c, 2] - first):
        context, width = (priors, histories, c, rate), 3.0 / math.sqrt(1.0 + histories.counts[0, rate])
        u[first + rate] = _slice_rate(context, u[first + rate], _rate_density(context, u[first + rate]), width, rng)[0]


@kernel
def paint(branches: Branches, segments: Segments, which: int, changes: np.ndarray) -> bool:
    """From rows of (node, share of its branch before the change, new state), in order, of which the first is the
    root's state. Says whether they had room."""
    row, offset = 1, segments.first_regime[which]
    segments.root[which] = offset + int(changes[0, 2])
    for node in range(len(branches.parent)):
        index, done, time = segments.first[which, node], 0.0, branches.length[node]
        segments.regime[index] = (
            segments.regime[segments.stop[which, branches.parent[node]] - 1] if node else segments.root[which]
        )
        while row < len(changes) and changes[row, 0] == node:
            if index + 1 >= segments.first[which, node + 1]:
                return False
            segments.length[index], done = (changes[row, 1] - done) * time, changes[row, 1]
            segments.regime[index + 1], index, row = offset + int(changes[row, 2]), index + 1, row + 1
        segments.length[index], segments.stop[which, node] = (1.0 - done) * time, index + 1
    return True


def changes_of(branches: Branches, segments: Segments, which: int) -> np.ndarray:
    """The rows that `paint` takes."""
    offset, first, stop = segments.first_regime[which], segments.first[which], segments.stop[which]
    rows = [(0, 0.0, segments.root[which] - offset)]
    for node in np.flatnonzero(stop - first[:-1] > 1).tolist():
        shares = np.cumsum(segments.length[first[node] : stop[node] - 1]) / branches.length[node]
        rows += zip([node] * len(shares), shares, segments.regime[first[node] + 1 : stop[node]] - offset, strict=True)
    return np.array(rows, float)
