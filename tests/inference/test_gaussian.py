import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from scipy.stats import multivariate_normal

import phylocause as pc
from phylocause.graphs.layout import lay_out
from phylocause.inference.gaussian import passes
from phylocause.inference.gaussian.events import redraw_events
from phylocause.inference.gaussian.gram import gram_matrix, new_columns, new_scratch
from phylocause.inference.markov.passes import new_characters
from phylocause.models.processes import PROCESSES, set_process
from support import SHAPES, TREES, assert_mean, dense_covariance, jump_reach, random_trees

SIGMA, JUMP_RATIO = 0.7, 3.0


def load(traits, k, layout, process, **shape):
    chosen = PROCESSES[process]
    value = chosen.pick_shape(**shape) / chosen.shape_unit(layout.height)
    set_process(layout.branches, traits, k, chosen.code, SIGMA / chosen.sigma_unit(layout.height), value, JUMP_RATIO)


def problem(tree, process, seed, **shape):
    """Random values, errors, gaps and events, with the dense covariance of all tips in the layout's order."""
    rng, layout, shape = np.random.default_rng(seed), lay_out(tree), shape or SHAPES[process]
    traits, n = passes.new_traits(layout.branches), tree.n_tips
    traits.events[:] = (rng.random(layout.n_nodes) < 0.3) & (layout.branches.share > 0)
    traits.value[0], traits.noise[0] = rng.normal(size=n), rng.choice([0.0, 0.0, 0.3, np.inf], n)
    traits.noise[0, 0] = 0.0
    load(traits, 0, layout, process, **shape)
    covariance = dense_covariance(layout, process, SIGMA, np.flatnonzero(traits.events), JUMP_RATIO, **shape)
    return layout, traits, covariance[np.ix_(layout.order, layout.order)]


def observed(traits, covariance):
    seen = np.isfinite(traits.noise[0])
    return seen, covariance[np.ix_(seen, seen)] + np.diag(traits.noise[0, seen])


def check_both_passes(tree, process, seed, **shape):
    layout, traits, covariance = problem(tree, process, seed, **shape)
    traits.root[0] = 2.0 * (seed % 2)
    covariance = covariance + traits.root[0]
    seen, joint = observed(traits, covariance)
    values = traits.value[0, seen]
    log_likelihood, table = passes.smooth(layout.branches, traits, 0)
    assert log_likelihood == pytest.approx(multivariate_normal.logpdf(values, cov=joint), rel=1e-9, abs=1e-9)

    gain, tips = np.linalg.solve(joint, covariance[seen]).T, table[:, layout.branches.tip_nodes]
    assert tips[passes.MEAN] == pytest.approx(gain @ values, abs=1e-8)
    assert tips[passes.VARIANCE] == pytest.approx(np.diag(covariance - gain @ covariance[seen]), abs=1e-8)
    precision = np.linalg.inv(joint)
    assert tips[passes.OTHERS_MEAN, seen] == pytest.approx(values - precision @ values / np.diag(precision), abs=1e-8)
    assert (tips[passes.OTHERS_VARIANCE] + traits.noise[0])[seen] == pytest.approx(1 / np.diag(precision), abs=1e-8)
    for node in np.flatnonzero(layout.branches.share):
        reach = jump_reach(layout, node, (shape or SHAPES[process]).get("alpha"))[layout.order][seen]
        assert table[passes.D_SHIFT, node] == pytest.approx(reach @ precision @ values, rel=1e-7, abs=1e-8)


@pytest.mark.parametrize("process", SHAPES)
@pytest.mark.parametrize("name", TREES)
def test_both_passes_match_the_dense_normal(name, process):
    for seed in range(6):
        check_both_passes(pc.Tree.from_newick(TREES[name]), process, seed)


@given(random_trees(), st.sampled_from(list(SHAPES)), st.integers(0, 1000))
def test_both_passes_match_on_any_tree(tree, process, seed):
    check_both_passes(tree, process, seed)


@pytest.mark.parametrize("alpha", [1e-7, 30.0, 2000.0])
def test_extreme_selection_loses_no_precision(alpha):
    check_both_passes(pc.Tree.from_newick(TREES["fossils"]), "ou", 3, alpha=alpha)


@given(random_trees(), st.sampled_from(list(SHAPES)), st.integers(0, 1000))
def test_gram_matrix_matches_dense_algebra(tree, process, seed):
    layout, traits, covariance = problem(tree, process, seed)
    seen, joint = observed(traits, covariance)
    design = np.vstack([np.ones(tree.n_tips), np.random.default_rng(seed).normal(size=(2, tree.n_tips))])
    columns, scratch = new_columns(layout.branches, design), new_scratch(layout.branches, 3)
    gram, log_norm = gram_matrix(layout.branches, traits, 0, columns, scratch)
    assert gram == pytest.approx(design[:, seen] @ np.linalg.solve(joint, design[:, seen].T), rel=1e-8, abs=1e-8)
    assert log_norm == pytest.approx(np.linalg.slogdet(2 * np.pi * joint)[1])


@pytest.mark.parametrize("process", SHAPES)
@pytest.mark.parametrize("name", ["fossils", "zero branches"])
def test_draws_have_the_conditional_distribution(name, process):
    """A draw is linear in its normals, so its mean and covariance can be read off exactly."""
    layout, traits, covariance = problem(pc.Tree.from_newick(TREES[name]), process, 4)
    seen, joint = observed(traits, covariance)

    def draw(normals):
        return passes.draw_states(layout.branches, traits, 0, normals.reshape(2, -1))[0, layout.branches.tip_nodes]

    mean = draw(np.zeros(2 * layout.n_nodes))
    factor = np.array([draw(unit) - mean for unit in np.eye(2 * layout.n_nodes)])
    gain = np.linalg.solve(joint, covariance[seen]).T
    assert mean == pytest.approx(gain @ traits.value[0, seen], abs=1e-7)
    assert factor.T @ factor == pytest.approx(covariance - gain @ covariance[seen], abs=1e-7)


def test_a_ladder_of_many_tips_neither_recurses_nor_underflows():
    n = 30_000
    tree = pc.Tree.from_newick("(" * (n - 1) + "t0:1" + "".join(f",t{i}:{i}):1" for i in range(1, n)) + ";")
    layout = lay_out(tree)
    traits = passes.new_traits(layout.branches)
    traits.value[0] = np.random.default_rng(0).normal(size=n)
    load(traits, 0, layout, "lambda", pagel_lambda=0.0)
    variance = SIGMA**2 * tree.height
    expected = -0.5 * (traits.value[0] @ traits.value[0] / variance + n * np.log(2 * np.pi * variance))
    assert passes.smooth(layout.branches, traits, 0)[0] == pytest.approx(expected)


@pytest.mark.parametrize("processes", [("lambda", "brownian"), ("ou", "iid")])
@pytest.mark.parametrize("name", ["fossils", "polytomy"])
def test_the_sweep_matches_enumeration(name, processes):
    layout, rng, rate = lay_out(pc.Tree.from_newick(TREES[name])), np.random.default_rng(1), 1.5
    traits, branches = passes.new_traits(layout.branches, 2), np.flatnonzero(layout.branches.share)
    values = rng.normal(size=(2, len(layout.tips))) + 4.0 * np.isin(layout.tree.tips, ["d", "e"])
    traits.value[:], traits.root[:] = values[:, layout.order], 5.0
    for k, process in enumerate(processes):
        load(traits, k, layout, process, **SHAPES[process])

    patterns = np.array(list(itertools.product([0, 1], repeat=len(branches))))
    log_weights = patterns @ np.log(np.expm1(rate * layout.branches.share[branches]))
    for row, (value, process) in itertools.product(range(len(patterns)), zip(values, processes, strict=True)):
        covariance = dense_covariance(
            layout, process, SIGMA, branches[patterns[row] > 0], JUMP_RATIO, **SHAPES[process]
        )
        log_weights[row] += multivariate_normal.logpdf(value, cov=covariance + 5.0)
    exact = softmax(log_weights)

    draws = np.empty((30_000, len(branches)))
    for row in draws:
        redraw_events(layout.branches, traits, new_characters(traits.events, 0, 1), rate, rng)
        row[:] = traits.events[branches]
    assert not traits.events[layout.branches.share == 0].any()
    for column in range(len(branches)):
        assert_mean(draws[None, :, column], exact @ patterns[:, column])
    assert_mean(draws.sum(axis=1)[None] ** 2, exact @ patterns.sum(axis=1) ** 2)
