"""Fits of discrete traits, and the correlation test, in plain sentences."""

import pandas as pd

from phylocause.graphs.layout import Layout
from phylocause.inference.evidence import Estimate
from phylocause.markov.assumptions import assumptions
from phylocause.models.markov.results.correlation import CorrelationRecord
from phylocause.models.markov.results.record import MarkovRecord
from phylocause.models.markov.results.verdicts import least_changes
from phylocause.models.markov.spec import MarkovSpec
from phylocause.models.verdicts import LEAST_REPLICATES, LIKELY, STRONG_LOG_BF, Judgement, Reason, Verdict
from phylocause.report.page import Callout
from phylocause.wording import (
    branch_name,
    branch_names,
    check_data,
    checks_passed,
    effect_scale,
    interval,
    joined,
    listed_notes,
    with_error,
)

_MOST_NAMED = 6
_ASCERTAINMENT = "If you chose these traits because they mark that clade, their agreement there is no evidence at all."


def _finding(
    spec: MarkovSpec, name: str, pair: tuple[int, int], judgement: Judgement, log_bf: Estimate, p_value: float
) -> Callout:
    verdict, layout, (x, y) = judgement.verdict, spec.layout, (spec.traits[number] for number in pair)
    if verdict == Verdict.UNCONVERGED:
        return Callout(verdict, f"{name} has no verdict.", "Its evidence could not be estimated well enough.")
    allowed = "With a singular event allowed, the" if spec.has_events else "The"
    detail = f"{allowed} log Bayes factor for dependence is {with_error(log_bf)}. "
    detail += f"Pagel's likelihood-ratio test gives p = {p_value:.2g}."
    few, is_against = f"fewer than {LEAST_REPLICATES} changes", log_bf.value < -STRONG_LOG_BF
    if verdict == Verdict.REPLICATED:
        counts = f"{x.name} changed at least {least_changes(spec, x, y)[0]:,} times, and {y.name} "
        headline = f"{name} is replicated: {counts}{least_changes(spec, y, x)[0]:,}, and no one event explains it."
        detail += " This proves neither a direction nor freedom from confounding."
    elif verdict == Verdict.SINGULAR:
        basis = "what happened on" if judgement.reason == Reason.EVENT else f"{few} in one trait, on"
        headline = f"{name} is singular: it rests on {basis} {branch_names(layout, judgement.branches)}."
        detail += f" The data cannot tell a cause from an accident; the link may still be real. {_ASCERTAINMENT}"
        detail += check_data(layout, judgement.branches)
    elif verdict == Verdict.UNSUPPORTED:
        why = f"one trait has {few}" if judgement.reason == Reason.FEW_CHANGES else "its Bayes factor is under 10"
        headline = f"{name} is unsupported: {why}."
        detail += " The data favour independence." if is_against else " This is not evidence of independence."
    else:
        headline = f"{name} is untested: the data favour it, but no event was allowed to compete."
    if verdict != Verdict.SINGULAR and abs(log_bf.value - STRONG_LOG_BF) < 2 * log_bf.error:
        detail += " The Bayes factor is within its error of 10, so another seed may give another verdict."
    return Callout(verdict, headline, detail)


def change_text(table: pd.DataFrame) -> str:
    sentences = []
    for trait, own in table.groupby(level="trait", sort=False):
        *moves, (_, total) = own.iterrows()
        moves = sorted(moves, key=lambda move: -move[1]["mean"])[:_MOST_NAMED]
        parts = joined([f"{row['mean']:.1f} from {a} to {b}" for (_, a, b), row in moves])
        times = "once" if round(total["mean"]) == 1 else f"{total['mean']:,.0f} times"
        sentences.append(
            f"{trait} changed about {times} (95% interval {total['low']:,.0f} to "
            f"{total['high']:,.0f}): {'chiefly ' * (len(moves) < len(own) - 1)}{parts}."
        )
    return " ".join(sentences)


def event_text(layout: Layout, probability: pd.Series, opening: str) -> str:
    """`probability` is by node."""
    node = int(probability.argmax())
    text = f"{opening} probability of a singular event is {probability.sum():.2f}, from even odds"
    if probability[node] <= LIKELY:
        return f"{text}, and no branch is more likely than not to have it."
    return f"{text}. It most likely fell on {branch_name(layout, node)} ({probability[node]:.2f})."


def fit_findings(record: MarkovRecord) -> list[Callout]:
    found = []
    for arrow in record.spec.arrows:
        judgement, name = record.judgement(arrow), record.arrow_name(arrow)
        finding = _finding(record.spec, name, arrow, judgement, record.log_bf(arrow), record.p_value(arrow))
        cause = record.spec.traits[arrow[0]]
        opening = f"Compared with {cause.name}[{cause.levels[0]}]"
        rows = list(record.estimates(arrow).iterrows())[:_MOST_NAMED]
        sizes = "; ".join(f"{name} is {interval(row)} {effect_scale(row)}" for name, row in rows)
        found.append(Callout(finding.tone, finding.headline, f"{finding.detail} {opening}, {sizes}."))
    return found


def rate_text(record: MarkovRecord) -> str:
    table = record.rate_table
    known = table[table["informed"]].head(_MOST_NAMED).drop(columns="mean").rename(columns={"median": "mean"})
    text = "; ".join(f"{name} is {interval(row)}" for name, row in known.iterrows())
    text = f"In changes for each unit of branch length, the median rate of {text}. " if text else ""
    weak = table.index[~table["informed"]].tolist()
    if len(weak) > _MOST_NAMED:
        return f"{text}The data barely inform {len(weak)} of the {len(table)} rates: those are mostly the prior."
    return text + (f"The data barely inform the rate of {'; '.join(weak)}: that is mostly the prior." if weak else "")


def fit_texts(record: MarkovRecord) -> dict[str, str]:
    layout, has_events = record.spec.layout, record.spec.has_events
    return {
        "changes": change_text(record.change_table),
        "event": event_text(layout, record.event_probabilities, "The") if has_events else "",
        "rates": rate_text(record).strip(),
        "checks": "" if record.problems else checks_passed([record.diagnostics], {}),
    }


def test_finding(record: CorrelationRecord) -> Callout:
    name = "The association of " + " and ".join(trait.name for trait in record.spec.traits)
    return _finding(record.spec, name, (0, 1), record.judgement, record.log_bf, record.p_value)


def test_texts(record: CorrelationRecord) -> dict[str, str]:
    weights = ", ".join(f"{name} {weight:.2f}" for name, weight in record.weights.items())
    others = [estimate.value for estimate in record.sensitivity.values()]
    crosses = any((other > STRONG_LOG_BF) != (record.log_bf.value > STRONG_LOG_BF) for other in others)
    hidden = record.log_bf_against_hidden
    is_doubtful = hidden.value <= STRONG_LOG_BF < record.log_bf.value
    return {
        "models": f"The models' probabilities are: {weights}. Without the event, the log Bayes factor would be "
        f"{with_error(record.ordinary_log_bf)}.",
        "checks": f"Under other priors on the rates it runs from {min(others):z.1f} to {max(others):z.1f}"
        + (f", across the threshold of {STRONG_LOG_BF:.1f}. " if crosses else ". ")
        + f"Against independent traits with hidden rate classes it is {with_error(hidden)}"
        + (", so rates that vary over the tree may be part of the reason." if is_doubtful else "."),
        "changes": change_text(record.change_table),
        "event": event_text(record.spec.layout, record.events_in("independent"), "If the traits are independent, the"),
    }


def paragraphs(spec: MarkovSpec, findings: list[Callout], texts: dict[str, str]) -> list[str]:
    return [*(f"{f.headline} {f.detail}" for f in findings), *texts.values(), listed_notes(assumptions(spec))]
