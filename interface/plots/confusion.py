"""The confusion matrix of any classifier."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from phylocause.plots.style import INK, plain, tidy

_MOST_WITH_COUNTS = 20


def draw_confusion(axes: Axes, table: pd.DataFrame) -> None:
    """The truth is in the rows, and each is shaded by its own shares."""
    counts, names = table.to_numpy(), [plain(str(name).replace("_", " "), 20) for name in table.index]
    shares, size = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1), 8.5 if len(names) < 8 else 6
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for row, column in zip(*np.nonzero(counts * (len(names) <= _MOST_WITH_COUNTS)), strict=True):
        colour = "white" if shares[row, column] > 0.6 else INK
        axes.text(column, row, str(counts[row, column]), ha="center", va="center", fontsize=size, color=colour)
    is_crowded = len(names) * max(map(len, names)) > 24
    axes.set_xticks(range(len(names)), names, rotation=45 * is_crowded, ha="right" if is_crowded else "center")
    axes.set_yticks(range(len(names)), names)
    axes.set_xlabel("Call, when held out", fontsize=9)
    axes.set_ylabel("Truth", fontsize=9)
    tidy(axes)
