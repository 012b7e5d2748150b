import json

import networkx as nx
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from matplotlib import pyplot
from scipy import stats

import phylocause as pc
from markov_twin import study_of, two_state_likelihoods
from phylocause.cli.inputs import by_trait
from phylocause.cli.main import main
from phylocause.markov.sentences import change_text
from phylocause.models.markov.sampler.evidence import _Sampler
from support import ROOT, assert_mean

FISH = pc.example("bonyfish")
TABLES = ("events", "rates", "changes")


@pytest.fixture(scope="module")
def fish():
    return pc.correlation_test(FISH, "spawning_mode", "paternal_care", seed=1)


def test_the_fishes_have_the_known_bayes_factor_and_p_value(fish):
    assert abs(fish.log_bf - 2.71) < 4.5 * fish.log_bf_se < 0.2
    assert (fish.verdict, fish.pagel_p) == ("replicated", pytest.approx(0.0099063, rel=1e-3))
    assert fish.table["weight"].sum() == pytest.approx(1) and len(fish.table) == 9
    assert fish.sensitivity()["log_bf"].between(1.9, 3.6).all()


def test_each_model_is_a_graph_that_gives_the_same_model(fish):
    assert list(fish.models) == list(fish.table.index[:8])
    for model in fish.models.values():
        assert nx.is_directed_acyclic_graph(model.dag) and str(pc.Model(model.dag, FISH)) == str(model)
    assert {variable.name for variable in fish.pymc.free_RVs} == {"rate", "clade_rate"}
    typed = pc.Model("past(spawning_mode) -> paternal_care; past(paternal_care) -> spawning_mode", FISH)
    assert len(typed.pymc.coords["transition"]) == 8


def test_importance_sampling_and_the_chains_agree(fish):
    mutual = fish.table.loc[["mutual", "mutual + event"], "weight"]
    assert_mean(fish.idata.posterior["n_events"], mutual.iloc[1] / mutual.sum(), 0.01)
    chains = fish._mutual.rates()
    assert (np.abs(np.log(fish.rates()["median"] / chains["median"])) < 0.5).all()
    assert fish.rates()["informed"].sum() in (4, 5, 6)


def test_the_order_of_the_traits_and_the_unit_of_time_change_nothing(fish):
    tree = FISH.tree
    slow = pc.Study(pc.Tree(tree.parent, tree.length * 1e4, tree.labels), FISH.traits.iloc[::-1])
    other = pc.correlation_test(slow, "paternal_care", "spawning_mode", seed=2)
    assert abs(other.log_bf - fish.log_bf) < 4.5 * np.hypot(other.log_bf_se, fish.log_bf_se)
    assert other.pagel_p == pytest.approx(fish.pagel_p, rel=1e-4)
    assert pc.correlation_test(FISH, "spawning_mode", "paternal_care", seed=1, cores=1).log_bf == fish.log_bf


@pytest.mark.parametrize("make", [pc.simulate.darwin, pc.simulate.burst])
def test_one_origin_fools_pagels_test_and_not_ours(make):
    study = make(100, seed=3)
    test, clade = pc.correlation_test(study, "x", "y", seed=1), study.traits.index[study.traits["x"] == 1]
    assert test.pagel_p < 0.05 and test.log_bf < np.log(10) and test.verdict == "singular"
    assert set(test.events("independent")["clade"].iloc[0]) in (set(clade), set(study.species) - set(clade))
    assert "because they mark that clade" in test.summary()
    assert pc.Model("x -> y", study, timing="history").fit(seed=1).effects().loc["x[1] -> y", "verdict"] == "singular"


def test_a_history_arrow_recovers_a_true_dependence():
    fit = pc.Model("x -> y", pc.simulate.correlated(200, 4.0, changes=40, seed=1), timing="history").fit(seed=1)
    effect = fit.effects().loc["x[1] -> y"]
    assert effect["verdict"] == "replicated" and abs(effect["mean"] - 4 * np.log(4)) < 3 * effect["sd"] < 5
    changes = fit.changes().loc[("x", "any", "any")]
    assert abs(changes["mean"] - 40) < 3 * np.hypot(changes["sd"], np.sqrt(40))


def test_an_effect_says_which_state_its_odds_are_of():
    study = pc.simulate.correlated(100, 5.0, seed=3)
    named = study_of(study.tree, x=study.traits["x"], y=study.traits["y"].map({0: "without", 1: "care"}))
    fit = pc.Model("x -> y", named, timing="history", events=False).fit(seed=1)
    effect = fit.effects().loc["x[1] -> y"]
    assert (effect["state"], effect["against"]) == ("without", "care") and effect["high"] < 0
    assert "in the log odds of 'without' against 'care'" in fit.summary()


def test_sorting_hidden_classes_informs_no_rate():
    study = study_of(pc.Tree.from_newick("((a:1,b:1):1,(c:1,d:1):1);"), x="ppqq")
    fit = pc.mk(study, "x", rates="equal", rate_classes=3, root=pd.Series({"p": 0.9, "q": 0.1}), seed=1)
    assert not fit.rates()["informed"].any() and (fit.parameters()["information_gain"] < 0.2).all()
    assert fit.model.dag.nodes["x"]["root"] == {"p": 0.9, "q": 0.1}


def test_a_vague_prior_spends_nothing_on_absurd_rates():
    study, prior = pc.simulate.correlated(30, 5.0, changes=8, seed=3), pm.Gamma.dist(0.1, 0.1)
    fit = pc.mk(study, "x", rates="equal", priors={"rate": prior}, seed=1)
    u = np.linspace(-40, 8, 2000)
    likelihoods = two_state_likelihoods(study.tree, study.states("x")[1], np.exp(u), np.exp(u))
    expected = np.log(np.trapezoid(likelihoods * stats.gamma.pdf(np.exp(u), 0.1, scale=10) * np.exp(u), u))
    assert abs(fit.log_evidence - expected) < 4.5 * fit.log_evidence_se < 0.3
    sampler = _Sampler(fit._record.spec, np.random.default_rng(1))
    sampler.run(2000)
    assert sampler.u.max() < 8


def test_the_report_tabulates_the_places_that_its_paragraph_speaks_of(fish):
    from phylocause.markov.page import test_page

    table = dict(test_page(fish._record, fish.versions).sections)["The tree"][-1]
    assert table.frame["Probability"].tolist() == [f"{p:.2f}" for p in fish.events("independent")["probability"][:3]]


def test_one_change_is_once(fish):
    assert "spawning_mode changed about once (" in change_text(fish.changes().assign(mean=1.2))


def test_a_flag_splits_after_the_name_of_its_trait():
    names = ["body size", "a=b"]
    assert by_trait(["body size=>=5", "a=b = x=1"], names) == {"body size": ">=5", "a=b": "x=1"}
    assert by_trait([">=5"], names) == dict.fromkeys(names, ">=5")


def test_three_states_work_and_gaps_are_filled():
    study = pc.simulate.correlated(120, 8.0, changes=25, seed=1)
    x, y = study.traits["x"].to_numpy(), study.traits["y"].to_numpy()
    three = np.where(y == 0, "none", np.where(np.arange(120) < 60, "few", "many")).astype(object)
    three[np.flatnonzero(y == 0)[5]] = None
    test = pc.correlation_test(study_of(study.tree, x=x, y=three), "x", "y", draws=250, seed=1)
    assert test.verdict == "replicated" and test.pagel_table.loc["mutual", "df"] == 10
    assert test.predict("y").iloc[np.flatnonzero(y == 0)[5]].idxmax() == "none"
    assert np.allclose(test.ancestral_states("y")[["few", "many", "none"]].sum(axis=1), 1)


def test_a_cause_with_one_origin_cannot_claim_the_jump_on_its_stem():
    study = pc.simulate.origins(60, 1, jump_sd=10, seed=1)
    fit = pc.Model("x -> y", study).fit(seed=1)
    assert fit.effects().loc["x[1] -> y", "verdict"] == "singular"
    assert set(fit.events()["clade"].iloc[0]) in ({*group.index} for _, group in study.traits.groupby("x"))
    assert fit.ancestral_states("x")[["0", "1"]].sum(axis=1).to_numpy() == pytest.approx(1)


def test_jumps_in_their_own_directions_at_each_origin_are_no_effect():
    studies = [pc.simulate.origins(jump_sd=4, seed=seed) for seed in range(12)]
    fooled = [s for s in studies if pc.pgls(s, "x -> y", process="brownian").coefficients["p_value"].iloc[1] < 0.05]
    fits = [pc.Model("x -> y", study).fit(chains=2, seed=1) for study in fooled]
    # Of those that fool PGLS, about one in seven still passes; without the spread, half do.
    assert len(fooled) >= 5 and sum(fit._record.judgements["x[1] -> y"].verdict == "replicated" for fit in fits) <= 2
    assert "differs from one origin to the next" in fits[0].summary()


def test_a_cause_may_differ_between_species_at_distance_zero():
    tree = pc.Tree.from_newick("(((a:0,b:0):1,c:1):1,((d:1,e:1):0.5,f:1.5):0.5);")
    study = study_of(tree, x="pqpqqp", z="ppqqpp", y=[1.0, 2.5, 0.3, 2.0, 3.1, 0.2])
    assert pc.Model("x -> y", study).fit(seed=1).converged
    with pytest.raises(pc.InputError, match="'a', 'b' are at distance zero"):
        pc.correlation_test(study, "x", "z")


def test_results_save_report_and_plot(fish, tmp_path):
    renamed = pc.Study(FISH.tree, FISH.traits.replace({"male": "<b>$male$"}))
    priors = {"rate": pm.Exponential.dist(100)}
    for result in (fish, pc.mk(renamed, "paternal_care", rate_classes=2, root={"none": 1}, priors=priors, seed=1)):
        loaded = pc.load(result.save(tmp_path / "fit.nc"))
        for name in TABLES:
            pd.testing.assert_frame_equal(getattr(loaded, name)(), getattr(result, name)())
        xr.testing.assert_identical(loaded.idata, result.idata)
        assert loaded.maps(2, "paternal_care") == result.maps(2, "paternal_care")
        assert (loaded.summary(), str(loaded.model)) == (result.summary(), str(result.model))
        page = loaded.report(tmp_path / "report.html").read_text()
        assert "<b>$" not in page and page.count("<img") >= 2 and "changed about" in loaded._repr_html_()
    assert "&lt;b&gt;$male$" in page
    assert len(pc.mk_ml(FISH, "paternal_care").plot("rates").axes[0].texts) >= 3
    pyplot.close("all")


@pytest.mark.parametrize("kind", ["markov", "correlation"])
def test_format_1_still_opens(kind):
    result, expected = pc.load(ROOT / "tests" / "saved" / f"{kind}_1.nc"), ROOT / "tests" / "saved" / f"{kind}_1.txt"
    numbers = result.events()["probability"].head(3).tolist() + result.changes()["mean"].tolist()
    assert numbers == pytest.approx(np.loadtxt(expected).tolist())


WIDE = study_of(
    pc.simulate.yule(60, seed=1),
    x=np.resize(list("ab"), 60),
    one=["a"] * 60,
    maybe=["a&b"] + ["a"] * 59,
    size=np.arange(60) / 7,
    rounded=np.resize([0.5, 1.5, 2.5], 60),
    many=np.resize(list("abcdefghijklm"), 60),
    rank=np.resize(["low", "medium", "high"], 60),
    apart=["a", "b"] + [None] * 58,
)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pc.correlation_test(WIDE, "x", "one"), "'one' is constant"),
        (lambda: pc.correlation_test(WIDE, "maybe", "x"), "may be 'a' in every species"),
        (lambda: pc.correlation_test(WIDE, "x", "size"), "'size' is continuous"),
        (lambda: pc.mk(WIDE, "rounded"), "'rounded' is continuous"),
        (lambda: pc.correlation_test(WIDE, "x", "many"), "26 joint states, and the limit here is 25"),
        (lambda: pc.correlation_test(WIDE, "x", "X"), "same trait"),
        (lambda: pc.correlation_test(WIDE, "x", "x"), "given twice"),
        (lambda: pc.correlation_test(WIDE, "x", "apart"), "2 have states of both"),
        (lambda: pc.mk_ml(WIDE, "rank", rates="ordered"), "needs the order"),
        (lambda: pc.mk_ml(WIDE, "rank", rates="low -> high"), "cannot all arise"),
        (lambda: pc.mk_ml(WIDE, "rank", rates="symetric"), "Did you mean 'symmetric'"),
        (lambda: pc.mk_ml(WIDE, "many", rates="ARD", rate_classes=2), "314 rates"),
        (lambda: pc.mk(WIDE, "x", root="stationary", events=True), "fixed weights"),
        (lambda: pc.Model("size -> x", WIDE, timing="history"), "is discrete"),
        (lambda: pc.mixture_ou(WIDE, "size", "x", histories="mean"), "'average' or 'parsimony'"),
    ],
)
def test_what_cannot_be_fitted_is_refused(call, message):
    with pytest.raises(pc.InputError, match=message):
        call()


def test_the_command_gives_the_same_result(fish, tmp_path, capsys):
    arguments = ["--example", "bonyfish", "spawning_mode", "paternal_care", "--seed", "1", "--out", str(tmp_path)]
    assert main(["correlate", *arguments, "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["log_bf"], result["verdict"], result["pagel_p"]) == (fish.log_bf, fish.verdict, fish.pagel_p)
    assert pd.read_csv(tmp_path / "models.csv")["model"].tolist() == fish.table.index.tolist()
    assert main(["correlate", "--example", "bonyfish", "spawning_mode"]) == 2
    assert "paternal_care" in capsys.readouterr().err
    graph = ["spawning_mode -> paternal_care", "--timing", "history", "--rates", "spawning_mode=equal"]
    assert main(["fit", "--example", "bonyfish", *graph, "--seed", "1", "--out", str(tmp_path), "--json"]) == 0
    assert len(json.loads(capsys.readouterr().out)["rates"]) == 5
