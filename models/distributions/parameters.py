"""Parameters as PyMC variables with the names and units that results have, so that `pm.do` and predictions work."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform

from phylocause.models.labels import grouped, variable_name
from phylocause.models.priors import Parameter, make_family


class Standardise(Transform):
    """Samples a normal variable in its prior's SDs, so that PyMC's starting values suit data in any units."""

    name = "standardised"
    ndim_supp = 0

    def forward(self, value: Any, *inputs: Any) -> Any:
        return (value - inputs[-2]) / inputs[-1]

    def backward(self, value: Any, *inputs: Any) -> Any:
        return inputs[-2] + inputs[-1] * value

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return pt.zeros_like(value) + pt.log(inputs[-1])


def add_parameters(
    parameters: Sequence[Parameter], everything: Sequence[Parameter], shifts: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """Add one variable for each name, and return each parameter's value by key.

    `everything` is all of the model's parameters, which settles the dimensions. `shifts` moves normal priors' means.
    """
    model, values = pm.modelcontext(None), {}
    arrays, coords = grouped({parameter.key: np.ones(()) for parameter in everything})
    model.add_coords(coords)
    for name in dict.fromkeys(parameter.name for parameter in parameters):
        members, dims = [parameter for parameter in parameters if parameter.name == name], arrays[name][0]
        if not dims:
            values[name] = _register(name, members, shifts or {}, None)
            continue
        if len({member.prior.family for member in members}) == 1 and members[0].prior.parameters:
            vector = _register(name, members, shifts or {}, dims)
        else:
            elements = [_register(variable_name(member.key), [member], shifts or {}, None) for member in members]
            vector = pm.Deterministic(name, pt.stack(elements), dims=dims)
        values |= {member.key: vector[index] for index, member in enumerate(members)}
    return values


def _register(name: str, members: Sequence[Parameter], shifts: Mapping[str, Any], dims: tuple[str, ...] | None) -> Any:
    model, prior = pm.modelcontext(None), members[0].prior
    if not prior.parameters:
        return model.register_rv(prior.dist(), name)
    arguments = list(np.transpose([member.prior.parameters for member in members]))
    if members[0].is_normal and shifts:
        arguments[0] = (
            pt.stack([pt.as_tensor(shifts.get(member.key, np.float64(0))) for member in members]) + arguments[0]
        )
    dist = make_family(prior.family, *(argument if dims else argument[0] for argument in arguments))
    return model.register_rv(dist, name, dims=dims, **({"transform": Standardise()} if members[0].is_normal else {}))
