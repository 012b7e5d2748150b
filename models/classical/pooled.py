"""Classical fits on a sample of trees, pooled by Rubin's rules as if each tree were one imputation."""

import functools
import inspect
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from phylocause.graphs.files import Savable
from phylocause.graphs.text import as_printed
from phylocause.inference.settings import settings
from phylocause.models.classical.fits import Maximum, coefficient_table
from phylocause.models.trees.each import is_sample, on_each_tree, regimes_on


def over_trees(pool: Callable[[Mapping[int, Any]], Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Let a function of a `study` take one of several trees, and give `pool` of its answers by tree."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def on_any_study(*args: Any, **kwargs: Any) -> Any:
            given = inspect.signature(function).bind(*args, **kwargs).arguments
            if not is_sample(given["study"]):
                return function(**given)
            if "seed" in inspect.signature(function).parameters:  # one for all trees, so that it can be kept
                given["seed"] = settings(seed=given.get("seed")).seed

            def on_one(study: Any, number: int) -> Any:
                own = {"regimes": regimes_on(given["regimes"], given["study"], number)} if "regimes" in given else {}
                return function(**given | own | {"study": study})

            return pool(on_each_tree(given["study"], on_one))

        return on_any_study

    return decorate


def rubin(estimates: pd.DataFrame, errors: pd.DataFrame, dof: float = math.inf) -> pd.DataFrame:
    """From [tree, quantity], with Barnard and Rubin's degrees of freedom where one tree has `dof`."""
    count, within = len(estimates), (errors**2).mean(skipna=False)
    between = (1 + 1 / count) * estimates.var(skipna=False)
    share = between / (within + between)
    of_data = dof * (dof + 1) / (dof + 3) * (1 - share) if math.isfinite(dof) else math.inf
    columns = {"estimate": estimates.mean(skipna=False), "se": np.sqrt(within + between)}
    columns |= {"df": 1 / (share**2 / (count - 1) + 1 / of_data)}
    return pd.DataFrame(columns | {"se_within": np.sqrt(within), "se_between": np.sqrt(between)})


def _across(tables: list[pd.DataFrame], column: str) -> pd.DataFrame:
    return pd.DataFrame([table[column] for table in tables]).reset_index(drop=True)


class PooledMaximum(Maximum):
    """`fits` has each tree's own, by its place in `study.trees`. `log_lik`, and so AIC, is their mean."""

    def __init__(self, fits: Mapping[int, Any]) -> None:
        self.fits, first = dict(fits), next(iter(fits.values()))
        self.process, self.n_species = first.process, first.n_species
        self.n_params = max(fit.n_params for fit in fits.values())
        self.log_lik = float(np.mean([fit.log_lik for fit in fits.values()]))

    def _unlike(self, other: Any) -> str:
        if not isinstance(other, PooledMaximum) or self.fits.keys() != other.fits.keys():
            return "is of other trees than the first fit. Fit them all to the same study."
        return next(filter(None, (fit._unlike(other.fits[number]) for number, fit in self.fits.items())), "")

    def _text(self, table: pd.DataFrame, *others: str) -> str:
        title = f"{self.n_species} species on {len(self.fits)} trees: {self.process}, pooled by Rubin's rules"
        rows = table.to_string(float_format="{:.4g}".format, na_rep="")
        return "\n".join([title, rows, *others, f"Means over trees: {self._measures()}"])


class PooledRegression(PooledMaximum):
    """`pc.pgls` or `pc.hansen_ml` on several trees. `parameters` are medians, and `at_bound` is so on any tree."""

    def __init__(self, fits: Mapping[int, Any]) -> None:
        super().__init__(fits)
        tables = [fit.coefficients for fit in fits.values()]
        pooled = rubin(_across(tables, "estimate"), _across(tables, "se"), self.n_species - len(tables[0]))
        tests = coefficient_table(list(pooled.index), *(pooled[name].to_numpy() for name in ("estimate", "se", "df")))
        self.coefficients = tests.join(pooled[["df", "se_within", "se_between"]])
        self.parameters = pd.DataFrame([fit.parameters for fit in fits.values()]).median().to_dict()
        self.at_bound = tuple(dict.fromkeys(name for fit in fits.values() for name in fit.at_bound))

    def __repr__(self) -> str:
        marks = dict.fromkeys(self.at_bound, " (at a bound on some trees)")
        medians = ", ".join(f"{name} {value:.4g}{marks.get(name, '')}" for name, value in self.parameters.items())
        notes = dict.fromkeys(note for fit in self.fits.values() for note in fit.sample.notes)
        return "\n".join([self._text(self.coefficients, f"Medians over trees: {medians}"), *notes])


class PooledMk(PooledMaximum):
    """`pc.mk_ml` on several trees."""

    def rates(self) -> pd.DataFrame:
        """Rubin's rules on each log rate, whose standard error is read from the width of its profile interval.

        A rate has no estimate unless that interval has two ends on every tree; `share_estimated` is how often it has.
        """
        tables = [fit.rates() for fit in self.fits.values()]
        with np.errstate(divide="ignore"):
            estimate, low, high = (np.log(_across(tables, name)) for name in ("estimate", "low", "high"))
        is_known = np.isfinite(estimate + low + high)
        pooled = rubin(estimate.where(is_known), (high - low).where(is_known) / (2 * ndtri(0.975)))
        centre, margin = pooled["estimate"], stdtrit(pooled["df"], 0.975) * pooled["se"]
        table = np.exp(pd.DataFrame({"estimate": centre, "low": centre - margin, "high": centre + margin}))
        return table.assign(share_estimated=is_known.mean()).rename_axis("change")

    def __repr__(self) -> str:
        return self._text(self.rates())


class PooledPagelTest(Savable):
    """`pc.pagel_test` on several trees: `tests` has each tree's own, and `table` and `p_value` are their means."""

    def __init__(self, tests: Mapping[int, Any]) -> None:
        self.tests = dict(tests)
        self.table = pd.concat([test.table for test in tests.values()]).groupby(level=0, sort=False).mean()
        self.p_value = float(self.table.loc["mutual", "p_value"])

    summary = as_printed

    def __repr__(self) -> str:
        table = self.table.to_string(float_format="{:.4g}".format, na_rep="")
        return f"Pagel's test, averaged over {len(self.tests)} trees: p = {self.p_value:.3g}.\n{table}"
