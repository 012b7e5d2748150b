"""Each node's likelihood at a chain's current scalars, with its normal coefficients integrated out."""

import math

from phylocause.inference.densities import NONE, scalar
from phylocause.inference.gaussian.gram import fill_gram
from phylocause.inference.gaussian.regression import integrate
from phylocause.inference.jit import call_shared, inline, pin
from phylocause.models.causal.sampler.state import (
    FAMILY,
    FIRST_COLUMN,
    FIRST_GROUP,
    HEAVY,
    JUMPS,
    PROCESS,
    RESIDUAL_SD,
    SHAPE,
    SIGMA,
    WITHIN_SD,
    Chain,
    Problem,
)
from phylocause.models.causal.tracks import fill_smoothed
from phylocause.models.individuals import ABSENT, pool_individuals
from phylocause.models.markov.sampler.discrete import load_rates
from phylocause.models.processes import add_jumps, fill_steps


@inline
def coefficient_run(problem: Problem, k: int) -> tuple[int, int]:
    """Node k's first column, and the column of its own value, which ends its coefficients."""
    return problem.nodes[k, FIRST_COLUMN], problem.nodes[k + 1, FIRST_COLUMN] - 1


@inline
def is_pinned(problem: Problem, chain: Chain, column: int) -> bool:
    return chain.coefficients[1, column] == 0.0 and problem.scalar_of[column] == NONE


@inline
def _load_track(problem: Problem, chain: Chain, track: int, alpha: float) -> None:
    variable, column, work = problem.tracks[track, 1], problem.tracks[track, 2], chain.ellipse[2]
    past, levels = problem.tracks[track, 3], (problem.tracks[track, 4], problem.tracks[track, 5])
    fill_smoothed(problem.branches, problem.pasts[past], chain.normals[past], levels, alpha, work)
    for tip in range(len(problem.branches.tip_nodes)):
        node = problem.branches.tip_nodes[tip]
        chain.values[variable, tip], chain.columns[column, node] = work[1, node], work[1, node] + problem.shift[column]


@inline
def liability_noise(problem: Problem, chain: Chain, k: int) -> float:
    index = problem.nodes[k, RESIDUAL_SD]
    return 1.0 if index == NONE else scalar(problem.priors, chain.u, index) ** 2


@inline
def load_node(problem: Problem, chain: Chain, k: int) -> float:
    """Fill in node k's branches and tips. Returns the log likelihood of its individuals about their species."""
    node = problem.nodes[k]
    jump_ratio = scalar(problem.priors, chain.u, len(chain.u) - 2) if node[JUMPS] else 0.0
    sigma, shape = scalar(problem.priors, chain.u, node[SIGMA]), scalar(problem.priors, chain.u, node[SHAPE])
    fill_steps(problem.branches, chain.traits, k, node[PROCESS], sigma, shape, jump_ratio)
    chain.rates[k] = sigma * sigma
    for branch in range(chain.scales.shape[1] if node[HEAVY] != NONE else 0):
        chain.traits.variance[k, branch] *= chain.scales[node[HEAVY], branch]
    for track in range(len(problem.tracks)):
        if problem.tracks[track, 0] == k:
            _load_track(problem, chain, track, shape)
    error = liability_noise(problem, chain, k)
    for tip in range(problem.role.shape[1] if node[FAMILY] != NONE else 0):
        chain.traits.noise[k, tip] = math.inf if problem.role[k, tip] == ABSENT else error
    for spread in range(len(problem.origins)):
        if problem.spread_pairs[spread, 0] == k:
            ratio = scalar(problem.priors, chain.u, problem.spread_pairs[spread, 1])
            add_jumps(chain.traits, k, sigma * sigma * ratio, problem.origins[spread])
    first, own = coefficient_run(problem, k)
    for column in range(first, own):
        if problem.scalar_of[column] != NONE:
            chain.coefficients[0, column] = chain.u[problem.scalar_of[column]]
    if node[WITHIN_SD] == NONE:
        return 0.0
    return pool_individuals(
        problem.groups[node[FIRST_GROUP] : problem.nodes[k + 1, FIRST_GROUP]],
        scalar(problem.priors, chain.u, node[WITHIN_SD]) ** 2,
        (problem.role[k], chain.values[k], problem.branches.tip_nodes),
        (chain.measured[k], chain.traits.noise[k], chain.columns[own]),
    )


@inline
def integrate_node(problem: Problem, chain: Chain, k: int) -> float:
    first, own = coefficient_run(problem, k)
    return integrate(chain.gram[0, k], chain.coefficients[0, first:own], chain.coefficients[1, first:own], chain.work)


@inline
def refresh_node(problem: Problem, chain: Chain, k: int) -> None:
    """Recompute node k's Gram matrix and log likelihood."""
    individuals, chain.traits.root[k] = load_node(problem, chain, k), 0.0
    first, own = coefficient_run(problem, k)
    log_norm = fill_gram(
        problem.branches, chain.traits, k, chain.columns[first : own + 1], chain.scratch, chain.gram[0, k]
    )
    heat, chain.constant[0, k] = chain.traits.heat[k], individuals - 0.5 * log_norm
    for a in range(own + 1 - first if heat != 1.0 else 0):
        for b in range(own + 1 - first):
            chain.gram[0, k, a, b] *= heat
    chain.log_likelihood[0, k] = heat * chain.constant[0, k] + integrate_node(problem, chain, k)


@inline
def refresh_character(problem: Problem, chain: Chain, block: int) -> None:
    """Recompute the messages and the log likelihood of the character that has this block of scalars."""
    discrete, c = chain.discrete, block - len(chain.traits.paired)
    load_rates(discrete, c, chain.u[problem.blocks[block] :])
    chain.log_likelihood[0, block] = call_shared(discrete.address, pin(discrete), c)


@inline
def residual(problem: Problem, chain: Chain, k: int, node: int, holds_intercept: bool) -> float:
    """A tip's value less its regression. An intercept not held is at its prior mean, for the root to integrate."""
    first, own = coefficient_run(problem, k)
    value = chain.columns[own, node] - chain.coefficients[2 * holds_intercept, first]
    for column in range(first + 1, own):
        value -= chain.coefficients[2, column] * chain.columns[column, node]
    return value


@inline
def load_residuals(problem: Problem, chain: Chain, k: int, holds_intercept: bool) -> None:
    """Hand the core node k's residuals from its latest coefficients."""
    chain.traits.root[k] = 0.0 if holds_intercept else chain.coefficients[1, coefficient_run(problem, k)[0]] ** 2
    for tip in range(len(problem.branches.tip_nodes)):
        chain.traits.value[k, tip] = residual(problem, chain, k, problem.branches.tip_nodes[tip], holds_intercept)
