"""A multivariate regression whose coefficients B and covariance are integrated out.

The covariance is inverse Wishart, with `p - 1 + shrinkage` degrees of freedom and the scale matrix `ridge * I`. Given
it, each row of B is normal with that covariance over the row's `precision`. The intercept comes first, and is flat.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import fdtrc, gammaln


@dataclass(frozen=True, eq=False)
class Scatter:
    """Z' K^-1 Z for Z = (design, features), for a batch of K."""

    gram: np.ndarray
    log_norm: np.ndarray
    count: float
    n_design: int
    unseen: int = 0  # further features, in which every species is zero

    @property
    def n_features(self) -> int:
        return self.gram.shape[-1] - self.n_design + self.unseen

    @cached_property
    def _spectrum(self) -> tuple[np.ndarray, np.ndarray]:
        variances, axes = np.linalg.eigh(self.gram[:, self.n_design :, self.n_design :])
        return np.maximum(variances, 0), self.gram[:, : self.n_design, self.n_design :] @ axes

    def log_evidence(self, precision: np.ndarray, shrinkage: np.ndarray, ridge: np.ndarray) -> np.ndarray:
        """Up to a constant, for a batch of priors."""
        (variances, cross), q, p, n = self._spectrum, self.n_design, self.n_features, self.count - 1
        design, ridged = self.gram[:, :q, :q] + precision[:, None] * np.eye(q), variances + ridge[:, None]
        log_design = np.linalg.slogdet(design)[1]
        sign, log_rest = np.linalg.slogdet(design - (cross / ridged[:, None]) @ cross.swapaxes(1, 2))
        log_scale = np.log(ridged / ridge[:, None]).sum(axis=1) + log_rest - log_design
        halves = (shrinkage[:, None] + np.arange(p)) / 2
        value = (gammaln(halves + n / 2) - gammaln(halves)).sum(axis=1) - (p - 1 + shrinkage + n) / 2 * log_scale
        value -= p / 2 * (self.log_norm + log_design - np.log(precision[:, 1:]).sum(axis=1) + n * np.log(ridge))
        return np.where(sign > 0, value, -np.inf)

    def posterior(self, precision: np.ndarray, shrinkage: np.ndarray, ridge: np.ndarray) -> "Conjugate":
        q, gram = self.n_design, self.gram
        unsure = np.linalg.inv(gram[:, :q, :q] + precision[:, None] * np.eye(q))
        mean = unsure @ gram[:, :q, q:]
        scale = gram[:, q:, q:] - gram[:, q:, :q] @ mean + ridge[:, None, None] * np.eye(gram.shape[-1] - q)
        return Conjugate(mean, unsure, scale, shrinkage + self.count - 1, ridge, self.unseen)


class Targets(NamedTuple):
    """Species to predict, each less what its relatives lead one to expect."""

    design: np.ndarray  # [species, candidate class, design]
    values: np.ndarray  # [species, feature]; NaN where missing
    variance: np.ndarray
    errors: np.ndarray | None
    # A species in the training sample is taken out of it. These are its own design and features, or zeros.
    own: np.ndarray
    is_member: np.ndarray


@dataclass(frozen=True, eq=False)
class Conjugate:
    """A batch of posteriors. Predictions use the first."""

    mean: np.ndarray
    unsure: np.ndarray
    scale: np.ndarray
    degrees: np.ndarray  # of the Student's t that predicts a species
    ridge: np.ndarray
    unseen: int

    def draw(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """One B and one covariance from each, by Bartlett's decomposition."""
        batch, p = len(self.degrees), self.scale.shape[-1]
        bartlett = np.tril(rng.standard_normal((batch, p, p)), -1)
        bartlett[:, range(p), range(p)] = np.sqrt(rng.chisquare(self.degrees[:, None] + np.arange(p)[::-1]))
        root = np.linalg.solve(bartlett, np.linalg.cholesky(self.scale).swapaxes(1, 2))
        # The intercept is drawn last, so that the rest do not depend on where the root is.
        factor = np.linalg.cholesky(self.unsure[:, ::-1, ::-1])[:, ::-1]
        noise = factor @ rng.standard_normal((batch, *self.mean.shape[1:]))
        return self.mean + noise @ root, root.swapaxes(1, 2) @ root

    @cached_property
    def _whitening(self) -> tuple[np.ndarray, float]:
        factor = np.linalg.cholesky(self.scale[0])
        log_det = 2 * np.log(np.diag(factor)).sum() + self.unseen * math.log(self.ridge[0])
        return solve_triangular(factor, np.eye(len(factor)), lower=True, check_finite=False).T, log_det

    def predictive(self, targets: Targets) -> tuple[np.ndarray, np.ndarray]:
        """By species and candidate: the log density, and the chance of a member lying at least as far out."""
        design, values, variance, errors, own, is_member = targets
        mean, q, (white, log_det) = self.mean[0], design.shape[2], self._whitening
        # Taking a species out is a change of rank one in the coefficients and in the scale.
        own_gap, pull = own[:, q:] - own[:, :q] @ mean, own[:, :q] @ self.unsure[0]
        left, cross = variance - (pull * own[:, :q]).sum(axis=1), np.einsum("sck,sk->sc", design, pull)
        stretch = variance[:, None] + ((design @ self.unsure[0]) * design).sum(axis=2) + cross**2 / left[:, None]
        lost, cross = own_gap / np.sqrt(left)[:, None], (cross / np.sqrt(left)[:, None])[:, :, None]
        degrees, is_seen = (self.degrees[0] - is_member)[:, None], ~np.isnan(values)

        white_lost = lost @ white
        gaps = (np.where(is_seen, values, 0) @ white)[:, None] - design @ (mean @ white) + cross * white_lost[:, None]
        kept = np.maximum(1 - (white_lost**2).sum(axis=1, keepdims=True), 1e-14)
        size = is_seen.sum(axis=1, keepdims=True) + self.unseen
        distance = (
            np.einsum("scf,scf->sc", gaps, gaps) + np.einsum("scf,sf->sc", gaps, white_lost) ** 2 / kept
        ) / stretch
        log_dets = log_det + np.log(kept) + size * np.log(stretch)

        rough = ~is_seen.all(axis=1) | (False if errors is None else errors.any(axis=(1, 2)))
        if rough.any():
            gaps = values[rough, None] - design[rough] @ mean + cross[rough] * lost[rough, None]
            scales = stretch[rough, :, None, None] * (self.scale - lost[rough, :, None] * lost[rough, None])[:, None]
            if errors is not None:  # a t plus normal error is taken as the t of the same variance
                scales += (errors[rough] * np.maximum(degrees[rough, :, None] - 2, 1))[:, None]
            distance[rough], log_dets[rough] = _distances(gaps, scales)
        norm = gammaln((degrees + size) / 2) - gammaln(degrees / 2) - size / 2 * math.log(math.pi)
        tail = np.where(size > 0, fdtrc(np.maximum(size, 1), degrees, distance * degrees / np.maximum(size, 1)), np.nan)
        return norm - log_dets / 2 - (degrees + size) / 2 * np.log1p(distance), tail


def normal_log_density(targets: Targets, coefficients: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """The same at one draw of B and the covariance, up to a constant for each species."""
    gaps, variance = targets.values[:, None] - targets.design @ coefficients, targets.variance[:, None]
    if targets.errors is None and not np.isnan(targets.values).any():
        factor = np.linalg.cholesky(covariance)
        white = solve_triangular(factor, gaps.reshape(-1, len(factor)).T, lower=True, check_finite=False)
        squares = (white**2).sum(axis=0).reshape(gaps.shape[:2]) / variance
        return -(squares + len(factor) * np.log(variance)) / 2 - np.log(np.diag(factor)).sum()
    scales = variance[:, :, None] * covariance + (0 if targets.errors is None else targets.errors)
    return -np.add(*_distances(gaps, scales[:, None])) / 2


def _distances(gaps: np.ndarray, scales: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Squared Mahalanobis distances and log determinants, among the features that are not missing."""
    is_seen = ~np.isnan(gaps[:, :1])
    scales, gaps = (
        np.where(is_seen[..., None] & is_seen[..., None, :], scales, np.eye(gaps.shape[2])),
        np.nan_to_num(gaps),
    )
    return (gaps * np.linalg.solve(scales, gaps[..., None])[..., 0]).sum(axis=2), np.linalg.slogdet(scales)[1]
