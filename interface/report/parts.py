"""Pieces that the reports of all models share."""

from collections.abc import Mapping, Sequence

import pandas as pd

from phylocause.graphs.clade import Clade
from phylocause.inference.diagnostics import LEAST_ESS, MOST_R_HAT
from phylocause.inference.settings import Settings
from phylocause.models.summaries import BARELY_INFORMED
from phylocause.report.page import Block, Bullets, Table
from phylocause.wording import number

NO_NOTES = "Nothing was dropped, and no value was missing."


def ranges(table: pd.DataFrame) -> list[str]:
    return [f"{number(row.mean)} ({number(row.low)} to {number(row.high)})" for row in table.itertuples()]


def clade_text(clade: Clade) -> str:
    return ", ".join(clade) if len(clade) <= 4 else clade.name


def diagnostics_table(table: pd.DataFrame) -> Table:
    informed = table["information_gain"].map(
        lambda gain: "barely" if gain < BARELY_INFORMED else "yes", na_action="ignore"
    )
    columns = {
        "Parameter": table.index,
        "Mean (95% interval)": ranges(table),
        "R-hat": table["r_hat"].map("{:.3f}".format, na_action="ignore"),
        "Bulk ESS": table["ess_bulk"].map("{:,.0f}".format, na_action="ignore"),
        "Tail ESS": table["ess_tail"].map("{:,.0f}".format, na_action="ignore"),
        "Informed by the data": informed,
    }
    rule = f"R-hat compares chains, and must be at most {MOST_R_HAT}. "
    rule += f"ESS counts effective draws, and must reach {LEAST_ESS}."
    return Table(pd.DataFrame(columns), rule)


def software(versions: Mapping[str, str]) -> str:
    libraries = ", ".join(f"{name} {version}" for name, version in versions.items() if name != "phylocause")
    return f"phylocause {versions['phylocause']} ({libraries})"


def sampling_sentence(settings: Settings, thinning: int) -> str:
    return (
        f"We kept {settings.draws:,} draws from each of {settings.chains} chains, one in every {thinning} iterations "
        f"after warm-up, with seed {settings.seed}, and checked them by rank-normalised R-hat and effective sample "
        "size. Intervals are 95% equal-tailed."
    )


def notes_section(notes: Sequence[str], otherwise: str = "") -> tuple[str, list[Block]]:
    """With no notes and nothing to say `otherwise`, a page leaves it out."""
    return "Dropped or assumed", [Bullets(notes or [otherwise])] if notes or otherwise else []
