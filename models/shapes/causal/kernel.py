"""One chain, compiled. Effects, jumps, ancestors and each node's covariance are all integrated out.

A node's likelihood depends on the Cholesky factor of I + D Z'K^-1 Z D, where Z holds its predictors and its response,
and the diagonal D their scales. An event changes Z'K^-1 Z by one outer product, so a branch costs one triangular solve.
Drawing the covariance instead would freeze the events: among many dimensions, it can absorb any one jump.
"""

import math
from typing import NamedTuple

import numpy as np

from phylocause.graphs.layout import Branches
from phylocause.inference.densities import NONE, Priors, block_prior, scalar
from phylocause.inference.gaussian.events import pick_slide
from phylocause.inference.gaussian.vectors import INSIDE, OUTSIDE, gather, scatter
from phylocause.inference.jit import as_flag, as_index, inline, kernel
from phylocause.inference.samplers import Tuning, block_sampler
from phylocause.models.shapes.causal.spec import FIXED_SHRINKAGE

# Columns of `Problem.nodes`. The last five are places in `u`, or NONE.
FIRST, PREDICTORS, WIDTH, DIMENSION, JUMPS, SIGMA, SHRINKAGE, LAMBDA, WITHIN, SCALES = range(10)
# What is recorded of each effect: its size, the predictor's information without and with the response, and its scale.
SIZE, INFORMATION, LEFT, SCALE = range(4)
_KEPT, _TRIED = range(2)


class Problem(NamedTuple):
    branches: Branches
    priors: Priors
    blocks: np.ndarray  # of `u`: one for each node, and then the jump ratio and the event rate
    nodes: np.ndarray
    steps: np.ndarray  # [node, (constant, per lambda, per within_ratio), branch]
    prior_sds: np.ndarray  # by column


class Chain(NamedTuple):
    """`means`, `others` and `factors` are flat, as the nodes differ in width."""

    u: np.ndarray
    events: np.ndarray
    means: np.ndarray
    others: np.ndarray
    factors: np.ndarray
    steps: np.ndarray
    spreads: np.ndarray
    stretch: np.ndarray  # by column
    likelihoods: np.ndarray  # [(kept, tried), node]
    work: np.ndarray


class Output(NamedTuple):
    u: np.ndarray
    effects: np.ndarray  # [draw, effect, (SIZE, INFORMATION, LEFT, SCALE)]
    events: np.ndarray
    log_likelihood: np.ndarray
    accepted: np.ndarray


@inline
def _log_odds(hazard: float) -> float:
    """Of an event, in a form that cannot overflow."""
    return hazard + math.log(-math.expm1(-hazard))


@kernel
def _table(flat: np.ndarray, rows: int, first: int, width: int) -> np.ndarray:
    return flat[rows * first : rows * (first + width)].reshape((rows, width))


@kernel
def _pass(problem: Problem, chain: Chain, k: int, with_factor: bool) -> float:
    """Bring node k up to date. With its factor, this gives its log likelihood; without, the downward pass is run."""
    node, priors, u, steps = problem.nodes[k], problem.priors, chain.u, chain.steps[k]
    first, m, width, q, n = node[FIRST], node[PREDICTORS], node[WIDTH], node[DIMENSION], len(problem.branches.splits)
    pagel, within = scalar(priors, u, node[LAMBDA]), scalar(priors, u, node[WITHIN])
    jump = scalar(priors, u, len(u) - 2) if node[JUMPS] else 0.0
    for b in range(len(steps)):
        own = problem.steps[k, 0, b] + pagel * problem.steps[k, 1, b] + within * problem.steps[k, 2, b]
        steps[b] = own + jump * chain.events[b]
    means, contrasts = _table(chain.means, len(steps), first, width), _table(chain.work, n, as_index(0), width)
    rows = gather(problem.branches, steps, means, chain.spreads[k], contrasts)
    if not with_factor:
        scatter(problem.branches, steps, means, chain.spreads[k], _table(chain.others, len(steps), first, width))
        return 0.0

    sigma, shrinkage = scalar(priors, u, node[SIGMA]), _shrinkage(problem, chain, k)
    stretch = chain.stretch[first : first + width]
    for j in range(width):
        if j >= m:
            stretch[j] = 1.0 / (math.sqrt(shrinkage) * sigma)
        else:
            stretch[j] = (
                problem.prior_sds[first + j] / sigma if node[SCALES] == NONE else scalar(priors, u, node[SCALES] + j)
            )
    gram, factor, scattered = np.dot(contrasts.T, contrasts), chain.factors[first:], 0.0
    for a in range(width):
        for b in range(a + 1):
            total = gram[a, b] * stretch[a] * stretch[b]
            for c in range(b):
                total -= factor[a, c] * factor[b, c]
            factor[a, b] = total / factor[b, b] if b < a else math.sqrt(1.0 + total)
        if a < m:
            rows += math.log1p(total)
        else:
            scattered += math.log1p(total)
    total = -0.5 * (q * (rows + n * math.log(math.pi * shrinkage * sigma**2)) + (shrinkage + q + n - 1) * scattered)
    for i in range(min(n, q)):
        total += math.lgamma((shrinkage + i + max(n, q)) / 2) - math.lgamma((shrinkage + i) / 2)
    return total


@kernel
def _shrinkage(problem: Problem, chain: Chain, k: int) -> float:
    place = problem.nodes[k, SHRINKAGE]
    return FIXED_SHRINKAGE if place == NONE else scalar(problem.priors, chain.u, place)


@kernel
def _solve(factor: np.ndarray, vector: np.ndarray, m: int) -> tuple[float, float]:
    """Whiten a vector in place. Gives its sums of squares among the predictors, and in all."""
    among_predictors, everywhere = 0.0, 0.0
    for a in range(len(vector)):
        total = vector[a]
        for c in range(a):
            total -= factor[a, c] * vector[c]
        vector[a] = total / factor[a, a]
        everywhere += vector[a] ** 2
        if a < m:
            among_predictors = everywhere
    return among_predictors, everywhere


@kernel
def _toggle(problem: Problem, chain: Chain, branch: int, commit: bool) -> float:
    """Switch a branch's event, or give the change in log posterior that this would make."""
    n_branches, sign = len(chain.events), 1.0 - 2.0 * chain.events[branch]
    jump, rate = scalar(problem.priors, chain.u, len(chain.u) - 2), scalar(problem.priors, chain.u, len(chain.u) - 1)
    change = sign * _log_odds(rate * problem.branches.share[branch])
    if commit:
        chain.events[branch] ^= 1
    for k in range(len(problem.nodes)):
        node = problem.nodes[k]
        if not node[JUMPS]:
            continue
        first, width, q = node[FIRST], node[WIDTH], node[DIMENSION]
        old = chain.spreads[k, INSIDE, branch] + chain.spreads[k, OUTSIDE, branch] + chain.steps[k, branch]
        new, gap, factor = max(old + sign * jump, 1e-300), chain.work[:width], chain.factors[first:]
        weight, at = 1.0 / new - 1.0 / old, n_branches * first + branch * width
        for j in range(width):
            gap[j] = (chain.means[at + j] - chain.others[at + j]) * chain.stretch[first + j]
        if commit:
            for a in range(width):  # the Cholesky factor of a matrix plus weight * gap gap'
                before, lead = factor[a, a], gap[a]
                factor[a, a] = after = math.sqrt(max(before**2 + weight * lead**2, 1.0))
                for b in range(a + 1, width):
                    gap[b] -= lead / before * factor[b, a]
                    factor[b, a] = (factor[b, a] * after / before) + weight * lead / after * gap[b]
                weight *= (before / after) ** 2
            _pass(problem, chain, k, as_flag(False))
        else:
            among_predictors, everywhere = _solve(factor, gap, node[PREDICTORS])
            rows, whole = math.log1p(weight * among_predictors), math.log1p(weight * everywhere)
            power = _shrinkage(problem, chain, k) + q + len(problem.branches.splits) - 1
            change -= 0.5 * (q * (math.log(new / old) + rows) + power * (whole - rows))
    return change


@kernel
def _sweep(problem: Problem, chain: Chain, rng: np.random.Generator) -> None:
    """Draw each event from its exact conditional, and offer to slide events between neighbouring branches."""
    branches, events, yes, no = problem.branches, chain.events, as_flag(True), as_flag(False)
    for k in range(len(problem.nodes)):
        _pass(problem, chain, k, yes)
        _pass(problem, chain, k, no)
    for node in range(len(events)):
        second = branches.second[node]
        if second and (events[node] | events[node + 1] | events[second]):
            source, target = pick_slide(branches, events, node, rng)
            if source != target:
                change = _toggle(problem, chain, target, no)
                _toggle(problem, chain, target, yes)
                is_taken = change + _toggle(problem, chain, source, no) > -rng.standard_exponential()
                _toggle(problem, chain, source if is_taken else target, yes)
        if branches.share[node] > 0.0 and rng.random() * (1.0 + math.exp(-_toggle(problem, chain, node, no))) < 1.0:
            _toggle(problem, chain, node, yes)


@kernel
def _block_density(problem: Problem, chain: Chain, block: int, refresh: bool) -> float:
    """The terms of the log posterior that a block enters. Fresh likelihoods are kept aside, as tried."""
    count, total = len(problem.nodes), block_prior(problem.priors, problem.blocks, block, chain.u)
    if not total > -math.inf:
        return -math.inf
    if block > count:
        rate = scalar(problem.priors, chain.u, len(chain.u) - 1)
        for branch in range(len(chain.events)):
            if chain.events[branch]:
                total += _log_odds(rate * problem.branches.share[branch])
        return total - rate
    has_events = False
    for event in chain.events:
        has_events |= event > 0
    for k in range(count):
        is_read = k == block or (block == count and has_events and problem.nodes[k, JUMPS] > 0)
        chain.likelihoods[_TRIED, k] = (
            _pass(problem, chain, k, refresh) if is_read and refresh else chain.likelihoods[_KEPT, k]
        )
        total += chain.likelihoods[_TRIED, k]
    return total if total < math.inf else -math.inf


@kernel
def _fresh_density(context: tuple[Problem, Chain, int]) -> float:
    return _block_density(context[0], context[1], context[2], as_flag(True))


_metropolis, _slices = block_sampler(_fresh_density)


@kernel
def _record(problem: Problem, chain: Chain, k: int, out: np.ndarray, rng: np.random.Generator) -> None:
    """Draw each of node k's effects from its multivariate t."""
    node = problem.nodes[k]
    first, m, width, q = node[FIRST], node[PREDICTORS], node[WIDTH], node[DIMENSION]
    factor, column, normals = chain.factors[first:], chain.work[:width], chain.work[width : 2 * width]
    for j in range(m):
        for a in range(width):
            column[a], normals[a] = 1.0 * (a == j), rng.standard_normal()
        variance, with_response = _solve(factor, column, m)
        scale, squares, part = chain.stretch[first + j], 0.0, 0.0
        spread = math.sqrt(variance / rng.chisquare(_shrinkage(problem, chain, k) + len(problem.branches.splits)))
        for a in range(m, m + q):
            part = 0.0 if a < width else spread * rng.standard_normal()
            for c in range(a + 1 if a < width else 0):
                part += factor[a, c] * (column[c] if c < m else spread * normals[c])
            squares += part**2
        out[j, SIZE] = (part if node[SCALES] == NONE else math.sqrt(squares)) * scale / chain.stretch[first + m]
        out[j, INFORMATION], out[j, LEFT] = (1 / variance - 1) / scale**2, (1 / with_response - 1) / scale**2
        out[j, SCALE] = scale


@kernel
def run_shape_chain(
    problem: Problem, chain: Chain, tuning: Tuning, thinning: int, out: Output, rng: np.random.Generator
) -> None:
    count, blocks, spare = len(problem.nodes), problem.blocks, np.empty((2, len(chain.u)))
    for k in range(count):
        chain.likelihoods[_KEPT, k] = _pass(problem, chain, k, as_flag(True))
    for iteration in range(len(out.u) * thinning):
        draw = iteration // thinning
        for block in range(len(blocks) - 1):
            u, context, factor = (
                chain.u[blocks[block] : blocks[block + 1]],
                (problem, chain, block),
                tuning.factor[block],
            )
            current = _block_density(problem, chain, block, as_flag(False))
            current, moved = _metropolis(context, u, spare, tuning.centre[blocks[block] :], factor, current, rng)
            out.accepted[draw, block] += moved
            if rng.random() < tuning.slice_chance[block]:
                moved = _slices(context, u, spare, factor, current, rng) > -math.inf
            for k in range(count if moved and block <= count else 0):
                chain.likelihoods[_KEPT, k] = chain.likelihoods[_TRIED, k]
        is_kept, has_events, done = (iteration + 1) % thinning == 0, len(blocks) - 1 > count, 0
        if has_events:
            _sweep(problem, chain, rng)
        for k in range(count if is_kept or has_events else 0):
            chain.likelihoods[_KEPT, k] = _pass(problem, chain, k, as_flag(True))
            if is_kept:
                _record(problem, chain, k, out.effects[draw, done:], rng)
                done += problem.nodes[k, PREDICTORS]
                out.log_likelihood[draw] += chain.likelihoods[_KEPT, k]
        if is_kept:
            for index in range(len(chain.u)):
                out.u[draw, index] = chain.u[index]
            for branch in range(len(chain.events)):
                out.events[draw, branch] = chain.events[branch]
