"""Discrete and counted outcomes: how each is seen through its liabilities, which are Gaussian traits."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, gammaln, ndtr, softmax

from phylocause.data.study import Study
from phylocause.graphs.errors import InputError, listing
from phylocause.graphs.layout import Layout
from phylocause.models.variables import (
    Continuous,
    Factor,
    Variable,
    apply_transform,
    family_name,
    find_source,
    unmeasured,
)

THRESHOLD, SOFTMAX, BINOMIAL, POISSON = range(4)
_TITLES = {
    THRESHOLD: "a probit link",
    SOFTMAX: "a logit link",
    BINOMIAL: "binomial, with a logit link",
    POISSON: "Poisson, with a log link",
}
_MOST_LEVELS = 20


@dataclass(frozen=True, eq=False)
class Outcome:
    """A count's variable is its mean over a species' rows, and a binomial's is its share of successes."""

    variable: Variable
    family: int
    count: np.ndarray  # by species: its count, or its level's number; NaN where that is unsure
    size: np.ndarray  # its trials, or its exposure
    divisor: Any = 1.0  # takes a count to its variable: the trials, or the number of rows that were added up

    @property
    def title(self) -> str:
        return _TITLES[self.family]

    def scale_of(self, liability: str) -> str:
        """What the effects on one of its liabilities are changes in."""
        name, levels = self.variable.name, self.levels
        if self.family == THRESHOLD:
            return f"the liability of {name} (towards '{levels[-1]}', on the probit scale)"
        if self.family == SOFTMAX:
            return f"the log odds of {name} '{levels[1 + self.liabilities.index(liability)]}' against '{levels[0]}'"
        return f"the log odds of {name}" if self.family == BINOMIAL else f"the log of the expected {name}"

    @property
    def levels(self) -> tuple[str, ...]:
        return self.variable.levels if isinstance(self.variable, Factor) else ()

    @property
    def liabilities(self) -> list[str]:
        """Unordered levels have one for each but the reference."""
        name, has_several = self.variable.name, self.family == SOFTMAX and len(self.levels) > 2
        return [f"{name}[{level}]" for level in self.levels[1:]] if has_several else [name]

    @property
    def unit_size(self) -> np.ndarray:
        """The size that goes with its variable: all of a species' trials, or the exposure of one row."""
        return self.size if self.family == BINOMIAL else self.size / self.divisor

    @property
    def log_constant(self) -> float:
        """The part of the log likelihood that no parameter enters."""
        if isinstance(self.variable, Factor):
            return 0.0
        at_zero = self.size * (math.log(2) if self.family == BINOMIAL else 1.0)
        return float((self.log_likelihood(np.zeros(len(self.size))) + at_zero)[self.variable.exact].sum())

    def expected(self, means: np.ndarray, errors: Any, cuts: Any, size: np.ndarray) -> np.ndarray:
        """From [liability, species]: each level's chance, or one row of means. A probit averages out its errors."""
        if self.family == THRESHOLD:
            return np.diff(ndtr(np.array([-np.inf, *cuts, np.inf])[:, None] - means[0]), axis=0)
        if self.family == SOFTMAX:
            return softmax(np.vstack([np.zeros(means.shape[1]), means + errors]), axis=0)
        return expit(means + errors) if self.family == BINOMIAL else size * np.exp(np.minimum(means + errors, 25.0))

    def draw(self, expected: np.ndarray, size: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The variable's standardised values."""
        if isinstance(self.variable, Factor):
            return (np.cumsum(expected, axis=0)[:-1] < rng.random(len(size))).sum(axis=0).astype(float)
        if self.family == BINOMIAL:
            return self.standardise(rng.binomial(size.astype(int), expected[0]) / size)
        return self.standardise(rng.poisson(np.minimum(expected[0], 1e15)))

    def log_likelihood(self, liabilities: np.ndarray) -> np.ndarray:
        """Of each species' count, given its liability. The species is the last axis."""
        count, size = np.nan_to_num(self.count), self.size
        if self.family == BINOMIAL:
            ways = gammaln(size + 1) - gammaln(count + 1) - gammaln(size - count + 1)
            return ways + count * liabilities - size * np.logaddexp(0.0, liabilities)
        return count * (liabilities + np.log(size)) - size * np.exp(liabilities) - gammaln(count + 1)

    def standardise(self, value: Any) -> Any:
        own = self.variable
        return value if isinstance(own, Factor) else (value - own.centre) / own.scale


def usual_size(family: int, sizes: np.ndarray) -> float:
    return float(np.ceil(np.median(sizes)) if family == BINOMIAL else np.median(sizes))


def discrete_outcome(factor: Factor, options: Mapping[str, Any]) -> Outcome:
    name, k, family = factor.name, len(factor.levels), family_name(factor.name, options.get("family") or "discrete")
    if k > _MOST_LEVELS:
        raise InputError(f"The outcome '{name}' has {k:,} states, and the limit is {_MOST_LEVELS}. Merge some.")
    is_ordinal = family == "ordinal" or (family == "discrete" and bool(options.get("order")))
    if is_ordinal and (k > 2 or factor.order):
        if not factor.order:
            raise InputError(
                f"'{name}' is ordinal, but its states' names do not give their order. List them from least to most, "
                f"as in order={{'{name}': {list(factor.levels)}}} (--order)."
            )
        allowed = factor.allowed[:, [factor.levels.index(level) for level in factor.order]]
        factor = dataclasses.replace(factor, levels=factor.order, allowed=allowed)
    is_threshold = is_ordinal or (k == 2 and family in ("discrete", "binary"))
    return Outcome(factor, THRESHOLD if is_threshold else SOFTMAX, factor.value, np.ones(len(factor.value)))


def counted_outcome(study: Study, layout: Layout, name: str, options: Mapping[str, Any]) -> Outcome:
    """A species' individuals are added up, with their trials or exposures."""
    family, (column, transform) = family_name(name, options["family"]), find_source(study, name)
    if transform or options.get("se"):
        raise InputError(f"'{name}' is a count, so it takes no transform or standard error. Remove that.")
    raw, tip = study.numbers(column), np.argsort(layout.order)[study.row_species]
    rows, names = ~np.isnan(raw), np.array(layout.tips, object)[tip]
    if (bad := rows & ((raw < 0) | (raw % 1 != 0))).any():
        raise InputError(
            f"'{name}' cannot be a count: it is {raw[bad][0]:g} for '{names[bad][0]}'. Counts are whole numbers from 0."
        )
    size = _sizes(study, name, family, options, names)
    if (bad := rows & ~((size > 0) & (size < np.inf) & ((size >= raw) & (size % 1 == 0) | (family == "count")))).any():
        what = (
            "`offset` is missing" if family == "count" else "`trials` are not a whole number, at least its successes,"
        )
        raise InputError(f"For '{name}', the {what} for {listing(dict.fromkeys(names[bad]))}. Correct that.")

    if not rows.any():
        raise InputError(f"'{name}' has no values, so nothing can be learnt from it. Remove it from the graph.")

    def total(values: np.ndarray, among: np.ndarray) -> np.ndarray:
        return np.bincount(tip[among], values[among], len(layout.tips))

    notes, n_rows = [], total(np.ones(len(raw)), rows)
    if n_rows.max() > 1 and all(
        np.allclose(v[rows], (total(v, rows) / n_rows.clip(1))[tip[rows]]) for v in (raw, size)
    ):
        rows[rows] = ~pd.Index(tip[rows]).duplicated()
        notes, n_rows = (
            [f"'{name}' never varies within a species, so it counts as one value for each."],
            n_rows.clip(max=1),
        )
    code, count = BINOMIAL if family == "binomial" else POISSON, np.where(n_rows > 0, total(raw, rows), np.nan)
    # A species without the count keeps any size of its own, for predicting it.
    own = total(size, size > 0) / total(np.ones(len(raw)), size > 0).clip(1)
    own = np.where(own > 0, np.ceil(own) if code == BINOMIAL else own, usual_size(code, size[size > 0]))
    size = np.where(n_rows > 0, total(size, rows), own)
    divisor = size if code == BINOMIAL else n_rows.clip(1)
    shown = count / divisor
    if not np.nanstd(shown):
        raise InputError(f"'{name}' is constant, so nothing can be learnt from it. Remove it from the graph.")
    centre, scale = float(np.nanmean(shown)), float(np.nanstd(shown, ddof=1))
    variable: Continuous = dataclasses.replace(
        unmeasured(name, len(count)),
        column=column,
        centre=centre,
        scale=scale,
        value=(shown - centre) / scale,
        notes=tuple(notes),
    )
    return Outcome(variable, code, count, size, divisor)


def _sizes(study: Study, name: str, family: str, options: Mapping[str, Any], names: np.ndarray) -> np.ndarray:
    given = options.get("trials" if family == "binomial" else "offset")
    if given is None and family == "binomial":
        raise InputError(
            f"'{name}' is binomial, so it needs its trials, as in trials={{'{name}': 'column'}} (--trials)."
        )
    if not isinstance(given, str | Real | None):
        raise InputError(f"The trials or offset of '{name}' must be a column's name, or a number. Add it to the table.")
    if isinstance(given, str) and not given.strip().isdecimal():
        column, transform = find_source(study, given)
        values = apply_transform(transform, study.numbers(column), column, names)
    else:
        values = np.full(len(names), float(given or 0))
    if family == "count" and np.nanmax(np.abs(values), initial=0.0) > math.log(1e15):
        raise InputError(f"The offset of '{name}' is added to a log, and is too large for one. Use 'log({given})'.")
    return values if family == "binomial" else np.exp(values)
