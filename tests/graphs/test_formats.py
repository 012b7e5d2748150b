import contextlib

import networkx as nx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import phylocause as pc
from phylocause import graphs

WRITERS = [graphs.to_dagitty, graphs.to_dot]
NAMES = st.text("ab \\\"'`\n\r;{}[]()<->#/*=,n\N{RIGHTWARDS ARROW}é") | st.sampled_from(["node", "1", "I(x^2)"])


@pytest.mark.parametrize("write", WRITERS)
@given(names=st.lists(NAMES, min_size=3, max_size=3, unique=True))
def test_any_names_come_back(write, names):
    graph = nx.DiGraph([names[:2]])
    graph.add_node(names[2], latent=True, se=names[0], products=[tuple(names)])
    assert nx.utils.graphs_equal(pc.dag(write(graph)), graph)


@pytest.mark.parametrize("write", WRITERS)
@pytest.mark.parametrize(
    "text",
    [
        "log(body mass) -> range <-> diet; past(diet) -> diet",
        "y ~ a * b + c^2; c ~ a",
        "y ~ a + b; a <-> b",
        "a <-> b; 'U(a, b)' [process=iid]",
        "x -> y [timing=history]; x [exposure, reference=2, events=no]; y [outcome, events=shifts, reference='2']",
    ],
)
def test_a_graph_comes_back_with_its_attributes(write, text):
    graph = pc.dag(text)
    assert nx.utils.graphs_equal(pc.dag(write(graph)), graph)


def test_other_programs_see_hidden_causes_in_their_own_terms():
    assert graphs.to_dagitty("u -> a <-> b; u [latent]").split("\n") == [
        "dag {",
        '  "u" [latent]',
        '  "a"',
        '  "b"',
        '  "u" -> "a"',
        '  "a" <-> "b"',
        "}",
        "",
    ]
    assert '"a" -> "b" [dir=both' in graphs.to_dot("y ~ a + b")


def test_dot_as_people_write_it():
    graph = pc.dag(
        """// a remark
        strict digraph "my model" {
          rankdir=LR; graph [fontsize=10]
          node [shape=box, label=<<b>bold</b>>]
          a:e -> b:w \N{RIGHTWARDS ARROW} {c; d} [color="red"]  /* f -> g */
          subgraph cluster_0 { label="hidden"; node [latent=true]; edge [timing=history]; u -> a }
          { rank=same; c, d }
          e -> d [dir=back]; c -> d [style=invis]
          c -> e [dir=both]// the end
        }"""
    )
    assert {f"{a}>{b}" for a, b in graph.edges} == {"a>b", "b>c", "b>d", "u>a", "d>e", "U(c, e)>c", "U(c, e)>e"}
    assert nx.get_node_attributes(graph, "latent") == {"u": True, "U(c, e)": True}
    assert nx.get_edge_attributes(graph, "timing") == {("u", "a"): "history"}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("graph { a -- b }", "no direction"),
        ("pdag { a -> b }", "no direction"),
        ("dag { a -- b }", "at '-- b"),
        ("digraph { a -> b [dir=none] }", "'a' and 'b' has no direction"),
        ("dag { a -> b", "at its end"),
        ("dag { a } b", "after the last brace"),
        ("dag " + "{" * 5000, "nested"),
        ("dag { covary=3 a }", "lists of names"),
        ("x -> y [timing=past]", "'x -> y' has the timing 'past'"),
        ("x -> y [history]", "timing=history"),
        ("x [latent=maybe]", "latent=true"),
        ("x [process]", "no value"),
        ("diet[fruit] -> y", "no brackets"),
    ],
)
def test_bad_text_is_refused(text, words):
    with pytest.raises(pc.InputError, match=words):
        pc.dag(text)


@pytest.mark.parametrize("text", ["dag { s [selected] }", "digraph { a -> b [timming=history] }"])
def test_an_attribute_that_may_mean_something_is_not_dropped_in_silence(text):
    with pytest.warns(pc.InputWarning, match="is ignored"):
        pc.dag(text)


def test_an_attribute_that_text_cannot_hold_is_refused():
    graph = nx.DiGraph()
    graph.add_node("x", regimes=pc.Tree.from_newick("(a,b);"))
    with pytest.raises(pc.InputError, match="'regimes' of 'x'"):
        graphs.to_dot(graph)


@pytest.mark.filterwarnings("ignore::phylocause.InputWarning")
@settings(max_examples=200)
@given(st.lists(st.sampled_from([*'ab ;:,{}[]="\\', "->", "<->", "node", "subgraph", "dir", "products"]), max_size=12))
def test_any_text_gives_a_graph_or_an_input_error(pieces):
    with contextlib.suppress(pc.InputError):
        assert nx.is_directed_acyclic_graph(pc.dag(f"digraph {{{''.join(pieces)}}}"))
