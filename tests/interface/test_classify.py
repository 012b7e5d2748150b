import json
import warnings

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import phylocause as pc
from phylocause.cli.main import main
from support import ROOT

FEATURES = ["x1", "x2"]


@pytest.fixture(scope="module")
def study():
    return pc.simulate.classes(50, separation=2.5, seed=1)


@pytest.fixture(scope="module")
def fit(study):
    return pc.classifier(study, "label", FEATURES).fit(seed=1)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def test_the_tables(study, fit):
    classes, calls = fit.classes(), fit.calls()
    assert list(classes.index) == list(study.traits.index[study.traits["label"].isna()])
    assert list(classes) == ["class_1", "class_2"] and np.allclose(classes.sum(axis=1), 1)
    assert (calls["call"] == classes.idxmax(axis=1)).all() and (calls["low"] < calls["high"]).all()
    product = fit.classes(evidence="traits") * fit.classes(evidence="ancestry")
    np.testing.assert_allclose(fit.classes(evidence="product"), product.div(product.sum(axis=1), axis=0))
    assert fit.converged and fit.idata.posterior["class_mean"].shape == (4, 1000, 2, 2)


def test_a_model_takes_the_classifiers_graph(study, fit):
    model = pc.Model(fit.dag, study)
    assert isinstance(fit.model, pc.Model) and "epsilon" in repr(model)
    pd.testing.assert_frame_equal(model.fit(seed=1).classes(), fit.classes())


def test_new_measurements_need_no_refit(study, fit):
    name, traits = fit.classes().index[0], study.traits
    traits.loc[name, "x1"] = 3.0
    refit = pc.classifier(pc.Study(study.tree, traits), "label", FEATURES).fit(seed=1)
    found = fit.calls(pd.DataFrame({"x1": [3.0, 30.0]}, [name, name]))
    pd.testing.assert_frame_equal(found[:1], refit.calls().loc[[name]])
    assert found["resembles_no_class"].iloc[1]
    with pytest.raises(pc.InputError, match=r"no tip named 'Dodo'.*pc\.graft"):
        fit.classes(pd.DataFrame({"x1": [1.0]}, ["Dodo"]))


def test_units_change_nothing(study, fit):
    other = pc.Study(study.tree, study.traits.assign(x1=lambda frame: 1e6 * frame["x1"] + 7))
    np.testing.assert_allclose(pc.classifier(other, "label", FEATURES).fit(seed=1).classes(), fit.classes(), atol=1e-3)


def test_class_priors_multiply_the_traits_evidence_with_no_tree(study):
    fit = pc.classifier(study.traits, "label", FEATURES, class_prior={"class_1": 9, "class_2": 1}, temper=False).fit(
        seed=1
    )
    weighted = fit.classes(evidence="traits") * [9, 1]
    np.testing.assert_allclose(fit.classes(), weighted.div(weighted.sum(axis=1), axis=0))


def test_a_table_names_its_rows(study):
    wanted, rows = pc.lda(study, "label", FEATURES).classes(), study.traits.reset_index()
    pd.testing.assert_frame_equal(pc.lda(rows, "label", FEATURES).classes(), wanted)
    # Row numbers that two joined tables share do not make their rows repeats.
    joined = rows.drop(columns="species").set_axis(np.arange(50) % 25)
    np.testing.assert_allclose(pc.lda(joined, "label", FEATURES).classes(), wanted)


def test_trees_have_equal_weights_and_are_saved(study, tmp_path):
    other = pc.simulate.yule(50, seed=2)
    traits = study.traits
    traits.loc[traits.dropna().index[0], "x2"] = np.nan
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pc.ConvergenceWarning)
        fit = pc.classifier(pc.Study([study.tree, other], traits), "label", FEATURES).fit(draws=30, seed=1)
        loaded = pc.load(fit.save(tmp_path / "fit.nc"))
        by_tree = fit.by_tree()
        np.testing.assert_allclose((by_tree.loc[0] + by_tree.loc[1]) / 2, fit.classes())
        assert not np.allclose(by_tree.loc[0], by_tree.loc[1], atol=0.01)
        pd.testing.assert_frame_equal(loaded.calls(), fit.calls())
    assert loaded.idata.posterior["tree"].values.tolist() == [0, 0, 1, 1] and not loaded.converged


def test_the_saved_fit_still_opens():
    wanted = pd.read_csv(ROOT / "tests" / "saved" / "classifier_1_classes.csv", index_col=0)
    np.testing.assert_allclose(pc.load(ROOT / "tests" / "saved" / "classifier_1.nc").classes(), wanted, atol=1e-6)


def test_whole_clades_are_held_out(study):
    traits = study.traits.dropna()
    result = pc.cross_validate(pc.lda(study, "label", FEATURES), by="clade", seed=1)
    estimator = pc.lda(study, "label", FEATURES)._trained.fitted.set_params(priors=None)
    wanted = cross_val_predict(
        estimator, traits[FEATURES], traits["label"], cv=PredefinedSplit(result.fold), method="predict_proba"
    )
    np.testing.assert_allclose(result.probabilities, wanted, atol=0.02)
    assert result.fold.nunique() == 10 and result.confusion.to_numpy().sum() == 45


def test_preprocessing_is_fitted_inside_each_fold():
    """Features chosen on all the specimens would make this noise look informative."""
    rng, labels = np.random.default_rng(1), np.array(["a", "b"] * 30)
    flatten = FunctionTransformer(lambda shapes: shapes.reshape(len(shapes), -1))
    result = pc.cross_validate(
        make_pipeline(flatten, SelectKBest(k=10), LogisticRegression()), rng.normal(size=(60, 900, 2)), labels, seed=1
    )
    assert result.accuracy < 0.5 + 3 * np.sqrt(0.25 / 60)
    assert (pd.crosstab(result.fold, result.truth) == 6).all(axis=None)


def test_any_estimator_on_a_study(study):
    pipeline = make_pipeline(PCA(1), LogisticRegression())
    known = study.traits.dropna()
    on_study = pc.cross_validate(pc.discriminant(study, "label", FEATURES, pipeline), by="specimen", seed=1)
    pd.testing.assert_frame_equal(
        on_study.probabilities, pc.cross_validate(pipeline, known[FEATURES], known["label"], seed=1).probabilities
    )


@pytest.mark.parametrize("method", [pc.classifier, pc.pfda, pc.lda, pc.qda])
def test_refusals(study, method):
    traits = study.traits
    lone = traits.assign(label=["rare", *traits["label"][1:]])
    with pytest.raises(pc.InputError, match=r"'rare' has one species.*merge"):
        method(pc.Study(study.tree, lone), "label", FEATURES)
    wide = pd.DataFrame(np.random.default_rng(1).normal(size=(50, 48)), traits.index).add_prefix("f")
    with pytest.raises(pc.InputError, match=r"48 features are more than.*Use at most"):
        method(pc.Study(study.tree, traits.join(wide)), "label", list(wide))
    with pytest.raises(pc.InputError, match="'sum' follows exactly"):
        method(pc.Study(study.tree, traits.assign(sum=traits["x1"] + traits["x2"])), "label", [*FEATURES, "sum"])
    traits.loc["Dodo"] = [1.0, 1.0, None, None]
    with pytest.warns(pc.InputWarning) as caught:
        method(pc.Study(study.tree, traits), "label", FEATURES)
    assert "'Dodo' cannot be classified" in str(caught[-1].message) and "pc.graft" in str(caught[-1].message)


def test_the_audit_finds_what_was_planted():
    rng, tree = np.random.default_rng(1), pc.simulate.yule(80, seed=1)
    tree = tree.rename({name: f"Crowded_{name}" for name in tree.tips[1:24:2]})
    diving, is_extinct = np.arange(80) % 2, np.arange(80) % 4 == 1
    size = 2.5 * diving + rng.normal(size=80)
    frame = pd.DataFrame({"size": size, "noise": rng.normal(size=80), "old": is_extinct}, tree.tips)
    frame["density"] = 1 / (1 + np.exp(-size - rng.normal(0, 0.5, 80) - 1))
    frame["label"] = np.where(diving, "diver", "walker")
    frame.iloc[[0, 2], frame.columns.get_loc("label")], frame.iloc[0, 1] = None, 9.0
    fit = pc.pfda(pc.Study(tree, frame), "label", ["density", "noise"], pagel_lambda=0)
    options = {"group": "old", "confounders": "size", "drop": {"old": {"old": True}}, "resamples": 50, "seed": 1}
    checks = pc.audit(fit, **options)
    flagged = {name: check.table.index[check.table["flagged"]].tolist() for name, check in checks.items()}
    assert flagged["features"] == ["noise"] and flagged["genera"] == [("diver", "Crowded")]
    assert flagged["range"] == [(tree.tips[0], "noise")] and ("density", "diver") in flagged["bounds"]
    assert ("walker", "coin flip") in flagged["sample bias"] and ("diver", "coin flip") not in flagged["sample bias"]
    assert ("diver", "density") in flagged["normality"] and "Box's M" in flagged["variances"]
    assert checks["confounding"].table.eval("adjusted < difference / 2").loc["size", "density"]
    assert checks["replication"].verdict == "passed" and checks["dropped groups"].table["dropped"].tolist() == [20, 20]
    assert all(check.plot().axes for check in checks.values() if not pyplot.close("all"))
    pd.testing.assert_frame_equal(
        pc.audit(fit, "lower bounds", **options)["lower bounds"].table, checks["lower bounds"].table
    )


def test_the_audit_passes_clear_classes():
    study = pc.simulate.classes(160, separation=9, changes=30, seed=4)
    wanted = [
        "bootstrap",
        "lower bounds",
        "overlap",
        "sample size",
        "effect sizes",
        "threshold",
        "normality",
        "variances",
    ]
    checks = pc.audit(pc.classifier(study, "label", FEATURES), [*wanted, "sample bias"], resamples=50, seed=1)
    assert checks.verdicts == dict.fromkeys(wanted, "passed") | {"sample bias": "skipped"}
    with pytest.raises(pc.InputError, match="Did you mean 'overlap'"):
        pc.audit(study, "overlaps")


def test_one_origin_is_not_replicated():
    study = pc.simulate.origins(60, 1, effect=4, seed=1)
    check = pc.audit(pc.lda(study, "x", "y"), "replication", seed=1)["replication"]
    assert check.verdict == "flagged" and check.table["replicates"].tolist() == [1]


def test_the_command(study, tmp_path, capsys):
    hostile = "<script>alert(1)</script>"
    traits = study.traits.replace({"class_1": hostile, "class_2": "=1+1"})
    study.tree.write(tmp_path / "tree.nwk")
    traits.to_csv(tmp_path / "traits.csv", sep=";", decimal=",")
    files, common = (
        [str(tmp_path / "tree.nwk"), str(tmp_path / "traits.csv")],
        ["label", *FEATURES, "--seed", "1", "--json"],
    )
    assert main(["classify", *files, *common, "--out", str(tmp_path / "a")]) == 0
    found = pd.DataFrame(json.loads(capsys.readouterr().out)["classes"]).set_index("species")
    np.testing.assert_allclose(found, pc.load(tmp_path / "a" / "fit.nc").classes())
    assert (
        hostile not in (tmp_path / "a" / "report.html").read_text()
        and "'=1+1" in (tmp_path / "a" / "classes.csv").read_text()
    )

    assert main(["classify", "--no-tree", files[1], *common, "--method", "lda", "--out", str(tmp_path / "b")]) == 0
    found = pd.DataFrame(json.loads(capsys.readouterr().out)["classes"]).set_index("species")
    np.testing.assert_allclose(found, pc.lda(traits, "label", FEATURES).classes())
    assert main(["classify", *files, "label"]) == 2
