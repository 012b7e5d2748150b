"""Moves of a latent trait.

The data seldom say how much of a trait is due to a latent cause, yet given the cause's values they say it exactly. So
besides drawing those values, one move changes that share and carries the values along with it.
"""

import math

from phylocause.inference.densities import NONE, log_prior
from phylocause.inference.gaussian.messages import condition
from phylocause.inference.gaussian.passes import descend, finish, gather, read, upward, write
from phylocause.inference.jit import Pinned, as_index, inline, routine, unpin
from phylocause.inference.samplers import slice_sampler
from phylocause.models.causal.sampler.likelihood import coefficient_run, load_node, load_residuals
from phylocause.models.causal.sampler.state import SHAPE, SIGMA, Chain, Problem
from phylocause.models.individuals import ABSENT


@inline
def _column(problem: Problem, cause: int, k: int) -> int:
    """Where node k has another as a predictor, or NONE."""
    first, own = coefficient_run(problem, k)
    for column in range(first + 1, own):
        if problem.twin[column] == problem.twin[coefficient_run(problem, cause)[1]]:
            return column
    return NONE


@inline
def _loading(problem: Problem, chain: Chain, latent: int, k: int) -> float:
    """How far a unit of the latent trait moves node k's residual."""
    column = _column(problem, latent, k)
    return 1.0 * (k == latent) if column == NONE else -chain.coefficients[2, column]


@inline
def _add(problem: Problem, chain: Chain, latent: int, tip: int, step: float) -> None:
    chain.values[latent, tip] += step
    for column in range(len(problem.parts)):
        if problem.parts[column, 0, 0] == latent:
            chain.columns[column, problem.branches.tip_nodes[tip]] += step


@routine
def _shift_clades(pinned: Pinned, latent: int) -> None:
    """Draw a shift of the latent trait in every clade in turn, each from its exact conditional.

    These are the directions in which a trait varies on a tree, so one sweep does what hundreds would, tip by tip.
    """
    problem, chain, rng = unpin(pinned)
    branches, traits, shift, loadings = problem.branches, chain.traits, chain.scratch[0], chain.scratch[1]
    for k in range(len(traits.paired)):
        loadings[k] = _loading(problem, chain, latent, k)
        if loadings[k]:
            upward(branches, traits, k)
    for index in range(len(branches.tour)):
        node, slope, information = as_index(branches.tour[index] >> 1), 0.0, 0.0
        is_leaving = branches.tour[index] & 1
        for k in range(len(traits.paired)):
            paired = traits.paired[k]
            if loadings[k] and is_leaving:
                (mean, spread, g, precision, tilt), step = (
                    gather(branches, traits, k, node, paired)[0],
                    loadings[k] * shift[node],
                )
                finish(traits, k, node, (mean + step, spread, g, precision, tilt + precision * step), paired)
            elif loadings[k]:
                score = condition(
                    descend(branches, traits, k, node, paired), read(traits.inside, k, node, paired), paired
                )[1]
                slope -= traits.heat[k] * loadings[k] * (score[0] + score[1])
                information += traits.heat[k] * loadings[k] ** 2 * (score[2] + 2.0 * score[3] + score[4])
        if is_leaving:
            continue
        shift[node] = (
            (slope + math.sqrt(information) * rng.standard_normal()) / information
            if 0.0 < information < math.inf
            else 0.0
        )
        for k in range(len(traits.paired)):
            if loadings[k]:  # below here the messages stay as they are, and the belief moves the other way
                belief, step = read(traits.outside, k, node, traits.paired[k]), loadings[k] * shift[node]
                write(
                    traits.outside,
                    k,
                    node,
                    (belief[0] - step, belief[1], belief[2] - step, belief[3], belief[4]),
                    traits.paired[k],
                )
    for node in range(1, len(branches.parent)):
        shift[node] += shift[branches.parent[node]]
    for tip in range(len(branches.tip_nodes)):
        _add(problem, chain, latent, tip, shift[branches.tip_nodes[tip]])
        for k in range(len(traits.paired)):
            traits.value[k, tip] += loadings[k] * shift[branches.tip_nodes[tip]]


@routine
def _retrace(pinned: Pinned, latent: int, moved: int, turn: float, is_start: bool) -> float:
    """Turn the angle between the latent's part in one outcome and that outcome's own. Gives the log prior and Jacobian.

    With the latent integrated out, each outcome in turn has a variance and a regression on those before. These are
    noted at the start, and then held as far as the graph's arrows allow.
    """
    problem, chain, _ = unpin(pinned)
    (known, held), slopes, total = (chain.ridge[0], chain.ridge[1]), chain.coefficients[2], 0.0
    first, own = coefficient_run(problem, latent)
    for column in range(len(known)):  # the latent's expectation, as a weight on each column
        known[column] = 0.0
    for column in range(first + 1, own):
        known[problem.twin[column]] = slopes[column]
    doubt = math.exp(2.0 * chain.u[problem.nodes[latent, SIGMA]])
    for k in range(latent + 1, len(chain.traits.paired)):
        place, index, (first, own) = _column(problem, latent, k), problem.nodes[k, SIGMA], coefficient_run(problem, k)
        if place == NONE:
            continue
        # With no arrow from the moved outcome to take up their covariance, the loading must keep it.
        link = known[problem.twin[coefficient_run(problem, moved)[1]]]
        is_tied = k > moved and _column(problem, moved, k) == NONE
        if is_start:
            held[own] = slopes[place] ** 2 * doubt + math.exp(2.0 * chain.u[index])
            held[place] = slopes[place] * link if is_tied else math.asin(slopes[place] * math.sqrt(doubt / held[own]))
        angle = 0.0 if is_tied else held[place] + turn * (k == moved)
        loading = held[place] / link if is_tied else math.sqrt(held[own] / doubt) * math.sin(angle)
        left = held[own] - loading**2 * doubt
        if not (left > 0.0 and abs(angle) < 0.5 * math.pi):
            return -math.inf
        chain.u[index], slopes[place] = 0.5 * math.log(left), loading
        total += log_prior(problem.priors, index, chain.u[index])
        total -= math.log(abs(link) * left) if is_tied else 0.5 * math.log(doubt * left)
        for column in range(first + 1, own):
            scalar, sd = problem.scalar_of[column], chain.coefficients[1, column]
            if column != place and is_start:
                held[column] = slopes[column] + loading * known[problem.twin[column]]
            elif column != place and (sd > 0.0 or scalar != NONE):
                slopes[column] = held[column] - loading * known[problem.twin[column]]
            if scalar != NONE:
                chain.u[scalar] = slopes[column]
                total += log_prior(problem.priors, scalar, slopes[column])
            elif sd > 0.0:
                total -= 0.5 * ((slopes[column] - chain.coefficients[0, column]) / sd) ** 2
        gain = loading * doubt / held[own]
        for column in range(len(known)):
            known[column] *= 1.0 - gain * loading
        for column in range(first + 1, own + 1):
            known[problem.twin[column]] += gain * (1.0 if column == own else -slopes[column] * (column != place))
        doubt *= left / held[own]
    return total


@routine
def _follow(pinned: Pinned, latent: int, is_start: bool) -> float:
    """Keep each species as many SDs from where the other traits put it. Gives the log likelihood and Jacobian.

    Where all those traits evolve alike, that is as good as integrating the latent out.
    """
    problem, chain, _ = unpin(pinned)
    traits, (pull, precision), total = chain.traits, (chain.scratch[0], chain.scratch[1]), 0.0
    tips, values, standard = problem.branches.tip_nodes, chain.values[latent], chain.origin[0]
    for tip in range(len(tips)):
        pull[tip], precision[tip] = 0.0, 0.0
    for k in range(len(traits.paired)):
        loading, count, mean, variance = _loading(problem, chain, latent, k), 0.0, 0.0, 0.0
        if not loading:
            continue
        load_node(problem, chain, k)
        load_residuals(problem, chain, k, chain.heat[0] < 1.0)
        for tip in range(len(tips)):
            if problem.role[k, tip] != ABSENT:
                count, mean = count + 1.0, mean + traits.value[k, tip] - loading * values[tip]
                variance += traits.variance[k, tips[tip]] + traits.noise[k, tip]
        for tip in range(len(tips)):
            if problem.role[k, tip] != ABSENT:
                weight = traits.heat[k] * loading * count / variance
                pull[tip] -= weight * (traits.value[k, tip] - loading * values[tip] - mean / count)
                precision[tip] += weight * loading
    for tip in range(len(tips)):
        if precision[tip] > 0.0:
            centre, sd = pull[tip] / precision[tip], 1.0 / math.sqrt(precision[tip])
            if is_start:
                standard[tip] = (values[tip] - centre) / sd
            _add(problem, chain, latent, tip, centre + sd * standard[tip] - values[tip])
            total += math.log(sd)
    for k in range(len(traits.paired)):
        if _loading(problem, chain, latent, k):
            load_residuals(problem, chain, k, chain.heat[0] < 1.0)
            total += traits.heat[k] * upward(problem.branches, traits, k)
    return total


@routine
def _carried_density(context: tuple[Pinned, int, int, int, float], t: float) -> float:
    """At a distance t along an outcome's angle or, if the index of one is given, along a shape. NaN notes the start."""
    (pinned, latent, moved, shape, start), is_start = context, math.isnan(t)
    (problem, chain, _), t = unpin(pinned), 0.0 if is_start else t
    if shape == NONE:
        total = _retrace(pinned, latent, moved, t, is_start)
    else:
        chain.u[shape] = start + t
        total = log_prior(problem.priors, shape, start + t)
    total += _follow(pinned, latent, is_start) if total > -math.inf else 0.0
    return total if total < math.inf else -math.inf


_slice_carried = slice_sampler(_carried_density)


@routine
def move_latent(pinned: Pinned, latent: int) -> None:
    problem, chain, rng = unpin(pinned)
    for k in range(latent, len(chain.traits.paired)):
        shape = problem.nodes[k, SHAPE] if k == latent or rng.random() < 0.3 else NONE
        if _loading(problem, chain, latent, k) and (k > latent or shape != NONE):
            context = (pinned, latent, as_index(k), as_index(shape), chain.u[shape])
            _slice_carried(context, 0.0, _carried_density(context, math.nan), 0.7 if shape == NONE else 2.5, rng)
    _shift_clades(pinned, latent)
