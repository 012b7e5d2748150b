"""A study's columns as the variables of a model, with species in the order of the layout."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from phylocause.data.study import Study
from phylocause.graphs.errors import InputError, listing, suggestion
from phylocause.graphs.layout import Layout, lay_out

type Function = Callable[[np.ndarray], np.ndarray]

FEWEST_SPECIES = 3
_LAYOUTS: WeakKeyDictionary[Study, Layout] = WeakKeyDictionary()
# Each transform, its derivative, and what it needs of a value.
TRANSFORMS: dict[str, tuple[Function, Function, str]] = {
    "log": (np.log, lambda x: 1 / x, "above zero"),
    "log10": (np.log10, lambda x: 1 / (x * np.log(10)), "above zero"),
    "log2": (np.log2, lambda x: 1 / (x * np.log(2)), "above zero"),
    "sqrt": (np.sqrt, lambda x: 0.5 / np.sqrt(x), "of at least zero"),
    "logit": (lambda x: np.log(x) - np.log1p(-x), lambda x: 1 / (x * (1 - x)), "strictly between 0 and 1"),
}


@dataclass(frozen=True, eq=False)
class Continuous:
    """Measurements, transformed and then standardised by the mean and SD of the species' means."""

    name: str
    column: str
    transform: str | None
    centre: float
    scale: float
    # Individuals of one species with one standard error form a group.
    group_tip: np.ndarray
    groups: np.ndarray  # columns: count, mean, sum of squares about the mean, squared standard error
    value: np.ndarray  # each species' mean; NaN where it has none
    notes: tuple[str, ...]
    # By row of the study: the value, and its group or -1.
    row_value: np.ndarray
    row_group: np.ndarray
    # Part of each group's squared standard error, yet its outcomes depend on the value as recorded.
    rounding: float = 0.0
    stands_for: str = ""  # what users know a liability by
    has_errors: bool = False  # whether the data state any standard error above zero

    @cached_property
    def observed(self) -> np.ndarray:
        return ~np.isnan(self.value)

    @cached_property
    def has_individuals(self) -> bool:
        return bool(self.groups[:, 0].sum() > self.observed.sum())

    @cached_property
    def known_variance(self) -> np.ndarray:
        """The variance of each species' mean that is due to known standard errors."""
        count = np.bincount(self.group_tip, self.groups[:, 0], len(self.value))
        return (
            np.bincount(self.group_tip, self.groups[:, 0] * self.groups[:, 3], len(count)) / np.maximum(count, 1) ** 2
        )

    @cached_property
    def exact(self) -> np.ndarray:
        return self.observed & (self.known_variance <= self.rounding) & (not self.has_individuals)

    @property
    def log_jacobian(self) -> float:
        """Added to a log density of the standardised measurements, this gives that in the user's units."""
        return float(-self.groups[:, 0].sum() * np.log(self.scale))

    def in_units(self, standardised: np.ndarray) -> np.ndarray:
        return self.centre + self.scale * standardised


@dataclass(frozen=True, eq=False)
class Factor:
    name: str
    column: str
    levels: tuple[str, ...]  # the reference first
    allowed: np.ndarray  # [species, level]
    order: tuple[str, ...] = ()  # the levels from first to last, where numbers or an ordered Categorical rank them
    declared: tuple[str, ...] = ()  # all of an ordered Categorical's, even those that no species has

    @cached_property
    def exact(self) -> np.ndarray:
        return self.allowed.sum(axis=1) == 1

    @cached_property
    def observed(self) -> np.ndarray:
        return ~self.allowed.all(axis=1)

    @cached_property
    def chances(self) -> np.ndarray:
        """A rough guess at each species' level: the levels' frequencies, among those that its cell allows."""
        weights = self.allowed * (self.allowed[self.exact].sum(axis=0) + 1.0)
        return weights / weights.sum(axis=1, keepdims=True)

    @cached_property
    def value(self) -> np.ndarray:
        """The number of each species' level; NaN where that is unsure."""
        return np.where(self.exact, self.allowed.argmax(axis=1), np.nan)


type Variable = Continuous | Factor


def unmeasured(name: str, n_species: int, stands_for: str = "") -> Continuous:
    none, no_rows = np.zeros(0, int), np.zeros((0, 4))
    values = np.full(n_species, np.nan)
    return Continuous(name, "", None, 0.0, 1.0, none, no_rows, values, (), no_rows[:, 0], none, stands_for=stands_for)


def require_study(study: object) -> None:
    if not isinstance(study, Study):
        raise InputError(f"Expected a Study, not {type(study).__name__}. Make one with pc.Study(tree, frame).")


def study_layout(study: Study) -> Layout:
    require_study(study)
    if study.n_species < FEWEST_SPECIES:
        raise InputError(
            f"Too few species: the study has {study.n_species}, and any fit needs at least {FEWEST_SPECIES}. "
            "Add species, and check that the table's names match the tree's."
        )
    if study not in _LAYOUTS:
        _LAYOUTS[study] = lay_out(study.fitting_tree())
    return _LAYOUTS[study]


def find_source(study: Study, name: str) -> tuple[str, str | None]:
    """The column that a node reads, and its transform."""
    call = re.fullmatch(r"(\w+)\s*\((.+)\)", name)
    if call is None or name in study.columns:
        return study.column(name), None
    function = "log" if call[1].lower() == "ln" else call[1].lower()
    if function in TRANSFORMS:
        return study.column(call[2]), function
    try:
        return study.column(name), None
    except InputError as error:
        raise InputError(f"{error} The transforms that a graph may use are {listing(TRANSFORMS)}.") from None


def read_variable(
    study: Study,
    layout: Layout,
    name: str,
    *,
    family: str | None = None,
    reference: object = None,
    se: str | None = None,
) -> Variable:
    column, transform = find_source(study, name)
    if is_discrete(study, name, family, se):
        if transform or se:
            raise InputError(f"'{name}' is discrete, so it takes no transform or standard error. Remove that.")
        factor = read_factor(study, layout, name, column, reference)
        if family_name(name, family or "discrete") in ("binary", "logit") and len(factor.levels) > 2:
            raise InputError(
                f"'{name}' has {len(factor.levels):,} different values, so it cannot be {family}. Change its family."
            )
        return factor
    if family and family_name(name, family) != "continuous":
        raise InputError(f"This method cannot fit '{name}' as a {family}. Use pc.Model, with timing='present'.")
    if reference is not None:
        raise InputError(f"'{name}' is continuous, so it has no reference level. Set its family to 'discrete'.")
    return _read_continuous(study, layout, name, column, transform, se)


def is_discrete(study: Study, name: str, family: str | None, se: str | None) -> bool:
    column, transform = find_source(study, name)
    kind = family_name(name, family or ("continuous" if transform or se else study.kind(column)))
    return kind not in ("continuous", "count", "binomial")


def family_name(trait: str, family: object) -> str:
    key = _ALIASES.get(str(family).strip().lower(), str(family).strip().lower())
    if key not in FAMILIES:
        raise InputError(
            f"'{trait}' cannot have the family '{family}'.{suggestion(key, FAMILIES)} "
            f"Choose from {listing(FAMILIES, 9)}."
        )
    return key


FAMILIES = ("continuous", "discrete", "binary", "logit", "ordinal", "categorical", "count", "binomial")
_ALIASES = {"gaussian": "continuous", "normal": "continuous", "factor": "discrete", "poisson": "count"}
_ALIASES |= {"probit": "binary", "bernoulli": "binary", "logistic": "logit", "multinomial": "categorical"}


def apply_transform(transform: str | None, raw: np.ndarray, column: str, row_names: np.ndarray) -> np.ndarray:
    if transform is None:
        return raw
    function, _, domain = TRANSFORMS[transform]
    with np.errstate(all="ignore"):
        values = function(raw)
    bad = ~np.isfinite(values) & ~np.isnan(raw)
    if bad.any():
        raise InputError(
            f"{transform}({column}) needs values {domain}, but '{column}' is {raw[bad][0]:g} or otherwise out of range "
            f"for {listing(dict.fromkeys(row_names[bad]))}. Correct those values, leave them empty if they are "
            "unknown, or choose another transform."
        )
    return values


def _read_continuous(
    study: Study, layout: Layout, name: str, column: str, transform: str | None, se: str | None
) -> Continuous:
    n, raw = len(layout.tips), study.numbers(column)
    rows = ~np.isnan(raw)
    tip = np.argsort(layout.order)[study.row_species[rows]]
    names = np.array(layout.tips, dtype=object)[tip]
    values = apply_transform(transform, raw[rows], column, names)
    if not len(values) or np.ptp(values) <= 1e-13 * np.abs(values).max():
        problem = f"is constant ({raw[rows][0]:g} in every species)" if len(values) else "has no values"
        raise InputError(f"'{name}' {problem}, so nothing can be learnt from it. Remove it from the graph.")
    errors, notes = np.zeros(len(values)), list[str]()
    if se is not None:
        errors, notes = _standard_errors(study, se, rows, raw[rows], transform, names)

    # Sorted, so that sums come out the same for any order of rows.
    order = np.lexsort((values, errors, tip))
    tip, values, errors, kept = tip[order], values[order], errors[order], np.flatnonzero(rows)[order]
    repeats = np.diff(tip) == 0
    if repeats.any() and not np.diff(values)[repeats].any():
        once = np.append(True, ~repeats)
        tip, values, errors, kept = tip[once], values[once], errors[once], kept[once]
        notes.append(f"'{name}' never varies within a species, so it counts as one value for each.")

    with np.errstate(invalid="ignore"):
        means = np.bincount(tip, values, n) / np.bincount(tip, minlength=n)
    centre, scale = float(np.nanmean(means)), float(np.sqrt(np.nanvar(means)))
    if scale <= 1e-13 * np.abs(values).max():
        raise InputError(f"'{name}' is constant: every species has the same mean. Remove it from the graph.")
    n_observed = np.count_nonzero(~np.isnan(means))
    scale *= np.sqrt(n_observed / (n_observed - 1))
    values = (values - centre) / scale
    starts = np.append(True, (np.diff(tip) != 0) | (np.diff(errors) != 0))
    group = np.cumsum(starts) - 1
    groups = summarise_groups(group, values, (errors[starts] / scale) ** 2)
    row_value, row_group = np.full(len(raw), np.nan), np.full(len(raw), -1)
    row_value[kept], row_group[kept] = values, group
    value = (means - centre) / scale
    measured = tip[starts], groups, value, tuple(notes), row_value, row_group
    return Continuous(name, column, transform, centre, scale, *measured, has_errors=bool(errors.any()))


def summarise_groups(group: np.ndarray, values: np.ndarray, known_variance: np.ndarray) -> np.ndarray:
    """The table of `Continuous.groups`, from each individual's group and value."""
    count = np.bincount(group)
    mean = np.bincount(group, values) / count
    return np.column_stack([count, mean, np.bincount(group, (values - mean[group]) ** 2), known_variance])


def _standard_errors(
    study: Study, se: str, rows: np.ndarray, raw: np.ndarray, transform: str | None, names: np.ndarray
) -> tuple[np.ndarray, list[str]]:
    errors = study.numbers(se)[rows]
    if (errors < 0).any():
        raise InputError(f"The standard error '{se}' is negative for {listing(names[errors < 0])}. Correct it.")
    if transform is not None:
        with np.errstate(all="ignore"):
            errors = np.where(errors == 0, 0.0, errors * TRANSFORMS[transform][1](raw))
        if np.isinf(errors).any():
            raise InputError(
                f"The standard error '{se}' has no {transform} at zero, for {listing(names[np.isinf(errors)])}. "
                "Transform the trait and its error yourself."
            )
    unknown = np.isnan(errors)
    if unknown.all():
        raise InputError(f"The column of standard errors '{se}' is empty. Fill it in, or do without it.")
    note = f"'{se}' is missing for {listing(dict.fromkeys(names[unknown]))}; the median of the others was assumed."
    return np.where(unknown, np.nanmedian(errors), errors), [note] if unknown.any() else []


def read_factor(study: Study, layout: Layout, name: str, column: str, reference: object = None) -> Factor:
    levels, allowed = study.states(column)
    if len(levels) < 2:
        problem = f"is constant ('{levels[0]}' in every species)" if levels else "has no values"
        raise InputError(f"'{name}' {problem}, so nothing can be learnt from it. Remove it from the graph.")
    base = 0 if reference is None else find_level(name, levels, reference)
    order = [base, *(index for index in range(len(levels)) if index != base)]
    ranked = levels if study.is_ordered(column) else ()
    own = tuple(levels[index] for index in order)
    return Factor(name, column, own, allowed[layout.order][:, order], ranked, study._declared(column))


def with_order(factor: Factor, order: Sequence[object] | None, reference: object = None) -> Factor:
    """Rank its levels as the user has listed them. The least is then the reference, unless another was named."""
    if not order:
        return factor
    ranked = tuple(factor.levels[find_level(factor.name, factor.levels, level)] for level in order)
    if sorted(ranked) != sorted(factor.levels):
        raise InputError(f"The order of '{factor.name}' must name each of {listing(factor.levels, 12)} once.")
    levels = ranked if reference is None else factor.levels
    allowed = factor.allowed[:, [factor.levels.index(level) for level in levels]]
    return replace(factor, levels=levels, allowed=allowed, order=ranked, declared=ranked)


def read_character(study: Study, layout: Layout, name: str, reference: object = None) -> Factor:
    """A column that must be discrete, and must have changed. A few whole numbers are taken as codes of states."""
    column, transform = find_source(study, name)
    if transform or study.kind(column) == "continuous":
        values = np.unique(study.numbers(column))
        values = values[~np.isnan(values)]
        if transform or (len(values) > 1 and (values % 1).any()) or len(values) > max(len(layout.tips) / 3, 3):
            raise InputError(
                f"'{name}' is continuous, with {len(values):,} different values, so it has no states. "
                "Choose a discrete column, or fit it as a continuous trait with pc.Model."
            )
    factor = read_factor(study, layout, name, column, reference)
    if factor.allowed.all(axis=0).any():
        raise InputError(
            f"'{name}' may be '{factor.levels[factor.allowed.all(axis=0).argmax()]}' in every species, so nothing "
            "shows that it ever changed. Choose a trait with two observed states."
        )
    return factor


def find_level(name: str, levels: tuple[str, ...], level: object) -> int:
    text = f"{level:.15g}" if isinstance(level, float) else str(level).strip()
    matches = [i for i, known in enumerate(levels) if known == text]
    matches = matches or [i for i, known in enumerate(levels) if known.casefold() == text.casefold()]
    if len(matches) != 1:
        raise InputError(f"'{name}' has no level '{text}'.{suggestion(text, levels)} It has {listing(levels, 12)}.")
    return matches[0]
