"""A pooled result in plain sentences."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Any

import pandas as pd

from phylocause.inference.evidence import Estimate
from phylocause.models.verdicts import LIKELY, STRONG_LOG_BF, Verdict
from phylocause.report.page import Callout
from phylocause.wording import effect_scale, interval, joined, listed_notes, number, with_error

_MOST_EVENTS_NAMED = 5
_MEANINGS = {
    Verdict.REPLICATED: "This proves neither the direction of cause nor freedom from confounding.",
    Verdict.SINGULAR: "The data cannot tell a cause from an accident; the effect may still be real.",
    Verdict.UNSUPPORTED: "This is not evidence of no effect, unless the log Bayes factor is well below zero.",
    Verdict.UNIDENTIFIED: "A latent trait could account for it, so it must not be read as a causal effect.",
    Verdict.UNTESTED: "Events were not allowed to compete. Fit with events to learn whether it is replicated.",
}


def paragraphs(fit: Any) -> list[str]:
    found = [f"{finding.headline} {finding.detail}" for finding in findings(fit)]
    return [*found, estimate_text(fit), event_text(fit), rule(fit), listed_notes(fit.notes)]


def rule(fit: Any) -> str:
    passed = " The fit to each tree passed its checks of convergence." if fit.converged else ""
    return (
        f"These results pool {len(fit.fits):,} trees. Each has the same weight, so the traits do not reweight them."
        + passed
    )


def findings(fit: Any) -> list[Callout]:
    if fit._first.kind == "correlation":
        name = f"The association of {joined(trait.name for trait in fit._first._record.spec.traits)}"
        each = fit._all("log_bf")
        detail = (
            f"The pooled log Bayes factor for dependence is {with_error(Estimate(fit.log_bf, fit.log_bf_se))}; single "
            f"trees give {min(each):z.1f} to {max(each):z.1f}. Pagel's test gives a mean p of {number(fit.pagel_p)}."
        )
        return [_finding(name, fit.verdict, fit._all("verdict"), detail)]
    table, split, each = fit._effect_table(), fit._uncertainty(), fit._effects()[0]
    return [
        _finding(name, row["verdict"], each["verdict"].xs(name, level=1), _effect_text(row, split.loc[name]))
        for name, row in table.iterrows()
    ]


def _finding(name: str, verdict: str, each: Iterable[str], detail: str) -> Callout:
    if verdict == Verdict.UNCONVERGED:
        return Callout(verdict, f"{name} has no verdict.", "A fit that it needs has not converged on some tree.")
    counts = Counter(each)
    votes = joined(f"{own} on {count:,}" for own, count in counts.most_common())
    overruled = counts.most_common(1)[0][0] != verdict and 2 * max(counts.values()) > counts.total()
    votes += ", but the pooled evidence falls short" if overruled else ""
    return Callout(
        verdict,
        f"{name} is {verdict} over {counts.total():,} trees.",
        f"Tree by tree it is {votes}. {detail} {_MEANINGS.get(Verdict(verdict), '')}".rstrip(),
    )


def _effect_text(row: pd.Series, split: pd.Series) -> str:
    scale = f" {effect_scale(row)}" if "against" in row else ""
    text = (
        f"The pooled effect is {interval(row)}{scale}. Its SD is {number(split['sd_within'])} within trees and "
        f"{number(split['sd_between'])} between them, so the trees make {split['share_between']:.0%} of its variance."
    )
    if not math.isnan(log_bf := row.get("log_bf", math.nan)):
        is_weak = row["verdict"] == Verdict.REPLICATED and log_bf < STRONG_LOG_BF
        text += f" The pooled log Bayes factor is {log_bf:z.1f}{', so the evidence is weak' * is_weak}."
    return text


def estimates(fit: Any) -> tuple[str, pd.DataFrame]:
    """What a model estimates besides its effects: the table's name, and the pooled table."""
    if fit._first.kind == "regimes" and len(weights := fit._weight_table()) > 1:
        return "weights", weights
    if fit._first.kind in ("markov", "correlation"):
        return "rates", fit._rate_table()
    table = fit._parameter_table
    return "parameters", table[~table.index.str.match(r"(effect|intercept|association|weight)\[")]


def estimate_text(fit: Any) -> str:
    name, table = estimates(fit)
    if fit._first.kind == "correlation" or (name != "weights" and len(fit._effect_table())):
        return ""
    title = "Shares of the optimum, which are not probabilities" if name == "weights" else f"Pooled {name}"
    return f"{title}: {'; '.join(f'{label} is {interval(row)}' for label, row in table.iterrows())}."


def event_text(fit: Any) -> str:
    events = fit._event_table
    if not events["probability"].any():
        return ""
    likely = events[events["probability"] > LIKELY]
    if likely.empty:
        return "Over all the trees, no clade is more likely than not to have a singular event on its stem."
    named = likely.head(_MOST_EVENTS_NAMED)
    places = [
        f"{row.clade.name} (probability {row.probability:.2f}; the branch is in {row.support:.0%} of trees)"
        for row in named.itertuples()
    ]
    places += [f"and {len(likely) - len(named)} more"] if len(likely) > len(named) else []
    odd = [clade[0] for clade in named["clade"] if len(clade) == 1]
    advice = f" An event on a terminal branch is one odd species: check the data for {joined(odd)}." if odd else ""
    return f"More likely than not to have a singular event on its stem: {'; '.join(places)}.{advice}"
