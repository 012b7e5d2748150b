"""The Bayesian classifier as a scikit-learn estimator."""

import dataclasses
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from phylocause.graphs.errors import InputError
from phylocause.graphs.tree import Tree
from phylocause.inference.importance import log_sum
from phylocause.inference.settings import Settings
from phylocause.models.classify.expert import halves
from phylocause.models.classify.posterior import Bayesian, Evidence, train_quickly
from phylocause.models.classify.sample import STRANGER, UNLABELLED, Measures, Sample
from phylocause.models.classify.sampler.chains import at_mode
from phylocause.models.classify.sampler.features import Predictor
from phylocause.models.classify.spec import Options, read_class_prior, read_covariance

_NO_VARIANCE = 1e-7


class BayesianClassifier(ClassifierMixin, BaseEstimator):
    """The model of `pc.classifier` on complete arrays, for pipelines and for any number of features.

    With no tree nothing is sampled. Class means and the covariance are integrated out, and the three scalars that set
    their shrinkage are taken at their posterior mode. The cost is that of one singular value decomposition.

    Args:
        tree: A `Tree`. Then X is a DataFrame with a row for each species, indexed by tip.
        covariance: "shared" or "by_class".
        class_prior: "frequencies", "equal", or a weight by class.
        standardize: Whether each feature gets its own scale. Pass False for features in one unit, such as shape
            coordinates; rotating them then changes nothing.
        temper: Whether to correct overconfidence, as measured on each specimen left out in turn.
        random_state: Used only with a tree.

    Attributes:
        power_: The power to which the evidence from traits is raised.
        scalars_: With no tree: `separation`, `shrinkage` and `typical_variance`.
    """

    def __init__(
        self,
        *,
        tree: Tree | None = None,
        covariance: str = "shared",
        class_prior: Any = "frequencies",
        standardize: bool = True,
        temper: bool = True,
        random_state: Any = None,
    ) -> None:
        self.tree, self.covariance, self.class_prior = tree, covariance, class_prior
        self.standardize, self.temper, self.random_state = standardize, temper, random_state

    def fit(self, X: Any, y: Any) -> Self:
        values, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        self.classes_, label = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError("The labels hold 1 class, and at least 2 are needed.")
        classes = tuple(map(str, self.classes_))
        options = Options(read_covariance(self.covariance), read_class_prior(self.class_prior, classes), self.temper)
        if self.tree is None:
            self._fit_unrelated(values, label, classes, options)
            return self
        rows = self._rows(X)
        if len(np.unique(rows)) < len(rows):
            raise InputError("With a tree, each species has one row. For repeated measurements, use pc.classifier.")
        n, names = self.tree.n_tips, np.array(self.tree.tips, object)
        sample = _sample(np.full((n, values.shape[1]), np.nan), np.full(n, UNLABELLED), classes)
        sample.measures.values[rows], sample.label[rows] = values, label
        seed = int(check_random_state(self.random_state).randint(2**31))
        self._model = train_quickly(dataclasses.replace(sample, names=names, trees=(self.tree,)), options, seed)
        self.power_ = float(self._model.correction[0])
        return self

    def _fit_unrelated(self, values: np.ndarray, label: np.ndarray, classes: tuple[str, ...], options: Options) -> None:
        """The prior favours no direction, so only the span of the specimens, and the distance from it, matter."""
        self._centre, spread = values.mean(axis=0), values.std(axis=0)
        is_varying = spread > 1e-13 * np.abs(values).max(axis=0)
        if not is_varying.any():
            raise InputError("No feature varies, so nothing can be learnt.")
        self._scale = np.where(is_varying, spread if self.standardize else np.sqrt(np.mean(spread**2)), np.inf)
        _, sizes, axes = np.linalg.svd((values - self._centre) / self._scale, full_matrices=False)
        self._axes = axes[sizes > _NO_VARIANCE * sizes[0]].T
        rank = self._axes.shape[1]
        # Where there are enough specimens to tell, a direction with no variance is a constraint, as in aligned shapes.
        n_outside = int(is_varying.sum()) - rank if rank >= len(np.unique(values, axis=0)) - 1 else 0
        self._has_outside = n_outside > 0
        sample = _sample(self._reduced(values), label, classes)
        options = dataclasses.replace(options, unseen=max(n_outside - 1, 0))
        features, labels = halves(sample, options, None)
        self._model = Bayesian(sample, options, Settings(1, 1, 1, 0), [at_mode(features, labels)])
        self.power_, peak = float(self._model.correction[0]), self._model.draws[0].feature_points[0]
        self.scalars_ = {scalar.name: float(scalar.value(u)) for scalar, u in zip(features.scalars, peak, strict=True)}

    def _reduced(self, values: np.ndarray) -> np.ndarray:
        scaled = (values - self._centre) / self._scale
        inside = scaled @ self._axes
        if not self._has_outside:
            return inside
        return np.column_stack([inside, np.linalg.norm(scaled - inside @ self._axes.T, axis=1)])

    def _rows(self, X: Any) -> np.ndarray:
        if self.tree is None or not isinstance(X, pd.DataFrame):
            raise InputError("With a tree, X must be a DataFrame whose index names the tips.")
        return self.tree.tip_positions(X.index)

    def _targets(self, X: Any) -> tuple[np.ndarray, Measures]:
        check_is_fitted(self)
        values = validate_data(self, X, reset=False, dtype=np.float64)
        if self.tree is not None:
            return self._rows(X), Measures(values, values[:, :0])
        return np.full(len(values), STRANGER), Measures(self._reduced(values), values[:, :0])

    def _evidence(self, X: Any) -> Evidence:
        targets = self._targets(X)
        return self._model.evidence(*targets)

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._evidence(X).both

    def predict(self, X: Any) -> np.ndarray:
        calls = self.predict_proba(X).argmax(axis=1)
        return self.classes_[calls]

    def typicality(self, X: Any) -> np.ndarray:
        """[specimen, class]: the chance that a member of the class would lie at least as far from its mean."""
        return self._evidence(X).typicality

    def novelty_log_odds(self, X: Any, prior: float = 0.05) -> np.ndarray:
        """The log odds of `novelty`, which still rank specimens where the probability rounds to 0 or 1."""
        rows, measures = self._targets(X)
        if self.tree is not None or not 0 < prior < 1:
            raise InputError("Novelty needs a prior between 0 and 1, and no tree. With a tree, use `typicality`.")
        sample, point = self._model.sample, self._model.draws[0].feature_points[0]
        shared = dataclasses.replace(self._model.options, by_class=False, class_prior=None)
        wider, labels = halves(dataclasses.replace(sample, classes=(*sample.classes, "")), shared, None)
        if self.covariance != "shared":
            point = at_mode(wider, labels).feature_points[0]
        logs = self.power_ * Predictor(wider, point, wider.start_values).predict(rows, measures)[0]
        base = self._model.draws[0].label_points
        return logit(prior) + logs[:, -1] - log_sum(logs[:, :-1] + np.log(base), axis=1)

    def novelty(self, X: Any, prior: float = 0.05) -> np.ndarray:
        """The probability of belonging to no known class, from this `prior` one.

        The new class has a mean drawn as the known classes' were, and their shared covariance.
        """
        return expit(self.novelty_log_odds(X, prior))


def _sample(values: np.ndarray, label: np.ndarray, classes: tuple[str, ...]) -> Sample:
    features = tuple(map(str, range(values.shape[1])))
    return Sample(np.arange(len(label)), classes, label, Measures(values, values[:, :0]), features)
