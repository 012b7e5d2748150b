import dataclasses
import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import cut_tree
from scipy.spatial.distance import pdist, squareform
from sklearn.metrics import silhouette_samples

import phylocause as pc
from character_cases import each_study, matrix_of, needs_reference, published
from phylocause.models.characters.partitions import INPUTS, METHODS, Recipe, silhouettes
from phylocause.models.characters.resampling import matched


def with_published_distances(name):
    """The result that the authors' own rounded distances and clusters give."""
    raw, limits, theirs, authors, _ = published(name)
    ours = pc.cluster_taxa(raw, **limits, relevance=authors["relevance_cutoff"], k=max(authors["clusters"]), seed=1)
    used = ours.matrix.take(ours.matrix.find_taxa(theirs.index), np.arange(ours.matrix.shape[1]))
    labels = np.array(authors["clusters"]) - 1
    return pc.Clusters(dataclasses.replace(ours._record, used=used, distances=theirs.to_numpy(), labels=labels))


@needs_reference
@each_study
def test_the_published_partitions(name):
    raw, limits, theirs, authors, expected = published(name)
    k, labels = expected["clustering"]["k"], pd.Series(authors["clusters"], theirs.index)
    # Only centroid and median linkage give the authors' clusters of Brusatte's taxa.
    options = {
        "k": k,
        "relevance": authors["relevance_cutoff"],
        "method": "median" if name == "brusatte" else "average",
    }
    for decimals in (None, 3):
        clusters = pc.cluster_taxa(pc.entropy_filter(raw, **limits), decimals=decimals, **options)
        assert pc.partition_agreement(clusters, labels).matched == 1
    assert clusters.matrix.shape[1] == expected["distance"]["n_characters_used"]
    relevance = clusters.taxa()["relevance"][theirs.index]
    np.testing.assert_allclose(relevance, expected["distance"]["taxon_relevance"], atol=1e-9)
    assert clusters.hopkins == pytest.approx(expected["hopkins"]["mean"], abs=0.01)
    for method, on in itertools.product(("average", "complete", "single", "ward"), INPUTS):
        wanted, recipe = expected["clustering"][f"{method}_on_{on}"], Recipe(method, on)
        merges = recipe.merges(theirs.to_numpy())
        if wanted["order_independent"]:
            found = recipe.partitions(theirs.to_numpy(), np.array([k]), np.arange(len(theirs))[::-1])[0]
            assert (found + 1).tolist() == wanted["labels"]
        np.testing.assert_allclose(merges[:-4:-1, 2], wanted["top_heights"], atol=1e-8)


@needs_reference
@each_study
def test_the_published_statistics(name):
    *_, authors, expected = published(name)
    clusters = with_published_distances(name)
    first = clusters.correlations(2).iloc[: len(clusters.labels) - 1]
    np.testing.assert_allclose(first["correlation"], expected["correlation"]["first_row"][1:], atol=1e-9)
    np.testing.assert_allclose(first["p_not_valid"], expected["correlation"]["p_first_row"][1:], rtol=1e-6, atol=1e-12)
    np.testing.assert_allclose(first["correlation"], authors["correlation_first_row"][1:], atol=0.002)
    stress, table = clusters.stress(), clusters.table()
    np.testing.assert_allclose(stress["eigenvalue"][:5], expected["mds"]["eigenvalues"], rtol=1e-8)
    np.testing.assert_allclose(stress["stress"][:6], expected["mds"]["stress_k1_to_k6"], rtol=1e-8)
    for k, *wanted in authors.get("stress_k_unscaled_scaled", []):
        np.testing.assert_allclose(stress.loc[k, ["stress", "scaled_stress"]], wanted, atol=1e-6)
    if "mds_3d" in authors:
        np.testing.assert_allclose(clusters.mds().abs(), np.abs(authors["mds_3d"]), atol=1e-6)
    for own in expected["cluster_tests"]["clusters"]:
        found = table.loc[own["cluster"], ["size", "mean", "mean_outside"]].tolist()
        np.testing.assert_allclose(found, [own["size"], own["mean_within"], own["mean_between"]])
        if own["welch_p"] is not None:
            np.testing.assert_allclose(table.loc[own["cluster"], "p_not_valid"], own["welch_p"], rtol=1e-6)
    for own in authors["cluster_statistics"]:
        if (len(clusters.labels) - own["size"]) % 2:  # with an even number of outsiders, the authors' indexing slips
            np.testing.assert_allclose(table.loc[own["cluster"], "p_not_valid"], own["p"], rtol=1e-6)
        keys = [key for key in ("size", "min", "mean", "max", "sd") if own[key] is not None]
        np.testing.assert_allclose(table.loc[own["cluster"], keys].tolist(), [own[key] for key in keys], atol=0.00051)


@given(st.integers(0, 1000), st.integers(3, 15), st.sampled_from(["average", "single", "ward"]))
def test_cuts_and_silhouettes_match_the_libraries(seed, n, method):
    rng, recipe = np.random.default_rng(seed), Recipe(method, "distances")
    distances, counts = squareform(pdist(rng.random((n, 2)))), recipe.candidates(n)
    for k, labels in zip(counts, recipe.partitions(distances, counts, rng.permutation(n)), strict=True):
        assert labels.tolist() == pd.factorize(cut_tree(recipe.merges(distances), k)[:, 0])[0].tolist()
    labels = pd.factorize(np.append([0, 0, 1], rng.integers(4, size=n - 3)))[0]
    expected = silhouette_samples(distances, labels, metric="precomputed")
    np.testing.assert_allclose(silhouettes(distances, labels)[0], expected)


@given(st.integers(0, 1000), st.sampled_from(["complete", "single"]))
def test_tied_merges_are_cut_as_scipy_cuts_them(seed, method):
    recipe, distances = Recipe(method, "distances"), squareform(np.random.default_rng(seed).integers(1, 6, 45) / 8)
    counts = recipe.candidates(10)
    for k, labels in zip(counts, recipe.partitions(distances, counts, np.arange(10)), strict=True):
        assert labels.tolist() == pd.factorize(cut_tree(recipe.merges(distances), k)[:, 0])[0].tolist()


def three_groups():
    tree = pc.Tree.from_newick("((a:1,b:1,c:1):9,(d:1,e:1,f:1):9,(g:1,h:1,i:1):9);")
    return pc.simulate.characters(tree, 150, changes=1, seed=1)


@pytest.mark.parametrize("on", INPUTS)
@pytest.mark.parametrize("method", METHODS)
def test_every_method_finds_three_plain_groups(method, on):
    assert pc.cluster_taxa(three_groups(), method=method, on=on).labels.tolist() == [1, 1, 1, 2, 2, 2, 3, 3, 3]


def test_the_order_of_rows_does_not_break_ties():
    frame = pc.simulate.characters(pc.simulate.star(12), 5, seed=1).to_frame()
    clusters = (pc.cluster_taxa(frame.sample(frac=1, random_state=seed), k=4, on="distances") for seed in range(5))
    assert all(pc.partition_agreement(a, b).matched == 1 for a, b in itertools.pairwise(clusters))


def test_a_taxon_between_two_groups_is_the_unsteady_one():
    frame = three_groups().to_frame()
    differing = np.flatnonzero(frame.loc["a"] != frame.loc["d"])
    frame.loc["hybrid"] = frame.loc["a"].mask(np.isin(np.arange(150), differing[::2]), frame.loc["d"])
    clusters = pc.cluster_taxa(frame, k=3, seed=1)
    stability = clusters.stability(100, cores=1)
    shares = stability.table["resamples"]
    assert shares["hybrid"] < 0.9 < shares.drop("hybrid").min()
    assert stability.table.loc["hybrid", "otherwise"] == f"cluster {3 - clusters.labels['hybrid']}"
    assert stability.together.loc["hybrid", ["a", "d", "g"]].sum() == pytest.approx(1, abs=0.05)
    assert clusters.stability(100, cores=2).placements.equals(stability.placements)


def test_places_are_matched_without_the_taxon_itself():
    assert matched(np.array([0, 0, 0, 1, 1, 2, 0]), np.array([1, 1, 0, 0, 0, 1, 2])).tolist() == [3, 3, 2, 2, 2, 1, 0]


def test_the_bootstrap_of_correlations_matches_a_literal_one():
    matrix, rng = three_groups().subset(characters=[f"c{n}" for n in range(1, 31)]), np.random.default_rng(0)
    found, literal = pc.cluster_taxa(matrix, seed=1).correlations(400).loc["a", "d"], []
    for _ in range(400):
        cells = matrix.cells[:, rng.integers(30, size=30)]
        literal.append(np.corrcoef((cells[:, None] != cells).mean(axis=2))[0, 3])
    assert found["sd"] == pytest.approx(np.std(literal), rel=0.25)
    assert found["same_sign"] == pytest.approx(np.mean(np.array(literal) * found["correlation"] > 0), abs=0.13)


def test_agreement_and_the_network_use_the_taxa_in_common():
    first = {"A a": 1, "b": 1, "c": 2, "d": 2, "e": 2}
    second = {"A_a": "x", "b": "x", "c": "x", "d": "y", "f": "y"}
    agreement = pc.partition_agreement(first, second)
    assert (agreement.matched, agreement.rand, agreement.adjusted_rand) == (0.75, 0.5, 0)
    assert agreement.left_out == ["e", "f"]
    graph = pc.cluster_network({"one": first, "two": second})
    assert graph.edges["A a", "b"] == {"together": 2, "compared": 2, "weight": 1, "partitions": "one; two"}
    assert (graph.edges["c", "d"]["weight"], graph.edges["d", "f"]["weight"], graph.size()) == (0.5, 1, 7)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"k": 4}, "less than"), ({"k": 2.5}, "whole number"), ({"method": "wards"}, "Did you mean 'ward'")],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(pc.InputError, match=message):
        pc.cluster_taxa(matrix_of(a="0 1", b="1 1", c="1 0", d="0 0"), **options)
