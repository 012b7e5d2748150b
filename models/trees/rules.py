"""The pooled posterior is the equal mixture of each tree's own, so the traits do not reweight the trees."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.special import log_expit, logsumexp

from phylocause.models.verdicts import Verdict


def pooled_log_bf(log_bfs: Sequence[float] | np.ndarray) -> float:
    """The log odds of the mean probability, where each tree starts from even odds."""
    values = np.asarray(log_bfs, float)
    return float(logsumexp(log_expit(values)) - logsumexp(log_expit(-values)))


def pooled_log_bf_error(log_bfs: Sequence[float], errors: Sequence[float]) -> float:
    """Its Monte Carlo error for these trees, by the delta method."""
    favour, against = log_expit(np.asarray(log_bfs)), log_expit(-np.asarray(log_bfs))
    slopes = np.exp(favour + against + np.log(len(favour)) - logsumexp(favour) - logsumexp(against))
    return float(np.linalg.norm(slopes * errors))


def pooled_verdict(verdicts: Sequence[str], is_found: bool) -> str:
    """From each tree's verdict, and whether the pooled posterior itself meets the model's standard of evidence."""
    verdicts = list(verdicts)
    if Verdict.UNCONVERGED in verdicts:
        return Verdict.UNCONVERGED.value
    commonest = max(verdicts, key=verdicts.count)
    needs_evidence = commonest in (Verdict.REPLICATED, Verdict.UNTESTED)
    if 2 * verdicts.count(commonest) > len(verdicts) and (is_found or not needs_evidence):
        return commonest
    # Otherwise, whichever is the commoner reason that trees withhold it.
    is_singular = verdicts.count(Verdict.SINGULAR) > verdicts.count(Verdict.UNSUPPORTED)
    return (Verdict.SINGULAR if is_singular else Verdict.UNSUPPORTED).value


def stacked(tables: Mapping[int, pd.DataFrame]) -> pd.DataFrame:
    """One table, whose index gains a first level `tree`."""
    return pd.concat(tables, names=["tree"])


def by_row(table: pd.DataFrame) -> "pd.api.typing.DataFrameGroupBy":
    levels = list(range(1, table.index.nlevels))
    return table.groupby(level=levels if len(levels) > 1 else 1, sort=False)


def variance_split(table: pd.DataFrame) -> pd.DataFrame:
    """Of stacked posteriors. The two parts add up to the mixture's variance, by the law of total variance."""
    within, between = by_row(table[["sd"]] ** 2)["sd"].mean(), by_row(table)["mean"].var(ddof=0)
    parts = {"sd": within + between, "sd_within": within, "sd_between": between}
    return (pd.DataFrame(parts) ** 0.5).assign(share_between=(between / (within + between)).fillna(0.0))


def pooled_table(table: pd.DataFrame, draws: Mapping[str, np.ndarray] | None = None) -> pd.DataFrame:
    """Of stacked posteriors: the mean of each number, and the whole SD. Quantiles need the pooled draws of each row."""
    pooled = by_row(table.select_dtypes(["number", "bool"])).mean(skipna=False)
    # Otherwise its columns may be a trait's levels, such as 'low' and 'high'.
    is_summary = draws is not None or {"mean", "low", "high"} <= set(pooled)
    if {"mean", "sd"} <= set(pooled):
        pooled["sd"] = variance_split(table)["sd"]
    for name, share in ({"low": 0.025, "median": 0.5, "high": 0.975} if is_summary else {}).items():
        if name in pooled and draws is None:
            del pooled[name]
        elif name in pooled and draws is not None:
            pooled[name] = np.array([np.nanquantile(draws[row], share) for row in pooled.index])
    if "log_bf" in pooled:
        rows = [own for _, own in by_row(table)]
        pooled["log_bf"] = np.array([pooled_log_bf(own["log_bf"]) for own in rows])
        if "log_bf_se" in pooled:
            pooled["log_bf_se"] = np.array([pooled_log_bf_error(own["log_bf"], own["log_bf_se"]) for own in rows])
    if "replicates" in pooled:
        pooled["replicates"] = by_row(table)["replicates"].median()
    return pooled
