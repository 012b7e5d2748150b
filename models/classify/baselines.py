"""The classical classifiers, trained on a sample. They use species' means, and skip species with a missing value."""

import dataclasses
import functools
import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn, Self

import numpy as np
import pandas as pd

from phylocause.graphs.errors import InputError, listing
from phylocause.inference.batch import run_all
from phylocause.models.classical import pfda
from phylocause.models.classify.sample import Measures, Sample

MOST_PFDA_SPECIES, _MOST_PFDA_CELLS = 2000, 100_000_000
_MOST_REFIT_TREES = 10


@dataclass(frozen=True, eq=False)
class Baseline(ABC):
    sample: Sample

    @cached_property
    def is_complete(self) -> np.ndarray:
        return ~np.isnan(self.sample.measures.columns).any(axis=1)

    @abstractmethod
    def predict(self, rows: np.ndarray, measures: Measures | None = None) -> np.ndarray: ...

    @abstractmethod
    def retrained(self, sample: Sample, seed: int) -> Self: ...

    def held_out(self, cores: int | None = 1) -> np.ndarray:
        known = self.retrained(self.sample.take(self.sample.labelled), 0)
        rows = list(np.arange(len(known.sample.names))[:, None])
        return np.vstack(run_all(functools.partial(_without, known), rows, cores=cores))


def _without(known: Baseline, rows: np.ndarray) -> np.ndarray:
    return known.retrained(known.sample.hiding(rows), 0).predict(rows)


def class_probabilities(fitted: Any, inputs: Any, classes: np.ndarray) -> np.ndarray:
    """From a scikit-learn classifier, which may not have met every class. One with no probabilities is certain."""
    if not hasattr(fitted, "predict_proba"):
        return 1.0 * (fitted.predict(inputs)[:, None] == classes)
    return fitted.predict_proba(inputs) @ (fitted.classes_[:, None] == classes)


def seeded_clone(estimator: Any, seed: int) -> Any:
    """Any step that was left unseeded takes the seed."""
    from sklearn.base import clone

    unseeded = [key for key, value in estimator.get_params().items() if key.endswith("random_state") and value is None]
    return clone(estimator).set_params(**dict.fromkeys(unseeded, seed % 2**32))


@dataclass(frozen=True, eq=False)
class Estimated(Baseline):
    """Any scikit-learn classifier or pipeline."""

    estimator: Any
    seed: int = 0

    def _fit(self, columns: np.ndarray, label: np.ndarray) -> Any:
        return seeded_clone(self.estimator, self.seed).fit(columns, label)

    def _fit_counts(self, counts: np.ndarray) -> Any:
        rows = np.repeat(np.arange(len(counts)), counts * self.is_complete * (self.sample.label >= 0))
        return self._fit(self.sample.measures.columns[rows], self.sample.label[rows])

    @cached_property
    def fitted(self) -> Any:
        return self._fit_counts(np.ones(len(self.sample.names), int))

    def _probabilities(self, fitted: Any, columns: np.ndarray) -> np.ndarray:
        found, is_complete = np.full((len(columns), len(self.sample.classes)), np.nan), ~np.isnan(columns).any(axis=1)
        if is_complete.any():
            found[is_complete] = class_probabilities(fitted, columns[is_complete], np.arange(found.shape[1]))
        return found

    def predict(self, rows: np.ndarray, measures: Measures | None = None) -> np.ndarray:
        return self._probabilities(self.fitted, (measures or self.sample.measures.take(rows)).columns)

    def retrained(self, sample: Sample, seed: int) -> Self:
        return dataclasses.replace(self, sample=sample)

    def resampled(self, counts: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        try:
            return self._probabilities(self._fit_counts(counts), self.sample.measures.columns)[None]
        except np.linalg.LinAlgError:  # too few distinct species in a class
            return np.full((1, len(counts), len(self.sample.classes)), np.nan)


@dataclass(frozen=True, eq=False)
class Recorded(Baseline):
    """What a saved file keeps of the user's own estimator, which is code: its description and its answers."""

    description: str
    probabilities: np.ndarray

    def predict(self, rows: np.ndarray, measures: Measures | None = None) -> np.ndarray:
        return self.probabilities[rows] if measures is None else self.retrained()

    def retrained(self, *_: Any, **__: Any) -> NoReturn:
        raise InputError(
            f"A saved fit keeps the answers of {self.description}, but not the estimator. Call pc.discriminant again, "
            "on this fit's `.study`."
        )

    resampled = retrained


@dataclass(frozen=True, eq=False)
class Gaussian(Estimated):
    """scikit-learn's LDA or QDA. A class too small for a covariance of its own, as in some folds, is never called."""

    class_prior: np.ndarray | None = None
    is_quadratic: bool = False
    divisor: str = "moment"

    def _fit_counts(self, counts: np.ndarray) -> Any:
        from sklearn import config_context

        with config_context(assume_finite=True, skip_parameter_validation=True):  # the sample has been checked
            return super()._fit_counts(counts)

    def _fit(self, columns: np.ndarray, label: np.ndarray) -> Any:
        from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis

        keep = np.bincount(label)[label] > columns.shape[1] * self.is_quadratic
        columns, label = columns[keep], label[keep]
        classes, counts = np.unique(label, return_counts=True)
        prior = counts if self.class_prior is None else self.class_prior[classes]
        prior = prior / prior.sum()
        if self.is_quadratic:
            fitted = QuadraticDiscriminantAnalysis(priors=prior, tol=1e-14 * columns.var(axis=0).min()).fit(
                columns, label
            )
            # Releases differ in their divisor, so it is set here.
            totals = [columns[label == k].var(axis=0, ddof=int(self.divisor == "moment")).sum() for k in classes]
            fitted.scalings_ = [own * total / own.sum() for own, total in zip(fitted.scalings_, totals, strict=True)]
            return fitted
        fitted = LinearDiscriminantAnalysis(priors=prior, tol=1e-8).fit(columns, label)
        within = (columns - fitted.means_[np.searchsorted(classes, label)]) @ fitted.scalings_[:, 0]
        ratio = (len(label) - len(classes) * (self.divisor == "moment")) / (within @ within)
        odds = np.log(prior) if len(prior) > 2 else math.log(prior[1] / prior[0])
        fitted.coef_, fitted.intercept_ = ratio * fitted.coef_, odds + ratio * (fitted.intercept_ - odds)
        return fitted


@dataclass(frozen=True, eq=False)
class Flexible(Baseline):
    """pFDA. Lambda is searched once, on the first tree."""

    shared: np.ndarray  # [tree, species, species]
    class_prior: np.ndarray | str  # weights, "frequencies" or "whitened"
    fixed_lambda: float | None = None

    @classmethod
    def of(cls, sample: Sample, class_prior: np.ndarray | str, fixed_lambda: float | None) -> Self:
        n = len(sample.names)
        if n > MOST_PFDA_SPECIES or len(sample.trees) * n**2 > _MOST_PFDA_CELLS:
            raise InputError(
                f"pFDA needs a matrix of all pairs of species on each tree, and takes at most {MOST_PFDA_SPECIES:,} "
                f"species and {_MOST_PFDA_CELLS:,} cells in all. Use fewer trees, or pc.classifier."
            )
        shared = [
            pfda.from_ancestor(tree.covariance().to_numpy(), tree.tip_positions(sample.names)) for tree in sample.trees
        ]
        return cls(sample, np.array(shared), class_prior, fixed_lambda)

    def _among(self, rows: np.ndarray, trees: slice) -> np.ndarray:
        shared = pfda.from_ancestor(self.shared[trees], rows)
        if (at_root := (np.diagonal(shared, axis1=1, axis2=2) <= 0).any(axis=0)).any():
            raise InputError(
                f"{listing(self.sample.names[rows[at_root]])} lies at the root, so pFDA gives it no variance. "
                "Lengthen its branch, or use pc.classifier."
            )
        return shared

    def _losses(self, counts: np.ndarray) -> np.ndarray:
        rows = np.flatnonzero(counts * self.is_complete * (self.sample.label >= 0))
        columns, label = self.sample.measures.columns[rows], self.sample.label[rows]
        return pfda.lambda_losses(self._among(rows, slice(1))[0], columns, label, counts[rows])

    @cached_property
    def losses(self) -> np.ndarray:
        return self._losses(np.ones(len(self.sample.names)))

    @cached_property
    def pagel_lambda(self) -> float:
        return pfda.best_lambda(self.losses) if self.fixed_lambda is None else self.fixed_lambda

    @cached_property
    def white(self) -> tuple[np.ndarray, np.ndarray]:
        rows = np.flatnonzero(self.is_complete)
        return pfda.whitener(self._among(rows, slice(None)), self.pagel_lambda, np.ones(len(rows)))

    def _solve(self, white: Any, columns: np.ndarray, counts: np.ndarray) -> tuple[pfda.Discriminants, np.ndarray]:
        """Also the probabilities as [tree, species, class] of the whole sample."""
        rows = np.flatnonzero(counts)
        label, n_classes = self.sample.label[rows], len(self.sample.classes)
        present = np.unique(label[label >= 0])
        sizes = np.bincount(label[label >= 0], counts[rows][label >= 0])
        prior = (
            {"frequencies": sizes, "whitened": None}[self.class_prior]
            if isinstance(self.class_prior, str)
            else self.class_prior
        )
        codes = np.where(label >= 0, np.searchsorted(present, label), -1)
        fit = pfda.discriminants(white, columns[rows], codes, counts[rows], None if prior is None else prior[present])
        found = np.full((len(fit.prior), len(counts), n_classes), np.nan)
        found[:, rows] = fit.probabilities @ np.eye(n_classes)[present]
        return fit, found

    @cached_property
    def solved(self) -> tuple[pfda.Discriminants, np.ndarray]:
        return self._solve(self.white, self.sample.measures.columns, 1.0 * self.is_complete)

    def predict(self, rows: np.ndarray, measures: Measures | None = None) -> np.ndarray:
        """New measures change every whitened row, so each needs the regression again."""
        if measures is None:
            return self.solved[1][:, rows].mean(axis=0)
        found = np.full((len(rows), len(self.sample.classes)), np.nan)
        for index in np.flatnonzero(~np.isnan(measures.columns).any(axis=1) & self.is_complete[rows]):
            columns = self.sample.measures.columns
            columns[rows[index]] = measures.columns[index]
            found[index] = self._solve(self.white, columns, 1.0 * self.is_complete)[1][:, rows[index]].mean(axis=0)
        return found

    def retrained(self, sample: Sample, seed: int) -> Self:
        rows, step = (
            pd.Index(self.sample.names).get_indexer(sample.names),
            math.ceil(len(self.shared) / _MOST_REFIT_TREES),
        )
        sample = dataclasses.replace(sample, trees=sample.trees[::step])
        return dataclasses.replace(self, sample=sample, shared=pfda.from_ancestor(self.shared[::step], rows))

    def resampled(self, counts: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        """On every tree, or for the jackknife on the first."""
        counts = 1.0 * counts * self.is_complete
        lam = pfda.best_lambda(self._losses(counts)) if self.fixed_lambda is None else self.fixed_lambda
        rows = np.flatnonzero(counts)
        white = pfda.whitener(self._among(rows, slice(None if rng else 1)), lam, counts[rows])
        return self._solve(white, self.sample.measures.columns, counts)[1]
