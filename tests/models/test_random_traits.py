import numpy as np
import pandas as pd
import pytest

import phylocause as pc
from support import SHAPES, TREES, dense_kernel


@pytest.mark.parametrize("process", SHAPES)
def test_traits_have_their_processes_covariance(process):
    tree, count = pc.Tree.from_newick(TREES["fossils"]), 400
    names = [f"t{number}" for number in range(count)]
    traits = pc.simulate.traits(tree, ";".join(names), process=process, sigma=2.0, seed=1, **SHAPES[process]).traits
    white = np.linalg.solve(np.linalg.cholesky(4 * dense_kernel(tree, process, **SHAPES[process])), traits)
    assert np.abs(white @ white.T / count - np.eye(5)).max() < 4.5 * np.sqrt(2 / count)


def test_effects_and_jumps_are_added_exactly():
    tree = pc.simulate.two_clades(5)
    given = pd.DataFrame({"diet": np.resize(["leaf", "fruit"], 10)}, tree.tips)
    options = {"graph": "y ~ x^2 + diet", "given": given, "seed": 1}
    plain = pc.simulate.traits(tree, **options).traits
    effects = {"x -> y": 2.0, "x^2 -> y": -1.0, "diet[leaf]->y": 3.0}
    full = pc.simulate.traits(tree, effects=effects, jumps=[(["b1", "b2"], {"y": 7.0})], **options).traits
    x = plain["x"]
    added = 2 * x - (x - x.mean()) ** 2 + 3 * (plain["diet"] == "leaf") + 7 * plain.index.str.startswith("b")
    assert list(full["y"] - plain["y"]) == pytest.approx(list(added))
    with pytest.raises(pc.InputError, match="z->y"):
        pc.simulate.traits(tree, "x -> y", {"z -> y": 1.0})


def test_the_worst_case_fools_pgls_only_when_there_is_a_jump():
    def rate(variance):
        fits = (
            pc.pgls(pc.simulate.worst_case(variance, seed=seed), "y ~ x", process="brownian") for seed in range(100)
        )
        return np.mean([fit.coefficients.loc["x", "p_value"] < 0.05 for fit in fits])

    assert rate(0) < 0.15
    assert rate(1000) > 0.7
