"""A specification as the flat arrays that the compiled sampler reads, and the arrays that one chain changes."""

from typing import NamedTuple

import numpy as np

from phylocause.graphs.layout import Branches
from phylocause.inference.densities import NONE, Priors
from phylocause.inference.gaussian.gram import new_columns, new_scratch
from phylocause.inference.gaussian.passes import Traits, new_traits
from phylocause.inference.gaussian.shifts import Shifts
from phylocause.inference.markov.histories import new_steps
from phylocause.models.markov.sampler.discrete import new_discrete
from phylocause.models.priors import Parameter, prior_table, starting_point
from phylocause.models.regimes.painting import Segments, new_segments
from phylocause.models.regimes.sampler.histories import Histories, changes_of, paint
from phylocause.models.regimes.spec import RegimeSpec

LIKELIHOOD, SHIFTS, HISTORIES = range(3)


class Places(NamedTuple):
    """Where each kind of scalar starts in `u`, or NONE."""

    alpha: int
    sigma2: int
    error_sd: int
    within_sd: int
    sticks: int
    root_optimum: int  # of the free component, where its optima are drawn


class Problem(NamedTuple):
    routines: np.ndarray  # addresses, which `with_routines` fills in
    branches: Branches
    priors: Priors
    blocks: np.ndarray
    places: Places
    process: int
    has_events: bool
    has_root_state: bool
    has_regime_rates: bool
    scalar_of: np.ndarray  # by column: the scalar that holds a coefficient whose prior is not normal
    optimum: tuple[float, float]  # the free optima's prior mean and SD, or a guess at them
    response: np.ndarray  # [(value, known variance), tip]
    role: np.ndarray
    groups: np.ndarray


class Chain(NamedTuple):
    traits: Traits
    shifts: Shifts
    segments: Segments
    histories: Histories
    u: np.ndarray
    doubtful: np.ndarray  # branches to propose changes on, repeated in proportion to how unsure their shifts are
    heat: np.ndarray  # one number: the power of the likelihood
    weights: np.ndarray  # by hypothesis, then the free component's
    rates: np.ndarray  # [(alpha, sigma2), regime]
    columns: np.ndarray  # the coefficients' columns, then the response
    coefficients: np.ndarray  # [(prior mean, prior sd, latest draw), column]
    gram: np.ndarray  # as it is, and times the heat
    constant: np.ndarray  # one number: the log likelihood, less its sum of squares
    measured: np.ndarray
    scratch: np.ndarray
    work: np.ndarray
    spare: np.ndarray


def scalar_blocks(spec: RegimeSpec) -> list[list[Parameter]]:
    """The rates of any sampled histories come first, and are moved with those."""
    drawn = [parameter for parameter in spec.coefficients if not parameter.is_normal]
    drawn += [spec.free_optimum] if spec.free_optimum and spec.draws_optima else []
    return [
        [spec.as_sampled(p) for p in block] for block in (spec.named("rate"), spec.scales, spec.sticks, drawn) if block
    ]


def new_problem(spec: RegimeSpec) -> Problem:
    blocks, trait = scalar_blocks(spec), spec.trait
    scalars = [parameter for block in blocks for parameter in block]
    keys, names = [parameter.key for parameter in scalars], [parameter.name for parameter in scalars]
    places = [
        names.index(name) if name in names else NONE for name in ("alpha", "sigma2", "error_sd", "within_sd", "weight")
    ]
    free = spec.free_optimum and spec.as_sampled(spec.free_optimum)
    return Problem(
        np.zeros(3, np.int64),
        spec.layout.branches,
        prior_table(scalars),
        np.cumsum([0, *map(len, blocks)]),
        Places(*places, len(keys) - 1 if spec.draws_optima else NONE),  # type: ignore[call-arg]
        spec.process.code,
        spec.has_events,
        spec.has_root_state,
        spec.has_regime_rates,
        np.array([keys.index(p.key) if p.key in keys else NONE for p in spec.coefficients], np.int64),
        tuple(map(float, free.standard_normal())) if free and free.is_normal else (0.0, 2.0),  # type: ignore[arg-type]
        np.array([np.nan_to_num(trait.value), np.where(trait.observed, trait.known_variance, np.inf)]),
        trait.observed.astype(np.uint8),
        np.column_stack([trait.groups, trait.group_tip]),
    )


def new_chain(spec: RegimeSpec, rng: np.random.Generator) -> Chain:
    """A chain at a dispersed start, with as few shifts as the prior allows."""
    branches, n_nodes, n_tips = spec.layout.branches, spec.layout.n_nodes, len(spec.layout.tips)
    design = spec.design()
    coefficients = np.zeros((3, len(spec.coefficients)))
    for column, parameter in enumerate(spec.coefficients):
        if parameter.is_normal:
            coefficients[:2, column] = spec.as_sampled(parameter).standard_normal()

    u = np.array([starting_point(parameter, rng) for block in scalar_blocks(spec) for parameter in block])
    log_weight = spec.n_events.log_weight if spec.n_events else np.zeros(1)
    traits = new_traits(branches)._replace(shifts=np.zeros((n_nodes, 3)))
    traits.events[rng.choice(np.flatnonzero(branches.share), np.isfinite(log_weight).argmax(), replace=False)] = 1
    width, segments = len(design), new_segments(spec.layout, spec.hypotheses)
    return Chain(
        traits,
        Shifts(log_weight, rng.random(n_nodes), np.full(n_nodes, u[-1])),
        segments,
        _new_histories(spec, segments, u, rng),
        u,
        np.resize(np.flatnonzero(branches.share), 1024),
        np.ones(1),
        np.zeros(len(spec.hypotheses) + 1),
        np.zeros((2, sum(len(hypothesis.regimes) for hypothesis in spec.hypotheses))),
        new_columns(branches, design),
        coefficients,
        np.zeros((2, width, width)),
        np.zeros(1),
        np.zeros((3, n_tips)),
        new_scratch(branches, width),
        np.zeros((width + 3, width)),
        np.zeros((2, len(u))),
    )


def _new_histories(spec: RegimeSpec, segments: Segments, u: np.ndarray, rng: np.random.Generator) -> Histories:
    """Also starts each character at frugal rates, with a history drawn from them."""
    layout, places, first = spec.layout, [], 0
    characters = [hypothesis.character for hypothesis in spec.hypotheses if hypothesis.character]
    for which, character in enumerate(hypothesis.character for hypothesis in spec.hypotheses):
        if character:
            places.append((which, first, first := first + len(character.rates)))
            frugal = character.structure.matrix(np.full(len(character.rates), character.generous_rate / 50))
            while not paint(
                character.space.layout.branches, segments, which, character.space.draw_history(frugal, rng).rows
            ):
                frugal /= 2
            u[slice(*places[-1][1:])] = u[slice(*places[-1][1:])].clip(max=np.log(character.generous_rate))
    highest = np.array([5.0 * character.generous_rate for character in characters])
    k = max((len(character.space.labels) for character in characters), default=1)
    splits = np.flatnonzero((layout.branches.second > 0) & ~layout.is_filler)
    polytomies = np.unique(layout.host[layout.is_filler])
    return Histories(
        new_discrete(layout, characters, np.zeros(layout.n_nodes, np.uint8)),
        np.array(places, np.int64).reshape(-1, 3),
        highest,
        float(layout.branches.length.max()),
        new_steps(k, (k - 1) * highest.max(initial=0.0) * layout.branches.length.max()),
        Segments(*(array.copy() for array in segments)),
        np.zeros((max((character.room.max() + 2 for character in characters), default=0), 2)),
        np.zeros((2, k * k)),
        np.zeros(layout.n_nodes, np.int64),
        np.zeros(layout.n_nodes),
        np.concatenate([np.zeros_like(splits), splits, np.resize(polytomies, len(splits) * bool(len(polytomies)))]),
    )


def painted_rows(chain: Chain) -> np.ndarray:
    """A chain's sampled histories, as rows of (hypothesis, node, share of its branch before a change, new regime)."""
    parts = [
        (which, changes_of(chain.histories.discrete.branches, chain.segments, which))
        for which in chain.histories.places[:, 0]
    ]
    return np.vstack([np.column_stack([np.full(len(rows), which), rows]) for which, rows in parts])


def repaint(chain: Chain, rows: np.ndarray) -> None:
    for which in chain.histories.places[:, 0].tolist():
        paint(
            chain.histories.discrete.branches,
            chain.segments,
            which,
            np.ascontiguousarray(rows[rows[:, 0] == which, 1:]),
        )
