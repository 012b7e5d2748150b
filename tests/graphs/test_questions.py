import itertools
import json
import math
import random
import subprocess
import sys

import networkx as nx
import pytest
from random_dags import all_paths, is_open, measured, minimal, random_dag, separations, subsets

import phylocause as pc
from phylocause import graphs
from support import REFERENCE

SEEDS = range(40)
FILE = REFERENCE / "dags.json"
CASES = [pytest.param(case, id=case["id"]) for case in json.loads(FILE.read_text())["cases"]] if FILE.exists() else []


@pytest.mark.parametrize("case", CASES)
def test_reference_graphs(case):
    text, expected = case["dagitty"], case["expected"]
    claims = [(*sorted([claim["x"], claim["y"]]), frozenset(claim["given"])) for claim in expected["independencies"]]
    found = graphs.independencies(text)
    assert (set(found), len(found)) == (set(claims), len(claims))
    for effect in ("total", "direct"):
        sets = graphs.adjustment_sets(text, case["exposure"], case["outcome"], effect=effect)
        assert sorted(map(sorted, sets)) == sorted(map(sorted, expected[f"adjustment_{effect}"]))
    equivalents = graphs.equivalence_class(text)
    assert equivalents.size == len(equivalents.graphs()) == expected["equivalence_class_size"]


@pytest.mark.parametrize("seed", SEEDS)
def test_independencies_and_the_basis_set_against_every_subset(seed):
    graph = random_dag(seed)
    true = separations(graph)
    pairs = {claim[:2] for claim in true}
    expected = {(*pair, given) for pair in pairs for given in minimal({c[2] for c in true if c[:2] == pair})}
    found = graphs.independencies(graph)
    assert (set(found), len(found)) == (expected, len(expected))
    basis = [(*sorted([x, y]), given) for x, y, given in graphs.basis_set(graph)]
    assert set(basis) <= true
    assert sorted(claim[:2] for claim in basis) == sorted(pairs)


@pytest.mark.parametrize("seed", SEEDS)
def test_adjustment_sets_and_open_paths_against_every_path(seed):
    graph, rng = random_dag(seed), random.Random(seed)
    pairs = list(itertools.permutations(measured(graph), 2))
    for x, y in rng.sample(pairs, min(4, len(pairs))):
        paths, choices = all_paths(graph, x, y), subsets(set(measured(graph)) - {x, y})
        causal = [path for path in paths if nx.is_path(graph, path)]
        for effect, own, sources in (
            ("total", causal, {node for path in causal for node in path[1:]}),
            ("direct", [path for path in causal if len(path) == 2], {y}),
        ):
            barred = sources.union(*(nx.descendants(graph, node) for node in sources))
            others = [path for path in paths if path not in own]
            valid = [z for z in choices if not z & barred and not any(is_open(graph, path, z) for path in others)]
            assert set(graphs.adjustment_sets(graph, x, y, effect=effect)) == minimal(valid)
        given = rng.choice(choices)
        found = graphs.open_paths(graph, x, y, given)
        assert sorted(path.nodes for path in found) == sorted(path for path in paths if is_open(graph, path, given))
        assert graphs.d_separated(graph, x, y, given) == (not found)


def test_each_node_of_a_path_has_its_role():
    graph = "x -> m -> y; x <- a <- u -> y; x -> k -> c <- y; c -> d"
    assert [(path.text, path.is_causal, path.roles) for path in graphs.open_paths(graph, "x", "y", "d")] == [
        ("x -> m -> y", True, {"m": "mediator"}),
        ("x <- a <- u -> y", False, {"a": "mediator", "u": "confounder"}),
        ("x -> k -> c <- y", False, {"k": "mediator", "c": "collider"}),
    ]


def colliders(graph):
    return {(frozenset([a, b]), node) for a, node, b in nx.dag.v_structures(graph)}


@pytest.mark.parametrize("seed", SEEDS)
def test_the_equivalence_class_against_every_orientation(seed):
    graph = random_dag(seed, 5, 3 + seed % 5, 0)
    every = map(nx.DiGraph, map(list, itertools.product(*([edge, edge[::-1]] for edge in graph.edges))))
    expected = [set(g.edges) for g in every if nx.is_directed_acyclic_graph(g) and colliders(g) == colliders(graph)]
    found = graphs.equivalence_class(graph)
    assert sorted(sorted(member.edges) for member in found.graphs()) == sorted(map(sorted, expected))
    assert (found.size, set(found.fixed)) == (len(expected), set.intersection(*expected))


@pytest.mark.parametrize("seed", range(15))
def test_a_large_class_is_counted_as_it_is_listed(seed):
    chordal, _ = nx.complete_to_chordal_graph(nx.gnm_random_graph(8, 11, seed=seed))
    # Directed along a maximum cardinality search, a chordal graph has no colliders.
    order = []
    while rest := [node for node in chordal if node not in order]:
        order.append(max(rest, key=lambda node: len(set(chordal[node]) & set(order))))
    found = graphs.equivalence_class(nx.DiGraph([sorted(edge, key=order.index) for edge in chordal.edges]))
    assert not found.fixed
    assert found.size == len(found.graphs(limit=5000))


def test_graphs_are_equivalent_when_they_imply_the_same():
    answers = []
    for seed in range(150):
        graph = random_dag(seed, 5, 5 + seed % 3)
        other, edge = graph.copy(), random.Random(seed).choice(list(graph.edges))
        other.remove_edge(*edge)
        other.add_edge(*edge[::-1])
        if nx.is_directed_acyclic_graph(other):
            answers.append(graphs.are_equivalent(graph, other))
            assert answers[-1] == (separations(graph) == separations(other))
    assert 20 < sum(answers) < len(answers) - 20
    assert graphs.are_equivalent("a <-> b", "a -> b")
    assert not graphs.are_equivalent("a -> b", "a -> b; c")


def test_a_formulas_predictors_may_covary():
    assert graphs.independencies("a -> y; b -> y") == [("a", "b", frozenset())]
    assert graphs.independencies("y ~ a + b") == graphs.basis_set("y ~ a + b") == []
    assert graphs.adjustment_sets("y ~ a + b", "a", "y") == [{"b"}]
    assert graphs.adjustment_sets("y ~ a + b; b ~ a", "a", "y") == [set()]


def test_lists_stop_at_their_limit_and_counts_do_not():
    def back_doors(count):
        return "x -> y;" + ";".join(f"x <- a{k} -> b{k} -> y" for k in range(count))

    assert len(graphs.adjustment_sets(back_doors(8), "x", "y", limit=256)) == 256
    with pytest.raises(pc.InputError, match="more than 5,000 adjustment sets"):
        graphs.adjustment_sets(back_doors(24), "x", "y")
    assert len(graphs.advice(back_doors(24), "x", "y").adjust_for) == 24
    assert len(graphs.independencies(back_doors(24), between=("b0", "a1"))) == 1
    assert graphs.equivalence_class(random_dag(1, 50, 1225, 0)).size == math.factorial(50)


@pytest.mark.parametrize(
    ("question", "words"),
    [
        (lambda: graphs.adjustment_sets("mass -> y", "mas", "y"), "no node 'mas'. Did you mean 'mass'"),
        (lambda: graphs.adjustment_sets("x -> y", "x", "x"), "two different nodes"),
        (lambda: graphs.adjustment_sets("x -> y; x [latent]", "x", "y"), "'x' is latent"),
        (lambda: graphs.adjustment_sets("x -> y", "x", "y", effect="net"), "'total' or 'direct'"),
        (lambda: graphs.open_paths("x -> y", "x", "y", "x"), "'x' has two places"),
        (lambda: graphs.independencies("x -> y", limit=0), "at least 1"),
        (lambda: graphs.basis_set("x -> y -> x"), "cycle"),
    ],
)
def test_bad_questions_are_refused(question, words):
    with pytest.raises(pc.InputError, match=words):
        question()


def test_questions_import_only_what_they_need():
    script = (
        "import sys, phylocause as pc; assert 'networkx' not in {*dir(pc.graphs), *sys.modules};"
        "[getattr(pc.graphs, name) for name in pc.graphs.__all__];"
        "assert not {'pandas', 'numba', 'pymc', 'matplotlib'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
