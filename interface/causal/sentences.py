"""A fit in plain sentences."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from phylocause.causal.assumptions import assumptions
from phylocause.graphs.layout import Layout
from phylocause.models.causal.results.events import event_probabilities
from phylocause.models.causal.results.record import BARELY_INFORMED, CausalRecord
from phylocause.models.causal.results.verdicts import LEAST_REPLICATES, LIKELY, Verdict
from phylocause.models.design import Predictor
from phylocause.wording import STRONG_LOG_BF, interval, joined, number, with_error

_MOST_EVENTS_NAMED = 5


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    headline: str
    detail: str


def paragraphs(record: CausalRecord) -> list[str]:
    notes = assumptions(record.spec)
    return [
        *(f"{finding.headline} {finding.detail}" for finding in findings(record)),
        " ".join(event_sentences(record)),
        " ".join(process_sentences(record)),
        " ".join([convergence_sentence(record), information_sentence(record)]).strip(),
        "\n".join(["Dropped or assumed:", *(f"- {note}" for note in notes)]) if notes else "",
    ]


def findings(record: CausalRecord) -> list[Finding]:
    rows = zip(record.spec.arrows, record.estimates(True).iloc, record.estimates(False).iloc, strict=True)
    return [_finding(record, node.name, predictor, main, ordinary) for (node, predictor, _), main, ordinary in rows]


def _finding(record: CausalRecord, outcome: str, predictor: Predictor, main: pd.Series, ordinary: pd.Series) -> Finding:
    name = str(main.name)
    judgement, layout = record.judgements[name], record.spec.layout
    verdict, has_events = judgement.verdict, record.spec.node(outcome).jumps
    if verdict == Verdict.UNCONVERGED:
        return Finding(verdict, f"{name} has no verdict.", "The fit has not converged.")
    log_bf, count = record.main.log_bf[name], record.main.replicates[name].count
    size = f"{_effect_phrase(predictor, outcome)} {interval(main)}."
    size = f"With singular events allowed, {size}" if has_events else f"Without events, {size}"
    if has_events:
        size += f" The ordinary analysis gives {interval(ordinary)}."
    evidence = f"The log Bayes factor for the arrow is {with_error(log_bf)}"

    if verdict == Verdict.REPLICATED:
        changes = f"about {count:,.0f}" if predictor.continuous else f"at least {count:,.0f}"
        weak = ", so the evidence is weak" if log_bf.value < STRONG_LOG_BF else ""
        detail = f"{size} {evidence}{weak}. This proves neither the arrow's direction nor freedom from confounding."
        headline = f"{name} is replicated: it rests on {changes} independent changes, not on one event."
    elif verdict == Verdict.SINGULAR:
        cause = "what happened on" if judgement.is_by_event else f"fewer than {LEAST_REPLICATES} changes, chiefly on"
        headline = f"{name} is singular: it rests on {cause} {_branches(layout, judgement.branches)}."
        detail = f"{size} The data cannot tell a cause from an accident; the effect may still be real."
        if log_bf.value < -STRONG_LOG_BF:
            detail += f" {evidence}, though, so the rest of the tree favours no effect."
        if not judgement.is_by_event and count >= LEAST_REPLICATES:
            detail += " The level itself changed more often, but the reference that it is compared with did not."
        detail += _check_data(layout, judgement.branches)
    elif verdict == Verdict.UNSUPPORTED and judgement.branches:
        headline = f"{name} is unsupported: its interval excludes zero only if every clade evolves at one rate."
        detail = (
            f"{size} But {outcome} evolves at another rate in {layout.clade(judgement.branches[0]).name} than "
            "elsewhere, and an interval that allows for this includes zero. This is not evidence of no effect."
        )
    elif verdict == Verdict.UNSUPPORTED:
        few = f"it rests on fewer than {LEAST_REPLICATES} changes"
        headline = (
            f"{name} is unsupported: {'its interval includes zero' if main['low'] <= 0 <= main['high'] else few}."
        )
        meaning = "which favours no effect" if log_bf.value < -STRONG_LOG_BF else "so this is not evidence of no effect"
        detail = f"{size} {evidence}, {meaning}."
    else:
        headline = f"{name} is untested: its interval excludes zero, but events were not allowed to compete."
        detail = f"{size} {evidence}. Fit with events to learn whether it is replicated."
    return Finding(verdict, headline, detail)


def _effect_phrase(predictor: Predictor, outcome: str) -> str:
    if len(predictor.parts) > 1:
        return f"the coefficient of {predictor.name} is"
    if predictor.continuous:
        return f"each unit of {predictor.name} changes {outcome} by"
    [(factor, level)] = predictor.indicators
    return f"{factor.name} '{factor.levels[level]}', against '{factor.levels[0]}', changes {outcome} by"


def branch_name(layout: Layout, node: int) -> str:
    clade = layout.clade(node).name
    if np.count_nonzero(layout.row == node) > 1:
        return f"the split at the root between {clade} and the rest"
    return f"the branch to {clade}"


def _branches(layout: Layout, nodes: Iterable[int]) -> str:
    return joined([branch_name(layout, node) for node in nodes] or ["no branch that the data can place"])


def _check_data(layout: Layout, nodes: Iterable[int]) -> str:
    odd = [layout.clade(node)[0] for node in nodes if layout.size[node] == 1]
    return f" An event on a terminal branch is one odd species: check the data for {joined(odd)}." if odd else ""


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
    return [f"{expected}.", f"More likely than not to have one: {places}{more}.{_check_data(layout, named)}"]


def process_sentences(record: CausalRecord) -> list[str]:
    values, height, sentences = record.main.draws.in_units, record.spec.layout.height, []

    def spread(draws: np.ndarray) -> str:
        return interval(dict(zip(("mean", "low", "high"), np.quantile(draws, [0.5, 0.025, 0.975]), strict=True)))

    for node in record.spec.nodes:
        subject = f"the residual of {node.name}" if node.predictors else node.name
        if node.shape is None:
            sentences += (
                [] if record.spec.arrows else [f"The median sigma of {subject} is {spread(values[node.sigma.key])}."]
            )
        elif node.shape.name == "pagel_lambda":
            sentences.append(f"The median lambda of {subject} is {spread(values[node.shape.key])}.")
        else:
            half_life = math.log(2) / values[node.shape.key]
            what = "the pull towards its optimum" if node.shape.name == "alpha" else "its rate of evolution"
            sentences.append(
                f"For {subject}, the median half-life of {what} is {spread(half_life)}, which is "
                f"{number(np.median(half_life) / height)} times the tree's height of {number(height)}."
            )
        if node.within_sd:
            sentences.append(f"The median SD of {node.name} within species is {spread(values[node.within_sd.key])}.")
    return sentences


def convergence_sentence(record: CausalRecord) -> str:
    if record.problems:
        return ""
    analyses = (record.main.diagnostics, record.ordinary.diagnostics)
    return (
        f"The sampler converged: R-hat is at most {max(d.table['r_hat'].max() for d in analyses):.3f}, every parameter "
        f"has at least {min(d.least_ess for d in analyses):,.0f} effective draws, and no draw diverged."
    )


def information_sentence(record: CausalRecord) -> str:
    weak = [key for key, gain in record.main.information_gain.items() if gain < BARELY_INFORMED]
    if record.problems or not weak:
        return ""
    return f"The data barely inform {joined(weak)}: what is reported there is mostly the prior."
