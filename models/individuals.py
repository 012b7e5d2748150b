"""Individuals within species, as the samplers see them."""

import math

import numpy as np

from phylocause.inference.gaussian.messages import TWO_PI
from phylocause.inference.jit import routine

# A tip's true value is not in the likelihood, integrated out of it, or sampled.
ABSENT, MEASURED, SAMPLED = range(3)


@routine
def pool_individuals(groups: np.ndarray, within: float, tips: tuple, out: tuple) -> float:
    """Reduce each species' individuals to a weighted mean and its variance, and return the log likelihood.

    `groups` is `Continuous.groups` with each group's tip appended. The rows of `measured` are that mean, that variance,
    and a correction that the caller wants added to the mean.
    """
    (role, values, tip_nodes), (measured, noise, column) = tips, out
    total, precision, mean = 0.0, 0.0, 0.0
    for row in range(len(groups)):
        count, variance, tip = groups[row, 0], within + groups[row, 3], int(groups[row, 4])
        gap, weight = groups[row, 1] - mean, count / variance
        total += count * math.log(TWO_PI * variance) + groups[row, 2] / variance
        total += gap * gap * weight * precision / (precision + weight)
        precision += weight
        mean += gap * weight / precision
        if row + 1 == len(groups) or groups[row + 1, 4] != tip:
            measured[0, tip], measured[1, tip] = mean, 1.0 / precision
            mean += measured[2, tip]
            if role[tip] == MEASURED:
                # The tree's likelihood takes over the density of the mean.
                column[tip_nodes[tip]], noise[tip] = mean, 1.0 / precision
                total -= math.log(TWO_PI / precision)
            elif role[tip] == SAMPLED:
                total += precision * (mean - values[tip]) ** 2
            precision, mean = 0.0, 0.0
    return -0.5 * total
