"""Regression coefficients integrated out of a Gram matrix, and drawn afterwards.

The matrix covers p predictors and then the response. Coefficient j has the prior Normal(mean[j], sd[j]); an sd of
zero holds it fixed. `work` has p + 3 rows of p: a Cholesky factor, the whitened response, and scratch.
"""

import math

import numpy as np

from phylocause.inference.jit import inline, routine


@inline
def _solve(work: np.ndarray, row: int, p: int) -> None:
    for i in range(p):
        total = work[row, i]
        for j in range(i):
            total -= work[i, j] * work[row, j]
        work[row, i] = total / work[i, i]


@inline
def _cross(gram: np.ndarray, mean: np.ndarray, i: int) -> float:
    """Column i against the response less its prior mean."""
    total = gram[i, len(mean)]
    for j in range(len(mean)):
        total -= gram[i, j] * mean[j]
    return total


@routine
def integrate(gram: np.ndarray, mean: np.ndarray, sd: np.ndarray, work: np.ndarray) -> float:
    """The log marginal likelihood, less the term in |V|. Leaves in `work` what the other routines here need."""
    p = len(mean)
    squares, log_determinant = _cross(gram, mean, p), 0.0
    for i in range(p):
        for j in range(i + 1):
            total = sd[i] * gram[i, j] * sd[j]
            for m in range(j):
                total -= work[i, m] * work[j, m]
            work[i, j] = math.sqrt(1.0 + total) if i == j else total / work[j, j]
        log_determinant += math.log(work[i, i])
        cross = _cross(gram, mean, i)
        squares -= mean[i] * cross
        work[p, i] = sd[i] * cross
    _solve(work, p, p)
    for i in range(p):
        squares -= work[p, i] ** 2
    return -0.5 * squares - log_determinant


@routine
def draw_coefficients(
    mean: np.ndarray, sd: np.ndarray, work: np.ndarray, rng: np.random.Generator, out: np.ndarray
) -> None:
    p = len(mean)
    for i in range(p - 1, -1, -1):
        total = work[p, i] + rng.standard_normal()
        for j in range(i + 1, p):
            total -= work[j, i] * work[p + 1, j]
        work[p + 1, i] = total / work[i, i]
        out[i] = mean[i] + sd[i] * work[p + 1, i]


@routine
def profile(gram: np.ndarray, mean: np.ndarray, sd: np.ndarray, work: np.ndarray, j: int) -> tuple[float, float]:
    """With the others integrated out, the likelihood of coefficient j is exp(score * b - information * b**2 / 2)."""
    p = len(mean)
    for i in range(p):
        work[p + 1, i], work[p + 2, i] = sd[i] * gram[i, j], 1.0 if i == j else 0.0
    _solve(work, p + 1, p)
    _solve(work, p + 2, p)
    information, score, unexplained = gram[j, j], _cross(gram, mean, j), 0.0
    for i in range(p):
        information -= work[p + 1, i] ** 2
        score -= work[p + 1, i] * work[p, i]
        unexplained += work[p + 2, i] ** 2
    information = max(information, 0.0) / unexplained
    return score / unexplained + information * mean[j], information


@inline
def sum_of_squares(gram: np.ndarray, coefficients: np.ndarray) -> float:
    """Of the residuals from these coefficients."""
    total = _cross(gram, coefficients, len(coefficients))
    for i in range(len(coefficients)):
        total -= coefficients[i] * _cross(gram, coefficients, i)
    return total
