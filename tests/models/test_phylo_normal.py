import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy.stats import multivariate_normal

import phylocause as pc
from phylocause.graphs.layout import lay_out
from phylocause.models.distributions.branch_events import EventSweep
from support import SHAPES, TREES, assert_mean, dense_covariance, dense_kernel, reference_cases, reference_study

TREE = pc.Tree.from_newick("((e:0.2,(b:3,c:0.5,f:0):1):1,(d:0.1,a:2):0.4);")
VALUES = np.random.default_rng(0).normal(size=6)


@pytest.mark.parametrize(("folder", "case"), reference_cases("gaussian_loglik"))
def test_reference_likelihoods(folder, case):
    study, given = reference_study(folder), case["params"]
    traits, mean = study.traits, 0.0
    for term, beta in given["beta"].items():
        column, _, level = term.rstrip("]").partition("[")
        mean = mean + beta * (1.0 if term == "Intercept" else traits[column] == level if level else traits[column])
    shape = {
        "pagel_lambda": given.get("lambda"),
        "alpha": given.get("alpha"),
        "decay": -given["rate"] if "rate" in given else None,
    }
    se = traits[case["se_column"]] if "se_column" in case else np.sqrt(given.get("sigma2_error", 0.0))
    dist = pc.PhyloNormal.dist(study.tree, mean, np.sqrt(given["sigma2"]), process=case["model"], se=se, **shape)
    log_lik = pm.logp(dist, traits[case["formula"].split(" ~")[0]].to_numpy()).eval(mode="FAST_COMPILE")
    assert log_lik == pytest.approx(case["expected"]["log_lik"], abs=1e-6)


@pytest.mark.parametrize("process", SHAPES)
def test_gradients_match_differences_of_the_dense_density(process):
    layout = lay_out(TREE)
    events = ((np.arange(layout.n_nodes) % 3 == 1) & (layout.branches.share > 0)).astype(int)

    def shapes(value):
        return dict.fromkeys(SHAPES[process], value)

    def dense(point):
        covariance = dense_covariance(layout, process, point[0], np.flatnonzero(events), point[2], **shapes(point[1]))
        return multivariate_normal.logpdf(VALUES, point[3:9], covariance + np.diag(point[9:] ** 2))

    x = pt.dvector(shape=(15,))
    dist = pc.PhyloNormal.dist(
        TREE, x[3:9], x[0], process=process, se=x[9:], events=events, jump_ratio=x[2], **shapes(x[1])
    )
    logp = pm.logp(dist, VALUES)
    mode = "NUMBA" if process == "ou" else "FAST_COMPILE"
    point = np.concatenate([[0.9, 0.6, 2.0], np.linspace(-1, 1, 6), np.linspace(0.1, 0.6, 6)])
    value, gradient = pytensor.function([x], [logp, pt.grad(logp, x)], mode=mode)(point)
    assert value == pytest.approx(dense(point))
    assert gradient == pytest.approx(
        [(dense(point + h) - dense(point - h)) / 2e-6 for h in 1e-6 * np.eye(15)], abs=1e-6
    )


@pytest.mark.parametrize("process", ["lambda", "ou_random_root"])
def test_random_draws_have_the_right_moments(process):
    dist = pc.PhyloNormal.dist(TREE, VALUES, 0.8, process=process, se=0.3, size=20_000, **SHAPES[process])
    draws = pm.draw(dist, random_seed=1)
    covariance = 0.64 * dense_kernel(TREE, process, **SHAPES[process]) + 0.09 * np.eye(6)
    white = np.linalg.solve(np.linalg.cholesky(covariance), (draws - VALUES).T)
    assert np.abs(white.mean(axis=1)).max() < 4.5 / np.sqrt(20_000)
    assert np.abs(np.cov(white) - np.eye(6)).max() < 4.5 * np.sqrt(2 / 20_000)


def test_a_series_is_matched_by_name_and_other_tips_are_integrated_out():
    series, tips = pd.Series(VALUES, TREE.tips), ["a", "e", "c"]
    with pm.Model() as model:
        pc.PhyloNormal("y", TREE, tips=tips, observed=series.sort_index())
        with pytest.raises(pc.InputError, match="no entry for 'e'"):
            pc.PhyloNormal("z", TREE, observed=series.drop("e"))
        with pytest.raises(pc.InputError, match="which order"):
            pc.PhyloNormal("z", TREE, VALUES, observed=series.sort_index())
    expected = multivariate_normal.logpdf(series[tips], cov=TREE.covariance().loc[tips, tips])
    assert model.logp().eval(mode="FAST_COMPILE") == pytest.approx(expected)


def test_a_shape_must_suit_its_process():
    with pytest.raises(pc.InputError, match="alpha"):
        pc.PhyloNormal.dist(TREE, process="ou")
    with pytest.raises(pc.InputError, match="no shape"):
        pc.PhyloNormal.dist(TREE, alpha=1.0)


def test_nutpie_recovers_the_closed_form_posterior():
    tree = pc.Tree.from_newick(TREES["polytomy"])
    with pm.Model():
        pc.PhyloNormal("y", tree, pm.Normal("mean", 0, 10), observed=VALUES)
        idata = pm.sample(chains=2, cores=1, random_seed=1, quiet=True, nuts_sampler="nutpie")
    weights = np.linalg.solve(tree.covariance(), np.ones(6))
    precision = weights.sum() + 0.01
    assert_mean(idata.posterior["mean"], weights @ VALUES / precision)
    assert_mean((idata.posterior["mean"] - weights @ VALUES / precision) ** 2, 1 / precision)


def test_the_sweep_gives_way_when_something_else_reads_the_events():
    with pm.Model():
        events = pc.BranchEvents("events", TREE, 1.0)
        pc.PhyloNormal("y", TREE, events=events, jump_ratio=4.0, observed=VALUES)
        assert isinstance(EventSweep([events]), EventSweep)
        pm.Poisson("count", events.sum() + 1, observed=3)
        assert isinstance(EventSweep([events]), pm.BinaryGibbsMetropolis)
