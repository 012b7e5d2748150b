"""Held-out probabilities. Everything is learnt again in each fold: scales, lambda, tempering, any preprocessing."""

import functools
from typing import Any

import numpy as np

from phylocause.graphs.errors import InputError
from phylocause.graphs.layout import lay_out
from phylocause.inference.batch import run_all
from phylocause.inference.settings import Progress
from phylocause.models.checks.comparing.folds import clade_folds
from phylocause.models.classify.baselines import class_probabilities, seeded_clone
from phylocause.models.classify.sample import Sample, Trained

SPECIMEN_FOLDS = 5


def specimen_folds(label: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each class is shuffled and dealt in turn, so that every fold has its share of each."""
    fold = np.empty(len(label), int)
    fold[np.lexsort((rng.random(len(label)), label))] = np.arange(len(label)) % SPECIMEN_FOLDS
    return fold


def folds_of(known: Sample, by: str, rng: np.random.Generator) -> np.ndarray:
    """For a sample of labelled species. Clades are those of the first tree."""
    if by != "clade":
        return np.arange(len(known.names)) if by == "species" else specimen_folds(known.label, rng)
    if not known.trees:
        raise InputError("With no tree there are no clades. Use by='species' or by='specimen'.")
    layout = lay_out(known.trees[0].prune(known.names))
    fold = dict(zip(layout.tips, clade_folds(layout, np.ones(len(layout.tips), bool))[1], strict=True))
    return np.array([fold[name] for name in known.names])


def _in_folds(
    work: Any, fold: np.ndarray, rng: np.random.Generator, cores: int | None, progress: Progress | None = None
) -> np.ndarray:
    tasks = [(np.flatnonzero(fold == number), int(rng.integers(2**32))) for number in np.unique(fold)]
    found = np.concatenate(run_all(work, tasks, cores=cores, progress=progress, stage="Folds"))
    return found[np.argsort(np.concatenate([rows for rows, _ in tasks]))]


def _refit(trained: Trained, known: Sample, parts: bool, task: tuple[np.ndarray, int]) -> np.ndarray:
    rows, seed = task
    if len(np.unique(np.delete(known.label, rows))) < 2:
        raise InputError("One fold holds all the species of all classes but one, so nothing is left to learn from.")
    refit: Any = trained.retrained(known.hiding(rows), seed)
    return np.stack(refit.evidence(rows), axis=1) if parts else refit.predict(rows)


def refit_folds(
    trained: Trained,
    fold: np.ndarray,
    rng: np.random.Generator,
    cores: int | None,
    *,
    parts: bool = False,
    progress: Progress | None = None,
) -> np.ndarray:
    """For the labelled species. With `parts`, a Bayesian classifier's whole evidence, along a second axis."""
    known = trained.sample.take(trained.sample.labelled)
    return _in_folds(functools.partial(_refit, trained, known, parts), fold, rng, cores, progress)


def _refit_estimator(estimator: Any, inputs: Any, labels: np.ndarray, task: tuple[np.ndarray, int]) -> np.ndarray:
    rows, seed = task
    others, indexed = np.delete(np.arange(len(labels)), rows), getattr(inputs, "iloc", inputs)
    fitted = seeded_clone(estimator, seed).fit(indexed[others], labels[others])
    return class_probabilities(fitted, indexed[rows], np.unique(labels))


def estimator_folds(
    estimator: Any, inputs: Any, labels: np.ndarray, fold: np.ndarray, rng: np.random.Generator, cores: int | None
) -> np.ndarray:
    """`inputs` is a DataFrame, or an array of any shape with a first axis of specimens."""
    return _in_folds(functools.partial(_refit_estimator, estimator, inputs, labels), fold, rng, cores)
