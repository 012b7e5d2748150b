"""One draw made whole: what is each trait's own, from which every trait follows in the order of the graph."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from phylocause.graphs.layout import Layout
from phylocause.inference.gaussian.passes import Traits, draw_states
from phylocause.models.causal.draws import State
from phylocause.models.families import Outcome, usual_size

type Values = Mapping[str, np.ndarray]


def draw_residuals(layout: Layout, traits: Traits, rng: np.random.Generator) -> np.ndarray:
    return draw_states(layout.branches, traits, 0, rng.standard_normal((2, layout.n_nodes)))[0]


@dataclass(frozen=True, eq=False)
class World:
    """Every array has an entry for each of some places on the tree. Values are standardised."""

    state: State
    values: dict[str, np.ndarray]  # by variable
    residuals: Values  # by node
    errors: Values
    sizes: Values  # by outcome
    seed: int

    def expected(self, outcome: Outcome, values: Values) -> np.ndarray:
        """Given its causes, as `Outcome.expected`."""
        parts = [node for node in self.state.spec.nodes if node.subject == outcome.variable.name]
        means = np.array([self.state.mean(node, values) + self.residuals[node.name] for node in parts])
        errors = np.array([self.errors[node.name] for node in parts])
        return outcome.expected(means, errors, self.state.cuts(parts[0]), self.sizes[outcome.variable.name])

    def follow(self, name: str, values: Values) -> np.ndarray:
        """A trait, given its causes. Its random numbers are the same for any causes."""
        node = self.state.spec.node(name)
        if node.outcome is None:
            return self.state.mean(node, values) + self.residuals[node.name]
        rng = np.random.default_rng([self.seed, self.state.spec.nodes.index(node)])
        return node.outcome.draw(self.expected(node.outcome, values), self.sizes[name], rng)

    def repeated(self, times: int) -> "World":
        fields = ("values", "residuals", "errors", "sizes")
        tiled = {name: {key: np.tile(own, times) for key, own in getattr(self, name).items()} for name in fields}
        return dataclasses.replace(self, **tiled)  # type: ignore[arg-type]


def new_world(state: State, places: np.ndarray, rng: np.random.Generator, *, is_fresh: bool = False) -> World:
    """Given the data; or evolved afresh from the Markov traits and the causes that act through history."""
    spec, branches = state.spec, state.spec.layout.branches
    tip = branches.tip[places]
    is_tip, residuals, errors = branches.second[places] == 0, {}, {}
    for node in spec.nodes:
        traits = state.process(node) if is_fresh else state.conditioned(node)
        residuals[node.name] = draw_residuals(spec.layout, traits, rng)[places]
        errors[node.name] = state.error(node) * rng.standard_normal(len(places))
        if node.outcome and not is_fresh:
            own = traits.value[0, tip] - residuals[node.name]
            errors[node.name] = np.where(is_tip & spec.sampled(node.trait)[tip], own, errors[node.name])
    tracks = [track for node in spec.nodes for track in node.tracks]
    values = {name: levels[places] for name, levels in state.draw_levels(rng).items()}
    values |= {track.smoothed.name: state.values[track.smoothed.name][tip] for track in tracks}
    sizes = {
        o.variable.name: np.where(is_tip, o.unit_size[tip], usual_size(o.family, o.unit_size)) for o in spec.outcomes
    }
    world = World(state, values, residuals, errors, sizes, int(rng.integers(2**63)))
    for variable in dict.fromkeys(node.variable for node in spec.nodes):
        is_tracked = any(track.cause.name == variable.name for track in tracks)
        is_known = variable.observed & is_tracked if is_fresh else variable.exact | spec.sampled(variable)
        known = (variable.value if is_fresh else state.values[variable.name])[tip]
        values[variable.name] = np.where(is_tip & is_known[tip], known, world.follow(variable.name, values))
    return world
