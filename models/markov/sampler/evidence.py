"""The marginal likelihood of a Markov model, without its event and with it on each branch.

The rates on the two sides of an event are independent, so a branch's evidence is E[outside] E[inside]. One set of
draws estimates both for every branch, by importance sampling from a mixture that adapts to where the answer lies.
"""

import math
from dataclasses import dataclass

import numpy as np

from phylocause.inference.evidence import Estimate
from phylocause.inference.importance import draw_mixture, log_sum, normalised
from phylocause.models.markov.sampler.kernel import fill_cuts
from phylocause.models.markov.sampler.peaks import find_peaks, prior_bump
from phylocause.models.markov.spec import EVENT_CHANCE, MarkovSpec
from phylocause.models.priors import prior_density

# With 4,000 draws asked for: the standard error to aim for, and the most multiples of them to spend.
_AIM, _MOST_DOUBLINGS = 0.05, 6
# No round is started that would take more multiplications than this, about.
_MOST_WORK = 1e10
_CELLS_AT_ONCE = 100_000
_KEPT_DRAWS = 500
# Rates whose log prior is this far below the peak's log posterior count for nothing, even at a likelihood of 1.
_HOPELESS = 50.0


@dataclass(frozen=True, eq=False)
class Evidence:
    plain: Estimate  # with no event
    singular: Estimate  # with one; NaN where the model has none
    overall: Estimate
    places: np.ndarray  # by node, the probability of the event; at the root, of none
    rates: np.ndarray  # draws from the posterior, by resampling: [draw, (tree, clade), rate]
    place: np.ndarray  # by draw


def estimate_evidence(spec: MarkovSpec, draws: int, rng: np.random.Generator) -> Evidence:
    sampler = _Sampler(spec, rng)
    for _ in range(2):
        sampler.run(max(draws // 8, 30 * len(spec.rates)))
        sampler.adapt()
    count, aim = max(draws // 2, 50 * len(spec.rates)), _AIM * math.sqrt(4000 / draws)
    for doubling in range(_MOST_DOUBLINGS):
        sampler.run(count << doubling)
        work = (count << doubling) * spec.layout.n_nodes * (len(spec.space.labels) ** 2 + 8)
        if max(e.error for e in sampler.estimates() if not math.isnan(e.value)) <= aim or 2 * work > _MOST_WORK:
            break
        if doubling + 1 < _MOST_DOUBLINGS:
            sampler.adapt()
    return Evidence(*sampler.estimates(), sampler.places(), *sampler.resample())


class _Sampler:
    """Its targets are the posterior of the rates with no event, outside the event, and inside it."""

    def __init__(self, spec: MarkovSpec, rng: np.random.Generator) -> None:
        self.spec, self.rng, self.pruning = spec, rng, spec.space.pruning()
        share, size = spec.layout.branches.share, len(spec.rates)
        with np.errstate(divide="ignore"):
            self.log_share = np.log(share if spec.has_events else share[:1])
        plain, both = find_peaks(spec.without_events()), find_peaks(spec) if spec.has_events else []
        sides = [[bump.part(side) for bump in both] for side in (slice(size), slice(size, None))]
        groups = [group for group in (plain, *sides) if group]
        self.fitted = [group[0] for group in groups]
        # These stay in the mixture, and bound the weights wherever the fitted bumps have strayed.
        self.fixed = [prior_bump(spec), *(bump for group in groups for bump in group)]
        self.fixed_share = 0.6
        centres = np.array([bump.centre for bump in self.fixed])
        cuts = self._cuts(centres)
        self.sums, self.floor = cuts.max(axis=1), (cuts[0, :, 0] + self._log_prior(centres)).max() - _HOPELESS

    def _log_prior(self, u: np.ndarray) -> np.ndarray:
        return np.sum(list(map(prior_density, self.spec.rates, u.T)), axis=0)

    def _cuts(self, u: np.ndarray) -> np.ndarray:
        cuts = np.empty((2, len(u), len(self.log_share)))
        fill_cuts(self.pruning, self.spec.structure.index, np.exp(u), cuts)
        return np.fmax(cuts, -np.inf, out=cuts)  # NaN is impossible

    def run(self, count: int) -> None:
        """Estimate E[outside] and E[inside] afresh. Each draw's worth to a side uses the other's last estimate."""
        fixed = np.append(max(len(self.fixed) / 2, 1.0), np.ones(len(self.fixed) - 1))
        shares = np.append(
            self.fixed_share * fixed / fixed.sum(), [(1 - self.fixed_share) / len(self.fitted)] * len(self.fitted)
        )
        self.u, log_proposal = draw_mixture(
            [*self.fixed, *self.fitted], shares, count, self.spec.relabellings, self.rng
        )
        log_prior = self._log_prior(self.u)
        log_weight = log_prior - log_proposal - math.log(len(self.u))
        # A vague prior has wide proposals, whose absurdly fast rates are the costliest to evaluate.
        is_hopeless = log_prior < self.floor
        self.u[is_hopeless], log_weight[is_hopeless] = self.fixed[1].centre, -np.inf
        self.partner, self.sums = self.log_share + self.sums[::-1], np.full(self.sums.shape, -np.inf)
        self.targets, step = np.empty((3, len(self.u))), max(_CELLS_AT_ONCE // len(self.log_share), 8)
        for start in range(0, len(self.u), step):
            rows = slice(start, start + step)
            terms = self._cuts(self.u[rows]) + log_weight[rows, None]
            self.targets[0, rows] = terms[0, :, 0]
            top = np.maximum(terms.max(axis=1), -1e300)
            scaled = np.exp(np.maximum(terms - top[:, None], -700.0))
            self.sums = np.logaddexp(self.sums, top + np.log(scaled.sum(axis=1)))
            for side in range(2 * self.spec.has_events):
                level = log_sum(worth := top[side] + self.partner[side])
                self.targets[1 + side, rows] = level + np.log(scaled[side] @ np.exp(worth - level) + 1e-320)

    def adapt(self) -> None:
        folded = self.spec.in_class_order(self.u)
        self.fitted = [bump.refitted(folded, target) for bump, target in zip(self.fitted, self.targets, strict=False)]
        self.fixed_share = max(self.fixed_share / 2, 0.2)

    def places(self) -> np.ndarray:
        places = np.zeros(self.spec.layout.n_nodes)
        logs = self.log_share + self.sums.sum(axis=0) + math.log(EVENT_CHANCE)
        logs[0] = self.sums[0, 0] + math.log(1 - EVENT_CHANCE)
        places[: len(logs)] = normalised(logs)
        return places

    def estimates(self) -> tuple[Estimate, Estimate, Estimate]:
        def estimate(value: float | np.ndarray, influence: np.ndarray) -> Estimate:
            return Estimate(float(value), float(influence.std() * math.sqrt(len(influence))))

        of_plain = normalised(self.targets[0])
        plain = estimate(self.sums[0, 0], of_plain)
        if not self.spec.has_events:
            return plain, Estimate(math.nan, math.nan), plain
        of_singular = normalised(self.targets[1]) + normalised(self.targets[2])
        singular, none = estimate(log_sum(self.log_share + self.sums.sum(axis=0)), of_singular), self.places()[0]
        overall = np.logaddexp(plain.value + math.log(1 - EVENT_CHANCE), singular.value + math.log(EVENT_CHANCE))
        return plain, singular, estimate(overall, none * of_plain + (1 - none) * of_singular)

    def resample(self) -> tuple[np.ndarray, np.ndarray]:
        """Draw a place, and then each side's rates from a pool of that side's draws, weighted for that place."""
        rng, count = self.rng, int(np.clip(4_000_000 // self.spec.layout.n_nodes, 40, _KEPT_DRAWS))
        pools = [rng.choice(self.u, count, p=normalised(target)) for target in self.targets[: len(self.fitted)]]
        place, u = rng.choice(self.spec.layout.n_nodes, count, p=self.places()), np.stack([pools[0]] * 2, axis=1)
        for side, pool in enumerate(pools[1:]):
            cuts = self._cuts(pool)[side]
            worth = log_sum(cuts + self.partner[side], axis=1)
            for node in np.unique(place[place > 0]):
                edges = np.cumsum(normalised(cuts[:, node] - worth))[:-1]
                u[place == node, side] = pool[np.searchsorted(edges, rng.random(np.count_nonzero(place == node)))]
        return np.exp(self.spec.in_class_order(u)), place
