"""Find the header and the columns of a trait table."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from phylocause.data.cells import cell_text, is_missing
from phylocause.data.characters.matrix import CharacterMatrix
from phylocause.data.files import FilePath, file_name
from phylocause.data.grids import GAP, SAMPLE_ROWS, WIDE_GAP, Grid, IsTip, Row, read_grid
from phylocause.data.names import counted, heads_species
from phylocause.graphs.errors import InputError, listing, suggestion
from phylocause.graphs.tree import plain_name

ROW_NAMES = "(row names)"
_PANDAS_UNNAMED = re.compile(r"Unnamed: \d+")


@dataclass(frozen=True)
class Table:
    """Named columns of cells that are not yet interpreted. Row names, if any, are the column ROW_NAMES."""

    columns: dict[str, pd.Series]
    name: str = "the table"
    notes: tuple[str, ...] = ()
    usual_marks: str = ""


def find_column(name: str, headers: Iterable[str]) -> str:
    """The header that is `name` exactly, or else the only one that differs just in case, spaces or underscores."""
    headers = list(headers)
    if name in headers:
        return name
    alike = [header for header in headers if plain_name(header).casefold() == plain_name(str(name)).casefold()]
    if len(alike) > 1:
        raise InputError(f"'{name}' could mean any of the columns {listing(alike)}. Write one of them exactly.")
    if not alike:
        raise InputError(
            f"There is no column '{name}'.{suggestion(str(name), headers)} The columns are {listing(headers, 30)}."
        )
    return alike[0]


def from_frame(frame: object) -> Table:
    """The columns of a DataFrame, and its index unless that only counts the rows."""
    if isinstance(frame, CharacterMatrix):
        frame = frame.to_traits()
    if isinstance(frame, pd.Series):
        frame = frame.to_frame("trait" if frame.name is None else frame.name)
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"The traits must be a pandas DataFrame, not a {type(frame).__name__}. For files, use read.")
    index = frame.index
    levels = [] if isinstance(index, pd.RangeIndex) and index.name is None else range(index.nlevels)
    named = [(cell_text(index.names[k]), pd.Series(index.get_level_values(k))) for k in levels]
    for header, series in frame.items():
        text = "_".join(filter(None, map(cell_text, header if isinstance(header, tuple) else [header])))
        named.append(("" if _PANDAS_UNNAMED.fullmatch(text) else text, series))
    columns, notes = _distinct_columns(named, "the table")
    return Table(columns, notes=tuple(notes))


def read_table(path: FilePath, is_tip: IsTip, sheet: str | int | None = None) -> Table:
    """The table in a text file or workbook. Knowing the tips helps to tell titles, header and data apart."""
    name = f"'{file_name(path)}'"
    grid = read_grid(path, is_tip, sheet)
    if len(grid.rows) < 2:
        raise InputError(f"{name} has no rows of data. It needs a header, and then a row for each species.")
    place, species_column, typical = _find_header(grid.rows, is_tip, name)
    header, body = [cell_text(cell) for cell in grid.rows[place].cells], grid.rows[place + 1 :]
    header[0] = header[0].lstrip("# ") if grid.separator and heads_species(header[0]) else header[0]
    if _lacks_row_name_header(header, typical, species_column, grid.separator):
        header.insert(0, "")
    notes = list(grid.notes)
    if place:
        notes.append(
            f"The header of {name} was taken to be line {grid.rows[place].line}, "
            f"and {counted(place, 'line')} of text above it skipped."
        )
    notes += _check_widths(grid._replace(rows=body), len(header), is_tip, name)
    cells = itertools.zip_longest(header, *(row.cells[: len(header)] for row in body), fillvalue="")
    columns, remarks = _distinct_columns([(first, pd.Series(rest, dtype=object)) for first, *rest in cells], name)
    # Spreadsheets separate with semicolons where the comma is decimal, but people do so elsewhere too.
    return Table(columns, name, (*notes, *remarks), usual_marks=".," if grid.separator == ";" else "")


def _find_header(rows: list[Row], is_tip: IsTip, name: str) -> tuple[int, int | None, list[Row]]:
    """The header's place, the column that names most tips, and some rows that are surely data."""
    texts = [[cell_text(cell) for cell in row.cells] for row in rows[:SAMPLE_ROWS]]
    hits = [(k, column) for k, cells in enumerate(texts) for column, cell in enumerate(cells) if is_tip(cell)]
    species_column, typical, above = None, list(range(len(texts) // 2, len(texts))), len(texts) - 1
    if hits:
        species_column, n_down = Counter(column for _, column in hits).most_common(1)[0]
        if Counter(k for k, _ in hits).most_common(1)[0][1] > n_down == 1 and len({k for k, _ in hits}) == 1:
            raise InputError(f"In {name} the species run along a row. Transpose it, so that each has a row.")
        typical = [k for k, column in hits if column == species_column]
        above = typical[0]

    # A title fills few of the columns that hold data; a header fills most, though perhaps not the first.
    used = sorted({column for k in typical for column, cell in enumerate(texts[k]) if cell})
    needed = max(len(used) // 2 + len(used) % 2, 1)
    wide = [k for k in range(above) if _n_filled(texts[k]) >= needed and (len(used) < 3 or _n_filled(texts[k]) > 1)]
    labelled = [k for k in range(above) if any(map(heads_species, texts[k])) and _n_filled(texts[k]) > 1]
    spanning = [k for k in wide if _n_filled(texts[k][1:]) and not texts[k][0].startswith("#")]
    candidates = [k for k in labelled if k in wide] or spanning or wide or list(range(above))[-1:]
    if not candidates:
        raise InputError(f"{name} has no header: its first row is data. Add a first row that names the columns.")
    place = candidates[0]
    if not labelled and place + 1 < above and _heads_groups(texts[place], texts[place + 1], texts[typical[-1]], used):
        place += 1
    return place, species_column, [rows[k] for k in typical]


def _heads_groups(upper: list[str], lower: list[str], data: list[str], used: list[int]) -> bool:
    """Names of groups leave gaps above a header, which has a word even for the columns of numbers."""
    upper, lower, data = ([row[k] if k < len(row) else "" for k in used] for row in (upper, lower, data))
    is_words = not any(is_missing(cell) or re.match(r"[-+.]?\d", cell) for cell in lower)
    return "" in upper[1:] and is_words and any(re.fullmatch(r"[-+]?[\d.,]+", cell) for cell in data)


def _n_filled(cells: list[str]) -> int:
    return sum(map(bool, cells))


def _lacks_row_name_header(header: list[str], typical: list[Row], species_column: int | None, separator: str) -> bool:
    """R's write.table gives the row names no header, so that every row is one cell longer."""
    if any(len(row.cells) != len(header) + 1 for row in typical) or not any(row.cells[-1].strip() for row in typical):
        return False
    # Every row is also one cell longer where a decimal comma has split a number in two.
    digits = [
        all(cell.strip("- ").isdigit() for cell in cells) for cells in zip(*(row.cells for row in typical), strict=True)
    ]
    if separator == "," and any(map(all, itertools.pairwise(digits[1:]))):
        return False
    firsts, seconds = ([cell_text(row.cells[k]) for row in typical] for k in (0, 1))
    if species_column == 0 and heads_species(header[0]) and firsts != seconds:
        return not any(second[:1].isdigit() for second in seconds)
    if species_column and heads_species(header[min(species_column, len(header) - 1)]):
        return heads_species(header[species_column - 1])
    return True


def _check_widths(grid: Grid, width: int, is_tip: IsTip, name: str) -> list[str]:
    """Refuse rows whose cells cannot be put under their headers, and note those that were filled out."""
    uneven = [row for row in grid.rows if len(row.cells) < width or "".join(row.cells[width:]).strip()]
    if uneven and any(_names_tip(row, is_tip) for row in grid.rows):
        uneven = [row for row in uneven if _names_tip(row, is_tip)]  # the others will be dropped, with a note
    for row in uneven:
        has = f"Line {row.line} of {name} has {counted(len(row.cells), 'cell')}, but the header has {width}."
        if grid.separator in (GAP, WIDE_GAP):
            raise InputError(f"{has} Write NA for missing values and quote names with spaces, or save it as CSV.")
        if len(row.cells) > width:
            raise InputError(f"{has} Name every column, and put quotes around cells that hold {grid.separator!r}.")
    if not uneven:
        return []
    lines = listing(row.line for row in uneven).replace("'", "")
    return [f"Rows of {name} that end early were read as missing their last values: line {lines}."]


def _names_tip(row: Row, is_tip: IsTip) -> bool:
    return any(is_tip(cell_text(cell)) for cell in row.cells)


def _distinct_columns(named: list[tuple[str, pd.Series]], name: str) -> tuple[dict[str, pd.Series], list[str]]:
    columns: dict[str, pd.Series] = {}
    notes = []
    for place, (header, series) in enumerate(named, 1):
        if not header:
            if not any(map(cell_text, series)):
                continue
            header = f"column {place}" if columns else ROW_NAMES
            if columns:
                notes.append(f"Column {place} of {name} has values but no header, and was named '{header}'.")
        if header in columns and list(map(cell_text, series)) != list(map(cell_text, columns[header])):
            raise InputError(f"In {name}, two different columns are headed '{header}'. Rename or remove one.")
        columns[header] = series
    return columns, notes


def read_synonyms(synonyms: Mapping[Any, Any] | FilePath | None, is_tip: IsTip) -> list[tuple[str, str]]:
    """Pairs of names, from a mapping or from a file of two columns. A header is harmless, as it names no tip."""
    if synonyms is None:
        return []
    if isinstance(synonyms, Mapping | pd.Series):
        return [(cell_text(name), cell_text(tip)) for name, tip in synonyms.items()]
    pairs = []
    for row in read_grid(synonyms, is_tip).rows:
        names = list(filter(None, map(cell_text, row.cells)))
        if len(names) == 2:
            pairs.append((names[0], names[1]))
        elif len(names) > 2 and _names_tip(row, is_tip):
            raise InputError(
                f"Line {row.line} of '{file_name(synonyms)}' has {len(names)} names. "
                "Synonyms need two columns: the name in the table, then the tip."
            )
    if not any(is_tip(name) for pair in pairs for name in pair):
        raise InputError(
            f"No row of '{file_name(synonyms)}' pairs a name with a tip of the tree. "
            "Synonyms need two columns: the name in the table, then the tip."
        )
    return pairs
