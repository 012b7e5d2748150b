"""Whether what a plot of principal components shows survives changes to the sample (Mohseni & Elhaik 2024)."""

import dataclasses
import itertools
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from phylocause.data.shapes.alignment import Shapes, as_shapes, procrustes
from phylocause.data.shapes.landmarks import point_indices
from phylocause.graphs.errors import InputError, InputWarning, check_count, listing
from phylocause.inference.settings import Settings
from phylocause.models.shapes.classifying.estimators import Panel, read_panel
from phylocause.models.shapes.classifying.hulls import hull_accuracy
from phylocause.progress import progress_bars
from phylocause.shapes.analysis import Analysis, Figures, Seed, Tables
from phylocause.shapes.classifying.panel import Labelled, fold_settings

type Removal = Mapping[str, Any]

WHOLE = "nothing removed"
_KINDS = ("groups", "specimens", "points")


@dataclass(frozen=True, eq=False)
class StressRecord:
    shapes: Shapes
    group: str
    settings: Settings
    removals: dict[str, dict[str, list[Any]]]
    pairs: pd.DataFrame
    nearest: pd.DataFrame
    classifiers: pd.DataFrame
    scores: dict[str, pd.DataFrame]


class Stress(Analysis):
    """The same reading, before and after each removal.

    Attributes:
        pairs: For each case and pair of components: the variance explained, the share of specimens in no other group's
            hull, and how many groups' nearest group is not the one in all dimensions, or has changed with the removal.
        nearest: Those nearest groups, by the distance between means.
        classifiers: Held-out accuracies in the same cases.
        removals: What each case removed.
    """

    title = "Stress test of principal components"

    def _sentences(self) -> list[str]:
        pairs, first = self.pairs, self.classifiers.iloc[:, 0]
        hulls, by_case = pairs["hull_accuracy"], pairs.groupby("case", sort=False)
        not_best = (by_case["hull_accuracy"].max() > by_case["hull_accuracy"].first()).sum()
        return [
            f"Over {len(first)} cases, the share of specimens outside other groups' hulls runs from "
            f"{hulls.min():.0%} to {hulls.max():.0%}, and the pair with most variance separates best in "
            f"{len(first) - not_best}. In {(pairs['nearest_wrong'] > 0).sum()} of {len(pairs)} plots, some group's "
            f"nearest is not its nearest in all dimensions. In the same cases, '{first.name}' assigns "
            f"{first.min():.0%} to {first.max():.0%} of held-out specimens rightly. Hulls are drawn around the very "
            "specimens that they judge, so they flatter small samples."
        ]

    def _tables(self) -> Tables:
        removed = {
            case: "; ".join(f"{kind}: {listing(own[kind], 8)}" for kind in _KINDS if own[kind])
            for case, own in self.removals.items()
        }
        return {
            "pairs": (self.pairs, "Each plot. The last two columns count groups."),
            "classifiers": (self.classifiers, "Held-out accuracy after the same removals."),
            "removals": (pd.Series(removed, name="removed").rename_axis("case").to_frame()[1:], "What was removed."),
        }

    def _figures(self) -> Figures:
        return {
            "accuracy": (
                "classes.stress_figure",
                "Hull accuracy against variance explained, and beside the classifiers.",
            ),
            "hulls": ("classes.cases_figure", "The first two components in each case."),
        }


def _default_removals(known: Labelled, rng: np.random.Generator) -> dict[str, Removal]:
    """Two of each kind, as in the paper."""
    levels, (count, axes) = rng.permutation(known.groups.categories).tolist(), known.shapes.consensus.shape

    def some(share: float, among: list[str]) -> list[str]:
        members = [rng.permutation(known.shapes.table.index[known.rows[known.groups == level]]) for level in among]
        return [name for own in members for name in own[: min(round(share * len(own)), max(len(own) - 4, 0))]]

    def points(share: float) -> list[int]:
        return (np.sort(rng.permutation(count)[: min(round(share * count), max(count - axes - 2, 0))]) + 1).tolist()

    spare = levels[: 2 if len(levels) > 2 else 0]
    cases: dict[str, Removal] = {f"without {level}": {"groups": [level]} for level in spare}
    cases |= {f"fewer specimens {number}": {"specimens": some(0.6, levels[-number:])} for number in (1, 2)}
    cases |= {f"fewer points {number}": {"points": points(0.3)} for number in (1, 2)}
    cases["combined 1"] = {"groups": spare[:1], "specimens": some(0.6, levels), "points": points(0.7)}
    cases["combined 2"] = {"specimens": some(0.6, levels), "points": points(0.8)}
    return {name: own for name, own in cases.items() if any(own.values())}


def _without(shapes: Shapes, group: str, removal: Mapping[str, list[Any]]) -> Shapes:
    """Aligned afresh. Points are removed once any have slid or been estimated."""
    keep, count = ~shapes.groups(group).isna(), len(shapes.consensus)
    keep &= ~shapes.rows(where={group: removal["groups"]}) & ~shapes.rows(removal["specimens"])
    points = np.delete(np.arange(count), point_indices(removal["points"], count, "points")) + 1
    whole = shapes.replaced(shapes.aligned, shapes.centroid_size, shapes.table).raw
    return procrustes(dataclasses.replace(whole, notes=()).subset(keep, points=points))


def _nearest(points: np.ndarray, groups: pd.Categorical, among: Any) -> pd.Series:
    means = pd.DataFrame(points).groupby(np.asarray(groups)).mean().loc[among]
    gaps = np.array([np.linalg.norm(means - mean, axis=1) for mean in means.to_numpy()])
    np.fill_diagonal(gaps, np.inf)
    return pd.Series(means.index[gaps.argmin(axis=1)], means.index)


def stress(
    shapes: Any,
    group: str,
    removals: Mapping[str, Removal] | None = None,
    *,
    pcs: int = 3,
    panel: Panel = "quick",
    cores: int | None = None,
    seed: Seed = None,
    progress: bool | None = None,
) -> Stress:
    """Read every pair of the first `pcs` components before and after removals, beside classifiers.

    Args:
        removals: Named cases, each removing any of "groups", "specimens" and "points" (numbered from 1), as in
            `{"no face": {"points": [1, 2]}}`. By default, two random cases of each kind, and two of all together.
        panel: As for `classify`.

    `cores`, `seed` and `progress` are as in `Model.fit`.
    """
    shapes, chosen, estimators = as_shapes(shapes), fold_settings(cores, seed), read_panel(panel)
    if removals is None:
        removals = _default_removals(Labelled.of(shapes, group), chosen.generators(0, 1)[0])
    if not isinstance(removals, Mapping) or not all(
        isinstance(own, Mapping) and set(own) <= set(_KINDS) for own in removals.values()
    ):
        raise InputError(f"`removals` maps each case's name to what it removes: any of {listing(_KINDS)}.")
    check_count("pcs", pcs, 2, 10)
    every: dict[str, Removal] = {WHOLE: {}, **removals}
    cases = {
        str(name): {kind: list(np.atleast_1d(own.get(kind, [])).tolist()) for kind in _KINDS}
        for name, own in every.items()
    }
    labels = shapes.groups(group).dropna()
    pairs, nearest, accuracies, scores, notes = {}, {}, {}, {}, []
    compared: dict[str, tuple[Shapes, Any]] = {}
    with progress_bars(progress, "") as show:
        for case, removal in cases.items():
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", InputWarning)  # the whole sample has been screened
                rest = _without(shapes, group, removal)
            compared[case] = rest, Labelled.of(rest, group).compare(estimators, chosen)
            show("Cases", len(compared), len(cases))
    for case, (own, (results, remarks)) in compared.items():
        notes += [f"In the case '{case}', {remark}" for remark in remarks]
        accuracies[case], pca, groups = (
            {name: result.accuracy for name, result in results.items()},
            own.pca(),
            own.groups(group),
        )
        levels, values = list(groups.categories), pca.scores.to_numpy()
        scores[case], overall = pca.scores.iloc[:, :pcs], _nearest(values, groups, levels)
        for pair in itertools.combinations(scores[case].columns, 2):
            key, plane = (case, " and ".join(pair)), scores[case][list(pair)].to_numpy()
            on_plot = _nearest(plane, groups, levels)
            # Among the groups that remain, so that losing a neighbour is not itself a change.
            before = _nearest(scores[WHOLE].reindex(columns=list(pair)).to_numpy(), labels, levels)
            nearest[key] = pd.DataFrame({"on_plot": on_plot, "before": before, "in_all_dimensions": overall})
            pairs[key] = {
                "variance": pca.proportions[pca.scores.columns.get_indexer(pair)].sum(),
                "hull_accuracy": hull_accuracy(plane, groups.codes),
                "nearest_wrong": int((on_plot != overall).sum()),
                "nearest_changed": int((on_plot != before).sum()),
            }
    tables = (
        pd.DataFrame(list(pairs.values()), pd.MultiIndex.from_tuples(list(pairs), names=["case", "pair"])),
        pd.concat(nearest, names=["case", "pair", "group"]),
        pd.DataFrame(list(accuracies.values()), pd.Index(list(accuracies), name="case")),
    )
    return Stress(StressRecord(shapes.noted(*notes), group, chosen, cases, *tables, scores))
