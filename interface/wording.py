"""Numbers, branches and checks as they read in sentences."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from phylocause.graphs.layout import Layout
from phylocause.inference.diagnostics import Diagnostics
from phylocause.inference.evidence import Estimate
from phylocause.models.summaries import BARELY_INFORMED


def number(value: float) -> str:
    """Three significant digits."""
    if not math.isfinite(value):
        return "" if math.isnan(value) else str(value)
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if 100 <= abs(rounded) < 1e7 else f"{rounded:#.3g}" if rounded else "0"


def interval(row: Any) -> str:
    """A table's row as its mean and 95% interval."""
    return f"{number(row['mean'])} (95% interval {number(row['low'])} to {number(row['high'])})"


def effect_scale(row: Any) -> str:
    """What an effect on a discrete trait's history is an effect on."""
    if row["against"]:
        return f"in the log odds of '{row['state']}' against '{row['against']}'"
    return "in the log rate of any change"


def with_error(estimate: Estimate) -> str:
    return f"{estimate.value:z.1f}" + (f" \N{PLUS-MINUS SIGN} {estimate.error:.1f}" if estimate.error >= 0.05 else "")


def joined(items: Iterable[str]) -> str:
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last


def mean_interval(draws: np.ndarray, centre: Callable[[np.ndarray], Any] = np.mean) -> str:
    low, high = np.quantile(draws, [0.025, 0.975])
    return interval({"mean": centre(draws), "low": low, "high": high})


def median_interval(draws: np.ndarray) -> str:
    return mean_interval(draws, np.median)


def half_life_phrase(rate: np.ndarray, height: float) -> str:
    half_life = math.log(2) / rate
    return (
        f"{median_interval(half_life)}, which is {number(np.median(half_life) / height)} times the tree's height "
        f"of {number(height)}"
    )


def branch_name(layout: Layout, node: int) -> str:
    clade = layout.clade(node).name
    if np.count_nonzero(layout.row == node) > 1:
        return f"the split at the root between {clade} and the rest"
    return f"the branch to {clade}"


def branch_names(layout: Layout, nodes: Iterable[int]) -> str:
    return joined([branch_name(layout, node) for node in nodes] or ["no branch that the data can place"])


def check_data(layout: Layout, nodes: Iterable[int]) -> str:
    odd = [layout.clade(node)[0] for node in nodes if layout.size[node] == 1]
    return f" An event on a terminal branch is one odd species: check the data for {joined(odd)}." if odd else ""


def checks_passed(diagnostics: Sequence[Diagnostics], gains: Mapping[str, float]) -> str:
    text = (
        f"The sampler converged: R-hat is at most {max(d.table['r_hat'].max() for d in diagnostics):.3f}, every "
        f"parameter has at least {min(d.least_ess for d in diagnostics):,.0f} effective draws, and no draw diverged."
    )
    weak = [key for key, gain in gains.items() if gain < BARELY_INFORMED]
    return text + (
        f" The data barely inform {joined(weak)}: what is reported there is mostly the prior." if weak else ""
    )


def listed_notes(notes: Sequence[str]) -> str:
    return "\n".join(["Dropped or assumed:", *(f"- {note}" for note in notes)]) if notes else ""


def aligned(pairs: Mapping[str, str]) -> list[str]:
    width = max(map(len, pairs))
    return [f"{key:{width}}  {text}" for key, text in pairs.items()]


def outline(title: str, sections: Mapping[str, Sequence[str]]) -> str:
    lines = [title]
    for heading, entries in sections.items():
        lines += [heading, *(f"  {entry}" for entry in entries)] if entries else []
    return "\n".join(lines)
