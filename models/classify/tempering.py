"""Correcting the product of the evidence from traits and from ancestry, by how it does on held-out species.

The evidence from traits is raised to a `power`, since many features are never as independent as a model says. The
result is then mixed with a `hedge` of the same classifier without the tree, since relatives can mislead altogether.
"""

from typing import NamedTuple

import numpy as np

from phylocause.inference.importance import log_sum

# If the model is right the power is 1, which has half the prior mass. The rest is even in the logarithm.
_POWERS = np.geomspace(1, 0.01, 25)
_POWER_PRIOR = np.append(0.5, np.full(len(_POWERS) - 1, 0.5 / (len(_POWERS) - 1)))
# Beta(3, 3): held-out species have close relatives, and so flatter the tree more than a fossil would.
_HEDGES = np.linspace(0.025, 0.975, 20)
_HEDGE_PRIOR = (_HEDGES * (1 - _HEDGES)) ** 2
UNCORRECTED = np.array([1.0, 0.0])


class Said(NamedTuple):
    """What one model says, as [..., species, class]."""

    traits: np.ndarray  # log densities
    ancestry: np.ndarray

    def product(self, power: np.ndarray | float = 1.0) -> np.ndarray:
        return normalised(power * self.traits + np.log(self.ancestry))


def normalised(logs: np.ndarray) -> np.ndarray:
    return np.exp(logs - log_sum(logs, axis=-1)[..., None])


def corrected(main: Said, plain: Said | None, correction: np.ndarray) -> np.ndarray:
    """`correction` is (power, hedge), for all species or for each."""
    power, hedge = correction[..., :1], correction[..., 1:]
    return main.product(power) if plain is None else (1 - hedge) * main.product(power) + hedge * plain.product(power)


def learn_correction(by_tree: Said, plain: Said | None, label: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From held-out evidence: the posterior mean of the correction, and by species the same without its own result."""
    at, hedges = (np.arange(len(label)), label), np.zeros(1) if plain is None else _HEDGES
    each = []
    for power in _POWERS:
        main, other = by_tree.product(power).mean(axis=0)[at], 0.0 if plain is None else plain.product(power)[at]
        each.append(np.log(np.outer(1 - hedges, main) + hedges[:, None] * other + 1e-300))
    scores, grid = np.concatenate(each).T, np.stack(np.meshgrid(_POWERS, hedges, indexing="ij"), axis=-1).reshape(-1, 2)
    total = scores.sum(axis=0) + np.log(np.outer(_POWER_PRIOR, _HEDGE_PRIOR[: len(hedges)])).ravel()
    return normalised(total) @ grid, normalised(total - scores) @ grid
