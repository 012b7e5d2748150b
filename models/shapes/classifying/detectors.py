"""Scores of novelty. For every method, a higher score is more novel."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.ensemble import IsolationForest
from sklearn.neighbors import LocalOutlierFactor
from sklearn.svm import OneClassSVM

from phylocause.graphs.errors import InputError, listing
from phylocause.models.classify.estimator import BayesianClassifier

DETECTORS = ("bayesian", "local_outlier_factor", "isolation_forest", "one_class_svm")
NEIGHBOURS = 5


def read_detectors(names: str | Sequence[str]) -> list[str]:
    chosen = [names] if isinstance(names, str) else list(names)
    if not chosen or set(chosen) - set(DETECTORS):
        raise InputError(f"Choose `detectors` from {listing(DETECTORS)}.")
    return chosen


def scorer(name: str, cohort: np.ndarray, labels: np.ndarray, prior: float, seed: int) -> Any:
    """A function of new specimens. The first of the cohort have labels; the Bayesian score learns only from those."""
    if name == "bayesian":
        fitted = BayesianClassifier(standardize=False).fit(cohort[: len(labels)], labels)
        return lambda new: fitted.novelty_log_odds(new, prior)
    detector = {
        "local_outlier_factor": LocalOutlierFactor(min(NEIGHBOURS, len(cohort) - 1), novelty=True),
        "isolation_forest": IsolationForest(n_estimators=50, random_state=seed),
        "one_class_svm": OneClassSVM(nu=0.1),
    }[name].fit(cohort)
    return lambda new: -detector.score_samples(new)


def outlier_factors(cohort: np.ndarray) -> np.ndarray:
    """Of every specimen among all the others, as in the paper. Specimens of one novel group mask one another."""
    return -LocalOutlierFactor(min(NEIGHBOURS, len(cohort) - 1)).fit(cohort).negative_outlier_factor_
