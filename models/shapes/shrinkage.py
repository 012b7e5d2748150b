"""Regression of a long vector whose covariance is shrunk towards equal, independent parts.

With N rows free of the intercept, Y = X B + E. Rows of E are Normal(0, S), row j of B is Normal(0, scale_j**2 S), and
S is inverse Wishart with scale matrix `shrinkage * sigma**2 * I` and `shrinkage + q - 1` degrees of freedom, in q
dimensions (Dawid 1981). Both B and S integrate out, so q may exceed N.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from phylocause.data.shapes.ordination import principal_axes
from phylocause.inference.densities import LOG
from phylocause.models.priors import Parameter, Prior


@dataclass(frozen=True, eq=False)
class Reduced:
    """A vector in the directions that its rows span. The mean variance of a dimension is 1."""

    scores: np.ndarray
    axes: np.ndarray
    scale: float
    dimension: int

    @classmethod
    def of(cls, flat: np.ndarray, dimension: int) -> "Reduced":
        centred = flat - flat.mean(axis=0)
        values, axes = principal_axes(centred)
        scores = centred @ axes.T
        # Directions in which rows could have varied and did not, as in shapes made symmetric, are no part of the model.
        distinct = len(np.unique(np.round(scores / values[0], 9) + 0.0, axis=0))
        dimension = len(values) if len(values) < distinct - 1 else max(dimension, len(values))
        scale = math.sqrt((values**2).sum() / (len(flat) - 1) / dimension)
        return cls(scores / scale, axes, scale, dimension)


def covariance_parameters(element: str | None, unit: float) -> tuple[Parameter, Parameter]:
    """The SD that every direction is shrunk towards, and how many rows of data that pull is worth."""
    return (
        Parameter("sigma", element, Prior("LogNormal", (math.log(unit) - 1, 2.0)), LOG, unit, start=0.4),
        Parameter("shrinkage", element, Prior("LogNormal", (2.0, 2.0)), LOG, start=5.0),
    )


def log_density(
    n: int,
    q: int,
    shrinkage: Any,
    sigma: Any,
    rows: Any,
    scatter: Any,
    log: Callable[..., Any],
    gammaln: Callable[..., Any],
) -> Any:
    """For NumPy and PyTensor alike, given two log determinants.

    `rows` is that of the rows' covariance K, with X B in it. `scatter` is that of I + Y'K^-1 Y / (shrinkage sigma^2).
    """
    steps = shrinkage[..., None] + np.arange(min(n, q))
    constant = (gammaln((steps + max(n, q)) / 2) - gammaln(steps / 2)).sum(axis=-1)
    return constant - q / 2 * (rows + n * log(np.pi * shrinkage * sigma**2)) - (shrinkage + q + n - 1) / 2 * scatter


def pymc_density(
    gram: Any, rows: Any, n: int, q: int, shrinkage: Any, sigma: Any, scales: Any, widths: tuple[int, int]
) -> Any:
    """From the Gram matrix of (X, Y), whose two widths are given, and the log determinant that goes with it."""
    import pytensor.tensor as pt

    (m, rank), shrinkage = widths, pt.as_tensor(shrinkage)
    stretch = pt.concatenate([pt.as_tensor(scales).reshape((m,)), pt.ones(rank) / (pt.sqrt(shrinkage) * sigma)])
    logs = 2 * pt.log(pt.diagonal(pt.linalg.cholesky(pt.eye(m + rank) + gram * pt.outer(stretch, stretch))))
    return log_density(n, q, shrinkage, sigma, rows + logs[:m].sum(), logs[m:].sum(), pt.log, pt.gammaln)
