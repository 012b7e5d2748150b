"""With no events and no sampled causes, a graph's nodes have independent posteriors, so each is fitted alone."""

import dataclasses
import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from phylocause.inference.densities import constrained, unconstrain
from phylocause.inference.evidence import Estimate
from phylocause.inference.gaussian.gram import gram_matrix, new_columns, new_scratch
from phylocause.inference.importance import Bump, log_sum, normalised
from phylocause.inference.settings import Settings
from phylocause.models.causal.draws import State
from phylocause.models.causal.nodes import Node
from phylocause.models.causal.sampler.state import scalar_blocks
from phylocause.models.causal.spec import Spec
from phylocause.models.checks.comparing.causal import coefficient_priors, measurements
from phylocause.models.checks.comparing.gaussian import coefficient_posterior
from phylocause.models.checks.comparing.parts import CausalPart, MarkovPart
from phylocause.models.design import Predictor
from phylocause.models.markov.causes import Character
from phylocause.models.markov.spec import MarkovSpec
from phylocause.models.priors import prior_density

_EVIDENCE_DRAWS = 1000


@dataclass(frozen=True, eq=False)
class _Known(Predictor):
    """A predictor that carries its own values, so that its causes need not be in the model."""

    source: Predictor

    @property
    def scale(self) -> float:
        return self.source.scale

    @property
    def centre(self) -> float:
        return self.source.centre

    @cached_property
    def _values(self) -> np.ndarray:
        return self.source.expected()

    def column(self, values: Mapping[str, np.ndarray]) -> np.ndarray:
        return self._values


class NodePart(CausalPart):
    @cached_property
    def evidence(self) -> Estimate:
        """By importance sampling over its few scalars, from a t distribution a little wider than their posterior."""
        [_, scalars], values = scalar_blocks(self.spec, {}), self.posterior[0].values
        u = np.array([unconstrain(p.link, values[p.key].ravel()) for p in scalars])
        bump = Bump(u.mean(axis=1), 1.3 * np.atleast_2d(np.cov(u)))
        points = bump.draw(_EVIDENCE_DRAWS, self.settings.generators(2, 1)[0])
        logs = sum(map(prior_density, scalars, points.T)) - bump.log_density(points)
        for row in np.flatnonzero(np.isfinite(logs)):
            own = {p.key: float(constrained(p.link, value)) for p, value in zip(scalars, points[row], strict=True)}
            logs[row] += _log_likelihood(self.spec, own)
        error = (normalised(logs) * len(logs)).std() / math.sqrt(len(logs))
        return Estimate(float(log_sum(logs)) - math.log(len(logs)), float(error))


class CharacterPart(MarkovPart):
    @property
    def evidence(self) -> Estimate:
        return self.posterior[0].log_evidence


def _log_likelihood(spec: Spec, parameters: Mapping[str, float]) -> float:
    """Of a spec's one node, in the user's units, with normal coefficients integrated out."""
    [node], branches = spec.nodes, spec.layout.branches
    state = State(spec, parameters, np.zeros(0, int), {})
    traits, (mean, sd) = state.process(node), coefficient_priors(state, node)
    measured, traits.noise[0], rest = measurements(state, node)
    columns = np.array([np.ones(len(measured)), *node.columns({})])
    design = new_columns(branches, np.vstack([columns, measured - mean @ columns]))
    gram, log_norm = gram_matrix(branches, traits, 0, design, new_scratch(branches, len(design)))
    squares = gram[-1, -1] - gram[-1, :-1] @ coefficient_posterior(gram, 0 * mean, sd)[0]
    log_norm += np.linalg.slogdet(np.eye(len(sd)) + np.outer(sd, sd) * gram[:-1, :-1])[1]
    return float(rest.sum() - 0.5 * (log_norm + squares))


def is_separable(spec: object) -> bool:
    return isinstance(spec, Spec) and not (
        spec.has_events or spec.unknowns.size or spec.heavy_nodes or spec.dependences
    )


class SharedNodes:
    """Hands out one part for each distinct node, however many graphs have it."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.parts: dict[Hashable, NodePart | CharacterPart] = {}

    def of(self, spec: Spec) -> list[NodePart | CharacterPart]:
        return [*(self._node(spec, node) for node in spec.nodes), *(self._character(spec, c) for c in spec.characters)]

    def _node(self, spec: Spec, node: Node) -> NodePart | CharacterPart:
        predictors = tuple(_Known((), predictor) for predictor in node.predictors)
        data = [node.trait.value, node.trait.groups, *(predictor.column({}) for predictor in predictors)]
        parameters = frozenset((*node.coefficients, *node.scales))
        key = spec.layout, node.process, node.is_centred, parameters, frozenset(array.tobytes() for array in data)
        alone = dataclasses.replace(
            spec,
            nodes=(dataclasses.replace(node, predictors=predictors),),
            characters=(),
            needed={node.name: np.zeros(len(spec.layout.tips), bool)},
        )
        return self.parts.setdefault(key, NodePart(alone, self._settings()))

    def _character(self, spec: Spec, character: Character) -> NodePart | CharacterPart:
        space = character.space
        key = spec.layout, character.rates, character.structure.index.tobytes(), space.root_weights.tobytes()
        alone = MarkovSpec(spec.dag, spec.study, space, (character.structure,), ((),), False, {})
        vars(alone).update(structure=character.structure, rates=list(character.rates))
        return self.parts.setdefault((*key, space.traits[0].name, space.labels), CharacterPart(alone, self._settings()))

    def _settings(self) -> Settings:
        """A seed for each part, so that their errors are independent."""
        return dataclasses.replace(self.settings, seed=self.settings.seed + len(self.parts))
