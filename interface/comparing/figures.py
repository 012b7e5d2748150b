"""The figure of a comparison."""

import numpy as np
from matplotlib.figure import Figure

from phylocause.models.checks.comparing.record import WEIGHT_KINDS, ComparisonRecord
from phylocause.plots.style import BLUE, FAINT, INK, NewFigure, plain, tidy, titled


def comparison_figure(record: ComparisonRecord, new: NewFigure) -> Figure:
    table, is_evidence = record.table, record.method == "evidence"
    figure, rows = titled(new, record.problems, 7.5, 1.2 + 0.32 * len(table)), np.arange(len(table))
    gaps, shares = figure.subplots(1, 2, sharey=True, width_ratios=(2, 1))
    gaps.axvline(0, color=FAINT, linewidth=1)
    gaps.errorbar(table["log_bf" if is_evidence else "elpd_diff"], rows, xerr=2 * table["dse"], fmt="o", color=INK)
    measure = "Log Bayes factor" if is_evidence else "Log predictive density"
    gaps.set_xlabel(f"{measure}, against the best (± 2 SE)", fontsize=9)
    marks = {name: " " + "*" * (number + 1) for number, group in enumerate(record.equivalent) for name in group}
    gaps.set_yticks(rows, [plain(name) + marks.get(name, "") for name in table.index])
    gaps.set_ylim(len(table) - 0.5, -0.5)
    if marks:
        gaps.set_title("Models with the same stars are Markov equivalent", fontsize=8, loc="left")
    shares.bar_label(shares.barh(rows, table["weight"], 0.6, color=BLUE), fmt="%.2f", padding=3, fontsize=8)
    shares.set(xlim=(0, 1.2), xticks=[0, 0.5, 1])
    shares.set_xlabel(WEIGHT_KINDS[record.method].capitalize(), fontsize=9)
    tidy(gaps)
    tidy(shares, left=False)
    return figure
