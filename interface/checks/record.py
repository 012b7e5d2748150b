"""What a check returns, and all the checks of one fit."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from phylocause.files import FilePath
from phylocause.graphs.errors import InputError
from phylocause.graphs.files import Savable
from phylocause.graphs.text import Text
from phylocause.plots.style import NewFigure
from phylocause.report.page import Block, Callout, Page, Paragraph, Picture, Table, render, write_report
from phylocause.report.parts import clade_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PASSED, FLAGGED, SKIPPED = "passed", "flagged", "skipped"
AUDIT = "Audit of"
_TONES = {PASSED: "replicated", FLAGGED: "singular", SKIPPED: "unsupported"}
_MOST_ROWS = 18


@dataclass(frozen=True, eq=False, repr=False)
class Check(Savable):
    """One check. Its `verdict` is "flagged" if any row of its `table` is, and "skipped" if it could not run."""

    name: str
    sentences: Sequence[str]
    table: pd.DataFrame = field(default_factory=pd.DataFrame)
    method: str = ""
    _draw: Callable[[NewFigure], "Figure"] | None = None

    @property
    def verdict(self) -> str:
        return SKIPPED if self._draw is None else FLAGGED if self.table["flagged"].any() else PASSED

    def summary(self) -> str:
        return Text(f"{self._headline} {' '.join(self.sentences)}")

    def plot(self) -> "Figure":
        from matplotlib import pyplot

        if self._draw is None:
            raise InputError(f"There is nothing to plot. {self.summary()}")
        return self._draw(pyplot.figure)

    @property
    def _headline(self) -> str:
        return f"{self.name.capitalize()}: {self.verdict}."

    def _callout(self) -> Callout:
        return Callout(_TONES[self.verdict], self._headline, " ".join(self.sentences))

    def _details(self) -> list[Block]:
        from matplotlib.figure import Figure

        if self._draw is None:
            return []
        table = self.table.reset_index(drop=not any(self.table.index.names))
        table = table.sort_values("flagged", ascending=False, kind="stable").head(_MOST_ROWS)
        table = table.assign(clade=table["clade"].map(clade_text)) if "clade" in table else table
        table = table.assign(**{name: table[name].map({True: "yes", False: ""}) for name in table.select_dtypes(bool)})
        caption = f"The first {len(table)} of {len(self.table):,} rows." if len(table) < len(self.table) else ""
        return [Picture(self._draw(Figure), self.method), Table(table, caption)]

    def __repr__(self) -> str:
        return self.summary()


class Checks(Savable, Mapping[str, Check]):
    """The result of `pc.check` or `pc.audit`: each `Check`, by name, and the `seed` that they ran with."""

    def __init__(self, checks: Sequence[Check], subject: str, seed: int | None = None) -> None:
        self._checks, self._subject, self.seed = {check.name: check for check in checks}, subject, seed

    def _remade_by(self) -> tuple[Any, ...]:
        return Checks, list(self.values()), self._subject, self.seed

    def __getitem__(self, name: str) -> Check:
        return self._checks[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._checks)

    def __len__(self) -> int:
        return len(self._checks)

    @property
    def verdicts(self) -> dict[str, str]:
        return {name: check.verdict for name, check in self.items()}

    def summary(self) -> str:
        return Text("\n\n".join([self._subject, *(check.summary() for check in self.values())]))

    def report(self, path: FilePath) -> Path:
        """Write one self-contained HTML file, and return its path."""
        sections = [(name.capitalize(), check._details()) for name, check in self.items()]
        verdicts: list[Block] = [check._callout() for check in self.values()]
        title = "Audit of a classifier" if self._subject.startswith(AUDIT) else "Checks of a fit"
        return write_report(Page(title, self._subject, [("Verdicts", verdicts), *sections]), path)

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        blocks: list[Block] = [Paragraph(self._subject), *(check._callout() for check in self.values())]
        return render(Page("", "", [("", blocks)]), "", fragment=True)
