import itertools
import random

import networkx as nx
import numpy as np
import pytest
from random_dags import measured, random_dag, subsets

import phylocause as pc
from phylocause import graphs

MEDIATOR, CONFOUNDER = "B -> M -> N; B -> N", "B <- M -> N; B -> N"
XS = ["x@a", "x@b", "x@c", "x@d"]


def test_the_three_graphs_of_when_phylogeny_matters():
    only_x, both, history = (
        graphs.unroll(text) for text in ("x -> y; y [process=iid]", "x -> y", "x -> y [timing=history]")
    )
    assert not graphs.d_separated(only_x, "y@a", "y@b")
    assert [graphs.d_separated(graph, "y@a", "y@b", XS) for graph in (only_x, both, history)] == [True, False, False]
    assert [graphs.d_separated(graph, "y@a", "x@b", "x@a") for graph in (only_x, both, history)] == [True, True, False]
    assert set(history.pred["y@a"]) == {"x@a", "x@n2", "y@n2"}
    assert measured(both) == [*XS, "y@a", "y@b", "y@c", "y@d"]


def test_an_event_ties_unrelated_traits_within_its_clade():
    graph = graphs.unroll("x; y; z [process=iid]; w [events=no]", events=[["a", "b"]])
    assert set(graph["event(n2)"]) == {"x@n2", "y@n2", "z@a", "z@b"}
    assert [path.text for path in graphs.open_paths(graph, "x@a", "y@a")] == ["x@a <- x@n2 <- event(n2) -> y@n2 -> y@a"]
    assert graphs.d_separated(graph, "x@c", "y@c")


def test_what_acted_on_an_ancestors_cause_acts_through_its_history():
    graph = graphs.unroll("w -> x; x -> y [timing=history]", "(a,b);")
    assert set(graph.pred["y@a"]) == {"x@a", "w@n1", "x@n1", "y@n1"}
    assert not graph.pred["x@n1"]


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("x -> y; y [process=iid]", {}, (True, set(), "OLS")),
        ("x -> y", {}, (True, set(), "PGLS")),
        ("x -> y [timing=history]", {}, (True, set(), "joint history")),
        ("x -> y [timing=history]", {"inherited": "y"}, (True, set(), "joint history")),
        ("x -> m -> y", {"inherited": "m"}, (True, set(), "PGLS")),
        ("x -> m -> y; x -> y", {"inherited": "m", "effect": "direct"}, (True, {"m"}, "OLS")),
        ("x <- z -> y; x -> y", {"inherited": ["x", "z"]}, (True, {"z"}, "OLS")),
        ("x <- z -> y [timing=history]; x -> y", {}, (True, {"z"}, "joint history")),
        ("z -> x -> y; z -> y [timing=history]", {}, (True, {"z"}, "PGLS")),
        ("w -> y [timing=history]; z -> w; z -> x -> y", {}, (True, {"z"}, "PGLS")),
        ("x -> y; y -> d [timing=history]", {"inherited": ["x", "d"]}, (True, set(), "OLS")),
        ("x -> y; x <-> y", {"inherited": ["x", "y"]}, (False, None, None)),
        ("x -> y [timing=history]; x <-> y", {}, (False, None, "joint history")),
        ("x -> m -> y; x <-> y", {}, (True, None, None)),
        ("w -> z -> x -> y; w <-> x; w <-> y", {}, (True, None, None)),
        ("z -> x -> y; x <-> y", {}, (False, None, "PGLS")),
        ("x -> m -> y; x <-> m", {}, (False, None, "PGLS")),
        ("x -> m -> y; x -> y; m <-> y", {"effect": "direct"}, (False, None, "PGLS")),
        ("x -> m -> y; x -> y; m [latent]", {"effect": "direct", "inherited": "x"}, (False, None, None)),
        ("y -> x", {}, (True, None, None)),
    ],
)
def test_advice(text, options, expected):
    advice = graphs.advice(text, "x", "y", **options)
    assert (advice.identified, advice.adjust_for, advice.method) == expected
    assert all(reason in str(advice) for reason in advice.reasons.values())


def test_simpsons_two_graphs_look_alike_and_get_different_advice():
    first, second = f"{MEDIATOR}; M [latent]", f"{CONFOUNDER}; M [latent]"
    assert graphs.are_equivalent(first, second)
    mediator, confounder = graphs.advice(first, "B", "N", inherited="B"), graphs.advice(second, "B", "N", inherited="M")
    assert (mediator.identified, mediator.method) == (True, "OLS")
    assert not confounder.identified
    assert "PGLS helps only as far as the tree predicts 'M'" in confounder.reasons["method"]
    assert "B <- M -> N" in confounder.reasons["adjust_for"]
    assert graphs.advice(CONFOUNDER, "B", "N", inherited="M").adjust_for == {"M"}


def test_an_event_misleads_only_if_it_reaches_both_traits():
    assert graphs.advice("x -> y", "x", "y").event_can_mislead
    assert not graphs.advice("x -> y; y [events=no]", "x", "y").event_can_mislead
    assert graphs.advice("x -> m -> y; y [events=no]", "x", "y").event_can_mislead


@pytest.mark.parametrize("seed", range(40))
def test_advice_holds_in_a_linear_model_of_two_sisters(seed):
    """The regression has the true slope, and OLS is advised just where the sister adds nothing to it."""
    graph, rng = random_dag(seed), np.random.default_rng(seed)
    names = list(graph)
    slopes = nx.to_numpy_array(graph).T * rng.uniform(0.5, 1.5, (len(names), len(names)))
    total, shared = np.linalg.inv(np.eye(len(names)) - slopes), rng.random(len(names)) < 0.4
    within, between = total @ total.T, total @ np.diag(0.6 * shared) @ total.T
    for x, y in itertools.permutations(map(names.index, measured(graph)), 2):
        advice = graphs.advice(graph, names[x], names[y], inherited=list(itertools.compress(names, shared)))
        if advice.adjust_for is not None:
            own = [x, *map(names.index, advice.adjust_for)]
            fitted = np.linalg.solve(within[np.ix_(own, own)], within[own, y])
            assert fitted[0] == pytest.approx(total[y, x], abs=1e-8)
            with_residual = (between[y] - fitted @ between[own])[[y, *own]]
            assert advice.method == ("OLS" if np.abs(with_residual).max() < 1e-9 else "PGLS")


def has_hedge(arrows, links, x, y):
    """Shpitser and Pearl's obstacle to identification: two nested confounded forests, of which one lacks x."""

    def is_forest(nodes, roots):
        reach = roots.union(*(nx.ancestors(arrows.subgraph(nodes), root) for root in roots))
        return nx.is_connected(links.subgraph(nodes)) and reach == nodes

    causes = {y} | nx.ancestors(arrows.subgraph(set(arrows) - {x}), y)
    return any(
        is_forest(small, small) and is_forest(small | more | {x}, small)
        for small in subsets(causes)[1:]
        for more in subsets(set(arrows) - small - {x})
    )


def test_an_effect_is_identified_unless_there_is_a_hedge():
    answers = []
    for seed in range(80):
        arrows = random_dag(seed, 5, 6, 0)
        links = nx.Graph(random.Random(-seed).sample(list(itertools.combinations(arrows, 2)), 3))
        links.add_nodes_from(arrows)
        text = ";".join([*arrows, *map(" -> ".join, arrows.edges), *map(" <-> ".join, links.edges)])
        *_, x, _, y = nx.dag_longest_path(arrows) * 2
        if x != y and (advice := graphs.advice(text, x, y)).adjust_for is None:
            answers.append(advice.identified)
            assert advice.identified != has_hedge(arrows, links, x, y)
    assert 5 < sum(answers) < len(answers) - 5


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        ("x -> y [timing=history]", {"inherited": "x"}, "'y' is not inherited"),
        ("x -> y", {"inherited": "z"}, "no node 'z'"),
        ("x -> y", {"events": [["a", "d"]]}, "above the root"),
        ("x -> y", {"events": ["e"]}, "no tip named 'e'"),
        ("x -> y", {"tree": "(n1,b);"}, "Two nodes would be named 'x@n1'"),
        ("x -> y", {"tree": f"({','.join(f't{k}' for k in range(3000))});"}, "limit is 5,000"),
        (nx.DiGraph([("x", "y", {"timing": "old"})]), {}, "timing 'old'"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_what_cannot_be_unrolled_is_refused(text, options, words):
    with pytest.raises(pc.InputError, match=words):
        graphs.unroll(text, **options)
