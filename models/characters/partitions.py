"""Dividing taxa into clusters from their distances, and measures of such divisions."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtr

from phylocause.graphs.errors import InputError, check_count, listing, suggestion
from phylocause.models.characters.scaling import classical_mds

LINKAGES = ("average", "complete", "single", "ward", "centroid", "median")
METHODS = (*LINKAGES, "pam", "kmeans")
INPUTS = ("proximity_rows", "distances")
_USUAL_MAX_K = 20


@dataclass(frozen=True)
class Recipe:
    method: str = "average"
    on: str = "proximity_rows"
    k: int | None = None
    max_k: int | None = None
    decimals: int | None = None

    def __post_init__(self) -> None:
        for name, value, choices in (("method", self.method, METHODS), ("on", self.on, INPUTS)):
            if value not in choices:
                raise InputError(
                    f"`{name}` is one of {listing(choices, 9)}, not '{value}'.{suggestion(value, choices)}"
                )
        for name in ("k", "max_k", "decimals"):
            if (count := getattr(self, name)) is not None:
                check_count(name, count, 2)

    def candidates(self, n_taxa: int) -> np.ndarray:
        """The numbers of clusters that are tried."""
        return np.arange(2, min(max(self.max_k or _USUAL_MAX_K, self.k or 2), n_taxa - 1) + 1)

    def rounded(self, distances: np.ndarray) -> np.ndarray:
        return distances if self.decimals is None else distances.round(self.decimals)

    def _dissimilarities(self, distances: np.ndarray) -> np.ndarray:
        """For each pair, in SciPy's order."""
        from scipy.spatial.distance import pdist, squareform

        return squareform(distances, checks=False) if self.on == "distances" else pdist(1 - distances)

    def merges(self, distances: np.ndarray) -> np.ndarray:
        """SciPy's linkage matrix. Methods that build no hierarchy get that of average linkage, to be drawn."""
        from scipy.cluster.hierarchy import linkage

        pairs = self._dissimilarities(distances)
        if self.method not in ("centroid", "median"):
            return linkage(pairs, self.method if self.method in LINKAGES else "average")
        # R's hclust updates the values as they are given, where SciPy squares them first.
        merges = linkage(np.sqrt(pairs), self.method)
        merges[:, 2] **= 2
        return merges

    def partitions(self, distances: np.ndarray, counts: np.ndarray, order: np.ndarray) -> np.ndarray:
        """[count, taxon]. Taxa are taken in `order`, so that ties do not fall by the order of a file's rows."""
        from scipy.spatial.distance import squareform

        distances = distances[np.ix_(order, order)]
        if self.method in LINKAGES:
            labels = _cut(self.merges(distances), counts)
        elif self.method == "pam":
            from kmedoids import fastpam1

            square = squareform(self._dissimilarities(distances))
            labels = [fastpam1(square, int(k), max_iter=1000, init="build").labels for k in counts]
        else:
            labels = _k_means(1 - distances if self.on == "proximity_rows" else classical_mds(distances)[0], counts)
        return np.array([pd.factorize(own)[0] for own in np.array(labels)[:, np.argsort(order)]])


def _cut(merges: np.ndarray, counts: np.ndarray) -> list[np.ndarray]:
    """By the order of the merges, as SciPy's cut_tree needs heights that rise."""
    n, pairs = len(merges) + 1, merges[:, :2].astype(int)
    top, found = np.arange(2 * n - 1), {}
    for step, merge in enumerate(_merge_order(pairs, merges[:, 2])):
        top[pairs[merge]] = n + merge
        if counts[0] <= n - step - 1 <= counts[-1]:
            while not np.array_equal(higher := top[top], top):
                top = higher
            found[n - step - 1] = top[:n].copy()
    return [found[count] for count in counts]


def _merge_order(pairs: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """Successive merges at one height are ordered as in cut_tree: the last that is met from the root comes first."""
    n, children, reached = len(pairs) + 1, pairs.tolist(), [len(pairs) - 1]
    for merge in reached:
        reached.extend(child - n for child in reversed(children[merge]) if child >= n)
    ties = np.cumsum(np.abs(np.diff(heights, prepend=0)) > 1e-12)
    return np.lexsort((-np.argsort(reached), ties))


def _k_means(points: np.ndarray, counts: np.ndarray) -> list[np.ndarray]:
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # identical taxa give fewer clusters
        return [KMeans(int(k), n_init=10, random_state=0).fit_predict(points) for k in counts]


def silhouettes(distances: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each taxon's silhouette width (Rousseeuw 1987), which is 0 if it is alone, and the nearest other cluster."""
    sizes, own = np.bincount(labels), (np.arange(len(labels)), labels)
    sums = distances @ np.eye(len(sizes))[labels]
    within, means = sums[own] / np.maximum(sizes[labels] - 1, 1), sums / sizes
    means[own] = np.inf
    nearest = means.min(axis=1)
    larger = np.maximum(within, nearest)
    is_defined = (sizes[labels] > 1) & (larger > 0) & (len(sizes) > 1)
    return np.divide(nearest - within, larger, out=np.zeros(len(labels)), where=is_defined), means.argmin(axis=1)


def mean_silhouettes(distances: np.ndarray, partitions: np.ndarray) -> np.ndarray:
    return np.array([silhouettes(distances, labels)[0].mean() for labels in partitions])


def proximity_samples(distances: np.ndarray, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Proximities within a cluster, each pair once, and from its members to outsiders."""
    rows = 1 - distances[members]
    return rows[:, members][np.triu_indices(len(rows), 1)], rows[:, ~members].ravel()


def paper_p_values(distances: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Welch's test between those samples, for each cluster. It is not valid: see `ClusterTest`."""
    sizes = np.bincount(labels)
    values = np.full(len(sizes), np.nan)
    for cluster in np.flatnonzero((sizes > 1) & (sizes < len(labels))):
        within, between = proximity_samples(distances, labels == cluster)
        # The paper enters a lone pair twice.
        samples = (np.repeat(within, 2) if len(within) == 1 else within), between
        errors = np.array([sample.var(ddof=1) / len(sample) for sample in samples])
        if errors.sum() > 0:
            degrees = errors.sum() ** 2 / (errors**2 / [len(sample) - 1 for sample in samples]).sum()
            values[cluster] = 2 * stdtr(degrees, -abs(within.mean() - between.mean()) / np.sqrt(errors.sum()))
    return values
