"""Differences among groups: MANOVA with Hotelling's test for each pair, and canonical variates."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc, fdtrc, softmax

from phylocause.data.shapes.alignment import Shapes, as_shapes
from phylocause.data.shapes.splines import with_fixed_signs
from phylocause.graphs.errors import InputError
from phylocause.models.shapes.classical.least_squares import LinearFit, choose_pcs, wilks_test
from phylocause.models.shapes.classical.regression import Problem, RegressionRecord, Resampling, holm, pair_index
from phylocause.models.shapes.formulas import complete_rows, require_groups

# A test stays valid with nearly as many components as specimens, but assignment falls apart.
_ROOM = 2 / 3


@dataclass(frozen=True, eq=False)
class ManovaRecord(RegressionRecord):
    means: np.ndarray  # [group, point, axis]
    distances: pd.DataFrame
    pairs: pd.DataFrame


@dataclass(frozen=True, eq=False)
class CvaRecord:
    shapes: Shapes
    group: str
    pcs: int
    eigenvalues: np.ndarray
    test: pd.Series
    scores: pd.DataFrame
    centroids: pd.DataFrame
    weights: np.ndarray  # [variate, point, axis]; times a shape less the mean, its scores
    means: np.ndarray
    mahalanobis: pd.DataFrame
    distances: pd.DataFrame
    assignments: pd.DataFrame
    confusion: pd.DataFrame
    confusion_leave_one_out: pd.DataFrame


@dataclass(frozen=True, eq=False)
class _Groups:
    problem: Problem
    groups: pd.Categorical

    @classmethod
    def of(cls, given: Any, group: str, purpose: str, *, adjusted: bool = False) -> "_Groups":
        shapes = as_shapes(given)
        shapes, variables = complete_rows(shapes, {group: shapes.groups(group)})
        require_groups(variables[group], group, 2, purpose)
        return cls(Problem.of(shapes, [(group,)], variables, adjusted=adjusted), variables[group])

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.groups.codes)

    def means(self, values: np.ndarray) -> np.ndarray:
        return np.array([values[self.groups.codes == code].mean(axis=0) for code in range(len(self.counts))])

    def distances(self, values: np.ndarray) -> pd.DataFrame:
        means, levels = self.means(values.reshape(len(values), -1)), list(self.groups.categories)
        return pd.DataFrame([np.linalg.norm(means - mean, axis=1) for mean in means], levels, levels)

    def whitener(self, pcs: int) -> np.ndarray:
        """Times the first components' scores, this gives a pooled covariance within groups of one."""
        within = self.problem.fit.residuals()[:, :pcs]
        _, values, axes = np.linalg.svd(within / np.sqrt(self.problem.fit.df_error), full_matrices=False)
        if values[-1] <= 1e-8 * np.sqrt(self.problem.pca.variances[0]):
            raise InputError(f"Within groups, the first {pcs} components do not all vary. Choose fewer, with pcs=.")
        return axes.T / values


def compare_means(given: Any, group: str, pcs: int | None, resampling: Resampling) -> ManovaRecord:
    own = _Groups.of(given, group, "MANOVA", adjusted=True)
    problem, fit, count = own.problem, own.problem.fit, len(own.counts)
    pairs = list(itertools.combinations(range(count), 2))
    levels = np.eye(count) * (np.arange(count) > 0)
    contrasts = np.array([levels[b] - levels[a] for a, b in pairs])
    record, lengths = problem.record(pcs, resampling, contrasts)
    q, df, codes = record.pcs, fit.df_error, own.groups.codes[problem.shapes.order]
    gaps = contrasts @ (fit.solver @ fit.response[:, :q] @ own.whitener(q))
    t2 = (gaps**2).sum(axis=1) / (contrasts @ (fit.solver @ fit.solver.T) * contrasts).sum(axis=1)
    f, p_shuffled = t2 * (df - q + 1) / (df * q), []
    for (a, b), rng in zip(pairs, resampling.settings.generators(1, len(pairs)), strict=True):
        rows = (codes == a) | (codes == b)
        design = np.column_stack([np.ones(rows.sum()), codes[rows] == b])
        nuisance = fit.design[rows, : fit.n_nuisance] if fit.n_nuisance else None
        both = LinearFit.allowing_for(nuisance, design, fit.response[rows], {group: slice(1, 2)})
        p_shuffled.append(both.shuffled_p(both.terms[group], resampling.permutations, rng))
    p = fdtrc(q, df - q + 1, f)
    table = lengths.rename(columns={"length": "distance"}).assign(
        p_permutation=np.array(p_shuffled), p_permutation_holm=holm(np.array(p_shuffled))
    )
    table = table.assign(T2=t2, F=f, df1=q, df2=df - q + 1, p_hotelling=p, p_hotelling_holm=holm(p))
    means = record.coefficients[0] + np.tensordot(levels, record.coefficients, 1)
    return ManovaRecord(
        **vars(record),
        means=means,
        distances=own.distances(means[own.groups.codes]),
        pairs=table.set_axis(pair_index(own.groups.categories)),
    )


def confusion_table(truth: Any, called: Any, levels: list[str]) -> pd.DataFrame:
    """From codes. The truth is in the rows."""
    counts = np.zeros((len(levels), len(levels)), int)
    np.add.at(counts, (truth, called), 1)
    return pd.DataFrame(counts, pd.Index(levels, name="truth"), pd.Index(levels, name="call"))


def canonical_variates(given: Any, group: str, pcs: int | None) -> CvaRecord:
    own = _Groups.of(given, group, "canonical variates")
    problem, counts, codes, levels = own.problem, own.counts, own.groups.codes, list(own.groups.categories)
    df = problem.fit.df_error
    q, notes = choose_pcs(pcs, len(problem.pca.variances), df, _ROOM)
    if problem.shapes.removed is not None:
        notes.append(
            "CVA takes the slopes that standardised the shapes as exact, so its p values are too small and its "
            "assignments too good. To test the groups, use manova, which allows for the slopes' error."
        )
    shapes, whitener = problem.shapes.noted(*notes), own.whitener(q)
    white = problem.pca.scores.to_numpy()[:, :q] @ whitener
    centres = own.means(white)
    _, values, axes = np.linalg.svd(centres * np.sqrt(counts / df)[:, None], full_matrices=False)
    count = min(len(levels) - 1, q)
    eigenvalues, axes = values[:count] ** 2, with_fixed_signs(axes[:count])
    wilks = float(np.prod(1 / (1 + eigenvalues)))
    chi2, chi2_df = (len(shapes) - 1 - (q + len(levels)) / 2) * np.log1p(eigenvalues).sum(), q * (len(levels) - 1)
    test = wilks_test(wilks, q, len(levels) - 1, df) | {
        "chi2": chi2,
        "chi2_df": chi2_df,
        "p_chi2": chdtrc(chi2_df, chi2),
    }

    # Leaving a specimen out moves its group's mean, and takes one outer product from the scatter.
    residuals, inflation = white - centres[codes], (counts / (counts - 1))[codes]
    squares = np.column_stack([((white - centre) ** 2).sum(axis=1) for centre in centres])
    along = np.column_stack([((white - centre) * residuals).sum(axis=1) for centre in centres])
    room = np.maximum(df / inflation - (residuals**2).sum(axis=1), 1e-12)
    held_out = squares + along**2 / room[:, None]
    held_out[np.arange(len(codes)), codes] *= inflation**2
    calls = {"group": codes, "assigned": squares.argmin(axis=1), "held_out": held_out.argmin(axis=1)}
    names = [f"CV{number + 1}" for number in range(count)]
    return CvaRecord(
        shapes,
        group,
        q,
        eigenvalues,
        pd.Series(test),
        pd.DataFrame(white @ axes.T, shapes.table.index, names),
        pd.DataFrame(centres @ axes.T, levels, names),
        np.tensordot(axes @ whitener.T, problem.pca.components[:q], 1),
        own.means(shapes.coordinates),
        own.distances(white),
        own.distances(shapes.coordinates),
        pd.DataFrame({name: np.array(levels)[own] for name, own in calls.items()}, shapes.table.index),
        confusion_table(codes, calls["assigned"], levels),
        confusion_table(codes, calls["held_out"], levels),
    )


def assign(record: CvaRecord, landmarks: Any) -> pd.DataFrame:
    new = record.shapes.align(landmarks)
    scores = np.tensordot(new.coordinates - record.shapes.coordinates.mean(axis=0), record.weights, ([1, 2], [1, 2]))
    squares = ((scores[:, None] - record.centroids.to_numpy()) ** 2).sum(axis=2)
    return pd.DataFrame(softmax(-squares / 2, axis=1), new.table.index, record.centroids.index)
