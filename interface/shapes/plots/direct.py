"""Plots that need no analysis."""

from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.figure import Figure

from phylocause.data.shapes.alignment import as_shapes
from phylocause.data.shapes.landmarks import point_indices
from phylocause.graphs.errors import InputError
from phylocause.shapes.description import MOST_LEAVES, overview
from phylocause.shapes.plots.forms import change_figure
from phylocause.shapes.plots.spaces import groups_of, hull_figure


def _change(style: str, reference: Any, target: Any, wireframe: Any, magnify: float, title: str) -> Figure:
    start, end = np.asarray(reference, float), np.asarray(target, float)
    if (
        start.shape != end.shape
        or start.ndim != 2
        or start.shape[1] not in (2, 3)
        or not np.isfinite(start + end).all()
    ):
        raise InputError("Give two whole, aligned shapes as [point, axis], such as shapes.consensus and a specimen.")
    wires = point_indices(np.reshape([] if wireframe is None else wireframe, (-1, 2)), len(start), "wireframe") + 1
    return change_figure(pyplot.figure, start, {title: end - start}, wires, style=style, magnify=magnify)


def plot_grid(reference: Any, target: Any, *, wireframe: Any = None, magnify: float = 1, title: str = "") -> Figure:
    """A square grid, bent by the thin-plate spline from one aligned shape to another.

    `wireframe` pairs the points to join, numbered from 1, and `magnify` exaggerates the change.
    """
    return _change("grid", reference, target, wireframe, magnify, title)


def plot_vectors(reference: Any, target: Any, *, wireframe: Any = None, magnify: float = 1, title: str = "") -> Figure:
    """An arrow from each point of one aligned shape to its place in another.

    The keywords are as in `plot_grid`.
    """
    return _change("vectors", reference, target, wireframe, magnify, title)


def plot_wireframe(reference: Any, target: Any, wireframe: Any, *, magnify: float = 1, title: str = "") -> Figure:
    """Two aligned shapes, the reference in grey. `wireframe` pairs the points to join, numbered from 1."""
    return _change("wireframe", reference, target, wireframe, magnify, title)


def plot_hulls(shapes: Any, group: str | None = None, pcs: tuple[int, int] = (1, 2)) -> Figure:
    """Two principal components, numbered from 1, with each group's convex hull."""
    shapes = as_shapes(shapes)
    pca = shapes.pca()
    if len(pcs) != 2 or not all(place in range(1, len(pca.variances) + 1) for place in pcs):
        raise InputError(f"`pcs` must be two numbers from 1 to {len(pca.variances)}.")
    return hull_figure(pyplot.figure, pca, groups_of(shapes, group), [[place - 1 for place in pcs]])


def plot_dendrogram(shapes: Any, group: str | None = None) -> Figure:
    """Specimens clustered by the average linkage of their Procrustes distances."""
    if len(shapes) > MOST_LEAVES:
        raise InputError(f"A dendrogram can show at most {MOST_LEAVES:,} specimens. Take a subset.")
    return overview(shapes, group).plot("dendrogram")
