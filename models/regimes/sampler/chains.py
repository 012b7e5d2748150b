"""The chains of a regime model, and its evidence."""

import itertools

import numpy as np

from phylocause.inference.chains import Chains, across_chains, sparse_rows
from phylocause.inference.diagnostics import Diagnostics, diagnose_draws
from phylocause.inference.evidence import Estimate
from phylocause.inference.marginal import anneal
from phylocause.inference.settings import Progress, Settings
from phylocause.models.regimes.draws import RegimeDraws
from phylocause.models.regimes.sampler.kernel import Output, run_regime_chain, with_routines
from phylocause.models.regimes.sampler.state import Chain, new_chain, new_problem, painted_rows
from phylocause.models.regimes.spec import RegimeSpec

# An iteration here costs about as much as this many of the causal sampler's, for each node.
_NODE_COST = 10
_WATCHED_SHIFTS = 3
_HISTORIES_KEPT = 100


class RegimeChains(Chains[RegimeDraws]):
    def __init__(self, spec: RegimeSpec, rngs: list[np.random.Generator], cores: int) -> None:
        chains, self.keeps_histories = [new_chain(spec, rng) for rng in rngs], bool(spec.averaged)
        self.spec, self.problem = spec, with_routines(new_problem(spec), chains[0])
        super().__init__(chains, self.problem.blocks, rngs, cores, _NODE_COST * spec.layout.n_nodes)

    def heat(self, power: float) -> None:
        """Raise the likelihood to a power. At 0 the chains sample the prior."""
        for chain in self.chains:
            chain.heat[0] = power

    def check(self, draws: RegimeDraws) -> Diagnostics:
        # Chains that sit on different sets of shifts may differ in nothing but those and the likelihood.
        watched, total = {"log_likelihood": draws.log_likelihood}, draws.log_likelihood.size
        for node in np.argsort(np.abs(draws.probability - 0.5))[:_WATCHED_SHIFTS]:
            if abs(draws.probability[node] - 0.5) < 0.4:
                is_on = np.bincount(draws.shifts[draws.shifts[:, 1] == node, 0], minlength=total)
                watched[f"the shift on {self.spec.layout.clade(node).name}"] = is_on.reshape(draws.shape)
        return diagnose_draws(draws.in_units | watched, int(draws.diverging.sum()))

    def adapt(self) -> None:
        super().adapt()
        doubt = np.cumsum(
            (self._probability * (1 - self._probability)) ** 1.5 + 1e-12 * (self.spec.layout.branches.share > 0)
        )
        for chain in self.chains:
            chain.doubtful[:] = np.searchsorted(doubt, np.linspace(0, doubt[-1], len(chain.doubtful) + 2)[1:-1])

    def _run(self, chain: Chain, rng: np.random.Generator, numbers: range, draws: int, thinning: int) -> Output:
        """The kernel stops at each draw whose histories are kept."""
        kept = (
            np.linspace(0, draws - 1, min(draws // 10 + 1, _HISTORIES_KEPT)).astype(int).tolist() * self.keeps_histories
        )
        stops = sorted({number + 1 for number in kept if number in numbers} | {numbers.stop})
        pieces = []
        for start, stop in itertools.pairwise([numbers.start, *stops]):
            pieces.append(self._run_through(chain, rng, range(start, stop), thinning))
            if stop - 1 in kept:
                rows = painted_rows(chain)
                pieces[-1] = pieces[-1]._replace(histories=np.column_stack([np.full(len(rows), stop - 1), rows]))
        out = Output(*map(np.concatenate, zip(*pieces, strict=True)))
        return out._replace(chances=out.chances.sum(axis=0, keepdims=True))

    def _run_through(self, chain: Chain, rng: np.random.Generator, numbers: range, thinning: int) -> Output:
        count, n_nodes = len(numbers), self.spec.layout.n_nodes
        out = Output(
            np.zeros((count, len(chain.u))),
            np.zeros((count, chain.coefficients.shape[1])),
            np.zeros((count, n_nodes * self.spec.has_events, 2)),
            np.zeros(count),
            np.zeros((count, len(self.bounds) - 1)),
            np.zeros((1, n_nodes)),
            np.zeros((0, 5)),
        )
        problem = self.problem._replace(priors=self.problem.priors.for_thread())
        run_regime_chain(problem, chain, self.tuning, thinning, out, rng)
        is_on = ~np.isnan(out.shifts[..., 0])
        return out._replace(shifts=np.column_stack([sparse_rows(is_on, numbers.start), out.shifts[is_on]]))

    def _collect(self, runs: list[Output], thinning: int) -> RegimeDraws:
        log_likelihood = np.array([run.log_likelihood for run in runs])
        chances = np.concatenate([run.chances for run in runs]).sum(axis=0)
        self._probability = np.minimum(chances / (log_likelihood.size * thinning), 1.0)
        return RegimeDraws(
            self.spec,
            np.array([run.u for run in runs]),
            np.array([run.coefficients for run in runs]),
            across_chains([run.shifts[:, :2].astype(int) for run in runs], log_likelihood.shape[1]),
            np.concatenate([run.shifts[:, 2:] for run in runs]),
            self._probability,
            log_likelihood,
            across_chains([run.histories for run in runs], log_likelihood.shape[1]),
            thinning,
        )


def sample_regimes(
    spec: RegimeSpec, settings: Settings, progress: Progress | None = None
) -> tuple[RegimeDraws, Diagnostics]:
    """Without `progress` this is a further fit, of which only means are wanted.

    The main fit runs longer, since the diagnostics' least ESS would leave a shift's probability unsure by 0.03.
    """
    chains, n_tips = RegimeChains(spec, settings.generators(0, settings.chains), settings.cores), len(spec.layout.tips)
    if progress and spec.has_events:
        return chains.converge(n_tips, settings, progress, "Sampling", 32 if n_tips <= 50 else 12)
    return chains.converge(n_tips, settings, progress or (lambda *_: None), "Sampling")


def log_evidence(spec: RegimeSpec, settings: Settings, error: float, effort: int) -> Estimate:
    """The log marginal likelihood of the data in their own units, to about `error` or `effort` visits to a node."""
    chains = RegimeChains(spec, settings.generators(2, 4), settings.cores)
    chains.keeps_histories = False
    estimate = anneal(chains, spec.layout.n_nodes, error, effort)
    return Estimate(estimate.value + spec.trait.log_jacobian, estimate.error)
