"""Posterior predictive checks on contrasts (Pennell, FitzJohn, Cornwell & Harmon 2015)."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy.special import ndtr

from phylocause.graphs.layout import Branches
from phylocause.inference.gaussian.passes import Traits
from phylocause.models.checks.unit_tree import Contrasts, given_optima, simulated, unit_contrasts

STATISTICS = ("M_sig", "C_var", "S_var", "S_asr", "S_hgt", "D_cdf")
# A trait's six tests share one error rate.
LEVEL = 0.05 / len(STATISTICS)


def draws_to_check(branches: Branches) -> int:
    return int(np.clip(2_500_000 // len(branches.tip_nodes), 250, 500))


def statistics(contrasts: Contrasts) -> list[float]:
    """In the order of `STATISTICS`. A slope on something that does not vary is NaN."""
    count = len(contrasts.value)
    size, square = np.abs(contrasts.value), contrasts.value @ contrasts.value / count

    def slope(on: np.ndarray) -> float:
        centred = on - on.mean()
        return centred @ size / (centred @ centred) if centred @ centred > 1e-18 * (on @ on) else np.nan

    gaps = ndtr(np.sort(contrasts.value) / np.sqrt(square)) - np.arange(count) / count
    slopes = map(slope, (contrasts.variance, contrasts.ancestor, contrasts.depth))
    return [square, size.std(ddof=1) / size.mean(), *slopes, max(gaps.max(), 1 / count - gaps.min())]


def predictive_statistics(branches: Branches, draws: Iterable[Traits], rng: np.random.Generator) -> np.ndarray:
    """[(observed, simulated), statistic, draw], from a trait's residual process in each draw."""
    pairs = []
    for traits in draws:
        unit = given_optima(branches, traits, rng)
        pairs.append([statistics(unit_contrasts(branches, own)) for own in (unit, simulated(branches, unit, rng))])
    return np.transpose(pairs, (1, 2, 0))


def adequacy_table(values: np.ndarray) -> pd.DataFrame:
    """The median of each statistic, the 95% range of its simulations, and a two-tailed p-value, draw by draw."""
    observed, expected = values
    tail = np.minimum((expected >= observed).mean(axis=1), (expected <= observed).mean(axis=1))
    p_value = np.where(np.isnan(values).any(axis=(0, 2)), np.nan, np.minimum(2 * tail, 1.0))
    low, middle, high = np.quantile(expected, [0.025, 0.5, 0.975], axis=1)
    columns = {"observed": np.median(observed, axis=1), "expected": middle, "low": low, "high": high}
    return pd.DataFrame(columns | {"p_value": p_value, "flagged": p_value < LEVEL}, STATISTICS)
