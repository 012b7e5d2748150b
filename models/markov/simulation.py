"""Whole data sets drawn from a Markov model's prior or posterior."""

import numpy as np
import xarray as xr

from phylocause.graphs.errors import InputError
from phylocause.inference.markov.likelihood import FITZJOHN
from phylocause.models.labels import grouped, variable_name
from phylocause.models.markov.spec import MarkovSpec
from phylocause.models.priors import draw_priors


def prior_draws(spec: MarkovSpec, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The rates and the event's place, as in `MarkovDraws.flat`."""
    share = spec.layout.branches.share
    place = rng.choice(len(share), count, p=share) * (rng.random(count) < spec.event_chance)
    return draw_priors(spec.parameters, count, rng).reshape(count, -1, len(spec.rates)), place


def simulate(spec: MarkovSpec, rates: np.ndarray, place: np.ndarray, rng: np.random.Generator) -> xr.Dataset:
    """For each draw, every trait evolved afresh, beside the rates that made it."""
    if spec.space.root_rule == FITZJOHN:
        raise InputError("A 'fitzjohn' root depends on the data, so it cannot make them. Choose another.")
    layout, space = spec.layout, spec.space.unobserved()
    tips = layout.branches.tip_nodes[np.argsort(layout.order)]
    draws = zip(spec.structure.matrix(rates), place.tolist(), strict=True)
    states = np.array([space.draw_states(matrices, rng, node)[tips] for matrices, node in draws])
    traits = {
        variable_name(trait.name): (("draw", "species"), np.array(trait.levels)[levels[states]])
        for trait, levels in zip(spec.traits, space.level_of, strict=False)
    }
    values = dict(zip((p.key for p in spec.parameters), rates.reshape(len(place), -1).T / layout.height, strict=True))
    arrays, coords = grouped(values | {"n_events": (place > 0).astype(int)})
    parameters = {name: (("draw", *dims), array) for name, (dims, array) in arrays.items()}
    return xr.Dataset(parameters | traits, coords=coords | {"species": layout.tree.tips})
