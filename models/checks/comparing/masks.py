"""The same model with some data hidden. Priors and standardisation stay those of all the data."""

import dataclasses

import numpy as np

from phylocause.models.causal.spec import Spec
from phylocause.models.markov.states import StateSpace
from phylocause.models.variables import Continuous, Variable

# A column and its transform: what makes a trait the same in two graphs.
type Source = tuple[str, str | None]


def source_of(variable: Variable) -> Source:
    return variable.column, getattr(variable, "transform", None)


def mask_variable[V: Variable](variable: V, tips: np.ndarray, only: Source | None) -> V:
    """Hide the marked species' values, unless `only` names another trait."""
    if only not in (None, source_of(variable)):
        return variable
    if not isinstance(variable, Continuous):
        return dataclasses.replace(variable, allowed=variable.allowed | tips[:, None])
    kept, value = ~tips[variable.group_tip], np.where(tips, np.nan, variable.value)
    masked = dataclasses.replace(
        variable, group_tip=variable.group_tip[kept], groups=variable.groups[kept], value=value
    )
    # The model keeps its `within_sd`, even if no species with several individuals is left.
    vars(masked)["has_individuals"] = variable.has_individuals
    return masked


def mask_space(space: StateSpace, tips: np.ndarray, only: Source | None) -> StateSpace:
    return dataclasses.replace(space, traits=tuple(mask_variable(trait, tips, only) for trait in space.traits))


def mask_causal(spec: Spec, tips: np.ndarray, only: Source | None) -> Spec:
    outcomes = {}
    for outcome in spec.outcomes:
        variable = mask_variable(outcome.variable, tips, only)
        count = np.where(variable.exact, outcome.count, np.nan)
        size = np.where(variable.exact, outcome.size, outcome.unit_size)
        divisor = outcome.divisor * size / outcome.size
        outcomes[outcome] = dataclasses.replace(outcome, variable=variable, count=count, size=size, divisor=divisor)
    histories = {track.smoothed.name for node in spec.nodes for track in node.tracks}
    return dataclasses.replace(
        spec,
        nodes=tuple(
            dataclasses.replace(
                node, trait=mask_variable(node.trait, tips, only), outcome=node.outcome and outcomes[node.outcome]
            )
            for node in spec.nodes
        ),
        characters=tuple(dataclasses.replace(own, space=mask_space(own.space, tips, only)) for own in spec.characters),
        needed={name: own if only or name in histories else own & ~tips for name, own in spec.needed.items()},
    )
