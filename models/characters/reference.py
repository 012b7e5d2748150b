"""The tree that characters are modelled on: the user's, or one from the distances, with lengths fitted to them."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize

from phylocause.data.characters.distances import checked_distances
from phylocause.data.characters.matrix import CharacterMatrix
from phylocause.data.files import FilePath
from phylocause.data.names import NO_TIP, TipFinder
from phylocause.data.trees import read_trees
from phylocause.graphs.errors import InputError, listing
from phylocause.graphs.layout import Layout, lay_out
from phylocause.graphs.tree import Tree
from phylocause.models.characters.likelihood import MkData, class_rates, is_variable, log_normal_priors
from phylocause.models.characters.pipeline import by_name

type TreeLike = Tree | list[Tree] | FilePath

# Changes for each character. The first keeps a branch a branch, and beyond the second nothing is inherited.
_SHORTEST, _LONGEST = 1e-6, 20.0
_LOG_SHAPES = (-3.0, 5.0)
_FEWEST_INFORMATIVE = 10


@dataclass(frozen=True, eq=False)
class Reference:
    data: MkData
    columns: np.ndarray  # of the variable characters
    lengths: np.ndarray  # by the layout's nodes
    shape: float
    basis: str  # "estimated", "topology" or "given"

    @property
    def tree(self) -> Tree:
        return with_lengths(self.data.layout, self.lengths)


def with_lengths(layout: Layout, lengths: np.ndarray) -> Tree:
    branches = layout.branches
    labels = [layout.tips[tip] if not second else "" for tip, second in zip(branches.tip, branches.second, strict=True)]
    return Tree(np.append(-1, branches.parent[1:]), lengths, labels, rooted=layout.tree.rooted)


def one_tree(tree: TreeLike) -> Tree:
    trees = [tree] if isinstance(tree, Tree) else tree if isinstance(tree, list | tuple) else read_trees(tree)
    if len(trees) != 1:
        raise InputError(f"This needs one tree, not {len(trees):,}. Use a consensus, or pc.read_trees(path)[0].")
    return _without_placeholders(trees[0])


def _without_placeholders(tree: Tree) -> Tree:
    """Cladograms are often saved with every length 1, which says nothing about change unless the tips line up."""
    if tree.has_lengths and np.ptp(tree.length[1:]) == 0 and not tree.is_ultrametric:
        return Tree(tree.parent, np.full(tree.n_nodes, np.nan), tree.labels, rooted=tree.rooted)
    return tree


def in_matrix_names(tree: Tree, taxa: list[str]) -> Tree:
    """The tree with its tips spelt as the matrix spells them."""
    finder = TipFinder(tips := tree.tips)
    names = {tips[at]: taxon for taxon in taxa if taxon not in tips and (at := finder.find(taxon)) != NO_TIP}
    return tree.rename({tip: taxon for tip, taxon in names.items() if tip not in taxa})


def neighbour_joining(distances: np.ndarray, taxa: list[str]) -> Tree:
    """Saitou & Nei (1987). A negative length becomes zero."""
    n = len(taxa)
    left, nodes = distances.copy(), list(range(n))
    parent, length = np.full(2 * n - 1, -1), np.zeros(2 * n - 1)
    for new in range(n, 2 * n - 1):
        last = len(nodes) - 1
        spread = left.sum(axis=1) / max(last - 1, 1)
        score = left - spread - spread[:, None]
        np.fill_diagonal(score, np.inf)
        a, b = sorted(divmod(int(score.argmin()), len(nodes)))
        near = np.clip((left[a, b] + spread[a] - spread[b]) / 2, 0, max(left[a, b], 0))
        parent[[nodes[a], nodes[b]]], length[[nodes[a], nodes[b]]] = new, (near, max(left[a, b] - near, 0))
        left[a] = left[:, a] = (left[a] + left[b] - left[a, b]) / 2
        left[b] = left[last]
        left[:, b] = left[:, last]
        nodes[a], nodes[b] = new, nodes[last]
        left, nodes = left[:last, :last], nodes[:last]
    return Tree(parent, length, [*taxa, *[""] * (n - 1)], rooted=False)


def _from_distances(matrix: CharacterMatrix) -> Tree:
    order = by_name(matrix.taxa)
    taxa = [matrix.taxa[row] for row in order]
    tree = neighbour_joining(checked_distances(matrix.cells[order], taxa)[0], taxa)
    return Tree(tree.parent, tree.length + 1e-3, tree.labels, rooted=False)


def fit_reference(matrix: CharacterMatrix, tree: Tree | None, estimate_lengths: bool) -> Reference:
    """The most probable rate and gamma shape, and if need be lengths. The tree's tips are the matrix's taxa."""
    columns = np.flatnonzero(is_variable(matrix.cells))
    if not len(columns):
        raise InputError(f"No character varies among {listing(matrix.taxa)}, so no rate can be estimated.")
    basis = "estimated" if tree is None else "topology" if estimate_lengths or _lacks_lengths(tree) else "given"
    if tree is None:
        tree = _from_distances(matrix)
    elif basis == "topology":
        tree = Tree(tree.parent, np.ones(tree.n_nodes), tree.labels, rooted=tree.rooted)
    layout = lay_out(tree)
    data = MkData.of(layout, matrix.cells[np.ix_(matrix.find_taxa(layout.tips), columns)])
    lengths, shape = _climb(data, branch_shares(layout), is_free=False)
    if basis != "given":
        lengths, shape = _climb(data, lengths, is_free=True, shape=shape)
    return Reference(data, columns, lengths, shape, basis)


def _lacks_lengths(tree: Tree) -> bool:
    return not np.nan_to_num(tree.length).any()


def is_branch(layout: Layout) -> np.ndarray:
    """Marks all nodes but the root and those that only resolve a polytomy."""
    return ~layout.is_filler & (np.arange(layout.n_nodes) > 0)


def branch_shares(layout: Layout) -> np.ndarray:
    shares = np.maximum(layout.branches.share, _SHORTEST / layout.n_nodes) * is_branch(layout)
    return shares / shares.sum()


def _prior_scores(data: MkData, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of the log changes and log shape; with the priors' SDs."""
    means, sds = np.transpose(list(log_normal_priors(len(data.layout.tips)).values())[:2])
    return (point - means) / sds, sds


def with_informative_rates(reference: Reference) -> Reference:
    """The rate and shape from the informative characters alone, given that they are so.

    Many matrices leave out states that only one taxon has. Lewis's correction then makes the rates too high and too
    even, and simulations less clustered than the data.
    """
    data, shares = reference.data.informative(), branch_shares(reference.data.layout)
    if len(data.cells) < _FEWEST_INFORMATIVE:
        return reference

    def loss(point: np.ndarray) -> float:
        lengths, shape, z = np.exp(point[0]) * shares, np.exp(point[1]), _prior_scores(data, point)[0]
        value = data.evaluate(lengths, shape).value - np.log(data.informative_chances(lengths, shape)).sum()
        return (z @ z / 2 - value) / len(data.cells)

    start, bounds = np.log([reference.lengths.sum(), reference.shape]), [(-3, 10), _LOG_SHAPES]
    best = minimize(loss, start, bounds=bounds, method="L-BFGS-B", options={"ftol": 1e-7, "eps": 1e-6}).x
    return replace(reference, lengths=np.exp(best[0]) * shares, shape=float(np.exp(best[1])))


def log_posterior(data: MkData, lengths: np.ndarray, log_shape: float) -> tuple[float, np.ndarray, float]:
    """With its derivatives in each length and in the log shape."""
    z, sds = _prior_scores(data, np.array([np.log(lengths.sum()), log_shape]))
    found = data.evaluate(lengths, np.exp(log_shape), with_slopes=True)
    lower, rates, higher = (class_rates(np.exp(log_shape + step)) for step in (-1e-5, 0, 1e-5))
    by_length = rates @ found.slopes - z[0] / sds[0] / lengths.sum()
    return found.value - z @ z / 2, by_length, (higher - lower) / 2e-5 @ found.slopes @ lengths - z[1] / sds[1]


def _climb(data: MkData, start: np.ndarray, is_free: bool, shape: float = 1.0) -> tuple[np.ndarray, float]:
    """Over the square roots of all lengths, in which the curvature is about even, or of their common scale."""
    free, m = is_branch(data.layout), len(data.cells)

    def lengths_at(point: np.ndarray) -> np.ndarray:
        lengths = np.zeros(len(start))
        lengths[free] = point[:-1] ** 2 * (1 if is_free else start[free])
        return lengths

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        value, by_length, by_shape = log_posterior(data, lengths_at(point), point[-1])
        by_root = 2 * point[:-1] * (by_length[free] if is_free else by_length[free] @ start[free])
        return -value / m, -np.append(by_root, by_shape) / m

    roots = np.sqrt(np.clip(start[free], 1e-4, _LONGEST)) if is_free else np.array([1.5])
    span = (_SHORTEST**0.5, _LONGEST**0.5) if is_free else (0.05, (_LONGEST * len(start)) ** 0.5)
    bounds, options = [*[span] * len(roots), _LOG_SHAPES], {"ftol": 1e-6, "maxiter": 200}
    best = minimize(loss, np.append(roots, np.log(shape)), jac=True, bounds=bounds, method="L-BFGS-B", options=options)
    return lengths_at(best.x), float(np.exp(best.x[-1]))
