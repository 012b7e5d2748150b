"""Studies for a classifier, in which the truth is known."""

import numpy as np
import pandas as pd

from phylocause.data.study import Study
from phylocause.graphs.errors import InputError
from phylocause.graphs.tree import Tree
from phylocause.models.random_trees import as_tree

_MOST_TRIES = 200


def classes(
    tree: Tree | int = 100,
    *,
    n_classes: int = 2,
    n_features: int = 2,
    separation: float = 1.5,
    pagel_lambda: float = 0.6,
    changes: float = 12.0,
    epsilon: float = 0.1,
    unlabelled: int = 5,
    seed: int | np.random.Generator | None = None,
) -> Study:
    """Columns `truth`, `label` (the same, but empty for some species) and the features `x1`, `x2` and so on.

    The class changes about `changes` times, and is redrawn at a share `epsilon` of the tips. Class means lie
    about `separation` residual SDs apart. Data in which a class has under three labelled species are redrawn.
    """
    rng = np.random.default_rng(seed)
    tree = as_tree(tree, rng)
    stays = np.exp(-tree.length * changes / tree.total_length * n_classes / max(n_classes - 1, 1))
    for _ in range(_MOST_TRIES):
        state, is_kept = rng.integers(n_classes, size=tree.n_nodes), rng.random(tree.n_nodes) < stays
        path = rng.standard_normal((tree.n_nodes, n_features)) * np.sqrt(tree.length / tree.height)[:, None]
        for node, parent in enumerate(tree.parent.tolist()[1:], 1):
            state[node], path[node] = state[parent if is_kept[node] else node], path[node] + path[parent]
        truth = np.where(
            rng.random(tree.n_tips) < epsilon, rng.integers(n_classes, size=tree.n_tips), state[tree.tip_nodes]
        )
        is_labelled = rng.permutation(tree.n_tips) >= unlabelled
        if np.bincount(truth[is_labelled], minlength=n_classes).min() >= 3:
            break
    else:
        raise InputError("Some class never had three labelled species. Use more species or changes, or fewer classes.")
    means = rng.standard_normal((n_classes, n_features))
    means *= separation / np.sqrt(2 * means.var(axis=0, ddof=1).sum())
    own = rng.standard_normal((tree.n_tips, n_features))
    values = means[truth] + np.sqrt(pagel_lambda) * path[tree.tip_nodes] + np.sqrt(1 - pagel_lambda) * own
    frame = pd.DataFrame(values, pd.Index(tree.tips, name="species"), [f"x{j + 1}" for j in range(n_features)])
    names = pd.Series([f"class_{k + 1}" for k in truth], frame.index)
    return Study(tree, frame.assign(truth=names, label=names.where(is_labelled)), source="a simulation")
