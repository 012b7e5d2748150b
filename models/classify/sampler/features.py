"""The features given the label: one regression on the classes, or one for each class if each has its own covariance.

Everything here is standardised by the labelled species.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from phylocause.models.classify.sample import UNLABELLED, Measures, Sample
from phylocause.models.classify.sampler.conjugate import Conjugate, Scatter, Targets, normal_log_density
from phylocause.models.classify.sampler.kin import Unrelated
from phylocause.models.classify.sampler.scalars import Scalar, log_prior
from phylocause.models.classify.spec import Options

SLOPE_PRECISION = 1e-4
_IMPOSSIBLE = -1e4
_MOST_CELLS = 4_000_000


def feature_scalars(options: Options, has_tree: bool) -> list[Scalar]:
    defaults = [("separation", 0.0, 2.0), ("shrinkage", math.log(3), 1.5), ("typical_variance", -1.0, 2.0)]
    defaults += [("pagel_lambda", 0.0, 0.0)] * has_tree
    return [Scalar(name, centre, sd, options.priors.get(name)) for name, centre, sd in defaults]


class Features:
    def __init__(self, sample: Sample, options: Options, kin: Unrelated) -> None:
        self.kin, self.by_class, self.unseen, self.n_classes = (
            kin,
            options.by_class,
            options.unseen or 0,
            len(sample.classes),
        )
        columns, p = sample.measures.columns[sample.labelled], len(sample.features)
        self.centre, self.scale = np.zeros(columns.shape[1]), np.ones(columns.shape[1])
        if options.unseen is None:
            masked = np.ma.masked_invalid(columns)
            self.centre, spread = masked.mean(axis=0).filled(0), masked.std(axis=0).filled(0)
            self.scale = np.where(spread > 0, spread, 1.0)
        self.measures = self.standardised(sample.measures)
        is_seen = ~np.isnan(self.measures.values)
        self.is_member = (sample.label != UNLABELLED) & is_seen.any(axis=1)
        self.n_features = p
        self.groups = (
            [self.is_member & (sample.label == k) for k in range(self.n_classes)] if self.by_class else [self.is_member]
        )
        self.design = self._designs(self.measures.covariates, sample.label[:, None])[:, 0]
        errors = self.measures.errors
        is_noisy = False if errors is None else np.diagonal(errors, axis1=1, axis2=2) > 0
        self.is_latent = self.is_member[:, None] & (~is_seen | is_noisy)
        self.start_values = np.nan_to_num(self.measures.values) * self.is_member[:, None]
        self.scalars = feature_scalars(options, bool(sample.trees))
        self.start = np.array([scalar.centre for scalar in self.scalars])

    def standardised(self, measures: Measures) -> Measures:
        """A species that lacks a covariate has no usable feature."""
        p, columns = measures.values.shape[1], (measures.columns - self.centre) / self.scale
        errors = None if measures.errors is None else measures.errors / np.outer(self.scale[:p], self.scale[:p])
        values = np.where(np.isnan(columns[:, p:]).any(axis=1, keepdims=True), np.nan, columns[:, :p])
        return Measures(values, np.nan_to_num(columns[:, p:]), errors)

    def in_units(self, coefficients: Any, covariance: Any) -> dict[str, Any]:
        """From [draw, group, ...]: class means (at the root and at the covariates' means), covariances and slopes."""
        p = self.n_features
        first_slope, scale = self.design.shape[1] - len(self.scale[p:]), self.scale[:p]
        means = coefficients[:, :, 0] + (0 if self.by_class else coefficients[:, 0, 1:first_slope])
        found = {"class_mean": self.centre[:p] + scale * means, "covariance": covariance * np.outer(scale, scale)}
        if len(self.scale) > p:
            found["slope"] = coefficients[:, :, first_slope:] * scale / self.scale[p:, None]
        return found

    def _designs(self, covariates: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """[species, candidate, (intercept, class effects, covariates)]."""
        n_effects = 0 if self.by_class else self.n_classes
        designs = np.ones((len(covariates), classes.shape[1], 1 + n_effects + covariates.shape[1]))
        designs[:, :, 1 : 1 + n_effects] = classes[:, :, None] == np.arange(n_effects)
        designs[:, :, 1 + n_effects :] = covariates[:, None]
        return designs

    def lambdas(self, points: np.ndarray) -> np.ndarray:
        return self.scalars[3].value(points[:, 3]) if len(self.scalars) > 3 else np.zeros(len(points))

    def _priors(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        separation, shrinkage, typical = (own.value(u) for own, u in zip(self.scalars[:3], points.T, strict=False))
        precision = np.full((len(points), self.design.shape[1]), SLOPE_PRECISION)
        precision[:, 0] = 0.0
        if not self.by_class:
            precision[:, 1 : 1 + self.n_classes] = 1 / separation[:, None]
        return precision, shrinkage, shrinkage * typical

    def _scatters(self, points: np.ndarray, values: np.ndarray, counts: np.ndarray | int = 1) -> list[Scatter | None]:
        """By group; None for one that is empty."""
        columns, lambdas, q = np.hstack([self.design, values]), self.lambdas(points), self.design.shape[1]
        return [
            Scatter(*self.kin.grams(lambdas, own, columns), own.sum(), q, self.unseen) if own.any() else None
            for own in (1.0 * group * counts for group in self.groups)
        ]

    @cached_property
    def _fixed_scatters(self) -> list[Scatter | None]:
        return self._scatters(self.start[None], self.start_values)

    def scatters(self, points: np.ndarray, values: np.ndarray) -> list[Scatter | None]:
        is_fixed = len(self.scalars) == 3 and values is self.start_values
        return self._fixed_scatters if is_fixed else self._scatters(points, values)

    def log_density(self, points: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Of the scalars, given the true values."""
        size = max(
            _MOST_CELLS
            // (self.design.shape[1] + self.n_features) ** (1 + (len(self.scalars) > 3))
            // self.design.shape[1],
            16,
        )
        total = log_prior(self.scalars, points)
        for start in range(0, len(points), size):
            part = points[start : start + size]
            priors = self._priors(part)
            total[start : start + size] += sum(own.log_evidence(*priors) for own in self.scatters(part, values) if own)
        return total

    def posteriors(
        self, points: np.ndarray, values: np.ndarray, counts: np.ndarray | None = None
    ) -> list[Conjugate | None]:
        scatters = self.scatters(points, values) if counts is None else self._scatters(points, values, counts)
        return [scatter.posterior(*self._priors(points)) if scatter else None for scatter in scatters]

    @cached_property
    def error_precision(self) -> np.ndarray:
        """[species, feature, feature]; zero for a feature that is missing or exact."""
        is_noisy, identity = self.is_latent & ~np.isnan(self.measures.values), np.eye(self.n_features)
        if self.measures.errors is None:
            return np.broadcast_to(0.0, (len(is_noisy), *identity.shape))
        pairs = is_noisy[:, :, None] & is_noisy[:, None]
        return np.linalg.inv(np.where(pairs, self.measures.errors, identity)) * pairs

    def impute(self, point: np.ndarray, values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw missing and noisy values: each feature for all species at once, given the other features."""
        values, lam, measured = values.copy(), float(self.lambdas(point[None])[0]), np.nan_to_num(self.measures.values)
        for group, posterior in zip(self.groups, self.posteriors(point[None], values), strict=True):
            if posterior is None:
                continue
            coefficients, covariance = (own[0] for own in posterior.draw(rng))
            expected, inverse = self.design @ coefficients, np.linalg.inv(covariance)
            for j in np.flatnonzero(self.is_latent[group].any(axis=0)):
                rows, sd = np.flatnonzero(group & self.is_latent[:, j]), inverse[j, j] ** -0.5
                mean = values[:, j] - (values - expected) @ inverse[j] * sd**2
                # In units of `sd`: what each measurement says of the residual, and how precisely.
                weights = self.error_precision[rows, j]
                precision, seen = weights[:, j] * sd**2, (values[:, j] - mean) / sd
                told = precision * seen[rows] + (weights * (measured[rows] - values[rows])).sum(axis=1) * sd
                noise = np.where(group, 0.0, np.inf)
                with np.errstate(divide="ignore", invalid="ignore"):
                    noise[rows], seen[rows] = 1 / precision, np.where(precision > 0, told / precision, 0.0)
                inherited, own = self.kin.inherited(lam, seen, noise, rng)[rows], max(1 - lam, 1e-10)
                variance = own / (1 + own * precision)
                residual = inherited + variance * (told - precision * inherited)
                values[rows, j] = mean[rows] + sd * (residual + np.sqrt(variance) * rng.standard_normal(len(rows)))
        return values


class Predictor:
    """The features' half at one draw of the scalars and of the true values."""

    def __init__(
        self, model: Features, point: np.ndarray, values: np.ndarray, counts: np.ndarray | None = None
    ) -> None:
        self.model, self.columns = model, np.hstack([model.design, values])
        self.posteriors, lam = model.posteriors(point[None], values, counts), float(model.lambdas(point[None])[0])
        self.weights = [1.0 * group * (1 if counts is None else counts) for group in model.groups]
        self.expected = [model.kin.others(lam, own, self.columns) for own in self.weights]

    def _parts(self, rows: np.ndarray, measures: Measures) -> Iterator[tuple[int, tuple[slice, slice], Targets]]:
        """Each group's targets, in pieces that bound the memory, with their place in [species, class]."""
        model, q, p = self.model, self.model.design.shape[1], self.model.n_features
        is_rough = measures.errors is not None or np.isnan(measures.values).any()
        size = max(_MOST_CELLS // (model.n_classes * (q + p ** (1 + is_rough))), 1)
        for number, (means, variance) in enumerate(self.expected):
            classes = slice(number, number + 1) if model.by_class else slice(model.n_classes)
            for start in range(0, len(rows) if self.posteriors[number] else 0, size):
                part = slice(start, start + size)
                own, is_member = rows[part], np.append(self.weights[number] > 0, False)[rows[part]]
                design = model._designs(measures.covariates[part], np.arange(model.n_classes)[None, classes])
                errors = None if measures.errors is None else measures.errors[part]
                taken = (self.columns[own] - means[own]) * is_member[:, None]
                values = measures.values[part] - means[own, q:]
                yield (
                    number,
                    (part, classes),
                    Targets(design - means[own, None, :q], values, variance[own], errors, taken, is_member),
                )

    def predict(self, rows: np.ndarray, measures: Measures) -> np.ndarray:
        """[(log density, tail probability), species, class], each species given the others."""
        found = np.zeros((2, len(rows), self.model.n_classes))
        found[0] = _IMPOSSIBLE * ~np.isnan(measures.values).all(axis=1, keepdims=True)
        for number, place, targets in self._parts(rows, measures):
            found[0][place], found[1][place] = self.posteriors[number].predictive(targets)  # type: ignore[union-attr]
        return found

    def draw(self, rows: np.ndarray, measures: Measures, rng: np.random.Generator) -> np.ndarray:
        """Log densities at one draw of the class means and covariance, which does not depend on the rows asked for."""
        found = np.full((len(rows), self.model.n_classes), _IMPOSSIBLE)
        drawn = [[own[0] for own in posterior.draw(rng)] if posterior else [] for posterior in self.posteriors]
        for number, place, targets in self._parts(rows, measures):
            found[place] = normal_log_density(targets, *drawn[number])
        return found
