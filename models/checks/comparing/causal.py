"""In a causal model, the density of each species' data given all the other species, draw by draw.

Normal coefficients and the event on the species' own branch are integrated out exactly. Its sampled values are
integrated out by particles, drawn cause by cause. Where the draw has seen the data in question, its own values are one
of the particles, which makes the reciprocal of the density unbiased, as importance sampling needs.

Arrays are [event on the species' branch, particle, species], and any of those axes may have length 1.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr, softmax

from phylocause.inference.importance import log_sum
from phylocause.inference.markov.likelihood import TREE
from phylocause.models.causal.draws import Draws, State
from phylocause.models.causal.nodes import Node
from phylocause.models.causal.spec import Spec
from phylocause.models.checks.comparing.gaussian import Others, given_others, log_normal, pooled
from phylocause.models.checks.comparing.masks import Source, mask_causal
from phylocause.models.families import BINOMIAL, SOFTMAX, THRESHOLD
from phylocause.models.markov.causes import Character

# Particles for all species together, and the fewest and the most for each.
_PARTICLES, _FEWEST, _MOST = 3200, 16, 128


def coefficient_priors(state: State, node: Node) -> np.ndarray:
    """Their means and SDs. One whose prior is not normal is held at its draw."""
    return np.transpose(
        [p.standard_normal() if p.is_normal else (state.parameters[p.key], 0.0) for p in node.coefficients]
    )


def measurements(state: State, node: Node) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return pooled(node.trait, state.parameters[node.within_sd.key] if node.within_sd else None)


@dataclass(frozen=True, eq=False)
class _Walk:
    """One pass from causes to outcomes, over the data of `spec`."""

    state: State
    spec: Spec
    values: dict[str, np.ndarray]
    own: np.ndarray  # marks the particle that is the draw itself
    rng: np.random.Generator

    def shape(self) -> tuple[int, ...]:
        return self.own.shape

    def settle(self, name: str, sampled: np.ndarray, proposed: np.ndarray) -> None:
        chosen = np.where(self.own, self.state.values[name], proposed)
        self.values[name] = np.where(sampled, chosen, self.values[name])


def _regression(state: State, node: Node, flips: np.ndarray) -> tuple[Others, np.ndarray]:
    """What the other species say about a node, and how each choice of the species' own event changes its variance."""
    branches, traits = state.spec.layout.branches, state.process(node)
    traits.noise[0] = state.response(node)[1]
    reach = (1 - traits.keep[0, branches.tip_nodes]) ** 2 if traits.paired[0] else 1.0
    others = given_others(branches, traits, state.design(node), *coefficient_priors(state, node))
    return others, flips * traits.jump[0] * reach


def _normal_node(walk: _Walk, node: Node, others: Others, jumps: np.ndarray) -> np.ndarray:
    """The log density of a node's measurements given its causes. It then draws the true values that are needed."""
    mean, variance = others.predict([np.ones(1), *node.columns(walk.values)])
    variance = variance + jumps
    measured, noise, rest = measurements(walk.state, node)
    error, total = measured + node.drag(walk.values) - mean, variance + noise
    if (sampled := walk.spec.sampled(node.trait)).any():
        share = variance / total
        spread = np.sqrt(variance * (1 - share))
        walk.settle(node.trait.name, sampled, mean + share * error + spread * walk.rng.standard_normal(walk.shape()))
    return np.where(node.trait.observed, rest + log_normal(error, total), 0.0)


def _liability_node(walk: _Walk, node: Node, others: Others, jumps: np.ndarray) -> np.ndarray:
    """The log density of an outcome given its causes, once its last liability is reached."""
    assert node.outcome
    outcome, variable, shape = node.outcome, node.variable, walk.shape()
    mean, variance = others.predict([np.ones(1), *node.columns(walk.values)])
    variance = np.broadcast_to(variance + jumps + walk.state.error(node) ** 2, shape)
    if outcome.family == THRESHOLD:
        edges = np.array([-np.inf, *walk.state.cuts(node), np.inf])[:, None, None, None]
        return _level_node(walk, variable, np.diff(ndtr((edges - mean) / np.sqrt(variance)), axis=0))
    # Particles for a count are drawn near where it puts the liability, and weighted back.
    count, size = np.nan_to_num(outcome.count) + 0.5, outcome.size
    against = size + 1 - count if outcome.family == BINOMIAL else np.inf
    pull = variance / (variance + 4 / count + 4 / against) * variable.exact * (outcome.family != SOFTMAX)
    centre = mean + pull * (np.log(count / (against if outcome.family == BINOMIAL else size)) - mean)
    spread = variance * (1 - pull)
    drawn = centre + np.sqrt(spread) * walk.rng.standard_normal(shape)
    z = np.where(walk.own & walk.state.spec.sampled(node.trait), walk.state.values[node.trait.name], drawn)
    walk.values[node.trait.name] = z
    if node.name != outcome.liabilities[-1]:
        return np.zeros(1)
    if outcome.family == SOFTMAX:
        own = [walk.values[other.trait.name] for other in walk.spec.nodes if other.outcome is outcome]
        return _level_node(walk, variable, softmax([np.zeros(shape), *own], axis=0))
    if (sampled := walk.spec.sampled(variable)).any():
        walk.settle(variable.name, sampled, outcome.draw(outcome.expected(z[None], 0.0, [], size), size, walk.rng))
    weight = log_normal(z - mean, variance) - log_normal(z - centre, spread)
    return np.where(variable.exact, outcome.log_likelihood(z) + weight, 0.0)


def _level_node(walk: _Walk, factor: Any, chances: np.ndarray) -> np.ndarray:
    running = np.cumsum(np.moveaxis(chances, 0, -1) * factor.allowed, axis=-1)
    walk.settle(factor.name, walk.spec.sampled(factor), _draw_levels(walk, running))
    return np.log(running[..., -1])


def _draw_levels(walk: _Walk, running: np.ndarray) -> np.ndarray:
    return (running < ((1 - walk.rng.random(walk.shape())) * running[..., -1])[..., None]).sum(axis=3)


def _state_chances(state: State, character: Character, choices: int) -> np.ndarray:
    """[event, species, state], given the other species."""
    space, given = state.markov(character)
    own, tips, k = space.smoothed(**given).characters, space.layout.branches.tip_nodes, len(space.labels)
    start, events = own.start[TREE, tips], np.array(given["events"], int)
    for tip in np.flatnonzero(np.isin(tips, events)):  # the pass keeps only what follows the event
        without = space.smoothed(given["rates"], events=events[events != tips[tip]])
        start[tip] = without.characters.start[TREE, tips[tip]]
    start /= start.sum(axis=1, keepdims=True)
    starts = [start, np.full_like(start, 1 / k) if character.redraws else start][:choices]
    return np.einsum("zni,ijn->znj", starts, own.chance[TREE][:, tips].reshape(k, k, -1))


def _markov_node(walk: _Walk, character: Character, chances: np.ndarray) -> np.ndarray:
    running = np.cumsum(chances * character.space.allowed, axis=2)[:, None]
    if any(walk.spec.sampled(factor).any() for factor in character.factors):
        states = _draw_levels(walk, running)
        for factor, levels in zip(character.factors, character.space.level_of, strict=True):
            walk.settle(factor.name, walk.spec.sampled(factor), levels[states])
    return np.log(running[..., -1])


def _densities(state: State, targets: list[tuple[Spec, bool]], rng: np.random.Generator) -> Iterator[np.ndarray]:
    """For each version of the data, and whether the draw has seen it, the log density by species."""
    branches, choices = state.spec.layout.branches, 1 + state.spec.has_events
    has_event = np.zeros(len(branches.parent), int)
    has_event[state.events] = 1
    flips = np.arange(choices)[:, None, None] - has_event[branches.tip_nodes]
    hazard = state.parameters.get("event_rate", 0.0) * branches.share[branches.tip_nodes]
    prior = np.array([-hazard, np.log(-np.expm1(-hazard))])[:choices, None]
    chances = [_state_chances(state, character, choices) for character in state.spec.characters]
    regressions = [_regression(state, node, flips) for node in state.spec.nodes]
    is_first = np.arange(np.clip(_PARTICLES // len(hazard), _FEWEST, _MOST))[:, None] == 0
    for spec, is_seen in targets:
        own = (flips == 0) & is_first & is_seen
        values = {variable.name: np.where(variable.exact, variable.value, 0.0) for variable in spec.variables}
        values |= {t.smoothed.name: state.values[t.smoothed.name] for node in spec.nodes for t in node.tracks}
        walk, total = _Walk(state, spec, values, own, rng), prior
        for character, own_chances in zip(spec.characters, chances, strict=True):
            total = total + _markov_node(walk, character, own_chances)
        for node, regression in zip(spec.nodes, regressions, strict=True):
            total = total + (_liability_node if node.outcome else _normal_node)(walk, node, *regression)
        yield log_sum(total.reshape(-1, total.shape[2]), axis=0) - np.log(total.shape[1])


def causal_densities(
    spec: Spec, draws: Draws, outcome: Source | None, most: int, rng: np.random.Generator
) -> np.ndarray:
    """[draw, species], for the data of `spec`. The draws are its own, or a refit's, which serve the species it hid."""
    is_own, rows = draws.spec is spec, []
    targets = [(spec, is_own)]
    if outcome:
        targets.append((mask_causal(spec, np.ones(len(spec.layout.tips), bool), outcome), not is_own))
    with np.errstate(divide="ignore", invalid="ignore"):
        for state in draws.states(most):
            whole, *rest = _densities(state, targets, rng)
            rows.append(whole - sum(rest))
    return np.array(rows)
