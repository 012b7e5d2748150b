"""What the reports of discrete traits hold."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from phylocause.markov import sentences
from phylocause.markov.assumptions import assumptions, root_text, trait_descriptions
from phylocause.models.markov.results.correlation import CorrelationRecord
from phylocause.models.markov.results.record import MarkovRecord
from phylocause.models.markov.spec import MarkovSpec
from phylocause.models.summaries import branch_table
from phylocause.report.page import Block, Bullets, Callout, Page, Paragraph, Picture, Table
from phylocause.report.parts import (
    NO_NOTES,
    clade_text,
    diagnostics_table,
    notes_section,
    ranges,
    sampling_sentence,
    software,
)
from phylocause.wording import joined, with_error

type Record = MarkovRecord | CorrelationRecord
type Sections = list[tuple[str, list[Block]]]

_MOST_ROWS = 40
_GLOSSARY = (
    "x -> y: the rates at which y changes depend on the state of x. Mutual: each depends on the other.",
    "Replicated: the data favour dependence ten to one even when a singular event may explain the pattern, and each "
    "trait changed at least three times.",
    "Singular: Pagel's test finds an association, but it rests on one or two changes, or on one event. Anything else "
    "that changed on the same branch could be the cause.",
    "Unsupported: the data do not establish dependence. That is not the same as showing independence.",
    "Singular event: at the start of one branch every state is redrawn, and the clade goes on with rates of its own.",
    "Log Bayes factor: above 2.3 dependence is favoured ten to one; below -2.3 independence is.",
)


def brief_page(spec: MarkovSpec, findings: list[Callout], texts: Mapping[str, str]) -> Page:
    notes = assumptions(spec)
    blocks: list[Block] = [*findings, *(Paragraph(text) for text in texts.values() if text)]
    return Page("", "", [("", blocks + ([Bullets(notes)] if notes else []))])


def fit_page(record: MarkovRecord, versions: Mapping[str, str]) -> Page:
    spec, texts = record.spec, sentences.fit_texts(record)
    traits = ", ".join(f"{name} ({text})" for name, text in trait_descriptions(spec).items())
    methods = f"We fitted a continuous-time Markov model of {traits} to {len(spec.layout.tips):,} species with "
    methods += f"{software(versions)}. " + sampling_sentence(record.settings, record.draws.thinning)
    methods += " Bayes factors are ratios of marginal likelihoods, by adaptive importance sampling." * bool(spec.arrows)
    sections: Sections = [
        ("Verdict", [*sentences.fit_findings(record)]),
        *_history(record, texts, "Median rates", record.event_probabilities),
        ("Diagnostics", [Paragraph(texts["checks"]), diagnostics_table(record.parameter_table())]),
    ]
    arrows = [record.arrow_name(arrow).replace("->", "\N{RIGHTWARDS ARROW}") for arrow in spec.arrows]
    title = f"{arrows[0]}: replicated or singular?" if len(arrows) == 1 else ""
    return _page(spec, title or f"The evolution of {joined([trait.name for trait in spec.traits])}", sections, methods)


def test_page(record: CorrelationRecord, versions: Mapping[str, str]) -> Page:
    from matplotlib.figure import Figure

    from phylocause.markov.figures import weights_figure

    spec, texts, table, classical = record.spec, sentences.test_texts(record), record.table, record.classical
    x, y = (trait.name for trait in spec.traits)
    models = {
        "Model": table.index,
        "Rates": table["n_rates"],
        "Log evidence": [f"{row.log_evidence:.2f} \N{PLUS-MINUS SIGN} {row.se:.2f}" for row in table.itertuples()],
        "Prior": table["prior"].map("{:.2f}".format, na_action="ignore"),
        "Probability": table["weight"].map("{:.2f}".format, na_action="ignore"),
    }
    pagel = {
        "Model": classical.index,
        "Rates": classical["n_params"],
        "Log likelihood": classical["log_lik"].map("{:.2f}".format),
        "AIC": classical["aic"].map("{:.1f}".format),
        "p against independence": classical["p_value"].map("{:.2g}".format, na_action="ignore"),
    }
    priors = {"As fitted": record.log_bf} | {f"Default, with {name}": e for name, e in record.sensitivity.items()}
    sensitivity = pd.DataFrame(
        {"Prior on the rates": list(priors), "Log Bayes factor": map(with_error, priors.values())}
    )
    sections: Sections = [
        ("Verdict", [sentences.test_finding(record)]),
        (
            "The models",
            [
                Paragraph(texts["models"]),
                Picture(weights_figure(record, Figure), "Each model's probability, with and without its event."),
                Table(pd.DataFrame(models), "The model with hidden rates is a check, and takes no part in the odds."),
                Table(pd.DataFrame(pagel), "Pagel's test, by maximum likelihood. It allows no event."),
            ],
        ),
        *_history(record, texts, "Median rates of the mutual model", record.events_in("independent")),
        ("Checks", [Paragraph(texts["checks"].replace(" it runs", " the log Bayes factor runs")), Table(sensitivity)]),
    ]
    methods = (
        f"We compared Pagel's (1994) independent and dependent Markov models of {x} and {y} in "
        f"{len(spec.layout.tips):,} species with {software(versions)}. Independence had even odds against the three "
        f"dependent models together. Marginal likelihoods come from adaptive importance sampling, with seed "
        f"{record.settings.seed}, and ancestors and changes are averaged over the models."
    )
    return _page(spec, f"{x} and {y}: replicated or singular?", sections, methods)


def _history(record: Record, texts: Mapping[str, str], rates_title: str, places_of_event: np.ndarray) -> Sections:
    """`places_of_event` are the probabilities, by node, that `texts` speaks of."""
    from matplotlib.figure import Figure

    from phylocause.markov.figures import posterior_rates_figure, tree_figure

    is_test = isinstance(record, CorrelationRecord)
    spec, changes, rates = record.spec, record.change_table.head(_MOST_ROWS), record.rate_table.head(_MOST_ROWS)
    caption = (
        "Pies give the chances of ancestors' states where those are in doubt. A hollow tip is missing or polymorphic."
    )
    if record.event_probabilities.max() >= 0.1:
        caption += " A star marks a possible event, with area in proportion to its probability."
    caption += " All are averaged over the models." * is_test
    events = branch_table(spec.layout, places_of_event).head(3)
    places = {"Branch to": events["clade"].map(clade_text), "Probability": events["probability"].map("{:.2f}".format)}
    event_blocks: list[Block] = [
        Paragraph(texts["event"]),
        Table(pd.DataFrame(places), f"The event's likeliest places{', if the traits are independent' * is_test}."),
    ]
    counts = changes.index.to_frame().set_axis(["Trait", "From", "To"], axis=1)
    counts["Changes"] = [f"{row.mean:,.1f} ({row.low:,.0f} to {row.high:,.0f})" for row in changes.itertuples()]
    rate_columns = {
        "Change": rates.index,
        "Rate": ranges(rates.assign(mean=rates["median"])),
        "Informed by the data": rates["informed"].map({True: "yes", False: "barely"}),
    }
    return [
        ("The tree", [Picture(tree_figure(record, Figure), caption), *event_blocks * spec.has_events]),
        ("Gains and losses", [Paragraph(texts["changes"]), Table(counts, "Posterior means, with 95% intervals.")]),
        (
            "Rates",
            [
                Picture(posterior_rates_figure(record, Figure), f"{rates_title}. The data barely inform a dashed one."),
                Table(pd.DataFrame(rate_columns), "Medians with 95% intervals, for each unit of branch length."),
            ],
        ),
    ]


def _page(spec: MarkovSpec, title: str, sections: Sections, methods: str) -> Page:
    methods += f" The root was {root_text(spec)}."
    if spec.has_events:
        methods += (
            " Following Uyeda, Zenil-Ferguson & Pennell (2018), one singular event was allowed, at even odds, on a "
            "branch chosen in proportion to its length."
        )
    priors = {rate.key: str(rate.prior) for rate in spec.rates}
    priors = priors if len(set(priors.values())) > 1 else {"Every rate": str(spec.rates[0].prior)}
    table = Table(pd.DataFrame(priors.items(), columns=["Parameter", "Prior"]), "Priors, in the units of the tree.")
    closing: Sections = [
        notes_section(assumptions(spec), NO_NOTES),
        ("Methods", [Paragraph(methods), table]),
        ("How to read this", [Bullets(_GLOSSARY)] if spec.arrows else []),
    ]
    subtitle = f"{len(spec.layout.tips):,} species, from {spec.study.source}. {spec.study.credit}"
    return Page(title, subtitle, sections + closing)
