"""Maximising a likelihood of a few bounded parameters, which may have several peaks."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np
from scipy.optimize import minimize, minimize_scalar

# Stands for an impossible point, in a form that the optimisers can subtract.
_WORST = 1e100


def maximise(
    function: Callable[[Sequence[float]], float],
    bounds: Sequence[tuple[float, float]],
    near: Sequence[float] | None = None,
) -> np.ndarray:
    """Scan a grid that includes the bounds, or else scatter about a good point, then climb from the best points."""

    def loss(point: Sequence[float]) -> float:
        value = function(point)
        return -value if np.isfinite(value) else _WORST

    if not bounds:
        return np.empty(0)
    axes = [np.linspace(low, high, 11 if len(bounds) < 3 else 7) for low, high in bounds]
    if near is None or len(bounds) == 1:
        grid = np.array(list(itertools.product(*axes)))
    else:
        scatter = np.random.default_rng(0).normal(0, 1.5, (20 * len(bounds), len(bounds)))
        grid = np.clip(np.vstack([near, near + scatter]), *np.transpose(bounds))
    losses = np.array([loss(point) for point in grid])
    found = [(losses.min(), grid[losses.argmin()])]
    if len(bounds) == 1:
        padded = np.pad(losses, 1, constant_values=np.inf)
        peaks = np.flatnonzero((losses <= padded[:-2]) & (losses < padded[2:]))
        for peak in peaks[np.argsort(losses[peaks])][:2]:
            bracket = grid[max(peak - 1, 0), 0], grid[min(peak + 1, len(grid) - 1), 0]
            result = minimize_scalar(lambda x: loss([x]), bounds=bracket, method="bounded", options={"xatol": 1e-7})
            found.append((result.fun, np.array([result.x])))
    else:
        for start in grid[np.argsort(losses)[:4]]:
            result = minimize(loss, start, bounds=bounds, method="L-BFGS-B", jac="3-point", options={"ftol": 1e-13})
            found.append((result.fun, result.x))
    return min(found, key=lambda pair: pair[0])[1]
