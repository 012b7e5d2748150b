"""Whether draws can be trusted, by ArviZ's rank-normalised R-hat and effective sample sizes (Vehtari et al. 2021)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from phylocause.graphs.errors import InputError
from phylocause.graphs.files import Savable

MOST_R_HAT = 1.01
LEAST_ESS = 400
INCOMPLETE = "it was interrupted, and its draws are incomplete"
_FEWEST_DRAWS = 8


@dataclass(frozen=True, eq=False)
class Diagnostics(Savable):
    table: pd.DataFrame  # r_hat, ess_bulk and ess_tail, by parameter
    divergences: int
    interrupted: bool = False

    @property
    def least_ess(self) -> float:
        return float(self.table[["ess_bulk", "ess_tail"]].to_numpy().min())

    @property
    def problems(self) -> list[str]:
        """Each check that failed, with its worst parameter."""
        if self.interrupted:
            return [INCOMPLETE]
        r_hat, ess = self.table["r_hat"], self.table[["ess_bulk", "ess_tail"]].min(axis=1, skipna=False)
        if r_hat.isna().any() or ess.isna().any():
            return [f"'{(r_hat.isna() | ess.isna()).idxmax()}' has too few distinct draws to check"]
        problems = [f"{self.divergences} draws diverged"] if self.divergences else []
        if r_hat.max() > MOST_R_HAT:
            problems.append(f"R-hat is {r_hat.max():.3f} for '{r_hat.idxmax()}' (at most {MOST_R_HAT} is needed)")
        if ess.min() < LEAST_ESS:
            problems.append(f"'{ess.idxmin()}' has {ess.min():.0f} effective draws (at least {LEAST_ESS} are needed)")
        return problems

    @property
    def converged(self) -> bool:
        return not self.problems


def diagnose_draws(draws: Mapping[str, np.ndarray], divergences: int = 0) -> Diagnostics:
    """Check arrays of [chain, draw]."""
    from arviz_stats.base import array_stats

    rows = {}
    for name, values in draws.items():
        is_count = values.dtype.kind in "iub"
        if values.shape[1] < _FEWEST_DRAWS or (np.ptp(values) == 0 and not is_count):
            rows[name] = (np.nan,) * 3
        elif np.ptp(values) > 0:  # a count that never changes has nothing to check
            half = values.shape[1] // 2
            chains = values if len(values) > 1 else values[0, : 2 * half].reshape(2, half)
            with np.errstate(invalid="ignore", divide="ignore"):
                rows[name] = (
                    # Folding about the median can make a count constant, so its ranks are used alone.
                    float(array_stats.rhat(chains, method="z_scale" if is_count else "rank")),
                    float(array_stats.ess(values, method="bulk")),
                    float(array_stats.ess(values, method="tail", prob=(0.05, 0.95))),
                )
    table = pd.DataFrame(list(rows.values()), index=list(rows), columns=["r_hat", "ess_bulk", "ess_tail"])
    return Diagnostics(table, divergences)


def diagnose(idata: Any, var_names: list[str] | None = None) -> Diagnostics:
    """Apply the checks that every fit gets to any ArviZ DataTree, such as the result of `pm.sample`.

    `var_names` chooses the variables. By default, all are checked but arrays of whole numbers.
    """
    if not hasattr(idata, "posterior"):
        raise InputError(f"Expected draws with a posterior, not {type(idata).__name__}. For a fit, pass fit.idata.")
    draws = {}
    for name in var_names or idata.posterior.data_vars:
        variable = idata.posterior[name].transpose(..., "chain", "draw")
        if var_names or variable.dtype.kind == "f" or variable.ndim == 2:  # not each branch's event
            for index in np.ndindex(variable.shape[:-2]):
                labels = ", ".join(str(variable[dim].values[i]) for dim, i in zip(variable.dims, index, strict=False))
                draws[f"{name}[{labels}]" if labels else name] = variable.values[index]
    has_flags = "sample_stats" in idata and "diverging" in idata.sample_stats
    return diagnose_draws(draws, int(idata.sample_stats["diverging"].sum()) if has_flags else 0)


def information_gain(draws: np.ndarray, log_prior: np.ndarray) -> float:
    """How far the data moved one parameter from its prior: the Kullback-Leibler divergence, in nats."""
    counts, edges = np.histogram(draws, bins=max(round(draws.size ** (1 / 3) * 2), 2))
    shares = counts[counts > 0] / draws.size
    return max(float(shares @ np.log(shares / (edges[1] - edges[0])) - log_prior.mean()), 0.0)
