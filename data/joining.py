"""Find the column that names the tips, and with it each row's tip."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from phylocause.data.cells import cell_text
from phylocause.data.names import NO_TIP, TipFinder, heads_species, near_misses
from phylocause.data.numerals import number
from phylocause.data.tables import ROW_NAMES, Table, find_column
from phylocause.graphs.errors import InputError, listing

_SAMPLE = 500
_HOW_TO_CHOOSE = "Say which column names the species, with species= (--species)."
_EPITHET_HEADERS = ("species", "epithet", "specific epithet", "specific_epithet", "specificepithet")


class Join(NamedTuple):
    """Each row's name and tip, the header that they came from, and what was assumed."""

    header: str
    names: list[str]
    positions: np.ndarray
    notes: tuple[str, ...] = ()

    @property
    def n_found(self) -> int:
        return len(np.unique(self.positions[self.positions != NO_TIP]))


def join(table: Table, finder: TipFinder, species: str | None) -> Join:
    """Match rows to tips by the column `species`, or else by whichever names them."""
    if species is not None:
        headers = [find_column(species, table.columns)]
    else:
        headers = [header for header, cells in table.columns.items() if _may_name_tips(header, cells, finder)]
    joins = [_by(header, _texts(table.columns[header]), finder) for header in headers or table.columns]
    joins += _by_binomial(table, finder, species)
    most = max((candidate.n_found for candidate in joins), default=0)
    if not most:
        raise InputError(_nothing_matches(table, joins, finder))
    contenders = sorted((each for each in joins if 2 * each.n_found >= most), key=lambda each: -each.n_found)
    return contenders[0] if species is not None else _choose(contenders, table)


def _texts(cells: pd.Series) -> list[str]:
    return list(map(cell_text, cells.tolist()))


def _may_name_tips(header: str, cells: pd.Series, finder: TipFinder) -> bool:
    """A quick look, to spare matching every cell of every column."""
    if heads_species(header):
        return True
    if cells.dtype.kind in "iuf" and not finder.has_numbered_tips:
        return False
    return any(map(finder.knows, _texts(cells.iloc[:: len(cells) // _SAMPLE + 1])))


def _by(header: str, names: list[str], finder: TipFinder) -> Join:
    return Join(header, names, np.array(list(map(finder.find, names)), np.int64))


def _by_binomial(table: Table, finder: TipFinder, species: str | None) -> list[Join]:
    """Genus and epithet often have a column each."""
    headers = {header.lower(): header for header in table.columns}
    epithet = next((headers[word] for word in _EPITHET_HEADERS if word in headers), None)
    if "genus" not in headers or epithet is None or (species or epithet).lower() != epithet.lower():
        return []
    halves = zip(_texts(table.columns[headers["genus"]]), _texts(table.columns[epithet]), strict=True)
    note = f"Species were named by joining the columns '{headers['genus']}' and '{epithet}'."
    return [_by(epithet, [" ".join(pair).strip() for pair in halves], finder)._replace(notes=(note,))]


def _choose(contenders: list[Join], table: Table) -> Join:
    labelled = [each for each in contenders if heads_species(each.header)]
    best = contenders[0]
    if not all(_agree(best, other) for other in contenders[1:]):
        labelled = labelled or [each for each in contenders if each.header == ROW_NAMES and not _is_numbered(each)]
        if not labelled or not all(_agree(labelled[0], other) for other in labelled[1:]):
            headers = listing(each.header for each in contenders)
            raise InputError(f"In {table.name}, the columns {headers} name different tips. {_HOW_TO_CHOOSE}")
        best = labelled[0]
        return best._replace(
            notes=(*best.notes, f"Several columns name tips; species were taken from '{best.header}'.")
        )
    best = next((each for each in labelled if each.n_found == best.n_found), best)
    if heads_species(best.header) or not _is_numbered(best):
        return best
    # Counts and row numbers match numbered tips by accident.
    if best.header != next(iter(table.columns)) or any(map(heads_species, table.columns)):
        raise InputError(
            f"The tips are numbers, and in {table.name} only '{best.header}' matches them, perhaps by chance. "
            f"{_HOW_TO_CHOOSE}"
        )
    source = "the row names" if best.header == ROW_NAMES else f"column '{best.header}'"
    return best._replace(notes=(f"The numbers in {source} were taken to be the tips' labels.",))


def _is_numbered(match: Join) -> bool:
    found = (name for name, position in zip(match.names, match.positions, strict=True) if position != NO_TIP)
    return all(number(name, ".") is not None for name in found)


def _agree(one: Join, other: Join) -> bool:
    both = (one.positions != NO_TIP) & (other.positions != NO_TIP)
    return bool(both.any() and (one.positions[both] == other.positions[both]).all())


def _nothing_matches(table: Table, joins: list[Join], finder: TipFinder) -> str:
    if not joins or not joins[0].names:
        return f"There are no data in {table.name}. It needs a column of species names and a row for each species."
    if sum(map(finder.knows, table.columns)) > 1:
        return f"In {table.name} the species are columns. Transpose it, so that each has a row."
    likeliest = min(joins, key=lambda each: (not heads_species(each.header), number(each.names[0], ".") is not None))
    names = list(dict.fromkeys(likeliest.names))
    advice = " Rows are matched by name only: add a column of tip labels, or map the names with synonyms= (--synonyms)."
    return (
        f"No name in {table.name} matches a tip. The tree has {listing(finder.tips, 3)}, and column "
        f"'{likeliest.header}' has {listing(names, 3)}.{near_misses(names, finder.tips) or advice}"
    )
