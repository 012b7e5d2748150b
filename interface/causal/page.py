"""What the report of a causal fit holds."""

from collections.abc import Mapping

import networkx as nx
import numpy as np
import pandas as pd

from phylocause.causal import sentences
from phylocause.causal.answers import ask, mediation_table
from phylocause.causal.assumptions import arrow_names, assumptions, prior_text, trait_descriptions
from phylocause.models.causal.results.interventions import mediate
from phylocause.models.causal.results.record import CausalRecord
from phylocause.report.page import Block, Bullets, Page, Paragraph, Picture, Table
from phylocause.report.parts import (
    NO_NOTES,
    clade_text,
    diagnostics_table,
    notes_section,
    ranges,
    sampling_sentence,
    software,
)
from phylocause.wording import joined

_MOST_EVENT_ROWS, _MOST_MEDIATED = 25, 4
_GLOSSARY = (
    "Replicated: the effect's interval excludes zero even when singular events may explain the pattern, and its cause "
    "changed independently at least three times.",
    "Singular: an ordinary phylogenetic regression finds the effect, but it rests on one or two changes. Anything else "
    "that changed on the same branch could be the cause.",
    "Unsupported: the data do not establish the effect. That is not the same as showing that there is none.",
    "Unidentified: by the graph itself, a trait that was not measured could account for the association.",
    "Singular event: a sudden change on one branch, at which every trait may jump by an amount of its own.",
    "Log Bayes factor: how much better the data are predicted with the arrow than without it. Above 2.3 the arrow is "
    "favoured ten to one; below -2.3 its absence is.",
)


def brief_page(record: CausalRecord) -> Page:
    notes = assumptions(record.spec)
    sentence = [*sentences.event_sentences(record), *sentences.process_sentences(record)]
    checks = sentences.checks(record)
    blocks = [*sentences.findings(record), *_effects(record), Paragraph(" ".join(sentence)), Paragraph(checks)]
    return Page("", "", [("", blocks + ([Bullets(notes)] if notes else []))])


def full_page(record: CausalRecord, versions: Mapping[str, str]) -> Page:
    spec, notes = record.spec, assumptions(record.spec)
    edges = [f"{cause} \N{RIGHTWARDS ARROW} {outcome}" for cause, outcome in spec.dag.edges]
    traits = joined([name for name in spec.dag if not spec.dag.out_degree(name)])
    title = (
        f"{edges[0]}: replicated or singular?"
        if len(edges) == 1
        else f"The {'causes' if edges else 'evolution'} of {traits}"
    )
    priors = pd.DataFrame([(p.key, prior_text(spec, p)) for p in spec.parameters], columns=["Parameter", "Prior"])
    sections: list[tuple[str, list[Block]]] = [
        ("Verdict", [*sentences.findings(record)]),
        ("Effects", _effect_section(record)),
        ("Events on the tree" if spec.has_events else "The tree", _event_section(record)),
        notes_section(notes, NO_NOTES),
        ("Diagnostics", _diagnostics(record)),
        (
            "Methods",
            [Paragraph(_methods(record, versions)), Table(priors, "Priors, in the units of the data and the tree.")],
        ),
        ("How to read this", [Bullets(_GLOSSARY)]),
    ]
    return Page(title, f"{len(spec.layout.tips):,} species, from {spec.study.source}. {spec.study.credit}", sections)


def _estimate_table(record: CausalRecord, heading: str, main: pd.DataFrame, ordinary: pd.DataFrame) -> pd.DataFrame:
    columns = {heading: main.index, "Verdict": main["verdict"]}
    columns |= {"Events allowed": ranges(main)} if record.spec.has_events else {}
    columns |= {"Ordinary analysis": ranges(ordinary), "Standardised": main["standardized"]}
    columns |= {"Log Bayes factor": main["log_bf"].map("{:z.1f}".format).replace("nan", "")} if "log_bf" in main else {}
    return pd.DataFrame(
        columns | {"Replicates": main["replicates"].map(lambda count: f"{round(count, 1):g}").replace("nan", "")}
    )


def _effects(record: CausalRecord) -> list[Block]:
    if not record.arrows:
        return []
    ordinary = [record.estimates(False), *(own.effect_table(False) for own in record.dependences)]
    table = _estimate_table(record, "Arrow", record.effect_table(True), pd.concat(ordinary))
    caption = "Posterior means with 95% intervals, in the units of the data."
    caption += " Effects on a discrete or counted trait are on the scale of its link." * bool(record.spec.outcomes)
    blocks: list[Block] = [Table(table, caption)]
    if any(estimand.weights.min() < 0 for estimand, _ in record.contrasts):
        table = _estimate_table(record, "Contrast", record.contrast_table(True), record.contrast_table(False))
        blocks.append(Table(table, "Each pair of levels. Its replicates are the least changes between the two."))
    return blocks


def _effect_section(record: CausalRecord) -> list[Block]:
    from matplotlib.figure import Figure

    from phylocause.causal.figures import MOST_PANELS, graph_figure, scatter_figure

    if not record.arrows:
        return []
    caption = "Each point is a species."
    caption += " A curve is the mean over species, were the cause set to each value." * bool(record.spec.outcomes)
    if any(node.is_latent or node.tracks for node in record.spec.nodes):
        caption += " A latent trait or a cause's history stands at its posterior mean."
    if any(len(node.predictors) > 1 and not node.outcome for node in record.spec.nodes):
        caption += " An adjusted outcome has the effects of its other causes taken out."
    if sentences.likely_events(record):
        caption += " Colours mark the clades below likely events, and the slope with events is drawn within each."
    if len(record.arrows) > MOST_PANELS:
        caption += f" The first {MOST_PANELS} arrows are shown."
    return [
        Picture(graph_figure(record, Figure), "The graph that was fitted, with standardised effects and verdicts."),
        *_effects(record),
        Picture(scatter_figure(record, Figure), caption),
        *_mediation(record),
    ]


def _mediation(record: CausalRecord) -> list[Block]:
    """For the first few pairs of measured traits that a chain of arrows joins, ends of the graph first."""
    spec = record.spec
    measured, subjects = [variable.name for variable in spec.measured], {node.subject for node in spec.nodes}
    graph = nx.DiGraph([edge for edge in spec.present_dag.edges if edge[1] in subjects])
    rates = {a for a, b in spec.present_dag.edges if b not in subjects}
    pairs = [
        (cause, outcome)
        for cause in measured
        if cause in graph and cause not in rates
        for outcome in measured[::-1]
        if any(outcome in nx.descendants(graph, middle) for middle in graph.succ[cause])
    ]
    if not pairs:
        return []
    table = pd.concat([mediation_table([ask(record, True, mediate, *pair, None)]) for pair in pairs[:_MOST_MEDIATED]])
    doubts = np.where(
        table["identified"], table["singular_arrows"].str.replace(r"(.+)", r"singular: \1", regex=True), "unidentified"
    )
    shown = pd.DataFrame({"Traits": table["edge"], "Effect": table.index, "Size": ranges(table), "Caution": doubts})
    caption = "On the outcome's own scale, for each unit of the cause or against its reference level."
    return [Table(shown, caption + f" The first {_MOST_MEDIATED} pairs are shown." * (len(pairs) > _MOST_MEDIATED))]


def _event_section(record: CausalRecord) -> list[Block]:
    from matplotlib.figure import Figure

    from phylocause.causal.figures import tree_figure

    caption = "The tree, beside each species' traits."
    if not record.spec.has_events:
        return [Picture(tree_figure(record, Figure), caption)]
    events = record.event_table
    events = events.head(min(max(int((events["probability"] >= 0.1).sum()), 3), _MOST_EVENT_ROWS))
    if sentences.likely_events(record):
        caption += " A numbered circle is a likely event, as in the table below, and colours its clade."
    if (events["probability"].between(0.1, 0.5)).any():
        caption += " An open circle is a possible event, with area in proportion to its probability."
    columns = {"": range(1, len(events) + 1), "Branch to": events["clade"].map(clade_text)}
    columns |= {"Probability": events["probability"].map("{:.2f}".format)}
    columns |= {f"Jump in {name[5:-1]}": events[name] for name in events.columns if name.startswith("jump[")}
    return [
        Paragraph(" ".join(sentences.event_sentences(record))),
        Picture(tree_figure(record, Figure), caption),
        Table(
            pd.DataFrame(columns), "The most probable events. A jump is what the trait's own causes leave unexplained."
        ),
    ]


def _diagnostics(record: CausalRecord) -> list[Block]:
    return [
        Paragraph(sentences.checks(record)),
        Paragraph(" ".join(sentences.process_sentences(record))),
        diagnostics_table(record.parameter_table(True)),
    ]


def _methods(record: CausalRecord, versions: Mapping[str, str]) -> str:
    spec, settings = record.spec, record.settings
    arrows = "; ".join(arrow_names(spec))
    traits = ", ".join(f"{name} ({text})" for name, text in trait_descriptions(spec).items())
    text = (
        f"We fitted {f'the causal graph {arrows}' if arrows else 'a model of trait evolution'} to "
        f"{len(spec.layout.tips):,} species with {software(versions)}. "
        f"The traits were {traits}. "
    )
    if spec.has_events:
        text += (
            "Following Uyeda, Zenil-Ferguson & Pennell (2018), singular events competed with each arrow: they fell on "
            "branches in proportion to length, and at each the traits jumped independently. "
        )
    text += sampling_sentence(settings, record.main.draws.thinning)
    if arrows:
        text += " Bayes factors come from the Savage-Dickey ratio or, where that is unreliable, from path sampling."
    return text + (" The chains did not converge." if record.problems else "")
