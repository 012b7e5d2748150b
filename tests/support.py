"""Slow, literal twins of the fast code, and the awkward trees that they are tried on."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from hypothesis import strategies as st

import phylocause as pc

ROOT = Path(__file__).parent.parent
INPUTS = ROOT / "tests" / "inputs"
REFERENCE = ROOT.parent / "shared" / "reference" / "comparative"

TREES = {
    "two tips": "(a:1,b:2);",
    "star": "(a:2,b:2,c:2,d:2,e:2);",
    "ladder": "(a:4,(b:3,(c:2,(d:1,e:1):1):1):1);",
    "polytomy": "((a:1,b:1,c:1):2,(d:2,e:2):1,f:3);",
    "zero branches": "(((a:1,b:0):0,c:1.5):2,(d:2,e:2):1);",
    "fossils": "((a:0.2,(b:3,c:0.5):1):1,(d:0.1,e:2):0.4);",
    "one-child nodes": "((((a:1):1,b:2):0.5):0.5,((c:1,d:1):1):1);",
    "one-child root": "(((a:1,b:1):1,(c:1.5,d:0.5):0.5):0.7);",
}
SHAPES = {
    "iid": {},
    "brownian": {},
    "lambda": {"pagel_lambda": 0.6},
    "ou": {"alpha": 0.8},
    "ou_random_root": {"alpha": 0.8},
    "early_burst": {"decay": 0.4},
}


def dense_kernel(tree, process, pagel_lambda=None, alpha=None, decay=None):
    """K by tip, in the tree's own units, straight from its definition."""
    shared = tree.covariance().to_numpy()
    depth = np.diag(shared)
    distance = depth[:, None] + depth - 2 * shared
    if process == "iid":
        return np.eye(len(depth))
    if process == "brownian":
        return shared
    if process == "lambda":
        return pagel_lambda * shared + (1 - pagel_lambda) * np.diag(depth)
    if process == "early_burst":
        return -np.expm1(-decay * shared) / decay
    stationary = np.exp(-alpha * distance) / (2 * alpha)
    return stationary if process == "ou_random_root" else stationary * -np.expm1(-2 * alpha * shared)


def jump_reach(layout, node, alpha=None):
    """How much of a jump at the start of a branch each of tree.tips shows."""
    tree, clade = layout.tree, set(layout.clade(node))
    is_below = np.array([tip in clade for tip in tree.tips], float)
    if alpha is None:
        return is_below
    start = layout.branches.depth[layout.branches.parent[node]] * tree.height
    return is_below * -np.expm1(-alpha * np.maximum(tree.depth[tree.tip_nodes] - start, 0))


def dense_covariance(layout, process, sigma, events=(), jump_ratio=0.0, **shape):
    covariance = dense_kernel(layout.tree, process, **shape)
    for node in events:
        reach = jump_reach(layout, node, shape.get("alpha"))
        covariance = covariance + jump_ratio * (1 if process == "iid" else layout.height) * np.outer(reach, reach)
    return sigma**2 * covariance


@st.composite
def random_trees(draw, most_tips=9):
    """Any shape, with polytomies and zero internal branches."""
    lengths = st.floats(0.05, 3.0)
    parts = [f"t{number}:{draw(lengths)}" for number in range(draw(st.integers(3, most_tips)))]
    while len(parts) > 3:
        start, size = draw(st.integers(0, len(parts) - 2)), draw(st.integers(2, 3))
        parts[start : start + size] = [f"({','.join(parts[start : start + size])}):{draw(st.just(0.0) | lengths)}"]
    return pc.Tree.from_newick(f"[&R] ({','.join(parts)});")


def assert_mean(draws, expected, expected_error=0.0, errors=4.5):
    """The mean of [chain, draw] is within so many Monte Carlo standard errors."""
    draws = np.asarray(draws, float)
    error = np.hypot(float(array_stats.mcse(draws)), expected_error)
    assert abs(draws.mean() - expected) <= errors * error, f"{draws.mean()} against {expected}, with error {error}"


def small_study(n_tips=30, seed=0, slope=0.8):
    tree = pc.simulate.yule(n_tips, height=7.0, seed=seed)
    return pc.simulate.traits(tree, "x -> y", {"x -> y": slope}, process="lambda", pagel_lambda=0.8, seed=seed)


def reference_cases(*kinds):
    found = [
        pytest.param(file.parent, case, id=f"{file.parent.name}/{case['id']}")
        for file in sorted(REFERENCE.glob("*/expected.json"))
        for case in json.loads(file.read_text())["cases"]
        if case["kind"] in kinds
    ]
    return found or [pytest.param(None, None, marks=pytest.mark.skip(reason="the reference data are not here"))]


def reference_study(folder):
    return pc.Study(pc.read_trees(folder / "tree.nwk"), pd.read_csv(folder / "traits.csv"))


def dense_hansen(regimes, alpha, sigma2):
    """By tip of the map: each regime's weight, the root's, and the covariance, by walking every path."""
    tree, names = regimes.tree, regimes.regimes
    weights, kept, variance = np.zeros((tree.n_nodes, len(names))), np.ones(tree.n_nodes), np.zeros(tree.n_nodes)
    for node in range(1, tree.n_nodes):
        above = tree.parent[node]
        weights[node], kept[node], variance[node] = weights[above], kept[above], variance[above]
        for regime, length in regimes.segments[node]:
            a = alpha[regime] if isinstance(alpha, dict) else alpha
            rate, keep = sigma2[regime] if isinstance(sigma2, dict) else sigma2, np.exp(-a * length)
            weights[node], kept[node] = weights[node] * keep, kept[node] * keep
            weights[node, names.index(regime)] += 1 - keep
            variance[node] = variance[node] * keep**2 + rate * (-np.expm1(-2 * a * length) / (2 * a) if a else length)
    tips = tree.tip_nodes
    meet = np.array([[tree.common_ancestor([a, b]) for a in tree.tips] for b in tree.tips])
    return weights[tips], kept[tips], variance[meet] * np.outer(kept[tips], kept[tips]) / kept[meet] ** 2


def hansen_weights(regimes, alpha):
    """With the root at its regime's optimum."""
    weights, of_root, _ = dense_hansen(regimes, alpha, 1.0)
    return weights + np.outer(of_root, np.eye(weights.shape[1])[0])
