"""The search for a chain's most likely rates.

A rate is searched as asinh(sqrt(its expected number of changes)). Zero is then an ordinary point, which is reached in
a few steps, and large rates move in proportion. They level off at a cap.
"""

import math
from typing import NamedTuple

import numpy as np

from phylocause.inference.gradients import climber
from phylocause.inference.jit import call_shared, inline, kernel, pin
from phylocause.inference.markov.likelihood import GRADIENT, TREE, Pruning, gather_gradient, spread_rates
from phylocause.models.markov.states import StateSpace
from phylocause.models.markov.structures import Structure, total_length

# Changes in the height of the tree, as in phytools.
_CAP = 1000.0
# Peaks this close in height are one.
_SAME = 1e-4


class _Point(NamedTuple):
    pruning: Pruning
    rate_of: np.ndarray
    unit: float
    cap: float
    fixed: np.ndarray  # by rate: its value, or NaN where it is searched
    u: np.ndarray
    gradient: np.ndarray
    values: np.ndarray  # [(rate, its derivative in u), rate]
    work: np.ndarray


@inline
def _density(point: _Point) -> float:
    rates, slopes = point.values[0], point.values[1]
    for i in range(len(point.u)):
        free = point.unit * math.sinh(point.u[i]) ** 2
        left = point.cap / (point.cap + free)
        rates[i], slopes[i], point.gradient[i] = free * left, point.unit * math.sinh(2.0 * point.u[i]) * left**2, 0.0
        if point.fixed[i] >= 0.0:
            rates[i], slopes[i] = point.fixed[i], 0.0
    spread_rates(point.rate_of, rates, point.pruning.rates[TREE])
    value = call_shared(point.pruning.address, pin(point.pruning), GRADIENT)
    gather_gradient(point.rate_of, point.pruning.gradient[TREE], slopes, point.gradient)
    return value


_climb = climber(_density)


@kernel
def _climb_from(point: _Point) -> float:
    return _climb(point, point.u, point.gradient, point.work)


class Search:
    def __init__(self, space: StateSpace, structure: Structure, headroom: float = 1.0) -> None:
        """With `headroom`, rates level off at that multiple of `cap`."""
        size, length = len(structure.labels), space.layout.branches.length
        self.unit, self.cap = 1 / total_length(space.layout), max(_CAP, 20 / float(np.median(length[length > 0])))
        vectors = (
            np.full(size, np.nan),
            np.zeros(size),
            np.zeros(size),
            np.zeros((2, size)),
            np.zeros((size + 4, size)),
        )
        self._point = _Point(space.pruning(), structure.index, self.unit, headroom * self.cap, *vectors)

    def climb(self, start: np.ndarray, held: int | None = None) -> tuple[float, np.ndarray]:
        """The nearest peak's log likelihood and rates. The rate `held` stays as it starts."""
        point, clipped = self._point, np.clip(start, 0.003 * self.unit, 0.9 * self._point.cap)
        point.u[:] = np.arcsinh(np.sqrt(clipped / (1 - clipped / point.cap) / self.unit))
        point.fixed[:] = np.nan
        if held is not None:
            point.fixed[held] = start[held]
        return _climb_from(point), point.values[0].copy()

    def best(self, changes: float, hints: list[np.ndarray]) -> tuple[float, np.ndarray]:
        """Climb from the hints, and from starts scattered about so many changes, until fresh peaks stop turning up."""
        size, rng = len(self._point.u), np.random.default_rng(0)
        frugal = np.full(size, changes * self.unit)
        found = [self.climb(start) for start in (*hints, frugal)]
        for attempt in range(8 + 4 * min(size, 10)):
            heights = np.sort([height for height, _ in found])
            n_peaks = 1 + int((np.diff(heights) > _SAME).sum())
            if len(found) >= min(2 + size, 6) + 4 * (n_peaks - 1):
                break
            spread = (1.0, 2.5)[attempt % 2]
            found.append(self.climb(frugal * np.exp(rng.normal(spread - 0.5, spread, size))))
        return max(found, key=lambda pair: pair[0])
