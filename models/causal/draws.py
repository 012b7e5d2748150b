"""The draws of one analysis, standardised as the sampler leaves them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from phylocause.inference.gaussian.passes import Traits, new_traits
from phylocause.models.causal.nodes import Node
from phylocause.models.causal.spec import Spec
from phylocause.models.markov.causes import Character
from phylocause.models.markov.states import StateSpace
from phylocause.models.processes import set_jumps, set_process
from phylocause.models.variables import Continuous


@dataclass(frozen=True, eq=False)
class State:
    """One draw, whole."""

    spec: Spec
    parameters: Mapping[str, float]
    events: np.ndarray  # the nodes below branches that have one
    values: Mapping[str, np.ndarray]  # by variable; NaN where a value was integrated out
    scales: Mapping[str, np.ndarray] = field(default_factory=dict)  # by heavy-tailed node: of each branch's variance

    def mean(self, node: Node, values: Mapping[str, np.ndarray]) -> np.ndarray | float:
        return node.mean([self.parameters[parameter.key] for parameter in node.coefficients], values)

    def error(self, node: Node) -> float:
        """The SD of a liability about its regression and its process."""
        return self.parameters[node.residual_sd.key] if node.residual_sd else float(bool(node.outcome))

    def cuts(self, node: Node) -> np.ndarray:
        return np.cumsum([0.0, *(self.parameters[gap.key] for gap in node.gaps)])

    def measurements(self, node: Node) -> tuple[np.ndarray, np.ndarray]:
        """Each species' estimate from its own measurements, and its variance: infinite where there are none."""
        trait = node.trait
        if not trait.observed.any():  # a liability or a latent trait, whose sampled values stand for data
            return self.values.get(trait.name, trait.value), np.where(
                self.spec.sampled(trait), self.error(node) ** 2, np.inf
            )
        if node.within_sd is None:
            return trait.value, np.where(trait.observed, trait.known_variance, np.inf)
        weights = trait.groups[:, 0] / (self.parameters[node.within_sd.key] ** 2 + trait.groups[:, 3])
        with np.errstate(divide="ignore", invalid="ignore"):
            variance = 1 / np.bincount(trait.group_tip, weights, len(trait.value))
            mean = np.bincount(trait.group_tip, weights * trait.groups[:, 1], len(variance)) * variance
        return mean + node.drag(
            {drag.cause: np.nan_to_num(self.values.get(drag.cause, 0.0)) for drag in node.drags}
        ), variance

    def response(self, node: Node) -> tuple[np.ndarray, np.ndarray]:
        """The same, with each sampled true value in place of its measurement."""
        (mean, variance), sampled = self.measurements(node), self.spec.sampled(node.trait)
        return np.nan_to_num(np.where(sampled, self.values[node.trait.name], mean)), np.where(
            sampled, self.error(node) ** 2, variance
        )

    def design(self, node: Node) -> np.ndarray:
        """The intercept, the predictors and the response, by tip. Where the node is absent they mean nothing."""
        response = self.response(node)[0]
        return np.nan_to_num([np.ones(len(response)), *node.columns(self.values), response])

    def process(self, node: Node) -> Traits:
        """The node's residual process in this draw, with every tip missing."""
        branches, value = self.spec.layout.branches, self.parameters
        traits = new_traits(branches)
        traits.events[self.events], traits.noise[:] = 1, np.inf
        shape = value[node.shape.key] if node.shape else 0.0
        set_process(
            branches,
            traits,
            0,
            node.process.code,
            value[node.sigma.key],
            shape,
            value["jump_ratio"] if node.jumps else 0.0,
        )
        traits.variance[0] *= self.scales.get(node.name, 1.0)
        for spread in node.spreads:
            set_jumps(traits, 0, value[node.sigma.key] ** 2 * value[spread.ratio.key], spread.cause.origins)
        return traits

    def markov(self, character: Character) -> tuple[StateSpace, dict[str, Any]]:
        """A character given its sampled tips, and the `rates` and `events` that the methods of that space take."""
        known = {
            f.name: np.where(self.spec.sampled(f), self.values.get(f.name, np.nan), np.nan) for f in character.factors
        }
        rates = character.structure.matrix(np.array([self.parameters[rate.key] for rate in character.rates]))
        return character.space.given(known), {"rates": rates, "events": self.events if character.redraws else []}

    def draw_levels(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Each factor's level at every node."""
        levels: dict[str, np.ndarray] = {}
        for space, given in map(self.markov, self.spec.characters):
            states = space.draw_states(rng=rng, **given)
            levels |= {f.name: own[states].astype(float) for f, own in zip(space.traits, space.level_of, strict=True)}
        return levels

    def conditioned(self, node: Node) -> Traits:
        """The node's residual process, with its residuals at the tips."""
        traits = self.process(node)
        response, traits.noise[0] = self.response(node)
        traits.value[0] = np.nan_to_num(response - self.mean(node, self.values))
        return traits


@dataclass(frozen=True, eq=False)
class Draws:
    spec: Spec
    values: Mapping[str, np.ndarray]  # by parameter key: [chain, draw]
    profiles: Mapping[str, np.ndarray]  # by effect: [chain, draw, (score, information)]
    events: np.ndarray  # rows of (draw counted across chains, node), sorted
    kept: np.ndarray  # the draws that are snapshots
    unknowns: np.ndarray  # [chain, snapshot, unknown]
    log_likelihood: np.ndarray  # [chain, draw]
    thinning: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.log_likelihood.shape

    @property
    def n_events(self) -> np.ndarray:
        return np.bincount(self.events[:, 0], minlength=self.log_likelihood.size).reshape(self.shape)

    @property
    def diverging(self) -> np.ndarray:
        """This sampler integrates no trajectory, so a draw can fail only by having no finite density."""
        return ~np.isfinite(self.log_likelihood + sum(self.values.values()))

    @cached_property
    def in_units(self) -> dict[str, np.ndarray]:
        """Every parameter in the user's units, and the number of events."""
        return self.spec.in_units(self.values) | ({"n_events": self.n_events} if self.spec.has_events else {})

    def states(self, most: int | None = None) -> Iterator[State]:
        """The snapshots, or at most that many of them, evenly spaced."""
        spec, (chains, draws), kept = self.spec, self.shape, self.kept
        total, (tips, owners) = chains * len(kept), spec.unknowns
        known = np.array([v.value if isinstance(v, Continuous) else np.nan_to_num(v.value) for v in spec.variables])
        for number in np.linspace(0, total - 1, min(most or total, total)).astype(int):
            chain, snapshot = divmod(number, len(kept))
            values = known.copy()
            values[owners, tips], scales = np.split(self.unknowns[chain, snapshot], [len(tips)])
            first, stop = np.searchsorted(self._event_draws, chain * draws + kept[snapshot] + np.arange(2))
            yield State(
                spec,
                {key: float(value[chain, kept[snapshot]]) for key, value in self.values.items()},
                self.events[first:stop, 1],
                {variable.name: row for variable, row in zip(spec.variables, values, strict=True)},
                {
                    node.name: row
                    for node, row in zip(spec.heavy_nodes, scales.reshape(-1, spec.layout.n_nodes), strict=True)
                },
            )

    @cached_property
    def _event_draws(self) -> np.ndarray:
        return np.ascontiguousarray(self.events[:, 0])


def with_signs(draws: Draws) -> Draws:
    """A latent trait and its mirror image fit alike, so each is turned to raise its first outcome.

    A prior that favours one sign has settled the matter already.
    """
    spec, values, profiles, unknowns = draws.spec, dict(draws.values), dict(draws.profiles), draws.unknowns
    for place, node in ((place, node) for place, node in enumerate(spec.nodes) if node.is_latent):
        outgoing = [slope for _, predictor, slope in spec.arrows if predictor.parts[0][0].name == node.name]
        turned = [*outgoing, *node.coefficients]
        if outgoing and all(parameter.is_normal and not parameter.prior.parameters[0] for parameter in turned):
            sign = np.where(values[outgoing[0].key] < 0, -1.0, 1.0)
            values |= {parameter.key: sign * values[parameter.key] for parameter in turned}
            profiles |= {p.key: profiles[p.key] * np.stack([sign, sign**2], -1) for p in turned if p.key in profiles}
            unknowns[..., np.flatnonzero(spec.unknowns[1] == place)] *= sign[:, draws.kept, None]
    return replace(draws, values=values, profiles=profiles)
