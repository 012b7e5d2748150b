"""Moves of what is unknown along the branches: latent traits, heavy tails, and the pasts of causes."""

import math

from phylocause.inference.densities import NONE
from phylocause.inference.gaussian.messages import advance, condition
from phylocause.inference.gaussian.passes import close, descend, read, upward
from phylocause.inference.jit import Pinned, as_index, routine, unpin
from phylocause.models.causal.sampler.latents import move_latent
from phylocause.models.causal.sampler.likelihood import load_node, load_residuals
from phylocause.models.causal.sampler.state import HEAVY, IS_LATENT
from phylocause.models.processes import TAIL_DEGREES

_MOST_SHRINKS = 60


@routine
def _scale_branches(pinned: Pinned, k: int) -> None:
    """A Student-t change is a normal one whose variance has a scale of its own. Offer each branch a new scale."""
    problem, chain, rng = unpin(pinned)
    branches, traits, scales, paired = problem.branches, chain.traits, chain.scales[problem.nodes[k, HEAVY]], False
    upward(branches, traits, k)
    for index in range(len(branches.tour)):
        node = as_index(branches.tour[index] >> 1)
        if branches.tour[index] & 1:
            close(branches, traits, k, node, paired)
            continue
        step, own = 1.5 * rng.standard_normal(), chain.rates[k] * branches.length[node] * scales[node]
        belief, inside, growth = (
            descend(branches, traits, k, node, paired),
            read(traits.inside, k, node, paired),
            math.expm1(step),
        )
        gain = (
            condition(advance(belief, own * growth, 1.0, 0.0, paired), inside, paired)[2]
            - condition(belief, inside, paired)[2]
        )
        prior = -0.5 * TAIL_DEGREES * (step - growth / (1.0 + growth) / scales[node])
        if (traits.heat[k] * gain if own else 0.0) + prior > -rng.standard_exponential():
            scales[node] *= 1.0 + growth
            traits.variance[k, node] += own * growth
            descend(branches, traits, k, node, paired)


@routine
def _followers_density(pinned: Pinned, past: int) -> float:
    """The log likelihood of the traits that track a cause."""
    (problem, chain, _), total, done = unpin(pinned), 0.0, NONE
    for track in range(len(problem.tracks)):
        k = problem.tracks[track, 0]
        if problem.tracks[track, 3] == past and k != done:
            load_node(problem, chain, k)
            load_residuals(problem, chain, k, chain.heat[0] < 1.0)
            total, done = total + upward(problem.branches, chain.traits, k), k
    return chain.heat[0] * total


@routine
def _turn_past(pinned: Pinned, past: int) -> None:
    """Elliptical slice sampling of a past's normal numbers (Murray, Adams & MacKay 2010)."""
    _, chain, rng = unpin(pinned)
    normals, old, fresh = chain.normals[past], chain.ellipse[0], chain.ellipse[1]
    for row in range(2):
        for node in range(normals.shape[1]):
            old[row, node], fresh[row, node] = normals[row, node], rng.standard_normal()
    level, angle = _followers_density(pinned, past) - rng.standard_exponential(), 2.0 * math.pi * rng.random()
    low, high = angle - 2.0 * math.pi, angle
    for shrink in range(_MOST_SHRINKS + 1):
        angle *= shrink < _MOST_SHRINKS
        for row in range(2):
            for node in range(normals.shape[1]):
                normals[row, node] = old[row, node] * math.cos(angle) + fresh[row, node] * math.sin(angle)
        if _followers_density(pinned, past) > level:
            return
        low, high = (angle, high) if angle < 0.0 else (low, angle)
        angle = low + (high - low) * rng.random()


def move_lineages(pinned: Pinned, _: int) -> float:
    """The core must hold every node's residuals."""
    problem, chain = unpin(pinned)[:2]
    for k in range(len(chain.traits.paired)):
        if problem.nodes[k, IS_LATENT]:
            move_latent(pinned, as_index(k))
        if problem.nodes[k, HEAVY] != NONE:
            _scale_branches(pinned, as_index(k))
    for past in range(len(problem.pasts)):
        _turn_past(pinned, as_index(past))
    return 0.0
