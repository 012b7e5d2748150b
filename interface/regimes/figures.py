"""The figures of a regime fit."""

import itertools
import math
from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from phylocause.graphs.layout import Layout
from phylocause.models.regimes.painting import Hypothesis
from phylocause.models.regimes.results.record import SPREADS, RegimeRecord
from phylocause.models.regimes.results.shifts import likely_shifts
from phylocause.models.verdicts import LIKELY
from phylocause.plots.style import BLUE, FAINT, GREY, INK, PALETTE, NewFigure, dots, plain, tidy, titled
from phylocause.plots.tree import MOST_LABELS, clade_groups, draw_events, draw_trait, draw_tree, label_tips, tree_height
from phylocause.wording import with_error

_MOST_PAINTINGS = 3


def _colours(regimes: np.ndarray) -> np.ndarray:
    return PALETTE[regimes % len(PALETTE)]


def _draw_painting(axes: Axes, layout: Layout, hypothesis: Hypothesis) -> None:
    """Each branch takes its first regime's colour, and its later segments are drawn over it."""
    _, rows = draw_tree(axes, layout, _colours(np.array([painting[0][0] for painting in hypothesis.by_node])))
    lines, regimes = [], []
    for node, painting in enumerate(hypothesis.by_node):
        ends = (
            layout.branches.depth[node] - layout.branches.length[node] + np.cumsum([span for _, span in painting]) - 1
        ) * layout.height
        lines += [[(start, rows[node]), (end, rows[node])] for start, end in itertools.pairwise(ends)]
        regimes += [regime for regime, _ in painting[1:]]
    axes.add_collection(
        LineCollection(lines, colors=_colours(np.array(regimes, int)), linewidths=1.3 if len(rows) < 300 else 0.7)
    )
    _name_regimes(axes, hypothesis)


def _name_regimes(axes: Axes, hypothesis: Hypothesis) -> None:
    handles = [
        Line2D([], [], color=tuple(PALETTE[i]), label=plain(r, 16))
        for i, r in enumerate(hypothesis.regimes[: len(PALETTE)])
    ]
    axes.legend(
        handles=handles,
        loc="lower center",
        bbox_to_anchor=(0.5, 1.0),
        ncols=3,
        fontsize=7,
        frameon=False,
        handlelength=1,
        columnspacing=1,
        title=plain(hypothesis.name),
        title_fontsize=9,
    )


def tree_figure(record: RegimeRecord, new: NewFigure) -> Figure:
    spec, layout = record.spec, record.spec.layout
    paintings = spec.hypotheses[:_MOST_PAINTINGS]
    widths = [2.6] * len(paintings) + [3.6] * spec.has_events + [1.4]
    figure = titled(
        new, record.problems, sum(widths) + 1.5 * (len(layout.tips) <= MOST_LABELS), tree_height(layout) + 0.5
    )
    *trees, panel = figure.subplots(1, len(widths), width_ratios=widths)
    for axes, hypothesis in zip(trees, paintings, strict=False):
        _draw_painting(axes, layout, hypothesis)
    if spec.has_events:
        colours = draw_events(trees[-1], layout, record.draws.probability, list(likely_shifts(record.draws, LIKELY)))
        trees[-1].set_title("Free shifts", fontsize=9)
    else:
        colours = _colours(paintings[0].at_nodes)
    draw_trait(panel, trees[-1], spec.trait, colours[layout.branches.tip_nodes])
    label_tips(panel, layout, colours[layout.branches.tip_nodes])
    return figure


def weights_figure(record: RegimeRecord, new: NewFigure) -> Figure:
    weights, sensitivity = record.draws.weights, record.sensitivity
    figure = titled(new, record.problems, 7.5, 0.75 * len(weights) + 1.3)
    axes = figure.subplots()
    for row, (name, draws) in enumerate(weights.items()):
        density, edges = np.histogram(draws, 40, (0, 1))
        axes.stairs(row - 0.6 * density / density.max(), edges, baseline=row, fill=True, color=FAINT)
        axes.plot(np.quantile(draws, [0.025, 0.975]), [row, row], color=BLUE, linewidth=2)
        axes.plot(draws.mean(), row, "o", color=BLUE, label="Mean and 95% interval" if not row else None)
        for spread, marker in zip(SPREADS, "v^", strict=True):
            label = None if row else f"Mean, {spread} prior on optima"
            axes.plot(
                sensitivity[spread][name],
                row + 0.17,
                marker,
                color=INK,
                markersize=5,
                markerfacecolor="white",
                label=label,
            )
        if not record.problems:
            axes.text(1.03, row, f"log BF {with_error(record.log_bf[name])}", va="center", fontsize=8.5)
    axes.set_yticks(range(len(weights)), [plain(name, 20) for name in weights])
    axes.set(xlim=(0, 1), ylim=(len(weights) - 0.6, -0.75), xlabel="Weight")
    tidy(axes)
    figure.legend(loc="outside lower center", ncols=3, frameon=False, fontsize=8)
    return figure


def ternary_figure(record: RegimeRecord, new: NewFigure) -> Figure:
    figure = titled(new, record.problems, 5.0, 4.4)
    axes, corners = figure.subplots(), np.array([[0.5, math.sqrt(3) / 2], [0.0, 0.0], [1.0, 0.0]])
    shares = np.column_stack([draws.ravel() for draws in record.draws.weights.values()])
    x, y = (shares[:: max(len(shares) // 4000, 1)] @ corners).T
    for corner, (own, name) in enumerate(zip(corners, record.draws.weights, strict=True)):
        others = np.delete(corners, corner, axis=0)
        for share in (0, 0.25, 0.5, 0.75):
            axes.plot(*(share * own + (1 - share) * others).T, color=FAINT if share else GREY, linewidth=0.7, zorder=0)
        axes.text(
            own[0], own[1] + (-0.04 if corner else 0.04), f"All {plain(name, 20)}", ha="center", va="center", fontsize=9
        )
    axes.scatter(
        x,
        y,
        s=4,
        color=BLUE,
        alpha=0.25,
        linewidths=0,
        rasterized=True,
    )
    axes.plot(*(shares.mean(axis=0) @ corners), "o", color="white", markeredgecolor=INK)
    axes.set(xlim=(-0.18, 1.18), ylim=(-0.08, 0.95), aspect="equal")
    axes.set_axis_off()
    return figure


def phenogram_figure(record: RegimeRecord, new: NewFigure) -> Figure:
    spec, layout, branches = record.spec, record.spec.layout, record.spec.layout.branches
    figure = titled(new, record.problems, 7.0, 4.4)
    axes, points = figure.subplots(), np.column_stack([(branches.depth - 1) * layout.height, record.histories[0]])
    likely = list(likely_shifts(record.draws, LIKELY))
    if likely or not spec.hypotheses:
        colours = _colours(clade_groups(layout, likely))
        axes.set_title("Colours mark the clades of likely shifts" if likely else "", fontsize=9)
    else:
        colours = _colours(spec.hypotheses[0].at_nodes)
        _name_regimes(axes, spec.hypotheses[0])
    is_large = len(layout.tips) > 1000
    lines = np.stack([points[branches.parent], points], axis=1)
    axes.add_collection(
        LineCollection(list(lines), colors=colours, linewidths=0.3 if is_large else 0.9, alpha=0.8, rasterized=is_large)
    )
    x, y = points[branches.tip_nodes].T
    axes.scatter(x, y, c=colours[branches.tip_nodes], **dots(len(layout.tips)))
    axes.xaxis.set_major_formatter(lambda value, _: f"{abs(value):g}")
    axes.set(
        xlabel="Time before the youngest tip", ylabel=plain(spec.trait.name) + (", adjusted" if spec.covariates else "")
    )
    tidy(axes)
    return figure


def figures_of(record: RegimeRecord) -> dict[str, Callable[[RegimeRecord, NewFigure], Figure]]:
    count = len(record.spec.components)
    figures = {"tree": tree_figure, "phenogram": phenogram_figure}
    return (
        figures
        | ({"weights": weights_figure} if count > 1 else {})
        | ({"ternary": ternary_figure} if count == 3 else {})
    )
