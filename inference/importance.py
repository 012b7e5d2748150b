"""Proposals for adaptive importance sampling: mixtures of multivariate t distributions, refitted to weighted draws."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np


def log_sum(logs: np.ndarray, axis: int | None = None) -> np.ndarray:
    """As SciPy's `logsumexp`, whose checks cost more than these sums."""
    top = np.maximum(logs.max(axis=axis, keepdims=True), -1e300)
    with np.errstate(divide="ignore"):
        return np.log(np.exp(logs - top).sum(axis=axis)) + top.squeeze(axis)


def normalised(log_weights: np.ndarray) -> np.ndarray:
    return np.exp(log_weights - log_sum(log_weights))


@dataclass(frozen=True, eq=False)
class Bump:
    """A multivariate t. Its tails lighten as its dimension grows, or its radius alone would waste most draws."""

    centre: np.ndarray
    covariance: np.ndarray

    @property
    def degrees(self) -> float:
        return 8.0 + len(self.centre)

    @cached_property
    def factor(self) -> np.ndarray:
        return np.linalg.cholesky(self.covariance)

    @classmethod
    def at_peak(cls, peak: np.ndarray, hessian: np.ndarray, widest: float) -> "Bump":
        """Laplace's approximation, with no SD above `widest`."""
        curvatures, axes = np.linalg.eigh(-np.clip(np.nan_to_num(hessian + hessian.T) / 2, -1e8, 1e8))
        return cls(peak.copy(), (axes / np.clip(curvatures, widest**-2, 1e8)) @ axes.T)

    def part(self, entries: slice) -> "Bump":
        return Bump(self.centre[entries], self.covariance[entries, entries])

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        stretch = np.sqrt(self.degrees / rng.chisquare(self.degrees, (count, 1)))
        return self.centre + stretch * (rng.standard_normal((count, len(self.centre))) @ self.factor.T)

    def log_density(self, points: np.ndarray) -> np.ndarray:
        size, degrees = len(self.centre), self.degrees
        white = (points - self.centre) @ np.linalg.inv(self.factor).T
        constant = math.lgamma((degrees + size) / 2) - math.lgamma(degrees / 2) - size / 2 * math.log(degrees * math.pi)
        radius = np.einsum("...i,...i", white, white)
        return constant - np.log(np.diag(self.factor)).sum() - (degrees + size) / 2 * np.log1p(radius / degrees)

    def refitted(self, points: np.ndarray, log_weights: np.ndarray) -> "Bump":
        """Match the weighted moments as far as the draws can show them. Weights that are too uneven are tempered."""
        size, weights, power = len(self.centre), normalised(log_weights), 1.0
        while (effective := 1 / (weights @ weights)) < min(10 + 2 * size, len(points) / 8) and power > 1e-6:
            power *= 0.6
            weights = normalised(power * log_weights)
        centre = weights @ points
        measured = ((points - centre).T * weights) @ (points - centre) * effective / max(effective - 1, 1)
        stretch = (np.diag(measured) / np.diag(self.covariance) * 0.9 + 0.1) ** 0.5
        trust = effective / (effective + size**2)
        return Bump(centre, trust * measured + (1 - trust) * self.covariance * np.outer(stretch, stretch))


def draw_mixture(
    bumps: Sequence[Bump], shares: np.ndarray, count: int, orders: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """About `count` points, and the mixture's log density at each.

    The target must be the same under each of the `orders` of its coordinates. The density is averaged over them, so
    that bumps on one copy of a peak stand for all its copies.
    """
    counts = np.ceil(count * shares / shares.sum()).astype(int)
    points = np.concatenate([bump.draw(own, rng) for bump, own in zip(bumps, counts, strict=True)])
    parts = [
        bump.log_density(points[:, order]) + math.log(own / counts.sum() / len(orders))
        for bump, own in zip(bumps, counts, strict=True)
        for order in (orders if own else ())
    ]
    return points, log_sum(np.array(parts), axis=0)
