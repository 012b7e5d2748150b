import sys

import numpy as np
import pytest
from matplotlib import pyplot
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

import phylocause as pc
from phylocause.models.shapes.classifying.detectors import outlier_factors, scorer
from phylocause.models.shapes.classifying.estimators import read_panel
from phylocause.models.shapes.classifying.hulls import hull_accuracy
from shape_cases import aligned, apes, assert_close, expected, invented, labelled, needs_reference, scattered

pytestmark = pytest.mark.filterwarnings("ignore::phylocause.InputWarning")


@needs_reference
def test_the_papers_classifiers_and_outlier_factors_on_the_guenons():
    shapes, wanted = aligned("guenons"), expected("guenons", "classification.json")
    y, folds = shapes.groups("group").codes, PredefinedSplit(shapes.table["fold"])
    estimators = {
        "2nn": KNeighborsClassifier(2),
        "2nn_distance_weighted": KNeighborsClassifier(2, weights="distance"),
        "logistic": read_panel("logistic")["logistic"],
        "svc": SVC(C=10, gamma=0.5, tol=1e-8),
        "lda": LinearDiscriminantAnalysis(),
    }
    for key, pcs in (("pc2", 2), ("pc10", 10), ("all", None)):
        x = pc.shapes.Aligner(pcs).fit_transform(shapes.raw.coordinates)
        for name, estimator in estimators.items():
            if case := wanted["cross_validation"][name].get(key):
                right = (cross_val_predict(estimator, x, y, cv=folds) == y).sum()
                assert abs(right - case["n_correct"]) <= (name in ("logistic", "svc"))
    unscaled = cross_val_predict(LogisticRegression(), shapes.coordinates.reshape(120, -1), y, cv=folds)
    assert abs((unscaled == y).sum() - wanted["cross_validation"]["logistic_unscaled_default"]["n_correct"]) <= 1
    known, lof = x[y > 0], wanted["lof"]
    assert_close(outlier_factors(x), lof["whole_sample"])
    assert_close(outlier_factors(known), lof["known_only"])
    assert_close([outlier_factors(np.vstack([known, one]))[-1] for one in x[y == 0]], lof["added_one_at_a_time"])
    assert_close(scorer("local_outlier_factor", known, y[y > 0], 0.05, 0)(x[y == 0]), lof["novelty_mode"])


def three_groups(n=10, apart=0.15, p=8):
    """They differ only in their first two points."""
    points = invented(3 * n, p, 2)
    points[:, :2] += apart * np.repeat(np.random.default_rng(1).normal(size=(3, 2, 2)), n, axis=0)
    return points, np.repeat(list("abc"), n)


def test_nothing_is_learnt_from_a_held_out_specimen_and_order_changes_nothing():
    points, group = three_groups(apart=0.04)
    result = pc.shapes.classify(labelled(points, group=group), "group", panel=["bayesian", "lda_2"], seed=1)
    held = (result.fold == 0).to_numpy()
    without = pc.shapes.classify(labelled(points[~held], group=group[~held]), "group", panel="lda_2", seed=1)
    for name in result.held_out:
        assert_close(without.classes(points[held], name), result.held_out[name][held], 1e-4)
    rng = np.random.default_rng(1)
    order, landmarks = rng.permutation(30), labelled(points, group=group)
    moved = pc.shapes.Landmarks(coordinates=scattered(points, rng)[order], table=landmarks.table.iloc[order])
    again = pc.shapes.classify(moved, "group", panel="bayesian", seed=1)
    assert_close(again.held_out["bayesian"].loc[landmarks.names], result.held_out["bayesian"], 1e-4)


def test_labels_that_mean_nothing_give_modest_probabilities():
    shapes = labelled(invented(30, 25), group=list("abc") * 10)
    assert pc.shapes.classify(shapes, "group", panel="bayesian", seed=1).table["log_loss"].item() < 1.2 * np.log(3)


def test_the_whole_panel_and_an_estimator_of_ones_own():
    points, group = three_groups(6, apart=0.4)
    shapes = labelled(points, group=[None, *group[1:]])
    result = pc.shapes.classify(shapes, "group", seed=1)
    assert len(result.table) == 9 and (result.table["accuracy"] > 0.75).all()
    assert result.classes().idxmax(axis=1).to_dict() == {"s0": "a"}
    assert pc.shapes.classify(shapes, "group", panel={"mine": SVC()}, seed=1).validation("mine").accuracy == 1


def test_xgboost_joins_the_panel_on_request_or_says_how_to_install_it(monkeypatch):
    result = pc.shapes.classify(apes(), "species", panel="xgboost", seed=1)
    assert result.validation("xgboost").accuracy > 0.9  # guessing gets a third
    monkeypatch.setitem(sys.modules, "xgboost", None)
    with pytest.raises(pc.InputError, match=r"Install phylocause\[xgboost\]"):
        pc.shapes.classify(apes(), "species", panel="xgboost")


def test_the_embedding_says_what_its_rings_mean():
    points, group = three_groups(6, apart=0.02)
    result = pc.shapes.classify(labelled(points, group=group), "group", panel="lda_2", seed=1)
    figure = result.plot("tsne")
    pyplot.close(figure)
    assert "a ring marks a wrong one" in figure.axes[0].get_xlabel()
    assert len(figure.axes[0].collections[-1].get_offsets()) == round(18 * (1 - result.validation("lda_2").accuracy))


def test_specimens_of_one_species_count_once():
    points, group = three_groups(8)
    shapes = labelled(points, diet=group, species=np.arange(24) // 2, sex=list("fm") * 12)
    assert len(pc.shapes.classify(shapes, "diet", species="species", panel="logistic", seed=1).fold) == 12
    with pytest.raises(pc.InputError, match="varies within"):
        pc.shapes.classify(shapes, "sex", species="species")


def test_an_unknown_ape_is_novel_alone_but_masked_by_its_own_kind():
    known, new = (apes().subset(where={"species": own}) for own in (["gorilla", "chimpanzee"], "orangutan"))
    result = pc.shapes.novelty(pc.procrustes(known), "species", new, seed=1)
    assert (result.table["probability"] > 0.5).mean() > 0.7 and (result.known["bayesian"] > 0).mean() < 0.05
    assert result.table["lof_together"].median() < 1.15 < result.table["local_outlier_factor"].median()


def test_the_trial_skips_sizes_that_a_group_cannot_fill():
    points, group = three_groups(apart=0.3)
    trial = pc.shapes.novelty_trial(
        labelled(points, group=group), "group", detectors=["bayesian", "local_outlier_factor"], seed=1
    )
    assert list(trial.table.index) == [1, 6] and (trial.table["bayesian"] > 0.95).all()
    assert trial.table["local_outlier_factor"][6] < trial.table["local_outlier_factor"][1]


def test_the_search_finds_the_points_that_differ():
    points, group = three_groups(p=10)
    result = pc.shapes.select_landmarks(
        labelled(points, group=group), "group", classifier="lda_2", population=12, generations=8, seed=1
    )
    assert result.runs[:2].mean(axis=None) > result.runs[2:].mean(axis=None) + 0.25


def test_hull_accuracy_counts_specimens_inside_another_groups_hull():
    square = np.array([[0, 0], [2, 0], [2, 2], [0, 2]])
    assert hull_accuracy(np.vstack([square, square + 1, [[9, 9], [8, 8]]]), np.repeat([0, 1, 2], [4, 4, 2])) == 0.8


def test_a_removal_is_the_analysis_of_what_is_left():
    removal = {"groups": ["gorilla"], "specimens": apes().names[-5:], "points": [2, 7]}
    result = pc.shapes.stress(apes(), "species", {"less": removal}, panel="lda_2", seed=1)
    left = pc.procrustes(apes().landmarks.subset(apes().names[59:-5], points=[1, 3, 4, 5, 6, 8]))
    assert_close(result.pairs["variance"]["less"].iloc[0], left.pca().proportions[:2].sum())
    assert (
        result.classifiers.loc["less"].item()
        == pc.shapes.classify(left, "species", panel="lda_2", seed=1).table["accuracy"].item()
    )
    assert set(result.nearest.xs("less")["on_plot"]) == {"chimpanzee", "orangutan"}
