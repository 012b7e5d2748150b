import contextlib

import networkx as nx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import phylocause as pc
from phylocause.graphs.dags import term_name, terms_of


@pytest.mark.parametrize(
    ("text", "edges"),
    [
        ("a -> b; a -> c", {"a>b", "a>c"}),
        ("a->b->c", {"a>b", "b>c"}),
        ("c <- a --> b  # a remark\n\n", {"a>b", "a>c"}),
        ("a \N{RIGHTWARDS ARROW} b", {"a>b"}),
        ("a, b -> c + d", {"a>c", "a>d", "b>c", "b>d"}),
        ("y ~ a +\n b", {"a>y", "b>y"}),
        ("y ~ 1", set()),
        ("log( body mass ) -> home-range (km2)", {"log(body mass)>home-range (km2)"}),
        ("`a + b` -> log('c:d')", {"a + b>log(c:d)"}),
        ('dag {\nbb="0,0,1,1"\nx [exposure,pos="0.1,0.2"]\n"y 1" [outcome]\nx -> "y 1" [pos="1,2"]\n}', {"x>y 1"}),
        ("dag { x -> { a b } a -> b }", {"x>a", "x>b", "a>b"}),
        ("dagger -> dag", {"dagger>dag"}),
    ],
)
def test_text_gives_its_edges(text, edges):
    assert {f"{cause}>{outcome}" for cause, outcome in pc.dag(text).edges} == edges


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("y ~ a * b", ["a", "b", "a:b"]),
        ("a:b -> y", ["a", "b", "a:b"]),
        ("y ~ (a + b) * c", ["a", "b", "c", "a:c", "b:c"]),
        ("y ~ a + I(a^2)", ["a", "a^2"]),
        ("a**3 -> y", ["a", "a^2", "a^3"]),
        ("y ~ a:b + b:a", ["a", "b", "a:b"]),
    ],
)
def test_a_product_brings_its_lower_terms(text, terms):
    assert [term_name(list(term)) for term in terms_of(pc.dag(text), "y")] == terms


def test_hidden_causes_are_latent_nodes():
    graph = pc.dag("a <-> b")
    [hidden] = set(graph) - {"a", "b"}
    assert graph.nodes[hidden]["latent"]
    assert set(graph.edges) == {(hidden, "a"), (hidden, "b")}
    assert dict(pc.dag("dag { u [latent] u -> a }").nodes(data="latent")) == {"u": True, "a": None}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a -> b; b -> c; c -> a", "cycle: a -> b -> c -> a"),
        ("a -> a", "cycle"),
        ("", "empty"),
        ("a ->", "at its end"),
        ("a => b", "=> b"),
        ("a -- b", "Cannot read"),
        ("a -> b -> c ~ d", "Cannot read"),
        ("x -> a:b", "one trait"),
        ("y ~ x - 1", "intercept"),
        ("y ~ (a + b)^2", "power"),
        ("(" * 5000, "brackets"),
        (3, "not int"),
    ],
)
def test_bad_text_is_refused(text, words):
    with pytest.raises(pc.InputError, match=words):
        pc.dag(text)


def test_a_users_graph_is_copied():
    graph = nx.DiGraph([("a", "b")])
    pc.dag(graph).nodes["a"]["process"] = "ou"
    assert not graph.nodes["a"]


@settings(max_examples=400)
@given(st.lists(st.sampled_from([*"ab12 ;~+*:^,(){}[]'\"`#\n-<>=", "->", "<->", "dag", "I", "log"]), max_size=12))
def test_any_text_gives_a_graph_or_an_input_error(pieces):
    with contextlib.suppress(pc.InputError):
        assert nx.is_directed_acyclic_graph(pc.dag("".join(pieces)))
