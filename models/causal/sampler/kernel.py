"""One chain of the sampler, compiled.

An iteration updates each block of scalars with the coefficients integrated out, draws the coefficients, and then
moves the liabilities, the events, and whatever else is unknown. To estimate the evidence, the likelihood of the data
can be raised to a power, the heat.
"""

import math
from typing import NamedTuple

import numpy as np

from phylocause.inference.densities import NONE, block_prior, scalar
from phylocause.inference.gaussian.events import sweep
from phylocause.inference.gaussian.regression import draw_coefficients, profile, sum_of_squares
from phylocause.inference.jit import Pinned, as_index, call_shared, inline, kernel, pin, routine, shared, unpin
from phylocause.inference.samplers import Tuning, block_sampler
from phylocause.models.causal.sampler.liabilities import RULED_OUT, is_transported, log_seen, move_liabilities
from phylocause.models.causal.sampler.likelihood import (
    coefficient_run,
    integrate_node,
    is_pinned,
    load_node,
    load_residuals,
    refresh_character,
    refresh_node,
)
from phylocause.models.causal.sampler.lineages import move_lineages
from phylocause.models.causal.sampler.state import FAMILY, IS_LATENT, JUMPS, LEVEL, WITHIN_SD, Chain, Problem
from phylocause.models.causal.sampler.transport import BEGIN, FOLLOW, REDRAW, UNDO, transport
from phylocause.models.causal.sampler.unknowns import sweep_unknowns
from phylocause.models.families import THRESHOLD

_DENSITY, _TRANSPORT, _LIABILITIES, _EVENTS, _UNKNOWNS, _LINEAGES = range(6)
_STEP = 1e-3


class Output(NamedTuple):
    """The first axis is the draw."""

    u: np.ndarray
    coefficients: np.ndarray  # [draw, (value, score, information), column], as `profile` defines the last two
    events: np.ndarray
    unknowns: np.ndarray  # and then the scales of any heavy-tailed branches
    log_likelihood: np.ndarray  # what the heat multiplies
    accepted: np.ndarray  # [draw, block]: how many of its proposals were taken


def _block_density(pinned: Pinned, job: int) -> float:
    """The terms of the log posterior that a block's scalars enter. `job` is twice the block, and 1 to refresh them."""
    (problem, chain, _), (block, refresh) = unpin(pinned), divmod(job, 2)
    count, total = len(chain.traits.paired), block_prior(problem.priors, problem.blocks, block, chain.u)
    if not total > -math.inf:
        return -math.inf
    n_events, ratio_block = int(chain.event_shares[0]), chain.log_likelihood.shape[1]
    if count <= block < ratio_block:
        # Never kept, since a sweep leaves its messages rescaled.
        refresh_character(problem, chain, block)
        total += chain.heat[0] * chain.log_likelihood[0, block]
        return total if total < math.inf else -math.inf
    if block == ratio_block + 1:
        rate = scalar(problem.priors, chain.u, len(chain.u) - 1)
        for event in range(1, n_events + 1):
            hazard = rate * chain.event_shares[event]
            total += hazard + math.log(-math.expm1(-hazard))
        return total - rate
    for k in range(count):
        if k == block or (block == ratio_block and n_events and problem.nodes[k, JUMPS]):
            if refresh:
                refresh_node(problem, chain, k)
            total += chain.log_likelihood[0, k]
    return total if total < math.inf else -math.inf


@inline
def _shared_density(context: tuple[int, Pinned, int]) -> float:
    address, pinned, job = context
    return call_shared(address, pinned, job)


_metropolis, _slices = block_sampler(_shared_density)


@inline
def _copy_likelihoods(chain: Chain, block: int, source: int, target: int) -> None:
    for k in range(len(chain.traits.paired)):
        if block in (k, chain.log_likelihood.shape[1]):
            chain.log_likelihood[target, k] = chain.log_likelihood[source, k]
            chain.constant[target, k] = chain.constant[source, k]
            for a in range(chain.gram.shape[2]):
                for b in range(chain.gram.shape[3]):
                    chain.gram[target, k, a, b] = chain.gram[source, k, a, b]


@inline
def _update_block(pinned: Pinned, tuning: Tuning, block: int) -> bool:
    """One independence proposal, and at times a slice step along each axis. Says whether the proposal was taken."""
    problem, chain, rng = unpin(pinned)
    first, stop = problem.blocks[block], problem.blocks[block + 1]
    current = call_shared(problem.routines[_DENSITY], pinned, 2 * block)
    _copy_likelihoods(chain, block, 0, 1)
    context = problem.routines[_DENSITY], pinned, 2 * block + 1
    u, factor = chain.u[first:stop], tuning.factor[block]
    current, accepted = _metropolis(context, u, chain.spare, tuning.centre[first:stop], factor, current, rng)
    if not accepted:
        _copy_likelihoods(chain, block, 1, 0)
        if len(chain.traits.paired) <= block < chain.log_likelihood.shape[1]:
            _shared_density(context)
    if rng.random() < tuning.slice_chance[block]:
        _slices(context, u, chain.spare, factor, current, rng)
    return accepted


@inline
def _transport_node(pinned: Pinned, tuning: Tuning, k: int) -> bool:
    """As `_update_block`, for a node whose coefficients and liabilities move with its scalars."""
    problem, chain, rng = unpin(pinned)
    address, first, stop = problem.routines[_TRANSPORT], problem.blocks[k], problem.blocks[k + 1]
    u, centre, factor = chain.u[first:stop], tuning.centre[first:stop], tuning.factor[k]
    current = call_shared(address, pinned, 4 * k + BEGIN)
    is_usable, accepted = current > -math.inf, False
    if is_usable:
        accepted = _metropolis((address, pinned, 4 * k + REDRAW), u, chain.spare, centre, factor, current, rng)[1]
    if not accepted:
        call_shared(address, pinned, 4 * k + UNDO)
    if is_usable and rng.random() < tuning.slice_chance[k]:
        context = address, pinned, 4 * k + FOLLOW
        _slices(context, u, chain.spare, factor, _shared_density(context), rng)
    return accepted


@routine
def _score_pinned(pinned: Pinned, k: int, recorded: np.ndarray) -> None:
    """Record the slope of the log likelihood in each pinned coefficient, with the liabilities following. Were they
    held, its variance would grow without limit as their noise shrinks."""
    problem, chain, _ = unpin(pinned)
    address, (first, own) = problem.routines[_TRANSPORT], coefficient_run(problem, k)
    for column in range(first, own):
        if not is_pinned(problem, chain, column):
            continue
        at, rise = chain.coefficients[2, column], 0.0
        call_shared(address, pinned, 4 * k + BEGIN)
        for side in (-1.0, 1.0):
            chain.coefficients[2, column] = at + side * _STEP
            rise += side * call_shared(address, pinned, 4 * k + FOLLOW)
        call_shared(address, pinned, 4 * k + UNDO)
        recorded[1, column], recorded[2, column] = rise / (2.0 * _STEP), 0.0


@inline
def _settle(problem: Problem, chain: Chain, k: int, out: Output, draw: int, rng: np.random.Generator) -> None:
    """Draw node k's coefficients, and record them unless `draw` is negative."""
    first, own = coefficient_run(problem, k)
    mean, sd, value = (
        chain.coefficients[0, first:own],
        chain.coefficients[1, first:own],
        chain.coefficients[2, first:own],
    )
    load_node(problem, chain, k)
    integrate_node(problem, chain, k)
    draw_coefficients(mean, sd, chain.work, rng, value)
    if draw >= 0:
        if problem.nodes[k, FAMILY] == NONE and not problem.nodes[k, IS_LATENT]:
            squares = sum_of_squares(chain.gram[0, k], value) / chain.heat[0]
            out.log_likelihood[draw] += chain.constant[0, k] - 0.5 * squares
        for j in range(own - first):
            recorded = out.coefficients[draw, :, first + j]
            recorded[0] = value[j]
            recorded[1], recorded[2] = profile(chain.gram[0, k], mean, sd, chain.work, j)


@inline
def _other_log_likelihoods(problem: Problem, chain: Chain) -> float:
    """Of the discrete and counted traits, and of the sampled causes against the normal that takes their place."""
    count, total = len(chain.traits.paired), 0.0
    for block in range(count, chain.log_likelihood.shape[1]):
        total += chain.log_likelihood[0, block]
    for k in range(count):
        for tip in range(problem.role.shape[1] if problem.nodes[k, LEVEL] == 1 else 0):
            total += log_seen(problem, chain, k, tip, chain.values[k, tip]) if problem.is_seen[k, tip] else 0.0
    for index in range(problem.swept.shape[1]):
        tip, variable = problem.swept[0, index], problem.swept[1, index]
        value, chances = chain.values[variable, tip], problem.chances[index]
        if variable < count:
            total += 0.5 * value * value
            if problem.nodes[variable, WITHIN_SD] == NONE:  # otherwise it is among the individuals
                gap = value - chain.measured[variable, 0, tip] - chain.measured[variable, 2, tip]
                total -= 0.5 * gap * gap / chain.measured[variable, 1, tip]
        elif problem.character_of[variable] == NONE and problem.is_factor[variable]:
            total += RULED_OUT * (1.0 - chances[int(value)])
    return total


@inline
def _list_events(problem: Problem, chain: Chain) -> None:
    n_events = 0
    for node in range(len(chain.traits.events)):
        if chain.traits.events[node]:
            n_events += 1
            chain.event_shares[n_events] = problem.branches.share[node]
    chain.event_shares[0] = n_events


def _sweep_events(pinned: Pinned, _: int) -> float:
    problem, chain, rng = unpin(pinned)
    rate = scalar(problem.priors, chain.u, len(chain.u) - 1)
    return 1.0 * sweep(problem.branches, chain.traits, chain.discrete.characters, rate, rng)


def with_routines(problem: Problem, chain: Chain, has_events: bool) -> Problem:
    """Compile the parts that this problem needs."""
    moving = (problem, chain, np.random.default_rng(0))
    problem.routines[_DENSITY] = shared(_block_density, moving)
    problem.routines[_EVENTS] = has_events and shared(_sweep_events, moving)
    problem.routines[_UNKNOWNS] = problem.swept.size and shared(sweep_unknowns, moving)
    problem.routines[_LIABILITIES] = (problem.nodes[:-1, FAMILY] != NONE).any() and shared(move_liabilities, moving)
    problem.routines[_TRANSPORT] = (problem.nodes[:-1, FAMILY] > THRESHOLD).any() and shared(transport, moving)
    has_lineages = problem.nodes[:, IS_LATENT].any() or chain.scales.size or chain.normals.size
    problem.routines[_LINEAGES] = has_lineages and shared(move_lineages, moving)
    return problem


@routine
def _run(problem: Problem, chain: Chain, tuning: Tuning, thinning: int, out: Output, rng: np.random.Generator) -> None:
    traits, count, n_unknowns, has_moves = chain.traits, len(chain.traits.paired), problem.unknowns.shape[1], False
    for move in range(_LIABILITIES, len(problem.routines)):
        has_moves |= problem.routines[move] != 0
    changed, pinned = True, pin((problem, chain, rng))
    for iteration in range(len(out.u) * thinning):
        draw, is_kept = iteration // thinning, (iteration + 1) % thinning == 0
        if changed:
            _list_events(problem, chain)
            for k in range(count):
                _shared_density((problem.routines[_DENSITY], pinned, 2 * k + 1))
        for block in range(len(problem.blocks) - 1):
            if block >= count or not is_transported(problem, chain, block):
                out.accepted[draw, block] += _update_block(pinned, tuning, block)
        if is_kept or has_moves:
            for k in range(count):
                _settle(problem, chain, k, out, draw if is_kept else -1, rng)
        if is_kept:
            out.log_likelihood[draw] += _other_log_likelihoods(problem, chain)
            for index in range(len(chain.u)):
                out.u[draw, index] = chain.u[index]
            for node in range(out.events.shape[1]):
                out.events[draw, node] = traits.events[node]
            for index in range(n_unknowns):
                out.unknowns[draw, index] = chain.values[problem.unknowns[1, index], problem.unknowns[0, index]]
            for index in range(chain.scales.size):
                out.unknowns[draw, n_unknowns + index] = chain.scales[divmod(index, len(traits.events))]
        changed = False
        for k in range(count if has_moves else 0):
            if is_transported(problem, chain, k):
                out.accepted[draw, k] += _transport_node(pinned, tuning, k)
                if is_kept:
                    _score_pinned(pinned, as_index(k), out.coefficients[draw])
            # The root can integrate an intercept out only where the likelihood has its full power.
            load_residuals(problem, chain, k, chain.heat[0] < 1.0)
        for move in range(_LIABILITIES, len(problem.routines)):
            if problem.routines[move]:
                changed |= call_shared(problem.routines[move], pinned, 0) > 0.0 or move != _EVENTS


@kernel
def run_chain(
    problem: Problem, chain: Chain, tuning: Tuning, thinning: int, out: Output, rng: np.random.Generator
) -> None:
    """Fill `out`, which must start as zeros, keeping one iteration in every `thinning`."""
    _run(problem, chain, tuning, thinning, out, rng)
