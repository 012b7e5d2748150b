"""Bayes factors for one coefficient against the same model with that coefficient at zero.

Given everything else in a draw, the coefficient's likelihood is `exp(score * b - information * b**2 / 2)`.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

_BATCHES = 20


@dataclass(frozen=True)
class Estimate:
    value: float
    error: float  # Monte Carlo standard error

    def __add__(self, other: "Estimate") -> "Estimate":
        """Of two that came from different runs."""
        return Estimate(self.value + other.value, math.hypot(self.error, other.error))

    def __sub__(self, other: "Estimate") -> "Estimate":
        return self + Estimate(-other.value, other.error)


def mixture(log_evidences: Sequence[Estimate]) -> Estimate:
    """The log evidence for a choice among models at equal odds."""
    values, errors = np.transpose([(estimate.value, estimate.error) for estimate in log_evidences])
    total = float(logsumexp(values))
    return Estimate(total - math.log(len(values)), float(np.linalg.norm(np.exp(values - total) * errors)))


def normal_normalisers(score: np.ndarray, information: np.ndarray, mean: float, sd: float) -> np.ndarray:
    """The log of each draw's likelihood, integrated over a normal prior."""
    precision = information + sd**-2
    return 0.5 * ((score + mean / sd**2) ** 2 / precision - (mean / sd) ** 2 - np.log(precision * sd**2))


def grid_normalisers(
    score: np.ndarray, information: np.ndarray, log_prior: Callable[[np.ndarray], np.ndarray], draws: np.ndarray
) -> np.ndarray:
    """The same for any prior, by the midpoint rule over twice the range of the coefficient's draws."""
    edges = np.linspace(draws.min() - np.ptp(draws) / 2, draws.max() + np.ptp(draws) / 2, 2001)
    grid = (edges[1:] + edges[:-1]) / 2
    weights = log_prior(grid) + np.log(edges[1] - edges[0])
    pieces = np.array_split(np.column_stack([score, information]), len(score) // 1000 + 1)
    return np.concatenate([logsumexp(piece @ [grid, -0.5 * grid**2] + weights, axis=1) for piece in pieces])


def log_density_ratio(score: np.ndarray, information: np.ndarray, normalisers: np.ndarray, at: float) -> Estimate:
    """log p(data | b = at) - log p(data): the Savage-Dickey ratio, averaged over each draw's conditional."""
    terms = score * at - 0.5 * information * at**2 - normalisers
    weights = np.exp(terms - terms.max())
    means = np.array([batch.mean() for batch in np.array_split(weights, min(_BATCHES, len(weights)))])
    return Estimate(
        float(terms.max() + np.log(weights.mean())), float(means.std() / weights.mean() / np.sqrt(len(means)))
    )


def path(end: float, width: float, n_points: int) -> tuple[np.ndarray, np.ndarray]:
    """Points from `end` to zero, and weights that integrate the log likelihood's slope from zero to `end`.

    That slope rises within about `width` of `end` and then falls as 1 / distance, which a sinh spacing makes smooth.
    """
    nodes, weights = np.polynomial.legendre.leggauss(n_points)
    half_span = np.arcsinh(end / width) / 2
    t = (nodes + 1) * half_span
    return end - width * np.sinh(t), weights * half_span * width * np.cosh(t)
