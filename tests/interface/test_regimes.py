"""What users conclude from a mixture, and how they get at it."""

import json
import pickle

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from matplotlib import pyplot
from scipy.special import logit

import phylocause as pc
from phylocause.cli.main import main
from support import ROOT

TREE = pc.simulate.yule(48, height=10.0, seed=3)
SIZES = TREE.tip_ranges[1] - TREE.tip_ranges[0]
SMALL = [TREE.tips_below(node) for node in np.flatnonzero((SIZES >= 2) & (SIZES <= 4) & (SIZES[TREE.parent] > 4))]
WET = pc.paint_clades(TREE, {"wet": SMALL[0:10:2]}, background="dry")
ONCE = pc.paint_clades(TREE, {"odd": SMALL[5]})
BOTH = pc.paint_clades(TREE, {"wet": SMALL[0:10:2], "odd": SMALL[5]}, background="dry")
TRAITS = pc.simulate.under_regimes(
    BOTH, alpha=2.0, sigma2=0.4, optimum={"dry": 0, "wet": 2, "odd": -4}, trait="y", seed=1
).traits
STUDY = pc.Study(TREE, TRAITS.assign(habitat=pd.Series(WET.tip_regimes), noise=np.resize(["p", "q", "q"], 48)))


@pytest.fixture(scope="module")
def fit():
    return pc.mixture_ou(STUDY, "y", {"habitat": WET}, seed=1)


def test_a_repeated_regime_is_replicated_and_the_odd_clade_is_left_to_a_shift(fit):
    weights = fit.weights()
    assert list(weights.index) == list(fit.idata.posterior["component"]) == ["events", "habitat"]
    assert weights["mean"].sum() == pytest.approx(1)
    assert (weights["log_bf"] > 5).all()
    assert weights[["mean_narrower_prior", "mean_wider_prior"]].sum().tolist() == pytest.approx([1, 1])
    assert fit.verdicts == {"habitat": "replicated"}
    assert fit.effects().loc["habitat[wet] - habitat[dry] -> y", "mean"] == pytest.approx(2, abs=0.4)
    assert fit.origins().set_index("regime").loc["wet", ["origins", "replicates"]].tolist() == [5, 5]

    top = fit.events().iloc[0]
    assert (top["clade"], fit.shift_sets()["shifts"][0]) == (SMALL[5], (top["clade"],))
    assert top["probability"] > 0.9 > 0.05 > top["prior"]
    assert top["jump[y]"] == pytest.approx(-4, abs=1)
    assert fit.events()["log_bf"][5] == pytest.approx(logit(fit.events()["probability"][5]) - logit(top["prior"]))


def test_the_ordinary_analysis_is_the_fit_without_shifts(fit):
    graph = fit.dag
    graph.add_nodes_from([node for node in graph if graph.in_degree(node)], events=False)
    ordinary, refitted = fit.effects(events=False), pc.Model(graph, fit.study).fit(seed=2).effects()
    assert (abs(ordinary["mean"] - refitted["mean"]) < 0.25 * refitted["sd"]).all()
    assert (ordinary["sd"] > 1.2 * fit.effects()["sd"]).all()


def test_a_hypothesis_explains_away_its_own_origins_only(fit):
    table = fit.explained_away()
    away = list(table["clade"][table["explained_away"]])
    assert sum(clade in SMALL[0:10:2] for clade in away) >= 3
    assert SMALL[5] in list(table["clade"])
    assert SMALL[5] not in away


def test_the_phenogram_says_what_its_colours_are(fit):
    assert "likely shifts" in fit.plot("phenogram").axes[0].get_title()
    painted = pc.hansen(STUDY, "y", BOTH, seed=1).plot("phenogram").axes[0]
    assert {text.get_text() for text in painted.get_legend().get_texts()} == {"dry", "wet", "odd"}
    pyplot.close("all")


def test_a_regime_that_arose_once_is_singular_and_an_idle_one_unsupported():
    with pytest.warns(pc.InputWarning, match="parsimonious"):
        fit = pc.mixture_ou(STUDY, "y", {"once": ONCE, "idle": "noise"}, histories="parsimony", seed=1, max_thinning=24)
    assert fit.verdicts == {"once": "singular", "idle": "unsupported"}
    assert len(fit.plot("ternary").axes) == 1
    pyplot.close("all")


def test_a_covariate_explains_away_the_shift_that_it_causes():
    size = pc.simulate.under_regimes(ONCE, alpha=2.0, sigma2=1.0, optimum={"background": 0, "odd": 6}, seed=2).traits[
        "trait"
    ]
    study = pc.Study(TREE, pd.DataFrame({"size": size, "y": 1.5 * size + np.random.default_rng(0).normal(0, 0.3, 48)}))
    fit = pc.mixture_ou(study, "y", covariates=["size"], seed=1)
    assert fit.effects().loc["size -> y", "mean"] == pytest.approx(1.5, abs=0.15)
    row = fit.explained_away().iloc[0]
    assert (row["by"], row["clade"], row["explained_away"]) == ("size", SMALL[5], True)


def test_likely_shifts_become_a_map_that_can_be_refitted(fit):
    regimes = fit.to_regimes()
    assert {tip for tip, regime in regimes.tip_regimes.items() if regime == "shift_1"} == set(SMALL[5])
    refit = pc.hansen(STUDY, "y", regimes, seed=1)
    assert refit.effects()["high"].iloc[0] < -2
    assert refit.verdicts == {"regime": "singular"}


def test_parsimony_paints_a_column_with_its_least_changes():
    regimes = pc.paint_column(STUDY, "habitat")
    assert (regimes.tip_regimes, regimes.origins) == (WET.tip_regimes, WET.origins)


def test_the_same_graph_order_and_units_give_the_same_answer(fit):
    again = pc.Model(fit.dag, pc.Study(TREE, STUDY.traits.iloc[::-1])).fit(seed=1)
    assert again.idata.posterior["weight"].equals(fit.idata.posterior["weight"])
    tree = pc.Tree(TREE.parent, TREE.length * 1e4, TREE.labels)
    with pytest.warns(pc.InputWarning, match="parsimonious"):
        models = [
            pc.Model(
                "habitat -> y",
                pc.Study(own, STUDY.traits.assign(y=STUDY.traits["y"] * unit + 5 * unit)),
                timing="history",
                histories="parsimony",
            )
            for own, unit in ((TREE, 1.0), (tree, 1e-6))
        ]
    first, second = (model.fit(seed=1).events()["probability"].head(3) for model in models)
    assert list(first) == pytest.approx(list(second), abs=0.03)
    assert "Geometric" in str(models[0])


def test_only_the_ratio_is_said_to_be_informed_when_the_tree_leaves_no_trace(fit):
    noise = pc.Study(TREE, pd.DataFrame({"y": np.random.default_rng(1).normal(size=48)}, TREE.tips))
    assert "Only that variance" in pc.mixture_ou(noise, "y", events=False, seed=1).summary()
    slow = pc.simulate.traits(pc.simulate.yule(300, seed=1), "y", process="ou", alpha=3.0, seed=1)
    summary = pc.mixture_ou(slow, "y", events=False, seed=1).summary()
    assert "Only that variance" not in summary
    assert "times the tree's height" in summary


def test_individuals_errors_and_gaps_are_all_used():
    rows = STUDY.traits.loc[STUDY.traits.index.repeat(3), ["y"]].assign(se=0.1)
    rows["y"] += np.random.default_rng(0).normal(0, 0.5, len(rows))
    rows.iloc[:6, 0] = np.nan
    with pytest.warns(pc.InputWarning, match="individuals"):
        fit = pc.hansen(pc.Study(TREE, rows), "y", BOTH, se="se", seed=1)
    assert fit.parameters().loc["within_sd", "mean"] == pytest.approx(0.49, abs=0.12)
    assert any("missing in 2 species" in note for note in fit.notes)


def test_prior_simulations_carry_their_parameters(fit):
    simulated = fit.model.simulate(200, seed=1)
    assert simulated["y"].dims == ("draw", "species")
    assert simulated["n_events"].mean() == pytest.approx(np.sqrt(48) / 4, abs=0.7)


def test_it_saves_loads_pickles_plots_and_reports(fit, tmp_path):
    loaded = pc.load(fit.save(tmp_path / "fit.nc"))
    for name in ("weights", "events", "effects", "shift_sets", "explained_away", "origins", "parameters"):
        pd.testing.assert_frame_equal(getattr(loaded, name)(), getattr(fit, name)())
    assert not loaded._record._refits
    assert loaded.summary() == fit.summary() == pickle.loads(pickle.dumps(fit)).summary()
    assert loaded.dag.nodes["habitat"]["regimes"] == WET
    html = loaded.report(tmp_path / "report.html").read_text()
    assert html.count("<img") == 3
    assert "habitat -&gt; y is replicated" in html
    assert "Narrower prior" in fit._repr_html_()
    with pytest.raises(pc.InputError, match="'phenogram'"):
        fit.plot("ternary")


def test_format_1_still_opens():
    fit = pc.load(ROOT / "tests" / "saved" / "regimes_1.nc")
    expected = pd.read_csv(ROOT / "tests" / "saved" / "regimes_1_events.csv", index_col=0)
    pd.testing.assert_frame_equal(fit.events().astype({"clade": str}), expected, check_dtype=False, rtol=1e-6)
    assert fit.weights().loc["habitat", "verdict"] == "replicated"


def test_an_unconverged_mixture_gives_no_verdict_or_evidence(tmp_path):
    with pytest.warns(pc.ConvergenceWarning):
        fit = pc.mixture_ou(STUDY, "y", {"habitat": WET}, draws=20, seed=1)
        row = fit.weights().loc["habitat"]
    assert (row["verdict"], row["warning"]) == ("unconverged", "not converged")
    assert np.isnan([row["log_bf"], fit.log_evidence]).all()
    assert "Not converged" in fit.report(tmp_path / "report.html").read_text()


def painted(tree):
    return pc.paint_clades(tree, {"odd": SMALL[5]})


@pytest.mark.parametrize(
    ("hypotheses", "options", "words"),
    [
        ({"events": WET}, {}, "cannot be named 'events'"),
        ({"h": painted(TREE.rename({SMALL[0][0]: "stranger"}))}, {}, f"lacks '{SMALL[0][0]}'.*stranger"),
        ({"h": painted(pc.Tree(TREE.parent, TREE.length * 1.1, TREE.labels))}, {}, "lengths of the map 'h' disagree"),
        (
            {"h": painted(TREE.rename({TREE.tips[0]: TREE.tips[-1], TREE.tips[-1]: TREE.tips[0]}))},
            {},
            "branches otherwise",
        ),
        ({"h": pc.RegimeMap.from_changes(TREE, "a", {})}, {}, "only the regime 'a'"),
        (
            {
                "h": pc.RegimeMap(
                    pc.Tree.from_newick(
                        WET.to_simmap()
                        .replace(":{wet,", ":{ghost,0:wet,")
                        .replace(":{ghost,0:wet,", ":{wet,0:ghost,0:wet,")
                    )
                )
            },
            {},
            "regime 'ghost'",
        ),
        ({"h": WET}, {"priors": {"optimum[h[damp]]": pm.Normal.dist()}}, "optimum.h.wet"),
        ({"h": WET}, {"priors": {"weight": pm.Dirichlet.dist([1, 1, 1])}}, "'events', 'h'"),
        ({"h": WET}, {"priors": {"n_events": pm.Normal.dist()}}, "discrete"),
        ({"h": WET}, {"priors": {"n_events": pm.Categorical.dist([0.5, 0, 0, 0.5])}}, "gap"),
        ({"h": None}, {}, "read_regimes"),
        ({"h": "y"}, {}, "continuous"),
        ({"h": 3}, {}, "is a int"),
        (WET, {}, "needs a name"),
        ({}, {"covariates": "habitat"}, "as a hypothesis"),
    ],
)
def test_bad_input_is_refused(hypotheses, options, words):
    with pytest.raises(pc.InputError, match=words):
        pc.mixture_ou(STUDY, "y", hypotheses, **options)


def test_a_map_follows_its_study_when_tips_have_no_row():
    with pytest.warns(pc.InputWarning):
        study = pc.Study(TREE, STUDY.traits.iloc[3:])
    gaps = pc.Study(TREE, STUDY.traits.assign(y=STUDY.traits["y"].where(np.arange(48) >= 3)))
    options = {"alpha": 1.0, "sigma2": 0.5, "optimum": {"dry": 0, "wet": 2}, "root": "stationary"}
    assert pc.hansen_loglik(study, "y", WET, **options) == pytest.approx(
        pc.hansen_loglik(gaps, "y", WET, **options), abs=1e-3
    )


def test_the_command_gives_the_same_fit(fit, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    TREE.write("tree.nwk")
    STUDY.traits.to_csv("traits.csv")
    WET.write("habitat.simmap")
    arguments = ["regimes", "tree.nwk", "traits.csv", "y", "--hypothesis", "habitat.simmap"]
    assert main([*arguments, "--seed", "1", "--out", "out", "--json"]) == 0
    result = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    assert [row["mean"] for row in result["weights"]] == pytest.approx(list(fit.weights()["mean"]), abs=0.02)
    assert set(result["events"][0]["clade"]) == set(SMALL[5])
    assert pc.read_regimes(result["map"]).regimes == ["background", "shift_1"]
    assert main([*arguments, "--prior", "n_events=Normal(0, 1)"]) == 2


def test_one_shift_at_the_root_is_one_shift_although_it_has_no_side():
    tree = pc.simulate.two_clades(12, shape="yule", seed=1)
    study = pc.Study(
        tree, pd.DataFrame({"y": np.random.default_rng(0).normal(0, 0.3, 24) + np.repeat([0, 4], 12)}, tree.tips)
    )
    fit = pc.mixture_ou(study, "y", seed=1, max_thinning=8)
    assert fit.events()["probability"].head(2).between(0.35, 0.65).all()
    optima = pc.hansen_ml(study, "y", fit.to_regimes()).coefficients["estimate"]
    assert sorted(optima) == pytest.approx([0, 4], abs=0.4)


def test_two_levels_that_one_split_separates_are_singular_however_often_each_changes():
    tree, rng = pc.simulate.two_clades(12, shape="yule", seed=1), np.random.default_rng(0)
    y = rng.normal(0, 0.2, 24) + np.repeat([0, 3], 12) + np.resize([0, 1.5], 24)
    study = pc.Study(tree, pd.DataFrame({"y": y, "h": [*"ac" * 6, *"bd" * 6]}, tree.tips))
    with pytest.warns(pc.InputWarning, match="parsimonious"):
        painted = pc.hansen(study, "y", "h", seed=1).effects()
    for table in (painted, pc.Model("h -> y", study).fit(seed=1).contrasts()):
        assert table.loc["h[d] - h[a] -> y", ["replicates", "verdict"]].tolist() == [1, "singular"]
        assert table.loc["h[c] - h[a] -> y", "replicates"] > 3


def test_regimes_may_be_coded_as_numbers():
    study = pc.Study(TREE, STUDY.traits.assign(code=1 + (STUDY.traits["habitat"] == "wet")))
    with pytest.warns(pc.InputWarning, match="parsimonious"):
        by_code = pc.hansen_loglik(study, "y", "code", alpha=1, sigma2=1, optimum={1: 0, 2: 2})
        assert by_code == pc.hansen_loglik(study, "y", "habitat", alpha=1, sigma2=1, optimum={"dry": 0, "wet": 2})
