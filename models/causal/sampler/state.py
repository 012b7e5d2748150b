"""A specification as the flat arrays that the compiled sampler reads, and the arrays that one chain changes.

Each continuous node owns a run of columns: its intercept, its predictors, then its own value. Scalars come in blocks:
one for each node, one for each discrete cause, then the jump ratio, then the event rate.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from phylocause.graphs.layout import Branches
from phylocause.inference.densities import NONE, Priors
from phylocause.inference.gaussian.gram import new_columns, new_scratch
from phylocause.inference.gaussian.passes import Traits, new_traits
from phylocause.models.causal.spec import Spec
from phylocause.models.individuals import SAMPLED
from phylocause.models.markov.sampler.discrete import Discrete, new_discrete
from phylocause.models.priors import Parameter, prior_table, starting_point

# Columns of `Problem.nodes`. Its extra last row closes the runs of columns and of groups.
PROCESS, JUMPS, SIGMA, SHAPE, WITHIN_SD, FIRST_COLUMN, FIRST_GROUP = range(7)


class Problem(NamedTuple):
    routines: np.ndarray  # addresses, which `with_routines` fills in
    branches: Branches
    priors: Priors
    nodes: np.ndarray
    blocks: np.ndarray  # the first scalar of each block, then the number of scalars
    scalar_of: np.ndarray  # by column: the scalar that holds a coefficient whose prior is not normal
    parts: np.ndarray  # [column, part] -> variable, level
    shift: np.ndarray  # by column
    role: np.ndarray  # [node, tip]
    groups: np.ndarray  # as `Continuous.groups`, with the tip appended
    unknowns: np.ndarray  # as `Spec.unknowns`
    chances: np.ndarray  # [unknown, state]: for a factor, 1 for each state that its character may have there
    character_of: np.ndarray  # by variable; NONE if it is continuous
    level_of: np.ndarray  # [variable, state of its character]
    spread_pairs: np.ndarray  # [spread, (node, scalar)]
    origins: np.ndarray  # [spread, branch]
    drag_pairs: np.ndarray  # [drag, (node, cause)]
    drags: np.ndarray  # [drag, (loading, sampled cause), tip]


class Chain(NamedTuple):
    traits: Traits
    discrete: Discrete
    u: np.ndarray  # the scalars, unconstrained
    values: np.ndarray  # [variable, tip]
    measured: np.ndarray  # [node, (mean, variance, drag), tip]
    columns: np.ndarray
    coefficients: np.ndarray  # [(prior mean, prior sd, latest draw), column]
    log_likelihood: np.ndarray  # [(current, saved), node or character], with coefficients integrated out
    gram: np.ndarray  # [(current, saved), node, column, column]
    event_shares: np.ndarray  # the number of events, then each one's share of the tree
    scratch: np.ndarray
    work: np.ndarray
    spare: np.ndarray  # [(earlier u, whitened u), scalar]


def column_parameters(spec: Spec) -> list[Parameter | None]:
    return [parameter for node in spec.nodes for parameter in (*node.coefficients, None)]


def scalar_blocks(spec: Spec, pinned: Mapping[str, float]) -> list[list[Parameter]]:
    blocks = [
        [*node.scales, *(p for p in node.coefficients if not p.is_normal and p.key not in pinned)]
        for node in spec.nodes
    ]
    blocks += [list(character.rates) for character in spec.characters]
    return blocks + [[parameter] for parameter in (spec.jump_ratio, spec.event_rate) if parameter]


def new_problem(spec: Spec, blocks: list[list[Parameter]]) -> Problem:
    scalars = [parameter for block in blocks for parameter in block]
    index = {parameter.key: i for i, parameter in enumerate(scalars)}
    place = {variable.name: i for i, variable in enumerate(spec.variables)}

    def find(parameter: Parameter | None) -> int:
        return index.get(parameter.key, NONE) if parameter else NONE

    nodes = np.zeros((len(spec.nodes) + 1, 7), np.int64)
    products: list[list[tuple[int, int]]] = []
    shifts: list[float] = []
    for k, node in enumerate(spec.nodes):
        nodes[k, :FIRST_COLUMN] = node.process.code, node.jumps, *map(find, (node.sigma, node.shape, node.within_sd))
        products += [[], *([(place[v.name], level) for v, level in p.parts] for p in node.predictors), [(k, NONE)]]
        shifts += [0.0, *(node.shifts * (not node.is_centred)), 0.0]
        nodes[k + 1, FIRST_COLUMN:] = len(products), nodes[k, FIRST_GROUP] + len(node.trait.groups)
    parts = np.full((len(products), max(map(len, products)), 2), NONE)
    for row, product in zip(parts, products, strict=True):
        row[: len(product)] = np.reshape(product, (-1, 2))

    drags = [(k, drag) for k, node in enumerate(spec.nodes) for drag in node.drags]
    tips, owners = spec.unknowns
    width = max((len(character.space.labels) for character in spec.characters), default=0)
    chances, level_of = np.zeros((len(tips), width)), np.zeros((len(place), width), np.int64)
    character_of = np.full(len(place), NONE)
    for c, space in enumerate(character.space for character in spec.characters):
        for factor, levels in zip(space.traits, space.level_of, strict=True):
            own = place[factor.name]
            character_of[own], level_of[own, : len(levels)] = c, levels
            chances[owners == own, : len(levels)] = space.allowed[tips[owners == own]]
    spreads = [(k, spread) for k, node in enumerate(spec.nodes) for spread in node.spreads]
    return Problem(
        np.zeros(3, np.int64),
        spec.layout.branches,
        prior_table(scalars),
        nodes,
        np.cumsum([0, *map(len, blocks)]),
        np.array([find(parameter) for parameter in column_parameters(spec)]),
        parts,
        np.array(shifts),
        np.array([np.where(spec.sampled(node.trait), SAMPLED, node.trait.observed) for node in spec.nodes], np.uint8),
        np.vstack([np.column_stack([node.trait.groups, node.trait.group_tip]) for node in spec.nodes]),
        np.ascontiguousarray(spec.unknowns),
        chances,
        character_of,
        level_of,
        np.array([(k, find(spread.ratio)) for k, spread in spreads], np.int64).reshape(-1, 2),
        np.reshape([spread.cause.origins for _, spread in spreads], (-1, spec.layout.n_nodes)),
        np.array([(k, place[drag.cause]) for k, drag in drags], np.int64).reshape(-1, 2),
        np.reshape([(drag.loading, drag.sampled_cause) for _, drag in drags], (-1, 2, len(spec.layout.tips))),
    )


def new_chain(
    spec: Spec, blocks: list[list[Parameter]], pinned: Mapping[str, float], rng: np.random.Generator
) -> Chain:
    """A chain at a dispersed start. `pinned` holds coefficients at standardised values."""
    branches, n_tips, count = spec.layout.branches, len(spec.layout.tips), len(spec.nodes)
    traits, measured = new_traits(branches, count), np.zeros((count, 3, n_tips))
    discrete = new_discrete(spec.layout, spec.characters, traits.events)
    values = {n.name: np.where(n.trait.observed, n.trait.value, rng.normal(0, 0.1, n_tips)) for n in spec.nodes}
    for c, character in enumerate(spec.characters):
        start = character.structure.matrix(np.array([rate.start for rate in character.rates]))
        states = character.space.draw_states(start, rng)[branches.tip_nodes]
        values |= {
            f.name: own[states] * 1.0 for f, own in zip(character.factors, character.space.level_of, strict=True)
        }
        sampled, inside = np.any([spec.sampled(f) for f in character.factors], axis=0), discrete.characters.inside[c]
        inside[branches.tip_nodes[sampled]] = np.eye(inside.shape[1])[states[sampled]]
    design = [column for node in spec.nodes for column in (np.ones(n_tips), *node.columns(values), values[node.name])]

    coefficients = np.zeros((3, len(design)))
    for column, parameter in enumerate(column_parameters(spec)):
        if parameter and parameter.key in pinned:
            coefficients[0, column] = pinned[parameter.key]
        elif parameter and parameter.is_normal:
            coefficients[:2, column] = parameter.standard_normal()

    for k, node in enumerate(spec.nodes):
        measured[k, :2] = values[node.name], np.where(node.trait.observed, node.trait.known_variance, np.inf)
        measured[k, 2] = node.drag(values)
        traits.noise[k] = np.where(spec.sampled(node.trait), 0.0, measured[k, 1])
    u = np.array([starting_point(parameter, rng) for block in blocks for parameter in block])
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
        np.zeros(spec.layout.n_nodes + 1),
        new_scratch(branches, width),
        np.zeros((width + 3, width)),
        np.zeros((2, len(u))),
    )
