"""A cause that acts all along the tree: the outcome's optimum tracks it (Hansen 1997; Hansen, Pienaar & Orzack 2008).

The cause's past, given its tips, is written in standard normal numbers: one for each node, and one for what happens
along each branch. The outcome is regressed on that past, as selection has smoothed it.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import ndtri

from phylocause.graphs.layout import Branches, Layout
from phylocause.inference.gaussian.passes import MEAN
from phylocause.inference.jit import inline, kernel
from phylocause.inference.markov.likelihood import TREE, VALUE, run
from phylocause.models.contrasts import brownian
from phylocause.models.markov.causes import Character
from phylocause.models.priors import prior_density
from phylocause.models.variables import Continuous, Variable

# A continuous cause's rows. A node is its mean, plus FOLLOW times its parent's departure, plus SPREAD times a normal.
PATH_MEAN, FOLLOW, SPREAD, WANDER = range(4)


@dataclass(frozen=True, eq=False)
class Past:
    cause: Variable
    # [row, node]. For k levels, row k i + j has the normal number that takes a child of state i beyond state j.
    table: np.ndarray

    @property
    def n_levels(self) -> int:
        return len(getattr(self.cause, "levels", ()))


@dataclass(frozen=True, eq=False)
class Track:
    past: Past
    level: int  # of a discrete cause
    smoothed: Continuous  # what the outcome is regressed on

    @property
    def cause(self) -> Variable:
        return self.past.cause


def brownian_past(layout: Layout, cause: Continuous) -> Past:
    """At the rate that the cause's own contrasts give."""
    branches, (traits, table) = layout.branches, brownian(layout, cause.value, noise=1e-9, root=1e6)
    time, below = np.where(np.arange(layout.n_nodes) > 0, branches.length, 1e6), traits.inside[0, :, 1].clip(max=1e200)
    steps = table[MEAN] - table[MEAN][branches.parent]
    sd = math.sqrt((steps[time > 0] ** 2 / time[time > 0]).sum() / (cause.observed.sum() - 1))
    follow = below / (below + time)
    return Past(cause, np.array([table[MEAN], follow, sd * np.sqrt(time * follow), np.full(layout.n_nodes, sd)]))


def markov_past(character: Character) -> Past:
    """At the rates that are most probable given the cause alone, and with at most one change on a branch."""
    space, pruning, k = character.space, character.space.pruning(), len(character.space.labels)

    def loss(u: np.ndarray) -> float:
        pruning.rates[TREE] = character.structure.matrix(np.exp(u))
        return -run(pruning, VALUE) - float(np.sum(list(map(prior_density, character.rates, u[:, None]))))

    start = np.log([rate.start for rate in character.rates])
    best = minimize(loss, start, bounds=np.column_stack([start - 8, start + 8])).x
    # Rounded, so that a saved fit finds the same past on any machine.
    rates, n_nodes = character.structure.matrix(np.exp(best.round(2))), space.layout.n_nodes
    own = space.smoothed(rates).characters
    weights = own.chance[TREE, :, :n_nodes].reshape(k, k, n_nodes) * own.inside[TREE].T
    weights[..., 0] = space.marginals(rates)[0]
    running = np.cumsum(weights, axis=1)
    shares = np.divide(running, running[:, -1:], out=np.ones_like(running), where=running[:, -1:] > 0)
    return Past(character.factors[0], ndtri(shares).reshape(k * k, n_nodes))


@inline
def fill_smoothed(
    branches: Branches, table: np.ndarray, normals: np.ndarray, levels: tuple[int, int], alpha: float, out: np.ndarray
) -> None:
    """`levels` are their number, if any, and the one to follow.

    `out[0]` gets the cause, and `out[1]` the same smoothed, which starts at the root's.
    """
    k, level = levels
    for node in range(len(branches.parent)):
        above, time = branches.parent[node], branches.length[node]
        before, lost = out[0, above] if node else 0.0, -math.expm1(-alpha * time)
        if k:
            state = 0
            while normals[0, node] > table[k * int(before) + state, node]:
                state += 1
            late = -math.expm1(-alpha * time * 0.5 * math.erfc(normals[1, node] / math.sqrt(2.0)))
            out[0, node], whole = state, 1.0 * (state == level)
            gained = (lost - late) * (before == level) + late * whole
        else:
            departure = table[FOLLOW, node] * (before - table[PATH_MEAN, above]) if node else 0.0
            whole = out[0, node] = table[PATH_MEAN, node] + departure + table[SPREAD, node] * normals[0, node]
            kept = lost / (alpha * time) if alpha * time > 0.0 else 1.0
            wander = math.sqrt(max(time * kept * (1.0 - 0.5 * lost - kept), 0.0)) * table[WANDER, node]
            gained = (kept - 1.0 + lost) * before + (1.0 - kept) * whole + wander * normals[1, node]
        out[1, node] = (1.0 - lost) * out[1, above] + gained if node else whole


@kernel
def smoothed_past(
    branches: Branches, table: np.ndarray, normals: np.ndarray, levels: tuple[int, int], alpha: float
) -> np.ndarray:
    out = np.empty(normals.shape)
    fill_smoothed(branches, table, normals, levels, alpha, out)
    return out[1][branches.tip_nodes]
