"""What would follow if traits were set from outside. A result is the mean over species, which keep their residuals."""

import itertools
import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import networkx as nx
import numpy as np

from phylocause.graphs.errors import InputError, listing
from phylocause.models.causal.draws import Draws
from phylocause.models.causal.spec import Spec
from phylocause.models.causal.world import Values, World, new_world
from phylocause.models.families import BINOMIAL
from phylocause.models.variables import Factor, Variable, find_level

KINDS = ("direct", "indirect", "total")
# A discrete mediator is drawn this often for each species, so that its noise adds little to an interval.
_LEAST_REPEATS, _LEAST_ROWS, _MOST_ROWS = 20, 4000, 100_000


@dataclass(frozen=True)
class Answer:
    draws: np.ndarray
    identified: bool
    arrows: frozenset[tuple[str, str]]  # those that carry it


def intervene(
    draws: Draws, settings: Mapping[str, Any], outcome: str | None, rng: np.random.Generator
) -> dict[tuple, Answer]:
    """Keyed by the settings, one from each list that was given, and then by the outcome."""
    spec = draws.spec
    if not isinstance(settings, Mapping) or not settings or not all(map(np.size, settings.values())):
        raise InputError("Say what to set, as in fit.do({'x': 2.0}) or fit.do({'x': [1.0, 2.0], 'diet': 'fruit'}).")
    causes, choices = [_settable(spec, name) for name in settings], [np.atleast_1d(v) for v in settings.values()]
    names = {cause.name for cause in causes}
    below = set().union(*(nx.descendants(spec.dag, name) for name in names)) - names
    outcomes = [_settable(spec, outcome)] if outcome else [v for v in spec.measured if v.name in below]
    if not outcomes or names & {own.name for own in outcomes} or len(names) < len(causes):
        raise InputError(f"Setting {listing(names)} leaves no outcome to change. Set each cause once, and no outcome.")
    arrows = {own.name: _carriers(spec, names, own.name) for own in outcomes}
    cases = {
        labels: {cause.name: _standardised(spec, cause, label) for cause, label in zip(causes, labels, strict=True)}
        for labels in itertools.product(*(choice.tolist() for choice in choices))
    }
    found: dict[tuple, list[float]] = {}
    for world in _worlds(draws, names, outcomes, rng):
        for labels, values in cases.items():
            changed = _changed(world, values, outcomes)
            for own in outcomes:
                for name, mean in _means(world, own, changed if arrows[own.name] else world.values).items():
                    found.setdefault((*labels, name, own.name), []).append(mean)

    def is_identified(name: str) -> bool:
        if len(names) == 1:
            return spec.identifies(causes[0].name, name, "total")
        return all(spec.identifies(*arrow) for arrow in arrows[name])

    identified = {own.name: is_identified(own.name) for own in outcomes}
    return {key[:-1]: Answer(np.array(own), identified[key[-1]], arrows[key[-1]]) for key, own in found.items()}


def mediate(
    draws: Draws, exposure: str, response: str | None, between: Any, rng: np.random.Generator
) -> dict[tuple, Answer]:
    """Natural effects (Pearl 2001), by kind and name. The direct one holds mediators where they began."""
    spec = draws.spec
    cause, outcome = _settable(spec, exposure), _settable(spec, response)
    arrows = _carriers(spec, {cause.name}, outcome.name)
    if not arrows:
        raise InputError(f"No chain of arrows leads from '{cause.name}' to '{outcome.name}'. Choose other traits.")
    found: dict[tuple, list[float]] = {}
    for world in _worlds(draws, {cause.name}, [outcome], rng):
        for label, (first, second, step) in _steps(spec, cause, between, world.values[cause.name]).items():
            before, after = (_changed(world, {cause.name: value}, [outcome]) for value in (first, second))
            held = {name: before[name] for name, _ in arrows} | {cause.name: second}
            low, middle, high = (_means(world, outcome, v) for v in (before, _changed(world, held, [outcome]), after))
            for name in low:
                changes = middle[name] - low[name], high[name] - middle[name], high[name] - low[name]
                for kind, change in zip(KINDS, changes, strict=True):
                    found.setdefault((kind, f"{label} -> {name}"), []).append(change / step)
    direct, total = (spec.identifies(cause.name, outcome.name, kind) for kind in ("direct", "total"))
    own = frozenset({(cause.name, outcome.name)})
    facts = {"direct": (direct, arrows & own), "indirect": (direct and total, arrows - own), "total": (total, arrows)}
    return {key: Answer(np.array(values), *facts[key[0]]) for key, values in found.items()}


def _settable(spec: Spec, name: str | None) -> Variable:
    variable = spec.variable(name)
    if name not in (None, variable.name) and getattr(variable, "transform", None):
        raise InputError(f"The graph has '{variable.name}', not '{name}'. Name that, and give values on its scale.")
    if not variable.observed.any():
        raise InputError(f"'{name}' is latent, so it has no scale. Choose a measured trait.")
    return variable


def _standardised(spec: Spec, variable: Variable, value: Any) -> float:
    if isinstance(variable, Factor):
        return find_level(variable.name, variable.levels, value)
    if not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"'{variable.name}' must be set to a number, on the scale of the graph, not {value!r}.")
    for outcome in (own for own in spec.outcomes if own.variable is variable):
        if not 0 <= float(value) <= (1 if outcome.family == BINOMIAL else math.inf):
            what = "its share of successes, from 0 to 1" if outcome.family == BINOMIAL else "a count, from 0"
            raise InputError(f"'{variable.name}' is set as {what}, so it cannot be {value}.")
    return (float(value) - variable.centre) / variable.scale


def _steps(spec: Spec, cause: Variable, between: Any, own: np.ndarray) -> dict[str, tuple[Any, Any, float]]:
    """Each comparison's two values, and what to divide its effect by."""
    if between is not None:
        if isinstance(between, str) or np.shape(between) != (2,):
            raise InputError(f"`between` takes two values of '{cause.name}', from and to, not {between!r}.")
        first, second = (_standardised(spec, cause, value) for value in between)
        return {f"{cause.name}[{between[0]} to {between[1]}]": (first, second, 1.0)}
    if isinstance(cause, Factor):
        return {f"{cause.name}[{level}]": (0, number, 1.0) for number, level in enumerate(cause.levels) if number}
    return {cause.name: (own - 0.5, own + 0.5, cause.scale)}


def _carriers(spec: Spec, causes: Collection[str], outcome: str) -> frozenset[tuple[str, str]]:
    """The arrows on the way from the causes, which nothing acts on once they are set, to the outcome."""
    graph = nx.DiGraph([(a, b) for a, b in spec.present_dag.edges if b not in causes])
    graph.add_nodes_from(spec.present_dag)
    below = set(causes).union(*(nx.descendants(graph, cause) for cause in causes))
    arrows = frozenset(graph.subgraph(below & {outcome, *nx.ancestors(graph, outcome)}).edges)
    markov = {factor.name for character in spec.characters for factor in character.factors}
    if rates := sorted(arrow for arrow in arrows if arrow[1] in markov):
        raise InputError(
            f"'{' -> '.join(rates[0])}' acts on rates of change, so its result depends on how long its cause has been "
            f"set. Read that arrow in fit.effects(), and set '{rates[0][1]}' itself."
        )
    return arrows


def _worlds(
    draws: Draws, causes: Collection[str], outcomes: list[Variable], rng: np.random.Generator
) -> Iterator[World]:
    spec, n_tips = draws.spec, len(draws.spec.layout.tips)
    mediators = {a for own in outcomes for a, _ in _carriers(spec, causes, own.name)} - set(causes)
    is_noisy = any(outcome.variable.name in mediators for outcome in spec.outcomes)
    repeats = -(-int(np.clip(_LEAST_REPEATS * n_tips, _LEAST_ROWS, _MOST_ROWS)) // n_tips) if is_noisy else 1
    for state in draws.states():
        yield new_world(state, spec.layout.branches.tip_nodes, rng).repeated(repeats)


def _changed(world: World, settings: Mapping[str, Any], outcomes: list[Variable]) -> dict[str, np.ndarray]:
    """The values, once the settings have worked through to the outcomes' causes."""
    spec, values, moved = world.state.spec, dict(world.values), set(settings)
    values |= {name: np.broadcast_to(value, values[name].shape) * 1.0 for name, value in settings.items()}
    for node in spec.nodes:
        for track in node.tracks:  # the cause has been so for long enough that the outcome has caught up
            name, own = track.cause.name, track.smoothed.name
            if name in moved and track.past.n_levels:
                values[own] = 1.0 * (values[name] == track.level)
            elif name in moved:
                values[own] = world.values[own] + values[name] - world.values[name]
        is_final = not spec.dag.succ[node.subject] or [node.subject] == [own.name for own in outcomes]
        if node.subject not in moved and moved & set(spec.dag.pred[node.subject]) and not is_final:
            values[node.subject] = world.follow(node.subject, values)
            moved.add(node.subject)
    return values


def _means(world: World, variable: Variable, values: Values) -> dict[str, float]:
    """On the outcome's own scale. Of two levels, only that which is not the reference is given."""
    name, spec = variable.name, world.state.spec
    outcome = next((own for own in spec.outcomes if own.variable.name == name), None)
    if isinstance(variable, Factor):
        levels = np.arange(len(variable.levels))[:, None]
        chances = (world.expected(outcome, values) if outcome else values[name] == levels).mean(axis=1)
        named = [(f"{name}[{level}]", float(chance)) for level, chance in zip(variable.levels, chances, strict=True)]
        return dict(named[len(named) == 2 :])
    mean = world.expected(outcome, values) if outcome else variable.in_units(world.follow(name, values))
    return {name: float(mean.mean())}
