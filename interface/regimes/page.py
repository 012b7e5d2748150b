"""What the report of a regime fit holds."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from phylocause.models.regimes.results import shifts
from phylocause.models.regimes.results.record import RegimeRecord
from phylocause.models.verdicts import LIKELY
from phylocause.regimes import sentences
from phylocause.regimes.assumptions import assumptions, prior_texts, process_text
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

_MOST_ROWS = 25
_GLOSSARY = (
    "The trait is pulled towards an optimum, and covers half the distance in one half-life. The optimum is a weighted "
    "mean of one painting of the tree for each hypothesis, and of one whose free shifts are inferred.",
    "A weight is a share of that mean. It is not the probability that a hypothesis is true, and it depends on the "
    "prior on optima, so read it beside the Bayes factor.",
    "Log Bayes factor: how much better the data are predicted with a component than without it. Above 2.3 it is "
    "favoured ten to one; below -2.3 its absence is.",
    "Replicated: two regimes that each changed at least three times differ in their optima, even when free shifts "
    "compete. Singular: the difference rests on one or two changes. Unsupported: the data do not establish one.",
    "A hypothesis explains a shift away if the shift is likely without that hypothesis, and unlikely with it.",
)


def brief_page(record: RegimeRecord) -> Page:
    notes, texts = assumptions(record.spec), (sentences.shift_text, sentences.process_text, sentences.checks)
    blocks: list[Block] = [*sentences.findings(record), *_weights(record), *(Paragraph(text(record)) for text in texts)]
    return Page("", "", [("", blocks + ([Bullets(notes)] if notes else []))])


def full_page(record: RegimeRecord, versions: Mapping[str, str]) -> Page:
    from matplotlib.figure import Figure

    from phylocause.regimes.figures import figures_of

    spec, figures = record.spec, figures_of(record)

    def picture(kind: str, caption: str) -> list[Block]:
        return [Picture(figures[kind](record, Figure), caption)] if kind in figures else []

    painted = ["Each hypothesis is painted on its own tree."] * bool(spec.hypotheses)
    painted += ["A column is shown by parsimony, though the fit averages over its histories."] * bool(spec.averaged)
    marked = [
        "A numbered circle is a likely shift, and an open one a possible shift, with area in proportion to "
        "its probability."
    ] * spec.has_events
    priors = pd.DataFrame(prior_texts(spec).items(), columns=["Parameter", "Prior"])
    sections: list[tuple[str, list[Block]]] = [
        (
            "Verdict",
            [*sentences.findings(record), *([Paragraph(sentences.shift_text(record))] if spec.has_events else [])],
        ),
        (
            "Weights",
            [
                *_weights(record),
                *picture("weights", "Each component's share of the optimum, with its posterior density."),
                *picture("ternary", "Draws of the three weights. The white dot is their mean."),
            ],
        ),
        (
            "The tree",
            [
                *picture("tree", " ".join([*painted, *marked])),
                *_shifts(record),
                *picture(
                    "phenogram",
                    "The trait through time, as posterior means. Colours mark likely shifts, or else the "
                    "first hypothesis.",
                ),
            ],
        ),
        ("Regimes", _regimes(record)),
        notes_section(assumptions(spec), NO_NOTES),
        (
            "Diagnostics",
            [
                Paragraph(sentences.checks(record)),
                Paragraph(sentences.process_text(record)),
                diagnostics_table(record.parameter_table()),
            ],
        ),
        (
            "Methods",
            [Paragraph(_methods(record, versions)), Table(priors, "Priors, in the units of the data and the tree.")],
        ),
        ("How to read this", [Bullets(_GLOSSARY)]),
    ]
    title = (
        f"Does {joined(spec.causes)} explain {spec.trait.name}?"
        if len(spec.causes) == 1
        else f"The regimes of {spec.trait.name}"
    )
    return Page(title, f"{len(spec.layout.tips):,} species, from {spec.study.source}. {spec.study.credit}", sections)


def _weights(record: RegimeRecord) -> list[Block]:
    if not record.spec.sticks:
        return []
    table = record.weight_table()
    columns = {
        "Component": table.index,
        "Weight": ranges(table),
        "Narrower prior": table["mean_narrower_prior"],
        "Wider prior": table["mean_wider_prior"],
        "Log Bayes factor": table["log_bf"].map("{:z.1f}".format, na_action="ignore"),
        "Verdict": table["verdict"].fillna(""),
    }
    return [
        Table(
            pd.DataFrame(columns),
            "Means with 95% intervals, and the means if the prior on optima were a third as wide, or three times.",
        )
    ]


def _shifts(record: RegimeRecord) -> list[Block]:
    if not record.spec.has_events:
        return []
    table = shifts.shift_table(record.draws, record.histories[1])
    # The likely shifts come first, as the figure numbers them.
    likely = [record.spec.layout.clade(node) for node in shifts.likely_shifts(record.draws, LIKELY)]
    table = table.head(4 * _MOST_ROWS + len(likely))
    places = [likely.index(clade) if clade in likely else len(likely) for clade in table["clade"]]
    table = table.iloc[np.argsort(places, kind="stable")]
    table = table.head(min(max(int((table["probability"] >= 0.1).sum()), 3), _MOST_ROWS))
    columns = {
        "": range(1, len(table) + 1),
        "Branch to": table["clade"].map(clade_text),
        "Probability": table["probability"].map("{:.2f}".format),
        "Log Bayes factor": table["log_bf"].map("{:z.1f}".format),
        "Jump in the optimum": table[f"jump[{record.spec.trait.name}]"],
    }
    sets = shifts.shift_sets(record.draws, 5.0).head(5)
    numbers = {clade: str(number) for number, clade in enumerate(table["clade"], 1)}
    names = [
        ", ".join(sorted((numbers.get(clade, clade.name) for clade in own), key=lambda n: (len(n), n))) or "none"
        for own in sets["shifts"]
    ]
    blocks: list[Block] = [
        Table(
            pd.DataFrame(columns),
            f"The most probable shifts. Each branch's prior probability is {table['prior'].iloc[0]:.2g}.",
        ),
        Table(
            pd.DataFrame({"Set of shifts": names, "Probability": sets["probability"]}),
            "The most probable sets, among branches with a Bayes factor of at least 5.",
        ),
    ]
    explained = record.explained_table().head(_MOST_ROWS)
    columns = {
        "Cause": explained["by"],
        "Branch to": explained["clade"].map(clade_text),
        "Without it": explained["probability_without"].map("{:.2f}".format),
        "With it": explained["probability_with"].map("{:.2f}".format),
        "Log Bayes factor": explained["log_bf"].map("{:z.1f}".format),
        "Explained away": explained["explained_away"].map({True: "yes", False: "no"}),
    }
    caption = (
        "Each shift's probability without a cause and with it. The Bayes factor is how far the cause lowers its odds."
    )
    return blocks + ([Table(pd.DataFrame(columns), caption)] if len(explained) else [])


def _regimes(record: RegimeRecord) -> list[Block]:
    blocks: list[Block] = []
    if record.spec.hypotheses:
        origins = record.origin_table().set_axis(
            ["Hypothesis", "Regime", "Species", "Origins", "Least changes"], axis=1
        )
        blocks.append(
            Table(
                origins,
                "Origins count the root, and are as painted, or a mean over histories. "
                "The least changes into or out of a regime are "
                "its replicates.",
            )
        )
    if record.effects:
        table = record.effect_table().head(3 * _MOST_ROWS)
        columns = {
            "Effect": table.index,
            "Size": ranges(table),
            "Replicates": table["replicates"].map("{:.0f}".format),
            "Verdict": table["verdict"],
        }
        blocks.append(
            Table(
                pd.DataFrame(columns),
                "Differences in the optimum, which include the hypothesis's weight, and slopes; with 95% intervals. "
                "Verdicts use wider ones, since the pairs of one hypothesis share the 5%.",
            )
        )
    return blocks


def _methods(record: RegimeRecord, versions: Mapping[str, str]) -> str:
    spec = record.spec
    text = (
        f"We modelled {spec.trait.name} in {len(spec.layout.tips):,} species as {process_text(spec)}, with "
        f"{software(versions)}. "
    )
    parts = [f"{'the Markov histories of' if h.character else 'a painting for'} {h.name}" for h in spec.hypotheses]
    parts += ["shifts whose number and places were inferred"] * spec.has_events
    mixture = ", mixed with estimated weights (Uyeda, Zenil-Ferguson & Pennell 2018)" if spec.sticks else ""
    text += f"Regimes came from {joined(parts)}{mixture}. "
    text += (
        f"The covariates were {joined([covariate.name for covariate in spec.covariates])}. " if spec.covariates else ""
    )
    text += sampling_sentence(record.settings, record.draws.thinning)
    return text + (
        " The chains did not converge."
        if record.problems
        else " Bayes factors are ratios of marginal likelihoods, by bridge sampling between power posteriors."
    )
