import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import expm
from scipy.special import logsumexp

import phylocause as pc
from markov_twin import frame, generator, likelihood, root_vector, study_of, with_one_event
from phylocause.graphs.layout import lay_out
from phylocause.inference.markov.likelihood import GRADIENT, VALUE, run
from phylocause.models.markov.states import joint_space
from phylocause.models.variables import Factor
from support import TREES, random_trees


def problem(tree, k, seed, root="equal"):
    rng, layout = np.random.default_rng(seed), lay_out(tree)
    allowed = np.eye(k, dtype=bool)[rng.integers(k, size=tree.n_tips)] | (rng.random((tree.n_tips, k)) < 0.15)
    space = joint_space(layout, [Factor("x", "x", tuple("abcde"[:k]), allowed[layout.order])], [root])
    return space, allowed, np.exp(rng.normal(rng.uniform(-3, 2), 1.5, (2, k, k)))


def numeric_gradient(function, rates):
    gradient = np.zeros_like(rates)
    for index in np.ndindex(rates.shape):
        step = np.zeros_like(rates)
        step[index] = 1e-5 * rates[index]
        gradient[index] = (function(rates + step) - function(rates - step)) / 2e-5
    return gradient


@settings(max_examples=40, derandomize=True, deadline=None)
@given(random_trees(), st.integers(2, 5), st.sampled_from(["equal", "stationary", "fitzjohn"]), st.integers(0, 10**6))
def test_the_likelihood_and_its_gradient_match_the_twin(tree, k, root, seed):
    space, allowed, rates = problem(tree, k, seed, root)
    pruning = space.pruning()
    pruning.rates[0] = rates[0] * tree.height
    assert run(pruning, GRADIENT) == pytest.approx(np.log(likelihood(tree, allowed, rates[0], root)), abs=1e-8)
    expected = numeric_gradient(lambda q: np.log(likelihood(tree, allowed, q, root)), rates[0])
    np.testing.assert_allclose(pruning.gradient[0] * pruning.rates[0], expected, atol=2e-6)


@settings(max_examples=12, derandomize=True, deadline=None)
@given(random_trees(7), st.integers(2, 4), st.integers(0, 10**6))
def test_the_sum_over_an_events_places_equals_brute_force(tree, k, seed):
    space, allowed, rates = problem(tree, k, seed)
    pruning, terms = space.pruning(0.5), with_one_event(tree, allowed, *rates)
    pruning.rates[:] = rates * tree.height
    assert run(pruning, GRADIENT) == pytest.approx(np.log(terms.sum()), abs=1e-9)
    by_node = np.bincount(space.layout.place, terms / terms.sum(), space.layout.n_nodes)
    np.testing.assert_allclose(pruning.cuts[2], by_node, atol=1e-10)

    def value(scaled):
        own = space.pruning(0.5)
        own.rates[:] = scaled
        return run(own, VALUE)

    np.testing.assert_allclose(pruning.gradient * pruning.rates, numeric_gradient(value, pruning.rates), atol=2e-6)


@pytest.mark.parametrize("scale", [3.0, 300.0])
def test_long_branches_chained_by_length_match_the_twin(scale):
    tree = pc.Tree.from_newick("(((a:1,b:1):0.02,c:9):0.5,((d:1.01,e:0.3):0.31,f:0.001,g:2):0.7);")
    space, allowed, _ = problem(tree, 5, 1)
    rates = np.exp(np.random.default_rng(0).normal(-2, 1, (5, 5)))
    rates[0, 1] = scale
    pruning = space.pruning()
    pruning.rates[0] = rates * tree.height
    assert run(pruning, GRADIENT) == pytest.approx(np.log(likelihood(tree, allowed, rates)), abs=1e-9)
    assert pruning.series[0].extent[2] > 1
    expected = numeric_gradient(lambda q: np.log(likelihood(tree, allowed, q)), rates)
    np.testing.assert_allclose(pruning.gradient[0] * pruning.rates[0], expected, atol=2e-6)


@pytest.mark.parametrize("newick", ["(((a:1,b:2):1,c:1):1,(d:1,e:1):2);", "(((a:1,b:2):1,c:1,d:1,e:1):1,f:2);"])
def test_tips_that_only_the_event_can_explain_have_their_likelihood(newick):
    tree, rates = pc.Tree.from_newick(newick), np.array([[[0, 0.7], [0, 0]], [[0, 0.2], [0, 0]]])
    allowed, layout = np.eye(2, dtype=bool)[[int(tip not in "ab") for tip in tree.tips]], lay_out(tree)
    pruning = joint_space(layout, [Factor("x", "x", ("p", "q"), allowed[layout.order])], ["q"]).pruning(0.5)

    def twin(both):
        vectors = [root_vector(tree, allowed, both[0], clade=v, clade_rates=both[1]) for v in range(1, tree.n_nodes)]
        return np.log(tree.length[1:] @ np.array(vectors)[:, 1] / tree.total_length / 2)

    pruning.rates[:] = rates * tree.height
    assert run(pruning, GRADIENT) == pytest.approx(twin(rates), abs=1e-9)
    np.testing.assert_allclose(pruning.gradient * pruning.rates, numeric_gradient(twin, rates), atol=2e-6)
    pruning.characters.inside[:, layout.branches.tip_nodes[-1]] = 0.0
    assert run(pruning, GRADIENT) == -np.inf


def test_an_event_alone_explains_one_tip_deep_in_a_large_tree():
    """Every other tip is lost at once, so the weights that pass down the ladder are tiny."""
    n, newick = 400, "(odd:1,t0:1)"
    for number in range(1, n):
        newick = f"({newick}:0.001,t{number}:1)"
    layout = lay_out(pc.Tree.from_newick(newick + ";"))
    allowed = np.eye(3, dtype=bool)[[2 if tip == "odd" else 1 for tip in layout.tips]]
    pruning = joint_space(layout, [Factor("x", "x", tuple("pqr"), allowed)], ["p"]).pruning(0.5)
    pruning.rates[:, 0, 1] = 1e-3 * layout.height
    # The other tips alone, with the odd one missing, times the event's place and its redraw.
    others = joint_space(layout, [Factor("x", "x", tuple("pqr"), allowed | allowed[:, 2:])], ["p"]).pruning()
    others.rates[:] = pruning.rates
    assert run(pruning, VALUE) == pytest.approx(run(others, VALUE) + np.log(0.5 / layout.tree.total_length / 3))


@pytest.mark.parametrize("name", TREES)
def test_marginals_match_the_twin_on_awkward_trees(name):
    tree = pc.Tree.from_newick(TREES[name])
    space, allowed, rates = problem(tree, 3, 1)
    marginals, place = space.marginals(rates[0] * tree.height), space.layout.place
    for node in np.flatnonzero(place >= 0):
        held = [root_vector(tree, allowed, rates[0], held=(node, state)).mean() for state in range(3)]
        np.testing.assert_allclose(marginals[place[node]], held / np.sum(held), atol=1e-10)


@pytest.mark.parametrize("rate", [1e-12, 1e-3, 1.0, 1e4])
def test_a_chain_without_eigenvectors_is_accurate_in_its_smallest_entries(rate):
    tree, rates = pc.Tree.from_newick("(a:1,b:1,c:1);"), np.diag([rate] * 3, 1)
    # Three steps at one rate are a Poisson tail, which SciPy's expm would round to zero.
    from scipy.stats import poisson

    value = pc.mk_loglik(study_of(tree, x="ddb"), "x", frame(rates), root="a")
    expected = 2 * poisson.logsf(2, rate) + poisson.logpmf(1, rate)
    assert value == (pytest.approx(expected, rel=1e-9) if rate < 700 else -np.inf)


def test_nothing_underflows_at_100_000_tips():
    n, rates = 100_000, frame([[0, 0.3], [0.1, 0]])
    states, chance = np.repeat(["a", "b"], [45_000, 55_000]), expm(generator(rates))
    # In a star whose like tips are neighbours, each half alone rules the other's state out by e**-50,000.
    star = pc.simulate.star(n).rename({f"t{i + 1}": f"t{i:06}" for i in range(n)})
    expected = logsumexp(np.log(chance) @ [45_000, 55_000]) - np.log(2)
    assert pc.mk_loglik(study_of(star, x=states), "x", rates) == pytest.approx(expected, rel=1e-11)
    # At rates that forget every ancestor, the tips are independent draws from (1/4, 3/4).
    study = study_of(pc.simulate.yule(n, seed=1), x=states)
    independent = 45_000 * np.log(0.25) + 55_000 * np.log(0.75)
    assert pc.mk_loglik(study, "x", rates * 1e12) == pytest.approx(independent, rel=1e-9)


@pytest.mark.parametrize("scale", [0.2, 30.0])
def test_histories_have_the_changes_and_times_that_the_gradient_implies(scale):
    """The derivative in a rate is its expected changes over the rate, less the expected time in its state."""
    tree = pc.Tree.from_newick(TREES["one-child nodes"])
    study, rates = study_of(tree, x=["a", "c", "b&c", None]), scale * np.array([[0, 1, 0.0], [2, 0, 1], [0.5, 3, 0]])
    maps = pc.stochastic_maps(study, "x", frame(rates), 1500, seed=1)
    assert all(m.tip_regimes["a"] == "a" and m.tip_regimes["b"] == "c" and m.tip_regimes["c"] != "a" for m in maps)
    assert all(sum(m.time_in_regime.values()) == pytest.approx(tree.total_length) for m in maps)
    arrivals = np.array([[m.origins.get(s, 0) - (m.root_regime == s) for s in "abc"] for m in maps])
    times = np.array([[m.time_in_regime.get(s, 0) for s in "abc"] for m in maps])
    scores = arrivals - times @ rates
    allowed = study.states("x")[1]
    expected = numeric_gradient(lambda q: np.log(likelihood(tree, allowed, q)), rates).sum(axis=0)
    assert (np.abs(scores.mean(axis=0) - expected) < 4.5 * scores.std(axis=0) / np.sqrt(len(maps))).all()
