"""The marginal likelihood of any model that can be sampled with its likelihood raised to a power.

The power falls from 1 (the posterior) to 0 (the prior) in steps that keep neighbours overlapping, and each pair of
neighbours is joined by bridge sampling (Meng & Wong 1996). This holds in the tails, where density ratios fail.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from phylocause.inference.chains import WARM_UP
from phylocause.inference.evidence import Estimate

# Given a power and a number of draws, settles there and returns that many log likelihoods from each chain.
type Sampler = Callable[[float, int], np.ndarray]

_PILOT_DRAWS = 160
_MOST_KEPT = 1000
_BATCHES = 4
# The SD of the log ratio of neighbouring densities, and the most that one step divides the power by.
_STEP, _MOST_COOLING = 0.8, 3.0


class Annealing:
    """A first pass finds the powers. `estimate` then adds passes until it is as precise as asked."""

    def __init__(self, sample: Sampler, pilot_draws: int = _PILOT_DRAWS) -> None:
        self.sample, self.powers, self.draws = sample, [1.0], pilot_draws
        runs = [sample(1.0, pilot_draws)]
        while (power := self.powers[-1]) > 0:
            # Under a vague prior the log likelihood has no variance, so its spread is taken from quantiles.
            low, high = np.quantile(runs[-1], [0.1, 0.9])
            spread = (high - low) / 2.56
            is_prior = power * spread < 0.1
            self.powers.append(0.0 if is_prior else max(power - _STEP / spread, power / _MOST_COOLING))
            runs.append(sample(self.powers[-1], pilot_draws))
        self.best = self._join(runs)

    def estimate(self, error: float, most_draws: int) -> Estimate:
        """The log marginal likelihood, to about this standard error if `most_draws` for each chain in all allow."""
        for direction in (-1, 1):
            draws = min(
                math.ceil(1.1 * self.draws * ((self.best.error / error) ** 2 - 1)),
                most_draws // len(self.powers) - self.draws,
            )
            if draws < self.draws / 4:
                break
            more = self._join([self.sample(power, draws) for power in self.powers[::direction]][::direction])
            # Weighted by length, since weights from estimated errors would favour a pass that missed something.
            share = draws / (draws + self.draws)
            error_now = math.hypot(share * more.error, (1 - share) * self.best.error)
            self.best, self.draws = (
                Estimate(share * more.value + (1 - share) * self.best.value, error_now),
                self.draws + draws,
            )
        return self.best

    def _join(self, runs: list[np.ndarray]) -> Estimate:
        total, influence = 0.0, 0.0
        for step, hot, cold in zip(-np.diff(self.powers), runs, runs[1:], strict=False):
            log_ratio, own = bridge(step * hot, step * cold)
            total, influence = total + log_ratio, influence + own
        batches = np.concatenate([part.mean(axis=1) for part in np.array_split(influence, _BATCHES, axis=1)])
        return Estimate(total, float(batches.std(ddof=1) / math.sqrt(len(batches))))


def anneal(chains: Any, n_nodes: int, error: float, effort: int) -> Estimate:
    """For `Chains` that can `heat`: to about that error, or until each chain has made `effort` visits to a node."""
    chains.warm_up()

    def sample(power: float, draws: int) -> np.ndarray:
        chains.heat(power)
        chains.warm_up(WARM_UP[1:] if draws > _MOST_KEPT else WARM_UP[:1])
        thinning = -(-draws // _MOST_KEPT)
        return chains.sample(draws // thinning, thinning).log_likelihood

    return Annealing(sample, int(np.clip(200_000 // n_nodes, 40, _PILOT_DRAWS))).estimate(error, effort // n_nodes)


def bridge(from_top: np.ndarray, from_bottom: np.ndarray) -> tuple[float, np.ndarray]:
    """log(Z_top / Z_bottom), from the log ratio of the two densities at equally many draws from each.

    Also gives each pair of draws' influence on it, whose mean has the estimate's Monte Carlo error.
    """

    def imbalance(log_ratio: float) -> np.ndarray:
        return expit(from_bottom - log_ratio) - expit(log_ratio - from_top)

    middles = np.median(from_top), np.median(from_bottom)
    log_ratio = float(brentq(lambda value: imbalance(value).mean(), min(middles) - 40, max(middles) + 40))
    overlap = (expit(from_bottom - log_ratio).mean() + expit(log_ratio - from_top).mean()) / 2
    return log_ratio, imbalance(log_ratio) / overlap
