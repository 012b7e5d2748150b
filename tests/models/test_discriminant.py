import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

import phylocause as pc
from discriminant_cases import FOLDER, expected, needs_reference, real_study
from phylocause.models.checks.classifying import distributions, separation
from phylocause.models.checks.classifying.bootstrap import bca
from phylocause.models.checks.classifying.regression import Regressions
from phylocause.models.checks.classifying.scores import scores

SETS = [f"ds{number}_{kind}" for number in (1, 2, 3, 4) for kind in ("f0d0", "many")] + ["motani_schmitz", "primates"]


def case_of(name):
    return expected("fabbri/expected.json")[name] if name.startswith("ds") else expected(f"{name}/expected.json")


def assert_pfda(study, features, wanted, taxa):
    classes = sorted(study.traits["group"].dropna().unique())
    prior = (
        dict(zip(classes, wanted["prior"], strict=True)) if wanted["prior_rule"] == "given" else wanted["prior_rule"]
    )
    if wanted["degenerate"]:
        with pytest.raises(pc.InputError, match="eigenvalue reaches 1"):
            pc.pfda(study, "group", features, pagel_lambda=wanted["lambda"], class_prior=prior)
        return
    fit = pc.pfda(study, "group", features, pagel_lambda=wanted["lambda"], class_prior=prior)
    found = fit._trained.predict(study.tree.tip_positions(taxa))
    np.testing.assert_allclose(found, wanted["posterior"], atol=1e-6)
    np.testing.assert_allclose(fit.variates.loc[taxa], wanted["variates"], atol=1e-6)
    np.testing.assert_allclose(fit.centroids, wanted["centroids"], atol=1e-6)
    np.testing.assert_allclose(fit.eigenvalues, wanted["eigenvalues"], atol=1e-6)
    assert fit.training_confusion.T.to_numpy().tolist() == wanted["confusion"]


def assert_search(study, features, wanted):
    fit = pc.pfda(study, "group", features)
    assert fit.pagel_lambda == wanted["lambda"]
    np.testing.assert_allclose(fit.lambda_search.loc[wanted["rss_at"]], wanted["rss"], rtol=1e-6)


@needs_reference
@pytest.mark.parametrize("name", SETS)
def test_the_reference_values(name):
    case, (study, features) = case_of(name), real_study(name, variants=True, holdout=True)
    assert_search(study, features, case["pfda"]["search"])
    for wanted in case["pfda"]["fits"]:
        assert_pfda(study, features, wanted, case["test_taxa"])
    if wanted := case["pfda"].get("without_variants"):
        assert_pfda(*real_study(name), wanted, wanted["test_taxa"])
    if wanted := case["pfda"].get("ten_trees"):
        ten = real_study(name, variants=True, trees=10)[0]
        by_tree = pc.pfda(ten, "group", features, pagel_lambda=wanted["lambda"]).by_tree()["2"]
        np.testing.assert_allclose(
            by_tree.groupby("species").median()[case["test_taxa"]], wanted["median_p_diving"], atol=1e-6
        )
    for method in ("lda", "qda"):
        for divisor in ("moment", "mle"):
            fit = getattr(pc, method)(study, "group", features, class_prior="equal", divisor=divisor)
            wanted = case["classical"][f"{method}_{divisor}"]
            np.testing.assert_allclose(fit.classes().loc[case["test_taxa"]], wanted["posterior"], atol=1e-6)
            assert fit.training_confusion.T.to_numpy().tolist() == wanted["confusion"]
    held_out = pc.cross_validate(pc.lda(study, "group", features, class_prior="equal"))
    assert held_out.confusion.T.to_numpy().tolist() == case["classical"]["lda_leave_one_out"]["confusion"]


@needs_reference
def test_pfda_with_no_test_species():
    (study, features), case = real_study("primates"), case_of("primates")["pfda_all_labelled"]
    assert_search(study, features, case["search"])
    for wanted in case["fits"]:
        assert_pfda(study, features, wanted, list(pd.read_csv(FOLDER / "primates" / "data.csv").taxon[:10]))


def test_a_resample_is_pfda_with_repeats_as_sisters():
    study, features = pc.simulate.classes(30, seed=1), ["x1", "x2"]
    fit, counts = pc.pfda(study, "label", features), np.ones(30, int)
    labelled = fit._trained.sample.labelled
    counts[labelled[:6]] = 0, 3, 2, 0, 0, 2
    tree, traits = study.tree, study.traits
    for name, count in zip(study.species, counts, strict=True):
        for copy in range(1, count):
            age = tree.height - tree.depth[tree.common_ancestor(name)]
            tree = pc.graft(tree, f"{name}_{copy}", beside=name, age=age, split_age=age)
            traits.loc[f"{name}_{copy}"] = traits.loc[name]
    with pytest.warns(pc.InputWarning):
        literal = pc.pfda(pc.Study(tree, traits.drop(np.array(study.species)[counts == 0])), "label", features)
    found = fit._trained.resampled(counts, None)[0, fit._trained.sample.unlabelled]
    np.testing.assert_allclose(found, literal.classes().loc[fit.classes().index], atol=1e-6)


@given(st.integers(0, 1000), st.integers(2, 4))
def test_scores_are_scikit_learns(seed, k):
    rng = np.random.default_rng(seed)
    probabilities, label, weights = rng.dirichlet(np.ones(k), 40), np.arange(40) % k, rng.integers(1, 4, 40)
    ways = metrics.accuracy_score, metrics.balanced_accuracy_score, metrics.matthews_corrcoef
    wanted = [way(label, probabilities.argmax(axis=1), sample_weight=weights) for way in ways]
    wanted.append(metrics.log_loss(label, probabilities, sample_weight=weights))
    np.testing.assert_allclose(scores(probabilities, label, weights)[:4], wanted, atol=1e-10)


def test_the_share_of_guesses():
    probabilities = np.eye(2)[[0] * 718 + [1] * 282]
    assert scores(probabilities, np.zeros(1000, int))[4] == pytest.approx(0.564)


def test_bca_is_scipys():
    values = np.random.default_rng(1).lognormal(size=30)
    wanted = stats.bootstrap((values,), np.mean, rng=1, n_resamples=2000)
    jackknife = (values.sum() - values) / 29
    np.testing.assert_allclose(bca(values.mean(), wanted.bootstrap_distribution, jackknife), wanted.confidence_interval)


def test_the_papers_monte_carlo():
    """Their figure 12B: 59 points in each class, 1.2 SD from the boundary."""
    trials = separation.boundary_trials(1.7 / 1.414, 2, 59, 3000, np.random.default_rng(1))
    np.testing.assert_allclose(np.quantile(trials.training_accuracy, [0.025, 0.975]), [0.831, 0.941], atol=0.01)
    assert 0.875 < trials.true_accuracy.mean() < trials.true_accuracy.max() <= stats.norm.cdf(1.7 / 1.414)


def test_the_distance_between_classes_is_unbiased():
    rng, label = np.random.default_rng(1), np.arange(30) % 2
    found = [
        separation.half_distances(rng.normal(size=(30, 4)) + 1.5 * label[:, None], label)[0, 1] ** 2 for _ in range(500)
    ]
    assert np.mean(found) == pytest.approx(2.25, abs=4 * stats.sem(found))


def test_regressions_are_pgls():
    study = pc.simulate.classes(60, unlabelled=0, seed=2)
    regressions = Regressions(pc.lda(study, "label", ["x1", "x2"])._trained.sample)
    values = regressions.sample.measures.values
    fits = [regressions.fit(values[:, 0], *own) for own in ((regressions.indicators, values[:, 1]), (values[:, 1],))]
    wanted = [pc.pgls(study, formula, process="lambda", method="ml") for formula in ("x1 ~ label + x2", "x1 ~ x2")]
    assert fits[0].aic - fits[1].aic == pytest.approx(wanted[0].aic - wanted[1].aic, abs=0.1)


def test_tests_of_distributions():
    rng = np.random.default_rng(1)
    for name, values in {"uniform": rng.random(200), "2 normals": rng.normal(np.arange(200) % 2 * 6)}.items():
        assert distributions.fit_distributions(values, values.std())[0].index[0] == name
    p_values = [distributions.box_m([rng.normal(size=(n, 3)) for n in (15, 25)])[1] for _ in range(400)]
    assert stats.kstest(p_values, "uniform").pvalue > 0.001
    values, is_in = rng.normal(size=20) + np.arange(20) / 20, np.arange(20) >= 12
    method = stats.PermutationMethod(1999, rng=1)
    wanted = stats.anderson_ksamp([values[is_in], values[~is_in]], variant="right", method=method).pvalue
    assert distributions.rank_permutation(values, is_in, rng) == pytest.approx(wanted, abs=4 * np.sqrt(wanted / 1600))
    assert distributions.relative_ranges(np.array([0.888, 0.849, 0.804, 1]), [0, 0, 0, 1]) == pytest.approx(
        [0.099], abs=1e-3
    )
