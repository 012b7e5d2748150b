"""Species' shapes that evolve on a tree."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from phylocause.data.shapes.alignment import as_shapes
from phylocause.data.shapes.reading import example_landmarks
from phylocause.data.study import Study
from phylocause.graphs.layout import lay_out
from phylocause.graphs.tree import Tree
from phylocause.models.random_trees import as_tree
from phylocause.models.shapes.species import study


def simulate(
    tree: Tree | int,
    like: Any = None,
    *,
    effect: float = 0.0,
    jump: float = 0.0,
    clade: str | Iterable[str] | None = None,
    seed: int | np.random.Generator | None = None,
) -> Study:
    """A study of a measurement `x` and a `shape`, both Brownian, with an SD of one change over the tree's height.

    Args:
        tree: A rooted tree, or the number of tips of a new Yule tree.
        like: Specimens whose consensus is the root, and whose covariance is that of a change. By default, the apes.
        effect: The size of x's effect on shape, in changes. Its direction is random.
        jump: The size of one unrelated jump in each, in changes.
        clade: Tips that span the clade that jumps. By default, the smaller side of the root.
    """
    template = as_shapes(example_landmarks() if like is None else like)
    rng = np.random.default_rng(seed)
    tree = as_tree(tree, rng)
    layout, components = lay_out(tree), template.pca()
    branches, sds = layout.branches, np.sqrt(components.variances)
    states = rng.standard_normal((layout.n_nodes, len(sds) + 1)) * np.sqrt(branches.length)[:, None]
    for node in range(1, layout.n_nodes):
        states[node] += states[branches.parent[node]]
    jumping = set(layout.clade(layout.row[1]) if clade is None else tree.clade(clade).tips)
    jumps, tips = jump * np.array([tip in jumping for tip in layout.tips]), states[branches.tip_nodes]
    x = tips[:, 0] + jumps
    scores = tips[:, 1:] + np.column_stack([effect * x, jumps]) @ rng.standard_normal((2, len(sds)))
    coordinates = components.mean + np.tensordot(scores * sds, components.components, 1)
    table = pd.DataFrame({"x": x}, pd.Index(layout.tips, name="specimen"))
    source = dataclasses.replace(template, source="a simulation", notes=())
    return study(tree, source.replaced(coordinates, np.ones(len(x)), table))
