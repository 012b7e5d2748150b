"""The result of `pc.compare`."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import pandas as pd

from phylocause.comparing import sentences
from phylocause.files import FilePath
from phylocause.graphs.errors import ConvergenceWarning, InputError, warn
from phylocause.graphs.files import Savable
from phylocause.graphs.text import Text
from phylocause.models.checks.comparing.averaging import average_effects
from phylocause.models.checks.comparing.record import WEIGHT_KINDS, ComparisonRecord
from phylocause.models.classical.path_analysis import path_analysis
from phylocause.models.classical.path_record import PathAnalysis
from phylocause.report.page import write_report
from phylocause.wording import listed_notes

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Comparison(Savable, pd.DataFrame):
    """A row for each model, best first. Anything made from it, such as a slice, is a plain DataFrame."""

    _metadata: ClassVar[list[str]] = ["_record"]
    _record: ComparisonRecord

    @classmethod
    def of(cls, record: ComparisonRecord) -> Self:
        table = record.table.assign(weight_kind=WEIGHT_KINDS[record.method]).rename_axis("model")
        if twins := {name: ", ".join(o for o in group if o != name) for group in record.equivalent for name in group}:
            table["equivalent_to"] = [twins.get(name, "") for name in table.index]
        comparison = cls(table.assign(warning="not converged") if record.problems else table)
        comparison._record = record
        return comparison

    def _remade_by(self) -> tuple[Any, ...]:
        return Comparison.of, self._record

    @property
    def _constructor(self) -> Any:
        return pd.DataFrame

    @property
    def problems(self) -> list[str]:
        """Each convergence check that failed."""
        return self._record.problems

    @property
    def converged(self) -> bool:
        return not self.problems

    @property
    def notes(self) -> list[str]:
        """Everything that was dropped from any model's input, or assumed about it."""
        return list(self._record.notes)

    @property
    def seed(self) -> int:
        return self._record.seed

    def _warn(self) -> None:
        for text in filter(None, (sentences.alarm(self._record), sentences.unreliable(self._record))):
            warn(text, ConvergenceWarning)

    def effects(self, method: str = "conditional") -> pd.DataFrame:
        """Each effect in the user's units, from the models' draws mixed by their weights.

        "conditional" averages over the models that have the arrow, and "full" counts it as zero in the others.
        `weight` is the share of those that have it. It is `identified` only if each of their graphs says so.
        """
        record = self._record
        table = average_effects(record.effects, record.dags, record.table["weight"], method)
        return table.assign(warning="not converged") if record.problems else table

    def pointwise(self) -> pd.DataFrame:
        """By model and species: the log predictive density `elpd`, its `mcse`, how it was found, and any `fold`."""
        record = self._record
        if not record.scores:
            raise InputError("Evidences are not sums over species. Use method='loo' or 'clade'.")
        folds = {} if record.folds is None else {"fold": record.folds}
        return pd.concat({name: own.assign(**folds) for name, own in record.scores.items()}, names=["model"])

    def classical(self) -> PathAnalysis | None:
        """`pc.path_analysis` of the same graphs, or None where it does not apply."""
        if self._record.path_study is None:
            return None
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # it keeps them as its notes
                return path_analysis(self._record.path_study, self._record.dags)
        except InputError:
            return None

    def summary(self) -> str:
        """The result in plain sentences."""
        paragraphs = [sentences.alarm(self._record), *sentences.paragraphs(self._record, self.classical())]
        return Text("\n\n".join(filter(None, [*paragraphs, listed_notes(self.notes)])))

    def plot(self) -> "Figure":
        """Each model's distance from the best, beside its weight."""
        from matplotlib import pyplot

        from phylocause.comparing.figures import comparison_figure

        return comparison_figure(self._record, pyplot.figure)

    def report(self, path: FilePath) -> Path:
        """Write one self-contained HTML file, and return its path."""
        from phylocause.comparing.page import comparison_page

        page = comparison_page(self._record, self.effects(), self.classical())
        return write_report(page, path, sentences.alarm(self._record))
