"""Whole data sets drawn from a model's prior or posterior."""

from collections.abc import Iterable, Iterator

import numpy as np
import xarray as xr

from phylocause.models.causal.draws import State
from phylocause.models.causal.spec import Spec
from phylocause.models.causal.tracks import smoothed_past
from phylocause.models.causal.world import new_world
from phylocause.models.families import BINOMIAL
from phylocause.models.labels import grouped, variable_name
from phylocause.models.priors import draw_priors
from phylocause.models.processes import TAIL_DEGREES
from phylocause.models.variables import Factor


def prior_states(spec: Spec, count: int, rng: np.random.Generator) -> Iterator[State]:
    branches = spec.layout.branches
    for row in draw_priors(spec.parameters, count, rng):
        values = {parameter.key: value for parameter, value in zip(spec.parameters, row, strict=True)}
        hazard = values.get("event_rate", 0.0) * branches.share
        events = np.flatnonzero(rng.exponential(size=len(hazard)) < hazard)
        normals = {past: rng.standard_normal((2, len(hazard))) for past in spec.pasts}
        paths = {
            track.smoothed.name: smoothed_past(
                branches, past.table, normals[past], (past.n_levels, track.level), values[f"alpha[{node.name}]"]
            )
            for node in spec.nodes
            for track in node.tracks
            for past in [track.past]
        }
        scales = {node.name: TAIL_DEGREES / rng.chisquare(TAIL_DEGREES, len(hazard)) for node in spec.heavy_nodes}
        yield State(spec, values, events, paths, scales)


def _measure(state: State, rng: np.random.Generator) -> dict[str, np.ndarray]:
    spec, measured = state.spec, {}
    values = new_world(state, spec.layout.branches.tip_nodes, rng, is_fresh=True).values
    errors = {variable.name: np.zeros(len(spec.layout.tips)) for variable in spec.variables}
    for node in (node for node in spec.nodes if node.trait.observed.any()):
        error = rng.normal(0.0, np.sqrt(np.nan_to_num(state.measurements(node)[1], posinf=0.0)))
        errors[node.name] = error + sum(drag.loading * errors[drag.cause] for drag in node.drags)
    for variable in (variable for variable in spec.variables if variable.name in spec.dag):
        name, own = variable.name, values[variable.name] + errors[variable.name]
        measured[name] = (
            np.array(variable.levels)[own.astype(int)] if isinstance(variable, Factor) else variable.in_units(own)
        )
    for outcome in (outcome for outcome in spec.outcomes if not outcome.levels):
        name = outcome.variable.name
        measured[name] = np.abs(np.round(measured[name] * (outcome.size if outcome.family == BINOMIAL else 1.0)))
    return measured


def simulate(spec: Spec, states: Iterable[State], rng: np.random.Generator) -> xr.Dataset:
    """For each state, the traits evolved afresh and measured as in the study, beside the parameters that made them."""
    layout, order = spec.layout, np.argsort(spec.layout.order)
    rows = [(spec.in_units(s.parameters) | {"n_events": len(s.events)}, _measure(s, rng)) for s in states]
    traits = {
        variable_name(name): (("draw", "species"), np.array([row[name][order] for _, row in rows]))
        for name in rows[0][1]
    }
    arrays, coords = grouped({key: np.array([row[key] for row, _ in rows]) for key in rows[0][0]})
    parameters = {name: (("draw", *dims), array) for name, (dims, array) in arrays.items()}
    return xr.Dataset(parameters | traits, coords=coords | {"species": layout.tree.tips})
