"""Climbing and sampling a density whose gradient is known. As in `samplers.py`, each is made by a factory.

The density is called as `density(context)`. It reads the point `u` through the context, and writes `gradient` there.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from phylocause.inference.jit import inline

_LONGEST_STEP = 1.5
_FLAT_GRADIENT, _FLAT_GAIN = 1e-5, 1e-8
_MOST_LEAPS = 24


@inline
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


def climber(density: Callable[[Any], float]) -> Callable[..., float]:
    """BFGS to the nearest peak. Each of SciPy's iterations costs several likelihoods of a hundred species."""

    @inline
    def climb(context: Any, u: np.ndarray, gradient: np.ndarray, work: np.ndarray) -> float:
        """`work` has four more rows than `u` has entries. Leaves `u` at the peak, and returns its height."""
        size, value, idle, is_scaled = len(u), density(context), 0, False
        inverse, start, slope, step, turned = work[:size], work[size], work[size + 1], work[size + 2], work[size + 3]
        for i in range(size):
            for j in range(size):
                inverse[i, j] = 0.25 * (i == j)
        for _ in range(200 + 20 * size if value > -math.inf else 0):
            longest = 0.0
            for i in range(size):
                start[i], slope[i], step[i] = u[i], gradient[i], _dot(inverse[i], gradient)
                longest = max(longest, abs(step[i]))
            rise, reach, before = _dot(step, slope), min(1.0, _LONGEST_STEP / longest), value
            if _dot(slope, slope) < _FLAT_GRADIENT**2 or idle > 2 or not rise > 0.0:
                break
            while True:
                for i in range(size):
                    u[i] = start[i] + reach * step[i]
                value = density(context)
                if value >= before + 1e-4 * reach * rise or not reach:
                    break
                reach *= 0.3 if reach * rise > 1e-3 * _FLAT_GAIN else 0.0
            idle = idle + 1 if value - before < _FLAT_GAIN else 0
            for i in range(size):
                step[i], slope[i] = reach * step[i], slope[i] - gradient[i]
            curvature = _dot(step, slope)
            if not curvature > 1e-10 * math.sqrt(_dot(step, step) * _dot(slope, slope)):
                # Still curving upwards, so the next step may be longer.
                for i in range(size):
                    for j in range(size):
                        inverse[i, j] *= 2.0
                continue
            for i in range(size if not is_scaled else 0):
                inverse[i, i] = max(curvature / _dot(slope, slope), 0.05)
            for i in range(size):
                turned[i], is_scaled = _dot(inverse[i], slope) / curvature, True
            both = (1.0 + _dot(slope, turned)) / curvature
            for i in range(size):
                for j in range(size):
                    inverse[i, j] += both * step[i] * step[j] - turned[i] * step[j] - step[i] * turned[j]
        return value

    return climb


def hamiltonian_sampler(density: Callable[[Any], float]) -> Callable[..., tuple[float, float]]:
    """Hamiltonian Monte Carlo (Neal 2011), for about a quarter turn in the space that `factor` whitens."""

    @inline
    def update(
        context: Any, u: np.ndarray, gradient: np.ndarray, work: np.ndarray, factor: np.ndarray, step: float, rng: Any
    ) -> tuple[float, float]:
        """Returns the new density, and the chance that the move had."""
        size, start, momentum, current = len(u), work[0], work[1], density(context)
        for i in range(size):
            start[i], momentum[i] = u[i], rng.standard_normal()
        energy, value = 0.5 * _dot(momentum, momentum) - current, current
        # Jitter keeps a trajectory from returning to its start, and lets some steps be short enough for any corner.
        leaps, step = min(int(1.0 + (1.0 + rng.random()) / step), _MOST_LEAPS), step * (0.5 + 0.75 * rng.random())
        for _ in range(leaps):
            for half in range(2):
                for i in range(size):
                    momentum[i] += 0.5 * step * _dot(factor[:, i], gradient)
                if not half:
                    for i in range(size):
                        u[i] += step * _dot(factor[i], momentum)
                    value = density(context)
            if not value > -math.inf:
                break
        log_chance = energy + value - 0.5 * _dot(momentum, momentum)
        chance = math.exp(min(log_chance, 0.0)) if log_chance > -math.inf else 0.0
        if rng.random() < chance:
            return value, chance
        for i in range(size):
            u[i] = start[i]
        return current, chance

    return update
