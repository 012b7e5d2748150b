"""One chain of the sampler, compiled: the scalars with optima integrated out, the coefficients, then the shifts."""

import math
from typing import NamedTuple

import numpy as np

from phylocause.inference.densities import NONE, block_prior
from phylocause.inference.gaussian.regression import draw_coefficients
from phylocause.inference.gaussian.shifts import sweep_shifts
from phylocause.inference.jit import Pinned, as_index, call_shared, kernel, pin, routine, shared, unpin
from phylocause.inference.samplers import Tuning, block_sampler
from phylocause.models.markov.sampler.discrete import load_rates
from phylocause.models.regimes.sampler.histories import Mover, count_changes, move_history, move_rates, path_density
from phylocause.models.regimes.sampler.likelihood import condition_on_coefficients, evaluate, heated_likelihood, pull_of
from phylocause.models.regimes.sampler.state import HISTORIES, LIKELIHOOD, SHIFTS, Chain, Problem

_FLIPS = 4
# What `_repaint` does.
MOVE_NOTHING, MOVE_HISTORIES, MOVE_RATES_TOO = range(3)


class Output(NamedTuple):
    """The first axis is the draw, but `chances` has one row, which sums over every iteration."""

    u: np.ndarray
    coefficients: np.ndarray
    shifts: np.ndarray  # [draw, node, (position, optimum)], with NaN where there is none
    log_likelihood: np.ndarray
    accepted: np.ndarray
    chances: np.ndarray
    histories: np.ndarray  # as in `RegimeDraws`; not the kernel's to fill


@routine
def _density(context: tuple[Pinned, int]) -> float:
    (problem, chain, _), block = unpin(context[0]), context[1]
    total = block_prior(problem.priors, problem.blocks, block, chain.u)
    total += evaluate(context[0]) if total > -math.inf else 0.0
    return total if total < math.inf else -math.inf


_metropolis, _slices = block_sampler(_density)


def _sweep(pinned: Pinned, _: int) -> float:
    problem, chain, chances, rng = unpin(pinned)
    pull = pull_of(problem, chain, problem.places.root_optimum)
    sweep_shifts(problem.branches, chain.traits, chain.shifts, problem.priors, pull, chances, rng)
    return 0.0


def _repaint(pinned: Pinned, job: int) -> float:
    """Returns the log density of the histories, given their rates."""
    problem, chain, rng = unpin(pinned)
    histories, total = chain.histories, 0.0
    for c in range(len(histories.places)):
        which, first, stop = histories.places[c]
        if job >= MOVE_HISTORIES:
            load_rates(histories.discrete, c, chain.u[first:stop])
            pull = chain.coefficients[2], chain.weights[which], chain.rates[0, 0], chain.heat[0]
            move_history(pin(Mover(problem.branches, chain.traits, chain.segments, histories, c, *pull)), rng)
        count_changes(chain.segments, histories, c)
        if job == MOVE_RATES_TOO:
            move_rates(problem.priors, histories, c, chain.u, rng)
        total += math.log(
            histories.discrete.characters.root[c, chain.segments.root[which] - chain.segments.first_regime[which]]
        )
        for rate in range(stop - first):
            total += path_density(histories, c, rate, chain.u[first + rate])
    for node in range(chain.traits.drift.shape[1]):
        chain.traits.drift[0, node] = 0.0
    return total


def with_routines(problem: Problem, chain: Chain) -> Problem:
    """Compile the parts that this problem needs."""
    rng = np.random.default_rng(0)
    problem.routines[LIKELIHOOD] = shared(heated_likelihood, (problem, chain, rng))
    problem.routines[SHIFTS] = problem.has_events and shared(_sweep, (problem, chain, np.zeros(1), rng))
    problem.routines[HISTORIES] = len(chain.histories.places) and shared(_repaint, (problem, chain, rng))
    return problem


@routine
def _flip(pinned: Pinned, current: float) -> tuple[float, bool]:
    """Offer to flip the shifts of one or two branches, anywhere, with every optimum integrated out.

    The sweep holds the hypotheses' optima fixed, so alone it crosses slowly between rival accounts of one regime.
    """
    _, chain, rng = unpin(pinned)
    events, position, count = chain.traits.events, chain.shifts.position, 0
    a, b = (
        chain.doubtful[int(rng.random() * len(chain.doubtful))],
        chain.doubtful[int(rng.random() * len(chain.doubtful))],
    )
    b = a if rng.random() < 0.25 else b
    for node in range(len(events)):
        count += events[node]
    was_a, was_b = events[a], events[b]
    for node in (a, b):
        if not events[node]:
            position[node] = rng.random()
    events[a], events[b] = 1 - was_a, 1 - was_b
    change = 1 - 2 * as_index(was_a) + (a != b) * (1 - 2 * as_index(was_b))
    log_odds = chain.shifts.log_weight[count + change] - chain.shifts.log_weight[count]
    proposed = evaluate(pinned)
    if proposed < math.inf and proposed - current + log_odds > -rng.standard_exponential():
        return proposed, True
    events[a], events[b] = was_a, was_b
    return current, False


@routine
def _run(problem: Problem, chain: Chain, tuning: Tuning, thinning: int, out: Output, rng: np.random.Generator) -> None:
    pinned, with_chances = pin((problem, chain, rng)), pin((problem, chain, out.chances[0], rng))
    for iteration in range(len(out.u) * thinning):
        draw, likelihood, is_current = iteration // thinning, evaluate(pinned), True
        for block in range(problem.routines[HISTORIES] != 0, len(problem.blocks) - 1):
            first, stop = problem.blocks[block], problem.blocks[block + 1]
            context, u, factor = (pinned, block), chain.u[first:stop], tuning.factor[block]
            current = likelihood + block_prior(problem.priors, problem.blocks, block, chain.u)
            current, is_current = _metropolis(context, u, chain.spare, tuning.centre[first:stop], factor, current, rng)
            out.accepted[draw, block] += is_current
            if rng.random() < tuning.slice_chance[block]:
                current, is_current = _slices(context, u, chain.spare, factor, current, rng), True
            likelihood = current - block_prior(problem.priors, problem.blocks, block, chain.u)
        if problem.has_events and problem.places.root_optimum == NONE:
            for _ in range(_FLIPS if len(chain.segments.first) else 1):
                likelihood, is_current = _flip(pinned, likelihood)
        if not is_current:
            evaluate(pinned)
        draw_coefficients(chain.coefficients[0], chain.coefficients[1], chain.work, rng, chain.coefficients[2])
        for is_repainted in range(1 + (problem.routines[HISTORIES] != 0)):
            if is_repainted:
                call_shared(problem.routines[HISTORIES], pinned, MOVE_RATES_TOO)
                evaluate(pinned)
            out.log_likelihood[draw] = condition_on_coefficients(problem, chain)
        if (iteration + 1) % thinning == 0:
            for index in range(len(chain.u)):
                out.u[draw, index] = chain.u[index]
            for column in range(out.coefficients.shape[1]):
                out.coefficients[draw, column] = chain.coefficients[2, column]
            for node in range(out.shifts.shape[1]):
                out.shifts[draw, node, 0] = chain.shifts.position[node] if chain.traits.events[node] else math.nan
                out.shifts[draw, node, 1] = chain.shifts.optimum[node]
        if problem.has_events:
            call_shared(problem.routines[SHIFTS], with_chances, 0)


@kernel
def run_regime_chain(
    problem: Problem, chain: Chain, tuning: Tuning, thinning: int, out: Output, rng: np.random.Generator
) -> None:
    """Fill `out`, which must start as zeros, keeping one iteration in every `thinning`."""
    _run(problem, chain, tuning, thinning, out, rng)


@kernel
def load_draw(problem: Problem, chain: Chain, moves: tuple[bool, bool], rng: np.random.Generator) -> float:
    """Bring the core up to date with a chain's values, and give their log likelihood with that of any histories.

    It then sweeps the shifts, or the histories, as `moves` says.
    """
    pinned, unwanted = pin((problem, chain, rng)), chain.histories.drift
    evaluate(pinned)
    log_likelihood = condition_on_coefficients(problem, chain)
    if problem.routines[HISTORIES]:
        job = MOVE_HISTORIES if moves[1] else MOVE_NOTHING
        log_likelihood += call_shared(problem.routines[HISTORIES], pinned, job)
    if moves[0]:
        call_shared(problem.routines[SHIFTS], pin((problem, chain, unwanted, rng)), 0)
    return log_likelihood
