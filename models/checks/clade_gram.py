"""Generalised least squares without each clade in turn, all in linear time.

The data's density is that of the other tips, times that of the clade given them. The latter is made of the contrasts
within the clade, and the overlap of its message with the belief from outside, as in `inference/gaussian/messages.py`.
"""

import numpy as np

from phylocause.graphs.layout import Layout
from phylocause.inference.gaussian.passes import Traits, smooth


def grams_without(layout: Layout, traits: Traits, design: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The design's Gram matrix under a process with jumps, and by node the same without the tips below it."""
    branches, nodes = layout.branches, np.arange(layout.n_nodes)
    inside, top, outside = _passes(layout, traits, design)

    splits = branches.splits
    first, second = top[:, splits + 1], top[:, branches.second[splits]]
    at_splits = np.zeros((layout.n_nodes, len(design), len(design)))
    weight = 1 / (second[2] ** 2 * first[1] + first[2] ** 2 * second[1])
    at_splits[splits] = _square(second[2] * first[0] - first[2] * second[0], weight)

    mean, spread, g, precision, shift = inside
    jump = (traits.jump[0] * traits.events + traits.lasting[0])[:, None]
    on_branches = _square(shift, -jump / (1 + jump * precision))
    sums = np.cumsum(at_splits + on_branches, axis=0)
    within = at_splits + sums[nodes + 2 * layout.size - 2] - sums

    x, xx, optimum, xo, oo = outside
    with_x, with_o = g * xx + (1 - g) * xo, g * xo + (1 - g) * oo
    weight, error = 1 / (g * with_x + (1 - g) * with_o + spread), mean - g * x - (1 - g) * optimum
    optimum, oo = optimum + with_o * weight * error, oo - with_o**2 * weight
    cross = shift[:, :, None] * optimum[:, None]
    overlap = _square(error, weight) + _square(optimum, precision) - cross - cross.mT
    overlap -= _square(shift - precision * optimum, oo / (1 + precision * oo))
    given_others = within + overlap
    return given_others[0], given_others[0] - given_others


def _passes(layout: Layout, traits: Traits, design: np.ndarray) -> np.ndarray:
    """[(inside, top, outside), part, node, column], with an unpaired trait written as a pair."""
    tables = np.empty((3, 5, layout.n_nodes, len(design)))
    for number, column in enumerate(design):
        smooth(layout.branches, traits._replace(value=column[None].copy()), 0)
        tables[..., number] = traits.inside[0].T, traits.top[0].T, traits.outside[0].T
    if not traits.paired[0]:
        tables[:, 2:], tables[:2, 2] = 0.0, 1.0
    return tables


def _square(values: np.ndarray, weight: np.ndarray) -> np.ndarray:
    return (weight * values)[:, :, None] * values[:, None]
