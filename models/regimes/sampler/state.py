"""A specification as the flat arrays that the compiled sampler reads, and the arrays that one chain changes."""

from typing import NamedTuple

import numpy as np

from phylocause.graphs.layout import Branches
from phylocause.inference.densities import NONE, Priors
from phylocause.inference.gaussian.gram import new_columns, new_scratch
from phylocause.inference.gaussian.passes import Traits, new_traits
from phylocause.inference.gaussian.shifts import Shifts
from phylocause.models.priors import Parameter, prior_table, starting_point
from phylocause.models.regimes.painting import Segments, new_segments
from phylocause.models.regimes.spec import RegimeSpec


class Places(NamedTuple):
    """Where each kind of scalar starts in `u`, or NONE."""

    alpha: int
    sigma2: int
    error_sd: int
    within_sd: int
    sticks: int
    root_optimum: int  # of the free component, where its optima are drawn


class Problem(NamedTuple):
    branches: Branches
    priors: Priors
    segments: Segments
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
    drawn = [parameter for parameter in spec.coefficients if not parameter.is_normal]
    drawn += [spec.free_optimum] if spec.free_optimum and spec.draws_optima else []
    return [[spec.as_sampled(p) for p in block] for block in (spec.scales, spec.sticks, drawn) if block]


def new_problem(spec: RegimeSpec) -> Problem:
    blocks, trait = scalar_blocks(spec), spec.trait
    scalars = [parameter for block in blocks for parameter in block]
    keys, names = [parameter.key for parameter in scalars], [parameter.name for parameter in scalars]
    places = [
        names.index(name) if name in names else NONE for name in ("alpha", "sigma2", "error_sd", "within_sd", "weight")
    ]
    free = spec.free_optimum and spec.as_sampled(spec.free_optimum)
    return Problem(
        spec.layout.branches,
        prior_table(scalars),
        new_segments(spec.layout, spec.hypotheses),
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
    width = len(design)
    return Chain(
        traits,
        Shifts(log_weight, rng.random(n_nodes), np.full(n_nodes, u[-1])),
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
