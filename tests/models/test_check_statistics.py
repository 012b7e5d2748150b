import numpy as np
import pandas as pd
import pytest
from scipy import stats

import phylocause as pc
from phylocause.graphs.layout import lay_out
from phylocause.inference.gaussian.passes import new_traits
from phylocause.models.checks.adequacy import statistics
from phylocause.models.checks.clade_gram import grams_without
from phylocause.models.checks.implications import holm
from phylocause.models.checks.unit_tree import Contrasts, given_optima, simulated, unit_contrasts
from phylocause.models.processes import PROCESSES, set_process
from support import SHAPES, TREES, dense_covariance

EVENTS = [1, 3]


def process_on(name, process):
    """A trait with two events, errors and one gap; and its dense covariance, in the layout's order."""
    layout, chosen = lay_out(pc.Tree.from_newick(TREES[name])), PROCESSES[process]
    traits, shape = new_traits(layout.branches), chosen.pick_shape(**SHAPES[process]) / chosen.shape_unit(layout.height)
    set_process(layout.branches, traits, 0, chosen.code, 0.7 / chosen.sigma_unit(layout.height), shape, 3.0)
    traits.events[EVENTS], traits.noise[0] = 1, np.resize([0.0, 0.1, np.inf, 0.0, 0.0], len(layout.tips))
    dense = dense_covariance(layout, process, 0.7, EVENTS, 3.0, **SHAPES[process])[np.ix_(layout.order, layout.order)]
    return layout, traits, dense + np.diag(np.nan_to_num(traits.noise[0], posinf=0))


@pytest.mark.parametrize("process", SHAPES)
@pytest.mark.parametrize("name", [name for name in TREES if name != "two tips"])
def test_each_clade_is_left_out_as_a_dense_solve_would(name, process):
    layout, traits, dense = process_on(name, process)
    design = np.vstack([np.ones(len(dense)), np.random.default_rng(0).normal(size=(2, len(dense)))])
    whole, without = grams_without(layout, traits, design)
    for node, gram in [(None, whole), *enumerate(without)]:
        kept = np.isfinite(traits.noise[0]) & ~np.isin(layout.tips, [] if node is None else list(layout.clade(node)))
        expected = design[:, kept] @ np.linalg.solve(dense[np.ix_(kept, kept)], design[:, kept].T)
        np.testing.assert_allclose(gram, expected, atol=1e-8)


def assert_standard_normal(rows):
    moments = np.transpose(rows) @ rows / len(rows)
    np.testing.assert_allclose(moments, np.eye(len(moments)), atol=4.5 * np.sqrt(2 / len(rows)))


@pytest.mark.parametrize("process", SHAPES)
def test_contrasts_of_data_from_the_dense_covariance_are_independent_standard_normals(process):
    (layout, traits, dense), rng, rows = process_on("fossils", process), np.random.default_rng(0), []
    for traits.value[0] in rng.multivariate_normal(np.zeros(len(dense)), dense, 1000):
        unit = given_optima(layout.branches, traits, rng)
        rows.append(
            [unit_contrasts(layout.branches, own).value for own in (unit, simulated(layout.branches, unit, rng))]
        )
    assert np.shape(rows) == (1000, 2, 3)
    assert_standard_normal(np.reshape(rows, (1000, 6)))


def test_so_are_those_under_shifts_of_the_optimum():
    (layout, traits, _), rng = process_on("fossils", "ou"), np.random.default_rng(0)
    keep = traits.keep[0]
    traits = traits._replace(shifts=np.column_stack([keep**0.3, keep**0.7, np.full(len(keep), 4.0)]))
    traits.root[0] = 5.0
    made = (given_optima(layout.branches, simulated(layout.branches, traits, rng), rng) for _ in range(1000))
    assert_standard_normal(np.array([unit_contrasts(layout.branches, own).value for own in made]))


def test_the_six_statistics_are_scipys():
    value, *others = np.random.default_rng(0).normal(0.2, 1.5, (4, 30))
    square, size = np.mean(value**2), np.abs(value)
    slopes = [stats.linregress(other, size).slope for other in others]
    distance = stats.kstest(value, stats.norm(0, np.sqrt(square)).cdf).statistic
    assert statistics(Contrasts(value, *others)) == pytest.approx(
        [square, stats.variation(size, ddof=1), *slopes, distance]
    )


def test_holms_correction_skips_what_was_not_tested():
    assert holm(pd.Series([0.04, np.nan, 0.01, 0.03])).tolist() == pytest.approx(
        [0.06, np.nan, 0.03, 0.06], nan_ok=True
    )
