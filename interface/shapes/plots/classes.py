"""Classification, novelty and the stress test."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure

from phylocause.models.shapes.classical.groups import confusion_table
from phylocause.plots.confusion import draw_confusion
from phylocause.plots.style import BLUE, FAINT, GREY, INK, RED, NewFigure, plain, tidy, titled
from phylocause.shapes.plots.forms import MOST_PANELS, draw_form, panels
from phylocause.shapes.plots.spaces import add_legend, colour_of, draw_groups

_MOST_EMBEDDED, _PIXELS = 1000, 240


def confusion_figure(record: Any, new: NewFigure) -> Figure:
    groups, shown = record.shapes.groups(record.group).dropna(), list(record.held_out.items())[:3]
    figure = titled(new, [], 2.6 * len(shown) + 1.7, 4.2)
    for place, (axes, (name, found)) in enumerate(
        zip(figure.subplots(1, len(shown), squeeze=False)[0], shown, strict=True)
    ):
        draw_confusion(axes, confusion_table(groups.codes, found.to_numpy().argmax(axis=1), list(found)))
        axes.set_title(f"{plain(name)}: {record.table['accuracy'][name]:.0%}", fontsize=9)
        if place:
            axes.set(yticklabels=[], ylabel="")
    return figure


def regions_figure(record: Any, new: NewFigure) -> Figure:
    from scipy.spatial import KDTree
    from sklearn.manifold import TSNE

    shapes, (name, found) = record.shapes, next(iter(record.held_out.items()))
    rows = shapes.order[:: len(shapes) // _MOST_EMBEDDED + 1]
    groups, scores = shapes.groups(record.group)[rows], shapes.pca().scores.to_numpy()[rows]
    embedding = TSNE(perplexity=min(30, (len(rows) - 1) / 3), max_iter=500, random_state=record.settings.seed % 2**32)
    points, known = embedding.fit_transform(scores / scores[:, 0].std()), groups.codes >= 0
    calls = found.loc[shapes.table.index[rows[known]]].to_numpy().argmax(axis=1)
    low, high = (
        points.mean(axis=0) + 1.1 * (own - points.mean(axis=0)) for own in (points.min(axis=0), points.max(axis=0))
    )
    grid = np.stack(np.meshgrid(*np.linspace(low, high, _PIXELS).T), axis=-1)
    tints = to_rgba_array([colour_of(code) for code in range(len(groups.categories))], 0.18)
    figure = titled(new, [], 6, 5.4)
    axes = figure.subplots()
    axes.imshow(
        tints[calls[KDTree(points[known]).query(grid)[1]]],
        origin="lower",
        extent=(low[0], high[0], low[1], high[1]),
        aspect="auto",
    )
    draw_groups(axes, points, groups, hulls=False)
    x, y = points[known][calls != groups.codes[known]].T
    axes.scatter(x, y, s=90, facecolor="none", edgecolor=INK, linewidths=0.8)
    axes.set(xticks=[], yticks=[], title=f"t-SNE, with the calls of {plain(name)}")
    axes.set_xlabel("Shading is the nearest specimen's held-out call, and a ring marks a wrong one.", fontsize=8)
    add_legend(figure, groups.categories)
    return figure


def selection_figure(record: Any, new: NewFigure) -> Figure:
    shapes, share = record.shapes, record.runs.mean(axis=1).to_numpy()
    figure, [own] = panels(new, ["Chosen points"], shapes.consensus.shape[1], [])
    for axes, view in own:
        draw_form(axes, shapes.consensus[:, view], shapes.wireframe, FAINT)
        axes.scatter(shapes.consensus[:, view[0]], shapes.consensus[:, view[1]], s=120 * share, color=BLUE, zorder=4)
        for place in np.flatnonzero(share >= 0.5).tolist():
            axes.annotate(
                str(place + 1), shapes.consensus[place, view], xytext=(6, 5), textcoords="offset points", fontsize=7
            )
    return figure


def _draw_densities(axes: Axes, known: pd.Series, novel: pd.Series) -> None:
    """Log odds can span hundreds, so they are drawn on a scale that is logarithmic far from zero."""
    from scipy.stats import gaussian_kde

    warp = np.arcsinh if known.name == "bayesian" else np.asarray
    both = warp(np.concatenate([known, novel]))
    grid = np.linspace(both.min() - 0.15 * np.ptp(both), both.max() + 0.15 * np.ptp(both), 200)
    for scores, colour, label in ((warp(known.to_numpy()), GREY, "known"), (warp(novel.to_numpy()), RED, "new")):
        if len(scores) > 2 and np.ptp(scores):
            axes.fill_between(grid, gaussian_kde(scores)(grid), color=colour, alpha=0.3, linewidth=0)
        axes.plot(scores[:300], np.zeros(len(scores[:300])), "|", color=colour, label=label, markersize=9)
    if known.name == "bayesian":
        ticks = [tick for tick in (-100, -10, 0, 10, 100) if grid[0] <= warp(tick) <= grid[-1]]
        axes.set_xticks(warp(ticks), list(map(str, ticks)))
    axes.set_xlabel(str(known.name).replace("_", " ").replace("bayesian", "Bayesian log odds"), fontsize=8.5)
    tidy(axes, left=False)


def novelty_figure(record: Any, new: NewFigure) -> Figure:
    figure = titled(new, [], 9.5, 2.6)
    for axes, name in zip(figure.subplots(1, len(record.known.columns)), record.known, strict=True):
        _draw_densities(axes, record.known[name], record.table[name])
    figure.axes[0].legend(frameon=False, fontsize=8)
    return figure


def trial_figure(record: Any, new: NewFigure) -> Figure:
    sizes, names = record.scores.groupby("size"), list(record.auc)
    figure = titled(new, [], 2.4 * len(names), 1.9 * len(sizes))
    for row, (size, own) in zip(figure.subplots(len(sizes), len(names), squeeze=False), sizes, strict=True):
        for axes, name in zip(row, names, strict=True):
            _draw_densities(axes, own[name][~own["novel"]], own[name][own["novel"]])
        row[0].set_ylabel(f"{size} at a time", fontsize=9)
    figure.axes[0].legend(frameon=False, fontsize=8)
    return figure


def stress_figure(record: Any, new: NewFigure) -> Figure:
    figure, pairs, cases = titled(new, [], 9.5, 4.2), record.pairs, list(record.classifiers.index)
    against, beside = figure.subplots(1, 2, width_ratios=(2, 3))
    against.scatter(pairs["variance"], pairs["hull_accuracy"], color=GREY, s=16)
    against.set(xlabel="Variance explained by the pair", ylabel="Hull accuracy", xlim=(0, 1.02), ylim=(0, 1.02))
    rows = [cases.index(case) for case in pairs.index.get_level_values("case")]
    beside.scatter(pairs["hull_accuracy"], rows, color=GREY, marker="|", s=90, label="hulls, by pair")
    for code, (name, accuracy) in enumerate(record.classifiers.items()):
        beside.scatter(
            accuracy, np.arange(len(cases)) + 0.07 * (code - 2), color=colour_of(code), s=16, label=plain(name)
        )
    beside.set_yticks(range(len(cases)), [plain(case, 30) for case in cases])
    beside.set(xlabel="Accuracy", xlim=(0, 1.02), ylim=(len(cases) - 0.4, -0.6))
    figure.legend(loc="outside lower center", ncols=6, frameon=False, fontsize=8)
    for axes in (against, beside):
        tidy(axes)
    return figure


def cases_figure(record: Any, new: NewFigure) -> Figure:
    shown, groups = list(record.scores.items())[:MOST_PANELS], record.shapes.groups(record.group)
    rows = -(-len(shown) // 3)
    figure = titled(new, [], 9.5, 2.6 * rows + 0.5)
    for place, (case, scores) in enumerate(shown):
        axes, first = figure.add_subplot(rows, 3, place + 1), record.pairs.xs(case).iloc[0]
        draw_groups(axes, scores.to_numpy()[:, :2], groups[record.shapes.table.index.get_indexer(scores.index)])
        axes.set_title(
            f"{plain(case, 30)}\n{first['variance']:.0%} of variance, hull accuracy {first['hull_accuracy']:.0%}",
            fontsize=8,
        )
    add_legend(figure, groups.categories)
    return figure
