"""Zelditch's four checks that shape follows a straight line (figures 10.2 and 10.3).

Noise alone bends some of these plots: the distance from the smallest specimen starts at zero and jumps. So each
statistic is judged against straight lines with the data's own residuals, shuffled.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from phylocause.data.shapes.alignment import Shapes, as_shapes
from phylocause.graphs.errors import InputError
from phylocause.models.shapes.classical.least_squares import batches, p_value, shuffles
from phylocause.models.shapes.classical.regression import Problem, Resampling, holm
from phylocause.models.shapes.formulas import continuous_values

CHECKS = (
    "each partial warp against size",
    "distance from the smallest specimen",
    "principal components against size",
    "uniform components against each other",
)
_FEWEST, _LEADING, _SHOWN = 8, 12, 3


@dataclass(frozen=True, eq=False)
class LinearityRecord:
    shapes: Shapes
    x: str
    table: pd.DataFrame
    points: pd.DataFrame  # x, the most curved warp, the distance, three components and two uniform scores
    resampling: Resampling


def _bend(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The share of each column's variance about a line in x that a parabola explains. Rows are the second last axis."""
    line = x - x.mean(axis=-2, keepdims=True)
    line = line / np.linalg.norm(line, axis=-2, keepdims=True)

    def off_line(values: np.ndarray) -> np.ndarray:
        values = values - values.mean(axis=-2, keepdims=True)
        return values - line * (line * values).sum(axis=-2, keepdims=True)

    curve, left = off_line(line**2), off_line(y)
    return (curve * left).sum(axis=-2) ** 2 / np.maximum((curve**2).sum(axis=-2) * (left**2).sum(axis=-2), 1e-300)


def check_linearity(given: Any, x: str, resampling: Resampling) -> LinearityRecord:
    shapes = as_shapes(given)
    problem = Problem.of(shapes, [(x,)], {x: continuous_values(shapes, x)})
    shapes, order = problem.shapes, problem.shapes.order
    size = problem.variables[x][order, None]
    if len(shapes) < _FEWEST or len(np.unique(size)) < 3:
        raise InputError(f"To see a curve takes at least {_FEWEST} specimens, with three different values of '{x}'.")
    warps = shapes.warps().scores
    names, scores, smallest = list(warps), warps.to_numpy()[order], int(size.argmin())
    uniform = names.index("U1")
    leading = np.linalg.lstsq(scores - scores.mean(axis=0), problem.fit.response[:, :_LEADING], rcond=1e-9)[0]
    residuals = scores - problem.fit.basis @ (problem.fit.basis.T @ scores)

    def distances(own: np.ndarray) -> np.ndarray:
        return np.linalg.norm(own - own[..., [smallest], :], axis=-1, keepdims=True)

    def statistics(own: np.ndarray) -> np.ndarray:
        reduced = (own - own.mean(axis=1, keepdims=True)) @ leading
        components = reduced @ np.linalg.eigh(reduced.swapaxes(1, 2) @ reduced)[1][..., -_SHOWN:]
        others = np.arange(len(size)) != smallest
        bends = [
            _bend(size, own),
            _bend(size[others], distances(own)[:, others]),
            _bend(size, components),
            _bend(own[..., [uniform]], own[..., [uniform + 1]]),
        ]
        return np.column_stack([bend.max(axis=1) for bend in bends])

    [rng], [observed] = resampling.settings.generators(0, 1), statistics(scores[None])
    null = [
        statistics(scores - residuals + residuals[shuffles(len(size), count, rng)])
        for count in batches(resampling.permutations, 8 * scores.size)
    ]
    p = p_value(observed, null)
    table = pd.DataFrame({"curvature": observed, "p": p, "p_holm": holm(p)}, pd.Index(CHECKS, name="check"))
    table["verdict"] = np.where(np.isnan(p), "untested", np.where(table["p_holm"] <= 0.05, "curved", "no curve found"))
    worst = int(_bend(size, scores).argmax())
    points = {x: size[:, 0], f"warp {names[worst]}": scores[:, worst], "distance": distances(scores)[:, 0]}
    points |= {f"PC{number + 1}": own for number, own in enumerate(problem.fit.response.T[:_SHOWN])}
    points |= {name: scores[:, names.index(name)] for name in ("U1", "U2")}
    frame = pd.DataFrame(points, shapes.table.index[order]).loc[shapes.names]
    return LinearityRecord(shapes, x, table, frame, resampling)
