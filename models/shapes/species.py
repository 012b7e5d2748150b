"""Shapes in a study. Columns named `skull[x1]`, `skull[y1]` and so on are together the one trait `skull`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from phylocause.data.cells import cell_text
from phylocause.data.files import FilePath
from phylocause.data.joining import join
from phylocause.data.names import NO_TIP, TipFinder
from phylocause.data.shapes import geometry
from phylocause.data.shapes.alignment import as_shapes
from phylocause.data.shapes.landmarks import clean_columns, coordinate_names
from phylocause.data.study import Study
from phylocause.data.tables import ROW_NAMES, from_frame, read_synonyms, read_table
from phylocause.data.trees import read_trees
from phylocause.graphs.dags import dag
from phylocause.graphs.errors import InputError, listing, warn
from phylocause.graphs.layout import Layout
from phylocause.graphs.tree import Tree
from phylocause.models.variables import find_source, require_study, study_layout


def study(
    tree: Tree | Sequence[Tree] | FilePath,
    shapes: Any,
    traits: pd.DataFrame | FilePath | None = None,
    *,
    name: str = "shape",
    species: str | None = None,
    synonyms: Any = None,
    root: Any = None,
) -> Study:
    """A study with a row for each specimen, whose traits are `shape`, `size` and the columns of the shapes' table.

    Args:
        tree: A tree, or its file.
        shapes: From `pc.procrustes`. Their names, or a column of their table, must name the tips.
        traits: Further traits, in a table with a row for each species.
        name: What graphs and formulas call the shape.
        species, synonyms, root: As for `pc.Study`.
    """
    shapes = as_shapes(shapes)
    trees = [tree] if isinstance(tree, Tree) else list(tree) if isinstance(tree, list | tuple) else read_trees(tree)  # type: ignore[arg-type]
    finder = TipFinder(trees[0].tips, read_synonyms(synonyms, TipFinder(trees[0].tips).knows))
    match = join(from_frame(shapes.table), finder, species)
    frame = shapes.table.reset_index(drop=True).drop(columns=[match.header, "image", "comment"], errors="ignore")
    frame = frame.assign(**{"size": frame.get("size", shapes.centroid_size), "centroid_size": shapes.centroid_size})
    if traits is not None:
        own = _species_traits(traits, finder).reindex(match.positions).reset_index(drop=True)
        frame = frame.drop(columns=own.columns, errors="ignore").join(own)
    columns = [f"{name}[{column}]" for column in coordinate_names(*shapes.consensus.shape)]
    frame = frame.join(pd.DataFrame(shapes.coordinates.reshape(len(shapes), -1), columns=columns))
    frame = frame.drop(columns=["species", name], errors="ignore").set_axis(pd.Index(match.names, name="species"))
    made = Study(trees, frame, species="species", synonyms=synonyms, root=root, source=shapes.source)
    made.notes = (*shapes.notes, *made.notes)
    return made


def _species_traits(traits: pd.DataFrame | FilePath, finder: TipFinder) -> pd.DataFrame:
    table = from_frame(traits) if isinstance(traits, pd.DataFrame | pd.Series) else read_table(traits, finder.knows)
    match = join(table, finder, None)
    rows = np.flatnonzero(match.positions != NO_TIP)
    if (twice := pd.Index(match.positions[rows]).duplicated()).any():
        raise InputError(
            f"In {table.name}, {listing(match.names[row] for row in rows[twice])} has several rows. Keep one for each "
            "species, or add the specimens' own values with shapes.with_table."
        )
    raw = {
        header: cells.iloc[rows] for header, cells in table.columns.items() if header not in (match.header, ROW_NAMES)
    }
    frame, notes = clean_columns(raw, match.positions[rows], table.usual_marks)
    for note in (*table.notes, *notes):
        warn(note)
    return frame


def vector_columns(study: Study, name: Any) -> list[str]:
    """The columns of the trait of that name, if it has many."""
    pattern = re.compile(rf"{re.escape(str(name))}\[.+\]")
    return [] if name in study.columns else list(filter(pattern.fullmatch, study.columns))


def has_shape(graph: Any, study: Any) -> bool:
    is_possible = isinstance(study, Study) and any(column.endswith("]") for column in study.columns)
    return is_possible and any(vector_columns(study, name) for name in dag(graph))


def response_columns(study: Study, response: str | Sequence[str]) -> list[str]:
    require_study(study)
    columns = vector_columns(study, response) if isinstance(response, str) else list(map(study.column, response))
    if not columns:
        raise InputError(f"The study has no shape '{response}'. Make it with pc.shapes.study, or list the columns.")
    return columns


def complete_species(study: Study, columns: Sequence[str], others: Sequence[str]) -> tuple[Study, list[str]]:
    """The study without the species that lack the vector, or one value of another trait."""
    rows = ~np.isnan([study.numbers(column) for column in columns]).any(axis=0)
    has = {"the shape": np.bincount(study.row_species, rows) > 0}
    for name in others:
        column = find_source(study, name)[0]
        if study.kind(column) == "discrete":
            has[f"one value of '{column}'"] = study.states(column)[1].sum(axis=1) <= 1
        else:
            has[f"'{column}'"] = np.bincount(study.row_species, ~np.isnan(study.numbers(column))) > 0
    names, keep = np.array(study.species), np.all(list(has.values()), axis=0)
    notes = [f"Left out for want of {what}: {listing(names[~own])}." for what, own in has.items() if not own.all()]
    if not keep.any():
        raise InputError(f"No species has every trait. {' '.join(notes)}")
    return (study if keep.all() else study.subset(species=names[keep].tolist())), notes


@dataclass(frozen=True, eq=False)
class SpeciesMeans:
    """In the order of the layout's tips."""

    layout: Layout
    values: np.ndarray  # [species, point, axis] for a shape, and otherwise [species, column]
    counts: np.ndarray

    @classmethod
    def of(cls, study: Study, columns: Sequence[str]) -> "SpeciesMeans":
        layout, table = study_layout(study), np.column_stack([study.numbers(column) for column in columns])
        rows = ~np.isnan(table).any(axis=1)
        counts, sums = np.bincount(study.row_species[rows]), np.zeros((study.n_species, len(columns)))
        np.add.at(sums, study.row_species[rows], table[rows])
        means, inner = (sums / counts[:, None])[layout.order], [cell_text(c).rpartition("[")[2][:-1] for c in columns]
        for axes in (2, 3):
            if len(inner) > axes * axes and inner == coordinate_names(len(inner) // axes, axes):
                means = means.reshape(len(means), -1, axes)
        if not np.ptp(means, axis=0).max() > 1e-12 * np.abs(means).max():
            raise InputError("Every species has the same mean shape, so there is nothing to explain.")
        return cls(layout, means, counts[layout.order])

    @property
    def flat(self) -> np.ndarray:
        return self.values.reshape(len(self.values), -1)

    @property
    def dimension(self) -> int:
        return geometry.dimension(*self.values.shape[1:]) if self.values.ndim == 3 else self.values.shape[1]

    @property
    def index(self) -> pd.Index:
        return pd.Index(self.layout.tips, name="species")


def require_distances(layout: Layout) -> None:
    if groups := layout.coincident_tips(np.ones(len(layout.tips), bool)):
        raise InputError(
            f"{listing(layout.tips[tip] for tip in groups[0])} are at distance zero, so under Brownian motion their "
            "shapes cannot differ. Give those branches a length, or keep one of those species."
        )
