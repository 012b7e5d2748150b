"""How well one part predicts species that it has not seen."""

import math
import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

from phylocause.inference.importance import log_sum
from phylocause.models.checks.comparing.masks import Source
from phylocause.models.checks.comparing.parts import Part

_MOST_K, _MOST_ERROR = 0.7, 0.3
# Draws scored for each fit, for each refit without one species, and for each fold.
_FIT_DRAWS, _SPECIES_DRAWS, _FOLD_DRAWS = 1000, 4000, 400
# Past this, too few draws lack the event that a species needs for their weights to show the danger.
_MOST_OWN_EVENT = 0.5
# A few draws with a rare event make a step in the weights, which reads as a heavy tail however low the step.
_HARMLESS_ERROR = 0.05
# Log weights that span less than this need no smoothing.
_FLAT = 1.0


@dataclass(frozen=True, eq=False)
class Scores:
    table: pd.DataFrame  # by species: elpd, mcse, p, pareto_k, refitted, unreliable
    problems: list[str]


def _log_mean(logs: np.ndarray) -> np.ndarray:
    return log_sum(logs, axis=0) - math.log(len(logs))


def _error(logs: np.ndarray) -> np.ndarray:
    """The Monte Carlo error of `_log_mean`, were the draws independent."""
    return np.exp(logs - _log_mean(logs)).std(axis=0) / math.sqrt(len(logs))


def _smoothed(logs: np.ndarray) -> tuple[float, float, float]:
    """One species' score by Pareto-smoothed importance sampling, its error, and the shape of the weights' tail."""
    weights, k = -logs, 0.0
    if not np.ptp(logs) < _FLAT:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                weights, k = array_stats.psislw(logs)
        except ValueError:  # too few different draws to fit a tail
            k = math.inf
    return float(log_sum(weights + logs) - log_sum(weights)), float(_error(-logs)), float(k)


def _held_out(part: Part, tips: np.ndarray, outcome: Source | None, most: int) -> tuple[np.ndarray, list[str]]:
    """The log density of each marked species and its error, from a refit without them all."""
    draws, problems = part.refit(tips, outcome)
    logs = part.densities(draws, outcome, most)[:, tips]
    return np.column_stack([_log_mean(logs), _error(logs)]), [f"in a refit, {own}" for own in problems[:1]]


def leave_species_out(part: Part, species: pd.Index, outcome: Source | None, max_refits: int) -> Scores:
    """By importance sampling, and by refits for the species where that fails worst."""
    (draws, problems), tips = part.posterior, pd.Index(part.spec.layout.tips)
    places = tips.get_indexer(species)
    logs = part.densities(draws, outcome, _FIT_DRAWS)[:, places]
    elpd, error, k = np.transpose([_smoothed(own) for own in logs.T])
    doubt = np.where((part.own_event[places] > _MOST_OWN_EVENT) | np.isnan(k), np.inf, error)
    failed, refitted = (
        ((k > _MOST_K) & (error > _HARMLESS_ERROR)) | ~(doubt <= _MOST_ERROR),
        np.zeros(len(species), bool),
    )
    # Refits cannot save a fit that has not converged.
    for row in np.argsort(-doubt * failed, kind="stable")[: 0 if problems else min(failed.sum(), max_refits)]:
        [(elpd[row], error[row])], own = _held_out(part, tips == species[row], outcome, _SPECIES_DRAWS)
        refitted[row], failed[row], problems = True, not error[row] <= _MOST_ERROR, problems + own
    # Given an outcome's companions, a draw's density may be a ratio of two estimates, whose mean is no use.
    p = np.nan if outcome else _log_mean(logs) - elpd
    columns = {"elpd": elpd, "mcse": error, "p": p, "pareto_k": k, "refitted": refitted, "unreliable": failed}
    return Scores(pd.DataFrame(columns, species), problems)


def leave_folds_out(part: Part, folds: pd.Series, outcome: Source | None) -> Scores:
    """Each species given those outside its fold, by a refit for each fold.

    Importance sampling fails here without warning: if a clade needs an event, no draw is without it.
    """
    tips, parts, problems = pd.Index(part.spec.layout.tips), list[pd.DataFrame](), list(part.posterior[1])
    for _, members in folds.groupby(folds):
        hidden = tips.isin(members.index)
        rows, own = _held_out(part, hidden, outcome, _FOLD_DRAWS)
        parts, problems = [*parts, pd.DataFrame(rows, tips[hidden], ["elpd", "mcse"])], problems + own
    table = pd.concat(parts).reindex(folds.index)
    failed = ~(table["mcse"] <= _MOST_ERROR)
    return Scores(table.assign(p=np.nan, pareto_k=np.nan, refitted=True, unreliable=failed), problems)
