"""Discrete traits: their ancestors as pies on a tree, and their rates as arrows between states."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.lines import Line2D
from matplotlib.markers import MarkerStyle
from matplotlib.path import Path

from phylocause.graphs.layout import Layout
from phylocause.models.variables import Factor
from phylocause.plots.style import GREY, GROUPS, INK, dots, plain
from phylocause.plots.tree import MOST_LABELS, draw_tree, node_rows
from phylocause.wording import number

_STATE_COLOURS = np.array([to_rgba(colour) for colour in ("#9db4c8", *GROUPS)])
_MOST_PIES = 150
_MOST_ARROWS = 40


def state_colours(count: int) -> np.ndarray:
    if count <= len(_STATE_COLOURS):
        return _STATE_COLOURS[:count]
    from matplotlib import colormaps

    return colormaps["turbo"](np.linspace(0.05, 0.95, count))


def draw_ancestors(axes: Axes, layout: Layout, trait: Factor, probabilities: np.ndarray) -> None:
    """Branches take their likeliest state's colour. A tip is a square, which is hollow where its state is unsure."""
    colours, branches = state_colours(len(trait.levels)), layout.branches
    own = colours[probabilities.argmax(axis=1)]
    draw_tree(axes, layout, own)
    x, y = (branches.depth - 1) * layout.height, node_rows(layout)
    tips = branches.tip_nodes
    style: dict[str, Any] = dots(len(tips)) | {"alpha": 1, "marker": "s", "clip_on": False, "zorder": 3}
    axes.scatter(x[tips[trait.exact]], y[tips[trait.exact]], c=own[tips[trait.exact]], **style)
    unsure, style["linewidths"] = tips[~trait.exact], 0.7
    axes.scatter(x[unsure], y[unsure], facecolor="white", edgecolor=own[unsure], **style)

    # On a large tree, only the largest clades have room.
    splits = np.flatnonzero((branches.second > 0) & ~layout.is_filler)
    splits = splits[np.argsort(-layout.size[splits], kind="stable")][: _MOST_PIES if len(tips) <= MOST_LABELS else 40]
    is_sure = probabilities[splits].max(axis=1) > 0.99
    axes.scatter(x[splits[is_sure]], y[splits[is_sure]], c=own[splits[is_sure]], s=16, linewidths=0, zorder=3)
    for node in splits[~is_sure]:
        edges = 90 + 360 * np.append(0, np.cumsum(probabilities[node]))
        for colour, start, end in zip(colours, edges, edges[1:], strict=False):
            if end - start > 3:
                axes.plot(
                    x[node], y[node], marker=MarkerStyle(Path.wedge(start, end)), ms=8, color=colour, mew=0, zorder=4
                )
    axes.scatter(
        x[splits[~is_sure]], y[splits[~is_sure]], s=64, facecolor="none", edgecolor=INK, linewidths=0.4, zorder=4
    )
    handles = [
        Line2D([], [], color=c, marker="s", ls="", label=plain(s, 16))
        for c, s in zip(colours, trait.levels, strict=True)
    ]
    place: dict[str, Any] = {"loc": "lower center", "bbox_to_anchor": (0.5, 1.0), "columnspacing": 0.8}
    axes.legend(handles=handles, ncols=4, fontsize=8, frameon=False, handletextpad=0, title=plain(trait.name), **place)


def draw_rates(axes: Axes, states: Sequence[str], rates: np.ndarray, is_informed: np.ndarray, rows: int = 0) -> None:
    """An arrow for each rate above zero, wider for a faster one, and dashed and bare where the data do not inform it.

    An infinite rate is the widest. States stand on a circle, or in a grid of so many `rows`.
    """
    k = len(states)
    angles = math.pi - 2 * math.pi * np.arange(k) / k
    places = np.column_stack([np.cos(angles), np.sin(angles)])
    if rows:
        places = np.reshape(np.meshgrid(np.linspace(-1, 1, k // rows), np.linspace(0.8, -0.8, rows)), (2, k)).T
    box = {"boxstyle": "round,pad=0.45", "facecolor": "#f3f5f8", "edgecolor": INK, "linewidth": 0.8}
    texts = [
        axes.text(
            place[0],
            place[1],
            state,
            ha="center",
            va="center",
            size=9 if k <= 4 else 7,
            bbox=box,
        )
        for place, state in zip(places, states, strict=True)
    ]
    moves = sorted(zip(*np.nonzero(rates), strict=True), key=lambda move: (~is_informed[move], -rates[move]))[
        :_MOST_ARROWS
    ]
    fastest = max((rates[move] for move in moves if is_informed[move] and rates[move] < np.inf), default=1.0)
    for a, b in moves:
        is_known, step = is_informed[a, b], places[b] - places[a]
        # An arrow that passes another state of the grid bends around it.
        bend = 0.36 if rows and abs(a - b) not in (1, k // rows) else 0.16
        style = {
            "arrowstyle": "-|>",
            "color": INK if is_known else GREY,
            "linewidth": 0.5 + 3 * math.sqrt(min(rates[a, b] / fastest, 1.5)) if is_known else 0.7,
            "linestyle": "-" if is_known else "--",
            "connectionstyle": f"arc3,rad={bend}",
            "patchA": texts[a].get_bbox_patch(),
            "patchB": texts[b].get_bbox_patch(),
            "shrinkB": 4,
        }
        axes.annotate("", tuple(places[b]), tuple(places[a]), arrowprops=style)
        if is_known and np.count_nonzero(rates[is_informed]) <= 12:
            outwards = np.array([step[1], -step[0]])
            x, y = places[a] + step / 2 + outwards * (bend / 2 + 0.06 / math.hypot(*step))
            side = "center" if abs(step[1]) < 0.1 else "left" if step[1] > 0 else "right"
            blank = {"facecolor": "white", "edgecolor": "none", "pad": 0}
            label = number(rates[a, b]) if rates[a, b] < np.inf else "unbounded"
            axes.text(x, y, label, ha=side, va="center", size=8, bbox=blank, zorder=4)
    notes = ["Dashed: the data say little about this rate."] * (not all(is_informed[move] for move in moves))
    if (total := np.count_nonzero(rates)) > len(moves):
        notes.append(f"Only {len(moves)} of {total} rates are drawn.")
    axes.text(0.5, 0, " ".join(notes), transform=axes.transAxes, ha="center", va="top", size=8, color=GREY)
    reach = 0.5 if k == 2 else 1.3
    axes.set(xlim=(-1.55, 1.55), ylim=(-reach, reach), aspect="equal")
    axes.set_axis_off()
