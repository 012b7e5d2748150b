import numpy as np
import pymc as pm
import pytest
from matplotlib import pyplot

import phylocause as pc
from support import assert_mean, small_study

TREE = pc.simulate.yule(80, seed=2)
CHAIN = {"x -> m": 0.8, "m -> y": 0.8}
PLAIN = {"process": "brownian", "events": False}


def effect(fit):
    return fit.idata.posterior["effect"].isel(edge=0).values


def test_a_true_model_passes_and_is_reported(tmp_path):
    made = pc.simulate.traits(TREE, "x -> m -> y", CHAIN, seed=1)
    study = pc.Study(TREE, made.traits.rename(columns={"m": "<b>$m$"}))
    checks = pc.check(pc.Model('x -> "<b>$m$" -> y', study).fit(seed=1))
    assert checks.verdicts == dict.fromkeys(["adequacy", "independencies", "priors", "influence"], "passed")
    html = checks.report(tmp_path / "checks.html").read_text()
    assert (html.count("<img"), "<b>$m$" in html) == (4, False)
    assert checks["priors"].plot().axes
    pyplot.close("all")


def test_adequacy_finds_errors_of_measurement_and_a_missing_log():
    traits = pc.simulate.traits(TREE, "x", seed=1).traits
    traits = traits.assign(noisy=traits["x"] + np.random.default_rng(0).normal(0, 0.7, 80), raw=np.exp(2 * traits["x"]))
    table = pc.check(pc.Model("noisy; raw; x", pc.Study(TREE, traits), **PLAIN).fit(seed=1))["adequacy"].table
    flagged = table[table["flagged"]]
    assert flagged.loc[("noisy", "S_var"), "observed"] < 0 < flagged.loc[("raw", "S_asr"), "observed"]
    assert "x" not in flagged.index


def test_events_make_the_worst_case_adequate():
    fit = pc.Model("x -> y", pc.simulate.worst_case(jump_variance=1000, seed=1), process="brownian").fit(seed=1)
    assert [pc.check(fit, "adequacy", events=own)["adequacy"].verdict for own in (True, False)] == ["passed", "flagged"]


def test_a_missing_arrow_is_found_with_the_score_of_pgls():
    study = pc.simulate.traits(TREE, "x -> m -> y; x -> y", CHAIN | {"x -> y": 0.6}, seed=1)
    fit = pc.Model("x -> m -> y", study, **PLAIN).fit(seed=1)
    [row] = pc.check(fit, "independencies")["independencies"].table.itertuples()
    assert (row.x, row.y, row.given, row.flagged) == ("x", "y", "m", True)
    full = pc.pgls(study, "y ~ m + x", process="brownian", method="REML")
    # The same slope and design, with the model's sigma in place of the fuller regression's.
    scores = (
        full.coefficients.loc["x", "t"]
        * np.sqrt(full.parameters["sigma2"])
        / fit.idata.posterior["sigma"].sel(trait="y")
    )
    assert_mean(scores, row.z, float(scores.std()) / 10)


def test_gaps_and_factors_in_claims_of_independence():
    traits = pc.simulate.traits(TREE, "x; y; w", seed=1).traits
    traits = traits.assign(
        a=np.where(traits["w"] > traits["w"].median(), "p", "q"), b=np.repeat(["r", "s", "t"], [30, 30, 20])
    )
    traits.loc[traits.index[::7], ["w", "a"]] = None
    fit = pc.Model("a -> x; b -> y; w", pc.Study(TREE, traits), rates="equal", **PLAIN).fit(draws=400, chains=2, seed=1)
    table = pc.check(fit, "independencies")["independencies"].table
    table.index = ["".join(sorted(row.x + row.y)) for row in table.itertuples()]
    assert table.index[table["flagged"]].tolist() == ["aw"]
    assert table.index[table["p_value"].isna()].tolist() == ["ab"]


def test_power_scaling_predicts_a_real_refit():
    def fit(power):
        priors = {"effect": pm.Normal.dist(0, 0.25 / np.sqrt(power))}
        return pc.Model("x -> y", small_study(40), priors=priors, **PLAIN).fit(seed=1)

    check = pc.check(middle := fit(1), "priors")["priors"]
    assert check.verdict == "flagged"
    assert "most of all to that on effect[x -> y]" in check.summary()
    moved = (effect(fit(2**0.5)).mean() - effect(fit(2**-0.5)).mean()) / effect(middle).std()
    assert check.table.loc[("x -> y", "effect[x -> y]"), "shift"] == pytest.approx(moved, abs=4.5 * np.sqrt(4 / 3000))


def test_the_influence_of_a_clade_is_that_of_a_real_refit():
    traits = pc.simulate.traits(TREE, "x -> y", {"x -> y": 0.5}, seed=3).traits
    odd = next(tips for node in range(TREE.n_nodes) if 12 <= len(tips := TREE.tips_below(node)) <= 25)
    traits.loc[odd, "y"] += 2.5 * (traits.loc[odd, "x"] - traits.loc[odd, "x"].mean())
    check = pc.check(pc.Model("x -> y", pc.Study(TREE, traits), **PLAIN).fit(seed=1), "influence")["influence"]
    row = check.table.iloc[0]
    assert row["conflicts"]
    assert row["clade"] == odd
    traits.loc[odd, "y"] = np.nan
    refit = effect(pc.Model("x -> y", pc.Study(TREE, traits), **PLAIN).fit(seed=2))
    # A refit also learns a smaller sigma, so the prior pulls on it a little less.
    assert abs(row["mean"] - refit.mean()) < 0.25 * refit.std()


def test_what_cannot_be_checked_is_skipped_or_refused():
    model = pc.Model("x -> y", small_study())
    with pytest.warns(pc.ConvergenceWarning):
        fit = model.fit(draws=20, seed=1)
    assert set(pc.check(fit).verdicts.values()) == {"skipped"}
    regimes = pc.check(pc.mixture_ou(small_study(), "x", seed=1))
    assert list(regimes.verdicts.values()) == ["passed", "skipped", "skipped", "skipped"]
    with pytest.raises(pc.InputError, match="Did you mean 'priors'"):
        pc.check(fit, "prior")
    with pytest.raises(pc.InputError, match="Fit the model first"):
        pc.check(model)
