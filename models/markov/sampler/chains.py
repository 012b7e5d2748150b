"""The chains of a Markov model."""

import numpy as np

from phylocause.inference.chains import WARM_UP, Chains
from phylocause.inference.diagnostics import Diagnostics, diagnose_draws
from phylocause.inference.settings import Progress, Settings
from phylocause.models.markov.draws import MarkovDraws
from phylocause.models.markov.sampler.kernel import Chain, Output, new_chain, run_markov_chain
from phylocause.models.markov.sampler.peaks import find_peaks
from phylocause.models.markov.spec import MarkovSpec

_LEARNING = 0.3


class MarkovChains(Chains[MarkovDraws]):
    """Hamiltonian moves stand where other models take slice steps, since there may be a hundred rates."""

    def __init__(self, spec: MarkovSpec, rngs: list[np.random.Generator], cores: int) -> None:
        self.spec, peaks, chains = spec, find_peaks(spec), [new_chain(spec) for _ in rngs]
        for number, chain in enumerate(chains):
            chain.u[:] = peaks[number % len(peaks)].centre
        work = spec.layout.n_nodes * len(spec.space.labels) ** 2 * (1 + spec.has_events)
        super().__init__(chains, np.array([0, len(spec.parameters)]), rngs, cores, work)
        self.peak = peaks[0]
        self.tuning.factor[0] = self.peak.factor

    def warm_up(self, stages: tuple[tuple[int, float], ...] = WARM_UP) -> None:
        super().warm_up(tuple((iterations, 1.0) for iterations, _ in stages))

    def adapt(self) -> None:
        """Few draws cannot show the covariance of many rates, so the peak's curvature makes up the rest."""
        count = self._latest[0][..., 0].size * 0.75
        super().adapt()
        trust, factor = count / (count + 4 * len(self.peak.centre)), self.tuning.factor[0]
        self.tuning.factor[0] = np.linalg.cholesky(trust * factor @ factor.T + (1 - trust) * self.peak.covariance)
        chance = self.tuning.slice_chance.copy()
        self.tuning.slice_chance[:] = 1.0
        for learning in (_LEARNING, _LEARNING / 3, 0.0):  # the leap is tuned to each new covariance, and then held
            for chain in self.chains:
                chain.state[2] = learning
            if learning:
                self.sample(12)
        self.tuning.slice_chance[:] = np.maximum(chance, 0.1)

    def check(self, draws: MarkovDraws) -> Diagnostics:
        return diagnose_draws(draws.in_units, int(draws.diverging.sum()))

    def _run(self, chain: Chain, rng: np.random.Generator, numbers: range, draws: int, thinning: int) -> Output:
        count = len(numbers)
        out = Output(
            np.zeros((count, len(chain.u))),
            np.zeros(count, np.int64),
            np.zeros(count),
            np.zeros((count, 1)),
            np.zeros((1, self.spec.layout.n_nodes)),
        )
        run_markov_chain(chain, self.tuning, thinning, out, rng)
        return out

    def _collect(self, runs: list[Output], thinning: int) -> MarkovDraws:
        u, place, log_likelihood = (np.array([run[field] for run in runs]) for field in range(3))
        rates = np.exp(self.spec.in_class_order(u.reshape(*place.shape, -1, len(self.spec.rates))))
        chances = np.concatenate([run.chances for run in runs]).sum(axis=0) / place.size
        return MarkovDraws(self.spec, rates, place, chances, log_likelihood, thinning)


def sample_markov(spec: MarkovSpec, settings: Settings, progress: Progress) -> tuple[MarkovDraws, Diagnostics]:
    chains = MarkovChains(spec, settings.generators(int(spec.has_events), settings.chains), settings.cores)
    return chains.converge(len(spec.layout.tips), settings, progress, "Sampling", 1)
