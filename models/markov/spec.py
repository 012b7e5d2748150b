"""One frozen specification of discrete traits whose rates may depend on one another, as one chain of joint states."""

import dataclasses
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import networkx as nx
import numpy as np

from phylocause.data.study import Study
from phylocause.graphs.errors import InputError, listing
from phylocause.graphs.layout import Layout
from phylocause.inference.densities import NONE
from phylocause.inference.markov.likelihood import GIVEN
from phylocause.models.markov.states import StateSpace, check_size, joint_space
from phylocause.models.markov.structures import (
    Structure,
    joint_structure,
    rate_parameters,
    read_structure,
    with_unseen_states,
)
from phylocause.models.options import annotate, present_of
from phylocause.models.priors import Parameter, Prior, match_priors
from phylocause.models.variables import FEWEST_SPECIES, Factor, is_discrete, read_character, study_layout, with_order

EVENT_CHANCE = 0.5
MOST_RATES = 200
MOST_CLASSES = 4
MOST_PAIR_STATES = 25


@dataclass(frozen=True, eq=False)
class MarkovSpec:
    dag: nx.DiGraph
    study: Study
    space: StateSpace  # its traits are the measured ones, then the hidden classes of any that have them
    structures: tuple[Structure, ...]  # by trait
    causes: tuple[tuple[int, ...], ...]
    has_events: bool
    given_priors: Mapping[str, Prior]

    @property
    def layout(self) -> Layout:
        return self.space.layout

    @property
    def traits(self) -> list[Factor]:
        return [trait for trait in self.space.traits if trait.observed.any()]

    @property
    def arrows(self) -> list[tuple[int, int]]:
        measured = range(len(self.traits))
        return [(cause, outcome) for outcome in measured for cause in self.causes[outcome] if cause in measured]

    @property
    def event_chance(self) -> float:
        return EVENT_CHANCE * self.has_events

    @cached_property
    def structure(self) -> Structure:
        return joint_structure(self.space.traits, self.structures, self.causes)

    @cached_property
    def rates(self) -> list[Parameter]:
        defaults, given = rate_parameters(self.layout, self.structure.labels), self.given_priors
        return [dataclasses.replace(p, prior=given.get(p.key) or given.get(p.name) or p.prior) for p in defaults]

    @property
    def parameters(self) -> list[Parameter]:
        """The rates, and then those below the event, which have the same priors."""
        return self.rates + [dataclasses.replace(p, name="clade_rate") for p in self.rates if self.has_events]

    @cached_property
    def relabellings(self) -> np.ndarray:
        """Each order of the rates that only renames hidden classes, and so changes neither likelihood nor prior."""
        index, level_of, orders = self.structure.index, self.space.level_of, []
        sizes = [len(trait.levels) for trait in self.space.traits]
        choices = [
            [tuple(range(size))] if number < len(self.traits) else itertools.permutations(range(size))
            for number, size in enumerate(sizes)
        ]
        for renaming in itertools.product(*choices):
            state = np.ravel_multi_index(
                [np.array(new)[old] for new, old in zip(renaming, level_of, strict=True)], sizes
            )
            order = np.empty(len(self.rates), int)
            order[index[index != NONE]] = index[np.ix_(state, state)][index != NONE]
            if all(self.rates[i].prior == self.rates[j].prior for i, j in enumerate(order)):
                orders.append(order)
        return np.array(orders)

    def in_class_order(self, u: np.ndarray) -> np.ndarray:
        """Log rates, along the last axis, with the hidden classes renamed from slowest to fastest."""
        score, index = np.zeros(len(self.rates)), self.structure.index
        for outcome, causes in enumerate(self.causes):
            for hidden in (cause for cause in causes if cause >= len(self.traits)):
                old, new = np.nonzero((index != NONE) & np.not_equal.outer(*[self.space.level_of[outcome]] * 2))
                score[index[old, new]] = self.space.level_of[hidden, old]
        best = (u[..., self.relabellings] @ score).argmax(axis=-1)
        return np.take_along_axis(u, self.relabellings[best], axis=-1)

    def without_events(self) -> "MarkovSpec":
        graph = self.dag.copy()
        graph.add_nodes_from([trait.name for trait in self.traits], events=False)
        return dataclasses.replace(self, dag=graph, has_events=False)

    def without_arrow(self, cause: int, outcome: int) -> "MarkovSpec":
        causes = tuple(tuple(c for c in own if (c, i) != (cause, outcome)) for i, own in enumerate(self.causes))
        return dataclasses.replace(self, causes=causes)

    def with_rate_prior(self, shift: float, stretch: float) -> "MarkovSpec":
        """The default prior, moved and stretched in logs."""
        centre, sd = rate_parameters(self.layout, [""])[0].prior.parameters
        return dataclasses.replace(self, given_priors={"rate": Prior("LogNormal", (centre + shift, sd * stretch))})

    @property
    def notes(self) -> list[str]:
        return []


def is_markov_graph(graph: nx.DiGraph, study: Study) -> bool:
    """All of its traits are discrete, and all of its arrows act along the tree."""
    others = ("regimes", "latent", "trials", "offset")
    if any(any(map(own.get, others)) or own.get("events") == "shifts" for own in graph.nodes.values()):
        return False
    traits = [(name, own) for name, own in graph.nodes.items() if present_of(study, name) == name]
    has_history = all(timing == "history" for *_, timing in graph.edges(data="timing"))
    return has_history and all(is_discrete(study, name, own.get("family"), own.get("se")) for name, own in traits)


def markov_graph(
    study: Study, columns: Sequence[str], arrows: Sequence[tuple[str, str]] = (), **options: Any
) -> nx.DiGraph:
    """Traits that act on each other are unrolled over time, each depending on the past of both."""
    graph = nx.DiGraph()
    graph.add_nodes_from(columns, family="discrete")
    if len(graph) < len(columns):
        raise InputError(f"'{columns[0]}' is given twice. Name two different traits.")
    if any((b, a) in arrows for a, b in arrows):
        arrows = [(f"past({a})", b) for a, b in (*arrows, *zip(columns, columns, strict=True))]
    graph.add_edges_from(arrows, timing="history")
    annotate(graph, study, **options)
    return graph


def pair_specs(
    study: Study, x: str, y: str, priors: Mapping[str, Any] | None = None, **options: Any
) -> dict[str, MarkovSpec]:
    """Pagel's four models."""
    layout = study_layout(study)
    pair = [read_character(study, layout, column) for column in (x, y)]
    check_size(layout, pair, len(pair[0].levels) * len(pair[1].levels), MOST_PAIR_STATES)
    if (both := int((pair[0].observed & pair[1].observed).sum())) < FEWEST_SPECIES:
        raise InputError(f"Too few species: {both} have states of both '{x}' and '{y}'. Add species that have both.")
    if isinstance(priors, Mapping) and priors.keys() - {"rate"}:
        raise InputError("The four models name their rates differently, so give one prior for all, as {'rate': ...}.")
    arrows = {"independent": [], f"{x} -> {y}": [(x, y)], f"{y} -> {x}": [(y, x)], "mutual": [(x, y), (y, x)]}
    specs = {}
    for name, own in arrows.items():
        specs[name] = specify_markov(markov_graph(study, [x, y], own, **options), study, priors)
        priors = specs[name].given_priors and {"rate": specs[name].given_priors["rate"]}
    return specs


def specify_markov(graph: nx.DiGraph, study: Study, priors: Mapping[str, Any] | None = None) -> MarkovSpec:
    layout = study_layout(study)
    names = [name for name in graph if present_of(study, name) == name]
    options = [graph.nodes[name] for name in names]
    traits = [
        with_order(read_character(study, layout, n, own.get("reference")), own.get("order"), own.get("reference"))
        for n, own in zip(names, options, strict=True)
    ]
    traits = [with_unseen_states(study, trait, own.get("rates")) for trait, own in zip(traits, options, strict=True)]
    check_size(layout, traits, math.prod(len(trait.levels) for trait in traits))
    structures = [read_structure(trait, own.get("rates")) for trait, own in zip(traits, options, strict=True)]
    causes = [sorted({names.index(present_of(study, c)) for c in graph.pred[n]} - {i}) for i, n in enumerate(names)]
    roots = [own.get("root", "equal") for own in options]
    for number, own in enumerate(options):
        if classes := _hidden_classes(traits[number], own.get("rate_classes", 1)):
            causes[number].append(len(traits))
            traits, structures, causes = [*traits, classes], [*structures, read_structure(classes)], [*causes, []]
            roots.append(roots[number] if str(roots[number]).lower() in ("stationary", "fitzjohn") else "equal")

    events = {own.get("events", True) for own in options}
    if events not in ({True}, {False}):
        raise InputError(f"`events` must be True or False, and the same for all of {listing(names)}.")
    space = joint_space(layout, traits, roots)
    spec = MarkovSpec(graph, study, space, tuple(structures), tuple(map(tuple, causes)), True in events, {})
    if spec.has_events and space.root_rule != GIVEN:
        raise InputError(f"A singular event needs fixed weights at the root, not '{roots[0]}'. Use events=False.")
    if (count := len(spec.structure.labels)) > MOST_RATES:
        raise InputError(
            f"The model would have {count:,} rates, and the limit is {MOST_RATES}. Merge some states, or let changes "
            "share rates, as with rates='equal'."
        )
    space.require_possible(spec.structure.matrix(np.ones(count)))
    if not isinstance(priors or {}, Mapping):
        raise InputError("`priors` maps parameters to distributions, as in {'rate': pm.Exponential.dist(10)}.")
    return dataclasses.replace(spec, given_priors=match_priors(priors, spec.rates)) if priors else spec


def _hidden_classes(trait: Factor, count: Any) -> Factor | None:
    """Hidden rate classes (Beaulieu et al. 2013) are a cause that is missing in every species."""
    if isinstance(count, bool) or not isinstance(count, Integral) or not 1 <= int(count) <= MOST_CLASSES:
        raise InputError(f"`rate_classes` is a whole number from 1 to {MOST_CLASSES}, not {count!r}.")
    if count == 1:
        return None
    levels = ("slow", "fast") if count == 2 else ("slow", *(f"middle {i}" for i in range(1, int(count) - 1)), "fast")
    return Factor(f"class({trait.name})", "", levels, np.ones((len(trait.allowed), len(levels)), bool))
