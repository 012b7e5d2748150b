"""An alignment as a result, with a report."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from phylocause.data.shapes.alignment import Shapes, as_shapes
from phylocause.data.shapes.ordination import Ordination
from phylocause.graphs.errors import InputError
from phylocause.shapes.analysis import Analysis, Figures, Tables
from phylocause.wording import number

MOST_LEAVES = 2000


@dataclass(frozen=True, eq=False)
class OverviewRecord:
    shapes: Shapes
    group: str | None

    @cached_property
    def pca(self) -> Ordination:
        return self.shapes.pca()


class Overview(Analysis):
    """The alignment, its principal components, and the specimens to check."""

    title = "Alignment"

    def _sentences(self) -> list[str]:
        (n, p, k), pca = self.shapes.coordinates.shape, self.pca
        return [
            f"{n:,} specimens of {p} points in {k}D, from {self.shapes.source}, were aligned by generalised Procrustes "
            f"analysis. The total variance of shape is {number(pca.variances.sum())}, and the first two principal "
            f"components hold {pca.proportions[:2].sum():.0%} of it. Overlap or closeness on a pair of components need "
            "not hold on the others."
        ]

    def _tables(self) -> Tables:
        pca, suspects = self.pca, self.shapes.suspects()
        shares = {"variance": pca.variances, "share": pca.proportions, "cumulative": pca.proportions.cumsum()}
        tables = {"components": (pd.DataFrame(shares, pca.scores.columns)[:10], "The first principal components.")}
        caption = "Specimens to check, with their distance from the consensus before and after the repair."
        return tables | ({"suspects": (suspects, caption)} if len(suspects) else {})

    def _figures(self) -> Figures:
        figures = {
            "aligned": ("forms.aligned_figure", "The aligned points, and their consensus."),
            "hulls": ("spaces.components_figure", "Pairs of principal components, with each group's convex hull."),
            "grids": ("forms.component_grids", "The change of shape at two SDs along the first components."),
            "dendrogram": ("spaces.dendrogram_figure", "Average linkage of distances. It shows likeness, not descent."),
        }
        return dict(list(figures.items())[: 4 if len(self.shapes) <= MOST_LEAVES else 3])

    def _saved(self) -> Any:
        return self.shapes, self.group

    @classmethod
    def _record_of(cls, saved: Any) -> OverviewRecord:
        return OverviewRecord(*saved)


def overview(shapes: Any, group: str | None = None) -> Overview:
    """An alignment's summary, plots and report. `group` is a column that colours them."""
    record = OverviewRecord(as_shapes(shapes), group)
    if group:
        record.shapes.groups(group)
    if len(record.pca.variances) < 2:
        raise InputError(f"Comparing shapes takes three different specimens, and {record.shapes.source} has fewer.")
    return Overview(record)
