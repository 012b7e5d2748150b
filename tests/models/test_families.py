"""Every kind of node against weighted draws from its prior, on a tree small enough for that to be exact."""

import functools

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import causal_twin as twin
import phylocause as pc
from phylocause.models.causal.pymc_parts import add_past, smoothed_history
from phylocause.models.causal.tracks import smoothed_past
from support import assert_mean, reference_cases, reference_study

pytestmark = pytest.mark.filterwarnings("ignore::phylocause.InputWarning")

TREE = pc.Tree.from_newick("[&R] (((a:.3,b:.3):.3,c:.6):.4,((d:.2,e:.2):.5,(f:.4,g:.4):.3):.3);")
BRANCHES, SHARED = twin.Branches.of(TREE), TREE.covariance().to_numpy()
X, SIZE = np.array([-1.2, -0.7, 0.1, 0.4, 0.9, 1.3, -0.2]), np.array([2, 3, 1, 2, 3, 2, 1])
CONTINUOUS = np.array([-0.9, 0.8, 0.2, 0.6, 0.5, 1.9, 0.1])
TWO, THREE = np.array([0, 0, 1, 0, 1, 1, 0]), np.array([0, 1, 0, 1, 2, 2, 1])
Y = {"binary": TWO, "logit": TWO, "ordinal": THREE, "categorical": THREE}
Y |= {"binomial": np.array([0, 1, 0, 1, 3, 2, 1]), "count": np.array([0, 2, 1, 3, 6, 4, 0])}
COUNT = 300_000


def study(**columns):
    return pc.Study(TREE, pd.DataFrame({"x": X, "size": SIZE} | columns, index=TREE.tips))


def fit_of(graph, data, family="", more_priors=None, **options):
    options = {"process": "brownian", "events": False, **twin.OPTIONS.get(family, {}), **options}
    return pc.Model(graph, data, priors=twin.priors(family) | (more_priors or {}), **options).fit(seed=1, cores=1)


def assert_weighted(draws, values, weights):
    weights = weights / weights.sum()
    for power in (1, 2):
        mean = weights @ values**power
        assert_mean(np.asarray(draws) ** power, mean, np.sqrt(weights**2 @ (values**power - mean) ** 2))


def posterior(fit, name, element="y"):
    draws = fit.idata["posterior"][name]
    return draws[..., [element in label for label in draws[draws.dims[2]].values].index(True)]


def normal_density(y, mean, covariance):
    whitened = np.linalg.solve(factor := np.linalg.cholesky(covariance), (y - mean)[..., None])[..., 0]
    return np.exp(-0.5 * (whitened**2).sum(axis=-1)) / np.einsum("...ii->...i", factor * np.sqrt(2 * np.pi)).prod(-1)


@functools.cache
def evidence_of_x():
    sigma = np.linspace(0, 6, 601)[1:]
    return (normal_density(X, 0, 1 + sigma[:, None, None] ** 2 * SHARED) * stats.halfnorm.pdf(sigma)).sum() / 100


def assert_evidence(fit, weights):
    error = np.hypot(fit.log_evidence_se, weights.std() / weights.mean() / np.sqrt(len(weights)))
    assert error < 0.15
    assert fit.log_evidence == pytest.approx(np.log(weights.mean() * evidence_of_x()), abs=4.5 * error)


@pytest.mark.parametrize("family", Y)
def test_an_outcome_has_the_posterior_the_evidence_and_the_predictions_of_its_definition(family):
    drawn, liabilities = twin.draw_liabilities(family, X, BRANCHES.length, BRANCHES, COUNT, np.random.default_rng(0))
    each = twin.likelihoods(family, drawn, liabilities, Y[family], SIZE)
    weights, fit = each.prod(axis=1), fit_of("x -> y", study(y=Y[family]), family)
    for name, values in drawn.items():
        assert_weighted(posterior(fit, name), values, weights)
    assert_evidence(fit, weights)
    scores = pc.compare({"one": fit, "two": fit}, outcome="y", max_refits=0).pointwise().loc["one"].loc[list(TREE.tips)]
    exact = [np.log(weights.sum() / np.delete(each, tip, axis=1).prod(axis=1).sum()) for tip in range(len(X))]
    assert (np.abs(scores["elpd"] - exact) < 5 * scores["mcse"] + 0.06).all()


def test_a_count_with_a_gap_and_a_prior_that_is_not_normal_has_the_posterior_of_its_definition():
    drawn, liabilities = twin.draw_liabilities("count", X, BRANCHES.length, BRANCHES, COUNT, np.random.default_rng(3))
    weights = np.delete(twin.likelihoods("count", drawn, liabilities, Y["count"], SIZE), 4, axis=1).prod(axis=1)
    weights *= stats.laplace.pdf(drawn["effect"], 0, 0.3) / stats.norm.pdf(drawn["effect"])
    data = study(y=np.where(np.arange(7) == 4, np.nan, Y["count"]))
    fit = fit_of("x -> y", data, "count", {"effect": pm.Laplace.dist(0, 0.3)})
    for name, values in drawn.items():
        assert_weighted(posterior(fit, name), values, weights)


def test_a_count_with_no_more_than_poisson_noise_has_the_bayes_factor_of_quadrature():
    rng, x = np.random.default_rng(0), np.linspace(-1.5, 1.5, 80)
    y, tree = rng.poisson(np.exp(2 + 0.25 * x)), pc.simulate.star(80)
    data = pc.Study(tree, pd.DataFrame({"x": x, "y": y, "size": 1}, tree.tips))
    fit = fit_of("x -> y", data, "count", dict.fromkeys(["sigma[y]", "residual_sd"], pm.HalfNormal.dist(1)))
    # On a star the two noises add, and the length of two half-normals is a Rayleigh.
    a, b, sd = np.linspace(1.7, 2.3, 31), np.linspace(0, 0.5, 26), np.arange(0.01, 0.7, 0.02)
    normals, weights = np.polynomial.hermite_e.hermegauss(24)
    rates = np.exp(a[:, None, None, None] + np.outer(b, x)[:, :, None] + sd[:, None, None, None, None] * normals)
    each = (rates ** y[:, None] * np.exp(-rates)) @ weights
    log_likelihood = np.log(each).sum(axis=-1)
    given_b = np.einsum(
        "sab,s,a->b", np.exp(log_likelihood - log_likelihood.max()), stats.rayleigh.pdf(sd), stats.norm.pdf(a)
    )
    exact = np.log(given_b @ stats.norm.pdf(b) * b[1] / given_b[0])
    assert exact > 6  # so it is found by path sampling
    assert fit.effects()["log_bf"].item() == pytest.approx(exact, abs=0.25)


@pytest.mark.parametrize("family", ["ordinal", "categorical", "binomial", "count"])
def test_a_missing_outcome_is_informed_by_what_it_causes(family):
    rng, y = np.random.default_rng(1), np.where(np.arange(7) == 4, np.nan, Y[family])
    drawn, liabilities = twin.draw_liabilities(family, X, BRANCHES.length, BRANCHES, COUNT, rng)
    weights = np.delete(twin.likelihoods(family, drawn, liabilities, Y[family], SIZE), 4, axis=1).prod(axis=1)
    filled = np.tile(Y[family], (COUNT, 1))
    if family in ("count", "binomial"):
        filled[:, 4] = twin.counts(family, liabilities[..., 4], SIZE[4]).rvs(random_state=rng)
        columns = [filled / (SIZE if family == "binomial" else 1)]
    else:
        filled[:, 4] = (twin.chances(family, drawn, liabilities)[..., 4].cumsum(axis=0) < rng.random(COUNT)).sum(axis=0)
        columns = [filled == 1, filled == 2]
    kept = rng.choice(COUNT, 40_000, p=weights / weights.sum())
    slopes, sigma = rng.normal(size=(len(columns), len(kept), 1)), np.abs(rng.normal(size=(len(kept), 1, 1)))
    weights = normal_density(CONTINUOUS, (slopes * np.array(columns)[:, kept]).sum(axis=0), 1 + sigma**2 * SHARED)
    fit = fit_of("x -> y -> z", study(y=y, z=CONTINUOUS), family, events={"y": False, "x": False, "z": False})
    # Resampling repeats draws, which its weights do not show.
    for draws, values in (
        (posterior(fit, "effect", "x -> y"), drawn["effect"][kept]),
        (posterior(fit, "effect", "-> z"), slopes[0, :, 0]),
    ):
        assert_mean(draws, np.average(values, weights=weights), 0.02)
    if family in ("ordinal", "categorical"):
        expected = np.bincount(filled[kept, 4], weights) / weights.sum()
        assert fit.predict("y").loc["e"].to_numpy() == pytest.approx(expected, abs=0.07)


def test_heavy_tails_have_the_posterior_and_the_evidence_of_their_definition():
    rng = np.random.default_rng(2)
    effect, sigma = rng.normal(size=(COUNT // 3, 1)), np.abs(rng.normal(size=(COUNT // 3, 1)))
    variances = sigma**2 * BRANCHES.length * 4 / rng.chisquare(4, (len(sigma), len(BRANCHES.length)))
    weights = normal_density(CONTINUOUS, effect * X, 1 + (BRANCHES.below.T * variances[:, None]) @ BRANCHES.below)
    fit = fit_of("x -> y", study(y=CONTINUOUS), process={"x": "brownian", "y": "heavy_tailed"})
    assert_weighted(posterior(fit, "effect"), effect[:, 0], weights)
    assert_weighted(posterior(fit, "sigma"), sigma[:, 0], weights)
    assert_evidence(fit, weights)


def test_an_optimum_that_tracks_its_cause_has_the_posterior_of_hansen_pienaar_and_orzack():
    rng, precision = np.random.default_rng(3), np.linalg.inv(SHARED)
    root = precision.sum(axis=0) @ X / precision.sum()
    rate, apart = (X - root) @ precision @ (X - root) / 6, 2 - 2 * SHARED
    alpha = np.exp(rng.normal(0.5, 0.7, (COUNT // 3, 1, 1)))
    effect, sigma = rng.normal(size=alpha.shape), np.abs(rng.normal(size=alpha.shape))
    # A step in the cause at time s has reached the outcome by 1 - exp(-alpha (1 - s)). The root's value is vague.
    once = (np.exp(-alpha * (1 - SHARED)) - np.exp(-alpha)) / alpha
    twice = (np.exp(-alpha * apart) - np.exp(-2 * alpha)) / (2 * alpha)
    with_x, with_itself = 1e4 + rate * (SHARED - once), 1e4 + rate * (SHARED - 2 * once + twice)
    gain = with_x @ np.linalg.inv(1e4 + rate * SHARED)
    covariance = 1 + sigma**2 * twice + effect**2 * (with_itself - gain @ with_x)
    weights = normal_density(CONTINUOUS, effect[:, 0] * (gain @ X), covariance)
    prior = {"alpha": pm.LogNormal.dist(0.5, 0.7)}
    fit = fit_of("x -> y", study(y=CONTINUOUS), more_priors=prior, timing="history", process={"x": "brownian"})
    for name, values in (("effect", effect), ("sigma", sigma), ("alpha", alpha)):
        assert_weighted(posterior(fit, name), values.ravel(), weights)


def test_an_optimum_that_tracks_a_discrete_cause_is_as_it_is_with_no_other_outcome():
    tree, rng = pc.simulate.yule(60, seed=5), np.random.default_rng(5)
    habit = pc.simulate.correlated(tree, 1, changes=12, seed=2).traits["x"]
    columns = {"habit": habit, "y": 1.5 * habit + rng.normal(0, 0.5, 60), "z": rng.normal(size=60)}
    data, normal = pc.Study(tree, pd.DataFrame(columns)), pm.Normal.dist(0, 2)
    shared, options = {"alpha": pm.LogNormal.dist(2, 0.5)}, {"timing": {"habit -> y": "history"}, "events": False}
    alone = pc.Model("habit -> y", data, priors=shared | {"optimum": pm.Normal.dist(0, 10)}, **options).fit(seed=1)
    priors = shared | {"effect": pm.Normal.dist(0, 14), "intercept[z]": normal}
    within = pc.Model("habit -> y -> z", data, priors=priors, **options).fit(seed=1)
    expected, found = alone.idata["posterior"]["optimum"].diff("regime"), posterior(within, "effect", "habit")
    assert abs(float(found.mean())) == pytest.approx(abs(float(expected.mean())), abs=0.3 * float(expected.std()))
    assert float(found.std()) == pytest.approx(float(expected.std()), rel=0.2)
    assert within.mediation("habit", "y").loc["total", "mean"] == pytest.approx(float(found.mean()), rel=0.03)


@pytest.mark.parametrize("cause", [X, np.array(list("abacbbc"))])
def test_the_pymc_model_smooths_a_past_as_the_sampler_does(cause):
    model = pc.Model("x -> y -> z", study(x=cause, y=CONTINUOUS, z=X**2), timing={"x -> y": "history"})
    spec, normals = model._spec, np.random.default_rng(0).normal(size=(2, 13))
    with pm.Model() as graph:
        drawn = add_past(spec, spec.pasts[0])
    for track in spec.node("y").tracks:
        found = smoothed_history(spec, track, *drawn, 1.7).eval({graph["history(x)"]: normals}, mode="FAST_COMPILE")
        levels = (track.past.n_levels, track.level)
        assert found == pytest.approx(smoothed_past(spec.layout.branches, track.past.table, normals, levels, 1.7))
    assert "history(x)" in model.pymc.named_vars


@pytest.mark.parametrize("has_arrow", [True, False])
def test_a_latent_cause_has_the_posterior_of_its_integrated_likelihood(has_arrow):
    rng = np.random.default_rng(4)
    (a, b, effect), (own_x, own_y, of_u) = rng.normal(size=(2, 3, COUNT // 3, 1, 1))
    of_u, lambdas = np.exp(0.1 * of_u), rng.random((3, COUNT // 3, 1, 1))
    in_x, in_y, in_u = lambdas * SHARED + (1 - lambdas) * np.eye(7)
    hidden = 1 + of_u**2 * in_u
    covariance = np.block(
        [[1 + a * a * hidden + own_x**2 * in_x, a * b * hidden], [a * b * hidden, 1 + b * b * hidden + own_y**2 * in_y]]
    )
    data = np.hstack([X + 0 * effect[:, 0], CONTINUOUS - has_arrow * effect[:, 0] * X])
    weights = normal_density(data, 0, covariance + 1e-12 * np.eye(14))
    prior = {"sigma[u]": pm.LogNormal.dist(0, 0.1)}
    graph = "u -> x; u -> y" + "; x -> y" * has_arrow
    fit = fit_of(graph, study(y=CONTINUOUS), more_priors=prior, latent="u", process="lambda")
    assert_weighted(posterior(fit, "effect", "u -> x") * posterior(fit, "effect", "u -> y"), (a * b).ravel(), weights)
    for name, element, values in (("sigma", "x", own_x), ("sigma", "y", own_y), ("pagel_lambda", "u", lambdas[2])):
        assert_weighted(posterior(fit, name, element), np.abs(values).ravel(), weights)
    if has_arrow:
        assert_weighted(posterior(fit, "effect", "x -> y"), effect.ravel(), weights)
        assert fit.effects().loc["x -> y", "verdict"] == "unidentified"


def test_separation_gives_a_finite_posterior():
    tree = pc.simulate.yule(40, seed=1)
    x = np.random.default_rng(1).normal(size=40)
    fit = pc.Model("x -> y", pc.Study(tree, pd.DataFrame({"x": x, "y": x > 0}, tree.tips))).fit(seed=1, cores=1)
    row = fit.effects().iloc[0]
    assert fit.converged
    assert 0 < row["low"] < row["high"] < 20
    assert row["verdict"] == "replicated"


@pytest.mark.parametrize(("folder", "case"), reference_cases("glmm_posterior"))
def test_mixed_models_match_mcmcglmm(folder, case):
    data, (y, x), is_count = reference_study(folder), case["formula"].split(" ~ "), case["family"] == "poisson"
    unit, normal, stand_in = np.sqrt(data.tree.height), pm.Normal.dist(0, 2), stats.lognorm(0.5, scale=0.33)
    priors = {f"intercept[{y}]": normal, "effect": normal, f"sigma[{y}]": pm.HalfStudentT.dist(1000, 1 / unit)}
    priors |= {"residual_sd": pm.LogNormal.dist(np.log(0.33), 0.5)} if is_count else {}
    fit = pc.Model(f"{x} -> {y}", data, family={y: "count" if is_count else "logit"}, events=False, priors=priors)
    fit = fit.fit(seed=1, cores=1)
    names = {"Intercept": "intercept", x: "effect", "sd_phylo": "sigma", "sd_resid": "residual_sd"}
    weights = np.ones((4, 1000))
    if is_count:  # the peer's prior is on the variance
        sd = posterior(fit, "residual_sd", y).values
        weights = stats.invgamma(2, scale=0.2).pdf(sd**2) * sd / stand_in.pdf(sd)
    for name, expected in case["expected"]["posterior"].items():
        draws = posterior(fit, names[name], y).values * (unit if name == "sd_phylo" else 1)
        gaps = draws - expected["mean"]
        assert_mean(gaps * weights / weights.mean(), 0.0, expected["mcse"], errors=4)
        assert np.sqrt(np.average(gaps**2, weights=weights)) == pytest.approx(expected["sd"], rel=0.1)


@pytest.mark.parametrize("family", Y)
def test_the_pymc_model_has_the_density_of_the_definition(family):
    options = {"process": {"x": "brownian", "y": "heavy_tailed"}, "events": False, **twin.OPTIONS[family]}
    model = pc.Model("x -> y", study(y=Y[family]), priors=twin.priors(family), **options).pymc
    drawn = dict(
        zip((v.name for v in model.free_RVs), pm.draw(model.free_RVs, random_seed=1, mode="FAST_COMPILE"), strict=True)
    )
    drawn |= {name: values / 4 for name, values in drawn.items() if name.startswith("liability")}
    liabilities = np.array([values for name, values in drawn.items() if name.startswith("liability")])[:, None]
    # Half of a probit's error is in its liability.
    stretch = np.sqrt(2) if family in ("binary", "ordinal") else 1
    width = {"level_width": stretch * drawn.get("level_width", 0)}
    expected = np.log(twin.likelihoods(family, width, stretch * liabilities, Y[family], SIZE)).sum()
    density = pm.logp(model["y"], Y[family]).sum()
    given = {model[name]: values for name, values in drawn.items() if name.startswith(("liability", "level"))}
    assert density.eval(given, mode="FAST_COMPILE") == pytest.approx(expected)
