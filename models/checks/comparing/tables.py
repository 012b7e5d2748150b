"""The table of a comparison, from each model's scores or evidence."""

import math
from collections.abc import Mapping

import arviz as az
import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtr

from phylocause.inference.evidence import Estimate
from phylocause.inference.importance import normalised


def stacking_table(scores: Mapping[str, pd.DataFrame], clades: pd.Series | None) -> pd.DataFrame:
    """ArviZ's table. With `clades`, standard errors count those, since the species of one err together."""
    elpd = pd.DataFrame({name: own["elpd"] for name, own in scores.items()})
    # ArviZ exponentiates each species' score, which would underflow in some units. Only differences matter.
    shifted, n = elpd.sub(elpd.max(axis=1), axis=0), len(elpd)
    results = {
        name: az.ELPDDataLOOKFold(
            elpd=elpd[name].sum(),
            se=math.sqrt(n * elpd[name].var(ddof=0)),
            p=own["p"].sum(skipna=False),
            n_samples=0,
            n_data_points=n,
            scale="log",
            warning=False,
            good_k=None,
            elpd_i=xr.DataArray(shifted[name].clip(lower=-1e300).to_numpy(), dims="species"),
            n_folds=n,
        )
        for name, own in scores.items()
    }
    with np.errstate(divide="ignore", invalid="ignore"):
        table = az.compare(results, method="stacking", round_to="none")
    weights = table["weight"].where(table["weight"] > 1e-9, 0.0)
    counts = {name: own["unreliable"].sum() for name, own in scores.items()}
    table["weight"] = weights / weights.sum()
    table["diag_elpd"] = pd.Series({name: f"{count} unreliable" * bool(count) for name, count in counts.items()})
    if clades is not None:
        table["se"], table["dse"] = (_error_by(clades, own) for own in (elpd, elpd.sub(elpd[table.index[0]], axis=0)))
        table["p_worse"] = ndtr(-table["elpd_diff"] / table["dse"].where(table["dse"] > 0))
    return table


def _error_by(clades: pd.Series, values: pd.DataFrame) -> pd.Series:
    sums = (values - values.mean()).groupby(clades).sum()
    return (len(sums) * sums.var()) ** 0.5


def evidence_table(evidences: Mapping[str, Mapping[object, Estimate]]) -> pd.DataFrame:
    """From each model's independent terms. A term that two models share adds no error to their difference."""
    totals = {name: sum(terms.values(), Estimate(0.0, 0.0)) for name, terms in evidences.items()}
    table = pd.DataFrame([(own.value, own.error) for own in totals.values()], list(totals), ["log_evidence", "se"])
    table = table.sort_values("log_evidence", ascending=False, kind="stable")
    best = evidences[table.index[0]]
    errors = {
        name: math.hypot(*({**best, **own}[key].error for key in best.keys() ^ own.keys()))
        for name, own in evidences.items()
    }
    table.insert(0, "rank", range(len(table)))
    logs = table["log_evidence"].to_numpy()
    return table.assign(log_bf=logs - logs[0], dse=pd.Series(errors), weight=normalised(logs))
