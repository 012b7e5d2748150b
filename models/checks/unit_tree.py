"""Contrasts on the unit tree: the tree rescaled so that, if a draw is true, they are independent standard normals."""

from typing import NamedTuple

import numpy as np

from phylocause.graphs.layout import Branches
from phylocause.inference.gaussian.passes import Traits, draw_states, smooth


class Contrasts(NamedTuple):
    """By split, for those with data on both sides."""

    value: np.ndarray
    variance: np.ndarray  # before it was standardised
    ancestor: np.ndarray  # the state there, given the tips below
    depth: np.ndarray


def given_optima(branches: Branches, traits: Traits, rng: np.random.Generator) -> Traits:
    """OU whose optimum moves has no unit tree. Given a draw of that optimum's path, what is left has one."""
    if not traits.paired[0]:
        return traits
    optimum = draw_states(branches, traits, 0, rng.standard_normal((2, len(branches.parent))))[1]
    keep = traits.keep[0].copy()
    pull = (1 - keep) * optimum
    if len(traits.shifts):
        nodes = np.flatnonzero(traits.events)
        early, late = traits.shifts[nodes, :2].T
        keep[nodes] = early * late
        pull[nodes] = late * (1 - early) * optimum[branches.parent[nodes]] + (1 - late) * optimum[nodes]
    still = {name: np.zeros_like(getattr(traits, name)) for name in ("events", "lasting", "root")}
    return traits._replace(keep=keep[None], drift=traits.drift + pull, **still)


def unit_contrasts(branches: Branches, traits: Traits) -> Contrasts:
    """Of a trait that has come through `given_optima`."""
    smooth(branches, traits, 0)
    splits, top = branches.splits, traits.top[0]
    splits = splits[np.isfinite(top[splits + 1, 1] + top[branches.second[splits], 1])]
    first, second = top[splits + 1], top[branches.second[splits]]
    # Under OU each side keeps its own share of the ancestor, and the contrast must cancel that.
    a, b = (first[:, 2], second[:, 2]) if traits.paired[0] else (1.0, 1.0)
    a, b = np.array([a, b]) * np.sqrt(2) / np.hypot(a, b)
    variance = b**2 * first[:, 1] + a**2 * second[:, 1]
    value = (b * first[:, 0] - a * second[:, 0]) / np.sqrt(variance)
    return Contrasts(value, variance, traits.inside[0, splits, 0], branches.depth[splits])


def simulated(branches: Branches, traits: Traits, rng: np.random.Generator) -> Traits:
    """The same process with new data, which have the same gaps and errors."""
    unseen = traits._replace(noise=np.full_like(traits.noise, np.inf))
    true = draw_states(branches, unseen, 0, rng.standard_normal((2, len(branches.parent))))[0, branches.tip_nodes]
    error = np.sqrt(np.where(np.isinf(traits.noise), 0.0, traits.noise)) * rng.standard_normal(len(true))
    return traits._replace(value=true + error)
