"""What users conclude from a fit."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest

import phylocause as pc
from phylocause.graphs.layout import lay_out
from phylocause.models.contrasts import contrast_scale
from support import assert_mean, small_study

COLUMNS = ["mean", "sd", "low", "high", "standardized", "log_bf", "replicates", "verdict"]


def jumping_study(slope=0.0, seed=1, clade=slice(20, 40)):
    tree = pc.simulate.two_clades(20, shape="yule", seed=seed)
    jumps = [(tree.tips[clade], {"x": 25.0, "y": -20.0})]
    return pc.simulate.traits(tree, "x -> y", {"x -> y": slope}, jumps=jumps, seed=seed)


@pytest.mark.parametrize(
    ("name", "graph", "with_events", "without", "n_events", "log_bf"),
    [
        ("mammals", "log(mass) -> log(home_range)", (1.144, 0.192), (1.158, 0.186), 0.55, 12.3),
        ("primates", "log_skull_length -> log_orbit_area", (1.284, 0.078), (1.370, 0.079), 2.7, 58),
    ],
)
def test_real_studies_match_an_independent_implementation(name, graph, with_events, without, n_events, log_bf):
    fit = pc.Model(graph, pc.example(name)).fit(seed=1)
    for events, expected in ((True, with_events), (False, without)):
        assert list(fit.effects(events).columns) == COLUMNS
        assert list(fit.effects(events).loc[graph, ["mean", "sd"]]) == pytest.approx(expected, abs=expected[1] / 5)
    assert_mean(fit.idata.posterior["n_events"], n_events, 0.03)
    assert fit.effects().loc[graph, "log_bf"] == pytest.approx(log_bf, abs=0.8)
    assert fit.effects().loc[graph, "verdict"] == "replicated"
    if name == "primates":
        top = fit.events().iloc[0]
        assert {tip.split("_")[0] for tip in top["clade"]} == {"Callimico", "Callithrix", "Leontopithecus", "Saguinus"}
        assert top["probability"] == pytest.approx(0.97, abs=0.03)


@pytest.mark.parametrize("process", ["lambda", "brownian", "ou", "early_burst"])
def test_one_shared_jump_is_singular_and_is_placed(process):
    study = jumping_study()
    fit = pc.Model("x -> y", study, process=process).fit(seed=1)
    assert fit.effects().loc["x -> y", "verdict"] == "singular"
    assert fit.effects(events=False).loc["x -> y", "high"] < 0
    events = fit.events()
    assert len(events) == 2 * 40 - 3
    assert events["probability"].is_monotonic_decreasing
    assert events["clade"][0] == study.species[:20]
    assert events["probability"][0] > 0.8  # an early burst can itself put much of the change at the root
    if process != "ou":  # where it is the optimum that jumps
        assert events["jump[x]"][0] == pytest.approx(-25, abs=4)
    assert "split at the root" in fit.summary()
    assert ("half-life" in fit.summary()) == (process in ("ou", "early_burst"))


def test_a_true_slope_is_replicated_despite_a_jump():
    effect = pc.Model("x -> y", jumping_study(slope=1.5)).fit(seed=1).effects().loc["x -> y"]
    assert effect["verdict"] == "replicated"
    assert abs(effect["mean"] - 1.5) < 3 * effect["sd"] < 0.8


def test_one_odd_species_is_named_for_checking():
    study = jumping_study(clade=slice(7, 8))
    fit = pc.Model("x -> y", study).fit(seed=1)
    assert fit.effects().loc["x -> y", "verdict"] == "singular"
    assert f"check the data for {study.species[7]}" in fit.summary()


def test_without_events_nothing_is_called_replicated():
    fit = pc.Model("x -> y", small_study(), events=False).fit(seed=1)
    assert fit.effects().loc["x -> y", "verdict"] == "untested"
    assert "n_events" not in fit.idata.posterior


def test_unrelated_traits_are_unsupported_although_an_event_is_certain():
    study = jumping_study()
    noise = pc.simulate.traits(study.tree, "y", seed=2).traits["y"]
    fit = pc.Model("y -> x", pc.Study(study.tree, study.traits.assign(y=noise))).fit(seed=1)
    assert fit.events()["probability"][0] > 0.99
    assert fit.effects().loc["y -> x", "verdict"] == "unsupported"


def test_a_slope_that_only_a_fast_clade_supplies_is_not_replicated():
    """Both clades have contrasts of fixed size, so a one-rate t is 2.6 and a two-rate t is 1.9."""
    tree, signs = pc.simulate.two_clades(100), np.resize([1.0, -1.0], 100)
    agreeing = signs * np.where(np.arange(100) < 60, 1, -1)
    frame = pd.DataFrame({"x": [*signs, *(5 * signs)], "y": [*np.repeat([1.0, -1.0], 50), *(5 * agreeing)]}, tree.tips)
    frame.iloc[100:, 1] -= 0.1 * signs
    frame += np.random.default_rng(0).normal(0, 1e-3, frame.shape)
    fit = pc.Model("x -> y", pc.Study(tree, frame)).fit(seed=1)
    effect = fit.effects().loc["x -> y"]
    assert effect["low"] > 0
    assert effect["verdict"] == "unsupported"
    assert "one rate" in fit.summary()


def test_replicates_have_their_closed_form_on_a_star():
    tree = pc.simulate.star(12)
    study = pc.simulate.traits(tree, "x + z -> y", seed=1)
    x, z = study.traits["x"], study.traits["z"]
    adjusted = x - np.polyval(np.polyfit(z, x, 1), z)
    fit = pc.Model("x + z -> y", study, events=False).fit(seed=1)
    assert fit.effects().loc["x -> y", "replicates"] == pytest.approx((adjusted**2).sum() ** 2 / (adjusted**4).sum())


def factor_fit(levels, effects, **options):
    tree = pc.simulate.two_clades(20, shape="yule", seed=4)
    given = pd.DataFrame({"diet": levels}, tree.tips)
    study = pc.simulate.traits(tree, "diet -> y", effects, given=given, seed=4)
    return pc.Model("diet -> y", study, **options).fit(seed=1)


def test_each_level_of_a_factor_has_its_own_verdict():
    levels = [*np.resize(["fruit", "leaf"], 20), *["meat"] * 20]
    fit = factor_fit(levels, {"diet[leaf] -> y": 3.0, "diet[meat] -> y": 12.0})
    effects, contrasts = fit.effects(), fit.contrasts()
    assert effects["verdict"].to_dict() == {"diet[leaf] -> y": "replicated", "diet[meat] -> y": "singular"}
    assert effects.loc["diet[meat] -> y", "replicates"] == 1
    assert contrasts.loc["diet[meat] - diet[leaf] -> y", "mean"] == pytest.approx(effects["mean"].diff().iloc[1])
    assert contrasts.loc["diet[meat] - diet[leaf] -> y", "verdict"] == "singular"
    # Against a reference that arose once, no level can be replicated.
    other = factor_fit(levels, {"diet[leaf] -> y": 3.0, "diet[meat] -> y": 12.0}, reference={"diet": "meat"})
    assert other.effects()["verdict"].to_dict() == {"diet[fruit] -> y": "singular", "diet[leaf] -> y": "singular"}


def test_products_squares_and_chains_recover_their_slopes():
    truth = {"a -> m": 2.0, "m -> y": -0.5, "b -> y": 1.0, "m:b -> y": 0.7, "b^2 -> y": -0.4}
    graph = "a -> m; y ~ m * b + b^2"
    study = pc.simulate.traits(pc.simulate.yule(300, height=5.0, seed=2), graph, truth, seed=2)
    effects = pc.Model(graph, study).fit(seed=1)._record.estimates(True)
    assert set(effects.index) == set(truth)
    assert ((effects["mean"] - pd.Series(truth)).abs() < 3.5 * effects["sd"]).all()
    assert (effects["sd"] < 0.1).all()


def rotated(tree, rng):
    """The same tree, with its nodes listed in another order."""
    order = np.append(0, rng.permutation(np.arange(1, tree.n_nodes)))
    parent = np.where(order > 0, np.argsort(order)[tree.parent[order]], -1)
    return pc.Tree(parent, tree.length[order], [tree.labels[node] for node in order])


@pytest.mark.parametrize("process", ["lambda", "ou"])
def test_order_and_units_change_nothing(process):
    study, rng = jumping_study(slope=0.3), np.random.default_rng(0)
    traits, tree = study.traits, rotated(study.tree, rng)
    assert tree.tips != study.species

    def effect(tree, traits, **options):
        return pc.Model("x -> y", pc.Study(tree, traits), process=process).fit(seed=1, **options).effects().iloc[0]

    plain = effect(study.tree, traits)
    pd.testing.assert_series_equal(
        effect(tree, traits.sample(frac=1, random_state=1), cores=1), plain, check_exact=True
    )
    rescaled = effect(pc.Tree(tree.parent, tree.length * 3e6, tree.labels), traits * [1e-5, 1e4] + [0, 3e7])
    assert rescaled["verdict"] == plain["verdict"]
    assert list(rescaled[["mean", "sd"]] / 1e9) == pytest.approx(list(plain[["mean", "sd"]]), abs=0.15 * plain["sd"])
    assert rescaled["log_bf"] == pytest.approx(plain["log_bf"], abs=0.2)


def test_the_priors_scale_is_the_median_contrast_whatever_the_names_in_a_polytomy():
    study = small_study()
    layout = lay_out(study.tree)
    expected = pc.contrasts(study, "x")["x"].abs().median() * np.sqrt(layout.height)
    assert contrast_scale(layout, study.traits["x"].to_numpy()[layout.order]) == pytest.approx(expected)
    star, values = lay_out(pc.simulate.star(9)), np.random.default_rng(0).normal(size=9)
    assert contrast_scale(star, values) == pytest.approx(contrast_scale(star, np.roll(values, 4)))


@pytest.mark.parametrize("prior", [pm.HalfNormal.dist(1), pm.Normal.dist(0.75, 0.05)])
def test_a_prior_cannot_make_noise_replicated(prior):
    for slope, verdict in ((0.0, "unsupported"), (0.8, "replicated")):
        fit = pc.Model("x -> y", small_study(60, slope=slope), priors={"effect": prior}).fit(seed=1)
        assert fit.effects().loc["x -> y", "low"] > 0
        assert fit.effects().loc["x -> y", "verdict"] == verdict
        assert ("only its prior" in fit.summary()) == (not slope)


def test_filled_in_causes_are_not_replicates():
    study = small_study(16, slope=1.0)
    traits = study.traits.assign(x=study.traits["x"].where(np.arange(16) % 5 == 0))
    record = pc.Model("x -> y", pc.Study(study.tree, traits), process="iid", events=False).fit(seed=1)._record
    assert record.main.replicates["x -> y"].count <= 4


def test_a_factor_that_differs_from_another_in_one_species_is_not_replicated():
    tree, a = pc.simulate.yule(50, seed=1), np.random.default_rng(1).integers(2, size=50)
    b = np.where(np.arange(50) == a.argmin(), 1, a)
    y = 0.2 * pc.simulate.traits(tree, "y", seed=1).traits["y"] + 2 * b
    fit = pc.Model("a + b -> y", pc.Study(tree, pd.DataFrame({"a": a, "b": b, "y": y}))).fit(seed=1)
    assert fit.effects().loc["b[1] -> y", "verdict"] == fit.contrasts()["verdict"].iloc[1] == "singular"
    assert tree.tips[a.argmin()] in fit.summary()


def test_a_count_with_many_ties_is_taken_as_rounded():
    study = small_study(100, slope=0.0)
    count = np.round(np.maximum(study.traits["x"] - study.traits["x"].median(), 0) * 2)
    frame = pd.DataFrame({"count": count, "w": count + 0.1 * study.traits["y"]})
    with pytest.warns(pc.InputWarning, match="rounded to steps of 1"):
        fit = pc.Model("w -> count", pc.Study(study.tree, frame)).fit(seed=1)
    assert fit.converged
    assert fit.effects().loc["w -> count", "log_bf"] > 30


def test_a_slope_within_species_is_not_taken_for_one_between_them():
    ours, of_means = [], []
    for seed in range(8):
        rng, tree = np.random.default_rng(seed), pc.simulate.yule(80, seed=seed)
        true = pc.simulate.traits(tree, "x; y", seed=rng).traits
        rows = true.loc[true.index.repeat(3)] + rng.normal(0, 0.8, (240, 1)) + rng.normal(0, 0.15, (240, 2))
        with pytest.warns(pc.InputWarning, match="individuals"):
            study = pc.Study(tree, rows)
        fit = pc.Model("x -> y", study, process="brownian", events=False).fit(chains=2, seed=1)
        effect = fit.parameters().loc["effect[x -> y]"]
        ours.append(effect["mean"] / effect["sd"])
        of_means.append(pc.pgls(pc.Study(tree, study.traits), "y ~ x").coefficients.loc["x", "t"])
    assert abs(np.mean(ours)) < 4.5 / np.sqrt(8) < 4 < np.mean(of_means)
