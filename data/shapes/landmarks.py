"""Specimens as digitised, and what is known about each."""

import dataclasses
import os
from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from phylocause.data.cells import cell_text, read_columns
from phylocause.data.files import FilePath
from phylocause.data.names import NO_TIP, TipFinder, counted
from phylocause.data.tables import ROW_NAMES, Table, find_column, from_frame, read_table
from phylocause.graphs.errors import InputError, listing, warn

# Bending energy and the search for swapped points grow with its square or cube.
MOST_POINTS = 10_000
# The column of a written table that marks the specimens without a scale.
SIZE_KNOWN = "size_known"


def coordinate_names(n_points: int, n_axes: int) -> list[str]:
    return [f"{axis}{point + 1}" for point in range(n_points) for axis in "xyz"[:n_axes]]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Specimens:
    """What raw and aligned specimens share. Points are numbered from 1, as digitisers number them.

    Attributes:
        coordinates: [specimen, point, axis].
        table: A row for each specimen, indexed by its name.
        wireframe: Pairs of points to join in plots.
        notes: Everything that was dropped or assumed.
    """

    coordinates: np.ndarray
    table: pd.DataFrame
    wireframe: np.ndarray = field(default_factory=lambda: np.zeros((0, 2), int))
    source: str = "an array"
    notes: tuple[str, ...] = ()

    @property
    def names(self) -> list[str]:
        return list(self.table.index)

    def __len__(self) -> int:
        return len(self.coordinates)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.coordinates, dtype, copy=copy)

    def __repr__(self) -> str:
        n, p, k = self.coordinates.shape
        lines = [f"{type(self).__name__}: {counted(n, 'specimen')} of {p} points in {k}D, from {self.source}"]
        lines += [f"  columns: {listing(self.table, 12)}"] if len(self.table.columns) else []
        return "\n".join([*lines, *(f"  note: {note}" for note in self.notes)])

    def to_frame(self) -> pd.DataFrame:
        """The table, followed by the columns x1, y1, (z1), x2 and so on."""
        flat = self.coordinates.reshape(len(self), -1)
        points = pd.DataFrame(flat, self.table.index, coordinate_names(*self.coordinates.shape[1:]))
        return self.table.rename(columns={name: f"{name}_in_table" for name in points}).join(points)

    def with_table(self, table: pd.DataFrame | FilePath, *, sheet: str | int | None = None) -> Self:
        """Add the columns of a table or its file. Rows are matched by name or by image, never by position."""
        finders = [TipFinder(names) for names in self._aliases()]
        if isinstance(table, pd.DataFrame | pd.Series):
            given = from_frame(table)
        elif not isinstance(table, str | os.PathLike):
            raise InputError("Give the table as a DataFrame, or as the path of a file.")
        else:
            given = read_table(table, lambda name: not name.isdigit() and any(f.knows(name) for f in finders), sheet)
        key, places = _match(given, finders)
        found, counts = np.unique(places[places != NO_TIP], return_counts=True)
        names = self.table.index
        if (counts > 1).any():
            raise InputError(f"In {given.name}, {listing(names[found[counts > 1]])} has several rows. Keep one each.")
        rows = np.flatnonzero(places != NO_TIP)
        raw = {header: cells.iloc[rows] for header, cells in given.columns.items() if header not in (key, ROW_NAMES)}
        added, notes = clean_columns(raw, names[places[rows]], given.usual_marks)
        if len(rows) < len(names):
            notes.append(f"No row of {given.name} names {listing(names.difference(added.index, sort=False))}.")
        merged = self.table.drop(columns=added.columns, errors="ignore").join(added)
        return dataclasses.replace(self, table=merged).noted(*given.notes, *notes)

    def _aliases(self) -> list[list[str]]:
        images = [cell_text(image) or name for name, image in self.table.get("image", pd.Series()).items()]
        return [names for names in (self.names, images, [Path(image).stem for image in images]) if names]

    def noted(self, *notes: str) -> Self:
        """A copy that keeps these notes, each of which is also raised as a warning."""
        for note in notes:
            warn(note)
        return dataclasses.replace(self, notes=(*self.notes, *notes)) if notes else self

    def groups(self, column: str) -> pd.Categorical:
        """Each specimen's level of a column, with levels sorted by name; NaN where it has none."""
        if not isinstance(column, str) or not len(self.table.columns):
            raise InputError("Name a column of the specimens' table. To add one, use .with_table(frame_or_file).")
        cells = self.table[find_column(column, self.table.columns)]
        return pd.Categorical([cell_text(cell) or None for cell in cells.tolist()])

    def rows(self, specimens: Any = None, where: Mapping[str, Any] | None = None) -> np.ndarray:
        """A mask from names or a mask, and from the values that columns must have."""
        keep = np.ones(len(self), bool)
        if specimens is not None:
            chosen = np.atleast_1d(specimens)
            if chosen.dtype == bool and chosen.shape == keep.shape:
                keep &= chosen
            elif unknown := [name for name in chosen.tolist() if name not in self.table.index]:
                raise InputError(f"There is no specimen {listing(unknown)}. The first are {listing(self.names, 3)}.")
            else:
                keep &= self.table.index.isin(chosen)
        for column, wanted in (where or {}).items():
            groups, levels = self.groups(column), [cell_text(level) for level in np.atleast_1d(wanted).tolist()]
            if unknown := [level for level in levels if level not in groups.categories]:
                raise InputError(f"'{column}' has no value {listing(unknown)}. It has {listing(groups.categories, 9)}.")
            keep &= groups.isin(levels)
        return keep


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Landmarks(Specimens):
    """Specimens as digitised. Missing points are NaN.

    Attributes:
        sliders: Rows of (before, slider, after), for the inner points of the file's curves.
        unscaled: Specimens that lack the scale that others have, so that their size is unknown.
    """

    point_names: tuple[str, ...] = ()
    sliders: np.ndarray = field(default_factory=lambda: np.zeros((0, 3), int))
    unscaled: tuple[str, ...] = ()

    def subset(
        self, specimens: Any = None, *, where: Mapping[str, Any] | None = None, points: Iterable[int] | None = None
    ) -> "Landmarks":
        """Keep some specimens (by name, by mask or by their columns' values) and some points (numbered from 1)."""
        keep, count = self.rows(specimens, where), self.coordinates.shape[1]
        if not keep.any():
            raise InputError("No specimen meets all the conditions of the subset. Loosen one of them.")
        kept = np.arange(count) if points is None else np.unique(point_indices(points, count, "points"))
        number = np.zeros(count + 1, int)
        number[kept + 1] = np.arange(len(kept)) + 1
        wireframe, sliders = (number[rows][number[rows].all(axis=1)] for rows in (self.wireframe, self.sliders))
        return dataclasses.replace(
            self,
            coordinates=self.coordinates[keep][:, kept],
            table=self.table[keep],
            point_names=tuple(self.point_names[point] for point in kept) if self.point_names else (),
            wireframe=wireframe,
            sliders=sliders,
        )


def point_indices(numbers: Any, n_points: int, what: str) -> np.ndarray:
    """From the numbers that users give points to places in arrays."""
    try:
        array = np.atleast_1d(list(numbers) if isinstance(numbers, Set | Iterator) else numbers)
    except ValueError:
        raise InputError(f"The rows of `{what}` differ in length.") from None
    if array.dtype.kind not in "iuf" or not ((array % 1 == 0) & (array >= 1) & (array <= n_points)).all():
        raise InputError(f"`{what}` must hold numbers of points, from 1 to {n_points}.")
    return array.astype(int) - 1


def as_landmarks(given: Any) -> Landmarks:
    """Check landmarks, or an array of [specimen, point, axis]."""
    if isinstance(given, pd.DataFrame | str | Path):
        from phylocause.data.shapes.reading import read_landmarks

        given = read_landmarks(given)
    if not isinstance(given, Specimens):
        given = _from_array(given)
    elif not isinstance(given, Landmarks):
        given = given.landmarks  # type: ignore[attr-defined]
    _, n_points, n_axes = given.coordinates.shape
    if not n_axes < n_points <= MOST_POINTS:
        raise InputError(f"A shape in {n_axes}D needs from {n_axes + 1} to {MOST_POINTS:,} points, not {n_points:,}.")
    return given


def _from_array(given: Any) -> Landmarks:
    try:
        array = np.array(given, float)
    except (TypeError, ValueError):
        counts = [len(one) for one in given if hasattr(one, "__len__")] if isinstance(given, list | tuple) else []
        require_equal_counts([str(number + 1) for number in range(len(counts))], counts, "the array")
        raise InputError("Expected landmarks from pc.read_landmarks, or numbers as [specimen, point, axis].") from None
    array = array[None] if array.ndim == 2 and array.shape[1] in (2, 3) else array
    if array.ndim != 3 or array.shape[2] not in (2, 3) or not len(array):
        raise InputError(
            f"The array has the shape {array.shape}, but landmarks are [specimen, point, axis], with 2 or 3 axes. "
            "R keeps them as [point, axis, specimen]: use array.transpose(2, 0, 1)."
        )
    names = pd.Index([str(number + 1) for number in range(len(array))], name="specimen")
    return Landmarks(coordinates=array, table=pd.DataFrame(index=names))


def require_equal_counts(names: list[str], counts: list[int], source: str, what: str = "points") -> None:
    if len(set(counts)) > 1:
        usual = int(np.bincount(counts).argmax())
        odd = [f"'{name}' has {count}" for name, count in zip(names, counts, strict=True) if count != usual]
        shown = ", ".join(odd[:5]) + (f" and {len(odd) - 5} more differ" if len(odd) > 5 else "")
        raise InputError(
            f"In {source}, specimen '{names[counts.index(usual)]}' has {usual} {what}, but {shown}. Every specimen "
            "needs the same points in the same order; mark a missing one as NA."
        )


def clean_columns(raw: Mapping[str, pd.Series], index: Any, usual_marks: str = "") -> tuple[pd.DataFrame, list[str]]:
    """Labels and measurements, read as those of a trait table are."""
    columns, notes = read_columns(raw, None, usual_marks)
    return pd.DataFrame({header: column.for_pandas() for header, column in columns.items()}, index), notes


def _match(table: Table, finders: list[TipFinder]) -> tuple[str, np.ndarray]:
    """The column that names most specimens, and each row's specimen. Words are trusted before numbers."""
    options = []
    for header, cells in table.columns.items():
        texts = list(map(cell_text, cells.tolist()))
        for finder in finders:
            places = np.array(list(map(finder.find, texts)), int)
            if count := len(set(places.tolist()) - {NO_TIP}):
                options.append((count, not all(map(str.isdigit, texts)), header, places))
    if not options:
        raise InputError(
            f"No column of {table.name} names the specimens, which are {listing(finders[0].tips, 3)}. Add one."
        )
    best = max(options, key=lambda option: option[:2])
    if rivals := [own[2] for own in options if own[:2] == best[:2] and (own[3] != best[3]).any()]:
        raise InputError(f"In {table.name}, both '{best[2]}' and {listing(rivals)} could name the specimens. Drop one.")
    # tpsDig counts from 0 and people count from 1, which would match every specimen to its neighbour's row.
    if not best[1] and best[0] < min(len(best[3]), len(finders[0].tips)):
        raise InputError(
            f"In {table.name}, the numbers in '{best[2]}' match only some of the specimens, which are "
            f"{listing(finders[0].tips, 3)}. Number both alike, or name the specimens' images."
        )
    return best[2], best[3]
