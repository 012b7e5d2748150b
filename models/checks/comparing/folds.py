"""Dealing whole clades into folds."""

import numpy as np

from phylocause.graphs.layout import Layout

N_FOLDS = 10


def clade_folds(layout: Layout, counted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By tip, its clade and its fold.

    The largest clades of at most a tenth of the `counted` species go, largest first, into the smallest of ten folds.
    """
    first, before = layout.branches.tip.astype(int), np.append(0, np.cumsum(counted))
    sizes, limit = before[first + layout.size] - before[first], max(counted.sum() / N_FOLDS, 1)
    roots, node = [], 0
    while node < layout.n_nodes:
        # The splits that resolve a polytomy are not clades.
        is_whole = sizes[node] <= limit and not layout.is_filler[node]
        roots += [node] * bool(is_whole)
        node += 2 * int(layout.size[node]) - 1 if is_whole else 1
    clade, fold, filled = np.zeros(len(counted), int), np.zeros(len(counted), int), np.zeros(N_FOLDS, int)
    for number, root in enumerate(sorted(roots, key=lambda root: -sizes[root])):
        tips, smallest = slice(first[root], first[root] + layout.size[root]), filled.argmin()
        clade[tips], fold[tips] = number, smallest
        filled[smallest] += sizes[root]
    return clade, fold
