import numba
import numpy as np
from scipy import stats

from phylocause.inference.counts import binomial, poisson


@numba.njit
def draw(rng):
    return binomial(13.0, 0.3, rng), poisson(0.7, rng), poisson(2500.0, rng)


def test_counts_follow_their_distributions():
    rng = np.random.default_rng(0)
    drawn = np.transpose([draw(rng) for _ in range(4000)])
    for values, exact in zip(drawn, (stats.binom(13, 0.3), stats.poisson(0.7), stats.poisson(2500)), strict=True):
        assert stats.kstest(exact.cdf(values) - rng.random(4000) * exact.pmf(values), "uniform").pvalue > 1e-4
