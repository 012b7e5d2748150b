"""New measurements, comparisons, resumed batches and slips of the hand."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import phylocause as pc

FEATURES = ["x1", "x2"]
QUICK = {"draws": 500, "chains": 2, "cores": 1, "seed": 1, "progress": False}


@pytest.fixture(scope="module")
def study():
    return pc.simulate.classes(36, separation=2.5, seed=2)


@pytest.fixture(scope="module")
def fit(study):
    return pc.classifier(study, "label", FEATURES).fit(**QUICK)


@pytest.fixture(scope="module")
def table():
    values = np.random.default_rng(0).normal(size=(30, 2)) + 2 * (np.arange(30) % 2)[:, None]
    return pd.DataFrame(values, columns=FEATURES).assign(label=["u", "v"] * 15, sex=["m", "f", "f"] * 10)


def test_a_species_own_label_does_not_reach_its_held_out_call(study, fit):
    held_out, traits = pc.cross_validate(fit), study.traits
    name = held_out.probabilities.max(axis=1).idxmin()
    traits.loc[name, "label"] = None
    hidden = pc.classifier(pc.Study(study.tree, traits), "label", FEATURES).fit(**QUICK).classes()
    np.testing.assert_allclose(held_out.probabilities.loc[name], hidden.loc[name], atol=0.05)


def test_row_numbers_do_not_name_training_specimens(table):
    fit, new = pc.classifier(table, "label", FEATURES).fit(**QUICK), pd.DataFrame({"x1": [1.0] * 3})
    np.testing.assert_allclose(fit.classes(new), fit.classes(new.set_axis(["a", "b", "c"])))


def test_new_measurements_may_name_species_in_a_column(study, fit):
    new = study.traits[FEATURES].head(3)
    pd.testing.assert_frame_equal(fit.classes(new.reset_index()), fit.classes(new))


def test_a_new_measurement_has_the_error_of_one_row(table):
    """Not that of the table's last row, nor that of a mean of many."""
    rows = table.assign(se=0.5).set_axis([f"s{k}" for k in range(30)])
    fossils = pd.DataFrame({"x1": 0.0, "x2": np.arange(10), "se": [0.5] * 9 + [5.0]}, ["often"] * 9 + ["vague"])
    with pytest.warns(pc.InputWarning, match="individuals"):
        model = pc.classifier(pd.concat([rows, fossils]), "label", FEATURES, se={"x1": "se"})
    with pytest.warns(pc.ConvergenceWarning):
        fit = model.fit(**QUICK | {"draws": 20})
        new = pd.DataFrame({"x1": 3.0, "x2": 1.0}, ["new", "often"])
        np.testing.assert_allclose(fit.classes(new), fit.classes(new.assign(se=0.5)))


def test_a_new_level_of_a_covariate_is_not_the_base_level(table):
    fit = pc.classifier(table, "label", FEATURES, covariates="sex").fit(**QUICK)
    new = pd.DataFrame({"x1": 1.0, "x2": 1.0}, ["a", "b"])
    found = fit.classes(new.assign(sex=["m", "f"]))
    assert found["u"].nunique() == 2
    pd.testing.assert_frame_equal(fit.classes(new.assign(sex=["M", "F"])), found)
    with pytest.raises(pc.InputError, match="no level 'juvenile'"):
        fit.classes(new.assign(sex="juvenile"))
    with pytest.warns(pc.InputWarning, match="traits say nothing"):
        fit.classes(new)


def test_regions_show_species_at_the_mean_covariate(table):
    size = np.linspace(0, 100, 30)
    fit = pc.classifier(table.assign(size=size, x1=table["x1"] + size), "label", FEATURES, covariates="size")
    figure = fit.fit(**QUICK).plot()
    pyplot.close(figure)
    assert 40 < figure.axes[0].get_xlim()[0] < figure.axes[0].get_xlim()[1] < 60


def test_the_names_of_fossils_near_the_middle_do_not_run_into_each_other(table):
    middle = (table["x1"].min() + table["x1"].max()) / 2
    names = ["Saimiri_sciureus", "Aotus_trivirgatus"]
    fossils = pd.DataFrame({"x1": middle + np.ptp(table["x1"]) * np.array([-0.12, 0.12]), "x2": 0.0}, names)
    figure = pc.lda(pd.concat([table.dropna(), fossils]), "label", FEATURES).plot()
    figure.canvas.draw()
    first, second = (text.get_window_extent() for text in figure.axes[0].texts)
    pyplot.close(figure)
    assert not first.overlaps(second)


def test_few_faultless_calls_do_not_prove_the_standard(table):
    apart = table.assign(x1=table["x1"] + 50 * (table["label"] == "u"))
    check = pc.audit(pc.classifier(apart, "label", FEATURES), "bootstrap", resamples=20, **QUICK)["bootstrap"]
    assert check.verdict == "flagged" and check.table.loc["accuracy", "low"] == pytest.approx(0.8843, abs=1e-4)


@pytest.mark.parametrize("method", ["loo", "clade"])
def test_classifiers_are_compared_on_held_out_labels(study, fit, method, tmp_path):
    models = {"tree": fit, "none": pc.classifier(study, "label", "x1", tree=False)}
    found = pc.compare(models, method=method, **QUICK)
    for name, model in models.items():
        own = pc.cross_validate(model, by="species" if method == "loo" else method, **QUICK)
        assert found.loc[name, "elpd"] == pytest.approx(-own.log_loss * len(own.truth))
    assert found["weight"].sum() == pytest.approx(1) and "'label'" in found.summary()
    assert method == "loo" or found.report(tmp_path / "report.html").exists()


def test_comparisons_that_mean_nothing_are_refused(study, fit):
    fewer = pc.classifier(study.traits.dropna()[1:], "label", FEATURES)
    for other, options, message in (
        (fit, {"method": "evidence"}, "no evidence"),
        (fit, {"outcome": "x1"}, "on their label"),
        (pc.lda(study, "label", FEATURES), {}, "'b' is not one"),
        (fewer, QUICK, "differ in their species"),
    ):
        with pytest.raises(pc.InputError, match=message):
            pc.compare({"a": fit, "b": other}, **options)


def test_batches_resume(study, fit, tmp_path):
    def run(model):
        bounds = pc.audit(model, "lower bounds", resamples=20, seed=1)["lower bounds"].table["low"]
        return [*bounds, pc.cross_validate(model, by="specimen", seed=1).log_loss]

    for model in (fit, pc.pfda(study, "label", "x1"), pc.pfda(study, "label", "x2")):
        wanted = run(model)
        with pc.parallel(resume=tmp_path):
            assert run(model) == wanted
            kept = set(tmp_path.rglob("*"))
            assert run(model) == wanted and kept and set(tmp_path.rglob("*")) == kept


def test_slips_are_input_errors(study, fit):
    for slip in (
        lambda: pc.classifier(study, ["label"], FEATURES),
        lambda: pc.lda(study.traits, ["label"], FEATURES),
        lambda: pc.classifier(study, "label", FEATURES, class_prior={"class_1": "most", "class_2": 1}),
        lambda: pc.pfda(study, "label", FEATURES, pagel_lambda="ML"),
        lambda: pc.discriminant(study, "label", FEATURES, "svm"),
        lambda: pc.audit(fit, error="10%"),
        lambda: pc.check(fit),
        lambda: fit.classes([1.0, 2.0]),
    ):
        with pytest.raises(pc.InputError):
            slip()
