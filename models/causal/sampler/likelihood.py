"""Each node's likelihood at a chain's current scalars, with its normal coefficients integrated out."""

from phylocause.inference.densities import NONE, scalar
from phylocause.inference.gaussian.gram import fill_gram
from phylocause.inference.gaussian.regression import integrate
from phylocause.inference.jit import call_shared, inline, pin
from phylocause.models.causal.sampler.state import (
    FIRST_COLUMN,
    FIRST_GROUP,
    JUMPS,
    PROCESS,
    SHAPE,
    SIGMA,
    WITHIN_SD,
    Chain,
    Problem,
)
from phylocause.models.individuals import pool_individuals
from phylocause.models.markov.sampler.discrete import load_rates
from phylocause.models.processes import add_jumps, fill_steps


@inline
def coefficient_run(problem: Problem, k: int) -> tuple[int, int]:
    """Node k's first column, and the column of its own value, which ends its coefficients."""
    return problem.nodes[k, FIRST_COLUMN], problem.nodes[k + 1, FIRST_COLUMN] - 1


@inline
def load_node(problem: Problem, chain: Chain, k: int) -> float:
    """Fill in node k's branches and tips. Returns the log likelihood of its individuals about their species."""
    node = problem.nodes[k]
    jump_ratio = scalar(problem.priors, chain.u, len(chain.u) - 2) if node[JUMPS] else 0.0
    sigma, shape = scalar(problem.priors, chain.u, node[SIGMA]), scalar(problem.priors, chain.u, node[SHAPE])
    fill_steps(problem.branches, chain.traits, k, node[PROCESS], sigma, shape, jump_ratio)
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
    chain.log_likelihood[0, k] = individuals - 0.5 * log_norm + integrate_node(problem, chain, k)


@inline
def refresh_character(problem: Problem, chain: Chain, block: int) -> None:
    """Recompute the messages and the log likelihood of the character that has this block of scalars."""
    discrete, c = chain.discrete, block - len(chain.traits.paired)
    load_rates(discrete, c, chain.u[problem.blocks[block] :])
    chain.log_likelihood[0, block] = call_shared(discrete.address, pin(discrete), c)


@inline
def residual(problem: Problem, chain: Chain, k: int, node: int) -> float:
    """A tip's value less its regression. The intercept stays at its prior mean, since the root integrates it out."""
    first, own = coefficient_run(problem, k)
    value = chain.columns[own, node] - chain.coefficients[0, first]
    for column in range(first + 1, own):
        value -= chain.coefficients[2, column] * chain.columns[column, node]
    return value
