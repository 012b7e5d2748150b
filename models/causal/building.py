"""Checking a graph against a study, and turning it into a specification."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import networkx as nx
import numpy as np

from phylocause.data.study import Study
from phylocause.graphs.dags import causal_order, terms_of
from phylocause.graphs.errors import InputError, listing
from phylocause.inference.densities import LOG
from phylocause.models.causal.nodes import Node, new_node, new_spread, node_process
from phylocause.models.causal.spec import Spec
from phylocause.models.causal.tracks import Past, Track, brownian_past, markov_past
from phylocause.models.design import Predictor, check_covariance, check_design, expand
from phylocause.models.families import Outcome, counted_outcome, discrete_outcome
from phylocause.models.markov.causes import Character, joint_cause, read_cause
from phylocause.models.markov.spec import MarkovSpec, specify_markov
from phylocause.models.measurement import with_drags, with_rounding
from phylocause.models.options import present_of
from phylocause.models.priors import Parameter, Prior, match_priors
from phylocause.models.variables import (
    Continuous,
    Factor,
    Variable,
    family_name,
    read_variable,
    study_layout,
    unmeasured,
    with_order,
)
from phylocause.models.verdicts import LEAST_REPLICATES


def specify(graph: nx.DiGraph, study: Study, priors: Mapping[str, Any] | None = None) -> Spec:
    """The graph's nodes carry their options."""
    if not isinstance(priors or {}, Mapping):
        raise InputError("`priors` maps parameters to distributions, as in {'effect': pm.Normal.dist(0, 1)}.")
    reader = _Reader(graph, study)
    # Outcomes first, so that collinear causes are reported under the trait that they cause.
    nodes = [node for name in reader.order[::-1] for node in reader.nodes_of(name)[::-1]][::-1]
    if not nodes:
        raise InputError(f"Discrete traits alone, such as {listing(graph)}, need timing='history' on every arrow.")
    has_events = any(node.jumps for node in nodes)
    spec = Spec(
        graph,
        study,
        reader.layout,
        tuple(nodes),
        tuple(reader.characters),
        tuple(reader.dependences),
        Parameter("event_rate", None, Prior("Exponential", (1.0,)), LOG, start=1.0) if has_events else None,
        Parameter("jump_ratio", None, Prior("LogNormal", (2.0, 2.0)), LOG, start=math.exp(2)) if has_events else None,
        reader.needed,
        {},
    )
    return spec.with_priors(match_priors(priors or {}, spec.parameters))


class _Reader:
    def __init__(self, graph: nx.DiGraph, study: Study) -> None:
        self.graph, self.study, self.layout = graph, study, study_layout(study)
        self.outcomes: dict[str, Outcome] = {}
        self.pasts: dict[str, Past] = {}
        traits = graph.subgraph(name for name in graph if present_of(study, name) == name)
        self.variables = {name: self._read(name, options) for name, options in sorted(traits.nodes.items())}
        self._check_timings()
        self.characters, self.dependences = self._markov_traits()
        self.linked = _link_covarying(traits, self.variables, self.outcomes)
        markov = {factor.name for character in self.characters for factor in character.factors}
        self.order = [name for name in causal_order(self.linked) if name not in markov]

        self.needed = {name: np.zeros(len(self.layout.tips), bool) for name in self.variables}
        for name in self.order[::-1]:
            for cause in self.linked.predecessors(name):
                if not self._is_history(cause, name):
                    self.needed[cause] |= self.needed[name] | self.variables[name].observed

    def _read(self, name: str, options: Mapping[str, Any]) -> Variable:
        if options.get("latent"):
            if not self.graph.out_degree(name) or family_name(name, options.get("family") or "normal") != "continuous":
                raise InputError(
                    f"The latent '{name}' must be continuous, and a cause of something. Correct the graph."
                )
            return unmeasured(name, len(self.layout.tips))
        kind = (family := options.get("family")) and family_name(name, family)
        for option, wanted in (("trials", "binomial"), ("offset", "count")):
            if options.get(option) is not None and kind != wanted:
                raise InputError(f"Only a {wanted} takes `{option}`, and '{name}' is {kind}. Remove one of the two.")
        if kind in ("count", "binomial"):
            self.outcomes[name] = counted_outcome(self.study, self.layout, name, {**options, "family": kind})
            return self.outcomes[name].variable
        variable = read_variable(
            self.study, self.layout, name, family=family, reference=options.get("reference"), se=options.get("se")
        )
        if isinstance(variable, Continuous):
            return with_rounding(self.layout, variable)
        variable = with_order(variable, options.get("order"), options.get("reference"))
        if any(not self._is_history(cause, name) for cause in self.graph.predecessors(name)):
            self.outcomes[name] = discrete_outcome(variable, options)
            return self.outcomes[name].variable
        return variable

    def _is_history(self, cause: str, outcome: str) -> bool:
        return self.graph.get_edge_data(cause, outcome, {}).get("timing") == "history"

    def _check_timings(self) -> None:
        for written, name in (edge for edge in self.graph.edges if self._is_history(*edge)):
            cause, outcome = self.variables[present_of(self.study, written)], self.variables[name]
            if written != cause.name and isinstance(outcome, Continuous):
                problem = "only discrete traits can act from their past in this way"
            elif isinstance(cause, Continuous) and (isinstance(outcome, Factor) or name in self.outcomes):
                problem = f"'{name}' is discrete or a count, so it has no optimum to follow a continuous cause"
            elif name in self.outcomes:
                problem = f"'{name}' is a count or has 'present' causes too, and a liability has no rates to depend on"
            elif cause.name in self.outcomes or not cause.observed.any() or not outcome.observed.any():
                problem = f"'{cause.name}' or '{name}' is latent or has a liability, so its history cannot be traced"
            elif any(cause.name in product for product in self.graph.nodes[name].get("products", ())):
                problem = f"'{cause.name}' is part of a product"
            else:
                continue
            raise InputError(f"'{written} -> {name}' cannot have the timing 'history': {problem}. Use 'present'.")

    def _markov_traits(self) -> tuple[list[Character], list[MarkovSpec]]:
        """Discrete traits that depend on one another's history are one chain of joint states."""
        names = [name for name, own in self.variables.items() if isinstance(own, Factor) and name not in self.outcomes]
        own = self.graph.subgraph(node for node in self.graph if present_of(self.study, node) in names)
        joined = nx.Graph(own)
        joined.add_edges_from((node, present_of(self.study, node)) for node in own)
        characters, dependences = [], []
        for group in sorted(map(sorted, nx.connected_components(joined))):
            if len(group) == 1:
                characters.append(read_cause(self.layout, self.variables[group[0]], own.nodes[group[0]]))  # type: ignore[arg-type]
                continue
            part = nx.DiGraph()
            part.add_nodes_from((node, own.nodes[node]) for node in group)
            part.add_edges_from(own.subgraph(group).edges(data=True))
            dependences.append(specify_markov(part, self.study))
            characters.append(joint_cause(dependences[-1]))
            self.variables |= {factor.name: factor for factor in characters[-1].factors}
        return characters, dependences

    def nodes_of(self, name: str) -> list[Node]:
        layout, options, outcome = self.layout, self.graph.nodes[name], self.outcomes.get(name)
        variable, causes = self.variables[name], {c: self.variables[c] for c in self.linked.predecessors(name)}
        present = self.needed[name] | variable.observed
        lasting = [cause for cause in causes if self._is_history(cause, name)]
        process = node_process(name, options, is_liability=bool(outcome), has_history=bool(lasting))
        terms = terms_of(self.linked, name)
        hidden = [c for term in terms if len(term) > 1 for c in term if not causes[c].observed.any()]
        if hidden:
            raise InputError(f"The latent '{hidden[0]}' cannot be part of a product or a power. Remove that term.")
        measured_terms = [term for term in terms if causes[term[0]].observed.any()]
        predictors = [
            dataclasses.replace(p, via=f"history({p.name} -> {name})") if p.parts[0][0].name in lasting else p
            for p in expand(name, terms, causes)
        ]
        parts: dict[str, Any] = {"tracks": tuple(self._track(p) for p in predictors if p.via), "outcome": outcome}
        if outcome:
            check_design(unmeasured(name, len(present)), expand(name, measured_terms, causes), variable.observed)
            # A liability needs one level for each species, so a polymorphic cell is sampled.
            self.needed[name] = present
            traits = [unmeasured(f"liability({own})", len(present), own) for own in outcome.liabilities]
            self.needed |= dict.fromkeys((trait.name for trait in traits), present)
        else:
            assert isinstance(variable, Continuous)
            if variable.observed.any():
                check_design(variable, expand(name, measured_terms, causes), variable.observed)
            check_covariance(
                layout, variable, process, np.where(variable.exact, not variable.rounding, self.needed[name])
            )
            at_tips = [v for c, v in causes.items() if isinstance(v, Continuous) and not self._is_history(c, name)]
            trait, parts["drags"] = with_drags(variable, at_tips)
            traits = [trait]

        kind, jumps = "effect" if self.graph.in_degree(name) else "association", options.get("events", True)
        factors = [own for c, own in causes.items() if isinstance(own, Factor) and self.graph.has_edge(c, name)]
        origins = [read_cause(layout, factor, {"rates": "equal"}) for factor in factors if jumps]
        # Among fewer origins a spread could not be told from the effect, and would only take the place of an event.
        origins = [cause for cause in origins if cause.least_changes >= LEAST_REPLICATES]
        return [
            new_node(
                layout,
                t,
                process,
                jumps,
                predictors,
                kind,
                spreads=tuple(new_spread(c, t.stands_for or name) for c in origins),
                **parts,
            )
            for t in traits
        ]

    def _track(self, predictor: Predictor) -> Track:
        """All the outcomes of a cause share its one past."""
        [(cause, level)], n_tips = predictor.parts, len(self.layout.tips)
        if cause.name not in self.pasts:
            self.pasts[cause.name] = (
                markov_past(read_cause(self.layout, cause, self.graph.nodes[cause.name]))
                if isinstance(cause, Factor)
                else brownian_past(self.layout, cause)
            )
        self.needed[predictor.via] = np.ones(n_tips, bool)
        return Track(self.pasts[cause.name], level, unmeasured(predictor.via, n_tips))


def _link_covarying(
    graph: nx.DiGraph, variables: Mapping[str, Variable], outcomes: Mapping[str, Outcome]
) -> nx.DiGraph:
    """Let a formula's parentless predictors covary, by regressing each on those before it, factors and counts first."""
    linked = graph.copy()
    continuous = {name for name, own in variables.items() if isinstance(own, Continuous) and name not in outcomes}
    for pair in graph.graph.get("covary", ()):
        if all(name in graph and not graph.in_degree(name) and variables[name].observed.any() for name in pair):
            first, second = sorted(pair, key=lambda name: (name in continuous, name))
            if second in continuous:
                linked.add_edge(first, second)
    return linked
