import json
import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.special import expit, logit

import phylocause as pc
from phylocause.cli.main import main
from support import INPUTS, ROOT, assert_mean, small_study

ONE = small_study(16)
# The traits evolved on the first tree, and fit the second far worse.
STUDY = pc.Study([ONE.tree, pc.simulate.yule(16, height=7.0, seed=5)], ONE.traits)
PLAIN = {"process": "brownian", "events": False}
SAVED = ROOT / "tests" / "saved"


@pytest.fixture(scope="module")
def fit():
    return pc.Model("x -> y", STUDY, **PLAIN).fit(seed=1)


def test_the_posterior_is_the_equal_mixture_of_each_trees_own(fit):
    alone = [pc.Model("x -> y", pc.Study(tree, ONE.traits), **PLAIN).fit(seed=2) for tree in STUDY.trees]
    theirs = np.array([own.idata.posterior["effect"].values.ravel() for own in alone])
    ours = fit.idata.posterior["effect"].isel(edge=0)
    for number, own in enumerate(theirs):
        assert_mean(ours[ours["tree"] == number], own.mean(), own.std() / np.sqrt(len(own) / 2))
    row, split = fit.effects().iloc[0], fit.tree_uncertainty().iloc[0]
    assert list(fit.effects()) == list(alone[0].effects())
    assert row[["mean", "sd"]].tolist() == pytest.approx([ours.values.mean(), ours.values.std()])
    assert row[["low", "high"]].tolist() == pytest.approx(np.quantile(ours, [0.025, 0.975]))
    assert split["sd_between"] == pytest.approx(float(ours.groupby("tree").mean(...).std()))
    assert np.hypot(split["sd_within"], split["sd_between"]) == pytest.approx(row["sd"])
    assert fit.parameters().loc["effect[x -> y]", "low"] == pytest.approx(row["low"])


def test_events_are_summed_by_the_species_that_they_part():
    fit = pc.Model("x", STUDY).fit(seed=1)

    def split(clade):
        return frozenset([frozenset(clade), frozenset(STUDY.species) - set(clade)])

    each = [
        dict(zip(own.events()["clade"].map(split), own.events()["probability"], strict=True))
        for own in fit.fits.values()
    ]
    events = fit.events()
    assert len(events) == len(each[0] | each[1])
    for row in events.itertuples():
        assert row.probability == pytest.approx(np.mean([own.get(split(row.clade), 0) for own in each]))
        assert row.support == np.mean([split(row.clade) in own for own in each])


def test_predictions_and_ancestors_are_matched_by_name(fit):
    assert fit.predict("y")["mean"].to_dict() == pytest.approx(ONE.traits["y"].to_dict())
    root = fit.ancestral_states("y").iloc[0]
    assert (len(root["clade"]), root["support"]) == (16, 1)
    assert root["mean"] == pytest.approx(
        np.mean([own.ancestral_states("y")["mean"].iloc[0] for own in fit.fits.values()])
    )


def test_a_seed_gives_the_same_draws_on_any_cores_and_after_saving(fit, tmp_path):
    loaded = pc.load(fit.save(tmp_path / "fit.nc"))
    assert loaded.summary() == fit.summary()
    again = pickle.loads(pickle.dumps(loaded.model)).fit(seed=1, cores=1)
    xr.testing.assert_equal(again.idata, fit.idata)
    assert len({own.seed for own in fit.fits.values()}) == 2
    assert list(fit.dag.edges) == [("x", "y")]
    assert "effect" in fit.pymc.named_vars


def test_a_saved_pool_still_opens():
    expected = pd.read_csv(SAVED / "pooled_1_effects.csv", index_col=0)
    table = pc.load(SAVED / "pooled_1.nc").effects()
    pd.testing.assert_frame_equal(table[expected.columns], expected, check_dtype=False, check_index_type=False)


def test_the_worst_case_stays_singular_and_too_few_draws_give_no_verdict():
    worst = pc.simulate.worst_case(jump_variance=1000, seed=1)
    model = pc.Model("x -> y", pc.Study([worst.tree] * 2, worst.traits))
    fit = model.fit(seed=1)
    assert fit.effects()["verdict"].tolist() == fit.effects(events=False)["verdict"].tolist() == ["singular"]
    assert fit.events()["probability"].iloc[0] > 0.9
    with pytest.warns(pc.ConvergenceWarning, match="on tree 1"):
        assert model.fit(draws=20, seed=1).effects()["verdict"].tolist() == ["unconverged"]


def test_maps_with_different_roots_give_one_difference():
    tree = pc.simulate.two_clades(10, seed=1)
    left, right = tree.tips[:10], tree.tips[10:]
    frame = pd.DataFrame({"y": np.repeat([0.0, 3.0], 10) + np.random.default_rng(0).normal(0, 0.2, 20)}, tree.tips)
    maps = [
        pc.paint_clades(tree, {"high": right}, background="low"),
        pc.paint_clades(tree, {"low": left}, background="high"),
    ]
    study = pc.Study([tree, tree], frame)
    fit = pc.hansen(study, "y", maps, seed=1)
    own = [one.effects()["mean"].iloc[0] for one in fit.fits.values()]
    assert own[0] > 0 > own[1]
    [row] = fit.effects().itertuples()
    assert row.mean == pytest.approx(np.abs(own).mean())
    assert 0 < row.low < row.mean < row.high
    assert len(pc.hansen_ml(study, "y", maps).coefficients) == 2
    for analyse in (pc.hansen, pc.hansen_ml):
        with pytest.raises(pc.InputError, match="belongs to one tree"):
            analyse(study, "y", maps[0])


def test_a_mixture_pools_its_weights():
    one = pc.example("sunfish")
    fit = pc.mixture_ou(pc.Study([one.tree] * 2, one.traits), "gape_width", ["feeding_mode"], seed=1)
    weight = fit.idata.posterior["weight"]
    assert weight["component"].values.tolist() == ["events", "feeding_mode"]
    np.testing.assert_allclose(weight.sum("component"), 1)
    total = fit.events()["probability"].sum()
    assert_mean(fit.idata.posterior["n_events"], total)


def test_the_test_of_correlation_pools_its_odds():
    one = pc.example("bonyfish")
    test = pc.correlation_test(pc.Study([one.tree] * 2, one.traits), "spawning_mode", "paternal_care", seed=1)
    assert test.log_bf == pytest.approx(2.71, abs=0.05 + 4 * test.log_bf_se)
    assert test.log_bf == pytest.approx(logit(np.mean([expit(own.log_bf) for own in test.fits.values()])))
    assert test.log_bf == pytest.approx(-logit(test.table["weight"].iloc[:2].sum()))
    assert test.pagel_p == pytest.approx(pc.pagel_test(one, "spawning_mode", "paternal_care").p_value, rel=1e-3)
    assert f"is {test.verdict} over 2 trees" in test.summary()


def test_bad_samples_are_refused():
    with pytest.raises(pc.InputError, match="Trees 1 and 2 differ in the tips"):
        pc.Study([ONE.tree, pc.simulate.yule(17, seed=1)], ONE.traits)
    flat = pc.Tree(ONE.tree.parent, ONE.tree.length * 0, ONE.tree.labels)
    with pytest.raises(pc.InputError, match="On tree 2 of 2"):
        pc.Model("x -> y", pc.Study([ONE.tree, flat], ONE.traits))
    with pytest.raises(pc.InputError, match=r"2 trees.*on_trees"):
        pc.contrasts(STUDY, "x")
    with pytest.raises(pc.InputError, match="from 0 to 1"):
        STUDY.on_trees([2])


def test_the_command_fits_and_checks_a_sample(tmp_path, capsys):
    files = [str(INPUTS / "trees" / "beast_posterior.trees"), str(INPUTS / "tables" / "r_write_csv.csv")]
    assert main(["check", *files]) == 0
    capsys.readouterr()
    assert main(["fit", *files, "log(mass) -> log(limb)", "--out", str(tmp_path), "--seed=1", "--json", "--check"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert [row["tree"] for row in result["effects_by_tree"]] == [0, 1, 2]
    assert result["effects"][0]["mean"] == pytest.approx(0.43, abs=0.05)
    assert list(result["checks"]) == ["adequacy", "independencies", "priors", "influence"]
    assert "over 3 trees" in (tmp_path / "report.html").read_text()
    assert "the first of 3 trees" in (tmp_path / "checks.html").read_text()
