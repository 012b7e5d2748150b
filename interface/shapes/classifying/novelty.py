"""Specimens that belong to no known group."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from phylocause.data.shapes.alignment import Shapes, as_shapes
from phylocause.graphs.errors import InputError, listing
from phylocause.inference.batch import run_all
from phylocause.inference.settings import Settings
from phylocause.models.checks.classifying.folds import specimen_folds
from phylocause.models.shapes.classifying.detectors import DETECTORS, outlier_factors, read_detectors, scorer
from phylocause.models.shapes.classifying.estimators import aligner_like
from phylocause.progress import progress_bars
from phylocause.shapes.analysis import Analysis, Figures, Seed, Tables
from phylocause.shapes.classifying.panel import Labelled, fold_settings
from phylocause.wording import joined

PRIOR = 0.05


@dataclass(frozen=True, eq=False)
class NoveltyRecord:
    shapes: Shapes
    settings: Settings
    prior: float
    table: pd.DataFrame
    known: pd.DataFrame


@dataclass(frozen=True, eq=False)
class TrialRecord:
    shapes: Shapes
    settings: Settings
    auc: pd.DataFrame
    scores: pd.DataFrame


class Novelty(Analysis):
    """Higher scores are more novel.

    Attributes:
        table: For each new specimen alone: the `probability` of no known group, its log odds (`bayesian`), and the
            other detectors' scores. `lof_together` is the local outlier factor with all the new specimens present.
        known: The same scores for the known specimens, each held out.
    """

    title = "Novelty"

    def _sentences(self) -> list[str]:
        likely, false = self.table.index[self.table["probability"] > 0.5], (self.known["bayesian"] > 0).mean()
        return [
            f"From a prior of {self.prior:.0%}, {len(likely):,} of {len(self.table):,} specimens more likely than not "
            f"belong to no known group{f': {listing(likely)}' * bool(len(likely))}. So do {false:.1%} of the known "
            "specimens when they are held out. Damage, youth and errors of digitising also make a specimen novel."
        ]

    def _tables(self) -> Tables:
        return {"novelty": (self.table, "Higher is more novel. The Bayesian score is the log odds of the probability.")}

    def _figures(self) -> Figures:
        return {
            "scores": ("classes.novelty_figure", "Densities of each score, for held-out known specimens and new ones.")
        }


class NoveltyTrial(Analysis):
    """`auc` has the area under the ROC curve by novel group, number of its specimens present, and detector."""

    title = "Trial of novelty detection"

    @property
    def table(self) -> pd.DataFrame:
        """The mean over novel groups."""
        return self.auc.groupby("size").mean()

    def _sentences(self) -> list[str]:
        areas = joined(f"{area:.3f} for {name}" for name, area in self.table.iloc[0].items())
        return [
            f"With each group held out in turn as the novel one, {self.table.index[0]} specimen(s) at a time, the mean "
            f"area under the ROC curve is {areas}. Specimens found together can mask one another, except from the "
            "Bayesian score, which learns only from labelled specimens."
        ]

    def _tables(self) -> Tables:
        return {"trial": (self.table, "Mean areas under the ROC curve."), "by_group": (self.auc, "By novel group.")}

    def _figures(self) -> Figures:
        return {"scores": ("classes.trial_figure", "Densities of scores, by the number of novel specimens present.")}


def _score(
    known: Labelled,
    detectors: Sequence[str],
    prior: float,
    task: tuple[np.ndarray, np.ndarray, Sequence[np.ndarray], int],
) -> list[pd.DataFrame]:
    """Train on some known specimens, and score the targets beside each set of unlabelled companions."""
    training, targets, companions, seed = task
    aligner, labels = aligner_like(known.shapes).fit(known.points[training]), known.codes[training]
    cohort, new = aligner.transform(known.points[training]), aligner.transform(targets)
    fixed = {"bayesian": scorer("bayesian", cohort, labels, prior, seed)(new)} if "bayesian" in detectors else {}
    return [
        pd.DataFrame(
            {
                n: fixed[n] if n in fixed else scorer(n, np.vstack([cohort, new[own]]), labels, prior, seed)(new)
                for n in detectors
            }
        )
        for own in companions
    ]


def _score_all(work: Any, tasks: Sequence[Any], chosen: Settings, progress: bool | None) -> list[list[pd.DataFrame]]:
    with progress_bars(progress, "") as show:
        return run_all(work, tasks, cores=chosen.cores, progress=show, stage="Folds")


def novelty(
    shapes: Any,
    group: str,
    new: Any = None,
    *,
    prior: float = PRIOR,
    cores: int | None = None,
    seed: Seed = None,
    progress: bool | None = None,
) -> Novelty:
    """The probability that each new specimen belongs to no known group, beside three detectors of outliers.

    A novel group has a mean drawn as the known groups' were, and their covariance.

    Args:
        new: Landmarks. By default, the specimens whose `group` is empty.
        prior: The probability of novelty before the shape is seen.

    `cores`, `seed` and `progress` are as in `Model.fit`.
    """
    shapes, chosen = as_shapes(shapes), fold_settings(cores, seed)
    known, unlabelled = Labelled.of(shapes, group, "novelty"), shapes.groups(group).isna()
    if new is None and not unlabelled.any():
        raise InputError(f"Every specimen has a '{group}'. Give new landmarks, or leave that cell empty for some.")
    targets, [rng] = shapes.subset(unlabelled) if new is None else shapes.align(new), chosen.generators(0, 1)
    fold, alone, points = specimen_folds(known.codes, rng), [np.zeros(0, int)], targets.raw.coordinates
    splits = [(fold != number, known.points[fold == number]) for number in np.unique(fold)]
    tasks = [(*split, alone, int(rng.integers(2**32))) for split in [(fold >= 0, points), *splits]]
    [table], *held_out = _score_all(functools.partial(_score, known, DETECTORS, prior), tasks, chosen, progress)
    aligner = aligner_like(shapes).fit(known.points)
    table["lof_together"] = outlier_factors(aligner.transform(np.concatenate([known.points, points])))[len(fold) :]
    table.insert(0, "probability", expit(table["bayesian"]))
    names = shapes.table.index[known.rows[np.argsort(fold, kind="stable")]]
    scores = pd.concat([own for [own] in held_out]).set_axis(names)
    return Novelty(NoveltyRecord(shapes, chosen, prior, table.set_axis(targets.table.index), scores))


def novelty_trial(
    shapes: Any,
    group: str,
    *,
    sizes: int | Sequence[int] = (1, 6, 15),
    detectors: str | Sequence[str] = DETECTORS,
    cores: int | None = None,
    seed: Seed = None,
    progress: bool | None = None,
) -> NoveltyTrial:
    """How well each detector would find each group if it were unknown.

    The other groups are split into five folds, so that known and novel specimens are both unseen. With a size of 6,
    each novel specimen is scored with 5 others of its group in the collection. A size above a group's is skipped.

    `detectors` names those to try, as in the columns of the result. `cores`, `seed` and `progress` are as in
    `Model.fit`.
    """
    shapes, chosen, names = as_shapes(shapes), fold_settings(cores, seed), read_detectors(detectors)
    known, [rng] = Labelled.of(shapes, group, "novelty"), chosen.generators(0, 1)
    if len(known.groups.categories) < 3:
        raise InputError(f"A trial needs two known groups beside the novel one, and '{group}' has only two in all.")
    counts, sizes = np.bincount(known.codes), list(np.atleast_1d(sizes).tolist())
    if not all(isinstance(size, Integral) and size >= 1 for size in sizes) or min(sizes, default=np.inf) > counts.max():
        raise InputError(f"`sizes` must be whole numbers from 1, and one of them at most {counts.max()}.")
    tasks, cases = [], []
    for code, level in enumerate(known.groups.categories):
        is_novel, fold = known.codes == code, specimen_folds(known.codes, rng)
        for number in np.unique(fold[~is_novel]).tolist():
            targets = np.concatenate(
                [rng.permutation(np.flatnonzero(is_novel)), np.flatnonzero((fold == number) & ~is_novel)]
            )
            possible = [size for size in sorted(set(sizes)) if size <= counts[code]]
            companions = [np.arange(size - 1) for size in possible]
            tasks.append(((fold != number) & ~is_novel, known.points[targets], companions, int(rng.integers(2**32))))
            cases.append(
                [{"group": level, "size": size, "fold": number, "novel": is_novel[targets]} for size in possible]
            )
    found = _score_all(functools.partial(_score, known, names, PRIOR), tasks, chosen, progress)
    pairs = (pair for own in zip(found, cases, strict=True) for pair in zip(*own, strict=True))
    scores = pd.concat([table.assign(**case)[case["size"] - 1 :] for table, case in pairs], ignore_index=True)
    by_fold = scores.groupby(["group", "size", "fold"]).apply(
        lambda own: pd.Series({name: roc_auc_score(own["novel"], own[name]) for name in names})
    )
    return NoveltyTrial(TrialRecord(shapes, chosen, by_fold.groupby(["group", "size"]).mean(), scores))
