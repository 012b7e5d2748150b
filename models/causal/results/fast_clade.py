"""Whether a slope's interval is too narrow because one clade evolves faster than the rest.

The model has one rate for each trait. If a clade is faster in both the cause and the outcome's residual, it supplies
most of the slope and most of its error, and a one-rate interval understates that error.
"""

from dataclasses import dataclass

import numpy as np

from phylocause.inference.gaussian.gram import gram_of
from phylocause.inference.gaussian.passes import D_SHIFT, D_STATE, D_VARIANCE, smooth
from phylocause.models.causal.draws import Draws
from phylocause.models.causal.results.estimands import Estimand

_STATES = 40
_LEAST_DEGREES = 3.0


@dataclass(frozen=True)
class FastClade:
    node: int  # its rate differs from that of the rest of the tree, in either direction
    widening: float  # of the slope's SD


def find_fast_clade(estimand: Estimand, draws: Draws) -> FastClade | None:
    """The best-supported clade with a residual rate of its own, if some such clade is more likely than none."""
    layout = draws.spec.layout
    leverage, squares, degrees, at_events = _by_branch(estimand, draws)
    nodes = np.arange(layout.n_nodes)

    def within(values: np.ndarray) -> np.ndarray:
        sums = np.append(0.0, np.cumsum(values))
        return sums[nodes + 2 * layout.size - 1] - sums[nodes + 1]

    inside = np.array([within(values) for values in (leverage, squares, degrees)])
    sides = np.array([inside, np.sum([leverage, squares, degrees], axis=1)[:, None] - inside])
    clades = np.flatnonzero((sides[:, 2].min(axis=0) >= _LEAST_DEGREES) & ~layout.is_filler)
    if not len(clades):
        return None
    weight, square, degree = sides[:, :, clades].transpose(1, 0, 2)
    rate = np.maximum(square / degree / (squares.sum() / degrees.sum()), 1e-12)
    # Laplace's approximation, with a standard deviation of 2 on the log of the ratio of the rates.
    log_bf = -0.5 * (degree * np.log(rate)).sum(axis=0) - 0.5 * np.log1p(4 / (2 / degree).sum(axis=0))
    best = int(log_bf.argmax())
    if np.logaddexp.reduce(log_bf) < np.log(len(clades)):
        return None
    variance = (weight[:, best] @ rate[:, best] + at_events.sum()) / (leverage.sum() + at_events.sum())
    return FastClade(int(clades[best]), float(np.sqrt(variance)))


def _by_branch(estimand: Estimand, draws: Draws) -> np.ndarray:
    """Posterior means, by branch, of: its part of the slope's variance, its standardised squared change in the
    residual, what the model expects of that square, and its event's part of the slope's variance."""
    branches, node = draws.spec.layout.branches, draws.spec.node(estimand.node.name)
    total, count = np.zeros((4, len(branches.parent))), 0
    for state in draws.states(_STATES):
        traits = state.conditioned(node)
        residual = smooth(branches, traits, 0)[1]
        design = state.design(node)
        traits.value[0] = estimand.direction(gram_of(branches, traits, design)) @ design[:-1]
        cause, variance = smooth(branches, traits, 0)[1], traits.variance[0]
        total[0] += variance * cause[D_STATE] ** 2
        total[1] += variance * residual[D_STATE] ** 2
        total[2] += variance * (residual[D_STATE] ** 2 - 2 * residual[D_VARIANCE])
        total[3] += traits.jump[0] * traits.events * cause[D_SHIFT] ** 2
        count += 1
    return total / count
