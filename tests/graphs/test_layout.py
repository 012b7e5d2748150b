import numpy as np
import pytest

import phylocause as pc
from phylocause.graphs.layout import lay_out


def layout_of(text):
    return lay_out(pc.Tree.from_newick(text))


@pytest.mark.parametrize(
    "text",
    [
        "((e:2,d:2):1,(c:1,a:1,b:1):2);",
        "(((c:1,b:1):0,a:1):2,(d:2,e:2):1);",
        "((((a:0.5):0.5,b:1,c:1):1):1,(d:2,e:2):1):9;",
        "((a:4,b:4,c:4):8,(d:8,e:8):4);",
    ],
)
def test_every_way_of_writing_a_tree_gives_the_same_arrays(text):
    plain, other = layout_of("((a:1,b:1,c:1):2,(d:2,e:2):1);"), layout_of(text)
    assert other.tips == plain.tips == tuple(np.array(other.tree.tips)[other.order])
    for ours, theirs in zip(plain.branches, other.branches, strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_only_a_two_way_root_has_its_branches_reported_as_one():
    pair = layout_of("((a:1,b:1,c:1):2,(d:2,e:2):1);")
    assert pair.clade(pair.row[1]) == {"d", "e"}
    triple = layout_of("(a:2,b:2,(c:1,d:1):1);")
    assert (triple.row == np.arange(triple.n_nodes)).all()


def test_a_clade_behaves_as_its_tips():
    clade = pc.Clade(("a", "b", "c", "d"), 1, 4)
    assert (list(clade), clade[-1], clade[:2], "a" in clade, str(clade)) == (
        ["b", "c", "d"],
        "d",
        ("b", "c"),
        False,
        "b; c; d",
    )
    assert clade == ["d", "c", "b"]
    assert clade != {"b", "c"}
    assert clade in {frozenset("bcd")}
