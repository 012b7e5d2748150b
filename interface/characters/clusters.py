"""`pc.cluster_taxa` and its result."""

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from phylocause.characters import sentences
from phylocause.characters.base import MatrixResult
from phylocause.characters.testing import ClusterTest
from phylocause.data.characters.distances import by_taxon
from phylocause.data.characters.filters import Limits, removals
from phylocause.data.characters.matrix import CharacterMatrix
from phylocause.data.characters.reading import MatrixLike, read_characters
from phylocause.graphs.errors import InputError, check_count, warn
from phylocause.inference.settings import Settings, settings
from phylocause.models.characters import resampling, scaling
from phylocause.models.characters.partitions import Recipe, silhouettes
from phylocause.models.characters.pipeline import Clustering, Spec, cluster, prepare
from phylocause.models.characters.resampling import Stability
from phylocause.progress import progress_bars
from phylocause.report.page import Page

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

    from phylocause.characters.placement import Placement
    from phylocause.models.characters.reference import TreeLike


def cluster_taxa(
    matrix: MatrixLike,
    *,
    k: int | None = None,
    method: str = "average",
    on: str = "proximity_rows",
    taxon_limit: float | None = None,
    character_limit: float | None = None,
    entropy_limit: float | None = None,
    relevance: float | None = None,
    max_k: int | None = None,
    decimals: int | None = None,
    seed: int | None = None,
) -> "Clusters":
    """Group similar taxa, as Cserhati et al. (2020) do. Descent along one tree makes clusters too: see `.test()`.

    The limits are those of `pc.entropy_filter` and `pc.character_distances`. By default nothing is removed.

    Args:
        k: The number of clusters. By default, the one with the widest mean silhouette.
        method: "average", "complete", "single", "ward", "centroid" or "median" linkage; "pam"; or "kmeans".
        on: "proximity_rows", the paper's Euclidean distances between rows of proximities; or "distances" themselves.
        max_k: The most clusters that are tried; 20 by default.
        decimals: Round the distances first. The paper's have 3.
        seed: For everything random that the result goes on to do. The clusters do not depend on it.

    Example:
        >>> import phylocause as pc
        >>> import pandas as pd
        >>> cells = {"ant": [0, 0, 0, 1], "bee": [0, 0, 1, 1], "cat": [1, 1, 1, 0], "dog": [1, 1, 0, 0]}
        >>> pc.cluster_taxa(pd.DataFrame(cells).T).labels.to_dict()
        {'ant': 1, 'bee': 1, 'cat': 2, 'dog': 2}
    """
    whole, limits = read_characters(matrix), Limits(taxon_limit, character_limit, entropy_limit, relevance)
    # The test must repeat every filter, so one that was applied beforehand is taken over.
    if whole.origin:
        whole, earlier = whole.origin
        if limits != Limits(relevance=relevance) or whole.origin:
            raise InputError("The matrix is already filtered, and the test can repeat one filter only. Filter it once.")
        limits = dataclasses.replace(earlier, relevance=relevance)
    recipe = Recipe(str(method).lower().replace("-", ""), str(on).lower(), k, max_k, decimals)
    record = cluster(Spec(whole, limits, recipe), settings(seed=seed))
    for note in record.notes:
        warn(note)
    return Clusters(record)


class Clusters(MatrixResult[Clustering]):
    """Groups of similar taxa. They are no evidence of separate ancestry.

    The summary, the report and a saved file show the latest `test()` and `stability()`. The report runs any that has
    not been run.
    """

    kind = "clusters"
    _test: ClusterTest | None = None
    _stability: Stability | None = None

    @property
    def matrix(self) -> CharacterMatrix:
        """The taxa and characters that were used."""
        return self._record.used

    @property
    def _taxa(self) -> pd.Index:
        return pd.Index(self.matrix.taxa, name="taxon")

    @property
    def k(self) -> int:
        return self._record.k

    @property
    def labels(self) -> pd.Series:
        """Each taxon's cluster, numbered from 1 by first appearance."""
        return pd.Series(self._record.labels + 1, self._taxa, name="cluster")

    @property
    def removed(self) -> pd.DataFrame:
        """Each taxon and character that the limits removed, and why."""
        return removals(self._record.spec.matrix, self._record.spec.limits)

    @property
    def distances(self) -> pd.DataFrame:
        return by_taxon(self._record.distances, self.matrix.taxa)

    @property
    def proximities(self) -> pd.DataFrame:
        return 1 - self.distances

    @property
    def hopkins(self) -> float:
        """The Hopkins statistic of the rows of proximities, as the mean of many random draws."""
        return float(self._record.hopkins.mean())

    @property
    def notes(self) -> list[str]:
        return [*self.matrix.notes, *self._record.notes]

    def taxa(self) -> pd.DataFrame:
        """Each taxon's cluster, silhouette width, nearest other cluster, and relevance (its share of scored cells)."""
        widths, nearest = silhouettes(self._record.distances, self._record.labels)
        scored = (self.matrix.cells > 0).mean(axis=1)
        return self.labels.to_frame().assign(silhouette=widths, nearest=nearest + 1, relevance=scored)

    def table(self) -> pd.DataFrame:
        """Each cluster's proximities within and to outsiders.

        `p_not_valid` is the paper's Welch test, which takes dependent pairs as independent and tests clusters that
        were chosen from the same data.
        """
        return self._record.table()

    def choice_of_k(self) -> pd.Series:
        """The mean silhouette width, on the character distances, at each number of clusters."""
        return pd.Series(self._record.widths, pd.Index(self._record.counts, name="k"), name="silhouette")

    def mds(self, dimensions: int = 3) -> pd.DataFrame:
        """Classical scaling: coordinates on up to this many axes."""
        check_count("dimensions", dimensions, 1)
        return pd.DataFrame(self._record.mds[0][:, :dimensions], self._taxa).rename(columns=lambda a: f"axis_{a + 1}")

    def stress(self, dimensions: int = 60) -> pd.DataFrame:
        """Stress by the number of axes. BDIST's `scaled_stress` first adds the largest distance to every cell."""
        check_count("dimensions", dimensions, 1)
        distances, (points, values) = self._record.distances, self._record.mds
        stress, raised = scaling.stresses(distances, points[:, :dimensions]), distances + distances.max()
        scaled = scaling.stresses(raised, scaling.classical_mds(raised)[0][:, : len(stress)])
        table = pd.DataFrame({"eigenvalue": values[: len(stress)], "stress": stress})
        return table.assign(scaled_stress=pd.Series(scaled)).set_axis(pd.Index(table.index + 1, name="dimensions"))

    def correlations(self, resamples: int = 200, *, cores: int | None = None) -> pd.DataFrame:
        """BDIST's distance correlation for each pair: Pearson's r between their rows of distances.

        `sd` and `same_sign` come from resampling the characters. `p_not_valid` is BDIST's t test, and
        `bdist_bootstrap` the share of resamples in which that test passes at 5% with the same sign.
        """
        settings(cores=cores)
        return resampling.correlations(self._record, resamples, cores)

    def test(
        self,
        tree: "TreeLike | None" = None,
        *,
        simulations: int = 1000,
        estimate_lengths: bool = False,
        cores: int | None = None,
        seed: int | None = None,
        progress: bool | None = None,
    ) -> ClusterTest:
        """Are the taxa more clustered than characters that evolved along one tree would make them?

        Args:
            tree: A tree or its file. By default it is estimated from the distances.
            estimate_lengths: Fit the tree's branch lengths to the characters, as is done when it has none.
        """
        from phylocause.models.characters.null import simulate_null
        from phylocause.models.characters.reference import one_tree

        record = dataclasses.replace(
            self._record, settings=settings(cores=cores, seed=self.seed if seed is None else seed)
        )
        with progress_bars(progress, "mk.sweep") as show:
            null = simulate_null(
                record, None if tree is None else one_tree(tree), estimate_lengths, simulations, cores, show
            )
        self._test = ClusterTest(self._record, null, record.settings.seed)
        return self._test

    def stability(self, resamples: int = 200, *, cores: int | None = None) -> Stability:
        """How each taxon's place changes with each limit moved by 0.1 and 0.2, other linkages, and resampling."""
        settings(cores=cores)
        self._stability = resampling.stability(self._record, resamples, cores)
        return self._stability

    def place(self, taxon: str, tree: "TreeLike | None" = None, **options: Any) -> "Placement":
        """`pc.place_taxon` among the clustered taxa, summed by cluster. The taxon may be one that was filtered out."""
        from phylocause.characters.placement import place_taxon

        whole = self._record.spec.matrix
        placed = [whole.taxa[row] for row in whole.find_taxa(taxon)]
        defaults: dict[str, Any] = {"seed": self.seed, "clusters": self}
        return place_taxon(whole.subset(taxa=[*self.matrix.taxa, *placed]), taxon, tree, **defaults | options)

    def plot(self, kind: str = "heatmap") -> "Figure":
        """One of "heatmap", "mds", "stress", "silhouettes", "correlations", "stability" and "test"."""
        from phylocause.characters.figures import CLUSTER_FIGURES

        return self._plot(CLUSTER_FIGURES, kind)

    def _latest_test(self) -> ClusterTest:
        return self._test or self.test()

    def _latest_stability(self) -> Stability:
        return self._stability or self.stability()

    @property
    def idata(self) -> "xr.DataTree":
        """Clustering has no posterior. This holds the distances, and any simulations of the test."""
        import xarray as xr

        taxa = np.array(self.matrix.taxa, object)
        observed = {"distance": (("taxon", "other"), self._record.distances), "cluster": ("taxon", self.labels.values)}
        groups = {"observed_data": xr.Dataset(observed, {"taxon": taxa, "other": taxa})}
        if self._test:
            groups["simulations"] = self._test.simulations.to_xarray()
        return xr.DataTree.from_dict(groups)

    def _paragraphs(self) -> list[str]:
        return sentences.cluster_paragraphs(self)

    def _page(self, *, brief: bool) -> Page:
        from phylocause.characters.page import cluster_page

        return cluster_page(self, brief)

    def _store(self) -> "tuple[dict[str, Any], dict[str, xr.Dataset]]":
        record, stable = self._record, self._stability
        parts = {"limits": record.spec.limits, "recipe": record.spec.recipe, "settings": record.settings}
        facts = {name: vars(part) for name, part in parts.items()} | {
            "matrix": record.spec.matrix.to_dict(),
            "labels": record.labels,
            "widths": record.widths,
            "test": self._test and self._test._to_dict(),
            "stability": stable and [stable.placements.to_dict("tight"), stable.together.values, stable.skipped],
        }
        return facts, {}

    @classmethod
    def _restore(cls, facts: Mapping[str, Any], groups: "xr.DataTree") -> Self:
        spec = Spec(CharacterMatrix.from_dict(facts["matrix"]), Limits(**facts["limits"]), Recipe(**facts["recipe"]))
        found = np.array(facts["labels"]), np.array(facts["widths"])
        result = cls(Clustering(spec, Settings(**facts["settings"]), *prepare(spec), *found), facts["versions"])
        result._test = facts["test"] and ClusterTest._from_dict(result._record, facts["test"])
        if facts["stability"]:
            placements, together, skipped = facts["stability"]
            frames = pd.DataFrame.from_dict(placements, "tight"), by_taxon(np.array(together), result.matrix.taxa)
            result._stability = Stability(result.labels, *frames, skipped)
        return result
