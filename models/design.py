"""The columns that a trait is regressed on, and the checks that they can be told apart."""

import dataclasses
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from phylocause.graphs.dag_text import Term
from phylocause.graphs.dags import term_name
from phylocause.graphs.errors import InputError, listing
from phylocause.graphs.layout import Layout
from phylocause.models.processes import LAMBDA, Process
from phylocause.models.variables import Continuous, Factor, Variable

MOST_COLUMNS = 200
NO_LEVEL = -1


@dataclass(frozen=True, eq=False)
class Predictor:
    """A product of continuous variables and of indicators, each for one level of a factor."""

    parts: tuple[tuple[Variable, int], ...]
    via: str = field(default="", kw_only=True)  # the variable that holds its values, if it acts through history

    @property
    def name(self) -> str:
        return term_name(
            [f"{v.name}[{v.levels[level]}]" if isinstance(v, Factor) else v.name for v, level in self.parts]
        )

    @property
    def continuous(self) -> list[Continuous]:
        return [variable for variable, _ in self.parts if isinstance(variable, Continuous)]

    @property
    def indicators(self) -> list[tuple[Factor, int]]:
        return [(variable, level) for variable, level in self.parts if isinstance(variable, Factor)]

    @property
    def scale(self) -> float:
        return math.prod(variable.scale for variable in self.continuous)

    @property
    def centre(self) -> float:
        """What standardising took from the column. A product is made of centred variables in any units."""
        return self.continuous[0].centre if len(self.parts) == 1 and self.continuous else 0.0

    def column(self, values: Mapping[str, np.ndarray]) -> np.ndarray:
        """The column for the given values of each variable. It works on PyTensor variables too."""
        if self.via:
            return values[self.via]
        column = 1.0
        for variable, level in self.parts:
            value = values[variable.name]
            # An indicator, in arithmetic that also lets NaN through.
            column = column * (value if level == NO_LEVEL else (1.0 - abs(value - level)).clip(0.0, 1.0))
        return column  # type: ignore[return-value]

    def expected(self) -> np.ndarray:
        """The column with every unknown at its mean."""
        means = [np.nan_to_num(variable.value) for variable in self.continuous]
        return np.prod(means + [factor.chances[:, level] for factor, level in self.indicators], axis=0)


def expand(outcome: str, terms: Sequence[Term], variables: Mapping[str, Variable]) -> list[Predictor]:
    """A predictor for each combination of levels in each term, against the reference levels."""
    choices: list[list[list[tuple[Variable, int]]]] = []
    for term in terms:
        parts = [variables[name] for name in term]
        for part in parts:
            if isinstance(part, Factor) and parts.count(part) > 1:
                raise InputError(f"'{part.name}' is discrete, so it has no square. Remove '{term_name(list(term))}'.")
        choices.append(
            [[(v, i) for i in range(1, len(v.levels))] if isinstance(v, Factor) else [(v, NO_LEVEL)] for v in parts]
        )
    count = sum(math.prod(map(len, term)) for term in choices)
    if count > MOST_COLUMNS:
        raise InputError(
            f"'{outcome}' would have {count:,} effects, and the limit is {MOST_COLUMNS}. Remove some causes, or group "
            "the levels of a factor."
        )
    return [Predictor(parts) for term in choices for parts in itertools.product(*term)]


def check_design(outcome: Continuous, predictors: Sequence[Predictor], among: np.ndarray) -> None:
    """Refuse a regression that the marked species cannot inform."""
    n, needed = int(among.sum()), len(predictors) + 3
    if n < needed:
        raise InputError(
            f"Too few species: '{outcome.name}' can use {n}, and with {len(predictors)} effect(s) it needs at least "
            f"{needed}. Add species, or simplify the graph."
        )
    for cause in (variable for predictor in predictors for variable, _ in predictor.parts):
        if (both := int((cause.observed & among).sum())) < 2:
            raise InputError(
                f"Too few species: {both} have values of both '{cause.name}' and '{outcome.name}'. Add species "
                "that have both, or remove the arrow."
            )
    if not outcome.observed.any():  # a liability, which may well be separated by its causes
        outcome = dataclasses.replace(outcome, value=np.random.default_rng(0).standard_normal(len(among)))
    columns = [predictor.expected() for predictor in predictors] + [outcome.value]
    _check_rank(outcome, [p.name for p in predictors], np.column_stack(columns)[among])
    # Filling gaps with means would hide that one column is a multiple of another.
    smooth = [p for p in predictors if not p.indicators]
    raw = np.column_stack([*(p.column({v.name: v.value for v in p.continuous}) for p in smooth), outcome.value])[among]
    complete = raw[~np.isnan(raw).any(axis=1)]
    if len(smooth) + 3 <= len(complete) < n and np.ptp(complete, axis=0).all():
        _check_rank(outcome, [p.name for p in smooth], complete)


def _check_rank(outcome: Continuous, names: list[str], table: np.ndarray) -> None:
    table = table - table.mean(axis=0)
    lengths = np.linalg.norm(table, axis=0)
    if (lengths < 1e-9).any():
        raise InputError(
            f"'{[*names, outcome.name][int(np.argmin(lengths))]}' is constant among the species that have a value of "
            f"'{outcome.name}', so its effect cannot be estimated. Remove it, or merge that level with another."
        )
    triangle = np.linalg.qr(table / lengths, mode="r")
    for j in range(1, len(names) + 1):
        # A cause that repeats another in different units differs from it by rounding.
        if abs(triangle[j, j]) < (1e-4 if j < len(names) else 1e-6):
            weights = np.abs(np.linalg.solve(triangle[:j, :j], triangle[:j, j]))
            others = listing(name for name, weight in zip(names, weights, strict=False) if weight > 1e-3)
            if j == len(names):
                raise InputError(
                    f"'{outcome.name}' is an exact function of {others}, which leaves nothing to evolve. "
                    "Check that it was not computed from them, or remove the arrow."
                )
            raise InputError(
                f"The causes of '{outcome.name}' are collinear: '{names[j]}' is determined by {others}, so their "
                "effects cannot be told apart. Remove one of them."
            )


def check_covariance(
    layout: Layout, trait: Continuous, process: Process, noiseless: np.ndarray, otherwise: str = "use process='lambda'"
) -> None:
    """Refuse tips whose values, known without error, the process ties to one another or to the root."""
    branches = layout.branches
    groups = layout.coincident_tips(noiseless)
    fix = "Give those branches a length, or keep one species of each such group"
    if groups and not process.has_tip_variance:
        raise InputError(
            f"{listing(layout.tips[tip] for tip in groups[0])} are at distance zero, so under '{process.name}' they "
            f"cannot differ in '{trait.name}' and its covariance is singular. {fix}, or {otherwise}."
        )
    is_tied = groups and all(np.ptp(trait.value[group]) == 0 for group in groups)
    if process.code == LAMBDA and is_tied and sum(len(group) - 1 for group in groups) > 1:
        raise InputError(
            f"{listing(layout.tips[tip] for group in groups for tip in group)} are at distance zero from species with "
            f"the very same '{trait.name}', which makes the likelihood infinite at lambda = 1. {fix}."
        )
    at_root = np.flatnonzero(noiseless & (branches.depth[branches.tip_nodes] == 0))
    if len(at_root) and process.name not in ("iid", "ou_random_root"):
        raise InputError(
            f"'{layout.tips[at_root[0]]}' is at distance zero from the root, so its '{trait.name}' has no variance. "
            "Give its branch a length, or leave that species out."
        )
