"""A Gibbs sweep over the missing and noisy values of causes, with all ancestral states integrated out."""

import math

import numpy as np

from phylocause.inference.densities import NONE
from phylocause.inference.gaussian.passes import close, descend, upward
from phylocause.inference.jit import Pinned, as_index, inline, routine, unpin
from phylocause.inference.markov.walk import close_characters, descend_characters
from phylocause.inference.samplers import slice_sampler
from phylocause.models.causal.sampler.liabilities import RULED_OUT, draw_seen
from phylocause.models.causal.sampler.likelihood import coefficient_run, residual
from phylocause.models.causal.sampler.state import FAMILY, N_LEVELS, OUTCOME
from phylocause.models.families import BINOMIAL
from phylocause.models.individuals import ABSENT, SAMPLED


@routine
def _density(context: tuple[Pinned, int, int], value: float) -> float:
    """Set one variable at one tip, and give the log density of that tip's data given all the other tips."""
    (problem, chain, _), variable, tip = unpin(context[0]), context[1], context[2]
    traits, node, total = chain.traits, problem.branches.tip_nodes[tip], 0.0
    chain.values[variable, tip] = value
    for k in range(len(traits.paired)):
        if problem.role[k, tip] == ABSENT:
            continue
        first, own = coefficient_run(problem, k)
        for column in range(first + 1, own + (problem.role[k, tip] == SAMPLED)):
            product = 1.0
            for part in range(problem.parts.shape[1]):
                source, level = problem.parts[column, part, 0], problem.parts[column, part, 1]
                if source != NONE:
                    product *= (
                        chain.values[source, tip] if level == NONE else 1.0 * (chain.values[source, tip] == level)
                    )
            chain.columns[column, node] = product + problem.shift[column]
        drag = 0.0
        for index in range(len(problem.drag_pairs)):
            if problem.drag_pairs[index, 0] == k:
                stray = chain.values[problem.drag_pairs[index, 1], tip] - problem.drags[index, 1, tip]
                drag += problem.drags[index, 0, tip] * stray
        chain.measured[k, 2, tip], estimate = drag, chain.measured[k, 0, tip] + drag
        if problem.role[k, tip] == SAMPLED:
            total += traits.heat[k] * (chain.values[k, tip] - estimate) ** 2 / chain.measured[k, 1, tip]
        else:
            chain.columns[own, node] = estimate
        traits.value[k, tip] = residual(problem, chain, k, node, chain.heat[0] < 1.0)
        if problem.nodes[k, OUTCOME] != variable:  # an outcome is proposed from its liabilities' own conditional
            variance = traits.outside[k, node, 1] + traits.noise[k, tip]
            total += traits.heat[k] * (traits.value[k, tip] - traits.outside[k, node, 0]) ** 2 / variance
    # As the likelihood fades, a standard normal takes over from it.
    return -0.5 * (total + (1.0 - chain.heat[0]) * value * value * (variable < len(traits.paired)))


_slice_value = slice_sampler(_density)


def sweep_unknowns(pinned: Pinned, _: int) -> float:
    problem, chain, rng = unpin(pinned)
    branches, traits, count, unknown = problem.branches, chain.traits, len(chain.traits.paired), 0
    characters = chain.discrete.characters
    for k in range(count):
        upward(branches, traits, k)
    for index in range(len(branches.tour)):
        node = as_index(branches.tour[index] >> 1)
        if branches.tour[index] & 1:
            for k in range(count):
                close(branches, traits, k, node, traits.paired[k])
            close_characters(branches, characters, node)
            continue
        for k in range(count):
            descend(branches, traits, k, node, traits.paired[k])
        descend_characters(branches, characters, node)
        tip = as_index(branches.tip[node])
        while not branches.second[node] and unknown < problem.swept.shape[1] and problem.swept[0, unknown] == tip:
            variable = problem.swept[1, unknown]
            context = (pinned, variable, tip)
            if variable < count:
                start = chain.values[variable, tip]
                precision = 1.0 / traits.outside[variable, node, 1] + 1.0 / chain.measured[variable, 1, tip]
                width = 3.0 / math.sqrt(1.0 + chain.heat[0] * (precision - 1.0))
                _slice_value(context, start, _density(context, start), width, rng)
            elif problem.character_of[variable] == NONE:
                _draw_outcome(context, problem.chances[unknown])
            else:
                _draw_state(context, problem.chances[unknown], rng)
            unknown += 1
    return 0.0


@inline
def _set_state(context: tuple[Pinned, int, int], state: int) -> float:
    """Set every factor of the variable's character."""
    (problem, chain, _), variable, tip = unpin(context[0]), context[1], context[2]
    for other in range(len(problem.character_of)):
        if problem.character_of[other] == problem.character_of[variable]:
            chain.values[other, tip] = problem.level_of[other, state]
    return _density(context, chain.values[variable, tip])


@inline
def _draw_state(context: tuple[Pinned, int, int], allowed: np.ndarray, rng: np.random.Generator) -> None:
    """The state whose log density, plus Gumbel noise, is greatest is an exact draw."""
    (problem, chain, _), variable, tip = unpin(context[0]), context[1], context[2]
    c, node, characters = problem.character_of[variable], problem.branches.tip_nodes[tip], chain.discrete.characters
    best, best_score = as_index(0), -math.inf
    for state in range(len(allowed)):
        if allowed[state]:
            prior = chain.heat[0] * math.log(characters.outside[c, node, state])
            score = _set_state(context, state) + prior - math.log(rng.standard_exponential())
            if not score < best_score:
                best, best_score = state, score
    _set_state(context, best)
    for state in range(len(allowed)):
        characters.inside[c, node, state] = 1.0 * (state == best)


@routine
def _draw_outcome(context: tuple[Pinned, int, int], allowed: np.ndarray) -> None:
    """Propose a species' liabilities from its relatives, and its outcome from those. What it causes must accept it."""
    (problem, chain, rng), variable, tip = unpin(context[0]), context[1], context[2]
    traits, node, first, saved = chain.traits, problem.branches.tip_nodes[tip], as_index(0), chain.origin[2]
    while problem.nodes[first, OUTCOME] != variable:
        first += 1
    old, old_value, has_levels = (
        chain.counts[first, tip],
        chain.values[variable, tip],
        problem.nodes[first, N_LEVELS] > 0,
    )
    before, k = _density(context, old_value), first
    while k < len(traits.paired) and problem.nodes[k, OUTCOME] == variable:
        saved[k], sd = chain.values[k, tip], math.sqrt(traits.outside[k, node, 1] + traits.noise[k, tip])
        chain.values[k, tip] += traits.outside[k, node, 0] - traits.value[k, tip] + sd * rng.standard_normal()
        k += 1
    new = draw_seen(context[0], first, tip)
    shown = new / problem.sizes[first, tip] if problem.nodes[first, FAMILY] == BINOMIAL else new
    gain = _density(context, (shown - problem.scalings[first, 0]) / problem.scalings[first, 1]) - before
    gain += chain.heat[0] * RULED_OUT * (allowed[int(old)] - allowed[int(new)]) if has_levels else 0.0
    if gain > -rng.standard_exponential():
        chain.counts[first, tip] = new
        return
    for own in range(first, k):
        chain.values[own, tip] = saved[own]
    _density(context, old_value)
