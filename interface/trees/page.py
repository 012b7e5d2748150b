"""What the report of a pooled result holds."""

from typing import Any

import pandas as pd

from phylocause.report.page import Block, Bullets, Page, Paragraph, Picture, Table
from phylocause.report.parts import NO_NOTES, clade_text, diagnostics_table, notes_section, ranges, software
from phylocause.trees import sentences
from phylocause.wording import joined

_MOST_EVENT_ROWS = 25


def brief_page(fit: Any) -> Page:
    texts = filter(None, [sentences.estimate_text(fit), sentences.event_text(fit), sentences.rule(fit)])
    blocks: list[Block] = [*sentences.findings(fit), *_tables(fit), *map(Paragraph, texts)]
    return Page("", "", [("", blocks + ([Bullets(fit.notes)] if fit.notes else []))])


def full_page(fit: Any) -> Page:
    from matplotlib.figure import Figure

    from phylocause.trees.figures import estimates_figure

    caption = "Each tree's estimate, in order of size, with its 95% interval. The line and any band are pooled."
    sections: list[tuple[str, list[Block]]] = [
        ("Verdict", [*sentences.findings(fit)]),
        ("Across the trees", [*_tables(fit), Picture(estimates_figure(fit, Figure), caption)]),
        ("Events by clade", _events(fit)),
        notes_section(fit.notes, NO_NOTES),
        ("Diagnostics, at their worst on any tree", _diagnostics(fit)),
        ("Methods", [Paragraph(_methods(fit)), Bullets([line.strip() for line in repr(fit.model).splitlines()])]),
    ]
    traits = joined(name for name in fit.dag if not name.startswith("past("))
    subtitle = f"{fit.study.n_species:,} species, from {fit.study.source}. {fit.study.credit}"
    return Page(f"{traits}, over {len(fit.fits):,} trees", subtitle, sections)


def _tables(fit: Any) -> list[Block]:
    blocks: list[Block] = []
    if fit._first.kind == "correlation":
        table = fit._model_table()[["log_evidence", "prior", "weight"]].reset_index()
        table = table.set_axis(["Model", "Log evidence", "Prior", "Probability"], axis=1)
        blocks.append(Table(table, "Each model, as means over trees."))
    elif len(effects := fit._effect_table()):
        split = fit._uncertainty()
        columns = {"Effect": effects.index, "Verdict": effects["verdict"], "Pooled": ranges(effects)}
        columns |= {"SD within trees": split["sd_within"], "SD between": split["sd_between"]}
        if "log_bf" in effects:
            columns["Log Bayes factor"] = effects["log_bf"].map("{:z.1f}".format).replace("nan", "")
        columns["Median replicates"] = effects["replicates"].map(lambda count: f"{round(count, 1):g}")
        blocks.append(Table(pd.DataFrame(columns), "Posterior means with 95% intervals, in the units of the data."))
    name, table = sentences.estimates(fit)
    if name != "parameters":
        shown = pd.DataFrame({name.capitalize(): table.index, "Mean (95% interval)": ranges(table)})
        blocks.append(Table(shown, f"Pooled {name}."))
    return blocks


def _events(fit: Any) -> list[Block]:
    from matplotlib.figure import Figure

    from phylocause.trees.figures import events_figure

    if not (text := sentences.event_text(fit)):
        return []
    events = fit._event_table
    events = events.head(min(max(int((events["probability"] >= 0.1).sum()), 3), _MOST_EVENT_ROWS))
    columns = {"Branch to": events["clade"].map(clade_text), "Probability": events["probability"].map("{:.2f}".format)}
    columns |= {"Trees with the branch": events["support"].map("{:.0%}".format)}
    columns |= {f"Jump in {name[5:-1]}": events[name] for name in events.columns if name.startswith("jump[")}
    return [
        Paragraph(text),
        Picture(events_figure(fit, Figure), "An event can be no more probable than its branch."),
        Table(pd.DataFrame(columns), "The most probable events. A tree without the branch counts as no event."),
    ]


def _diagnostics(fit: Any) -> list[Block]:
    return [] if fit._first.kind == "correlation" else [diagnostics_table(fit._parameter_table)]


def _methods(fit: Any) -> str:
    chosen = fit._record.settings
    return (
        f"We fitted the model below to each tree with {software(fit.versions)}, asking for {chosen.chains} chains of "
        f"{chosen.draws:,} draws, from seed {chosen.seed}. {sentences.rule(fit)} Intervals are 95% equal-tailed, of "
        "the pooled draws. A pooled Bayes factor is the odds of the mean probability over trees. A result is "
        "replicated if it is so on most trees and the pooled evidence meets the standard set for one tree."
    )
