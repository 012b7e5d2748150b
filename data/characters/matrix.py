"""Taxa by discrete characters, with each cell a set of states."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from phylocause.data.columns import JOINER, sorted_levels
from phylocause.data.names import NO_TIP, TipFinder, counted
from phylocause.graphs.errors import InputError, listing, suggestion
from phylocause.graphs.tree import plain_name

if TYPE_CHECKING:
    from phylocause.data.characters.filters import Limits

MOST_STATES = 32
type Names = str | Iterable[str]
CHANGED_AFTER_FILTER = "The matrix was changed after its entropy filter, so the test cannot repeat that filter."


class Cell(NamedTuple):
    states: frozenset[str] = frozenset()
    is_marked: bool = False  # inapplicable if it has no state, and uncertain if it has several


MISSING, INAPPLICABLE = Cell(), Cell(is_marked=True)


class Character(NamedTuple):
    name: str
    label: str = ""
    states: tuple[str, ...] = ()
    state_labels: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False, repr=False)
class CharacterMatrix:
    """Discrete characters, as `pc.read_characters` gives them.

    Attributes:
        cells: [taxon, character]. Bit s is set if the taxon has the character's state s; 0 is a cell with no state.
        notes: Everything that was assumed in reading.
        origin: For the result of `pc.entropy_filter`, the matrix and limits that it came from.
    """

    taxa: list[str]
    columns: tuple[Character, ...]
    cells: np.ndarray
    marked: np.ndarray
    source: str
    notes: tuple[str, ...] = ()
    origin: tuple[CharacterMatrix, Limits] | None = None

    @property
    def characters(self) -> list[str]:
        """A table's headers. In NEXUS and TNT files the first character is c1, the second c2, and so on."""
        return [column.name for column in self.columns]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.taxa), len(self.columns)

    @property
    def missing(self) -> np.ndarray:
        return (self.cells == 0) & ~self.marked

    @property
    def inapplicable(self) -> np.ndarray:
        return (self.cells == 0) & self.marked

    @property
    def polymorphic(self) -> np.ndarray:
        """Cells with several states."""
        return np.bitwise_count(self.cells) > 1

    @property
    def uncertain(self) -> np.ndarray:
        """Those polymorphic cells that were written as alternatives: {01} or 0/1."""
        return self.polymorphic & self.marked

    @property
    def removed(self) -> pd.DataFrame:
        """Each taxon and character that `pc.entropy_filter` removed, and why."""
        from phylocause.data.characters.filters import Limits, removals

        return removals(*(self.origin or (self, Limits())))

    def __repr__(self) -> str:
        kinds = {"missing": self.missing, "inapplicable": self.inapplicable, "polymorphic": self.polymorphic}
        lines = [
            f"{len(self.taxa):,} taxa by {counted(len(self.columns), 'character')}, from {self.source}",
            "  cells: " + ", ".join(f"{marks.mean():.1%} {kind}" for kind, marks in kinds.items()),
        ]
        if self.origin:
            lines.append("  filtered from {:,} by {:,}; `.removed` says why".format(*self.origin[0].shape))
        return "\n".join([*lines, *(f"  note: {note}" for note in self.notes)])

    def to_frame(self) -> pd.DataFrame:
        """Cells as text: ? is missing, - inapplicable, 0&1 polymorphic and 0/1 uncertain."""
        return pd.DataFrame(self._texts(("?", "-"), (JOINER, "/")), pd.Index(self.taxa, name="taxon"), self.characters)

    def to_traits(self) -> pd.DataFrame:
        """Categorical columns, as a `Study` takes them. Missing and inapplicable cells are both empty."""
        columns = map(pd.Categorical, self._texts((None, None), (JOINER, JOINER)).T)
        return pd.DataFrame(dict(zip(self.characters, columns, strict=True)), pd.Index(self.taxa, name="species"))

    def _texts(self, blanks: tuple[Any, Any], joiners: tuple[str, str]) -> np.ndarray:
        texts = np.empty(self.shape, object)
        for place, column in enumerate(self.columns):
            keys = self.cells[:, place] * np.int64(2) + self.marked[:, place]
            spelt = {
                key: joiners[key % 2].join(states_in(key // 2, column.states)) or blanks[key % 2]
                for key in set(keys.tolist())
            }
            texts[:, place] = [spelt[key] for key in keys.tolist()]
        return texts

    def describe(self) -> pd.DataFrame:
        """For each character: its label, its states, its entropy, and its relevance (the share of taxa scored)."""
        from phylocause.data.characters.filters import entropies

        states = [
            "; ".join(f"{state} {label}".strip() for state, label in zip(own.states, own.state_labels, strict=True))
            for own in self.columns
        ]
        table = {
            "label": [column.label for column in self.columns],
            "states": states,
            "entropy": entropies(self.cells),
            "relevance": (self.cells > 0).mean(axis=0),
        }
        return pd.DataFrame(table, pd.Index(self.characters, name="character"))

    def find_taxa(self, names: Names) -> np.ndarray:
        """The rows of these taxa. Case, spaces and underscores do not matter."""
        return _find(names, self.taxa, "taxon")

    def subset(
        self, *, taxa: Names | None = None, characters: Names | None = None, without: Names = ()
    ) -> CharacterMatrix:
        """Some of the taxa and characters, in their present order. `without` names taxa to leave out."""
        rows = np.arange(len(self.taxa)) if taxa is None else self.find_taxa(taxa)
        rows = np.setdiff1d(rows, self.find_taxa(without))
        columns = np.arange(len(self.columns))
        if characters is not None:
            columns = np.unique(_find(characters, self.characters, "character"))
        if not len(rows) or not len(columns):
            raise InputError("The subset is empty. Keep at least one taxon and one character.")
        if (len(rows), len(columns)) == self.shape:
            return self
        return replace(self.take(rows, columns), notes=self._notes_once_changed)

    @property
    def _notes_once_changed(self) -> tuple[str, ...]:
        is_filtered = self.origin and self.origin[1].entropy_limit
        return (*self.notes, CHANGED_AFTER_FILTER) if is_filtered else self.notes

    def take(self, rows: np.ndarray, columns: np.ndarray) -> CharacterMatrix:
        """By position."""
        block = np.ix_(rows, columns)
        taxa, kept = [self.taxa[row] for row in rows], tuple(self.columns[column] for column in columns)
        return CharacterMatrix(taxa, kept, self.cells[block], self.marked[block], self.source, self.notes)

    def inapplicable_as_state(self) -> CharacterMatrix:
        """A matrix in which being inapplicable is a state like any other. Otherwise such cells count as unscored."""
        gaps, columns = self.inapplicable, list(self.columns)
        new = np.array([len(column.states) for column in columns], np.uint32)
        for place in np.flatnonzero(gaps.any(axis=0)):
            own = columns[place]
            columns[place] = own._replace(states=(*own.states, "gap"), state_labels=(*own.state_labels, ""))
            _check_states(columns[place])
        cells = np.where(gaps, np.uint32(1) << new, self.cells)
        marked, notes = self.marked & ~gaps, self._notes_once_changed
        return CharacterMatrix(self.taxa, tuple(columns), cells, marked, self.source, notes)

    def to_dict(self) -> dict[str, Any]:
        """As values that JSON can hold."""
        arrays = {"cells": self.cells.tolist(), "marked": np.flatnonzero(self.marked).tolist()}
        return {"taxa": self.taxa, "columns": self.columns, "source": self.source, "notes": self.notes} | arrays

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> CharacterMatrix:
        cells = np.array(saved["cells"], np.uint32)
        marked = np.zeros(cells.shape, bool)
        marked.flat[saved["marked"]] = True
        columns = tuple(Character(name, label, tuple(a), tuple(b)) for name, label, a, b in saved["columns"])
        return cls(saved["taxa"], columns, cells, marked, saved["source"], tuple(saved["notes"]))


def states_in(bits: int, states: Sequence[str]) -> list[str]:
    return [state for place, state in enumerate(states) if bits >> place & 1]


def _find(names: Names, known: list[str], noun: str) -> np.ndarray:
    wanted, finder = list(map(str, names if pd.api.types.is_list_like(names) else [names])), TipFinder(known)
    if unknown := [name for name in wanted if finder.find(name) == NO_TIP]:
        raise InputError(f"The matrix has no {noun} named {listing(unknown)}.{suggestion(unknown[0], known)}")
    return np.array(list(map(finder.find, wanted)), np.int64)


def _check_states(column: Character) -> None:
    if len(column.states) > MOST_STATES:
        raise InputError(
            f"Character '{column.name}' has {len(column.states):,} states, and the limit is {MOST_STATES}. "
            "Remove it if it is not a discrete character, or merge some states."
        )


def assemble(
    taxa: Sequence[str], columns: Sequence[Character], codes: np.ndarray, meanings: Sequence[Cell], source: str
) -> CharacterMatrix:
    """The matrix whose cells are `meanings[codes]`. Each column keeps the states that occur, with their labels."""
    if repeated := [name for name, count in Counter(map(plain_name, taxa)).items() if count > 1]:
        raise InputError(f"More than one row is named {listing(repeated)}. Give each taxon one row.")
    if repeated := [name for name, count in Counter(column.name for column in columns).items() if count > 1]:
        raise InputError(f"More than one character is named {listing(repeated)}. Give each a name of its own.")
    cells, filled, bits = np.zeros(codes.shape, np.uint32), [], np.zeros(len(meanings), np.uint32)
    orders: dict[frozenset[int], tuple[str, ...]] = {}
    for place, (column, own) in enumerate(zip(columns, codes.T, strict=True)):
        used = frozenset(own.tolist())
        if used not in orders:
            orders[used] = sorted_levels({state for code in used for state in meanings[code].states}, ())
        states, labels = orders[used], dict(zip(column.states, column.state_labels, strict=False))
        filled.append(Character(column.name, column.label, states, tuple(labels.get(state, "") for state in states)))
        _check_states(filled[-1])
        for code in used:
            bits[code] = sum(1 << states.index(state) for state in meanings[code].states)
        cells[:, place] = bits[own]
    marked = np.array([cell.is_marked and len(cell.states) != 1 for cell in meanings])[codes]
    return CharacterMatrix(list(taxa), tuple(filled), cells, marked, source)


def numbered(count: int) -> list[Character]:
    return [Character(f"c{number + 1}") for number in range(count)]
