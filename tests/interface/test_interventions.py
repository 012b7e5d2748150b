import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

import phylocause as pc
from phylocause.models.causal.results.interventions import intervene, mediate

pytestmark = pytest.mark.filterwarnings("ignore::phylocause.InputWarning")

SLOPES = {"x -> a": 0.8, "a -> b": -0.6, "x -> b": 0.3, "b -> y": 0.9, "x -> y": 0.4, "c -> x": 0.5, "c -> y": 0.5}
QUICK = {"seed": 1, "cores": 1}


@pytest.fixture(scope="module")
def linear():
    study = pc.simulate.traits(pc.simulate.yule(50, seed=1), "; ".join(SLOPES), SLOPES, seed=1)
    traits = study.traits * [3.0, 0.1, 20.0, 1.0, 7.0] + 5
    traits.iloc[3, :2] = np.nan
    return pc.Model("; ".join(SLOPES), pc.Study(study.tree, traits)).fit(**QUICK)


@pytest.fixture(scope="module")
def mixed():
    """A discrete mediator, and a count."""
    rng, tree = np.random.default_rng(0), pc.simulate.yule(80, seed=2)
    x, hours = rng.normal(size=80), rng.uniform(1, 3, 80)
    m = x + rng.normal(size=80) > 0
    columns = {"x": x, "m": np.where(m, "yes", "no"), "y": 2 * m + rng.normal(0, 0.5, 80), "hours": hours}
    study = pc.Study(tree, pd.DataFrame(columns | {"n": rng.poisson(hours * np.exp(1 + x / 2))}, tree.tips))
    study = pc.Study(tree, study.traits.assign(m=lambda table: table["m"].iloc[1:]))
    return pc.Model("x -> m -> y; x -> n", study, offset={"n": "log(hours)"}, events=False).fit(**QUICK)


def test_path_products_equal_interventions_draw_by_draw(linear):
    draws, rng = linear._record.main.draws, np.random.default_rng(0)
    kept = linear.idata["posterior"]["effect"][:, draws.kept]
    b = {edge: kept.sel(edge=edge).values.ravel() for edge in SLOPES}
    indirect = (b["x -> a"] * b["a -> b"] + b["x -> b"]) * b["b -> y"]
    found = mediate(draws, "x", "y", None, rng)
    for kind, expected in (("direct", b["x -> y"]), ("indirect", indirect), ("total", indirect + b["x -> y"])):
        assert found[kind, "x -> y"].draws == pytest.approx(expected)
    found = intervene(draws, {"x": [1.0, 3.0]}, None, rng)
    assert found[3.0, "y"].draws - found[1.0, "y"].draws == pytest.approx(2 * (indirect + b["x -> y"]))
    found = intervene(draws, {"x": [1.0, 3.0], "b": 0.0}, "y", rng)
    assert found[3.0, 0.0, "y"].draws - found[1.0, 0.0, "y"].draws == pytest.approx(2 * b["x -> y"])


def test_setting_a_trait_changes_only_what_it_causes(linear):
    table = linear.do({"b": linear.study.traits["b"].mean()})
    assert list(table.index) == ["y"]
    assert table.loc["y", "mean"] == pytest.approx(
        linear.study.traits["y"].mean(), abs=0.2 * linear.study.traits["y"].std()
    )
    assert linear.do({"y": 0.0}, "c").loc["c", "mean"] == pytest.approx(
        linear.study.traits["c"].mean(), abs=0.2 * linear.study.traits["c"].std()
    )


def test_a_binary_outcome_and_its_child_are_on_their_own_scales(mixed):
    table, effects = mixed.do({"x": [-1, 1]}), mixed.effects()["mean"]
    low, high = table.loc["m[yes]", "mean"]
    assert (low, high) == pytest.approx((ndtr(-1), ndtr(1)), abs=0.12)
    assert np.diff(table.loc["y", "mean"]) == pytest.approx((high - low) * effects["m[yes] -> y"], rel=0.03)
    assert np.log(np.divide(*table.loc["n", "mean"][::-1])) == pytest.approx(2 * effects["x -> n"], rel=0.03)
    paths = mixed.mediation("x", "y", between=(-1, 1))["mean"]
    assert paths["direct"] == 0
    assert paths["indirect"] == pytest.approx(np.diff(table.loc["y", "mean"])[0], rel=0.03)
    assert mixed.mediation("m", "y").loc["total", "mean"] == pytest.approx(effects["m[yes] -> y"], abs=0.02)


def test_mixed_fits_predict_simulate_and_survive_saving(mixed, tmp_path):
    new = pd.DataFrame({"x": [0.0, 0.0], "hours": [1.0, 10.0]})
    assert np.divide(*mixed.predict("n", new)["mean"][::-1]) == pytest.approx(10, rel=0.1)
    assert mixed.predict("m", pd.DataFrame({"x": [-3, 3]}))["yes"].round().tolist() == [0, 1]
    assert mixed.predict("n")["mean"].mean() == pytest.approx(mixed.study.traits["n"].mean(), rel=0.05)
    assert mixed.ancestral_states("m")[["no", "yes"]].sum(axis=1).to_numpy() == pytest.approx(1)
    made = mixed.simulate(50)
    assert set(np.unique(made["m"])) == {"no", "yes"}
    assert (made["n"] % 1 == 0).all()
    loaded = pc.load(mixed.save(tmp_path / "fit.nc"))
    assert loaded.summary() == mixed.summary()
    pd.testing.assert_frame_equal(loaded.mediation("x", "y"), mixed.mediation("x", "y"))
    assert "probit" in loaded.report(tmp_path / "report.html").read_text()


def test_a_path_through_a_singular_arrow_says_so():
    fit = pc.Model("x -> y", pc.simulate.worst_case(seed=1, jump_variance=1000)).fit(**QUICK)
    assert fit.effects().loc["x -> y", "verdict"] == "singular"
    assert fit.mediation("x")["singular_arrows"].tolist() == ["x -> y", "", "x -> y"]


def test_an_outcome_that_arose_once_is_not_replicated():
    study = pc.simulate.darwin(60, seed=1)
    x = 3.0 * study.traits["y"] + np.random.default_rng(0).normal(0, 0.5, 60)
    fit = pc.Model("x -> y", pc.Study(study.tree, study.traits.assign(x=x))).fit(**QUICK)
    assert fit.effects().loc["x -> y", "verdict"] == "singular"
    assert "the outcome did not" in fit.summary()


def test_an_unidentified_effect_is_labelled_everywhere(tmp_path):
    slopes = {"u -> x": 0.8, "x -> m": 1.0, "m -> y": 1.0, "u -> y": 0.6}
    study = pc.simulate.traits(pc.simulate.yule(25, seed=1), "; ".join(slopes), slopes, seed=2)
    model = pc.Model("x -> m; x -> y; x <-> y", study, process="brownian", events=False)
    fit = model.fit(**QUICK)
    assert "x -> y (unidentified)" in repr(model)
    assert fit.effects().loc[["x -> m", "x -> y"], "verdict"].tolist() == ["untested", "unidentified"]
    assert np.isnan(fit.effects().loc["x -> y", "log_bf"])
    assert fit.do({"x": 1})["identified"].to_dict() == {"m": True, "y": False}
    assert not fit.mediation("x", "y")["identified"].any()
    assert "x -> y is unidentified" in fit.summary()
    assert "unidentified" in fit.report(tmp_path / "report.html").read_text()


def test_pagels_model_within_a_graph_gives_what_it_gives_alone(tmp_path):
    study = pc.simulate.correlated(pc.simulate.yule(40, seed=7), 8, seed=3)
    study = pc.Study(study.tree, study.traits.assign(z=np.random.default_rng(0).normal(study.traits["y"] * 2.0)))
    fit = pc.Model("x -> y -> z", study, timing={"x -> y": "history"}).fit(**QUICK)
    alone = pc.Model("x -> y", study, timing="history").fit(**QUICK).effects()
    effects = pc.load(fit.save(tmp_path / "fit.nc")).effects()
    pd.testing.assert_frame_equal(effects.loc[alone.index, alone.columns], alone)
    assert effects.loc["y[1] -> z", "low"] < 2 < effects.loc["y[1] -> z", "high"]
    with pytest.raises(pc.InputError, match="acts on rates"):
        fit.do({"x": 1})


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda fit: fit.do({"z": 1}), "not one of the traits"),
        (lambda fit: fit.do({"x": "big"}), "must be set to a number"),
        (lambda fit: fit.do({"m": "maybe"}), "no level 'maybe'"),
        (lambda fit: fit.do({"y": 1}), "no outcome"),
        (lambda fit: fit.do({}), "Say what to set"),
        (lambda fit: fit.mediation("n", "y"), "No chain"),
        (lambda fit: fit.mediation("x"), "which trait"),
        (lambda fit: fit.mediation("x", "y", between=1), "two values"),
    ],
)
def test_a_question_that_cannot_be_answered_is_refused(mixed, ask, message):
    with pytest.raises(pc.InputError, match=message):
        ask(mixed)


@pytest.mark.parametrize(
    ("graph", "options", "message"),
    [
        ("m -> x", {"family": {"x": "count"}}, "whole numbers from 0"),
        ("x -> n", {"family": {"n": "binomial"}}, "needs its trials"),
        ("x -> n", {"trials": {"n": 2}}, "at least its successes"),
        ("x -> n", {"family": {"n": "binary"}}, "cannot be binary"),
        ("x -> n", {"family": {"n": "poison"}}, "cannot have the family"),
        ("x -> m", {"family": {"m": "count"}}, "'m'"),
        ("x -> m", {"order": {"m": ["yes"]}}, "must name each"),
        ("x -> m", {"timing": "history"}, "no optimum"),
        ("x -> n", {"timing": "history", "family": {"n": "count"}}, "no optimum"),
        ("x -> y", {"timing": "history", "process": "brownian"}, "its process is 'ou'"),
        ("x -> u", {"latent": "u"}, "a cause of something"),
    ],
)
def test_a_family_or_a_timing_that_does_not_fit_is_refused(mixed, graph, options, message):
    with pytest.raises(pc.InputError, match=message):
        pc.Model(graph, mixed.study, **options)


def counted(rng, n=30):
    tree, x = pc.simulate.yule(n, seed=3), rng.normal(size=n)
    columns = {
        "x": x,
        "c": rng.poisson(np.exp(1.5 + x / 2)),
        "N": rng.integers(30, 60, n),
        "hours": rng.uniform(0.01, 0.03, n),
    }
    table = pd.DataFrame(columns, tree.tips).assign(k=lambda own: rng.binomial(own["N"], ndtr(x)))
    return tree, table.assign(w=0.3 * table["c"] + table["k"] / table["N"] + rng.normal(0, 0.2, n))


def test_a_count_means_the_same_whatever_its_number_of_rows():
    tree, table = counted(rng := np.random.default_rng(0))
    repeated = table.iloc[np.repeat(np.arange(30), rng.integers(1, 5, 30))]
    [one, same, varied] = (
        pc.Model("x -> c", pc.Study(tree, own), family={"c": "count"})._spec.outcomes[0]
        for own in (table, repeated, pd.concat([table.assign(c=table["c"] * 2), table.assign(c=0)]))
    )
    assert (same.count == one.count).all()
    assert varied.variable.in_units(varied.variable.value) == pytest.approx(one.count)
    assert (varied.count == 2 * one.count).all()


def test_small_exposures_and_trials_keep_their_scales():
    tree, table = counted(np.random.default_rng(1))
    study = pc.Study(tree, table.assign(c=table["c"].iloc[2:], hours=table["hours"].iloc[2:]))
    model = pc.Model("x -> c -> w; x -> k -> w", study, offset={"c": "log(hours)"}, trials={"k": "N"}, events=False)
    fit = model.fit(**QUICK)
    assert "log(hours)" in repr(model)
    assert fit.ancestral_states("c")["mean"].max() < 2 * table["c"].max()
    assert fit.do({"x": 0}, "c").loc["c", "mean"] == pytest.approx(np.exp(1.5), rel=0.4)
    assert fit.predict("w", table.iloc[5:])["mean"].to_numpy() == pytest.approx(table["w"].iloc[5:], abs=0.05)
    with pytest.raises(pc.InputError, match="share of successes"):
        fit.do({"k": 10})


def test_setting_a_trait_follows_no_mere_association_and_no_other_scale():
    study = pc.example("primates")
    study = pc.Study(
        study.tree, study.traits.assign(skull=np.exp(study.traits["log_skull_length"]), z=np.arange(90) % 7)
    )
    fit = pc.Model("z ~ log(skull) + log_orbit_area", study, events=False).fit(**QUICK)
    for cause, other in (("log(skull)", "log_orbit_area"), ("log_orbit_area", "log(skull)")):
        assert np.ptp(fit.do({cause: [3, 6]}, other)["mean"]) == 0
    with pytest.raises(pc.InputError, match="on its scale"):
        fit.do({"skull": 60})


def test_a_sample_of_trees_keeps_every_level_and_is_compared_on_every_tree():
    _, table = counted(np.random.default_rng(2))
    table["o"] = pd.qcut(table["x"] + table["w"], 3, labels=["low", "mid", "high"]).astype(str)
    study = pc.Study([pc.simulate.yule(30, seed=seed) for seed in (3, 4)], table)
    fit = pc.Model("x -> o", study, order={"o": np.array(["low", "mid", "high"])}, events=False).fit(**QUICK)
    assert list(fit.predict("o")) == ["low", "mid", "high"]
    assert len(fit.do({"x": 0})) == 3
    assert fit.residuals().shape == (30, 2)
    assert fit.simulate(4).sizes["draw"] == 4
    graphs, options = {"arrow": "x -> w", "none": "x; w"}, {"events": False, "process": {"w": "iid"}, **QUICK}
    for method, column in (("evidence", "log_evidence"), ("loo", "elpd")):
        pooled, *each = (
            pc.compare(graphs, own, method=method, **options)
            for own in (study, study.on_trees([0]), study.on_trees([1]))
        )
        values = [own.pointwise()[column] if method == "loo" else own[column] for own in (pooled, *each)]
        assert (values[0] - np.log((np.exp(values[1]) + np.exp(values[2])) / 2)).abs().max() < 1e-9
        assert "2 trees" in pooled.summary()


def test_a_latent_trait_may_be_in_only_some_of_the_graphs_compared(tmp_path):
    study = pc.Study(*counted(np.random.default_rng(3), 12))
    graphs = {"hidden": "u -> x; u -> w", "arrow": "x -> w"}
    table = pc.compare(graphs, study, latent="u", process={"u": "iid"}, events=False, max_refits=0, draws=300, **QUICK)
    assert table.effects()["identified"].to_dict() == {"u -> x": False, "u -> w": False, "x -> w": True}
    assert table.report(tmp_path / "report.html").exists()
