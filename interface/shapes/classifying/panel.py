"""Classifiers of shapes, compared on the same held-out specimens."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from phylocause.classify.calls import likeliest
from phylocause.classify.validation import CrossValidation, cross_validate
from phylocause.data.shapes.alignment import Shapes, as_shapes
from phylocause.graphs.errors import InputError, listing
from phylocause.inference.settings import Progress, Settings, settings
from phylocause.models.classify.baselines import class_probabilities, seeded_clone
from phylocause.models.shapes.classifying.estimators import PANEL, Panel, pipeline, read_panel
from phylocause.models.shapes.formulas import require_groups
from phylocause.progress import progress_bars
from phylocause.shapes.analysis import Analysis, Figures, Seed, Tables

# Its time grows with the cube of the specimens.
_MOST_FOR_GAUSSIAN_PROCESS = 500


@dataclass(frozen=True, eq=False)
class Labelled:
    """The specimens that have a group, in the shapes' own order, so that the file's order changes no fold."""

    shapes: Shapes
    rows: np.ndarray
    groups: pd.Categorical

    @classmethod
    def of(cls, shapes: Shapes, group: str, purpose: str = "classification") -> "Labelled":
        groups = shapes.groups(group)
        require_groups(groups, group, 2, purpose)
        rows = shapes.order[groups.codes[shapes.order] >= 0]
        return cls(shapes, rows, groups[rows])

    @property
    def points(self) -> np.ndarray:
        return self.shapes.raw.coordinates[self.rows]

    @property
    def codes(self) -> np.ndarray:
        return self.groups.codes.astype(int)

    def validate(self, estimator: Any, chosen: Settings) -> CrossValidation:
        """The result has the specimens in their file's order."""
        found = cross_validate(estimator, self.points, self.codes, by="specimen", seed=chosen.seed, cores=chosen.cores)
        back = np.argsort(self.rows)
        index = self.shapes.table.index[self.rows[back]]
        probabilities = pd.DataFrame(found.probabilities.to_numpy()[back], index, list(self.groups.categories))
        truth, fold = (pd.Series(np.asarray(own)[back], index) for own in (self.groups, found.fold))
        return CrossValidation(probabilities, truth, fold, "specimen")

    def compare(
        self, estimators: Mapping[str, Any], chosen: Settings, show: Progress | None = None
    ) -> tuple[dict[str, CrossValidation], list[str]]:
        """One of our panel that cannot be fitted is left out, with a note."""
        from sklearn.exceptions import ConvergenceWarning

        results, notes = {}, []
        for done, (name, estimator) in enumerate(estimators.items(), 1):
            if name == "gaussian_process" and len(self.rows) > _MOST_FOR_GAUSSIAN_PROCESS and len(estimators) > 1:
                notes.append(f"With over {_MOST_FOR_GAUSSIAN_PROCESS} specimens, the Gaussian process was left out.")
                continue
            try:
                with warnings.catch_warnings():
                    if name == "gaussian_process":  # where groups do not overlap, its scale runs to its bound
                        warnings.simplefilter("ignore", ConvergenceWarning)
                    results[name] = self.validate(pipeline(self.shapes, name, estimator), chosen)
            except ValueError as error:
                if isinstance(error, InputError) or name not in PANEL[1:] or len(estimators) == 1:
                    raise
                notes.append(f"'{name}' cannot be fitted to groups this small, and was left out ({error})")
            if show:
                show("Classifiers", done, len(estimators))
        return results, notes


def fold_settings(cores: int | None, seed: Seed) -> Settings:
    return settings(cores=cores, chains=5, seed=seed)


def score_table(results: Mapping[str, CrossValidation]) -> pd.DataFrame:
    return pd.DataFrame({name: own.scores[:4] for name, own in results.items()}).T.rename_axis("classifier")


@dataclass(frozen=True, eq=False)
class ClassificationRecord:
    shapes: Shapes
    group: str
    settings: Settings
    table: pd.DataFrame
    held_out: dict[str, pd.DataFrame]
    fold: pd.Series


class Classification(Analysis):
    """`table` has each classifier's held-out scores, and `held_out` its probabilities for each labelled specimen."""

    title = "Classification"

    def validation(self, classifier: str = "bayesian") -> CrossValidation:
        """As from `pc.cross_validate`, with the confusion matrix and the calibration."""
        if classifier not in self.held_out:
            raise InputError(f"'{classifier}' was not in the panel, which has {listing(self.held_out, 12)}.")
        truth = pd.Series(np.asarray(self.shapes.groups(self.group)), self.shapes.table.index)[self.fold.index]
        return CrossValidation(self.held_out[classifier], truth, self.fold, "specimen", seed=self.seed)

    @cached_property
    def _labelled(self) -> Labelled:
        return Labelled.of(self.shapes, self.group)

    def classes(self, new: Any = None, classifier: Panel = "bayesian") -> pd.DataFrame:
        """Each group's probability, for new landmarks or else for the specimens that have no group."""
        known, [(name, estimator), *_] = self._labelled, read_panel(classifier).items()
        rows = self.shapes.groups(self.group).isna()
        if new is None and not rows.any():
            return pd.DataFrame(columns=list(known.groups.categories), dtype=float)
        targets = self.shapes.subset(rows) if new is None else self.shapes.align(new)
        fitted = seeded_clone(pipeline(self.shapes, name, estimator), self.seed).fit(known.points, known.codes)
        found = class_probabilities(fitted, targets.raw.coordinates, np.unique(known.codes))
        return pd.DataFrame(found, targets.table.index, list(known.groups.categories))

    @cached_property
    def _calls(self) -> pd.DataFrame:
        return likeliest(self.classes())

    def _sentences(self) -> list[str]:
        table, best = self.table, self.table["log_loss"].idxmin()
        said = (
            f"{len(self.fold):,} specimens were assigned to '{self.group}' in five stratified folds, each aligned "
            f"without its held-out specimens. '{best}' has the lowest log loss, {table['log_loss'][best]:.3f}, with "
            f"{table['accuracy'][best]:.1%} right. Accuracies run from {table['accuracy'].min():.1%} to "
            f"{table['accuracy'].max():.1%}, and one specimen is {1 / len(self.fold):.1%}."
        )
        more = f"{len(self._calls):,} specimens have no group. A classifier must choose a known one, so check novelty."
        return [said, more * bool(len(self._calls))]

    def _tables(self) -> Tables:
        calls = {"calls": (self._calls, "The Bayesian classifier's likeliest group for each unlabelled specimen.")}
        return {"classifiers": (self.table, "Scores on held-out specimens."), **(calls if len(self._calls) else {})}

    def _figures(self) -> Figures:
        return {
            "confusion": ("classes.confusion_figure", "Held-out assignments of the first classifiers."),
            "tsne": (
                "classes.regions_figure",
                "t-SNE, shaded by the first classifier's held-out call for the nearest specimen. Wrong calls are "
                "ringed. Distances between clusters mean little.",
            ),
        }


def classify(
    shapes: Any,
    group: str,
    *,
    panel: Panel = "all",
    species: str | None = None,
    cores: int | None = None,
    seed: Seed = None,
    progress: bool | None = None,
) -> Classification:
    """Compare classifiers in five stratified folds. Alignment, sliding and components are learnt inside each.

    Args:
        group: The column of classes. Specimens with an empty cell are classified by `.classes()`.
        panel: "all", "quick", names (those of `.table`, and "xgboost"), or a mapping from names to scikit-learn
            classifiers, which get tangent coordinates.
        species: Where the classes are groups of species, such as diets, the column of species. Each species then
            counts once, as its mean shape, so that no specimen is judged by its own species.

    `cores`, `seed` and `progress` are as in `Model.fit`.
    """
    shapes, chosen = as_shapes(shapes), fold_settings(cores, seed)
    if species:
        shapes.groups(group)
        before, shapes = shapes.table.columns, shapes.means(species)
        if group in before and group not in shapes.table:
            raise InputError(f"'{group}' varies within a level of '{species}'. Correct it, or leave out species=.")
    with progress_bars(progress, "") as show:
        results, notes = Labelled.of(shapes, group).compare(read_panel(panel), chosen, show)
    if not results:
        raise InputError(" ".join(notes))
    held_out, fold = {name: own.probabilities for name, own in results.items()}, next(iter(results.values())).fold
    return Classification(
        ClassificationRecord(shapes.noted(*notes), group, chosen, score_table(results), held_out, fold)
    )
