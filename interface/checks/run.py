"""Running the checks of a fit, and saying what each found."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from phylocause.checks import figures
from phylocause.checks.record import Check, Checks
from phylocause.graphs.errors import InputError, listing, suggestion
from phylocause.models.causal.draws import Draws
from phylocause.models.checks import adequacy, implications, influence, power_scaling
from phylocause.result import Result
from phylocause.trees.fit import PooledFit
from phylocause.wording import joined, number

_MOST_NAMED = 5
_STREAM = 8
# What it suggests when a statistic is lower than expected, and when it is higher.
_DEPARTURES = {
    "M_sig": ("its rate is overestimated", "its rate is underestimated"),
    "C_var": ("its changes are too even in size", "its rate varies across the tree"),
    "S_var": ("short branches change too much, as with errors of measurement", "long branches change too much"),
    "S_asr": ("it changes faster where it is low", "it changes faster where it is high, which a log may cure"),
    "S_hgt": ("it changed faster early on", "it changes faster near the tips"),
    "D_cdf": ("its contrasts are too regular", "its contrasts are not normal"),
}


def check(fit: Any, which: str | Iterable[str] | None = None, *, events: bool = True) -> Checks:
    """Ask whether a fit's model is adequate, and whether its effects are robust. Nothing is fitted again.

    Args:
        fit: A causal fit. A regime fit gets the first check only, and a pooled one is checked on its first tree.
        which: Any of "adequacy", "independencies", "priors" and "influence"; all by default.
        events: False checks the ordinary analysis of a causal fit.

    Example:
        >>> import phylocause as pc
        >>> fit = pc.Model("log(mass) -> log(home_range)", pc.example("mammals")).fit(seed=1)
        >>> pc.check(fit, ["adequacy", "independencies"]).verdicts
        {'adequacy': 'passed', 'independencies': 'skipped'}
    """
    if not isinstance(fit, Result):
        raise InputError(f"pc.check takes the result of Model.fit, not {type(fit).__name__}. Fit the model first.")
    if fit.kind == "classifier":
        raise InputError("A classifier has checks of its own. Use pc.audit(fit).")
    names = list(_CHECKS) if which is None else [which] if isinstance(which, str) else list(which)
    for name in names:
        if name not in _CHECKS:
            raise InputError(f"There is no check '{name}'.{suggestion(name, _CHECKS)} Choose from {listing(_CHECKS)}.")
    where = f", on the first of {len(fit.fits):,} trees" if isinstance(fit, PooledFit) else ""
    one = fit._first if isinstance(fit, PooledFit) else fit
    if not events and one.kind != "causal":
        raise InputError("Only a causal fit keeps an ordinary analysis. Fit the model without events, and check that.")

    def run(name: str) -> Check:
        if not one.converged:
            return Check(name, ["The fit has not converged."])
        if one.kind == "causal":
            draws = one._record.analysis(events).draws
        elif one.kind == "regimes" and name == "adequacy":
            draws = one._record.draws
        else:
            return Check(name, ["This check is not available for this kind of model."])
        sentences, *rest = _CHECKS[name](draws, one._record.settings.generators(_STREAM, 1)[0])
        if name in ("priors", "influence") and draws.spec.unidentified:
            sentences.append(
                f"Whatever this shows, the graph cannot identify {joined(sorted(draws.spec.unidentified))}."
            )
        return Check(name, sentences, *rest)

    what = "the fit" if events else "the ordinary analysis"
    subject = f"Checks of {what} of {joined(fit.dag)} in {fit.study.n_species:,} species{where}."
    return Checks([run(name) for name in names], subject, fit.seed)


def _named(sentences: Iterable[str]) -> list[str]:
    found = list(sentences)
    return found[:_MOST_NAMED] + [f"The table has {len(found) - _MOST_NAMED} more."] * (len(found) > _MOST_NAMED)


def _adequacy(draws: Any, rng: np.random.Generator) -> tuple:
    branches = draws.spec.layout.branches
    count = adequacy.draws_to_check(branches)
    if isinstance(draws, Draws):
        values = {
            node.name: adequacy.predictive_statistics(branches, (s.conditioned(node) for s in draws.states(count)), rng)
            for node in draws.spec.nodes
            if not node.is_latent
        }
    else:
        traits = (chain.traits for chain in draws.states(count))
        values = {draws.spec.trait.name: adequacy.predictive_statistics(branches, traits, rng)}
    table = pd.concat(
        {name: adequacy.adequacy_table(own) for name, own in values.items()}, names=["trait", "statistic"]
    )
    found = [
        f"For {trait}, {name} is {number(row.observed)} where the model expects {number(row.low)} to "
        f"{number(row.high)}, which suggests that {_DEPARTURES[name][int(row.observed > row.expected)]}."
        for (trait, name), row in table[table["flagged"]].iterrows()
    ]
    passed = f"The contrasts of {joined(values)} look like those that the model simulates."
    advice = "Try another `process`, a transform, or standard errors, and see whether the verdicts hold."
    method = (
        "Each point is a posterior draw: a statistic of the residuals' contrasts on that draw's unit tree, against the "
        "same for simulated data. If the model is adequate, the points straddle the line."
    )
    sentences = [*_named(found), advice] if found else [passed]
    return sentences, table, method, partial(figures.adequacy_figure, values, table)


def _independencies(draws: Draws, _: object) -> tuple:
    table = implications.implication_table(draws)
    if table.empty:
        return (["The graph implies no independence, so the data cannot contradict it."],)
    tested = int(table["p_value"].notna().sum())
    found = [
        f"The graph says that {row.x} and {row.y} are independent{f' given {row.given}' * bool(row.given)}, but they "
        f"are not (adjusted p = {number(row.p_adjusted)})."
        for row in table[table["flagged"]].sort_values("p_value").itertuples()
    ]
    passed = f"The data contradict none of the graph's independencies ({tested} tested). Other graphs may fit as well."
    sentences = [*_named(found), "An arrow or a common cause may be missing."] if found else [passed] * bool(tested)
    untested = (
        f"{len(table) - tested} of {len(table)} claims could not be tested, for want of data or of a continuous trait. "
        "For two discrete traits, use pc.correlation_test."
    )
    sentences += [untested] * (tested < len(table))
    method = "Each claim of the basis set. Bars past the line contradict the graph, after Holm's correction."
    return sentences, table, method, partial(figures.implications_figure, table) if tested else None


def _priors(draws: Draws, _: object) -> tuple:
    if not draws.spec.arrows:
        return (["The graph has no effect to check."],)
    table = power_scaling.sensitivity_table(draws)
    found = []
    for edge, rows in table[table["flagged"]].groupby("edge", sort=False):
        own = table.loc[edge].drop(power_scaling.ALL)
        shift = table.loc[(edge, power_scaling.ALL), "shift"]
        found.append(
            f"{edge} is sensitive to its priors ({rows['sensitivity'].max():.2f}), most of all to that on "
            f"{own['sensitivity'].idxmax()}. Priors twice as strong would move its mean by about {shift:+.2f} SDs."
        )
    passed = f"No effect is sensitive to a prior: the largest sensitivity is {table['sensitivity'].max():.3f}."
    sentences = [*_named(found), "Fit again with other priors that you could defend."] if found else [passed]
    method = (
        "How far each effect's posterior moves when a prior is raised to a power. Bars past the line are sensitive."
    )
    return sentences, table, method, partial(figures.sensitivity_figure, table)


def _influence(draws: Draws, _: object) -> tuple:
    outcomes = list(dict.fromkeys(node for node, *_ in draws.spec.arrows if node.trait.observed.any()))
    if not outcomes:
        return (["The graph has no effect on a continuous trait to check."],)
    if large := [node.name for node in outcomes if influence.cells(draws, node) > influence.MOST_CELLS]:
        return ([f"{joined(large)} has too many effects for a tree of this size."],)
    table = pd.concat([influence.influence_table(draws, node) for node in outcomes])
    table = table.sort_values("shift", key=abs, ascending=False, kind="stable").reset_index(drop=True)

    def without(row: Any) -> str:
        return (
            f"Without {row.clade.name}, {row.edge} would be about {number(row.mean)}, a shift of {row.shift:+.1f} SDs"
        )

    def reason(row: Any) -> str:
        if row.conflicts:
            return "more than chance explains"
        return "its interval would then include zero" if row.needed else "that is outside its present interval"

    worst = table[table["flagged"]].sort_values("conflicts", ascending=False, kind="stable").groupby("edge").head(1)
    found = [f"{without(row)}: {reason(row)}." for row in worst.itertuples()]
    others = int(table["flagged"].sum()) - len(worst)
    passed = ["No clade conflicts with the rest, and no effect in the table hinges on one."]
    passed += [f"{without(row)}, which is the largest." for row in table.head(1).itertuples()]
    advice = [f"The table flags {others} more."] * bool(others) + ["Check those species, and fit again without them."]
    sentences = [*_named(found), *advice] if found else passed
    if skipped := dict.fromkeys(node.subject for node, *_ in draws.spec.arrows if node.outcome):
        sentences.append(
            f"Effects on {joined(skipped)} were not examined, since this check needs a continuous outcome."
        )
    method = "Each point is a clade, down to single species: how far the effect moves without its outcomes."
    return sentences, table, method, partial(figures.influence_figure, table)


_CHECKS: dict[str, Callable[[Any, np.random.Generator], tuple]] = {
    "adequacy": _adequacy,
    "independencies": _independencies,
    "priors": _priors,
    "influence": _influence,
}
