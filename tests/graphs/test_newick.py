import dendropy
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from phylocause.graphs.errors import InputError
from phylocause.graphs.tree import Tree

seeded = settings(derandomize=True, deadline=None, max_examples=100, database=None)
LABELS = st.text("abAB_ 19é'\"(),:;[]{}=&/.#", min_size=1, max_size=6)


@st.composite
def trees(draw, labels=LABELS):
    parent = [-1] + [draw(st.integers(0, node)) for node in range(draw(st.integers(2, 15)))]
    size = {"min_size": len(parent), "max_size": len(parent)}
    lengths = draw(st.lists(st.floats(0, 1e12), **size))
    return Tree(parent, lengths, draw(st.lists(labels, unique_by=str.lower, **size)), rooted=True)


def assert_same_as_dendropy(tree, theirs):
    nodes = list(theirs.preorder_node_iter())
    assert tree.parent.tolist() == [-1] + [nodes.index(node.parent_node) for node in nodes[1:]]
    assert tree.length[1:].tolist() == [node.edge.length for node in nodes[1:]]
    assert list(tree.labels) == [node.taxon.label if node.taxon else node.label or "" for node in nodes]


@seeded
@given(trees())
def test_round_trip_is_exact(tree):
    assert Tree.from_newick(tree.to_newick()) == tree


# DendroPy takes a label that is a single punctuation mark for punctuation, even in quotes.
@seeded
@given(trees(LABELS.map(lambda label: f"x{label}y")))
def test_agrees_with_dendropy(tree):
    theirs = dendropy.Tree.get(data=tree.to_newick(), schema="newick", preserve_underscores=True)
    assert_same_as_dendropy(tree, theirs)
    for schema, options in [("newick", {}), ("nexus", {}), ("nexus", {"translate_tree_taxa": True})]:
        text = theirs.as_string(schema, preserve_spaces=True, **options)
        if "=" not in "".join(tree.labels):  # which DendroPy writes without quotes
            assert_same_as_dendropy(Tree.from_newick(text), theirs)


@settings(seeded, max_examples=1000)
@given(st.text("(((,,,)))::;AB12.'[]{} \n", max_size=16))
def test_any_text_gives_a_tree_or_an_input_error(text):
    try:
        found = Tree.all_from_text("(" + text)
    except InputError as error:
        assert str(error).endswith(".")
    else:
        assert all(Tree.from_newick(tree.to_newick()) == tree for tree in found)


@pytest.mark.parametrize(
    "text",
    [
        "((A:1,B:2):3,C:4)",
        " ( ( A : 1 , B : 2 ) : 3 ,\r\n\tC : 4 ) ;\n\n",
        "((A:1.\n0,B:2):3,C:4);",
        "my_tree ((A:1,B:2):3,C:4);",
        "# dated (in Ma), 2020\n((A:1,B:2):3,C:4);",
        "[it's (a) tree; really]((A[&x=[1,2]]:1,B:[y]2):3[z],C:4);",
        "((\"A\":1,'B':2):3,C:4);",
        "Iteration\tPosterior\tpsi\n0\t-3.5\t((A[&index=1]:1,B[&index=2]:2)[&index=4]:3,C[&index=3]:4)[&index=5]:0;\n",
        "#NEXUS\nbegin taxa; taxlabels A B C; end; begin trees; tree t = ((1:1,2:2):3,3:4); end;",
        "#nexus begin data; matrix A 0(01) B 11; end; begin trees; tree 'a = (b)' = ((A:1,B:2):3,C:4); end;"
        "begin figtree; set tree.x=1; end;",
        "#NEXUS\nBEGIN SMPTREES; TRANSLATE 1 A, 2 B, 3 C; TREE * t = [&R] ((1:{a,1},2:{a,1:b,1}):{b,3},3:{b,4});",
        "#NEXUS\nBEGIN TREES; TREE x = ((A:[&map={a}]1,B:[&map={a,1,b}]2):[&map={b}]3,C:[&map={b}]4); END;",
    ],
)
def test_ways_to_write_one_tree(text):
    tree = Tree.from_newick(text)
    assert (tree.tips, tree.parent.tolist(), tree.length.tolist()) == (
        ["A", "B", "C"],
        [-1, 0, 1, 1, 0],
        [0, 3, 1, 2, 4],
    )


def test_apostrophes_inside_unquoted_labels():
    assert Tree.from_newick("(Darwin's_finch:1,Ross's_gull:1,H sp. 'red':1);").tips == [
        "Darwin's_finch",
        "Ross's_gull",
        "H sp. 'red'",
    ]


def test_translation_leaves_supports_alone():
    tree = Tree.from_newick("#NEXUS\nbegin trees; translate 1 'a b', 2 c, 3 d; tree t = ((1:1,2:1)1:1,3:2); end;")
    assert tree.labels == ("", "1", "a b", "c", "d")


def test_each_block_has_its_own_translation():
    block = "begin trees; translate 1 {}, 2 {}; tree t = (1:1,2:2); end;"
    first, second = Tree.all_from_text("#NEXUS\n" + block.format("A", "B") + block.format("B", "A"))
    assert (first.tips, second.tips) == (["A", "B"], ["B", "A"])


def test_painting_is_kept_root_end_first_and_written_back():
    tree = Tree.from_newick("(A:{x,1:'y z',2},B:{x,3});")
    assert tree.segments == ((), (("y z", 2), ("x", 1)), (("x", 3),))
    assert Tree.from_newick(tree.to_newick()) == tree


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no tree"),
        (">seq\nACGT\n", "no tree"),
        ("<phyloxml>(x)</phyloxml>", "XML"),
        ("species,mass (g)\nA,1\n", "tree file"),
        ("A:1,B:1):1,(C:1,D:1):1);", "start"),
        ("(A:1,B:1):1,C:2);", "do not pair up"),
        ("(A:1,B:1)\n(A:1,B:2)\n", "semicolon"),
        ("(A_(x):1,B:1);", "single quotes"),
        ("(A:1,B:1,);", "no name"),
        ("(A:x:1,B:1);", "two colons"),
        ("(A:1 my,B:1);", "'1 my' is not a number"),
        ("(A:inf,B:1);", "'A' is infinite"),
        ("((A:2,5,B:2,25):1,C:3);", "decimal comma"),
        ("(A[x:1,B:1);", "never closed"),
        ("(A:{x},B:{x,1});", "SIMMAP"),
        ("(A:1,B:1);(A:1,B:1);", "2 trees"),
        ("(A:1,B:1);(A:1,B", "In tree 2: The tree is incomplete"),
        ("#NEXUS begin trees; tree a = (A:1,B:1); tree b =", "incomplete"),
        ("#NEXUS begin trees; translate 1 A; tree a = (1:1,2:1);", "no name for tip '2'"),
        ("#NEXUS begin trees; translate 1 A\n2 B; tree a = (1:1,2:1);", "TRANSLATE entry"),
    ],
)
def test_faults_are_named(text, cause):
    with pytest.raises(InputError, match=cause):
        Tree.from_newick(text)


def test_deep_ladder():
    n = 100_000
    text = "(" * (n - 1) + "t0:1.0" + "".join(f",t{k}:{k}.0):1.0" for k in range(1, n)) + ";"
    tree = Tree.from_newick(text)
    assert np.all(tree.depth[tree.tip_nodes] == n - 1)
    assert tree.to_newick() == text
    assert tree.prune(["t0", "t5", "t70000"]).to_newick() == "((t0:5.0,t5:5.0):69995.0,t70000:70000.0);"
    assert tree.root_on("t0").total_length == tree.total_length
