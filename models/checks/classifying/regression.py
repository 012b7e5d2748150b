"""Regressions of features on the classes under Pagel's lambda, and the features with the tree's part taken out."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from phylocause.models.classical import pfda
from phylocause.models.classify.baselines import Flexible
from phylocause.models.classify.sample import Sample
from phylocause.models.classify.sampler.kin import Related, Unrelated

_LAMBDAS = np.append(np.linspace(0, 0.95, 39), [0.97, 0.98, 0.99, 0.995, 0.999])


class Regression(NamedTuple):
    pagel_lambda: float
    coefficients: np.ndarray  # the intercept first
    log_likelihood: float
    n_parameters: int

    @property
    def aic(self) -> float:
        return 2 * (self.n_parameters - self.log_likelihood)

    def p_against(self, smaller: "Regression") -> float:
        gain = max(self.log_likelihood - smaller.log_likelihood, 0)
        return float(chdtrc(self.n_parameters - smaller.n_parameters, 2 * gain))


@dataclass(frozen=True, eq=False)
class Regressions:
    """Among labelled species with no missing value, on the first tree."""

    sample: Sample

    @cached_property
    def kin(self) -> Unrelated:
        if not self.sample.trees:
            return Unrelated()
        tree = self.sample.trees[0].prune(self.sample.names)
        return Related(tree, list(self.sample.names), tree.height)

    @property
    def indicators(self) -> np.ndarray:
        return np.eye(len(self.sample.classes))[self.sample.label][:, 1:]

    def fit(self, responses: np.ndarray, *predictors: np.ndarray) -> Regression:
        """By maximum likelihood, for one response or several."""
        n, design = len(responses), np.column_stack([np.ones(len(responses)), *predictors])
        columns, q = np.column_stack([design, responses]), design.shape[1]
        columns[:, 1:] -= (centre := columns[:, 1:].mean(axis=0))
        grams, log_norms = self.kin.grams(_LAMBDAS, np.ones(n), columns)
        coefficients = np.linalg.pinv(grams[:, :q, :q], hermitian=True) @ grams[:, :q, q:]
        scatter, p = grams[:, q:, q:] - grams[:, q:, :q] @ coefficients, columns.shape[1] - q
        logs = -(p * log_norms + n * np.linalg.slogdet(scatter / n)[1]) / 2
        best = coefficients[logs.argmax()]
        best[0] += centre[q - 1 :] - centre[: q - 1] @ best[1:]
        return Regression(float(_LAMBDAS[logs.argmax()]), best, float(logs.max()), q * p)

    def less_covariates(self) -> np.ndarray:
        values, covariates, _ = self.sample.measures
        slopes = self.fit(values, self.indicators, covariates).coefficients[len(self.sample.classes) :]
        return values - (covariates - covariates.mean(axis=0)) @ slopes

    def less_relatives(self) -> np.ndarray:
        """Each species' class mean, plus what its relatives leave unexplained, scaled to one variance for all."""
        values = self.less_covariates()
        fit = self.fit(values, self.indicators)
        means = fit.coefficients[0] + self.indicators @ fit.coefficients[1:]
        columns = np.column_stack([np.ones(len(values)), values - means])
        expected, variance = (own[:-1] for own in self.kin.others(fit.pagel_lambda, np.ones(len(values)), columns))
        return means + (columns - expected)[:, 1:] * np.sqrt(variance.mean() / variance)[:, None]


def whitened_features(trained: Flexible) -> np.ndarray:
    """The labelled species' rows of pFDA's own correction, on the first tree."""
    rows = np.flatnonzero(trained.is_complete)
    return pfda.whitened(trained.white, trained.sample.measures.values[rows])[0, trained.sample.label[rows] >= 0]
