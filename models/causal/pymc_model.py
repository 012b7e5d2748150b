"""A specification as a PyMC model, in the user's units."""

import warnings
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.exceptions import ImputationWarning

from phylocause.models.causal.nodes import Node
from phylocause.models.causal.pymc_parts import PROBIT_SHARE, add_outcome, add_past, smoothed_history
from phylocause.models.causal.spec import Spec
from phylocause.models.distributions.branch_events import BranchEvents
from phylocause.models.distributions.parameters import add_parameters
from phylocause.models.distributions.phylo_markov import PhyloMarkov
from phylocause.models.distributions.phylo_normal import PhyloNormal
from phylocause.models.families import THRESHOLD
from phylocause.models.labels import variable_name
from phylocause.models.markov.causes import Character
from phylocause.models.processes import TAIL_DEGREES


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
        pasts = {past: add_past(spec, past) for past in spec.pasts}
        for node in spec.nodes:
            for track in node.tracks:
                values[track.smoothed.name] = smoothed_history(
                    spec, track, *pasts[track.past], standardised[f"alpha[{node.name}]"]
                )
            mean = node.mean([standardised[parameter.key] for parameter in node.coefficients], values)
            mean, options = pt.zeros(len(spec.layout.tips)) + mean, _process(spec, node, in_units, events)
            if node.outcome is None:
                values[node.name] = _trait(spec, node, mean, pt.zeros_like(mean) + node.drag(values), in_units, options)
                continue
            values[node.trait.name] = _liability(spec, node, mean, in_units, options)
            if node.name == node.outcome.liabilities[-1]:
                liabilities = [values[own.trait.name] for own in spec.nodes if own.outcome is node.outcome]
                values[node.subject] = add_outcome(spec, node, liabilities, [in_units[gap.key] for gap in node.gaps])
    return model


def _process(spec: Spec, node: Node, in_units: dict[str, Any], events: Any) -> dict[str, Any]:
    """The keywords of `PhyloNormal` that say how a node's residual evolves."""
    options = {"sigma": in_units[node.sigma.key], "process": node.process.name}
    options |= {node.shape.name: in_units[node.shape.key]} if node.shape else {}
    options |= {"events": events, "jump_ratio": in_units["jump_ratio"]} if node.jumps else {}
    further = [in_units[spread.ratio.key] * spread.cause.origins for spread in node.spreads]
    if node.process.has_heavy_tails:
        name, half = variable_name(f"branch_scales({node.name})"), TAIL_DEGREES / 2
        further.append((pm.InverseGamma(name, half, half, shape=spec.layout.n_nodes) - 1) * spec.layout.branches.length)
        options["process"] = "brownian"
    return options | ({"branch_jumps": sum(further)} if further else {})


def _covering(spec: Spec, node: Node) -> tuple[np.ndarray, dict[str, Any]]:
    """The species that a node's variable covers, in the study's order, and the keywords that say so."""
    in_study_order = np.argsort(spec.layout.order)
    tips = in_study_order[spec.present(node.trait)[in_study_order]]
    names = [spec.layout.tips[tip] for tip in tips]
    return tips, {"tips": names, "dims": _species_dimension(spec, variable_name(node.subject), tips)}


def _liability(spec: Spec, node: Node, mean: Any, in_units: dict[str, Any], options: dict[str, Any]) -> Any:
    tips, covering = _covering(spec, node)
    error = PROBIT_SHARE if node.outcome and node.outcome.family == THRESHOLD else 1.0
    error = in_units[node.residual_sd.key] if node.residual_sd else error
    value = PhyloNormal(variable_name(node.trait.name), spec.layout, mean[tips], se=error, **covering, **options)
    return pt.zeros(len(spec.layout.tips))[tips].set(value)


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


def _trait(spec: Spec, node: Node, mean: Any, drag: Any, in_units: dict[str, Any], options: dict[str, Any]) -> Any:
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
    (tips, covering), errors = _covering(spec, node), pt.sqrt(variance / count)
    if not is_free[tips].all():
        options["observed"] = np.where(is_free, np.nan, trait.in_units(trait.value))[tips]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ImputationWarning)
        value = PhyloNormal(
            name,
            spec.layout,
            trait.in_units(mean - drag * ~is_free)[tips],
            se=pt.zeros(n_tips)[trait.group_tip].inc(errors * ~of_free)[tips],
            **covering,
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
