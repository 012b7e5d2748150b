import numpy as np
import pandas as pd
import pytest
from scipy import stats

import phylocause as pc
from phylocause.models.shapes.classical.least_squares import wilks_test
from shape_cases import apes, assert_close, invented, labelled, scattered
from support import TREES

pytestmark = pytest.mark.filterwarnings("ignore::phylocause.InputWarning")
QUICK = {"permutations": 0, "bootstrap": 0}


def test_the_figures_that_zelditch_prints():
    assert wilks_test(0.0109, 28, 1, 36)["wilks_F"] == pytest.approx(29.1, abs=0.1)
    assert wilks_test(0.151, 28, 1, 74)["wilks_F"] == pytest.approx(9.46, abs=0.03)


def test_dummy_codes_and_hotellings_test_are_one_analysis():
    shapes = apes().subset(where={"species": "gorilla"})
    female, male = (shapes.subset(where={"sex": sex}).coordinates.mean(axis=0) for sex in ("female", "male"))
    treatment, summed = (pc.shapes.regression(shapes, "sex", coding=coding, **QUICK) for coding in ("treatment", "sum"))
    assert_close(treatment.coefficients, [female, male - female])
    assert_close(summed.coefficients, [(female + male) / 2, (male - female) / 2])
    pair = pc.shapes.manova(shapes, "sex", **QUICK).pairs.iloc[0]
    assert_close([pair["F"], pair["distance"]], [treatment.table["wilks_F"].iloc[0], np.linalg.norm(male - female)])


def test_terms_keep_the_order_in_which_they_were_written():
    for terms in (["sex", "log(size)"], ["log(size)", "sex"]):
        table = pc.shapes.regression(apes(), " * ".join(terms), **QUICK).table
        assert list(table.index[:3]) == [*terms, ":".join(terms)]


def test_resampling_does_not_depend_on_how_the_specimens_lie_or_are_ordered():
    rng, table = np.random.default_rng(1), apes().table
    order = rng.permutation(len(table))
    points = scattered(apes().raw.coordinates, rng, rescale=False)[order]
    moved = pc.procrustes(pc.shapes.Landmarks(coordinates=points, table=table.iloc[order]))
    for analysis in (pc.shapes.mancova, pc.shapes.manova):
        first, second = (analysis(own, "sex", permutations=99, bootstrap=99, seed=1) for own in (apes(), moved))
        for name, own in first.tables().items():
            pd.testing.assert_frame_equal(own, second.tables()[name], rtol=1e-5)


def growing(seed, bend=0.0, rate=0.1, n=30):
    rng, x = np.random.default_rng(seed), np.linspace(-1, 1, n)[:, None, None]
    slope, curve = rate * np.random.default_rng(1000).normal(size=(2, 7, 2))
    mean = invented(1, 7, 2, noise=0) + x * slope + bend * x**2 * curve
    columns = {"x": x.ravel(), "group": ["a", "b"] * (n // 2)}
    return pc.procrustes(labelled(mean + 0.04 * rng.normal(size=mean.shape), **columns)), pc.procrustes(
        labelled(mean, **columns)
    )


@pytest.mark.parametrize("rate", [0.0, 0.1])
def test_permutation_tests_hold_their_level_and_intervals_cover(rate):
    runs, p, covered = 50, [], 0
    for seed in range(runs):
        shapes, truth = growing(seed, rate=rate)
        fit = pc.shapes.mancova(shapes, "group", "x", permutations=99, bootstrap=199, seed=seed)
        straight = pc.shapes.linearity(shapes, "x", permutations=39, seed=seed)
        p.append([*fit.table["p_permutation"][1:3], *fit.pairs[["p_angle", "p_length"]].iloc[0], *straight.table["p"]])
        length = np.linalg.norm(truth.coordinates[-1] - truth.coordinates[0]) / 2
        covered += fit.slope_lengths["low"].iloc[0] - 1e-9 <= length <= fit.slope_lengths["high"].iloc[0]
    assert (np.array(p) <= 0.1).sum(axis=0).max() <= stats.binom.ppf(0.999, runs, 0.1)
    assert abs(np.mean(p, axis=0) - 0.5).max() < 4.5 * np.sqrt(1 / 12 / runs)
    assert covered >= stats.binom.ppf(0.001, runs, 0.95)


def test_the_checks_of_linearity_find_a_curve():
    verdicts = pc.shapes.linearity(growing(1, bend=1.5)[0], "x", seed=1).table["verdict"]
    assert (verdicts[:3] == "curved").all()


def test_standardising_keeps_residuals_and_removes_each_groups_slope():
    sizes = {"chimpanzee": 200, "gorilla": 250, "orangutan": 210}
    shapes = pc.shapes.standardize(apes(), "species", size=sizes)
    for species, size in sizes.items():
        own = apes().subset(where={"species": species})
        (intercept, slope), x = (
            pc.shapes.regression(own, **QUICK).coefficients,
            np.log(own.centroid_size)[:, None, None],
        )
        residuals = own.coordinates - intercept - slope * x
        assert_close(shapes.subset(own.names).coordinates, intercept + slope * np.log(size) + residuals)
    with pytest.warns(pc.InputWarning, match="extrapolated"):
        pc.shapes.standardize(apes(), "species", size=20)


def test_new_specimens_are_assigned_as_the_known_ones_were():
    cva = pc.shapes.cva(apes(), "sex")
    found = cva.assign(scattered(apes().raw.coordinates, np.random.default_rng(1)))
    assert found.idxmax(axis=1).tolist() == cva.assignments["assigned"].tolist()


def test_more_coordinates_than_specimens():
    shapes = pc.procrustes(labelled(invented(12, 20), group=list("ab") * 6))
    with pytest.warns(pc.InputWarning, match="first 5 principal components"):
        assert 0 < pc.shapes.manova(shapes, "group", seed=1).table["wilks"].iloc[0] < 1


@pytest.mark.parametrize("name", [name for name in TREES if name != "two tips"])
def test_methods_on_trees_match_dense_formulas(name):
    tree, rng = pc.Tree.from_newick(f"[&R] {TREES[name]}"), np.random.default_rng(1)
    n, covariance = tree.n_tips, tree.covariance().to_numpy()
    frame = pd.DataFrame(rng.normal(size=(n, 3)), tree.tips, ["x", "y[a]", "y[b]"])
    study, y, precision = pc.Study(tree, frame), frame.to_numpy()[:, 1:], np.linalg.inv(covariance)
    z = y - precision.sum(axis=0) @ y / precision.sum()
    k = np.trace(z.T @ z) / np.trace(z.T @ precision @ z) / ((np.trace(covariance) - n / precision.sum()) / (n - 1))
    assert_close(pc.shapes.kmult(study, "y", permutations=0).K, k)
    x = np.column_stack([np.ones(n), frame["x"]])
    assert_close(
        pc.shapes.pgls(study, "y ~ x", **QUICK).coefficients, np.linalg.solve(x.T @ precision @ x, x.T @ precision @ y)
    )
    assert_close(
        pc.shapes.phylogenetic_pca(study, "y").variances, np.linalg.eigvalsh(z.T @ precision @ z / (n - 1))[::-1]
    )
    assert_close(abs(pc.shapes.paca(study, "y").components), abs(np.linalg.svd(covariance @ (y - y.mean(axis=0)))[2]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pc.shapes.mancova(apes(), "specis"), "Did you mean 'species'"),
        (lambda: pc.shapes.mancova(apes().subset(apes().names[:61]), "species"), "'chimpanzee' has fewer"),
        (lambda: pc.shapes.cva(apes(), "species", pcs=13), "from 1 to 12"),
        (lambda: pc.shapes.regression(pc.procrustes(apes().aligned)), "constant"),
        (lambda: pc.shapes.standardize(apes(), "species", size={"gorilla": 200}), "'chimpanzee'"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(pc.InputError, match=message):
        call()


@pytest.mark.filterwarnings("ignore::phylocause.InputWarning")
@pytest.mark.parametrize("common", [False, True])
def test_groups_that_differ_only_in_size_are_alike_once_standardised(common):
    found, codes = [], np.repeat([0, 1, 2], 10)
    for seed in range(40):
        rng = np.random.default_rng(seed)
        logs = 0.2 * rng.normal(size=30) + 0.4 * codes
        units = pc.procrustes(invented(30, 5, 2, seed) + logs[:, None, None] * rng.normal(0, 0.1, (5, 2))).aligned
        shapes = pc.procrustes(labelled(units * np.exp(logs)[:, None, None], group=np.array(list("abc"))[codes]))
        moved = pc.shapes.standardize(shapes, "group", common=common)
        fit = pc.shapes.manova(moved, "group", permutations=39, bootstrap=0, seed=seed)
        found.append(
            [*fit.table.iloc[0][["p_permutation", "p_wilks"]], *fit.pairs.iloc[1][["p_permutation", "p_hotelling"]]]
        )
    assert (abs(np.mean(found, axis=0) - 0.5) < 3.5 / np.sqrt(12 * 40)).all()
    assert_close(fit.pairs["distance"].iloc[1], fit.distances.iloc[0, 2])
    if common:
        ancova = pc.shapes.regression(shapes, "log(size) + group", permutations=0, bootstrap=0).table
        assert_close(fit.table.loc["group", ["F", "wilks", "p_wilks"]], ancova.loc["group", ["F", "wilks", "p_wilks"]])


def test_too_few_permutations_for_many_pairs_are_not_read_as_no_difference():
    summary = pc.shapes.manova(apes(), "species", permutations=19, bootstrap=0).summary()
    assert "3 of 3 pairs differ by Hotelling's test. By permutation, none could with under 59" in summary
