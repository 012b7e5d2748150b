"""One frozen specification of a graph with shapes in it."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import networkx as nx
import numpy as np

from phylocause.data.study import Study
from phylocause.graphs.dags import causal_order, terms_of
from phylocause.graphs.errors import InputError, listing
from phylocause.graphs.layout import Layout
from phylocause.inference.densities import LOG, LOGIT
from phylocause.models.contrasts import contrast_scale
from phylocause.models.design import Predictor, check_design, expand
from phylocause.models.priors import Parameter, Prior, match_priors
from phylocause.models.processes import Process, find_process
from phylocause.models.shapes.shrinkage import Reduced, covariance_parameters
from phylocause.models.shapes.species import SpeciesMeans, complete_species, require_distances, vector_columns
from phylocause.models.variables import Continuous, Factor, Variable, read_variable, study_layout, unmeasured

PROCESSES = ("lambda", "brownian", "iid")
# A measurement is a vector of one part, with so much shrinkage that its variance is sigma**2.
FIXED_SHRINKAGE = 1e7


@dataclass(frozen=True, eq=False)
class Node:
    """`intercept + sum(effect * predictor) + u`, where u evolves along the tree with one covariance among its parts."""

    name: str
    response: Reduced
    means: SpeciesMeans | None  # None for a single measurement
    process: Process
    jumps: bool
    predictors: tuple[Predictor, ...]
    prior_sds: np.ndarray  # of each standardised effect of a single measurement
    # By name: sigma, shrinkage, pagel_lambda and within_ratio, where the node has them.
    scalars: Mapping[str, Parameter]
    scales: tuple[Parameter, ...]  # of each effect on a vector

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return (*self.scalars.values(), *self.scales)

    @cached_property
    def columns(self) -> np.ndarray:
        """By tip: the predictors, and then the response."""
        return np.column_stack([*(predictor.expected() for predictor in self.predictors), self.response.scores])

    def steps(self, layout: Layout, pagel_lambda: Any, within_ratio: Any) -> Any:
        """Each branch's variance without events. The three processes differ only in lambda, and in iid's depth."""
        branches, sampling = layout.branches, np.zeros(layout.n_nodes)
        sampling[branches.tip_nodes] = 1 / self.means.counts if self.means else 0.0
        tips = (branches.second == 0) * (1.0 if self.process.name == "iid" else branches.depth)
        share = {"lambda": pagel_lambda, "brownian": 1.0, "iid": 0.0}[self.process.name]
        return share * branches.length + (1 - share) * tips + within_ratio * sampling


@dataclass(frozen=True, eq=False)
class ShapeSpec:
    dag: nx.DiGraph
    study: Study
    layout: Layout
    nodes: tuple[Node, ...]
    shared: tuple[Parameter, ...]  # the jump ratio and the event rate, or nothing
    given_priors: Mapping[str, Prior]
    notes: tuple[str, ...]

    @property
    def parameters(self) -> list[Parameter]:
        return [*(parameter for node in self.nodes for parameter in node.parameters), *self.shared]

    @property
    def arrows(self) -> dict[str, tuple[Node, int]]:
        return {f"{p.name} -> {node.name}": (node, j) for node in self.nodes for j, p in enumerate(node.predictors)}

    def without_events(self) -> "ShapeSpec":
        return dataclasses.replace(
            self, nodes=tuple(dataclasses.replace(n, jumps=False) for n in self.nodes), shared=()
        )


def specify_shapes(graph: nx.DiGraph, whole: Study, priors: Mapping[str, Any] | None) -> ShapeSpec:
    """Check a graph, whose nodes carry their options, against a study."""
    vectors = {name: columns for name in graph if (columns := vector_columns(whole, name))}
    others = sorted(set(graph) - set(vectors))
    study, notes = complete_species(whole, [column for own in vectors.values() for column in own], others)
    layout = study_layout(study)
    variables = {
        name: read_variable(study, layout, name, **{key: graph.nodes[name].get(key) for key in ("family", "reference")})
        for name in others
    }
    for name in vectors:
        if graph.out_degree(name):
            raise InputError(f"'{name}' can only be an outcome. Remove its arrow to {listing(graph[name])}.")
    for name, variable in variables.items():
        if isinstance(variable, Factor) and (graph.in_degree(name) or not graph.out_degree(name)):
            raise InputError(f"'{name}' is discrete, and beside a shape it can only be a cause. Correct its arrows.")
        if isinstance(variable, Continuous) and variable.has_individuals:
            notes.append(f"Each species' mean '{name}' was taken as exact.")
    nodes = [
        _node(graph, layout, name, variables, SpeciesMeans.of(study, vectors[name]) if name in vectors else None)
        for name in causal_order(graph)
        if not isinstance(variables.get(name), Factor)
    ]
    shared = [
        Parameter("jump_ratio", None, Prior("LogNormal", (2.0, 2.0)), LOG, start=math.exp(2)),
        Parameter("event_rate", None, Prior("Exponential", (1.0,)), LOG, start=1.0),
    ] * any(node.jumps for node in nodes)
    if not isinstance(priors, Mapping | None):
        raise InputError("`priors` maps parameters to distributions, as in {'effect_scale': pm.HalfNormal.dist(1)}.")
    given = match_priors(priors or {}, [*(p for node in nodes for p in node.parameters), *shared])

    def chosen(parameter: Parameter) -> Parameter:
        return dataclasses.replace(parameter, prior=given.get(parameter.key, parameter.prior))

    nodes = [
        dataclasses.replace(
            n, scalars={key: chosen(p) for key, p in n.scalars.items()}, scales=tuple(map(chosen, n.scales))
        )
        for n in nodes
    ]
    return ShapeSpec(graph, study, layout, tuple(nodes), tuple(map(chosen, shared)), given, tuple(notes))


def _node(
    graph: nx.DiGraph, layout: Layout, name: str, variables: Mapping[str, Variable], means: SpeciesMeans | None
) -> Node:
    options = graph.nodes[name]
    process, jumps = find_process(options.get("process", "lambda")), options.get("events", True)
    if process.name not in PROCESSES:
        raise InputError(f"In a graph with a shape, the process of '{name}' must be one of {listing(PROCESSES)}.")
    if not isinstance(jumps, bool | np.bool_):
        raise InputError(f"`events` must be True or False, not {jumps!r}.")
    if not process.has_tip_variance:
        require_distances(layout)
    predictors, unit = expand(name, terms_of(graph, name), variables), process.sigma_unit(layout.height)
    if means:
        response, change = Reduced.of(means.flat, means.dimension), 1.0
        scalars = list(covariance_parameters(name, response.scale * unit))
        # What `check_design` reads of an outcome. Any one direction of the shape will do.
        trait = dataclasses.replace(unmeasured(name, len(means.flat)), value=response.scores.sum(axis=1))
    else:
        trait = cast(Continuous, variables[name])
        response, change = Reduced(trait.value[:, None], np.eye(1), trait.scale, 1), contrast_scale(layout, trait.value)
        unit *= trait.scale
        scalars = [Parameter("sigma", name, Prior("HalfNormal", (0.0, 2 * unit)), LOG, unit, start=0.7)]
    check_design(trait, predictors, trait.observed)
    if process.shape:
        scalars.append(Parameter("pagel_lambda", name, Prior("Uniform", (0.0, 1.0)), LOGIT, start=0.5))
    # With equal numbers of specimens, lambda already holds the sampling error of the means.
    if means and (np.ptp(means.counts) or (means.counts[0] > 1 and process.name == "brownian")):
        scalars.append(Parameter("within_ratio", name, Prior("HalfNormal", (0.0, 2.0)), LOG, start=0.3))
    products = [np.prod([cause.value for cause in predictor.continuous], axis=0) for predictor in predictors]
    sds = np.array([change / contrast_scale(layout, own) if own.ndim else 1.0 for own in products])
    scales = [
        Parameter(
            "effect_scale",
            f"{p.name} -> {name}",
            Prior("HalfNormal", (0.0, sd / p.scale)),
            LOG,
            1 / p.scale,
            start=sd / 3,
        )
        for p, sd in zip(predictors, sds.tolist(), strict=True)
    ] * bool(means)
    return Node(
        name, response, means, process, bool(jumps), tuple(predictors), sds, {p.name: p for p in scalars}, tuple(scales)
    )
