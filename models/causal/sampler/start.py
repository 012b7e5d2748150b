"""A chain at a dispersed start."""

from collections.abc import Mapping

import numpy as np

from phylocause.inference.gaussian.gram import new_columns, new_scratch
from phylocause.inference.gaussian.passes import new_traits
from phylocause.models.causal.nodes import Node
from phylocause.models.causal.sampler.state import Chain, column_parameters
from phylocause.models.causal.spec import Spec
from phylocause.models.families import BINOMIAL, THRESHOLD, Outcome
from phylocause.models.markov.sampler.discrete import new_discrete
from phylocause.models.priors import Parameter, starting_point
from phylocause.models.variables import Factor


def new_chain(
    spec: Spec, blocks: list[list[Parameter]], pinned: Mapping[str, float], rng: np.random.Generator
) -> Chain:
    """`pinned` holds coefficients at standardised values."""
    branches, n_tips, count = spec.layout.branches, len(spec.layout.tips), len(spec.nodes)
    traits, measured = new_traits(branches, count), np.zeros((count, 3, n_tips))
    discrete = new_discrete(spec.layout, spec.characters, traits.events)
    u = np.array([starting_point(parameter, rng) for block in blocks for parameter in block])
    values = {v.name: np.where(v.exact | v.observed, v.value, rng.normal(0, 0.1, n_tips)) for v in spec.variables}
    counts, gaps = np.zeros((count, n_tips)), dict(zip((gap.key for gap in blocks[0]), np.exp(u), strict=False))
    for k, node in enumerate(spec.nodes):
        if node.outcome and node.name == node.outcome.liabilities[0]:
            cuts = np.cumsum([0, *(gaps[gap.key] for gap in node.gaps)])
            counts[k], values[node.subject], liabilities = _start_outcome(node.outcome, cuts, rng)
            values |= {own.trait.name: z for own, z in zip(spec.nodes[k:], liabilities, strict=False)}
        elif node.is_latent:
            values[node.name] = _start_latent(spec, node, rng)
    for c, character in enumerate(spec.characters):
        start = character.structure.matrix(np.array([rate.start for rate in character.rates]))
        states = character.space.draw_states(start, rng)[branches.tip_nodes]
        values |= {
            f.name: own[states] * 1.0 for f, own in zip(character.factors, character.space.level_of, strict=True)
        }
        sampled, inside = np.any([spec.sampled(f) for f in character.factors], axis=0), discrete.characters.inside[c]
        inside[branches.tip_nodes[sampled]] = np.eye(inside.shape[1])[states[sampled]]
    design = [
        column for node in spec.nodes for column in (np.ones(n_tips), *node.columns(values), values[node.trait.name])
    ]

    coefficients = np.zeros((3, len(design)))
    for column, parameter in enumerate(column_parameters(spec)):
        if parameter and parameter.key in pinned:
            coefficients[0, column] = pinned[parameter.key]
        elif parameter and parameter.is_normal:
            coefficients[:2, column] = parameter.standard_normal()

    for k, node in enumerate(spec.nodes):
        measured[k, :2] = values[node.trait.name], np.where(node.trait.observed, node.trait.known_variance, np.inf)
        measured[k, 2] = node.drag(values)
        traits.noise[k] = np.where(spec.sampled(node.trait), 0.0, measured[k, 1])
    n_pasts, n_nodes = len(spec.pasts), spec.layout.n_nodes
    width = max(len(node.predictors) for node in spec.nodes) + 2
    return Chain(
        traits,
        discrete,
        u,
        np.array(list(values.values())),
        measured,
        new_columns(branches, np.array(design)),
        coefficients,
        np.zeros((2, count + len(spec.characters))),
        np.zeros((2, count, width, width)),
        np.zeros((2, count)),
        np.ones(1),
        counts,
        np.zeros(count),
        np.ones((len(spec.heavy_nodes), n_nodes)),
        rng.standard_normal((n_pasts, 2, n_nodes)),
        np.zeros((3, 2, n_nodes * bool(n_pasts))),
        (np.zeros(n_tips), np.zeros(len(u)), np.zeros(len(design))),
        np.zeros((3, n_tips)),
        np.zeros((2, len(design))),
        np.zeros(n_nodes + 1),
        new_scratch(branches, width),
        np.zeros((width + 3, width)),
        np.zeros((2, len(u))),
    )


def _start_outcome(
    outcome: Outcome, cuts: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A count for every species, the variable that it makes, and liabilities that suit it."""
    variable, size = outcome.variable, outcome.size
    if isinstance(variable, Factor):
        count = (variable.chances / rng.exponential(size=variable.allowed.shape)).argmax(axis=1)
        if outcome.family == THRESHOLD:
            edges = np.array([-2.0, *cuts, cuts[-1] + 2.0])
            return count, count * 1.0, rng.uniform(edges[count], edges[count + 1])[None]
        is_level = count == np.arange(1, len(variable.levels))[:, None]
        return count, count * 1.0, rng.normal(2.0 * is_level - 1.0)
    count = np.where(
        variable.exact, outcome.count, np.round(size * np.nansum(outcome.count) / size[variable.exact].sum())
    )
    against, shown = size - count + 0.5 if outcome.family == BINOMIAL else size, count / outcome.divisor
    return count, outcome.standardise(shown), rng.normal(np.log((count + 0.5) / against), 0.1)[None]


def _start_latent(spec: Spec, node: Node, rng: np.random.Generator) -> np.ndarray:
    """Near its first measured outcome, so that every chain gives it the same sign."""
    seen = [own.value for own in spec.measured if spec.dag.has_edge(node.name, own.name)]
    return rng.normal(np.nan_to_num(seen[0] - np.nanmean(seen[0])) if seen else np.zeros(len(spec.layout.tips)), 0.5)
