"""`pc.compare` for classifiers: how well each predicts held-out labels, whatever its features."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from phylocause.classify.fit import ClassifierFit
from phylocause.classify.model import Classifier
from phylocause.classify.validation import cross_validate, fitted
from phylocause.graphs.errors import InputError, listing, warn
from phylocause.models.checks.comparing.record import ComparisonRecord
from phylocause.models.checks.comparing.tables import stacking_table


def is_classifier(model: Any) -> bool:
    return isinstance(model, Classifier | ClassifierFit)


def compare_classifiers(
    models: Mapping[str, Any], method: str, outcome: str | None, seed: int, **sampling: Any
) -> ComparisonRecord:
    if others := [name for name, model in models.items() if not is_classifier(model)]:
        raise InputError(
            f"A Bayesian classifier is compared only with others, and {listing(others)} is not one. For pFDA, LDA or "
            "QDA, set the log losses of pc.cross_validate side by side."
        )
    if method == "evidence":
        raise InputError("A classifier's intercepts are flat, so it has no evidence. Use method='loo' or 'clade'.")
    fits = {name: fitted(model, seed=seed, **sampling) for name, model in models.items()}
    first, fit = next(iter(fits.items()))
    if outcome is not None and fit.study.column(outcome) != fit.study.column(fit._label):
        raise InputError(f"Classifiers are compared on their label, '{fit._label}'. Leave out `outcome`.")
    by, is_by_clade = "species" if method == "loo" else method, method == "clade"
    results = {name: cross_validate(own, by=by, seed=seed, **sampling) for name, own in fits.items()}
    truth, fold, unlearnable = results[first].truth, results[first].fold, results[first].unlearnable
    species, scores = truth.index.drop(unlearnable), {}
    for name, own in results.items():
        if own.truth.to_dict() != truth.to_dict():
            raise InputError(f"'{first}' and '{name}' differ in their species or labels. Fit them to the same ones.")
        if is_by_clade and own.fold.to_dict() != fold.to_dict():
            raise InputError(f"'{first}' and '{name}' differ in their clades. Fit them on the same tree.")
        right = own.probabilities.stack().loc[list(truth[species].items())].to_numpy()
        columns = {"elpd": np.log(np.maximum(right, np.finfo(float).tiny)), "mcse": np.nan, "p": np.nan}
        flags = {"pareto_k": np.nan, "refitted": is_by_clade, "unreliable": False}
        scores[name] = pd.DataFrame(columns | flags, species)
    if len(unlearnable):
        warn(f"{listing(unlearnable)} had their whole class held out, and are not scored.")
    folds = fold[species] if is_by_clade else None
    return ComparisonRecord(
        method=method,
        table=stacking_table(scores, folds),
        scores=scores,
        folds=folds,
        clades=folds,
        traits=[fit._label],
        is_conditional=True,
        dags={name: own.dag for name, own in fits.items()},
        effects=dict.fromkeys(fits, ()),
        equivalent=[],
        mixtures=[],
        path_study=None,
        n_species=len(species),
        problems=[f"'{name}': {problem}" for name, own in fits.items() for problem in own.problems],
        seed=seed,
    )
