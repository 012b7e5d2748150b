"""The evidence for each arrow: the model against the same model without it."""

import math

import numpy as np

from phylocause.inference.chains import WARM_UP
from phylocause.inference.evidence import Estimate, grid_normalisers, log_density_ratio, normal_normalisers, path
from phylocause.inference.settings import Settings
from phylocause.models.causal.draws import Draws
from phylocause.models.causal.nodes import Node
from phylocause.models.causal.sampler.chains import CausalChains
from phylocause.models.priors import Parameter, prior_density

# Beyond this, the draws may never have visited the states that explain the data without the arrow.
_RATIO_HOLDS_BELOW = 5.0
_RATIO_ERROR = 0.15
_PATH_POINTS = 10


def log_bayes_factor(draws: Draws, node: Node, slope: Parameter, settings: Settings) -> Estimate:
    """The Savage-Dickey ratio where it is reliable, and otherwise path sampling (Gelman & Meng 1998)."""
    values = draws.values[slope.key].ravel()
    score, information = draws.profiles[slope.key].reshape(-1, 2).T
    if slope.is_normal:
        normalisers = normal_normalisers(score, information, *slope.standard_normal())
    else:
        normalisers = grid_normalisers(score, information, lambda grid: prior_density(slope, grid), values)
    at_zero = log_density_ratio(score, information, normalisers, 0.0)
    if -at_zero.value < _RATIO_HOLDS_BELOW and at_zero.error < _RATIO_ERROR:
        return Estimate(-at_zero.value, at_zero.error)

    median = float(np.median(values))
    at_median = log_density_ratio(score, information, normalisers, median)
    width = math.sqrt(node.measured.sum() / np.median(information))
    climbs = _climb(draws, slope, *path(median, width, _PATH_POINTS), settings)
    value, error = float(climbs.mean()) - at_median.value, math.hypot(climbs.std(ddof=1) / 2, at_median.error)
    # Chains that disagree this much have fallen into different modes, and their mean means nothing.
    return Estimate(value if error < 1 + 0.05 * abs(value) else math.nan, error)


def _climb(draws: Draws, slope: Parameter, points: np.ndarray, weights: np.ndarray, settings: Settings) -> np.ndarray:
    """Four estimates of the rise in log likelihood along the path: two from each end, so that any lag shows."""
    iterations = int(np.clip(150_000 // len(draws.spec.layout.tips), 40, 250))
    rngs, totals = settings.generators(2, 4), np.zeros((2, 2))
    for side, direction in enumerate((1, -1)):
        chains = CausalChains(
            draws.spec, rngs[2 * side : 2 * side + 2], settings.cores, pinned={slope.key: points[-side]}
        )
        chains.warm_up(WARM_UP[:2])
        for point, weight in zip(points[::direction], weights[::direction], strict=True):
            chains.pin(slope.key, point)
            chains.warm_up(WARM_UP[:1])
            score, information = chains.sample(iterations, max(draws.thinning // 4, 1)).profiles[slope.key].T
            totals[side] += weight * (score - information * point).mean(axis=0)
    return totals.ravel()
