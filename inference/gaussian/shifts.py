"""A Gibbs sweep over shifts of an OU optimum: their number, their branches and their places along those branches.

Trait 0 has the shifts. Its optima are integrated out where their prior is normal, and otherwise drawn with them. The
walk is that of `events.py`, so each branch costs constant time.
"""

import math
from typing import NamedTuple

import numpy as np

from phylocause.graphs.layout import Branches
from phylocause.inference.densities import Priors, log_prior
from phylocause.inference.gaussian.events import family, pick_slide
from phylocause.inference.gaussian.messages import TWO_PI, Belief, advance, advance_shift, along_jump, condition
from phylocause.inference.gaussian.passes import Traits, arriving, close, descend, read, upward
from phylocause.inference.jit import as_flag, as_index, inline, routine
from phylocause.inference.samplers import slice_sampler


class Shifts(NamedTuple):
    log_weight: np.ndarray  # the log prior of any one set of k branches, by k
    position: np.ndarray  # by node: the share of its branch that lies before the shift
    optimum: np.ndarray  # by node; read only where optima are drawn


class Pull(NamedTuple):
    """What the sweep holds fixed."""

    alpha: float
    heat: float  # the power of the likelihood
    prior: int  # the optima's row among the priors, or -1 to integrate them out
    # A drawn optimum moves the trait's by weight * (optimum - origin). Proposals start from Normal(mean, sd).
    weight: float
    origin: float
    mean: float
    sd: float


@inline
def place(branches: Branches, traits: Traits, shifts: Shifts, pull: Pull, node: int) -> None:
    """Write a branch's shift into the core."""
    decay, position = pull.alpha * branches.length[node], shifts.position[node]
    traits.shifts[node, 0], traits.shifts[node, 1] = math.exp(-decay * position), math.exp(-decay * (1.0 - position))
    traits.shifts[node, 2] = 0.0 if pull.prior < 0 else pull.weight * (shifts.optimum[node] - pull.origin)


@inline
def _with_shift(traits: Traits, node: int, start: Belief, decay: float, position: float) -> tuple[float, float, float]:
    """With a shift to the level v, the log likelihood is constant + slope * v - information * v**2 / 2."""
    paired, late = as_flag(True), math.exp(-decay * (1.0 - position))
    belief = advance_shift(start, traits.variance[0, node], (math.exp(-decay * position), late, 0.0, 0.0))
    _, score, constant = condition(belief, read(traits.inside, 0, node, paired), paired)
    slope, information = along_jump(score, late, paired)
    return constant, slope, max(information, 0.0)


@inline
def _log_likelihood(traits: Traits, curve: tuple[float, float, float], level: float) -> float:
    """At a level, plus the normal variation about it that is integrated out."""
    constant, slope, information = curve
    wider = 1.0 + traits.jump[0] * information
    spread = 0.5 * (traits.jump[0] * (slope - information * level) ** 2 / wider - math.log(wider))
    return constant + (slope - 0.5 * information * level) * level + spread


@inline
def _optimum_density(context: tuple[Traits, Priors, Pull, tuple[float, float, float]], optimum: float) -> float:
    traits, priors, pull, curve = context
    level = pull.weight * (optimum - pull.origin)
    return pull.heat * _log_likelihood(traits, curve, level) + log_prior(priors, pull.prior, optimum)


_slice_optimum = slice_sampler(_optimum_density)


@routine
def _drawn_optimum(
    traits: Traits,
    priors: Priors,
    pull: Pull,
    curve: tuple[float, float, float],
    optimum: float,
    is_on: bool,
    rng: np.random.Generator,
) -> tuple[float, float]:
    """Update a shift's optimum, or propose one. Also gives the log weight of the shift with it (Carlin & Chib 1995)."""
    precision = pull.heat * pull.weight**2 * curve[2] + pull.sd**-2
    gradient = pull.heat * pull.weight * (curve[1] - curve[2] * pull.weight * (pull.mean - pull.origin))
    centre, sd, context = pull.mean + gradient / precision, precision**-0.5, (traits, priors, pull, curve)
    if is_on:
        optimum = _slice_optimum(context, optimum, _optimum_density(context, optimum), 3.0 * sd, rng)[0]
    else:
        optimum = centre + sd * rng.standard_normal()
    proposal = -0.5 * (((optimum - centre) / sd) ** 2 + math.log(TWO_PI * sd * sd))
    return optimum, _optimum_density(context, optimum) - proposal


@routine
def sweep_shifts(
    branches: Branches,
    traits: Traits,
    shifts: Shifts,
    priors: Priors,
    pull: Pull,
    chances: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Redraw every shift, and add each branch's conditional probability of one to `chances`."""
    events, paired, k, count = traits.events, as_flag(True), as_index(0), 0
    for node in range(len(events)):
        count += events[node]
    upward(branches, traits, k)
    stale_up_to = -1
    for index in range(len(branches.tour)):
        node = as_index(branches.tour[index] >> 1)
        if branches.tour[index] & 1:
            if node <= stale_up_to:
                close(branches, traits, k, node, paired)
            continue
        second = branches.second[node]
        if second and (events[node] | events[node + 1] | events[second]):
            _slide(branches, traits, shifts, pull, node, rng)
            stale_up_to = node
        if branches.share[node] > 0.0:
            start, decay, was_on = (
                arriving(branches, traits, k, node, paired),
                pull.alpha * branches.length[node],
                events[node] > 0,
            )
            position = rng.random()
            curve = _with_shift(traits, node, start, decay, position)
            if was_on:
                # The fresh position is only a proposal to move the shift along its branch.
                old, level = _with_shift(traits, node, start, decay, shifts.position[node]), traits.shifts[node, 2]
                gain = _log_likelihood(traits, curve, level) - _log_likelihood(traits, old, level)
                if not pull.heat * gain > -rng.standard_exponential():
                    position, curve = shifts.position[node], old
            if pull.prior < 0:
                on = pull.heat * _log_likelihood(traits, curve, 0.0)
            else:
                shifts.optimum[node], on = _drawn_optimum(
                    traits, priors, pull, curve, shifts.optimum[node], was_on, rng
                )
            belief = advance(start, traits.variance[0, node], traits.keep[0, node], 0.0, paired)
            off = pull.heat * condition(belief, read(traits.inside, 0, node, paired), paired)[2]

            count -= events[node]
            chance = 1.0 / (1.0 + math.exp(off + shifts.log_weight[count] - on - shifts.log_weight[count + 1]))
            if chance >= 0.0:  # not NaN
                events[node] = rng.random() < chance
                chances[node] += chance
            count += events[node]
            if was_on or events[node]:
                shifts.position[node], stale_up_to = position, node
                place(branches, traits, shifts, pull, node)
        if second:
            descend(branches, traits, k, node, paired)


@routine
def _slide(branches: Branches, traits: Traits, shifts: Shifts, pull: Pull, node: int, rng: np.random.Generator) -> None:
    """Offer to move a shift, with its optimum, to any place on another of the three branches that meet at a node."""
    source, target = pick_slide(branches, traits.events, node, rng)
    if source == target:
        return
    before = family(branches, traits, node)
    shifts.position[target], shifts.optimum[target] = rng.random(), shifts.optimum[source]
    place(branches, traits, shifts, pull, target)
    traits.events[source], traits.events[target] = 0, 1
    if not pull.heat * (family(branches, traits, node) - before) > -rng.standard_exponential():
        traits.events[source], traits.events[target] = 1, 0
        family(branches, traits, node)
