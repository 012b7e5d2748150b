"""A specification as the flat arrays that the compiled sampler reads, and the arrays that one chain changes.

Each node owns a run of columns: its intercept, its predictors, then its own value. Scalars come in blocks: one for each
node, one for each discrete cause, then the jump ratio, then the event rate. The gaps between thresholds come before
them all, and move with their liabilities.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from phylocause.graphs.layout import Branches
from phylocause.inference.densities import NONE, Priors
from phylocause.inference.gaussian.passes import Traits
from phylocause.models.causal.spec import Spec
from phylocause.models.individuals import SAMPLED
from phylocause.models.markov.sampler.discrete import Discrete
from phylocause.models.priors import Parameter, prior_table
from phylocause.models.variables import Factor

# Columns of `Problem.nodes`. Its extra last row closes the runs of columns and of groups.
PROCESS, JUMPS, SIGMA, SHAPE, WITHIN_SD, RESIDUAL_SD, FIRST_GAP, IS_LATENT, HEAVY = range(9)
# Of a liability: its family, its outcome's variable and number of levels, and its own place among those from 1.
FAMILY, OUTCOME, N_LEVELS, LEVEL, FIRST_COLUMN, FIRST_GROUP = range(9, 15)


class Problem(NamedTuple):
    routines: np.ndarray  # addresses, which `with_routines` fills in
    branches: Branches
    priors: Priors
    nodes: np.ndarray
    blocks: np.ndarray  # the first scalar of each block, then the number of scalars
    scalar_of: np.ndarray  # by column: the scalar that holds a coefficient whose prior is not normal
    parts: np.ndarray  # [column, part] -> variable, level
    twin: np.ndarray  # by column: the first that has the same parts
    shift: np.ndarray  # by column
    role: np.ndarray  # [node, tip]
    groups: np.ndarray  # as `Continuous.groups`, with the tip appended
    unknowns: np.ndarray  # as `Spec.unknowns`
    swept: np.ndarray  # the unknowns that are moved one species at a time
    chances: np.ndarray  # [swept, state]: for a factor, 1 for each state that its character or outcome may have there
    sizes: np.ndarray  # [node, tip]: an outcome's trials or exposure
    is_seen: np.ndarray  # [node, tip]: whether that outcome is known
    pivots: np.ndarray  # [node, (centre, reach), tip]: where a liability has been; a reach of zero until that is known
    scalings: np.ndarray  # [node, (centre, scale)] of that outcome's variable
    tracks: np.ndarray  # [track, (node, variable, column, past, number of levels, level)]
    pasts: np.ndarray  # each as `Past.table`
    is_factor: np.ndarray  # by variable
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
    constant: np.ndarray  # [(current, saved), node]: the log likelihood, less its sum of squares
    heat: np.ndarray  # one number: the power of the likelihood
    counts: np.ndarray  # [node, tip]: an outcome, as `Outcome.count`, under the first of its liabilities
    rates: np.ndarray  # by node: sigma**2
    scales: np.ndarray  # [heavy-tailed node, branch]
    normals: np.ndarray  # [past, 2, branch]
    ellipse: np.ndarray  # three more such, as scratch
    origin: tuple[np.ndarray, np.ndarray, np.ndarray]  # where a move of liabilities, scalars and coefficients began
    stand_ins: np.ndarray  # [3, tip]: scratch for `transport`
    ridge: np.ndarray  # [2, column]: scratch for the moves of a latent trait
    event_shares: np.ndarray  # the number of events, then each one's share of the tree
    scratch: np.ndarray
    work: np.ndarray
    spare: np.ndarray  # [(earlier u, whitened u), scalar]


def column_parameters(spec: Spec) -> list[Parameter | None]:
    return [parameter for node in spec.nodes for parameter in (*node.coefficients, None)]


def scalar_blocks(spec: Spec, pinned: Mapping[str, float]) -> list[list[Parameter]]:
    blocks = [[gap for node in spec.nodes for gap in node.gaps]]
    blocks += [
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

    nodes = np.zeros((len(spec.nodes) + 1, 15), np.int64)
    products: list[list[tuple[int, int]]] = []
    shifts: list[float] = []
    tracks: list[tuple[int, ...]] = []
    for k, node in enumerate(spec.nodes):
        own = (node.sigma, node.shape, node.within_sd, node.residual_sd, node.gaps[0] if node.gaps else None)
        heavy = spec.heavy_nodes.index(node) if node.process.has_heavy_tails else NONE
        nodes[k, :FAMILY] = node.process.code, node.jumps, *map(find, own), node.is_latent, heavy
        nodes[k, FAMILY:FIRST_COLUMN] = NONE
        if outcome := node.outcome:
            level = outcome.liabilities.index(node.name) + 1
            nodes[k, FAMILY:FIRST_COLUMN] = outcome.family, place[node.subject], len(outcome.levels), level
        columns = {predictor.via: len(products) + 1 + j for j, predictor in enumerate(node.predictors)}
        for past, level, name in ((track.past, track.level, track.smoothed.name) for track in node.tracks):
            tracks.append((k, place[name], columns[name], spec.pasts.index(past), past.n_levels, level))
        own_parts = ([(p.via, NONE)] if p.via else [(v.name, level) for v, level in p.parts] for p in node.predictors)
        products += [[], *([(place[name], level) for name, level in product] for product in own_parts), [(k, NONE)]]
        shifts += [0.0, *(node.shifts * (not node.is_centred)), 0.0]
        nodes[k + 1, FIRST_COLUMN:] = len(products), nodes[k, FIRST_GROUP] + len(node.trait.groups)
    parts = np.full((len(products), max(map(len, products)), 2), NONE)
    for row, product in zip(parts, products, strict=True):
        row[: len(product)] = np.reshape(product, (-1, 2))

    drags = [(k, drag) for k, node in enumerate(spec.nodes) for drag in node.drags]
    swept = spec.unknowns[:, np.array([variable.observed.any() for variable in spec.variables])[spec.unknowns[1]]]
    (tips, owners), n_tips, outcomes = swept, len(spec.layout.tips), [node.outcome for node in spec.nodes]
    width = max([0, *(len(c.space.labels) for c in spec.characters), *(len(o.levels) for o in spec.outcomes)])
    chances, level_of = np.zeros((len(tips), width)), np.zeros((len(place), width), np.int64)
    character_of = np.full(len(place), NONE)
    for c, space in enumerate(character.space for character in spec.characters):
        for factor, levels in zip(space.traits, space.level_of, strict=True):
            number = place[factor.name]
            character_of[number], level_of[number, : len(levels)] = c, levels
            chances[owners == number, : len(levels)] = space.allowed[tips[owners == number]]
    for factor in (outcome.variable for outcome in spec.outcomes if isinstance(outcome.variable, Factor)):
        chances[owners == place[factor.name], : len(factor.levels)] = factor.allowed[tips[owners == place[factor.name]]]
    spreads = [(k, spread) for k, node in enumerate(spec.nodes) for spread in node.spreads]
    pasts = np.zeros((len(spec.pasts), max([0, *(len(past.table) for past in spec.pasts)]), spec.layout.n_nodes))
    for table, past in zip(pasts, spec.pasts, strict=True):
        table[: len(past.table)] = past.table
    return Problem(
        np.zeros(6, np.int64),
        spec.layout.branches,
        prior_table(scalars),
        nodes,
        np.cumsum(list(map(len, blocks))),
        np.array([find(parameter) for parameter in column_parameters(spec)]),
        parts,
        np.array([products.index(product) for product in products]),
        np.array(shifts),
        np.array([np.where(spec.sampled(node.trait), SAMPLED, node.trait.observed) for node in spec.nodes], np.uint8),
        np.vstack([np.column_stack([node.trait.groups, node.trait.group_tip]) for node in spec.nodes]),
        np.ascontiguousarray(spec.unknowns),
        np.ascontiguousarray(swept),
        chances,
        np.array([outcome.size if outcome else np.ones(n_tips) for outcome in outcomes]),
        np.array([outcome.variable.exact if outcome else np.ones(n_tips, bool) for outcome in outcomes]),
        np.zeros((len(spec.nodes), 2, n_tips)),
        np.array(
            [(getattr(o and o.variable, "centre", 0.0), getattr(o and o.variable, "scale", 1.0)) for o in outcomes]
        ),
        np.array(tracks, np.int64).reshape(-1, 6),
        pasts,
        np.array([isinstance(variable, Factor) for variable in spec.variables]),
        character_of,
        level_of,
        np.array([(k, find(spread.ratio)) for k, spread in spreads], np.int64).reshape(-1, 2),
        np.reshape([spread.cause.origins for _, spread in spreads], (-1, spec.layout.n_nodes)),
        np.array([(k, place[drag.cause]) for k, drag in drags], np.int64).reshape(-1, 2),
        np.reshape([(drag.loading, drag.sampled_cause) for _, drag in drags], (-1, 2, len(spec.layout.tips))),
    )
