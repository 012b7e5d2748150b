"""What every fitted result can do. A subclass says what to show and store; showing and storing happen here."""

import functools
import platform
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self

import networkx as nx
import pandas as pd

from phylocause import __version__
from phylocause.data.study import Study
from phylocause.files import FilePath
from phylocause.graphs.errors import ConvergenceWarning, warn
from phylocause.graphs.files import Savable
from phylocause.graphs.text import Text
from phylocause.inference.diagnostics import INCOMPLETE
from phylocause.inference.settings import Settings
from phylocause.model import Model
from phylocause.report.page import Page, render, write_report

if TYPE_CHECKING:
    import pymc as pm
    import xarray as xr
    from matplotlib.figure import Figure


class Record(Protocol):
    @property
    def spec(self) -> Any: ...
    @property
    def settings(self) -> Settings: ...
    @property
    def problems(self) -> list[str]: ...


@functools.cache
def current_versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("PyMC", "ArviZ", "numba", "NumPy")}
    return {"phylocause": __version__, "Python": platform.python_version(), **libraries}


class Result[R: Record](Savable, ABC):
    kind: ClassVar[str]  # names the subclass in a saved file

    def __init__(self, record: R, versions: Mapping[str, str] | None = None) -> None:
        self._record, self.versions = record, dict(versions or current_versions())

    @functools.cached_property
    def model(self) -> Model:
        return Model._of(self._record.spec)

    @property
    def study(self) -> Study:
        return self.model.study

    @property
    def dag(self) -> nx.DiGraph:
        return self.model.dag

    @property
    def pymc(self) -> "pm.Model":
        return self.model.pymc

    @property
    def seed(self) -> int:
        return self._record.settings.seed

    @property
    def problems(self) -> list[str]:
        """Each convergence check that failed."""
        return self._record.problems

    @property
    @abstractmethod
    def idata(self) -> "xr.DataTree":
        """The draws, for ArviZ."""

    @property
    @abstractmethod
    def notes(self) -> list[str]:
        """Everything that was dropped from the input, or assumed about it."""

    @abstractmethod
    def _paragraphs(self) -> list[str]: ...

    @abstractmethod
    def _page(self, *, brief: bool) -> Page: ...

    @abstractmethod
    def _store(self) -> "tuple[dict[str, Any], dict[str, xr.Dataset]]":
        """Everything needed to rebuild the result: facts that JSON can hold, and groups of arrays."""

    @classmethod
    @abstractmethod
    def _restore(cls, facts: Mapping[str, Any], groups: "xr.DataTree") -> Self: ...

    @property
    def converged(self) -> bool:
        return not self.problems

    @property
    def interrupted(self) -> bool:
        """Whether Ctrl-C stopped it, so that it has only the draws made until then."""
        return any(INCOMPLETE in problem for problem in self.problems)

    @property
    def alarm(self) -> str:
        """What an unconverged fit says in every output; empty if it converged."""
        if self.converged:
            return ""
        return (
            f"This fit has not converged, so it gives no verdict and its numbers must not be used: "
            f"{'; '.join(self.problems)}. Fit again with more draws, or simplify the model."
        )

    def _flagged(self, table: pd.DataFrame) -> pd.DataFrame:
        """A copy of a table, which warns and says so in a column if the fit has not converged."""
        self._warn_if_unconverged()
        return table.copy() if self.converged else table.assign(warning="not converged")

    def _warn_if_unconverged(self) -> None:
        if not self.converged:
            warn(self.alarm, ConvergenceWarning)

    def _figure(self, figures: Mapping[str, Callable[..., "Figure"]], kind: str) -> "Figure":
        from matplotlib import pyplot

        from phylocause.plots.style import choose_plot

        return choose_plot(figures, kind)(self._record, pyplot.figure)

    def summary(self) -> str:
        """The result in plain sentences."""
        return Text("\n\n".join(filter(None, [self.alarm, *self._paragraphs()])))

    def report(self, path: FilePath) -> Path:
        """Write one self-contained HTML file, and return its path."""
        return write_report(self._page(brief=False), path, self.alarm)

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return render(self._page(brief=True), self.alarm, fragment=True)
