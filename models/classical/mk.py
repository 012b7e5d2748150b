"""Markov models of discrete traits by maximum likelihood, and Pagel's (1994) test."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import chdtrc

from phylocause.data.study import Study
from phylocause.graphs.files import Savable
from phylocause.graphs.regimes import RegimeMap
from phylocause.graphs.text import as_printed
from phylocause.inference.densities import NONE
from phylocause.inference.parsimony import parsimony
from phylocause.inference.settings import settings
from phylocause.models.classical.fits import OTHER_DATA, Maximum
from phylocause.models.classical.mk_search import Search
from phylocause.models.classical.pooled import PooledPagelTest, over_trees
from phylocause.models.markov.spec import MarkovSpec, pair_specs
from phylocause.models.markov.states import ancestor_table

# Half the 95% point of chi-squared on one degree of freedom.
_PROFILE_DROP = 1.920729
_NO_LOSS = 1e-3
# In a profile, rates may pass the cap by this much, or it would cut short a ridge to infinite rates.
_HEADROOM = 1e4


@dataclass(frozen=True, eq=False)
class MkMaximum(Maximum):
    """A Markov model at its most likely rates, in the tree's time units."""

    spec: MarkovSpec = field(repr=False)
    log_lik: float
    peak: np.ndarray = field(repr=False)  # the rates, for a tree of height 1

    def __post_init__(self) -> None:
        measured = np.any([trait.observed for trait in self.spec.traits], axis=0)
        facts = {
            "process": self.spec.structure.description,
            "n_params": len(self.peak),
            "n_species": int(measured.sum()),
        }
        self.__dict__.update(facts)

    @classmethod
    def of(cls, spec: MarkovSpec, simpler: Sequence["MkMaximum"] = ()) -> Self:
        """Starting from the fits of simpler models too, so that it is at least as likely as they are."""
        index, hints = spec.structure.index, []
        for fit in simpler:
            # A simpler model may lack the hidden classes, which come last; then they start out alike.
            states = np.arange(len(index)) // (len(index) // len(fit._matrix))
            hints.append(np.zeros(len(spec.rates)))
            hints[-1][index[index != NONE]] = fit._matrix[np.ix_(states, states)][index != NONE]
        changes = np.mean([parsimony(spec.layout.branches, trait.allowed)[0] for trait in spec.traits])
        height, peak = Search(spec.space, spec.structure).best(float(changes), hints)
        return cls(spec, height, np.exp(spec.in_class_order(np.log(peak + 1e-300))))

    @property
    def _matrix(self) -> np.ndarray:
        return self.spec.structure.matrix(self.peak)

    @property
    def matrix(self) -> pd.DataFrame:
        """The Q that attains `log_lik`. Some of its rates may be limits of the search: `rates()` says which."""
        rates, states = self._matrix / self.spec.layout.height, list(self.spec.space.labels)
        return pd.DataFrame(rates - np.diag(rates.sum(axis=1)), states, states)

    def rates(self) -> pd.DataFrame:
        """Each rate's `estimate` and 95% profile-likelihood interval, from `low` to `high`.

        Where zero or an infinite rate fits as well as any, there is no estimate, and `status` says so.
        """
        return self._rates.copy()

    @cached_property
    def _rates(self) -> pd.DataFrame:
        search = Search(self.spec.space, self.spec.structure, _HEADROOM)
        height, peak = max((self.log_lik, self.peak), search.climb(self.peak), key=lambda pair: pair[0])
        rows = [self._profile(search, height, peak, number) for number in range(len(peak))]
        table = pd.DataFrame(rows, list(self.spec.structure.labels), ["estimate", "low", "high", "status"])
        table[["estimate", "low", "high"]] /= self.spec.layout.height
        return table.rename_axis("change")

    def _profile(self, search: Search, height: float, peak: np.ndarray, number: int) -> tuple[float, float, float, str]:
        best, zero = peak[number], 1e-9 * search.unit
        index = self.spec.structure.index
        with_reverse = np.isin(np.arange(len(peak)), index.T[index == number])
        ridges = np.unique([peak < 0, peak >= 0, with_reverse], axis=0)

        @np.errstate(divide="ignore")
        def loss(rate: float) -> float:
            # Rates often trade off along a ridge, so some or all of them start scaled with the one that is held.
            scaled = peak * max(rate / max(best, search.unit), 1e-3)
            starts = [np.where(ridge, scaled, peak) for ridge in ridges]
            for start in starts:
                start[number] = rate
            return min(height - max(search.climb(start, number)[0] for start in starts), 100.0)

        def crossing(end: float) -> float:
            span = np.log([end, max(best, zero)])
            return math.exp(brentq(lambda u: loss(math.exp(u)) - _PROFILE_DROP, *span, xtol=1e-3))

        at_zero, at_cap = loss(zero), loss(search.cap) if best < search.cap else 0.0
        low = 0.0 if at_zero < _PROFILE_DROP else crossing(zero)
        high = math.inf if at_cap < _PROFILE_DROP else crossing(search.cap)
        if not low and high == math.inf:
            return math.nan, low, high, "not informed"
        if min(at_zero, at_cap) < _NO_LOSS:
            return math.nan, low, high, "at zero" if at_zero < _NO_LOSS else "unbounded"
        return best, low, high, "estimated"

    def ancestral_states(self, trait: str | None = None) -> pd.DataFrame:
        """Each state's probability at each split, from n1 (the root), taking the fitted rates as known."""
        space, number = self.spec.space, self.spec.space.find(trait)
        probabilities = space.by_level(number, space.marginals(self._matrix))
        return ancestor_table(space.layout, space.traits[number].levels, probabilities)

    def maps(self, count: int = 100, trait: str | None = None, *, seed: int | None = None) -> list[RegimeMap]:
        """Stochastic maps at the fitted rates."""
        space, chosen = self.spec.space, settings(count, 1, 1, seed)
        [rng], number = chosen.generators(0, 1), space.find(trait)
        return [space.as_map(number, space.draw_history(self._matrix, rng)) for _ in range(chosen.draws)]

    def _unlike(self, other: Any) -> str:
        def data(fit: MkMaximum) -> tuple:
            cells = {
                t.column: sorted(zip(t.levels, map(bytes, t.allowed.T.copy()), strict=True)) for t in fit.spec.traits
            }
            return fit.spec.layout.tips, cells

        if not isinstance(other, MkMaximum) or data(self) != data(other):
            return OTHER_DATA
        own, theirs = self.spec.layout.branches, other.spec.layout.branches
        # The unit of time changes no likelihood, and nor does it change these lengths.
        is_same = np.array_equal(own.parent, theirs.parent) and np.allclose(own.length, theirs.length)
        return "" if is_same else "is on another tree than the first fit. Fit every model on the same tree."

    def __repr__(self) -> str:
        names = " and ".join(trait.name for trait in self.spec.traits)
        table = self._rates.to_string(float_format="{:.4g}".format, na_rep="")
        return "\n".join([f"{names} in {self.n_species} species: {self.process}, ML", table, self._measures()])


def likelihood_ratio(fuller: Maximum, simpler: Maximum) -> tuple[float, int, float]:
    """The statistic, its degrees of freedom, and its p-value by chi-squared."""
    statistic, degrees = max(2 * (fuller.log_lik - simpler.log_lik), 0.0), fuller.n_params - simpler.n_params
    return statistic, degrees, float(chdtrc(degrees, statistic)) if degrees else math.nan


@dataclass(frozen=True, eq=False)
class PagelTest(Savable):
    """`fits` holds the independent model, each one-way one (as "x -> y": y's rates depend on x), and the mutual."""

    fits: Mapping[str, MkMaximum]

    @classmethod
    def of(cls, specs: Mapping[str, MarkovSpec]) -> Self:
        fits: dict[str, MkMaximum] = {}
        for name, spec in specs.items():
            simpler = [fit for fit in fits.values() if set(fit.spec.arrows) < set(spec.arrows)]
            fits[name] = MkMaximum.of(spec.without_events(), simpler)
        return cls(fits)

    @property
    def table(self) -> pd.DataFrame:
        """Each model, with its likelihood-ratio test against independence."""
        rows = [
            (f.log_lik, f.n_params, f.aic, *likelihood_ratio(f, self.fits["independent"])) for f in self.fits.values()
        ]
        columns = ["log_lik", "n_params", "aic", "statistic", "df", "p_value"]
        return pd.DataFrame(rows, pd.Index(list(self.fits), name="model"), columns)

    @property
    def p_value(self) -> float:
        """Of the mutual model against independence."""
        return likelihood_ratio(self.fits["mutual"], self.fits["independent"])[2]

    summary = as_printed

    def __repr__(self) -> str:
        table = self.table.to_string(float_format="{:.4g}".format, na_rep="")
        return f"Pagel's test: p = {self.p_value:.3g}. One shared change can make it significant.\n{table}"


@over_trees(PooledPagelTest)
def pagel_test(study: Study, x: str, y: str, *, rates: Any = None, root: Any = "equal") -> PagelTest:
    """Pagel's likelihood-ratio test of whether each of two discrete traits changes at rates that depend on the other.

    `pc.correlation_test` is the safer test. `rates` and `root` are as in `pc.mk`: one value, or one for each trait.
    """
    return PagelTest.of(pair_specs(study, x, y, rates=rates, root=root, events=False))
