"""One chain of the sampler, compiled.

An iteration updates each block of scalars with the coefficients integrated out, draws the coefficients, and then
sweeps the events and the unknown causes.
"""

import math
from typing import NamedTuple

import numpy as np

from phylocause.inference.densities import log_prior, scalar
from phylocause.inference.gaussian.events import sweep
from phylocause.inference.gaussian.regression import draw_coefficients, profile
from phylocause.inference.jit import Pinned, call_shared, inline, kernel, pin, routine, shared, unpin
from phylocause.inference.samplers import Tuning, block_sampler
from phylocause.models.causal.sampler.likelihood import (
    coefficient_run,
    integrate_node,
    load_node,
    refresh_character,
    refresh_node,
    residual,
)
from phylocause.models.causal.sampler.state import JUMPS, Chain, Problem
from phylocause.models.causal.sampler.unknowns import sweep_unknowns

_DENSITY, _EVENTS, _UNKNOWNS = range(3)


class Output(NamedTuple):
    """The first axis is the draw."""

    u: np.ndarray
    coefficients: np.ndarray  # [draw, (value, score, information), column], as `profile` defines the last two
    events: np.ndarray
    unknowns: np.ndarray
    log_likelihood: np.ndarray
    accepted: np.ndarray  # [draw, block]: how many of its proposals were taken


def _block_density(pinned: Pinned, job: int) -> float:
    """The terms of the log posterior that a block's scalars enter. `job` is twice the block, and 1 to refresh them."""
    (problem, chain, _), (block, refresh) = unpin(pinned), divmod(job, 2)
    count, total = len(chain.traits.paired), 0.0
    for index in range(problem.blocks[block], problem.blocks[block + 1]):
        total += log_prior(problem.priors, index, chain.u[index])
    if not total > -math.inf:
        return -math.inf
    n_events, ratio_block = int(chain.event_shares[0]), chain.log_likelihood.shape[1]
    if count <= block < ratio_block:
        # Never kept, since a sweep leaves its messages rescaled.
        refresh_character(problem, chain, block)
        return total + chain.log_likelihood[0, block] if chain.log_likelihood[0, block] < math.inf else -math.inf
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
def _fresh_density(context: tuple[int, Pinned, int]) -> float:
    address, pinned, block = context
    return call_shared(address, pinned, 2 * block + 1)


_metropolis, _slices = block_sampler(_fresh_density)


@inline
def _copy_likelihoods(chain: Chain, block: int, source: int, target: int) -> None:
    for k in range(len(chain.traits.paired)):
        if block in (k, chain.log_likelihood.shape[1]):
            chain.log_likelihood[target, k] = chain.log_likelihood[source, k]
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
    context, u, factor = (problem.routines[_DENSITY], pinned, block), chain.u[first:stop], tuning.factor[block]
    current, accepted = _metropolis(context, u, chain.spare, tuning.centre[first:stop], factor, current, rng)
    if not accepted:
        _copy_likelihoods(chain, block, 1, 0)
        if len(chain.traits.paired) <= block < chain.log_likelihood.shape[1]:
            _fresh_density(context)
    if rng.random() < tuning.slice_chance[block]:
        _slices(context, u, chain.spare, factor, current, rng)
    return accepted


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
        out.log_likelihood[draw] += chain.log_likelihood[0, k]
        for j in range(own - first):
            recorded = out.coefficients[draw, :, first + j]
            recorded[0] = value[j]
            recorded[1], recorded[2] = profile(chain.gram[0, k], mean, sd, chain.work, j)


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
    problem.routines[_UNKNOWNS] = problem.unknowns.size and shared(sweep_unknowns, moving)
    return problem


@routine
def _run(problem: Problem, chain: Chain, tuning: Tuning, thinning: int, out: Output, rng: np.random.Generator) -> None:
    branches, traits, count = problem.branches, chain.traits, len(chain.traits.paired)
    has_events, has_unknowns = problem.routines[_EVENTS] != 0, problem.routines[_UNKNOWNS] != 0
    changed, pinned = True, pin((problem, chain, rng))
    for iteration in range(len(out.u) * thinning):
        draw, is_kept = iteration // thinning, (iteration + 1) % thinning == 0
        if changed:
            _list_events(problem, chain)
            for k in range(count):
                _fresh_density((problem.routines[_DENSITY], pinned, k))
        for block in range(len(problem.blocks) - 1):
            out.accepted[draw, block] += _update_block(pinned, tuning, block)
        if is_kept or has_events or has_unknowns:
            for k in range(count):
                _settle(problem, chain, k, out, draw if is_kept else -1, rng)
        if is_kept:
            for index in range(len(chain.u)):
                out.u[draw, index] = chain.u[index]
            for node in range(out.events.shape[1]):
                out.events[draw, node] = traits.events[node]
            for index in range(problem.unknowns.shape[1]):
                out.unknowns[draw, index] = chain.values[problem.unknowns[1, index], problem.unknowns[0, index]]
        if has_events or has_unknowns:
            for k in range(count):
                traits.root[k] = chain.coefficients[1, coefficient_run(problem, k)[0]] ** 2
                for tip in range(len(branches.tip_nodes)):
                    traits.value[k, tip] = residual(problem, chain, k, branches.tip_nodes[tip])
        changed = has_events and call_shared(problem.routines[_EVENTS], pinned, 0) > 0.0
        if has_unknowns:
            call_shared(problem.routines[_UNKNOWNS], pinned, 0)
            changed = True


@kernel
def run_chain(
    problem: Problem, chain: Chain, tuning: Tuning, thinning: int, out: Output, rng: np.random.Generator
) -> None:
    """Fill `out`, which must start as zeros, keeping one iteration in every `thinning`."""
    _run(problem, chain, tuning, thinning, out, rng)
