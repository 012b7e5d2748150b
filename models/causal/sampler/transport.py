"""One move of a counted outcome's scalars, coefficients and liabilities together.

Where each species' count says little, the liabilities pin the scalars far more tightly than the data do, whether their
values or their standardised residuals are held. So each count is stood in for by a normal measurement of its liability.
Under those, the coefficients are drawn afresh and the liabilities keep their standard scores, which are nearly
independent of the scalars. The Metropolis ratio restores the true likelihood, so a poor stand-in costs only speed.
"""

import math

from phylocause.inference.densities import NONE, block_prior
from phylocause.inference.gaussian.gram import fill_gram
from phylocause.inference.gaussian.passes import upward
from phylocause.inference.gaussian.regression import draw_coefficients
from phylocause.inference.jit import Pinned, as_index, inline, routine, unpin
from phylocause.models.causal.sampler.liabilities import log_seen, mark_origin, visit
from phylocause.models.causal.sampler.likelihood import (
    coefficient_run,
    integrate_node,
    liability_noise,
    load_node,
    load_residuals,
)
from phylocause.models.causal.sampler.state import Chain, Problem
from phylocause.models.individuals import ABSENT

# What `transport` is asked to do: to start from the chain as it is; to follow its new scalars, with fresh coefficients
# or with those that it has; or to go back to the start.
BEGIN, REDRAW, FOLLOW, UNDO = range(4)
_MEASURED, _PRECISION, _SCORE = range(3)
_LEAST_PRECISION = 1e-4


@inline
def _stand_in(problem: Problem, chain: Chain, k: int) -> None:
    """A parabola through each species' log likelihood, across the range that its liability had in warm-up."""
    for tip in range(problem.role.shape[1]):
        if problem.role[k, tip] != ABSENT:
            centre, reach = problem.pivots[k, 0, tip], problem.pivots[k, 1, tip]
            low, high = (
                log_seen(problem, chain, k, tip, centre - reach),
                log_seen(problem, chain, k, tip, centre + reach),
            )
            precision = max((2.0 * log_seen(problem, chain, k, tip, centre) - low - high) / reach**2, _LEAST_PRECISION)
            chain.stand_ins[_MEASURED, tip] = centre + 0.5 * (high - low) / (reach * precision)
            chain.stand_ins[_PRECISION, tip] = precision


@inline
def _load_stand_ins(problem: Problem, chain: Chain, k: int) -> None:
    first, own = coefficient_run(problem, k)
    load_node(problem, chain, k)
    chain.traits.root[k] = 0.0
    for tip in range(problem.role.shape[1]):
        if problem.role[k, tip] != ABSENT:
            chain.traits.noise[k, tip] += 1.0 / chain.stand_ins[_PRECISION, tip]
            chain.columns[own, problem.branches.tip_nodes[tip]] = chain.stand_ins[_MEASURED, tip]
    for column in range(first, own):
        if problem.scalar_of[column] != NONE:
            chain.coefficients[2, column] = chain.coefficients[0, column]


@routine
def _walk(pinned: Pinned, k: int, job: int) -> float:
    """Take each liability given those before it and the stand-ins after, and find or follow its standard score.

    Returns the log likelihood of the counts, less that of the stand-ins.
    """
    problem, chain, _ = unpin(pinned)
    branches, traits, own, total = problem.branches, chain.traits, coefficient_run(problem, k)[1], 0.0
    noise = liability_noise(problem, chain, k)
    for index in range(len(branches.tour)):
        tip, inherited, doubt = visit(problem, chain, k, index)
        if tip == NONE:
            continue
        measured, precision = chain.stand_ins[_MEASURED, tip], chain.stand_ins[_PRECISION, tip]
        expected, variance = measured - traits.value[k, tip] + inherited, doubt + noise
        variance /= 1.0 + variance * precision
        mean, sd = expected + variance * precision * (measured - expected), math.sqrt(variance)
        if job == BEGIN:
            chain.stand_ins[_SCORE, tip] = (chain.values[k, tip] - mean) / sd
        else:
            chain.values[k, tip] = mean + sd * chain.stand_ins[_SCORE, tip]
        z = chain.columns[own, branches.tip_nodes[tip]] = chain.values[k, tip]
        traits.value[k, tip], traits.noise[k, tip] = traits.value[k, tip] + z - measured, noise
        total += log_seen(problem, chain, k, tip, z) + 0.5 * precision * (z - measured) ** 2
    return total


def transport(pinned: Pinned, code: int) -> float:
    """`code` is four times the node, plus the job. The log densities of BEGIN and REDRAW compare with each other, and
    those of FOLLOW among themselves."""
    (problem, chain, rng), (k, job) = unpin(pinned), divmod(code, 4)
    (z, _, coefficients), (first, own) = chain.origin, coefficient_run(problem, k)
    if job == UNDO:
        for tip in range(len(z)):
            chain.values[k, tip] = chain.columns[own, problem.branches.tip_nodes[tip]] = z[tip]
        for column in range(first, own):
            chain.coefficients[2, column] = coefficients[column]
        return load_node(problem, chain, k)
    if job == BEGIN:
        mark_origin(chain, k)
        _stand_in(problem, chain, k)
    total = block_prior(problem.priors, problem.blocks, k, chain.u)
    _load_stand_ins(problem, chain, k)
    if job != FOLLOW:
        columns = chain.columns[first : own + 1]
        total -= 0.5 * fill_gram(problem.branches, chain.traits, k, columns, chain.scratch, chain.gram[0, k])
        total += integrate_node(problem, chain, k)
    if job == REDRAW:
        mean, sd = chain.coefficients[0, first:own], chain.coefficients[1, first:own]
        draw_coefficients(mean, sd, chain.work, rng, chain.coefficients[2, first:own])
    load_residuals(problem, chain, k, True)
    given_coefficients = upward(problem.branches, chain.traits, k)
    total += _walk(pinned, as_index(k), as_index(job)) + (given_coefficients if job == FOLLOW else 0.0)
    return total if total < math.inf else -math.inf
