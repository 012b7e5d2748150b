"""What every fitted result can do. A subclass says what to show and store; showing and storing happen here."""

import functools
import platform
from abc import ABC, abstractmethod
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import pandas as pd

from phylocause import __version__
from phylocause.files import FilePath, replacing
from phylocause.graphs.errors import ConvergenceWarning, warn
from phylocause.report.page import Page, render
from phylocause.wording import Text

if TYPE_CHECKING:
    import xarray as xr


@functools.cache
def current_versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("PyMC", "ArviZ", "numba", "NumPy")}
    return {"phylocause": __version__, "Python": platform.python_version(), **libraries}


class Result(ABC):
    kind: ClassVar[str]  # names the subclass in a saved file

    def __init__(self, versions: Mapping[str, str] | None = None) -> None:
        self.versions = dict(versions or current_versions())

    @property
    @abstractmethod
    def problems(self) -> list[str]:
        """Each convergence check that failed."""

    @property
    @abstractmethod
    def idata(self) -> "xr.DataTree":
        """The draws, for ArviZ."""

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
        if self.converged:
            return table.copy()
        warn(self.alarm, ConvergenceWarning)
        return table.assign(warning="not converged")

    def summary(self) -> str:
        """The result in plain sentences."""
        return Text("\n\n".join(filter(None, [self.alarm, *self._paragraphs()])))

    def report(self, path: FilePath) -> Path:
        """Write one self-contained HTML file, and return its path."""
        html = render(self._page(brief=False), self.alarm)
        with replacing(path) as scratch:
            scratch.write_text(html, encoding="utf-8")
        return Path(path)

    def save(self, path: FilePath) -> Path:
        """Write one netCDF file, with the data, for `pc.load`, and return its path."""
        from phylocause.storage import save

        save(self, path)
        return Path(path)

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return render(self._page(brief=True), self.alarm, fragment=True)
