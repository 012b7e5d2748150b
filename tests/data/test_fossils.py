import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage import io

import phylocause as pc
from support import random_trees


def distances(tree, tips):
    shared = tree.covariance().loc[tips, tips].to_numpy()
    return np.diag(shared)[:, None] + np.diag(shared) - 2 * shared


def test_dating_by_hand():
    ranges = pd.DataFrame({"first_ma": [0, 10, 30, 0], "last_ma": [0, 10, 30, 0]}, list("abcd"))
    topology = pc.Tree.from_newick("(((a,b),c),d);")
    [tree] = pc.date_tree(topology, ranges, count=1, min_branch=2, node_minima={("a", "b"): 15})
    assert tree == pc.Tree.from_newick("(((a:15,b:5):17,c:2):2,d:34);")
    with pytest.raises(pc.InputError, match="'b' runs backwards"):
        pc.date_tree(topology, ranges.assign(last_ma=[0, 20, 0, 0]))


@given(random_trees(), st.floats(0.1, 5), st.integers(0, 99))
def test_dated_tips_lie_in_their_ranges(topology, least, seed):
    last = np.append(0, np.random.default_rng(seed).uniform(0, 50, topology.n_tips - 1))
    ranges = pd.DataFrame({"first_ma": 1.5 * last, "last_ma": last}, topology.tips)
    trees = pc.date_tree(topology, ranges, count=3, min_branch=least, seed=seed)
    assert trees[0] != trees[1]
    for tree in trees:
        ages = tree.height - tree.depth[tree.tip_nodes]
        assert (ages > last - 1e-9).all() and (ages < 1.5 * last + 1e-9).all()
        assert pd.Series(tree.length[1:]).groupby(tree.parent[1:]).min().to_numpy() == pytest.approx(least)


@given(random_trees(), st.integers(0, 99))
def test_grafting_changes_no_other_distance(tree, seed):
    sister = tree.tips[seed % tree.n_tips]
    age = tree.height - tree.depth[tree.common_ancestor(sister)] + 0.01
    grafted = pc.graft(tree, "fossil", beside=sister, age=max(age, 0), seed=seed)
    np.testing.assert_allclose(distances(grafted, tree.tips), distances(tree, tree.tips), atol=1e-9)
    node = grafted.common_ancestor(["fossil", sister])
    assert len(grafted.tips_below(node)) == 2
    assert grafted.height - grafted.depth[grafted.common_ancestor("fossil")] == pytest.approx(age)


def test_a_fossil_older_than_its_stem_is_refused():
    with pytest.raises(pc.InputError, match=r"from 0 to 1 old.*wider clade"):
        pc.graft(pc.Tree.from_newick("((a:1,b:1):1,c:2);"), "fossil", beside="a", age=1.5)


def test_compactness_of_a_tube(tmp_path):
    y, x = np.mgrid[-120:120, -120:120]
    radius = np.hypot(x, y)
    wanted, tube = 1 - 0.6**2, (radius < 100) & (radius >= 60)
    grey = (40 + 170 * tube + np.random.default_rng(1).normal(0, 8, tube.shape)).astype(np.uint8)
    io.imsave(tmp_path / "dark_bone.png", np.dstack([255 - grey] * 3))
    cracked, filled = tube & ((np.abs(y) > 1) | (x < 0)), radius < 100
    for found in map(pc.compactness, (grey, tmp_path / "dark_bone.png", cracked)):
        assert found.value == pytest.approx(wanted, abs=0.01) and found.relative_range < 0.01
    assert pc.compactness(filled, cavities=radius < 60).value == pytest.approx(wanted, abs=0.01)
    graded = pc.compactness(np.where(filled, radius + 100, 0), threshold=160, outline=filled)
    np.testing.assert_allclose(graded.sensitivity, 1 - ((graded.sensitivity.index - 100) / 100) ** 2, atol=0.01)
    with pytest.raises(pc.InputError, match="broken"):
        pc.compactness(tube & ((np.abs(y) > 20) | (x < 0)))
