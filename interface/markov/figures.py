"""The figures of discrete traits."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from phylocause.models.markov.results.correlation import CorrelationRecord
from phylocause.models.markov.results.record import MarkovRecord
from phylocause.models.markov.spec import MarkovSpec
from phylocause.plots.states import draw_ancestors, draw_rates
from phylocause.plots.style import BLUE, FAINT, GREY, INK, RED, NewFigure, plain, tidy, titled
from phylocause.plots.tree import MOST_LABELS, label_tips, mark_event, tree_height

type Record = MarkovRecord | CorrelationRecord


def trees_figure(
    spec: MarkovSpec, probabilities: Sequence[np.ndarray], events: np.ndarray, problems: list[str], new: NewFigure
) -> Figure:
    """One tree, or for two traits mirrored trees with the species between them."""
    layout, count = spec.layout, len(spec.traits)
    names = 1.9 if len(layout.tips) <= MOST_LABELS else 0.05
    widths = [3.8, names, 3.8] if count == 2 else [7.0 / max(count, 1.3)] * count + [names]
    figure = titled(new, problems, sum(widths) + 0.3, tree_height(layout) + 0.6)
    panels = list(figure.subplots(1, len(widths), width_ratios=widths))
    middle = panels.pop(1 if count == 2 else -1)
    for axes, trait, own in zip(panels, spec.traits, probabilities, strict=True):
        draw_ancestors(axes, layout, trait, own)
        mark_event(axes, layout, events)
    if count == 2:
        panels[1].invert_xaxis()
    middle.set(ylim=panels[0].get_ylim())
    middle.set_axis_off()
    label_tips(middle, layout, np.full(len(layout.tips), INK), 0.5 if count == 2 else 0.0)
    return figure


def rates_figure(
    spec: MarkovSpec, rates: np.ndarray, informed: np.ndarray, problems: list[str], new: NewFigure
) -> Figure:
    """Rates are in the tree's units."""
    space = spec.space
    figure = titled(new, problems, 5.6, 2.2 if len(space.labels) == 2 else 4.7)
    axes = figure.subplots()
    matrix = np.where(spec.structure.index >= 0, rates[spec.structure.index], 0.0)
    traits, is_informed = space.traits, spec.structure.matrix(informed)
    # Codes such as 0 and 1 do not show which trait they belong to.
    names = [
        [f"{plain(t.name, 12)} = " * (level.isdecimal() and len(traits) > 1) + plain(level, 16) for level in t.levels]
        for t in traits
    ]
    states = list(map("\n".join, itertools.product(*names)))
    draw_rates(axes, states, matrix, is_informed, len(traits[0].levels) * (len(traits) == 2))
    axes.set_title(" & ".join(plain(trait.name, 26) for trait in space.traits), fontsize=10)
    return figure


def tree_figure(record: Record, new: NewFigure) -> Figure:
    probabilities = [record.past.probabilities(trait) for trait in range(len(record.spec.traits))]
    return trees_figure(record.spec, probabilities, record.event_probabilities, record.problems, new)


def posterior_rates_figure(record: Record, new: NewFigure) -> Figure:
    table = record.rate_table
    return rates_figure(record.spec, table["median"].to_numpy(), table["informed"].to_numpy(), record.problems, new)


def weights_figure(record: CorrelationRecord, new: NewFigure) -> Figure:
    figure = titled(new, record.problems, 7.0, 2.6)
    axes, (plain_weight, with_event) = figure.subplots(), record.table["weight"].to_numpy()[:8].reshape(4, 2).T
    axes.barh(range(4), plain_weight, color=BLUE, label="With no event", height=0.6)
    axes.barh(range(4), with_event, left=plain_weight, color=RED, label="With one event", height=0.6)
    priors = record.table["prior"].to_numpy()[:8].reshape(4, 2).sum(axis=1)
    axes.plot(priors, range(4), "|", color=INK, markersize=22, label="Prior")
    axes.set_yticks(range(4), [plain(name, 44) for name in record.specs])
    axes.set(xlim=(0, 1), ylim=(3.5, -0.5), xlabel="Posterior probability")
    tidy(axes)
    figure.legend(loc="outside lower center", ncols=3, frameon=False, fontsize=8, markerscale=0.5)
    return figure


def darwin_figure(table: pd.DataFrame, new: NewFigure) -> Figure:
    figure = titled(new, [], 5.2, 4.4)
    axes = figure.subplots()
    axes.axline((table["predicted"].min(),) * 2, slope=1, color=FAINT, zorder=0, label="Equality")
    axes.axhline(1.92, color=GREY, linestyle=":", label="p = 0.05, on one degree of freedom")
    axes.scatter(table["predicted"], table["log_ratio"], color=BLUE, s=16, alpha=0.7, linewidths=0)
    axes.set(xlabel="Predicted: ln(length of the tree) - ln(length of the stem)", ylabel="Fitted log likelihood ratio")
    axes.legend(frameon=False, fontsize=8, loc="upper left")
    tidy(axes)
    return figure


FIT_FIGURES: dict[str, Callable[..., Figure]] = {"tree": tree_figure, "rates": posterior_rates_figure}
TEST_FIGURES = FIT_FIGURES | {"weights": weights_figure}
