"""Species' mean shapes under Brownian motion: PGLS, Kmult (Adams 2014), phylogenetic PCA and PACA."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from phylocause.data.shapes.ordination import Ordination, ordination, pca, principal_axes
from phylocause.data.study import Study
from phylocause.graphs.errors import warn
from phylocause.inference.gaussian.vectors import contrasts_of
from phylocause.models.shapes.classical.least_squares import LinearFit, batches, choose_pcs, p_value, shuffles
from phylocause.models.shapes.classical.regression import RegressionRecord, Resampling, scored, share_explained
from phylocause.models.shapes.formulas import build_design, read_terms
from phylocause.models.shapes.species import SpeciesMeans, complete_species, require_distances, response_columns
from phylocause.models.variables import Factor, read_variable

type Response = str | Sequence[str]


@dataclass(frozen=True, eq=False)
class SignalRecord:
    K: float
    p: float
    null: np.ndarray
    n_species: int
    resampling: Resampling
    notes: tuple[str, ...]


def _prepare(study: Study, response: Response, others: Sequence[str] = ()) -> tuple[Study, SpeciesMeans, list[str]]:
    columns = response_columns(study, response)
    study, notes = complete_species(study, columns, others)
    means = SpeciesMeans.of(study, columns)
    require_distances(means.layout)
    for note in notes:
        warn(note)
    return study, means, [*study.notes, *notes]


def _contrasts(means: SpeciesMeans, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """In the tree's own units."""
    return contrasts_of(means.layout.branches, means.layout.branches.length * means.layout.height, values)


def _times_covariance(means: SpeciesMeans, values: np.ndarray) -> np.ndarray:
    """C @ values: each branch adds its length times its clade's sum to the tips of that clade."""
    layout = means.layout
    first = layout.branches.tip.astype(int)
    sums = np.vstack([np.zeros(values.shape[1]), values.cumsum(axis=0)])
    added, steps = (sums[first + layout.size] - sums[first]) * layout.branches.length[:, None], np.zeros_like(sums)
    np.add.at(steps, first, added)
    np.subtract.at(steps, first + layout.size, added)
    return steps.cumsum(axis=0)[:-1] * layout.height


def regress_on_tree(
    study: Study, formula: str, response: Response, pcs: int | None, resampling: Resampling
) -> RegressionRecord:
    terms = read_terms(formula)
    names = list(dict.fromkeys(name for term in terms for name in term))
    study, means, notes = _prepare(study, response, names)
    variables: dict[str, Any] = {}
    for name in names:
        own = read_variable(study, means.layout, name)
        if isinstance(own, Factor):
            variables[name] = pd.Categorical.from_codes(own.value.astype(int), own.levels)
        else:
            variables[name] = own.in_units(own.value)
    design, components = build_design(terms, variables), pca(means.values, means.index)
    (x, x_root), (y, y_root) = _contrasts(means, design.matrix[:, 1:]), _contrasts(means, components.scores.to_numpy())
    spans = {name: slice(span.start - 1, span.stop - 1) for name, span in design.terms.items()}
    fit, (shuffling, drawing) = LinearFit(x, y, spans, on_contrasts=True), resampling.settings.generators(0, 2)
    count, remarks = choose_pcs(pcs, y.shape[1], fit.df_error)
    table = fit.anova(means.dimension, count, resampling.permutations, shuffling)
    lengths, shares = fit.bootstrap(np.eye(x.shape[1]), np.zeros(len(x), int), resampling.bootstrap, drawing)
    slopes = fit.solver @ y
    coefficients = np.tensordot(np.vstack([y_root - x_root @ slopes, slopes]), components.components, 1)
    coefficients[0] += components.mean
    return RegressionRecord(
        None,
        table,
        lengths.set_axis(pd.Index(design.names[1:], name="coefficient")),
        coefficients,
        share_explained(table, shares),
        scored(variables, means.values - components.mean, coefficients[1], means.index),
        components.mean,
        count,
        resampling,
        (*notes, *remarks),
    )


def signal(study: Study, response: Response, resampling: Resampling) -> SignalRecord:
    _, means, notes = _prepare(study, response)
    scores, layout = pca(means.values, means.index).scores.to_numpy(), means.layout
    n, branches = len(scores), layout.branches
    # The root's variance is 1 / sum(C^-1), which is also the estimate of the root from any column of C.
    root_variance = _contrasts(means, _times_covariance(means, np.full((n, 1), 1 / n)))[1][0]
    expected = (branches.depth[branches.tip_nodes].sum() * layout.height - n * root_variance) / (n - 1)

    def statistic(orders: np.ndarray) -> np.ndarray:
        contrasts, root = _contrasts(means, scores[orders.T].reshape(n, -1))
        squares = (scores**2).sum() + n * (root**2).reshape(len(orders), -1).sum(axis=1)
        return squares / (contrasts**2).sum(axis=0).reshape(len(orders), -1).sum(axis=1) / expected

    [rng], [observed] = resampling.settings.generators(0, 1), statistic(np.arange(n)[None])
    null = [statistic(shuffles(n, count, rng)) for count in batches(resampling.permutations, 4 * scores.size)]
    return SignalRecord(
        float(observed), float(p_value(observed, null)), np.concatenate([[], *null]), n, resampling, tuple(notes)
    )


def phylogenetic_pca(study: Study, response: Response = "shape") -> Ordination:
    """The axes of the evolutionary covariance, with scores about the estimate of the root (Revell 2009)."""
    _, means, _ = _prepare(study, response)
    contrasts, root = _contrasts(means, means.flat)
    values, axes = principal_axes(contrasts)
    centre = root.reshape(means.values.shape[1:])
    return ordination("Phylogenetic PCA", values**2 / len(contrasts), axes, means.values, centre, means.index)


def paca(study: Study, response: Response = "shape") -> Ordination:
    """The axes that hold most phylogenetic signal (Collyer & Adams 2021). `variances` share out the total by signal."""
    _, means, _ = _prepare(study, response)
    values, axes = principal_axes(_times_covariance(means, means.flat - means.flat.mean(axis=0)))
    shares = values**2 / (values**2).sum() * means.flat.var(axis=0, ddof=1).sum()
    return ordination("PACA", shares, axes, means.values, means.values.mean(axis=0), means.index)
