"""One frozen specification of a causal model. The PyMC graph and the compiled sampler are both made from it."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import networkx as nx
import numpy as np

from phylocause.data.study import Study
from phylocause.graphs.dags import causal_order, terms_of
from phylocause.graphs.errors import InputError, listing
from phylocause.graphs.layout import Layout
from phylocause.inference.densities import LOG, LOGIT
from phylocause.models.contrasts import contrast_scale
from phylocause.models.design import Predictor, check_covariance, check_design, expand
from phylocause.models.markov.causes import Character, read_cause
from phylocause.models.measurement import Drag, with_drags, with_rounding
from phylocause.models.priors import Parameter, Prior, match_priors
from phylocause.models.processes import Process, find_process
from phylocause.models.variables import Continuous, Factor, Variable, read_variable, study_layout
from phylocause.models.verdicts import LEAST_REPLICATES

# Nearly half of it is too small to matter, and the rest is spread almost evenly in logs up to about 100.
_ORIGIN_RATIO = Prior("Gamma", (0.1, 100.0))


@dataclass(frozen=True, eq=False)
class Spread:
    """A discrete cause's effect varies among its origins: wherever it changes, the outcome also takes a normal step."""

    cause: Character
    ratio: Parameter  # the step's variance, over sigma**2


@dataclass(frozen=True, eq=False)
class Node:
    """A continuous trait: `intercept + sum(slope * predictor) + u`, where u evolves along the tree."""

    trait: Continuous
    process: Process
    jumps: bool
    predictors: tuple[Predictor, ...]
    intercept: Parameter
    slopes: tuple[Parameter, ...]
    sigma: Parameter
    shape: Parameter | None
    within_sd: Parameter | None
    drags: tuple[Drag, ...]
    spreads: tuple[Spread, ...]
    # The default intercept is the trait at its causes' means. A user's prior is for causes at zero.
    is_centred: bool = True

    @property
    def name(self) -> str:
        return self.trait.name

    @property
    def coefficients(self) -> tuple[Parameter, ...]:
        return (self.intercept, *self.slopes)

    @property
    def scales(self) -> tuple[Parameter, ...]:
        own = (self.sigma, self.shape, self.within_sd, *(spread.ratio for spread in self.spreads))
        return tuple(parameter for parameter in own if parameter)

    @property
    def shifts(self) -> np.ndarray:
        """What is added to each standardised predictor to put its zero at the user's zero."""
        return np.array([predictor.centre / predictor.scale for predictor in self.predictors])

    def columns(self, values: Mapping[str, Any]) -> list[Any]:
        shifts = self.shifts * (not self.is_centred)
        return [predictor.column(values) + shift for predictor, shift in zip(self.predictors, shifts, strict=True)]

    def mean(self, coefficients: Sequence[Any], values: Mapping[str, Any]) -> Any:
        """The regression's standardised value, from standardised coefficients and variables."""
        return sum(
            (b * column for b, column in zip(coefficients[1:], self.columns(values), strict=True)), coefficients[0]
        )

    def drag(self, values: Mapping[str, Any]) -> Any:
        """What to add to each species' measured mean, given the true values of its causes."""
        return sum((drag.loading * (values[drag.cause] - drag.sampled_cause) for drag in self.drags), 0.0)

    def user_intercept(self, coefficients: Sequence[Any]) -> Any:
        shifts = self.shifts * self.is_centred
        return self.trait.in_units(coefficients[0] - sum(b * s for b, s in zip(coefficients[1:], shifts, strict=True)))


@dataclass(frozen=True, eq=False)
class Spec:
    dag: nx.DiGraph
    study: Study
    layout: Layout
    nodes: tuple[Node, ...]  # causes first
    characters: tuple[Character, ...]
    event_rate: Parameter | None
    jump_ratio: Parameter | None
    needed: Mapping[str, np.ndarray]  # by variable: the species where some outcome depends on its true value
    given_priors: Mapping[str, Prior]

    @property
    def has_events(self) -> bool:
        return self.event_rate is not None

    @property
    def factors(self) -> list[Factor]:
        return [factor for character in self.characters for factor in character.factors]

    @property
    def variables(self) -> list[Variable]:
        return [*(node.trait for node in self.nodes), *self.factors]

    @property
    def parameters(self) -> list[Parameter]:
        own = [parameter for node in self.nodes for parameter in (*node.coefficients, *node.scales)]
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

    def node(self, name: str) -> Node:
        """The node of that name, or of that column."""
        found = [node for node in self.nodes if node.name == name]
        found = found or [node for node in self.nodes if node.trait.column == name]
        if len(found) != 1:
            raise InputError(f"'{name}' is not one of the continuous traits {listing(n.name for n in self.nodes)}.")
        return found[0]

    def in_units(self, standardised: Mapping[str, Any]) -> dict[str, Any]:
        """Every parameter in the user's units."""
        values = {p.key: p.offset + p.unit * standardised[p.key] for p in self.parameters}
        for node in self.nodes:
            values[node.intercept.key] = node.user_intercept([standardised[p.key] for p in node.coefficients])
        return values

    def without_events(self) -> "Spec":
        nodes = tuple(dataclasses.replace(node, jumps=False, spreads=()) for node in self.nodes)
        return dataclasses.replace(self, nodes=nodes, event_rate=None, jump_ratio=None)

    @property
    def notes(self) -> list[str]:
        """What the model assumed about its input, beyond the study's own notes."""
        return [note for node in self.nodes for note in node.trait.notes]


def specify(graph: nx.DiGraph, study: Study, priors: Mapping[str, Any] | None = None) -> Spec:
    """Check a graph, whose nodes carry their options, against a study."""
    layout = study_layout(study)
    variables = {
        name: read_variable(study, layout, name, **{key: options.get(key) for key in ("family", "reference", "se")})
        for name, options in sorted(graph.nodes.items())
    }
    variables |= {name: with_rounding(layout, v) for name, v in variables.items() if isinstance(v, Continuous)}
    factors = tuple(variable for variable in variables.values() if isinstance(variable, Factor))
    for factor in factors:
        if graph.in_degree(factor.name) or not graph.out_degree(factor.name):
            raise InputError(
                f"'{factor.name}' is discrete ({listing(factor.levels)}), and beside continuous traits it can only "
                "be a cause. For arrows among discrete traits alone, use timing='history', or pc.correlation_test. "
                f"If it is a measurement, say so with family={{'{factor.name}': 'continuous'}} "
                f"(--family {factor.name}=continuous)."
            )

    characters = {factor.name: read_cause(layout, factor, graph.nodes[factor.name]) for factor in factors}
    linked = _link_covarying(graph, variables)
    traits = [trait for name in causal_order(linked) if isinstance(trait := variables[name], Continuous)]
    needed = {name: np.zeros(len(layout.tips), bool) for name in variables}
    for trait in reversed(traits):
        for cause in linked.predecessors(trait.name):
            needed[cause] |= needed[trait.name] | trait.observed
    # Outcomes first, so that collinear causes are reported under the trait that they cause.
    nodes = tuple(_node(graph, linked, layout, variables, trait, needed[trait.name]) for trait in traits[::-1])[::-1]
    nodes = tuple(
        _with_spreads(node, [characters[c] for c in characters if graph.has_edge(c, node.name)]) for node in nodes
    )

    event_rate = jump_ratio = None
    if any(node.jumps for node in nodes):
        event_rate = Parameter("event_rate", None, Prior("Exponential", (1.0,)), LOG, start=1.0)
        jump_ratio = Parameter("jump_ratio", None, Prior("LogNormal", (2.0, 2.0)), LOG, start=math.exp(2))
    spec = Spec(graph, study, layout, nodes, tuple(characters.values()), event_rate, jump_ratio, needed, {})
    return _with_priors(spec, priors or {})


def _with_spreads(node: Node, causes: Sequence[Character]) -> Node:
    """Among fewer origins a spread could not be told from the effect, and would only take the place of an event."""
    spreads = [
        Spread(
            cause, Parameter("origin_ratio", f"{cause.factors[0].name} -> {node.name}", _ORIGIN_RATIO, LOG, start=0.05)
        )
        for cause in causes
        if node.jumps and cause.least_changes >= LEAST_REPLICATES
    ]
    return dataclasses.replace(node, spreads=tuple(spreads))


def _link_covarying(graph: nx.DiGraph, variables: Mapping[str, Variable]) -> nx.DiGraph:
    """Let a formula's parentless predictors covary, by regressing each on those before it, factors first."""
    linked = graph.copy()
    for pair in graph.graph.get("covary", ()):
        if all(name in graph and not graph.in_degree(name) for name in pair):
            first, second = sorted(pair, key=lambda name: (isinstance(variables[name], Continuous), name))
            if isinstance(variables[second], Continuous):
                linked.add_edge(first, second)
    return linked


def _node(
    graph: nx.DiGraph,
    linked: nx.DiGraph,
    layout: Layout,
    variables: Mapping[str, Variable],
    trait: Continuous,
    needed: np.ndarray,
) -> Node:
    name, options = trait.name, graph.nodes[trait.name]
    process, jumps = find_process(options.get("process", "lambda")), options.get("events", True)
    if not isinstance(jumps, bool | np.bool_):
        raise InputError(f"`events` must be True or False, not {jumps!r}.")
    predictors = expand(name, terms_of(linked, name), variables)
    check_design(trait, predictors, trait.observed)
    check_covariance(layout, trait, process, np.where(trait.exact, not trait.rounding, needed))

    trait, drags = with_drags(
        trait, [v for cause in linked.predecessors(name) if isinstance(v := variables[cause], Continuous)]
    )

    slopes, change = [], contrast_scale(layout, trait.value) if predictors else 1.0
    for predictor in predictors:
        sd, unit = 1.0, trait.scale / predictor.scale
        if predictor.continuous:
            sd = change / contrast_scale(layout, np.prod([cause.value for cause in predictor.continuous], axis=0))
        kind = "effect" if graph.in_degree(name) else "association"
        slopes.append(Parameter(kind, f"{predictor.name} -> {name}", Prior("Normal", (0.0, sd * unit)), unit=unit))

    def half_normal(parameter: str, sd: float, unit: float, start: float) -> Parameter:
        return Parameter(parameter, name, Prior("HalfNormal", (0.0, sd * unit)), LOG, unit, start=start)

    rate_unit = process.shape_unit(layout.height)
    shapes = {
        "pagel_lambda": Parameter("pagel_lambda", name, Prior("Uniform", (0.0, 1.0)), LOGIT, start=0.5),
        # A half-life of about half the tree's height, within a factor of twenty.
        "alpha": Parameter(
            "alpha", name, Prior("LogNormal", (math.log(2 * math.log(2) * rate_unit), 1.5)), LOG, rate_unit, start=1.4
        ),
        "decay": half_normal("decay", 3.0, rate_unit, 1.0),
    }
    intercept = Prior("Normal", (trait.centre, 10 * trait.scale))
    return Node(
        trait,
        process,
        bool(jumps),
        tuple(predictors),
        Parameter("intercept", name, intercept, unit=trait.scale, offset=trait.centre),
        tuple(slopes),
        half_normal("sigma", 2.0, trait.scale * process.sigma_unit(layout.height), 0.7),
        shapes[process.shape] if process.shape else None,
        half_normal("within_sd", 2.0, trait.scale, 0.5) if trait.has_individuals else None,
        drags,
        (),
    )


def _with_priors(spec: Spec, given: Mapping[str, Any]) -> Spec:
    if not isinstance(given, Mapping):
        raise InputError("`priors` maps parameters to distributions, as in {'effect': pm.Normal.dist(0, 1)}.")
    priors = match_priors(given, spec.parameters)

    def chosen(parameter: Any) -> Any:
        return parameter and dataclasses.replace(parameter, prior=priors.get(parameter.key, parameter.prior))

    nodes = tuple(
        dataclasses.replace(
            node,
            slopes=tuple(map(chosen, node.slopes)),
            spreads=tuple(Spread(spread.cause, chosen(spread.ratio)) for spread in node.spreads),
            is_centred=node.intercept.key not in priors,
            **{name: chosen(getattr(node, name)) for name in ("intercept", "sigma", "shape", "within_sd")},
        )
        for node in spec.nodes
    )
    characters = tuple(dataclasses.replace(own, rates=tuple(map(chosen, own.rates))) for own in spec.characters)
    shared = {name: chosen(getattr(spec, name)) for name in ("event_rate", "jump_ratio")}
    return dataclasses.replace(spec, nodes=nodes, characters=characters, given_priors=priors, **shared)
