"""Colours, and text that stays text."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure

from phylocause.graphs.errors import InputError, listing, suggestion

# Makes a figure from matplotlib's keywords: `pyplot.figure` for users, `Figure` for reports.
type NewFigure = Callable[..., Figure]

INK, GREY, FAINT, BLUE, RED = "#22272e", "#6b7280", "#c9ced6", "#0b5cad", "#c2410c"
# Okabe and Ito's colours, which most colour-blind readers can tell apart.
GROUPS = ("#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#7A4FBF", "#8C6D31", "#0072B2")
PALETTE = np.array([to_rgba(colour) for colour in (GREY, *GROUPS)])


def choose_plot[T](figures: Mapping[str, T], kind: str) -> T:
    if not isinstance(kind, str) or kind not in figures:
        nearest = suggestion(str(kind), figures)
        raise InputError(f"There is no plot '{kind}'.{nearest} Choose from {listing(figures, 12)}.")
    return figures[kind]


def titled(new: NewFigure, problems: list[str], width: float, height: float) -> Figure:
    """A figure, which says so if its fit has not converged."""
    figure = new(figsize=(width, height), layout="constrained")
    if problems:
        figure.suptitle("Not converged: do not use these numbers", color=RED, weight="bold")
    return figure


def plain(text: object, longest: int = 40) -> str:
    """Matplotlib would read text between dollar signs as mathematics."""
    whole = " ".join(str(text).split())
    return (whole if len(whole) <= longest else whole[: longest - 1] + "\N{HORIZONTAL ELLIPSIS}").replace("$", r"\$")


def tidy(axes: Axes, *, left: bool = True) -> None:
    axes.spines[["top", "right", *([] if left else ["left"])]].set_visible(False)
    axes.spines[:].set_color(GREY)
    axes.tick_params(labelsize=8, color=GREY, left=left, labelleft=left)


def dots(count: int) -> dict[str, Any]:
    """Marker settings that suit the number of species."""
    size = 22 if count <= 60 else 12 if count <= 300 else 4 if count <= 2000 else 1.5
    return {"s": size, "linewidths": 0, "alpha": 0.9 if count <= 300 else 0.6, "rasterized": count > 1000}
