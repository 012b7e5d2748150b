import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats
from scipy.special import logsumexp, softmax

import phylocause as pc
from support import assert_mean, dense_hansen, hansen_weights, reference_cases, reference_study

TREE = pc.simulate.birth_death(16, fossils=True, height=5.0, seed=2)
MAP = pc.RegimeMap.from_changes(TREE, "a", {2: [(0.3, "b")], TREE.n_nodes - 5: [(0.6, "b")], 9: [(0.0, "c")]})
RATES = {"a": 0.2, "b": 1.5, "c": 0.6}
STUDY = pc.simulate.under_regimes(MAP, alpha=0.8, sigma2=RATES, optimum={"a": 0, "b": 4, "c": -3}, trait="y", seed=1)


@pytest.mark.parametrize(("folder", "case"), reference_cases("hansen_loglik"))
def test_reference_likelihoods(folder, case):
    given, regimes = case["params"], pc.read_regimes(folder / "regimes.simmap")
    assert regimes.root_regime == case["root_regime"]
    options = {
        "alpha": given["alpha"],
        "sigma2": given["sigma2"],
        "optimum": given["theta"],
        "root": given.get("x0", case["root"]),
    }
    log_lik = pc.hansen_loglik(reference_study(folder), case["column"], regimes, **options)
    assert log_lik == pytest.approx(case["expected"]["log_lik"], abs=1e-6)


@pytest.mark.parametrize(("folder", "case"), reference_cases("hansen_fit"))
def test_reference_fits(folder, case):
    expected = case["expected"]
    fit = pc.hansen_ml(
        reference_study(folder), case["column"], pc.read_regimes(folder / "regimes.simmap"), root=case["root"]
    )
    assert (fit.log_lik, fit.aic / 2) == pytest.approx((expected["log_lik"], expected["aic"] / 2), abs=1e-3)
    assert fit.n_params == expected["n_params"]
    for name in ("alpha", "sigma2"):
        assert fit.parameters[name] == pytest.approx(expected[name], rel=0.01)
    for regime, theta in expected["theta"].items():
        row = fit.coefficients.loc[f"optimum[{regime}]"]
        assert row["estimate"] == pytest.approx(theta, abs=0.01 * row["se"])


@pytest.mark.parametrize(("folder", "case"), reference_cases("ou_shifts"))
def test_reference_likelihoods_with_shifts(folder, case):
    study, expected = reference_study(folder), case["expected"]
    shifts = {str(number): shift for number, shift in enumerate(expected["shifts"])}
    optimum = {"background": expected["root_optimum"]} | {
        name: expected["root_optimum"]
        + sum(s["optimum_shift"] for s in shifts.values() if set(own["tips"]) <= set(s["tips"]))
        for name, own in shifts.items()
    }
    regimes = pc.paint_clades(study.tree, {name: shift["tips"] for name, shift in shifts.items()})
    root = "optimum" if case["model"] == "OU_fixed_root" else "stationary"
    options = {"alpha": expected["alpha"], "sigma2": expected["sigma2"], "optimum": optimum, "root": root}
    # The listed shifts are converted with one height for a tree that is ultrametric only up to rounding.
    assert pc.hansen_loglik(study, case["column"], regimes, **options) == pytest.approx(expected["log_lik"], abs=1e-5)


def test_gaps_errors_and_a_rate_and_alpha_for_each_regime_match_the_dense_normal():
    alpha, optimum = {"a": 0.3, "b": 2.0, "c": 0.9}, {"a": 1.0, "b": 3.0, "c": -2.0}
    traits = STUDY.traits.assign(se=np.linspace(0, 0.5, TREE.n_tips))
    traits.iloc[[1, 5], 1] = np.nan
    weights, of_root, covariance = dense_hansen(MAP, alpha, RATES)
    seen = traits["y"].notna().to_numpy()
    covariance = (covariance + np.diag(traits["se"] ** 2 + 0.1))[np.ix_(seen, seen)]
    expected = stats.multivariate_normal.logpdf(
        traits["y"][seen], (weights @ [1, 3, -2] + 7 * of_root)[seen], covariance
    )
    options = {"alpha": alpha, "sigma2": RATES, "optimum": optimum, "root": 7.0, "se": "se", "sigma2_error": 0.1}
    assert pc.hansen_loglik(pc.Study(TREE, traits), "y", MAP, **options) == pytest.approx(expected)


@pytest.mark.parametrize(
    "options",
    [
        {"rates": "by_regime"},
        {"rates": "by_regime", "alphas": "by_regime", "estimate_error": True},
        {"root": 2.0, "se": "se"},
        {"root": "estimated"},
    ],
)
def test_a_fit_sits_at_a_maximum_of_its_likelihood(options):
    study = pc.Study(TREE, STUDY.traits.assign(se=0.2))
    fit = pc.hansen_ml(study, "y", MAP, **options)
    values = fit.parameters | fit.coefficients["estimate"].to_dict()

    def log_lik(values):
        given = {
            name: values.get(name) or {r: values[f"{name}[{r}]"] for r in "abc"}
            for name in ("alpha", "sigma2", "optimum")
        }
        root = values.get("root_state", options.get("root", "optimum"))
        return pc.hansen_loglik(
            study, "y", MAP, **given, root=root, se=options.get("se"), sigma2_error=values.get("sigma2_error", 0)
        )

    assert log_lik(values) == pytest.approx(fit.log_lik, abs=1e-6)
    for name in values.keys() - set(fit.at_bound):
        assert max(log_lik(values | {name: values[name] * factor}) for factor in (0.97, 1.03)) < fit.log_lik + 1e-4
    assert fit.aicc == pytest.approx(fit.aic + 2 * fit.n_params * (fit.n_params + 1) / (TREE.n_tips - fit.n_params - 1))


def test_a_root_that_living_tips_cannot_place_is_refused():
    with pytest.warns(pc.InputWarning, match="parsimonious"), pytest.raises(pc.InputError, match="fossil"):
        pc.hansen_ml(pc.example("sunfish"), "gape_width", "feeding_mode", root="estimated")


def test_brownian_rates_by_regime_match_quadrature_and_maximum_likelihood():
    two = pc.RegimeMap.from_changes(TREE, "a", {2: [(0.3, "b")]})
    study = pc.simulate.under_regimes(two, alpha=0.0, sigma2={"a": 0.2, "b": 2.0}, optimum=5.0, trait="y", seed=1)
    priors = {"sigma2": pm.LogNormal.dist(0, 1.5), "root_state": pm.Normal.dist(4, 3)}
    fit = pc.hansen(study, "y", two, process="brownian", rates="by_regime", priors=priors, seed=1)
    y, logs = study.traits["y"].to_numpy(), np.linspace(-6, 5, 111)
    parts = [dense_hansen(two, 0.0, rates)[2] for rates in ({"a": 1.0, "b": 0.0}, {"a": 0.0, "b": 1.0})]
    grid = np.array(
        [
            [stats.multivariate_normal.logpdf(y - 4, cov=np.exp(a) * parts[0] + np.exp(b) * parts[1] + 9) for b in logs]
            for a in logs
        ]
    )
    prior = stats.norm.logpdf(logs, 0, 1.5) + np.log(0.1)
    joint = grid + prior + prior[:, None]
    assert_mean(np.log(fit.idata.posterior["sigma2"].sel(rate_regime="b")), softmax(joint).sum(axis=0) @ logs)
    assert fit.log_evidence == pytest.approx(logsumexp(joint), abs=4.5 * fit.log_evidence_se)
    log_bf = fit.bayes_factors().loc["regime"]
    assert "Rates by regime" in fit.summary()
    with_one_rate = logsumexp(np.diag(grid) + prior)
    assert log_bf["log_bf"] == pytest.approx(logsumexp(joint) - with_one_rate, abs=4.5 * log_bf["log_bf_se"])

    best = pc.hansen_ml(study, "y", two, process="brownian", rates="by_regime")
    covariance = best.parameters["sigma2[a]"] * parts[0] + best.parameters["sigma2[b]"] * parts[1]
    assert best.log_lik == pytest.approx(
        stats.multivariate_normal.logpdf(y - best.coefficients["estimate"].iloc[0], cov=covariance)
    )
    assert (
        pc.aic_weights({"two": best, "one": pc.pgls(study, "y", process="brownian")}, corrected=True).index[0] == "two"
    )


@pytest.mark.parametrize("root", ["optimum", "stationary", "estimated"])
def test_the_bayesian_fit_matches_quadrature_with_a_covariate_and_unknown_error(root):
    size = np.random.default_rng(0).normal(size=TREE.n_tips)
    y = STUDY.traits["y"].to_numpy() + 0.5 * size
    priors = {
        "alpha": pm.Uniform.dist(0.7999, 0.8001),
        "sigma2": pm.Uniform.dist(0.4999, 0.5001),
        "error_sd": pm.HalfNormal.dist(1),
    }
    priors |= {"optimum": pm.Normal.dist(1, 3), "effect": pm.Normal.dist(0, 2)} | (
        {"root_state": pm.Normal.dist(1, 3)} if root == "estimated" else {}
    )
    study = pc.Study(TREE, pd.DataFrame({"y": y, "size": size}, TREE.tips))
    posterior = pc.hansen(
        study, "y", MAP, root=root, covariates="size", estimate_error=True, priors=priors, seed=1
    ).idata.posterior

    weights, of_root, covariance = dense_hansen(MAP, 0.8, 0.5)
    levels = np.column_stack([weights, of_root]) if root == "estimated" else hansen_weights(MAP, 0.8)
    covariance = covariance + (root == "stationary") * 0.5 / 1.6 * np.outer(of_root, of_root)
    design = np.column_stack([3 * levels, 2 * (size - size.mean())])
    errors = np.linspace(0.002, 3, 300)
    marginals = [covariance + error**2 * np.eye(len(y)) + design @ design.T for error in errors]
    chances = softmax(
        [stats.multivariate_normal.logpdf(y - 1, cov=marginal) for marginal in marginals]
        + stats.halfnorm.logpdf(errors)
    )
    means = chances @ [design.T @ np.linalg.solve(marginal, y - 1) for marginal in marginals]
    assert_mean(posterior["error_sd"], chances @ errors)
    assert_mean(posterior["optimum"].sel(regime="regime[b]"), 1 + 3 * means[1])
    assert_mean(posterior["effect"][..., 0], 2 * means[-1])


def test_simulated_traits_have_hansens_mean_and_covariance():
    options = {"alpha": 0.8, "sigma2": RATES, "optimum": {"a": 0, "b": 4, "c": -3}}
    draws = np.array([pc.simulate.under_regimes(MAP, **options, seed=seed).traits["trait"] for seed in range(150)])
    white = np.linalg.solve(
        np.linalg.cholesky(dense_hansen(MAP, 0.8, RATES)[2]), (draws - hansen_weights(MAP, 0.8) @ [0, 4, -3]).T
    )
    assert stats.kstest(white.ravel(), "norm").pvalue > 0.001
