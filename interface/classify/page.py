"""The report of a Bayesian classifier."""

from typing import TYPE_CHECKING

import pandas as pd
from matplotlib.figure import Figure

from phylocause.classify import figures, sentences
from phylocause.classify.validation import cross_validate
from phylocause.report.page import Block, Callout, Page, Paragraph, Picture, Table
from phylocause.report.parts import notes_section, ranges, sampling_sentence, software
from phylocause.wording import checks_passed

if TYPE_CHECKING:
    from phylocause.classify.baselines import DiscriminantFit
    from phylocause.classify.fit import ClassifierFit

_MOST_ROWS = 200
_CALLS = (
    "`traits` and `ancestry` are the call's probability from each alone. `typicality` is the share of the nearest "
    "class's members that would lie as far from its mean; under 0.01, the species resembles no class."
)
_REGIONS = (
    "Deeper colour is greater confidence. Points are the species, adjusted for any covariates but not for relatives."
)
_HELD_OUT = (
    "Each labelled species, classified without its own label. Bars are 95% intervals, and the diagonal is honest."
)


def fit_page(fit: "ClassifierFit", *, brief: bool) -> Page:
    calls, has_tree = fit._unlabelled.calls(), bool(fit._trained.sample.trees)
    held_out = cross_validate(fit, seed=fit.seed)
    verdicts: list[Block] = [Paragraph(sentences.overview(calls))]
    for call in calls.head(sentences.MOST_SPOKEN).itertuples():
        tone = (
            "singular" if call.resembles_no_class else "replicated" if call.low >= sentences.STRONG else "unsupported"
        )
        verdicts.append(Callout(tone, sentences.headline(call), sentences.detail(call, has_tree)))
    title, subtitle = f"Classifying {fit._label}", sentences.subject(fit)
    if brief:
        return Page(title, subtitle, [("", [*verdicts, Paragraph(held_out.summary())])])

    if len(calls):
        shown = calls.drop(columns=["product", "resembles_no_class"]).head(_MOST_ROWS).reset_index()
        caption = f"95% intervals, for {min(len(calls), figures.MOST_CALLS)} of {len(calls):,} species."
        verdicts += [Picture(figures.calls_figure(fit, Figure), caption), Table(shown, _CALLS)]
    trust: list[Block] = [
        Paragraph(f"{held_out.summary()} {sentences.correction(fit)}"),
        Picture(figures.validation_figure(held_out, Figure), _HELD_OUT),
        Table(held_out.table.rename_axis("evidence").reset_index(), "`product` is both, before correction."),
    ]
    if has_tree:
        trust.append(Paragraph("A fossil with no close labelled relative is harder than this: validate by clade too."))
    parameters = fit.parameters().head(_MOST_ROWS)
    table = pd.DataFrame({"Parameter": parameters.index, "Mean (95% interval)": ranges(parameters)})
    model: list[Block] = [Table(table), *[Paragraph(checks_passed(fit._record.diagnostics, {}))] * fit.converged]
    sections = [
        ("Calls", verdicts),
        ("How far to trust them", trust),
        ("Classes", _pictures(fit)),
        ("Parameters", model),
        notes_section(fit.notes),
    ]
    return Page(title, subtitle, [*sections, ("Methods", [Paragraph(_methods(fit))])])


def baseline_page(fit: "DiscriminantFit") -> Page:
    calls, held_out = fit.calls(), cross_validate(fit, seed=0)
    table = Table(calls.head(_MOST_ROWS).reset_index(), "These have no interval: the audit gives one by the bootstrap.")
    sections: list[tuple[str, list[Block]]] = [
        ("Calls", [table] if len(calls) else [Paragraph("No species is unlabelled.")]),
        (
            "How far to trust them",
            [Paragraph(held_out.summary()), Picture(figures.validation_figure(held_out, Figure), _HELD_OUT)],
        ),
        ("Classes", _pictures(fit)),
        notes_section(fit.study.notes),
    ]
    return Page(f"Classifying {fit._label} by {fit.name}", sentences.subject(fit), sections)


def _pictures(fit: "ClassifierFit | DiscriminantFit") -> list[Block]:
    pictures: list[Block] = [Picture(figures.regions_figure(fit, Figure), _REGIONS)]
    if fit._trained.sample.trees:
        pictures.append(Picture(figures.tree_figure(fit, Figure), "Short bars are known labels."))
    return pictures


def _methods(fit: "ClassifierFit") -> str:
    trained = fit._trained
    covariance = "a covariance for each class" if trained.options.by_class else "one covariance for all classes"
    text = f"We classified each species alone, given the labelled ones, with {software(fit.versions)}. "
    text += f"The features were multivariate normal about their class's mean, with {covariance}, shrunken by an "
    text += "inverse Wishart prior whose strength was learnt. "
    if trained.sample.trees:
        text += "Residuals followed Pagel's lambda. The class followed a Markov chain, from which a tip could depart. "
    return f"{text}{sentences.correction(fit)} {sampling_sentence(trained.settings, trained.draws[0].thinning)}"
