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

MOST_K = 0.7
# Draws scored for each fit, for each refit without one species, and for each fold.
_FIT_DRAWS, _SPECIES_DRAWS, _FOLD_DRAWS = 1000, 4000, 400
# Past this, too few draws lack the event that a species needs for their weights to show the danger.
_MOST_OWN_EVENT = 0.5
# Log weights that span less than this are harmless, whatever their tail's shape.
_FLAT = 1.0


@dataclass(frozen=True, eq=False)
class Scores:
    table: pd.DataFrame  # by species: elpd, p, pareto_k, refitted, unreliable
    problems: list[str]


def _log_mean(logs: np.ndarray) -> np.ndarray:
    return log_sum(logs, axis=0) - math.log(len(logs))


def _smoothed(logs: np.ndarray) -> tuple[float, float]:
    """One species' leave-one-out log density by Pareto-smoothed importance sampling, and the tail's shape."""
    if np.ptp(logs) < _FLAT:
        return -float(_log_mean(-logs)), 0.0
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            weights, k = array_stats.psislw(logs)
    except ValueError:  # too few different draws to fit a tail
        return -float(_log_mean(-logs)), math.inf
    return float(log_sum(weights + logs) - log_sum(weights)), float(k)


def _held_out(part: Part, tips: np.ndarray, outcome: Source | None, most: int) -> tuple[np.ndarray, list[str]]:
    draws, problems = part.refit(tips, outcome)
    return _log_mean(part.densities(draws, outcome, most)[:, tips]), [f"in a refit, {own}" for own in problems[:1]]


def leave_species_out(part: Part, species: pd.Index, outcome: Source | None, max_refits: int) -> Scores:
    """By importance sampling, and by refits for the species where that fails worst."""
    (draws, problems), tips = part.posterior, pd.Index(part.spec.layout.tips)
    places = tips.get_indexer(species)
    logs = part.densities(draws, outcome, _FIT_DRAWS)[:, places]
    elpd, k = np.transpose([_smoothed(own) for own in logs.T])
    doubt = np.where((part.own_event[places] > _MOST_OWN_EVENT) | np.isnan(k), np.inf, k)
    failed, refitted = doubt > MOST_K, np.zeros(len(species), bool)
    # Refits cannot save a fit that has not converged.
    for row in np.argsort(-doubt, kind="stable")[: 0 if problems else min(failed.sum(), max_refits)]:
        [elpd[row]], own = _held_out(part, tips == species[row], outcome, _SPECIES_DRAWS)
        refitted[row], problems = True, problems + own
    columns = {"elpd": elpd, "p": _log_mean(logs) - elpd, "pareto_k": k, "refitted": refitted}
    return Scores(pd.DataFrame(columns | {"unreliable": failed & ~refitted}, species), problems)


def leave_folds_out(part: Part, folds: pd.Series, outcome: Source | None) -> Scores:
    """Each species given those outside its fold, by a refit for each fold.

    Importance sampling fails here without warning: if a clade needs an event, no draw is without it.
    """
    tips, parts, problems = pd.Index(part.spec.layout.tips), [], list(part.posterior[1])
    for _, members in folds.groupby(folds):
        hidden = tips.isin(members.index)
        elpd, own = _held_out(part, hidden, outcome, _FOLD_DRAWS)
        parts, problems = [*parts, pd.Series(elpd, tips[hidden])], problems + own
    table = pd.DataFrame({"elpd": pd.concat(parts).reindex(folds.index)})
    return Scores(table.assign(p=np.nan, pareto_k=np.nan, refitted=True, unreliable=False), problems)
