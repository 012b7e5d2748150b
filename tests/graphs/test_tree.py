import pickle

import networkx as nx
import numpy as np
import pytest

from phylocause.data.trees import read_trees
from phylocause.graphs.errors import InputError
from phylocause.graphs.tree import MAX_COVARIANCE_TIPS, Tree
from phylocause.models.random_trees import star

UNROOTED = "(A:1,B:2,(C:3,(D:4,E:9)de:1)cde:2);"


def awkward_tree(seed, size=25):
    """A random tree with polytomies, one-child nodes and zero branches."""
    rng = np.random.default_rng(seed)
    parent = [-1, *(rng.integers(max(node - 4, 0), node) for node in range(1, size))]
    return Tree(parent, rng.random(size) * (rng.random(size) > 0.2), [f"n{node}" for node in range(size)])


def distances(tree, tips):
    shared = tree.covariance().loc[tips, tips].to_numpy()
    return np.add.outer(shared.diagonal(), shared.diagonal()) - 2 * shared


@pytest.mark.parametrize(("seed", "size"), list(enumerate([25] * 10 + [2, 170, 400])))
def test_covariance_is_the_shared_path(seed, size):
    tree = awkward_tree(seed, size)
    graph = tree.to_networkx()
    depth = nx.shortest_path_length(graph, 0, weight="length")
    paths = [nx.ancestors(graph, tip) | {tip} for tip in tree.tips]
    expected = [[max(map(depth.get, a & b)) for b in paths] for a in paths]
    np.testing.assert_allclose(tree.covariance(), expected)


@pytest.mark.parametrize("seed", range(30))
def test_pruning_and_rooting_keep_distances(seed):
    tree = awkward_tree(seed)
    keep = sorted(np.random.default_rng(seed).choice(tree.tips, 4, replace=False))
    pruned, midpoint, outgroup = tree.prune(keep), tree.root_at_midpoint(), tree.root_on(keep[0])
    for edited in (pruned, midpoint, outgroup):
        assert sorted(edited.tips) == (keep if edited is pruned else sorted(tree.tips))
        np.testing.assert_allclose(distances(edited, edited.tips), distances(tree, edited.tips), atol=1e-12)
    assert 1 not in np.bincount(pruned.parent[1:])
    stem = midpoint.covariance().to_numpy().min()
    assert midpoint.height - stem == pytest.approx(distances(tree, tree.tips).max() / 2)
    others = [tip for tip in tree.tips if tip != keep[0]]
    assert sorted(outgroup.tips_below(outgroup.common_ancestor(others))) == sorted(others)


def test_nodes_are_sorted_into_preorder():
    tree = Tree([3, 4, 3, 4, -1], [1, 4, 2, 3, 7], ["A", "C", "B", "", ""])
    assert tree.to_newick() == "(C:4.0,(A:1.0,B:2.0):3.0):7.0;"
    assert (tree.height, tree.total_length, tree.root_edge) == (5, 10, 7)


@pytest.mark.parametrize("parent", [[-1, 2, 1], [-1, -1, 0], [0, 0, 0], [-1, 0, 5], [-1, 0]])
def test_arrays_that_are_no_tree(parent):
    with pytest.raises(InputError, match="parent"):
        Tree(parent, [0, 1, 1], "rab")


def test_cannot_be_changed():
    tree = Tree.from_newick(UNROOTED)
    tree.tips.clear()
    assert tree.n_tips == len(tree.tips) == 5
    with pytest.raises(ValueError, match="read-only"):
        tree.length[1] = 5
    with pytest.raises(AttributeError):
        tree.rooted = True
    assert pickle.loads(pickle.dumps(tree)) == tree


@pytest.mark.parametrize(
    ("text", "rooted"),
    [
        (UNROOTED, False),
        ("(A:1,B:2,C:3):0.0;", False),
        ("[&R] (A:1,B:2,C:3);", True),
        ("(A:1,B:1,C:1);", True),
        ("((A:1,B:2):1,C:3);", True),
        ("[&U] ((A:1,B:2):1,C:3);", False),
        ("[&U] ((A:1,B:1):1,C:2);", True),
        ("[&U] (A:1,B:1,C:1);", False),
    ],
)
def test_rootedness_survives_writing_and_pruning(text, rooted):
    tree = Tree.from_newick(text)
    assert tree.rooted is Tree.from_newick(tree.to_newick()).rooted is tree.prune(["A", "C"]).rooted is rooted


def test_rooting():
    tree = Tree.from_newick(UNROOTED)
    assert tree.root_on(["A", "B"]) == tree.root_on(["C", "D", "E"])
    assert tree.root_on(["A", "B"]).to_newick() == "((A:1.0,B:2.0):1.0,(C:3.0,(D:4.0,E:9.0)de:1.0)cde:1.0);"
    assert tree.root_at_midpoint().to_newick() == "((((A:1.0,B:2.0):2.0,C:3.0):1.0,D:4.0):2.0,E:7.0);"
    assert tree.accept_root().to_newick().startswith("[&R] (A:1.0,B:2.0,")
    with pytest.raises(InputError, match="No branch parts 'A', 'C'"):
        tree.root_on(["A", "C"])


def test_a_root_already_on_the_outgroup_stays():
    tree = Tree.from_newick("((A:1,B:1):1,C:2);")
    assert tree.root_on("C") == tree.root_on(["A", "B"]) == tree.root_at_midpoint() == tree


def test_clades():
    tree = Tree.from_newick("((A:1,B:1):2,(C_c:2,(D:1,E:1):1)Big_clade:1);")
    assert tree.clade("Big clade") == tree.clade(["C c", "E"])
    assert tree.clade("Big clade").to_newick() == "(C_c:2.0,(D:1.0,E:1.0):1.0)Big_clade;"
    assert tree.prune(["A", "D", "E"]).clade("Big_clade").tips == ["D", "E"]
    assert tree.prune(["D"]).to_newick() == "(D:3.0);"
    with pytest.raises(InputError, match="Did you mean 'Big_clade'"):
        tree.clade("Big_clad")


def test_pruning_joins_paintings():
    tree = Tree.from_newick("((A:{y,1:x,1},B:{x,2}):{x,1:z,1},C:{z,4});").prune(["A", "C"])
    assert tree.segments[1] == (("z", 1), ("x", 2), ("y", 1))


def test_rename():
    tree = Tree.from_newick("(A:1,B:2);")
    assert tree.rename({"A": "B", "B": "A"}).tips == ["B", "A"]
    with pytest.raises(InputError, match="More than one tip is named 'B'"):
        tree.rename({"A": "B"})
    with pytest.raises(InputError, match="no tip named 'Z'"):
        tree.rename({"Z": "Y"})


@pytest.mark.parametrize("name", ["tree.nwk", "tree.nwk.gz"])
def test_write(tmp_path, name):
    tree = awkward_tree(1).rename({"n24": "Müller's sp. (2)"})
    tree.write(tmp_path / name)
    assert read_trees(tmp_path / name) == [tree]


def test_covariance_has_a_limit():
    with pytest.raises(InputError, match="at most 10,000 tips"):
        star(MAX_COVARIANCE_TIPS + 1).covariance()
