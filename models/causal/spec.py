"""One frozen specification of a causal model. The PyMC graph and the compiled sampler are both made from it."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import networkx as nx
import numpy as np

from phylocause.data.study import Study
from phylocause.graphs.causal.advice import advice
from phylocause.graphs.errors import InputError, listing
from phylocause.graphs.layout import Layout
from phylocause.models.causal.nodes import Node
from phylocause.models.causal.tracks import Past
from phylocause.models.design import Predictor
from phylocause.models.families import Outcome
from phylocause.models.markov.causes import Character
from phylocause.models.markov.spec import MarkovSpec
from phylocause.models.options import present_of
from phylocause.models.priors import Parameter, Prior
from phylocause.models.variables import Factor, Variable


@dataclass(frozen=True, eq=False)
class Spec:
    dag: nx.DiGraph
    study: Study
    layout: Layout
    nodes: tuple[Node, ...]  # causes first
    characters: tuple[Character, ...]
    dependences: tuple[MarkovSpec, ...]  # each character of several traits, as a model of its own
    event_rate: Parameter | None
    jump_ratio: Parameter | None
    needed: Mapping[str, np.ndarray]  # by variable: the species where the model needs its true value
    given_priors: Mapping[str, Prior]

    @property
    def has_events(self) -> bool:
        return self.event_rate is not None

    @property
    def outcomes(self) -> list[Outcome]:
        return list(dict.fromkeys(node.outcome for node in self.nodes if node.outcome))

    @cached_property
    def variables(self) -> list[Variable]:
        """Each node's trait, and then whatever else a predictor may hold."""
        markov = [factor for character in self.characters for factor in character.factors]
        smoothed = [track.smoothed for node in self.nodes for track in node.tracks]
        return [*(node.trait for node in self.nodes), *markov, *(o.variable for o in self.outcomes), *smoothed]

    @property
    def measured(self) -> list[Variable]:
        """The variables that are columns of the study."""
        return [variable for variable in self.variables if variable.observed.any()]

    @property
    def factors(self) -> list[Factor]:
        return [variable for variable in self.variables if isinstance(variable, Factor)]

    @property
    def parameters(self) -> list[Parameter]:
        own = [parameter for node in self.nodes for parameter in (*node.coefficients, *node.scales, *node.gaps)]
        own += [rate for character in self.characters for rate in character.rates]
        return own + [parameter for parameter in (self.jump_ratio, self.event_rate) if parameter]

    @property
    def arrows(self) -> list[tuple[Node, Predictor, Parameter]]:
        pairs = ((node, *pair) for node in self.nodes for pair in zip(node.predictors, node.slopes, strict=True))
        return [(node, predictor, slope) for node, predictor, slope in pairs if slope.name == "effect"]

    def sampled(self, variable: Variable) -> np.ndarray:
        """The species whose true value is sampled. Every other unknown value is integrated out."""
        return self.needed[variable.name] & ~variable.exact

    def present(self, variable: Variable) -> np.ndarray:
        return self.needed[variable.name] | variable.observed

    @cached_property
    def unknowns(self) -> np.ndarray:
        """The sampled values, in order of species: a row of species, and a row of places in `variables`."""
        return np.array(np.nonzero(np.column_stack([self.sampled(variable) for variable in self.variables])))

    @property
    def pasts(self) -> list[Past]:
        return list(dict.fromkeys(track.past for node in self.nodes for track in node.tracks))

    @property
    def heavy_nodes(self) -> list[Node]:
        return [node for node in self.nodes if node.process.has_heavy_tails]

    @cached_property
    def present_dag(self) -> nx.DiGraph:
        """With each `past(x)` as x, so it may have cycles."""
        return nx.relabel_nodes(self.dag, {node: present_of(self.study, node) for node in self.dag})

    def variable(self, name: str | None) -> Variable:
        """A trait of the graph, which may go by its column's name. By default, the one that causes nothing."""
        if name is None:
            name, *others = dict.fromkeys(node.subject for node in self.nodes if not self.dag.succ[node.subject])
            if others:
                raise InputError(f"Say which trait you mean: the graph ends in {listing([name, *others])}.")
        traits = [variable for variable in self.variables if variable.name in self.dag]
        found = [v for v in traits if v.name == name] or [v for v in traits if v.column == name]
        if len(found) != 1:
            raise InputError(f"'{name}' is not one of the traits {listing(v.name for v in traits)}.")
        return found[0]

    def node(self, name: str) -> Node:
        """By its own name, or the first for a trait."""
        return next(node for node in self.nodes if name in (node.name, node.subject))

    def identifies(self, cause: str, outcome: str, effect: str = "direct") -> bool:
        """Whether the graph lets the measured traits determine an effect. A latent trait has no scale to do so in."""
        hidden = {node.name for node in self.nodes if node.is_latent}
        if not hidden or hidden & {cause, outcome}:
            return not hidden
        return advice(self.dag, cause, outcome, effect=effect).identified

    @cached_property
    def unidentified(self) -> set[str]:
        """The names of the effects that the graph cannot identify."""
        return {
            str(slope.element)
            for node, predictor, slope in self.arrows
            if not all(self.identifies(cause.name, node.subject) for cause, _ in predictor.parts)
        }

    def in_units(self, standardised: Mapping[str, Any]) -> dict[str, Any]:
        """Every parameter in the user's units."""
        values = {p.key: p.offset + p.unit * standardised[p.key] for p in self.parameters}
        for node in self.nodes:
            values[node.intercept.key] = node.user_intercept([standardised[p.key] for p in node.coefficients])
        return values

    def without_events(self) -> "Spec":
        nodes = tuple(dataclasses.replace(node, jumps=False, spreads=()) for node in self.nodes)
        return dataclasses.replace(self, nodes=nodes, event_rate=None, jump_ratio=None)

    def with_priors(self, priors: Mapping[str, Prior]) -> "Spec":
        def chosen(parameter: Any) -> Any:
            return parameter and dataclasses.replace(parameter, prior=priors.get(parameter.key, parameter.prior))

        of_rates = {key: prior for key, prior in priors.items() if key.partition("[")[0] == "rate"}
        return dataclasses.replace(
            self,
            nodes=tuple(node.with_priors(priors) for node in self.nodes),
            characters=tuple(dataclasses.replace(own, rates=tuple(map(chosen, own.rates))) for own in self.characters),
            dependences=tuple(dataclasses.replace(own, given_priors=of_rates) for own in self.dependences),
            event_rate=chosen(self.event_rate),
            jump_ratio=chosen(self.jump_ratio),
            given_priors=priors,
        )

    @property
    def notes(self) -> list[str]:
        """What the model assumed about its input, beyond the study's own notes."""
        return [note for node in self.nodes for note in getattr(node.variable, "notes", ())]
