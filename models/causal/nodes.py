"""One Gaussian trait of a graph, with its default priors: a measured one, a latent one, or a liability."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from phylocause.graphs.errors import InputError
from phylocause.graphs.layout import Layout
from phylocause.inference.densities import LOG, LOGIT
from phylocause.models.causal.tracks import Track
from phylocause.models.contrasts import contrast_scale
from phylocause.models.design import Predictor
from phylocause.models.families import POISSON, THRESHOLD, Outcome
from phylocause.models.markov.causes import Character
from phylocause.models.measurement import Drag
from phylocause.models.priors import Parameter, Prior
from phylocause.models.processes import Process, find_process
from phylocause.models.variables import Continuous, Variable

# Nearly half of it is too small to matter, and the rest is spread almost evenly in logs up to about 100.
_ORIGIN_RATIO = Prior("Gamma", (0.1, 100.0))
# The median absolute value of a standard normal, and a typical SD for a liability.
_MEDIAN_SIZE, _LIABILITY_SD = 0.6745, 2.0


@dataclass(frozen=True, eq=False)
class Spread:
    """A discrete cause's effect varies among its origins: wherever it changes, the outcome also takes a normal step."""

    cause: Character
    ratio: Parameter  # the step's variance, over sigma**2


@dataclass(frozen=True, eq=False)
class Node:
    """`intercept + sum(slope * predictor) + u`, where u evolves along the tree. A liability adds its own error."""

    trait: Continuous
    process: Process
    jumps: bool
    predictors: tuple[Predictor, ...]
    intercept: Parameter
    slopes: tuple[Parameter, ...]
    sigma: Parameter
    shape: Parameter | None
    within_sd: Parameter | None
    drags: tuple[Drag, ...] = ()
    spreads: tuple[Spread, ...] = ()
    tracks: tuple[Track, ...] = ()
    outcome: Outcome | None = None  # what a liability is seen through
    residual_sd: Parameter | None = None  # of that error; 1 where there is no such parameter
    gaps: tuple[Parameter, ...] = ()  # between thresholds, of which the first is at zero
    # The default intercept is the trait at its causes' means. A user's prior is for causes at zero.
    is_centred: bool = True

    @property
    def name(self) -> str:
        return self.trait.stands_for or self.trait.name

    @property
    def variable(self) -> Variable:
        """The trait of the graph that this is, or is a liability of."""
        return self.outcome.variable if self.outcome else self.trait

    @property
    def subject(self) -> str:
        return self.variable.name

    @property
    def measured(self) -> np.ndarray:
        """The species that have data on it."""
        return self.variable.observed

    @property
    def is_latent(self) -> bool:
        return not self.measured.any()

    @property
    def coefficients(self) -> tuple[Parameter, ...]:
        return (self.intercept, *self.slopes)

    @property
    def scales(self) -> tuple[Parameter, ...]:
        own = (self.sigma, self.shape, self.within_sd, self.residual_sd, *(spread.ratio for spread in self.spreads))
        return tuple(parameter for parameter in own if parameter)

    @property
    def shifts(self) -> np.ndarray:
        """What is added to each standardised predictor to put its zero at the user's zero."""
        return np.array([predictor.centre / predictor.scale for predictor in self.predictors])

    def columns(self, values: Mapping[str, Any]) -> list[Any]:
        shifts = self.shifts * (not self.is_centred)
        return [predictor.column(values) + shift for predictor, shift in zip(self.predictors, shifts, strict=True)]

    def mean(self, coefficients: Sequence[Any], values: Mapping[str, Any]) -> Any:
        """The regression's standardised value, from standardised coefficients and variables."""
        return sum(
            (b * column for b, column in zip(coefficients[1:], self.columns(values), strict=True)), coefficients[0]
        )

    def drag(self, values: Mapping[str, Any]) -> Any:
        """What to add to each species' measured mean, given the true values of its causes."""
        return sum((drag.loading * (values[drag.cause] - drag.sampled_cause) for drag in self.drags), 0.0)

    def user_intercept(self, coefficients: Sequence[Any]) -> Any:
        shifts = self.shifts * self.is_centred
        return self.trait.in_units(coefficients[0] - sum(b * s for b, s in zip(coefficients[1:], shifts, strict=True)))

    def with_priors(self, priors: Mapping[str, Prior]) -> "Node":
        def chosen(parameter: Any) -> Any:
            return parameter and dataclasses.replace(parameter, prior=priors.get(parameter.key, parameter.prior))

        singles = ("intercept", "sigma", "shape", "within_sd", "residual_sd")
        return dataclasses.replace(
            self,
            slopes=tuple(map(chosen, self.slopes)),
            gaps=tuple(map(chosen, self.gaps)),
            spreads=tuple(Spread(spread.cause, chosen(spread.ratio)) for spread in self.spreads),
            is_centred=self.intercept.key not in priors,
            **{name: chosen(getattr(self, name)) for name in singles},
        )


def node_process(name: str, options: Mapping[str, Any], *, is_liability: bool, has_history: bool) -> Process:
    """The default, lambda, gives way where the model already has an error at the tips, or needs an optimum."""
    process = find_process(options.get("process", "lambda"), may_be_heavy=True)
    if has_history and process.name not in ("lambda", "ou"):
        raise InputError(
            f"A 'history' arrow moves the optimum of '{name}', so its process is 'ou', not '{process.name}'."
        )
    if process.name == "lambda" and (has_history or is_liability):
        return find_process("ou" if has_history else "brownian")
    return process


def new_node(
    layout: Layout,
    trait: Continuous,
    process: Process,
    jumps: Any,
    predictors: Sequence[Predictor],
    slope_kind: str,
    **parts: Any,
) -> Node:
    """`parts` are further fields of the node."""
    if not isinstance(jumps, bool | np.bool_):
        raise InputError(f"`events` must be True or False, not {jumps!r}.")
    name, outcome, time_unit = trait.stands_for or trait.name, parts.get("outcome"), process.sigma_unit(layout.height)
    own_change = contrast_scale(layout, trait.value) if predictors and trait.observed.any() else None
    slopes = []
    for predictor in predictors:
        unit = trait.scale / predictor.scale
        sd = _slope_sd(layout, predictor.continuous, own_change) * (_LIABILITY_SD if outcome else 1.0)
        slopes.append(
            Parameter(slope_kind, f"{predictor.name} -> {name}", Prior("Normal", (0.0, sd * unit)), unit=unit)
        )

    def half_normal(parameter: str, sd: float, unit: float, start: float, element: str = name) -> Parameter:
        return Parameter(parameter, element, Prior("HalfNormal", (0.0, sd * unit)), LOG, unit, start=start)

    rate_unit = process.shape_unit(layout.height)
    shapes = {
        "pagel_lambda": Parameter("pagel_lambda", name, Prior("Uniform", (0.0, 1.0)), LOGIT, start=0.5),
        # A half-life of about half the tree's height, within a factor of twenty.
        "alpha": Parameter(
            "alpha", name, Prior("LogNormal", (math.log(2 * math.log(2) * rate_unit), 1.5)), LOG, rate_unit, start=1.4
        ),
        "decay": half_normal("decay", 3.0, rate_unit, 1.0),
    }
    intercept, sigma = (trait.centre, 10 * trait.scale), half_normal("sigma", 2.0, trait.scale * time_unit, 0.7)
    if outcome:
        is_count, known = outcome.family == POISSON, outcome.variable.exact
        intercept = (math.log(outcome.count[known].sum() / outcome.size[known].sum()) if is_count else 0.0, 5.0)
        parts["residual_sd"] = half_normal("residual_sd", 1.0, 1.0, 0.3) if is_count else None
        inner = outcome.levels[1:-1] if outcome.family == THRESHOLD else ()
        parts["gaps"] = tuple(half_normal("level_width", 3.0, 1.0, 1.0, f"{name}[{level}]") for level in inner)
    elif not trait.observed.any():
        # No data fix a latent trait's zero or its unit, so these priors do.
        intercept = (0.0, 0.1)
        sigma = Parameter("sigma", name, Prior("LogNormal", (math.log(time_unit), 0.1)), LOG, time_unit, start=1.0)
    return Node(
        trait,
        process,
        bool(jumps),
        tuple(predictors),
        Parameter("intercept", name, Prior("Normal", intercept), unit=trait.scale, offset=trait.centre),
        tuple(slopes),
        sigma,
        shapes[process.shape] if process.shape else None,
        half_normal("within_sd", 2.0, trait.scale, 0.5) if trait.has_individuals else None,
        **parts,
    )


def _slope_sd(layout: Layout, causes: Sequence[Continuous], outcome_change: float | None) -> float:
    """In SDs of the outcome for each SD of the cause. It is wider where one jump has inflated the cause's SD."""
    if not causes or not all(cause.observed.any() for cause in causes):
        return 1.0
    change = contrast_scale(layout, np.prod([cause.value for cause in causes], axis=0))
    return max(_MEDIAN_SIZE / change, 1.0) if outcome_change is None else outcome_change / change


def new_spread(cause: Character, outcome: str) -> Spread:
    return Spread(
        cause, Parameter("origin_ratio", f"{cause.factors[0].name} -> {outcome}", _ORIGIN_RATIO, LOG, start=0.05)
    )
