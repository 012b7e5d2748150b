"""The posterior of a chain's log rates, compiled, with any event summed out: its peaks, its cuts, and draws from it."""

import math
from typing import NamedTuple

import numpy as np

from phylocause.inference.densities import Priors, log_prior
from phylocause.inference.gradients import climber, hamiltonian_sampler
from phylocause.inference.jit import Pinned, as_flag, as_index, call_shared, inline, kernel, pin, routine, unpin
from phylocause.inference.markov.histories import choose
from phylocause.inference.markov.likelihood import CUTS, GRADIENT, TREE, VALUE, Pruning, gather_gradient, spread_rates
from phylocause.inference.samplers import Tuning, block_sampler
from phylocause.models.markov.spec import MarkovSpec
from phylocause.models.priors import prior_table

_NUDGE = 1e-6
_WANTED_ACCEPTANCE = 0.85


class Chain(NamedTuple):
    pruning: Pruning
    priors: Priors
    rate_of: np.ndarray  # as `Structure.index`
    u: np.ndarray  # the log rates, then any event's
    gradient: np.ndarray
    values: np.ndarray
    work: np.ndarray
    state: np.ndarray  # the latest log likelihood; the length of a leap, and how fast that is still being learnt


class Output(NamedTuple):
    """The first axis is the draw, but `chances` has one row, which sums each branch's chance of the event."""

    u: np.ndarray
    place: np.ndarray  # the node below the event, or 0
    log_likelihood: np.ndarray
    accepted: np.ndarray
    chances: np.ndarray


def new_chain(spec: MarkovSpec) -> Chain:
    size = len(spec.parameters)
    return Chain(
        spec.space.pruning(spec.event_chance),
        prior_table(spec.parameters),
        spec.structure.index,
        np.zeros(size),
        np.zeros(size),
        np.zeros(size),
        np.zeros((size + 4, size)),
        np.array([0.0, size**-0.25, 0.0]),
    )


@routine
def _log_posterior(pinned: Pinned, with_gradient: bool) -> float:
    chain = unpin(pinned)
    pruning, u, total = chain.pruning, chain.u, 0.0
    count, size = len(pruning.characters.size), len(u) // len(pruning.characters.size)
    for i in range(len(u)):
        chain.values[i], own = math.exp(u[i]), log_prior(chain.priors, i, u[i])
        total += own
        if with_gradient:  # PyMC's compiled priors bring no derivative, and the samplers stay exact with a rough one
            slope = (log_prior(chain.priors, i, u[i] + _NUDGE) - own) / _NUDGE
            chain.gradient[i] = slope if abs(slope) < math.inf else 0.0
    if not total > -math.inf:
        return -math.inf
    for c in range(count):
        spread_rates(chain.rate_of, chain.values[c * size : (c + 1) * size], pruning.rates[c])
    chain.state[0] = call_shared(pruning.address, pin(pruning), GRADIENT if with_gradient else VALUE)
    for c in range(count if with_gradient else 0):
        own_rates = slice(c * size, (c + 1) * size)
        gather_gradient(chain.rate_of, pruning.gradient[c], chain.values[own_rates], chain.gradient[own_rates])
    return total + chain.state[0] if chain.state[0] < math.inf else -math.inf


@inline
def _density(chain: Pinned) -> float:
    return _log_posterior(chain, as_flag(False))


@inline
def _density_and_gradient(chain: Pinned) -> float:
    return _log_posterior(chain, as_flag(True))


_metropolis = block_sampler(_density)[0]
_leap = hamiltonian_sampler(_density_and_gradient)
_climb = climber(_density_and_gradient)


@routine
def _find_peak(chain: Chain, hessian: np.ndarray) -> float:
    pinned = pin(chain)
    height = _climb(pinned, chain.u, chain.gradient, chain.work)
    for i in range(len(chain.u)):
        chain.u[i] += 1e-3
        _density_and_gradient(pinned)
        chain.u[i] -= 1e-3
        for j in range(len(chain.u)):
            hessian[i, j] = chain.gradient[j] / 1e-3
    return height


@inline
def _swap(u: np.ndarray) -> None:
    for i in range(len(u) // 2):
        u[i], u[i + len(u) // 2] = u[i + len(u) // 2], u[i]


@routine
def _run(chain: Chain, tuning: Tuning, thinning: int, out: Output, rng: np.random.Generator) -> None:
    u, work, factor, places = chain.u, chain.work, tuning.factor[0], chain.pruning.cuts[2]
    pinned = pin(chain)
    current = _density(pinned)
    for draw in range(len(out.u)):
        for _ in range(thinning):
            current, is_taken = _metropolis(pinned, u, work, tuning.centre, factor, current, rng)
            out.accepted[draw, 0] += is_taken
            if rng.random() < tuning.slice_chance[0]:
                current, chance = _leap(pinned, u, chain.gradient, work, factor, chain.state[1], rng)
                chain.state[1] = min(chain.state[1] * math.exp(chain.state[2] * (chance - _WANTED_ACCEPTANCE)), 1.5)
        if chain.pruning.event_chance:
            # An event on either branch at the root parts the same two clades, with their rates exchanged.
            _swap(u)
            if not _density(pinned) - current > -rng.standard_exponential():
                _swap(u)
        current, out.log_likelihood[draw] = _density(pinned), chain.state[0]
        for i in range(len(u)):
            out.u[draw, i] = u[i]
        if chain.pruning.event_chance:
            out.place[draw] = choose(places, as_index(len(places)), rng.random())
            for node in range(len(places)):
                out.chances[0, node] += places[node]


@kernel
def find_peak(chain: Chain, hessian: np.ndarray) -> float:
    """Move the chain to the nearest peak, fill in the curvature there, and return its height."""
    return _find_peak(chain, hessian)


@kernel
def run_markov_chain(chain: Chain, tuning: Tuning, thinning: int, out: Output, rng: np.random.Generator) -> None:
    """Fill `out`, which must start as zeros, keeping one iteration in every `thinning`."""
    _run(chain, tuning, thinning, out, rng)


@kernel
def fill_cuts(pruning: Pruning, index: np.ndarray, rates: np.ndarray, cuts: np.ndarray) -> None:
    """For each row of rates, `cuts[(outside, inside), row, node]`; with one column, only the whole likelihood."""
    for row in range(len(rates)):
        spread_rates(index, rates[row], pruning.rates[TREE])
        value = call_shared(pruning.address, pin(pruning), CUTS if cuts.shape[2] > 1 else VALUE)
        for node in range(cuts.shape[2]):
            cuts[0, row, node], cuts[1, row, node] = pruning.cuts[0, node] if node else value, pruning.cuts[1, node]
