"""Shapes themselves: points, wireframes, vectors and deformation grids. A 3D shape is shown from two sides."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from phylocause.data.shapes.splines import spline_weights
from phylocause.plots.style import BLUE, FAINT, GREY, INK, RED, NewFigure, dots, plain, titled

MOST_PANELS = 12
_GRID_LINES, _ALONG_LINE, _MOST_POINTS_DRAWN = 15, 40, 50_000
_NO_WIRES = np.zeros((0, 2), int)
# A change shorter than this Procrustes distance is hard to see.
_VISIBLE = 0.08


def panels(
    new: NewFigure, titles: list[str], n_axes: int, problems: list[str]
) -> tuple[Figure, list[list[tuple[Axes, list[int]]]]]:
    """For each title, its axes and the two coordinates that each shows."""
    views = [[0, 1]] if n_axes == 2 else [[0, 1], [0, 2]]
    count = len(titles) * len(views)
    columns = count if count <= 4 else 3 if n_axes == 2 else 4
    rows, width = -(-count // columns), 4.5 if count == 1 else min(3.4, 9.5 / columns)
    figure, found = titled(new, problems, width * columns, 0.85 * width * rows), []
    for place in range(count):
        axes, view = figure.add_subplot(rows, columns, place + 1), views[place % len(views)]
        axes.set(aspect="equal")
        axes.set_axis_off()
        axes.set_title(
            plain(titles[place // len(views)], 44) + (f"\naxes 1 and {view[1] + 1}" * (n_axes == 3)), fontsize=8.5
        )
        found.append((axes, view))
    return figure, [found[start : start + len(views)] for start in range(0, count, len(views))]


def draw_form(axes: Axes, points: np.ndarray, wireframe: np.ndarray, colour: str) -> None:
    axes.add_collection(LineCollection(list(points[wireframe - 1]), colors=colour, linewidths=1.1, zorder=3))
    axes.scatter(*points.T, color=colour, zorder=3, **dots(3 * len(points)))


def _draw_grid(axes: Axes, reference: np.ndarray, target: np.ndarray, view: list[int]) -> None:
    low, high = reference[:, view].min(axis=0), reference[:, view].max(axis=0)
    cell = (high - low).max() / (_GRID_LINES - 3)
    ticks = [
        (a + b) / 2 + cell * (np.arange(n := int(np.ceil((b - a) / cell)) + 3) - (n - 1) / 2)
        for a, b in zip(low, high, strict=True)
    ]
    lines = np.tile(reference.mean(axis=0), (len(ticks[0]) + len(ticks[1]), _ALONG_LINE, 1))
    for fixed, own in enumerate(np.split(lines, [len(ticks[0])])):
        own[..., view[fixed]] = ticks[fixed][:, None]
        own[..., view[1 - fixed]] = np.linspace(ticks[1 - fixed][0], ticks[1 - fixed][-1], _ALONG_LINE)
    bent = (spline_weights(reference, lines.reshape(-1, reference.shape[1])) @ target).reshape(lines.shape)
    axes.add_collection(LineCollection(list(bent[..., view]), colors=FAINT, linewidths=0.7))


def change_figure(
    new: NewFigure,
    reference: np.ndarray,
    changes: Mapping[str, np.ndarray],
    wireframe: np.ndarray = _NO_WIRES,
    *,
    style: str = "grid",
    magnify: float | None = None,
    problems: list[str] | None = None,
) -> Figure:
    """By default, small changes are magnified alike, and the titles say so."""
    changes = dict(list(changes.items())[:MOST_PANELS])
    longest = max(float(np.linalg.norm(change)) for change in changes.values()) / float(
        np.linalg.norm(reference - reference.mean(axis=0))
    )
    factor = magnify or int(np.clip(_VISIBLE // max(longest, 1e-9), 1, 20))
    titles = [name + f" (\N{MULTIPLICATION SIGN}{factor:g})" * (factor != 1) for name in changes]
    figure, places = panels(new, titles, reference.shape[1], problems or [])
    for change, own in zip(changes.values(), places, strict=True):
        target = reference + factor * change
        for axes, view in own:
            if style == "grid":
                _draw_grid(axes, reference, target, view)
            else:
                draw_form(axes, reference[:, view], wireframe, GREY)
            if style == "vectors":
                arrows: dict[str, Any] = {"angles": "xy", "scale_units": "xy", "scale": 1, "width": 0.007, "zorder": 4}
                axes.quiver(*reference[:, view].T, *(factor * change)[:, view].T, color=RED, **arrows)
                axes.update_datalim(target[:, view])
            else:
                draw_form(axes, target[:, view], wireframe, BLUE)
            axes.autoscale_view()
    return figure


def aligned_figure(record: Any, new: NewFigure) -> Figure:
    shapes = record.shapes
    figure, [own] = panels(new, ["Aligned points"], shapes.consensus.shape[1], [])
    cloud = shapes.coordinates[:: shapes.coordinates[..., 0].size // _MOST_POINTS_DRAWN + 1].reshape(
        -1, shapes.consensus.shape[1]
    )
    for axes, view in own:
        axes.scatter(*cloud[:, view].T, color=FAINT, **dots(len(cloud)))
        draw_form(axes, shapes.consensus[:, view], shapes.wireframe, BLUE)
        for place, point in enumerate(shapes.consensus[:, view] if len(shapes.consensus) <= 50 else []):
            axes.annotate(str(place + 1), point, xytext=(3, 3), textcoords="offset points", fontsize=7, color=INK)
    return figure


def component_grids(record: Any, new: NewFigure) -> Figure:
    pca = record.pca
    changes = {
        f"PC{place + 1} {word}": sign * 2 * np.sqrt(pca.variances[place]) * pca.components[place]
        for place in range(2)
        for word, sign in (("low", -1), ("high", 1))
    }
    return change_figure(new, pca.mean, changes, record.shapes.wireframe)


def coefficient_grids(record: Any, new: NewFigure) -> Figure:
    changes = {}
    for name, coefficient in list(zip(record.lengths.index, record.coefficients[1:], strict=True))[:4]:
        span = np.ptp(record.points[name].to_numpy()) if name in record.points else 1.0
        changes[f"{name}, +{span:.2g}"] = span * coefficient
    return change_figure(new, record.consensus, changes, record.shapes.wireframe if record.shapes else _NO_WIRES)


def slope_grids(record: Any, new: NewFigure) -> Figure:
    x = record.points.iloc[:, 0].groupby(record.points.iloc[:, 1])
    spans = (x.max() - x.min())[record.slope_lengths.index]
    changes = {name: span * slope for (name, span), slope in zip(spans.items(), record.slopes, strict=True)}
    return change_figure(new, record.consensus, changes, record.shapes.wireframe)


def mean_grids(record: Any, new: NewFigure) -> Figure:
    changes = dict(zip(record.distances.index, record.means - record.consensus, strict=True))
    return change_figure(new, record.consensus, changes, record.shapes.wireframe)


def effect_grids(record: Any, new: NewFigure) -> Figure:
    """Of the first shape, as others may have other points."""
    vectors = {name: own for name, own in record.outcome.main.vectors.items() if own.ndim == 2}
    node = record.spec.arrows[next(iter(vectors))][0]
    changes = {
        name: vectors[name] * np.ptp(node.columns[:, j]) * node.predictors[j].scale
        for name, (own, j) in record.spec.arrows.items()
        if own is node
    }
    return change_figure(new, node.means.values.mean(axis=0), changes, problems=record.problems)
