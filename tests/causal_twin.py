"""Each kind of outcome of a continuous cause, drawn straight from its definition with dense matrices."""

from typing import NamedTuple

import numpy as np
import pymc as pm
from scipy import special, stats

OPTIONS = {
    "binary": {"family": {"y": "binary"}},
    "logit": {"family": {"y": "logit"}},
    "ordinal": {"family": {"y": "ordinal"}},
    "categorical": {"family": {"y": "categorical"}},
    "binomial": {"trials": {"y": "size"}},
    "count": {"offset": {"y": "log(size)"}},
}


class Branches(NamedTuple):
    below: np.ndarray  # [branch, tip]
    length: np.ndarray

    @classmethod
    def of(cls, tree):
        below = np.zeros((tree.n_nodes, len(tree.tips)))
        below[tree.tip_nodes, np.arange(len(tree.tips))] = 1
        for node in range(tree.n_nodes - 1, 0, -1):
            below[tree.parent[node]] += below[node]
        return cls(below[1:], (tree.depth - tree.depth[tree.parent])[1:])

    def evolve(self, variances, rng):
        """From each branch's variance, along the last axis."""
        return (np.sqrt(variances) * rng.standard_normal(variances.shape)) @ self.below


def priors(family=""):
    """They do not depend on the data."""
    own = {"ordinal": {"level_width": pm.HalfNormal.dist(2.0)}, "count": {"residual_sd": pm.HalfNormal.dist(0.5)}}
    normal = pm.Normal.dist(0.0, 1.0)
    return {"intercept": normal, "effect": normal, "sigma": pm.HalfNormal.dist(1.0)} | own.get(family, {})


def draw_liabilities(family, cause, variances, branches, count, rng):
    """Parameters by draw, those of the first liability, and [liability, draw, tip]."""
    shape = (2 if family == "categorical" else 1, count, 1)
    intercept, effect, sigma = rng.normal(size=shape), rng.normal(size=shape), np.abs(rng.normal(size=shape))
    error = np.abs(rng.normal(0, 0.5, shape)) if family == "count" else np.ones(shape)
    liabilities = intercept + effect * cause + branches.evolve(sigma**2 * variances, rng)
    if family not in ("binary", "ordinal"):
        liabilities += error * rng.standard_normal(liabilities.shape)
    drawn = {"intercept": intercept, "effect": effect, "sigma": sigma}
    drawn |= {"residual_sd": error} if family == "count" else {}
    drawn |= {"level_width": np.abs(rng.normal(0, 2, shape))} if family == "ordinal" else {}
    return {name: values[0, :, 0] for name, values in drawn.items()}, liabilities


def chances(family, drawn, liabilities):
    """[level, draw, tip]."""
    if family in ("logit", "categorical"):
        return special.softmax([0 * liabilities[0], *liabilities], axis=0)
    cuts = [-np.inf, 0.0, *([drawn["level_width"][:, None]] if family == "ordinal" else []), np.inf]
    return np.diff([special.ndtr(cut - liabilities[0]) for cut in cuts], axis=0)


def counts(family, liabilities, size):
    if family == "count":
        return stats.poisson(size * np.exp(liabilities[0]))
    return stats.binom(size, special.expit(liabilities[0]))


def likelihoods(family, drawn, liabilities, y, size):
    """[draw, tip]."""
    if family in ("count", "binomial"):
        return counts(family, liabilities, size).pmf(y)
    return chances(family, drawn, liabilities)[y, :, np.arange(len(y))].T
