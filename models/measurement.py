"""Two corrections to how a trait's measurements stand to its species' true values."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from phylocause.graphs.layout import Layout
from phylocause.inference.parsimony import parsimony
from phylocause.models.variables import Continuous, summarise_groups

_MOST_TIED_VALUES = 32
_LEAST_SPARE_DEGREES = 3
_LEAST_SCATTER = 1e-12


def with_rounding(layout: Layout, trait: Continuous) -> Continuous:
    """Give a trait the variance of rounding, if relatives are so often tied that it matters.

    With m ties, shrinking sigma to nothing and calling every change an event gains about m**2 / 2 in log density. That
    beats any sensible fit once m is over about twice the square root of the number of species.
    """
    values, counts = np.unique(trait.value[trait.exact], return_counts=True)
    limit = 2.5 * math.sqrt(counts.sum())
    if counts.sum() - len(values) <= limit:
        return trait
    is_value = trait.value[:, None] == values[np.argsort(-counts, kind="stable")[:_MOST_TIED_VALUES]]
    is_common = is_value.any(axis=1) & trait.exact
    if is_common.sum() - 1 - parsimony(layout.branches, is_value | ~is_common[:, None])[0] <= limit:
        return trait
    step = float(np.median(np.diff(values)))
    rounding, groups = step**2 / 12, trait.groups.copy()
    groups[:, 3] += rounding
    note = f"Many relatives have the very same '{trait.name}', so it is taken as rounded to steps of "
    return dataclasses.replace(
        trait, groups=groups, rounding=rounding, notes=(*trait.notes, f"{note}{step * trait.scale:.3g}.")
    )


@dataclass(frozen=True, eq=False)
class Drag:
    """Individuals that stray in a cause stray in its outcome too, as in size. So their mean is off by as much.

    The outcome's true value is estimated by its mean plus `loading * (true cause - sampled cause)`, by species.
    """

    cause: str
    slope: float
    loading: np.ndarray
    sampled_cause: np.ndarray


def with_drags(trait: Continuous, causes: Sequence[Continuous]) -> tuple[Continuous, tuple[Drag, ...]]:
    """Regress a trait on its causes within species. What that explains is no longer part of its own scatter."""
    causes = [cause for cause in causes if cause.has_individuals]
    if not trait.has_individuals or not causes:
        return trait, ()
    rows = np.flatnonzero(trait.row_group >= 0)
    group, n = trait.row_group[rows], len(trait.value)
    tip, table = trait.group_tip[group], np.array([variable.row_value[rows] for variable in (*causes, trait)])

    def species_mean(values: np.ndarray, among: np.ndarray) -> np.ndarray:
        return np.bincount(tip[among], values[among], n) / np.maximum(np.bincount(tip[among], minlength=n), 1)

    whole = ~np.isnan(table).any(axis=0)
    within = np.array([(values - species_mean(values, whole)[tip])[whole] for values in table])
    degrees = whole.sum() - len(np.unique(tip[whole]))
    if degrees < len(causes) + _LEAST_SPARE_DEGREES:
        return trait, ()
    slopes, is_lacking = np.linalg.lstsq(within[:-1].T, within[-1])[0], np.isnan(table[:-1])
    # An individual that lacks a cause keeps that part of its scatter, and so counts for less.
    kept = is_lacking.T * slopes
    known = trait.groups[group, 3] + (kept @ (within[:-1] @ within[:-1].T) * kept).sum(axis=1) / degrees
    scatter = ((within[-1] - slopes @ within[:-1]) ** 2).sum() / (degrees - len(causes))
    weight = 1 / (max(scatter - known[whole].mean(), _LEAST_SCATTER) + known)
    drags, rest = [], table[-1]
    for cause, values, slope, paired in zip(causes, table, slopes, ~is_lacking, strict=False):
        sampled = species_mean(values, paired)
        rest = rest - slope * np.nan_to_num(values - sampled[tip])
        share = np.bincount(tip, weight * paired, n) / np.where(trait.observed, np.bincount(tip, weight, n), 1)
        drags.append(Drag(cause.name, float(slope), slope * share, sampled))
    _, first, group = np.unique(np.vstack([group, is_lacking]), return_index=True, return_inverse=True, axis=1)
    groups, row_group = summarise_groups(group, rest, known[first]), trait.row_group.copy()
    row_group[rows] = group
    return dataclasses.replace(trait, groups=groups, group_tip=tip[first], row_group=row_group), tuple(drags)
