"""Generalised least squares in one pass: the matrix Z' V^-1 Z for the columns Z = (1, predictors, response)."""

import math

import numpy as np

from phylocause.graphs.layout import Branches
from phylocause.inference.gaussian.messages import TWO_PI, accumulate, pool
from phylocause.inference.gaussian.passes import Traits, finish, gather
from phylocause.inference.jit import as_flag, inline, kernel, routine


def new_columns(branches: Branches, design: np.ndarray) -> np.ndarray:
    """Spread columns over the nodes. The pass overwrites the internal ones."""
    columns = np.zeros((len(design), len(branches.parent)))
    columns[:, branches.tip_nodes] = design
    return columns


def new_scratch(branches: Branches, n_columns: int) -> np.ndarray:
    return np.empty((n_columns + 3, 2 * len(branches.parent)))


@routine
def fill_gram(
    branches: Branches, traits: Traits, k: int, columns: np.ndarray, scratch: np.ndarray, gram: np.ndarray
) -> float:
    """Fill `gram` under trait k's covariance V, and return log |2 pi V|.

    For an unpaired trait, column 0 must be the intercept, and it stands for the root. The trait's messages are lost.
    """
    if traits.paired[k]:
        log_norm, count = _paired_contrasts(branches, traits, k, columns, scratch)
    else:
        log_norm, count = _contrasts(branches, traits, k, columns, scratch)
    weight = scratch[0]
    for a in range(len(columns)):
        for b in range(a + 1):
            first, second = scratch[3 + a], scratch[3 + b]
            total = weight[count] * first[count] * second[count]
            # Without selection an intercept has no contrasts, and is seen only at the root.
            if b or traits.paired[k]:
                for index in range(count):
                    total += weight[index] * first[index] * second[index]
            gram[a, b] = gram[b, a] = total
    return log_norm


@inline
def _contrasts(
    branches: Branches, traits: Traits, k: int, columns: np.ndarray, scratch: np.ndarray
) -> tuple[float, int]:
    """The common case. The variances are worked out once, and each column then costs two operations for each split."""
    weight, share, spread = scratch[0], scratch[1], scratch[2]
    variance, noise, jump, count = traits.variance[k], traits.noise[k], traits.jump[k], len(branches.splits)
    for node in range(len(variance)):
        spread[node] = variance[node] + jump * traits.events[node]
    for tip in range(len(noise)):
        spread[branches.tip_nodes[tip]] += noise[tip]
    log_norm, product = 0.0, 1.0
    for index in range(count):
        node = branches.splits[index]
        share[index], pooled, weight[index], norm = pool(spread[node + 1], spread[branches.second[node]])
        spread[node] += pooled
        log_norm, product = accumulate(log_norm, product, norm)
    for a in range(1, len(columns)):
        mean, contrast = columns[a], scratch[3 + a]
        for index in range(count):
            node = branches.splits[index]
            second = mean[branches.second[node]]
            contrast[index] = difference = mean[node + 1] - second
            mean[node] = second + share[index] * difference
        contrast[count] = mean[0]
    weight[count], scratch[3, count] = 1.0 / spread[0], 1.0
    return log_norm + math.log(product * TWO_PI * spread[0]), count


@routine
def _paired_contrasts(
    branches: Branches, traits: Traits, k: int, columns: np.ndarray, scratch: np.ndarray
) -> tuple[float, int]:
    paired, weight = as_flag(True), scratch[0]
    log_norm, product, count = 0.0, 1.0, 0
    for a in range(len(columns)):
        contrast, log_norm, product, count = scratch[3 + a], 0.0, 1.0, 0
        for tip in range(len(branches.tip_nodes)):
            node = branches.tip_nodes[tip]
            step = finish(traits, k, node, (columns[a, node], traits.noise[k, tip], 1.0, 0.0, 0.0), paired)
            log_norm, product = accumulate(log_norm, product, step[2])
        for index in range(len(branches.splits)):
            node = branches.splits[index]
            message, split = gather(branches, traits, k, node, paired)
            step = finish(traits, k, node, message, paired)
            log_norm, product = accumulate(log_norm, product, split[2] * step[2])
            contrast[count], weight[count] = split[0], split[1]
            contrast[count + 1], weight[count + 1] = step[0], step[1]
            count += 2 if step[1] else 1
        contrast[count], weight[count] = traits.top[k, 0, 0], 1.0 / traits.top[k, 0, 1]
    return log_norm + math.log(product * TWO_PI / weight[count]), count


@kernel
def gram_matrix(
    branches: Branches, traits: Traits, k: int, columns: np.ndarray, scratch: np.ndarray
) -> tuple[np.ndarray, float]:
    gram = np.empty((len(columns), len(columns)))
    return gram, fill_gram(branches, traits, k, columns, scratch, gram)


def gram_of(branches: Branches, traits: Traits, design: np.ndarray) -> np.ndarray:
    """The Gram matrix of a design by tip, under the first trait's covariance."""
    return gram_matrix(branches, traits, 0, new_columns(branches, design), new_scratch(branches, len(design)))[0]
