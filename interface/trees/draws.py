"""The draws behind the rows of a result's tables, which a pooled interval needs."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from phylocause.models.markov.draws import prevailing

type Named = dict[str, np.ndarray]


def joined_draws(each: Iterable[Mapping[str, np.ndarray]]) -> Named:
    found: dict[str, list[np.ndarray]] = {}
    for own in each:
        for name, values in own.items():
            found.setdefault(name, []).append(np.ravel(values))
    return {name: np.concatenate(parts) for name, parts in found.items()}


def along(idata: xr.DataTree, name: str) -> Named:
    """One variable of a posterior, by element."""
    if name not in idata["posterior"]:
        return {}
    variable = idata["posterior"][name].transpose(..., "chain", "draw")
    return dict(zip(map(str, variable[variable.dims[0]].values), variable.values, strict=True))


def parameter_draws(idata: Any) -> Named:
    found = {}
    for name, variable in idata["posterior"].data_vars.items():
        if variable.ndim == 2:
            found[name] = variable.values
        else:
            found |= {f"{name}[{element}]": values for element, values in along(idata, name).items()}
    return found


def effect_draws(fit: Any, events: bool) -> Named:
    record = fit._record
    if fit.kind == "regimes":
        return record.effect_draws(events)
    slopes = along(fit.idata if events else fit.ordinary_idata, "effect") if fit.kind == "causal" else {}
    return slopes | rate_effect_draws(fit, events)


def rate_effect_draws(fit: Any, events: bool) -> Named:
    """Of the arrows that act on a discrete trait's rates."""
    records = [fit._record] if fit.kind == "markov" else getattr(fit._record, "dependences", ())
    return joined_draws((own if events else own.ordinary).effects(a) for own in records for a in own.spec.arrows)


def contrast_draws(fit: Any, events: bool) -> Named:
    draws = fit._record.analysis(events).draws
    return {estimand.name: estimand.standardized(draws) * estimand.unit for estimand, _ in fit._record.contrasts}


def rate_draws(fit: Any) -> Named:
    record = fit._record
    if fit.kind == "correlation":
        rates = prevailing(record.spec.layout, record.evidences["mutual"].rates, record.evidences["mutual"].place)
    else:
        rates = record.draws.prevailing
    return dict(zip(record.spec.structure.labels, rates.T / record.spec.layout.height, strict=True))


def turned_like(first: Any, fit: Any, table: pd.DataFrame, draws: Named) -> tuple[pd.DataFrame, Named]:
    """Regimes are listed from the root's, so another tree may give the same difference the other way round."""
    if fit.kind != "regimes":
        return table, draws
    reverse = {effect.keys[::-1]: effect.name for effect in first._record.effects if len(effect.keys) == 2}
    names = {effect.name: reverse[effect.keys] for effect in fit._record.effects if effect.keys in reverse}
    table.loc[list(names), ["mean", "low", "high"]] = -table.loc[list(names), ["mean", "high", "low"]].to_numpy()
    return table.rename(index=names), {names.get(name, name): -v if name in names else v for name, v in draws.items()}
