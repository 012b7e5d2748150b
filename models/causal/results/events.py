"""Where on the tree something singular happened, and by how much each trait jumped."""

import numpy as np
import pandas as pd

from phylocause.inference.gaussian.passes import D_JUMP, D_SHIFT, smooth
from phylocause.models.causal.draws import Draws
from phylocause.models.summaries import branch_table

_STATES = 400


def event_probabilities(draws: Draws) -> np.ndarray:
    """By node; that of either branch at the root stands under the one that names both."""
    layout = draws.spec.layout
    pairs = np.unique(draws.events[:, 0] * layout.n_nodes + layout.row[draws.events[:, 1]])
    return np.bincount(pairs % layout.n_nodes, minlength=layout.n_nodes) / draws.log_likelihood.size


def event_table(draws: Draws) -> pd.DataFrame:
    return branch_table(draws.spec.layout, event_probabilities(draws), **_expected_jumps(draws))


def _expected_jumps(draws: Draws) -> dict[str, np.ndarray]:
    """Each trait's mean jump on each branch, given an event there. At the root it is one side less the other."""
    layout, nodes = draws.spec.layout, [node for node in draws.spec.nodes if node.jumps]
    is_own_row = layout.row == np.arange(layout.n_nodes)
    totals, weights = np.zeros((len(nodes), layout.n_nodes)), np.zeros(layout.n_nodes)
    for state in draws.states(_STATES):
        is_on = np.zeros(layout.n_nodes, bool)
        is_on[state.events] = True
        row_is_on = np.bincount(layout.row, is_on, layout.n_nodes) > 0
        # A branch that has no event in any of these draws shows the jump that it would have had.
        weight = np.where(is_on, 1.0, 1e-9 * (is_own_row & ~row_is_on))
        weights += np.where(row_is_on, 1.0, 1e-9)
        for total, node in zip(totals, nodes, strict=True):
            traits = state.conditioned(node)
            _, table = smooth(layout.branches, traits, 0)
            information = np.where(is_on, 0.0, table[D_SHIFT] ** 2 - 2 * table[D_JUMP])
            jump = traits.jump[0] * table[D_SHIFT] / (1 + traits.jump[0] * information)
            total += np.bincount(layout.row, weight * np.where(is_own_row, jump, -jump), layout.n_nodes)
    return {f"jump[{node.name}]": node.trait.scale * total / weights for total, node in zip(totals, nodes, strict=True)}
