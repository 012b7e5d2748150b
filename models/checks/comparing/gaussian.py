"""A continuous trait in each species, given all the other species, with normal coefficients integrated out."""

from dataclasses import dataclass

import numpy as np

from phylocause.graphs.layout import Branches
from phylocause.inference.gaussian.messages import TWO_PI
from phylocause.inference.gaussian.passes import OTHERS_MEAN, OTHERS_VARIANCE, Traits, smooth
from phylocause.models.variables import Continuous


def log_normal(error: np.ndarray, variance: np.ndarray) -> np.ndarray:
    return -0.5 * (error**2 / variance + np.log(TWO_PI * variance))


def pooled(trait: Continuous, within_sd: float | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """By species: its mean or zero, that mean's variance, and the log density of its individuals about the mean.

    The last also carries the density over to the user's units.
    """
    (count, mean, squares, known), tip, n = trait.groups.T, trait.group_tip, len(trait.value)
    rest = -np.log(trait.scale) * np.bincount(tip, count, n)
    if within_sd is None:
        return np.where(trait.observed, trait.value, 0.0), np.where(trait.observed, trait.known_variance, np.inf), rest
    own = within_sd**2 + known
    precision = np.where(trait.observed, np.bincount(tip, count / own, n), 1.0)
    centre = np.bincount(tip, count / own * mean, n) / precision
    terms = count * np.log(TWO_PI * own) + (squares + count * (mean - centre[tip]) ** 2) / own
    rest -= 0.5 * (np.bincount(tip, terms, n) - trait.observed * np.log(TWO_PI / precision))
    return centre, np.where(trait.observed, 1 / precision, np.inf), rest


def coefficient_posterior(gram: np.ndarray, mean: np.ndarray, sd: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Their mean and covariance, from a Gram matrix whose last column is the response. An SD of zero fixes one."""
    own, both = gram[: len(mean), : len(mean)], np.outer(sd, sd)
    covariance = both * np.linalg.inv(np.eye(len(mean)) + both * own)
    return mean + covariance @ (gram[: len(mean), -1] - own @ mean), covariance


@dataclass(frozen=True, eq=False)
class Others:
    """One regression, and what it takes to remove each species from it. The last axis is the species."""

    expected: np.ndarray  # each column of the design, from the other species' values of it
    variance: np.ndarray
    coefficients: np.ndarray
    covariance: np.ndarray
    lever: np.ndarray  # the direction in which each species pulls the coefficients
    gain: np.ndarray
    error: np.ndarray

    def predict(self, columns: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance of each species' true value, were these its predictors. Leading axes broadcast."""
        gaps = np.stack(np.broadcast_arrays(*map(np.subtract, columns, self.expected)), axis=-2)
        cross = (gaps * self.lever).sum(axis=-2)
        return (
            self.expected[-1] + self.coefficients @ gaps - cross * self.gain * self.error,
            self.variance + (self.covariance @ gaps * gaps).sum(axis=-2) + cross**2 * self.gain,
        )


def given_others(
    branches: Branches, traits: Traits, design: np.ndarray, mean: np.ndarray, sd: np.ndarray, *, drifts: bool = False
) -> Others:
    """One downward pass for each column of the design, which ends in the response.

    `mean` and `sd` are the coefficients' prior. `drifts` says that the process itself has a mean other than zero.
    """
    rows = []
    for column in (*design, *[0.0] * drifts):
        traits.value[0] = column
        table = smooth(branches, traits, 0)[1]
        rows.append(table[OTHERS_MEAN].take(branches.tip_nodes))
    expected, variance = np.array(rows[: len(design)]), table[OTHERS_VARIANCE].take(branches.tip_nodes)
    if drifts:
        expected[:-1] -= rows[-1]
    # A column's gap over its variance is the inverse covariance times that column.
    gaps, weight = design - expected, 1 / (variance + traits.noise[0])
    coefficients, covariance = coefficient_posterior((design[:-1] * weight) @ gaps.T, mean, sd)
    lever = covariance @ gaps[:-1]
    gain = weight / (1 - weight * (gaps[:-1] * lever).sum(axis=0))
    return Others(expected, variance, coefficients, covariance, lever, gain, gaps[-1] - coefficients @ gaps[:-1])
