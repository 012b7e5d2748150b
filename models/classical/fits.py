"""What every maximum-likelihood fit reports, and how several are compared."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax, stdtr, stdtrit

from phylocause.graphs.errors import InputError
from phylocause.graphs.files import Savable
from phylocause.graphs.text import as_printed
from phylocause.models.classical.sample import Sample

OTHER_DATA = "has other data than the first fit. Fit the same outcome in the same species."


class Maximum(Savable, ABC):
    """What any fit by maximum likelihood has, so that `aic_weights` can compare it."""

    process: str
    log_lik: float
    n_params: int
    n_species: int

    @property
    def aic(self) -> float:
        return 2 * self.n_params - 2 * self.log_lik

    @property
    def aicc(self) -> float:
        spare = self.n_species - self.n_params - 1
        return self.aic + 2 * self.n_params * (self.n_params + 1) / spare if spare > 0 else math.inf

    summary = as_printed

    def _measures(self) -> str:
        return f"log likelihood {self.log_lik:.3f}, AIC {self.aic:.2f}, AICc {self.aicc:.2f}"

    @abstractmethod
    def _unlike(self, other: Any) -> str:
        """Why its likelihood cannot be set beside the other's; empty if it can."""


@dataclass(frozen=True, eq=False)
class LikelihoodFit(Maximum):
    """A classical fit, in the user's units.

    Attributes:
        coefficients: `estimate`, `se`, `t`, `p_value` and a 95% interval, on n - p degrees of freedom.
        parameters: `sigma2`, and any of `pagel_lambda`, `alpha`, `half_life`, `decay` and `sigma2_error`.
        at_bound: The parameters that stopped at a limit of the search, and so are not estimates.
    """

    outcome: str
    process: str
    method: str
    coefficients: pd.DataFrame
    parameters: dict[str, float]
    at_bound: tuple[str, ...]
    log_lik: float
    n_params: int
    n_species: int
    sample: Sample = field(repr=False)

    def _unlike(self, other: Any) -> str:
        if not isinstance(other, LikelihoodFit) or self.sample.layout.tips != other.sample.layout.tips:
            return OTHER_DATA
        own, theirs = self.sample.outcome, other.sample.outcome
        if not np.allclose(
            own.in_units(own.value), theirs.in_units(theirs.value), atol=1e-9 * own.scale, equal_nan=True
        ):
            return OTHER_DATA
        same_causes = set(self.coefficients.index) == set(other.coefficients.index)
        if self.method != other.method or (self.method == "REML" and not same_causes):
            return "cannot be compared: REML needs the same causes in every fit. Use method='ML'."
        return ""

    def __repr__(self) -> str:
        parameters = (f"{k} {v:.4g}{' (at a bound)' * (k in self.at_bound)}" for k, v in self.parameters.items())
        lines = [
            f"{self.outcome} in {self.n_species} species: {self.process}, {self.method}",
            self.coefficients.to_string(float_format="{:.4g}".format),
            ", ".join(parameters),
            self._measures(),
        ]
        return "\n".join([*lines, *self.sample.notes])


def coefficient_table(names: list[str], estimate: np.ndarray, se: np.ndarray, dof: float | np.ndarray) -> pd.DataFrame:
    margin = stdtrit(dof, 0.975) * se
    table = [estimate, se, estimate / se, 2 * stdtr(dof, -np.abs(estimate / se)), estimate - margin, estimate + margin]
    return pd.DataFrame(np.transpose(table), names, ["estimate", "se", "t", "p_value", "low", "high"])


def aic_weights(fits: Mapping[str, Maximum] | Sequence[Maximum], *, corrected: bool = False) -> pd.DataFrame:
    """Akaike weights of fits to the same outcome in the same species, best first. `corrected` uses AICc."""
    for fit in fits.values() if isinstance(fits, Mapping) else fits:
        if not isinstance(fit, Maximum):
            raise InputError(f"A {type(fit).__name__} has no AIC. For Bayesian fits, use pc.compare.")
    if not isinstance(fits, Mapping):
        fits = {f"{number}: {fit.process}": fit for number, fit in enumerate(fits, 1)}
    if not fits:
        raise InputError("There are no fits to compare. Pass a list or a dictionary of them.")
    first = next(iter(fits.values()))
    for name, fit in fits.items():
        if problem := fit._unlike(first):
            raise InputError(f"'{name}' {problem}")
    rows = {name: (fit.log_lik, fit.n_params, fit.aicc if corrected else fit.aic) for name, fit in fits.items()}
    criterion = "aicc" if corrected else "aic"
    table = pd.DataFrame(list(rows.values()), list(rows), ["log_lik", "n_params", criterion]).sort_values(criterion)
    delta = table[criterion] - table[criterion].min()
    return table.assign(delta=delta, weight=softmax(-delta.to_numpy() / 2))
