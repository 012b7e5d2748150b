"""The least number of changes that a discrete trait needs (Sankoff 1975). A polytomy stays one node."""

import numpy as np

from phylocause.graphs.layout import Branches
from phylocause.inference.jit import kernel


def parsimony(branches: Branches, allowed: np.ndarray) -> tuple[int, np.ndarray]:
    """The least number of changes, and one history that needs no more, as a state for each node.

    `allowed` has a row for each tip and a column for each state. A tie goes to the parent's state, then the first.
    """
    cost = np.zeros((len(branches.parent), allowed.shape[1]))
    cost[branches.tip_nodes] = np.where(allowed, 0.0, np.inf)
    price = np.where((branches.second > 0) & (branches.length == 0), np.inf, 1.0)
    states = np.zeros(len(branches.parent), np.int64)
    _sankoff(branches, price, cost, states)
    return int(cost[0].min()), states


@kernel
def _sankoff(branches: Branches, price: np.ndarray, cost: np.ndarray, states: np.ndarray) -> None:
    n_nodes, n_states = cost.shape
    for node in range(n_nodes - 1, -1, -1):
        for state in range(n_states):
            if cost[node, state] < cost[node, states[node]]:
                states[node] = state
        if node:
            changed = cost[node, states[node]] + price[node]
            for state in range(n_states):
                cost[branches.parent[node], state] += min(cost[node, state], changed)
    for node in range(1, n_nodes):
        inherited = states[branches.parent[node]]
        if cost[node, inherited] <= cost[node, states[node]] + price[node]:
            states[node] = inherited
