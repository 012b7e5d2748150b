"""Standardised contrasts under Brownian motion (Felsenstein 1985)."""

import numpy as np

from phylocause.graphs.layout import Layout
from phylocause.inference.gaussian.passes import Traits, new_traits, smooth
from phylocause.models.processes import BROWNIAN, set_process


def brownian(layout: Layout, values: np.ndarray, *, noise: float = 0.0, root: float = 0.0) -> tuple[Traits, np.ndarray]:
    """Both passes under Brownian motion of rate 1 on a tree of height 1. NaN is missing."""
    traits = new_traits(layout.branches)
    set_process(layout.branches, traits, 0, BROWNIAN, 1.0, 0.0, 0.0)
    traits.value[0], traits.noise[0], traits.root[0] = (
        np.nan_to_num(values),
        np.where(np.isnan(values), np.inf, noise),
        root,
    )
    return traits, smooth(layout.branches, traits, 0)[1]


def contrast_scale(layout: Layout, values: np.ndarray) -> float:
    """The median of the non-zero absolute standardised contrasts: a measure of change that one jump cannot inflate.

    At a polytomy of m lineages, each is contrasted with the rest at weight (m - 1) / m, so their order is immaterial.
    """
    # The trace of noise keeps tips at distance zero from dividing by zero.
    traits, _ = brownian(layout, values, noise=1e-9)
    lineages = np.flatnonzero(~layout.is_filler & np.isfinite(traits.top[0, :, 1]))[1:]
    splits = layout.host[layout.branches.parent[lineages]]
    count = np.bincount(splits)[splits]
    lineages, splits, count = lineages[count > 1], splits[count > 1], count[count > 1]
    own, pooled = traits.top[0, lineages], traits.inside[0, splits]
    spread = own[:, 1] - pooled[:, 1]
    sizes = np.abs(own[:, 0] - pooled[:, 0]) / np.sqrt(np.where(spread > 0, spread, np.inf))
    nonzero = sizes > 1e-6 * np.nanstd(values)
    if not nonzero.any():
        return 1.0
    order = np.argsort(sizes[nonzero])
    sizes, weights = sizes[nonzero][order], np.cumsum((1 - 1 / count[nonzero])[order])
    middle = np.searchsorted(weights, weights[-1] / 2 + np.array([-1e-7, 1e-7]))
    return float(sizes[middle].mean())
