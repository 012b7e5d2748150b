"""Several chains of the compiled sampler: warming them up, and collecting their draws."""

import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from phylocause.inference.densities import IDENTITY, LOG
from phylocause.models.causal.draws import Draws, snapshots
from phylocause.models.causal.sampler.kernel import Output, run_chain
from phylocause.models.causal.sampler.state import (
    Chain,
    Tuning,
    column_parameters,
    new_chain,
    new_problem,
    scalar_blocks,
)
from phylocause.models.causal.spec import Spec

# Iterations in each stage of warm-up, and the share of them that take slice steps.
WARM_UP = ((16, 1.0), (24, 1.0), (160, 0.15))
# Visits to a node between returns to Python, which show progress and let Ctrl-C through.
_WORK_PER_CALL = 4_000_000
_WARM_UP_COST = 4


class Chains:
    def __init__(
        self,
        spec: Spec,
        rngs: list[np.random.Generator],
        cores: int,
        *,
        pinned: Mapping[str, float] | None = None,
        advance: Callable[[int], None] = lambda iterations: None,
    ) -> None:
        self.spec, self.rngs, self.cores, self.advance = spec, rngs, cores, advance
        self.blocks = scalar_blocks(spec, pinned or {})
        self.problem = new_problem(spec, self.blocks)
        self.chains = [new_chain(spec, self.blocks, pinned or {}, rng) for rng in rngs]
        size = max(map(len, self.blocks))
        self.tuning = Tuning(
            self.chains[0].u.copy(), np.tile(np.eye(size), (len(self.blocks), 1, 1)), np.ones(len(self.blocks))
        )

    def pin(self, key: str, value: float) -> None:
        """Move a coefficient that was pinned from the start."""
        column = [parameter and parameter.key for parameter in column_parameters(self.spec)].index(key)
        for chain in self.chains:
            chain.coefficients[0, column] = value

    def warm_up(self, stages: tuple[tuple[int, float], ...] = WARM_UP) -> None:
        for iterations, slice_chance in stages:
            self.tuning.slice_chance[:] = slice_chance
            self.sample(iterations, cost=_WARM_UP_COST)
            self.adapt()

    def adapt(self) -> None:
        """Fit the proposals to the latest draws, less their first quarter. Blocks that fit badly rely on slices."""
        u, acceptance = self._latest
        u = u[:, u.shape[1] // 4 :].reshape(-1, u.shape[2])
        self.tuning.centre[:] = u.mean(axis=0)
        for block, (first, stop) in enumerate(zip(self.problem.blocks, self.problem.blocks[1:], strict=False)):
            covariance = np.atleast_2d(np.cov(u[:, first:stop].T))
            covariance += np.diag(np.diag(covariance) * 2 / len(u) + 1e-14)
            self.tuning.factor[block, : stop - first, : stop - first] = np.linalg.cholesky(covariance)
        self.tuning.slice_chance[:] = np.interp(acceptance, [0.1, 0.3, 0.5], [1.0, 0.25, 0.03])

    def sample(self, draws: int, thinning: int = 1, *, cost: int = 1) -> Draws:
        """Keep `draws` draws from each chain."""
        stop = threading.Event()
        per_call = max(_WORK_PER_CALL // (self.spec.layout.n_nodes * len(self.spec.nodes) * thinning * cost), 1)
        kept = snapshots(self.spec, len(self.chains), draws)

        def run(chain: Chain, rng: np.random.Generator) -> list[Output]:
            pieces = []
            for start in range(0, draws, per_call):
                if stop.is_set():
                    break
                out = self._run(chain, rng, min(per_call, draws - start), thinning)
                wanted = kept[(kept >= start) & (kept < start + per_call)] - start
                draw, node = np.divmod(np.flatnonzero(out.events.view(bool)), self.spec.layout.n_nodes)
                pieces.append(out._replace(events=np.column_stack([draw + start, node]), unknowns=out.unknowns[wanted]))
                self.advance(len(out.u) * thinning)
            return pieces

        with ThreadPoolExecutor(self.cores) as pool:
            try:
                runs = list(pool.map(run, self.chains, self.rngs))
            finally:
                stop.set()
        return self._collect([Output(*map(np.concatenate, zip(*pieces, strict=True))) for pieces in runs], thinning)

    def _run(self, chain: Chain, rng: np.random.Generator, draws: int, thinning: int) -> Output:
        out = Output(
            np.zeros((draws, len(chain.u))),
            np.zeros((draws, *chain.coefficients.shape)),
            np.zeros((draws, self.spec.layout.n_nodes * self.spec.has_events), np.uint8),
            np.zeros((draws, self.spec.unknowns.shape[1])),
            np.zeros(draws),
            np.zeros((draws, len(self.blocks))),
        )
        # Evaluating a prior writes to its arguments, so each thread needs its own.
        priors = self.problem.priors._replace(arguments=self.problem.priors.arguments.copy())
        run_chain(self.problem._replace(priors=priors), chain, self.tuning, thinning, out, rng)
        return out

    def _collect(self, runs: list[Output], thinning: int) -> Draws:
        u, coefficients = np.array([run.u for run in runs]), np.array([run.coefficients for run in runs])
        self._latest = u, np.mean([run.accepted.mean(axis=0) for run in runs], axis=0) / thinning
        values, profiles = {}, {}
        for index, scalar in enumerate(parameter for block in self.blocks for parameter in block):
            if scalar.link != IDENTITY:
                values[scalar.key] = np.exp(u[..., index]) if scalar.link == LOG else 1 / (1 + np.exp(-u[..., index]))
        for column, parameter in enumerate(column_parameters(self.spec)):
            if parameter:
                values[parameter.key] = coefficients[:, :, 0, column]
            if parameter and parameter.name == "effect":
                profiles[parameter.key] = coefficients[:, :, 1:, column]
        events = np.concatenate([run.events + np.array([number * u.shape[1], 0]) for number, run in enumerate(runs)])
        unknowns, log_likelihood = (
            np.array([run.unknowns for run in runs]),
            np.array([run.log_likelihood for run in runs]),
        )
        return Draws(self.spec, values, profiles, events, unknowns, log_likelihood, thinning)
