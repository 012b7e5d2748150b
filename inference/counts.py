"""Random counts for kernels that may not allocate, as numba's own generators do. Both split at an order statistic."""

import numpy as np

from phylocause.inference.jit import routine


@routine
def binomial(trials: float, chance: float, rng: np.random.Generator) -> float:
    count = 0.0
    while trials > 0.0:
        rank = 1.0 + trials // 2.0
        below = rng.standard_gamma(rank)
        middle = below / (below + rng.standard_gamma(trials + 1.0 - rank))
        if middle < chance:
            count, trials, chance = count + rank, trials - rank, (chance - middle) / (1.0 - middle)
        else:
            trials, chance = rank - 1.0, chance / middle
    return count


@routine
def poisson(mean: float, rng: np.random.Generator) -> float:
    count = 0.0
    while True:
        rank = 1.0 + mean // 1.0
        arrival = rng.standard_gamma(rank)
        if arrival >= mean:
            return count + binomial(rank - 1.0, mean / arrival, rng)
        count, mean = count + rank, mean - arrival
