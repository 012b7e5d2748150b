"""How well a classifier does on species that it has not seen."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from phylocause.graphs.errors import InputError, listing, warn
from phylocause.graphs.files import Savable
from phylocause.graphs.text import Text
from phylocause.inference.settings import settings
from phylocause.models.checks.classifying import folds
from phylocause.models.checks.classifying.scores import SCORES, calibration, confusion, scores
from phylocause.models.classify.posterior import Bayesian, Evidence
from phylocause.models.classify.reading import has_usable_trees
from phylocause.result import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SCHEMES = {
    "species": "each species left out in turn",
    "clade": "whole clades left out",
    "specimen": "five stratified folds",
}
_FOLDS = 11


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation(Savable):
    """Every figure is for held-out species.

    Attributes:
        probabilities: A row for each labelled species, and a column for each class.
        truth: Their labels.
        fold: The fold that held each out.
        parts: For the Bayesian classifier, the same result for "traits", "ancestry" and their uncorrected "product".
    """

    probabilities: pd.DataFrame
    truth: pd.Series
    fold: pd.Series
    by: str
    parts: Mapping[str, "CrossValidation"] = field(default_factory=dict)
    seed: int | None = None

    @cached_property
    def _arrays(self) -> tuple[np.ndarray, np.ndarray]:
        return self.probabilities.to_numpy(), self.probabilities.columns.get_indexer(self.truth)

    @cached_property
    def unlearnable(self) -> pd.Index:
        """Species whose whole class was in their fold. They count in every score but the log loss."""
        return self.truth.index[self._is_unlearnable]

    @property
    def _is_unlearnable(self) -> np.ndarray:
        return pd.Series(self.fold.to_numpy()).groupby(self._arrays[1]).transform("nunique").to_numpy() == 1

    @cached_property
    def scores(self) -> pd.Series:
        found, kept = pd.Series(scores(*self._arrays), SCORES), ~self._is_unlearnable
        found["log_loss"] = scores(*(own[kept] for own in self._arrays))[SCORES.index("log_loss")]
        return found

    @property
    def accuracy(self) -> float:
        return float(self.scores["accuracy"])

    @property
    def balanced_accuracy(self) -> float:
        """The mean over classes of the share of their species that is called right."""
        return float(self.scores["balanced_accuracy"])

    @property
    def mcc(self) -> float:
        """Matthews's correlation between calls and truth."""
        return float(self.scores["mcc"])

    @property
    def log_loss(self) -> float:
        """The mean of minus the natural log of the true class's probability."""
        return float(self.scores["log_loss"])

    @property
    def random_share(self) -> float:
        """The share of pure guesses that would give a perfect classifier this accuracy: 2 (1 - accuracy) for two."""
        return float(self.scores["random_share"])

    @property
    def confusion(self) -> pd.DataFrame:
        """The truth in rows, and the call in columns."""
        classes = self.probabilities.columns
        return pd.DataFrame(confusion(*self._arrays).astype(int), classes.rename("truth"), classes.rename("call"))

    @property
    def calibration(self) -> pd.DataFrame:
        """Calls by their confidence: how often they claim to be right, and how often they are."""
        return calibration(*self._arrays)

    @property
    def table(self) -> pd.DataFrame:
        """The scores, with a row for each kind of evidence."""
        return pd.DataFrame(
            {"both" if self.parts else "held out": self.scores} | {k: v.scores for k, v in self.parts.items()}
        ).T

    def plot(self) -> "Figure":
        """The confusion matrix, and the calibration."""
        from matplotlib import pyplot

        from phylocause.classify.figures import validation_figure

        return validation_figure(self, pyplot.figure)

    def summary(self) -> str:
        commonest = self.truth.value_counts(normalize=True).max()
        text = (
            f"With {_SCHEMES[self.by]}, {self.accuracy:.1%} of {len(self.truth):,} calls are right, against "
            f"{commonest:.1%} for always naming the commonest class. That equals guessing {self.random_share:.0%} of "
            f"the time. Balanced accuracy is {self.balanced_accuracy:.1%}, MCC {self.mcc:.2f} and log loss "
            f"{self.log_loss:.3f}."
        )
        if self.parts:
            text += f" Traits alone get {self.parts['traits'].accuracy:.1%}."
        if len(self.unlearnable):
            text += f" {listing(self.unlearnable)} had their whole class held out, and are not in the log loss."
        return Text(text)

    def __repr__(self) -> str:
        return self.summary()


def cross_validate(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    by: str | None = None,
    draws: int | None = None,
    chains: int | None = None,
    cores: int | None = None,
    seed: int | np.random.Generator | None = None,
    progress: bool | None = None,
    max_thinning: int | None = None,
) -> CrossValidation:
    """Classify each labelled species without its own label. Nothing is learnt from a fold while it is held out.

    Args:
        model: From `pc.classifier` (fitted or not), `pc.pfda`, `pc.lda`, `pc.qda` or `pc.discriminant`. Or any
            scikit-learn classifier or pipeline, with `X` and `y`.
        X: A DataFrame, or an array of any shape whose first axis is the specimens.
        y: Their labels.
        by: "species" (the default for a study) leaves out one at a time. "clade" deals the largest clades of at most a
            tenth of the species into ten folds. "specimen" (the default for arrays) makes five stratified folds.
        seed: By default, that of a Bayesian fit.

    `cores` and `progress` are as in `Model.fit`. `draws`, `chains` and `max_thinning` are for a classifier that is
    not yet fitted. Folds take few draws.

    Example:
        >>> import phylocause as pc
        >>> study = pc.simulate.classes(40, separation=3, unlabelled=2, seed=1)
        >>> held_out = pc.cross_validate(pc.lda(study, "label", ["x1", "x2"]))
        >>> round(held_out.accuracy, 3)
        0.947
    """
    is_estimator = hasattr(model, "get_params")
    by = by or ("specimen" if is_estimator else "species")
    chosen = settings(draws, chains, cores, seed_for(model, seed), max_thinning)
    if by not in _SCHEMES:
        raise InputError(f"Cannot validate by '{by}'. Choose from {listing(_SCHEMES)}.")
    if is_estimator == (X is None or y is None):
        raise InputError(
            "A scikit-learn estimator needs `X` and `y`, and other models take neither. For an estimator on a study, "
            "pass pc.discriminant(study, label, features, estimator)."
        )
    [rng] = chosen.generators(_FOLDS, 1)
    if is_estimator:
        return replace(_of_estimator(model, X, y, by, rng, cores), seed=chosen.seed)
    sampling = {"draws": draws, "chains": chains, "progress": progress, "max_thinning": max_thinning}
    fit = fitted(model, seed=chosen.seed, cores=cores, **sampling)
    trained = fit._trained
    known = trained.sample.take(trained.sample.labelled)
    if by == "clade" and not known.trees and has_usable_trees(fit.study):  # the model ignores the study's tree
        known = replace(known, trees=(fit.study.trees[0],))
    fold, is_bayesian = folds.folds_of(known, by, rng), isinstance(trained, Bayesian)
    if by == "species":
        found = np.stack(trained.held_out_evidence, axis=1) if is_bayesian else trained.held_out(cores)
    else:
        from phylocause.progress import progress_bars

        with progress_bars(progress, "") as show:
            found = folds.refit_folds(trained, fold, rng, cores, parts=is_bayesian, progress=show)
    index, classes = pd.Index(list(known.names), name="species"), np.array(known.classes, object)
    if not is_bayesian:
        has_failed = np.isnan(found).any(axis=1)
        if (has_failed & ~np.isnan(known.measures.columns).any(axis=1)).any():
            warn(f"The method broke down without {listing(known.names[has_failed])}, so they are not scored.")
        kept = ~has_failed
        return replace(_result(found[kept], index[kept], classes, known.label[kept], fold[kept], by), seed=chosen.seed)
    results = [_result(own, index, classes, known.label, fold, by) for own in found.swapaxes(0, 1)[:-1]]
    parts = dict(zip(Evidence._fields[1:], results[1:], strict=False))
    return replace(results[0], parts=parts, seed=chosen.seed)


def seed_for(model: Any, seed: Any) -> Any:
    return model.seed if seed is None and isinstance(model, Result) else seed


def fitted(model: Any, **sampling: Any) -> Any:
    """A fit of any classifier, made now if need be."""
    from phylocause.classify.model import Classifier

    if isinstance(model, Classifier):
        return model.fit(**sampling)
    if not hasattr(model, "_trained"):
        raise InputError(f"Expected a classifier, not {type(model).__name__}. Make one with pc.classifier or pc.pfda.")
    return model


def _result(
    found: np.ndarray, index: pd.Index, classes: np.ndarray, label: np.ndarray, fold: np.ndarray, by: str
) -> CrossValidation:
    truth = pd.Series(classes[label], index, name="truth")
    return CrossValidation(pd.DataFrame(found, index, list(classes)), truth, pd.Series(fold, index, name="fold"), by)


def _of_estimator(
    estimator: Any, X: Any, y: Any, by: str, rng: np.random.Generator, cores: int | None
) -> CrossValidation:
    inputs, labels = X if isinstance(X, pd.DataFrame) else np.asarray(X), np.asarray(y)
    if labels.shape != (len(inputs),) or pd.isna(labels).any():
        raise InputError(f"`y` needs one label for each of the {len(inputs):,} specimens, with none missing.")
    if isinstance(X, pd.DataFrame) and isinstance(y, pd.Series) and not X.index.equals(y.index):
        raise InputError("`X` and `y` have different indexes. Put them in one order, as with y.loc[X.index].")
    if by == "clade":
        raise InputError("Arrays have no tree, so no clades. Pass pc.discriminant(study, label, features, estimator).")
    classes, label, counts = np.unique(labels, return_inverse=True, return_counts=True)
    if len(classes) < 2 or counts.min() < 2:
        raise InputError(
            f"Validation needs two classes of at least two specimens each, and '{classes[counts.argmin()]}' has "
            f"{counts.min()} of {len(label)}. Add specimens, or leave that class out."
        )
    fold = folds.specimen_folds(label, rng) if by == "specimen" else np.arange(len(label))
    index = next((own.index for own in (X, y) if isinstance(own, pd.DataFrame | pd.Series)), pd.RangeIndex(len(label)))
    return _result(folds.estimator_folds(estimator, inputs, labels, fold, rng, cores), index, classes, label, fold, by)
