"""A classifier's decision regions, calls, tree and validation."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from phylocause.graphs.errors import InputError, listing
from phylocause.graphs.layout import lay_out
from phylocause.models.checks.classifying.regression import Regressions
from phylocause.models.classify.baselines import Flexible
from phylocause.models.classify.posterior import Bayesian
from phylocause.models.classify.sample import STRANGER, Measures, Sample
from phylocause.plots.confusion import draw_confusion
from phylocause.plots.states import state_colours
from phylocause.plots.style import BLUE, FAINT, GREY, GROUPS, INK, NewFigure, choose_plot, dots, plain, tidy, titled
from phylocause.plots.tree import draw_tree, label_tips, tree_height
from phylocause.wording import joined

MOST_CALLS = 40
_GRID, _MOST_NAMES = 36, 10


def class_colours(count: int) -> np.ndarray:
    chosen = (GROUPS[-1], *GROUPS[:-1])
    return np.array([to_rgba(own) for own in chosen[:count]]) if count <= len(chosen) else state_colours(count + 1)[1:]


def class_legend(figure: Figure, classes: Sequence[str], extra: Sequence[Any] = ()) -> None:
    handles = [
        Patch(color=own, label=plain(name, 20)) for name, own in zip(classes, class_colours(len(classes)), strict=True)
    ]
    figure.legend(handles=[*handles[:12], *extra], loc="outside lower center", ncols=5, fontsize=8, frameon=False)


def choose(kind: str, sample: Sample) -> Callable[..., Figure]:
    figures: dict[str, Callable[..., Figure]] = {"regions": regions_figure, "calls": calls_figure}
    figures |= {"tree": tree_figure} if sample.trees else {}
    return choose_plot(figures, kind)


def _canvas(fit: Any, new: NewFigure, width: float, height: float) -> Figure:
    return titled(new, getattr(fit, "problems", []), width, height)


def _anchor(trained: Any, species: str | None) -> int:
    sample = trained.sample
    if species is not None and sample.trees:
        return int(sample.trees[0].tip_positions(species)[0])
    if not isinstance(trained, Flexible):
        return STRANGER
    return int(min(np.flatnonzero(trained.is_complete), key=lambda row: sample.label[row] >= 0))


def _at_mean_covariates(sample: Sample, j: int) -> np.ndarray:
    """Regions are drawn at the covariates' means, so each species is moved there too."""
    values, covariates = sample.measures.values[:, j], sample.measures.covariates
    if not sample.covariates:
        return values
    rows = sample.labelled[~np.isnan(values + covariates.sum(axis=1))[sample.labelled]]
    regressions = Regressions(sample.take(rows))
    slopes = regressions.fit(values[rows], regressions.indicators, covariates[rows]).coefficients[len(sample.classes) :]
    return values - (covariates - np.nanmean(covariates[sample.labelled], axis=0)) @ slopes[:, 0]


def regions_figure(
    fit: Any, new: NewFigure, features: Sequence[str] | None = None, species: str | None = None
) -> Figure:
    """Other features are unknown for the Bayesian classifier, and at their means for the rest, as covariates are."""
    trained, sample = fit._trained, fit._trained.sample
    names = list(sample.features[:2] if features is None else [features] if isinstance(features, str) else features)
    if not 0 < len(set(names)) == len(names) <= 2 or not set(names) <= set(sample.features):
        raise InputError(f"Choose one or two of the features {listing(sample.features, 12)}.")
    shown, row, is_bayesian = (
        [sample.features.index(name) for name in names],
        _anchor(trained, species),
        isinstance(trained, Bayesian),
    )
    points = np.column_stack([_at_mean_covariates(sample, j) for j in shown])
    low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
    ticks = np.linspace(low - 0.07 * (high - low), high + 0.07 * (high - low), _GRID * (3 - len(shown))).T
    grid = np.stack(np.meshgrid(*ticks), axis=-1).reshape(-1, len(shown))
    columns = np.tile(np.nanmean(sample.measures.columns[sample.labelled], axis=0), (len(grid), 1))
    if is_bayesian and len(sample.features) <= 12:
        columns[:, : len(sample.features)] = np.nan
    columns[:, shown], rows = grid, np.full(len(grid), row)
    measures = Measures(*np.split(columns, [len(sample.features)], axis=1))
    if is_bayesian:
        draws = trained.thinned().probability_draws(rows, measures).reshape(-1, len(grid), len(sample.classes))
    else:
        draws = trained.predict(rows, measures)[None]

    figure = _canvas(fit, new, 6.6, 5.2 if len(shown) == 2 else 3.6)
    axes = figure.add_subplot()
    extra = (_plane if len(shown) == 2 else _line)(axes, ticks, draws, points, sample)
    adjusted = f", adjusted for {plain(joined(sample.covariates), 40)}" if sample.covariates else ""
    axes.set_xlabel(plain(names[0]) + adjusted, fontsize=9)
    axes.set_ylabel(plain(names[1]) + adjusted if len(names) == 2 else "Probability", fontsize=9)
    who = "a species with no close relative" if row == STRANGER else plain(sample.names[row])
    axes.set_title(f"For {who}" if sample.trees and (is_bayesian or row != STRANGER) else "", fontsize=9)
    tidy(axes)
    class_legend(figure, sample.classes, extra)
    return figure


def _plane(axes: Axes, ticks: np.ndarray, draws: np.ndarray, points: np.ndarray, sample: Sample) -> list[Any]:
    mean, colours, k = draws.mean(axis=0), class_colours(len(sample.classes)), len(sample.classes)
    image = colours[mean.argmax(axis=1)]
    image[:, 3] = 0.4 * np.clip((mean.max(axis=1) - 1 / k) / (1 - 1 / k), 0, 1)
    extent = (*ticks[0, [0, -1]], *ticks[1, [0, -1]])
    axes.imshow(image.reshape(_GRID, _GRID, 4), origin="lower", extent=extent, aspect="auto", interpolation="bicubic")
    for own in range(k):
        lead = draws[:, :, own] - np.delete(draws, own, axis=2).max(axis=2)
        lines = [
            (mean[:, own] - np.delete(mean, own, axis=1).max(axis=1), "-", 1.1),
            (np.quantile(lead, 0.025, axis=0), "--", 0.6),
        ]
        for surface, style, width in lines[: 1 + (len(draws) > 1)]:
            if surface.min() < 0 < surface.max():
                axes.contour(*ticks, surface.reshape(_GRID, _GRID), [0], colors=INK, linestyles=style, linewidths=width)
    known, unknown = sample.labelled, sample.unlabelled
    axes.scatter(points[known, 0], points[known, 1], c=colours[sample.label[known]], **dots(len(known)))
    axes.scatter(points[unknown, 0], points[unknown, 1], marker="D", s=26, facecolor="white", edgecolor=INK, zorder=4)
    for row in unknown[~np.isnan(points[unknown]).any(axis=1)] if len(unknown) <= _MOST_NAMES else ():
        side = -1 if points[row, 0] > np.quantile(ticks[0], 0.75) else 1
        place: dict[str, Any] = {"textcoords": "offset points", "ha": "right" if side < 0 else "left"}
        axes.annotate(
            plain(sample.names[row], 24), tuple(points[row]), (6 * side, 3), size=7.5, style="italic", **place
        )
    extra = [Line2D([], [], marker="D", ls="", mfc="white", mec=INK, label="unlabelled")] * bool(len(unknown))
    return extra + [Line2D([], [], color=INK, ls="--", lw=0.7, label="95% interval of the boundary")] * (len(draws) > 1)


def _line(axes: Axes, ticks: np.ndarray, draws: np.ndarray, points: np.ndarray, sample: Sample) -> list[Any]:
    for own, colour in enumerate(class_colours(len(sample.classes))):
        axes.plot(ticks[0], draws[:, :, own].mean(axis=0), color=colour)
        axes.fill_between(
            ticks[0], *np.quantile(draws[:, :, own], [0.025, 0.975], axis=0), color=colour, alpha=0.2, lw=0
        )
        members = points[sample.label == own, 0]
        axes.plot(members, np.full(len(members), -0.05 * (own + 1)), "|", color=colour)
    axes.plot(points[sample.unlabelled, 0], np.full(len(sample.unlabelled), 1.05), "D", mfc="white", mec=INK, ms=5)
    return [Line2D([], [], marker="D", ls="", mfc="white", mec=INK, label="unlabelled")]


def calls_figure(fit: Any, new: NewFigure) -> Figure:
    """Each unlabelled species' likeliest class, with any interval and the evidence behind it."""
    calls, classes = fit.calls().dropna(subset="call").head(MOST_CALLS), fit._trained.sample.classes
    figure = _canvas(fit, new, 6.6, 1.5 + 0.24 * len(calls))
    axes, rows, extra = figure.add_subplot(), np.arange(len(calls)), []
    colours = class_colours(len(classes))[[classes.index(call) for call in calls["call"]]]
    if "low" in calls:
        axes.hlines(rows, calls["low"], calls["high"], colors=list(colours), lw=2)
        for name, marker in (("traits", "x"), ("ancestry", "^")):
            extra += axes.plot(calls[name], rows, marker, ms=4.5, color=GREY, mfc="none", label=f"{name} alone")
    axes.scatter(calls["probability"], rows, c=colours, zorder=3)
    axes.axvline(0.95, color=FAINT, lw=1, zorder=0)
    axes.set_yticks(rows, [plain(name, 30) for name in calls.index], style="italic")
    axes.set(xlim=(0, 1.02), ylim=(len(calls) - 0.4, -0.6))
    axes.set_xlabel("Probability of the likeliest class", fontsize=9)
    tidy(axes)
    class_legend(figure, classes, extra)
    return figure


def tree_figure(fit: Any, new: NewFigure) -> Figure:
    """The first tree. A bar is a species' label, or its class probabilities if it has none."""
    sample = fit._trained.sample
    layout, colours = lay_out(sample.trees[0]), class_colours(len(sample.classes))
    shares = np.eye(len(colours))[sample.label]
    shares[sample.unlabelled] = np.nan_to_num(fit.classes().to_numpy()) if len(sample.unlabelled) else 0.0
    shares, is_known = shares[layout.order], sample.label[layout.order] >= 0
    figure = _canvas(fit, new, 7, tree_height(layout))
    tree, bars = figure.subplots(1, 2, width_ratios=(6, 1))
    branch_colours = np.tile(to_rgba(GREY), (layout.n_nodes, 1))
    branch_colours[layout.branches.tip_nodes] = np.where(
        is_known[:, None], colours[shares.argmax(axis=1)], to_rgba(INK)
    )
    draw_tree(tree, layout, branch_colours)
    edges, ends = np.arange(len(shares) + 1) - 0.5, np.cumsum(shares, axis=1) * np.where(is_known, 0.3, 1.0)[:, None]
    for own in reversed(range(len(colours))):
        bars.stairs(ends[:, own], edges, orientation="horizontal", fill=True, color=colours[own], lw=0)
    bars.set(ylim=tree.get_ylim(), xlim=(0, 1), xticks=(0, 0.5, 1))
    bars.set_xlabel("Probability,\nif unlabelled", fontsize=9)
    tidy(bars, left=False)
    label_tips(bars, layout, np.where(is_known, GREY, "black"), 1.05)
    class_legend(figure, sample.classes)
    return figure


def validation_figure(result: Any, new: NewFigure) -> Figure:
    figure = titled(new, [], 7.6, 3.6)
    left, right = figure.subplots(1, 2)
    draw_confusion(left, result.confusion)
    bins = result.calibration
    right.plot([0, 1], [0, 1], color=FAINT)
    right.vlines(bins["claimed"], bins["low"], bins["high"], color=BLUE, lw=1)
    right.scatter(bins["claimed"], bins["right"], s=12 + 150 * bins["calls"] / bins["calls"].sum(), color=BLUE)
    right.set(xlim=(min(0.45, bins["claimed"].min() - 0.05), 1.02), ylim=(0, 1.03))
    right.set_xlabel("Confidence of the call", fontsize=9)
    right.set_ylabel("Share that is right", fontsize=9)
    tidy(right)
    return figure
