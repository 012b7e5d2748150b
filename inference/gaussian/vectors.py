"""The two passes for a long vector whose parts share one tree process, with no prior on the root.

All parts have the same variances, so a message is a row of means and one spread. `steps` is each branch's variance.
"""

import math

import numpy as np

from phylocause.graphs.layout import Branches
from phylocause.inference.gaussian.messages import TWO_PI, pool
from phylocause.inference.jit import kernel

# A spread's row: of the message at a node, and of the belief at the start of its branch given all other tips.
INSIDE, OUTSIDE = range(2)


@kernel
def gather(
    branches: Branches, steps: np.ndarray, means: np.ndarray, spreads: np.ndarray, contrasts: np.ndarray
) -> float:
    """From the tips' rows of `means`, fill in the others and the standardised contrasts. Gives log |K|."""
    log_determinant = 0.0
    for index in range(len(branches.splits)):
        node = branches.splits[index]
        first, second = node + 1, branches.second[node]
        share, spreads[INSIDE, node], weight, norm = pool(
            spreads[INSIDE, first] + steps[first], spreads[INSIDE, second] + steps[second]
        )
        scale = math.sqrt(weight)
        for column in range(means.shape[1]):
            difference = means[first, column] - means[second, column]
            means[node, column] = means[second, column] + share * difference
            contrasts[index, column] = scale * difference
        log_determinant += math.log(norm / TWO_PI)
    return log_determinant


@kernel
def scatter(branches: Branches, steps: np.ndarray, means: np.ndarray, spreads: np.ndarray, others: np.ndarray) -> None:
    """After `gather`, fill in what the tips that are not below each branch say of its start."""
    spreads[OUTSIDE, 0] = math.inf
    for node in range(1, len(steps)):
        above, beside = branches.parent[node], branches.sibling[node]
        share, spreads[OUTSIDE, node], _, _ = pool(
            spreads[OUTSIDE, above] + steps[above], spreads[INSIDE, beside] + steps[beside]
        )
        for column in range(means.shape[1]):
            others[node, column] = means[beside, column] + share * (others[above, column] - means[beside, column])


def at_nodes(branches: Branches, values: np.ndarray) -> np.ndarray:
    means = np.zeros((len(branches.parent), values.shape[1]))
    means[branches.tip_nodes] = values
    return means


def contrasts_of(branches: Branches, steps: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The standardised contrasts of [tip, column], and the estimate of the root."""
    means, contrasts = at_nodes(branches, values), np.empty((len(values) - 1, values.shape[1]))
    gather(branches, steps, means, np.zeros((2, len(steps))), contrasts)
    return contrasts, means[0]


def changes_of(branches: Branches, steps: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By branch: the difference between what the tips below it and the other tips say, and its variance."""
    means, spreads = at_nodes(branches, values), np.zeros((2, len(steps)))
    others = np.zeros_like(means)
    gather(branches, steps, means, spreads, np.empty((len(values) - 1, values.shape[1])))
    scatter(branches, steps, means, spreads, others)
    return means - others, spreads.sum(axis=0) + steps
