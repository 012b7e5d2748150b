"""Classical comparisons of groups."""

from typing import Any

import numpy as np
import pandas as pd

from phylocause.models.shapes.classical.groups import assign, canonical_variates, compare_means
from phylocause.shapes.analysis import Analysis, Figures, Seed, Tables, p_text, resampling
from phylocause.shapes.regressions import INTERVALS, Regression
from phylocause.wording import number

_MEAN_GRIDS = ("forms.mean_grids", "Mean shapes of up to twelve groups, as deformations of the consensus.")


class Manova(Regression):
    """Differences among groups' mean shapes.

    Attributes:
        means: As [group, point, axis].
        distances: Procrustes distances between them.
        pairs: Each distance with its interval, a permutation test, and Hotelling's test with the pooled covariance.
    """

    title = "MANOVA"

    def _sentences(self) -> list[str]:
        hotelling, shuffled = (self.pairs[f"p_{test}_holm"] for test in ("hotelling", "permutation"))
        said = (
            f"After Holm's correction, {(hotelling <= 0.05).sum()} of {len(hotelling)} pairs differ by Hotelling's test"
        )
        if self.resampling.permutations + 1 >= (needed := 20 * len(shuffled)):
            return [*super()._sentences(), f"{said}, and {(shuffled <= 0.05).sum()} by permutation."]
        return [*super()._sentences(), f"{said}. By permutation, none could with under {needed - 1:,} permutations."]

    def _tables(self) -> Tables:
        return self._tests() | {
            "pairs": (self.pairs.loc[:, :"p_permutation_holm"], f"Distances between means. {INTERVALS}"),
            "hotelling": (self.pairs.loc[:, "T2":], "Hotelling's test, with the covariance pooled over all groups."),
        }

    def _figures(self) -> Figures:
        return {"grids": _MEAN_GRIDS}


class Cva(Analysis):
    """Canonical variates, scaled to a variance of 1 within groups.

    Attributes:
        eigenvalues: Of the scatter between groups over that within.
        test: Wilks's lambda, with Rao's F and Bartlett's chi-squared.
        mahalanobis, distances: Between the groups' means; the second are Procrustes distances.
        assignments: Each specimen's group, its nearest, and its nearest when it is left out.
        confusion, confusion_leave_one_out: With the truth in rows.
    """

    title = "Canonical variates"

    def assign(self, landmarks: Any) -> pd.DataFrame:
        """The probability of each group for new specimens, at equal prior odds."""
        return assign(self._record, landmarks)

    def _sentences(self) -> list[str]:
        test, n = self.test, len(self.scores)
        right, held_out = (np.trace(table) for table in (self.confusion, self.confusion_leave_one_out))
        return [
            f"On {self.pcs} components, Wilks's lambda for {self.group} is {number(test['wilks'])} (chi-squared "
            f"{number(test['chi2'])} on {test['chi2_df']:.0f} degrees of freedom, {p_text(test['p_chi2'])}). Left out "
            f"in turn, {held_out:,} of {n:,} specimens go to their own group. Without leaving them out, {right:,} do: "
            "that figure and the plot flatter the separation."
        ]

    def _tables(self) -> Tables:
        return {
            "confusion": (self.confusion_leave_one_out, "Calls for each true group (rows), left out in turn."),
            "distances": (self.distances, "Procrustes distances between mean shapes."),
            "mahalanobis": (self.mahalanobis, "Mahalanobis distances between mean shapes."),
        }

    def _figures(self) -> Figures:
        return {
            "scores": ("spaces.variates_figure", "The first canonical variates."),
            "confusion": ("spaces.variates_confusion", "Assignments of specimens that were left out in turn."),
        }


def manova(
    shapes: Any, group: str, *, pcs: int | None = None, permutations: int = 999, bootstrap: int = 999, seed: Seed = None
) -> Manova:
    """Whether groups differ in mean shape, and which pairs do. For two groups, this is Hotelling's test.

    The keywords are as in `pc.shapes.regression`.
    """
    return Manova(compare_means(shapes, group, pcs, resampling(permutations, bootstrap, seed)))


def cva(shapes: Any, group: str, *, pcs: int | None = None) -> Cva:
    """The directions that best separate groups, on the first `pcs` components (by default, all that fit)."""
    return Cva(canonical_variates(shapes, group, pcs))
