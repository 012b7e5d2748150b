import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytensor.compile.mode import Mode
from scipy import stats
from scipy.special import logsumexp

import phylocause as pc
from character_cases import grafted, matrix_of, mkv_logs, pattern_chance, quartile_rates
from phylocause.graphs.layout import lay_out
from phylocause.models.characters.likelihood import MkData, Points, is_variable
from phylocause.models.characters.null import simulator
from phylocause.models.characters.reference import (
    branch_shares,
    fit_reference,
    is_branch,
    log_posterior,
    neighbour_joining,
    with_lengths,
)
from support import TREES

pytestmark = pytest.mark.filterwarnings("ignore::phylocause.InputWarning")
ROWS = {
    "a": "0 0 2 0 1 0 0&1 0 1 1 0",
    "b": "1 0 0 1 1 ? 2 0 0 1 1",
    "c": "1 1 ? 1 0 0 0 0 1 - 0",
    "d": "0 1 5 ? 0 ? 1 0 1 0 1",
    "e": "0 1 5 0 0 ? 1 0 0 0 1",
    "f": "1 0 0 0 1 ? 2 0 0 1 1",
    "q": "0 ? 2 1 0 1 1&2 1 0 1 ?",
}


def small_case(newick, extra=()):
    layout = lay_out(pc.Tree.from_newick(newick))
    matrix = matrix_of(**{taxon: ROWS[taxon] for taxon in (*layout.tips, *extra)})
    matrix = matrix.subset(characters=np.array(matrix.characters)[is_variable(matrix.cells)])
    return layout, matrix, MkData.of(layout, matrix.cells), 2.5 * branch_shares(layout)


@pytest.mark.parametrize("name", ["star", "polytomy", "zero branches", "fossils", "one-child root"])
def test_the_likelihood_and_its_gradient_match_the_dense_twin(name):
    layout, matrix, data, lengths = small_case(TREES[name])
    assert data.evaluate(lengths, 0.7).value == pytest.approx(
        mkv_logs(with_lengths(layout, lengths), matrix, 0.7).sum()
    )
    _, by_length, by_shape = log_posterior(data, lengths, -0.3)
    direction = np.random.default_rng(0).normal(size=len(lengths)) * lengths * is_branch(layout)
    ends = [log_posterior(data, lengths + step * direction, -0.3 + step)[0] for step in (-1e-5, 1e-5)]
    assert by_length @ direction + by_shape == pytest.approx((ends[1] - ends[0]) / 2e-5, rel=1e-4)


@pytest.mark.parametrize("name", ["polytomy", "fossils"])
def test_trying_a_branch_is_the_likelihood_of_the_grafted_tree(name):
    layout, matrix, data, lengths = small_case(TREES[name], "q")
    tree, nodes = with_lengths(layout, lengths), np.flatnonzero(is_branch(layout))
    points = Points(nodes, np.array([0.9, 0.3]), np.array([0.01, 0.4, 2.0]))
    found = data.evaluate(lengths, 0.7, points=points)
    expected = [mkv_logs(grafted(tree, node, 0.3, 0.4, "q"), matrix, 0.7).sum() for node in nodes]
    np.testing.assert_allclose(found.value + found.logs[:, 1, 1], expected, rtol=1e-7)


@pytest.mark.parametrize("row", ["0 0 1 1 ?", "0 0 1 2 0"])
def test_simulated_patterns_have_their_exact_chances_within_their_kind(row):
    layout, count = lay_out(pc.Tree.from_newick("((a:0.2,(b:3,c:0.5):1):1,d:0.1,e:2);")), 20_000
    matrix = matrix_of(**dict(zip(layout.tips, row.split(), strict=True)))
    lengths, scored, k = branch_shares(layout), matrix.cells[:, 0] > 0, len(matrix.columns[0].states)
    data = MkData.of(layout, np.tile(matrix.cells, count))
    drawn = data.simulate(lengths, np.full(count, 2.0), np.random.default_rng(1))
    assert not drawn[:, ~scored].any()

    def kind(states):
        return len(set(states)) > 1, (np.unique(states, return_counts=True)[1] > 1).sum() > 1

    patterns = [
        own for own in itertools.product(range(k), repeat=scored.sum()) if kind(own) == kind(matrix.cells[scored, 0])
    ]
    tree, tips = with_lengths(layout, lengths), np.array(layout.tips)[scored]
    chances = [pattern_chance(tree, {tip: [s] for tip, s in zip(tips, own, strict=True)}, k, 2.0) for own in patterns]
    counts = [(drawn[:, scored] == 1 << np.array(own)).all(axis=1).sum() for own in patterns]
    assert stats.chisquare(counts, count * np.array(chances) / sum(chances)).pvalue > 1e-4


@pytest.mark.parametrize("row", ["0 0 1 1 ?", "0 0 1 1 2", "0 0 1 1 2&3"])
def test_the_chance_of_an_informative_character_matches_enumeration(row):
    layout = lay_out(pc.Tree.from_newick("((a:0.2,(b:3,c:0.5):1):1,d:0.1,e:2);"))
    data = MkData.of(layout, matrix_of(**dict(zip(layout.tips, row.split(), strict=True))).cells).informative()
    lengths, k, tips = 3 * branch_shares(layout), data.n_states[0], np.array(layout.tips)[data.cells[0] > 0]
    tree, sums = with_lengths(layout, lengths), np.zeros(2)
    for states in itertools.product(range(k), repeat=len(tips)):
        allowed, counts = {tip: [state] for tip, state in zip(tips, states, strict=True)}, np.bincount(states)
        chance = sum(pattern_chance(tree, allowed, k, rate) for rate in quartile_rates(0.7))
        sums += chance * np.array([(counts > 1).sum() > 1, (counts > 0).sum() > 1])
    assert data.informative_chances(lengths, 0.7)[0] == pytest.approx(sums[0] / sums[1])


def test_simulations_keep_the_gaps_and_polymorphisms_in_their_rows():
    clusters = pc.cluster_taxa(matrix_of(**dict(reversed(ROWS.items()))))
    drawn = simulator(clusters._record, None, False).draw(np.random.default_rng(0))
    assert (np.bitwise_count(drawn) == np.bitwise_count(clusters.matrix.cells)).all()


def path_lengths(tree, tips):
    shared = tree.covariance().loc[tips, tips].to_numpy()
    return np.diag(shared)[:, None] + np.diag(shared) - 2 * shared


@settings(max_examples=15)
@given(st.integers(0, 1000), st.integers(3, 12))
def test_neighbour_joining_recovers_a_tree_from_its_distances(seed, n):
    tree = pc.simulate.birth_death(n, fossils=True, seed=seed)
    distances = path_lengths(tree, tree.tips)
    np.testing.assert_allclose(path_lengths(neighbour_joining(distances, tree.tips), tree.tips), distances, atol=1e-9)


def test_fitted_lengths_recover_the_true_ones():
    tree = pc.simulate.yule(12, seed=2)
    found = fit_reference(pc.simulate.characters(tree, 3000, changes=4, rate_shape=2, seed=1), None, False).tree
    ours, true = (path_lengths(own, tree.tips) / own.total_length for own in (found, tree))
    np.testing.assert_allclose(ours, true, atol=0.04)
    assert found.total_length == pytest.approx(4, rel=0.2)


def test_one_tree_gives_even_p_values_while_the_papers_test_always_rejects():
    ours, papers = [], []
    for seed in range(30):
        tree = pc.simulate.yule(14, seed=seed)
        clusters = pc.cluster_taxa(
            pc.simulate.characters(tree, 80, missing=0.2, seed=seed), entropy_limit=0.5, seed=seed
        )
        ours.append(clusters.test(tree, simulations=19).p_value)
        papers.append(clusters.table()["p_not_valid"].min())
    assert np.mean(ours) == pytest.approx(0.525, abs=3.5 * 0.29 / np.sqrt(30))
    assert np.mean(np.array(papers) < 0.05) > 0.9


def test_unrelated_groups_are_more_clustered_than_a_tree_that_joins_them_closely():
    tree = pc.Tree.from_newick("(((a:2,b:2):1,(c:2,d:2):1):0.3,((e:2,f:2):1,(g:2,h:2):1):0.3);")
    clusters = pc.cluster_taxa(pc.simulate.characters(tree, changes=1, unrelated=[["a", "d"]], seed=1), seed=1)
    test = clusters.test(tree, simulations=99)
    assert (test.p_value, test.verdict) == (0.01, "more clustered than this tree")
    assert "no evidence of separate ancestry" in test.summary()
    assert clusters.test(tree, simulations=99, estimate_lengths=True).p_value > 0.05


@pytest.fixture(scope="module")
def placement():
    tree = pc.Tree.from_newick(TREES["polytomy"])
    return pc.place_taxon(matrix_of(**ROWS), "q", tree, clades={"abc": ["a", "c"]}, seed=1, cores=1)


def test_placement_matches_plain_sampling_from_the_prior(placement):
    spec, rng, count = placement._record.spec, np.random.default_rng(0), 3000
    changes, shape, stalk = (rng.lognormal(*prior, count) for prior in spec.priors.values())
    points = (Points(spec.nodes, rng.random(2), own[None]) for own in stalk)
    logs = np.array([logsumexp(spec.log_joint(*own), axis=(1, 2)) for own in zip(changes, shape, points, strict=True)])
    weights = np.exp(logs - logsumexp(logs))
    expected, totals = weights.sum(axis=0), weights.sum(axis=1)
    error = np.linalg.norm(weights - totals[:, None] * expected, axis=0)
    found = placement.branches().loc[spec.nodes]
    assert (abs(found["probability"] - expected) < 4.5 * np.hypot(error, found["error"])).all()
    drawn = np.log(placement.idata.posterior["changes"].values)
    bound = 4.5 * drawn.std() * np.sqrt(1 / placement._record.ess + totals @ totals)
    assert drawn.mean() == pytest.approx(totals @ np.log(changes), abs=bound)


def test_a_group_sums_its_branches(placement):
    branches, groups = placement.branches(), placement.groups()
    inside = branches[[set(clade) <= set("abc") for clade in branches["clade"]]]
    assert groups.loc["abc", "probability"] == pytest.approx(inside["probability"].sum())
    assert groups.loc["abc", "on_stem"] == pytest.approx(inside["probability"][inside["clade"].map(len) == 3].item())
    assert (groups["probability"].sum(), groups.loc["abc", "prior"]) == pytest.approx((1, 4 / 8))


def test_the_pymc_model_has_the_twins_density_and_a_gradient(placement):
    spec, model = placement._record.spec, placement.pymc
    tree, matrix = with_lengths(spec.layout, 3 * spec.shares), matrix_of(**ROWS)
    logs = [mkv_logs(grafted(tree, node, 0.5, 2 * 3 / 8, "q"), matrix, 0.7).sum() for node in spec.nodes]
    priors = stats.norm.logpdf(np.log([3, 0.7, 2]), [np.log(6) / 2, 0, 0], [1.5, 1, 1.5]).sum() + np.log(0.25)
    point = dict(zip(model.initial_point(), [*np.log([3, 0.7, 2]), 0.0], strict=True))
    mode = Mode(linker="py", optimizer="fast_compile")
    logp = model.compile_logp(mode=mode)
    assert logp(point) == pytest.approx(logsumexp(logs) - np.log(8) + priors)
    slopes = [(logp(point | {name: value + 1e-6}) - logp(point)) / 1e-6 for name, value in point.items()]
    np.testing.assert_allclose(model.compile_dlogp(mode=mode)(point), slopes, atol=1e-4)


def test_a_characters_evidence_is_what_hiding_it_takes_away():
    tree = pc.simulate.yule(10, seed=3)
    frame, taxon = pc.simulate.characters(tree, 150, seed=1).to_frame(), tree.tips[4]
    frame.loc[taxon, frame.columns[12:]] = "?"
    whole = pc.place_taxon(frame, taxon, tree, seed=1)
    best, evidence = whole.branches().index[0], whole.evidence()["log_odds"]
    assert len(evidence) == 12
    without = pc.place_taxon(frame.drop(columns=evidence.index[0]), taxon, tree, seed=1)
    (a, a_error), (b, b_error) = (own.branches().loc[best, ["probability", "error"]] for own in (whole, without))
    # The evidence is found at the best rates alone, which accounts for the first term.
    bound = 0.05 + 4 * np.hypot(a_error / a / (1 - a), b_error / b / (1 - b))
    assert evidence.iloc[0] == pytest.approx(np.log(a / (1 - a) * (1 - b) / b), abs=bound)
    assert evidence.iloc[0] > 2 * bound
