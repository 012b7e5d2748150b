"""A tree and a table of traits, checked and joined by species name."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from phylocause.data.cells import as_number, cell_text, is_missing, read_columns
from phylocause.data.characters.matrix import CharacterMatrix
from phylocause.data.characters.reading import has_matrix_suffix, read_characters
from phylocause.data.columns import Column
from phylocause.data.files import FilePath, file_name
from phylocause.data.joining import Join, join
from phylocause.data.names import NO_TIP, TipFinder, counted, dropped_notes
from phylocause.data.tables import ROW_NAMES, Table, find_column, from_frame, read_synonyms, read_table
from phylocause.data.trees import HOW_TO_ROOT, Root, read_trees, with_root
from phylocause.graphs.errors import InputError, listing, suggestion, warn
from phylocause.graphs.tree import Tree

Synonyms = Mapping[Any, Any] | FilePath | None
Where = Mapping[str, Any] | Callable[[pd.DataFrame], Any]
_FORMAT = 1
_MAX_STATE_CELLS = 200_000_000


def read(
    tree_path: FilePath,
    table_path: FilePath,
    *,
    species: str | None = None,
    synonyms: Synonyms = None,
    sheet: str | int | None = None,
    root: Root = None,
    decimal: str | None = None,
) -> Study:
    """Read a tree file and a table (delimited text, a workbook, or a NEXUS or TNT matrix) as a `Study`.

    `sheet` is a sheet's name, or its number from 1. The other options are those of `Study`.

    Example:
        >>> import phylocause as pc
        >>> from pathlib import Path
        >>> _ = Path("tree.nwk").write_text("((ape:1,monkey:1):2,lemur:3);")
        >>> _ = Path("traits.csv").write_text("species,mass\\nlemur,2.2\\nape,45\\nmonkey,7")
        >>> pc.read("tree.nwk", "traits.csv")
        Study of 3 species, from tree.nwk and traits.csv
          continuous: 'mass'
    """
    if isinstance(table_path, pd.DataFrame):
        raise InputError("pc.read takes two files. For a DataFrame, use pc.Study(pc.read_trees(path), frame).")
    trees = read_trees(tree_path)
    tips = trees[0].tips
    pairs = read_synonyms(synonyms, TipFinder(tips).knows)
    finder = TipFinder(tips, pairs)
    is_matrix = has_matrix_suffix(table_path)
    table = from_frame(read_characters(table_path)) if is_matrix else read_table(table_path, finder.knows, sheet)
    study = Study.__new__(Study)
    study.source, study.credit = f"{file_name(tree_path)} and {file_name(table_path)}", ""
    study._build(trees, table, finder, species, root, decimal)
    return study


class Study:
    """One or more trees and the traits of their species.

    Rows are matched to tips by name, never by position. Several rows for one species are individuals.

    Args:
        tree_or_trees: A `Tree`, or several with the same tips.
        frame: The traits, with species in the index or in a column; or a matrix of characters.
        species: The column of species names. By default, whichever names the tips.
        synonyms: From names in the table to tips, as a mapping or a file of two columns.
        root: "as_written", "midpoint", or the tip or tips of an outgroup.
        decimal: "." or ",", for numbers held as text whose decimal mark is in doubt.
        source: A few words on where the data came from, for reports.
        credit: Whom to cite for the data.

    Attributes:
        notes: Everything that was dropped or assumed. Each is also raised once as an `InputWarning`.
        dropped_names: All names in the table that matched no tip.
        dropped_tips: All tips that had no row.
        row_species: For each row of `individuals`, its place in `species`.

    Example:
        >>> import phylocause as pc
        >>> import pandas as pd
        >>> tree = pc.Tree.from_newick("((ape:1,monkey:1):2,lemur:3);")
        >>> frame = pd.DataFrame({"name": ["lemur", "ape", "monkey"], "mass": [2.2, 45, 7]})
        >>> pc.Study(tree, frame).traits["mass"].to_dict()
        {'ape': 45.0, 'monkey': 7.0, 'lemur': 2.2}
    """

    notes: tuple[str, ...]
    dropped_names: tuple[str, ...]
    dropped_tips: tuple[str, ...]
    row_species: np.ndarray

    def __init__(
        self,
        tree_or_trees: Tree | Iterable[Tree],
        frame: pd.DataFrame | CharacterMatrix,
        *,
        species: str | None = None,
        synonyms: Synonyms = None,
        root: Root = None,
        decimal: str | None = None,
        source: str = "a tree and a table given in Python",
        credit: str = "",
    ) -> None:
        trees = list(tree_or_trees) if isinstance(tree_or_trees, Iterable) else [tree_or_trees]
        if not trees or not all(isinstance(tree, Tree) for tree in trees):
            raise InputError("A study needs a Tree or a list of them. Use read_trees(path) or Tree.from_newick(text).")
        tips = trees[0].tips
        finder = TipFinder(tips, read_synonyms(synonyms, TipFinder(tips).knows))
        self.source, self.credit = source, credit
        self._build(trees, from_frame(frame), finder, species, root, decimal)

    def _build(
        self, trees: list[Tree], table: Table, finder: TipFinder, species: str | None, root: Root, decimal: str | None
    ) -> None:
        _require_same_tips(trees)
        trees, notes = with_root(trees, root)  # before pruning, since an outgroup often has no traits
        match = join(table, finder, species)
        rows = np.flatnonzero(match.positions != NO_TIP)
        raw = {header: cells.iloc[rows] for header, cells in _trait_columns(table, match).items()}
        columns, cell_notes = read_columns(raw, decimal, table.usual_marks)
        self._keep(trees, columns, [finder.tips[position] for position in match.positions[rows].tolist()])

        unmatched = _unmatched_names(table, match)
        self.dropped_names = tuple(sorted({name for name in unmatched if not is_missing(name)}))
        without_row = np.setdiff1d(np.arange(len(finder.tips)), match.positions)
        self.dropped_tips = tuple(finder.tips[position] for position in without_row.tolist())
        self.notes = (
            *notes,
            *table.notes,
            *match.notes,
            *finder.notes(match.names, match.positions.tolist()),
            *dropped_notes(unmatched, self.dropped_tips),
            *cell_notes,
            *self._notes_on_individuals(),
        )
        for note in self.notes:
            warn(note)

    def _keep(self, trees: Sequence[Tree], columns: Mapping[str, Column], row_tips: Sequence[str]) -> None:
        """Prune the trees to these rows' tips, and sort the rows into the order of the tips."""
        wanted = set(row_tips)
        self._trees = tuple(tree if len(wanted) == tree.n_tips else tree.prune(wanted) for tree in trees)
        positions = self._trees[0].tip_positions(row_tips)
        order = np.argsort(positions, kind="stable")
        self.row_species = positions[order]
        self.row_species.flags.writeable = False
        self._columns = {header: column.take(order) for header, column in columns.items()}

    def _notes_on_individuals(self) -> list[str]:
        if not self.has_individuals:
            return []
        note = (
            f"The {len(self.row_species):,} rows were read as individuals of {self.n_species:,} species. "
            "All are used; `traits` shows each species' mean."
        )
        rows = zip(self.row_species.tolist(), *(column.texts() for column in self._columns.values()), strict=True)
        if len(set(rows)) == self.n_species:
            note += " Within each species the rows are identical: remove the copies if they are not individuals."
        return [note]

    def __repr__(self) -> str:
        parts = [f"{self.n_species:,} species"]
        parts += [counted(len(self.row_species), "row")] * self.has_individuals
        parts += [counted(len(self._trees), "tree")] * (len(self._trees) > 1)
        lines = [f"Study of {', '.join(parts)}, from {self.source}"]
        for kind in ("continuous", "discrete"):
            if headers := [header for header in self._columns if self.kind(header) == kind]:
                lines.append(f"  {kind}: {listing(headers, 12)}")
        return "\n".join([*lines, *(f"  note: {note}" for note in self.notes)])

    @property
    def trees(self) -> list[Tree]:
        """The trees, pruned to the species that have a row."""
        return list(self._trees)

    @property
    def tree(self) -> Tree:
        """The tree, where there is just one."""
        if len(self._trees) > 1:
            raise InputError(
                f"The study has {len(self._trees):,} trees, and this needs exactly one. Use a summary tree, such as "
                "the maximum clade credibility tree, or choose one with study.on_trees([0])."
            )
        return self._trees[0]

    def on_trees(self, numbers: Iterable[int]) -> Study:
        """The same traits on some of the trees, by their places in `trees`, such as `range(250, 1000)`."""
        count = len(self._trees)
        try:
            trees = [self._trees[number] for number in numbers]
        except (IndexError, TypeError):
            trees = []
        if not trees:
            raise InputError(f"Choose trees by a list of numbers from 0 to {count - 1:,}, such as [0].")
        other = Study.__new__(Study)
        other.__dict__.update(self.__dict__)
        other._keep(trees, self._columns, self._row_tips().tolist())
        return other

    def fitting_tree(self) -> Tree:
        """The tree, once it is known to be single, rooted and measured."""
        tree = self.tree
        tree.require_lengths()
        if not tree.rooted:
            why = "it is flagged so, or has three uneven lineages at its base"
            raise InputError(f"The tree is unrooted: {why}. Results depend on the root, so choose {HOW_TO_ROOT}.")
        if tree.height == 0:
            raise InputError("Every branch length in the tree is zero. Use a tree with estimated branch lengths.")
        return tree

    @property
    def species(self) -> list[str]:
        """The tips' labels, in the order of the (first) tree. Each call makes a new list."""
        return self._trees[0].tips

    @property
    def n_species(self) -> int:
        return self._trees[0].n_tips

    @property
    def has_individuals(self) -> bool:
        """Whether any species has more than one row."""
        return len(self.row_species) > self.n_species

    @property
    def columns(self) -> list[str]:
        return list(self._columns)

    @property
    def traits(self) -> pd.DataFrame:
        """A new frame with a row for each species: the mean of numbers, and all states seen, joined by "&"."""
        columns = {name: column.by_species(self.row_species, self.n_species) for name, column in self._columns.items()}
        return _frame(columns, self.species)

    @property
    def individuals(self) -> pd.DataFrame:
        """A new frame with every row that was kept, in the order of `species`."""
        return _frame(self._columns, self._row_tips())

    def _row_tips(self) -> np.ndarray:
        return np.array(self.species, object)[self.row_species]

    def column(self, name: str) -> str:
        """The column that `name` means. Case, spaces and underscores matter only where two columns need them."""
        if not self._columns:
            raise InputError(f"There is no column '{name}': the table holds only species names. Add the traits to it.")
        return find_column(name, self._columns)

    def kind(self, column: str) -> Literal["continuous", "discrete"]:
        """Text and two-valued columns are discrete; other numbers are continuous, even with a few stray words."""
        return "discrete" if self._columns[self.column(column)].is_discrete else "continuous"

    def is_ordered(self, column: str) -> bool:
        """Whether the order of its levels means something: they are numbers, or an ordered Categorical."""
        cells = self._columns[self.column(column)]
        if cells.is_ranked or cells.is_numeric:
            return True
        parts = (part for text in set(cells.texts()) for part in cells.split(text))
        return all(as_number(part) is not None for part in parts)

    def _declared(self, column: str) -> tuple[str, ...]:
        """The categories of an ordered Categorical, even those that no species has."""
        cells = self._columns[self.column(column)]
        return cells.order if cells.is_ranked else ()

    def _has_value(self, column: str) -> np.ndarray:
        """By species."""
        cells = self._columns[self.column(column)].by_species(self.row_species, self.n_species)
        return ~np.isnan(cells.values) if cells.is_numeric else cells.values != ""

    def numbers(self, column: str) -> np.ndarray:
        """A float for each row of `individuals`, and NaN where it is missing."""
        name = self.column(column)
        cells = self._columns[name]
        parsed = cells.values if cells.is_numeric else [as_number(text) for text in cells.values]
        values = np.array(parsed, np.float64)
        bad = np.isinf(values) if cells.is_numeric else np.isinf(values) | (np.isnan(values) & (cells.values != ""))
        if bad.any():
            row = int(np.argmax(bad))
            if np.isinf(values[row]):
                what, fix = "is infinite", "Correct it, or leave the cell empty; it may be the log of zero."
            else:
                what, fix = "cannot be read as a number", cells.fault or "Use a column of numbers here."
            others = f" (and {counted(int(bad.sum()) - 1, 'more cell')})" if bad.sum() > 1 else ""
            raise InputError(
                f"In column '{name}', the cell '{cells.shown(cells.texts()[row])}' of '{self._row_tips()[row]}'"
                f"{others} {what}. {fix}"
            )
        return values

    def states(self, column: str) -> tuple[tuple[str, ...], np.ndarray]:
        """The levels, and a boolean array [species, level] of those that each species may have (all, if missing)."""
        name = self.column(column)
        cells = self._columns[name]
        if (n_distinct := len(set(cells.texts()))) * self.n_species > _MAX_STATE_CELLS:
            raise InputError(f"Column '{name}' has {n_distinct:,} different values, too many for states. Group them.")
        return cells.states(self.row_species, self.n_species)

    def subset(
        self,
        *,
        clade: str | Iterable[str] | None = None,
        species: str | Iterable[str] | None = None,
        where: Where | None = None,
        columns: str | Iterable[str] | None = None,
    ) -> Study:
        """A smaller study, of the rows that meet every condition.

        Args:
            clade: A node's label, or tips that span the clade.
            species: The species to keep.
            where: From column to a value, a list of values or a test such as `lambda mass: mass > 5`;
                or a function from `individuals` to a boolean for each row.
            columns: The columns to keep.
        """
        keep = np.ones(len(self.row_species), bool)
        if clade is not None:
            if not self.tree.rooted:
                raise InputError(f"An unrooted tree has no clades. First choose {HOW_TO_ROOT}.")
            keep &= np.isin(self.row_species, self.tree.tip_positions(self.tree.clade(clade).tips))
        if species is not None:
            keep &= np.isin(self.row_species, self._trees[0].tip_positions(species))
        if callable(where):
            keep &= _row_mask(where(self.individuals), len(keep))
        elif isinstance(where, Mapping):
            for name, wanted in where.items():
                keep &= self._rows_with(self.column(name), wanted)
        elif where is not None:
            raise InputError('where must be a mapping such as {"diet": "fruit"}, or a function of the rows.')
        if not keep.any():
            raise InputError("No species meets all the conditions of the subset. Loosen one of them.")

        names = self._columns if columns is None else [columns] if isinstance(columns, str) else columns
        rows = np.flatnonzero(keep)
        smaller = Study.__new__(Study)
        smaller.__dict__.update(self.__dict__)
        kept = {name: self._columns[name].take(rows) for name in map(self.column, names)}
        smaller._keep(self._trees, kept, self._row_tips()[rows].tolist())
        if not keep.all():
            smaller.source = f"{self.source} (a subset: {len(rows):,} of {counted(len(keep), 'row')})"
        return smaller

    def _rows_with(self, name: str, wanted: Any) -> np.ndarray:
        if callable(wanted):
            return _row_mask(wanted(self.individuals[name]), len(self.row_species))
        cells = self._columns[name]
        texts = cells.texts()
        levels = {level for text in set(texts) for level in cells.split(text)}
        folded = {level.casefold(): level for level in levels}
        values = [wanted] if isinstance(wanted, str) or not isinstance(wanted, Iterable) else wanted
        chosen = {text if text in levels else folded.get(text.casefold(), text) for text in map(cell_text, values)}
        if unknown := sorted(chosen - levels):
            raise InputError(
                f"Column '{name}' has no value {listing(unknown)}.{suggestion(unknown[0], levels)} "
                f"It has {listing(sorted(levels), 10)}."
            )
        return np.array([bool(text) and chosen.issuperset(cells.split(text)) for text in texts])

    def to_json(self) -> str:
        """The whole study, exactly, as JSON text."""
        saved = {
            "format": _FORMAT,
            "trees": [tree.to_dict() for tree in self._trees],
            "row_species": self.row_species.tolist(),
            "columns": {name: column.to_dict() for name, column in self._columns.items()},
            **{key: getattr(self, key) for key in ("source", "credit", "notes", "dropped_names", "dropped_tips")},
        }
        return json.dumps(saved, allow_nan=False, separators=(",", ":"))

    @classmethod
    def from_json(cls, text: str) -> Study:
        """The study that `to_json` saved. Its notes are kept, but not raised again."""
        study = cls.__new__(cls)
        try:
            saved = json.loads(text)
            if saved["format"] != _FORMAT:
                raise ValueError(f"format {saved['format']}")
            trees = [Tree.from_dict(tree) for tree in saved["trees"]]
            columns = {name: Column.from_dict(column) for name, column in saved["columns"].items()}
            study._keep(trees, columns, np.array(trees[0].tips, object)[saved["row_species"]].tolist())
            study.source, study.credit, study.notes = saved["source"], saved["credit"], tuple(saved["notes"])
            study.dropped_names, study.dropped_tips = tuple(saved["dropped_names"]), tuple(saved["dropped_tips"])
        except (ValueError, LookupError, TypeError) as error:
            raise InputError(f"This is not a study saved by this version ({error}). Read its files again.") from None
        return study


def _require_same_tips(trees: Sequence[Tree]) -> None:
    first = set(trees[0].tips)
    for number, tree in enumerate(trees[1:], 2):
        if differing := sorted(first.symmetric_difference(tree.tips)):
            raise InputError(
                f"Trees 1 and {number} differ in the tips {listing(differing)}. Use one tree, or several with the "
                "same tips."
            )


def _trait_columns(table: Table, match: Join) -> dict[str, pd.Series]:
    """All columns but the species' names and mere row numbers."""
    columns = {header: cells for header, cells in table.columns.items() if header != match.header}
    if ROW_NAMES in columns:
        names = [name for name in map(cell_text, columns[ROW_NAMES].tolist()) if name]
        if columns[ROW_NAMES].dtype.kind in "iu" or (all(map(str.isdigit, names)) and len(set(names)) == len(names)):
            del columns[ROW_NAMES]
    return columns


def _unmatched_names(table: Table, match: Join) -> list[str]:
    """The name in each row that has no tip, unless the whole row is empty."""
    rows = np.flatnonzero(match.positions == NO_TIP)
    filled = np.array([not is_missing(match.names[row]) for row in rows.tolist()], bool)
    if not filled.all():
        for cells in _trait_columns(table, match).values():
            filled |= np.array([not is_missing(cell_text(cell)) for cell in cells.iloc[rows].tolist()])
    return [match.names[row] for row in rows[filled].tolist()]


def _frame(columns: Mapping[str, Column], index: Any) -> pd.DataFrame:
    arrays = {name: column.for_pandas() for name, column in columns.items()}
    return pd.DataFrame(arrays, index=pd.Index(index, name="species"))


def _row_mask(answer: Any, n_rows: int) -> np.ndarray:
    mask = np.asarray(answer)
    if mask.shape != (n_rows,) or mask.dtype != bool:
        raise InputError(f"A test in where must give True or False for each of the {n_rows:,} rows.")
    return mask
