"""The likelihood at a chain's current scalars and shifts."""

import math

from phylocause.inference.densities import NONE, scalar
from phylocause.inference.gaussian.gram import fill_gram
from phylocause.inference.gaussian.passes import carry, read, write
from phylocause.inference.gaussian.regression import integrate, sum_of_squares
from phylocause.inference.gaussian.shifts import Pull, place
from phylocause.inference.jit import Pinned, as_flag, as_index, call_shared, inline, unpin
from phylocause.models.individuals import pool_individuals
from phylocause.models.processes import BROWNIAN, OU_RANDOM_ROOT, fill_steps
from phylocause.models.regimes.painting import fill_histories, fill_painted
from phylocause.models.regimes.sampler.state import LIKELIHOOD, Chain, Problem


@inline
def pull_of(problem: Problem, chain: Chain, prior: int) -> Pull:
    """The core's optimum is the free component's, less `origin`, times its weight."""
    mean, sd = problem.optimum
    origin = mean if problem.places.root_optimum == NONE else chain.u[problem.places.root_optimum]
    return Pull(
        scalar(problem.priors, chain.u, problem.places.alpha), chain.heat[0], prior, chain.weights[-1], origin, mean, sd
    )


@inline
def _place_shifts(problem: Problem, chain: Chain, prior: int) -> None:
    pull = pull_of(problem, chain, prior)
    for node in range(len(chain.traits.events)):
        if chain.traits.events[node]:
            place(problem.branches, chain.traits, chain.shifts, pull, node)


@inline
def _load_process(problem: Problem, chain: Chain) -> None:
    branches, traits, segments, places = problem.branches, chain.traits, chain.segments, problem.places
    alpha, n_hypotheses, left = scalar(problem.priors, chain.u, places.alpha), len(segments.first), 1.0
    for regime in range(chain.rates.shape[1]):
        chain.rates[0, regime] = alpha
        chain.rates[1, regime] = scalar(problem.priors, chain.u, places.sigma2 + regime * problem.has_regime_rates)
    if problem.has_regime_rates:
        fill_painted(branches, traits, segments, chain.rates[0], chain.rates[1], problem.process == OU_RANDOM_ROOT)
    else:
        sigma = math.sqrt(scalar(problem.priors, chain.u, places.sigma2))
        fill_steps(branches, traits, as_index(0), problem.process, sigma, alpha, 0.0)

    for which in range(n_hypotheses):
        is_last = which + 1 == n_hypotheses and not problem.has_events
        weight = chain.weights[which] = (
            left if is_last else left * scalar(problem.priors, chain.u, places.sticks + which)
        )
        left -= weight
        if problem.process != BROWNIAN:
            root = segments.first_regime[which + 1] if problem.has_root_state else segments.root[which]
            fill_histories(branches, segments, which, chain.rates[0], traits.keep[0], weight, chain.columns, root)
    chain.weights[-1] = left
    traits.jump[0] = traits.root[0] = (left * problem.optimum[1]) ** 2 if places.root_optimum == NONE else 0.0


@inline
def _load_tips(problem: Problem, chain: Chain) -> float:
    """Fill in the response, less what the free component is known to add. Returns the individuals' log likelihood."""
    branches, traits, places, k, paired = problem.branches, chain.traits, problem.places, as_index(0), as_flag(True)
    response, noise, individuals = chain.columns[-1], traits.noise[0], 0.0
    for tip in range(len(noise)):
        response[branches.tip_nodes[tip]], noise[tip] = problem.response[0, tip], problem.response[1, tip]
    if places.within_sd != NONE:
        within = scalar(problem.priors, chain.u, places.within_sd) ** 2
        tips = (problem.role, problem.response[0], branches.tip_nodes)
        individuals = pool_individuals(problem.groups, within, tips, (chain.measured, noise, response))
    if places.root_optimum != NONE:
        _place_shifts(problem, chain, places.root_optimum)
        for node in range(len(branches.parent)):
            start = read(traits.outside, k, branches.parent[node], paired) if node else (0.0, 0.0, 0.0, 0.0, 0.0)
            write(traits.outside, k, node, carry(traits, k, node, start, paired), paired)
            response[node] -= traits.outside[0, node, 0]
    pull, error = pull_of(problem, chain, as_index(NONE)), scalar(problem.priors, chain.u, places.error_sd) ** 2
    for tip in range(len(noise)):
        response[branches.tip_nodes[tip]] -= pull.weight * pull.origin
        noise[tip] += error
    return individuals


@inline
def evaluate(pinned: Pinned) -> float:
    """The heated log likelihood of a pinned (problem, chain, generator), with normal coefficients integrated out."""
    return call_shared(unpin(pinned)[0].routines[LIKELIHOOD], pinned, 0)


def heated_likelihood(pinned: Pinned, _: int) -> float:
    problem, chain = unpin(pinned)[:2]
    _load_process(problem, chain)
    individuals = _load_tips(problem, chain)
    _place_shifts(problem, chain, as_index(NONE))
    log_norm = fill_gram(problem.branches, chain.traits, as_index(0), chain.columns, chain.scratch, chain.gram[0])
    chain.constant[0] = individuals - 0.5 * log_norm
    for a in range(len(chain.columns)):
        for b in range(len(chain.columns)):
            chain.gram[1, a, b] = chain.heat[0] * chain.gram[0, a, b]
    for column in range(len(problem.scalar_of)):
        if problem.scalar_of[column] != NONE:
            chain.coefficients[0, column] = chain.u[problem.scalar_of[column]]
    return chain.heat[0] * chain.constant[0] + integrate(
        chain.gram[1], chain.coefficients[0], chain.coefficients[1], chain.work
    )


@inline
def condition_on_coefficients(problem: Problem, chain: Chain) -> float:
    """After `evaluate`, hand the core the residuals of the latest coefficients, and return their log likelihood."""
    branches, traits, drawn = problem.branches, chain.traits, chain.coefficients[2]
    for tip in range(len(branches.tip_nodes)):
        node = branches.tip_nodes[tip]
        traits.value[0, tip] = chain.columns[-1, node]
        for column in range(len(drawn)):
            traits.value[0, tip] -= drawn[column] * chain.columns[column, node]
        if problem.places.root_optimum != NONE:  # the core adds the drawn optima itself
            traits.value[0, tip] += traits.outside[0, node, 0]
    _place_shifts(problem, chain, problem.places.root_optimum)
    return chain.constant[0] - 0.5 * sum_of_squares(chain.gram[0], drawn)
