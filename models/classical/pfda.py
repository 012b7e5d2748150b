"""Phylogenetic flexible discriminant analysis, as Motani & Schmitz (2011) compute it, oddities included.

`shared` holds the path lengths that species share. `counts` says how often each species is in the sample: a repeat is
a sister at distance zero, and all the repeats of a species need only one row.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import null_space

from phylocause.inference.importance import log_sum

LAMBDAS = np.arange(101) / 100
_TINY = 1e-12


class Discriminants(NamedTuple):
    """By tree. A fit with an eigenvalue of 1 or more is degenerate, and is NaN from `variates` on."""

    eigenvalues: np.ndarray
    prior: np.ndarray
    variates: np.ndarray  # [tree, species, axis]
    centroids: np.ndarray  # [tree, class, axis]
    probabilities: np.ndarray


def from_ancestor(shared: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Among these species, with their common ancestor as the root."""
    own = shared.take(rows, axis=-2).take(rows, axis=-1)
    return own - own.min(axis=(-2, -1), keepdims=True)


def _columns(predictors: np.ndarray, label: np.ndarray, n_classes: int, counts: np.ndarray) -> np.ndarray:
    indicators = label[:, None] == np.arange(n_classes)
    return np.sqrt(counts)[:, None] * np.column_stack([np.ones(len(label)), predictors, indicators])


def lambda_losses(shared: np.ndarray, predictors: np.ndarray, label: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The residual sum of squares of the class indicators at each of `LAMBDAS`, from one eigendecomposition."""
    depth, q = np.diag(shared), 1 + predictors.shape[1]
    root = np.sqrt(counts / depth)
    values, vectors = np.linalg.eigh(shared * np.outer(root, root))
    turned = vectors.T @ (_columns(predictors, label, label.max() + 1, counts) / np.sqrt(depth)[:, None])
    weights = 1 / np.maximum(1 + LAMBDAS[:, None] * (values - 1), _TINY)
    grams = (turned.T * weights[:, None]) @ turned
    explained = grams[:, q:, :q] @ np.linalg.pinv(grams[:, :q, :q], hermitian=True) @ grams[:, :q, q:]
    return np.trace(grams[:, q:, q:] - explained, axis1=1, axis2=2)


def best_lambda(losses: np.ndarray) -> float:
    """Ties go to the larger."""
    return float(LAMBDAS[losses <= losses.min() * (1 + _TINY)][-1])


def whitener(shared: np.ndarray, lam: float, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By tree, the eigenvectors and eigenvalues of the symmetric inverse root, scaled to a determinant of 1."""
    own, root = (1 - lam) * np.diagonal(shared, axis1=1, axis2=2), np.sqrt(counts)
    covariance = shared * (lam * np.outer(root, root))
    covariance[:, range(len(counts)), range(len(counts))] += own
    values, vectors = np.linalg.eigh(covariance)
    values = np.maximum(values, _TINY * values[:, -1:])
    log_det = np.log(values).sum(axis=1) + np.log(np.maximum(own, values[:, :1] * _TINY)) @ (counts - 1)
    return vectors, np.sqrt(np.exp(log_det / counts.sum())[:, None] / values)


def whitened(white: tuple[np.ndarray, np.ndarray], columns: np.ndarray) -> np.ndarray:
    vectors, values = white
    return vectors @ (values[:, :, None] * (vectors.swapaxes(1, 2) @ columns))


def discriminants(
    white: tuple[np.ndarray, np.ndarray],
    predictors: np.ndarray,
    label: np.ndarray,
    counts: np.ndarray,
    prior: np.ndarray | None,
) -> Discriminants:
    """Each class needs a member; a negative label marks a test species. With no `prior`, it is R's whitened one."""
    n_classes, q, is_known = label.max() + 1, 1 + predictors.shape[1], label >= 0
    columns = whitened(white, _columns(predictors, label, n_classes, counts))
    x, y, n = columns[:, is_known, :q], columns[:, is_known, q:], counts[is_known].sum()
    root = np.sqrt(np.bincount(label[is_known], counts[is_known]) / n)
    contrasts = null_space(root[None]) / root[:, None]
    scores = y @ contrasts
    coefficients = np.linalg.pinv(x) @ scores
    values, vectors = (own[..., ::-1] for own in np.linalg.eigh(scores.swapaxes(1, 2) @ x @ coefficients / n))
    vectors = vectors * np.where(contrasts[0] @ vectors < 0, -1, 1)[:, None]
    with np.errstate(all="ignore"):
        # With fewer predictors than axes, the last axes are empty.
        stretch = np.where(values > _TINY, 1 / np.sqrt(values * (1 - values)), 0.0)[:, None]
        stretch[values[:, 0] >= 1 - _TINY] = np.nan
        variates = columns[:, :, :q] / np.sqrt(counts)[:, None] @ coefficients @ vectors * stretch
        centroids = contrasts @ vectors * stretch * values[:, None]
        weights = np.sqrt(counts[is_known]) @ y if prior is None else np.broadcast_to(prior, (len(x), n_classes))
        weights = weights / weights.sum(axis=1, keepdims=True)
        logs = np.log(weights)[:, None] - ((variates[:, :, None] - centroids[:, None]) ** 2).sum(axis=3) / 2
        return Discriminants(values, weights, variates, centroids, np.exp(logs - log_sum(logs, axis=2)[..., None]))
