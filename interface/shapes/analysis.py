"""What every analysis of shapes can do. A subclass gives its sentences, tables and figures."""

import dataclasses
from abc import abstractmethod
from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from phylocause.graphs.errors import InputError, check_count
from phylocause.inference.settings import settings
from phylocause.models.shapes.classical.regression import Resampling
from phylocause.report.page import Block, Page, Paragraph, Picture, Table
from phylocause.report.parts import notes_section, software
from phylocause.result import Result
from phylocause.wording import listed_notes, number

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

type Seed = int | np.random.Generator | None
type Tables = dict[str, tuple[pd.DataFrame, str]]
# By kind: the function that draws it, as module.name under `plots`, and its caption.
type Figures = dict[str, tuple[str, str]]

_MOST_ROWS = 200


def resampling(permutations: int, bootstrap: int, seed: Seed) -> Resampling:
    counts = check_count("permutations", permutations, 0), check_count("bootstrap", bootstrap, 0)
    return Resampling(*counts, settings(seed=seed))


def p_text(p: float) -> str:
    return "not tested by permutation" if np.isnan(p) else f"p = {number(p)}" if p else "p < 1e-300"


class Analysis(Result[Any]):
    """The record's fields are its attributes."""

    kind = "shapes"
    title: ClassVar[str]

    @abstractmethod
    def _sentences(self) -> list[str]: ...

    @abstractmethod
    def _tables(self) -> Tables: ...

    @abstractmethod
    def _figures(self) -> Figures: ...

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self._record, name):
            raise AttributeError(f"This {type(self).__name__} has no attribute '{name}'")
        return getattr(self._record, name)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *(field.name for field in dataclasses.fields(self._record))]

    @property
    def model(self) -> Any:
        raise InputError(f"{self.title} is not a fit of a causal graph. For one, use pc.Model.")

    @property
    def seed(self) -> Any:
        chosen = getattr(getattr(self._record, "resampling", self._record), "settings", None)
        return chosen and chosen.seed

    @property
    def problems(self) -> list[str]:
        return getattr(self._record, "problems", [])

    @property
    def notes(self) -> list[str]:
        return list(self._record.notes if hasattr(self._record, "notes") else self.shapes.notes)

    @property
    def idata(self) -> "xr.DataTree":
        """Empty, unless the analysis sampled a posterior."""
        import xarray as xr

        return xr.DataTree()

    def tables(self) -> dict[str, pd.DataFrame]:
        """Every table of the report."""
        return {name: self._flagged(frame) for name, (frame, _) in self._tables().items()}

    def plot(self, kind: str | None = None) -> "Figure":
        """One of the report's figures; by default the first. A wrong `kind` lists them."""
        from matplotlib import pyplot

        from phylocause.plots.style import choose_plot

        figures = self._figures()
        return self._draw(choose_plot(figures, kind or next(iter(figures)))[0], pyplot.figure)

    def _draw(self, path: str, new: Any) -> "Figure":
        module, name = path.split(".")
        return getattr(import_module(f"phylocause.shapes.plots.{module}"), name)(self._drawn(), new)

    def _drawn(self) -> Any:
        return self._record

    def _paragraphs(self) -> list[str]:
        return [*self._sentences(), listed_notes(self.notes)]

    def _blocks(self, *, brief: bool = False) -> list[Block]:
        from matplotlib.figure import Figure

        tables = [Table(_shown(frame), _caption(frame, caption)) for frame, caption in self._tables().values()]
        figures = [] if brief else [Picture(self._draw(path, Figure), text) for path, text in self._figures().values()]
        return [*self._opening(), *figures, *tables[: 1 if brief else None]]

    def _opening(self) -> list[Block]:
        return list(map(Paragraph, self._sentences()))

    def _page(self, *, brief: bool) -> Page:
        subtitle = software(self.versions) + (f", seed {self.seed}" if self.seed is not None else "")
        return Page(self.title, subtitle, [("", self._blocks(brief=brief)), notes_section(self.notes)])

    def _saved(self) -> Any:
        return self._record

    @classmethod
    def _record_of(cls, saved: Any) -> Any:
        return saved

    def _store(self) -> "tuple[dict[str, Any], dict[str, xr.Dataset]]":
        from phylocause.packing import pack

        return pack((type(self), self._saved()))

    @classmethod
    def _restore(cls, facts: Mapping[str, Any], groups: "xr.DataTree") -> Any:
        from phylocause.packing import unpack

        kind, saved = unpack(facts, groups)
        return kind(kind._record_of(saved), facts["versions"])


def _shown(frame: pd.DataFrame) -> pd.DataFrame:
    """With its index, and with counts as whole numbers."""
    shown = frame.head(_MOST_ROWS)
    if not isinstance(shown.index, pd.RangeIndex):
        shown = shown.rename_axis([name or "" for name in shown.index.names]).reset_index(allow_duplicates=True)
    for place, (header, cells) in enumerate(shown.items()):
        if "df" in str(header) and cells.dtype.kind == "f":
            shown.isetitem(place, cells.map(lambda df: f"{round(df, 1):g}", na_action="ignore"))
    return shown


def _caption(frame: pd.DataFrame, caption: str) -> str:
    return caption + f" The first {_MOST_ROWS} of {len(frame):,} rows." * (len(frame) > _MOST_ROWS)
