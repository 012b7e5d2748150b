"""The label on the tree: a Markov chain with equal rates, which a tip ignores with probability epsilon.

Such a tip draws its label uniformly. Where the user gives class priors, they replace the uniform there, at the root and
as the target of each change. The chain is reversible, so a fossil that moves the root changes nothing.
"""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from phylocause.graphs.layout import lay_out
from phylocause.graphs.tree import Tree
from phylocause.models.classify.sample import STRANGER, UNLABELLED
from phylocause.models.classify.sampler.scalars import Scalar, log_prior
from phylocause.models.classify.spec import Options

# So many changes in the tree's height leave no trace of ancestry.
_FASTEST = 1e5


class Labels:
    """With no tree. A point holds the classes' frequencies, which have a flat prior unless they are given."""

    def __init__(self, label: np.ndarray, n_classes: int, options: Options) -> None:
        self.label, self.n_classes, self.fixed = label, n_classes, options.class_prior
        self.counts = np.bincount(label[label != UNLABELLED], minlength=n_classes)

    def exact_draws(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.dirichlet(self.counts + 1.0, count) if self.fixed is None else np.tile(self.fixed, (count, 1))

    def chances(self, points: np.ndarray, rows: np.ndarray, is_used: np.ndarray | None = None) -> np.ndarray:
        """[point, species, class]: each row's label given the labels of the others, or of those that are used."""
        return np.repeat(points[:, None], len(rows), axis=1)

    def _labels_of(self, rows: np.ndarray) -> np.ndarray:
        return np.where(rows == STRANGER, UNLABELLED, self.label[rows])

    def averaged(self, points: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Over the posterior, from which a labelled row's own label is taken out."""
        if self.fixed is not None:
            return np.tile(self.fixed, (len(rows), 1))
        counts = self.counts + 1.0 - (self._labels_of(rows)[:, None] == np.arange(self.n_classes))
        return counts / counts.sum(axis=1, keepdims=True)


class InheritedLabels(Labels):
    """A point holds the rate and epsilon, unconstrained."""

    def __init__(
        self, label: np.ndarray, n_classes: int, options: Options, tree: Tree, names: Sequence[str], total: float
    ) -> None:
        """`total` is the length of the labelled species' tree, which scales the prior of the rate."""
        from phylocause.inference.markov.likelihood import GIVEN, new_pruning, runnable

        super().__init__(label, n_classes, options)
        self.layout, self.base = lay_out(tree), base_rates(options, n_classes)
        self.nodes = self.layout.branches.tip_nodes[pd.Index(self.layout.tips).get_indexer(names)].astype(int)
        self.pruning = runnable(new_pruning(self.layout.branches, n_classes, GIVEN, 0.0))
        self.pruning.characters.root[0] = self.base
        self.scalars = label_scalars(options, int(self.counts.sum()), total)
        self.start = np.array([scalar.centre for scalar in self.scalars])

    def _each(self, points: np.ndarray, is_used: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """The log likelihood at each point, or the weights of the chain's state at these rows."""
        from phylocause.inference.markov.likelihood import SMOOTH, VALUE, run

        k, characters, found = self.n_classes, self.pruning.characters, []
        pace = np.minimum(self.scalars[0].value(points[:, 0]) * self.layout.height, _FASTEST)
        epsilon = self.scalars[1].value(points[:, 1])[:, None, None]
        all_rates = pace[:, None, None] * (k * self.base * (1 - np.eye(k)))
        by_label = epsilon * self.base[:, None] + (1 - epsilon) * np.eye(k)
        nodes, label, inside = self.nodes[is_used], self.label[is_used], characters.inside[0]
        inside[self.nodes] = 1.0
        for rates, tips in zip(all_rates, by_label, strict=True):
            self.pruning.rates[0], inside[nodes] = rates, tips.take(label, axis=0)
            value = run(self.pruning, VALUE if rows is None else SMOOTH)
            found.append(value if rows is None else characters.outside[0, self.nodes[rows]])
        return np.array(found)

    def log_density(self, points: np.ndarray) -> np.ndarray:
        return self._each(points, self.label != UNLABELLED) + log_prior(self.scalars, points)

    def chances(self, points: np.ndarray, rows: np.ndarray, is_used: np.ndarray | None = None) -> np.ndarray:
        outside = self._each(points, (self.label != UNLABELLED) & (True if is_used is None else is_used), rows)
        epsilon = np.where(rows == STRANGER, 1.0, self.scalars[1].value(points[:, 1])[:, None])[:, :, None]
        return (1 - epsilon) * outside / outside.sum(axis=2, keepdims=True) + epsilon * self.base

    def averaged(self, points: np.ndarray, rows: np.ndarray) -> np.ndarray:
        chances, label = self.chances(points, rows), self._labels_of(rows)
        weights = np.where(label == UNLABELLED, 1.0, 1 / chances[:, np.arange(len(rows)), label])
        return np.einsum("ds,dsc->sc", weights / weights.sum(axis=0), chances)


def base_rates(options: Options, n_classes: int) -> np.ndarray:
    return np.full(n_classes, 1 / n_classes) if options.class_prior is None else options.class_prior


def label_scalars(options: Options, n_labelled: int, total: float) -> list[Scalar]:
    rate = Scalar("rate", math.log(math.sqrt(n_labelled) / total), 1.5, options.priors.get("rate"))
    return [rate, Scalar("epsilon", prior=options.priors.get("epsilon"))]
