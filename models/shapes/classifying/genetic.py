"""A genetic algorithm that chooses landmarks. Each candidate set is aligned afresh, as it would be in use."""

import functools
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from phylocause.data.shapes import geometry
from phylocause.data.shapes.alignment import fit_recipe
from phylocause.data.shapes.sliding import Sliding

_PATIENCE = 5
_RIDGES = np.array([0.003, 0.03, 0.3])


def held_out_error(points: np.ndarray, targets: np.ndarray) -> float:
    """The share of the class indicators' variance that ridge regression leaves, with each specimen left out in turn."""
    flat = geometry.tangent_of(points, geometry.to_unit(points.mean(axis=0))[0]).reshape(len(points), -1)
    left, values, _ = np.linalg.svd(flat - flat.mean(axis=0), full_matrices=False)
    kept = values**2 / (values**2 + _RIDGES[:, None] * (values**2).sum() / 10)
    residuals = targets - left @ (kept[:, :, None] * (left.T @ targets))
    leverage = kept @ (left**2).T + 1 / len(points)
    return float(((residuals / (1 - leverage)[..., None]) ** 2).sum(axis=(1, 2)).min() / (targets**2).sum())


class LandmarkSelector(TransformerMixin, BaseEstimator):
    """From raw points to the chosen ones, which are `chosen_`.

    Parents win tournaments of three, cross uniformly, and mutate. The search stops after five generations without gain.
    Keeping every point costs `penalty`, in the units of `held_out_error`.
    """

    def __init__(
        self,
        population: int = 24,
        generations: int = 20,
        penalty: float = 0.1,
        *,
        sliding: Sliding | None = None,
        reflect: bool = False,
        random_state: int | None = None,
    ) -> None:
        self.population, self.generations, self.penalty = population, generations, penalty
        self.sliding, self.reflect, self.random_state = sliding, reflect, random_state

    def fit(self, X: Any, y: Any) -> Self:
        raw, rng = np.asarray(X, float), np.random.default_rng(self.random_state)
        self.recipe_, points, _, _ = fit_recipe(raw, list(map(str, range(len(raw)))), self.sliding, self.reflect)
        (_, count, axes), targets = points.shape, np.asarray(y)[:, None] == np.unique(y)
        centred = targets - targets.mean(axis=0)

        @functools.cache
        def loss(genes: bytes) -> float:
            mask = np.frombuffer(genes, bool)
            return (
                held_out_error(points[:, mask], centred) + self.penalty * mask.mean() if mask.sum() > axes else np.inf
            )

        masks, best = rng.random((self.population, count)) < 0.6, [np.inf]
        masks[0] = True
        for _ in range(self.generations):
            losses = np.array([loss(mask.tobytes()) for mask in masks])
            self.chosen_ = masks[losses.argmin()].copy()
            best.append(losses.min())
            if len(best) > _PATIENCE and best[-1] >= best[-1 - _PATIENCE]:
                break
            entrants = rng.integers(self.population, size=(2, self.population, 3))
            mothers, fathers = masks[
                np.take_along_axis(entrants, losses[entrants].argmin(axis=2)[..., None], 2)[..., 0]
            ]
            masks = np.where(rng.random(masks.shape) < 0.5, mothers, fathers) ^ (rng.random(masks.shape) < 1 / count)
            masks[0] = self.chosen_
        return self

    def transform(self, X: Any) -> np.ndarray:
        return self.recipe_.apply(np.asarray(X, float))[0][:, self.chosen_]
