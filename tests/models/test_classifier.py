import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.linalg import expm
from sklearn.utils.estimator_checks import check_estimator

import phylocause as pc
from phylocause.models.classify.expert import halves, training_rows
from phylocause.models.classify.sampler.features import Predictor
from support import TREES

FEATURES = ["x1", "x2"]


def fossil_study(n=24, seed=1, **options):
    tree = pc.simulate.birth_death(n // 2, fossils=True, seed=seed)
    return pc.simulate.classes(tree, unlabelled=3, seed=seed, **options)


def parts(model):
    spec = model._spec
    return spec.sample, *halves(spec.sample, spec.options, spec.sample.trees[0] if spec.sample.trees else None)


def dense_kernel(sample, lam):
    if not sample.trees:
        return np.eye(len(sample.names))
    height = sample.trees[0].prune(sample.names[sample.labelled]).height
    return lam * sample.trees[0].covariance().to_numpy() / height + (1 - lam) * np.eye(len(sample.names))


def dense_evidence(kernel, design, values, precision, shrinkage, ridge):
    """The matrix t density of contrasts, which a flat intercept leaves, up to a term in their number alone."""
    contrasts = np.eye(len(values))[1:] - np.eye(len(values))[0]
    rows = contrasts @ (kernel + design[:, 1:] / precision[1:] @ design[:, 1:].T) @ contrasts.T
    y, (n, p), total = contrasts @ values, (len(rows), values.shape[1]), 0.0
    white = np.linalg.solve(np.linalg.cholesky(rows), y)
    for i in range(n):
        scale = (ridge * np.eye(p) + white[:i].T @ white[:i]) / (shrinkage + i)
        total += stats.multivariate_t(np.zeros(p), scale, df=shrinkage + i).logpdf(white[i])
    return total - p / 2 * np.linalg.slogdet(rows)[1]


def dense_total(sample, features, point, label, values):
    lam, priors = features.lambdas(point[None])[0], [own[0] for own in features._priors(point[None])]
    kernel, design = dense_kernel(sample, lam), features._designs(features.measures.covariates, label[:, None])[:, 0]
    groups = [label == k for k in range(features.n_classes)] if features.by_class else [label >= 0]
    return sum(dense_evidence(kernel[np.ix_(own, own)], design[own], values[own], *priors) for own in groups)


@pytest.mark.parametrize("tree", [True, False])
@pytest.mark.parametrize("covariance", ["shared", "by_class"])
def test_evidence_and_predictions_against_dense_algebra(covariance, tree):
    study = fossil_study(n_features=3)
    sample, features, _ = parts(
        pc.classifier(study, "label", FEATURES, covariates="x3", covariance=covariance, tree=tree)
    )
    points, values = np.random.default_rng(1).normal(size=(3, len(features.start))), features.measures.values
    priors = np.sum([own.log_prior(u) for own, u in zip(features.scalars, points.T, strict=True)], axis=0)
    dense = [dense_total(sample, features, point, sample.label, values) for point in points]
    assert np.ptp(features.log_density(points, features.start_values) - priors - dense) < 1e-6

    rows = np.array([sample.unlabelled[0], sample.labelled[1]])
    found = Predictor(features, points[0], features.start_values).predict(rows, features.measures.take(rows))[0]
    for row, densities in zip(rows, found, strict=True):
        totals = [
            dense_total(sample, features, points[0], np.where(np.arange(len(values)) == row, k, sample.label), values)
            for k in (-1, 0, 1)
        ]
        np.testing.assert_allclose(densities, np.array(totals[1:]) - totals[0], atol=1e-5)


def test_missing_and_noisy_features_are_integrated_out():
    sample, features, _ = parts(pc.classifier(fossil_study(60), "label", FEATURES))
    predictor, grid = Predictor(features, features.start, features.start_values), np.linspace(-15, 15, 1501)
    for row in (sample.unlabelled[0], sample.labelled[0]):
        rows, one = np.full(len(grid), row), features.measures.take(np.array([row]))
        many = features.measures.take(rows)
        many.values[:, 1] = grid
        densities = np.exp(predictor.predict(rows, many)[0]) * 0.02
        missing = one._replace(values=one.values * [1, np.nan])
        np.testing.assert_allclose(np.exp(predictor.predict(rows[:1], missing)[0, 0]), densities.sum(axis=0), rtol=1e-5)
        noisy = one._replace(errors=np.diag([0, 0.5**2])[None])
        wanted = stats.norm(one.values[0, 1], 0.5).pdf(grid) @ densities
        np.testing.assert_allclose(np.exp(predictor.predict(rows[:1], noisy)[0, 0]), wanted, rtol=0.03)


@pytest.mark.parametrize("tree", [True, False])
def test_imputation_against_the_exact_conditional(tree):
    """One cell is missing and another noisy. With the scalars fixed, their joint density is known on a grid."""
    study = fossil_study(pagel_lambda=0.9)
    traits, (a, b) = study.traits.assign(se=0.0), study.traits.dropna().index[:2]
    traits.loc[a, "x1"], traits.loc[b, "se"] = np.nan, 0.8
    _, features, _ = parts(pc.classifier(pc.Study(study.tree, traits), "label", FEATURES, se={"x2": "se"}, tree=tree))
    point, values, rng = features.start + 1, features.start_values, np.random.default_rng(1)
    draws = np.array([(values := features.impute(point, values, rng))[features.is_latent] for _ in range(1500)])
    grid, logs = np.stack(np.meshgrid(*[np.linspace(-5, 5, 33)] * 2), axis=-1).reshape(-1, 2), []
    for cells in grid:
        values = features.start_values.copy()
        values[features.is_latent] = cells
        errors = values - features.start_values
        logs.append(
            features.log_density(point[None], values)[0]
            - np.einsum("sf,sfg,sg", errors, features.error_precision, errors) / 2
        )
    weights = np.exp(np.subtract(logs, max(logs)))
    mean = np.average(grid, axis=0, weights=weights)
    sd = np.sqrt(np.average((grid - mean) ** 2, axis=0, weights=weights))
    np.testing.assert_allclose((draws.mean(axis=0) - mean) / sd, 0, atol=5 / np.sqrt(1000))
    np.testing.assert_allclose(draws.std(axis=0), sd, rtol=5 / np.sqrt(2000))


@pytest.mark.parametrize("name", ["star", "ladder", "polytomy", "zero branches", "fossils"])
def test_ancestry_against_enumeration(name):
    tree, base, point = pc.Tree.from_newick(f"[&R] {TREES[name]}"), np.array([0.3, 0.7]), np.array([[-1.0, -0.5]])
    frame = pd.DataFrame(
        {"label": [*"pqpq", *[None] * (tree.n_tips - 4)], "x": np.arange(tree.n_tips) ** 2.0}, tree.tips
    )
    sample, _, labels = parts(
        pc.classifier(pc.Study(tree, frame), "label", "x", class_prior=dict(zip("pq", base, strict=True)))
    )
    rate, epsilon = np.exp(-1), 1 / (1 + np.exp(0.5))
    seen, states = epsilon * base + (1 - epsilon) * np.eye(2), np.array(list(np.ndindex((2,) * tree.n_nodes)))
    steps = [expm(2 * rate * (base - np.eye(2)) * length) for length in tree.length]
    prior = base[states[:, 0]] * np.prod(
        [steps[v][states[:, tree.parent[v]], states[:, v]] for v in range(1, tree.n_nodes)], axis=0
    )
    tips = states[:, tree.tip_nodes]
    for row in range(tree.n_tips):
        others = sample.labelled[sample.labelled != row]
        wanted = (prior * seen[tips[:, others], sample.label[others]].prod(axis=1)) @ seen[tips[:, row]]
        np.testing.assert_allclose(labels.chances(point, np.array([row]))[0, 0], wanted / wanted.sum(), atol=1e-9)


def test_pymc_has_the_same_density():
    """Its joint density, over the conjugate density of what the sampler integrates out, is the sampler's."""
    study = fossil_study(n_features=3)
    traits = study.traits.assign(se=0.3)
    traits.loc[traits.dropna().index[0], "x1"] = np.nan
    model = pc.classifier(pc.Study(study.tree, traits), "label", FEATURES, covariates="x3", se={"x2": "se"})
    sample = model._spec.sample.take(training_rows(model._spec.sample))
    features, labels = halves(sample, model._spec.options, sample.trees[0])
    rng, logp, gaps = np.random.default_rng(1), model.pymc.compile_logp(mode="FAST_COMPILE"), []
    factor, intercept, white = np.array([[1.2, 0], [0.3, 0.9]]), rng.normal(size=(1, 2)), rng.normal(size=(3, 2))
    coefficients, covariance = np.vstack([intercept, white @ np.linalg.inv(factor)]), np.linalg.inv(factor @ factor.T)
    fixed = {"factor_diagonal_0_log__": 2 * np.log(np.diag(factor)), "factor_below_0": [0.3]}
    for u in rng.normal(size=(4, 6)):
        values = features.start_values + rng.normal(0, 0.3, features.is_latent.shape) * features.is_latent
        names = [f"{own.name}_{'log' if own.sd else 'interval'}__" for own in features.scalars + labels.scalars]
        point = dict(zip(names, u, strict=True)) | fixed | {"intercept_0": intercept, "white_effects_0": white}
        [own], errors = features.posteriors(u[None, :4], values), values - features.start_values
        conditional = stats.invwishart(own.degrees[0] + 1, own.scale[0]).logpdf(covariance)
        conditional += stats.matrix_normal(own.mean[0], own.unsure[0], covariance).logpdf(coefficients)
        ours = features.log_density(u[None, :4], values)[0] + labels.log_density(u[None, 4:])[0]
        ours -= np.einsum("sf,sfg,sg", errors, features.error_precision, errors) / 2
        gaps.append(logp(point | {"true_values": values[features.is_latent]}) - conditional - ours)
    assert np.ptp(gaps) < 1e-6
    point, key = point | {"true_values": values[features.is_latent]}, "epsilon_interval__"
    slope = model.pymc.compile_dlogp([model.pymc["epsilon"]], mode="FAST_COMPILE")(point)
    above, below = (logp(point | {key: point[key] + step}) for step in (1e-4, -1e-4))
    assert slope == pytest.approx([(above - below) / 2e-4], rel=1e-4)


def test_leaving_one_out_is_a_refit():
    study = fossil_study(40, n_classes=3)
    fit, traits = pc.classifier(study, "label", FEATURES, temper=False).fit(seed=1), study.traits
    held_out = pc.cross_validate(fit).probabilities
    for name in held_out.index[::20]:
        without = pc.Study(study.tree, traits.assign(label=traits["label"].drop(name)))
        refit = pc.classifier(without, "label", FEATURES, temper=False).fit(seed=2)
        np.testing.assert_allclose(held_out.loc[name], refit.classes().loc[name], atol=0.03)


def test_an_unlabelled_species_changes_no_other():
    study = fossil_study()
    traits = study.traits
    traits.loc[traits.dropna().index[0], "x1"] = np.nan
    outgroup = pc.graft(study.tree, "odd", beside=study.species, age=0, split_age=3 * study.tree.height)
    more = pd.concat([pd.DataFrame({"x1": [50, 60.0], "x2": -9.0}, ["odd", "odd"]), traits[::-1]])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        fits = [
            pc.classifier(pc.Study(*own), "label", FEATURES).fit(draws=40, chains=1, seed=1)
            for own in ((study.tree, traits), (outgroup, more))
        ]
        before, after = (fit.intervals() for fit in fits)
        assert fits[1].calls().loc["odd", "resembles_no_class"]
    pd.testing.assert_frame_equal(before, after.loc[before.index], atol=1e-6, check_like=True)


def test_repeats_give_the_error_of_a_mean():
    rng, study = np.random.default_rng(1), pc.simulate.classes(200, seed=1)
    within, rows = np.array([[0.25, 0.2], [0.2, 0.5]]), study.traits.iloc[np.arange(800) // 4].copy()
    rows[FEATURES] += rng.multivariate_normal([0, 0], within, 800)
    with pytest.warns(pc.InputWarning, match="individuals"):
        errors = pc.classifier(pc.Study(study.tree, rows), "label", FEATURES)._spec.sample.measures.errors
    np.testing.assert_allclose(errors.mean(axis=0), within / 4, rtol=0.25)


def test_the_estimator_passes_scikit_learns_checks():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        results = check_estimator(pc.BayesianClassifier())
    assert sum(result["status"] == "passed" for result in results) > 40


def wide_data(seed, n=36, p=60):
    rng, label = np.random.default_rng(seed), np.arange(n) % 3
    return rng.normal(size=(n, p)) / np.arange(1, p + 1) ** 0.3 + 0.4 * rng.normal(size=(3, p))[label], label


@pytest.mark.parametrize("covariance", ["shared", "by_class"])
def test_the_estimator_is_the_whole_model_at_its_mode(covariance):
    values, label = wide_data(1)
    fitted = pc.BayesianClassifier(covariance=covariance, temper=False).fit(values[6:], label[6:])
    frame = pd.DataFrame(values).add_prefix("x").assign(label=[*[None] * 6, *"abc" * 10])
    with pytest.warns(pc.InputWarning, match="rests on shrinkage"):
        sample, features, _ = parts(pc.classifier(frame, "label", list(frame)[:-1], covariance=covariance))
    point = np.log(list(fitted.scalars_.values()))
    nearby = features.log_density(point + np.vstack([np.zeros(3), np.eye(3), -np.eye(3)]) / 100, features.start_values)
    assert nearby.argmax() == 0
    logs = Predictor(features, point, features.start_values).predict(
        sample.unlabelled, features.measures.take(sample.unlabelled)
    )
    np.testing.assert_allclose(
        np.log(fitted.predict_proba(values[:6])), logs[0] - np.logaddexp.reduce(logs[0], axis=1)[:, None], atol=1e-5
    )


@settings(max_examples=10)
@given(st.integers(0, 100), st.floats(1e-4, 1e4))
def test_rotating_and_rescaling_change_nothing(seed, scale):
    values, label = wide_data(seed)
    moved = (values @ stats.ortho_group.rvs(60, random_state=seed) + 3) * scale
    found = [
        pc.BayesianClassifier(standardize=False).fit(own[6:], label[6:]).predict_proba(own[:6])
        for own in (values, moved)
    ]
    np.testing.assert_allclose(*found, atol=1e-3)


def test_a_new_class_is_novel():
    rng, label = np.random.default_rng(1), np.arange(120) % 6
    values = rng.normal(size=(120, 200)) + rng.normal(size=(6, 200))[label]
    training = (label > 0) & (np.arange(120) >= 30)
    novelty = pc.BayesianClassifier().fit(values[training], label[training]).novelty(values[~training])
    assert novelty[label[~training] == 0].min() > 0.9 and novelty[label[~training] > 0].max() < 0.1


def test_the_estimator_takes_a_tree():
    study = pc.simulate.classes(40, seed=3)
    known, unknown = study.traits.dropna(), study.traits[study.traits["label"].isna()]
    found = (
        pc.BayesianClassifier(tree=study.tree, random_state=1)
        .fit(known[FEATURES], known["label"])
        .predict_proba(unknown[FEATURES])
    )
    np.testing.assert_allclose(found, pc.classifier(study, "label", FEATURES).fit(seed=1).classes(), atol=0.04)


def test_a_resample_of_everything_is_the_fit():
    trained = pc.classifier(fossil_study(60), "label", FEATURES).fit(seed=1)._trained
    rng, rows, whole = np.random.default_rng(1), trained.sample.unlabelled, np.ones(len(trained.sample.names), int)
    mean = np.mean([trained.resampled(whole, rng)[0, rows] for _ in range(100)], axis=0)
    np.testing.assert_allclose(mean, trained.predict(rows), atol=0.03)
