"""Alignment as a step of a scikit-learn pipeline, and the panel of classifiers of Mohseni & Elhaik (2024)."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer

from phylocause.data.shapes import geometry
from phylocause.data.shapes.alignment import Shapes, fit_recipe
from phylocause.data.shapes.ordination import principal_axes
from phylocause.data.shapes.sliding import Sliding
from phylocause.graphs.errors import InputError, listing, suggestion
from phylocause.models.shapes.classifying.averaging import ShapeClassifier

type Panel = str | Iterable[str] | Mapping[str, Any]

PANEL = (
    "bayesian",
    "nearest_neighbours",
    "logistic",
    "gaussian_process",
    "svc",
    "random_forest",
    "extra_trees",
    "lda_2",
    "lda_10",
)
QUICK_PANEL = ("bayesian", "nearest_neighbours", "logistic", "lda_2", "lda_10")
_CALIBRATION_FOLDS = 3


class Aligner(TransformerMixin, BaseEstimator):
    """From raw points [specimen, point, axis] to tangent coordinates, with everything learnt from the training set.

    They are centred and divided by one constant, for a total variance of 1, which the default penalties of most
    classifiers expect. With `pcs`, the first principal component scores take their place.
    """

    def __init__(self, pcs: int | None = None, *, sliding: Sliding | None = None, reflect: bool = False) -> None:
        self.pcs, self.sliding, self.reflect = pcs, sliding, reflect

    def fit(self, X: Any, y: Any = None) -> Self:
        points = np.asarray(X, float)
        names = [f"training specimen {number + 1}" for number in range(len(points))]
        self.recipe_, aligned, _, _ = fit_recipe(points, names, self.sliding, self.reflect)
        flat = geometry.project(aligned, self.recipe_.consensus).reshape(len(points), -1)
        self.mean_, self.scale_ = flat.mean(axis=0), np.sqrt(flat.var(axis=0, ddof=1).sum())
        self.axes_ = principal_axes(flat - self.mean_)[1][: self.pcs] if self.pcs else None
        return self

    def transform(self, X: Any) -> np.ndarray:
        flat = (self.recipe_.apply(np.asarray(X, float))[0].reshape(len(X), -1) - self.mean_) / self.scale_
        return flat if self.axes_ is None else flat @ self.axes_.T


def aligner_like(shapes: Shapes, pcs: int | None = None) -> Aligner:
    return Aligner(pcs, sliding=shapes.recipe.sliding, reflect=shapes.recipe.reflect)


def _stretched(values: np.ndarray) -> np.ndarray:
    """This divides a linear model's penalty by ten, whatever scikit-learn calls that penalty."""
    return values * np.sqrt(10)


def _named(name: str) -> Any:
    from sklearn import calibration, discriminant_analysis, ensemble, gaussian_process, linear_model, neighbors, svm

    if name == "xgboost":
        try:
            from xgboost import XGBClassifier
        except ImportError:
            raise InputError("XGBoost is not installed. Install phylocause[xgboost].") from None
        return XGBClassifier(n_jobs=1)
    estimators = {
        "bayesian": ShapeClassifier(),
        "nearest_neighbours": neighbors.KNeighborsClassifier(2, weights="distance"),
        "logistic": make_pipeline(FunctionTransformer(_stretched), linear_model.LogisticRegression(max_iter=10_000)),
        "gaussian_process": gaussian_process.GaussianProcessClassifier(1.0 * gaussian_process.kernels.RBF(1.0)),
        "svc": calibration.CalibratedClassifierCV(svm.SVC(C=10, gamma=0.5), cv=_CALIBRATION_FOLDS, ensemble=False),
        "random_forest": ensemble.RandomForestClassifier(),
        "extra_trees": ensemble.ExtraTreesClassifier(),
    } | dict.fromkeys(("lda_2", "lda_10"), discriminant_analysis.LinearDiscriminantAnalysis())
    if name not in estimators:
        choices = [*PANEL, "xgboost"]
        raise InputError(
            f"There is no classifier '{name}'.{suggestion(str(name), choices)} Choose from {listing(choices, 12)}."
        )
    return estimators[name]


def read_panel(panel: Panel) -> dict[str, Any]:
    """Estimators by name. A mapping gives the user's own, or None for ours of that name."""
    if isinstance(panel, str):
        panel = {"all": PANEL, "quick": QUICK_PANEL}.get(panel, [panel])
    elif hasattr(panel, "get_params"):
        panel = {type(panel).__name__: panel}
    given = panel if isinstance(panel, Mapping) else dict.fromkeys(panel)
    if not given or not all(own is None or hasattr(own, "get_params") for own in given.values()):
        raise InputError("`panel` lists classifiers by name, or maps names to scikit-learn estimators.")
    return {str(name): _named(name) if own is None else own for name, own in given.items()}


def pipeline(shapes: Shapes, name: str, estimator: Any) -> Pipeline:
    return make_pipeline(aligner_like(shapes, {"lda_2": 2, "lda_10": 10}.get(name)), estimator)
