"""What relatives say about a species' residuals: the Gaussian core under lambda, or plain means with no tree.

The covariance is `lambda C + (1 - lambda) I`, with one independent part for every tip, and the root has a flat prior.
`counts` says how often each row is in the training sample. Columns come as [species, column], the intercept first.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from phylocause.graphs.layout import lay_out
from phylocause.graphs.tree import Tree

_FLAT = 1e8
_LEAST_INDEPENDENT = 1e-10


class Unrelated:
    def grams(self, lambdas: np.ndarray, counts: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Z' K^-1 Z and log |K|, for each lambda or once for all."""
        return ((columns.T * counts) @ columns)[None], np.zeros(1)

    def others(self, lam: float, counts: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's mean and variance given the other rows. A last row is for a species with no close relative."""
        rest = counts.sum() - np.append(counts, 0) + 1 / _FLAT
        own = np.vstack([counts[:, None] * columns, np.zeros(columns.shape[1])])
        return (own.sum(axis=0) - own) / rest[:, None], 1 + 1 / rest

    def inherited(self, lam: float, seen: np.ndarray, noise: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A draw of the tree's part of residuals of unit scale, which are seen with this further noise."""
        return np.zeros(len(seen))


class Related(Unrelated):
    def __init__(self, tree: Tree, names: Sequence[str], height: float) -> None:
        """`height` is the time in which the tree's part gains a variance of lambda."""
        from phylocause.inference.gaussian.passes import new_traits

        self.layout = lay_out(tree)
        self.branches, self.traits = self.layout.branches, new_traits(self.layout.branches)
        self.tips = pd.Index(self.layout.tips).get_indexer(names)
        self.nodes, self.length = self.branches.tip_nodes[self.tips], self.branches.length * tree.height / height

    def _by_tip(self, values: np.ndarray, otherwise: float) -> np.ndarray:
        spread = np.full((*values.shape[:-1], len(self.layout.tips)), otherwise)
        spread[..., self.tips] = values
        return spread

    def _noise(self, counts: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return self._by_tip(1 / counts, np.inf)

    def _set(self, lam: float, noise: np.ndarray) -> None:
        np.multiply(self.length, lam, self.traits.variance[0])
        np.multiply(noise, max(1 - lam, _LEAST_INDEPENDENT), self.traits.noise[0])

    def grams(self, lambdas: np.ndarray, counts: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        from phylocause.inference.gaussian.gram import gram_matrix, new_columns, new_scratch

        size, noise = columns.shape[1], self._noise(counts)
        spread, scratch = new_columns(self.branches, self._by_tip(columns.T, 0.0)), new_scratch(self.branches, size)
        grams, log_norms = np.empty((len(lambdas), size, size)), np.empty(len(lambdas))
        for index, lam in enumerate(lambdas.tolist()):
            self._set(lam, noise)
            grams[index], log_norms[index] = gram_matrix(self.branches, self.traits, 0, spread, scratch)
        return grams, log_norms

    def others(self, lam: float, counts: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        from phylocause.inference.gaussian.passes import MEAN, OTHERS_MEAN, OTHERS_VARIANCE, VARIANCE, smooth

        self._set(lam, self._noise(counts))
        self.traits.root[0], means = _FLAT, np.ones((len(columns) + 1, columns.shape[1]))
        for index, column in enumerate(self._by_tip(columns.T[1:], 0.0), 1):
            self.traits.value[0] = column
            table = smooth(self.branches, self.traits, 0)[1]
            means[:-1, index], means[-1, index] = table[OTHERS_MEAN, self.nodes], table[MEAN, 0]
        independent = max(1 - lam, _LEAST_INDEPENDENT)
        return means, np.append(table[OTHERS_VARIANCE, self.nodes] + independent, table[VARIANCE, 0] + 1)

    def inherited(self, lam: float, seen: np.ndarray, noise: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        from phylocause.inference.gaussian.passes import draw_states

        self._set(lam, np.ones(1))
        self.traits.noise[0] += self._by_tip(noise, np.inf)
        self.traits.root[0], self.traits.value[0] = 0.0, self._by_tip(seen, 0.0)
        return draw_states(self.branches, self.traits, 0, rng.standard_normal((2, len(self.length))))[0, self.nodes]
