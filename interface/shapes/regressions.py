"""Classical regressions of shape, on specimens and on a tree."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from phylocause.data.study import Study
from phylocause.models.shapes.classical.linearity import check_linearity
from phylocause.models.shapes.classical.regression import compare_slopes, regress
from phylocause.models.shapes.formulas import LOG_SIZE
from phylocause.shapes.analysis import Analysis, Figures, Seed, Tables, p_text, resampling
from phylocause.wording import joined, number

INTERVALS = "The corrected value is free of the upward bias of noise, and has a 95% bootstrap interval."
_SLOPE_GRIDS = "For up to twelve groups, the change of shape from the smallest to the largest specimen's size."
_ADJUSTED = " Tests and intervals allow for the error of the slopes that standardised the shapes."


class Regression(Analysis):
    """A regression of shape.

    Attributes:
        table: Sequential sums of squares for each term, with a permutation test, Goodall's F and Wilks's lambda.
        coefficients: As [coefficient, point, axis], the intercept first.
        lengths: Each coefficient's length, in Procrustes distance for a unit of its predictor.
        explained: The share of the variance of shape that the whole model explains.
    """

    title = "Regression of shape"

    def _term(self, name: str) -> str:
        row = self.table.loc[name]
        return (
            f"{name} explains {row['R2']:.1%} of the variance of shape (F = {number(row['F'])}, "
            f"{p_text(row['p_permutation'])}; Wilks's lambda {number(row['wilks'])} on {self.pcs} components, "
            f"{p_text(row['p_wilks'])})."
        )

    def _sentences(self) -> list[str]:
        rows = f"{len(self.points):,} " + ("specimens" if self.shapes else "species, under Brownian motion")
        whole = self.explained
        interval = (
            f" Corrected for noise, the model explains {whole['corrected']:.1%} (95% interval {whole['low']:.1%} "
        )
        return [
            f"Among {rows}, each term after those before it: "
            + " ".join(map(self._term, self.table.index[:-2]))
            + ("" if np.isnan(whole["low"]) else f"{interval}to {whole['high']:.1%}).")
            + _ADJUSTED * bool(self.shapes and self.shapes.removed is not None and not isinstance(self, Mancova))
            + ("" if self.shapes else " One jump on one branch can produce such a result; pc.Model tests for that.")
        ]

    def _tests(self) -> Tables:
        caption = (
            f"Sequential sums of squares, with {self.resampling.permutations:,} permutations of residuals. Goodall's p "
            "assumes equal, independent noise at every point, which is rarely so: prefer the permutation's."
        )
        is_wilks = self.table.columns.str.contains("wilks")
        return {
            "anova": (self.table.loc[:, ~is_wilks], caption),
            "wilks": (self.table.loc[:, is_wilks][:-2], f"Wilks's lambda on {self.pcs} components, with Rao's F."),
        }

    def _tables(self) -> Tables:
        return self._tests() | {"lengths": (self.lengths, f"Coefficients' lengths. {INTERVALS}")}

    def _figures(self) -> Figures:
        figures = {"scores": ("trends.scores_figure", "Each row's shape, projected onto the first coefficient.")}
        grids = {"grids": ("forms.coefficient_grids", "The change of shape along each of the first coefficients.")}
        return figures | (grids if self.coefficients.ndim == 3 else {})


class Mancova(Regression):
    """The test of equal slopes.

    Attributes:
        slopes: Each group's own, as [group, point, axis].
        slope_lengths: Their lengths.
        angles: Between them, in degrees. Noise widens these; `pc.shapes.allometry` allows for it.
        pairs: Permutation tests of each pair's angle, and of the difference in length.
    """

    title = "MANCOVA"

    def _sentences(self) -> list[str]:
        p = self.table["p_permutation"].fillna(self.table["p_wilks"]).iloc[2]
        verdict = (
            "The slopes differ, so a comparison of the groups depends on the size at which it is made. Standardise "
            "each group by its own slope."
            if p <= 0.05
            else "There is no clear difference among the slopes, which does not show that they are equal."
        )
        return [*super()._sentences(), verdict]

    def _tables(self) -> Tables:
        return self._tests() | {
            "slopes": (self.slope_lengths, f"Slopes' lengths. {INTERVALS}"),
            "pairs": (self.pairs, "Angles between slopes, in degrees, tested against one slope for all groups."),
        }

    def _figures(self) -> Figures:
        return {"scores": super()._figures()["scores"], "grids": ("forms.slope_grids", _SLOPE_GRIDS)}


class Linearity(Analysis):
    """`table` has a row for each of the four checks, and `points` what their plots show."""

    title = "Linearity"

    def _sentences(self) -> list[str]:
        if curved := list(self.table.index[self.table["verdict"] == "curved"]):
            return [
                f"Shape does not follow a straight line in {self.x}, by these checks: {joined(curved)}. Mixed groups "
                "can cause this, so check each alone. Otherwise add a square term, and do not extrapolate."
            ]
        if self.table["p"].isna().all():
            return ["Without permutations the checks give no verdict. Judge them by their plots."]
        return [f"None of the four checks finds a curve in the relation of shape to {self.x}."]

    def _tables(self) -> Tables:
        caption = "Curvature is the largest share of the variance about a line that a parabola explains."
        return {"linearity": (self.table, caption)}

    def _figures(self) -> Figures:
        return {"checks": ("trends.linearity_figure", "The four checks, with a line and a parabola through each.")}


class Signal(Analysis):
    """`K` is 1 under Brownian motion. `p` is from shuffling species among the tips."""

    title = "Phylogenetic signal"

    def _sentences(self) -> list[str]:
        return [
            f"Kmult is {number(self.K)} among {self.n_species:,} species ({p_text(self.p)}). Brownian motion gives 1."
        ]

    def _tables(self) -> Tables:
        return {"signal": (pd.DataFrame({"K": [self.K], "p": [self.p]}), "Kmult, against shuffled species.")}

    def _figures(self) -> Figures:
        return {"null": ("trends.signal_figure", "Kmult, beside its values when species are shuffled.")}


def regression(
    shapes: Any,
    formula: str = LOG_SIZE,
    *,
    coding: str = "treatment",
    pcs: int | None = None,
    permutations: int = 999,
    bootstrap: int = 999,
    seed: Seed = None,
) -> Regression:
    """Shape on log centroid size, or on any formula of the specimens' columns, such as `"log(size) + sex"`.

    Args:
        coding: A factor's dummy codes: "treatment" (0 and 1) or "sum" (-1 and 1).
        pcs: The principal components for Wilks's lambda. By default all, if there are enough specimens.
        permutations: Shuffles of residuals for each p-value; 0 skips the test.
        bootstrap: Resamples for each interval; 0 skips them.
        seed: Chosen at random by default, and kept as the result's `seed`.
    """
    return Regression(regress(shapes, formula, coding, pcs, resampling(permutations, bootstrap, seed)))


def mancova(
    shapes: Any,
    group: str,
    x: str = LOG_SIZE,
    *,
    pcs: int | None = None,
    permutations: int = 999,
    bootstrap: int = 999,
    seed: Seed = None,
) -> Mancova:
    """Shape on x, on the groups, and on their product, which tests whether the groups share a slope.

    The keywords are as in `pc.shapes.regression`.
    """
    return Mancova(compare_slopes(shapes, group, x, pcs, resampling(permutations, bootstrap, seed)))


def linearity(shapes: Any, x: str = LOG_SIZE, *, permutations: int = 499, seed: Seed = None) -> Linearity:
    """Whether the shapes of one group follow a straight line in x.

    The keywords are as in `pc.shapes.regression`.
    """
    return Linearity(check_linearity(shapes, x, resampling(permutations, 0, seed)))


def pgls(
    study: Study,
    formula: str = LOG_SIZE,
    *,
    response: str | Sequence[str] | None = None,
    pcs: int | None = None,
    permutations: int = 999,
    bootstrap: int = 999,
    seed: Seed = None,
) -> Regression:
    """A regression of species' mean shapes under Brownian motion. `response` may instead list any columns.

    The formula and the other keywords are as in `pc.shapes.regression`.
    """
    from phylocause.models.shapes.classical.phylogenetic import regress_on_tree

    response = response or str(formula).rpartition("~")[0].strip() or "shape"
    return Regression(regress_on_tree(study, formula, response, pcs, resampling(permutations, bootstrap, seed)))


def kmult(
    study: Study, response: str | Sequence[str] = "shape", *, permutations: int = 999, seed: Seed = None
) -> Signal:
    """Adams's generalisation of Blomberg's K to many dimensions.

    `response` is as in `pc.shapes.pgls`. The p-value comes from `permutations` of the species.
    """
    from phylocause.models.shapes.classical.phylogenetic import signal

    return Signal(signal(study, response, resampling(permutations, 0, seed)))
