"""Whole data sets drawn from a model's prior or posterior."""

from collections.abc import Iterable, Iterator

import numpy as np
import xarray as xr

from phylocause.models.causal.draws import State
from phylocause.models.causal.results.prediction import draw_residuals
from phylocause.models.causal.spec import Spec
from phylocause.models.labels import grouped, variable_name
from phylocause.models.priors import draw_priors


def prior_states(spec: Spec, count: int, rng: np.random.Generator) -> Iterator[State]:
    for row in draw_priors(spec.parameters, count, rng):
        values = {parameter.key: value for parameter, value in zip(spec.parameters, row, strict=True)}
        hazard = values.get("event_rate", 0.0) * spec.layout.branches.share
        events = np.flatnonzero(rng.exponential(size=len(hazard)) < hazard)
        yield State(spec, values, events, {})


def simulate(spec: Spec, states: Iterable[State], rng: np.random.Generator) -> xr.Dataset:
    """For each state, every trait evolved afresh and measured as in the study, beside the parameters that made it."""
    layout, rows = spec.layout, []
    order = np.argsort(layout.order)
    for state in states:
        values = {name: levels[layout.branches.tip_nodes] for name, levels in state.draw_levels(rng).items()}
        row = spec.in_units(state.parameters) | {"n_events": len(state.events)}
        measured = {factor.name: np.array(factor.levels)[values[factor.name].astype(int)] for factor in spec.factors}
        errors: dict[str, np.ndarray] = {}
        for node in spec.nodes:
            residuals = draw_residuals(layout, state.process(node), rng)[layout.branches.tip_nodes]
            values[node.name] = state.mean(node, values) + residuals
            error = np.sqrt(np.nan_to_num(state.measurements(node)[1], posinf=0.0)) * rng.standard_normal(len(order))
            errors[node.name] = error + sum(drag.loading * errors[drag.cause] for drag in node.drags)
            measured[node.name] = node.trait.in_units(values[node.name] + errors[node.name])
        rows.append((row, measured))

    traits = {
        variable_name(name): (("draw", "species"), np.array([row[name][order] for _, row in rows]))
        for name in rows[0][1]
    }
    arrays, coords = grouped({key: np.array([row[key] for row, _ in rows]) for key in rows[0][0]})
    parameters = {name: (("draw", *dims), array) for name, (dims, array) in arrays.items()}
    return xr.Dataset(parameters | traits, coords=coords | {"species": layout.tree.tips})
