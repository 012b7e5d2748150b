"""A specification as a PyMC model, in the user's units."""

import warnings
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.exceptions import ImputationWarning

from phylocause.models.causal.labels import grouped, variable_name
from phylocause.models.causal.spec import Node, Spec
from phylocause.models.distributions.branch_events import BranchEvents
from phylocause.models.distributions.phylo_normal import PhyloNormal
from phylocause.models.priors import Parameter
from phylocause.models.variables import Factor


def build_pymc(spec: Spec) -> pm.Model:
    with pm.Model() as model:
        standardised = {parameter.key: _parameter(model, parameter) for parameter in spec.parameters}
        in_units = spec.in_units(standardised)
        arrays, coords = grouped(spec, in_units, pt.stack)
        model.add_coords(coords)
        for name, (dims, array) in arrays.items():
            if dims:
                pm.Deterministic(name, array, dims=dims)
        events = None
        if spec.has_events:
            events = BranchEvents("events", spec.layout, in_units["event_rate"])
            pm.Deterministic("n_events", events.sum())
        values = {factor.name: _factor(spec, factor) for factor in spec.factors}
        for node in spec.nodes:
            mean = node.mean([standardised[parameter.key] for parameter in node.coefficients], values)
            values[node.name] = _trait(spec, node, mean, in_units, events)
    return model


def _parameter(model: pm.Model, parameter: Parameter) -> Any:
    name = variable_name(parameter.key) if parameter.element else parameter.key
    if parameter.is_normal:
        # Standardised, so that PyMC's starting values suit data in any units.
        return pm.Normal(f"standardised {name}", *map(np.float64, parameter.standard_normal()))
    return (model.register_rv(parameter.prior.dist(), name) - parameter.offset) / np.float64(parameter.unit)


def _factor(spec: Spec, factor: Factor) -> Any:
    levels, unsure = np.nan_to_num(factor.value), np.flatnonzero(spec.sampled(factor))
    if not len(unsure):
        return levels
    return pt.as_tensor(levels)[unsure].set(pm.Categorical(variable_name(factor.name), p=factor.chances[unsure]))


def _trait(spec: Spec, node: Node, mean: Any, in_units: dict[str, Any], events: Any) -> Any:
    """Add a node's likelihood, and return its standardised true values."""
    trait, name, n_tips = node.trait, variable_name(node.name), len(spec.layout.tips)
    count, group_mean, squares, known = (trait.groups * [1, 1, trait.scale**2, trait.scale**2]).T
    variance = pt.as_tensor(known) + (in_units[node.within_sd.key] ** 2 if node.within_sd else 0.0)
    if node.within_sd:
        spread = (count - 1) * pt.log(2 * np.pi * variance) + np.log(count) + squares / variance
        pm.Potential(f"{name} within species", -0.5 * spread.sum())

    # A species' true value is integrated out, unless an outcome needs it or its individuals differ in their errors.
    is_free = spec.sampled(trait) | (np.bincount(trait.group_tip, minlength=n_tips) > 1)
    of_free = is_free[trait.group_tip]
    tips = np.flatnonzero(spec.present(trait))
    errors = pt.sqrt(variance / count)
    options = {node.shape.name: in_units[node.shape.key]} if node.shape else {}
    if node.jumps:
        options |= {"events": events, "jump_ratio": in_units["jump_ratio"]}
    if not is_free[tips].all():
        options["observed"] = np.where(is_free, np.nan, trait.in_units(trait.value))[tips]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ImputationWarning)
        value = PhyloNormal(
            name,
            spec.layout,
            trait.in_units(pt.zeros(n_tips) + mean)[tips],
            in_units[node.sigma.key],
            process=node.process.name,
            se=pt.zeros(n_tips)[trait.group_tip].inc(errors * ~of_free)[tips],
            tips=[spec.layout.tips[tip] for tip in tips],
            dims=_species_dimension(spec, name, tips),
            **options,
        )
    true = pt.zeros(n_tips)[tips].set(value)
    if of_free.any():
        measured = trait.in_units(group_mean[of_free])
        pm.Normal(f"{name} measured", true[trait.group_tip[of_free]], errors[of_free], observed=measured)
    return (true - trait.centre) / np.float64(trait.scale)


def _species_dimension(spec: Spec, name: str, tips: np.ndarray) -> str:
    dimension = "species" if len(tips) == len(spec.layout.tips) else f"species with {name}"
    pm.modelcontext(None).add_coord(dimension, [spec.layout.tips[tip] for tip in tips])
    return dimension
