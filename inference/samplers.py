"""Updates for a few unconstrained scalars, built around a log density.

A jitted function passed as an argument defeats numba's disk cache, so each sampler is made by a factory. The
density is called as `density(context, point)`, and the context reaches it untouched.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from phylocause.inference.jit import inline

type Density = Callable[[Any, Any], float]

_MOST_STEPS_OUT = 24
_MOST_SHRINKS = 100
_DEGREES = 5.0
_INFLATION = 1.1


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
def propose(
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
