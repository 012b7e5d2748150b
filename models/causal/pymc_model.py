"""A specification as a PyMC model, in the user's units."""

import warnings
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.exceptions import ImputationWarning

from phylocause.models.causal.spec import Node, Spec
from phylocause.models.distributions.branch_events import BranchEvents
from phylocause.models.distributions.parameters import add_parameters
from phylocause.models.distributions.phylo_markov import PhyloMarkov
from phylocause.models.distributions.phylo_normal import PhyloNormal
from phylocause.models.labels import variable_name
from phylocause.models.markov.causes import Character


def build_pymc(spec: Spec) -> pm.Model:
    with pm.Model() as model:
        in_units = add_parameters([p for p in spec.parameters if p.name != "intercept"], spec.parameters)
        # The default prior is for the trait at its causes' means, and the variable is for causes at zero.
        at_means = {
            node.intercept.key: sum(
                in_units[b.key] * p.centre for b, p in zip(node.slopes, node.predictors, strict=True)
            )
            for node in spec.nodes
        }
        shifts = {
            node.intercept.key: -at_means[node.intercept.key] for node in spec.nodes if node.is_centred and node.slopes
        }
        in_units |= add_parameters([node.intercept for node in spec.nodes], spec.parameters, shifts)
        standardised = {
            p.key: (in_units[p.key] - shifts.get(p.key, 0.0) - np.float64(p.offset)) / np.float64(p.unit)
            for p in spec.parameters
        }
        if "alpha" in model.named_vars:
            pm.Deterministic("half_life", np.log(2) / model["alpha"], dims=model.named_vars_to_dims["alpha"])
        events = None
        if spec.has_events:
            events = BranchEvents("events", spec.layout, in_units["event_rate"])
            pm.Deterministic("n_events", events.sum())
        values = {name: v for own in spec.characters for name, v in _character(spec, own, in_units, events).items()}
        for node in spec.nodes:
            mean = node.mean([standardised[parameter.key] for parameter in node.coefficients], values)
            values[node.name] = _trait(
                spec, node, mean, pt.zeros(len(spec.layout.tips)) + node.drag(values), in_units, events
            )
    return model


def _character(spec: Spec, character: Character, in_units: dict[str, Any], events: Any) -> dict[str, Any]:
    """Add a discrete cause's likelihood, and return each of its factors' levels."""
    space, name = character.space, variable_name(" and ".join(factor.name for factor in character.factors))
    order, k = np.argsort(spec.layout.order), len(space.labels)
    states, allowed = space.allowed.argmax(axis=1), space.allowed * 1.0
    unsure = np.flatnonzero(np.any([spec.sampled(factor) for factor in character.factors], axis=0))
    if len(unsure):
        drawn = pm.Categorical(f"{name} where unsure", p=allowed[unsure] / allowed[unsure].sum(axis=1, keepdims=True))
        states, allowed = pt.as_tensor(states)[unsure].set(drawn), pt.as_tensor(allowed)[unsure].set(pt.eye(k)[drawn])
    PhyloMarkov(
        name,
        space.layout,
        character.structure.matrix(pt.stack([in_units[rate.key] for rate in character.rates])),
        root=dict(enumerate(space.root_weights)),
        events=events if character.redraws else None,
        observed=space.allowed[order],
        narrowed=allowed[order] if len(unsure) else None,
        dims=_species_dimension(spec, name, order),
    )
    levels = zip(character.factors, space.level_of * 1.0, strict=True)
    return {factor.name: pt.as_tensor(own)[states] if len(unsure) else own[states] for factor, own in levels}


def _trait(spec: Spec, node: Node, mean: Any, drag: Any, in_units: dict[str, Any], events: Any) -> Any:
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
    in_study_order = np.argsort(spec.layout.order)
    tips = in_study_order[spec.present(trait)[in_study_order]]
    errors = pt.sqrt(variance / count)
    options = {node.shape.name: in_units[node.shape.key]} if node.shape else {}
    if node.jumps:
        options |= {"events": events, "jump_ratio": in_units["jump_ratio"]}
    if node.spreads:
        options["branch_jumps"] = sum(in_units[spread.ratio.key] * spread.cause.origins for spread in node.spreads)
    if not is_free[tips].all():
        options["observed"] = np.where(is_free, np.nan, trait.in_units(trait.value))[tips]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ImputationWarning)
        value = PhyloNormal(
            name,
            spec.layout,
            trait.in_units(mean - drag * ~is_free)[tips],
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
        pm.Normal(
            f"{name} measured",
            (true - trait.scale * drag)[trait.group_tip[of_free]],
            errors[of_free],
            observed=measured,
        )
    return (true - trait.centre) / np.float64(trait.scale)


def _species_dimension(spec: Spec, name: str, tips: np.ndarray) -> str:
    dimension = "species" if len(tips) == len(spec.layout.tips) else f"species with {name}"
    pm.modelcontext(None).add_coord(dimension, [spec.layout.tips[tip] for tip in tips])
    return dimension
