"""The causal model's chains."""

import math
from collections.abc import Mapping

import numpy as np

from phylocause.inference.chains import Chains, across_chains, sparse_rows
from phylocause.inference.densities import IDENTITY, constrained
from phylocause.inference.diagnostics import Diagnostics, diagnose_draws
from phylocause.inference.evidence import Estimate
from phylocause.inference.marginal import anneal
from phylocause.inference.settings import Progress, Settings
from phylocause.models.causal.draws import Draws, with_signs
from phylocause.models.causal.sampler.kernel import Output, run_chain, with_routines
from phylocause.models.causal.sampler.start import new_chain
from phylocause.models.causal.sampler.state import FAMILY, Chain, column_parameters, new_problem, scalar_blocks
from phylocause.models.causal.spec import Spec
from phylocause.models.families import THRESHOLD

# The standard error to aim for, and the most visits to a node that each chain may spend on it.
_EVIDENCE_AIM = 0.1, 20_000_000
_LEAST_REACH = 1e-3


class CausalChains(Chains[Draws]):
    def __init__(
        self, spec: Spec, rngs: list[np.random.Generator], cores: int, *, pinned: Mapping[str, float] | None = None
    ) -> None:
        self.spec, self.blocks = spec, scalar_blocks(spec, pinned or {})
        self.is_pinned = bool(pinned)
        chains = [new_chain(spec, self.blocks, pinned or {}, rng) for rng in rngs]
        self.problem = with_routines(new_problem(spec, self.blocks), chains[0], spec.has_events)
        work = len(spec.nodes) + sum(len(character.space.labels) ** 2 // 4 for character in spec.characters)
        super().__init__(chains, self.problem.blocks, rngs, cores, spec.layout.n_nodes * work)

    def pin(self, key: str, value: float) -> None:
        """Move a coefficient that was pinned from the start."""
        column = [parameter and parameter.key for parameter in column_parameters(self.spec)].index(key)
        for chain in self.chains:
            chain.coefficients[0, column] = value

    def heat(self, power: float) -> None:
        """Raise the likelihood to a power. The process of a liability or of a latent trait is part of the prior."""
        for chain in self.chains:
            chain.heat[0] = chain.traits.heat[:] = max(power, 1e-30)
            chain.traits.heat[:-1][[not node.trait.observed.any() for node in self.spec.nodes]] = 1.0

    def adapt(self) -> None:
        """Also note where the liabilities of counted outcomes have been."""
        super().adapt()
        for k in np.flatnonzero(self.problem.nodes[:-1, FAMILY] > THRESHOLD):
            tips, owners = self.spec.unknowns
            own, (centre, reach) = np.flatnonzero(owners == k), self.problem.pivots[k]
            by_chain = [np.concatenate([run.unknowns[:, own] for run in runs]) for runs in self._pieces]
            z = np.concatenate([kept[len(kept) // 4 :] for kept in by_chain])
            # Three points this far apart give the mean slope and curvature under a normal.
            reach[:] = _LEAST_REACH
            centre[tips[own]] = z.mean(axis=0)
            reach[tips[own]] += math.sqrt(3) * z.std(axis=0)

    def check(self, draws: Draws) -> Diagnostics:
        return diagnose_draws(draws.in_units, int(draws.diverging.sum()))

    def _run(self, chain: Chain, rng: np.random.Generator, numbers: range, draws: int, thinning: int) -> Output:
        count = len(numbers)
        out = Output(
            np.zeros((count, len(chain.u))),
            np.zeros((count, *chain.coefficients.shape)),
            np.zeros((count, self.spec.layout.n_nodes * self.spec.has_events), np.uint8),
            np.zeros((count, self.spec.unknowns.shape[1] + chain.scales.size)),
            np.zeros(count),
            np.zeros((count, len(self.blocks) - 1)),
        )
        run_chain(
            self.problem._replace(priors=self.problem.priors.for_thread()), chain, self.tuning, thinning, out, rng
        )
        kept = self._snapshots() - numbers.start
        return out._replace(
            events=sparse_rows(out.events, numbers.start), unknowns=out.unknowns[kept[(kept >= 0) & (kept < count)]]
        )

    def _snapshots(self) -> np.ndarray:
        """The draws of each chain that keep a value for every species: up to 1,000 in all, and fewer on huge trees."""
        total = np.clip(10_000_000 // len(self.spec.layout.tips), 100, 1000)
        return np.linspace(0, self.planned - 1, min(max(total // len(self.chains), 1), self.planned)).astype(int)

    def _collect(self, runs: list[Output], thinning: int) -> Draws:
        u, coefficients = np.array([run.u for run in runs]), np.array([run.coefficients for run in runs])
        scalars = enumerate(parameter for block in self.blocks for parameter in block)
        values = {p.key: constrained(p.link, u[..., index]) for index, p in scalars if p.link != IDENTITY}
        profiles = {}
        for column, parameter in enumerate(column_parameters(self.spec)):
            if parameter:
                values[parameter.key] = coefficients[:, :, 0, column]
            if parameter and parameter.name == "effect":
                profiles[parameter.key] = coefficients[:, :, 1:, column]
        draws = Draws(
            self.spec,
            values,
            profiles,
            across_chains([run.events for run in runs], u.shape[1]),
            self._snapshots()[: len(runs[0].unknowns)],
            np.array([run.unknowns for run in runs]),
            np.array([run.log_likelihood for run in runs]),
            thinning,
        )
        return draws if self.is_pinned else with_signs(draws)


def sample_spec(spec: Spec, settings: Settings, progress: Progress) -> tuple[Draws, Diagnostics]:
    chains = CausalChains(spec, settings.generators(int(spec.has_events), settings.chains), settings.cores)
    return chains.converge(
        len(spec.layout.tips), settings, progress, "With events" if spec.has_events else "Without events"
    )


def log_evidence(spec: Spec, settings: Settings) -> Estimate:
    """The log marginal likelihood of all the graph's measured traits, in their own units."""
    found = anneal(CausalChains(spec, settings.generators(5, 4), settings.cores), spec.layout.n_nodes, *_EVIDENCE_AIM)
    constant = sum(outcome.log_constant for outcome in spec.outcomes)
    for node in (node for node in spec.nodes if node.trait.observed.any()):
        trait, sampled = node.trait, spec.sampled(node.trait)
        # What the kernel leaves out: the normal that stands in for a sampled value, and the scale of its own error.
        constant += trait.log_jacobian + 0.5 * math.log(2 * math.pi) * sampled.sum()
        if not node.within_sd:
            constant -= 0.5 * np.log(2 * math.pi * trait.known_variance[sampled & trait.observed]).sum()
    for character in spec.characters:
        constant += np.log(
            character.space.allowed[np.any([spec.sampled(f) for f in character.factors], axis=0)].sum(axis=1)
        ).sum()
    return Estimate(found.value + float(constant), found.error)
