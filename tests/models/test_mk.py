import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize_scalar

import phylocause as pc
from markov_twin import frame, likelihood, study_of
from support import reference_cases, reference_study

pytestmark = pytest.mark.filterwarnings("ignore::phylocause.InputWarning")
TREE = pc.simulate.yule(40, height=30.0, seed=2)
THREE = pc.simulate.markov(TREE, frame([[0, 0.03, 0.01], [0.02, 0, 0.02], [0.01, 0.04, 0]]), trait="x", seed=3)


@pytest.mark.parametrize(("folder", "case"), reference_cases("mk_loglik"))
def test_likelihoods_and_ancestors_match_the_reference(folder, case):
    study, states, expected = reference_study(folder), case["states"], case["expected"]
    shown = dict(zip(states, case["observed_as"], strict=True)) if "observed_as" in case else None
    given = (study, case["columns"], pd.DataFrame(case["Q"], states, states))
    options = {"root": case["root_prior"], "observed_as": shown}
    assert pc.mk_loglik(*given, **options) == pytest.approx(expected["log_lik"], abs=1e-9)
    if "marginals" in expected:
        marginals = pd.DataFrame(expected["marginals"], states).T
        np.testing.assert_allclose(
            pc.mk_ancestors(*given, **options).loc[marginals.index, states], marginals, atol=1e-8
        )


@pytest.mark.parametrize(("folder", "case"), reference_cases("mk_fit"))
def test_fits_reach_the_reference_optima(folder, case):
    study, expected, columns = reference_study(folder), case["expected"], case["columns"]
    if len(columns) == 1:
        fit = pc.mk_ml(study, *columns, rates=case["model"], root=case["root_prior"])
    else:
        names = {"x_depends_on_y": "{1} -> {0}", "y_depends_on_x": "{0} -> {1}", "dependent": "mutual"}
        test, name = pc.pagel_test(study, *columns), names.get(case["model"], "independent").format(*columns)
        fit = test.fits[name]
        if "against_independent" in expected:
            assert test.table.loc[name, "p_value"] == pytest.approx(
                expected["against_independent"]["p_value"], rel=1e-4
            )
    assert (fit.log_lik, fit.aic) == pytest.approx((expected["log_lik"], expected["aic"]), abs=2e-5)
    assert pc.mk_loglik(study, columns, fit.matrix, root=case["root_prior"]) == pytest.approx(fit.log_lik, abs=1e-8)


def test_a_bound_is_never_an_estimate():
    fits = pc.pagel_test(pc.example("bonyfish"), "spawning_mode", "paternal_care").fits
    rates = fits["paternal_care -> spawning_mode"].rates()
    runaway = rates.loc["spawning_mode: group -> pair | paternal_care=male"]
    assert np.isnan(runaway["estimate"]) and runaway["high"] == np.inf and runaway["status"] != "estimated"
    lost = fits["independent"].rates().loc["paternal_care: male -> none"]
    assert np.isnan(lost["estimate"]) and (lost["low"], lost["status"]) == (0, "at zero") and 0 < lost["high"] < 0.01


@pytest.mark.parametrize("seed", [0, 2, 3])
def test_a_ridge_to_infinite_rates_bounds_neither_rate(seed):
    cells = np.random.default_rng(seed).choice(list("ab"), 60, p=[0.7, 0.3])
    fit = pc.mk_ml(study_of(pc.simulate.yule(60, seed=3), x=cells), "x")
    # At infinite rates the tips are independent draws.
    counts = np.unique(cells, return_counts=True)[1]
    loss, rates = fit.log_lik - counts @ np.log(counts / 60), fit.rates()
    assert loss < 1.92 and (rates["high"] == np.inf).all()
    assert set(rates["status"]) == {"unbounded" if loss < 1e-3 else "estimated"}


def test_a_ridge_in_one_trait_is_found_in_pagels_test():
    noise = np.random.default_rng(0).choice(list("ab"), 60, p=[0.7, 0.3])
    tree = pc.simulate.yule(60, seed=3)
    slow = pc.simulate.markov(tree, frame([[0, 0.7], [0.7, 0]]), trait="y", seed=1).traits["y"]
    study = study_of(tree, x=noise, y=slow.loc[list(tree.tips)])
    alone = pd.concat([pc.mk_ml(study, trait).rates() for trait in "xy"])
    pd.testing.assert_frame_equal(pc.pagel_test(study, "x", "y").fits["independent"].rates(), alone, rtol=0.02)


def test_a_state_that_no_species_has_stays_between_its_neighbours():
    ends = THREE.traits["x"].map({"a": "low", "b": "high", "c": "high"}).tolist()
    ends[:2] = None, "low&high"
    ranks = pd.Categorical(ends, ["low", "mid", "high", "low&high"], ordered=True)
    study = pc.Study(TREE, pd.DataFrame({"x": ranks}, list(TREE.tips)))
    coded = study_of(TREE, x=[{"low": "0", "high": "2", "low&high": "0&2"}.get(cell) for cell in ends])
    fit, seen = pc.mk_ml(study, "x", rates="ordered"), study.states("x")[1]
    assert list(fit.matrix) == ["low", "mid", "high"] and fit.matrix.loc["low", "high"] == 0
    allowed = np.column_stack([seen[:, 0], np.arange(40) == 0, seen[:, 1]])
    assert fit.log_lik == pytest.approx(np.log(likelihood(TREE, allowed, fit.matrix)))
    for same in (pc.mk_ml(study, "x", rates="low <-> mid <-> high"), pc.mk_ml(coded, "x", rates="0 <-> 1 <-> 2")):
        assert (same.log_lik, same.n_params) == pytest.approx((fit.log_lik, 4), abs=1e-3)
    assert list(study.traits["x"].cat.categories[:3]) == ["low", "mid", "high"]
    with pytest.raises(pc.InputError, match="between '0' and '2'"):
        pc.mk_ml(coded, "x", rates="ordered")
    spaced = study_of(TREE, x=THREE.traits["x"].map({"a": 10, "b": 20, "c": 30}))
    assert pc.mk_ml(spaced, "x", rates="ordered").n_params == 4
    with pytest.raises(pc.InputError, match="between 'low' and 'high'"):
        pc.Model("x -> y", pc.Study(TREE, study.traits.assign(y=np.arange(40.0))), rates={"x": "ordered"})


@pytest.mark.parametrize(
    ("rates", "message"),
    [
        ("a <-> b <-> c; a <- c", "Cannot read 'a <- c'"),
        ("a <-> b <-> c\nc - a", "Cannot read 'c - a'"),
        ("a <-> b <-> c ->", "Cannot read"),
        (frame([[0, 1, 1], [1, 0, -1], [1, 1, 0]]), "-1 from 'b' to 'c'"),
    ],
)
def test_no_part_of_a_drawn_structure_is_skipped(rates, message):
    with pytest.raises(pc.InputError, match=message):
        pc.mk_ml(THREE, "x", rates=rates)


def test_a_table_of_text_is_read_as_its_numbers():
    fit = pc.mk_ml(THREE, "x", rates=frame([["-1", "1", "0"], ["1.0", "-", " 2"], ["0.0", "2", ""]]))
    assert fit.rates().index.tolist() == ["x: a -> b, b -> a", "x: b -> c, c -> b"]


def test_fits_are_compared_on_one_tree_in_any_unit_of_time():
    def fit(length):
        return pc.mk_ml(pc.Study(pc.Tree(TREE.parent, length, TREE.labels), THREE.traits), "x", rates="equal")

    weights = pc.aic_weights({"a": fit(TREE.length), "b": fit(TREE.length * 7)})
    assert weights["weight"].tolist() == pytest.approx([0.5, 0.5])
    with pytest.raises(pc.InputError, match="another tree"):
        pc.aic_weights({"a": fit(TREE.length), "b": fit(TREE.length + 1)})


def test_a_state_may_be_named_as_a_column_is():
    study = study_of(TREE, x=THREE.traits["x"].map({"a": "age", "b": "clade", "c": "c"}))
    columns = pc.mk_ml(study, "x").ancestral_states().columns.tolist()
    assert columns == ["age (state)", "c", "clade (state)", "age", "clade"]


def test_an_interval_ends_where_the_profile_has_fallen_by_1_92():
    study = pc.example("sunfish")
    fit, allowed = pc.mk_ml(study, "feeding_mode", rates="equal"), study.states("feeding_mode")[1]

    def log_lik(rate):
        return np.log(likelihood(study.tree, allowed, np.full((2, 2), rate)))

    [(estimate, low, _, _)] = fit.rates().values
    assert estimate == pytest.approx(minimize_scalar(lambda q: -log_lik(q), bounds=(1, 10)).x, rel=1e-3)
    assert fit.log_lik - log_lik(low) == pytest.approx(1.9207, abs=5e-3)


@pytest.mark.parametrize(
    ("rates", "index"),
    [
        ("ER", [[0, 1, 1], [1, 0, 1], [1, 1, 0]]),
        ("symmetric", [[0, 1, 2], [1, 0, 3], [2, 3, 0]]),
        ("by_target", [[0, 2, 3], [1, 0, 3], [1, 2, 0]]),
        ("ordered", [[0, 0, 1], [0, 0, 2], [3, 4, 0]]),
        ("irreversible", [[0, 0, 1], [0, 0, 0], [0, 2, 0]]),
        ("a <-> c -> b", [[0, 0, 1], [0, 0, 0], [2, 3, 0]]),
    ],
)
def test_each_structure_is_the_table_that_it_stands_for(rates, index):
    study = study_of(TREE, x=THREE.traits["x"])
    ranked = pc.Study(TREE, study.traits.astype(pd.CategoricalDtype(["a", "c", "b"], ordered=True)))
    named, drawn = pc.mk_ml(ranked, "x", rates=rates), pc.mk_ml(study, "x", rates=frame(index))
    assert (named.log_lik, named.n_params) == pytest.approx((drawn.log_lik, np.max(index)), abs=1e-5)
    assert not drawn.matrix.to_numpy()[(np.array(index) == 0) & ~np.eye(3, dtype=bool)].any()


def test_hidden_classes_find_a_fast_clade():
    study = pc.simulate.correlated(400, 1.0, changes=6, speed_up=60, seed=2)
    fits = {"one": pc.mk_ml(study, "x"), "two": pc.mk_ml(study, "x", rate_classes=2)}
    assert pc.aic_weights(fits).loc["two", "weight"] > 0.95
    rates = fits["two"].matrix
    assert rates.loc["0&fast", "1&fast"] > 10 * rates.loc["0&slow", "1&slow"]
    shown = {state: state[0] for state in rates.index}
    assert pc.mk_loglik(study, "x", rates, observed_as=shown) == pytest.approx(fits["two"].log_lik, abs=1e-8)
    with pytest.raises(pc.InputError, match="other data"):
        pc.aic_weights([fits["one"], pc.mk_ml(study, "y")])


def test_labels_are_matched_by_name_and_unseen_states_are_allowed():
    rates = frame(np.random.default_rng(0).random((4, 4)) / 20, "abcz")
    cells = THREE.traits["x"].tolist()
    cells[:2] = None, "a&b&c"
    study = study_of(TREE, x=cells)
    allowed = np.column_stack([study.states("x")[1], np.arange(40) == 0])
    expected = np.log(likelihood(TREE, allowed, rates))
    assert pc.mk_loglik(study, "x", rates.iloc[::-1, [2, 0, 3, 1]]) == pytest.approx(expected)
    coded = study_of(TREE, x=THREE.traits["x"].map({"a": 0, "b": 1, "c": 2}))
    numbered = rates.iloc[:3, :3].set_axis(range(3)).set_axis(range(3), axis=1)
    assert pc.mk_loglik(coded, "x", numbered) == pytest.approx(pc.mk_loglik(THREE, "x", rates.iloc[:3, :3]))


@pytest.mark.parametrize(
    ("rates", "options", "message"),
    [
        (np.ones((3, 3)), {}, "must be a DataFrame"),
        (frame(np.ones((2, 2))), {}, "no level 'c'"),
        (frame(-np.ones((3, 3))), {}, "at least zero"),
        (frame(np.ones((3, 3))).set_axis(list("abd"), axis=1), {}, "but the columns"),
        (frame(np.ones((3, 3))), {"root": "fitzjon"}, "'stationary', 'fitzjohn'"),
        (frame([[0, 1, 1], [0, 0, 0], [0, 0, 0]]), {"root": "stationary"}, "never left"),
    ],
)
def test_bad_rates_are_refused(rates, options, message):
    with pytest.raises(pc.InputError, match=message):
        pc.mk_loglik(THREE, "x", rates, **options)


def test_darwins_ratio_has_its_closed_form_and_grows_with_unrelated_species():
    ratios = []
    for count in (4, 40):
        others = ",".join(f"o{i}:1" for i in range(count))
        tree = pc.Tree.from_newick(f"[&R] ((a:0.5,b:0.5):0.5,{others});")
        [row] = pc.darwins_scenario(tree, ["a", "b"]).table.itertuples()

        def single(rate, count=count):
            # The gain is on the stem, or else on both of its branches.
            missed = np.exp(-rate / 2)
            return -rate * count + np.log(1 - missed + missed * (1 - missed) ** 2)

        assert row.log_ratio == pytest.approx(minimize_scalar(lambda q: -single(q), bounds=(1e-4, 3)).fun, abs=1e-3)
        assert row.predicted == pytest.approx(np.log((count + 1.5) / 0.5))
        assert abs(row.log_ratio - row.predicted) < 1.05
        ratios.append(row.log_ratio)
    assert ratios[1] - ratios[0] > 2


def test_the_scenarios_are_what_they_say():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        darwin, burst = pc.simulate.darwin(60, seed=1), pc.simulate.burst(60, seed=1)
    marked = darwin.traits.index[darwin.traits["x"] == 1]
    assert darwin.traits["x"].equals(darwin.traits["y"]) and set(darwin.tree.clade(marked).tips) == set(marked)
    assert (pc.simulate.darwin(60, miscoded=3, seed=1).traits != darwin.traits).sum().tolist() == [3, 3]
    assert burst.traits.groupby("x")["y"].max().tolist() == [0, 1]
    assert sum(pc.paint_column(pc.simulate.origins(100, 7, seed=1), "x").origins.values()) == 8
    agree = [
        (lambda t: (t["x"] == t["y"]).mean())(pc.simulate.correlated(300, s, changes=200, seed=1).traits)
        for s in (1, 9)
    ]
    assert abs(agree[0] - 0.5) < 0.15 and agree[1] == pytest.approx(10 / (11 + 1 / 9), abs=0.07)
