import numpy as np
import pytest
from scipy import integrate

from phylocause.graphs.errors import InputError
from phylocause.models.random_trees import birth_death, star, yule


def sample(make, n=1500):
    rng = np.random.default_rng(1)
    return [make(rng) for _ in range(n)]


def assert_mean(values, expected):
    assert abs(np.mean(values) - expected) < 4 * np.std(values) / np.sqrt(len(values))


def living(tree):
    depth = tree.depth[tree.tip_nodes]
    return [tip for tip, alive in zip(tree.tips, np.isclose(depth, tree.height, rtol=1e-12), strict=True) if alive]


def n_cherries(tree):
    return np.sum(np.bincount(tree.parent[tree.tip_nodes]) == 2)


def test_yule_matches_its_closed_forms():
    n = 8
    trees = sample(lambda rng: yule(n, height=None, seed=rng))
    assert_mean([tree.height for tree in trees], sum(1 / k for k in range(2, n + 1)))
    assert_mean([tree.total_length for tree in trees], n - 1)
    assert_mean([tree.length[tree.tip_nodes].min() for tree in trees], 1 / n)
    assert_mean([n_cherries(tree) for tree in trees], n / 3)
    assert_mean([len(tree.tips_below(1)) in (1, n - 1) for tree in trees], 2 / (n - 1))


@pytest.mark.parametrize("fossils", [False, True])
def test_birth_death_crown_age(fossils):
    n, birth, death = 6, 2.0, 1.2

    def older_than(age):
        # The crown age has this density under a flat prior on the age of the clade (Gernhard 2008).
        decay = np.exp(-(birth - death) * age)
        below = birth * (1 - decay) / (birth - death * decay)
        return 1 - n * below ** (n - 1) + (n - 1) * below**n

    trees = sample(lambda rng: birth_death(n, birth=birth, death=death, fossils=fossils, seed=rng))
    crowns = [tree.prune(living(tree)) for tree in trees]
    assert {tree.n_tips for tree in crowns} == {n}
    assert_mean([tree.height for tree in crowns], integrate.quad(older_than, 0, np.inf)[0])
    assert_mean([n_cherries(tree) for tree in crowns], n / 3)
    if fossils:  # read backwards, each of n lineages gains death / (birth - death) more on average
        assert_mean([tree.n_tips - n for tree in trees], n * death / (birth - death))


def test_equal_rates():
    # The youngest split is the least of n draws with P(age > t) = 1 / (1 + t).
    trees = sample(lambda rng: birth_death(6, birth=1, death=1, seed=rng))
    assert_mean([tree.length[tree.tip_nodes].min() for tree in trees], 1 / 5)


def test_height_names_and_seed():
    for tree in (star(5, height=3), yule(5, height=3, seed=1), birth_death(5, height=3, seed=1)):
        assert tree.tips == ["t1", "t2", "t3", "t4", "t5"]
        assert tree.depth[tree.tip_nodes] == pytest.approx(3)
        assert tree.rooted and tree.length[1:].min() > 0
    assert yule(9, seed=4) == yule(9, seed=np.random.default_rng(4)) != yule(9, seed=5)


@pytest.mark.parametrize("options", [{"n_tips": 1}, {"n_tips": 2.5}, {"death": 2}, {"birth": 0}, {"height": -1}])
def test_bad_arguments(options):
    with pytest.raises(InputError, match=next(iter(options))):
        birth_death(**{"n_tips": 5, **options})
