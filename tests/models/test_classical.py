import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal

import phylocause as pc
from support import dense_kernel, reference_cases, reference_study, small_study


def clades_of(folder):
    return json.loads((folder / "expected.json").read_text())["clades"]


def by_node(table, column, folder):
    found = {frozenset(clade): value for clade, value in zip(table["clade"], table[column], strict=True)}
    return {node: found[frozenset(tips)] for node, tips in clades_of(folder).items()}


@pytest.mark.parametrize(("folder", "case"), reference_cases("gaussian_fit"))
def test_reference_fits(folder, case):
    expected, options = (
        case["expected"],
        {"se": case.get("se_column"), "estimate_error": case.get("estimate_error", False)},
    )
    fit = pc.pgls(reference_study(folder), case["formula"], process=case["model"], method=case["method"], **options)
    assert fit.log_lik == pytest.approx(expected["log_lik"], abs=1e-3)
    if "aic" in expected:
        assert (fit.n_params, fit.aic) == (expected["n_params"], pytest.approx(expected["aic"], abs=2e-3))
    if expected.get("at_bound"):
        return
    assert set(fit.coefficients.index) == set(expected["beta"])
    for term, beta in expected["beta"].items():
        row = fit.coefficients.loc[term]
        assert row["estimate"] == pytest.approx(beta, abs=0.01 * row["se"])
        if "se" in expected:
            assert row["se"] == pytest.approx(expected["se"][term], rel=0.01)
            assert np.log(row["p_value"]) == pytest.approx(np.log(expected["p_value"][term]), rel=0.01, abs=0.01)
    ours = fit.parameters | {"lambda": fit.parameters.get("pagel_lambda"), "rate": -fit.parameters.get("decay", 0)}
    for name in expected.keys() & {"sigma2", "lambda", "alpha", "rate", "sigma2_error"}:
        assert ours[name] == pytest.approx(expected[name], rel=0.01)


@pytest.mark.parametrize(("folder", "case"), reference_cases("contrasts"))
def test_reference_contrasts(folder, case):
    table, expected = pc.contrasts(reference_study(folder), case["column"]), case["expected"]
    table["size"] = table[case["column"]].abs()
    assert (table["size"] ** 2).mean() == pytest.approx(expected["mean_square"], rel=1e-6)
    if "abs_contrast" in expected:
        assert by_node(table, "size", folder) == pytest.approx(expected["abs_contrast"], abs=1e-6)
        assert by_node(table, "variance", folder) == pytest.approx(expected["variance"], abs=1e-6)


@pytest.mark.parametrize(("folder", "case"), reference_cases("blomberg_k"))
def test_reference_k(folder, case):
    k = pc.blomberg_k(reference_study(folder), case["column"], permutations=0)
    assert k.value == pytest.approx(case["expected"]["K"], abs=1e-6)


@pytest.mark.parametrize(("folder", "case"), reference_cases("ancestral_bm"))
def test_reference_ancestors(folder, case):
    table = pc.ancestral_states(reference_study(folder), case["column"])
    table["variance"] = table["sd"] ** 2
    for column in ("mean", "variance"):
        assert by_node(table, column, folder) == pytest.approx(case["expected"][column], abs=1e-6)


def test_mammals_give_the_figures_of_r():
    fit = pc.pgls(pc.example("mammals"), "log(home_range) ~ log(mass)", method="REML")
    assert (fit.log_lik, fit.parameters["pagel_lambda"]) == pytest.approx((-83.9363, 0.92946), abs=1e-3)
    assert list(fit.coefficients.loc["log(mass)", ["estimate", "se"]]) == pytest.approx([1.22519, 0.17359], abs=1e-4)


def test_products_and_r_squared_match_dense_gls():
    study = small_study()
    traits = study.traits.assign(x=study.traits["x"] + 50, g=np.resize(["a", "b", "c"], 30))
    fit = pc.pgls(pc.Study(study.tree, traits), "y ~ x * g + x^2", process="ou", bounds=(0.2, 0.2))
    x, b, c = traits["x"], traits["g"] == "b", traits["g"] == "c"
    columns = {"Intercept": x * 0 + 1, "x": x, "g[b]": b, "g[c]": c, "x:g[b]": x * b, "x:g[c]": x * c, "x^2": x**2}
    kernel = dense_kernel(study.tree, "ou", alpha=0.2)
    white = np.linalg.solve(np.linalg.cholesky(kernel), pd.DataFrame(columns).assign(y=traits["y"]).astype(float))
    beta, [residual], *_ = np.linalg.lstsq(white[:, :-1], white[:, -1])
    assert list(fit.coefficients.loc[list(columns), "estimate"]) == pytest.approx(beta, rel=1e-6)
    assert fit.r_squared == pytest.approx(1 - residual / np.linalg.lstsq(white[:, :1], white[:, -1])[1][0])
    mean = pd.DataFrame(columns).astype(float) @ beta
    assert fit.log_lik == pytest.approx(multivariate_normal.logpdf(traits["y"], mean, residual / 30 * kernel))
    assert fit.n_params == 8


def test_contrasts_through_the_origin_give_the_pgls_slope():
    study = small_study()
    table, fit = pc.contrasts(study, ["x", "y"]), pc.pgls(study, "x -> y", process="brownian")
    assert table["x"] @ table["y"] / (table["x"] @ table["x"]) == pytest.approx(fit.coefficients.loc["x", "estimate"])


def test_signal_is_found_only_where_there_is_some():
    tree = pc.simulate.yule(150, seed=1)
    study = pc.simulate.traits(tree, "tracks; noise", process={"noise": "iid"}, seed=1)
    for measure in (lambda trait: pc.blomberg_k(study, trait, seed=1), lambda trait: pc.pagel_lambda(study, trait)):
        assert measure("tracks").p_value < 0.002 < measure("noise").p_value
    assert pc.pagel_lambda(study, "noise").value < 0.3 < 0.9 < pc.pagel_lambda(study, "tracks").value


def test_aic_weights_need_comparable_fits():
    study = small_study()
    fits = {name: pc.pgls(study, "y ~ x", process=name) for name in ("iid", "lambda")}
    weights = pc.aic_weights(fits)["weight"]
    assert weights.sum() == pytest.approx(1)
    assert weights["lambda"] / weights["iid"] == pytest.approx(np.exp((fits["iid"].aic - fits["lambda"].aic) / 2))
    with pytest.raises(pc.InputError, match="other data"):
        pc.aic_weights([fits["iid"], pc.pgls(study, "x ~ y")])
    with pytest.raises(pc.InputError, match="REML"):
        pc.aic_weights([pc.pgls(study, formula, method="REML") for formula in ("y ~ x", "y")])


def test_incomplete_species_are_named_when_left_out():
    study = small_study()
    traits, lost = study.traits, study.species[3]
    traits.loc[lost, "x"] = np.nan
    with pytest.warns(pc.InputWarning, match=lost):
        fit = pc.pgls(pc.Study(study.tree, traits), "y ~ x")
    assert fit.log_lik == pytest.approx(pc.pgls(study.subset(species=traits.dropna().index), "y ~ x").log_lik)
