"""Landmark shapes: allometry, groups, trees, classification and novel taxa. Names are imported on first use."""

from importlib import import_module
from typing import Any

_EXPORTS = {
    "data.shapes.alignment": ["Shapes", "estimate_missing"],
    "data.shapes.landmarks": ["Landmarks"],
    "data.shapes.reading": ["example_landmarks"],
    "models.shapes.classical.phylogenetic": ["paca", "phylogenetic_pca"],
    "models.shapes.classical.regression": ["standardize"],
    "models.shapes.classifying.averaging": ["ShapeClassifier"],
    "models.shapes.classifying.estimators": ["Aligner"],
    "models.shapes.classifying.genetic": ["LandmarkSelector"],
    "models.shapes.simulation": ["simulate"],
    "models.shapes.species": ["study"],
    "shapes.bayesian": ["Allometry", "allometry"],
    "shapes.classifying.novelty": ["Novelty", "NoveltyTrial", "novelty", "novelty_trial"],
    "shapes.classifying.panel": ["Classification", "classify"],
    "shapes.classifying.selection": ["Selection", "select_landmarks"],
    "shapes.classifying.stress": ["Stress", "stress"],
    "shapes.groups": ["Cva", "Manova", "cva", "manova"],
    "shapes.node": ["ShapeFit", "ShapeModel"],
    "shapes.pooled": ["PooledShapeFit", "PooledShapeModel"],
    "shapes.description": ["Overview", "overview"],
    "shapes.plots.direct": ["plot_dendrogram", "plot_grid", "plot_hulls", "plot_vectors", "plot_wireframe"],
    "shapes.regressions": [
        "Linearity",
        "Mancova",
        "Regression",
        "Signal",
        "kmult",
        "linearity",
        "mancova",
        "pgls",
        "regression",
    ],
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(import_module(f"phylocause.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
