"""Tables, predictions, simulation and diagnostics of a fit."""

import pickle

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from matplotlib import pyplot

import phylocause as pc
from support import assert_mean, small_study

STUDY = small_study()


@pytest.fixture(scope="module")
def fit():
    return pc.Model("x -> y", STUDY).fit(seed=1)


def test_idata_has_the_documented_names_and_suits_arviz(fit):
    posterior = fit.idata.posterior
    dims = {
        name: posterior[name].dims[2:]
        for name in ("effect", "sigma", "pagel_lambda", "n_events", "event_rate", "jump_ratio")
    }
    assert list(dims.values()) == [("edge",), ("trait",), ("trait",), (), (), ()]
    summary = az.summary(fit.idata, round_to="none")
    assert summary.loc["effect[x -> y]", "mean"] == pytest.approx(fit.effects().loc["x -> y", "mean"])
    for column in ("ess_bulk", "r_hat"):
        assert summary.loc["sigma[y]", column] == pytest.approx(fit.parameters().loc["sigma[y]", column])
    assert pc.diagnose(fit.idata).converged


def test_printing_a_model_shows_its_guesses_and_priors():
    text = str(pc.Model("log_orbit_area ~ nocturnal", pc.example("primates"), priors={"sigma": pm.Exponential.dist(4)}))
    for words in (
        "nocturnal[1] -> log_orbit_area",
        "discrete",
        "reference '0'",
        "Exponential(mean=0.25)",
        "jump_ratio",
    ):
        assert words in text


def test_a_prior_is_in_the_users_units_and_an_element_beats_its_family():
    study = pc.Study(STUDY.tree, STUDY.traits * [100, 0.01] + [5000, 3])
    priors = {
        "effect": pm.Normal.dist(0, 1),
        "effect[x->y]": pm.Normal.dist(2e-5, 1e-9),
        "intercept[y]": pm.Normal.dist(2.9, 1e-6),
    }
    fit = pc.Model("x -> y", study, priors=priors).fit(seed=1)
    table = fit.parameters()
    assert list(table.loc["effect[x -> y]", ["mean", "sd"]]) == pytest.approx([2e-5, 1e-9], rel=0.05)
    assert list(table.loc["intercept[y]", ["mean", "sd"]]) == pytest.approx([2.9, 1e-6], rel=0.05)
    assert "effect[x -> y]" in fit.summary().split("barely inform")[1]


def test_lambda_on_a_star_is_said_to_be_uninformed():
    star = pc.Model("x", pc.simulate.traits(pc.simulate.star(40), "x", seed=1), events=False).fit(seed=1)
    assert "barely inform pagel_lambda[x]:" in star.summary()
    assert star.effects().empty


@pytest.mark.parametrize("transform", ["log", "log10", "sqrt", "logit"])
def test_a_transform_equals_transforming_first(transform):
    share = 1 / (1 + np.exp(-STUDY.traits["x"] / 3))
    functions = {"log": np.log, "log10": np.log10, "sqrt": np.sqrt, "logit": lambda p: np.log(p / (1 - p))}
    function = functions[transform]
    errors = {"se": 0.02 * share, "t_se": (function(share + 1e-7) - function(share - 1e-7)) / 2e-7 * 0.02 * share}
    study = pc.Study(STUDY.tree, STUDY.traits.assign(p=share, t=function(share), **errors))
    ours = pc.Model(f"{transform}(p) -> y", study, se={"p": "se"})._spec.nodes[0].trait
    theirs = pc.Model("t -> y", study, se={"t": "t_se"})._spec.nodes[0].trait
    assert ours.groups == pytest.approx(theirs.groups, rel=1e-5)
    assert (ours.centre, ours.scale) == pytest.approx((theirs.centre, theirs.scale))


def test_individuals_give_the_within_species_sd_and_undo_attenuation():
    rng, tree = np.random.default_rng(1), pc.simulate.yule(150, seed=1)
    true = pc.simulate.traits(tree, "x -> y", {"x -> y": 2.0}, sigma={"y": 0.5}, seed=1).traits
    rows = true.loc[true.index.repeat(rng.integers(1, 4, 150))]
    with pytest.warns(pc.InputWarning, match="individuals"):
        study = pc.Study(tree, rows + rng.normal(0, [0.5, 0.2], rows.shape))
    table = pc.Model("x -> y", study, process="brownian", events=False).fit(seed=1).parameters()
    for name, truth in {"within_sd[x]": 0.5, "within_sd[y]": 0.2, "effect[x -> y]": 2.0}.items():
        assert abs(table.loc[name, "mean"] - truth) < 3.5 * table.loc[name, "sd"] < 0.35 * truth
    assert pc.pgls(pc.Study(tree, study.traits), "y ~ x").coefficients.loc["x", "high"] < 1.5


def test_individuals_that_lack_the_cause_leave_the_scatter_about_the_slope_as_it_is():
    rng, tree = np.random.default_rng(1), pc.simulate.yule(80, seed=1)
    true = pc.simulate.traits(tree, "x -> y", {"x -> y": 0.3}, seed=1).traits[["x", "y"]]
    rows = true.loc[true.index.repeat(4)] + rng.normal(0, 0.5, (320, 1)) * [1, 2] + rng.normal(0, [0, 0.2], (320, 2))
    rows["x"] = rows["x"].where(rng.random(320) > 0.3)
    with pytest.warns(pc.InputWarning, match="individuals"):
        study = pc.Study(tree, rows)
    fit = pc.Model("x -> y", study, process="brownian", events=False).fit(seed=1)
    table = fit.parameters()
    for name, truth in {"within_sd[x]": 0.5, "within_sd[y]": 0.2, "effect[x -> y]": 0.3}.items():
        assert abs(table.loc[name, "mean"] - truth) < 3.5 * table.loc[name, "sd"]
    assert "standard errors" not in str(fit.summary())


def test_ancestors_and_residuals_match_the_classical_ones():
    fit = pc.Model("x", STUDY, process="brownian", events=False).fit(seed=1)
    ours, theirs = fit.ancestral_states(), pc.ancestral_states(STUDY, "x")
    assert list(ours["clade"]) == list(theirs["clade"])
    assert ((ours["mean"] - theirs["mean"]).abs() < 0.2 * theirs["sd"]).all()
    assert (ours["sd"] / theirs["sd"]).between(0.85, 1.2).all()
    x = STUDY.traits["x"]
    assert list(fit.residuals()["x"]) == pytest.approx(list(x - theirs["mean"].iloc[0]), abs=0.2 * theirs["sd"].iloc[0])
    precision = np.linalg.inv(STUDY.tree.covariance() * fit.parameters().loc["sigma[x]", "mean"] ** 2)
    expected = precision @ fit.residuals()["x"] / np.sqrt(np.diag(precision))
    assert list(fit.residuals(standardized=True)["x"]) == pytest.approx(expected, rel=0.05, abs=0.02)


def test_predictions_cover_values_that_were_held_out():
    study = small_study(200, seed=2, slope=2.0)
    traits, hidden = study.traits, study.species[::3]
    traits.loc[hidden, "y"] = np.nan
    predicted = pc.Model("x -> y", pc.Study(study.tree, traits)).fit(seed=1).predict()
    assert list(predicted.index) == study.species
    assert list(predicted.index[~predicted["measured"]]) == hidden
    z = ((study.traits["y"] - predicted["mean"]) / predicted["sd"])[hidden]
    assert 0.7 < z.std() < 1.3
    assert predicted.loc[hidden, "sd"].max() < study.traits["y"].std() / 2


def test_new_rows_are_predicted_on_and_off_the_tree(fit):
    species, table = STUDY.species[0], fit.parameters()["mean"]
    new = pd.DataFrame({"x": [STUDY.traits["x"].iloc[0], 10.0]}, [species, "unknown"])
    predicted = fit.predict("y", new)
    assert predicted.loc[species, "mean"] == pytest.approx(STUDY.traits.loc[species, "y"])
    line = table["intercept[y]"] + 10 * table["effect[x -> y]"]
    assert predicted.loc["unknown", "mean"] == pytest.approx(line, abs=0.15 * predicted.loc["unknown", "sd"])
    assert predicted.loc["unknown", "sd"] > table["sigma[y]"] * np.sqrt(STUDY.tree.height)
    with pytest.raises(pc.InputError, match="no column 'x'"):
        fit.predict("y", new.rename(columns={"x": "z"}))


def test_posterior_simulations_carry_their_draws_slope(fit):
    simulated = fit.simulate(300, seed=1)
    assert list(simulated["species"]) == STUDY.species
    frames = (simulated[["x", "y"]].isel(draw=draw).to_dataframe() for draw in range(300))
    slopes = [pc.pgls(pc.Study(STUDY.tree, frame), "y ~ x").coefficients.loc["x", "estimate"] for frame in frames]
    assert_mean([slopes - simulated["effect"].values[:, 0]], 0.0)


def test_an_unconverged_fit_says_so_everywhere_and_gives_no_verdict(tmp_path):
    with pytest.warns(pc.ConvergenceWarning):
        fit = pc.Model("x -> y", STUDY).fit(draws=20, chains=2, seed=1)
    assert not fit.converged
    for table in (fit.effects, fit.events, fit.parameters, fit.residuals, fit.predict, fit.ancestral_states):
        with pytest.warns(pc.ConvergenceWarning):
            assert (table()["warning"] == "not converged").all()
    with pytest.warns(pc.ConvergenceWarning):
        assert fit.effects().loc["x -> y", "verdict"] == "unconverged"
    with pytest.warns(pc.ConvergenceWarning):
        loaded = pc.load(fit.save(tmp_path / "fit.nc"))
    texts = [fit.summary(), repr(loaded), fit._repr_html_(), fit.report(tmp_path / "r.html").read_text()]
    for text in (*texts, fit.idata.posterior.attrs["warning"], fit.plot().get_suptitle()):
        assert "not converged" in text.lower()
        assert "is replicated" not in text
    pyplot.close("all")


def test_sampling_goes_on_until_the_checks_pass_or_the_cap_is_reached():
    """A cause known mostly through its outcome mixes slowly."""
    study = small_study(60, slope=3.0)
    model = pc.Model("x -> y", pc.Study(study.tree, study.traits.assign(se=2.0)), se={"x": "se"}, events=False)
    with pytest.warns(pc.ConvergenceWarning):
        assert not model.fit(seed=1, max_thinning=1).converged
    fit = model.fit(seed=1)
    assert fit.converged
    assert fit.idata.posterior.attrs["thinning"] > 4
    assert fit.idata.posterior.sizes["draw"] == 1000


def test_a_second_study_compiles_nothing(fit, tmp_path):
    from numba.core.event import install_recorder

    fit.report(tmp_path / "first.html")
    other = small_study(55, seed=9, slope=2.0)
    with install_recorder("numba:compile") as compiled:
        pc.Model("x -> y", other).fit(seed=2).report(tmp_path / "second.html")
    assert not compiled.buffer


def test_progress_bars_show_on_request(capsys):
    pc.Model("x -> y", STUDY).fit(seed=1, progress=True)
    assert "With events     100%" in capsys.readouterr().err


def test_new_rows_are_matched_as_a_table_is_and_never_by_row_number():
    tree = STUDY.tree.rename({tip: f"Genus_sp{i}" if i else "1" for i, tip in enumerate(STUDY.species)})
    fit = pc.Model("x -> y", pc.Study(tree, STUDY.traits.set_axis(tree.tips)), events=False).fit(seed=1)
    assert not fit.predict(pd.DataFrame({"x": [0.0, 0.0]}))["in_tree"].any()
    assert list(fit.predict(pd.DataFrame({"x": 0.0, "Species": ["Genus sp3", "other"]}))["in_tree"]) == [True, False]


def test_a_fit_and_its_model_can_be_sent_to_another_process(fit):
    assert fit.pymc
    copy = pickle.loads(pickle.dumps(fit))
    pd.testing.assert_frame_equal(copy.effects(), copy.model.fit(seed=1).effects())
