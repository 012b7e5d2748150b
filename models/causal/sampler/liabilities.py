"""Moves of the liabilities behind discrete and counted outcomes.

Given its liabilities, a node's parameters can hardly move, and the reverse. So besides a sweep over the species, some
moves carry both along together (Liu & Sabatti 2000; Yu & Meng 2011).
"""

import math

import numpy as np

from phylocause.inference.counts import binomial, poisson
from phylocause.inference.densities import NONE, log_prior
from phylocause.inference.gaussian.passes import close, descend, draw_down, upward
from phylocause.inference.jit import Pinned, as_index, inline, routine, unpin
from phylocause.inference.samplers import slice_sampler
from phylocause.models.causal.sampler.likelihood import coefficient_run, is_pinned, load_node, load_residuals
from phylocause.models.causal.sampler.state import (
    FAMILY,
    FIRST_GAP,
    LEVEL,
    N_LEVELS,
    RESIDUAL_SD,
    SIGMA,
    Chain,
    Problem,
)
from phylocause.models.families import BINOMIAL, POISSON, SOFTMAX, THRESHOLD
from phylocause.models.individuals import ABSENT

# The log likelihood of what cannot be. It is finite, so that it can be raised to a power.
RULED_OUT = -60.0
_SCALE_ALL, _SCALE_RESIDUALS, _SHIFT, _WIDEN = range(4)
_REFLECTING = 0.85
# The share of iterations that scale the noise alone.
_NOISE_MOVES = 0.3
# The share that still make these slower moves, which need no approximation to be good, once `transport` is at work.
_BESIDE_TRANSPORT = 0.1


@inline
def level_bounds(problem: Problem, u: np.ndarray, k: int, level: int) -> tuple[float, float]:
    low, high = -math.inf, 0.0
    for below in range(level):
        is_last = below + 2 == problem.nodes[k, N_LEVELS]
        low, high = high, math.inf if is_last else high + math.exp(u[problem.nodes[k, FIRST_GAP] + below])
    return low, high


@inline
def _softplus(z: float) -> float:
    return max(z, 0.0) + math.log1p(math.exp(-abs(z)))


@inline
def log_seen(problem: Problem, chain: Chain, k: int, tip: int, z: float) -> float:
    """The log likelihood of a species' outcome, were liability k at z, less what no parameter enters."""
    family, first = problem.nodes[k, FAMILY], k - problem.nodes[k, LEVEL] + 1
    count, size = chain.counts[first, tip], problem.sizes[k, tip]
    if family == THRESHOLD:
        low, high = level_bounds(problem, chain.u, k, int(count))
        return 0.0 if low < z <= high else RULED_OUT
    if family == POISSON:
        return count * z - size * math.exp(z)
    if family == BINOMIAL or problem.nodes[k, N_LEVELS] == 2:
        return count * z - size * _softplus(z)
    total, chosen = 0.0, 0.0
    for other in range(first, first + problem.nodes[k, N_LEVELS] - 1):
        own = z if other == k else chain.values[other, tip]
        total, chosen = total + _softplus(own - total), own if other - first + 1 == count else chosen
    return chosen - total


@inline
def is_transported(problem: Problem, chain: Chain, k: int) -> bool:
    return problem.pivots[k, 1, 0] > 0.0 and chain.heat[0] == 1.0


@inline
def _heat_at(problem: Problem, chain: Chain, k: int, tip: int) -> float:
    """An outcome that is itself sampled is no datum."""
    return chain.heat[0] if problem.is_seen[k, tip] else 1.0


@inline
def _tip_density(context: tuple[Pinned, int, int, float, float], z: float) -> float:
    (problem, chain, _), (k, tip, mean, sd) = unpin(context[0]), context[1:]
    return _heat_at(problem, chain, k, tip) * log_seen(problem, chain, k, tip, z) - 0.5 * ((z - mean) / sd) ** 2


_slice_tip = slice_sampler(_tip_density)


@inline
def visit(problem: Problem, chain: Chain, k: int, index: int) -> tuple[int, float, float]:
    """Take one step of the tour. Gives the species that it reaches, or NONE where there is no liability, and the mean
    and variance of that species' inherited part given all the others."""
    branches, traits = problem.branches, chain.traits
    node = as_index(branches.tour[index] >> 1)
    if branches.tour[index] & 1:
        close(branches, traits, k, node, traits.paired[k])
        return as_index(NONE), 0.0, 0.0
    belief, tip = descend(branches, traits, k, node, traits.paired[k]), as_index(branches.tip[node])
    return NONE if branches.second[node] or problem.role[k, tip] == ABSENT else tip, belief[0], belief[1]


@routine
def _sweep(pinned: Pinned, k: int) -> None:
    problem, chain, rng = unpin(pinned)
    branches, traits = problem.branches, chain.traits
    family, own = problem.nodes[k, FAMILY], coefficient_run(problem, k)[1]
    upward(branches, traits, k)
    for index in range(len(branches.tour)):
        tip, inherited, doubt = visit(problem, chain, k, index)
        if tip == NONE:
            continue
        old, sd = chain.values[k, tip], math.sqrt(doubt + traits.noise[k, tip])
        mean = old - traits.value[k, tip] + inherited
        low, high = level_bounds(problem, chain.u, k, int(chain.counts[k, tip]) * (family == THRESHOLD))
        if family == THRESHOLD and _heat_at(problem, chain, k, tip) == 1.0 and low < old <= high:
            # A slice of a cut normal is known exactly. Reflecting across it carries whole clades further than a draw.
            reach = math.sqrt((old - mean) ** 2 + 2.0 * sd * sd * rng.standard_exponential())
            low, high, choice = max(low, mean - reach), min(high, mean + reach), rng.random()
            z = low + high - old if choice > 1.0 - _REFLECTING else low + (high - low) * choice / (1.0 - _REFLECTING)
        else:
            context, count = (pinned, k, tip, mean, sd), chain.counts[k, tip] * (family >= BINOMIAL)
            width = 4.0 / math.sqrt(
                1.0 / sd**2 + chain.heat[0] * count * (1.0 - (family == BINOMIAL) * count / problem.sizes[k, tip])
            )
            z = _slice_tip(context, old, _tip_density(context, old), width, rng)[0]
        chain.values[k, tip], chain.columns[own, branches.tip_nodes[tip]] = z, z
        traits.value[k, tip] += z - old


@routine
def _moved_density(context: tuple[Pinned, int, int, int], t: float) -> float:
    """Carry node k a distance t from where `chain.origin` has it, and give the density there with its Jacobian."""
    (problem, chain, _), (k, kind, which) = unpin(context[0]), context[1:]
    (z, u, coefficients), (first, own), node = chain.origin, coefficient_run(problem, k), problem.nodes[k]
    stretch, total, gaps = (
        math.exp(t),
        0.0,
        range(node[FIRST_GAP], node[FIRST_GAP] + (node[N_LEVELS] - 2) * (node[FAMILY] == THRESHOLD)),
    )
    for index in (node[SIGMA], node[RESIDUAL_SD]):
        if index != NONE and kind <= _SCALE_RESIDUALS:
            chain.u[index] = u[index] + t
            total += log_prior(problem.priors, index, chain.u[index])
    for index in gaps:
        chain.u[index] = u[index] + t * (kind == _SCALE_ALL or (kind == _WIDEN and index == gaps.start + which))
        total += log_prior(problem.priors, index, chain.u[index])
    for column in range(first, own):
        scalar, sd = problem.scalar_of[column], chain.coefficients[1, column]
        is_scaled = kind == _SCALE_ALL and (sd > 0.0 or scalar != NONE)
        value = coefficients[column] * (stretch if is_scaled else 1.0) + t * (
            kind == _SHIFT and column == first + which
        )
        chain.coefficients[2, column], total = value, total + t * is_scaled
        if scalar != NONE:
            chain.u[scalar] = value
            total += log_prior(problem.priors, scalar, value)
        elif sd > 0.0:
            total -= 0.5 * ((value - chain.coefficients[0, column]) / sd) ** 2
    low, high = level_bounds(problem, u, k, (which + 1) * (kind == _WIDEN))
    for tip in range(len(z)):
        if problem.role[k, tip] == ABSENT:
            continue
        place, value = problem.branches.tip_nodes[tip], z[tip]
        if kind == _SHIFT:
            value += t * chain.columns[first + which, place]
        elif kind == _WIDEN:
            total, value = (
                total + t * (low < value <= high),
                value + (stretch - 1.0) * min(max(value - low, 0.0), high - low),
            )
        else:
            mean = 0.0
            for column in range(first, own if kind == _SCALE_RESIDUALS else first):
                mean += coefficients[column] * chain.columns[column, place]
            total, value = total + t, mean + stretch * (value - mean)
        chain.values[k, tip], chain.columns[own, place] = value, value
        if node[FAMILY] != THRESHOLD or kind != _SCALE_ALL:  # which leaves every species in its level
            total += _heat_at(problem, chain, k, tip) * log_seen(problem, chain, k, tip, value)
    if kind != _SHIFT:  # which leaves every residual as it is
        load_node(problem, chain, k)
        load_residuals(problem, chain, k, True)
        total += upward(problem.branches, chain.traits, k)
    return total if total < math.inf else -math.inf


_slice_along = slice_sampler(_moved_density)


@inline
def mark_origin(chain: Chain, k: int) -> None:
    z, u, coefficients = chain.origin
    for tip in range(len(z)):
        z[tip] = chain.values[k, tip]
    for index in range(len(u)):
        u[index] = chain.u[index]
    for column in range(len(coefficients)):
        coefficients[column] = chain.coefficients[2, column]


@routine
def _carry(pinned: Pinned, k: int, kind: int, which: int) -> None:
    (problem, chain, rng), information = unpin(pinned), 1.0
    mark_origin(chain, k)
    for tip in range(problem.role.shape[1]):
        information += 0.05 + (0.2 * problem.sizes[k, tip] if problem.nodes[k, FAMILY] == BINOMIAL else 0.0)
    context, width = (pinned, k, kind, which), 1.5 / math.sqrt(1.0 + chain.heat[0] * information)
    _slice_along(
        context, 0.0, _moved_density(context, 0.0), width * (1.0 + 10.0 * (chain.heat[0] < 1.0) * (kind == _SHIFT)), rng
    )


@routine
def _noise_density(context: tuple[Pinned, int, float], log_sd: float) -> float:
    """Scale each species' own noise, held in `chain.scratch`, with its SD. Its density cancels the Jacobian."""
    (problem, chain, _), (k, start) = unpin(context[0]), context[1:]
    index, growth = problem.nodes[k, RESIDUAL_SD], math.expm1(log_sd - start)
    chain.u[index], total = log_sd, log_prior(problem.priors, index, log_sd)
    for tip in range(problem.role.shape[1]):
        if problem.role[k, tip] != ABSENT:
            place = problem.branches.tip_nodes[tip]
            value = chain.origin[0][tip] + growth * chain.scratch[0, place]
            chain.values[k, tip], chain.columns[coefficient_run(problem, k)[1], place] = value, value
            total += _heat_at(problem, chain, k, tip) * log_seen(problem, chain, k, tip, value)
    return total if total < math.inf else -math.inf


_slice_noise = slice_sampler(_noise_density)


@routine
def _scale_noise(pinned: Pinned, k: int) -> None:
    """With the inherited part held. Where counts show little of either, no other move changes the ratio of the two."""
    problem, chain, rng = unpin(pinned)
    for node in range(len(problem.branches.parent)):
        chain.scratch[0, node] = rng.standard_normal()
        chain.scratch[1, node] = rng.standard_normal() if chain.traits.paired[k] else 0.0
    upward(problem.branches, chain.traits, k)
    draw_down(problem.branches, chain.traits, k, chain.scratch)
    for tip in range(problem.role.shape[1]):
        place, chain.origin[0][tip] = problem.branches.tip_nodes[tip], chain.values[k, tip]
        chain.scratch[0, place] = chain.traits.value[k, tip] - chain.scratch[0, place]
    start = chain.u[problem.nodes[k, RESIDUAL_SD]]
    _slice_noise((pinned, k, start), start, _noise_density((pinned, k, start), start), 1.0, rng)
    load_node(problem, chain, k)
    load_residuals(problem, chain, k, chain.heat[0] < 1.0)


def move_liabilities(pinned: Pinned, _: int) -> float:
    """After the coefficients are drawn. It leaves the core with each liability's residuals."""
    problem, chain, rng = unpin(pinned)
    for k in range(len(chain.traits.paired)):
        family, (first, own) = problem.nodes[k, FAMILY], coefficient_run(problem, k)
        if family == NONE:
            continue
        has_levels, column = family <= SOFTMAX, first + int(rng.random() * (own - first))
        is_free = not is_pinned(problem, chain, column)
        is_carried = not is_transported(problem, chain, k) or rng.random() < _BESIDE_TRANSPORT
        for kind in range(4 * is_carried):
            if (
                (kind == _SCALE_ALL and has_levels)
                or (kind == _SCALE_RESIDUALS and not has_levels)
                or (kind == _SHIFT and is_free and (not has_levels or chain.heat[0] < 1.0))
                or (kind == _WIDEN and family == THRESHOLD and problem.nodes[k, N_LEVELS] > 2)
            ):
                gap = int(rng.random() * (problem.nodes[k, N_LEVELS] - 2))
                _carry(pinned, as_index(k), as_index(kind), gap if kind == _WIDEN else column - first)
        load_residuals(problem, chain, k, chain.heat[0] < 1.0)
        if is_carried and problem.nodes[k, RESIDUAL_SD] != NONE and rng.random() < _NOISE_MOVES:
            _scale_noise(pinned, as_index(k))
        for _ in range(2 if family == THRESHOLD else 1):
            _sweep(pinned, as_index(k))
    return 0.0


@routine
def draw_seen(pinned: Pinned, first: int, tip: int) -> float:
    """An outcome, from the liabilities that start at node `first`."""
    problem, chain, rng = unpin(pinned)
    family, z, size = problem.nodes[first, FAMILY], chain.values[first, tip], problem.sizes[first, tip]
    if family == POISSON:
        return poisson(min(size * math.exp(z), 1e12), rng)
    if family == BINOMIAL:
        return binomial(size, 1.0 / (1.0 + math.exp(-z)), rng)
    best, best_score = 0, -math.log(rng.standard_exponential())
    for level in range(1, problem.nodes[first, N_LEVELS]):
        if family == THRESHOLD:
            best += z > level_bounds(problem, chain.u, first, level)[0]
            continue
        score = chain.values[first + level - 1, tip] - math.log(rng.standard_exponential())
        if score > best_score:
            best, best_score = level, score
    return float(best)
