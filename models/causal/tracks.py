"""A continuous cause that acts all along the tree: the outcome's optimum tracks it (Hansen, Pienaar & Orzack 2008).

Given its tips, the cause's path is Brownian. It is written in standard normal numbers: one for each node, and one for
how the path wanders along each branch. The outcome is regressed on the path, as selection has smoothed it.
"""

import math
from dataclasses import dataclass

import numpy as np

from phylocause.graphs.layout import Branches, Layout
from phylocause.inference.gaussian.passes import MEAN
from phylocause.inference.jit import inline, kernel
from phylocause.models.contrasts import brownian
from phylocause.models.variables import Continuous

# Rows of `Track.path`. A node is at its mean, plus FOLLOW times its parent's departure, plus SPREAD times a normal.
PATH_MEAN, FOLLOW, SPREAD, WANDER = range(4)


@dataclass(frozen=True, eq=False)
class Track:
    cause: Continuous
    smoothed: Continuous  # what the outcome is regressed on
    path: np.ndarray


def brownian_path(layout: Layout, cause: Continuous) -> np.ndarray:
    """At the rate that the cause's own contrasts give."""
    branches, (traits, table) = layout.branches, brownian(layout, cause.value, noise=1e-9, root=1e6)
    time, below = np.where(np.arange(layout.n_nodes) > 0, branches.length, 1e6), traits.inside[0, :, 1]
    steps = np.diff(table[MEAN][[branches.parent, np.arange(layout.n_nodes)]], axis=0)[0]
    sd = math.sqrt((steps[time > 0] ** 2 / time[time > 0]).sum() / (cause.observed.sum() - 1))
    follow = np.where(
        np.isinf(below), 1.0, np.nan_to_num(below, posinf=1.0) / (np.nan_to_num(below, posinf=1.0) + time)
    )
    return np.array([table[MEAN], follow, sd * np.sqrt(time * follow), np.full(layout.n_nodes, sd)])


@inline
def fill_smoothed(branches: Branches, path: np.ndarray, normals: np.ndarray, alpha: float, out: np.ndarray) -> None:
    """`out[0]` gets the path's departure from its mean, and `out[1]` the smoothed path, which starts at the root's."""
    out[0, 0] = path[SPREAD, 0] * normals[0, 0]
    out[1, 0] = path[PATH_MEAN, 0] + out[0, 0]
    for node in range(1, len(branches.parent)):
        above, time = branches.parent[node], branches.length[node]
        out[0, node] = path[FOLLOW, node] * out[0, above] + path[SPREAD, node] * normals[0, node]
        lost = -math.expm1(-alpha * time)
        mean_kept = lost / (alpha * time) if alpha * time > 0.0 else 1.0
        wander = math.sqrt(max(time * mean_kept * (1.0 - 0.5 * lost - mean_kept), 0.0)) * path[WANDER, node]
        out[1, node] = (
            (1.0 - lost) * out[1, above]
            + (mean_kept - 1.0 + lost) * (path[PATH_MEAN, above] + out[0, above])
            + (1.0 - mean_kept) * (path[PATH_MEAN, node] + out[0, node])
            + wander * normals[1, node]
        )


@kernel
def smoothed_path(branches: Branches, path: np.ndarray, normals: np.ndarray, alpha: float) -> np.ndarray:
    out = np.empty(normals.shape)
    fill_smoothed(branches, path, normals, alpha, out)
    return out[1]
