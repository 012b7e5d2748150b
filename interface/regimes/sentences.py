"""A regime fit in plain sentences."""

import math

import numpy as np

from phylocause.inference.evidence import Estimate
from phylocause.models.regimes.priors import EVENTS
from phylocause.models.regimes.results.record import SPREADS, RegimeRecord
from phylocause.models.regimes.results.shifts import Shift, likely_shifts, prior_probability
from phylocause.models.verdicts import LEAST_REPLICATES, LIKELY, STRONG_LOG_BF, Reason, Verdict
from phylocause.regimes.assumptions import assumptions
from phylocause.report.page import Callout
from phylocause.wording import (
    check_data,
    checks_passed,
    half_life_phrase,
    joined,
    listed_notes,
    mean_interval,
    median_interval,
    number,
    with_error,
)

_MOST_NAMED = 5


def paragraphs(record: RegimeRecord) -> list[str]:
    found = [f"{finding.headline} {finding.detail}" for finding in findings(record)]
    return [*found, shift_text(record), process_text(record), checks(record), listed_notes(assumptions(record.spec))]


def findings(record: RegimeRecord) -> list[Callout]:
    if record.problems:
        return []
    rates = [
        hypothesis.name
        for hypothesis in record.spec.hypotheses
        if record.spec.is_brownian and hypothesis.name in record.log_bf
    ]
    found = [
        Callout("", f"Rates by {name}.", f"{_evidence(record.log_bf[name], 'them')} Free shifts did not compete.")
        for name in rates
    ]
    return found + [_finding(record, cause) for cause in record.deciding_effects]


def _evidence(log_bf: Estimate, subject: str) -> str:
    size = abs(log_bf.value)
    meaning = (
        "strongly"
        if size > math.log(100)
        else "clearly"
        if size > STRONG_LOG_BF
        else "weakly"
        if size > math.log(3)
        else ""
    )
    if not meaning or size < 2 * log_bf.error:
        return f"The log Bayes factor for including {subject} is {with_error(log_bf)}, which decides nothing."
    side = "favours" if log_bf.value > 0 else "disfavours"
    return f"The log Bayes factor for including {subject} is {with_error(log_bf)}, which {meaning} {side} that."


def _weight(record: RegimeRecord, name: str) -> str:
    if not record.spec.sticks or name not in record.draws.weights:
        return ""
    draws, means = record.draws.weights[name], [record.sensitivity[spread][name] for spread in SPREADS]
    return (
        f"Its weight is {mean_interval(draws)}; with a prior on optima a third as wide it would be "
        f"{number(means[0]) or 'unknown'}, "
        f"and with one three times as wide {number(means[1]) or 'unknown'}. "
    )


def _branches(record: RegimeRecord, nodes: tuple[int, ...] | list[int]) -> str:
    return joined(
        [f"the branch to {record.spec.layout.clade(node).name}" for node in nodes[:3]] or ["no branch of the tree"]
    )


def _finding(record: RegimeRecord, cause: str) -> Callout:
    effect = record.deciding_effects[cause]
    judgement, name = record.judgements[effect.name], f"{cause} -> {record.spec.trait.name}"
    size = mean_interval(effect.of(record.draws))
    what = (
        f"The clearest difference in the optimum is {effect.name.rpartition(' -> ')[0]}:"
        if cause in record.draws.weights
        else "Its slope is"
    )
    detail = f"{_weight(record, cause)}{_evidence(record.log_bf[cause], 'it')} {what} {size}."
    away = [node for by, node, *_, is_away in record.explained if by == cause and is_away]
    if away:
        detail += f" It explains away {len(away)} shift{'s' * (len(away) > 1)}, chiefly on {_branches(record, away)}."

    few = f"fewer than {LEAST_REPLICATES} changes"
    if judgement.verdict == Verdict.REPLICATED:
        headline = (
            f"{name} is replicated: it rests on at least {effect.replicates:,.0f} independent changes, and holds "
            "when free shifts compete."
        )
        detail += " This proves neither causation nor freedom from confounding."
    elif judgement.verdict == Verdict.SINGULAR:
        basis = "what happened on" if judgement.reason == Reason.EVENT else f"{few}, chiefly on"
        headline = f"{name} is singular: it rests on {basis} {_branches(record, judgement.branches)}."
        detail += " The data cannot tell a cause from an accident; the effect may still be real."
    elif judgement.verdict == Verdict.UNSUPPORTED:
        why = f"it rests on {few}" if judgement.reason == Reason.FEW_CHANGES else "no effect of it stands clear of zero"
        if judgement.reason == Reason.INTERVAL and effect.n_rivals > 1:
            why += f" once its {effect.n_rivals} pairs of regimes share the 5%"
        headline = f"{name} is unsupported: {why}."
        detail += " One of these two regimes has no measured species, so that is only the prior." * (
            not effect.replicates
        )
    elif judgement.verdict == Verdict.UNTESTED:
        headline = f"{name} is untested: it has an effect here, but free shifts were not allowed to compete."
        detail += " pc.mixture_ou lets them."
    else:
        headline = f"{name} has no verdict: the fit without events did not converge."
    return Callout(judgement.verdict, headline, detail)


def _places(record: RegimeRecord, shift: Shift) -> str:
    return f"{' or else '.join(_branches(record, [node]) for node in shift.branches)}, at {shift.probability:.2f}"


def shift_text(record: RegimeRecord) -> str:
    if not record.spec.has_events or record.problems:
        return ""
    draws, layout, likely = record.draws, record.spec.layout, likely_shifts(record.draws, LIKELY)
    low, high = np.quantile(draws.in_units["n_events"], [0.025, 0.975])
    text = (
        f"The model expects {draws.in_units['n_events'].mean():.1f} free shifts (95% interval {low:.0f} to "
        f"{high:.0f}). "
    )
    text += _weight(record, EVENTS).replace("Its", "Their", 1) + _evidence(record.log_bf[EVENTS], "them")
    if not likely:
        return f"{text} No branch is more likely than not to have one."
    named = list(likely)[:_MOST_NAMED]
    places = "; ".join(_places(record, likely[node]) for node in named)
    more = f"; and {len(likely) - len(named)} more" if len(likely) > len(named) else ""
    prior = number(prior_probability(draws))
    return f"{text} More likely than not, against a prior of {prior}: {places}{more}.{check_data(layout, named)}"


def process_text(record: RegimeRecord) -> str:
    values, spec = record.draws.derived, record.spec
    name = "sigma2" if spec.is_brownian else "stationary_variance"
    sizes = [
        f"{median_interval(values[key])}{key[len(name) :].replace('[', ' in ', 1)[:-1]}"
        for key in values
        if key.startswith(name)
    ]
    if spec.is_brownian:
        return f"The median rate is {joined(sizes)}."
    text = f"The median half-life is {half_life_phrase(values['alpha'], spec.layout.height)}. "
    text += f"The median stationary variance is {joined(sizes)}."
    if record.only_ratio_is_informed:
        text += (
            " Only that variance, the ratio of sigma2 to twice alpha, is well informed: do not interpret the "
            "half-life or the rate alone."
        )
    return text


def checks(record: RegimeRecord) -> str:
    if record.problems:
        return ""
    text = checks_passed([record.diagnostics], record.information_gain)
    failed = record.failed_refits
    return text + (
        f" The further fit {joined(failed)} did not converge, so its figures are left out." if failed else ""
    )
