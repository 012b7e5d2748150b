"""The report of a comparison."""

import pandas as pd
from matplotlib.figure import Figure

from phylocause.comparing import sentences
from phylocause.comparing.figures import comparison_figure
from phylocause.models.checks.comparing.record import WEIGHT_KINDS, ComparisonRecord
from phylocause.models.classical.path_record import PathAnalysis
from phylocause.plots.dags import dag_figure
from phylocause.report.page import Block, Bullets, Page, Paragraph, Picture, Table
from phylocause.report.parts import notes_section, ranges, software
from phylocause.result import current_versions

_HEADINGS = {
    "elpd": "Log predictive density",
    "log_evidence": "Log evidence",
    "se": "SE",
    "elpd_diff": "Against the best",
    "log_bf": "Log Bayes factor",
    "dse": "SE of that",
}
_CLASSICAL = {"C": "Fisher's C", "p_value": "p", "CICc": "CICc", "weight": "CICc weight"}
_MOST_DRAWN = 4


def comparison_page(record: ComparisonRecord, effects: pd.DataFrame, classical: PathAnalysis | None) -> Page:
    table, kind = record.table, WEIGHT_KINDS[record.method]
    shown = table[[name for name in _HEADINGS if name in table]].rename(columns=_HEADINGS)
    shown[kind.capitalize()] = table["weight"].map("{:.2f}".format)
    first, *rest = sentences.paragraphs(record, classical)
    result: list[Block] = [
        Paragraph(first),
        Picture(comparison_figure(record, Figure), "The models, best first."),
        Table(shown.reset_index(names="Model"), "Logs are natural, and densities are in the data's own units."),
        *map(Paragraph, rest),
    ]
    sections: list[tuple[str, list[Block]]] = [("Result", result)]
    if classical is not None:
        own = classical.table.loc[table.index, list(_CLASSICAL)].rename(columns=_CLASSICAL)
        own["CICc weight"] = own["CICc weight"].map("{:.2f}".format)
        caption = "Each graph's independencies, tested by PGLS. A small p rejects the graph."
        own = own.assign(**{kind.capitalize(): shown[kind.capitalize()]}).reset_index(names="Model")
        sections.append(("Classical path analysis", [Table(own, caption), *map(Paragraph, classical.notes)]))
    if len(effects := effects.dropna(subset="mean")):
        columns = {
            "Effect": effects.index,
            "Mean (95% interval)": ranges(effects),
            "Weight of its models": effects["weight"].map("{:.2f}".format),
            "By the graphs": effects["identified"].map({True: "identified", False: "unidentified"}),
        }
        caption = f"Averaged by {kind} over the models that have the arrow. For a verdict, fit one model."
        sections.append(("Averaged effects", [Table(pd.DataFrame(columns), caption)]))
    arrows = {name: "; ".join(map(" -> ".join, record.dags[name].edges)) or "no arrows" for name in table.index}
    graphs: list[Block] = [Bullets([f"{name}: {text}" for name, text in arrows.items()])]
    graphs += [
        Picture(dag_figure(record.dags[name], Figure), f"The graph of '{name}'.") for name in table.index[:_MOST_DRAWN]
    ]
    made = Paragraph(f"Made with {software(current_versions())}, and seed {record.seed}.")
    sections += [("Graphs", graphs), notes_section(record.notes), ("Methods", [made])]
    return Page("Comparison of models", f"{len(table)} models of {record.n_species:,} species.", sections)
