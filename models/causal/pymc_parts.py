"""Discrete and counted outcomes, and causes' histories, in a PyMC model."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from phylocause.models.causal.nodes import Node
from phylocause.models.causal.spec import Spec
from phylocause.models.causal.tracks import FOLLOW, PATH_MEAN, SPREAD, WANDER, Past, Track
from phylocause.models.families import BINOMIAL, THRESHOLD
from phylocause.models.labels import variable_name
from phylocause.models.variables import Factor

# A probit's error is half in the liability and half in the link, so that gradients meet no hard threshold.
PROBIT_SHARE = math.sqrt(0.5)


def add_outcome(spec: Spec, node: Node, liabilities: Sequence[Any], gaps: Sequence[Any]) -> Any:
    """Add its likelihood, and return its standardised values."""
    assert node.outcome
    outcome, variable, name = node.outcome, node.variable, variable_name(node.subject)
    order, counts = np.argsort(spec.layout.order), np.nan_to_num(outcome.count).astype(int)
    seen, unsure = order[variable.exact[order]], order[spec.sampled(variable)[order]]
    if isinstance(variable, Factor):
        chances = _chances(outcome.family, liabilities, gaps)
        pm.Categorical(name, p=chances[seen], observed=counts[seen])
        if not len(unsure):
            return counts * 1.0
        allowed = chances[unsure] * variable.allowed[unsure]
        pm.Potential(f"{name} within its cell", pt.log(allowed.sum(axis=1)).sum())
        drawn = pm.Categorical(f"{name} where unsure", p=allowed / allowed.sum(axis=1, keepdims=True))
        return pt.as_tensor(counts * 1.0)[unsure].set(drawn)

    def counted(label: str, tips: np.ndarray, **observed: Any) -> Any:
        if outcome.family == BINOMIAL:
            return pm.Binomial(label, outcome.size[tips].astype(int), logit_p=liabilities[0][tips], **observed)
        return pm.Poisson(label, outcome.size[tips] * pt.exp(liabilities[0][tips]), **observed)

    counted(name, seen, observed=counts[seen])
    values = pt.as_tensor(counts * 1.0)[unsure].set(counted(f"{name} where unsure", unsure)) if len(unsure) else counts
    return outcome.standardise(values / outcome.divisor)


def _chances(family: int, liabilities: Sequence[Any], gaps: Sequence[Any]) -> Any:
    """[species, level]."""
    first = liabilities[0]
    if family != THRESHOLD:
        return pt.special.softmax(pt.stack([pt.zeros_like(first), *liabilities], axis=1), axis=1)
    # Each level is measured from the nearer tail, where small chances keep their digits.
    edges = [(cut - first) / PROBIT_SHARE / math.sqrt(2) for cut in np.cumsum([0.0, *gaps])]
    inner = [
        pt.switch(low > 0, pt.erfc(low) - pt.erfc(high), pt.erfc(-high) - pt.erfc(-low))
        for low, high in itertools.pairwise(edges)
    ]
    return pt.stack([pt.erfc(-edges[0]), *inner, pt.erfc(edges[-1])], axis=1) / 2


def add_past(spec: Spec, past: Past) -> tuple[Any, Any]:
    """The cause at every node, and the normal numbers for what happens along the branches."""
    parent, table, k = spec.layout.branches.parent, past.table, past.n_levels
    normals = pm.Normal(variable_name(f"history({past.cause.name})"), shape=(2, len(parent)))
    at_nodes, along = normals[0], normals[1]
    if not k:
        follow = table[FOLLOW] * (np.arange(len(parent)) > 0)
        return table[PATH_MEAN] + _inherit(parent, follow, table[SPREAD] * at_nodes), along
    # Each node's state for every state of an ancestor, which is twice as far up the tree at each step.
    states = (at_nodes > table.reshape(k, k, -1)).sum(axis=1)
    while True:
        states = pt.take_along_axis(states, states[:, parent], axis=0)
        if not parent.any():
            return states[0], along
        parent = parent[parent]


def smoothed_history(spec: Spec, track: Track, cause: Any, along: Any, alpha: Any) -> Any:
    """As `tracks.fill_smoothed`, at the tips."""
    branches = spec.layout.branches
    pull = pt.maximum(alpha * branches.length, 1e-12)
    lost = -pt.expm1(-pull)
    if track.past.n_levels:
        cause, late = 1.0 * pt.eq(cause, track.level), -pt.expm1(-pull * pt.erfc(along / math.sqrt(2)) / 2)
        gained = (lost - late) * cause[branches.parent] + late * cause
    else:
        kept = lost / pull
        wander = pt.sqrt(pt.maximum(branches.length * kept * (1 - lost / 2 - kept), 1e-30)) * track.past.table[WANDER]
        gained = (kept - 1 + lost) * cause[branches.parent] + (1 - kept) * cause + wander * along
    return _inherit(branches.parent, (1 - lost)[0].set(0.0), gained[0].set(cause[0]))[branches.tip_nodes]


def _inherit(parent: np.ndarray, share: Any, own: Any) -> Any:
    """Solve `x = share * x[parent] + own`, by looking twice as far up the tree at each step."""
    while True:
        own, share = own + share * own[parent], share * share[parent]
        if not parent.any():
            return own
        parent = parent[parent]
