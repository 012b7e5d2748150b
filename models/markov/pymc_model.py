"""A Markov specification as a PyMC model, in the tree's time units."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from phylocause.inference.markov.likelihood import GIVEN
from phylocause.models.distributions.parameters import add_parameters
from phylocause.models.distributions.phylo_markov import PhyloMarkov
from phylocause.models.labels import variable_name
from phylocause.models.markov.spec import MarkovSpec
from phylocause.models.markov.states import ROOT_RULES


def build_pymc(spec: MarkovSpec) -> pm.Model:
    """The event's place is summed out, so every variable has a gradient."""
    space = spec.space
    with pm.Model(coords={"species": spec.layout.tree.tips}) as model:
        values = add_parameters(spec.parameters, spec.parameters)
        rates = pt.stack([values[parameter.key] for parameter in spec.parameters]).reshape((-1, len(spec.rates)))
        rule = {number: name for name, number in ROOT_RULES.items()}[space.root_rule]
        PhyloMarkov(
            variable_name(" and ".join(trait.name for trait in spec.traits)),
            spec.layout,
            spec.structure.matrix(rates[0]),
            clade_rates=spec.structure.matrix(rates[1]) if spec.has_events else None,
            root=dict(enumerate(space.root_weights)) if space.root_rule == GIVEN else rule,
            observed=space.allowed[np.argsort(spec.layout.order)],
            dims="species",
        )
    return model
