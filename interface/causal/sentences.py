"""A fit in plain sentences."""

import math

import numpy as np
import pandas as pd

from phylocause.causal.assumptions import assumptions
from phylocause.markov.sentences import fit_findings
from phylocause.models.causal.nodes import Node
from phylocause.models.causal.results.events import event_probabilities
from phylocause.models.causal.results.record import CausalRecord
from phylocause.models.causal.results.replicates import count_in_outcome
from phylocause.models.design import Predictor
from phylocause.models.verdicts import LEAST_REPLICATES, LIKELY, STRONG_LOG_BF, Reason, Verdict
from phylocause.report.page import Callout
from phylocause.wording import (
    branch_name,
    branch_names,
    check_data,
    checks_passed,
    half_life_phrase,
    interval,
    joined,
    listed_notes,
    median_interval,
    with_error,
)

_MOST_EVENTS_NAMED = 5
# At each origin, a quarter of the variance that a lineage gains from the root to the tips.
_NOTABLE_SPREAD = 0.25


def paragraphs(record: CausalRecord) -> list[str]:
    notes = assumptions(record.spec)
    return [
        *(f"{finding.headline} {finding.detail}" for finding in findings(record)),
        " ".join(event_sentences(record)),
        " ".join(process_sentences(record)),
        checks(record),
        listed_notes(notes),
    ]


def findings(record: CausalRecord) -> list[Callout]:
    rows = zip(record.spec.arrows, record.estimates(True).iloc, record.estimates(False).iloc, strict=True)
    found = [
        _finding(record, node, predictor, main, ordinary)
        for (node, predictor, _), main, ordinary in rows
        if not any(own.is_latent for own in (node, *(record.spec.node(v.name) for v in predictor.continuous)))
    ]
    if latent := [node.name for node in record.spec.nodes if node.is_latent]:
        detail = "No measurement fixes the scale or the sign of a latent trait, so the priors do."
        found.append(
            Callout(Verdict.UNIDENTIFIED, f"The arrows to and from {joined(latent)} are unidentified.", detail)
        )
    return found + [finding for dependence in record.dependences for finding in fit_findings(dependence)]


def _finding(record: CausalRecord, node: Node, predictor: Predictor, main: pd.Series, ordinary: pd.Series) -> Callout:
    name = str(main.name)
    judgement, layout = record.judgements[name], record.spec.layout
    verdict, has_events = judgement.verdict, node.jumps
    outcome = node.outcome.scale_of(node.name) if node.outcome else node.name
    outcome = f"the optimum of {outcome}" if predictor.via else outcome
    if verdict == Verdict.UNIDENTIFIED:
        detail = (
            f"By the graph, a latent trait could account for any association. The estimate, {interval(main)}, rests on "
            "the priors and on how each trait follows the tree, and must not be read as a causal effect."
        )
        return Callout(verdict, f"{name} is unidentified.", detail)
    if verdict == Verdict.UNCONVERGED:
        return Callout(verdict, f"{name} has no verdict.", "The fit has not converged.")
    log_bf, count = record.main.log_bf[name], record.main.replicates[name].count
    size = f"{_effect_phrase(predictor, outcome)} {interval(main)}."
    size = f"With singular events allowed, {size}" if has_events else f"Without events, {size}"
    if has_events:
        size += f" The ordinary analysis gives {interval(ordinary)}."
    evidence = f"The log Bayes factor for the arrow is {with_error(log_bf)}"
    if math.isnan(log_bf.value):
        evidence = "The Bayes factor for the arrow could not be estimated reliably"
    in_outcome = count_in_outcome(record.spec, node).count
    is_against = log_bf.value < -STRONG_LOG_BF

    if verdict == Verdict.REPLICATED:
        changes = f"about {count:,.0f}" if predictor.continuous else f"at least {count:,.0f}"
        weak = ", so the evidence is weak" if log_bf.value < STRONG_LOG_BF else ""
        weak = ", which even so favours no effect over one of the size that the prior expects" if is_against else weak
        detail = f"{size} {evidence}{weak}. This proves neither the arrow's direction nor freedom from confounding."
        changes += " independent changes"
        changes += f" in its cause and at least {in_outcome:,.0f} in its outcome" * math.isfinite(in_outcome)
        headline = f"{name} is replicated: it rests on {changes}, not on one event."
    elif verdict == Verdict.SINGULAR:
        cause = (
            "what happened on"
            if judgement.reason == Reason.EVENT
            else f"fewer than {LEAST_REPLICATES} changes, chiefly on"
        )
        headline = f"{name} is singular: it rests on {cause} {branch_names(layout, judgement.branches)}."
        detail = f"{size} The data cannot tell a cause from an accident; the effect may still be real."
        if is_against:
            detail += f" {evidence}, though, so the rest of the tree favours no effect."
        if in_outcome < LEAST_REPLICATES <= count:
            detail += " The cause changed more often, but the outcome did not."
        elif judgement.reason == Reason.FEW_CHANGES and count >= LEAST_REPLICATES:
            detail += " The level itself changed more often, but not apart from its reference level or another factor."
        detail += check_data(layout, judgement.branches)
    elif judgement.reason == Reason.FAST_CLADE:
        headline = f"{name} is unsupported: its interval excludes zero only if every clade evolves at one rate."
        detail = (
            f"{size} But {node.name} evolves at another rate in {layout.clade(judgement.branches[0]).name} than "
            "elsewhere, and an interval that allows for this includes zero. This is not evidence of no effect."
        )
    elif verdict == Verdict.UNSUPPORTED:
        reasons = {
            Reason.INTERVAL: "its interval includes zero",
            Reason.FEW_CHANGES: f"it rests on fewer than {LEAST_REPLICATES} changes",
            Reason.PRIOR: "only its prior keeps its interval from zero",
        }
        headline = f"{name} is unsupported: {reasons[judgement.reason]}."
        meaning = "which favours no effect" if is_against else "so this is not evidence of no effect"
        detail = f"{size} {evidence}, {meaning}."
    else:
        headline = f"{name} is untested: its interval excludes zero, but events were not allowed to compete."
        detail = f"{size} {evidence}. Fit with events to learn whether it is replicated."
    return Callout(verdict, headline, detail)


def _effect_phrase(predictor: Predictor, outcome: str) -> str:
    if len(predictor.parts) > 1:
        return f"the coefficient of {predictor.name} is"
    if predictor.continuous:
        return f"each unit of {predictor.name} changes {outcome} by"
    [(factor, level)] = predictor.indicators
    return f"{factor.name} '{factor.levels[level]}', against '{factor.levels[0]}', changes {outcome} by"


def likely_events(record: CausalRecord) -> dict[int, float]:
    """From node to probability, most probable first."""
    probability = event_probabilities(record.main.draws)
    nodes = np.flatnonzero(probability > LIKELY)
    return {int(node): float(probability[node]) for node in nodes[np.argsort(-probability[nodes], kind="stable")]}


def event_sentences(record: CausalRecord) -> list[str]:
    if not record.spec.has_events:
        return []
    layout, likely, counts = record.spec.layout, likely_events(record), record.main.draws.n_events
    low, high = np.quantile(counts, [0.025, 0.975])
    expected = (
        f"The model expects {counts.mean():.1f} singular events on the tree (95% interval {low:.0f} to {high:.0f})"
    )
    if not likely:
        return [f"{expected}, and no branch is more likely than not to have one."]
    named = list(likely)[:_MOST_EVENTS_NAMED]
    places = "; ".join(f"{branch_name(layout, node)} (probability {likely[node]:.2f})" for node in named)
    more = f"; and {len(likely) - len(named)} more" if len(likely) > len(named) else ""
    return [f"{expected}.", f"More likely than not to have one: {places}{more}.{check_data(layout, named)}"]


def process_sentences(record: CausalRecord) -> list[str]:
    values, height, sentences = record.main.draws.in_units, record.spec.layout.height, []

    for node in (node for node in record.spec.nodes if not node.is_latent):
        subject = f"the residual of {node.name}" if node.predictors else node.name
        if node.shape is None:
            sentences += (
                []
                if record.spec.arrows
                else [f"The median sigma of {subject} is {median_interval(values[node.sigma.key])}."]
            )
        elif node.shape.name == "pagel_lambda":
            sentences.append(f"The median lambda of {subject} is {median_interval(values[node.shape.key])}.")
        else:
            what = "the pull towards its optimum" if node.shape.name == "alpha" else "its rate of evolution"
            sentences.append(
                f"For {subject}, the median half-life of {what} is {half_life_phrase(values[node.shape.key], height)}."
            )
        for spread in node.spreads:
            ratio = record.main.draws.values[spread.ratio.key]
            if np.median(ratio) > _NOTABLE_SPREAD:
                size = np.sqrt(ratio) * record.main.draws.values[node.sigma.key] * node.trait.scale
                sentences.append(
                    f"The effect {spread.ratio.element} differs from one origin to the next, with a median SD of "
                    f"{median_interval(size)}; the effect shown is the mean over origins."
                )
        if node.within_sd:
            sentences.append(
                f"The median SD of {node.name} within species is {median_interval(values[node.within_sd.key])}."
            )
    return sentences


def checks(record: CausalRecord) -> str:
    diagnostics = (record.main.diagnostics, record.ordinary.diagnostics)
    return "" if record.problems else checks_passed(diagnostics, record.main.information_gain)
