"""Updates for a few unconstrained scalars, built around a log density.

A jitted function passed as an argument defeats numba's disk cache, so each sampler is made by a factory. The
density is called as `density(context, point)`, and the context reaches it untouched.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from phylocause.inference.jit import inline

type Density = Callable[[Any, Any], float]

_MOST_STEPS_OUT = 24
_MOST_SHRINKS = 100
_DEGREES = 5.0
_INFLATION = 1.1
_SLICE_WIDTH = 3.0


class Tuning(NamedTuple):
    """A normal approximation to the scalars of each block, and how often the block also takes a slice step."""

    centre: np.ndarray
    factor: np.ndarray  # [block, scalar in block, scalar in block]
    slice_chance: np.ndarray


def slice_sampler(density: Density) -> Callable[..., tuple[float, float]]:
    """Slice sampling by stepping out and shrinkage (Neal 2003), for a density of one number.

    The density's last call is always at the point returned, so whatever it caches is left current.
    """

    @inline
    def update(
        context: Any, start: float, current: float, width: float, rng: np.random.Generator
    ) -> tuple[float, float]:
        level = current - rng.standard_exponential()
        low = start - width * rng.random()
        high = low + width
        steps_down = int(_MOST_STEPS_OUT * rng.random())
        steps_up = _MOST_STEPS_OUT - 1 - steps_down
        while steps_down > 0 and density(context, low) > level:
            low, steps_down = low - width, steps_down - 1
        while steps_up > 0 and density(context, high) > level:
            high, steps_up = high + width, steps_up - 1
        for _ in range(_MOST_SHRINKS):
            point = low + (high - low) * rng.random()
            value = density(context, point)
            if value > level:
                return point, value
            low, high = (point, high) if point < start else (low, point)
        return start, density(context, start)

    return update


@inline
def _propose(
    centre: np.ndarray, factor: np.ndarray, point: np.ndarray, work: np.ndarray, rng: np.random.Generator
) -> float:
    """Replace `point` by a draw from a multivariate t, and return the log Hastings ratio.

    Once `centre` and the lower Cholesky `factor` are learnt, one evaluation gives a nearly independent draw.
    """
    size, old, new = len(point), 0.0, 0.0
    for i in range(size):
        whitened = (point[i] - centre[i]) / _INFLATION
        for j in range(i):
            whitened -= factor[i, j] * work[j]
        work[i] = whitened / factor[i, i]
        old += work[i] ** 2
    stretch = math.sqrt(_DEGREES / rng.chisquare(_DEGREES))
    for i in range(size):
        work[i] = stretch * rng.standard_normal()
        new += work[i] ** 2
        point[i] = centre[i]
        for j in range(i + 1):
            point[i] += _INFLATION * factor[i, j] * work[j]
    return 0.5 * (_DEGREES + size) * math.log((_DEGREES + new) / (_DEGREES + old))


def block_sampler(density: Callable[[Any], float]) -> tuple[Callable[..., tuple[float, bool]], Callable[..., float]]:
    """Two updates of a block `u`, for a density that reads it through the context. Each returns the new density.

    The first is one independence proposal, and says whether it was taken. The second is a slice step along each axis.
    `spare` has two rows at least as long as `u`.
    """

    @inline
    def metropolis(
        context: Any, u: np.ndarray, spare: np.ndarray, centre: np.ndarray, factor: np.ndarray, current: float, rng: Any
    ) -> tuple[float, bool]:
        for i in range(len(u)):
            spare[0, i] = u[i]
        hastings = _propose(centre, factor, u, spare[1], rng)
        proposed = density(context)
        if proposed - current + hastings > -rng.standard_exponential():
            return proposed, True
        for i in range(len(u)):
            u[i] = spare[0, i]
        return current, False

    @inline
    def along(line: tuple[Any, np.ndarray, np.ndarray, np.ndarray], step: float) -> float:
        context, u, start, direction = line
        for i in range(len(u)):
            u[i] = start[i] + step * direction[i]
        return density(context)

    slice_along = slice_sampler(along)

    @inline
    def slices(context: Any, u: np.ndarray, spare: np.ndarray, factor: np.ndarray, current: float, rng: Any) -> float:
        for axis in range(len(u)):
            for i in range(len(u)):
                spare[0, i] = u[i]
            current = slice_along((context, u, spare[0], factor[:, axis]), 0.0, current, _SLICE_WIDTH, rng)[1]
        return current

    return metropolis, slices
