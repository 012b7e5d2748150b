"""The Bayesian classifier on shapes, with no number of principal components to choose."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from phylocause.data.shapes.ordination import principal_axes
from phylocause.models.classify.estimator import BayesianClassifier
from phylocause.models.classify.tempering import normalised

_FEWEST, _MOST, _STEP = 4, 64, 2**0.5


class ShapeClassifier(ClassifierMixin, BaseEstimator):
    """`pc.BayesianClassifier` on coordinates in one unit, averaged over how far down the components the groups differ.

    Shrinking the covariance lets it use every component, but it then expects groups to differ as much in the smallest,
    which are mostly error. So it is also fitted to the leading 4, 6, 8, 11 and so on, and each fit is weighted by how
    well it predicts the training specimens when they are left out in turn.

    Attributes:
        depths_: The number of components in each fit.
        weights_: Their weights.
    """

    def fit(self, X: Any, y: Any) -> Self:
        values = np.asarray(X, float)
        self.classes_, label = np.unique(y, return_inverse=True)
        self._axes = principal_axes(values - values.mean(axis=0))[1]
        ladder = np.geomspace(_FEWEST, _MOST, round(np.log(_MOST / _FEWEST) / np.log(_STEP)) + 1).round().astype(int)
        self.depths_ = [*ladder[ladder < len(self._axes)].tolist(), len(self._axes)]
        self._fits = [BayesianClassifier(standardize=False).fit(own, label) for own in self._views(values)]
        held_out = np.array([fit._model.held_out()[np.arange(len(label)), label] for fit in self._fits])
        self.weights_ = normalised(np.log(held_out + 1e-300).sum(axis=1))
        return self

    def _views(self, values: np.ndarray) -> list[np.ndarray]:
        scores = values @ self._axes[: max(self.depths_[:-1], default=0)].T
        return [*(scores[:, :depth] for depth in self.depths_[:-1]), values]

    def predict_proba(self, X: Any) -> np.ndarray:
        found = [fit.predict_proba(own) for fit, own in zip(self._fits, self._views(np.asarray(X, float)), strict=True)]
        return np.tensordot(self.weights_, found, 1)

    def predict(self, X: Any) -> np.ndarray:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]
