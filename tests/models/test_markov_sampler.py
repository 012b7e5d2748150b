"""The Bayesian fits of discrete traits, against quadrature and enumeration."""

import itertools

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats
from scipy.linalg import expm

import phylocause as pc
from markov_twin import (
    frame,
    generator,
    likelihood,
    rate_quadrature,
    study_of,
    two_state_likelihoods,
    with_one_event,
)
from support import assert_mean, dense_covariance, hansen_weights

TREE = pc.simulate.yule(14, height=20.0, seed=4)
PAIR = study_of(TREE, x="aaaaabbbabbbbb", y=[*"aaaaabbaab", None, *"bab"])


def sides(tree, allowed):
    """By node, on the prior's grid: the likelihood outside its clade, and inside it. The root's are whole, and 1."""
    gain, loss, _ = rate_quadrature(tree)
    found = [(two_state_likelihoods(tree, allowed, gain, loss), np.ones_like(gain))]
    for node in range(1, tree.n_nodes):
        below = np.isin(tree.tips, tree.tips_below(node))[:, None]
        parts = (allowed | below, ()), (allowed | ~below, (node,))
        found.append([two_state_likelihoods(tree, own, gain, loss, redrawn) for own, redrawn in parts])
    return np.array(found)


def test_one_trait_with_an_event_matches_quadrature():
    (gain, _, weight), both = rate_quadrature(TREE), sides(TREE, PAIR.states("x")[1])
    prior, (outside, inside) = np.append(1, TREE.length[1:] / TREE.length[1:].sum()) / 2, both.transpose(1, 0, 2, 3)
    terms = prior * (outside * weight).sum(axis=(1, 2)) * (inside * weight).sum(axis=(1, 2))
    fit = pc.mk(PAIR, "x", events=True, seed=1)
    assert abs(fit.log_evidence - np.log(terms.sum())) < 4.5 * fit.log_evidence_se < 0.2
    assert_mean(fit.idata.posterior["n_events"], 1 - terms[0] / terms.sum())
    for name, side in (("rate", outside), ("clade_rate", inside)):
        means = (side * weight * np.log(gain)).sum(axis=(1, 2)) / (side * weight).sum(axis=(1, 2))
        assert_mean(np.log(fit.idata.posterior[name].sel(transition="x: a -> b")), means @ terms / terms.sum())


def test_the_independent_evidences_match_quadrature_and_their_errors_are_honest():
    weight = rate_quadrature(TREE)[2]
    terms = np.prod([(sides(TREE, PAIR.states(name)[1]) * weight).sum(axis=(2, 3)) for name in "xy"], axis=(0, 2))
    expected = np.log([terms[0], terms[1:] @ TREE.length[1:] / TREE.length[1:].sum()])
    tables = [pc.correlation_test(PAIR, "x", "y", draws=250, seed=seed).table for seed in range(10)]
    values, errors = np.array([table[["log_evidence", "se"]].T for table in tables]).transpose(1, 0, 2)
    assert (np.abs(values[:, :2].mean(axis=0) - expected) < 4.5 * errors[:, :2].mean(axis=0) / np.sqrt(10)).all()
    assert 0.5 < np.mean(values.var(axis=0, ddof=1) / (errors**2).mean(axis=0)) < 1.8


def test_dependent_and_hidden_evidences_match_draws_from_the_prior():
    tree = pc.simulate.yule(6, seed=1)
    study, rng = study_of(tree, x="aabbab", y="aabbbb"), np.random.default_rng(0)
    test, (x, y) = pc.correlation_test(study, "x", "y", seed=1), (study.states(name)[1] for name in "xy")

    def evidence(allowed, index):
        rates = np.sqrt(6) / tree.total_length * np.exp(1.5 * rng.standard_normal((2500, 9)))
        rates[:, 0] = 0
        values = np.array([likelihood(tree, allowed, own[index]) for own in rates])
        return np.log(values.mean()), values.std() / values.mean() / np.sqrt(len(values))

    hidden = np.array([[0, 1, 3, 0], [2, 0, 0, 5], [4, 0, 0, 1], [0, 6, 2, 0]])
    joint, (first, second) = np.repeat(x, 2, 1) & np.tile(y, 2), (evidence(np.repeat(t, 2, 1), hidden) for t in (x, y))
    expected = {
        "x -> y": evidence(joint, np.array([[0, 1, 3, 0], [2, 0, 0, 3], [4, 0, 0, 5], [0, 4, 6, 0]])),
        "independent + hidden rates": (first[0] + second[0], np.hypot(first[1], second[1])),
    }
    for name, (value, error) in expected.items():
        assert abs(test.table.loc[name, "log_evidence"] - value) < 4.5 * np.hypot(error, test.table.loc[name, "se"])


def test_the_pymc_model_has_the_twins_density_and_a_gradient():
    model, rng = pc.Model("x -> y", PAIR, timing="history").pymc, np.random.default_rng(0)
    point = {name: value + rng.normal(0, 1, 6) for name, value in model.initial_point().items()}
    index = np.array([[0, 3, 1, 0], [5, 0, 0, 1], [2, 0, 0, 4], [0, 2, 6, 0]])
    allowed = np.repeat(PAIR.states("x")[1], 2, 1) & np.tile(PAIR.states("y")[1], 2)

    def twin(flat):
        rates = [np.append(0, np.exp(own))[index] for own in flat.reshape(2, 6)]
        prior = stats.norm.logpdf(flat, np.log(np.sqrt(14) / TREE.total_length), 1.5).sum()
        return np.log(with_one_event(TREE, allowed, *rates).sum()) + prior

    flat = np.concatenate([point["rate_log__"], point["clade_rate_log__"]])
    value, gradient = model.compile_fn([model.logp(), model.dlogp()], mode="FAST_COMPILE")(point)
    assert value == pytest.approx(twin(flat), abs=1e-8)
    np.testing.assert_allclose(
        gradient, [(twin(flat + d) - twin(flat - d)) / 2e-5 for d in np.eye(12) * 1e-5], atol=1e-5
    )


def test_phylo_markov_reads_labels_and_samples_with_nuts():
    observed = PAIR.traits["y"].iloc[::-1]
    gain, loss, weight = rate_quadrature(TREE)
    posterior = two_state_likelihoods(TREE, PAIR.states("y")[1], gain, loss) * weight
    with pm.Model():
        rates = pm.LogNormal("rates", np.log(np.sqrt(14) / TREE.total_length), 1.5, shape=2)
        pc.PhyloMarkov("y", TREE, rates[:, None] * np.ones(2), observed=observed)
        draws = pm.sample(500, chains=2, cores=1, random_seed=1, progressbar=False).posterior["rates"]
    assert_mean(np.log(draws[..., 0]), (posterior * np.log(gain)).sum() / posterior.sum())


def test_phylo_markov_takes_minus_one_as_missing_and_categories_in_their_order():
    tree, rates = pc.Tree.from_newick("((a:1,b:0.5):1,c:2);"), np.array([[0, 1, 0.1], [0.2, 0, 2], [0.01, 0.5, 0]])
    expected = np.log(likelihood(tree, np.array([[1, 1, 1], [1, 0, 0], [0, 1, 0]]), rates))
    ranked = pd.Series(pd.Categorical([None, "low", "mid"], ["low", "mid", "high"], ordered=True), list("abc"))
    for observed in (np.array([-1, 0, 1]), [-1.0, 0.0, 1.0], ranked):
        with pm.Model() as model:
            pc.PhyloMarkov("v", tree, rates, observed=observed)
        assert model.compile_logp(mode="FAST_COMPILE")({}) == pytest.approx(expected)


@pytest.mark.parametrize("has_event", [False, True])
def test_phylo_markovs_draws_follow_its_density(has_event):
    tree, rates = pc.Tree.from_newick("((a:1,b:0.5):1,c:2);"), frame([[0, 0.6], [0.1, 0]])
    dist = pc.PhyloMarkov.dist(tree, rates, root={"a": 0.8, "b": 0.2}, clade_rates=rates.T * 5 if has_event else None)
    patterns = np.array(list(itertools.product((0, 1), repeat=3)))
    chances = np.exp(pm.logp(dist, patterns).eval(mode="FAST_COMPILE"))
    sized = pm.distributions.shape_utils.change_dist_size(dist, (4000,))
    counts = np.bincount(pm.draw(sized, random_seed=1, mode="FAST_COMPILE") @ [4, 2, 1], minlength=8)
    assert chances.sum() == pytest.approx(1) and stats.chisquare(counts, 4000 * chances).pvalue > 1e-4


def pinned(value):
    return pm.LogNormal.dist(np.log(value), 1e-3)


@pytest.mark.parametrize(("process", "shape"), [("brownian", {}), ("ou", {"alpha": 0.7})])
def test_a_cause_that_shares_events_matches_enumeration(process, shape):
    """Over every set of events and both levels of the missing species, with the rates on a grid."""
    tree = pc.Tree.from_newick("[&R] ((a:0.5,b:0.5):0.5,(c:0.6,d:0.6,e:0.6):0.4);")
    y = np.array([2.9, 3.4, 0.1, -0.5, 2.0])
    study = study_of(tree, x=["on", "on", "off", "off", None], y=y)
    priors = {"sigma": pinned(0.8), "jump_ratio": pinned(9), "event_rate": pinned(1.5)} | {
        k: pinned(v) for k, v in shape.items()
    }
    priors |= {"effect": pm.Normal.dist(0, 1.5), "intercept": pm.Normal.dist(0, 2)}
    fit = pc.Model("x -> y", study, process=process, priors=priors).fit(draws=2500, seed=1)
    layout, (gain, loss, weight) = fit._record.spec.layout, rate_quadrature(tree, 16)
    chance, rows = -np.expm1(-1.5 * tree.length / tree.total_length), []
    for marks, last in itertools.product(itertools.product((0, 1), repeat=7), (0, 1)):
        events, x = np.flatnonzero([0, *marks]), np.array([1, 1, 0, 0, last])
        covariance = (
            dense_covariance(layout, process, 0.8, layout.place[events], 9, **shape) + 4 + 2.25 * np.outer(x, x)
        )
        markov = two_state_likelihoods(tree, np.eye(2)[x], gain, loss, events) * weight
        density = np.where(marks, chance[1:], 1 - chance[1:]).prod() * stats.multivariate_normal(cov=covariance).pdf(y)
        effect = 2.25 * x @ np.linalg.solve(covariance, y)
        rows.append((density * markov.sum(), len(events), effect, (markov * np.log(gain)).sum() / markov.sum(), last))
    weights, *columns = np.transpose(rows)
    n_events, effect, log_gain, is_on = np.array(columns) @ weights / weights.sum()
    assert_mean(fit.idata.posterior["n_events"], n_events)
    assert_mean(fit.idata.posterior["effect"][..., 0], effect)
    assert_mean(np.log(fit.idata.posterior["rate"].sel(transition="x: off -> on")), log_gain)
    assert fit.predict("x").loc["e", "on"] == pytest.approx(is_on, abs=4.5 * np.sqrt(is_on * (1 - is_on) / 800))


def test_the_spread_among_origins_matches_quadrature():
    study = pc.simulate.origins(30, 5, jump_sd=2.0, seed=1)
    priors = {
        "sigma": pinned(1.0),
        "event_rate": pinned(1e-9),
        "effect": pm.Normal.dist(0, 2),
        "intercept": pm.Normal.dist(0, 3),
    }
    fit = pc.Model("x -> y", study, process="brownian", priors=priors).fit(seed=1)
    tree, (x, y), spread = study.tree, study.traits[["x", "y"]].to_numpy(float).T, 0
    allowed, rates = study.states("x")[1], np.full((2, 2), 5 / tree.total_length)
    for node in range(1, tree.n_nodes):
        below = np.isin(tree.tips, tree.tips_below(node))
        # A branch's ends agree with chance P[0, 0]; holding them together is cutting it to nothing.
        cut = pc.Tree(tree.parent, np.where(np.arange(tree.n_nodes) == node, 0, tree.length), tree.labels)
        same = expm(generator(rates) * tree.length[node])[0, 0] * likelihood(cut, allowed, rates)
        spread = spread + (1 - same / likelihood(tree, allowed, rates)) * np.outer(below, below)
    logs, rest = np.linspace(-60, 8, 300), tree.covariance().to_numpy() + 9 + 4 * np.outer(x, x)
    prior = stats.loggamma(0.1, np.log(100)).pdf(logs)
    posterior = prior * [stats.multivariate_normal(cov=rest + np.exp(u) * spread).pdf(y) for u in logs]
    assert_mean(np.log(fit.idata.posterior["origin_ratio"][..., 0]), posterior @ logs / posterior.sum())


def test_a_column_is_averaged_over_its_histories():
    """Against stochastic maps of the column alone, weighted by the trait's dense likelihood."""
    tree = pc.Tree.from_newick("[&R] ((a:0.5,b:0.5):0.5,(c:0.6,d:0.6,e:0.6):0.4);")
    y, rates = np.array([2.2, 0.9, 0.1, -0.4, 1.6]), frame([[0, 1.0], [1.0, 0]])
    study = study_of(tree, x=["b", "b", "a", "a", None], y=y)
    priors = {"alpha": pinned(2.0), "sigma2": pinned(0.6), "rate": pinned(1.0), "optimum": pm.Normal.dist(1, 2)}
    fit = pc.mixture_ou(study, "y", "x", events=False, priors=priors, draws=2500, seed=1)
    noise, rows = dense_covariance(fit._record.spec.layout, "ou", np.sqrt(0.6), alpha=2.0), []
    for painted in pc.stochastic_maps(study, "x", rates, 2500, seed=1):
        weights = pd.DataFrame(hansen_weights(painted, 2.0), columns=painted.regimes)
        covariance = noise + 4 * weights.to_numpy() @ weights.to_numpy().T
        optimum = 1 + 4 * weights["b"] @ np.linalg.solve(covariance, y - 1)
        rows.append((stats.multivariate_normal(np.ones(5), covariance).pdf(y), optimum, painted.origins["b"]))
    density, optimum, origins = np.transpose(rows)
    shares = density / density.sum()
    error = np.sqrt(shares**2 @ (optimum - shares @ optimum) ** 2)
    assert_mean(fit.idata.posterior["optimum"].sel(regime="x[b]"), shares @ optimum, error)
    assert abs(optimum.mean() - shares @ optimum) > 10 * error, "the trait should inform the history"
    assert fit.origins().set_index("regime").loc["b", "origins"] == pytest.approx(shares @ origins, abs=0.25)
    error = np.hypot(density.std() / density.mean() / 50, fit.log_evidence_se)
    assert abs(fit.log_evidence - np.log(density.mean())) < 4.5 * error


def test_sampled_histories_leave_the_rates_with_the_columns_own_posterior():
    """A trait measured with huge errors says nothing about the history."""
    study = study_of(TREE, x=PAIR.traits["x"], y=np.arange(14.0), error=np.full(14, 1e4))
    fit, (gain, loss, weight) = pc.mixture_ou(study, "y", "x", se="error", events=False, seed=1), rate_quadrature(TREE)
    posterior = two_state_likelihoods(TREE, PAIR.states("x")[1], gain, loss) * weight
    assert_mean(
        np.log(fit.idata.posterior["rate"].sel(transition="x: a -> b")),
        (posterior * np.log(gain)).sum() / posterior.sum(),
    )
