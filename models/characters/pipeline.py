"""The pipeline of Cserhati et al. (2020): filter, distances, clusters."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from phylocause.data.characters.distances import checked_distances, compare
from phylocause.data.characters.filters import Limits, select
from phylocause.data.characters.matrix import CharacterMatrix
from phylocause.graphs.errors import InputError, listing
from phylocause.graphs.tree import plain_name
from phylocause.inference.settings import Settings
from phylocause.models.characters import scaling
from phylocause.models.characters.partitions import (
    Recipe,
    mean_silhouettes,
    paper_p_values,
    proximity_samples,
    silhouettes,
)
from phylocause.models.classical.hopkins import hopkins

MOST_TAXA = 3000
_FEW_SHARED = 10
# What each stream of random numbers is for.
HOPKINS, RESAMPLING, NULL, PLACING = range(4)


@dataclass(frozen=True, eq=False)
class Spec:
    matrix: CharacterMatrix  # before any filter
    limits: Limits
    recipe: Recipe


@dataclass(frozen=True, eq=False)
class Clustering:
    spec: Spec
    settings: Settings
    used: CharacterMatrix
    distances: np.ndarray
    shared: np.ndarray
    labels: np.ndarray  # from 0, by first appearance
    widths: np.ndarray  # the mean silhouette at each of `counts`

    @property
    def problems(self) -> list[str]:
        return []

    @property
    def counts(self) -> np.ndarray:
        return self.spec.recipe.candidates(len(self.labels))

    @property
    def k(self) -> int:
        return int(self.labels.max()) + 1

    @cached_property
    def order(self) -> np.ndarray:
        return by_name(self.used.taxa)

    @cached_property
    def mds(self) -> tuple[np.ndarray, np.ndarray]:
        return scaling.classical_mds(self.distances)

    @cached_property
    def hopkins(self) -> np.ndarray:
        points = 1 - self.distances[np.ix_(self.order, self.order)]
        return hopkins(points, draws=200 if len(points) <= 100 else 20, seed=self.settings.generators(HOPKINS, 1)[0])

    @property
    def notes(self) -> list[str]:
        thin = np.argwhere(np.triu(self.shared < min(_FEW_SHARED, self.used.shape[1] / 2), 1))
        pairs = listing((f"{self.used.taxa[a]}' and '{self.used.taxa[b]}" for a, b in thin), 2)
        return [f"Some distances rest on fewer than {_FEW_SHARED} characters: those of {pairs}."] * bool(len(thin))

    def table(self) -> pd.DataFrame:
        widths, rows = silhouettes(self.distances, self.labels)[0], []
        for cluster in range(self.k):
            members = self.labels == cluster
            within, between = map(pd.Series, proximity_samples(self.distances, members))
            rows.append(
                {"size": members.sum(), "min": within.min(), "mean": within.mean(), "max": within.max()}
                | {"sd": within.std(), "mean_outside": between.mean(), "silhouette": widths[members].mean()}
                | {"p_not_valid": None, "taxa": [self.used.taxa[row] for row in np.flatnonzero(members)]}
            )
        table = pd.DataFrame(rows, pd.RangeIndex(1, self.k + 1, name="cluster"))
        return table.assign(p_not_valid=paper_p_values(self.distances, self.labels))

    def resampled(self, rng: np.random.Generator) -> np.ndarray:
        """Distances from as many characters, drawn with replacement."""
        m = self.used.shape[1]
        return self.spec.recipe.rounded(compare(self.used.cells.take(rng.integers(m, size=m), axis=1))[0])


def by_name(taxa: list[str]) -> np.ndarray:
    return np.argsort([plain_name(taxon).casefold() for taxon in taxa], kind="stable")


def batches(generators: list[np.random.Generator], size: int = 25) -> Iterator[list[np.random.Generator]]:
    return (generators[start : start + size] for start in range(0, len(generators), size))


def prepare(spec: Spec) -> tuple[CharacterMatrix, np.ndarray, np.ndarray]:
    """The filtered matrix, its distances, and the characters that each pair shares."""
    used = spec.matrix.take(*select(spec.matrix, spec.limits))
    n = len(used.taxa)
    if not 3 <= n <= MOST_TAXA:
        fix = "Take a subset." if n > 3 else f"Only {listing(used.taxa)} remain. Add taxa, or raise taxon_limit."
        raise InputError(f"Clustering takes from 3 to {MOST_TAXA:,} taxa, not {n:,}. {fix}")
    if (spec.recipe.k or 2) >= n:
        raise InputError(f"k must be less than the number of taxa that pass the filter, which is {n}.")
    distances, shared = checked_distances(used.cells, used.taxa)
    if not (distances := spec.recipe.rounded(distances)).any():
        raise InputError(f"The taxa ({listing(used.taxa, 3)}) are alike in every character that is used.")
    return used, distances, shared


def divide(distances: np.ndarray, recipe: Recipe, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The labels at the recipe's k, or else at the k of widest mean silhouette; and that width at every k."""
    counts = recipe.candidates(len(distances))
    partitions = recipe.partitions(distances, counts, order)
    widths = mean_silhouettes(distances, partitions)
    return partitions[recipe.k - 2 if recipe.k else widths.round(12).argmax()], widths


def cluster(spec: Spec, settings: Settings) -> Clustering:
    used, distances, shared = prepare(spec)
    return Clustering(spec, settings, used, distances, shared, *divide(distances, spec.recipe, by_name(used.taxa)))
