"""One trait, cleaned: a value for each row, with a single coding for missing and polymorphic cells."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from phylocause.data.numerals import number, spelled

JOINER = "&"
UNREADABLE = "\x01"


@dataclass(frozen=True, eq=False)
class Column:
    """Floats with NaN for missing, or text with "" for missing and states joined by "&".

    Attributes:
        order: The order of the levels, where the user gave one.
        fault: How to mend a column of numbers that is held as text because some cells are unreadable.
            Those cells start with UNREADABLE, so that one such as 1.230 is never taken for a number.
        is_ranked: Whether that order runs from least to most, as an ordered Categorical's does.
    """

    values: np.ndarray
    order: tuple[str, ...] = ()
    fault: str = ""
    is_ranked: bool = False

    @property
    def is_numeric(self) -> bool:
        return self.values.dtype != object

    @property
    def is_discrete(self) -> bool:
        if self.is_numeric:
            return len(np.unique(self.values[~np.isnan(self.values)])) == 2
        return not self.fault

    def take(self, rows: np.ndarray) -> "Column":
        taken = replace(self, values=self.values[rows])
        if self.fault and all(number(cell, ".") is not None for cell in taken.values if cell):
            return Column(np.array([float(cell or "nan") for cell in taken.values]))
        return taken

    def texts(self) -> list[str]:
        """Each cell as text, and "" where it is missing."""
        if self.is_numeric:
            return ["" if math.isnan(value) else spelled(value) for value in self.values.tolist()]
        return self.values.tolist()

    def shown(self, cell: str) -> str:
        """A cell as the user wrote it."""
        return cell.replace(UNREADABLE, "") if self.fault else cell

    def split(self, cell: str) -> list[str]:
        """A cell's states."""
        return [] if not cell else [self.shown(cell)] if self.fault else cell.split(JOINER)

    def for_pandas(self) -> Any:
        if self.is_numeric:
            return self.values.copy()
        cells = [self.shown(cell) or None for cell in self.values]
        if not self.order:
            return pd.array(cells, dtype="str")
        seen = set(filter(None, cells))
        ranks = self.order if self.is_ranked else sorted_levels(seen, self.order)
        categories = [*ranks, *sorted(seen.difference(self.order))]
        return pd.Categorical(cells, categories, ordered=self.is_ranked)

    def states(self, row_species: np.ndarray, n_species: int) -> tuple[tuple[str, ...], np.ndarray]:
        """The levels, and whether each species may have each."""
        cells = self.texts()
        parts = {cell: self.split(cell) for cell in set(cells)}
        levels = sorted_levels({part for split in parts.values() for part in split}, self.order)
        position = {level: k for k, level in enumerate(levels)}
        allowed = np.zeros((n_species, len(levels)), bool)
        for species, cell in zip(row_species.tolist(), cells, strict=True):
            for part in parts[cell]:
                allowed[species, position[part]] = True
        allowed[~allowed.any(axis=1)] = True
        return levels, allowed

    def by_species(self, row_species: np.ndarray, n_species: int) -> "Column":
        """Each species' mean, or all the states seen in it."""
        if len(row_species) == n_species:
            return self
        if self.is_numeric:
            # Summing in sorted order keeps the last digit independent of the order of the rows.
            order = np.argsort(self.values)[: np.count_nonzero(~np.isnan(self.values))]
            count = np.bincount(row_species[order], minlength=n_species)
            total = np.bincount(row_species[order], self.values[order], n_species)
            return Column(np.divide(total, count, out=np.full(n_species, np.nan), where=count > 0))
        seen: list[set[str]] = [set() for _ in range(n_species)]
        for species, cell in zip(row_species.tolist(), self.values, strict=True):
            seen[species].update([cell] if self.fault and cell else self.split(cell))
        return replace(self, values=np.array([joined(states, self.order) for states in seen], object))

    def to_dict(self) -> dict[str, Any]:
        # Numbers go as text too, since JSON has no NaN or infinity.
        values = list(map(repr, self.values.tolist())) if self.is_numeric else self.values.tolist()
        facts = {"order": self.order, "fault": self.fault, "is_ranked": self.is_ranked}
        return {"numeric": self.is_numeric, "values": values, **facts}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> "Column":
        values = np.array(saved["values"], float if saved["numeric"] else object)
        return cls(values, tuple(saved["order"]), saved["fault"], bool(saved.get("is_ranked")))


def sorted_levels(levels: Iterable[str], order: tuple[str, ...] = ()) -> tuple[str, ...]:
    """In the given order, or else as R sorts a factor: by value, or alphabetically with lower case first on a tie."""
    distinct = set(levels)
    if order:
        return tuple(level for level in order if level in distinct)
    values = {level: value for level in distinct if (value := number(level, ".")) is not None}
    if len(values) == len(distinct):
        return tuple(sorted(distinct, key=lambda level: (values[level], level)))
    return tuple(sorted(distinct, key=lambda level: (level.casefold(), level.swapcase())))


def joined(states: set[str], order: tuple[str, ...] = ()) -> str:
    return JOINER.join(sorted_levels(states, order) if len(states) > 1 else states)
