"""Shape on size and on groups: regression, the test of equal slopes, and standardising."""

import dataclasses
import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from phylocause.data.shapes.alignment import Shapes, as_shapes
from phylocause.data.shapes.ordination import Ordination
from phylocause.graphs.dag_text import Term
from phylocause.graphs.errors import InputError, listing
from phylocause.inference.settings import Settings
from phylocause.models.shapes.classical.least_squares import LinearFit, choose_pcs, p_value, permuted
from phylocause.models.shapes.formulas import (
    LOG_SIZE,
    Design,
    build_design,
    complete_rows,
    continuous_values,
    read_terms,
    require_groups,
    specimen_values,
)

_OWN_SIZES = {"smallest": np.min, "mean": np.mean, "largest": np.max}


@dataclass(frozen=True, eq=False)
class Resampling:
    permutations: int
    bootstrap: int
    settings: Settings


@dataclass(frozen=True, eq=False)
class RegressionRecord:
    shapes: Shapes | None  # None on a tree
    table: pd.DataFrame
    lengths: pd.DataFrame
    coefficients: np.ndarray  # [coefficient, point, axis], the intercept first
    explained: pd.Series
    points: pd.DataFrame  # each row's variables, and its score along the first term's coefficient
    consensus: np.ndarray
    pcs: int
    resampling: Resampling
    notes: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class MancovaRecord(RegressionRecord):
    slopes: np.ndarray  # [group, point, axis]
    slope_lengths: pd.DataFrame
    angles: pd.DataFrame
    pairs: pd.DataFrame


@dataclass(frozen=True, eq=False)
class Problem:
    """A regression on specimens, whose `fit` has its rows in the shapes' own order."""

    shapes: Shapes
    variables: dict[str, Any]
    design: Design
    pca: Ordination
    fit: LinearFit

    @classmethod
    def of(
        cls,
        shapes: Shapes,
        terms: list[Term],
        variables: Mapping[str, Any],
        coding: str = "treatment",
        *,
        adjusted: bool = False,
    ) -> "Problem":
        """If `adjusted`, slopes that standardising removed are fitted again, so that tests allow for their error."""
        shapes, kept = complete_rows(shapes, variables)
        design, pca = build_design(terms, kept, coding), shapes.pca()
        if not len(pca.variances):
            raise InputError("All the specimens have the same shape, so there is nothing to explain.")
        order = shapes.order
        removed = shapes.removed[order] if adjusted and shapes.removed is not None else None
        fit = LinearFit.allowing_for(removed, design.matrix[order], pca.scores.to_numpy()[order], design.terms)
        if fit.df_error < 1:
            raise InputError("Too few specimens are left to estimate the slopes that standardising removed.")
        return cls(shapes, kept, design, pca, fit)

    def vectors(self, contrasts: np.ndarray) -> np.ndarray:
        """Combinations of coefficients, as changes of shape."""
        return np.tensordot(contrasts @ self.fit.solver @ self.fit.response, self.pca.components, 1)

    def record(
        self, pcs: int | None, resampling: Resampling, extra: np.ndarray | None = None
    ) -> tuple[RegressionRecord, pd.DataFrame]:
        """Also the lengths of any extra combinations of coefficients."""
        count, notes = choose_pcs(pcs, len(self.pca.variances), self.fit.df_error)
        shapes, names = self.shapes.noted(*notes), self.design.names
        shuffling, drawing = resampling.settings.generators(0, 2)
        table = self.fit.anova(shapes.dimension, count, resampling.permutations, shuffling)
        each = np.eye(len(names))
        contrasts = each[1:] if extra is None else np.vstack([each[1:], extra])
        lengths, shares = self.fit.bootstrap(contrasts, self.design.cells[shapes.order], resampling.bootstrap, drawing)
        coefficients = self.vectors(each)
        coefficients[0] += self.pca.mean
        points = scored(self.variables, shapes.coordinates - self.pca.mean, coefficients[1], shapes.table.index)
        own, more = (
            lengths[: len(names) - 1].set_axis(pd.Index(names[1:], name="coefficient")),
            lengths[len(names) - 1 :],
        )
        explained = share_explained(table, shares)
        parts = (table, own, coefficients, explained, points, shapes.consensus, count, resampling, shapes.notes)
        return RegressionRecord(shapes, *parts), more


def scored(variables: Mapping[str, Any], centred: np.ndarray, direction: np.ndarray, index: pd.Index) -> pd.DataFrame:
    """Regression scores (Drake & Klingenberg 2008), beside the variables."""
    score = centred.reshape(len(centred), -1) @ direction.ravel() / np.linalg.norm(direction)
    return pd.DataFrame({name: np.asarray(own) for name, own in variables.items()} | {"regression score": score}, index)


def share_explained(table: pd.DataFrame, shares: np.ndarray) -> pd.Series:
    return pd.Series([1 - table["R2"]["Residuals"], *shares], ["R2", "corrected", "low", "high"])


def regress(given: Any, formula: str, coding: str, pcs: int | None, resampling: Resampling) -> RegressionRecord:
    shapes, terms = as_shapes(given), read_terms(formula)
    variables = {name: specimen_values(shapes, name) for term in terms for name in term}
    return Problem.of(shapes, terms, variables, coding, adjusted=True).record(pcs, resampling)[0]


def slopes_problem(given: Any, group: str, x: str) -> tuple[Problem, pd.Categorical, np.ndarray]:
    """The model with a slope for each group, the groups, and the combinations of coefficients that are their slopes."""
    shapes = as_shapes(given)
    shapes, variables = complete_rows(shapes, {x: continuous_values(shapes, x), group: shapes.groups(group)})
    require_groups(variables[group], group, 3, "a slope in each")
    count = len(variables[group].categories)
    contrasts = np.zeros((count, 2 * count))
    contrasts[:, 1], contrasts[1:, count + 1 :] = 1, np.eye(count - 1)
    return Problem.of(shapes, [(x,), (group,), (x, group)], variables), variables[group], contrasts


def angles_between(vectors: np.ndarray) -> np.ndarray:
    """In degrees, between the rows of each matrix."""
    units = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.degrees(np.arccos((units @ units.swapaxes(-1, -2)).clip(-1, 1))) * (1 - np.eye(vectors.shape[-2]))


def pair_index(levels: Any) -> pd.MultiIndex:
    return pd.MultiIndex.from_tuples(list(itertools.combinations(levels, 2)), names=["first", "second"])


def holm(p: np.ndarray) -> np.ndarray:
    order, adjusted = np.argsort(p), np.empty(len(p))
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)).clip(max=1)
    return adjusted


def compare_slopes(given: Any, group: str, x: str, pcs: int | None, resampling: Resampling) -> MancovaRecord:
    problem, groups, contrasts = slopes_problem(given, group, x)
    (record, lengths), fit, levels = problem.record(pcs, resampling, contrasts), problem.fit, list(groups.categories)
    upper = np.triu_indices(len(levels), 1)

    def differences(slopes: np.ndarray) -> np.ndarray:
        size = np.linalg.norm(slopes, axis=-1)
        return np.stack([angles_between(slopes)[..., *upper], np.abs(size[..., upper[0]] - size[..., upper[1]])], -2)

    # The common slope is held fixed. Shuffling its error in too would count that twice, and narrow the null angles.
    weights, residuals = contrasts @ fit.solver, fit.residuals(len(levels) + 1)
    slopes, common = weights @ fit.response, weights @ (fit.response - residuals)
    [rng], shared = resampling.settings.generators(1, 1), fit.basis[:, : len(levels) + 1]
    apart = weights - weights @ shared @ shared.T
    null = [differences(common + noise) for noise in permuted(apart, residuals, resampling.permutations, rng)]
    (angle, gap), (p_angle, p_gap) = differences(slopes), p_value(differences(slopes), null)
    pairs = {"angle": angle, "p_angle": p_angle, "p_angle_holm": holm(p_angle), "length_difference": gap}
    return MancovaRecord(
        **vars(record),
        slopes=problem.vectors(contrasts),
        slope_lengths=lengths.set_axis(pd.Index(levels, name=group)),
        angles=pd.DataFrame(angles_between(slopes), levels, levels),
        pairs=pd.DataFrame(pairs | {"p_length": p_gap}, pair_index(levels)),
    )


def standardize(
    shapes: Any,
    group: str | None = None,
    *,
    size: float | Mapping[str, float] | str | None = None,
    common: bool = False,
) -> Shapes:
    """Each specimen's residual, added to the shape that its group's regression on log size predicts at one size.

    Args:
        shapes: From `pc.procrustes`. They are not aligned again.
        group: A column. Without one, all specimens share one regression.
        size: A centroid size for all; a mapping from each group to its own; or each group's "smallest", "mean" or
            "largest". By default, the geometric mean of all specimens.
        common: Whether the groups share one slope.
    """
    shapes = as_shapes(shapes)
    variables = {LOG_SIZE: continuous_values(shapes, LOG_SIZE)} | ({group: shapes.groups(group)} if group else {})
    if group and not common:
        problem, _, contrasts = slopes_problem(shapes, group, LOG_SIZE)
    else:
        problem = Problem.of(shapes, [(name,) for name in variables], variables)
        contrasts = np.eye(len(problem.design.names))[[1] * (len(problem.design.names) - 1)]
    shapes, logs = problem.shapes, problem.variables[LOG_SIZE]
    groups = problem.variables[group] if group else pd.Categorical(["all specimens"] * len(shapes))
    by_group = {level: logs[groups == level] for level in groups.categories}
    targets = np.array([_log_target(size, level, own, logs) for level, own in by_group.items()])
    steps = targets[groups.codes] - logs
    moved = shapes.coordinates + steps[:, None, None] * problem.vectors(contrasts)[groups.codes]
    removed = steps[:, None] * (1 if common else np.eye(len(targets))[groups.codes])
    removed = removed if shapes.removed is None else np.hstack([shapes.removed, removed])
    sizes = np.exp(targets)[groups.codes]
    shown = ", ".join(dict.fromkeys(f"{value:.4g}" for value in np.exp(targets)))
    notes = (*shapes.notes, f"Shapes were standardised to centroid size {shown}{f', within {group}' * bool(group)}.")
    pairs = zip(by_group.items(), targets, strict=True)
    beyond = [level for (level, own), at in pairs if not own.min() - 1e-9 <= at <= own.max() + 1e-9]
    result = dataclasses.replace(shapes.replaced(moved, sizes, shapes.table, removed), notes=notes)
    return result.noted(*[f"That size lies outside those of {listing(beyond)}, so it was extrapolated."] * bool(beyond))


def _log_target(size: Any, level: str, own: np.ndarray, everyone: np.ndarray) -> float:
    if size is None:
        return everyone.mean()
    if isinstance(size, str) and size in _OWN_SIZES:
        return _OWN_SIZES[size](own)  # type: ignore[operator]
    value = size.get(level) if isinstance(size, Mapping | pd.Series) else size
    if not isinstance(value, Real) or not 0 < float(value) < np.inf:
        raise InputError(f"`size` needs a centroid size above zero for '{level}', or one of {listing(_OWN_SIZES)}.")
    return float(np.log(float(value)))
